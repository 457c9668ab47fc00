"""The conditions that a learner may choose from, and which notes satisfy each."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpus.learning.rules.rule import Condition, OneOf, build_interval
from corpus.learning.rules.table import Bitset, EncodedColumn, NoteTable, RowIndices, pack_bits

MAX_THRESHOLDS = 16
MAX_VALUES = 64


@dataclass(frozen=True, slots=True)
class Candidates:
    """Thresholds on each numeric attribute, and the most frequent values of the others.

    All parts of a table share them, so that rules learned separately agree on their thresholds.
    """

    conditions: list[Condition]
    # For each attribute: its notes' codes, and its conditions × codes.
    _truth_tables: list[tuple[NDArray[np.unsignedinteger], NDArray[np.bool_]]]

    @classmethod
    def from_table(
        cls, table: NoteTable, attributes: Sequence[str], nominal: Collection[str] = ()
    ) -> Self:
        """Return the conditions on `attributes`. `nominal` ones are numbers without an order."""
        conditions: list[Condition] = []
        truth_tables = []
        for attribute in attributes:
            column = table.columns[attribute]
            attribute_conditions = build_conditions(attribute, column, attribute in nominal)
            if attribute_conditions:
                conditions += attribute_conditions
                truth_table = np.array([column.test_codes(c) for c in attribute_conditions])
                truth_tables.append((column.codes, truth_table))
        return cls(conditions, truth_tables)

    def evaluate_conditions(self, rows: RowIndices) -> Bitset:
        """Return one bitset over `rows` for each condition."""
        return np.concatenate(
            [pack_bits(table.take(codes[rows], axis=1)) for codes, table in self._truth_tables]
        )


def build_conditions(attribute: str, column: EncodedColumn, is_nominal: bool) -> list[Condition]:
    """Return threshold conditions for an ordered `column`, and otherwise equality conditions."""
    is_ordered = column.kind == "number" and not is_nominal
    build = _build_threshold_conditions if is_ordered else _build_value_conditions
    return build(attribute, column)


def _build_value_conditions(attribute: str, column: EncodedColumn) -> list[Condition]:
    frequencies = column.count_levels()
    most_frequent = np.argsort(-frequencies, kind="stable")[:MAX_VALUES]
    return [
        OneOf(attribute, (column.get_value(code),)) for code in most_frequent if frequencies[code]
    ]


def _build_threshold_conditions(attribute: str, column: EncodedColumn) -> list[Condition]:
    frequencies = column.count_levels()
    usable = (frequencies > 0) & np.isfinite(column.levels)
    levels, sizes = column.levels[usable], frequencies[usable]
    cumulative, is_integer = np.cumsum(sizes), (levels % 1 == 0).all()
    cuts = np.arange(len(levels) - 1)
    if len(cuts) > MAX_THRESHOLDS:
        # Both sides of each quantile's level, since one note value may hold half of the notes.
        quantiles = np.linspace(0.02, 0.98, MAX_THRESHOLDS) * cumulative[-1]
        quantile_levels = np.searchsorted(cumulative, quantiles)
        is_common = sizes[quantile_levels] * 4 * MAX_THRESHOLDS > cumulative[-1]
        cuts = np.intersect1d(
            cuts, np.concatenate([quantile_levels, quantile_levels[is_common] - 1])
        )
    conditions: list[Condition] = []
    for cut in cuts:
        below, above = float(levels[cut]), float(levels[cut + 1])
        # A fraction is cut at the more frequent level: "over a quarter", not "at least 1.0625".
        if is_integer:
            operators = {"<=": below, ">=": above}
        elif sizes[cut] >= sizes[cut + 1]:
            operators = dict.fromkeys(("<=", ">"), _round_threshold(below, above))
        else:
            operators = dict.fromkeys(("<", ">="), _round_threshold(above, below))
        conditions += [build_interval(attribute, *bound) for bound in operators.items()]
    return conditions


def _round_threshold(level: float, neighbour: float) -> float:
    """Return `level`, or a number with fewer digits that lies between it and its neighbour."""
    towards = math.ceil if neighbour > level else math.floor
    for digits in range(4, 12):
        if round(level, digits) == level:
            break
        rounded = towards(level * 10**digits) / 10**digits
        if min(level, neighbour) < rounded < max(level, neighbour):
            return float(rounded)
    return level
