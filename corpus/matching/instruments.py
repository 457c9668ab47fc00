"""Which MIDI tracks and channels play which parts of an ensemble's score.

Each instrument's pitches are offset to a separate range, in the score and in the performance. Notes
of different instruments then never match, and their unisons are separate expected notes.
"""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.sparse.csgraph import connected_components

from corpus.matching.expected_notes import UnfoldedScore
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score

_INSTRUMENT_PITCH_OFFSET = 256
_UNISON_SEC = 0.1
# A source plays a further part if this fraction of the notes of both is otherwise unexplained.
_MIN_SHARED_FRACTION = 0.2
_ORDER_WEIGHT = 1e-3  # Between parts with the same notes, the order of the tracks decides.


def get_sources(played: PlayedNotes) -> Ints:
    """Return for each note the number, from 0, of its combination of track and channel."""
    source: Ints = np.unique(played.track << 16 | played.channel, return_inverse=True)[1]
    return source


def is_ensemble(score: Score, played: PlayedNotes) -> bool:
    """Return whether the score has several parts, and the performance several sources."""
    return bool(np.ptp(score.notes.part) and (np.ptp(played.track) or np.ptp(played.channel)))


def merge_unisons(played: PlayedNotes) -> tuple[PlayedNotes, Ints]:
    """Return the notes without doublings by other sources, and each note's index among those."""
    order = np.argsort(played.pitch, kind="stable")
    is_doubling = np.zeros(len(played), dtype=bool)
    is_doubling[order[1:]] = (
        (np.diff(played.pitch[order]) == 0)
        & (np.diff(played.onset_sec[order]) < _UNISON_SEC)
        & (np.diff(get_sources(played)[order]) != 0)
    )
    first_note = np.empty_like(order)
    first_note[order] = order[np.maximum.accumulate(np.arange(len(order)) * ~is_doubling[order])]
    return played.take(~is_doubling), (np.cumsum(~is_doubling) - 1)[first_note]


def separate_instruments(
    score: Score, played: PlayedNotes, unfolded: UnfoldedScore, expected_index: Ints
) -> tuple[Score, PlayedNotes]:
    """Return copies in which each instrument has its own pitch range.

    `expected_index` is each played note's initial match in `unfolded`, or -1. Parts that share a
    source, and sources that share a part, are one instrument.
    """
    part, source = np.unique(score.notes.part, return_inverse=True)[1], get_sources(played)
    is_in_part = np.zeros((len(unfolded.expected_notes), part.max() + 1), dtype=bool)
    is_in_part[unfolded.expected_index, part[unfolded.notes.written_index]] = True
    is_followed = expected_index >= 0
    plays = _assign_parts(
        is_in_part, expected_index[is_followed], source[is_followed], int(source.max()) + 1
    )
    source_count = len(plays)
    adjacency = np.pad(plays, ((0, plays.shape[1]), (source_count, 0)))
    offset = _INSTRUMENT_PITCH_OFFSET * connected_components(adjacency, directed=False)[1]
    notes = replace(score.notes, pitch=score.notes.pitch + offset[source_count + part])
    return replace(score, notes=notes), replace(played, pitch=played.pitch + offset[source])


def _assign_parts(
    is_in_part: Bools, expected_index: Ints, source: Ints, source_count: int
) -> Bools:
    """Return a matrix that says whether a source plays a part."""
    part_sizes = is_in_part[np.unique(expected_index)].sum(axis=0)
    note_parts = [is_in_part[expected_index[source == number]] for number in range(source_count)]
    counts = np.array([parts.sum(axis=0) for parts in note_parts])
    source_sizes = np.bincount(source, minlength=source_count)[:, None]
    overlap: Floats = 2 * counts / np.maximum(source_sizes + part_sizes, 1)
    distance = np.subtract(*np.indices(counts.shape)) / max(counts.shape)
    plays = np.zeros(counts.shape, dtype=bool)
    plays[linear_sum_assignment(overlap - _ORDER_WEIGHT * distance**2, maximize=True)] = True
    plays &= counts > 0
    for number, parts in enumerate(note_parts):
        while True:
            unexplained = parts[~parts[:, plays[number]].any(axis=1)].sum(axis=0)
            fractions = unexplained / np.minimum(len(parts), part_sizes).clip(min=1)
            if fractions.max() < _MIN_SHARED_FRACTION:
                break
            plays[number, np.argmax(unexplained * (fractions >= _MIN_SHARED_FRACTION))] = True
    return plays
