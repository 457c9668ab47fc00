"""Damage is never approved, and `repair` recovers into a new file."""

import random
import resource
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import corpus
from corpus.errors import CorpusError, RefusedError, StoreError
from corpus.store import Store
from corpus.store.engine.connection import connect
from corpus.store.engine.wal import list_wal_paths
from corpus.workflows.query import run_sql
from corpus.workflows.repair import repair_store

HEADER_BYTES, BLOCK_BYTES, PAGE_BYTES = 3 * 4096, 2**18, 4096


def commit_to_log(path, *statements):
    """Leave transactions in the write-ahead log, as a killed writer does."""
    with duckdb.connect(path) as client:
        client.execute("PRAGMA disable_checkpoint_on_shutdown")
        for statement in statements:
            client.execute(statement)
    return Path(f"{path}.wal")


def flip_bit(content, bit_index):
    flipped = bytearray(content)
    flipped[bit_index // 8] ^= 1 << bit_index % 8
    return flipped


def hash_store(path):
    """Return a hash of every table's rows, and the SQL of every view."""
    with connect(path, read_only=True) as client:
        names = client.sql("SELECT table_name FROM duckdb_tables() ORDER BY 1").fetchall()
        hashes = [client.sql(f"SELECT sum(hash(t)) FROM {n} AS t").fetchall() for (n,) in names]
        views = client.sql("SELECT sql FROM duckdb_views() WHERE NOT internal ORDER BY 1")
        return hashes, views.fetchall()


@pytest.mark.slow
def test_no_bit_flip_in_a_store_with_a_log_changes_a_value_silently(demo_store):
    log_path = commit_to_log(demo_store.path, "UPDATE stored_pieces SET title = 'acknowledged'")
    originals = {path: path.read_bytes() for path in (demo_store.path, log_path)}
    expected, rng, error_count = hash_store(demo_store.path), random.Random(0), 0

    for path in rng.choices(list(originals), weights=[4, 1], k=100):
        damaged = flip_bit(originals[path], rng.randrange(8 * len(originals[path])))
        path.write_bytes(damaged)
        try:
            assert hash_store(demo_store.path) == expected
        except StoreError:
            error_count += 1
        assert path.read_bytes() == damaged
        path.write_bytes(originals[path])

    assert error_count > 50


@pytest.mark.slow
@pytest.mark.parametrize("step", [29, pytest.param(1, marks=pytest.mark.slow)])
def test_no_bit_flip_in_a_log_drops_a_commit_silently(tmp_path, step):
    path = tmp_path / "small.duckdb"
    with connect(path, read_only=False) as client:
        client.execute("CREATE TABLE t (i INTEGER)")
    log_path = commit_to_log(path, "INSERT INTO t VALUES (1)")
    log = log_path.read_bytes()

    for bit_index in range(0, 8 * len(log), step):
        log_path.write_bytes(flip_bit(log, bit_index))
        try:
            with connect(path, read_only=True) as client:
                assert client.sql("FROM t").fetchall() == [(1,)], bit_index
        except StoreError as error:
            assert "corpus repair" in str(error)


def test_a_log_that_a_kill_cut_short_is_no_damage(tmp_path):
    path = tmp_path / "small.duckdb"
    with connect(path, read_only=False) as client:
        client.execute("CREATE TABLE t (i INTEGER)")
    log_path = commit_to_log(path, "INSERT INTO t VALUES (1)")
    log = log_path.read_bytes()

    for size in range(0, len(log), 7):
        log_path.write_bytes(log[:size])
        with connect(path, read_only=True) as client:
            assert client.sql("FROM t").fetchall() == []


@pytest.mark.slow
def test_a_block_torn_by_a_kill_is_refused_and_repaired_whole(demo_store, tmp_path):
    log = commit_to_log(demo_store.path, "UPDATE stored_pieces SET title = 'new'").read_bytes()
    before = demo_store.path.read_bytes()
    demo_store.create()
    after = demo_store.path.read_bytes()
    torn = Store(tmp_path / "torn.duckdb")
    Path(f"{torn.path}.wal").write_bytes(log)

    for start in range(HEADER_BYTES, min(len(before), len(after)), BLOCK_BYTES):
        cut = start + 40 * PAGE_BYTES
        torn.path.write_bytes(before[:start] + after[start:cut] + before[cut:])
        try:
            with connect(torn.path, read_only=True):
                pass
        except StoreError:
            break
    report = repair_store(torn)

    assert [error.split()[0] for error in report.errors] == ["catalogue"]
    for query in ("FROM pieces ORDER BY ALL", "FROM notes ORDER BY ALL"):
        assert run_sql(Store(report.path), query) == run_sql(demo_store, query)


@pytest.mark.slow
def test_repair_rebuilds_a_damaged_view_and_leaves_the_original(demo_store, run_cli, tmp_path):
    query = "SELECT DISTINCT articulation FROM melody_notes ORDER BY 1"
    expected = run_sql(demo_store, query)
    commit_to_log(demo_store.path, "UPDATE stored_pieces SET title = 'acknowledged'")
    damaged = demo_store.path.read_bytes().replace(b"portato", b"postato")
    demo_store.path.write_bytes(damaged)

    assert "corpus repair" in run_cli(demo_store, "check", status=1).stderr
    result = run_cli(demo_store, "repair", "-o", "new.duckdb", status=1)

    assert "catalogue" in result.stdout.splitlines()[2]
    assert demo_store.path.read_bytes() == damaged
    repaired = corpus.open(tmp_path / "new.duckdb", progress=False)
    assert run_sql(Store(repaired.path), query) == expected
    assert set(repaired.sql("FROM pieces").title) == {"acknowledged"}
    assert repaired.log().message.str.contains("not verified: catalogue").any()


@pytest.mark.slow
def test_repair_names_the_columns_in_a_damaged_block(demo_store):
    ((block_id,),) = (
        run_sql(
            demo_store,
            "SELECT max(block_id) FROM pragma_storage_info('stored_played_notes')"
            " WHERE column_name = 'onset_sec'",
        )
        .to_pandas()
        .values
    )
    content = demo_store.path.read_bytes()
    demo_store.path.write_bytes(flip_bit(content, 8 * (HEADER_BYTES + int(block_id) * BLOCK_BYTES)))

    with pytest.raises(CorpusError, match="corpus repair"):
        run_sql(demo_store, "SELECT sum(onset_sec) FROM played_notes")
    with pytest.raises(RefusedError, match=r"stored_played_notes is unverified: .*onset_sec"):
        corpus.open(demo_store.path, progress=False).repair()


@pytest.mark.slow
def test_repair_keeps_the_transactions_before_the_damage_in_a_log(demo_store):
    log_path = commit_to_log(
        demo_store.path,
        "UPDATE stored_pieces SET title = 'first'",
        "UPDATE stored_pieces SET title = 'second'",
    )
    log_path.write_bytes(log_path.read_bytes().replace(b"second", b"secant"))

    report = repair_store(demo_store)

    assert [error.split(":")[0] for error in report.errors] == ["write-ahead log is lost"]
    assert set(run_sql(Store(report.path), "FROM pieces")["title"].to_pylist()) == {"first"}


@pytest.mark.slow
def test_a_failed_checkpoint_is_an_error_and_loses_nothing(demo_store):
    tag = [sys.executable, "-m", "corpus", "--db", demo_store.path, "tag", "paper"]

    # The log fits under the limit, and no block of the store does.
    result = subprocess.run(
        tag,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )

    assert result.returncode == 1
    assert f"The last revision is in {demo_store.path}.wal" in result.stderr
    demo_store.create()
    assert list_wal_paths(demo_store.path) == []
    assert run_sql(demo_store, "FROM pieces", as_of="paper").num_rows == 5
