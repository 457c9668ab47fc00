"""Training of the melody networks. No corpus labels melody, so they learn from two proxies.

Pianists play the melody louder than the rest, and editors mostly write it as the first voice.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from corpus.ml.activations import sigmoid
from corpus.ml.conv_network import ConvNetwork, Float32Array
from corpus.ml.conv_training import TrainingConfig, compute_binary_loss, train_networks
from corpus.music.columns import Floats, Ints
from corpus.music.melody import find_top_voice
from corpus.music.score import Score
from corpus.structure.features import compute_skyline_features
from corpus.structure.frames import build_frames, is_sounding
from corpus.structure.melody import (
    compute_voice_pair_features,
    describe_other_voices,
    describe_voice,
    select_top_notes,
)
from corpus.structure.model import MelodyModel

VOICE_CONFIG = TrainingConfig(
    16, (1,), epochs=15, sequence_length=16, batch_size=32, weight_decay=0.3
)
SKYLINE_CONFIG = TrainingConfig(
    32, (1, 2, 4, 8, 1), epochs=10, sequence_length=64, batch_size=8, input_dropout=0.05
)
_VELOCITY_SCALE = 4

# A score with voices, and each written note's mean velocity, which is NaN if it was not played.
type PerformedScore = tuple[Score, Floats]
type _BinaryExamples = tuple[Float32Array, Floats]  # An unknown target is NaN.


def fit_melody_model(
    performed_scores: Sequence[PerformedScore], epoch_scale: float = 1
) -> MelodyModel:
    """Return a melody model trained on `performed_scores`."""
    rng = np.random.default_rng(0)
    voice_examples = [pair for item in performed_scores for pair in _iter_voice_examples(*item)]
    skyline_examples = [_build_skyline_examples(score) for score, _ in performed_scores]
    return MelodyModel(
        _fit_classifiers(VOICE_CONFIG, voice_examples, rng, epoch_scale),
        _fit_classifiers(SKYLINE_CONFIG, skyline_examples, rng, epoch_scale),
    )


def _build_skyline_examples(score: Score) -> _BinaryExamples:
    notes, frames = score.notes, build_frames(score)
    rows = select_top_notes(notes, np.flatnonzero(find_top_voice(notes) & is_sounding(notes)))
    frame = frames.find_frame_indices(notes.onset_tick[rows])
    is_melody = np.zeros(len(frames))
    is_melody[frame] = frames.highest_struck[frame] == notes.pitch[rows]
    return compute_skyline_features(frames), is_melody


def _iter_voice_examples(score: Score, velocity: Floats) -> Iterator[_BinaryExamples]:
    is_first = find_top_voice(score.notes)
    first = describe_voice(score, np.flatnonzero(is_first & is_sounding(score.notes)))
    first_velocity = average_bar_velocities(score, first.rows, velocity)
    for other in describe_other_voices(score, is_first):
        difference = average_bar_velocities(score, other.rows, velocity) - first_velocity
        difference[other.note_count < 2] = np.nan
        is_near = np.convolve(other.note_count, np.ones(7))[3:-3] > 0
        targets = sigmoid(2 * difference / _VELOCITY_SCALE)
        yield compute_voice_pair_features(first, other)[is_near], targets[is_near]


def average_bar_velocities(score: Score, rows: Ints, velocity: Floats) -> Floats:
    """Return the mean velocity of these notes in each measure, or NaN."""
    rows = rows[~np.isnan(velocity[rows])]
    measure, size = score.notes.measure_index[rows], len(score.measures)
    count = np.bincount(measure, minlength=size)
    return np.bincount(measure, velocity[rows], size) / np.where(count > 0, count, np.nan)


def _fit_classifiers(
    config: TrainingConfig,
    examples: list[_BinaryExamples],
    rng: np.random.Generator,
    epoch_scale: float,
) -> list[ConvNetwork]:
    features, targets = (
        np.concatenate(part, dtype=np.float32) for part in zip(*examples, strict=True)
    )
    return train_networks(
        config,
        lambda rows: features[rows],
        lambda logits, rows: compute_binary_loss(logits[..., 0], targets[rows]).sum(),
        row_count=len(targets),
        output_count=1,
        rng=rng,
        epoch_scale=epoch_scale,
    )
