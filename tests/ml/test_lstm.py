import numpy as np
from scipy.special import expit

from corpus.ml.lstm import run_lstm


def test_the_compiled_lstm_follows_its_equations_in_both_directions():
    rng = np.random.default_rng(0)
    inputs = rng.normal(0, 4, (50, 32)).astype(np.float32)
    recurrent = rng.normal(0, 0.5, (8, 32)).astype(np.float32)
    state, cell, expected = np.zeros(8), np.zeros(8), []
    for row in inputs:
        input_gate, forget_gate, candidate, output_gate = np.split(row + state @ recurrent, 4)
        cell = expit(forget_gate) * cell + expit(input_gate) * np.tanh(candidate)
        state = expit(output_gate) * np.tanh(cell)
        expected.append(state)

    np.testing.assert_allclose(run_lstm(inputs, recurrent, 1), expected, atol=1e-3)
    np.testing.assert_allclose(
        run_lstm(inputs[::-1].copy(), recurrent, -1)[::-1], expected, atol=1e-3
    )
