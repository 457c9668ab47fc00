"""The tracker's network in torch, and its training. `corpus.ml.lstm` runs it in NumPy."""

from collections.abc import Sequence

import numpy as np
import torch
from rich.progress import track
from torch import Tensor, nn
from torch.nn import functional

from corpus.beats.features import BAR_LENGTH_OUTPUTS, OUTPUT_COUNT, PERIOD_OUTPUTS, PHASE_OUTPUTS
from corpus.ml.conv_training import stack_tensor_neighbours
from corpus.ml.lstm import DILATIONS, LSTM_LAYER_COUNT
from training.beats.examples import BAR_LENGTH_TARGET, PERIOD_TARGET, PHASE_TARGET, BeatExamples

_WIDTH, _LSTM_WIDTH = 96, 64
_BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT = 12, 0.005, 0.1, 0.1
_WARMUP_STEPS = 30
_LOSS_WEIGHTS = torch.tensor([1, 1, 0.1, 0.1, 0.1, 0.3, 0.15])  # In the order of the targets.


class BeatNetwork(nn.Module):
    """Two dilated convolutions and two bidirectional LSTM layers, on (time, example, feature)."""

    def __init__(self, input_count: int) -> None:
        super().__init__()
        self.input_layer = nn.Linear(input_count, _WIDTH)
        self.convolutions = nn.ModuleList(nn.Linear(3 * _WIDTH, _WIDTH) for _ in DILATIONS)
        self.lstm_layers = nn.ModuleList(
            nn.LSTM(_WIDTH, _LSTM_WIDTH, bidirectional=True) for _ in range(LSTM_LAYER_COUNT)
        )
        self.projections = nn.ModuleList(
            nn.Linear(2 * _LSTM_WIDTH, _WIDTH) for _ in range(LSTM_LAYER_COUNT)
        )
        self.output_layer = nn.Linear(_WIDTH, OUTPUT_COUNT)

    def forward(self, features: Tensor) -> Tensor:
        def apply_dropout(values: Tensor) -> Tensor:  # A channel is dropped for a whole example.
            return values * functional.dropout(torch.ones_like(values[:1]), _DROPOUT, self.training)

        def normalize(values: Tensor) -> Tensor:
            return functional.layer_norm(values, [_WIDTH])

        hidden = self.input_layer(apply_dropout(features)).relu()
        for convolution, dilation in zip(self.convolutions, DILATIONS, strict=True):
            stacked = stack_tensor_neighbours(normalize(hidden), dilation)
            hidden = hidden + apply_dropout(convolution(stacked).relu())
        for lstm, projection in zip(self.lstm_layers, self.projections, strict=True):
            hidden = hidden + projection(apply_dropout(lstm(normalize(hidden))[0]))
        logits: Tensor = self.output_layer(normalize(hidden))
        return logits

    def export_arrays(self) -> dict[str, np.ndarray]:
        """Return the weights in float16, under the .npz keys that `LstmNetwork` reads."""
        tensors = self.input_layer.state_dict(prefix="inputs.")
        tensors |= self.convolutions.state_dict(prefix="convolutions.")
        tensors |= self.projections.state_dict(prefix="mixes.")
        tensors |= self.output_layer.state_dict(prefix="outputs.")
        for index, lstm in enumerate(self.lstm_layers):
            state = lstm.state_dict()
            for direction, suffix in enumerate(("l0", "l0_reverse")):
                prefix = f"memories.{index}.{direction}"
                tensors[f"{prefix}.weight"] = state[f"weight_ih_{suffix}"]
                tensors[f"{prefix}.recurrent"] = state[f"weight_hh_{suffix}"]
                tensors[f"{prefix}.bias"] = state[f"bias_ih_{suffix}"] + state[f"bias_hh_{suffix}"]
        return {name: tensor.numpy().astype(np.float16) for name, tensor in tensors.items()}


def train_network(
    pools: Sequence[BeatExamples], step_count: int, seed: int, network: BeatNetwork | None = None
) -> BeatNetwork:
    """Return `network`, or a new one, trained on batches drawn equally from `pools`.

    The hidden matrices are optimised by Muon (Jordan et al. 2024), and the rest by AdamW.
    """
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = (network or BeatNetwork(pools[0][0].shape[-1])).train()
    momenta = {
        parameter: torch.zeros_like(parameter)
        for parameter in network.parameters()
        if parameter.ndim == 2 and parameter is not network.output_layer.weight
    }
    others = [parameter for parameter in network.parameters() if parameter not in momenta]
    adam = torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True)
    for step in track(range(step_count), "Training"):
        schedule = min((step + 1) / _WARMUP_STEPS, 1, 1.5 * (1 - step / step_count))
        learning_rate = adam.param_groups[0]["lr"] = _LEARNING_RATE * schedule
        rows = torch.randint(len(pools[0][0]), (_BATCH_SIZE // len(pools),)).numpy()
        inputs, targets = (
            torch.from_numpy(np.concatenate([part[rows] for part in parts])).transpose(0, 1).float()
            for parts in zip(*pools, strict=True)
        )
        network.zero_grad()
        losses = _compute_losses(network(inputs.contiguous()), targets)
        torch.autograd.backward(losses @ _LOSS_WEIGHTS)
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        adam.step()
        with torch.no_grad():
            for matrix, momentum in momenta.items():
                _apply_muon_step(matrix, momentum, learning_rate)
    return network.eval()


def _compute_losses(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean loss of each target column. NaN targets contribute 0."""
    is_labelled, targets = ~targets.isnan(), targets.nan_to_num()

    def compute_smoothed_loss(
        outputs: slice, column: int, deviation: float, *, is_cyclic: bool = False
    ) -> Tensor:
        class_count = outputs.stop - outputs.start
        distance = (targets[..., column, None] - torch.arange(class_count)).abs()
        distance = torch.minimum(distance, class_count - distance) if is_cyclic else distance
        expected = (-(distance / deviation).square() / 2).softmax(-1)
        return -(expected * logits[..., outputs].log_softmax(-1)).sum(-1, keepdim=True)

    binary = slice(BAR_LENGTH_TARGET)
    losses = [
        functional.binary_cross_entropy_with_logits(
            logits[..., binary], targets[..., binary], reduction="none"
        ),
        compute_smoothed_loss(BAR_LENGTH_OUTPUTS, BAR_LENGTH_TARGET, 0.1),
        compute_smoothed_loss(PHASE_OUTPUTS, PHASE_TARGET, 0.6, is_cyclic=True),
        compute_smoothed_loss(PERIOD_OUTPUTS, PERIOD_TARGET, 0.8),
    ]
    return (torch.cat(losses, -1) * is_labelled).mean((0, 1))


def _apply_muon_step(matrix: Tensor, momentum: Tensor, learning_rate: float) -> None:
    """Update `matrix` in float32. `torch.optim.Muon` uses bfloat16, which many CPUs emulate."""
    assert matrix.grad is not None
    direction = _orthogonalize(matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9))
    step_size = 0.2 * learning_rate * max(matrix.shape) ** 0.5
    matrix.mul_(1 - learning_rate * _WEIGHT_DECAY).sub_(direction, alpha=step_size)


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Return `matrix` with singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix
