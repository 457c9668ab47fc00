import duckdb
import pytest

from corpus.errors import ConflictError, NotFoundError, StoreError
from corpus.store.reports.checks import check_tables
from corpus.store.tables.models import save_model
from corpus.workflows.curation import collections, history, labels, matches, metadata, removal
from corpus.workflows.ingest.run import ingest

PIECE, MINUET = "petzold_minuet", "petzold_minuet_synthetic1"
COUNTS = "SELECT " + ", ".join(
    f"(SELECT count(*) FROM {view})" for view in ("pieces", "performances", "models")
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "left"),
    [("demo", (0, 0, 1)), (PIECE, (1, 2, 1)), (MINUET, (2, 3, 1)), ("mine", (2, 4, 0))],
)
def test_a_removal_can_be_undone(small, query, name, left):
    with small.write("Add a model") as revision:
        save_model(revision, "mine", "rules", {}, parameters={}, views=[])
    matches.unlink_notes(small, MINUET, "n1")
    collections.create_collection(small, "some", [MINUET])

    removal.remove_items(small, name)
    assert query(COUNTS) == [left]

    history.undo_revision(small)
    assert history.diff_revisions(small, 4).num_rows == 0
    assert query(COUNTS) == [(2, 4, 1)]


def test_a_name_of_two_things_needs_its_kind(small, query):
    with small.write("Add a model") as revision:
        save_model(revision, "demo", "rules", {}, parameters={}, views=[])

    with pytest.raises(NotFoundError, match="may be dataset demo, model demo"):
        removal.remove_items(small, "demo")
    removal.remove_items(small, "demo", "model")

    assert query(COUNTS) == [(2, 4, 0)]


@pytest.mark.slow
def test_a_purge_leaves_no_trace_of_the_removed_and_keeps_all_else(small, query):
    kept = "FROM notes WHERE piece <> 'petzold_minuet' ORDER BY ALL"
    matches.unlink_notes(small, "beethoven_fur_elise_synthetic1", "n1")
    labels.set_melody(small, PIECE, "n2")
    metadata.set_metadata(small, "performance", MINUET, {"remark": "private"})
    history.add_tag(small, "first", 1)
    with duckdb.connect(small.path) as client:
        client.sql("CREATE TABLE mine AS SELECT 7 AS score_id")
    notes = [query(kept, as_of=number) for number in (1, 2)]
    removal.remove_items(small, PIECE)

    removal.run_purge(small, removal.plan_purge(small))

    assert [query(kept, as_of=number) for number in ("first", 2)] == notes
    assert query(COUNTS, as_of=1) == [(1, 2, 0)]
    assert query("FROM mine") == [(7,)]
    for table, count in {"contents": 5, "scores": 1, "recordings": 2, "metadata": 0}.items():
        assert query(f"SELECT count(*) FROM stored_{table}") == [(count,)]
    with small.read() as session:
        assert list(check_tables(session)) == []
    with pytest.raises(ConflictError, match="purge"):
        history.undo_revision(small, 5)
    history.undo_revision(small, 2)
    assert query(kept) == notes[0]


@pytest.mark.slow
def test_a_purge_deletes_only_what_was_confirmed(small):
    removal.remove_items(small, MINUET)
    plan = removal.plan_purge(small)
    removal.remove_items(small, PIECE)

    with pytest.raises(StoreError, match="Nothing was purged"):
        removal.run_purge(small, plan)


@pytest.mark.slow
def test_a_purge_asks_first_and_frees_the_space(store, data, run_cli):
    ingest(store, [data / "vienna4x22"])
    full_bytes = store.path.stat().st_size
    removal.remove_items(store, "vienna4x22")

    assert "--yes" in run_cli(store, "purge", status=1).stderr
    run_cli(store, "purge", "--yes")

    assert store.path.stat().st_size < full_bytes / 2
    assert [path.name for path in store.path.parent.iterdir()] == [store.path.name]
