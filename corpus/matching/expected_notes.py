"""The keystrokes that a score prescribes along one path through its repeats."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from corpus.music.arrays import find_indices
from corpus.music.columns import Bools, Columns, Floats, Ints, column
from corpus.music.score import Score
from corpus.music.unfolding import ScoreNotes, unfold
from corpus.music.versioning.relink import encode_note_keys

PLAIN, TRILL, MORDENT, TURN, TREMOLO = range(5)
_ORNAMENT_MARKS = {
    TURN: ("turn", "inverted-turn", "delayed-turn", "delayed-inverted-turn", "vertical-turn"),
    MORDENT: ("mordent", "inverted-mordent"),
    TRILL: ("trill-mark", "wavy-line", "shake"),
    TREMOLO: ("tremolo",),
}
_GRACE_QUARTERS = 0.125


@dataclass(frozen=True, eq=False)
class ExpectedNotes(Columns):
    """In playing order. Voices in unison are one expected note, and a chord is one event."""

    score_note: Ints = column(int)  # The leading one of its score notes.
    event: Ints = column(int)
    path_index: Ints = column(int)
    pitch: Ints = column(int)
    onset_quarter: Floats = column(float)  # A grace note lies a little before its main note.
    duration_quarter: Floats = column(float)
    grace_order: Ints = column(int)
    ornament: Ints = column(int)
    hand: Ints = column(int)
    voice: Ints = column(int)
    voice_count: Ints = column(int)  # The number of its score notes.
    is_hidden: Bools = column(bool)
    is_cue: Bools = column(bool)
    is_spread: Bools = column(bool)
    is_half_tied: Bools = column(bool)

    @property
    def is_optional(self) -> Bools:
        """Whether a note is often omitted, or is not meant to be played."""
        return self.is_hidden | self.is_cue | self.is_half_tied | (self.grace_order > 0)


@dataclass(frozen=True, eq=False)
class UnfoldedScore:
    """A score along `path`. `expected_index` maps `notes` to `expected_notes`."""

    path: Ints
    notes: ScoreNotes
    expected_notes: ExpectedNotes
    expected_index: Ints

    def find_notes(self, written_index: Ints, pass_number: Ints) -> Ints:
        """Return the indices of score notes in `notes`, or -1 for those that are not there."""
        keys = encode_note_keys(self.notes.written_index, self.notes.pass_number)
        return find_indices(keys, encode_note_keys(written_index, pass_number))


def unfold_score(score: Score, path: Ints) -> UnfoldedScore:
    """Return the score notes and the expected notes along `path`, a sequence of measures."""
    notes, written = unfold(score, path), score.notes
    index = notes.written_index
    grace_order, pitch = written.grace_order[index], written.pitch[index]
    is_hidden = written.is_hidden[index]
    # In a unison, the printed note of the leading voice sorts first.
    precedence = (written.voice[index], written.part[index], written.is_cue[index], is_hidden)
    order = np.lexsort((*precedence, pitch, -grace_order, notes.onset_tick, notes.path_index))
    starts_event = _mark_changes(
        notes.path_index[order], notes.onset_tick[order], grace_order[order]
    )
    starts_note = starts_event | _mark_changes(pitch[order])
    expected_index = np.empty_like(order)
    expected_index[order] = np.cumsum(starts_note) - 1
    firsts = np.flatnonzero(starts_note)
    note = order[firsts]

    def reduce_voices(values: Ints | Bools) -> Ints:
        return np.maximum.reduceat(values[index][order].astype(np.int64), firsts)

    marked = np.flatnonzero(written.marks != "")
    marked_notes = written.take(marked)

    def has_mark(*names: str) -> Bools:
        is_marked = np.zeros(len(written), dtype=bool)
        is_marked[marked] = marked_notes.has_mark(*names)
        return is_marked

    staves = written.part * 64 + written.staff
    expected = ExpectedNotes.from_arrays(
        score_note=note,
        event=np.cumsum(starts_event)[firsts] - 1,
        path_index=notes.path_index[note],
        pitch=pitch[note],
        onset_quarter=_compute_positions(
            notes.onset_tick[note] / score.ticks_per_quarter, grace_order[note]
        ),
        duration_quarter=reduce_voices(written.duration_ticks) / score.ticks_per_quarter,
        grace_order=grace_order[note],
        ornament=reduce_voices(_classify_ornaments(score, has_mark)),
        hand=(staves > staves.min())[index[note]],
        voice=(staves * 64 + written.voice)[index[note]],
        voice_count=np.bincount(expected_index),
        is_hidden=is_hidden[note],
        is_cue=written.is_cue[index[note]],
        is_spread=reduce_voices(has_mark("arpeggiate")),
        is_half_tied=reduce_voices(has_mark("lost-tie")),
    )
    return UnfoldedScore(path, notes, expected, expected_index)


def _mark_changes(*columns: Ints) -> Bools:
    changed: Bools = np.any([np.diff(values, prepend=-1) != 0 for values in columns], axis=0)
    return changed


def _classify_ornaments(score: Score, has_mark: Callable[..., Bools]) -> Ints:
    """Return each written note's ornament. One on a tie's continuation counts for its start."""
    notes = score.notes
    kinds = np.zeros(len(notes), dtype=np.int64)
    struck = np.where(notes.is_struck, np.arange(len(notes)), notes.tied_from)
    for kind, marks in _ORNAMENT_MARKS.items():
        kinds[struck[has_mark(*marks)]] = kind
    # A chord's tremolo is written on one of its notes.
    chord = ((notes.onset_tick * 64 + notes.part) * 64 + notes.voice) * 2 + notes.is_grace
    kinds[np.isin(chord, chord[kinds == TREMOLO])] = TREMOLO
    return kinds


def _compute_positions(onset_quarter: Floats, grace_order: Ints) -> Floats:
    """Return onsets with each grace note between the previous onset and that of its main note."""
    onsets, inverse = np.unique(onset_quarter, return_inverse=True)
    longest_run = np.zeros(len(onsets), dtype=np.int64)
    np.maximum.at(longest_run, inverse, grace_order)
    spacing = np.diff(onsets, prepend=-np.inf) / (longest_run + 1)
    positions: Floats = onset_quarter - grace_order * np.minimum(spacing, _GRACE_QUARTERS)[inverse]
    return positions
