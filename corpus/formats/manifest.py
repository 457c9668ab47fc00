"""Manifests: tables with a row of metadata for each performance, piece or performer."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from corpus.errors import FormatError
from corpus.formats.common.delimited import Row, Table, read_table

# The first of these columns that a table has says what its rows are about.
_SUBJECT_COLUMNS = {
    "performance": "performance",
    "file": "performance",
    "filename": "performance",
    "path": "performance",
    **{
        f"{medium}_{word}": "performance"
        for medium in ("midi", "audio", "file")
        for word in ("filename", "file_name", "path", "file", "name")
    },
    "filepath": "performance",
    "piece": "piece",
    "performer": "performer",
}
_NON_METADATA_COLUMNS = ("", "dataset", "piece")
_RESPELLED_NUMBER = re.compile(
    r"[-−]?(\d[\d.' ]*,[\d,.]+|\d+\.0|\d+([' ]\d{3})+\.\d+|\d[.,]\d+E[-+]\d\d)"
)


@dataclass(frozen=True)
class Manifest:
    """A table of metadata. `name_column` names the `subject` of each row."""

    table: Table
    subject: str
    name_column: int

    def iter_metadata(self, row: Row) -> Iterator[tuple[str, str]]:
        """Yield the row's filled cells by key, numbers with a decimal point."""
        for index, (key, text) in enumerate(zip(self.table.columns, row.cells, strict=False)):
            if text and key not in _NON_METADATA_COLUMNS and index != self.name_column:
                yield key, self._normalize_value(text, row.line)

    def _normalize_value(self, text: str, line: int) -> str:
        digits = unicodedata.normalize("NFKC", text)
        # Other numbers stay as typed: 007 and 1.10 may be names.
        if _RESPELLED_NUMBER.fullmatch(digits) or (digits != text and "." in digits):
            number = self.table.parse_number(digits, line)
            if number is not None:
                return f"{number:.15g}"
        return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def read_manifest(content: bytes) -> Manifest:
    """Return the table, and which column names its performances, pieces or performers."""
    table = read_table(content, [tuple(_SUBJECT_COLUMNS)])
    for key in filter(None, table.columns):
        table.find_column(key)  # Refuses two columns of one name.
    for row in table:
        if len(row.cells) > len(table.columns):
            raise FormatError(
                f"the row has {len(row.cells)} cells, but the header has {len(table.columns)}. "
                f"Name each column, and put a cell that holds {table.separator!r} in quotes.",
                row.line,
            )
    return next(
        Manifest(table, subject, index)
        for column, subject in _SUBJECT_COLUMNS.items()
        if (index := table.find_column(column)) is not None
    )
