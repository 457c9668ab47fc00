"""A user's SQL gives what a plain DuckDB client gives."""

import random

import duckdb
import pytest

from corpus.errors import QueryError
from corpus.workflows.query import run_sql
from corpus.workflows.user_views import save_view

ONE = "demo/mozart_k265_synthetic2"
USER_OBJECTS = """
    CREATE MACRO corpus_mean() AS (SELECT avg(velocity) FROM notes);
    CREATE MACRO all_targets() AS TABLE FROM expression_targets;
    CREATE VIEW my_notes AS FROM notes;
"""
VIEWS = ["notes", "melody_notes", "full_notes", "hazan_notes", "expression_targets"]
FILTERS = [
    f"performance = '{ONE}'",
    "performer = 'Synthetic pianist 1'",
    "piece IN ('mozart_k265', 'none')",
    "performance LIKE '%2' AND pass_number > 1",
    f"performance = '{ONE}' OR pass_number = 2",
    "performance = 'none'",
]
TEMPLATES = [
    "SELECT count(*), sum(pass_number) - corpus_mean() FROM {view} WHERE {where}",
    "SELECT (SELECT count(*) FROM {view} WHERE {where})",
    "SELECT count(*), (SELECT count(*) FROM my_notes), 'é𝄞' FROM {view} AS v WHERE {where}",
    "SELECT count(*), (SELECT count(*) FROM all_targets()) FROM {view} WHERE {where}",
    "WITH one AS (FROM {view} WHERE {where}) SELECT piece, count(*) FROM one GROUP BY 1 ORDER BY 1",
    "SET VARIABLE as_of = 0; SELECT count(*) FROM {view} WHERE {where}",
    "SELECT performance, score_note_id FROM main.{view} WHERE {where} ORDER BY ALL",
]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_queries_give_the_names_types_and_rows_of_a_plain_client(demo_store, seed):
    rng = random.Random(seed)
    queries = [
        template.format(view=rng.choice(VIEWS), where=rng.choice(FILTERS)) for template in TEMPLATES
    ]
    with duckdb.connect(demo_store.path) as client:
        client.execute(USER_OBJECTS)
        expected = [client.cursor().sql(query).to_arrow_table() for query in queries]

    for query, table in zip(queries, expected, strict=True):
        assert run_sql(demo_store, query) == table, query


def test_parameters_are_bound(demo_store):
    query = "SELECT DISTINCT performance FROM full_notes WHERE bar > ? AND performance = ?"

    assert run_sql(demo_store, query, [3, ONE]).to_pylist() == [{"performance": ONE}]


@pytest.mark.slow
def test_a_saved_view_can_be_queried_by_name(demo_store):
    loud = "SELECT performance, score_note_id, velocity > 60 AS is_loud FROM melody_notes"
    save_view(demo_store, "loud", loud)

    counted = "SELECT count_if(is_loud) FROM {}"
    assert run_sql(demo_store, counted.format("Loud")) == run_sql(
        demo_store, counted.format(f"({loud})")
    )
    with pytest.raises(QueryError, match="does not exist"):
        run_sql(demo_store, "FROM loud", as_of=1)
    with pytest.raises(QueryError, match="built in"):
        save_view(demo_store, "notes", loud)
