"""Score time: the tick grid, pickups, split bars and gaps."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from math import lcm

import numpy as np

from corpus.formats.common.limits import MAX_TICKS_PER_QUARTER
from corpus.music.columns import Ints
from corpus.music.score import Measures

# No cadenza is this many bars of its metre without a note or a rest.
MAX_GAP_BARS = 4
MAX_CADENZA_BARS = 16  # Where rests are unknown, only a longer measure is searched for gaps.


def compute_ticks_per_quarter(divisions: Iterable[int]) -> int:
    """Return the least common multiple, leaving out divisions that would pass the limit."""
    common = 1
    for division in sorted(set(divisions)):
        if lcm(common, division) <= MAX_TICKS_PER_QUARTER:
            common = lcm(common, division)
    return common


def count_bar_ticks(metre: tuple[int, int], ticks_per_quarter: int) -> int:
    """Return the length of a full bar."""
    return max(4 * ticks_per_quarter * metre[0] // metre[1], 1)


def compute_gap_shifts(positions: Ints, ends: Ints, bar_ticks: int) -> Ints:
    """Return the ticks to subtract from each event of one measure to close its broken gaps.

    The events after a gap of more than `MAX_GAP_BARS` keep their rhythm and end with the bar.
    """
    shifts = np.zeros(len(positions), dtype=np.int64)
    order = np.argsort(positions, kind="stable")
    reached = np.maximum.accumulate(np.append(0, ends[order]))
    firsts = np.flatnonzero(positions[order] - reached[:-1] > MAX_GAP_BARS * bar_ticks)
    for first, end in pairwise([*firsts.tolist(), len(order)]):
        bar_end = max(bar_ticks, reached[firsts[0]])
        shifts[order[first:end]] = min(reached[end] - bar_end, positions[order[first]])
    return shifts


def remove_measure_gaps(
    measures: Measures, ticks_per_quarter: int, measure_index: Ints, onsets: Ints, durations: Ints
) -> tuple[Measures, Ints, Ints]:
    """Return the measures, note onsets and note durations without the gaps of broken measures."""
    bar_ticks = np.maximum(4 * ticks_per_quarter * measures.beats // measures.beat_type, 1)
    overlong = np.flatnonzero(measures.duration_ticks > MAX_CADENZA_BARS * bar_ticks)
    if not len(overlong):
        return measures, onsets, durations
    positions, lengths = onsets - measures.onset_tick[measure_index], measures.duration_ticks.copy()
    for index in overlong.tolist():
        rows, max_gap = np.flatnonzero(measure_index == index), MAX_GAP_BARS * bar_ticks[index]
        held = np.where(durations[rows] > max_gap, 0, durations[rows])  # Not if tied across a gap.
        positions[rows] -= compute_gap_shifts(
            positions[rows], positions[rows] + held, bar_ticks[index]
        )
        content_ticks = (positions[rows] + held).max(initial=bar_ticks[index])
        if lengths[index] - content_ticks > max_gap:
            lengths[index] = content_ticks
    starts = measures.onset_tick[0] + np.cumsum(lengths) - lengths
    shortened = replace(measures, onset_tick=starts, duration_ticks=lengths)
    new_onsets = starts[measure_index] + positions
    is_tied_on = onsets + durations > (measures.onset_tick + measures.duration_ticks)[measure_index]
    ends = np.where(
        is_tied_on,
        map_ticks(onsets + durations, measures, shortened),
        np.minimum(new_onsets + durations, (starts + lengths)[measure_index]),
    )
    return shortened, new_onsets, ends - new_onsets


def map_ticks(ticks: Ints, source: Measures, target: Measures) -> Ints:
    """Return the ticks at the same positions in `target`'s measures, clipped to each measure."""
    index = np.maximum(np.searchsorted(source.onset_tick, ticks, side="right") - 1, 0)
    positions = np.clip(ticks - source.onset_tick[index], 0, target.duration_ticks[index])
    mapped: Ints = target.onset_tick[index] + positions
    return mapped


def align_short_measures(measures: Measures, ticks_per_quarter: int) -> Measures:
    """Return `measures` with `start_in_bar_ticks` set for pickups and split bars."""
    full = 4 * ticks_per_quarter * measures.beats // measures.beat_type
    durations, volta = measures.duration_ticks, measures.volta
    starts = np.zeros(len(measures), dtype=np.int64)
    is_short = durations < full
    last = len(measures) - 1
    before_endings = -1
    for index in range(len(measures)):
        before = index - 1
        if volta[index] and (index == 0 or not volta[before]):
            before_endings = before
        elif volta[index] and volta[index] != volta[before]:
            before = before_endings
        if not is_short[index]:
            continue
        missing = full[index] - durations[index]
        if before < 0:
            starts[index] = missing if index < last else 0
            continue
        reached = starts[before] + durations[before]
        follows_part = reached < full[before]
        rest = durations[index + 1] if index < last else 0
        opens_section = (
            follows_part
            or measures.starts_repeat[index]
            or measures.repeat_times[before]
            or volta[before]
            or full[before] != full[index]
            or measures.bar[before] == measures.bar[index]
        )
        closes_section = index == last or measures.repeat_times[index] or volta[index]
        if follows_part and missing in (reached, reached + rest):
            starts[index] = reached
        elif opens_section and not closes_section and not is_short[index + 1]:
            starts[index] = missing
    return replace(measures, start_in_bar_ticks=starts)
