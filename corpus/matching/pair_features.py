"""The features of a candidate pair, for the gradient-boosted classifiers.

The pretrained classifiers read the features by position, so their order must not change.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from corpus.matching.expected_notes import ExpectedNotes
from corpus.matching.pairs import NotePairs, compute_ordered_probabilities, sort_by_pitch
from corpus.matching.timing import ExpectedTiming, find_neighbour_onsets
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.performance import PlayedNotes
from corpus.runtime.jit import compiled

UNKNOWN = 99.0
_WINDOW = 6  # Played notes on either side.
_NOTATION_FIELDS = (
    *("grace_order", "ornament", "hand", "is_hidden", "is_cue"),
    *("is_spread", "is_half_tied", "voice_count"),
)
_NamedFeature = tuple[str, NDArray[np.generic]]


@dataclass(frozen=True, eq=False)
class MatchState:
    """The matches of a passage after one round, and the candidate pairs of the next."""

    expected_notes: ExpectedNotes
    played: PlayedNotes
    played_index: Ints  # Each expected note's match, or -1.
    expected_index: Ints
    onset_sec: Floats  # Of each expected note's match, or NaN.
    timing: ExpectedTiming
    pairs: NotePairs
    log_odds: Floats
    probabilities: Floats


def compute_pair_features(
    state: MatchState, rows: Ints | slice = slice(None)
) -> NDArray[np.float32]:
    """Return a matrix of features for the pairs of `state` at `rows`."""
    table = np.array([values for _, values in iter_pair_features(state, rows)], dtype=np.float32)
    table[~np.isfinite(table)] = UNKNOWN
    return np.ascontiguousarray(table.T)


def iter_pair_features(state: MatchState, rows: Ints | slice) -> Iterator[_NamedFeature]:
    """Yield each feature's name and its values for the pairs at `rows`."""
    selected = replace(
        state,
        pairs=state.pairs.take(np.arange(len(state.pairs))[rows]),
        log_odds=state.log_odds[rows],
        probabilities=state.probabilities[rows],
    )
    with np.errstate(all="ignore"):
        for group in (_iter_notation_features, _iter_timing_features, _iter_touch_features):
            yield from group(selected)
        yield from _iter_competition_features(state, rows)
        for group in (_iter_same_pitch_features, _iter_context_features, _iter_chord_features):
            yield from group(selected)
        yield "counted", _count_in_order(state)[rows]


def _iter_notation_features(state: MatchState) -> Iterator[_NamedFeature]:
    expected, index = state.expected_notes, state.pairs.expected
    for name in _NOTATION_FIELDS:
        yield name, getattr(expected, name)[index]
    interval = state.played.pitch[state.pairs.note] - expected.pitch[index]
    yield "interval", interval
    yield "interval_size", np.abs(interval)
    event = expected.event - expected.event[0]
    size = np.bincount(event)
    is_matched = state.played_index >= 0
    yield "chord_size", size[event][index]
    yield "chord_missing", (np.bincount(event, ~is_matched)[event] - ~is_matched)[index]
    yield "notes_above", (np.cumsum(size)[event] - np.arange(len(event)) - 1)[index]
    yield "missing_nearby", compute_moving_mean(~is_matched, 8)[index]
    yield "missing_widely", compute_moving_mean(~is_matched & ~expected.is_hidden, 400)[index]
    yield "graces_nearby", compute_moving_mean(expected.grace_order > 0, 4)[index]
    yield "hidden_nearby", compute_moving_mean(expected.is_hidden, 4)[index]
    in_voice = np.argsort(expected.voice, kind="stable")
    for side, other in _iter_adjacent(in_voice, expected.voice):
        other = other[index]
        yield f"ornament_{side}", _take(expected.ornament, other)
        yield f"grace_{side}", _take(expected.grace_order, other)
        yield f"step_{side}", _take(expected.pitch, other) - state.played.pitch[state.pairs.note]


def _iter_timing_features(state: MatchState) -> Iterator[_NamedFeature]:
    expected, timing, index = state.expected_notes, state.timing, state.pairs.expected
    now = state.played.onset_sec[state.pairs.note]
    voice = find_neighbour_onsets(
        expected, state.onset_sec, np.ones(len(expected), bool), expected.voice
    )
    error = now - timing.onset_sec[index]
    yield "late", error
    yield "off", np.abs(error)
    yield (
        "off_nearby",
        compute_moving_mean(np.nan_to_num(np.abs(state.onset_sec - timing.onset_sec)), 12)[index],
    )
    for name, line in (("both", timing.all_voices), ("hand", timing.hand), ("voice", voice)):
        before, after = line.before[index], line.after[index]
        yield f"{name}_chord", now - line.chord[index]
        yield f"{name}_before", now - before
        yield f"{name}_after", after - now
        yield f"{name}_between", now - line.between[index]
        yield f"{name}_relative", (now - line.between[index]) / (np.abs(after - before) + 0.02)
        yield f"{name}_wide", now - line.wide[index]
    yield "chord_heard", timing.all_voices.chord_count[index]
    yield "hand_chord_heard", timing.hand.chord_count[index]
    chord_onsets = [
        _take(state.onset_sec, _shift_in_group(expected.event, shift))[index]
        for shift in (-2, -1, 1, 2)
    ]
    yield "nearest_in_chord", np.fmin.reduce(np.abs(now - np.array(chord_onsets)))
    yield "after_note_below", now - chord_onsets[1]
    yield "before_note_above", chord_onsets[2] - now


def _iter_touch_features(state: MatchState) -> Iterator[_NamedFeature]:
    played, timing, index, note = (
        state.played,
        state.timing,
        state.pairs.expected,
        state.pairs.note,
    )
    held_sec = (played.offset_sec - played.onset_sec)[note]
    written_sec = (timing.end_sec - timing.onset_sec)[index]
    yield "held", held_sec
    yield "written", written_sec
    yield "held_ratio", held_sec / (np.abs(written_sec) + 0.02)
    yield "released_late", played.offset_sec[note] - timing.end_sec[index]
    yield "loudness", compute_relative_loudness(played)[note]


def _iter_competition_features(state: MatchState, rows: Ints | slice) -> Iterator[_NamedFeature]:
    """Compare each pair with the strongest other pair of its expected and of its played note."""
    pairs, played, expected = state.pairs, state.played, state.expected_notes
    index, note = pairs.expected[rows], pairs.note[rows]
    log_odds, probabilities = state.log_odds[rows], state.probabilities[rows]
    now, expected_sec = played.onset_sec[note], state.timing.onset_sec
    yield "log_odds", log_odds
    yield "ordered_log_odds", np.log((probabilities + 1e-6) / (1 + 1e-6 - probabilities))
    for name, key in (("expected", pairs.expected), ("played", pairs.note)):
        yield f"{name}_taken", np.bincount(key, state.probabilities)[key[rows]] - probabilities
        other = _find_strongest_other(key, state.log_odds)[rows]
        other_expected = np.where(other < 0, -1, pairs.expected[other])
        other_note = np.where(other < 0, -1, pairs.note[other])
        other_sec = _take(played.onset_sec, other_note)
        yield f"{name}_lead", log_odds - _take(state.log_odds, other)
        yield (
            f"{name}_nearer",
            np.abs(other_sec - expected_sec[other_expected]) - np.abs(now - expected_sec[index]),
        )
        if name == "expected":
            held_sec, loudness = (
                played.offset_sec - played.onset_sec,
                compute_relative_loudness(played),
            )
            yield "other_later", other_sec - now
            yield "other_louder", _take(loudness, other_note) - loudness[note]
            yield "other_longer", _take(held_sec, other_note) / (held_sec[note] + 0.01)
            yield "other_higher", _take(played.pitch, other_note) - played.pitch[note]
        else:
            yield "other_events_on", _take(expected.event, other_expected) - expected.event[index]
            yield "other_ornament", _take(expected.ornament, other_expected)


def _iter_same_pitch_features(state: MatchState) -> Iterator[_NamedFeature]:
    expected, played, pairs = state.expected_notes, state.played, state.pairs
    now = played.onset_sec[pairs.note]
    for side, other in _iter_adjacent(sort_by_pitch(expected.pitch), expected.pitch):
        other = other[pairs.expected]
        yield f"key_due_{side}", _take(state.timing.onset_sec, other) - now
        yield f"key_matched_{side}", _take(state.onset_sec, other) - now
    for side, other in _iter_adjacent(sort_by_pitch(played.pitch), played.pitch):
        other = other[pairs.note]
        yield f"key_struck_{side}", _take(played.onset_sec, other) - now
        yield f"key_extra_{side}", _take(state.expected_index < 0, other)


def _iter_context_features(state: MatchState) -> Iterator[_NamedFeature]:
    expected, played, pairs = state.expected_notes, state.played, state.pairs
    note, count = pairs.note, len(played)
    is_extra = state.expected_index < 0
    yield "extra_nearby", compute_moving_mean(is_extra, 6)[note]
    yield "extra_widely", compute_moving_mean(is_extra, 400)[note]
    now, pitch = played.onset_sec[note], played.pitch[note]
    event = _take(expected.event, state.expected_index)
    for side, sign in (("before", -1), ("after", 1)):
        others = note + sign * np.arange(1, 6)[:, None]
        others[others >= count] = -1
        others = others.clip(min=-1)
        interval = np.abs(played.pitch[others] - pitch)
        matched = _select_first(others, ~is_extra[others])
        neighbour = _select_first(others, (interval > 0) & (interval <= 2))
        yield f"gap_{side}", _take(played.onset_sec, others[0]) - now
        yield f"event_{side}", _take(event, matched) - expected.event[pairs.expected]
        yield f"matched_gap_{side}", _take(played.onset_sec, matched) - now
        yield f"neighbour_gap_{side}", _take(played.onset_sec, neighbour) - now
        yield f"neighbour_extra_{side}", _take(is_extra, neighbour)
        yield f"neighbour_step_{side}", _take(played.pitch, neighbour) - pitch


def _iter_chord_features(state: MatchState) -> Iterator[_NamedFeature]:
    """Describe the notes struck with a played note, and those around it on neighbouring keys."""
    expected, played, pairs = state.expected_notes, state.played, state.pairs
    event, pitch = expected.event[pairs.expected], expected.pitch[pairs.expected]
    now = played.onset_sec[pairs.note]
    events = np.pad(
        np.where(state.expected_index < 0, -1, expected.event[state.expected_index]), _WINDOW
    )
    pitches = np.pad(played.pitch, _WINDOW, constant_values=-99)
    onsets = np.pad(played.onset_sec, _WINDOW, constant_values=np.inf)
    same_chord_count, other_chord_count, extra_count = np.zeros((3, len(pairs)), np.int64)
    for side, sign in (("before", -1), ("after", 1)):
        others = pairs.note + _WINDOW + sign * np.arange(1, _WINDOW + 1)[:, None]
        gap_sec, other_event = np.abs(onsets[others] - now), events[others]
        is_near, is_together = np.abs(pitches[others] - pitch) <= 2, gap_sec < 0.04
        nearest = _select_first(others, is_near)
        extras = (is_near & (other_event < 0) & (gap_sec < 0.6)).sum(axis=0)
        same_chord_count += (is_together & (other_event == event)).sum(axis=0)
        other_chord_count += (is_together & (other_event != event) & (other_event >= 0)).sum(axis=0)
        extra_count += (is_together & (other_event < 0)).sum(axis=0)
        yield f"figure_gap_{side}", _take(onsets, nearest) - now
        yield f"figure_event_{side}", _take(np.where(events < 0, np.nan, events), nearest) - event
        yield f"figure_step_{side}", _take(pitches, nearest) - pitch
        yield f"figure_extras_{side}", extras
    yield "with_own_chord", same_chord_count
    yield "with_other_chords", other_chord_count
    yield "with_extras", extra_count


def _count_in_order(state: MatchState) -> Floats:
    """Return probabilities that match as many notes as order allows, with a weak timing term."""
    pairs, played = state.pairs, state.played
    is_same = state.expected_notes.pitch[pairs.expected] == played.pitch[pairs.note]
    same = pairs.take(is_same)
    error_sec = np.abs(played.onset_sec[same.note] - state.timing.onset_sec[same.expected])
    probabilities = np.full(len(pairs), np.nan)
    probabilities[is_same] = compute_ordered_probabilities(
        same, 10 - 8 * error_sec**0.75, played.pitch
    )
    return probabilities


def compute_relative_loudness(played: PlayedNotes) -> Floats:
    """Return each velocity over those around it. It is 1 where velocities are unknown."""
    return (played.velocity + 1) / (compute_moving_mean(played.velocity, 10) + 1)


def _take(values: NDArray[np.generic], index: Ints) -> Floats:
    """Return `values[index]`, with NaN for the index -1."""
    return np.where(index < 0, np.nan, values[index])


def _select_first(indices: Ints, is_eligible: Bools) -> Ints:
    """Return the first eligible index of each column, or -1."""
    first = indices[is_eligible.argmax(axis=0), np.arange(indices.shape[1])]
    return np.where(is_eligible.any(axis=0), first, -1)


def compute_moving_mean(values: NDArray[np.generic], radius: int) -> Floats:
    """Return the mean of each value and the `radius` values on either side."""
    return _compute_moving_mean(values.astype(np.float64), radius)


@compiled
def _compute_moving_mean(values: Floats, radius: int) -> Floats:
    sums, means = np.zeros(len(values) + 1), np.empty(len(values))
    for index in range(len(values)):
        sums[index + 1] = sums[index] + values[index]
    for index in range(len(values)):
        first, stop = max(index - radius, 0), min(index + radius + 1, len(values))
        means[index] = (sums[stop] - sums[first]) / (stop - first)
    return means


def _shift_in_group(group: Ints, shift: int) -> Ints:
    """Return each index plus `shift`, or -1 where that is outside its group."""
    index = np.arange(len(group)) + shift
    inside = index.clip(0, len(group) - 1)
    return np.where((index == inside) & (group[inside] == group), index, -1)


def _iter_adjacent(order: Ints, group: Ints) -> Iterator[tuple[str, Ints]]:
    """Yield each item's predecessor and successor in its group, which `order` keeps together."""
    for side, shift in (("before", -1), ("after", 1)):
        other = np.empty_like(order)
        other[order] = np.append(order, -1)[_shift_in_group(group[order], shift)]
        yield side, other


@compiled
def _find_strongest_other(group: Ints, strength: Floats) -> Ints:
    """Return for each item the strongest other one in its group, or -1."""
    size = group.max() + 1 if len(group) else 0
    first, second = np.full(size, -1), np.full(size, -1)
    for item in range(len(group)):
        key = group[item]
        if first[key] < 0 or strength[item] > strength[first[key]]:
            first[key], second[key] = item, first[key]
        elif second[key] < 0 or strength[item] > strength[second[key]]:
            second[key] = item
    other = np.empty_like(group)
    for item in range(len(group)):
        other[item] = second[group[item]] if first[group[item]] == item else first[group[item]]
    return other
