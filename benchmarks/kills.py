"""Kill a writer at random moments of ingest, correction and upgrade, and inspect the store.

python -m benchmarks.kills [KILLS]
"""

import logging
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import count, cycle
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import duckdb

import corpus
from corpus.demo.run import write_demo_files
from corpus.errors import StoreError
from corpus.store import Store
from corpus.store.engine.connection import connect
from corpus.store.engine.repair import salvage_store
from corpus.store.engine.upgrade import list_format_versions
from corpus.store.engine.wal import list_wal_paths
from corpus.workflows.check import check_store
from corpus.workflows.curation import matches
from corpus.workflows.ingest.run import ingest
from corpus.workflows.query import run_sql

RELEASED = int(list_format_versions()[-1])


@dataclass
class KillOutcome:
    acknowledged: int = 0
    in_migration: int = 0  # Kills after a revision had begun and before it was committed.
    repaired: int = 0  # Kills that tore a block, so that the store needed `repair`.
    faults: list[str] = field(default_factory=list)


@contextmanager
def simulate_later_release(directory: Path, formats_ahead: int) -> Iterator[None]:
    """Have this process use a copy of the migrations with further revisions."""
    migrations = directory / "migrations"
    shutil.copytree(str(files("corpus.migrations")), migrations, dirs_exist_ok=True)
    for version in range(RELEASED + 1, RELEASED + formats_ahead + 1):
        target = migrations / "versions" / f"{version:04d}_later.py"
        shutil.copy(Path(__file__).with_name("kills_revision.py"), target)

    def use_package_path(package_path: list[str]) -> None:
        corpus.__path__[:] = package_path
        for name in ("corpus.migrations", "corpus.migrations.versions"):
            sys.modules.pop(name, None)
        list_format_versions.cache_clear()

    original_path = list(corpus.__path__)
    use_package_path([str(directory), *original_path])
    try:
        yield
    finally:
        use_package_path(original_path)


def _ingest(store: Store, demo: Path, step: int) -> None:
    ingest(store, [demo], dataset=f"copy{step}")


def _correct(store: Store, demo: Path, step: int) -> None:
    query = "SELECT performance, score_note_id FROM notes WHERE match_kind = 'match' LIMIT 1"
    matches.unlink_notes(store, *run_sql(store, query).to_pylist()[0].values())


def _upgrade(store: Store, demo: Path, step: int) -> None:
    with simulate_later_release(store.path.parent, step + 1):
        store.create()


def _create(store: Store, demo: Path, step: int) -> None:
    Store(store.path.with_name(f"new{step}.duckdb")).create()


# An upgrade is mostly its backup and its views, so "migration" aims at the revision itself.
WRITES = {
    "ingest": _ingest,
    "correction": _correct,
    "migration": _upgrade,
    "upgrade": _upgrade,
    "creation": _create,
}
SCHEDULE = ("ingest", "correction", "migration", "upgrade") * 2 + ("migration", "creation")


def _write_until_killed(kind: str, path: Path, demo: Path, pipe: Connection) -> None:
    os.environ["CORPUS_WORKERS"] = "1"
    logging.disable(logging.WARNING)
    for step in count():
        started = time.perf_counter()
        WRITES[kind](Store(path), demo, step)
        pipe.send(time.perf_counter() - started)


def _find_faults(store: Store, kind: str, acknowledged: int) -> list[str]:
    def fetch_column(query: str) -> list[int]:
        return run_sql(store, query).column(0).to_pylist()

    faults = [
        row["detail"] for row in check_store(store).to_pylist() if row["severity"] == "integrity"
    ]
    made = len(fetch_column("FROM revisions")) - 1
    expected = (acknowledged, acknowledged + 1) if kind in ("ingest", "correction") else (0,)
    if made not in expected:
        faults.append(f"{acknowledged} writes were acknowledged, and {made} are stored")
    datasets = fetch_column(
        "SELECT count(*) FROM notes WHERE onset_sec IS NOT NULL GROUP BY dataset"
    )
    if len(set(datasets)) != 1 or len(datasets) != 1 + (made if kind == "ingest" else 0):
        faults.append(f"after {made} writes, the datasets have {datasets} notes")
    (corrected,) = fetch_column("SELECT count(*) FROM notes WHERE is_corrected")
    if corrected != (2 * made if kind == "correction" else 0):
        faults.append(f"{made} writes left {corrected} corrected rows")
    for path in store.path.parent.glob("new*.duckdb"):
        if run_sql(Store(path), "FROM notes").num_rows:
            faults.append(f"{path.name} is not empty")
    return faults


def _read_format(path: Path) -> tuple[int, object]:
    """Return how many formats ahead a file says it is, and its notes as they were before those."""
    with connect(path, read_only=True) as client:
        ((version,),) = client.sql("SELECT version_num FROM alembic_version").fetchall()
        ahead = int(version) - RELEASED
        added = "".join(f" AND pitch_{RELEASED + n + 1:04d} = pitch" for n in range(ahead))
        queries = (
            "SELECT table_name FROM duckdb_tables() ORDER BY ALL",
            f"SELECT count(*) - {ahead} FROM (DESCRIBE stored_written_notes)",
            f"SELECT count(*) FROM stored_written_notes WHERE true {added}",
            f"SELECT * REPLACE (track - {ahead} AS track) FROM stored_played_notes ORDER BY ALL",
        )
        return ahead, [client.sql(query).fetchall() for query in queries]


def _find_upgrade_faults(
    store: Store, acknowledged: int, notes: object, outcome: KillOutcome
) -> list[str]:
    """The store and its backups must each be wholly of one format, and the upgrade must resume."""
    directory, (ahead, _) = store.path.parent, _read_format(store.path)
    outcome.in_migration += any(directory.rglob(f"begun{RELEASED + ahead + 1:04d}"))
    backups = directory.glob(f"{store.path.name}.[0-9]*.backup")
    faults = [f"{p.name} is partial" for p in [store.path, *backups] if _read_format(p)[1] != notes]
    if ahead not in (acknowledged, acknowledged + 1):
        faults.append(f"{acknowledged} upgrades were acknowledged, and {ahead} are stored")
    with simulate_later_release(directory, acknowledged + 1):
        faults += _find_faults(store, "upgrade", acknowledged)
    if _read_format(store.path) != (acknowledged + 1, notes):
        faults.append("the upgrade was not finished at the next opening")
    return faults


def run_kills(directory: Path, kills: int, seed: int) -> KillOutcome:
    rng, outcome = random.Random(seed), KillOutcome()
    demo, template = directory / "demo", Store(directory / "template.duckdb")
    write_demo_files(demo)
    ingest(template, [demo])
    _, notes = _read_format(template.path)
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["pandas", "corpus.store.engine.upgrade", __name__])
    for number, kind in zip(range(kills), cycle(SCHEDULE)):
        with tempfile.TemporaryDirectory(dir=directory) as temporary_directory:
            store = Store(shutil.copy(template.path, temporary_directory))
            ours, theirs = processes.Pipe(duplex=False)
            writer = processes.Process(
                target=_write_until_killed, args=(kind, store.path, demo, theirs)
            )
            writer.start()
            theirs.close()
            # The first write tells how long one takes, so that the kill falls anywhere in the next.
            span_sec = ours.recv()
            if kind == "migration":
                span_sec = _await_second_migration(Path(temporary_directory), writer)
            time.sleep(rng.uniform(0, span_sec))
            writer.kill()
            writer.join()
            acknowledged = 1 + _count_messages(ours)
            outcome.acknowledged += acknowledged
            try:
                outcome.repaired += _repair_if_torn(store)
                if WRITES[kind] is _upgrade:
                    faults_of_kill = _find_upgrade_faults(store, acknowledged, notes, outcome)
                else:
                    faults_of_kill = _find_faults(store, kind, acknowledged)
            except (StoreError, duckdb.Error) as error:
                faults_of_kill = [str(error)]
            outcome.faults += [f"kill {number} ({kind}): {fault}" for fault in faults_of_kill]
    return outcome


def _repair_if_torn(store: Store) -> bool:
    """Return whether the store is refused as damaged, and if so replace it by a salvaged copy."""
    try:
        with connect(store.path, read_only=True):
            return False
    except StoreError as error:
        if "is damaged" not in str(error):
            raise
    salvaged_path = store.path.with_name("salvaged.duckdb")
    salvage_store(store.path, salvaged_path)
    for path in list_wal_paths(store.path):
        path.unlink()
    salvaged_path.replace(store.path)
    return True


def _await_second_migration(directory: Path, writer: BaseProcess) -> float:
    """Return how long the first one took, with room for its commit."""
    versions = directory / "migrations" / "versions"
    while writer.is_alive() and not (versions / f"begun{RELEASED + 2:04d}").exists():
        time.sleep(0.002)
    begun, ended = (versions / f"{mark}{RELEASED + 1:04d}" for mark in ("begun", "ended"))
    return 1.5 * (ended.stat().st_mtime - begun.stat().st_mtime)


def _count_messages(pipe: Connection) -> int:
    received = 0
    with suppress(EOFError):
        while pipe.recv():
            received += 1
    return received


if __name__ == "__main__":
    total = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as top:
        result = run_kills(Path(top), total, seed=0)
    print(f"{total} kills, {result.acknowledged} acknowledged writes, {len(result.faults)} faults")
    print(f"{result.in_migration} fell inside a migration; {result.repaired} stores needed repair")
    sys.exit("\n".join(result.faults) or None)
