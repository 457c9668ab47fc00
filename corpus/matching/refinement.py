"""From the initial match of one continuous passage to the probability of each candidate pair.

Each round estimates the expected times from the previous round's matches, and scores the pairs
again: first by timing alone, and then by gradient-boosted trees.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corpus.matching.expected_notes import TREMOLO, ExpectedNotes
from corpus.matching.pair_features import (
    MatchState,
    compute_moving_mean,
    compute_pair_features,
    compute_relative_loudness,
)
from corpus.matching.pairs import (
    NotePairs,
    compute_ordered_probabilities,
    expand_ranges,
    find_nearby_pairs,
    merge_pairs,
    select_best_pairs,
)
from corpus.matching.timing import ExpectedTiming, estimate_timing
from corpus.ml.activations import sigmoid
from corpus.ml.tree_ensemble import EARLY_EXIT_LOG_ODDS, TreeEnsemble
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.performance import PlayedNotes

_WINDOW_SEC, _WIDE_WINDOW_SEC = 1.0, 4.0
_WRONG_KEY_SEC, _ORNAMENT_SEC = 0.12, 0.5
_MAX_EXTRAS_PER_SIDE = 12
_NEW_PAIR_LOG_ODDS = -8.0
_DECIDED_LOG_ODDS = 6.0  # No later round reverses a pair beyond these log odds.
_OBVIOUS_MARGIN, _OBVIOUS_TIMING_LOG_ODDS, _PLAIN_RADIUS = 0.01, 5.5, 3
_OMISSION_RADIUS = 100


@dataclass(frozen=True, eq=False)
class MatchPassage:
    """The expected and played notes of one segment, which has no jump."""

    expected_notes: ExpectedNotes
    played: PlayedNotes
    initial_note_index: Ints  # For each expected note, or -1.
    is_expected_fixed: Bools  # Its initial match, or its lack of one, is final.
    is_played_fixed: Bools


def refine_matches(
    passage: MatchPassage, ensembles: Sequence[TreeEnsemble]
) -> tuple[NotePairs, Floats]:
    """Return the candidate pairs and their probabilities. `ensembles` has one for each round."""
    state = initialize_state(passage)
    log_odds = _classify_undecided(state, ensembles[0], _find_obvious_pairs(state))
    for ensemble in ensembles[1:]:
        state = update_state(passage, state, log_odds)
        is_clear = np.abs(state.log_odds) > _DECIDED_LOG_ODDS
        is_clear &= state.log_odds != _NEW_PAIR_LOG_ODDS
        log_odds = _classify_undecided(state, ensemble, np.where(is_clear, state.log_odds, np.nan))
    return state.pairs, sigmoid(log_odds)


def _classify_undecided(state: MatchState, ensemble: TreeEnsemble, log_odds: Floats) -> Floats:
    """Fill in the `log_odds` that are NaN, and return them."""
    rows = np.flatnonzero(np.isnan(log_odds))
    if len(rows):
        log_odds[rows] = ensemble.predict_log_odds(compute_pair_features(state, rows))
    return log_odds


def _find_obvious_pairs(state: MatchState) -> Floats:
    """Return log odds for well-timed matches in clean passages, and for their competing pairs.

    All other pairs get NaN.
    """
    expected, index, note = state.expected_notes, state.pairs.expected, state.pairs.note
    is_optional = expected.is_optional
    is_special = is_optional | (expected.ornament > 0) | (state.played_index < 0)
    is_extra = state.expected_index < 0
    is_match = (state.played_index[index] == note) & (state.probabilities > 1 - _OBVIOUS_MARGIN)
    is_match &= state.log_odds > _OBVIOUS_TIMING_LOG_ODDS
    is_match &= compute_moving_mean(is_special, _PLAIN_RADIUS)[index] == 0
    is_match &= compute_moving_mean(is_extra, _PLAIN_RADIUS)[note] == 0
    # Omissions may end a long stretch of repeated notes that are all matched one note late.
    is_omitted = (state.played_index < 0) & ~is_optional
    is_match &= compute_moving_mean(is_omitted, _OMISSION_RADIUS)[index] == 0
    is_expected_decided, is_note_decided = np.zeros_like(is_special), np.zeros_like(is_extra)
    is_expected_decided[index[is_match]] = is_note_decided[note[is_match]] = True
    is_competing = is_expected_decided[index] | is_note_decided[note]
    is_competing &= state.probabilities < _OBVIOUS_MARGIN
    is_competing &= (state.played_index[index] >= 0) & ~is_extra[note]
    return np.select([is_match, is_competing], [EARLY_EXIT_LOG_ODDS, -EARLY_EXIT_LOG_ODDS], np.nan)


def initialize_state(passage: MatchPassage) -> MatchState:
    """Return the state after scoring the initial match's candidates by timing and loudness."""
    played, played_index = passage.played, passage.initial_note_index
    timing = estimate_timing(passage.expected_notes, _get_onsets(played, played_index))
    pairs = _drop_fixed_pairs(passage, _find_same_pitch_pairs(passage, played_index, timing))
    error_sec = played.onset_sec[pairs.note] - timing.onset_sec[pairs.expected]
    neighbours = timing.all_voices
    gap_sec = np.nan_to_num(np.abs(neighbours.after - neighbours.before), nan=1.0).clip(max=3)
    error = error_sec / (0.04 + 0.05 * gap_sec[pairs.expected])
    log_odds = 6 - 1.5 * np.log1p(error**2) + 2 * (played_index[pairs.expected] == pairs.note)
    log_odds -= 8 * (0.6 - compute_relative_loudness(played)[pairs.note]).clip(min=0)
    probabilities = compute_ordered_probabilities(pairs, log_odds, played.pitch)
    return _build_state(passage, pairs, log_odds, probabilities)


def update_state(passage: MatchPassage, state: MatchState, log_odds: Floats) -> MatchState:
    """Return the state after a round that gave `log_odds` to the pairs of `state`."""
    pairs, pitch = state.pairs, passage.played.pitch
    probabilities = sigmoid(log_odds)
    is_same = passage.expected_notes.pitch[pairs.expected] == pitch[pairs.note]
    probabilities[is_same] = compute_ordered_probabilities(
        pairs.take(is_same), log_odds[is_same], pitch
    )
    return _build_state(passage, pairs, log_odds, probabilities)


def _build_state(
    passage: MatchPassage, scored: NotePairs, log_odds: Floats, probabilities: Floats
) -> MatchState:
    """Accept the likely pairs as matches, and list the candidate pairs around them."""
    expected, played = passage.expected_notes, passage.played
    selected = scored.take(select_best_pairs(scored, probabilities, 0.5))
    played_index = np.where(passage.is_expected_fixed, passage.initial_note_index, -1)
    played_index[selected.expected] = selected.note
    expected_index = np.full(len(played), -1)
    expected_index[played_index[played_index >= 0]] = np.flatnonzero(played_index >= 0)
    onset_sec = _get_onsets(played, played_index)
    timing = estimate_timing(expected, onset_sec)
    pairs = merge_pairs(
        scored.take(probabilities > 0.01),
        _find_same_pitch_pairs(passage, played_index, timing),
        _find_other_pitch_pairs(passage, played_index, expected_index, timing),
    )
    pairs = _drop_fixed_pairs(passage, pairs)
    previous_index = np.searchsorted(scored.keys, pairs.keys)
    previous_index[np.append(scored.keys, -1)[previous_index] != pairs.keys] = -1
    log_odds = np.append(log_odds, _NEW_PAIR_LOG_ODDS)[previous_index]
    probabilities = np.append(probabilities, 0)[previous_index]
    return MatchState(
        expected,
        played,
        played_index,
        expected_index,
        onset_sec,
        timing,
        pairs,
        log_odds,
        probabilities,
    )


def _get_onsets(played: PlayedNotes, played_index: Ints) -> Floats:
    return np.append(played.onset_sec, np.nan)[played_index]


def _drop_fixed_pairs(passage: MatchPassage, pairs: NotePairs) -> NotePairs:
    return pairs.take(
        ~passage.is_expected_fixed[pairs.expected] & ~passage.is_played_fixed[pairs.note]
    )


def _find_same_pitch_pairs(
    passage: MatchPassage, played_index: Ints, timing: ExpectedTiming
) -> NotePairs:
    expected = passage.expected_notes
    is_loose = (played_index < 0) | (expected.grace_order > 0) | (expected.ornament > 0)
    window_sec = np.where(is_loose, _WIDE_WINDOW_SEC, _WINDOW_SEC)
    nearby = find_nearby_pairs(
        expected.pitch, timing.onset_sec, window_sec, passage.played, 2 + is_loose
    )
    matched = np.flatnonzero(played_index >= 0)
    return merge_pairs(NotePairs(matched, played_index[matched]), nearby)


def _find_other_pitch_pairs(
    passage: MatchPassage, played_index: Ints, expected_index: Ints, timing: ExpectedTiming
) -> NotePairs:
    """Pair extra notes with omitted notes as wrong pitches, and with ornaments as their start."""
    expected, played = passage.expected_notes, passage.played
    is_ornamented = (expected.ornament > 0) & (expected.ornament != TREMOLO)
    unmatched = np.flatnonzero((played_index < 0) | is_ornamented)
    extras = np.flatnonzero(expected_index < 0)
    expected_sec, extra_sec = timing.onset_sec[unmatched], played.onset_sec[extras]
    window_sec = np.where(is_ornamented[unmatched], _ORNAMENT_SEC, _WRONG_KEY_SEC)
    middle = np.searchsorted(extra_sec, expected_sec)
    bounds = np.searchsorted(extra_sec, [expected_sec - window_sec, expected_sec + window_sec])
    first, stop = bounds.clip(middle - _MAX_EXTRAS_PER_SIDE, middle + _MAX_EXTRAS_PER_SIDE)
    range_index, extra_index = expand_ranges(first, stop)
    pairs = NotePairs(unmatched[range_index], extras[extra_index])
    interval = np.abs(played.pitch[pairs.note] - expected.pitch[pairs.expected])
    return pairs.take(interval <= np.where(played_index[pairs.expected] < 0, 24, 2))
