"""The corrections file: a CSV table whose keys are valid in any store with the same files."""

import json
import math
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, TextIO

import pyarrow as pa

from corpus.errors import FormatError
from corpus.formats.common.delimited import Row, normalize_column_name, read_table
from corpus.music.versioning.note_context import NoteContext
from corpus.reporting.tables import write_csv

LINK, SCORE_LABEL, TIME_LABEL = "link", "score_label", "time_label"
TYPES = (LINK, SCORE_LABEL, TIME_LABEL, "piece", "performer", "performance")
_REMOVED = {"": False, "no": False, "false": False, "yes": True, "true": True}
_MAX_CONTEXT_NOTES = 200


@dataclass(frozen=True)
class CorrectionContext:
    """The notes around a correction. A row without context is located by its other columns."""

    score: NoteContext | None = None  # In written quarters.
    score_end: NoteContext | None = None
    note: str | None = None  # The row's note id, as exported.
    unison_index: int = 0  # Among the written notes of that onset and pitch.
    is_unfolded: bool = False
    played: NoteContext | None = None  # In seconds.
    audio: str | None = None  # The audio file's checksum.


@dataclass(frozen=True)
class Correction:
    """One decision. The types piece, performer and performance are metadata, keyed by `kind`."""

    type: str
    name: str
    kind: str
    note: str | None = None
    bar: int | None = None
    pitch: int | None = None
    played_pitch: int | None = None
    start: float | None = None  # Written quarters for a score label; otherwise seconds.
    end: float | None = None
    text: str | None = None
    value: float | None = None
    removed: bool = False
    line: int = field(default=0, compare=False)
    context: CorrectionContext = field(default=CorrectionContext(), compare=False)
    conflict: str | None = field(default=None, compare=False)  # Why it was not in effect, if so.


COLUMNS = [declared.name for declared in fields(Correction) if declared.compare]


def write_corrections(corrections: Iterable[Correction], out: TextIO) -> None:
    """Write the corrections to `out` as CSV."""
    rows = list(corrections)
    columns = {name: [getattr(row, name) for row in rows] for name in (*COLUMNS, "conflict")}
    columns["context"] = [_format_context(row.context) for row in rows]
    columns["removed"] = ["yes" if removed else None for removed in columns["removed"]]
    for name in ("start", "end"):
        columns[name] = [number and round(number, 6) for number in columns[name]]
    write_csv(pa.table(columns), out)


def is_corrections_file(head: bytes) -> bool:
    """Return whether a file that starts with `head` has the header of a corrections file."""
    return all(word in head.lower() for word in (b"played_pitch", b"removed"))


def read_corrections(content: bytes) -> list[Correction]:
    """Return the corrections in a file, each with its line number."""
    return [_parse_correction(row) for row in read_table(content, COLUMNS)]


def _parse_correction(row: Row) -> Correction:
    kind, removed = normalize_column_name(row.get_text("type")), row.get_text("removed").lower()
    if kind not in TYPES:
        raise FormatError(
            f"type is {row.get_text('type')!r}, none of {', '.join(TYPES)}.", row.line
        )
    if removed not in _REMOVED:
        raise FormatError(f"removed is {removed!r}, but must be yes or empty.", row.line)
    if len(row.cells) > len(row.table.columns):
        raise FormatError("the row has more cells than the header. Quote its text.", row.line)

    def parse_optional_number(column: str) -> float | None:
        value = row.parse_number(column, math.nan)
        return None if math.isnan(value) else value

    def parse_optional_integer(column: str) -> int | None:
        return row.parse_integer(column) if row.get_text(column) else None

    return Correction(
        kind,
        row.get_text("name"),
        row.get_text("kind").lower(),
        row.get_text("note") or None,
        parse_optional_integer("bar"),
        parse_optional_integer("pitch"),
        parse_optional_integer("played_pitch"),
        parse_optional_number("start"),
        parse_optional_number("end"),
        unicodedata.normalize("NFC", row.get_text("text")) or None,
        parse_optional_number("value"),
        _REMOVED[removed],
        row.line,
        _parse_context(row),
        row.get_text("conflict") or None,
    )


def _format_context(context: CorrectionContext) -> str | None:
    values = {name: value for name, value in vars(context).items() if value}
    return json.dumps(values, separators=(",", ":")) if values else None


def _parse_context(row: Row) -> CorrectionContext:
    def parse_notes(values: list[Any] | None) -> NoteContext | None:
        if values is None:
            return None
        position, offsets, pitches, index, count, fraction = values
        numbers = [float(number) for number in (position, fraction, *offsets)]
        is_valid = len(offsets) == len(pitches) <= _MAX_CONTEXT_NOTES and index >= 0
        if not (is_valid and all(map(math.isfinite, numbers))):
            raise ValueError
        pitches = [int(pitch) % 128 for pitch in pitches]
        return NoteContext(numbers[0], numbers[2:], pitches, int(index), int(count), numbers[1])

    try:
        values = json.loads(row.get_text("context") or "{}")
        return CorrectionContext(
            score=parse_notes(values.get("score")),
            score_end=parse_notes(values.get("score_end")),
            note=str(values.get("note", "")) or None,
            unison_index=abs(int(values.get("unison_index", 0))),
            is_unfolded=bool(values.get("is_unfolded")),
            played=parse_notes(values.get("played")),
            audio=str(values.get("audio", "")) or None,
        )
    except ValueError, TypeError, AttributeError, OverflowError, RecursionError:
        raise FormatError("context is not as exported. Restore or clear it.", row.line) from None
