"""The Corpus page."""

import re

from playwright.sync_api import expect

from benchmarks.browser import ScoreViewDriver, click_row
from corpus.demo.run import write_demo_files
from corpus.workflows.curation.collections import list_collection_members
from tests.dashboards.helpers import fetch_rows, fill


def test_an_empty_store_is_filled_by_upload_and_aligned(store, serve, visit, tmp_path):
    write_demo_files(tmp_path / "files")
    score = next((tmp_path / "files").rglob("mozart_k265.musicxml"))
    midi = next((tmp_path / "files").rglob("mozart_k265_synthetic1.mid"))
    page = visit(serve(store), "rules")
    page.get_by_role("link", name="Add some on the Corpus page").click()
    expect(page.get_by_text("This store is empty")).to_be_visible()

    page.locator("input[type=file]").set_input_files([score, midi])
    expect(page.get_by_role("button", name=f"Remove {midi.name}")).to_be_visible()
    page.get_by_role("button", name="Add", exact=True).click()

    expect(page.get_by_text("Aligned 1 performance.")).to_be_visible()
    assert fetch_rows(store, "SELECT dataset, alignment_origin FROM performances") == [
        ("uploads", "computed")
    ]


def test_two_uploads_of_one_name_are_two_performances(store, serve, visit, demo_directory):
    url = serve(store)
    for number, notice in (
        (1, "1 performance to"),
        (2, "1 performance to"),
        (2, "Nothing changed"),
    ):
        page = visit(url)
        if store.exists() and fetch_rows(store, "FROM performances"):
            page.get_by_text("Add music", exact=True).click()
        content = (demo_directory / f"midi/mozart_k265_synthetic{number}.mid").read_bytes()
        upload = {"name": "take1.mid", "mimeType": "audio/midi", "buffer": content}
        page.locator("input[type=file]").set_input_files(upload)
        expect(page.get_by_role("button", name="Remove take1.mid")).to_be_visible()
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.get_by_text(notice)).to_be_visible()

    assert fetch_rows(store, "SELECT performance FROM performances ORDER BY 1") == [
        ("uploads/take1",),
        ("uploads/take1 (2)",),
    ]


def test_a_performance_is_found_described_and_opened(demo_server, visit):
    page = visit(demo_server)
    name = "demo/mozart_k265_synthetic2"
    fill(page, "Search", "K265 synthetic2")
    table = page.get_by_test_id("stDataFrame")
    expect(table.get_by_test_id("glide-cell-0-0")).to_have_text(name)
    click_row(table, 0)

    page.get_by_role("button", name="Edit metadata").click()
    fill(page, "New fact", "year")
    fill(page, "Its value", "1987")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text(f"Set year of {name}")).to_be_visible()
    page.get_by_role("button", name="Correct matches").click()

    ScoreViewDriver(page)
    expect(page).to_have_url(re.compile("matches.*k265_synthetic2"))
    assert fetch_rows(
        demo_server.store, "SELECT name, number FROM metadata WHERE key = 'year'"
    ) == [(name, 1987)]


def test_a_collection_is_made_from_a_filter(demo_server, visit):
    page = visit(demo_server)
    page.get_by_role("tab", name="Collections").click()
    fill(page, "Name", "mozart")
    page.get_by_text("A filter", exact=True).click()
    fill(page, "Condition", "piece = 'mozart_k545'")
    expect(page.get_by_text("It chooses 4 performances.")).to_be_visible()
    page.get_by_role("button", name="Save").click()

    expect(page.get_by_text("Save collection mozart")).to_be_visible()
    assert list_collection_members(demo_server.store, "mozart").num_rows == 4
