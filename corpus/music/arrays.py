"""Reading, averaging and searching arrays. In a float array, NaN is an unknown value."""

import numpy as np
lazy import pyarrow as pa

from corpus.music.columns import Bools, Floats, Ints


def read_floats(table: pa.Table, name: str, missing: float = np.nan) -> Floats:
    """Return a numeric or boolean column as floats, with `missing` for NULL."""
    values: Floats = table[name].cast(pa.float64(), safe=False).fill_null(missing).to_numpy()
    return values


def read_flags(table: pa.Table, name: str) -> Bools:
    """Return a boolean column, with False for NULL."""
    return read_floats(table, name, 0) > 0


def average_finite(values: Floats) -> Floats:
    """Return the mean along the first axis, which is NaN where no value is finite."""
    counts = np.isfinite(values).sum(axis=0)
    means: Floats = np.nansum(values, axis=0) / np.where(counts > 0, counts, np.nan)
    return means


def compute_group_means(group_index: Ints, group_count: int, values: Floats) -> Floats:
    """Return the mean of the finite `values` in each group of the last axis; NaN if it has none."""
    rows = np.atleast_2d(values)
    cells = (np.arange(len(rows))[:, None] * group_count + group_index).ravel()
    is_finite = np.isfinite(rows).ravel()
    counts = np.bincount(cells, is_finite, len(rows) * group_count)
    sums = np.bincount(cells, np.where(is_finite, rows.ravel(), 0), len(rows) * group_count)
    return (sums / np.where(counts > 0, counts, np.nan)).reshape(*values.shape[:-1], group_count)


def find_indices(keys: Ints, queries: Ints) -> Ints:
    """Return the index in `keys` of each of `queries`, or -1 if it is absent."""
    order = np.argsort(keys)
    indices = order.take(np.searchsorted(keys[order], queries), mode="clip")
    return np.where(keys[indices] == queries, indices, -1)


def find_unique_rows(matrix: np.ndarray) -> tuple[Ints, Ints]:
    """Return the first index of each distinct row, and each row's index among the distinct."""
    # Comparing whole rows as bytes is much faster than `np.unique(axis=0)`.
    keys = np.ascontiguousarray(matrix).view(f"V{matrix.itemsize * matrix.shape[1]}").ravel()
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, inverse
