"""The store under faults. benchmarks/kills.py repeats the kills many more times."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from benchmarks.kills import run_kills
from corpus.workflows.check import check_store
from corpus.workflows.ingest.run import ingest
from corpus.workflows.query import run_sql

pytestmark = pytest.mark.slow


def build_command(store, *arguments):
    return [sys.executable, "-m", "corpus", "--db", store.path, *arguments]


def count_revisions(store):
    return run_sql(store, "FROM revisions").num_rows


def test_kills_lose_nothing_that_was_acknowledged(tmp_path):
    outcome = run_kills(tmp_path, kills=10, seed=1)

    assert outcome.faults == []
    assert outcome.acknowledged > 0


def test_a_full_disk_leaves_the_store_as_it_was(demo_store, demo_directory):
    command = build_command(demo_store, "ingest", demo_directory, "--dataset", "again")

    process = subprocess.run(
        command,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2_000, 2_000)),
    )

    assert process.returncode == 1
    assert "File too large" in process.stderr
    assert "Traceback" not in process.stderr
    assert count_revisions(demo_store) == 1
    assert ingest(demo_store, [demo_directory], dataset="again").revisions == [2]
    assert "integrity" not in check_store(demo_store)["severity"].to_pylist()


def test_a_read_only_folder_can_be_queried_but_not_written(demo_store, demo_directory):
    # Root ignores file modes unless it gives up that right.
    as_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if as_user and not shutil.which("setpriv"):
        pytest.skip("root needs setpriv to be bound by file modes")
    demo_store.path.chmod(0o444)
    demo_store.path.parent.chmod(0o555)

    def run(*arguments):
        command = [*as_user, *build_command(demo_store, *arguments)]
        return subprocess.run(command, capture_output=True, text=True)

    read, write = run("sql", "FROM pieces"), run("ingest", demo_directory, "--dataset", "again")
    demo_store.path.parent.chmod(0o755)

    assert read.returncode == 0, read.stderr
    assert write.returncode == 1
    assert write.stderr.startswith("Error:")
    assert "Permission denied" in write.stderr


def test_ctrl_c_ends_a_query_quietly(demo_store):
    endless = "SELECT i FROM range(1_000_000_000_000) t(i) WHERE i < 4_000_000 OR hash(i) = 1"
    process = subprocess.Popen(
        build_command(demo_store, "sql", endless, "--format", "csv"),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    finally:
        process.kill()

    assert b"Traceback" not in errors
    assert process.returncode == 130


def test_ctrl_c_while_workers_start_is_quiet(demo_store, data):
    process = subprocess.Popen(
        build_command(demo_store, "ingest", data / "vienna4x22"),
        stderr=subprocess.PIPE,
        env=os.environ | {"CORPUS_WORKERS": "2"},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def is_working(child):
        return child.cpu_times().user > 0.02

    while process.poll() is None and not any(
        map(is_working, psutil.Process(process.pid).children())
    ):
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=60)

    assert b"Traceback" not in errors
    assert (process.returncode, count_revisions(demo_store)) == (130, 1)


def test_an_empty_file_becomes_a_store(store, demo_directory):
    store.path.touch()

    assert ingest(store, [demo_directory]).revisions == [1]
