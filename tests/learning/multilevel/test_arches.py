import numpy as np
import pytest

from corpus.learning.multilevel.arches import build_arches, decompose
from corpus.ml.metrics import compute_r2


def test_planted_arches_are_found_at_their_levels(build_features):
    labels = [("phrase", at, at + 15, "") for at in (0, 16)]
    labels += [("segment", at, at + 4, "") for at in range(0, 32, 4)]
    features = build_features("C5:8 D5 E5 F5 G5 F5 E5 D5 | " * 8, labels=labels)
    whole, short = (np.linspace(-1, 1, length) ** 2 for length in (64, 8))
    short = np.tile(short - short.mean(), 8)
    values = whole + short
    values[5] = np.nan

    curves = decompose(values, build_arches(features))

    is_finite = np.isfinite(values)
    assert sum(curves.values())[is_finite] == pytest.approx(values[is_finite])
    assert compute_r2(whole[is_finite], curves["period"][is_finite]) > 0.95
    assert compute_r2(short[is_finite], curves["segment"][is_finite]) > 0.95
    assert np.nanmax(np.abs(curves["note"])) < 1e-4
