"""Writing query results as an aligned text table, CSV, JSON or Parquet."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from types import SimpleNamespace
from typing import Any, BinaryIO, TextIO

lazy import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

# A list of rows is written without importing Arrow, which would delay a short command.
type Rows = pa.Table | pa.RecordBatchReader | list[dict[str, Any]]
type _ColumnValues = pa.Array | list[Any]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MAX_BATCH_ROWS = 100_000
_MIN_DICTIONARY_ROWS = 2000  # Below this, importing pyarrow.compute costs more than it saves.
_MAX_RULE_WIDTH = 100

_encode_json = json.JSONEncoder(default=str, ensure_ascii=False).encode
# `writerow` returns the result of `write`, which is here the quoted text itself.
_encode_csv_row = csv.writer(SimpleNamespace(write=str), lineterminator="").writerow


def write_csv(rows: Rows, out: TextIO) -> None:
    """Write CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    names = _get_column_names(rows)
    empty_cell = '""' if len(names) == 1 else ""  # Readers would skip a blank line.

    def format_cell(value: Any) -> str:
        return _format_csv_cell(value) or empty_cell

    out.write(",".join(map(format_cell, names)) + "\n")
    for columns in _iter_batches(rows):
        cells = [_format_column(column, format_cell) for column in columns]
        out.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")


def write_json(rows: Rows, out: TextIO) -> None:
    """Write a JSON list of row objects, one per line."""
    keys = [f"{_format_json(name)}: " for name in _make_names_unique(_get_column_names(rows))]
    out.write("[")
    for index, columns in enumerate(_iter_batches(rows)):
        pairs = [
            _format_column(column, _format_json, key)
            for key, column in zip(keys, columns, strict=True)
        ]
        objects = "},\n{".join(map(", ".join, zip(*pairs, strict=True)))
        out.writelines((",\n{" if index else "\n{", objects, "}"))
    out.write("\n]\n")


def write_parquet(rows: pa.RecordBatchReader, out: BinaryIO) -> None:
    """Write Parquet with Zstandard compression, one batch at a time."""
    with pq.ParquetWriter(out, rows.schema, compression="zstd") as writer:
        for batch in rows:
            writer.write_batch(batch)


def write_table(rows: Rows, out: TextIO) -> None:
    """Write aligned columns. The first batch sets the widths, so that long results stream."""
    names = [_format_table_cell(name) for name in _get_column_names(rows)]
    pads: list[Callable[[str, int], str]] = []
    widths: list[int] = []

    def write_line(cells: Iterable[str]) -> None:
        padded = (pad(cell, width) for pad, cell, width in zip(pads, cells, widths, strict=True))
        out.write("  ".join(padded).rstrip() + "\n")

    for columns in _iter_batches(rows):
        texts = [_format_column(column, _format_table_cell) for column in columns]
        if not widths:
            for name, column, cells in zip(names, columns, texts, strict=True):
                widths.append(max(map(len, [name, *cells])))
                pads.append(str.rjust if any(map(_is_number, _to_list(column))) else str.ljust)
            write_line(names)
            write_line("-" * min(width, _MAX_RULE_WIDTH) for width in widths)
        for row_cells in zip(*texts, strict=True):
            write_line(row_cells)
    if not widths:
        out.write(("  ".join(names) + "\n(no rows)\n").lstrip())


TEXT_WRITERS = {"table": write_table, "csv": write_csv, "json": write_json}


def guard_formula(text: str) -> str:
    """Return `text`, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def collect_columns(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Return every column that any row has, with None where a row lacks it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _get_column_names(rows: Rows) -> list[str]:
    return list(collect_columns(rows) if isinstance(rows, list) else rows.schema.names)


def _iter_batches(rows: Rows) -> Iterator[list[_ColumnValues]]:
    """Yield the columns of each batch that is not empty."""
    if not isinstance(rows, list):
        batches = rows.to_batches(_MAX_BATCH_ROWS) if isinstance(rows, pa.Table) else rows
        yield from (batch.columns for batch in batches if batch.num_rows)
    elif rows:
        yield [
            [value.item() if hasattr(value, "item") else value for value in column]
            for column in collect_columns(rows).values()
        ]


def _to_list(column: _ColumnValues) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def _format_column(
    column: _ColumnValues, format_cell: Callable[[Any], str], prefix: str = ""
) -> list[str]:
    """Return each cell's text after `prefix`. Equal values of a long column are formatted once."""
    if isinstance(column, list) or len(column) < _MIN_DICTIONARY_ROWS:
        return [prefix + format_cell(value) for value in _to_list(column)]
    values, indexes = _encode_dictionary(column)
    texts = _format_column(values.to_pylist(), format_cell, prefix)
    cells: list[str] = np.array(texts, dtype=object)[indexes].tolist()
    return cells


def _encode_dictionary(column: pa.Array) -> tuple[pa.Array, Any]:
    """Return values with few repetitions, and the index among them of each value of `column`."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_list(column.type):  # Most lists, such as a note's marks, are empty or NULL.
        lengths = column.value_lengths().fill_null(-1).to_numpy()
        keys = np.where(lengths > 0, np.arange(len(column)) + 1, lengths)
        _, first_rows, indexes = np.unique(keys, return_index=True, return_inverse=True)
        return column.take(first_rows), indexes
    try:
        encoded = column.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return column, np.arange(len(column))
    return encoded.dictionary, np.from_dlpack(encoded.indices)


def _make_names_unique(names: list[str]) -> list[str]:
    """Return `names` with a suffix on repeated ones, which a JSON object cannot hold."""
    unique_names: list[str] = []
    for name in names:
        while name in unique_names:
            name += "_1"
        unique_names.append(name)
    return unique_names


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _to_json_value(value: Any) -> Any:
    """Return `value` with decimals as numbers, and NaN and infinity as None."""
    if isinstance(value, Decimal):  # DuckDB's sums of integers arrive as decimals.
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return value


def _format_json(value: Any) -> str:
    return _encode_json(_to_json_value(value))


def _format_csv_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, (bool, list, dict)):
        value = _format_json(value)
    elif isinstance(value, (int, float)):
        return repr(value)
    text = guard_formula(value) if isinstance(value, str) else str(value)
    return text and str(_encode_csv_row([text.replace("\r\n", "\n").replace("\r", "\n")]))


def _format_table_cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}" if 0 < abs(value) < 0.01 else str(round(value, 4))
    if isinstance(value, (bool, list, dict)):
        return _format_json(value)
    return _CONTROL_CHARACTER.sub(" ", str(value))
