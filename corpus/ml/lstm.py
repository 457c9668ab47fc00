"""Inference for a network of two dilated convolutions and two bidirectional LSTM layers.

`training.beats.network` defines the same network in torch. Arrays are (step, feature).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from corpus.ml.conv_network import Float32Array, stack_neighbours
from corpus.runtime.jit import compiled

DILATIONS = (1, 2)
LSTM_LAYER_COUNT = 2


@dataclass(frozen=True, eq=False)
class LstmNetwork:
    weights: dict[str, Float32Array]

    def __call__(self, features: Float32Array) -> Float32Array:
        hidden = np.maximum(self._apply_linear("inputs", features), 0)
        for index, dilation in enumerate(DILATIONS):
            stacked = stack_neighbours(_normalize_layer(hidden), dilation)
            hidden += np.maximum(self._apply_linear(f"convolutions.{index}", stacked), 0)
        for index in range(LSTM_LAYER_COUNT):
            states = self._apply_lstm(f"memories.{index}", _normalize_layer(hidden))
            hidden += self._apply_linear(f"mixes.{index}", states)
        return self._apply_linear("outputs", _normalize_layer(hidden))

    def _apply_linear(self, name: str, values: Float32Array) -> Float32Array:
        result: Float32Array = values @ self.weights[f"{name}.weight"].T
        result += self.weights[f"{name}.bias"]
        return result

    def _apply_lstm(self, name: str, values: Float32Array) -> Float32Array:
        outputs = []
        for prefix, step in ((f"{name}.0", 1), (f"{name}.1", -1)):
            recurrent = np.ascontiguousarray(self.weights[f"{prefix}.recurrent"].T)
            outputs.append(run_lstm(self._apply_linear(prefix, values), recurrent, step))
        return np.hstack(outputs)


@compiled
def run_lstm(inputs: Float32Array, recurrent: Float32Array, step: int) -> Float32Array:
    """Return the LSTM's states. `step` is 1 or -1; the gates are input, forget, cell, output."""
    count, width = len(inputs), len(recurrent)
    states = np.empty((count, width), np.float32)
    cell, state = np.zeros(width, np.float32), np.zeros(width, np.float32)
    half, gates = np.float32(0.5), np.empty(4 * width, np.float32)
    for row in np.arange(count)[::step]:
        np.dot(state, recurrent, gates)
        for index in range(4 * width):
            # sigmoid(x) is (1 + tanh(x / 2)) / 2.
            is_cell, value = 2 * width <= index < 3 * width, gates[index] + inputs[row, index]
            activation = _approximate_tanh(value if is_cell else half * value)
            gates[index] = activation if is_cell else half + half * activation
        for index in range(width):
            cell[index] = (
                cell[index] * gates[width + index] + gates[index] * gates[2 * width + index]
            )
            state[index] = states[row, index] = (
                _approximate_tanh(cell[index]) * gates[3 * width + index]
            )
    return states


@compiled
def _approximate_tanh(value: np.float32) -> np.float32:
    """Return tanh within 0.0001, by Lambert's continued fraction, which LLVM can vectorise."""
    x = min(max(value, np.float32(-4.97)), np.float32(4.97))
    s = x * x
    numerator = np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s))
    denominator = np.float32(135135) + s * (
        np.float32(62370) + s * (np.float32(3150) + s * np.float32(28))
    )
    return x * numerator / denominator


def _normalize_layer(values: Float32Array) -> Float32Array:
    centred: Float32Array = values - values.mean(axis=-1, keepdims=True)
    centred /= np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + 1e-5)
    return centred


def unpack_lstm_networks(arrays: dict[str, np.ndarray]) -> list[LstmNetwork]:
    """Return the networks in `arrays`, whose first axis is the network index."""
    stacks = {name: stack.astype(np.float32) for name, stack in arrays.items() if "." in name}
    count = len(stacks["inputs.bias"])
    return [LstmNetwork({name: stack[i] for name, stack in stacks.items()}) for i in range(count)]


def predict_mean_logits(networks: Sequence[LstmNetwork], features: Float32Array) -> Float32Array:
    """Return the logits of `features`, averaged over `networks`."""
    logits: Float32Array = np.mean([network(features) for network in networks], axis=0)
    return logits
