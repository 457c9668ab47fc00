"""An edit from a stale view is refused, and a page undoes only its own edits."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from benchmarks.browser import ScoreViewDriver, click_row, wait_until_idle
from corpus.demo.run import write_demo_files
from corpus.errors import ConflictError
from corpus.workflows.curation import history, matches
from corpus.workflows.curation.collections import create_collection, list_collection_members
from corpus.workflows.curation.metadata import set_metadata
from corpus.workflows.query import run_sql

pytestmark = pytest.mark.slow

PERFORMANCES = [f"demo/mozart_k545_synthetic{number}" for number in (1, 2, 3)]


def test_undo_stops_at_the_edits_of_this_page(demo_server, visit):
    store = demo_server.store
    query = "SELECT max(score_note_id) FROM notes WHERE match_kind = 'match' AND performance = ?"
    matches.unlink_notes(
        store, PERFORMANCES[0], run_sql(store, query, PERFORMANCES[:1])[0][0].as_py()
    )
    set_metadata(store, "performance", PERFORMANCES[0], {"year": 1987})
    score_view = ScoreViewDriver(visit(demo_server, "matches", performance=PERFORMANCES[0]))

    score_view.press("ArrowRight", "c", "z", "z")

    expect(score_view.message).to_contain_text("nothing to undo on this page")
    log = history.list_revisions(store, limit=4)
    assert [row["message"].split()[0] for row in log] == ["Undo", "Confirm", "Set", "Unlink"]
    assert [row["is_undone"] for row in log] == [False, True, False, False]


def test_a_stale_tab_does_not_overwrite_a_collection(demo_server, visit):
    store = demo_server.store
    create_collection(store, "mine", PERFORMANCES[:1])
    page = visit(demo_server)
    page.get_by_role("tab", name="Collections").click()
    click_row(page.get_by_test_id("stDataFrame"), 0)
    expect(page.get_by_role("button", name="Delete the collection")).to_be_visible()
    wait_until_idle(page)
    create_collection(store, "mine", PERFORMANCES[1:], replace=True)

    page.get_by_role("button", name="Save").click()

    expect(page.get_by_text("mine has changed since revision")).to_be_visible()
    assert list_collection_members(store, "mine")["performance"].to_pylist() == PERFORMANCES[1:]


def test_a_stale_edit_of_a_performer_is_refused(demo_store):
    name = run_sql(demo_store, "SELECT min(performer) FROM performances")[0][0].as_py()
    seen = history.get_last_revision(demo_store)
    set_metadata(demo_store, "piece", "mozart_k545", {"year": 1788})
    set_metadata(demo_store, "performer", name, {"born": 1950}, seen_revision=seen)

    with pytest.raises(ConflictError, match="has changed since"):
        set_metadata(demo_store, "performer", name, {"born": 1960}, seen_revision=seen)


def test_an_ingest_and_a_notebook_run_while_a_person_edits(
    demo_server, visit, run_process, tmp_path
):
    store = demo_server.store
    write_demo_files(tmp_path / "more")
    score_view = ScoreViewDriver(visit(demo_server, "matches"))
    corrected = "SELECT count(*) AS n FROM notes WHERE is_corrected"
    edits = 0

    with ThreadPoolExecutor() as pool:
        ingesting = pool.submit(run_process, store, "ingest", tmp_path / "more")
        while not ingesting.done() or edits < 3:
            score_view.press("ArrowRight", "c")
            run_sql(store, corrected)
            score_view.wait_until_saved()
            expect(score_view.message).to_contain_text("Confirm")
            edits += 1
        ingesting.result()

    assert run_sql(store, corrected)["n"][0].as_py() == edits
    assert run_sql(store, "FROM performances WHERE dataset = 'more'").num_rows == 20
