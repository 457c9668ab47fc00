"""Every feature and target column, against values worked out by hand from two small scores.

The piano piece is two bars of 6/8 in G major, marked Adagio. A tick is an eighth.

    tick     0    1  2   3   4   5   6       7    8     9   10
    melody   G4      A4  B4  E5  -   (D5)C#5 B4   B4        G4
    descant          D5
    bass     G3+D4       E3      G3  A3                 D3  G3
    slurs    (------------)          (--------)
    marks    p       cresc----|      f       rit. sf
    harmony  G: I        e: i        G: V65/V           V7  I

The solo is two bars of 4/4 without labels. It is measured from audio, against a beat track.
"""

from math import log, sqrt

import numpy as np
import pytest

from corpus.music.alignment import Alignment, Links
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Directions, Measures, Score, WrittenNotes
from corpus.store import Store
from corpus.store.tables.alignments import add_alignment
from corpus.store.tables.labels import add_score_labels, add_time_labels
from corpus.store.tables.notes import add_recording, add_score

T, F, N = True, False, None
TICKS_PER_QUARTER = 2
STEPS = "CCDDEFFGGAAB"

# note_id, onset_tick, duration_ticks, pitch, voice, marks, onset_sec, held_sec, velocity
PIANO_NOTES = [
    ("m1", 0, 2, 67, 1, "accent", 0.0, 0.45, 60),
    ("b1", 0, 3, 55, 2, "arpeggiate", 0.0, 0.4, 50),
    ("b2", 0, 3, 62, 2, "arpeggiate", 0.0, 0.8, 50),
    ("m2", 2, 1, 69, 1, "", 0.5, 0.33, 70),
    ("d1", 2, 1, 74, 3, "", 0.5, 0.15, 50),
    ("m3", 3, 1, 71, 1, "staccato", 0.8, 0.1, 50),
    ("b3", 3, 2, 52, 2, "", 0.8, 0.36, 50),
    ("m4", 4, 1, 76, 1, "spiccato", 1.0, 0.15, 60),
    ("b4", 5, 1, 55, 2, "", 1.25, 0.2, 40),
    ("g1", 6, 0, 74, 1, "", N, N, N),
    ("m5", 6, 1, 73, 1, "tenuto", 1.5, 0.35, 80),
    ("b5", 6, 3, 57, 2, "", 1.5, 0.45, 50),
    ("m6", 7, 1, 71, 1, "", 1.85, 0.2, 40),
    ("m7", 8, 2, 71, 1, "trill-mark", 2.1, 0.5, 60),
    ("b6", 9, 1, 50, 2, "", 2.4, 0.3, 50),
    ("m8", 10, 2, 67, 1, "fermata", 2.7, 0.6, 60),
    ("b7", 10, 2, 55, 2, "", 2.7, 0.9, 50),
]
# kind, onset_tick, end_tick, text, value
PIANO_DIRECTIONS = [
    ("words", 0, 0, "Adagio", np.nan),
    ("tempo", 0, 0, "", 120),
    ("dynamic", 0, 0, "p", np.nan),
    ("pedal", 0, 3, "sustain", np.nan),
    ("slur", 0, 3, "", np.nan),
    ("wedge", 2, 4, "crescendo", np.nan),
    ("dynamic", 6, 6, "f", np.nan),
    ("slur", 6, 7, "", np.nan),
    ("words", 7, 7, "rit.", np.nan),
    ("dynamic", 8, 8, "sf", np.nan),
]
# For each kind: onset_tick, end_tick, label, value
PIANO_LABELS = {
    "key": [(0, 3, "G"), (3, 6, "e"), (6, 12, "G")],
    "harmony": [(0, 3, "I"), (3, 6, "i"), (6, 9, "V65/V"), (9, 10, "V7"), (10, 12, "I")],
    "chord": [(0, 3, "G"), (3, 6, "Em"), (6, 9, "A7"), (9, 10, "D7"), (10, 12, "G")],
    "cadence": [(4, 4, "IAC"), (10, 10, "PAC")],
    "phrase": [(0, 4, ""), (6, 10, "")],
    "segment": [(0, 6, "", 0.5), (6, 12, "", 0.8)],
    "motif": [(0, 3, "a"), (6, 8, "a")],
    "narmour": [(0, 3, "P"), (3, 6, "R")],
    "closure": [(4, 4, "", 2), (10, 10, "", 3)],
}
# The last field is loudness_db. A beat takes 0.5 s in bar 1 and 1 s in bar 2.
SOLO_NOTES = [
    ("s1", 0, 1, 60, 1, "", 0.05, 0.25, 40),
    ("s2", 1, 5, 62, 1, "holds-rest", 0.3, 0.4, 60),
    ("s3", 7, 2, 64, 1, "", 1.7, 0.7, 40),
    ("s4", 10, 4, 65, 1, "", 3.25, 1.0, 10),
]
SOLO_BEATS_SEC = [0, 0.5, 1, 1.5, 2, 3, 4, 5]


def build_score(notes, directions, beats, beat_type, key_fifths):
    note_ids, ticks, durations, pitches, voices, marks, *_ = zip(*notes, strict=True)
    bar_ticks = 4 * TICKS_PER_QUARTER * beats // beat_type
    measures = Measures.from_rows(
        ["bar", "onset_tick", "duration_ticks", "beats", "beat_type", "key_fifths"],
        [(bar + 1, bar * bar_ticks, bar_ticks, beats, beat_type, key_fifths) for bar in range(2)],
    )
    written_notes = WrittenNotes.from_arrays(
        note_id=note_ids,
        measure_index=np.array(ticks) // bar_ticks,
        onset_tick=ticks,
        duration_ticks=durations,
        pitch=pitches,
        step=[STEPS[pitch % 12] for pitch in pitches],
        alter=[int(pitch % 12 in (1, 3, 6, 8, 10)) for pitch in pitches],
        octave=[pitch // 12 - 1 for pitch in pitches],
        staff=[2 if voice == 2 else 1 for voice in voices],
        voice=voices,
        grace_order=[int(duration == 0) for duration in durations],
        marks=marks,
    )
    fields = ["kind", "onset_tick", "end_tick", "text", "value", "staff"]
    rows = [(*direction, 1) for direction in directions]
    return Score(TICKS_PER_QUARTER, measures, written_notes, Directions.from_rows(fields, rows))


def add_piece(revision, piece_id, piece, score, notes, loudness_field):
    """Add `score` with its aligned performance, and return the score's id."""
    played = sorted((note for note in notes if note[6] is not None), key=lambda n: (n[6], n[3]))
    played_notes = PlayedNotes.from_rows(
        ["note_id", "onset_sec", "offset_sec", "pitch", loudness_field],
        [(note[0], note[6], note[6] + note[7], note[3], note[8]) for note in played],
    )
    links = Links.from_rows(
        ["kind", "written_index", "pass_number", "played_index"],
        [
            ("match", index, 1, played.index(note))
            if note in played
            else ("deletion", index, 1, -1)
            for index, note in enumerate(notes)
        ],
    )
    medium = "midi" if loudness_field == "velocity" else "measurements"
    recording_id = add_recording(revision, Performance(played_notes), medium)
    ids = {"recording_id": recording_id, "performance_id": piece_id}
    score_id = add_score(revision, piece_id, score, "musicxml")
    keys = {"piece_id": piece_id, "dataset": "d"}
    revision.add("stored_pieces", piece=piece, work=piece, score_id=score_id, **keys)
    metadata = {"performance": piece, "instrument": "piano", "is_synthetic": True}
    revision.add("stored_performances", **keys, **ids, **metadata)
    alignment = Alignment(np.arange(2), links)
    add_alignment(
        revision, alignment, score, played_notes, score_id=score_id, origin="imported", **ids
    )
    return score_id


@pytest.fixture(scope="module")
def read_view(tmp_path_factory):
    """Return a function that gives a view's rows for one piece, by note id."""
    store = Store(tmp_path_factory.mktemp("features") / "corpus.duckdb")
    labels = ScoreLabels.from_rows(
        ["kind", "onset_tick", "end_tick", "label", "value"],
        [(kind, *row, np.nan)[:5] for kind, rows in PIANO_LABELS.items() for row in rows],
    )
    beats = TimeLabels.from_arrays(kind=["beat"] * 8, time_sec=SOLO_BEATS_SEC, value=range(8))
    with store.write("Add two pieces") as revision:
        piano = build_score(PIANO_NOTES, PIANO_DIRECTIONS, 6, 8, key_fifths=1)
        score_id = add_piece(revision, 1, "piano", piano, PIANO_NOTES, "velocity")
        add_score_labels(revision, score_id, labels, origin="person", source=None)
        solo = build_score(SOLO_NOTES, [("words", 0, 0, "Swing", np.nan)], 4, 4, key_fifths=0)
        add_piece(revision, 2, "solo", solo, SOLO_NOTES, "loudness_db")
        add_time_labels(revision, 2, beats, origin="imported", source=None)
    with store.read() as session:
        views = {view: session.fetch_table(f"FROM {view}").to_pylist() for view in VIEWS}

    def read(view, piece):
        return {row["score_note_id"][:2]: row for row in views[view] if row["piece"] == piece}

    return read


def shift_right(values, offset=1):
    return [*[N] * offset, *values[:-offset]]


def shift_left(values, offset=1):
    return [*values[offset:], *[N] * offset]


def mark_notes(*numbers):
    """Return a flag for each melody note, true for the one-based `numbers`."""
    return [number in numbers for number in range(1, 9)]


def split(text):
    return [N if word == "-" else word for word in text.split()]


MELODY_IDS = [f"m{number}" for number in range(1, 9)]
ONSETS_QUARTER = [0, 1, 1.5, 2, 3, 3.5, 4, 5]
DURATIONS_QUARTER = [1, 0.5, 0.5, 0.5, 0.5, 0.5, 1, 1]
PITCHES = [67, 69, 71, 76, 73, 71, 71, 67]
STEPS_PREV = [N, 2, 2, 5, -3, -2, 0, -4]
# Mean pitch of the whole melody, and from 4 notes before each note to 4 after it.
MEAN_PITCH = 565 / 8
NEARBY_MEAN_PITCHES = [356 / 5, 427 / 6, 498 / 7, 565 / 8, 565 / 8, 498 / 7, 429 / 6, 358 / 5]

MELODY_FEATURES = {
    "bar": [1] * 4 + [2] * 4,
    "onset_quarter": ONSETS_QUARTER,
    "metre": ["6/8"] * 8,
    "pitch": PITCHES,
    "scale_degree": [1, 2, 3, 6, 4, 3, 3, 1],
    "is_chromatic": mark_notes(5),
    "duration_quarter": DURATIONS_QUARTER,
    "metr_strength": [4, 2, 3, 2, 4, 2, 2, 2],
    "ioi_quarter": [1, 0.5, 0.5, 1, 0.5, 0.5, 1, N],
    "rest_after_quarter": [0, 0, 0, 0.5, 0, 0, 0, N],
    "int_prev": [N, 2, 2, 5, 3, 2, 0, 4],
    "int_next": [2, 2, 5, 3, 2, 0, 4, N],
    "dir_prev": split("- up up up down down same down"),
    "dir_next": split("up up up down down same down -"),
    "dur_ratio_prev": [N, 2, 1, 1, 1, 1, 0.5, 1],
    "dur_ratio_next": [0.5, 1, 1, 1, 1, 2, 1, N],
    "dur_prev": split("- longer equal equal equal equal shorter equal"),
    "dur_next": split("shorter equal equal equal equal longer equal -"),
    "abstract_duration_context": split(
        "- longer-equal equal-equal equal-equal equal-equal equal-longer shorter-equal -"
    ),
    "melody_index": [1, 2, 3, 4, 5, 6, 7, 8],
}
MELODY_CONTEXT = MELODY_FEATURES | {
    "touch_mark": split("none none staccato staccatissimo tenuto none none none"),
    "marks": split("accent - staccato spiccato tenuto - trill-mark fermata"),
    "quarter_in_bar": [0, 1, 1.5, 2, 0, 0.5, 1, 2],
    "beat_denominator": [1, 3, 1, 3, 1, 3, 3, 3],
    "beat_start_tick": [0, 0, 3, 3, 6, 6, 6, 9],
    "has_accent": mark_notes(1),
    "ornament": ["none"] * 6 + ["trill", "none"],
    "bar_fraction": [0, 2 / 6, 3 / 6, 4 / 6, 0, 1 / 6, 2 / 6, 4 / 6],
    "beat_fraction": [0, 2 / 3, 0, 1 / 3, 0, 1 / 3, 2 / 3, 1 / 3],
    "duration_beats": [2 / 3, *[1 / 3] * 5, 2 / 3, 2 / 3],
    "is_compound_metre": [T] * 8,
    "beats_in_bar": [2] * 8,
    "is_syncopated": mark_notes(7),
    "metr_strength_prev": [N, 4, 2, 3, 2, 4, 2, 2],
    "metr_strength_next": [2, 3, 2, 4, 2, 2, 2, N],
    "step_prev": STEPS_PREV,
    "step_next": shift_left(STEPS_PREV),
    "step_prev2": shift_right(STEPS_PREV),
    "step_next2": shift_left(STEPS_PREV, 2),
    "contour": split("- rising rising peak falling level level -"),
    "ioi_ratio_prev": [N, 2, 1, 0.5, 2, 1, 0.5, N],
    "ioi_ratio_next": [0.5, 1, 2, 0.5, 1, 2, N, N],
    "ioi_ratio_prev2": [N, N, 2, 0.5, 1, 2, 0.5, N],
    "ioi_ratio_next2": [0.5, 2, 1, 0.5, 2, N, N, N],
    "rest_before_quarter": [N, 0, 0, 0, 0.5, 0, 0, 0],
    "rest_after_next_quarter": [0, 0, 0.5, 0, 0, 0, N, N],
    "height_nearby": [-4, -2, 0, 5, 2, 0, -1, -5],
    "height_in_piece": [-4, -2, 0, 5, 2, 0, 0, -4],
    # The mean IOIs nearby are 3.5/5, 4/6, 5/7, 5/7, 5/7, 4/6 and 3.5/5. The median of all is 0.5.
    "length_nearby": [1.43, 0.75, 0.7, 1.4, 0.7, 0.75, 1.43, N],
    "length_in_piece": [2, 1, 1, 2, 1, 1, 2, N],
    "notes_in_run": [0, 0, 1, 0, 0, 1, 0, 0],
    "notes_left_in_run": [0, 1, 0, 0, 1, 0, 0, N],
    "notes_since_rest": [0, 1, 2, 3, 0, 1, 2, 3],
    "notes_to_rest": [3, 2, 1, 0, 3, 2, 1, 0],
    "notes_to_end": [7, 6, 5, 4, 3, 2, 1, 0],
}
FULL_FEATURES = MELODY_CONTEXT | {
    # Slurs and directions.
    "slur_position": split("first inside last none first last none none"),
    "is_slurred_to_next": mark_notes(1, 2, 5),
    "quarters_to_slur_end": [1.5, 0.5, 0, N, 0.5, 0, N, N],
    "slur_notes": [3, 3, 3, 0, 2, 2, 0, 0],
    "dynamic_level": [-2] * 4 + [2] * 4,
    "has_dynamic_mark": mark_notes(1, 5, 7),
    "has_sforzando": mark_notes(7),
    "quarters_since_dynamic": [0, 1, 1.5, 2, 0, 0.5, 0, 1],
    "quarters_to_dynamic": [3, 2, 1.5, 1, 1, 0.5, N, N],
    "hairpin": ["none", *["crescendo"] * 3, *["none"] * 4],
    "tempo_change": ["none"] * 5 + ["slowing"] * 3,
    "tempo_level": [1] * 8,
    "is_pedalled": mark_notes(1, 2),
    "dynamic_change": [0, 0, 0, 0, 4, 0, 0, 0],
    "dynamic_change_next": [0, 0, 0, 4, 0, 0, 0, 0],
    "dynamic_in_piece": [-2] * 4 + [2] * 4,
    # Adagio stands for 40 quarters a minute.
    "nominal_ioi_sec": [1.5, 0.75, 0.75, 1.5, 0.75, 0.75, 1.5, N],
    "nominal_duration_sec": [1.5, *[0.75] * 5, 1.5, 1.5],
    # Texture.
    "notes_struck": [3, 2, 2, 1, 2, 1, 1, 2],
    "notes_sounding": [3, 4, 2, 2, 2, 2, 2, 2],
    "grace_notes": [0, 0, 0, 0, 1, 0, 0, 0],
    "is_arpeggiated": mark_notes(1),
    "has_fermata": mark_notes(8),
    "bass_pitch": [55, 55, 52, 52, 57, 57, 57, 55],
    "notes_above": [0, 1, 0, 0, 0, 0, 0, 0],
    "is_doubled": mark_notes(1, 8),
    "semitones_above_bass": [12, 14, 19, 24, 16, 14, 14, 12],
    "is_dissonant": mark_notes(2, 6, 7),
    "bass_step": [N, 0, -3, 0, 5, 0, 0, -2],
    "onsets_during": [0, 0, 0, 1, 0, 0, 1, N],
    "texture_change": [N, -1, 0, -1, 1, -1, 0, 1],
    # Labels.
    "local_key": split("G G e e G G G G"),
    "harmony": split("I I i i V65/V V65/V V65/V I"),
    "quarters_in_harmony": [0, 1, 0, 0.5, 0, 0.5, 1, 0],
    "quarters_to_harmony": [1.5, 0.5, 1.5, 1, 1.5, 1, 0.5, N],
    "cadence": split("none none none IAC none none none PAC"),
    "quarters_to_cadence": [2, 1, 0.5, 0, 2, 1.5, 1, 0],
    "quarters_since_cadence": [N, N, N, 0, 1, 1.5, 2, 0],
    "quarters_in_phrase": [0, 1, 1.5, 2, 0, 0.5, 1, 2],
    "quarters_to_phrase_end": [2, 1, 0.5, 0, 2, 1.5, 1, 0],
    "phrase_fraction": [0, 0.5, 0.75, 1, 0, 0.25, 0.5, 1],
    "quarters_in_segment": [0, 1, 1.5, 2, 0, 0.5, 1, 2],
    "quarters_to_segment_end": [3, 2, 1.5, 1, N, N, N, N],
    "boundary_strength": [0.5, 0, 0, 0, 0.8, 0, 0, 0],
    "motif_occurrence": [1, 1, 0, 0, 2, 2, 0, 0],
    "narmour_start": ["P", "none", "R", *["none"] * 5],
    "narmour_middle": [N, "P", "none", "R", *["none"] * 4],
    "narmour_end": [N, N, "P", "none", "R", *["none"] * 3],
    "closure": [0, 0, 0, 2, 0, 0, 0, 3],
    "is_minor_key": mark_notes(3, 4),
    "chord_function": ["tonic"] * 4 + ["applied"] * 3 + ["tonic"],
    "chord_quality": ["major"] * 2 + ["minor"] * 2 + ["major"] * 4,
    "chord_inversion": [0, 0, 0, 0, 1, 1, 1, 0],
    "is_seventh_chord": mark_notes(5, 6, 7),
    "semitones_above_tonic": [0, 2, 7, 0, 6, 4, 4, 0],
    "chord_role": split("root foreign fifth root third foreign foreign root"),
    "is_harmony_new_next": [F, T, F, T, F, F, T, N],
    "harmonic_tension": [0, 0, 0, 0, 3, 3, 3, 0],
    "tension_change_next": [0, 0, 0, 3, 0, 0, -3, N],
    # Melodic shape.
    "metr_change_prev": [N, -2, 1, -1, 2, -2, 0, 0],
    "metr_change_next": [-2, 1, -1, 2, -2, 0, 0, N],
    "starts_falling_line": mark_notes(4),
    "is_upbeat": [*[F] * 7, N],
    "step_across": [N, 4, 7, 2, -5, -2, -4, N],
    "height_over_recent_min": [N, 2, 4, 9, 6, 2, 0, -4],
    "height_over_recent_max": [N, 2, 2, 5, -3, -5, -5, -9],
    "hand_span": [2, 4, 9, 7, 5, 5, 6, 4],
    "is_black_key": mark_notes(5),
    # C#5 has a stronger beat, more notes and f, against a lower pitch and a shorter IOI.
    "accent_balance": [N, -2, 2, 0, 1, -3, 1, N],
    # After E5 come a slur, a stronger beat, a new harmony, more notes and f.
    "boundary_cues": [0, 2, 3, 5, 0, 2, 2, N],
    "separation_cues": [0, 1, 3, 5, 0, 2, 1, N],
    "parallel_slur_share": [1, 1, 0, 0, 1, 0, 0, 0],  # No two notes are parallel.
}
FULL_FEATURES |= {
    f"{column}_prev": shift_right(FULL_FEATURES[column])
    for column in split(
        "notes_struck onsets_during grace_notes slur_position touch_mark ornament has_sforzando "
        "chord_role nominal_ioi_sec beat_fraction contour accent_balance"
    )
} | {
    f"{column}_next": shift_left(FULL_FEATURES[column])
    for column in split(
        "notes_struck grace_notes slur_position touch_mark ornament chord_role boundary_strength "
        "beat_fraction bar_fraction contour"
    )
}

HAZAN_INPUTS = {
    column: MELODY_FEATURES[column]
    for column in split(
        "bar onset_quarter duration_quarter metr_strength dur_ratio_prev dur_ratio_next pitch "
        "rest_after_quarter melody_index"
    )
} | {
    "interval_prev": STEPS_PREV,
    "interval_next": shift_left(STEPS_PREV),
    "interval_prev2": shift_right(STEPS_PREV),
    "interval_next2": shift_left(STEPS_PREV, 2),
    "peak_height": [N, 0, -3, 8, -1, -2, 4, N],
    "place_in_beat": MELODY_CONTEXT["beat_fraction"],
    "end_in_beat": shift_left(MELODY_CONTEXT["beat_fraction"]),
    "beat_division": [3] * 8,
    "notes_in_beat": [2, 2, 2, 2, 3, 3, 3, 1],
    "quarter_in_bar": MELODY_CONTEXT["quarter_in_bar"],
    "notes_into_phrase": [0, 1, 2, 3] * 2,
    "notes_to_phrase_end": [3, 2, 1, 0] * 2,
    "place_in_phrase": [0, 1 / 3, 2 / 3, 1] * 2,
    "place_in_piece": [index / 7 for index in range(8)],
    "tempo_qpm": [120] * 8,
    "nominal_sec": [0.5, *[0.25] * 5, 0.5, 0.5],
    "prev_nominal_sec": [N, 0.5, *[0.25] * 5, 0.5],
    "is_swing": [F] * 8,
    "pitch_in_piece": MELODY_CONTEXT["height_in_piece"],
    "pitch_in_phrase": [-3.75, -1.75, 0.25, 5.25, 2.5, 0.5, 0.5, -3.5],
    "pitch_in_context": [-2, -1.75, -0.2, 4, 0.6, -0.6, 0.5, -8 / 3],
    "context_pitch": [mean - MEAN_PITCH for mean in NEARBY_MEAN_PITCHES],
    "context_duration": [0.5] * 8,
    "duration_prev": shift_right(DURATIONS_QUARTER),
    "duration_next": shift_left(DURATIONS_QUARTER),
    "dur_ratio_prev2": [N, N, 2, 1, 1, 1, 0.5, 0.5],
    "dur_ratio_next2": [0.5, 1, 1, 1, 2, 2, N, N],
    "above_chord_root": [0, 2, 7, 0, 4, 2, 2, 0],
    "is_chord_tone": mark_notes(1, 3, 4, 5, 8),
    "quarters_into_chord": [0, 1, 0, 0.5, 0, 0.5, 1, 0],
    "is_staccato": mark_notes(3, 4),
    "is_slurred": mark_notes(1, 2, 5),
    "dynamic_level": [3] * 4 + [6] * 4,
    "holds_rest": [F] * 8,
}
SOLO_INPUTS = {
    "is_swing": [T] * 4,
    "holds_rest": [F, T, F, F],
    "place_in_beat": [0, 0.5, 0.5, 0],
    "beat_division": [2, 2, 2, 1],
    "notes_in_beat": [2, 2, 1, 1],
    "context_duration": [1.5] * 4,
    # An eighth rest follows the second note and the third, and each rest ends a phrase.
    "notes_into_phrase": [0, 1, 0, 0],
    "notes_to_phrase_end": [1, 0, 0, 0],
    "tempo_qpm": [N] * 4,
    "is_chord_tone": [N] * 4,
    "dynamic_level": [N] * 4,
}

VOICE_IDS = split("m1 b1 m2 m3 m4 b4 g1 m7 b7")
VOICE_FEATURES = {
    "bar": [1] * 6 + [2] * 3,
    "onset_quarter": [0, 0, 1, 1.5, 2, 2.5, 3, 4, 5],
    "duration_quarter": [1, 1.5, 0.5, 0.5, 0.5, 0.5, 0, 1, 1],
    "pitch": [67, 55, 69, 71, 76, 55, 74, 71, 55],
    "staff": [1, 2, 1, 1, 1, 2, 1, 1, 2],
    "is_melody": [T, F, T, T, T, F, F, T, F],
    "is_grace": [F, F, F, F, F, F, T, F, F],
    "metr_strength": [4, 4, 2, 3, 2, 2, 4, 2, 2],
    "is_staccato": [F, F, F, T, T, F, F, F, F],
    "is_staccatissimo": [F, F, F, F, T, F, F, F, F],
    "has_accent": [T, F, F, F, F, F, F, F, F],
    "has_ornament": [F, F, F, F, F, F, F, T, F],
    "is_rolled": [F, T, F, F, F, F, F, F, F],
    "slur_position": split("first none inside last none none first none none"),
    "is_slurred_to_next": [T, F, T, F, F, F, T, F, F],
    "notes_above": [0, 2, 1, 0, 0, 0, 0, 0, 1],
    "notes_below": [2, 0, 0, 1, 0, 0, 2, 0, 0],
    "notes_in_chord": [1, 2, 1, 1, 1, 1, 1, 1, 1],
    "notes_sounding": [3, 3, 4, 2, 2, 1, 2, 2, 2],
    "has_fermata": [F, F, F, F, F, F, F, F, T],
    "is_doubled": [T, F, F, F, F, F, F, F, F],
    "is_doubling": [F, T, F, F, F, F, F, F, T],
    "is_with_melody": [T, T, T, T, T, F, T, T, T],
    "is_melody_resting": [F, F, F, F, F, T, F, F, F],
    "semitones_below_melody": [0, 12, 0, 0, 0, 21, -1, 0, 12],
    "voice_step_prev": [N, N, 2, 2, 5, 3, N, 0, 5],
    "voice_step_next": [2, -10, 2, 5, -3, 2, N, -4, N],
    "voice_ioi_prev": [N, N, 1, 0.5, 0.5, 1, N, 0.5, 0.5],
    "voice_ioi_next": [1, 1.5, 0.5, 0.5, 1, 0.5, N, 1, N],
    "quarters_since_pitch": [N, N, N, N, N, 2.5, 2, 0.5, 2.5],
    "quarters_to_pitch": [5, 2.5, N, 2, N, 2.5, N, N, N],
    "dynamic_level": [-2] * 6 + [2] * 3,
    "next_dynamic_level": [2] * 6 + [N] * 3,
    "has_sforzando": [F, F, F, F, F, F, F, T, F],
    "quarters_since_dynamic": [0, 0, 1, 1.5, 2, 2.5, 0, 0, 1],
    "quarters_to_dynamic": [3, 3, 2, 1.5, 1, 0.5, 1, N, N],
    "swell_quarters": [0, 0, 0, 0.5, 1, 0, 0, 0, 0],
    "rubato_quarters": [0, 0, 0, 0, 0, 0, 0, 0.5, 1.5],
    "tempo_level": [1] * 9,
    "semitones_above_root": [0, 0, 2, 7, 0, 3, 5, 2, 0],
    "root_above_tonic": [0, 0, 0, 0, 0, 0, 2, 2, 0],
    "chord_quality": ["major"] * 3 + ["minor"] * 3 + ["major"] * 3,
    "cadence": split("none none none none IAC none none none PAC"),
    "quarters_in_harmony": [0, 0, 1, 0, 0.5, 1, 0, 1, 0],
    "quarters_in_segment": [0, 0, 1, 1.5, 2, 2.5, 0, 1, 2],
    "quarters_in_phrase": [0, 0, 1, 1.5, 2, 2.5, 0, 1, 2],
    "quarters_to_phrase_end": [2, 2, 1, 0.5, 0, 2.5, 2, 1, 0],
    "quarters_to_end": [5, 5, 4, 3.5, 3, 2.5, 2, 1, 0],
}

ONSETS_SEC = [0, 0.5, 0.8, 1, 1.5, 1.85, 2.1, 2.7]
BEAT_PERIODS_SEC = [0.5, 0.6, 0.4, 0.5, 0.7, 0.5, 0.6, N]
CURRENT_PERIODS_SEC = [N, 0.5 / 1, 0.8 / 1.5, 1 / 2, 1.5 / 3, 1.85 / 3.5, 2.1 / 4, 2.7 / 5]
VELOCITIES = [60, 70, 50, 60, 80, 40, 60, 60]
VELOCITY_SPREAD = sqrt((100 + 100 + 400 + 400) / 8)
# The trill's other key presses are missing, so its length is unknown.
HELD_SEC = [0.45, 0.33, 0.1, 0.15, 0.35, 0.2, N, 0.6]
ARTICULATION_RATIOS = [0.9, 1.1, 0.5, 0.6, 1, 0.8, N, N]

MELODY_NOTES = MELODY_FEATURES | {
    "onset_sec": ONSETS_SEC,
    "figure_onset_sec": ONSETS_SEC,
    "offset_sec": [0.45, 0.83, 0.9, 1.15, 1.85, 2.05, 2.6, 3.3],
    "held_sec": HELD_SEC,
    "velocity": VELOCITIES,
    "loudness_db": [N] * 8,
    "played_index": [2, 3, 6, 7, 10, 11, 12, 15],
    "passage_number": [1] * 8,
    "ioi_sec": [0.5, 0.3, 0.2, 0.5, 0.35, 0.25, 0.6, N],
    "beat_period_sec": BEAT_PERIODS_SEC,
    "prev_beat_period_sec": shift_right(BEAT_PERIODS_SEC),
    "current_beat_period_sec": CURRENT_PERIODS_SEC,
    "median_beat_period_sec": [0.5] * 8,
    "prev_velocity": shift_right(VELOCITIES),
    "mean_velocity": [60] * 8,
    "articulation_ratio": ARTICULATION_RATIOS,
    # E5 is slower and louder than the note before, but only equals the current tempo and the mean.
    "lengthen": [N, T, F, N, T, F, T, N],
    "shorten": [N, F, T, F, F, T, F, N],
    "louder": [N, T, F, N, T, F, N, N],
    "softer": [N, F, T, F, F, T, F, N],
    "staccato": [F, F, T, T, F, F, N, N],
    "legato": [F, T, F, F, F, F, N, N],
    "articulation": split("portato legato staccato staccato portato portato - -"),
}
MELODY_TARGETS = MELODY_NOTES | {
    "velocity_spread": [VELOCITY_SPREAD] * 8,
    "log_beat_period": [0, log(1.2), log(0.8), 0, log(1.4), 0, log(1.2), N],
    "standard_velocity": [(velocity - 60) / VELOCITY_SPREAD for velocity in VELOCITIES],
    "log_articulation": [ratio and log(ratio) for ratio in ARTICULATION_RATIOS],
    "local_timing": [N, log(1.2), log(0.75), 0, log(1.4), log(1.75 / 1.85), log(2.4 / 2.1), N],
    # The mean velocities of the preceding notes are 60, 65, 60, 60, 64, 60 and 60.
    "local_velocity": [N, *(np.array([10, -15, 0, 20, -24, 0, 0]) / VELOCITY_SPREAD)],
}
ACCOMPANIMENT_IDS = split("b1 b2 d1 b3 b4 b5 b6 b7")
ACCOMPANIMENT_TARGETS = {
    "is_melody": [F] * 8,
    "velocity": [50, 50, 50, 50, 40, 50, 50, 50],
    "standard_velocity": np.array([-10, -10, -10, -10, -20, -10, -10, -10]) / VELOCITY_SPREAD,
    # At the melody's tempo these notes last 0.8, 0.8, 0.3, 0.45, 0.25, 0.9, 0.3 and 0.6 s.
    "log_articulation": np.log([0.5, 1, 0.5, 0.8, 0.8, 0.5, 1, 1.5]),
    "log_beat_period": [N] * 8,
    "local_timing": [N] * 8,
    "local_velocity": [N] * 8,
}
SOLO_TARGETS = {
    # The notes span quarters 0.1 to 0.6, 0.6 to 1.4, 3.4 to 4.4 and 5.25 to 6.25.
    "onset_deviation": [0.1, 0.1, -0.1, 0.25],
    "duration_ratio": [1, N, 1, 0.5],
    # The amplitudes are 100, 1000 and 100. A loudness of 10 dB is a failed measurement.
    "relative_energy": [-0.75, 1.5, -0.75, N],
    "has_beat_track": [T] * 4,
}


def compute_midi_targets():
    """Return the piano piece's tree targets, from a line through the nine notes around each."""
    ratios, deviations = [], []
    for index, held_sec in enumerate(HELD_SEC):
        window = slice(max(index - 4, 0), index + 5)
        period_sec, origin_sec = np.polyfit(ONSETS_QUARTER[window], ONSETS_SEC[window], 1)
        ratios.append(held_sec and held_sec / period_sec / DURATIONS_QUARTER[index])
        deviations.append((ONSETS_SEC[index] - origin_sec) / period_sec - ONSETS_QUARTER[index])
    return {
        "duration_ratio": ratios,
        "onset_deviation": deviations,
        "relative_energy": [velocity / 60 - 1 for velocity in VELOCITIES],
        "has_beat_track": [F] * 8,
    }


# The expected values of each view, for the notes of the piano piece that it lists.
VIEWS = {
    "melody_features": (MELODY_IDS, MELODY_FEATURES),
    "melody_context": (MELODY_IDS, MELODY_CONTEXT),
    "full_features": (MELODY_IDS, FULL_FEATURES),
    "voice_features": (VOICE_IDS, VOICE_FEATURES),
    "melody_expression": (MELODY_IDS, MELODY_NOTES),
    "melody_notes": (MELODY_IDS, MELODY_NOTES),
    "full_notes": (MELODY_IDS, FULL_FEATURES | MELODY_NOTES),
    "melody_targets": (MELODY_IDS, MELODY_TARGETS),
    "expression_targets": (MELODY_IDS, MELODY_TARGETS | {"is_melody": [T] * 8}),
    "hazan_inputs": (MELODY_IDS, HAZAN_INPUTS),
    "hazan_targets": (MELODY_IDS, compute_midi_targets()),
    "hazan_notes": (MELODY_IDS, HAZAN_INPUTS | compute_midi_targets()),
}
KEY_COLUMNS = {
    *split("dataset work piece composer performer performance performance_id score_note_id"),
    *split("score_id unfolding_id written_index pass_number onset_tick unfolded_tick part staff"),
}


def list_mismatches(rows, note_ids, expected):
    """Return the actual and the expected values of each column of `rows` that differs."""
    columns = expected.keys() & rows[note_ids[0]].keys()
    assert columns
    actual = {column: [rows[note_id][column] for note_id in note_ids] for column in columns}
    return {
        column: (values, expected[column])
        for column, values in actual.items()
        if values != pytest.approx(list(expected[column]), abs=1e-6)
    }


@pytest.mark.slow
@pytest.mark.parametrize("view", VIEWS)
def test_view_has_the_expected_values(read_view, view):
    assert list_mismatches(read_view(view, "piano"), *VIEWS[view]) == {}


@pytest.mark.parametrize("view", VIEWS)
def test_every_column_has_expected_values(read_view, view):
    columns = read_view(view, "piano")["m1"].keys()

    assert columns - KEY_COLUMNS - VIEWS[view][1].keys() == set()


def test_accompaniment_is_measured_against_the_melody(read_view):
    rows = read_view("expression_targets", "piano")

    assert list_mismatches(rows, ACCOMPANIMENT_IDS, ACCOMPANIMENT_TARGETS) == {}


def test_solo_is_measured_against_its_beat_track(read_view):
    rows = read_view("hazan_notes", "solo")

    assert list_mismatches(rows, split("s1 s2 s3 s4"), SOLO_INPUTS | SOLO_TARGETS) == {}
