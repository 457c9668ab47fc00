"""Contrast-set mining: rules that tell two groups of performances apart. Widmer (2001), §7."""

import numpy as np
from numpy.typing import NDArray

from corpus.learning.rules.beam_search import BeamSearch, smooth_labels
from corpus.learning.rules.condition_bins import ConditionBins
from corpus.learning.rules.evaluation import Row
from corpus.learning.rules.sentences import format_situation
from corpus.learning.rules.table import ClassExamples, RowIndices

_MIN_DIFFERENCE = 0.15
_MIN_STANDARD_ERRORS = 3.0
_MIN_NOTES = 10
_CONDITION_COST = 1.5
_MAX_RULES, _MAX_CONDITIONS = 3, 3


def find_contrasts(
    examples: ClassExamples,
    bins: ConditionBins,
    is_first: NDArray[np.bool_],
    passages: NDArray[np.intp],
    names: tuple[str, str],
    rng: np.random.Generator,
) -> list[Row]:
    """Return a row for each rule under which the class is more frequent in one of two groups.

    Rules are learned on the even-numbered `passages`, and tested and measured on the odd ones.
    """
    is_positive = examples.table.to_mask(examples.positive)
    is_labelled = is_positive | examples.table.to_mask(examples.negative)
    train_rows, test_rows = (
        np.flatnonzero(is_labelled & (passages % 2 == half)) for half in (0, 1)
    )
    if not bins.conditions or len(np.unique(is_first[train_rows])) < 2:
        return []
    # Residuals from a model of both groups, so that music played by only one is no contrast.
    residuals = is_positive - smooth_labels(bins, is_positive, train_rows, rng).probabilities
    first_fraction = is_first[train_rows].mean()
    weights = np.where(is_first, 1 - first_fraction, first_fraction)
    weights /= max(first_fraction, 1 - first_fraction)
    rows = []
    for name, in_group in zip(names, (is_first, ~is_first), strict=True):
        labels = (weights * (np.where(in_group, residuals, -residuals) + 1j)).astype(np.complex64)
        search = BeamSearch(bins, labels, _MIN_DIFFERENCE / 2, _CONDITION_COST, _MAX_CONDITIONS)
        for candidate in search.find_rules(train_rows, _MAX_RULES):
            covered = bins.select_covered(test_rows, candidate)
            sides = covered[in_group[covered]], covered[~in_group[covered]]
            is_large = min(map(len, sides)) >= _MIN_NOTES
            if not (is_large and _is_significantly_higher(sides, is_positive, passages)):
                continue
            rule = bins.build_rule(examples.target_class, candidate)
            rows.append(
                {
                    "target_class": rule.target_class,
                    "commoner_in": name,
                    "share": float(is_positive[sides[0]].mean()),
                    "other_share": float(is_positive[sides[1]].mean()),
                    "notes": len(sides[0]),
                    "other_notes": len(sides[1]),
                    "situation": format_situation(rule),
                    "conditions": rule.premise,
                }
            )
    return rows


def _is_significantly_higher(
    sides: tuple[RowIndices, RowIndices], is_positive: NDArray[np.bool_], passages: NDArray[np.intp]
) -> bool:
    """Return whether the first side's rate is higher, with errors clustered by passage."""
    rates = [is_positive[rows].mean() for rows in sides]
    first, second = (
        np.bincount(passages[rows], is_positive[rows] - rate, passages.max() + 1) / len(rows)
        for rows, rate in zip(sides, rates, strict=True)
    )
    pooled = is_positive[np.concatenate(sides)].mean()
    binomial_error = np.sqrt(pooled * (1 - pooled) * sum(1 / len(rows) for rows in sides))
    error = max(float(np.linalg.norm(first - second)), binomial_error)
    return bool(rates[0] - rates[1] > _MIN_STANDARD_ERRORS * error)
