import numpy as np
import pytest

from corpus.learning.kth.model import evolve_vector


def test_the_genetic_algorithm_finds_what_least_squares_finds():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 11)) + rng.normal(size=(200, 1))
    values = inputs @ rng.uniform(-3, 3, 11) + rng.normal(size=200)

    weights = evolve_vector(lambda all: ((all @ inputs.T - values) ** 2).sum(axis=1), 11, 5, rng)

    assert weights == pytest.approx(np.linalg.lstsq(inputs, values)[0], abs=0.01)
