"""How long each dashboard page takes to open in Chromium."""

import time
from collections.abc import Callable, Iterator

from playwright.sync_api import sync_playwright

from benchmarks.browser import LAPTOP_VIEWPORT, TIMEOUT_MS, DashboardServer, launch_browser
from benchmarks.measuring import ProcessMonitor
from corpus.store import Store

# What is on the screen once a page can be used.
READY = {
    "Corpus": "[data-testid=glide-cell-0-0]",
    "Matches": ".bar-number",
    "Annotations": ".chip.harmony",
    "Beats": "canvas",
    "Performances": ".mark-trail path",
    "Rules": ".ring",
    "Trees": ".mark-symbol.role-mark path:nth-child(40)",
    "Play": ".mark-line path",
    "Studies": ".mark-line path",
    "SQL": ".corpus-definitions",
    "History": "[data-testid=stNumberInput]",
}
_IDLE = '[data-test-script-state="notRunning"]'


def wait_for_selector(page, selector: str) -> None:
    # Playwright's own waiting backs off to two looks a second.
    page.wait_for_function(
        """selector => [...document.querySelectorAll(selector)].some(each => !each.isFormer) ||
            [...document.querySelectorAll(".stBidiComponent, .stBidiComponent *")].some(each =>
                !each.isFormer && each.shadowRoot?.querySelector(selector))""",
        arg=selector,
        polling=25,
    )


def open_page(page, title: str) -> None:
    """Go to a page by the menu, and wait until it can be used and its script has ended."""
    page.evaluate("document.querySelectorAll('#root *').forEach(each => each.isFormer = true)")
    page.get_by_test_id("stTopNavLink").filter(has_text=title).first.dispatch_event("click")
    wait_for_selector(page, READY[title])
    page.wait_for_function("idle => document.querySelector(idle)", arg=_IDLE, polling=25)


def time_pages(
    store: Store, titles: list[str], change_store: Callable[[], object]
) -> Iterator[dict[str, object]]:
    """Open each page for the first time since the server started, and again after a change."""
    server = DashboardServer(store)
    try:
        with sync_playwright() as playwright, ProcessMonitor(server.process.pid) as monitor:
            page = launch_browser(playwright).new_page(viewport=LAPTOP_VIEWPORT | {"width": 1700})
            page.set_default_timeout(TIMEOUT_MS)
            for visit in ("first", "after an edit"):
                for title in titles:
                    # From a page that reads next to nothing, and that shares no element with it.
                    other = "History" if title == "SQL" else "SQL"
                    if page.url == "about:blank":
                        page.goto(server.build_url(other.lower()))
                        wait_for_selector(page, READY[other])
                    elif f"/{other.lower()}" not in page.url:
                        open_page(page, other)
                    page.wait_for_selector(_IDLE)
                    start_cpu_sec, started = monitor.cpu_sec, time.perf_counter()
                    open_page(page, title)
                    seconds = time.perf_counter() - started
                    yield {
                        "feature": f"page {title}, {visit}",
                        "seconds": round(seconds, 2),
                        "cpu_sec": round(monitor.cpu_sec - start_cpu_sec, 1),
                        "peak_mb": monitor.peak_mb,
                    }
                change_store()
    finally:
        server.stop()
