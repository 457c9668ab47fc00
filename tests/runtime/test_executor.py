"""Parallel work on local workers, which are forked on Linux, and on a Dask cluster."""

import os
import shutil
import subprocess
import sys
import threading

import pytest
from distributed import Client, LocalCluster

from corpus.errors import CorpusError
from corpus.learning.rules.learner import RuleLearner
from corpus.runtime.executor import parallel_map, use_cluster
from corpus.store import Store
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import train_model


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as running:
        yield running


def hash_tables(store):
    with store.read() as session:
        tables = session.fetch_rows("SELECT table_name FROM duckdb_tables() ORDER BY table_name")
        return {
            name: session.fetch_rows(f"SELECT count(*), sum(hash(t)) FROM {name} AS t")
            for (name,) in tables
            if name != "stored_revisions"
        }


def build_store(store, directory, progress=lambda *_: None):
    ingest(store, [directory], progress=progress)
    train_model(store, RuleLearner(), "demo", "rules", fold_count=3)
    return hash_tables(store)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_stores_what_a_local_run_does(
    cluster, demo_directory, tmp_path
):
    killed = threading.Event()

    def kill_a_worker(*_):
        if not killed.is_set():
            killed.set()
            next(iter(cluster.workers.values())).process.process._process.kill()

    with use_cluster(cluster.scheduler_address):
        assert os.getpid() not in set(parallel_map(lambda _: os.getpid(), range(4)))
        remote = build_store(Store(tmp_path / "remote.duckdb"), demo_directory, kill_a_worker)

    assert killed.is_set()
    assert remote == build_store(Store(tmp_path / "local.duckdb"), demo_directory)


@pytest.mark.slow
def test_the_command_line_takes_a_scheduler(cluster, demo_directory, store, run_cli):
    handled = cluster.scheduler.n_tasks

    run_cli(store, "ingest", demo_directory, "--scheduler", cluster.scheduler_address)

    assert cluster.scheduler.n_tasks > handled


def test_a_lost_local_worker_is_reported_and_replaced(monkeypatch):
    monkeypatch.setenv("CORPUS_WORKERS", "2")

    with pytest.raises(CorpusError, match="worker process was lost"):
        list(parallel_map(os._exit, [1, 1]))

    assert list(parallel_map(abs, range(-40, 0))) == list(range(40, 0, -1))


@pytest.mark.slow
def test_a_lost_scheduler_gives_a_message(demo_directory, store, run_cli, monkeypatch):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    submit = Client.submit

    with LocalCluster(n_workers=1, processes=False, **settings) as cluster:

        def submit_and_disconnect(client, *arguments, **options):
            cluster.sync(cluster.scheduler.close)
            return submit(client, *arguments, **options)

        monkeypatch.setattr(Client, "submit", submit_and_disconnect)
        address = cluster.scheduler_address
        result = run_cli(store, "ingest", demo_directory, "--scheduler", address, status=1)

    assert f"scheduler at {address} was lost" in result.stderr


NOTES = "SELECT performance, score_note_id, onset_sec, match_kind FROM notes ORDER BY ALL"


@pytest.mark.slow
def test_the_commands_workers_store_what_one_process_does(demo_directory, tmp_path):
    source = shutil.copytree(demo_directory, tmp_path / "set")
    assert len(list(source.rglob("*"))) > 24  # Fewer files start no workers in advance.
    results = []
    for worker_count in ("1", "2"):
        store = Store(tmp_path / f"{worker_count}.duckdb")
        command = [sys.executable, "-m", "corpus", "--db", store.path, "ingest", source]
        environment = os.environ | {"CORPUS_WORKERS": worker_count}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        with store.read() as session:
            results.append(session.fetch_rows(NOTES))

    assert results[0] and results[0] == results[1]
