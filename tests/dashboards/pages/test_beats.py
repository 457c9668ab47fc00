"""The Beats page."""

import pytest
from playwright.sync_api import expect

from corpus.workflows.query import run_sql
from tests.workflows.beats.recorded import add_recording


def load_beats(store):
    query = "FROM beat_curves WHERE origin != 'matched' ORDER BY time_sec"
    return run_sql(store, query).to_pylist()


def load_corrected_beats(store):
    return [beat for beat in load_beats(store) if beat["origin"] == "person"]


def test_a_user_tracks_and_corrects_beats(demo_server, visit):
    page, store = visit(demo_server, "beats"), demo_server.store
    roll = page.locator("canvas.roll")
    expect(page.get_by_text("No beats yet")).to_be_visible()

    roll.dblclick(position={"x": 400, "y": 100})
    expect(page.get_by_text("Add 1 beat(s)")).to_be_visible()
    (added,) = load_corrected_beats(store)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("Change 1 beat(s)")).to_be_visible()
    assert load_corrected_beats(store)[0]["time_sec"] == pytest.approx(added["time_sec"] + 0.01)
    page.keyboard.press("Delete")
    expect(page.get_by_text("Remove 1 beat(s)")).to_be_visible()
    assert load_beats(store) == []

    page.get_by_role("button", name="Track", exact=True).click()
    expect(page.get_by_text("Tracked")).to_be_visible()
    count = len(load_beats(store))
    page.get_by_role("button", name="Double").click()
    expect(page.get_by_text(f"Tracked {count} beats")).to_be_hidden()
    expect(page.get_by_text("Tracked")).to_be_visible(timeout=60_000)
    assert len(load_beats(store)) == pytest.approx(2 * count, rel=0.15)

    page.get_by_role("button", name="Play").click()
    page.get_by_role("button", name="Tap").click()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("1 beat(s)")).to_be_visible()
    assert len(load_corrected_beats(store)) == 1


_RECORD_CLIPS = """() => {
    const { start } = AudioBufferSourceNode.prototype;
    window.clips = [];
    AudioBufferSourceNode.prototype.start = function (at, skipped) {
        const loudest = this.buffer.getChannelData(0).reduce((a, b) => Math.max(a, b));
        clips.push({ at: at - skipped, sec: this.buffer.duration, loudest });
        start.call(this, at, skipped);
    };
}"""


def test_a_recording_is_seen_and_heard(demo_server, visit, tmp_path):
    add_recording(demo_server.store, tmp_path)
    page = visit(demo_server, "beats", performance="demo/live.flac")
    expect(page.locator("canvas.roll")).to_have_attribute("aria-busy", "false")
    page.evaluate(_RECORD_CLIPS)

    page.get_by_role("button", name="Play").click()
    page.wait_for_function("() => clips.length > 1")

    first, second, *_ = page.evaluate("() => clips")
    assert 0.1 < first["loudest"] < 0.81
    assert second["at"] == pytest.approx(first["at"] + first["sec"])
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("nothing to undo on this page")).to_be_visible()
    assert load_beats(demo_server.store) != []
