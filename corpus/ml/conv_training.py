"""Training of a `ConvNetwork` in torch, by AdamW on random excerpts of one long sequence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
lazy import torch
lazy from torch.nn import functional

from corpus.errors import CorpusError
from corpus.ml.conv_network import ConvNetwork, Float32Array
from corpus.music.columns import Ints

UNKNOWN_CLASS = -1
_MASK_POOL_SIZE = 2**21
_WARMUP_FRACTION = 0.05


@dataclass(frozen=True)
class TrainingConfig:
    """Architecture and hyperparameters of an ensemble of `network_count` networks."""

    width: int
    dilations: tuple[int, ...]
    epochs: float
    sequence_length: int
    batch_size: int
    learning_rate: float = 0.004
    weight_decay: float = 0.1
    dropout: float = 0.2
    input_dropout: float = 0.1
    network_count: int = 1


def require_torch() -> None:
    """Raise `CorpusError` if the optional dependency torch is not installed."""
    if find_spec("torch") is None:
        raise CorpusError(
            'Training needs the extra "training" (PyTorch). '
            'In the checkout: pip install ".[training]"'
        )


def train_networks(
    config: TrainingConfig,
    get_inputs: Callable[[Ints], Float32Array],
    compute_loss: Callable[[torch.Tensor, Ints], torch.Tensor],
    *,
    row_count: int,
    output_count: int,
    rng: np.random.Generator,
    epoch_scale: float = 1,
) -> list[ConvNetwork]:
    """Return networks trained on a circular sequence of `row_count` rows.

    A batch is a (time, excerpt) array of row indices. `get_inputs` maps it to features, and
    `compute_loss` takes the logits and the same indices. All randomness comes from `rng`.
    """
    input_count = get_inputs(np.zeros((1, 1), np.int64)).shape[-1]
    offsets = np.arange(config.sequence_length)[:, None]
    batches_per_epoch = row_count / (config.sequence_length * config.batch_size)
    step_count = math.ceil(epoch_scale * config.epochs * batches_per_epoch)
    networks = []
    for _ in range(config.network_count):
        weights = _initialize_weights(config, input_count, output_count, rng)
        optimizer = torch.optim.AdamW(
            weights, betas=(0.9, 0.99), eps=1e-6, weight_decay=config.weight_decay, fused=True
        )
        dropout = _create_dropout(config.dropout, rng)
        input_dropout = _create_dropout(config.input_dropout, rng)
        for step in range(1, step_count + 1):
            schedule = min(step / (_WARMUP_FRACTION * step_count), 1.01 - step / step_count)
            optimizer.param_groups[0]["lr"] = config.learning_rate * schedule
            rows = (rng.integers(row_count, size=config.batch_size) + offsets) % row_count
            features = input_dropout(torch.from_numpy(get_inputs(rows)))
            optimizer.zero_grad()
            logits = run_forward(weights, config.dilations, features, dropout)
            torch.autograd.backward(compute_loss(logits, rows))
            optimizer.step()
        networks.append(ConvNetwork(config.dilations, [w.detach().numpy() for w in weights]))
    return networks


def run_forward(
    weights: Sequence[torch.Tensor],
    dilations: tuple[int, ...],
    features: torch.Tensor,
    dropout: Callable[[torch.Tensor], torch.Tensor],
) -> torch.Tensor:
    """Return the logits that `ConvNetwork` computes, with `dropout` after each ReLU."""

    def apply_layer(index: int, values: torch.Tensor) -> torch.Tensor:
        return functional.linear(values, weights[2 * index].T, weights[2 * index + 1])

    hidden = apply_layer(0, features)
    for block, dilation in enumerate(dilations):
        inner = apply_layer(2 * block + 1, stack_tensor_neighbours(hidden, dilation))
        hidden = hidden + apply_layer(2 * block + 2, dropout(inner.relu()))
    return apply_layer(2 * len(dilations) + 1, dropout(hidden.relu()))


def stack_tensor_neighbours(values: torch.Tensor, distance: int) -> torch.Tensor:
    """Return what `stack_neighbours` does, for a (time, sequence, feature) tensor."""
    padded = functional.pad(values, (0, 0, 0, 0, distance, distance))
    return torch.cat([padded[: -2 * distance], values, padded[2 * distance :]], dim=-1)


def compute_binary_loss(logits: torch.Tensor, targets: Float32Array) -> torch.Tensor:
    """Return each logit's binary cross-entropy, which is 0 where the target is NaN."""
    expected = torch.from_numpy(targets)
    return functional.binary_cross_entropy_with_logits(
        logits, expected.nan_to_num(), weight=~expected.isnan(), reduction="none"
    )


def compute_class_loss(logits: torch.Tensor, classes: Ints) -> torch.Tensor:
    """Return the cross-entropy along the last axis, which is 0 at `UNKNOWN_CLASS`."""
    expected = torch.from_numpy(classes).flatten()
    losses = functional.cross_entropy(
        logits.reshape(len(expected), -1), expected, ignore_index=UNKNOWN_CLASS, reduction="none"
    )
    return losses.reshape(classes.shape)


def _initialize_weights(
    config: TrainingConfig, input_count: int, output_count: int, rng: np.random.Generator
) -> list[torch.Tensor]:
    width = config.width
    blocks = [(3 * width, width, 1.0), (width, width, 0.3)] * len(config.dilations)
    arrays = []
    for fan_in, fan_out, gain in [(input_count, width, 1.0), *blocks, (width, output_count, 0.1)]:
        arrays += [rng.normal(0, gain / np.sqrt(fan_in), (fan_in, fan_out)), np.zeros(fan_out)]
    return [torch.tensor(array, dtype=torch.float32, requires_grad=True) for array in arrays]


def _create_dropout(
    probability: float, rng: np.random.Generator
) -> Callable[[torch.Tensor], torch.Tensor]:
    """Return dropout that slices its masks from one pool, since sampling them dominates on CPUs."""
    pool = torch.from_numpy(rng.random(_MASK_POOL_SIZE) >= probability) / (1 - probability)

    def apply_dropout(values: torch.Tensor) -> torch.Tensor:
        start = int(rng.integers(_MASK_POOL_SIZE - values.numel()))
        return values * pool[start : start + values.numel()].view(values.shape)

    return apply_dropout
