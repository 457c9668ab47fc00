"""Users' text is shown as text."""

from xml.sax.saxutils import escape

from playwright.sync_api import expect

from benchmarks.browser import ScoreViewDriver, click_row, select_option
from corpus.demo.run import write_demo_files
from corpus.workflows.curation.metadata import set_metadata
from corpus.workflows.ingest.run import ingest
from corpus.workflows.rules import write_rules
from tests.dashboards.helpers import PAGE_PATHS

TITLE = """<img src=x id=planted> **b** ![i](x.png) "q" 'r' :red[s] $t$ &amp;"""


MARKUP = "#planted, img[src='x'], img[src='x.png'], strong, .katex"


def test_a_title_with_markup_shows_as_text_everywhere(store, serve, visit, tmp_path):
    write_demo_files(tmp_path / "files")
    files = list((tmp_path / "files").rglob("mozart_k545*"))
    score = next(path for path in files if path.suffix == ".musicxml")
    score.write_text(score.read_text().replace("Allegro", escape(TITLE)))
    assert ingest(store, files, dataset=TITLE).refusals == []
    performance = f"{TITLE}/mozart_k545_synthetic1"
    set_metadata(store, "piece", "mozart_k545", {"title": TITLE, "composer": TITLE})
    set_metadata(store, "performance", performance, {"performer": TITLE, TITLE: TITLE})
    write_rules(store, TITLE, ["dur_next = longer => lengthen"])
    server = serve(store)

    for path in PAGE_PATHS:
        page = visit(server, path)
        if path in ("matches", "annotations", "rules"):
            engraving = ScoreViewDriver(page).root.locator(".engraving")
            expect(engraving).to_contain_text("<img src=x id=planted> **b**")
        if path == "performances":
            select_option(page, "Highlight", TITLE)
            expect(page.get_by_test_id("stVegaLiteChart").last).to_contain_text("<img src=x")
        if path == "history":
            expect(page.locator(".corpus-caption").first).to_contain_text(TITLE)
        if path == "":
            click_row(page.get_by_test_id("stDataFrame"), 0)
            page.get_by_role("button", name="Edit metadata").click()
            expect(page.locator(".corpus-heading")).to_have_text(performance)
        expect(page.locator(MARKUP)).to_have_count(0)
        page.close()
