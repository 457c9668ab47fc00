"""Selection of the metrical level that is the beat.

The network follows any level that it is guided to. Each candidate level is tracked, and a
conditional logit model scores it as the notated one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from corpus.beats.clusters import compute_local_mean, find_nearest, is_near
from corpus.beats.decoding import decode_beats
from corpus.beats.features import (
    BEAT_OUTPUT,
    COMPOUND_OUTPUT,
    DOWNBEAT_OUTPUT,
    LOG_PERIOD_CLASSES,
    NOTATED_OUTPUT,
    PAUSE_SEC,
    PERIOD_OUTPUTS,
    ClusterFeatures,
)
from corpus.ml.activations import sigmoid, softmax
from corpus.ml.conv_network import Float32Array
from corpus.ml.lstm import LstmNetwork, predict_mean_logits
from corpus.ml.viterbi import decode_viterbi
from corpus.music.columns import Floats, Ints
from corpus.music.metre import Metre

_RATIOS = np.array([1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3])
_MIN_LEVEL_PERIOD_SEC, _MAX_LEVEL_PERIOD_SEC = 0.16, 2.6
_PASSAGE_COUNT, _PASSAGE_CLUSTERS = 4, 280
_MIN_SECTION_CLUSTERS = 120
_STEP_SEC = 2.0
_DRIFT_COST, _JUMP_COST = 3.0, 40.0  # Per period class, and its cap.
_METRE_WEIGHT = 0.5
_TYPICAL_ONSETS_PER_BEAT = 3


@dataclass(frozen=True, eq=False)
class MetricalLevel:
    ratio: float  # Of its period to the initial estimate.
    beats_sec: Floats  # In the sampled passages, concatenated.
    features: Floats
    compound_probability: float  # That the beat divides in three.
    triple_bias: float  # Positive if beats group in threes, negative if in twos.


def split_sections(time_sec: Floats) -> list[Ints]:
    """Return the onset rows of each section. After a long pause, the level may change."""
    starts = [0]
    for row in (np.flatnonzero(np.diff(time_sec) > PAUSE_SEC) + 1).tolist():
        if min(row - starts[-1], len(time_sec) - row) >= _MIN_SECTION_CLUSTERS:
            starts.append(row)
    return np.split(np.arange(len(time_sec)), starts[1:])


def estimate_periods(time_sec: Floats, unguided: Float32Array) -> Floats:
    """Return a beat period at each onset. It drifts, and jumps only where a new tempo lasts."""
    probabilities = gaussian_filter1d(softmax(unguided[:, PERIOD_OUTPUTS]), 1.5, axis=1)
    rows = np.unique(find_nearest(time_sec, np.arange(time_sec[0], time_sec[-1], _STEP_SEC)))
    scores = np.log(compute_local_mean(time_sec, probabilities, _STEP_SEC)[rows] + 2e-3)
    classes = np.arange(probabilities.shape[1])
    costs = np.minimum(_DRIFT_COST * np.abs(classes[:, None] - classes), _JUMP_COST)
    log_periods = uniform_filter1d(LOG_PERIOD_CLASSES[decode_viterbi(scores, -costs)], 3)
    estimate_sec: Floats = np.exp(np.interp(time_sec, time_sec[rows], log_periods))
    return estimate_sec


def sample_rows(count: int) -> Ints:
    """Return the rows of a few evenly spaced passages among `count` clusters."""
    parts = np.array_split(np.arange(count), _PASSAGE_COUNT)
    return np.concatenate([part[:_PASSAGE_CLUSTERS] for part in parts])


def track_candidate_levels(
    features: ClusterFeatures,
    unguided: Float32Array,
    estimate_sec: Floats,
    networks: Sequence[LstmNetwork],
) -> list[MetricalLevel]:
    """Return a sample of the piece tracked at each plausible multiple of `estimate_sec`."""
    rows = sample_rows(len(estimate_sec))
    sample, estimate_sec = features.take(rows), estimate_sec[rows]
    periods_sec = _RATIOS * np.median(estimate_sec)
    is_plausible = (periods_sec > _MIN_LEVEL_PERIOD_SEC) & (periods_sec < _MAX_LEVEL_PERIOD_SEC)
    probabilities, levels = softmax(unguided[rows][:, PERIOD_OUTPUTS]), []
    for ratio in _RATIOS[is_plausible | (_RATIOS == 1)].tolist():
        logits = predict_mean_logits(networks, sample.build_inputs(ratio * estimate_sec))
        levels.append(
            _track_level(ratio, sample.time_sec, ratio * estimate_sec, logits, probabilities)
        )
    return levels


def _track_level(
    ratio: float,
    time_sec: Floats,
    guide_sec: Floats,
    logits: Float32Array,
    period_probabilities: Float32Array,
) -> MetricalLevel:
    beats_sec = decode_beats(time_sec, guide_sec, logits)
    probabilities, is_struck = (
        sigmoid(logits[:, BEAT_OUTPUT]),
        is_near(beats_sec, time_sec, 1e-6),
    )
    beat_mass = probabilities[find_nearest(time_sec, beats_sec[is_struck])].sum()
    log_periods = np.log(np.diff(beats_sec))
    density = np.log(len(time_sec) / len(beats_sec) / _TYPICAL_ONSETS_PER_BEAT)
    log_distance = np.log(guide_sec)[:, None] - LOG_PERIOD_CLASSES
    expected = (period_probabilities * np.exp(-((log_distance / 0.15) ** 2) / 2)).sum(axis=1).mean()
    compound = float(sigmoid(logits[:, COMPOUND_OUTPUT]).mean())
    duple, triple = _compute_autocorrelations(
        sigmoid(logits[find_nearest(time_sec, beats_sec), DOWNBEAT_OUTPUT])
    )
    features = {
        "onsets a beat": density,
        "confidence": beat_mass / len(beats_sec),
        "skipped beats": (probabilities.sum() - beat_mass) / len(beats_sec),
        "unevenness": np.abs(np.diff(log_periods, prepend=log_periods[0])).mean(),
        "unguided probability": np.log(expected + 0.02),
        "compound": compound,
        "notated logit": logits[:, NOTATED_OUTPUT].mean(),
        "bar periodicity": max(duple, triple),
        # Among simple metres, bars of three tend to have fewer notes to a beat.
        "onsets a beat, in threes": (triple - duple) * density * (1 - compound),
    }
    return MetricalLevel(ratio, beats_sec, np.array([*features.values()]), compound, triple - duple)


def _compute_autocorrelations(accents: Float32Array) -> tuple[float, float]:
    """Return how well the accents recur after two or four beats, and after three."""
    centred = accents - accents.mean()
    two, three, four = (
        float(centred[lag:] @ centred[:-lag] / (centred @ centred + 1e-6)) for lag in (2, 3, 4)
    )
    return max(two, four), three


def select_level(
    levels: Sequence[MetricalLevel], weights: Floats, metre: Metre | None
) -> MetricalLevel:
    """Return the level with the highest expected F-measure against the notated level."""
    scores = np.array([level.features @ weights for level in levels])
    if metre:
        scores += _METRE_WEIGHT * np.array([_score_metre(level, metre) for level in levels])
    f_measures = [
        [compute_f_measure(one.beats_sec, other.beats_sec) for one in levels] for other in levels
    ]
    return levels[int(np.argmax(np.array(f_measures) @ np.exp(scores - scores.max())))]


def _score_metre(level: MetricalLevel, metre: Metre) -> float:
    compound = level.compound_probability if metre.is_compound else 1 - level.compound_probability
    bias = level.triple_bias if metre.beats_per_bar % 3 == 0 else -level.triple_bias
    return float(np.log(compound + 0.05) + 2 * bias)


def compute_f_measure(beats_sec: Floats, others_sec: Floats) -> float:
    """Return the F-measure of `beats_sec` against `others_sec`."""
    return float(2 * is_near(beats_sec, others_sec).sum() / (len(beats_sec) + len(others_sec)))
