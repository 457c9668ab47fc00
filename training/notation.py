"""Training of the four transcription networks: hands, spelling, rhythm and lengths."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from corpus.ml.conv_network import Float32Array, pack_networks
from corpus.ml.conv_training import TrainingConfig, compute_binary_loss, train_networks
from corpus.music.columns import Ints
from corpus.notation.lengths import END_COUNT, compute_length_features, list_candidate_ends
from corpus.notation.notes import LEFT_STAFF, compute_hand_features, quantize_notes
from corpus.notation.quantization import (
    GRID_TICKS,
    TICKS_PER_BEAT,
    compute_rhythm_features,
    convert_to_beats,
)
from corpus.notation.spelling import (
    MIN_FIFTHS,
    LocalKeys,
    compute_degrees,
    compute_spelling_features,
)
from corpus.pretrained.registry import NETWORK_PREFIX, serialize_parameters
from training.datasets import (
    AnnotatedPerformance,
    NotatedRhythm,
    compute_beat_positions,
    compute_written_fifths,
    load_performance,
)
from training.splits import SplitEntry

# Features and targets, one row per note. An unknown target is NaN.
type NoteExamples = tuple[Float32Array, Float32Array]

_MAX_NOTES_PER_PERFORMANCE = 3000  # So that long pieces do not outweigh the rest.


@dataclass(frozen=True)
class NotationTask:
    build_examples: Callable[[AnnotatedPerformance], NoteExamples]
    config: TrainingConfig
    # The first outputs form one softmax, in which any class with target 1 is correct.
    class_count: int = 0


def train_task(
    name: str, entries: Sequence[SplitEntry], data_directory: Path, scale: float
) -> bytes:
    """Return the parameter file of `TASKS[name]`, trained on `entries`."""
    task, rng = TASKS[name], np.random.default_rng(0)
    performances = [load_performance(entry, data_directory / entry.corpus) for entry in entries]
    excerpts = [_draw_excerpt(task.build_examples(item), rng) for item in performances]
    features, targets = map(np.concatenate, zip(*excerpts, strict=True))

    def compute_loss(logits: torch.Tensor, rows: Ints) -> torch.Tensor:
        return compute_note_loss(logits, targets[rows], task.class_count) / rows.size

    networks = train_networks(
        task.config,
        lambda rows: features[rows],
        compute_loss,
        row_count=len(features),
        output_count=targets.shape[1],
        rng=rng,
        epoch_scale=scale,
    )
    scores = [(item.work, item.score) for item in performances]
    return serialize_parameters(pack_networks(NETWORK_PREFIX, networks), scores)


def compute_note_loss(
    logits: torch.Tensor, targets: Float32Array, class_count: int
) -> torch.Tensor:
    """Return the summed loss of one softmax over `class_count` outputs and the binary rest."""
    loss = compute_binary_loss(logits[..., class_count:], targets[..., class_count:]).sum()
    is_correct = torch.from_numpy(targets[..., :class_count] == 1)
    is_labelled = is_correct.any(dim=-1)
    log_probabilities = logits[..., :class_count][is_labelled].log_softmax(dim=-1)
    correct = log_probabilities.masked_fill(~is_correct[is_labelled], -torch.inf)
    return loss - correct.logsumexp(dim=-1).sum()


def _draw_excerpt(examples: NoteExamples, rng: np.random.Generator) -> NoteExamples:
    features, targets = examples
    start = rng.integers(max(len(features) - _MAX_NOTES_PER_PERFORMANCE, 1))
    rows = slice(start, start + _MAX_NOTES_PER_PERFORMANCE)
    return features[rows].copy(), targets[rows].copy()


def _build_hand_examples(item: AnnotatedPerformance) -> NoteExamples:
    notes, links, staff = item.performance.notes, item.select_matches(), item.score.notes.staff
    targets = np.full((len(notes), 1), np.nan, np.float32)
    if staff.max() == LEFT_STAFF:
        targets[links.played_index, 0] = staff[links.written_index] == LEFT_STAFF
    return compute_hand_features(notes), targets


def _build_spelling_examples(item: AnnotatedPerformance) -> NoteExamples:
    notes, links = item.performance.notes, item.select_matches()
    keys, rows = LocalKeys.from_pitches(notes.pitch), links.played_index
    fifths = compute_written_fifths(item.score)[links.written_index]
    # Each key takes the enharmonic spelling that it has in the score.
    turns = (fifths - keys.signature[rows] - 2) / 12
    passage = np.cumsum(np.diff(2 * keys.signature + keys.is_minor, prepend=-1) != 0)
    counts = np.bincount(passage[rows], minlength=passage[-1] + 1)
    turn = np.rint(np.bincount(passage[rows], turns, len(counts)) / counts.clip(1)).astype(int)
    keys = replace(keys, signature=keys.signature + 12 * turn[passage])
    degree = compute_degrees(notes.pitch, keys)[rows]
    targets = np.full((len(notes), 12), np.nan, np.float32)
    targets[rows, degree] = fifths > keys.signature[rows] + MIN_FIFTHS + degree
    return compute_spelling_features(notes, keys), targets


def _build_rhythm_examples(item: AnnotatedPerformance) -> NoteExamples:
    notes = item.performance.notes
    beats_sec, is_compound, rows, position = compute_beat_positions(item)
    is_position = np.round(position % 1 * TICKS_PER_BEAT, 3)[:, None] == GRID_TICKS
    # A note that is played far from its written position is a wrong match.
    is_near = abs(convert_to_beats(notes.onset_sec[rows], beats_sec) - position) < 0.5
    is_valid = is_position.any(axis=1) & is_near
    is_grace = item.score.notes.is_grace[item.select_matches().written_index]
    targets = np.full((len(notes), len(GRID_TICKS) + 1), np.nan, np.float32)
    targets[rows[is_valid]] = np.column_stack([is_position, is_grace])[is_valid]
    return compute_rhythm_features(notes, beats_sec, is_compound), targets


def _build_length_examples(item: AnnotatedPerformance) -> NoteExamples:
    """Return examples from the notes as the `hands` and `rhythm` networks quantize them."""
    reference = NotatedRhythm.from_performance(item)
    notes, _ = quantize_notes(item.performance.notes, reference.beats)
    notes = notes.take(~notes.is_grace)
    written = np.full((len(item.performance.notes), 2), np.nan)
    end_beat = reference.onset_beat + reference.length_beats
    written[reference.played] = np.column_stack([end_beat, reference.is_staccato])
    end_beat, is_staccato = written[notes.played_index].T
    ends = list_candidate_ends(notes, reference.beats.metre)
    is_end = np.abs(ends / TICKS_PER_BEAT - end_beat[:, None]) < 1e-3
    targets = np.column_stack([is_end, is_staccato]).astype(np.float32)
    if not reference.is_staccato.any():  # An edition without any signs says nothing about them.
        targets[:, -1] = np.nan
    return compute_length_features(notes, ends, reference.beats.metre), targets


def _create_config(
    width: int,
    dilations: tuple[int, ...],
    *,
    epochs: int,
    batch_shape: tuple[int, int],
    input_dropout: float,
    network_count: int = 1,
) -> TrainingConfig:
    return TrainingConfig(
        width,
        dilations,
        epochs,
        *batch_shape,
        learning_rate=0.006,
        dropout=0.1,
        input_dropout=input_dropout,
        network_count=network_count,
    )


TASKS = {
    "hands": NotationTask(
        _build_hand_examples,
        _create_config(
            48, (1, 2, 4, 8, 16, 32), epochs=10, batch_shape=(128, 8), input_dropout=0.03
        ),
    ),
    "spelling": NotationTask(
        _build_spelling_examples,
        _create_config(
            40, (1, 2, 4, 8, 16), epochs=8, batch_shape=(96, 8), input_dropout=0.05, network_count=3
        ),
    ),
    "rhythm": NotationTask(
        _build_rhythm_examples,
        _create_config(
            64, (1, 2, 4, 8, 16, 1), epochs=10, batch_shape=(96, 10), input_dropout=0.03
        ),
        class_count=len(GRID_TICKS),
    ),
    "lengths": NotationTask(
        _build_length_examples,
        _create_config(48, (1, 2, 4, 8), epochs=8, batch_shape=(64, 12), input_dropout=0.05),
        class_count=END_COUNT,
    ),
}
