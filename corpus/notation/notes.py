"""The notes to write, with their staff and quantized onset, grace notes and trills."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from corpus.beats.clusters import MAX_GAP_SEC, NoteNeighbours
from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Bools, Columns, Floats, Ints, column
from corpus.music.metre import Beats
from corpus.music.performance import PlayedNotes
from corpus.notation.quantization import TICKS_PER_BEAT, convert_to_beats, quantize_onsets
from corpus.pretrained.registry import predict_note_logits

_LEGATO_SEC = 0.06

RIGHT_STAFF, LEFT_STAFF = 1, 2

_MIN_TRILL_NOTES = 6
_MAX_TRILL_IOI_SEC = 0.17
_MAX_MEAN_IOI_SEC = 0.115
_MAX_MEAN_IOI_QUARTERS = 0.19  # Sixteenths are written out at any tempo.


@dataclass(frozen=True, eq=False)
class QuantizedNotes(Columns):
    """By staff, onset and pitch, with graces before their main notes. Ticks count from beat 0."""

    played_index: Ints = column(int)
    pitch: Ints = column(int)
    staff: Ints = column(int)
    onset_tick: Ints = column(int)
    struck_tick: Floats = column(float)
    release_tick: Floats = column(float)
    held_sec: Floats = column(float)
    is_grace: Bools = column(bool)
    is_trill: Bools = column(bool)

    def index_chords(self) -> Ints:
        """Return for each note the index of its onset, counted through each staff in turn."""
        is_new = (np.diff(self.onset_tick) != 0) | (np.diff(self.staff) != 0)
        return np.cumsum(np.r_[0, is_new])

    def index_stems(self, duration_ticks: Ints) -> Ints:
        """Return for each note the index of its group of equal staff, onset and duration."""
        stems = self.index_chords() * (duration_ticks.max() + 1) + duration_ticks
        return np.unique(stems, return_inverse=True)[1]


def quantize_notes(notes: PlayedNotes, beats: Beats) -> tuple[QuantizedNotes, Ints]:
    """Return the notes to write, and for each played note the row that represents it."""
    struck, release = (
        convert_to_beats(sec, beats.time_sec) for sec in (notes.onset_sec, notes.offset_sec)
    )
    staff, offset_sec = predict_staves(notes), notes.offset_sec.copy()
    onset, is_grace_candidate = quantize_onsets(
        notes, beats.time_sec, beats.metre.is_compound, staff
    )
    main, is_trill = np.arange(len(notes)), np.zeros(len(notes), dtype=bool)
    for strokes in _find_trills(notes, struck * beats.metre.beat_quarters):
        lower = main[strokes] = strokes[notes.pitch[strokes].argmin()]
        onset[lower], staff[lower] = onset[strokes[0]], np.median(staff[strokes])
        release[lower], offset_sec[lower] = release[strokes[-1]], offset_sec[strokes[-1]]
        is_trill[lower], is_grace_candidate[lower] = True, False
    written_rows = np.unique(main)
    # Notes of one pitch and onset take the last one's staff, and the others become grace notes.
    _, last, stroke = np.unique(
        (128 * onset + notes.pitch)[written_rows[::-1]], return_index=True, return_inverse=True
    )
    staff[written_rows[::-1]] = staff[written_rows[::-1][last[stroke]]]
    written = replace(notes, offset_sec=offset_sec).take(written_rows)
    is_grace = _find_grace_notes(
        written, 2 * onset[written_rows] + staff[written_rows], is_grace_candidate[written_rows]
    )
    quantized = QuantizedNotes(
        written_rows,
        written.pitch,
        staff[written_rows],
        onset[written_rows],
        struck[written_rows] * TICKS_PER_BEAT,
        release[written_rows] * TICKS_PER_BEAT,
        written.offset_sec - written.onset_sec,
        is_grace,
        is_trill[written_rows],
    )
    rank = np.where(is_grace, written_rows, quantized.pitch)
    order = np.lexsort((rank, ~is_grace, quantized.onset_tick, quantized.staff))
    return quantized.take(order), np.argsort(order)[np.searchsorted(written_rows, main)]


def _find_grace_notes(notes: PlayedNotes, chord: Ints, is_grace_candidate: Bools) -> Bools:
    """Return the mask of grace notes: the candidates that have a main note in their chord.

    A note that is followed, within its chord, by the same or a neighbouring pitch is one too.
    """
    is_grace = is_grace_candidate & np.isin(chord, chord[~is_grace_candidate])
    main = np.flatnonzero(~is_grace)
    main = main[np.lexsort((notes.pitch[main], chord[main]))]
    is_restruck = (np.diff(chord[main]) == 0) & (np.diff(notes.pitch[main]) == 0)
    is_grace[main[:-1][is_restruck]] = True
    main = main[~is_grace[main]]
    earlier, later = np.sort([main[:-1], main[1:]], axis=0)
    is_step = (np.diff(chord[main]) == 0) & (np.diff(notes.pitch[main]) <= 2)
    is_apart = notes.onset_sec[later] - notes.onset_sec[earlier] > MAX_GAP_SEC
    is_released = notes.offset_sec[earlier] < notes.onset_sec[later] + _LEGATO_SEC
    is_grace[earlier[is_step & is_apart & is_released]] = True
    return is_grace


def compute_hand_features(notes: PlayedNotes) -> Float32Array:
    """Return the inputs of the `hands` network, one row per note."""
    neighbours = NoteNeighbours.from_notes(notes, 10)
    interval = neighbours.interval
    groups = np.stack([interval > 0, interval < 0, interval > 12, interval < -12], axis=1)
    columns = [
        (notes.pitch - 62) / 12,
        np.log(np.clip(notes.offset_sec - notes.onset_sec, 0.02, 4)) + 2,
        (notes.velocity - notes.velocity.mean()) / (notes.velocity.std() + 3),
        neighbours.compute_interval_proximity((-2, -1, 0, 1, 2), 0.4),
    ]
    for scale_sec in (0.03, 0.2, 1.0):
        near = neighbours.compute_proximity(scale_sec)
        weighted_intervals = near * interval / 12
        columns += [
            np.log1p((groups * near[:, None]).sum(axis=2)),
            weighted_intervals.max(1),
            weighted_intervals.min(1),
        ]
        columns.append(weighted_intervals.sum(axis=1) / (near.sum(axis=1) + 1))
    return np.column_stack(columns).astype(np.float32)


def predict_staves(notes: PlayedNotes) -> Ints:
    """Return each note's staff: 1 for the right hand, 2 for the left."""
    logits = predict_note_logits("hands", compute_hand_features(notes))
    return np.where(logits[:, 0] > 0, LEFT_STAFF, RIGHT_STAFF)


def _find_trills(notes: PlayedNotes, onset_quarter: Floats) -> list[Ints]:
    """Return the note rows of each fast alternation of neighbouring keys. They are disjoint."""
    is_taken, trills = np.zeros(len(notes), dtype=bool), []
    for strokes in sorted(_iter_alternations(notes), key=len, reverse=True):
        ioi_sec = np.diff(notes.onset_sec[strokes]).mean()
        ioi_quarters = np.diff(onset_quarter[strokes]).mean()
        is_fast = ioi_sec < _MAX_MEAN_IOI_SEC and ioi_quarters < _MAX_MEAN_IOI_QUARTERS
        if is_fast and not is_taken[strokes].any():
            is_taken[strokes] = True
            trills.append(strokes)
    return trills


def _iter_alternations(notes: PlayedNotes) -> Iterator[Ints]:
    for lower in np.unique(notes.pitch):
        for upper in (lower + 1, lower + 2):
            rows = np.flatnonzero((notes.pitch == lower) | (notes.pitch == upper))
            ioi_sec = np.diff(notes.onset_sec[rows])
            continues = (np.diff(notes.pitch[rows]) != 0) & (ioi_sec < _MAX_TRILL_IOI_SEC)
            edges = np.flatnonzero(np.r_[True, ~continues, True])
            for run in np.flatnonzero(np.diff(edges) >= _MIN_TRILL_NOTES):
                yield rows[edges[run] : edges[run + 1]]
