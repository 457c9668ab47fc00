"""Training of the key and chord networks on scores with reference labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy import torch

from corpus.ml.conv_network import ConvNetwork, Float32Array
from corpus.ml.conv_training import (
    UNKNOWN_CLASS,
    TrainingConfig,
    compute_binary_loss,
    compute_class_loss,
    train_networks,
)
from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Ints, StringArray
from corpus.music.score import Score
from corpus.structure import model as outputs
from corpus.structure.features import (
    TonalFeatures,
    compute_chord_features,
    compute_key_features,
    find_beat_starts,
)
from corpus.structure.frames import Frames, build_frames
from corpus.structure.model import CADENCES, TonalModel
from corpus.structure.numerals import parse_chord, parse_key, strip_changes
from corpus.structure.tonal import build_chord_inputs
from corpus.structure.training.augmentation import augment_score

KEY_CONFIG = TrainingConfig(
    24, (1, 2, 4, 8, 16), epochs=2, sequence_length=96, batch_size=2, network_count=2
)
CHORD_CONFIG = TrainingConfig(
    64, (1, 2, 4, 8, 16, 1), epochs=5, sequence_length=128, batch_size=4, network_count=2
)
_ORIGINAL_COPIES, _AUGMENTED_COPIES = 3, 7
_MIN_COUNT_WITH_CHANGES = 8  # A rarer chord is learned without its suspensions.
_EVENT_WEIGHT = 3.0  # In the loss, of phrase and cadence outputs.


@dataclass(frozen=True, eq=False)
class _TonalExample:
    """One score's features and targets. Arrays have one row per frame, or per beat if so named."""

    beat_features: TonalFeatures
    beat_keys: Ints
    features: TonalFeatures
    keys: Ints
    numerals: StringArray
    events: Float32Array  # 0 or 1 for each output before the cadence types.
    cadence_types: Ints
    weights: Float32Array


def _build_example(score: Score) -> _TonalExample:
    frames, labels = build_frames(score), score.labels
    key, harmony, cadence, phrase = (
        labels.take(labels.kind == kind) for kind in ("key", "harmony", "cadence", "phrase")
    )
    keys = np.array([parse_key(name) or 0 for name in key.label])[_find_label_rows(key, frames)]
    numerals = harmony.label[_find_label_rows(harmony, frames)]
    cadence = cadence.take(np.isin(cadence.label, CADENCES))
    events = np.zeros((len(frames), outputs.CADENCE_TYPES.start), np.float32)
    events[1:, outputs.CHANGE] = (numerals[1:] != numerals[:-1]) | (keys[1:] != keys[:-1])
    events[frames.find_frame_indices(phrase.onset_tick), outputs.PHRASE_START] = 1
    events[frames.find_frame_indices(phrase.end_tick), outputs.PHRASE_END] = 1
    events[frames.find_frame_indices(cadence.onset_tick), outputs.CADENCE] = 1
    types = np.full(len(frames), UNKNOWN_CLASS)
    types[frames.find_frame_indices(cadence.onset_tick)] = [
        CADENCES.index(name) for name in cadence.label
    ]
    weights = np.sqrt(np.minimum((frames.end_tick - frames.tick) / frames.positions.beat, 2) * 2)
    return _TonalExample(
        compute_key_features(frames),
        keys[find_beat_starts(frames)],
        compute_chord_features(frames),
        keys,
        numerals,
        events,
        types,
        weights.astype(np.float32),
    )


def _find_label_rows(labels: ScoreLabels, frames: Frames) -> Ints:
    return np.maximum(np.searchsorted(labels.onset_tick, frames.tick, side="right") - 1, 0)


def fit_tonal_model(scores: Sequence[Score], epoch_scale: float = 1) -> TonalModel:
    """Return a tonal model trained on the `labels` of `scores` and on augmented copies."""
    rng = np.random.default_rng(0)
    examples = [_build_example(score) for score in scores]
    chords = _build_chord_vocabulary(examples)
    examples = examples * _ORIGINAL_COPIES + [
        _build_example(variant)
        for score in list(scores) * _AUGMENTED_COPIES
        for variant in augment_score(score, rng)
    ]
    key_networks = _fit_key_networks(examples, rng, epoch_scale)
    return TonalModel(key_networks, _fit_chord_networks(examples, chords, rng, epoch_scale), chords)


def _fit_key_networks(
    examples: Sequence[_TonalExample], rng: np.random.Generator, epoch_scale: float
) -> list[ConvNetwork]:
    """Return networks with a major and a minor output, which run once for each of the 12 tonics."""
    features = TonalFeatures(
        np.concatenate([example.beat_features.profiles for example in examples]),
        np.concatenate([example.beat_features.invariant for example in examples]),
    )
    keys = np.concatenate([example.beat_keys for example in examples])
    return train_networks(
        KEY_CONFIG,
        lambda rows: features.rotate_to_all_tonics(rows).reshape(len(rows), 12 * rows.shape[1], -1),
        lambda logits, rows: compute_class_loss(logits, keys[rows]).sum(),
        row_count=len(keys),
        output_count=2,
        rng=rng,
        epoch_scale=epoch_scale,
    )


def _build_chord_vocabulary(examples: Sequence[_TonalExample]) -> list[tuple[str, bool]]:
    counts: Counter[tuple[str, bool]] = Counter()
    for example in examples:
        rows = np.flatnonzero(example.events[:, outputs.CHANGE])
        counts.update(
            zip(example.numerals[rows], (example.keys[rows] % 2 == 1).tolist(), strict=True)
        )
    vocabulary = {("I", False), ("i", True)}
    for (numeral, is_minor), count in counts.items():
        vocabulary.add(
            (numeral if count >= _MIN_COUNT_WITH_CHANGES else strip_changes(numeral), is_minor)
        )
    return sorted(chord for chord in vocabulary if parse_chord(*chord))


def _fit_chord_networks(
    examples: Sequence[_TonalExample],
    chords: list[tuple[str, bool]],
    rng: np.random.Generator,
    epoch_scale: float,
) -> list[ConvNetwork]:
    inputs = np.concatenate([build_chord_inputs(item.features, item.keys) for item in examples])
    events, cadence_types, weights, keys, numerals = (
        np.concatenate([getattr(example, name) for example in examples])
        for name in ("events", "cadence_types", "weights", "keys", "numerals")
    )
    classes = {chord: index for index, chord in enumerate(chords)}
    targets = np.array(
        [
            classes.get((numeral, mode), classes.get((strip_changes(numeral), mode), UNKNOWN_CLASS))
            for numeral, mode in zip(numerals, (keys % 2).tolist(), strict=True)
        ]
    )
    attributes = _build_attribute_matrix(chords)
    is_minor = np.array([mode for _, mode in chords])
    mode_penalty = np.float32(-30) * np.array([is_minor, ~is_minor])

    def compute_loss(logits: torch.Tensor, rows: Ints) -> torch.Tensor:
        chord_logits = logits[..., outputs.CHORDS] @ torch.from_numpy(attributes)
        chord_logits += torch.from_numpy(mode_penalty[keys[rows] % 2])
        loss = compute_class_loss(chord_logits, targets[rows]) * torch.from_numpy(weights[rows])
        type_loss = compute_class_loss(logits[..., outputs.CADENCE_TYPES], cadence_types[rows])
        event_losses = compute_binary_loss(logits[..., : events.shape[1]], events[rows])
        loss += _EVENT_WEIGHT * type_loss + event_losses @ torch.tensor([1] + [_EVENT_WEIGHT] * 3)
        return loss.sum()

    networks = train_networks(
        CHORD_CONFIG,
        lambda rows: inputs[rows],
        compute_loss,
        row_count=len(inputs),
        output_count=outputs.CHORDS.start + len(attributes),
        rng=rng,
        epoch_scale=epoch_scale,
    )
    for network in networks:  # Fold `attributes` into the output layer.
        for index in (-2, -1):
            head, tail = np.split(network.weights[index], [outputs.CHORDS.start], axis=-1)
            network.weights[index] = np.concatenate([head, tail @ attributes], axis=-1)
    return networks


def _build_attribute_matrix(chords: list[tuple[str, bool]]) -> Float32Array:
    """Return the (attribute, chord) matrix by which rare chords share parameters with others."""
    attribute_sets = []
    for numeral, is_minor in chords:
        chord = parse_chord(numeral, is_minor)
        assert chord is not None
        root = chord.tones[0]
        attributes = {f"tone {tone}" for tone in chord.tones}
        attributes |= {f"root {root}", f"bass {chord.bass}", f"to {chord.applied_to}"}
        attributes |= {f"size {len(chord.tones)}", f"inversion {chord.tones.index(chord.bass)}"}
        attributes |= {f"changes {chord.changes} on {root}", f"changed {bool(chord.changes)}"}
        attributes |= {f"shape {[(tone - root) % 12 for tone in chord.tones]}"}
        attributes |= {f"root {root} over {chord.bass}"}
        attribute_sets.append(attributes)
    names = sorted(set().union(*attribute_sets))
    return np.array(
        [[(name in attributes) / 2 for attributes in attribute_sets] for name in names], np.float32
    )
