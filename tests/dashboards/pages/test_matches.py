"""Correcting matches in the browser."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.browser import ScoreViewDriver, select_option
from corpus.music.alignment import Links
from corpus.store.tables.alignments import load_aligned_notes, save_links
from corpus.store.tables.catalogue import find_performance
from corpus.workflows.curation.history import get_last_revision
from corpus.workflows.query import run_sql

REAL = "batik/kv280_2"
DEMO = "demo/mozart_k545_synthetic1"


def load_links(store, performance, condition="true"):
    query = (
        "SELECT match_kind, score_note_id, played_index FROM notes"
        f" WHERE performance = ? AND {condition}"
    )
    return {tuple(row.values()) for row in run_sql(store, query, [performance]).to_pylist()}


def load_melody(store, performance):
    query = (
        "SELECT score_note_id, played_index, pitch, onset_sec FROM notes WHERE performance = ?"
        " AND match_kind = 'match' AND is_melody AND len(marks) = 0 ORDER BY onset_sec"
    )
    return [tuple(row.values()) for row in run_sql(store, query, [performance]).to_pylist()]


def corrupt_links(store, *, swapped, unlinked):
    """Swap the partners of pairs of played notes, and part others, as a poor matcher would."""
    with store.write("Damage") as revision:
        stored = load_aligned_notes(revision, find_performance(revision, REAL).alignment_id)
        links = stored.alignment.links
        partner = dict(swapped) | {second: first for first, second in swapped}
        played = np.array([partner.get(index, index) for index in links.played_index.tolist()])
        is_parted = np.isin(played, unlinked)
        links = replace(
            links,
            played_index=np.where(is_parted, -1, played),
            kind=np.where(is_parted, "deletion", links.kind),
        )
        extra = Links.from_arrays(kind=["insertion"] * len(unlinked), played_index=unlinked)
        save_links(revision, stored, Links.concatenate([links, extra]))


def test_ten_damaged_matches_are_repaired_by_mouse_and_keyboard(movement, serve, visit):
    reference, notes = load_links(movement, REAL), load_melody(movement, REAL)
    repeated = [
        (one, other)
        for one, other in pairwise(notes)
        if one[2] == other[2] and 0.4 < other[3] - one[3] < 2
    ][::3][:3]
    swapped = [note for pair in repeated for note in pair]
    unlinked = [note for note in notes[12::9] if note not in swapped][:4]
    corrupt_links(
        movement,
        swapped=[(one[1], other[1]) for one, other in repeated],
        unlinked=[note[1] for note in unlinked],
    )
    assert len(reference - load_links(movement, REAL)) == 10
    server = serve(movement)
    score_view = ScoreViewDriver(visit(server, "matches", performance=REAL))

    for name, *_ in unlinked:
        for _ in range(60):
            score_view.press("n")
            if score_view.get_focused_note() == name:
                break
        score_view.press("l")
    for name, played, *_ in swapped[:3]:
        score_view.scroll_to_note(name)
        score_view.click_in_score(name)
        score_view.add_in_roll(played)
        score_view.get_button("Link").click()
    for name, played, *_ in swapped[3:]:
        score_view.scroll_to_note(name)
        score_view.drag(name, played)
    score_view.wait_until_saved()
    server.stop()

    again = ScoreViewDriver(visit(serve(movement), "matches", performance=REAL))
    again.root.get_by_label("Which notes to visit").select_option("corrected")
    expect(again.root.locator(".note-count")).to_have_text("10 corrected")
    assert load_links(movement, REAL) == reference


def test_twenty_fast_key_presses_all_take_effect(movement, serve, visit):
    first = load_melody(movement, REAL)[0][0]
    score_view = ScoreViewDriver(visit(serve(movement), "matches", performance=REAL, note=first))
    before = get_last_revision(movement)

    score_view.press(*["ArrowRight", "c"] * 10)
    score_view.wait_until_saved()
    assert len(load_links(movement, REAL, "is_corrected")) == 10

    score_view.press(*["z"] * 10, *["y"] * 10)
    score_view.wait_until_saved()
    assert len(load_links(movement, REAL, "is_corrected")) == 10
    assert get_last_revision(movement) == before + 30


@pytest.mark.smoke
def test_relinking_leaves_both_former_partners_accounted_for(demo_server, visit):
    store = demo_server.store
    (name, original_partner, *_), (other_name, other, *_) = load_melody(store, DEMO)[1:3]
    before = load_links(store, DEMO)
    score_view = ScoreViewDriver(visit(demo_server, "matches", performance=DEMO))

    score_view.drag(name, other)
    score_view.wait_until_saved()

    added = {
        ("match", name, other),
        ("deletion", other_name, None),
        ("insertion", None, original_partner),
    }
    assert load_links(store, DEMO) - before == added
    score_view.press("Escape", "n")
    expect(score_view.readout).to_contain_text("its partner was taken")
    score_view.press("Control+z")
    score_view.wait_until_saved()
    assert load_links(store, DEMO) == before


def test_notes_are_marked_and_a_passage_is_aligned_around_the_marks(demo_server, visit):
    store = demo_server.store
    notes = load_melody(store, DEMO)
    score_view = ScoreViewDriver(visit(demo_server, "matches", performance=DEMO))

    score_view.click_in_score(notes[1][0])
    score_view.press("o")
    score_view.page.mouse.click(*score_view.locate_in_roll(notes[2][1]))
    score_view.press("i")
    score_view.click_in_score(notes[3][0])
    score_view.add_in_roll(notes[4][1])
    score_view.press("t", "a")
    score_view.wait_until_saved()

    expect(score_view.message).to_contain_text("aligned")
    assert load_links(store, DEMO, "is_corrected") == {
        ("deletion", notes[1][0], None),
        ("insertion", None, notes[2][1]),
        ("ornament", notes[3][0], notes[4][1]),
    }


def test_an_edit_from_a_stale_tab_is_refused_and_explained(demo_server, visit):
    store = demo_server.store
    name = load_melody(store, DEMO)[1][0]
    first, second = (
        ScoreViewDriver(visit(demo_server, "matches", performance=DEMO, note=name))
        for _ in range(2)
    )
    first.press("u")
    first.wait_until_saved()
    after_first = get_last_revision(store)

    second.press("c")

    expect(second.message).to_contain_text("Nothing was saved")
    expect(second.readout).to_contain_text("omitted")
    assert get_last_revision(store) == after_first
    second.press("l")
    second.wait_until_saved()
    assert get_last_revision(store) == after_first + 1


def test_a_second_alignment_is_overlaid_where_it_differs(demo_server, visit):
    name = load_melody(demo_server.store, DEMO)[1][0]
    page = visit(demo_server, "matches", performance=DEMO, note=name)
    score_view = ScoreViewDriver(page)
    page.get_by_role("button", name="Alignments").click()
    page.get_by_role("button", name="Compute a second alignment").click()
    expect(page.get_by_text("Aligned:")).to_be_visible()
    select_option(page, "Overlay", "computed")
    expect(score_view.root.locator(".note-count")).to_contain_text("disputed")

    score_view.click_in_score(name)
    score_view.press("u")
    score_view.wait_until_saved()
    score_view.press("Escape", "n")

    expect(score_view.readout).to_contain_text(f"The other alignment has {name}.")


def test_playing_moves_a_cursor_until_it_is_stopped(demo_server, visit):
    score_view = ScoreViewDriver(visit(demo_server, "matches", performance=DEMO))

    score_view.get_button("▶ Play").click()
    score_view.page.wait_for_function(
        "root => root.scoreView.view.cursorSec > root.scoreView.passage.played[1].onset",
        arg=score_view.root.element_handle(),
    )
    expect(score_view.root.locator(".cursor")).to_be_visible()
    score_view.press(" ")

    expect(score_view.root.locator(".cursor")).to_be_hidden()
