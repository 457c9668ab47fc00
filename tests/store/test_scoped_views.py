"""The lateral views have the rows of their SQL files, and read only the selected scores."""

import json

import pytest

from corpus.store.engine.scoped_views import SCOPES
from corpus.store.engine.views import load_view_files
from corpus.workflows.analyze import ensure_analyses


@pytest.mark.slow
@pytest.mark.parametrize("view", [view for scope in SCOPES for view in scope.views])
def test_a_lateral_view_has_the_rows_of_its_file(demo_store, view):
    ensure_analyses(demo_store, "demo")
    select = load_view_files()[view].sql.partition(f"CREATE VIEW {view} AS")[2].rstrip("; \n")
    # Sums of floats may differ in their last digits.
    rounded = "SELECT regexp_replace(t::VARCHAR, '(\\.\\d{6})\\d+', '\\1', 'g') AS row"

    with demo_store.read() as session:
        expected = session.fetch_table(f"{rounded} FROM ({select}) AS t ORDER BY ALL")
        actual = session.fetch_table(f"{rounded} FROM {view} AS t ORDER BY ALL")

    assert expected.num_rows > 500
    assert actual == expected


def count_largest_window(operators):
    return max(
        [count_largest_window(operator.get("children", [])) for operator in operators]
        + [operator["intermediate_rows"] for operator in operators if operator["type"] == "WINDOW"],
        default=0,
    )


@pytest.mark.parametrize(
    "query",
    [
        "FROM full_features WHERE piece = 'mozart_k265'",
        *(
            f"FROM {view} WHERE performance = 'demo/mozart_k265_synthetic2'"
            for view in ("full_notes", "hazan_notes", "expression_targets", "beat_curves")
        ),
    ],
)
def test_a_filter_by_name_computes_no_other_score(demo_store, query):
    with demo_store.read() as session:
        ((_, profile),) = session.fetch_rows(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
        note_count = session.fetch_value(
            "SELECT count(*) FROM score_notes WHERE piece = 'mozart_k265'"
        )

    # A window may hold beats besides the notes. The other scores have over 1,000 notes.
    assert 0 < count_largest_window(json.loads(profile)["operator"]) <= 2 * note_count
