"""The expected time of each note, interpolated from the matches around it but not its own."""

from dataclasses import dataclass

import numpy as np

from corpus.matching.expected_notes import ExpectedNotes
from corpus.music.columns import Bools, Floats, Ints
from corpus.runtime.jit import compiled

_LINE_QUARTERS = 1e6  # An offset that separates lines, such as the hands, on one axis.


@dataclass(frozen=True, eq=False)
class NeighbourOnsets:
    """Times in seconds, one for each expected note. NaN where there is no such neighbour."""

    chord: Floats  # Mean onset of the other notes at its position.
    chord_count: Ints
    before: Floats
    after: Floats
    between: Floats  # Interpolated between those two.
    wide: Floats  # The same, from the third position on either side.


def find_neighbour_onsets(
    expected: ExpectedNotes, onset_sec: Floats, is_included: Bools, line: Ints
) -> NeighbourOnsets:
    """Return the onsets around each note, from those of its `line` that `is_included` marks."""
    position = expected.onset_quarter + line * _LINE_QUARTERS
    order = np.argsort(position, kind="stable")
    times, chord_count = _find_neighbours(position, order, np.where(is_included, onset_sec, np.nan))
    return NeighbourOnsets(times[0], chord_count, *times[1:])


@compiled
def _find_neighbours(position: Floats, order: Ints, onset_sec: Floats) -> tuple[Floats, Ints]:
    """Return the neighbours' times as rows, and the chord counts. `order` sorts `position`."""
    count = len(position)
    # The distinct positions that have onsets, with three empty entries on either side.
    positions, sums, sizes = np.full(count + 6, np.nan), np.zeros(count + 6), np.zeros(count + 6)
    last = 2
    for index in order:
        if not np.isnan(onset_sec[index]):
            last += position[index] != positions[last]
            positions[last] = position[index]
            sums[last] += onset_sec[index]
            sizes[last] += 1
    times, chord_count = np.empty((5, count)), np.zeros(count, np.int64)
    left = 2
    for index in order:
        current = position[index]
        while positions[left + 1] < current:
            left += 1
        right = left + 1 + (positions[left + 1] == current)
        is_counted = not np.isnan(onset_sec[index])
        others = sizes[left + 1] - is_counted if right - left == 2 else 0.0
        total = sums[left + 1] - (onset_sec[index] if is_counted else 0.0)
        times[0, index], chord_count[index] = total / others if others else np.nan, others
        for distance in (2, 0):  # The nearer points overwrite `before` and `after`.
            low, high = left - distance, right + distance
            back, ahead = positions[low] - current, positions[high] - current
            before = sums[low] / sizes[low] if -back < _LINE_QUARTERS / 2 else np.nan
            after = sums[high] / sizes[high] if ahead < _LINE_QUARTERS / 2 else np.nan
            times[1, index], times[2, index] = before, after
            times[3 + distance // 2, index] = before - back * (after - before) / (ahead - back)
    return times, chord_count


def interpolate_times(expected: ExpectedNotes, onset_sec: Floats, quarters: Floats) -> Floats:
    """Return the times of the positions `quarters`, extrapolating at the nearest tempo."""
    is_matched = ~np.isnan(onset_sec)
    positions, inverse = np.unique(expected.onset_quarter[is_matched], return_inverse=True)
    if len(positions) == 0:
        return np.zeros_like(quarters)
    times = np.sort(np.bincount(inverse, onset_sec[is_matched]) / np.bincount(inverse))
    span = min(8, len(positions) - 1)
    opening = (times[span] - times[0]) / (positions[span] - positions[0]) if span else 0.5
    closing = (
        (times[-1] - times[-1 - span]) / (positions[-1] - positions[-1 - span]) if span else 0.5
    )
    early, late = (quarters - positions[0]).clip(max=0), (quarters - positions[-1]).clip(min=0)
    seconds: Floats = np.interp(quarters, positions, times) + early * opening + late * closing
    return seconds


def coalesce(*choices: Floats) -> Floats:
    """Return, element by element, the first of `choices` that is not NaN."""
    result = choices[0]
    for choice in choices[1:]:
        result = np.where(np.isnan(result), choice, result)
    return result


@dataclass(frozen=True, eq=False)
class ExpectedTiming:
    """The times that a set of matches implies for every expected note."""

    all_voices: NeighbourOnsets
    hand: NeighbourOnsets
    onset_sec: Floats
    end_sec: Floats


def estimate_timing(expected: ExpectedNotes, onset_sec: Floats) -> ExpectedTiming:
    """Return the expected times. `onset_sec` is that of each note's match, or NaN."""
    is_main = expected.grace_order == 0
    all_voices = find_neighbour_onsets(expected, onset_sec, is_main, np.zeros_like(expected.hand))
    hand = find_neighbour_onsets(expected, onset_sec, np.ones_like(is_main), expected.hand)
    ends = expected.onset_quarter + expected.duration_quarter
    start_sec, end_sec = interpolate_times(
        expected, onset_sec, np.stack([expected.onset_quarter, ends])
    )
    before_main = np.fmax(hand.between, hand.after - 0.12)
    expected_sec = np.where(
        is_main,
        coalesce(hand.chord, all_voices.chord, all_voices.between, start_sec),
        coalesce(hand.chord, before_main, start_sec),
    )
    return ExpectedTiming(all_voices, hand, expected_sec, end_sec)
