from dataclasses import replace

import numpy as np
import pytest

from corpus.demo.notation import build_score
from corpus.demo.pieces import MINUET, SONATA
from corpus.music.annotations import ScoreLabels
from corpus.music.melody import find_top_voice
from corpus.structure.analysis import analyze_score, apply_melody_labels
from corpus.structure.melody import MelodyLine
from corpus.structure.motifs import find_motifs
from corpus.structure.narmour import classify_intervals
from corpus.structure.segments import (
    MAX_SEGMENT_NOTES,
    compute_boundary_strengths,
    find_segment_starts,
)


def build_line(pitches, lengths):
    ends = np.cumsum(lengths)
    return MelodyLine.from_arrays(onset_tick=ends - lengths, end_tick=ends, pitch=pitches)


def find_melody_pitches(score):
    return score.notes.pitch[
        apply_melody_labels(find_top_voice(score.notes), analyze_score(score))
    ].tolist()


def select_kind(labels, kind):
    return labels.take(labels.kind == kind)


def test_boundary_strengths_follow_the_papers_formula():
    # Pitch sizes 3, 3, 8 give 0, 15/11, 40/11; IOIs 1, 1, 3 give 0, 1/2, 3/2; there is no rest.
    strengths = compute_boundary_strengths(build_line([60, 62, 64, 71], [1, 1, 3, 1]))

    assert strengths == pytest.approx([1, 0, 0.25 * 15 / 40 + 0.5 / 3, 0.75])


def test_segments_end_on_long_notes():
    notes = build_line([60, 62, 64, 65] * 3, [1, 1, 1, 4] * 3)

    assert find_segment_starts(compute_boundary_strengths(notes), np.zeros(12)).tolist() == [
        0,
        4,
        8,
    ]


def test_an_even_run_is_cut_at_barlines():
    notes = build_line([60, 62] * 40, [1] * 80)

    starts = find_segment_starts(compute_boundary_strengths(notes), np.arange(80) % 16 == 0)

    assert np.diff(starts, append=80).max() <= MAX_SEGMENT_NOTES
    assert (starts % 16 == 0).all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_the_number_of_motifs_is_found(count):
    patterns = [
        ([0, 2, 4, 5, 7], [1, 1, 1, 1, 4]),
        ([12, 7, 4, 0, 0], [3, 1, 3, 1, 4]),
        ([0, 9, 0, 9, 0], [2, 2, 2, 2, 4]),
    ][:count]
    lone = ([0, -1, 11, 11, 3], [8, 1, 8, 1, 4])
    parts = [(np.add(steps, base), beats) for base in (60, 67, 55) for steps, beats in patterns]
    pitches, lengths = (np.concatenate(column) for column in zip(*parts, lone, strict=True))

    motifs = find_motifs(build_line(pitches, lengths), np.arange(0, len(pitches), 5))

    assert motifs.category.tolist() == [*range(count)] * 3 + [-1]
    assert motifs.prototypes.tolist() == [*range(count)]


def test_a_figure_moved_along_the_scale_joins_the_category_of_its_commonest_form():
    pitches = [62, 64, 65, 67, 69, *[60, 62, 64, 65, 67] * 2]

    motifs = find_motifs(build_line(pitches, [1, 1, 1, 1, 4] * 3), np.array([0, 5, 10]))

    assert motifs.category.tolist() == [0, 0, 0]
    assert motifs.prototypes.tolist() == [1]
    assert motifs.similarity[0] < motifs.similarity[1] == 1


@pytest.mark.parametrize(
    ("implied", "realised", "name"),
    [
        *[(2, 2, "P"), (0, 0, "D"), (2, -1, "IP"), (2, -2, "ID"), (2, 9, "VP")],
        *[(9, -2, "R"), (9, 2, "IR"), (7, -12, "VR")],
        *[(7, 8, "(P)"), (8, -7, "(IP)"), (7, -7, "(ID)"), (7, 12, "(VP)")],
        *[(5, -1, "(R)"), (5, 1, "(IR)"), (2, -7, "(VR)")],
    ],
)
def test_narmours_structures_up_and_down(implied, realised, name):
    assert classify_intervals(implied, realised) == classify_intervals(-implied, -realised) == name


def test_no_structure_reaches_across_a_full_stop(compose_score):
    labels = analyze_score(compose_score("C4:4 D4 E4 F4 | G4:2 r:2 | G4:4 G4 G4:2 |"))

    assert select_kind(labels, "narmour").label.tolist() == ["P", "P", "P", "dyad", "D", "dyad"]
    assert select_kind(labels, "closure").label[0] == "rest+duration+metre"


def test_a_corrected_segment_replaces_those_under_it(compose_score):
    score = compose_score("C4:8 D4 E4:2. | D4:8 E4 F4:2. | E4:8 F4 G4:2. | F4:8 G4 A4:2. |")
    bar = 4 * score.ticks_per_quarter
    corrections = ScoreLabels.from_arrays(kind=["segment"], onset_tick=[bar], end_tick=[3 * bar])

    assert (select_kind(analyze_score(score), "segment").onset_tick / bar).tolist() == [0, 1, 2, 3]
    assert (
        select_kind(analyze_score(score, corrections), "segment").onset_tick / bar
    ).tolist() == [0, 1, 3]


@pytest.mark.parametrize("piece", [MINUET, SONATA])
def test_a_plain_tune_stays_in_the_first_voice(piece):
    assert len(select_kind(analyze_score(build_score(piece)), "melody")) == 0


def test_the_left_hand_has_the_tune_while_the_right_rests(compose_score):
    score = compose_score("C5:4 D5 E5 F5 | r:1 | G5:1 |", "C3:1 | C3:4 D3 E3 F3 | G3:1 |")

    assert find_melody_pitches(score) == [72, 74, 76, 77, 48, 50, 52, 53, 79]


def test_an_accompaniment_alone_is_no_tune(compose_score):
    alberti = "C3:8 G3 E3 G3 C3 G3 E3 G3 | "

    assert find_melody_pitches(compose_score("r:1 | C5:2 E5 |", alberti * 2)) == [72, 76]


def test_a_hand_that_crosses_over_an_accompaniment_has_the_tune(compose_score):
    score = compose_score("C4:8 G4 E4 G4 C4 G4 E4 G4 | " * 2, "C5:4 D5 E5 F5 | G5:2 E5 |")

    assert find_melody_pitches(score) == [72, 74, 76, 77, 79, 76]


@pytest.mark.parametrize("voice", [0, 1])
def test_without_voices_the_accompaniment_in_the_tunes_rests_is_left_out(
    compose_score, strip_score, voice
):
    alberti = "C3:8 G3 E3 G3 C3 G3 E3 G3 | "
    score = strip_score(compose_score("C5:4 r E5 r | G5:4 F5 E5 r | " * 2, alberti * 4))
    score = replace(score, notes=replace(score.notes, voice=score.notes.voice + voice))

    assert find_melody_pitches(score) == [72, 76, 79, 77, 76] * 2


def test_an_ornate_line_keeps_the_tune_over_a_plain_one(compose_score):
    turns = "G5:16 A5 G5:8 F5:16 G5 F5:8 E5:16 F5 E5:8 D5:16 E5 D5:8 | "

    assert (
        len(select_kind(analyze_score(compose_score(turns * 2, "E4:4 D4 C4 B3 | " * 2)), "melody"))
        == 0
    )
