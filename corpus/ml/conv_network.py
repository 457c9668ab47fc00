"""Inference for a residual network of dilated convolutions over time. `conv_training` trains it.

Arrays are (time, sequence, feature), so that a shift in time is a contiguous slice.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Float32Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class ConvNetwork:
    dilations: tuple[int, ...]
    # Matrix and bias of the input layer, of each block's two layers, and of the output layer.
    weights: list[Float32Array]

    def __call__(self, features: Float32Array) -> Float32Array:
        hidden = self._apply_layer(0, features)
        for block, dilation in enumerate(self.dilations):
            inner = self._apply_layer(2 * block + 1, stack_neighbours(hidden, dilation))
            hidden += self._apply_layer(2 * block + 2, np.maximum(inner, 0))
        return self._apply_layer(2 * len(self.dilations) + 1, np.maximum(hidden, 0))

    def _apply_layer(self, index: int, values: Float32Array) -> Float32Array:
        # One flat matrix product is far faster than a stacked one.
        flat: Float32Array = values.reshape(-1, values.shape[-1]) @ self.weights[2 * index]
        flat += self.weights[2 * index + 1]
        return flat.reshape(*values.shape[:-1], -1)


def stack_neighbours(values: Float32Array, distance: int) -> Float32Array:
    """Return each step's features between those `distance` steps before and after, zero-padded."""
    stacked = np.zeros((*values.shape[:-1], 3 * values.shape[-1]), values.dtype)
    before, centre, after = np.split(stacked, 3, axis=-1)
    before[distance:], centre[:], after[:-distance] = values[:-distance], values, values[distance:]
    return stacked


def predict_sequence(networks: Sequence[ConvNetwork], features: Float32Array) -> Float32Array:
    """Return the mean (time, output) logits of `networks` for one (time, feature) sequence."""
    logits: Float32Array = np.mean([network(features[:, None]) for network in networks], axis=0)
    return logits[:, 0]


def pack_networks(prefix: str, networks: Sequence[ConvNetwork]) -> dict[str, np.ndarray]:
    """Return `networks` of one shape as float16 arrays, whose names start with `prefix`."""
    layers = zip(*(network.weights for network in networks), strict=True)
    arrays = {f"{prefix}_{i}": np.array(layer, np.float16) for i, layer in enumerate(layers)}
    return arrays | {f"{prefix}_dilations": np.array(networks[0].dilations)}


def unpack_networks(prefix: str, arrays: Mapping[str, np.ndarray]) -> list[ConvNetwork]:
    """Return the networks that `pack_networks` stored under `prefix`."""
    dilations = tuple(arrays[f"{prefix}_dilations"].tolist())
    layers = [arrays[f"{prefix}_{i}"].astype(np.float32) for i in range(4 * len(dilations) + 4)]
    return [ConvNetwork(dilations, list(weights)) for weights in zip(*layers, strict=True)]
