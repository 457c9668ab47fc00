"""The matcher on small synthetic scores with a known reference alignment."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import matching_edits as edits
from corpus.demo.notation import build_score
from corpus.demo.pianist import PIANISTS, synthesize_performance
from corpus.demo.pieces import PIECES
from corpus.matching.comparison import ComparedAlignment, compare_matches
from corpus.matching.fingerprints import ScoreIndex
from corpus.matching.matcher import AlignmentError, align
from corpus.music.alignment import Alignment, Links
from corpus.music.performance import PlayedNotes
from corpus.music.repeats import compute_full_path
from corpus.music.score import Measures, Score, WrittenNotes
from corpus.music.unfolding import unfold

BAR_TICKS, TICK_SEC = 16, 0.125


def create_score(rows, bars, **signs):
    """Rows are (tick, length, pitch, voice, grace order, marks, hidden); signs, {bar: value}."""
    defaults = (0, 0, 0, 1, 0, "", False)
    rows = sorted((row + defaults[len(row) :] for row in rows), key=lambda r: (r[0], -r[4]))
    tick, length, pitch, voice, grace, marks, hidden = map(np.array, zip(*rows, strict=True))
    notes = WrittenNotes.from_arrays(
        note_id=[f"n{index}" for index in range(len(rows))],
        measure_index=tick // BAR_TICKS,
        onset_tick=tick,
        duration_ticks=length,
        pitch=pitch,
        step=["C"] * len(rows),
        alter=pitch * 0,
        octave=pitch // 12,
        voice=voice,
        staff=1 + (voice > 4),
        grace_order=grace,
        marks=marks.tolist(),
        is_hidden=hidden,
    )
    measures = Measures.from_arrays(
        bar=np.arange(bars) + 1,
        onset_tick=np.arange(bars) * BAR_TICKS,
        duration_ticks=[BAR_TICKS] * bars,
    )
    for name, values in signs.items():
        for bar, value in values.items():
            getattr(measures, name)[bar] = value
    return Score(4, measures, notes)


def generate_notes(bars, seed=0):
    rng = np.random.default_rng(seed)
    melody = [(tick, 2, rng.integers(60, 80)) for tick in range(0, bars * BAR_TICKS, 2)]
    return melody + [(tick, 4, rng.integers(36, 56), 5) for tick in range(0, bars * BAR_TICKS, 4)]


def create_played_notes(rows):
    onset_sec, pitch, velocity = map(np.array, zip(*sorted(rows), strict=True))
    return PlayedNotes.from_arrays(
        note_id=[f"p{index}" for index in range(len(rows))],
        onset_sec=onset_sec,
        offset_sec=onset_sec + 0.15,
        pitch=pitch,
        velocity=velocity,
    )


def list_keystrokes(score, path=None):
    """Return (time, pitch, velocity) for each printed note along the path."""
    rng = np.random.default_rng(1)
    notes = unfold(score, np.arange(len(score.measures)) if path is None else np.array(path))
    written = score.notes.take(notes.written_index)
    times = 1 + notes.onset_tick * TICK_SEC - 0.08 * written.grace_order
    keys = sorted(
        set(zip(times[~written.is_hidden], written.pitch[~written.is_hidden], strict=True))
    )
    return [(time + rng.normal(0, 0.006), pitch, rng.integers(50, 80)) for time, pitch in keys]


def simulate_performance(score, path=None):
    """Return a performance of a score without unisons or hidden notes, with its true links."""
    path = np.arange(len(score.measures)) if path is None else np.array(path)
    notes, rows = unfold(score, path), list_keystrokes(score, path)
    order = np.lexsort((score.notes.pitch[notes.written_index], notes.onset_tick))
    links = Links.from_arrays(
        written_index=notes.written_index[order],
        kind=["match"] * len(rows),
        pass_number=notes.pass_number[order],
        played_index=np.argsort(np.argsort([row[0] for row in rows])),
    )
    return ComparedAlignment(score, create_played_notes(rows), Alignment(path, links))


def count_errors(reference):
    return compare_matches(
        reference, replace(reference, alignment=align(reference.score, reference.played))
    ).mismatch_count


def assert_accounts_for_every_note(score, played, alignment):
    links, notes = alignment.links, unfold(score, alignment.path)
    assert sorted(links.played_index[links.played_index >= 0]) == list(range(len(played)))
    score_rows = links.take(np.isin(links.kind, ("match", "deletion")))
    assert sorted(zip(score_rows.written_index, score_rows.pass_number, strict=True)) == sorted(
        zip(notes.written_index, notes.pass_number, strict=True)
    )
    assert ((links.confidence >= 0) & (links.confidence <= 1)).all()
    assert 0 <= alignment.quality <= 1


def expand_bars(*spans):
    return [bar for first, last in spans for bar in range(first, last + 1)]


REPEATS = {"repeat_times": {3: 2, 7: 2}, "starts_repeat": {4: True}}
VOLTAS = {"repeat_times": {3: 2}, "volta": {3: "1", 4: "2"}}
DA_CAPO = {"repeat_times": {3: 2}, "jumps": {3: "fine", 7: "dacapo"}}
DAL_SEGNO = {"jumps": {1: "segno", 2: "tocoda", 5: "dalsegno", 6: "coda"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("marks", "path"),
    [
        (REPEATS, expand_bars((0, 3), (0, 7), (4, 7))),
        (REPEATS, expand_bars((0, 3), (0, 7))),
        (REPEATS, expand_bars((0, 7), (4, 7))),
        (REPEATS, expand_bars((0, 7))),
        (REPEATS, expand_bars((0, 3), (0, 3), (0, 7))),
        (VOLTAS, expand_bars((0, 3), (0, 2), (4, 7))),
        (VOLTAS, expand_bars((0, 2), (4, 7))),
        (DA_CAPO, expand_bars((0, 3), (0, 7), (0, 3))),
        (DA_CAPO, expand_bars((0, 7), (0, 3))),
        (DA_CAPO, expand_bars((0, 3), (0, 7), (0, 3), (0, 3))),
        (DA_CAPO, expand_bars((0, 3), (0, 7))),
        (DAL_SEGNO, expand_bars((0, 5), (1, 2), (6, 7))),
        (DAL_SEGNO, expand_bars((0, 7))),
    ],
)
def test_finds_the_path_that_was_played(marks, path):
    reference = simulate_performance(create_score(generate_notes(8), 8, **marks), path)

    assert align(reference.score, reference.played).path.tolist() == path
    assert count_errors(reference) == 0


@pytest.mark.slow
@pytest.mark.parametrize("edit", [edits.cut_passage, edits.add_restart, edits.extract_middle_third])
@pytest.mark.parametrize("seed", range(4))
def test_cuts_restarts_and_excerpts_keep_their_pass_numbers(edit, seed):
    score = create_score(generate_notes(48), 48, repeat_times={15: 2})
    reference = edit(
        simulate_performance(score, compute_full_path(score.measures)), np.random.default_rng(seed)
    )

    assert count_errors(reference) <= 3
    assert_accounts_for_every_note(score, reference.played, align(score, reference.played))


@pytest.mark.parametrize("pause_sec", [0.0, 3.0])
@pytest.mark.parametrize("note_count", [2, 5, 12, 40, 70, 150, 185])
@pytest.mark.parametrize("path", [expand_bars((0, 15)), expand_bars((0, 7), (0, 15), (8, 15))])
def test_a_false_start_of_any_length_leaves_the_complete_take_matched(path, note_count, pause_sec):
    score = create_score(
        generate_notes(16), 16, repeat_times={7: 2, 15: 2}, starts_repeat={8: True}
    )
    rng = np.random.default_rng(0)
    reference = edits.add_abandoned_attempt(
        simulate_performance(score, path), 0, note_count, pause_sec, rng
    )

    alignment = align(score, reference.played)

    assert alignment.path.tolist() == path
    assert compare_matches(reference, replace(reference, alignment=alignment)).mismatch_count == 0
    assert alignment.quality > 0.95


@pytest.mark.parametrize("first", [24, 60, 120])
@pytest.mark.parametrize("note_count", [6, 12, 30])
def test_a_restart_in_mid_piece_matches_the_later_attempt(first, note_count):
    whole = simulate_performance(create_score(generate_notes(16), 16, repeat_times={7: 2}))
    rng = np.random.default_rng(0)
    reference = edits.add_abandoned_attempt(whole, first, first + note_count, 1.5, rng)

    assert count_errors(reference) == 0


def test_a_fragment_after_the_complete_take_is_extra():
    score = create_score(generate_notes(16), 16)
    rows = list_keystrokes(score)
    fragment = [(time + 40, *rest) for time, *rest in rows[:100]]

    links = align(score, create_played_notes(rows + fragment)).links

    assert sorted(links.played_index[links.kind == "match"]) == list(range(len(rows)))


def test_an_excerpt_a_false_start_and_unplayed_cue_notes_cost_no_quality():
    score = create_score(
        [*generate_notes(24), *((tick, 2, 90, 2) for tick in range(0, 384, 2))], 24
    )
    score.notes.is_cue[:] = score.notes.pitch == 90
    rows = [row for row in list_keystrokes(score) if row[1] != 90][:96]
    again = [(time + 20, *rest) for time, *rest in rows]

    assert align(score, create_played_notes(rows[:80] + again)).quality > 0.9


@pytest.mark.parametrize("channels", [(0, 1, 2), (2, 0, 1), (0, 0, 1), (0, 1, None)])
def test_instruments_match_their_own_parts_also_in_unison(channels):
    # The parts play in unison for six bars, and then each has its own notes.
    parts = [
        [row for row in generate_notes(6) if len(row) == 3]
        + [(tick, 2, 40 + 15 * part + tick * tick % 11) for tick in range(96, 128, 2)]
        for part in range(3)
    ]
    score = create_score([(*row, part + 1) for part in range(3) for row in parts[part]], 8)
    score.notes.part[:] = score.notes.voice
    rng = np.random.default_rng(0)
    rows = sorted(
        (1 + tick * TICK_SEC + rng.normal(0, 0.015), pitch, channel)
        for part, channel in enumerate(channels)
        for tick, _, pitch in parts[part]
        if channel is not None and not (channel == channels[0] and part and tick < 96)
    )
    played = create_played_notes([(time, pitch, 64) for time, pitch, _ in rows])
    played.channel[:] = [channel for *_, channel in rows]

    alignment = align(score, played)

    links = alignment.links.take(alignment.links.played_index >= 0)
    assert set(links.kind) == {"match"}
    expected = [channels[part - 1] for part in score.notes.part[links.written_index]]
    assert played.channel[links.played_index].tolist() == expected
    assert alignment.quality > 0.9


def test_parts_that_are_wholly_in_unison_follow_the_order_of_the_tracks():
    melody = [row for row in generate_notes(3) if len(row) == 3]
    score = create_score([(*row, part) for part in (1, 2) for row in melody], 3)
    score.notes.part[:] = score.notes.voice
    played = create_played_notes([row for row in list_keystrokes(score) for _ in range(2)])
    played.track[1::2] = 1

    links = align(score, played).links

    assert links.kind.tolist() == ["match"] * 48
    assert (played.track[links.played_index] + 1 == score.notes.part[links.written_index]).all()


def test_the_clearly_better_take_counts():
    score = create_score(generate_notes(24), 24)
    rows = list_keystrokes(score)
    poor = [row for index, row in enumerate(rows[:180]) if index < 96 or index % 4]
    again = [(time + 20, *rest) for time, *rest in rows[96:]]

    links = align(score, create_played_notes(poor + again)).links

    assert np.isin(
        np.arange(len(poor), len(poor + again)), links.played_index[links.kind == "match"]
    ).all()


def test_playing_before_and_after_the_piece_is_extra():
    score = create_score(generate_notes(12), 12)
    other = list_keystrokes(create_score(generate_notes(4, seed=5), 4))
    piece = [(time + 12, *rest) for time, *rest in list_keystrokes(score)]
    after = [(time + 40, *rest) for time, *rest in other]

    links = align(score, create_played_notes(other + piece + after)).links

    assert sorted(links.played_index[links.kind == "match"]) == list(range(48, 48 + 144))


@pytest.mark.parametrize(("mark", "steps"), [("trill-mark", (2, 0) * 5), ("tremolo", (0,) * 10)])
def test_ornament_notes_link_to_their_main_note(mark, steps):
    score = create_score(
        [row for row in generate_notes(8) if not (row[0] // 8 == 6 and len(row) == 3)]
        + [(48, 8, 90, 1, 0, mark)],
        8,
    )
    ornament = [(7.09 + 0.085 * index, 90 + step, 60) for index, step in enumerate(steps)]
    played = create_played_notes(list_keystrokes(score) + ornament)

    links = align(score, played).links

    extra = links.take(links.kind != "match")
    assert extra.kind.tolist() == ["ornament"] * 10
    assert set(score.notes.marks[extra.written_index]) == {mark}
    assert played.onset_sec[extra.played_index].min() == pytest.approx(7.09)


def test_a_grace_note_of_the_main_notes_pitch_comes_first():
    score = create_score([*generate_notes(6), (40, 0, 90, 2, 1), (40, 4, 90, 2)], 6)
    played = create_played_notes(list_keystrokes(score))

    links = align(score, played).links

    high = links.take(score.notes.pitch[links.written_index] == 90)
    high = high.take(np.argsort(high.played_index))
    assert high.kind.tolist() == ["match", "match"]
    assert score.notes.grace_order[high.written_index].tolist() == [1, 0]


def test_a_unison_goes_to_the_printed_leading_voice_and_is_no_omission():
    unisons = [(40, 4, 90, 1, 0, "", True), (40, 4, 90, 3), (40, 2, 90, 2)]
    score = create_score(generate_notes(6) + unisons, 6)

    links = align(score, create_played_notes(list_keystrokes(score))).links

    high = links.take(score.notes.pitch[links.written_index] == 90)
    rows = zip(score.notes.voice[high.written_index], high.kind, high.is_unison, strict=True)
    assert sorted(rows) == [(1, "deletion", True), (2, "match", False), (3, "deletion", True)]


def test_hands_apart_are_matched():
    reference = simulate_performance(create_score(generate_notes(12), 12))
    is_left = reference.played.pitch < 60
    early = replace(reference.played, onset_sec=reference.played.onset_sec - 0.3 * is_left)
    order = np.argsort(early.onset_sec)
    links = reference.alignment.links
    links = replace(links, played_index=np.argsort(order)[links.played_index])

    assert (
        count_errors(
            ComparedAlignment(
                reference.score, early.take(order), Alignment(reference.alignment.path, links)
            )
        )
        == 0
    )


def test_a_wrong_note_affects_no_other_and_has_the_lowest_confidence():
    reference = simulate_performance(create_score(generate_notes(12), 12))
    reference.played.pitch[70] += 1

    links = align(reference.score, reference.played).links

    others = links.take((links.played_index != 70) & (links.played_index >= 0))
    assert set(others.kind) == {"match"}
    assert 70 in links.played_index[np.argsort(links.confidence)[:2]]


def test_a_correction_stays_and_moves_the_notes_around_it():
    # Five of a bar's eight equal notes are played, and only the correction says which.
    repeated = [(tick, 2, 90) for tick in range(32, 48, 2)]
    score = create_score([row for row in generate_notes(5) if row[0] // 16 != 2] + repeated, 5)
    written = np.flatnonzero(score.notes.pitch == 90)
    rows = [row for row in list_keystrokes(score) if row[1] != 90 or row[0] < 6.1]
    played = create_played_notes(rows)
    high = np.flatnonzero(played.pitch == 90)
    fixed = Links.from_arrays(
        kind=["match"],
        written_index=[written[3]],
        pass_number=[1],
        played_index=[high[0]],
        is_corrected=[True],
    )

    free = align(score, played)
    links = align(score, played, fixed=Alignment(free.path, fixed)).links

    def list_matches(links):
        return [links.written_index[links.played_index == note].item() for note in high]

    assert list_matches(free.links) == written[:5].tolist()
    assert list_matches(links) == written[3:].tolist()
    assert links.played_index[links.is_corrected].tolist() == [high[0]]


@pytest.mark.parametrize("count", [0, 3])
def test_too_few_notes_are_rejected(count):
    reference = simulate_performance(create_score(generate_notes(4), 4))

    with pytest.raises(AlignmentError, match=f"has {count} note"):
        align(reference.score, reference.played.take(slice(count)))


@pytest.fixture(scope="module")
def demo():
    alignment = []
    for piece in PIECES:
        score, rng = build_score(piece), np.random.default_rng(0)
        played, reference = synthesize_performance(
            score, compute_full_path(score.measures), piece.phrase_bars, PIANISTS[1], rng
        )
        alignment.append(ComparedAlignment(score, played.notes, reference))
    return alignment


def test_each_demo_piece_fits_its_own_score_and_no_other(demo):
    index = ScoreIndex(reference.score for reference in demo)
    for number, reference in enumerate(demo):
        assert count_errors(reference) <= 2
        assert index.find_candidates(reference.played) == [number]
        with pytest.raises(AlignmentError, match="follow the score"):
            align(demo[number - 1].score, reference.played)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([REPEATS, VOLTAS, DA_CAPO, DAL_SEGNO]), st.booleans())
def test_any_performance_is_rejected_or_accounted_for(seed, marks, has_corrections):
    rng = np.random.default_rng(seed)
    silent_bar = rng.integers(8)
    score = create_score(
        [row for row in generate_notes(8) if row[0] // 16 != silent_bar], 8, **marks
    )
    path = expand_bars(*((first, rng.integers(first, 8)) for first in rng.integers(0, 7, 4)))
    rows = [row for row in list_keystrokes(score, path) if rng.random() > 0.1]
    rows += [(rng.uniform(0, 30), rng.integers(128), 60) for _ in range(12)]
    played = create_played_notes([(round(time, rng.integers(4)), *rest) for time, *rest in rows])
    try:
        alignment = align(score, played)
    except AlignmentError:
        return
    if has_corrections:
        fixed = alignment.links.take(rng.random(len(alignment.links)) < 0.2)
        alignment = align(score, played, fixed=replace(alignment, links=fixed))
        now = set(
            zip(
                alignment.links.kind,
                alignment.links.written_index,
                alignment.links.played_index,
                strict=True,
            )
        )
        assert set(zip(fixed.kind, fixed.written_index, fixed.played_index, strict=True)) <= now

    assert_accounts_for_every_note(score, played, alignment)
