"""The Performances page."""

from playwright.sync_api import expect

from benchmarks.browser import select_option

PIECE = "demo/mozart_k545"


def test_performances_are_drawn_with_a_highlighted_pianist(demo_server, visit):
    page = visit(demo_server, "performances", piece=PIECE)

    select_option(page, "Highlight", "Synthetic pianist 2")

    drawn = page.get_by_test_id("stVegaLiteChart")
    expect(drawn).to_have_count(4)
    expect(drawn.last).to_contain_text("Synthetic pianist 2")
    expect(drawn.first.locator(".mark-line path")).to_have_count(5)
