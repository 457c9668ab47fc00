"""Time the dashboard in Chromium on Batik's longest movement, with all three corpora stored.

    python -m benchmarks.dashboard DATA_DIRECTORY [STORE]

A STORE that exists is copied and used; one that doesn't is built and kept. Beside each wall-clock
time stands the processor time of server and browser together, which other work disturbs less.
"""

import shutil
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.browser import (
    LAPTOP_VIEWPORT,
    TIMEOUT_MS,
    DashboardServer,
    ScoreViewDriver,
    launch_browser,
    select_option,
)
from benchmarks.pages import READY, open_page, wait_for_selector
from corpus.learning import create_learner
from corpus.store import Store
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import train_model

PIECE = "batik/kv284_3"
EDITS = 11
# From a key press to the frame after its effect, as the page's own clock sees it.
PRESS = """async (root, key) => {
    const start = performance.now();
    dispatchEvent(new KeyboardEvent("keydown", {key}));
    if (root.dataset.unsaved !== "0") await new Promise(done =>
        new MutationObserver(() => root.dataset.unsaved === "0" && done())
            .observe(root, {attributes: true}));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""

timings = defaultdict(list)


def get_cpu_ms():
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "node" not in child.name().lower():  # Playwright's driver is no part of the product.
                total += sum(child.cpu_times()[:2])
    return 1000 * total


@contextmanager
def record_timing(name):
    start_cpu_ms, start = get_cpu_ms(), time.perf_counter()
    result = {}
    yield result
    wall_ms = result.get("wall_ms", 1000 * (time.perf_counter() - start))
    timings[name].append((wall_ms, get_cpu_ms() - start_cpu_ms))


def press(passage_view, name, key):
    with record_timing(name) as result:
        result["wall_ms"] = passage_view.root.evaluate(PRESS, key)
    assert "saved" not in name or passage_view.message.inner_text().startswith("Revision")


def time_page_open(page, title):
    with record_timing(f"{title}: open"):
        open_page(page, title)


def measure(page, server):
    page.goto(server.build_url("annotations", piece="batik/kv279_1"))
    wait_for_selector(page, READY["Annotations"])
    with record_timing("Matches: first load, by address"):
        page.goto(f"{server.address}/matches?performance={PIECE}")
        wait_for_selector(page, READY["Matches"])
    passage_view = ScoreViewDriver(page)
    for _ in range(EDITS):
        press(passage_view, "Select the next note", "ArrowRight")
        press(passage_view, "Unlink, saved and shown", "u")
        press(passage_view, "Link, saved and shown", "l")
        press(passage_view, "Undo, saved and shown", "z")
        press(passage_view, "Redo, saved and shown", "y")
    for _ in range(EDITS):
        press(passage_view, "Go to the next doubtful note", "n")

    page.goto(f"{server.address}/annotations?piece={PIECE}")
    passage_view = ScoreViewDriver(page)
    for _ in range(EDITS):
        passage_view.press("ArrowRight")
        press(passage_view, "Melody, saved and shown", "m")
    time_page_open(page, "Matches")
    select_option(page, "Performance", PIECE)
    # Each round follows an edit, so no query's result is left in memory.
    for _ in range(3):
        for title in ("Corpus", "Performances", "Rules", "SQL", "History", "Annotations"):
            time_page_open(page, title)
        time_page_open(page, "Matches")
        passage_view = ScoreViewDriver(page)
        passage_view.press("ArrowRight", "c", "z")
        passage_view.wait_until_saved()


def main(data, store_path=None):
    with tempfile.TemporaryDirectory() as directory:
        built = Store(store_path or Path(directory, "built.duckdb"))
        if not built.exists():
            ingest(built, [Path(data, name) for name in ("batik", "vienna4x22", "asap")])
            train_model(built, create_learner("rules"), "batik", "batik-rules")
        server = DashboardServer(Store(shutil.copy(built.path, Path(directory, "served.duckdb"))))
        try:
            with sync_playwright() as playwright:
                page = launch_browser(playwright).new_page(viewport=LAPTOP_VIEWPORT)
                page.set_default_timeout(TIMEOUT_MS)
                measure(page, server)
        finally:
            server.stop()
    print(f"Load average {psutil.getloadavg()[0]:.1f}. Milliseconds:")
    print(f"{'':34}{'median':>8}{'worst':>8}{'processor':>11}")
    for name, samples in timings.items():
        wall_ms, cpu_ms = zip(*samples, strict=True)
        print(f"{name:34}{median(wall_ms):8.0f}{max(wall_ms):8.0f}{median(cpu_ms):11.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
