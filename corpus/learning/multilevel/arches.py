"""The melody's groups at each level, and the decomposition of a curve into their arches.

As in Widmer and Tobudic (2003), each group gets the parabola that best fits the residuals of the
larger groups.
"""

import numpy as np

from corpus.music.columns import Floats, Ints
from corpus.rendering.features import ScoreFeatures

LEVELS = ("period", "phrase", "segment")
_MAX_PHRASES_PER_PERIOD = 4

# Smaller groups get a line or a constant, so that an arch never interpolates its notes.
_MIN_NOTES_BY_DEGREE = np.array([1, 4, 6])


def find_group_starts(features: ScoreFeatures, level: str) -> Ints:
    """Return the first melody note of each group at `level`.

    A period is a run of phrases up to a perfect authentic cadence, or of four phrases.
    """
    if level != "period":
        return find_span_starts(features, f"quarters_in_{level}")
    phrases = find_span_starts(features, "quarters_in_phrase")
    cadences = features.notes["cadence"].to_numpy(zero_copy_only=False)
    is_cadence = cadences[features.melody_rows] == "PAC"
    starts, count = phrases[:1].tolist(), 0
    for first, following in zip(phrases.tolist(), phrases[1:].tolist(), strict=False):
        count += 1
        if count == _MAX_PHRASES_PER_PERIOD or is_cadence[first + 1 : following + 1].any():
            starts.append(following)
            count = 0
    return np.array(starts, dtype=np.int64)


def find_span_starts(features: ScoreFeatures, elapsed_column: str) -> Ints:
    """Return the melody notes at which `elapsed_column`, a count of quarters, restarts."""
    quarters = features.onset_quarter[features.melody_rows]
    start_quarter = quarters - features.get_melody_column(elapsed_column)
    return np.flatnonzero(np.abs(np.diff(np.nan_to_num(start_quarter, nan=-1), prepend=-2)) > 1e-6)


def assign_groups(starts: Ints, length: int) -> Ints:
    """Return the group index of each of `length` notes."""
    return np.searchsorted(starts, np.arange(length), side="right") - 1


def compute_group_positions(quarters: Floats, starts: Ints) -> Floats:
    """Return each note's position from 0, at its group's first onset, to 1 at the last."""
    group = assign_groups(starts, len(quarters))
    first, last = quarters[starts], quarters[np.append(starts[1:], len(quarters)) - 1]
    span = (last - first)[group]
    return np.where(span > 0, (quarters - first[group]) / np.maximum(span, 1e-9), 0.5)


class Arches:
    """The groups of one level of a melody."""

    def __init__(self, features: ScoreFeatures, level: str) -> None:
        quarters = features.onset_quarter[features.melody_rows]
        self.starts = find_group_starts(features, level)
        self.group = assign_groups(self.starts, len(quarters))
        self.position = compute_group_positions(quarters, self.starts)
        self.sizes = np.bincount(self.group)
        is_free = self.sizes[:, None] >= _MIN_NOTES_BY_DEGREE
        self.coefficient_count = int(is_free.sum())
        self._basis = np.vander(2 * self.position - 1, 3, increasing=True) * is_free[self.group]

    def fit(self, values: Floats) -> Floats:
        """Return the least-squares arches through the finite `values`."""
        basis = self._basis * np.isfinite(values)[:, None]
        products = np.add.reduceat(basis[:, :, None] * basis[:, None, :], self.starts)
        sums = np.add.reduceat(basis * np.nan_to_num(values)[:, None], self.starts)
        weights = np.linalg.solve(products + 1e-6 * np.eye(3), sums[:, :, None])[:, :, 0]
        curve: Floats = (self._basis * weights[self.group]).sum(axis=1)
        return curve

    def compute_group_means(self, values: Floats) -> Floats:
        """Return, for each note, the mean of `values` in its group."""
        means: Floats = (np.bincount(self.group, values) / self.sizes)[self.group]
        return means


def build_arches(features: ScoreFeatures) -> dict[str, Arches]:
    """Return the groups of each level, from the largest down."""
    return {level: Arches(features, level) for level in LEVELS}


def decompose(values: Floats, arches: dict[str, Arches]) -> dict[str, Floats]:
    """Return each level's curve and, as 'note', the residuals. Their sum is `values`."""
    curves = {}
    for level, level_arches in arches.items():
        curves[level] = np.where(np.isfinite(values), level_arches.fit(values), np.nan)
        values = values - curves[level]
    return curves | {"note": values}
