"""The History page."""

from playwright.sync_api import expect

from corpus.workflows.curation.history import list_tags
from corpus.workflows.curation.matches import unlink_notes
from tests.dashboards.helpers import fetch_rows, fill


def test_a_revision_is_compared_tagged_and_undone(demo_server, visit):
    store = demo_server.store
    matched = "SELECT count(*) FROM notes WHERE match_kind = 'match'"
    before = fetch_rows(store, matched)
    saved = unlink_notes(store, "demo/mozart_k545_synthetic1", played=[0])
    page = visit(demo_server, "history")
    expect(page.get_by_test_id("stDataFrame").last).to_contain_text("inserted")

    page.get_by_role("button", name="Tag").click()
    fill(page, "A name to cite this revision by", "draft")
    page.get_by_role("button", name="Save the tag").click()
    expect(page.get_by_text("is tagged draft")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Undo").click()

    expect(page.locator(".corpus-notice.success")).to_contain_text(f"Undo {saved.revision}")
    assert list_tags(store)["revision"].to_pylist() == [saved.revision]
    assert fetch_rows(store, matched) == before
