"""Candidate pairs of an expected and a played note: finding, weighting and selecting them."""

import math
from dataclasses import dataclass

import numpy as np

from corpus.music.columns import Bools, Columns, Floats, Ints, column
from corpus.music.performance import PlayedNotes
from corpus.runtime.jit import compiled

_NEGLIGIBLE_LOG_RATIO = -20.0


@dataclass(frozen=True, eq=False)
class NotePairs(Columns):
    """Indices of expected notes and of played notes that might match."""

    expected: Ints = column(int)
    note: Ints = column(int)

    @property
    def keys(self) -> Ints:
        return self.expected << 32 | self.note


def find_nearby_pairs(
    pitch: Ints, expected_sec: Floats, window_sec: Floats, played: PlayedNotes, max_per_side: Ints
) -> NotePairs:
    """Return each expected note's pairs with the nearest played notes of its `pitch`."""
    order = sort_by_pitch(played.pitch)
    first, stop = _find_nearest(
        played.pitch[order], played.onset_sec[order], pitch, expected_sec, window_sec, max_per_side
    )
    expected, index = expand_ranges(first, stop)
    return NotePairs(expected, order[index])


def sort_by_pitch(pitch: Ints) -> Ints:
    """Return the stable order of `pitch`. NumPy sorts 16-bit integers in linear time."""
    return np.argsort(pitch.astype(np.int16), kind="stable")


@compiled
def _find_nearest(
    note_pitch: Ints,
    onset_sec: Floats,
    pitch: Ints,
    expected_sec: Floats,
    window_sec: Floats,
    max_per_side: Ints,
) -> tuple[Ints, Ints]:
    """Return each expected note's range among played notes sorted by pitch and then onset."""
    bounds = np.zeros(max(note_pitch[-1], pitch.max()) + 2, np.int64)
    for key in note_pitch:
        bounds[key + 1] += 1
    for key in range(1, len(bounds)):
        bounds[key] += bounds[key - 1]
    cursors = bounds.copy()  # The queries are nearly in order of time, so these move little.
    firsts, stops = np.empty_like(pitch), np.empty_like(pitch)
    for expected in range(len(pitch)):
        key, time_sec, window = (
            max(pitch[expected], 0),
            expected_sec[expected],
            window_sec[expected],
        )
        low, high, middle = bounds[key], bounds[key + 1], cursors[key]
        while middle > low and onset_sec[middle - 1] >= time_sec:
            middle -= 1
        while middle < high and onset_sec[middle] < time_sec:
            middle += 1
        first = stop = cursors[key] = middle
        while (
            first > max(low, middle - max_per_side[expected])
            and onset_sec[first - 1] >= time_sec - window
        ):
            first -= 1
        while (
            stop < min(high, middle + max_per_side[expected])
            and onset_sec[stop] < time_sec + window
        ):
            stop += 1
        firsts[expected], stops[expected] = first, stop
    return firsts, stops


def expand_ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Return the range index and the value of every integer in the ranges `first` to `stop`."""
    counts = (stop - first).clip(min=0)
    range_index = np.repeat(np.arange(len(first)), counts)
    offsets = first + counts - np.cumsum(counts)
    return range_index, np.arange(len(range_index)) + offsets[range_index]


def merge_pairs(*parts: NotePairs) -> NotePairs:
    """Return each pair once, sorted by expected and then played note."""
    keys = np.sort(np.concatenate([part.keys for part in parts]), kind="stable")
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return NotePairs(keys >> 32, keys & (2**32 - 1))


def select_best_pairs(pairs: NotePairs, probabilities: Floats, threshold: float) -> Ints:
    """Return the indices of disjoint pairs above `threshold`, selected greedily by probability."""
    eligible = np.flatnonzero(probabilities > threshold)
    eligible = eligible[np.argsort(-probabilities[eligible], kind="stable")]
    return np.sort(eligible[_take_disjoint(pairs.expected[eligible], pairs.note[eligible])])


@compiled
def _take_disjoint(expected: Ints, note: Ints) -> Bools:
    is_taken = np.zeros(len(expected), np.bool_)
    if len(expected):
        is_expected_used = np.zeros(expected.max() + 1, np.bool_)
        is_note_used = np.zeros(note.max() + 1, np.bool_)
        for pair in range(len(expected)):
            if not (is_expected_used[expected[pair]] or is_note_used[note[pair]]):
                is_taken[pair] = is_expected_used[expected[pair]] = is_note_used[note[pair]] = True
    return is_taken


def compute_ordered_probabilities(pairs: NotePairs, log_odds: Floats, played_pitch: Ints) -> Floats:
    """Return each pair's probability, given that the notes of one pitch keep their order.

    This is the forward-backward algorithm over monotonic chains of pairs.
    """
    order = sort_by_pitch(played_pitch[pairs.note])
    rank = np.empty_like(played_pitch)
    rank[sort_by_pitch(played_pitch)] = np.arange(len(rank))
    expected, note, weight = pairs.expected[order], rank[pairs.note[order]], log_odds[order]
    expected = expected << 16 | played_pitch[pairs.note[order]]
    forward, total = _sum_chains(expected, note, weight, len(rank))
    backward, _ = _sum_chains(
        expected[::-1].copy(), len(rank) - 1 - note[::-1], weight[::-1].copy(), len(rank)
    )
    probabilities = np.empty(len(pairs))
    probabilities[order] = np.exp(np.minimum(forward + backward[::-1] - weight - total, 0))
    return probabilities


@compiled
def _sum_chains(
    expected: Ints, note: Ints, weight: Floats, note_count: int
) -> tuple[Floats, float]:
    """Return the log total weight of the monotonic chains ending at each pair, and of all."""
    totals = np.empty(len(weight))
    below = np.zeros(note_count + 1)  # The chains so far that use only notes below an index.
    filled = first = 0
    while first < len(weight):
        stop = first
        while stop < len(weight) and expected[stop] == expected[first]:
            while filled <= note[stop]:
                below[filled + 1] = below[filled]
                filled += 1
            totals[stop] = weight[stop] + below[note[stop]]
            stop += 1
        for pair in range(first, stop):
            for index in range(note[pair] + 1, filled + 1):
                high, low = max(below[index], totals[pair]), min(below[index], totals[pair])
                is_negligible = low - high < _NEGLIGIBLE_LOG_RATIO
                below[index] = high if is_negligible else high + math.log1p(math.exp(low - high))
        first = stop
    return totals, below[filled]
