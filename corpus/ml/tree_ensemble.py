"""Inference for scikit-learn's gradient-boosted classifiers, exported as flat arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from io import BytesIO

import numpy as np
from numpy.typing import NDArray

from corpus.runtime.jit import compiled

# After this many trees, a row whose log odds exceed this magnitude skips the remaining trees.
_MIN_TREES, EARLY_EXIT_LOG_ODDS = 40, 7.0


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """One entry for each node of all trees. The field names are keys in stored .npz files."""

    roots: NDArray[np.int32]
    feature: NDArray[np.int32]  # Negative at a leaf.
    value: NDArray[np.float32]  # A leaf's log odds, or the highest value for the first child.
    children: NDArray[np.int32]

    def predict_log_odds(self, features: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return the log odds of the positive class for each row of `features`."""
        return _sum_leaves(features, self.roots, self.feature, self.value, self.children)


def serialize_ensembles(ensembles: Sequence[TreeEnsemble], credit: str) -> bytes:
    """Return an .npz file of `ensembles` and the `credit` for their training data."""
    arrays = {
        f"{name}{number}": array
        for number, ensemble in enumerate(ensembles)
        for name, array in vars(ensemble).items()
    }
    content = BytesIO()
    np.savez_compressed(content, rounds=len(ensembles), credit=credit, allow_pickle=False, **arrays)
    return content.getvalue()


def unpack_ensembles(arrays: Mapping[str, np.ndarray]) -> list[TreeEnsemble]:
    """Return the ensembles in the `arrays` of a file from `serialize_ensembles`."""
    return [
        TreeEnsemble(*(arrays[f"{field.name}{number}"] for field in fields(TreeEnsemble)))
        for number in range(int(arrays["rounds"]))
    ]


@compiled
def _sum_leaves(
    features: NDArray[np.float32],
    roots: NDArray[np.int32],
    feature: NDArray[np.int32],
    value: NDArray[np.float32],
    children: NDArray[np.int32],
) -> NDArray[np.float64]:
    sums, active = np.zeros(len(features)), np.arange(len(features))
    active_count, nodes, pending = len(active), np.empty_like(active), np.empty_like(active)
    for tree in range(len(roots)):
        # All rows descend one level at a time, which avoids a branch misprediction at each node.
        pending_count = active_count if feature[roots[tree]] >= 0 else 0
        for index in range(active_count):
            pending[index], nodes[active[index]] = active[index], roots[tree]
        while pending_count:
            level_count, pending_count = pending_count, 0
            for index in range(level_count):
                row = np.uint32(pending[index])
                node = np.uint32(nodes[row])
                is_above = features[row, np.uint32(feature[node])] > value[node]
                child = np.uint32(children[node, np.uint32(is_above)])
                nodes[row], pending[np.uint32(pending_count)] = child, row
                pending_count += feature[child] >= 0
        level_count, active_count = active_count, 0
        for index in range(level_count):
            sums[active[index]] += value[nodes[active[index]]]
            active[active_count] = active[index]
            active_count += tree < _MIN_TREES or abs(sums[active[index]]) <= EARLY_EXIT_LOG_ODDS
    return sums
