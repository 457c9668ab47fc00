"""Decoding of beats and bars from the network's outputs, by dynamic programming."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from corpus.beats.clusters import find_nearest, is_near
from corpus.beats.features import (
    BAR_LENGTH_OUTPUTS,
    BAR_LENGTHS,
    BEAT_OUTPUT,
    COMPOUND_OUTPUT,
    DOWNBEAT_OUTPUT,
    LOG_PERIOD_CLASSES,
    PERIOD_OUTPUTS,
    PHASE_COUNT,
    PHASE_OUTPUTS,
    TYPICAL_PERIOD_SEC,
    convert_to_periods,
)
from corpus.ml.activations import softmax
from corpus.ml.conv_network import Float32Array
from corpus.ml.viterbi import decode_viterbi
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.metre import Beats, Metre
from corpus.runtime.jit import compiled

MIN_PERIOD_SEC, MAX_PERIOD_SEC = 0.12, 5.0  # Of a guide.
_PERIOD_COUNT = 64
# These, the steps and the times in `_search_beats` are in units of the guide period.
_LOG_PERIODS = np.linspace(np.log(1 / 4), np.log(6), _PERIOD_COUNT)
_MAX_STEP, _MAX_BEATS_PER_STEP = 5.0, 4
_EDGE_PERIODS = 3.0
_MIN_REWARD = -3.5
_UNREACHABLE = -1e30

_FIXED_RADIUS = 0.4  # In periods.
_GUIDE_BEATS = 25
_NO_BEATS = np.zeros(0)
_CLASSES = LOG_PERIOD_CLASSES - np.log(TYPICAL_PERIOD_SEC)
_TO_PERIODS = np.array([np.interp(_LOG_PERIODS, _CLASSES, row) for row in np.eye(len(_CLASSES))])
# Weights of the decoder's objective, tuned on works that were held out from training.
_BEAT_BIAS, _PHASE_WEIGHT, _SILENCE_COST = 1.0, 0.1, 1.5
_PERIOD_WEIGHT = 0.4  # Per guide period.
_CHANGE_WEIGHT, _CHANGE_SCALE = 0.6, 0.2

_DOWNBEAT_BIAS = 0.5
_SILENT_BEAT_LOGIT = -2.0
_ODD_BAR_COST, _HINTED_ODD_BAR_COST = 5.0, 6.0
_BAR_LENGTH_WEIGHT = 0.03
_FORBIDDEN = -1e6


@compiled
def _search_beats(
    time: Floats,
    reward: Floats,
    is_fixed: Bools,
    period_gain: Floats,
    phase_gain: Floats,
    change_cost: Floats,
    silence_cost: float,
) -> tuple[Ints, Ints]:
    """Return the candidates that are beats, last first, and the beat count that leads to each.

    A state is a candidate and the period that led to it. `period_gain` is cumulative over the
    candidates, `phase_gain` scores each phase at which one may lie between two beats, and
    `change_cost` is the cost of going from one period to another.
    """
    count, phases, log_step = len(time), phase_gain.shape[1], _LOG_PERIODS[1] - _LOG_PERIODS[0]
    total = np.full((count, _PERIOD_COUNT), _UNREACHABLE)
    backpointers = np.full((count, _PERIOD_COUNT, 3), -1, np.int32)
    outgoing, previous = np.empty(_PERIOD_COUNT), np.empty(_PERIOD_COUNT, np.int32)
    may_start, last_fixed, max_change_cost = True, 0, change_cost.max()
    for i in range(count):
        if may_start and time[i] - time[0] < _EDGE_PERIODS:
            for p in range(_PERIOD_COUNT):
                if reward[i] + period_gain[i, p] > total[i, p]:
                    total[i, p], backpointers[i, p, 0] = reward[i] + period_gain[i, p], -1
        if is_fixed[i]:
            may_start, last_fixed = False, i
        outgoing[:], prune_below = (
            _UNREACHABLE,
            max(total[i].max() - max_change_cost, _UNREACHABLE / 2),
        )
        if prune_below == _UNREACHABLE / 2:
            continue
        for q in range(_PERIOD_COUNT):
            if total[i, q] >= prune_below:
                for p in range(_PERIOD_COUNT):
                    if total[i, q] - change_cost[q, p] > outgoing[p]:
                        outgoing[p], previous[p] = total[i, q] - change_cost[q, p], q
        has_successor = False
        for j in range(i + 1, count):
            span = time[j] - time[i]
            if span > _MAX_STEP and has_successor:
                break
            # Skip improbable candidates, unless no other successor is in range.
            if reward[j] < _MIN_REWARD and not is_fixed[j] and (has_successor or span < 1):
                continue
            has_successor = has_successor or span > 1
            # A silence is filled with beats at about the guide period.
            min_beats = max(1, int(span) - _MAX_BEATS_PER_STEP) if span > 3 * _MAX_STEP else 1
            max_beats = max(
                min(_MAX_BEATS_PER_STEP, int(2 * span) + 1), int(time[j] - time[j - 1]) + 2
            )
            for beats in range(min_beats, max_beats + 1):
                p = round((np.log(span / beats) - _LOG_PERIODS[0]) / log_step)
                if p >= _PERIOD_COUNT or (p < 0 and not (beats == 1 and is_fixed[j])):
                    continue
                p = max(p, 0)
                gain = period_gain[j, p] - period_gain[i, p] + reward[j]
                value = outgoing[p] + gain - silence_cost * np.sqrt(beats - 1)
                for k in range(i + 1, j):
                    phase = int((time[k] - time[i]) / span * beats * phases + 0.5) % phases
                    value += phase_gain[k, phase]
                if value > total[j, p]:
                    total[j, p] = value
                    backpointers[j, p, 0], backpointers[j, p, 1], backpointers[j, p, 2] = (
                        i,
                        previous[p],
                        beats,
                    )
            if is_fixed[j]:
                break
    best, index, period = _UNREACHABLE, 0, 0
    for i in range(last_fixed, count):
        if time[-1] - time[i] < _EDGE_PERIODS:
            for p in range(_PERIOD_COUNT):
                if total[i, p] + period_gain[-1, p] - period_gain[i, p] > best:
                    best, index, period = total[i, p] + period_gain[-1, p] - period_gain[i, p], i, p
    selected, steps, length = np.empty(count, np.int64), np.empty(count, np.int64), 0
    while index >= 0:
        selected[length], steps[length] = index, backpointers[index, period, 2]
        index, period = backpointers[index, period, 0], backpointers[index, period, 1]
        length += 1
    return selected[:length], steps[:length]


def decode_beats(
    onsets_sec: Floats, guide_sec: Floats, logits: Float32Array, fixed_sec: Floats = _NO_BEATS
) -> Floats:
    """Return the beat times that best fit `logits`, which were computed with `guide_sec`."""
    # A fixed beat replaces the candidates near it.
    is_free = ~is_near(onsets_sec, fixed_sec, _FIXED_RADIUS * guide_sec)
    time_sec = np.union1d(onsets_sec[is_free], fixed_sec)
    rows = find_nearest(onsets_sec, time_sec)
    time, logits = convert_to_periods(time_sec, guide_sec[rows]), logits[rows]
    periods = np.log(softmax(logits[:, PERIOD_OUTPUTS]) + 1e-3)
    periods = (periods - periods.max(axis=1, keepdims=True)) @ _TO_PERIODS
    periods = np.roll(periods, 1, axis=0) * np.diff(time, prepend=time[0])[:, None]
    phases = np.log(PHASE_COUNT * softmax(logits[:, PHASE_OUTPUTS]) + 0.02).astype(float)
    change = (_LOG_PERIODS[:, None] - _LOG_PERIODS) / _CHANGE_SCALE
    selected, steps = _search_beats(
        time,
        logits[:, BEAT_OUTPUT].astype(float) + _BEAT_BIAS,
        np.isin(time_sec, fixed_sec),
        _PERIOD_WEIGHT * np.cumsum(periods, axis=0),
        _PHASE_WEIGHT * phases,
        _CHANGE_WEIGHT * np.log1p(change**2),
        _SILENCE_COST,
    )
    if len(selected) < 2:  # The music is hardly longer than one beat.
        return np.union1d(time_sec[selected], time_sec[[0, -1]])
    counts = np.append(0, np.cumsum(steps[-2::-1]))
    return np.interp(np.arange(counts[-1] + 1), counts, time_sec[selected[::-1]])


def compute_guide(onsets_sec: Floats, beats_sec: Floats) -> Floats:
    """Return the smoothed period of `beats_sec` at each onset."""
    log_periods = median_filter(np.log(np.diff(beats_sec)), _GUIDE_BEATS)
    middles_sec = (beats_sec[1:] + beats_sec[:-1]) / 2
    smooth = uniform_filter1d(log_periods, _GUIDE_BEATS)
    guide_sec: Floats = np.exp(np.interp(onsets_sec, middles_sec, smooth))
    return guide_sec


def decode_bars(
    beats_sec: Floats,
    onsets_sec: Floats,
    logits: Float32Array,
    metre: Metre | None,
    fixed_downbeats_sec: Floats,
) -> Beats:
    """Return `beats_sec` with downbeats, in `metre` or else in the most probable metre."""
    logits = logits[find_nearest(onsets_sec, beats_sec)]
    is_struck = is_near(beats_sec, onsets_sec)
    accent = np.where(is_struck, logits[:, DOWNBEAT_OUTPUT], _SILENT_BEAT_LOGIT)
    accent = accent.astype(float) + _DOWNBEAT_BIAS
    is_fixed = is_near(beats_sec, fixed_downbeats_sec)
    if metre:
        length = metre.beats_per_bar
        _, is_downbeat = _decode_downbeats(accent, is_fixed, length, _HINTED_ODD_BAR_COST)
        return Beats(beats_sec, is_downbeat, metre)
    prior = np.log(softmax(logits[:, BAR_LENGTH_OUTPUTS]).mean(axis=0) + 1e-3)
    options = [_decode_downbeats(accent, is_fixed, length, _ODD_BAR_COST) for length in BAR_LENGTHS]
    path_scores = np.array([fit for fit, _ in options]) / len(beats_sec)
    best = int(np.argmax(path_scores + _BAR_LENGTH_WEIGHT * prior))
    is_compound = bool(logits[:, COMPOUND_OUTPUT].mean() > 0)
    return Beats(beats_sec, options[best][1], Metre.from_beats(BAR_LENGTHS[best], is_compound))


def _decode_downbeats(
    accent: Floats, is_fixed: Bools, length: int, odd_cost: float
) -> tuple[float, Bools]:
    """Return the score and downbeats for bars of `length`. An irregular bar costs `odd_cost`."""
    scores = np.zeros((len(accent), length + 1))
    scores[:, 0] = accent
    scores[is_fixed, 1:] = scores[0, length] = _FORBIDDEN
    transitions = np.where(np.eye(length + 1, k=1) > 0, 0.0, _FORBIDDEN)
    transitions[:, 0] = transitions[length - 1, length] = -odd_cost
    transitions[length - 1 :, 0] = 0
    path = decode_viterbi(scores, transitions)
    path_score = accent[path == 0].sum() + transitions[path[:-1], path[1:]].sum()
    return float(path_score), path == 0
