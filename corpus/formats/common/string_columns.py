"""Splitting and converting columns of text, held as Arrow string arrays.

Arrays are built from buffers and read through DLPack, since `pa.array` and `to_numpy` would import
pandas in every worker.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from corpus.music.columns import Floats, Ints, StringArray


def build_strings(data: Any, offsets: ArrayLike) -> pa.Array:
    """Return the strings between consecutive byte `offsets` of the UTF-8 buffer `data`."""
    bounds = np.ascontiguousarray(offsets, dtype=np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(bounds) - 1, buffers)


def split_lines(text: str) -> pa.Array:
    """Return the lines of `text`, without their line feeds."""
    data = text.encode()
    return pc.split_pattern(build_strings(data, [0, len(data)]), "\n").values


def split_fields(texts: pa.Array, separator: str, ranks: Iterable[int | Ints]) -> list[pa.Array]:
    """Return the columns that result from cutting each text at some of its separators.

    Each of `ranks` counts separators from 0, for all texts or for each. `texts` must not be empty,
    and each text must have enough separators.
    """
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)
    data = np.frombuffer(texts.buffers()[2], np.uint8)
    separators = np.flatnonzero(data == ord(separator))
    first = np.searchsorted(separators, offsets[:-1])
    columns, starts = [], offsets[:-1]
    # With its start and end as offsets, every other string is a field.
    bounds, fields = np.empty(2 * len(texts), np.int32), np.arange(0, 2 * len(texts), 2)
    for ends in [*(separators[first + rank] for rank in ranks), offsets[1:]]:
        bounds[::2], bounds[1::2], starts = starts, ends, ends + 1
        columns.append(take_rows(build_strings(data, bounds), fields))
    return columns


def take_rows(values: pa.Array | pa.Table, rows: Ints) -> Any:
    """Return the `rows` of an Arrow array or table."""
    buffer = pa.py_buffer(np.ascontiguousarray(rows, dtype=np.int64))
    return values.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer]))


def find_rows(mask: pa.Array) -> Ints:
    """Return the indexes at which an Arrow boolean array is true."""
    return np.from_dlpack(pc.indices_nonzero(mask)).astype(np.int64)


def parse_floats(texts: pa.Array) -> Floats:
    """Return the texts as numbers. Raise `pa.ArrowInvalid` if one is not a number."""
    return np.from_dlpack(texts.cast(pa.float64())).astype(np.float64)


def to_objects(texts: pa.Array) -> StringArray:
    """Return the texts as a NumPy array of Python strings."""
    return np.fromiter(texts.to_pylist(), object, len(texts))


def convert_distinct(
    texts: pa.Array, convert: Callable[[str], object], dtype: type
) -> NDArray[Any]:
    """Return `convert(text)` for each text, calling it once for each distinct text."""
    encoded = texts.dictionary_encode()
    values: NDArray[Any] = np.array(list(map(convert, encoded.dictionary.to_pylist())), dtype)
    return values[np.from_dlpack(encoded.indices).astype(np.int64)]
