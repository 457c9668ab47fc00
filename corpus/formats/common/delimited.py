"""CSV, TSV and other delimited text, as people and spreadsheets save it."""

import csv
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from corpus.errors import FormatError
from corpus.formats.common.delimited_cells import CellGrid, split_cells
from corpus.formats.common.limits import MAX_TABLE_LINES, MAX_TEXT_BYTES, check_size
from corpus.formats.common.source import decode_text
from corpus.formats.common.string_columns import parse_floats, to_objects
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints, StringArray

MAX_TITLE_ROWS = 50
_SEPARATORS = "\t;,|"
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_NUMBER_CHARACTERS = re.compile(r"[-+\d.,' \xa0\u202feE]++")
_ASCII_PUNCTUATION = str.maketrans("\u2212\uff0d\uff0e\uff0c", "--.,")  # Minus, and full-width.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([, '\xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([. '\xa0\u202f]\d{3})+(,\d*)?"),
}
CLOCK_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")  # [h:]mm:ss.s
_FORMULA_GUARD = re.compile(r"^'([=+\-@])")
_UNQUOTED = re.compile(r"\t[^\W\d]")
_LINE = re.compile(r".*\n|.+")
_MAX_OPENING_CHARACTERS = 2**18

type Column = str | int  # A name, in any case and spacing, or an index.


@dataclass(frozen=True, slots=True)
class Row:
    """A row that isn't blank. A cell that it lacks reads as empty."""

    line: int
    cells: list[str]
    table: Table = field(repr=False, compare=False)

    def get_text(self, column: Column) -> str:
        """Return the cell in `column`, or an empty string if the row lacks it."""
        index = column if isinstance(column, int) else self.table.find_column(column)
        return self.cells[index] if index is not None and 0 <= index < len(self.cells) else ""

    def parse_number(self, column: Column, default: float | None = None) -> float:
        """Return a finite number, or `default` for an empty cell if one is given."""
        text = self.get_text(column)
        if not text and default is not None:
            return default
        value = self.table.parse_number(text, self.line)
        if value is None:
            raise self._make_type_error("number", column)
        return value

    def parse_integer(self, column: Column, default: int | None = None) -> int:
        """Return an integer, or `default` for an empty cell if one is given."""
        value = float(self.parse_number(column, default))
        if not value.is_integer() or abs(value) > 2**53:
            raise self._make_type_error("whole number", column)
        return int(value)

    def _make_type_error(self, type_name: str, column: Column) -> FormatError:
        name = column
        if isinstance(column, int):
            name = "".join(self.table.header[column : column + 1]) or f"column {column + 1}"
        shown = repr(self.get_text(column)[:60]) if self.get_text(column) else "empty"
        return FormatError(f"{name} is {shown}, but must be a {type_name}.", self.line)


class Table:
    """A table, read by column with `get_texts` and `parse_numbers`, or by row if it is small.

    `columns` are the header's names, as `normalize_column_name` writes them; "" for an unnamed one.
    """

    def __init__(
        self, separator: str, header: Sequence[str], grid: CellGrid, *, has_commas: bool
    ) -> None:
        self.separator = separator
        self.header = list(header)
        self.columns = [normalize_column_name(name) for name in header]
        self.lines = grid.lines
        self.row_count = len(grid.lines)
        self.column_count = max(block.num_columns for block in grid.blocks)  # The widest row's.
        self.default_decimal_mark: str | None = None  # If no number in the table shows it.
        self._grid, self._has_commas = grid, has_commas

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    @cached_property
    def rows(self) -> list[Row]:
        """All rows, as Python objects."""
        return self._build_rows(self._grid)

    def get_row(self, index: int) -> Row:
        """Return the row `index`."""
        return self._build_rows(self._grid.take(np.array([index])))[0]

    def select_rows(self, is_selected: Bools) -> Table:
        """Return a table of the rows where `is_selected` is true."""
        grid = self._grid.take(np.flatnonzero(is_selected))
        selected = Table(self.separator, self.header, grid, has_commas=self._has_commas)
        selected.default_decimal_mark = self.default_decimal_mark
        return selected

    def get_texts(self, column: Column) -> StringArray:
        """Return a column's cells. They are empty if the table lacks the column."""
        if not 0 <= self._find_index(column) < self.column_count:
            return np.full(self.row_count, "", dtype=object)
        cells = self._get_cells(column)
        if pc.any(pc.starts_with(cells, "'")).as_py():
            cells = pc.replace_substring_regex(cells, _FORMULA_GUARD.pattern, r"\1")
        return to_objects(cells)

    def parse_numbers(self, column: Column, default: float | None = None) -> Floats:
        """Return a column's finite numbers, with `default` for an empty cell if one is given."""
        if default is not None and not 0 <= self._find_index(column) < self.column_count:
            return np.full(self.row_count, default, dtype=float)
        cells = self._get_cells(column)
        with suppress(pa.ArrowInvalid):
            values = parse_floats(cells)
            # Beside decimal commas, 1.234 is a thousand and more.
            is_ambiguous = self._has_commas and pc.any(pc.match_substring(cells, ".")).as_py()
            if np.isfinite(values).all() and not (is_ambiguous and self._decimal_mark == ","):
                return values
        return self.convert_column(column, lambda row: row.parse_number(column, default), float)

    def parse_integers(self, column: Column, default: int | None = None) -> Ints:
        """Return a column's integers, with `default` for an empty cell if one is given."""
        values = self.parse_numbers(column, default)
        for index in np.flatnonzero((values != np.rint(values)) | (np.abs(values) > 2**53))[:1]:
            self.get_row(index).parse_integer(column)  # Raises the error.
        return values.astype(np.int64)

    def convert_column(
        self, column: Column, convert: Callable[[Row], object], dtype: type
    ) -> NDArray[Any]:
        """Return `convert(row)` for each row, calling it once for each distinct cell of `column`.

        The row that `convert` gets holds only that cell.
        """
        encoded = self._get_cells(column).dictionary_encode()
        codes = np.from_dlpack(encoded.indices).astype(np.int64)
        first_lines = self.lines[np.unique(codes, return_index=True)[1]].tolist()
        padding = [""] * max(self._find_index(column), 0)
        values = [
            convert(Row(line, [*padding, _remove_formula_guard(text)], self))
            for line, text in zip(first_lines, encoded.dictionary.to_pylist(), strict=True)
        ]
        return np.fromiter(values, dtype, len(values))[codes]

    def check_rows(self, is_invalid: Bools, describe: Callable[[int], str]) -> None:
        """Raise `describe(row index)`, with the line, for the first row where `is_invalid`."""
        for index in np.flatnonzero(is_invalid)[:1].tolist():
            raise FormatError(describe(index), int(self.lines[index]))

    def _find_index(self, column: Column) -> int:
        index = column if isinstance(column, int) else self.find_column(column)
        return NO_INDEX if index is None else index

    def _get_cells(self, column: Column) -> pa.Array:
        return self._grid.get_column(self._find_index(column))

    def _build_rows(self, grid: CellGrid) -> list[Row]:
        return [
            Row(line, [_remove_formula_guard(c) if c[:1] == "'" else c for c in cells], self)
            for line, cells in zip(grid.lines.tolist(), grid.list_rows(), strict=True)
        ]

    @cached_property
    def _indexes_by_name(self) -> dict[str, list[int]]:
        return _index_header(self.header)

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, or None if the table lacks it."""
        return _find_column(self._indexes_by_name, name)

    def parse_number(self, text: str, line: int) -> float | None:
        """Return a cell with a decimal point or comma as a number, or None if it is none."""
        text = text.translate(_ASCII_PUNCTUATION)
        as_point, as_comma = _parse_decimal(text, "."), None
        if as_point is None or _GROUPED["."].fullmatch(text) or _GROUPED[","].fullmatch(text):
            as_comma = _parse_decimal(text, ",")
        if as_point is None or as_comma is None or as_point == as_comma:
            return as_comma if as_point is None else as_point
        if not self._has_commas:
            return as_point
        mark = self._decimal_mark or (self.default_decimal_mark if "," in text else ".")
        if mark is None:
            raise FormatError(
                f"{text!r} may be {as_comma:g} or {as_point:g}. Write it with a decimal point "
                "and no thousands separator.",
                line,
            )
        return as_comma if mark == "," else as_point

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that the table's unambiguous numbers use."""
        opening = self._grid.take(np.arange(min(self.row_count, MAX_TITLE_ROWS)))
        for grid in (opening, self._grid):  # The first rows nearly always decide it.
            for cell in chain.from_iterable(row.cells for row in self._build_rows(grid)):
                marks = [mark for mark in ".," if _parse_decimal(cell, mark) is not None]
                if len(marks) == 1:
                    return marks[0]
        return None


def normalize_column_name(name: str) -> str:
    """Return a header in lower case, with one underscore between its words."""
    return "_".join(re.findall(r"[^\W_]+", name.casefold()))


def read_table(
    content: bytes,
    required: Sequence[str | tuple[str, ...]],
    required_value_column: str | None = None,
) -> Table:
    """Return the table whose header has the `required` columns. A tuple lists alternative names.

    Rows above the header are skipped, and so are rows that are empty in `required_value_column`.
    """
    text, separators = _decode_table(content)
    required_names = [(names,) if isinstance(names, str) else names for names in required]
    required_keys = [set(map(_to_lookup_key, names)) for names in required_names]
    candidates, last_line = [], math.inf
    # The likeliest separator goes first, so that the others are tried on few rows.
    for separator in sorted(separators, key=lambda separator: -text.count(separator, 0, 1024)):
        for row in _read_opening_rows(text, separator):
            if row.line > last_line:
                break
            present = {_to_lookup_key(cell) for cell in row.cells}
            missing = [
                names
                for names, keys in zip(required_names, required_keys, strict=True)
                if present.isdisjoint(keys)
            ]
            # A title may be a column's name too, but it is narrower than the header.
            rank = (len(missing), -min(len(row.cells), 2), row.line, separators.index(separator))
            candidates.append((rank, missing, row, separator))
            if not missing and len(row.cells) > 1:
                last_line = row.line  # No later row can be a better header.
    if not candidates:
        raise FormatError("the file has no rows.")
    _, missing, header, separator = min(candidates, key=lambda candidate: candidate[0])
    if missing:
        missing_names = " and ".join(" or ".join(names) for names in missing)
        raise FormatError(
            f"no header row has a column {missing_names}. "
            f"This row has: {', '.join(header.cells)[:200]}.",
            header.line,
        )
    required_index = (
        _find_column(_index_header(header.cells), required_value_column)
        if required_value_column
        else None
    )
    return _build_table(text, separator, header.cells, header.next_line, required_index)


def read_rows(content: bytes, separators: str = "") -> Table:
    """Return a table that need not have a header, and whose separator may also be a space.

    Opening rows that hold no number are skipped. The last of them is the table's header if it is as
    wide as the first row of numbers. `separators` restricts the choice of separator.
    """
    text, possible = _decode_table(content)
    separators = separators or possible + " " * (len(possible) > 1)
    # A separator that the text lacks leaves one column, as the first one does.
    separators = separators[0] + "".join(other for other in separators[1:] if other in text)
    opening = {separator: list(_read_opening_rows(text, separator)) for separator in separators}
    numeric = {
        separator: [row for row in rows if any(map(_is_number, row.cells))]
        for separator, rows in opening.items()
    }

    def rank_separator(separator: str) -> tuple[int, int, int]:
        rows = [row.cells for row in numeric[separator]]
        # In "0,5 db" the comma is a decimal mark.
        is_spaced = separator == " " and all(re.fullmatch(r"\d+(,\d+)?", c[0]) for c in rows)
        # Ties go to the first separator, so that 1,5;2,5 has two cells and not three.
        priority = 2 if separator in "\t;" else is_spaced
        return len(rows), sum(len(cells) > 1 for cells in rows), priority

    separator = max(separators, key=rank_separator)
    if not numeric[separator]:
        return _build_table(text, separator, [], 1)
    first = numeric[separator][0]
    above = [row.cells for row in opening[separator] if row.line < first.line]
    named = [
        cells for cells in above if any(map(normalize_column_name, cells))
    ]  # Not a ruled line.
    header = named[-1] if named and len(named[-1]) == len(first.cells) else []
    return _build_table(text, separator, header, first.line)


def _build_table(
    text: str, separator: str, header: list[str], first_line: int, required_index: int | None = None
) -> Table:
    *skipped, body = text.split("\n", first_line - 1)
    body = body if len(skipped) == first_line - 1 else ""
    has_quotes = '"' in body
    # Audacity never quotes, so where other text is unquoted, "B" has its marks as typed.
    keep_quotes = has_quotes and separator == "\t" and not header and bool(_UNQUOTED.search(body))
    grid = split_cells(body, separator, first_line, keep_quotes=keep_quotes)
    has_commas = has_quotes if separator == "," else "," in body
    grid = grid.drop_blank_rows(header, required_index)
    return Table(separator, header, grid, has_commas=has_commas)


def _index_header(header: Sequence[str]) -> dict[str, list[int]]:
    indexes: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        indexes.setdefault(_to_lookup_key(name), []).append(index)
    return indexes


def _find_column(indexes_by_name: dict[str, list[int]], name: str) -> int | None:
    indexes = indexes_by_name.get(_to_lookup_key(name), ())
    if len(indexes) > 1:
        raise FormatError(f"{len(indexes)} columns are named {name!r}. Keep one of them.")
    return indexes[0] if indexes else None


def _decode_table(content: bytes) -> tuple[str, str]:
    check_size(len(content), MAX_TEXT_BYTES, "the table")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FormatError("this is a workbook or an archive, not text. Save the sheet as CSV.")
    text = decode_text(content)
    if len(text) > MAX_TABLE_LINES and text.count("\n") > MAX_TABLE_LINES:
        raise FormatError(f"the table has more than the limit of {MAX_TABLE_LINES:,} lines.")
    if text.startswith("```"):  # Copied from Markdown.
        text = re.sub(r"(?m)^```.*", "", text)
    stated = re.match(r'\s*"?sep=([;,|:\t ^~])"?[,;\t]*$', text, re.IGNORECASE | re.MULTILINE)
    if stated:
        return "\n" * stated[0].count("\n") + text[stated.end() :], stated[1]
    return text, _SEPARATORS


class _OpeningRow(NamedTuple):
    line: int
    next_line: int
    cells: list[str]


def _read_opening_rows(text: str, separator: str) -> Iterator[_OpeningRow]:
    """Yield the first rows that aren't blank, among which the header is searched."""
    lines = (regex_match[0] for regex_match in _LINE.finditer(text, 0, _MAX_OPENING_CHARACTERS))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, row_count = 1, 0
    with suppress(csv.Error):  # It may be the wrong separator.
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _OpeningRow(line, reader.line_num + 1, cells)
                if (row_count := row_count + 1) > MAX_TITLE_ROWS:
                    return
            line = reader.line_num + 1


def _remove_formula_guard(text: str) -> str:
    return _FORMULA_GUARD.sub(r"\1", text)


def _is_number(text: str) -> bool:
    """Return whether a cell is a number with either decimal mark, or a time such as 1:05.2."""
    is_plain = any(_parse_decimal(text, mark) is not None for mark in ".,")
    return is_plain or CLOCK_TIME.fullmatch(text) is not None


def _parse_decimal(text: str, decimal_mark: str) -> float | None:
    if not _NUMBER_CHARACTERS.fullmatch(text):
        return None
    if _GROUPED[decimal_mark].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal_mark}]", "", text)
    elif decimal_mark == "," and "." in text:
        return None
    text = text.replace(decimal_mark, ".")
    return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None


@lru_cache(maxsize=1024)
def _to_lookup_key(name: str) -> str:
    return normalize_column_name(name).replace("_", "")
