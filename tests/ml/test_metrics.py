import numpy as np
import pytest

from corpus.ml.metrics import evaluate_targets


def test_undefined_metrics_are_none():
    observed = {"a": np.array([1, 2, 3, np.nan]), "b": np.ones(4)}
    predicted = {"a": np.array([1, 2, 4, 9.0]), "b": np.arange(4.0)}

    rows = evaluate_targets(observed, predicted, {"flat": {"a": np.ones(4), "b": np.ones(4)}})

    assert list(rows[0].values()) == [
        "a",
        0.5,
        pytest.approx(0.98198, abs=1e-5),
        3,
        pytest.approx(-1.5),
    ]
    assert list(rows[1].values()) == ["b", None, None, 4, None]
