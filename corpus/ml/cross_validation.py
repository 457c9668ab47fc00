"""Cross-validation folds that keep each work whole."""

import numpy as np
from numpy.typing import NDArray

from corpus.errors import CorpusError


def assign_folds(
    work_ids: NDArray[np.integer], fold_count: int, rng: np.random.Generator
) -> NDArray[np.int16]:
    """Return each row's fold, from 0, with all rows of a work in one fold.

    Repeats, movements and other pianists' performances of a work would leak across a split by row.
    Works are assigned in random order, each to the fold that has the fewest rows so far.
    """
    sizes = np.bincount(work_ids)
    works = np.flatnonzero(sizes)
    if fold_count < 2:
        raise CorpusError(f"Cross-validation needs at least 2 folds, not {fold_count}.")
    if fold_count > len(works):
        remedy = f"Use at most {len(works)} folds." if len(works) > 1 else "Add another work."
        raise CorpusError(
            f"{fold_count} folds need {fold_count} works, as each holds out whole works, "
            f"but the set has {len(works)}. {remedy}"
        )
    work_folds = np.zeros(len(sizes), np.int16)
    fold_sizes = np.zeros(fold_count, np.int64)
    for work in rng.permutation(works):
        work_folds[work] = smallest = fold_sizes.argmin()
        fold_sizes[smallest] += sizes[work]
    return work_folds.take(work_ids)
