"""Notes as dictionary-encoded columns, sets of notes as bitsets, and their coverage counts."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corpus.learning.rules.rule import Condition, OneOf, Rule

Bitset = NDArray[np.uint64]
RowIndices = NDArray[np.intp]
ColumnKind = Literal["number", "text", "boolean"]

_CACHE_BYTES = 256 << 20


def pack_bits(mask: NDArray[np.bool_]) -> Bitset:
    """Return the last axis as a bitset, padded with zeros to whole words."""
    length = mask.shape[-1]
    packed = np.zeros((*mask.shape[:-1], -(-length // 64) * 8), np.uint8)
    packed[..., : -(-length // 8)] = np.packbits(mask, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def count_bits(bits: Bitset) -> int:
    """Return the size of a bitset."""
    return int(np.bitwise_count(bits).sum())


def get_column_kind(arrow_type: pa.DataType) -> ColumnKind:
    """Return how rules treat a column of this type."""
    if pa.types.is_boolean(arrow_type):
        return "boolean"
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return "number" if any(test(arrow_type) for test in numeric) else "text"


@dataclass(frozen=True, slots=True)
class EncodedColumn:
    """Sorted distinct `levels`, and for each note an index into them. NULL is one past the end."""

    kind: ColumnKind
    levels: NDArray[Any]
    codes: NDArray[np.unsignedinteger]

    @classmethod
    def from_arrow(cls, values: pa.Array | pa.ChunkedArray) -> Self:
        """Return `values` encoded. NaN counts as NULL."""
        kind = get_column_kind(values.type)
        if kind == "number":
            # Adding zero turns -0.0 into 0.0, which Arrow would keep as two levels.
            values = pc.add(values.cast(pa.float64(), safe=False), 0.0)
        elif kind == "text":
            values = values.cast(pa.string())
        levels = pc.unique(values).drop_null()
        if kind == "number":
            levels = levels.filter(pc.invert(pc.is_nan(levels)))
        levels = levels.sort()
        indices = pc.index_in(values, value_set=levels)
        codes = indices.fill_null(len(levels)).to_numpy()
        return cls(
            kind,
            levels.to_numpy(zero_copy_only=False),
            codes.astype(np.min_scalar_type(len(levels))),
        )

    @classmethod
    def concatenate(cls, columns: Sequence[EncodedColumn]) -> Self:
        """Return the notes of all `columns`, encoded on the union of their levels."""
        levels = np.unique(np.concatenate([column.levels for column in columns]))
        code_type = np.min_scalar_type(len(levels))
        codes = [
            np.append(np.searchsorted(levels, c.levels), len(levels)).astype(code_type)[c.codes]
            for c in columns
        ]
        return cls(columns[0].kind, levels, np.concatenate(codes))

    def take(self, rows: NDArray[np.integer]) -> EncodedColumn:
        return EncodedColumn(self.kind, self.levels, self.codes[rows])

    def test_codes(self, condition: Condition) -> NDArray[np.bool_]:
        """Return whether the condition holds, for each code."""
        return np.append(condition.test_values(self.levels), False)

    def count_levels(self) -> NDArray[np.intp]:
        """Return the number of notes at each level."""
        return np.bincount(self.codes, minlength=len(self.levels) + 1)[:-1]

    def to_floats(self) -> NDArray[np.float64]:
        """Return each note's value of a numeric column, with NaN for NULL."""
        return np.append(self.levels, np.nan).take(self.codes)

    def get_value(self, code: int) -> Any:
        """Return the value that a code stands for."""
        return self.levels.item(code) if code < len(self.levels) else None


@dataclass(frozen=True, eq=False)
class SharedColumns(Mapping[str, EncodedColumn]):
    """Columns of played notes, with a score note's attributes held once for all performances."""

    played_columns: Mapping[str, EncodedColumn]
    score_columns: Mapping[str, EncodedColumn]
    score_rows: NDArray[np.integer]

    def __getitem__(self, name: str) -> EncodedColumn:
        return (
            self.played_columns[name]
            if name in self.played_columns
            else self.score_columns[name].take(self.score_rows)
        )

    def __iter__(self) -> Iterator[str]:
        return iter([*self.played_columns, *self.score_columns])

    def __len__(self) -> int:
        return len(self.played_columns) + len(self.score_columns)


@dataclass(frozen=True, slots=True)
class NoteTable:
    """One row per note. A class is a boolean column: example, counter-example or NULL."""

    columns: Mapping[str, EncodedColumn]
    length: int
    _bits: dict[Condition, Bitset] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> Self:
        """Return `table` with every column encoded."""
        columns = {name: EncodedColumn.from_arrow(table[name]) for name in table.column_names}
        return cls(columns, table.num_rows)

    def take(self, rows: RowIndices) -> NoteTable:
        """Return the notes at `rows`. Shared score columns are not copied."""
        columns = self.columns
        if not isinstance(columns, SharedColumns):
            return NoteTable(
                {name: column.take(rows) for name, column in columns.items()}, len(rows)
            )
        played = {name: column.take(rows) for name, column in columns.played_columns.items()}
        return NoteTable(
            SharedColumns(played, columns.score_columns, columns.score_rows[rows]), len(rows)
        )

    def evaluate_condition(self, condition: Condition) -> Bitset:
        """Return the notes that satisfy a condition. Don't change the result: it is cached."""
        bits = self._bits.get(condition)
        if bits is None:
            column = self.columns[condition.attribute]
            bits = pack_bits(column.test_codes(condition).take(column.codes))
            if len(self._bits) * bits.nbytes > _CACHE_BYTES:
                self._bits.clear()
            self._bits[condition] = bits
        return bits

    def find_covered(self, rule: Rule) -> Bitset:
        """Return the notes that a rule covers."""
        if not rule.conditions:
            return pack_bits(np.ones(self.length, bool))
        bits = self.evaluate_condition(rule.conditions[0])
        for condition in rule.conditions[1:]:
            bits = bits & self.evaluate_condition(condition)
        return bits

    def find_covered_by_any(self, rules: Iterable[Rule]) -> Bitset:
        """Return the notes that at least one of the rules covers."""
        bits = pack_bits(np.zeros(self.length, bool))
        for rule in rules:
            bits |= self.find_covered(rule)
        return bits

    def find_most_similar(self, rule: Rule, others: Sequence[Rule]) -> tuple[int, float]:
        """Return the index in `others` of the rule most like `rule`, and their Jaccard index."""
        covered = self.find_covered(rule)
        similarities = [
            count_bits(covered & other) / max(count_bits(covered | other), 1)
            for other in map(self.find_covered, others)
        ] or [0.0]
        return int(np.argmax(similarities)), max(similarities)

    def to_mask(self, bits: Bitset) -> NDArray[np.bool_]:
        """Return a bitset as one boolean for each note."""
        return np.unpackbits(bits.view(np.uint8), count=self.length, bitorder="little").view(bool)


@dataclass(frozen=True, slots=True)
class CoverageCounts:
    """True and false positives, and the numbers of all positive and negative examples."""

    tp: int
    fp: int
    positives: int
    negatives: int

    @property
    def coverage(self) -> float | None:
        return self.tp / self.positives if self.positives else None

    @property
    def precision(self) -> float | None:
        return self.tp / (self.tp + self.fp) if self.tp + self.fp else None

    def to_row(self) -> dict[str, int | float | None]:
        """Return the counts and their ratios as columns of a report."""
        return {
            "tp": self.tp,
            "fp": self.fp,
            "positives": self.positives,
            "negatives": self.negatives,
            "coverage": self.coverage,
            "precision": self.precision,
        }


@dataclass(frozen=True, slots=True)
class ClassExamples:
    """The positive and negative examples of one class in a table. Widmer (2001), §5.5."""

    table: NoteTable
    target_class: str
    positive: Bitset
    negative: Bitset
    positives: int
    negatives: int

    @classmethod
    def from_table(cls, table: NoteTable, target_class: str) -> Self:
        """Return the examples that the boolean column `target_class` defines."""
        positive = table.evaluate_condition(OneOf(target_class, (True,)))
        negative = table.evaluate_condition(OneOf(target_class, (False,)))
        return cls(
            table, target_class, positive, negative, count_bits(positive), count_bits(negative)
        )

    def score(self, covered: Bitset) -> CoverageCounts:
        """Return the counts of the notes in `covered`."""
        tp, fp = count_bits(covered & self.positive), count_bits(covered & self.negative)
        return CoverageCounts(tp, fp, self.positives, self.negatives)
