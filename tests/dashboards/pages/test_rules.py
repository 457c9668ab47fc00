"""The Rules page."""

from playwright.sync_api import expect

from benchmarks.browser import ScoreViewDriver
from corpus.workflows.curation.matches import unlink_notes
from corpus.workflows.rules import list_covered_notes, write_rules
from tests.dashboards.helpers import fill


def test_a_rule_leads_to_its_hits_and_misses_in_the_score(movement, serve, visit):
    texts = ["dir_next = up => louder", "abstract_duration_context = equal-longer => lengthen"]
    write_rules(movement, "mine", texts)
    covered = list_covered_notes(movement, "mine", "lengthen-1", "batik").to_pylist()
    hits, misses = (
        [row["score_note_id"] for row in covered if row["outcome"] == outcome]
        for outcome in ("hit", "miss")
    )
    page = visit(serve(movement), "rules")
    ScoreViewDriver(page)

    page.get_by_role("button", name="Lengthen a note").click()
    expect(page.get_by_text("lengthen-1: abstract_duration_context")).to_be_visible()
    expect(page.locator(".readout")).to_contain_text(f"({hits[0]}): a hit")

    score_view = ScoreViewDriver(page)
    score_view.press("h")
    assert score_view.get_focused_note() == hits[1]
    score_view.get_button("Next miss").click()
    assert score_view.get_focused_note() in misses
    expect(score_view.root.locator("g.note[style*='--red']").first).to_be_attached()


def test_rules_are_typed_learned_and_compared(demo_server, visit):
    page = visit(demo_server, "rules")
    page.get_by_role("tab", name="Write your own").click()
    box = page.get_by_label("One rule a line")
    box.fill("dur_nxt = longer => lengthen")
    box.press("Control+Enter")
    expect(page.locator(".corpus-notice.error")).to_contain_text("dur_next")
    box.fill("int_next >= 5 => staccato")
    box.press("Control+Enter")
    expect(page.get_by_test_id("glide-cell-1-0")).to_have_text("staccato")

    page.get_by_role("tab", name="Learn").click()
    page.get_by_text("FOIL, as in the paper").click()
    expect(page.get_by_text("Partition the notes by")).to_be_visible()
    fill(page, "Name of the model", "second")
    page.get_by_role("button", name="Learn", exact=True).click()
    expect(page.get_by_text("Stored the model second.")).to_be_visible()
    page.get_by_role("tab", name="Generalisation tree").click()
    expect(page.locator(".corpus-tree b").first).to_be_visible()

    note = list_covered_notes(demo_server.store, "second", "lengthen-1", "demo").to_pylist()[0]
    unlink_notes(demo_server.store, note["performance"], note["score_note_id"])
    page.get_by_role("tab", name="Compare models").click()
    expect(page.get_by_text("Stale", exact=True)).to_have_count(2)
