"""Training of beats.npz: two networks, and the model that selects the metrical level.

Each network is first trained on half of the works. Its tracking of the other half is the training
data of the level model. Then both networks are trained further on all works.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rich.progress import track
from scipy.optimize import minimize
from scipy.special import log_softmax

from corpus.beats.clusters import find_nearest
from corpus.beats.levels import compute_f_measure, sample_rows
from corpus.beats.tracker import BeatTracker, compute_cluster_features
from corpus.ml.activations import softmax
from corpus.ml.lstm import unpack_lstm_networks
from corpus.music.columns import Floats
from corpus.music.performance import Performance
from corpus.pretrained.registry import serialize_parameters
from training.beats.augmentation import BeatSample
from training.beats.examples import draw_examples
from training.beats.network import BeatNetwork, train_network
from training.datasets import AnnotatedPerformance, load_performance
from training.splits import SplitEntry

_EXAMPLE_COUNT, _INITIAL_STEPS, _FINAL_STEPS = 13_000, 2000, 7000  # For each half.
# Half of all the pieces are Mozart's, and only four are Romantic.
_COMPOSER_WEIGHTS = {"Mozart": 0.45, "Chopin": 2, "Liszt": 2, "Rachmaninoff": 2, "Ravel": 2}
_INVERSE_TEMPERATURE = 20  # Of the softmax that turns F-measures into target probabilities.
_L2_REGULARIZATION = 3.0

type _WeightedSamples = tuple[list[BeatSample], Floats]


class _LevelExample(NamedTuple):
    """The candidate levels of one performance."""

    features: Floats  # (level, feature)
    f_measures: Floats
    weight: float


def train_tracker(entries: Sequence[SplitEntry], data_directory: Path, scale: float) -> bytes:
    """Return beats.npz, trained on `entries`, which must hold at least two works."""
    performances = [load_performance(entry, data_directory / entry.corpus) for entry in entries]
    halves, rng = _split_by_work(performances), np.random.default_rng(0)
    example_count, initial_steps, final_steps = (
        math.ceil(scale * count) for count in (_EXAMPLE_COUNT, _INITIAL_STEPS, _FINAL_STEPS)
    )
    pools = [draw_examples(*half, example_count, rng) for half in halves]
    networks = [train_network([pool], initial_steps, seed) for seed, pool in enumerate(pools)]
    level_examples = [
        example
        for network, held_out in zip(networks, halves[::-1], strict=True)
        for example in _build_level_examples(network, *held_out)
    ]
    for seed, network in enumerate(networks, start=len(networks)):
        train_network(pools, final_steps, seed, network)
    arrays = stack_networks(networks) | {"level_weights": _fit_level_weights(level_examples)}
    return serialize_parameters(arrays, [(item.work, item.score) for item in performances])


def stack_networks(networks: Sequence[BeatNetwork]) -> dict[str, np.ndarray]:
    """Return the weights of `networks`, stacked along a new first axis."""
    exports = [network.export_arrays() for network in networks]
    return {name: np.stack([arrays[name] for arrays in exports]) for name in exports[0]}


def _split_by_work(performances: Sequence[AnnotatedPerformance]) -> list[_WeightedSamples]:
    """Return two halves, with weights that make each piece count once."""
    works = sorted({item.work for item in performances})
    counts = Counter(item.piece.removesuffix("_no_repeat") for item in performances)

    def get_weight(item: AnnotatedPerformance) -> float:
        composer = item.work.replace("/", " ").split()[0]
        return _COMPOSER_WEIGHTS.get(composer, 1) / counts[item.piece.removesuffix("_no_repeat")]

    halves = [[item for item in performances if item.work in works[half::2]] for half in (0, 1)]
    return [
        (
            [BeatSample.from_performance(item.performance, item.beats) for item in half],
            np.array([get_weight(item) for item in half]),
        )
        for half in halves
    ]


def _build_level_examples(
    network: BeatNetwork, samples: list[BeatSample], weights: Floats
) -> list[_LevelExample]:
    tracker = BeatTracker(unpack_lstm_networks(stack_networks([network])), np.zeros(0))
    examples = []
    for sample, weight in zip(track(samples, "Tracking"), weights, strict=True):
        features = compute_cluster_features(Performance(sample.notes, sample.pedals))
        _, levels = tracker.track_levels(features)
        # The levels are tracked on concatenated passages, so the reference is mapped there too.
        rows = sample_rows(len(features.time_sec))
        beat_rows = find_nearest(features.time_sec, sample.beats_sec)
        is_sampled = np.isin(beat_rows, rows)
        reference_sec = features.take(rows).time_sec[np.searchsorted(rows, beat_rows[is_sampled])]
        reference_sec += (sample.beats_sec - features.time_sec[beat_rows])[is_sampled]
        f_measures = [compute_f_measure(level.beats_sec, reference_sec) for level in levels]
        level_features = np.array([level.features for level in levels])
        examples.append(_LevelExample(level_features, np.array(f_measures), weight))
    return examples


def _fit_level_weights(examples: Sequence[_LevelExample]) -> Floats:
    """Return the coefficients of a conditional logit model over each example's levels."""
    centred = [example.features - example.features.mean(axis=0) for example in examples]
    scale = np.concatenate(centred).std(axis=0)

    def compute_loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        loss = _L2_REGULARIZATION * coefficients @ coefficients / 2
        gradient = _L2_REGULARIZATION * coefficients
        for features, f_measures, weight in examples:
            expected = softmax(_INVERSE_TEMPERATURE * f_measures)
            log_predicted = log_softmax(features / scale @ coefficients)
            loss -= weight * expected @ log_predicted
            gradient += weight * (np.exp(log_predicted) - expected) @ features / scale
        return float(loss), gradient

    coefficients: Floats = minimize(compute_loss_and_gradient, np.zeros(len(scale)), jac=True).x
    return coefficients / scale
