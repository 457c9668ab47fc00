"""Data augmentation for the tonal model: synthetic variants of a labelled score.

Each transform takes and returns a score whose `labels` are the targets, in order of onset.
"""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np

from corpus.music.columns import Ints
from corpus.music.score import Score, WrittenNotes
from corpus.structure.frames import compute_metrical_positions, is_sounding
from corpus.structure.numerals import NumeralChord, format_key, parse_chord, parse_key

_IN_MINOR = [
    (r"I(?![IV])M?", "i"),
    (r"IV(?!M)", "iv"),
    (r"ii(?=7|65|43|2)", "ii%"),
    (r"ii(?![io%])", "iio"),
    (r"vi(?![io%7]|65|43|2)", "VI"),
    (r"vii[o%]", "#viio"),
    (r"V(?!I)", "V"),
]
_PHRASES_IN_EXCERPT = (2, 10)
_LOWER_STAFF = 2


def augment_score(score: Score, rng: np.random.Generator) -> list[Score]:
    """Return excerpts that cover the score, each with its own mode, metre and texture."""
    variants = []
    sounding_score = replace(score, notes=score.notes.take(is_sounding(score.notes)))
    for excerpt in _split_excerpts(sounding_score, rng):
        for transform, probability in [
            (convert_to_minor, 0.3),
            (_change_metre, 0.4),
            (_replace_accompaniment, 0.35),
            (_merge_block_chords, 0.4),
            (_add_doublings, 0.4),
        ]:
            if rng.random() < probability:
                excerpt = transform(excerpt, rng)
        variants.append(excerpt)
    return variants


def _split_excerpts(score: Score, rng: np.random.Generator) -> list[Score]:
    notes, labels = score.notes, score.labels
    starts = np.unique(labels.onset_tick[labels.kind == "phrase"])
    picks = np.cumsum(rng.integers(*_PHRASES_IN_EXCERPT, size=len(starts)))
    excerpts = []
    for start, end in pairwise([0, *starts[picks[picks < len(starts)]], notes.onset_tick[-1]]):
        # A phrase may end on the note that starts the next one.
        is_overlap = ((labels.kind == "phrase") & (labels.end_tick == end)).any()
        stop = end + (is_overlap or end == notes.onset_tick[-1])
        rows = (notes.onset_tick >= start) & (notes.onset_tick < stop)
        is_event = np.isin(labels.kind, ["cadence", "phrase"])
        excerpt_labels = labels.take(
            ~is_event | (labels.end_tick > start) & (labels.end_tick < stop)
        )
        if rows.any():
            excerpts.append(replace(score, notes=notes.take(rows), labels=excerpt_labels))
    return excerpts


def convert_to_minor(score: Score, rng: np.random.Generator) -> Score:
    """Return `score` in the parallel minor keys. A chord with no counterpart loses its label."""
    labels, notes = score.labels, score.notes
    names, pitch = labels.label.copy(), notes.pitch.copy()
    for row, key, chord in _list_chords(score):
        if key % 2:
            continue
        name, lowered = "", {4, 9}
        if chord and chord.applied_to:
            lowered -= set(chord.tones)
            if chord.applied_to in (5, 7):
                name = names[row].replace("/IV", "/iv")
        else:
            for major, minor in _IN_MINOR:
                if re.match(major, names[row]):
                    name = re.sub(major, minor, names[row], count=1)
                    break
        rows = _find_label_notes(score, row)
        for degree in lowered:
            pitch[rows] -= (notes.pitch[rows] - key // 2) % 12 == degree
        names[row] = name
    for row in np.flatnonzero(labels.kind == "key").tolist():
        names[row] = format_key((parse_key(names[row]) or 0) | 1, 0)
    return replace(score, notes=replace(notes, pitch=pitch), labels=replace(labels, label=names))


def _change_metre(score: Score, rng: np.random.Generator) -> Score:
    """Halve the bars, or count twice or half as many beats in them."""
    measures = score.measures
    beats, beat_type = measures.beats, measures.beat_type
    is_two, halves = beats == 2, np.where((beats % 2 == 0) & (beats > 2), 2, 1)
    if rng.random() < 0.5:
        beat_type = np.where(is_two, 2 * beat_type, beat_type // np.where(beats == 4, 2, 1))
    else:
        is_two = is_two & (beat_type == 2)
        beat_type = np.where(is_two, 4, beat_type)
    beats = np.where(is_two, 4, beats // halves)
    return replace(score, measures=replace(measures, beats=beats, beat_type=beat_type))


def _replace_accompaniment(score: Score, rng: np.random.Generator) -> Score:
    """Replace the left hand by a bass note and chords, as in a dance, or by wide arpeggios."""
    notes, labels = score.notes, score.labels
    is_left = notes.staff == _LOWER_STAFF
    is_arpeggio, holds_bass = rng.random() < 0.35, rng.random() < 0.3
    is_replaced = np.zeros(len(notes), dtype=bool)
    positions = compute_metrical_positions(score, labels.onset_tick)
    added = []
    for row, key, chord in _list_chords(score):
        start, end = int(labels.onset_tick[row]), int(labels.end_tick[row])
        rows = _find_label_notes(score, row)
        rows = rows[is_left[rows]]
        if chord is None or chord.changes not in ("", "64") or len(rows) < 2:
            continue
        if (notes.pitch[rows].min() - key // 2) % 12 != chord.bass:
            continue
        is_replaced[rows] = True
        tones = [(chord.bass + step) % 12 for step in (0, 5, 8 if key % 2 else 9)]
        bass = 36 + (key // 2 + chord.bass) % 12
        tones = tones if chord.changes else list(chord.tones)
        upper = sorted(50 + (key // 2 + tone - 50) % 12 for tone in tones)
        is_on_beats = not is_arpeggio and positions.bar[row] > 2 * positions.beat[row]
        step = max(int((positions.beat if is_on_beats else positions.division)[row]), 1)
        for count, tick in enumerate(range(start, int(notes.onset_tick[rows[-1]]) + 1, step)):
            if count == 0 or (positions.in_bar[row] + tick - start) % positions.half_bar[row] == 0:
                length = min(end - tick, int(positions.half_bar[row])) if holds_bass else step
                added.append((tick, length, bass))
            else:
                pitches = [upper[(count - 1) % len(upper)]] if is_arpeggio else upper
                added += [(tick, step, pitch) for pitch in pitches]
    return _add_left_hand_notes(score, notes.take(~is_replaced), np.array(added).reshape(-1, 3))


def _merge_block_chords(score: Score, rng: np.random.Generator) -> Score:
    """Strike each beat's left-hand notes together, and perhaps drop the right hand's short ones."""
    notes, labels = score.notes, score.labels
    positions = compute_metrical_positions(score, notes.onset_tick)
    beat_start = (notes.onset_tick - positions.in_bar % positions.beat).astype(np.int64)
    cuts = np.unique(np.concatenate([beat_start, labels.onset_tick, labels.end_tick]))
    block = np.searchsorted(cuts, notes.onset_tick, side="right") - 1
    start = cuts[block]
    end = np.minimum(np.append(cuts[1:], cuts[-1] + 1)[block], beat_start + positions.beat)
    is_left = notes.staff == _LOWER_STAFF
    is_moved = is_left | (rng.random() < 0.5)
    is_non_chord_tone = np.zeros(len(notes), dtype=bool)
    for row, key, chord in _list_chords(score):
        rows = _find_label_notes(score, row)
        if chord and not chord.changes:
            degrees = (notes.pitch[rows] - key // 2) % 12
            is_non_chord_tone[rows] = (degrees[:, None] != np.array(chord.tones)).all(axis=1)
    is_moved &= ~is_non_chord_tone
    is_dropped = is_moved & ~is_left & (notes.onset_tick > start)
    onset = np.where(is_moved, start, notes.onset_tick)
    ends = notes.onset_tick + notes.duration_ticks
    ends = np.where(is_moved, np.maximum(ends, end.astype(np.int64)), ends)
    if is_dropped.any():
        is_dropped |= is_non_chord_tone & (notes.onset_tick > start) & (positions.strength < 2)
    moved = replace(notes, onset_tick=onset, duration_ticks=ends - onset)
    return _add_left_hand_notes(score, moved.take(~is_dropped), np.zeros((0, 3), np.int64))


def _add_doublings(score: Score, rng: np.random.Generator) -> Score:
    """Thicken the texture with octaves, and with chord tones under the right hand's beats."""
    notes = score.notes
    note_rows = np.column_stack([notes.onset_tick, notes.duration_ticks, notes.pitch])
    is_left = notes.staff == _LOWER_STAFF
    on_beat = compute_metrical_positions(score, notes.onset_tick).strength >= 3
    added = [note_rows[:0]]
    if rng.random() < 0.5:
        added.append(note_rows[is_left & on_beat & (notes.pitch < 56)] - [0, 0, 12])
    if rng.random() < 0.3:
        added.append(note_rows[~is_left] + [0, 0, 12])
    if rng.random() < 0.7:
        for row, key, chord in _list_chords(score):
            rows = _find_label_notes(score, row)
            tops = note_rows[rows[on_beat[rows] & ~is_left[rows] & (notes.pitch[rows] > 66)]]
            for tone in chord.tones if chord and not chord.changes else ():
                under = tops.copy()
                under[:, 2] -= (tops[:, 2] - key // 2 - tone) % 12
                added.append(under[tops[:, 2] - under[:, 2] > 2])
    return _add_left_hand_notes(score, notes, np.concatenate(added))


def _list_chords(score: Score) -> list[tuple[int, int, NumeralChord | None]]:
    """Return the row, key and chord of each harmony label under the notes."""
    labels, ticks = score.labels, score.notes.onset_tick
    keys = labels.take(labels.kind == "key")
    is_near = (labels.end_tick > ticks[0]) & (labels.onset_tick <= ticks[-1])
    rows = np.flatnonzero((labels.kind == "harmony") & is_near)
    key_rows = np.maximum(np.searchsorted(keys.onset_tick, labels.onset_tick[rows], "right") - 1, 0)
    numbers = [parse_key(name) or 0 for name in keys.label[key_rows]]
    return [
        (row, key, parse_chord(labels.label[row], bool(key % 2)))
        for row, key in zip(rows.tolist(), numbers, strict=True)
    ]


def _find_label_notes(score: Score, row: int) -> Ints:
    span = [score.labels.onset_tick[row], score.labels.end_tick[row]]
    first, stop = np.searchsorted(score.notes.onset_tick, span).tolist()
    return np.arange(first, stop, dtype=np.int64)


def _add_left_hand_notes(score: Score, notes: WrittenNotes, added: Ints) -> Score:
    """Add left-hand notes from rows of onset, length and pitch. Their other columns are dummies."""
    new = replace(
        score.notes.take(np.zeros(len(added), np.int64)),
        onset_tick=added[:, 0].astype(np.int64),
        duration_ticks=added[:, 1].astype(np.int64),
        pitch=added[:, 2].astype(np.int64),
        staff=np.full(len(added), _LOWER_STAFF),
    )
    joined = WrittenNotes.concatenate([notes, new])
    return replace(score, notes=joined.take(np.argsort(joined.onset_tick, kind="stable")))
