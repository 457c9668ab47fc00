"""Starting the dashboard and driving it in Chromium, for tests and benchmarks."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect

TIMEOUT_MS = 90_000
LAPTOP_VIEWPORT = {"width": 1366, "height": 800}
ERROR_SELECTOR = "[data-testid=stException], [data-testid=stAlertContentError]"
_OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=TIMEOUT_MS)


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


def launch_browser(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(), args=_OFFLINE_ARGUMENTS)


class DashboardServer:
    """`corpus dashboard` on a free port."""

    def __init__(self, store, port=0, command=(sys.executable, "-m", "corpus")):
        self.store = store
        handle, name = tempfile.mkstemp(suffix=".log")
        self._log = Path(name)
        command = [*command, "--db", store.path, "dashboard"]
        self.process = subprocess.Popen([*command, "--port", str(port)], stderr=handle)
        os.close(handle)
        deadline = time.monotonic() + TIMEOUT_MS / 1000
        while not (
            url_match := re.search(r"(http://\S+:(\d+))/\?token=(\w+)\n", self._log.read_text())
        ):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"The dashboard didn't start: {self.stop()}")
            time.sleep(0.05)
        self.address, self.port, self.token = url_match[1], int(url_match[2]), url_match[3]

    def build_url(self, path="", **query):
        """Return the address of a page, with the token."""
        return f"{self.address}/{path}?{urlencode(query | {'token': self.token})}"

    def stop(self):
        """Stop the server, and return what it printed."""
        self.process.terminate()
        self.process.wait()
        if self._log.exists():
            self._output = self._log.read_text()
            self._log.unlink()
        return self._output


def wait_until_idle(page):
    """Wait until Streamlit has drawn the page and nothing is running."""
    page.wait_for_selector(
        '[data-testid="stApp"][data-test-script-state="notRunning"]'
        ':has([data-testid="stMain"] [data-testid="stElementContainer"])'
        ':not(:has([data-testid="stSkeleton"], [data-stale="true"]))',
        state="attached",
    )


def select_option(page, label, option):
    """Choose in a Streamlit select box."""
    box = page.get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def click_row(table, row):
    """Click a row of a Streamlit table, which is a canvas."""
    expect(table.locator(f'[data-testid="glide-cell-1-{row}"]')).to_be_attached()
    table.scroll_into_view_if_needed()
    box = table.bounding_box()
    row_height = 33
    x, y = box["x"] + 90, box["y"] + (row + 1.5) * row_height
    table.page.mouse.move(x, y)
    table.page.mouse.click(x, y, delay=30)


class ScoreViewDriver:
    """The score and piano rolls of a page. Score notes go by their id, played ones by index."""

    _FIND_NOTE = """const scoreView = root.scoreView, {scoreNotes, played} = scoreView.passage;
        const note = scoreNotes.find(({id}) => id === name) ?? played[name];"""

    def __init__(self, page):
        self.page, self.root = page, page.locator(".score-view[data-ready]")
        self.message, self.readout = self.root.locator(".message"), self.root.locator(".readout")
        self.root.locator(".bar-number").first.wait_for(state="attached")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def get_button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def wait_until_saved(self):
        expect(self.root).to_have_attribute("data-unsaved", "0")

    def get_focused_note(self):
        """Return the name of the note selected last."""
        return self.root.evaluate(
            "({scoreView: {selection: {focus}}}) => focus?.id ?? focus?.index"
        )

    def scroll_to_note(self, name):
        """Scroll a note to the middle."""
        script = f"(root, name) => {{ {self._FIND_NOTE} scoreView.view.centreOn(note.onset); }}"
        self.root.evaluate(script, name)

    def locate_in_roll(self, name):
        """Return the page coordinates of a note in its piano roll."""
        script = f"""async (root, name) => {{ {self._FIND_NOTE}
            await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
            const box = scoreView.roll.getNoteBox(note);
            const at = scoreView.roll.element.getBoundingClientRect();
            return [at.left + box.x + 2, at.top + box.y + box.height / 2]; }}"""
        return self.root.evaluate(script, name)

    def click_in_score(self, name):
        script = f"(root, name) => {{ {self._FIND_NOTE} return note.written_index; }}"
        head = self.root.locator(f"#w{self.root.evaluate(script, name)} .notehead")
        expect(head).to_be_in_viewport()
        self.page.wait_for_function("() => new Promise(done => requestAnimationFrame(done))")
        box = head.bounding_box()
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)

    def add_in_roll(self, name):
        self.page.keyboard.down("Shift")
        self.page.mouse.click(*self.locate_in_roll(name))
        self.page.keyboard.up("Shift")

    def drag(self, name, other):
        self.page.mouse.move(*self.locate_in_roll(name))
        self.page.mouse.down()
        self.page.mouse.move(*self.locate_in_roll(other), steps=2)
        self.page.mouse.up()
