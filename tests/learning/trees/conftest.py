"""Synthetic notes, played by a known tree."""

import numpy as np
import pytest

from corpus.learning.trees.tree import TreeExamples


def compute_planted_targets(inputs):
    # The first two inputs matter only together, so that no single test finds them.
    is_odd = (inputs[:, 0] < 3) ^ (inputs[:, 1] < 5)
    leaf = np.where(inputs[:, 2] < 2, 2, is_odd)
    return np.array([[0.6, 0.2, -0.3], [1.2, -0.1, 0.2], [0.9, 0.3, 0.5]])[leaf]


@pytest.fixture
def planted():
    """Return a function that makes noisy examples, and the targets without the noise."""

    def generate_examples(seed, count=3000, noise=0.05):
        rng = np.random.default_rng(seed)
        inputs = rng.integers(0, [6, 10, 8, 4, 20, 2], (count, 6)).astype(float)
        inputs[rng.random(count) < 0.05, 4] = np.nan
        expected, fragments = compute_planted_targets(inputs), np.sort(rng.integers(0, 10, count))
        targets = expected + noise * rng.standard_normal(expected.shape)
        return TreeExamples(tuple("abcdef"), inputs, targets, fragments, fragments), expected

    return generate_examples
