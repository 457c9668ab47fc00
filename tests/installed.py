"""Check an installed `corpus`: the demo runs, and Chromium shows each page of its dashboard.

The argument is the environment that it is installed in.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from benchmarks.browser import (
    ERROR_SELECTOR,
    LAPTOP_VIEWPORT,
    DashboardServer,
    ScoreViewDriver,
    launch_browser,
    wait_until_idle,
)
from corpus.dashboards.registry import list_pages
from corpus.store import Store

command = [Path(sys.argv[1], "bin", "corpus").absolute()]
# In an empty directory, no file of the checkout can replace a file that the package lacks.
with tempfile.TemporaryDirectory() as directory, chdir(directory), sync_playwright() as playwright:
    subprocess.run([*command, "demo"], check=True, stdout=subprocess.DEVNULL)
    server = DashboardServer(Store("corpus.duckdb"), command=command)
    try:
        page = launch_browser(playwright).new_page(viewport=LAPTOP_VIEWPORT)
        for path in ["", *(entry.path for entry in list_pages()[1:])]:
            page.goto(server.build_url(path))
            wait_until_idle(page)
            assert page.locator(ERROR_SELECTOR).all_inner_texts() == [], path
            if path == "matches":
                expect(
                    ScoreViewDriver(page).root.locator(".engraving .notehead").first
                ).to_be_visible()
    finally:
        printed = server.stop()
    assert "Traceback" not in printed, printed
