"""Splitting a trace into continuous segments, and deriving its path through the repeats.

The search runs on the path with every repeat taken, plus a branch wherever the signs allow another
continuation. What the recording doesn't show, before an excerpt or in a cut, is taken as written.
"""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from corpus.matching.beam_search import JUMPED, RESTARTED
from corpus.matching.expected_notes import UnfoldedScore
from corpus.matching.score_following import ScoreTrace
from corpus.music.columns import Ints

_EXPECTED_MARGIN, _PLAYED_MARGIN = 24, 48
_MAX_DETOUR_NOTES = 120
# A segment that ends within this fraction of the piece, at most `_EXPECTED_MARGIN`, is a tie.
_END_TOLERANCE = 0.05
_MIN_SEGMENT_NOTES = 12

_JUMP_NOTES = 3  # How far from a pause the search may place the jump.


@dataclass(frozen=True, eq=False)
class MatchedSegment:
    """A part of the performance without a jump."""

    followed: Ints  # The played notes that have an initial match.
    played_range: slice
    expected_range: slice


def find_segments(trace: ScoreTrace, expected_count: int) -> list[MatchedSegment]:
    """Return the segments in order of time, with margins for notes that the search missed."""
    runs = find_runs(trace)
    segments = []
    for number, run in enumerate(runs):
        earliest = runs[number - 1][-1] + 1 if number else 0
        if trace.move[run[0]] == RESTARTED:
            earliest = run[0]
        latest = runs[number + 1][0] if number + 1 < len(runs) else len(trace.expected_index)
        notes = slice(max(earliest, run[0] - _PLAYED_MARGIN), min(latest, run[-1] + _PLAYED_MARGIN))
        expected = trace.expected_index[run]
        first, stop = expected.min() - _EXPECTED_MARGIN, expected.max() + _EXPECTED_MARGIN
        segments.append(MatchedSegment(run, notes, slice(max(first, 0), min(stop, expected_count))))
    return segments


def find_runs(trace: ScoreTrace) -> list[Ints]:
    """Return the indexes of the followed notes, split at each jump to another position."""
    followed = np.flatnonzero(trace.expected_index >= 0)
    if len(followed) == 0:
        return []
    is_jump = np.isin(trace.move[followed][1:], (JUMPED, RESTARTED))
    return _join_runs(np.split(followed, np.flatnonzero(is_jump) + 1), trace)


def _join_runs(runs: list[Ints], trace: ScoreTrace) -> list[Ints]:
    """Join runs where the music goes on as written, although the search lost it for a while."""

    def is_continuation(run: Ints, later: Ints) -> bool:
        expected, notes = (
            trace.expected_index[later[0]] - trace.expected_index[run[-1]],
            later[0] - run[-1],
        )
        return bool(-8 <= expected <= _EXPECTED_MARGIN + 2 * min(notes, _MAX_DETOUR_NOTES))

    def is_gap_filler(run: Ints, later: Ints) -> bool:
        expected, notes = (
            trace.expected_index[later[0]] - trace.expected_index[run[-1]],
            later[0] - run[-1],
        )
        return is_continuation(run, later) and bool(notes <= min(3 * expected, _MAX_DETOUR_NOTES))

    joined = runs[:1]
    for run in runs[1:]:
        # A short jump to a similar passage, instead of the expected one, is a variant of it.
        if len(joined) > 1 and is_gap_filler(joined[-2], run):
            joined.pop()
        if is_continuation(joined[-1], run) and trace.move[run[0]] != RESTARTED:
            joined[-1] = np.append(joined[-1], run)
        else:
            joined.append(run)
    return joined


def assign_segments(matched_indices: list[Ints], event: Ints) -> Ints:
    """Return, for each expected note, the index of the segment to match it in, or -1.

    Of music played twice, the attempt that the performance continues from is used: going back from
    the end, the latest segment that reaches the part already assigned. `event` is by expected note.
    """
    segment_index = np.full(len(event), -1)
    tolerance = min(_EXPECTED_MARGIN, int(_END_TOLERANCE * len(event)))
    spans = {
        segment: (int(np.searchsorted(event, event[expected.min()])), int(expected.max()) + 1)
        for segment, expected in enumerate(matched_indices)
        if len(expected)
    }
    limit, next_segment = len(event), -1
    while spans := {segment: span for segment, span in spans.items() if span[0] < limit}:
        furthest = min(max(stop for _, stop in spans.values()), limit)
        segment = max(
            segment for segment, (_, stop) in spans.items() if stop >= furthest - tolerance
        )
        start, stop = spans.pop(segment)
        # A false start doesn't supply the few opening notes that the next segment lacks.
        is_remnant = next_segment > segment and stop > limit and limit - start < _MIN_SEGMENT_NOTES
        next_segment = next_segment if is_remnant else segment
        segment_index[start:furthest] = next_segment
        limit = start
    return segment_index


def find_branches(full_path: Ints) -> Ints:
    """Return the (from, to) steps at which a performer may omit a repeat or add one."""
    path = full_path.tolist()
    arrivals: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    visits: defaultdict[int, list[int]] = defaultdict(list)
    for step, measure in enumerate(path):
        visits[measure].append(step)
        if step:
            arrivals[path[step - 1]][measure].append(step)
    branches = []
    for step, measure in enumerate(path):
        # A dal segno may be ignored, although the written path never goes straight on from it.
        onward = visits.get(measure + 1, [])
        later = bisect_right(onward, step)
        if (
            later < len(onward)
            and path[step + 1] <= measure
            and measure + 1 not in arrivals[measure]
        ):
            branches.append((step, onward[later]))
        for successor, steps in arrivals[measure].items():
            if path[step + 1 : step + 2] == [successor]:
                continue
            later = bisect_right(steps, step)
            if later < len(steps):
                branches.append((step, steps[later]))
            if later == len(steps) or (later and successor <= measure):
                earlier = visits[successor]
                branches.append((step, earlier[bisect_right(earlier, step) - 1]))
    return np.array(branches, dtype=np.int64).reshape(-1, 2)


def find_performed_path(full: UnfoldedScore, branches: Ints, trace: ScoreTrace) -> Ints:
    """Return the measures from the start of the piece to its end.

    After a restart, the repeats are those of the attempt that the performance continues from.
    """
    runs = find_runs(trace)
    run_steps = [full.expected_notes.path_index[trace.expected_index[run]] for run in runs]
    taken: list[int] = []
    reached = -1
    for number, (run, steps) in enumerate(zip(runs, run_steps, strict=True)):
        if number:
            jump = slice(max(runs[number - 1][-1] - _JUMP_NOTES, 0), run[0] + _JUMP_NOTES)
            later_steps = np.concatenate(run_steps[number:])
            has_pause = bool(trace.is_after_pause[jump].any())
            retained_count = _count_retained_steps(full.path, taken, later_steps, has_pause)
            if retained_count is None:
                continue
            if retained_count < len(taken):
                del taken[retained_count:]
                reached = int(steps[0]) - 1
        moves = trace.move[run]
        changes = np.flatnonzero((np.diff(steps, prepend=-1) != 0) | (moves >= 0))
        for step, move in zip(steps[changes].tolist(), moves[changes].tolist(), strict=True):
            if move >= 0:
                leaves, enters = branches[move].tolist()
                if leaves >= reached:
                    taken += range(reached + 1, leaves + 1)
                    reached = enters - 1
            if step > reached:
                taken += range(reached + 1, step + 1)
                reached = step
    return full.path[taken + _find_shortest_ending(full.path, branches, reached)]


def _count_retained_steps(
    path: Ints, taken: list[int], later_steps: Ints, has_pause: bool
) -> int | None:
    """Return how many of the steps `taken` stand after a jump, or None if the jump leads nowhere.

    The search can't tell the passes of a repeat apart at a jump. So a jump ahead to a measure that
    has been played is a restart too, if it follows a pause or leads to the first measure. Any
    restart must get as far as the performance was.
    """
    steps, target = np.array(taken), later_steps[0]
    is_backward = target < steps[-1]
    if is_backward:
        if later_steps.max() < steps[-1] and path[-1] not in path[later_steps]:
            return None
    elif path[steps[-1]] not in path[later_steps] or not (has_pause or path[target] == path[0]):
        return len(taken)
    visits = np.flatnonzero((path[steps] == path[target]) & (steps <= target))
    if len(visits):
        return int(visits[-1])
    return int(np.argmax(steps > target)) if is_backward else len(taken)


def _find_shortest_ending(path: Ints, branches: Ints, reached: int) -> list[int]:
    """Return the steps from `reached` to the end that take no repeat."""
    shortcuts = {leaves: enters for leaves, enters in sorted(branches.tolist()) if enters > leaves}
    last_measure = path.max()
    # A Fine ends the piece only once the last written measure has been played.
    first_whole = int(np.argmax(path == last_measure))
    steps: list[int] = []
    while reached < first_whole or path[reached] not in (path[-1], last_measure):
        reached = shortcuts.get(reached, reached + 1)
        steps.append(reached)
    return steps
