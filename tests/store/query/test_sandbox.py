"""The SQL page's child process."""

import psutil
import pytest

from corpus.errors import QueryError
from corpus.store.query.sandbox import QueryLimits, run_sandboxed
from corpus.workflows.query import list_cookbook_queries, run_sql

ENDLESS = "SELECT sum(hash(a.range * b.range)) FROM range(10000000) AS a, range(10000000) AS b"


@pytest.mark.slow
def test_a_query_gives_what_it_gives_in_the_terminal(demo_store):
    query = list_cookbook_queries()[0].sql

    answer = run_sandboxed(demo_store, query)

    assert answer.rows.num_rows > 0
    assert (answer.rows, answer.is_truncated) == (run_sql(demo_store, query), False)


def test_a_query_reads_an_earlier_revision(demo_store):
    assert run_sandboxed(demo_store, "FROM revisions", as_of="1").rows.num_rows == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM stored_matches",
        "COPY (SELECT 1) TO '{folder}/out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{store}' (FORMAT csv)",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{store}.wal' (FORMAT csv)",
        "FROM read_text('{folder}/private.csv')",
        "FROM read_blob('{store}')",
        "FROM glob('{folder}/*')",
        "ATTACH '{folder}/other.duckdb'; SELECT 1",
        "SET enable_external_access = true; SELECT 1",
        "SET memory_limit = '100GB'; SELECT 1",
    ],
)
def test_a_query_neither_writes_nor_reads_files(demo_store, tmp_path, query):
    (tmp_path / "private.csv").write_text("word\nhidden\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    with pytest.raises(QueryError, match=r"read-only|no other file|locked"):
        run_sandboxed(demo_store, query.format(folder=tmp_path, store=demo_store.path))

    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "limits", "words"),
    [
        (ENDLESS, QueryLimits(timeout_sec=0.3), "limit of 0.3 s"),
        ("SELECT len(range(100000000))", QueryLimits(max_memory_mb=300), "more than 300 MB"),
    ],
)
def test_a_greedy_query_is_stopped(demo_store, query, limits, words):
    with pytest.raises(QueryError, match=words):
        run_sandboxed(demo_store, query, limits=limits)


@pytest.mark.slow
def test_a_long_or_wide_result_is_cut(demo_store):
    long = run_sandboxed(demo_store, "FROM range(1000000000000)", limits=QueryLimits(max_rows=10))
    wide = run_sandboxed(
        demo_store,
        "SELECT repeat('x', 100000) FROM range(100)",
        limits=QueryLimits(max_result_mb=1),
    )

    assert (long.rows.num_rows, long.is_truncated) == (10, True)
    assert wide.is_truncated
    assert 0 < wide.rows.nbytes <= 2**20


def test_a_cancelled_query_leaves_no_process(demo_store):
    before = psutil.Process().children()

    def cancel():
        raise InterruptedError

    with pytest.raises(InterruptedError):
        run_sandboxed(demo_store, ENDLESS, on_wait=cancel)

    assert set(psutil.Process().children()) <= set(before)
