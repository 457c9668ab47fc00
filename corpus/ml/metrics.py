"""Regression metrics, computed at once or accumulated over batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from corpus.music.columns import Floats

Row = dict[str, Any]
ByTarget = Mapping[str, Floats]


def has_variance(values: Floats) -> bool:
    """Return whether `values` differ by more than rounding error."""
    return len(values) > 1 and bool(np.ptp(values) > 1e-9 * max(1.0, np.abs(values).max()))


def compute_r2(observed: Floats, predicted: Floats) -> float | None:
    """Return R², which is negative if the mean predicts better; None if `observed` is constant."""
    if not has_variance(observed):
        return None
    return float(1 - np.mean((observed - predicted) ** 2) / observed.var())


def compute_correlation(observed: Floats, predicted: Floats) -> float | None:
    """Return Pearson's r, which is undefined if either side is constant."""
    if not (has_variance(observed) and has_variance(predicted)):
        return None
    return float(np.corrcoef(observed, predicted)[0, 1])


class RunningMoments:
    """Running sums over series of equal length, of which series 0 holds the observed values.

    Each batch is centred before it is merged, which keeps the sums accurate over millions of rows.
    """

    def __init__(self, series: int) -> None:
        self.count = 0
        self._means, self._squared_errors = np.zeros((2, series))
        self._scatter = np.zeros((series, series))
        self._extremes = np.array([[np.inf, -np.inf]] * series)

    def add(self, *series: Floats) -> None:
        """Add the rows at which series 0 is finite."""
        values = np.array(series, dtype=np.float64)[:, np.isfinite(series[0])]
        if not (count := values.shape[1]):
            return
        means, weight = values.mean(axis=1), count / (self.count + count)
        centred, shift = values - means[:, None], means - self._means
        self._scatter += np.einsum("an,bn->ab", centred, centred)
        self._scatter += np.outer(shift, shift) * self.count * weight
        self._squared_errors += ((values - values[0]) ** 2).sum(axis=1)
        self._means += shift * weight
        self._extremes[:, 0] = np.minimum(self._extremes[:, 0], values.min(axis=1))
        self._extremes[:, 1] = np.maximum(self._extremes[:, 1], values.max(axis=1))
        self.count += count

    def has_variance(self, series: int = 0) -> bool:
        """Return whether `series` varies by more than rounding error."""
        return self.count > 1 and has_variance(self._extremes[series])

    def compute_variance(self, series: int) -> float:
        """Return the population variance of `series`."""
        return float(self._scatter[series, series] / self.count)

    def compute_r2(self, series: int) -> float | None:
        """Return the R² of `series` as a prediction of series 0, or None if that is constant."""
        if not self.has_variance():
            return None
        return float(1 - self._squared_errors[series] / self._scatter[0, 0])

    def compute_correlation(self, series: int) -> float | None:
        """Return Pearson's r between `series` and series 0, or None if either is constant."""
        if not (self.has_variance() and self.has_variance(series)):
            return None
        spreads = np.sqrt(self._scatter[0, 0] * self._scatter[series, series])
        return float(np.clip(self._scatter[0, series] / spreads, -1, 1))


class RegressionMetrics:
    """Accumulates the metrics of `evaluate_targets` over batches."""

    def __init__(self) -> None:
        self._moments: dict[str, RunningMoments] = {}
        self._baselines: list[str] = []

    def add(
        self, observed: ByTarget, predicted: ByTarget, baselines: Mapping[str, ByTarget]
    ) -> None:
        """Add a batch: the observed values, and the predictions of the model and each baseline."""
        self._baselines = list(baselines)
        for target, values in observed.items():
            series = [values, *(source[target] for source in (predicted, *baselines.values()))]
            self._moments.setdefault(target, RunningMoments(len(series))).add(*series)

    def to_rows(self) -> list[Row]:
        """Return one row of metrics for each target."""
        return [
            {
                "target": target,
                "r2": moments.compute_r2(1),
                "correlation": moments.compute_correlation(1),
            }
            | {"notes": moments.count}
            | {
                f"{name}_r2": moments.compute_r2(index)
                for index, name in enumerate(self._baselines, start=2)
            }
            for target, moments in self._moments.items()
        ]


def evaluate_targets(
    observed: ByTarget, predicted: ByTarget, baselines: Mapping[str, ByTarget] | None = None
) -> list[Row]:
    """Return `target, r2, correlation, notes` for each target, and `NAME_r2` for each baseline.

    A row counts for a target if its observed value is finite.
    """
    metrics = RegressionMetrics()
    metrics.add(observed, predicted, baselines or {})
    return metrics.to_rows()


def average_metric(rows: list[Row], metric: str = "r2") -> float | None:
    """Return the mean of `metric` over the `rows` in which it is defined."""
    defined = [row[metric] for row in rows if row[metric] is not None]
    return float(np.mean(defined)) if defined else None
