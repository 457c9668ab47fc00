"""Helpers that the tests of several pages use."""

from corpus.dashboards.registry import list_pages
from corpus.formats.midi import read_midi
from corpus.workflows.query import run_sql

PAGE_PATHS = ["", *(page.path for page in list_pages()[1:])]


def fetch_rows(store, query):
    return [tuple(row.values()) for row in run_sql(store, query).to_pylist()]


def download_notes(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="MIDI").click()
    return read_midi(download.value.path().read_bytes()).notes


def fill(page, label, text):
    page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.keyboard.press("Tab")
