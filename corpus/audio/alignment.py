"""Audio-to-score alignment: a recording's onsets, matched in order to a score's chords."""

import numpy as np
from numpy.typing import NDArray

from corpus.audio.onsets import PARTIALS, AudioOnsets
from corpus.audio.spectrum import PITCHES
from corpus.beats.clusters import normalize_rows
from corpus.beats.labels import interpolate_score_beats
from corpus.errors import FormatError
from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Floats, Ints
from corpus.music.metre import Beats
from corpus.music.repeats import compute_full_path
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes, unfold
from corpus.runtime.jit import compiled

MAX_PAIRS = 1_200_000_000  # Onsets times chords; each pair takes a byte.
MIN_FIT = 0.45  # Mean correlation: about 0.6 or more with the correct score, under 0.35 otherwise.
_ONSETS_PER_BLOCK = 256
_NEUTRAL_CORRELATION = 0.2  # A match with a lower correlation has a negative score.
_OMISSION_COST, _JUMP_COST, _LATE_START_COST = 0.1, 0.5, 2.0
_EXTRA, _MATCH, _OMIT, _JUMP = range(4)


def align_audio_beats(onsets: AudioOnsets, score: Score) -> tuple[Beats, float]:
    """Return the score's beats in the recording, whichever repeats it takes, and the fit."""
    path = compute_full_path(score.measures)
    notes = unfold(score, path)
    notes = notes.take(~score.notes.is_grace[notes.written_index])
    ticks, first, chord = np.unique(notes.onset_tick, return_index=True, return_inverse=True)
    if len(ticks) * len(onsets.frame) > MAX_PAIRS:
        raise FormatError("the recording and the score are too long to align. Split them.")
    if min(len(ticks), len(onsets.frame)) < 2:
        raise FormatError("the recording or the score has too few notes to align.")
    path_index = notes.path_index[first]
    observed = _standardize_rows(onsets.rise)
    expected = _standardize_rows(_build_templates(chord, score.notes.pitch[notes.written_index]))
    weight = np.minimum(onsets.strength * 2, 1) ** 0.5
    jump_from, skipped_from = _find_repeat_jumps(path, path_index)
    total, moves = (
        np.full(len(ticks) + 1, -_LATE_START_COST),
        np.empty((len(observed) + 1, len(ticks) + 1), np.int8),
    )
    total[0] = 0
    # A first row that matches nothing lets a jump come before the first onset.
    _advance(total, np.full((1, len(ticks)), -np.inf), jump_from, moves[:1])
    for start in range(0, len(observed), _ONSETS_PER_BLOCK):
        rows = slice(start, start + _ONSETS_PER_BLOCK)
        gains = (observed[rows] @ expected.T - _NEUTRAL_CORRELATION) * weight[rows, None]
        _advance(total, gains, jump_from, moves[1:][rows])
    onset_index, matched, jumped_to = _trace(moves, int(total.argmax()), jump_from)
    fit = np.zeros(len(observed))
    fit[onset_index] = (observed[onset_index] * expected[matched]).sum(axis=1)
    mean_fit = float(np.average(fit, weights=onsets.strength))
    if len(onset_index) < 2 or mean_fit < MIN_FIT:
        raise FormatError(
            "the recording doesn't follow this score. Check that it is the same piece, in the "
            "same key and tuned near A = 440 Hz."
        )
    is_played = np.ones(len(path), dtype=bool)
    for state in jumped_to:
        is_played[slice(*skipped_from[state])] = False
    lengths = compute_measure_passes(score.measures, np.append(path, 0)).onset_tick
    dropped = np.cumsum(np.diff(lengths) * ~is_played)[path_index[matched]]
    quarters = (ticks[matched] - dropped) / score.ticks_per_quarter
    return interpolate_score_beats(
        score, path[is_played], quarters, onsets.time_sec[onset_index]
    ), mean_fit


def _build_templates(chord: Ints, pitch: Ints) -> Floats:
    templates = np.zeros((chord.max() + 1, len(PITCHES)))
    for semitones, amplitude_ratio in ((0, 1.0), *PARTIALS):
        band = pitch + semitones - PITCHES[0]
        inside = (band >= 0) & (band < len(PITCHES))
        np.add.at(templates, (chord[inside], band[inside]), amplitude_ratio**2)
    return np.sqrt(templates)


def _standardize_rows(rows: Floats) -> Float32Array:
    return normalize_rows(rows - rows.mean(axis=1, keepdims=True)).astype(np.float32)


def _find_repeat_jumps(path: Ints, path_index: Ints) -> tuple[Ints, dict[int, tuple[int, int]]]:
    """Return the source state of the jump to each state, and the path range that it skips.

    State n follows n chords. Omitting a repeat jumps from a measure's earlier pass to its later
    one.
    """
    sources, skipped = np.full(len(path_index) + 1, -1), {}
    for later in (np.flatnonzero(np.diff(path) <= 0) + 1).tolist():
        for earlier in np.flatnonzero(path[:later] == path[later])[-1:].tolist():
            source, target = np.searchsorted(path_index, [earlier, later]).tolist()
            if source < target:
                sources[target], skipped[target] = source, (earlier, later)
    return sources, skipped


@compiled
def _advance(total: Floats, gains: Floats, jump_from: Ints, moves: NDArray[np.int8]) -> None:
    """Compute Needleman-Wunsch rows in place. Extra onsets are free, and any start is allowed."""
    for row in range(len(gains)):
        diagonal, moves[row, 0] = total[0], _EXTRA
        for state in range(1, len(total)):
            best, move = total[state], _EXTRA
            if diagonal + gains[row, state - 1] > best:
                best, move = diagonal + gains[row, state - 1], _MATCH
            if total[state - 1] - _OMISSION_COST > best:
                best, move = total[state - 1] - _OMISSION_COST, _OMIT
            if jump_from[state] >= 0 and total[jump_from[state]] - _JUMP_COST > best:
                best, move = total[jump_from[state]] - _JUMP_COST, _JUMP
            diagonal, total[state], moves[row, state] = total[state], best, move


def _trace(moves: NDArray[np.int8], state: int, jump_from: Ints) -> tuple[Ints, Ints, list[int]]:
    """Return the matched onsets, their chords, and the target states of the jumps taken."""
    row, pairs, jumped_to = len(moves) - 1, [], []
    while row >= 0:
        move = moves[row, state]
        if move == _JUMP:
            jumped_to.append(state)
            state = int(jump_from[state])
            continue
        if move == _MATCH:
            pairs.append((row - 1, state - 1))
        row -= int(move != _OMIT)
        state -= int(move != _EXTRA)
    onset_index, chord = np.array(pairs[::-1], dtype=np.int64).reshape(-1, 2).T
    return onset_index, chord, jumped_to
