"""Gradient boosting of oblivious trees, for squared error.

Each tree sees a sample of the rows and of the features. scikit-learn's booster can do neither
without paying for all of them, and has no public way to export its trees.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpus.ml.oblivious_trees import BoostedTrees, FeatureMatrix
from corpus.music.columns import Floats, Ints
from corpus.runtime.jit import compiled

Codes = NDArray[np.uint8]
Histograms = NDArray[np.complex64]
_MAX_CUTS = 31
_NAN_VALUE = -1e30
_QUANTILE_SAMPLE_SIZE = 8000
_STORED_DECIMALS = 5


@dataclass(frozen=True)
class BoostingConfig:
    """Hyperparameters. A leaf value is sum(residuals) / (row_count + l2_regularization)."""

    tree_count: int
    depth: int
    learning_rate: float
    l2_regularization: float = 30.0
    feature_fraction: float = 0.2
    max_rows_per_tree: int = 12_000


@dataclass(frozen=True, eq=False)
class BinnedFeatures:
    """A row's code for a feature is the number of that feature's `cuts` below its value."""

    cuts: list[FeatureMatrix]
    codes: Codes

    @classmethod
    def from_features(cls, inputs: FeatureMatrix) -> Self:
        """Return `inputs` binned at their distinct values, or at quantiles if there are many."""
        cuts, codes = [], np.zeros(inputs.shape, np.uint8)
        for row, values in enumerate(inputs):
            values = np.nan_to_num(values, nan=_NAN_VALUE)
            levels = np.unique(values)
            if len(levels) > _MAX_CUTS:
                sample = np.sort(values[:: len(values) // _QUANTILE_SAMPLE_SIZE + 1])
                levels = np.unique(sample[np.linspace(0, len(sample) - 1, _MAX_CUTS).astype(int)])
            cuts.append(levels)
            codes[row] = np.searchsorted(levels, values)
        return cls(cuts, codes)


def fit_boosted_trees(
    binned: BinnedFeatures, values: Floats, config: BoostingConfig, rng: np.random.Generator
) -> BoostedTrees:
    """Return an ensemble fitted to the rows whose value in `values` is finite."""
    labelled = np.flatnonzero(np.isfinite(values))
    mean = float(values[labelled].mean()) if len(labelled) else 0.0
    tree_count = config.tree_count if len(labelled) else 1
    features, cut = np.zeros((2, tree_count, config.depth), np.int64)
    leaf_values = np.zeros((tree_count, 2**config.depth))
    codes, residuals = np.ascontiguousarray(binned.codes[:, labelled]), values[labelled] - mean
    codes_by_row = np.ascontiguousarray(codes.T)
    widths = np.array([len(cuts) + 1 for cuts in binned.cuts])
    row_fraction = min(config.max_rows_per_tree / max(len(labelled), 1), 0.7)
    l2 = config.l2_regularization
    for tree in range(tree_count):
        samples = np.flatnonzero(rng.random(len(labelled)) < row_fraction)
        inputs = rng.permutation(len(codes))[: int(np.ceil(config.feature_fraction * len(codes)))]
        splits = features[tree], cut[tree]
        _choose_splits(codes_by_row, widths, residuals, samples, inputs, l2, *splits)
        _fit_leaves(codes, residuals, *splits, l2, config.learning_rate, leaf_values[tree])
    thresholds = [
        binned.cuts[row][index] for row, index in zip(features.flat, cut.flat, strict=True)
    ]
    return BoostedTrees(
        mean,
        features,
        np.array(thresholds, np.float32).reshape(features.shape),
        leaf_values.round(_STORED_DECIMALS),
    )


@compiled
def _choose_splits(
    codes_by_row: Codes,
    widths: Ints,
    residuals: Floats,
    samples: Ints,
    inputs: Ints,
    l2: float,
    features: Ints,
    cut: Ints,
) -> None:
    columns = inputs.astype(np.uint32)
    # Leaves by features by codes. The real part sums residuals; the imaginary part counts rows.
    histograms = np.zeros((1 << len(features) - 1, len(inputs), _MAX_CUTS + 1), np.complex64)
    leaves = np.zeros(len(samples), np.uint32)
    subset = np.arange(len(samples))
    _accumulate(histograms, codes_by_row, columns, residuals, samples, leaves, subset)
    for depth in range(len(features)):
        leaf_count = 1 << depth
        best, cut[depth] = _find_best_split(histograms[:leaf_count], widths[inputs], l2)
        features[depth] = inputs[best]
        if depth == len(features) - 1:
            break
        # Only the smaller side of the split is counted: the other is the parent's remainder.
        above_count = histograms[:leaf_count, best, cut[depth] + 1 :].sum().imag
        is_above_smaller = 2 * above_count < len(samples)
        subset_size, column, limit = 0, columns[best], cut[depth]
        for index in range(len(samples)):
            is_above = codes_by_row[np.uint64(samples[index]), column] > limit
            subset[np.uint64(subset_size)] = index
            subset_size += is_above == is_above_smaller
            leaves[index] += is_above * leaf_count
        below, above = histograms[:leaf_count], histograms[leaf_count : 2 * leaf_count]
        smaller, larger = above.ravel(), below.ravel()
        if not is_above_smaller:
            smaller, larger = larger, smaller
            for cell in range(len(smaller)):
                larger[cell], smaller[cell] = smaller[cell], 0
        _accumulate(
            histograms, codes_by_row, columns, residuals, samples, leaves, subset[:subset_size]
        )
        larger -= smaller


@compiled
def _accumulate(
    histograms: Histograms,
    codes_by_row: Codes,
    columns: NDArray[np.uint32],
    residuals: Floats,
    samples: Ints,
    leaves: NDArray[np.uint32],
    subset: Ints,
) -> None:
    for index in subset:
        sample, leaf = np.uint64(samples[index]), leaves[index]
        weighted = np.complex64(residuals[sample] + 1j)
        for row in range(np.uint64(len(columns))):
            histograms[leaf, row, codes_by_row[sample, columns[row]]] += weighted


@compiled
def _find_best_split(histograms: Histograms, widths: Ints, l2: float) -> tuple[int, int]:
    """Return the feature and cut indices with the highest gain, summed over all leaves."""
    best_gain, best_row, best_cut = -1.0, 0, 0
    gains = np.zeros(_MAX_CUTS)
    for row in range(len(widths)):
        gains[:] = 0
        for leaf in range(len(histograms)):
            below = above = np.complex64(0)
            for code in range(widths[row]):
                above += histograms[leaf, row, code]
            for code in range(widths[row] - 1):
                below += histograms[leaf, row, code]
                above -= histograms[leaf, row, code]
                gains[code] += below.real**2 / (below.imag + l2)
                gains[code] += above.real**2 / (above.imag + l2)
        for code in range(widths[row] - 1):
            if gains[code] > best_gain:
                best_gain, best_row, best_cut = gains[code], row, code
    return best_row, best_cut


@compiled
def _fit_leaves(
    codes: Codes,
    residuals: Floats,
    features: Ints,
    cut: Ints,
    l2: float,
    learning_rate: float,
    out: Floats,
) -> None:
    leaves = find_leaves(codes, features, cut)
    counts = np.full(len(out), l2)
    for sample in range(len(residuals)):
        out[leaves[sample]] += residuals[sample]
        counts[leaves[sample]] += 1
    out *= learning_rate / counts
    for sample in range(len(residuals)):
        residuals[sample] -= out[leaves[sample]]


@compiled
def find_leaves(codes: Codes, features: Ints, cut: Ints) -> Codes:
    """Return the leaf that each row reaches in one tree."""
    leaves = np.zeros(codes.shape[1], np.uint8)
    for depth in range(len(features)):
        column, limit, bit = codes[features[depth]], np.uint8(cut[depth]), np.uint8(1 << depth)
        for sample in range(len(leaves)):
            leaves[sample] |= bit if column[sample] > limit else np.uint8(0)
    return leaves
