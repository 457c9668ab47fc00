"""The cells of delimited text, split by pyarrow.csv and held as string columns.

This module adds what pyarrow.csv lacks: rows of unequal length, spaces before a quotation mark,
and line numbers.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.compute as pc
lazy import pyarrow.csv as arrow_csv

from corpus.errors import FormatError
from corpus.formats.common.string_columns import build_strings, take_rows
from corpus.music.columns import Ints

MAX_TABLE_COLUMNS = 16_384  # A spreadsheet's limit.


@dataclass(frozen=True)
class CellGrid:
    """Rows of cells. A cell beyond the end of its row is empty."""

    blocks: list[pa.Table]  # One for each row length.
    row_indexes: Ints  # Of each row, in the concatenated blocks.
    lines: Ints  # The line on which each row starts.

    def take(self, indexes: Ints) -> Self:
        """Return the grid of the rows `indexes`."""
        return type(self)(self.blocks, self.row_indexes[indexes], self.lines[indexes])

    def get_column(self, index: int) -> pa.Array:
        """Return a column's cells without surrounding white space."""
        chunks = [
            chunk
            for block in self.blocks
            for chunk in (
                block.column(index).chunks
                if 0 <= index < block.num_columns
                else [build_strings(b"", np.zeros(block.num_rows + 1))]
            )
        ]
        column = pa.chunked_array(chunks, pa.string()).combine_chunks()
        return pc.utf8_trim_whitespace(take_rows(column, self.row_indexes))

    def list_rows(self) -> list[list[str]]:
        """Return each row's cells, without surrounding white space or trailing empty cells."""
        rows: dict[int, list[str]] = {}
        start = 0
        for block in self.blocks:
            indexes = self.row_indexes[
                (start <= self.row_indexes) & (self.row_indexes < start + block.num_rows)
            ]
            selected = take_rows(block, indexes - start).columns if len(indexes) else []
            columns = [pc.utf8_trim_whitespace(column).to_pylist() for column in selected]
            rows.update(zip(indexes.tolist(), map(list, zip(*columns, strict=True)), strict=True))
            start += block.num_rows
        for cells in rows.values():
            while cells and not cells[-1]:
                cells.pop()
        return [rows[index] for index in self.row_indexes.tolist()]

    def drop_blank_rows(self, header: Sequence[str], required_index: int | None) -> Self:
        """Return the grid without blank rows and repetitions of `header`.

        With `required_index`, a row is also blank if that column is empty.
        """
        first_index = required_index or 0
        column = self.get_column(first_index)
        is_dropped = np.from_dlpack(pc.binary_length(column)) == 0
        if required_index is None and is_dropped.any():
            empty = np.flatnonzero(is_dropped)
            is_dropped[empty] = [not cells for cells in self.take(empty).list_rows()]
        if header:
            name_index = first_index if header[first_index] else len(header) - 1
            names = column if name_index == first_index else self.get_column(name_index)
            candidates = np.flatnonzero(
                np.from_dlpack(pc.find_substring(names, header[name_index])) == 0
            )
            if len(candidates):
                rows = self.take(candidates).list_rows()
                is_dropped[candidates] |= [cells == header for cells in rows]
        return self.take(np.flatnonzero(~is_dropped))


def split_cells(text: str, separator: str, first_line: int, *, keep_quotes: bool) -> CellGrid:
    """Return the cells of `text`, which starts on line `first_line` of its file.

    With `keep_quotes`, quotation marks that CSV would not need are part of the cell.
    """
    if separator == " ":
        text = re.sub(r"(?m)^ +|(?<= ) +", "", text)
    continuation_lines: list[int] = []
    if '"' in text:
        text, continuation_lines = _normalize_quotes(text, separator, first_line, keep_quotes)
    ragged: defaultdict[int, list[tuple[int, str]]] = defaultdict(list)

    def parse_block(block_text: str, width: int) -> pa.Table:
        def collect_row(row: arrow_csv.InvalidRow) -> str:
            ragged[row.actual_columns].append((row.number - 1, row.text))
            return "skip"

        if width > MAX_TABLE_COLUMNS:
            raise FormatError(f"a row has more than the limit of {MAX_TABLE_COLUMNS:,} columns.")
        # The line feed in front keeps pyarrow from dropping a U+FEFF, and from an empty input.
        content, names = f"\n{block_text}".encode(), [str(index) for index in range(width)]
        return arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=names
            ),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=bool(continuation_lines),
                ignore_empty_lines=False,
                invalid_row_handler=collect_row,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).slice(1)

    width = text.count(separator, 0, end if (end := text.find("\n")) >= 0 else None) + 1
    blocks = [parse_block(text, width)]
    groups = list(ragged.items())
    blocks += [parse_block("\n".join(row for _, row in rows), width) for width, rows in groups]
    row_count = sum(block.num_rows for block in blocks)
    row_indexes = np.arange(row_count)
    if groups:
        moved = np.array([number - 1 for _, rows in groups for number, _ in rows])
        row_indexes[np.concatenate([np.delete(row_indexes, moved), moved])] = np.arange(row_count)
    lines = np.delete(np.arange(row_count + len(continuation_lines)), continuation_lines)
    return CellGrid(blocks, row_indexes, lines + first_line)


def _normalize_quotes(
    text: str, separator: str, first_line: int, keep_quotes: bool
) -> tuple[str, list[int]]:
    """Return the text as strict CSV, and the indexes of the lines that continue a quoted cell.

    A cell such as `"Moonlight" Sonata` is literal text. Tab-separated files are often written
    without quoting, so there an unclosed quotation mark is literal too.
    """
    boundary = re.escape(separator)
    is_quoting_optional = separator in "\t "
    inner = r'(?:[^"]|"")*+'
    # Where quoting is optional, a quoted cell has either separators or line feeds, but not both.
    quoted = rf'(?:[^"\n]|"")*+"|(?:[^"{boundary}]|"")*+"' if is_quoting_optional else f'{inner}"'
    cell_pattern = re.compile(
        rf'(?<![^\n{boundary}]) *+(?:("(?:{quoted})) *(?![^\n{boundary}])|("[^\n{boundary}]*))'
    )
    continuation_lines: list[int] = []
    line_index = position = 0

    def normalize_cell(regex_match: re.Match[str]) -> str:
        nonlocal line_index, position
        cell = regex_match[1] or regex_match[2]
        if regex_match[1] and "\n" not in cell:
            if not keep_quotes or re.search(rf'[",;{boundary}]', cell[1:-1]) or cell == '""':
                return cell
        else:
            line_index += text.count("\n", position, regex_match.start())
            position = regex_match.start()
            if regex_match[1]:
                continuation_lines.extend(range(line_index + 1, line_index + 1 + cell.count("\n")))
                return cell
            if not is_quoting_optional and cell.count('"') % 2:
                raise FormatError(
                    "a quotation mark opens a cell and never closes.", first_line + line_index
                )
        return '"' + cell.replace('"', '""') + '"'

    return cell_pattern.sub(normalize_cell, text), continuation_lines
