"""Activation functions. They use NumPy alone, since importing scipy.special slows start-up."""

import numpy as np
from numpy.typing import NDArray


def sigmoid[Float: np.floating](logits: NDArray[Float]) -> NDArray[Float]:
    """Return the logistic function of `logits`. The tanh form cannot overflow."""
    probabilities: NDArray[Float] = (1 + np.tanh(logits / 2)) / 2
    return probabilities


def softmax[Float: np.floating](logits: NDArray[Float]) -> NDArray[Float]:
    """Return `logits` as probabilities that sum to 1 along the last axis."""
    powers: NDArray[Float] = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers
