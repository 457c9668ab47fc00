"""The SQL page."""

from playwright.sync_api import expect

from benchmarks.browser import wait_until_idle


def test_a_query_is_run_charted_and_downloaded(demo_server, visit):
    page = visit(demo_server, "sql")
    box = page.get_by_label("Query", exact=True)
    box.fill("DELETE FROM stored_matches")
    box.press("Control+Enter")
    expect(page.locator(".corpus-notice.error")).to_contain_text("read-only")

    box.fill("SELECT '=1+1' AS \"a.b\", [1] AS x, INTERVAL 1 DAY AS x, count(*) AS n FROM pieces")
    box.press("Control+Enter")
    expect(page.get_by_test_id("glide-cell-3-0")).to_have_text("5")
    page.get_by_role("tab", name="Chart").click()
    expect(page.get_by_test_id("stVegaLiteChart")).to_contain_text("=1+1")
    wait_until_idle(page)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()

    assert download.value.path().read_text().splitlines()[1].startswith("'=1+1,")
