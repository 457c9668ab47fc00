"""Correlation and clustering of curves that may have gaps."""

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage
lazy from scipy.spatial.distance import pdist, squareform

from corpus.ml.metrics import compute_correlation
from corpus.music.arrays import average_finite
from corpus.music.columns import Floats, Ints

MIN_CLUSTERED_CURVES = 4
_MAX_CLUSTERS = 6
_MIN_POINTS = 3
_MIN_SCATTER = 1e-12


def correlate_finite(first: Floats, second: Floats) -> float | None:
    """Return Pearson's r over the points where both curves are finite, or None."""
    is_finite = np.isfinite(first) & np.isfinite(second)
    return (
        compute_correlation(first[is_finite], second[is_finite])
        if is_finite.sum() >= _MIN_POINTS
        else None
    )


def compute_correlation_matrix(curves: Floats) -> Floats:
    """Return `correlate_finite` for each pair of different rows, and NaN elsewhere."""
    is_finite = np.isfinite(curves).astype(np.float64)
    centred = np.nan_to_num(curves - average_finite(curves.T)[:, None])
    counts = is_finite @ is_finite.T
    sums = centred @ is_finite.T  # Of the row's values, where the column's are known too.
    scatter = centred**2 @ is_finite.T - sums**2 / np.maximum(counts, 1)
    products = centred @ centred.T - sums * sums.T / np.maximum(counts, 1)
    scatter[(scatter <= _MIN_SCATTER) | (counts < _MIN_POINTS)] = np.nan
    correlations: Floats = np.clip(products / np.sqrt(scatter * scatter.T), -1, 1)
    np.fill_diagonal(correlations, np.nan)
    return correlations


def compute_finite_std(values: Floats) -> float | None:
    """Return the standard deviation of the finite values, or None without two."""
    is_finite = values[np.isfinite(values)]
    return float(is_finite.std()) if len(is_finite) > 1 else None


def cluster_curves(curves: Floats) -> tuple[Ints, float | None]:
    """Group rows by their shape with Ward's method. Return the clusters and their silhouette.

    The number of clusters is the one with the best silhouette. They are numbered from 1, by size.
    """
    labels, best_width = np.ones(len(curves), np.int64), None
    if len(curves) < MIN_CLUSTERED_CURVES or curves.shape[1] < _MIN_POINTS:
        return labels, best_width
    shapes = curves - average_finite(curves.T)[:, None]
    shapes = np.nan_to_num(np.where(np.isnan(shapes), average_finite(shapes), shapes))
    distances = pdist(shapes / np.maximum(shapes.std(axis=1, keepdims=True), 1e-9))
    tree = linkage(distances, "ward")
    for count in range(2, min(_MAX_CLUSTERS, len(curves) // 2) + 1):
        candidate_labels = fcluster(tree, count, "maxclust").astype(np.int64) - 1
        if candidate_labels.max() > 0:
            width = _compute_silhouette(squareform(distances), candidate_labels)
            if best_width is None or width > best_width:
                labels, best_width = (
                    np.argsort(-np.bincount(candidate_labels), kind="stable").argsort()[
                        candidate_labels
                    ]
                    + 1,
                    width,
                )
    return labels, best_width


def _compute_silhouette(distances: Floats, labels: Ints) -> float:
    """Rousseeuw's mean width. scikit-learn has it too, but takes a second to import."""
    is_in = labels[:, None] == np.arange(labels.max() + 1)
    sums, sizes = distances @ is_in, is_in.sum(axis=0)
    inner_distances = sums[is_in] / np.maximum(sizes[labels] - 1, 1)
    outer_distances = np.where(is_in, np.inf, sums / sizes).min(axis=1)
    widths = (outer_distances - inner_distances) / np.maximum(
        np.maximum(inner_distances, outer_distances), 1e-12
    )
    return float(np.where(sizes[labels] > 1, widths, 0).mean())
