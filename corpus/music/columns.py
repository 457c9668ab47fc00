"""Tables stored as one NumPy array per column."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
StringArray = NDArray[np.object_]

NO_INDEX = -1


def column(dtype: type, default: object = None) -> Any:
    """Return the dataclass field of a column. `Columns.from_arrays` fills in its `default`."""
    return field(metadata={"dtype": dtype, "default": default})


@dataclass(frozen=True, eq=False)
class Columns:
    """Arrays of equal length. Unknown is NaN for floats and "" for text."""

    @classmethod
    def from_arrays(cls, **columns: ArrayLike) -> Self:
        """Return a table of `columns`. Omitted columns are filled with their defaults."""
        length = len(np.asarray(next(iter(columns.values())))) if columns else 0
        arrays = {}
        for column_field in fields(cls):
            dtype, default = column_field.metadata["dtype"], column_field.metadata["default"]
            if column_field.name in columns:
                array = np.asarray(columns.pop(column_field.name), dtype=dtype)
            elif default is not None or length == 0:
                array = np.array([default] * length, dtype=dtype)
            else:
                raise TypeError(f"{cls.__name__} needs the column {column_field.name}")
            if array.shape != (length,):
                raise ValueError(f"{cls.__name__}.{column_field.name} does not have {length} rows")
            arrays[column_field.name] = array
        if columns:
            raise TypeError(f"{cls.__name__} has no column {next(iter(columns))}")
        return cls(**arrays)

    @classmethod
    def from_rows(cls, names: Sequence[str], rows: Iterable[Sequence[object]]) -> Self:
        """Return a table of `rows`, which are tuples of the columns `names`."""
        columns: list[Any] = list(zip(*rows, strict=True))
        return (
            cls.from_arrays(**dict(zip(names, columns, strict=True)))
            if columns
            else cls.from_arrays()
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all `parts`, in order."""
        names = [column_field.name for column_field in fields(cls)] if parts else []
        return cls.from_arrays(
            **{n: np.concatenate([getattr(part, n) for part in parts]) for n in names}
        )

    def get_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the columns by name, in declaration order."""
        return {
            column_field.name: getattr(self, column_field.name) for column_field in fields(self)
        }

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """Return the rows picked by an index array, a mask or a slice."""
        return type(self)(**{name: array[rows] for name, array in self.get_arrays().items()})

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))


def compute_checksum(*tables: Columns) -> str:
    """Return a digest that is equal for equal content."""
    digest = hashlib.sha256()
    for table in tables:
        for array in table.get_arrays().values():
            digest.update("\0".join(array).encode() if array.dtype == object else array.tobytes())
    return digest.hexdigest()
