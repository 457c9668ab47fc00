"""Users' SQL only reads, and its results are written safely."""

import csv
import io

import pyarrow.parquet as pq
import pytest

from corpus.errors import CorpusError, QueryError
from corpus.reporting.tables import write_csv
from corpus.workflows.query import export_sql, run_sql


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM stored_matches",
        "CREATE TABLE mine AS SELECT 1; SELECT 1",
        "COPY (SELECT 1) TO 'out.csv'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO 'out.csv'",
        "SELECT nothing",
        "SELECT error('late') FROM range(300000) t(i) WHERE i > 250000",
        "",
    ],
)
def test_writes_and_mistakes_are_refused(demo_store, query):
    with pytest.raises(QueryError):
        run_sql(demo_store, query)


def test_explain_and_pivot_are_allowed(demo_store):
    assert run_sql(demo_store, "EXPLAIN ANALYZE FROM pieces").num_rows == 1

    table = run_sql(demo_store, "PIVOT (SELECT match_kind FROM notes) ON match_kind")

    assert "match" in table.column_names


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "\r=1"])
def test_csv_text_is_no_formula(demo_store, text):
    out = io.StringIO(newline="")
    write_csv(run_sql(demo_store, 'SELECT ? AS "=x", -1.5 AS y', [text]), out)

    header, row = csv.reader(io.StringIO(out.getvalue(), newline=""))

    assert header[0] == "'=x"
    assert (row[0][0], row[1]) == ("'", "-1.5")


def test_a_file_is_written_whole_or_not_at_all(demo_store, tmp_path):
    path = tmp_path / "pieces.parquet"
    export_sql(demo_store, "FROM pieces", path)
    with pytest.raises(QueryError):
        export_sql(demo_store, "FROM nowhere", path)
    with pytest.raises(CorpusError, match="the store itself"):
        export_sql(demo_store, "FROM pieces", demo_store.path, file_format="csv")

    assert pq.read_table(path).num_rows == 5
    assert {file.name for file in tmp_path.iterdir()} == {path.name, demo_store.path.name}
