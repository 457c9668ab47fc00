"""A fitted ensemble of oblivious trees, in which all nodes at one depth share their split.

It is separate from `boosting`, so that predicting does not pay for importing numba.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from corpus.music.columns import Floats, Ints

FeatureMatrix = NDArray[np.float32]  # Features by rows. NaN is below every threshold.
_BATCH_SIZE = 4096


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A fitted ensemble. The prediction is `mean` plus one leaf value from each tree."""

    mean: float
    split_features: Ints  # Trees by depths.
    thresholds: FeatureMatrix
    leaf_values: Floats  # Trees by leaves. Bit d of a leaf's index is the outcome of split d.

    def predict(self, inputs: FeatureMatrix) -> Floats:
        """Return the prediction for each column of `inputs`."""
        predicted = np.full(inputs.shape[1], self.mean)
        tree_count, max_depth = self.split_features.shape
        for first in range(0, len(predicted), _BATCH_SIZE):
            batch = inputs[:, first : first + _BATCH_SIZE]
            leaves = np.zeros((tree_count, batch.shape[1]), np.uint8)
            for depth in range(max_depth):
                is_above = batch[self.split_features[:, depth]] > self.thresholds[:, depth, None]
                leaves |= is_above.view(np.uint8) << depth
            reached = np.take_along_axis(self.leaf_values, leaves, axis=1)
            predicted[first : first + _BATCH_SIZE] += reached.sum(axis=0)
        return predicted

    def to_json(self) -> dict[str, Any]:
        return {
            "mean": self.mean,
            "tested": self.split_features.tolist(),
            "thresholds": self.thresholds.tolist(),
            "values": self.leaf_values.tolist(),
        }

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> Self:
        thresholds = np.array(body["thresholds"], np.float32)
        return cls(body["mean"], np.array(body["tested"]), thresholds, np.array(body["values"]))
