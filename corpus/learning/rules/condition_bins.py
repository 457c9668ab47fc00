"""The candidate conditions as bins, in the form that beam search reads."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpus.learning.rules.candidates import build_conditions
from corpus.learning.rules.rule import Condition, OneOf, Rule
from corpus.learning.rules.table import NoteTable, RowIndices
from corpus.runtime.jit import compiled

# A rule during the search: the indices of its conditions.
CandidateRule = tuple[int, ...]
# For each note, its soft label as the real part and its weight as the imaginary part.
WeightedLabels = NDArray[np.complex64]


@dataclass(frozen=True, eq=False)
class ConditionBins:
    """Conditions over binned attributes, so that one histogram pass scores all of them.

    All notes of a bin satisfy the same conditions. Bins keep the order of the values.
    """

    conditions: list[Condition]
    attribute_indices: list[int]
    bins: NDArray[np.uint8]  # Attributes by notes.
    _bins_by_note: NDArray[np.uint8]
    _accepts: list[NDArray[np.bool_]]
    # Condition i sums the histogram's cells _cells[_starts[i] : _starts[i + 1]].
    _cells: NDArray[np.uint32]
    _starts: NDArray[np.intp]
    _width: int

    @classmethod
    def from_table(
        cls, table: NoteTable, attributes: Sequence[str], nominal: Collection[str] = ()
    ) -> Self:
        """Return the bins of `attributes`. `nominal` ones are numbers without an order."""
        conditions: list[Condition] = []
        attribute_indices: list[int] = []
        accepts: list[NDArray[np.bool_]] = []
        binned: list[NDArray[np.uint8]] = []
        for attribute in attributes:
            column = table.columns[attribute]
            new_conditions = build_conditions(attribute, column, attribute in nominal)
            if len(new_conditions) > 2:
                new_conditions += [
                    OneOf(attribute, c.values, True) for c in new_conditions if isinstance(c, OneOf)
                ]
            if not new_conditions:
                continue
            truth_table = np.array([column.test_codes(condition) for condition in new_conditions])
            _, first, bin_index = np.unique(
                truth_table, axis=1, return_index=True, return_inverse=True
            )
            conditions += new_conditions
            attribute_indices += [len(binned)] * len(new_conditions)
            accepts += list(truth_table[:, np.sort(first)])
            binned.append(first.argsort().argsort().astype(np.uint8)[bin_index].take(column.codes))
        bins = np.array(binned, np.uint8).reshape(len(binned), table.length)
        return cls._from_bins(conditions, attribute_indices, accepts, bins)

    def select(self, selected_attributes: Sequence[int]) -> Self:
        """Return the conditions on `selected_attributes`, which are row indices of `bins`."""
        new_index = {old: new for new, old in enumerate(selected_attributes)}
        retained = [index for index, old in enumerate(self.attribute_indices) if old in new_index]
        return self._from_bins(
            [self.conditions[index] for index in retained],
            [new_index[self.attribute_indices[index]] for index in retained],
            [self._accepts[index] for index in retained],
            self.bins[selected_attributes],
        )

    @classmethod
    def _from_bins(
        cls,
        conditions: list[Condition],
        attribute_indices: list[int],
        accepts: list[NDArray[np.bool_]],
        bins: NDArray[np.uint8],
    ) -> Self:
        width = max(map(len, accepts), default=1)
        cells = [
            np.flatnonzero(a) + width * i for a, i in zip(accepts, attribute_indices, strict=True)
        ]
        return cls(
            conditions,
            attribute_indices,
            bins,
            np.ascontiguousarray(bins.T),
            accepts,
            np.concatenate([[], *cells]).astype(np.uint32),
            np.cumsum([0, *map(len, cells)]),
            width,
        )

    def sum_labels(self, rows: RowIndices, labels: WeightedLabels) -> WeightedLabels:
        """Return, for each condition, the summed `labels` of the `rows` that satisfy it."""
        return _sum_labels(self._bins_by_note, rows, labels, self._width, self._cells, self._starts)

    def select_covered(self, rows: RowIndices, rule: CandidateRule) -> RowIndices:
        """Return the `rows` that `rule` covers."""
        for index in rule:
            rows = _filter_rows(
                rows, self.bins[self.attribute_indices[index]], self._accepts[index]
            )
        return rows

    def select_uncovered(self, rows: RowIndices, rules: Iterable[CandidateRule]) -> RowIndices:
        """Return the `rows` that none of `rules` covers."""
        return rows[~self._mark_covered(rows, rules)]

    def select_covered_by_any(self, rows: RowIndices, rules: Iterable[CandidateRule]) -> RowIndices:
        """Return the `rows` that at least one of `rules` covers."""
        return rows[self._mark_covered(rows, rules)]

    def _mark_covered(self, rows: RowIndices, rules: Iterable[CandidateRule]) -> NDArray[np.bool_]:
        is_covered = np.zeros(self.bins.shape[1], bool)
        for rule in rules:
            is_covered[self.select_covered(rows, rule)] = True
        return is_covered[rows]

    def build_rule(self, target_class: str, rule: CandidateRule) -> Rule:
        """Return `rule` with conditions in place of their indices."""
        return Rule.from_conditions(target_class, (self.conditions[index] for index in rule))


@compiled
def _sum_labels(
    bins: NDArray[np.uint8],
    rows: RowIndices,
    labels: WeightedLabels,
    width: int,
    cells: NDArray[np.uint32],
    starts: NDArray[np.intp],
) -> WeightedLabels:
    histogram = np.zeros((bins.shape[1], width), np.complex64)
    for row in rows:
        note_bins, label = bins[row], labels[row]
        for attribute in range(len(note_bins)):
            histogram[attribute, note_bins[attribute]] += label
    flat = histogram.ravel()
    sums = np.zeros(len(starts) - 1, np.complex64)
    for condition in range(len(sums)):
        total = np.complex64(0)
        for cell in cells[starts[condition] : starts[condition + 1]]:
            total += flat[cell]
        sums[condition] = total
    return sums


@compiled
def _filter_rows(
    rows: RowIndices, bins: NDArray[np.uint8], accepts: NDArray[np.bool_]
) -> RowIndices:
    accepted = np.empty(len(rows) + 1, np.intp)
    count = 0
    for row in rows:
        accepted[np.uint64(count)] = row
        count += accepts[bins[np.uint64(row)]]
    return accepted[:count]
