"""Conversion between `Columns` tables, Arrow and query results. Unknown values become NULL.

Arrays are built from buffers, because `pyarrow.array` imports pandas, which takes several times as
long as a correction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import ma
from numpy.typing import NDArray

from corpus.music.columns import NO_INDEX, Bools, Columns
from corpus.store.engine.session import Session
from corpus.store.engine.sql_text import quote_identifier


def to_arrow(table: Columns, index_column: str | None = None) -> pa.Table:
    """Return `table` as an Arrow table, with the row numbers as `index_column`."""
    columns = {index_column: build_array(np.arange(len(table)))} if index_column else {}
    for column_field in fields(table):
        values, default = getattr(table, column_field.name), column_field.metadata["default"]
        is_null = values == default if default in ("", NO_INDEX) else None
        columns[column_field.name] = build_array(values, is_null)
    return pa.table(columns)


def from_arrow[ColumnsT: Columns](table_type: type[ColumnsT], rows: pa.Table) -> ColumnsT:
    """Return the columns of `table_type` from `rows`, with NULL as each column's default."""
    columns = {}
    for column_field in fields(table_type):
        values, default = rows[column_field.name], column_field.metadata["default"]
        filled = values.fill_null(default) if values.null_count else values
        columns[column_field.name] = np.array(filled.to_numpy())
    return table_type.from_arrays(**columns)


def fetch_columns[ColumnsT: Columns](
    session: Session,
    table_type: type[ColumnsT],
    from_clause: str,
    *parameters: object,
    sort_by: Sequence[str] = (),
) -> ColumnsT:
    """Return the columns of `table_type` from a query that starts at its FROM clause.

    `sort_by` names integer columns, whose NULLs come last. NumPy sorts them faster than ORDER BY.
    """
    defaults = {column.name: column.metadata["default"] for column in fields(table_type)}
    names = ", ".join(map(quote_identifier, dict.fromkeys([*defaults, *sort_by])))
    # Not through Arrow, whose conversion to NumPy imports pandas.
    arrays = session.connection.execute(f"SELECT {names} {from_clause}", parameters).fetchnumpy()
    keys = [ma.filled(arrays[name], np.iinfo(np.int32).max) for name in reversed(sort_by)]
    order = np.lexsort(keys) if keys else slice(None)
    return table_type.from_arrays(
        **{name: ma.filled(arrays[name], default)[order] for name, default in defaults.items()}
    )


def build_array(values: NDArray[Any], is_null: Bools | None = None) -> pa.Array:
    """Return numbers, booleans or (as objects) strings as an array. NaN becomes NULL."""
    is_null = np.zeros(len(values), bool) if is_null is None else is_null
    if values.dtype == object:
        data_type, buffers = pa.string(), _encode_strings(values.tolist())
    elif values.dtype == bool:
        data_type, buffers = pa.bool_(), [np.packbits(values, bitorder="little")]
    else:
        is_null = is_null | np.isnan(values)
        data_type, buffers = pa.from_numpy_dtype(values.dtype), [np.ascontiguousarray(values)]
    validity = np.packbits(~is_null, bitorder="little")
    return pa.Array.from_buffers(data_type, len(values), [*map(pa.py_buffer, [validity, *buffers])])


def _encode_strings(texts: list[str]) -> list[Any]:
    """Return the offsets and the UTF-8 data of a string array."""
    joined = "".join(texts)
    lengths = map(len, texts if joined.isascii() else map(str.encode, texts))
    offsets = np.zeros(len(texts) + 1, np.int32)
    np.cumsum(np.fromiter(lengths, np.int32, len(texts)), out=offsets[1:])
    return [offsets, joined.encode()]


def build_column(values: Sequence[object]) -> pa.Array:
    """Return Python values as an array. None becomes NULL."""
    non_null = [value for value in values if value is not None]
    if not non_null:
        return pa.nulls(len(values))
    if len(values) == 1 and isinstance(non_null[0], bytes):
        buffers = [np.array([0, len(non_null[0])], np.int32), non_null[0]]
        return pa.Array.from_buffers(pa.binary(), 1, [None, *map(pa.py_buffer, buffers)])
    if not isinstance(non_null[0], str | int | float):
        return pa.array(values)
    if len(values) == 1 and isinstance(non_null[0], str | int):
        return _build_constant(non_null[0])
    filled = [non_null[0] if value is None else value for value in values]
    array = np.array(filled, object if isinstance(non_null[0], str) else None)
    return build_array(array, np.array([value is None for value in values]))


@lru_cache(maxsize=256, typed=True)
def _build_constant(value: str | int) -> pa.Array:
    """An ingest adds thousands of single rows, which share most of their values."""
    return build_array(np.array([value], object if isinstance(value, str) else None))


def build_table(records: Sequence[Mapping[str, object]]) -> pa.Table:
    """Return a table with the columns of the first record."""
    names = records[0] if records else ()
    return pa.table({name: build_column([row.get(name) for row in records]) for name in names})
