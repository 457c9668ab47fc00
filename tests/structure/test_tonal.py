from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from corpus.demo.notation import build_score
from corpus.demo.pieces import FUR_ELISE, MINUET, ODE_TO_JOY, PIECES, SONATA
from corpus.formats.dcml import read_label_table
from corpus.formats.scores import read_score
from corpus.music.annotations import ScoreLabels
from corpus.structure.analysis import analyze_score
from corpus.structure.numerals import format_key, parse_chord, parse_key, strip_changes
from corpus.structure.training.metrics import compute_agreement_metrics, count_agreement

TONAL_KINDS = ("key", "harmony", "cadence", "phrase")


def list_spans(labels, *kinds):
    selected = labels.take(np.isin(labels.kind, kinds))
    return list(
        zip(selected.onset_tick.tolist(), selected.end_tick.tolist(), selected.label, strict=True)
    )


def list_names(labels, kind):
    return [label for _, _, label in list_spans(labels, kind)]


@pytest.fixture(scope="module")
def period(compose_score):
    return compose_score(
        "E5:2 D5:4 C5 | D5:2 B4 | C5:4 E5 F5 D5 | D5:2 r:2 |"
        " E5:2 D5:4 C5 | D5:2 F5 | E5:2 D5 | C5:2 r:2 |",
        "C3+E3+G3:1 | B2+D3+G3 | C3+E3+G3:2 F3+A3+D4 | G2+G3+B3:2 r:2 |"
        " C3+E3+G3:1 | F3+A3+D4 | G3+C4+E4:2 G3+B3+F4 | C3+C4+E4:2 r:2 |",
    )


def test_a_textbook_period(period):
    labels, bar = analyze_score(period), 4 * period.ticks_per_quarter

    assert list_spans(labels, "key") == [(0, 7.5 * bar, "C")]
    assert list_names(labels, "harmony") == [
        "I",
        "V6",
        "I",
        "ii6",
        "V",
        "I",
        "ii6",
        "V(64)",
        "V7",
        "I",
    ]
    assert list_spans(labels, "cadence") == [(3 * bar, 3 * bar, "HC"), (7 * bar, 7 * bar, "PAC")]
    # Analysts hear such a period as one phrase or as two.
    assert list_spans(labels, "phrase")[0][0] == 0
    assert list_spans(labels, "phrase")[-1][1:] == (7 * bar, "PAC")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("piece", "key"), [(MINUET, "G"), (FUR_ELISE, "a"), (SONATA, "C"), (ODE_TO_JOY, "D")]
)
def test_well_known_pieces_open_in_their_keys(piece, key):
    assert list_names(analyze_score(build_score(piece)), "key")[0] == key


@pytest.mark.parametrize("semitones", [1, 6, -5])
def test_transposing_moves_the_keys_and_nothing_else(semitones):
    score = build_score(MINUET)
    moved = replace(score, notes=replace(score.notes, pitch=score.notes.pitch + semitones))

    before, after = analyze_score(score), analyze_score(moved)

    keys = [(parse_key(name) + 2 * semitones) % 24 for name in list_names(before, "key")]
    assert [parse_key(name) for name in list_names(after, "key")] == keys
    same = ("harmony", "cadence", "phrase", "segment", "motif", "narmour")
    assert list_spans(after, *same) == list_spans(before, *same)


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.file_stem)
def test_bare_notes_under_a_wrong_signature_give_the_same_analysis(piece, strip_score):
    score = build_score(piece)

    assert list_spans(analyze_score(strip_score(score)), *TONAL_KINDS) == list_spans(
        analyze_score(score), *TONAL_KINDS
    )


def test_labels_in_the_file_are_not_read(period):
    file_labels = ScoreLabels.from_arrays(
        kind=["key"], onset_tick=[0], end_tick=[10**6], label=["f#"]
    )

    assert list_names(analyze_score(replace(period, labels=file_labels)), "key") == ["C"]


def test_chords_are_named_in_a_corrected_key_and_a_removed_key_change_is_gone(period):
    bar = 4 * period.ticks_per_quarter
    to_g = ("key", bar, 2 * bar, "G")
    columns = ("kind", "onset_tick", "end_tick", "label")

    corrected = analyze_score(period, ScoreLabels.from_rows(columns, [to_g]))
    held = analyze_score(
        period, ScoreLabels.from_rows(columns, [to_g, ("key", 2 * bar, 2 * bar, "")])
    )

    assert list_names(corrected, "key") == ["C", "G", "C"]
    assert (bar, 2 * bar, "I6") in list_spans(corrected, "harmony")
    assert list_names(held, "key") == ["C", "G"]


@pytest.mark.parametrize(
    ("scale", "key"), [("F# G# A# B C# B A# G#", "F#"), ("Gb Ab Bb Cb Db Cb Bb Ab", "Gb")]
)
def test_a_key_is_spelled_as_its_notes_are(compose_score, scale, key):
    steps = scale.split()
    tune = " ".join(f"{step}{5 if step[0] in 'CD' else 4}:8" for step in steps)
    tonic = f"{steps[0]}2+{steps[4]}3+{steps[2]}3:1"

    score = compose_score(f"{tune} | {tune} | {steps[0]}4:1 |", f"{tonic} | {tonic} | {tonic} |")

    assert list_names(analyze_score(score), "key") == [key]


def test_every_key_name_reads_back():
    for key, fifths in product(range(24), (-9, 0, 9)):
        assert parse_key(format_key(key, fifths)) == key


@pytest.mark.parametrize(
    ("label", "is_minor", "tones", "bass"),
    [
        ("V65/V", False, (2, 6, 9, 0), 6),
        ("#viio7/vi", False, (8, 11, 2, 5), 8),
        ("ii%65", True, (2, 5, 8, 0), 5),
        ("bII6", True, (1, 5, 8), 5),
        ("Ger", True, (6, 8, 0, 3), 8),
        ("V2/III", True, (10, 2, 5, 8), 8),
    ],
)
def test_a_numerals_notes(label, is_minor, tones, bass):
    chord = parse_chord(label, is_minor)

    assert (chord.tones, chord.bass) == (tones, bass)


def test_only_the_cadential_six_four_outlives_its_suspensions():
    assert [strip_changes(text) for text in ("V(64)", "V7(4)/V")] == ["V(64)", "V7/V"]


def test_the_shipped_model_fits_a_movement_that_it_learned_from(data):
    score = read_score((data / "batik/scores/kv332_1.musicxml").read_bytes(), "a.musicxml")
    table = (data / "dcml/harmonies/K332-1.harmonies.tsv").read_bytes()

    metrics = compute_agreement_metrics(
        count_agreement(
            analyze_score(score), read_label_table(table, score, []), score.ticks_per_quarter
        )
    )

    assert metrics["key"] >= 0.85
    assert metrics["numeral"] >= 0.58
    assert metrics["cadence_f1"] >= 0.65
    assert metrics["phrase_end_f1"] >= 0.60
