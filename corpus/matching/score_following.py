"""The initial match: the position in the score of each played note, by beam search."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from corpus.matching import beam_search
from corpus.matching.expected_notes import TREMOLO, ExpectedNotes, UnfoldedScore
from corpus.matching.fingerprints import compute_fingerprints
from corpus.matching.pair_features import compute_relative_loudness
from corpus.matching.pairs import expand_ranges
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.performance import PlayedNotes

_SKIP, _SKIP_OPTIONAL = 1.2, 1.0
# Pianists leave out the last repeat of a piece far more often than an earlier one.
_SHORTCUT, _LAST_SHORTCUT, _EXTRA_REPEAT, _UNFINISHED = 6.0, 2.5, 14.0, 10.0
_LONG_SILENCE_SEC, _NOTES_AFTER_SILENCE = 6.0, 24
_PAUSE_RANGE_SEC, _PAUSE_BONUS, _GAP_NOTES = (0.2, 1.0), 12.0, 12
_FIGURE_NOTES, _MIN_FIGURE_PITCHES, _ALTERNATION = 7, 4, 25.0
_OPENING_NOTES, _MIN_FALSE_START_NOTES = 24, 2
_SLACK_SEC = 0.14
_EXTRA_NOTE = 3.3
_SOFT_SLIP = 0.7  # Below this relative loudness a note is more likely to be accidental.
NO_BRANCHES = np.empty((0, 2), dtype=np.int64)


@dataclass(frozen=True, eq=False)
class ScoreTrace:
    """The result of score following, with one entry for each played note."""

    expected_index: Ints  # -1 for none.
    move: Ints  # See `beam_search`.
    is_after_pause: Bools


def follow_score(
    unfolded: UnfoldedScore,
    played: PlayedNotes,
    branches: Ints = NO_BRANCHES,
    fixed_index: Ints | None = None,
) -> ScoreTrace:
    """Return the best trace of `played`. `branches` are sorted (from, to) steps on the path."""
    expected = unfolded.expected_notes
    event = expected.event + 1
    bounds = np.searchsorted(event, np.arange(event[-1] + 2))
    is_grace = expected.grace_order > 0
    slack = np.zeros(len(bounds) - 1)
    slack[event[is_grace | expected.is_spread | (expected.ornament > 0)]] = _SLACK_SEC
    event_step = np.append(-1, expected.path_index[bounds[1:-1]])
    leaves = np.searchsorted(event_step, branches[:, 0], side="right") - 1
    enters = np.searchsorted(event_step, branches[:, 1])
    fingerprints = compute_fingerprints(expected)
    seed_first, seed_stop = fingerprints.look_up(played.pitch)
    pause = _measure_pauses(played)
    index, move = beam_search.run_beam_search(
        np.ascontiguousarray(played.pitch),
        np.ascontiguousarray(played.onset_sec),
        _EXTRA_NOTE * (compute_relative_loudness(played) / _SOFT_SLIP).clip(max=1),
        np.full(len(played), -1) if fixed_index is None else fixed_index,
        expected.pitch,
        event,
        np.where(expected.is_optional, _SKIP_OPTIONAL, _SKIP),
        bounds,
        np.append(0.0, expected.onset_quarter[bounds[1:-1]]),
        slack,
        _mark_ornament_pitches(expected, len(slack)),
        np.searchsorted(leaves, np.arange(len(slack))),
        np.column_stack([leaves, enters]),
        _compute_branch_costs(unfolded.path, branches),
        seed_first,
        seed_stop,
        fingerprints.positions + 1,
        _estimate_silent_notes(played),
        _compute_restart_costs(played, pause),
        _find_opening_notes(seed_first[0], seed_stop[0], bounds[fingerprints.positions + 1]),
        int(np.searchsorted(event_step, _find_opening_stop(unfolded.path))),
        unfolded.path[event_step] == unfolded.path[event_step[1]],
        _compute_end_costs(unfolded.path, event_step),
    )
    first_note = int(np.argmax(index >= 0))
    is_plain_opening = not expected.ornament[: bounds[2]].any()
    if (
        first_note >= _MIN_FALSE_START_NOTES
        and 0 <= index[first_note] < bounds[2]
        and is_plain_opening
    ):
        move[first_note] = beam_search.RESTARTED
    return ScoreTrace(index, move, pause > 0)


def _compute_branch_costs(path: Ints, branches: Ints) -> Floats:
    last_return = np.flatnonzero(np.diff(path) <= 0).max(initial=0)
    shortcut = np.where(branches[:, 1] > last_return, _LAST_SHORTCUT, _SHORTCUT)
    return np.where(branches[:, 1] > branches[:, 0], shortcut, _EXTRA_REPEAT)


def _compute_end_costs(path: Ints, event_step: Ints) -> Floats:
    """Return the cost of ending at each event: least at the end, with or without its repeat."""
    last_measure = path[event_step[-1]]
    costs = np.where(path[event_step] == last_measure, _LAST_SHORTCUT, _UNFINISHED)
    costs[event_step == event_step[-1]] = 0
    return costs


def _estimate_silent_notes(played: PlayedNotes) -> Floats:
    """For the notes soon after a long silence, return how many notes would have filled it."""
    gap_sec = np.diff(played.onset_sec, prepend=played.onset_sec[0])
    is_long = gap_sec > _LONG_SILENCE_SEC
    notes_per_sec = len(played) / (gap_sec[~is_long].sum() + 1)
    index = np.arange(len(played))
    last = np.maximum.accumulate(index * is_long)
    return np.where(index - last < _NOTES_AFTER_SILENCE, gap_sec[last] * notes_per_sec, 0.0)


def _measure_pauses(played: PlayedNotes) -> Floats:
    """Return how clear a pause precedes each note, from 0 to 1: a silence or an unusual wait."""
    silence_sec = played.onset_sec[1:] - np.maximum.accumulate(played.offset_sec)[:-1]
    gap_sec = np.diff(played.onset_sec)
    earlier_gaps_sec = sliding_window_view(np.pad(gap_sec, (_GAP_NOTES, 0)), _GAP_NOTES)
    excess_sec = gap_sec - earlier_gaps_sec[:-1].max(axis=1)
    pause_sec = np.append(0.0, np.maximum(silence_sec, excess_sec))
    pause: Floats = np.interp(pause_sec, _PAUSE_RANGE_SEC, (0, 1))
    return pause


def _compute_restart_costs(played: PlayedNotes, pause: Floats) -> Floats:
    """Return the cost of a restart at each note."""
    # A trill or tremolo that lasts longer than it is written out is no restart.
    pitch = np.pad(played.pitch, (0, _FIGURE_NOTES - 1), mode="edge")
    windows = np.sort(sliding_window_view(pitch, _FIGURE_NOTES))
    is_alternation = np.count_nonzero(np.diff(windows), axis=1) < _MIN_FIGURE_PITCHES - 1
    alternation_cost: Floats = _ALTERNATION * is_alternation * (1 - pause)
    return beam_search.RESTART_COST - _PAUSE_BONUS * pause + alternation_cost


def _find_opening_notes(seed_first: Ints, seed_stop: Ints, seed_expected: Ints) -> Bools:
    """Return which notes may start the piece again: its opening is recognised soon after."""
    note = np.flatnonzero(seed_stop > seed_first)
    index = seed_expected[seed_first[note]]
    note, index = note[index < _OPENING_NOTES], index[index < _OPENING_NOTES]
    starts_opening = np.zeros(len(seed_first), dtype=bool)
    starts_opening[expand_ranges((note - 2 * index - 2).clip(min=0), note + 1)[1]] = True
    return starts_opening


def _find_opening_stop(path: Ints) -> int:
    """Return the step after the last pass through the first repeated section, or 0 without one."""
    returns = np.flatnonzero(np.diff(path) <= 0)
    return int(np.argmax(path > path[returns[0]])) or len(path) if len(returns) else 0


def _mark_ornament_pitches(expected: ExpectedNotes, event_count: int) -> NDArray[np.bool_]:
    """Return a matrix of events by pitches that marks the pitches of active ornaments."""
    allowed = np.zeros((event_count, 128), dtype=bool)
    ornamented = expected.take(expected.ornament > 0)
    onsets = np.maximum.accumulate(expected.onset_quarter)
    lasts = (
        np.searchsorted(onsets, ornamented.onset_quarter + ornamented.duration_quarter - 1e-6) - 1
    )
    for event, last, pitch, kind in zip(
        ornamented.event,
        expected.event[lasts],
        ornamented.pitch & 127,
        ornamented.ornament,
        strict=True,
    ):
        if kind == TREMOLO:
            allowed[event + 1 : last + 2, pitch] = True
        else:  # It may begin ahead of the beat.
            allowed[event : last + 2, max(pitch - 2, 0) : pitch + 3] = True
    return allowed
