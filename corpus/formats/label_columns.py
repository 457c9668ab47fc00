"""Inferring what each column of a label file holds, from its header or else from its values."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.delimited import CLOCK_TIME, Column, Row, Table
from corpus.music.columns import Floats

_SECONDS_PER_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds", "in_s", "in_seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "milliseconds", "in_ms"), 0.001),
}
# In order of preference. Each may be followed by a unit.
_TIME_ROLES = {
    "time": (
        *("time", "times", "start", "start_time", "onset", "onsets", "onset_time", "beat_time"),
        *("beat_times", "timestamp", "begin", "begin_time", "from", "t", ""),
    ),
    "end": ("end", "end_time", "offset", "offset_time", "stop", "stop_time", "to"),
    "duration": ("duration", "dur", "length"),
}
_OTHER_ROLES = {
    "label": ("label", "labels", "text", "name", "annotation", "marker", "description"),
    "value": ("value",),
    "is_downbeat": ("is_downbeat", "downbeat", "downbeats", "is_db", "db"),
    "count": ("beat_in_bar", "beat_in_measure", "beat", "beat_number", "beat_position", "count"),
    "bar": ("bar", "bar_number", "measure", "measure_number"),
    "kind": ("kind",),
    "performance": ("performance",),
    "is_effective": ("is_effective",),
}
_TIME_NAMES = {
    role: {
        f"{name}_{unit}".strip("_"): seconds
        for name in names
        for unit, seconds in _SECONDS_PER_UNIT.items()
        if name or len(unit) > 1
    }
    for role, names in _TIME_ROLES.items()
}
TIME_HEADERS = tuple(_TIME_NAMES["time"])
_IGNORED_HEADER = re.compile(r"|index|idx|id|no|nr|n|number|row|unnamed_\d+|dataset|piece")
_INTEGER = re.compile(r"[-+]?\d+")
_ADD_HEADER = "Add a header row that names the columns, such as"
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "1", "1.0", "1,0", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "f", "no", "n", "", "0", "0.0", "0,0", "falsch", "faux"), False),
}
_COUNT = re.compile(r"(?:beat|b)? ?\(?(\d{1,2})(?:[.,]0*)?\)?")
# Sequencers add ticks to bar and beat: 5.1.00, 005|01|000.
_BAR_AND_COUNT = re.compile(
    r"(?:bar|m\.?)? ?-?\d{1,5}(?: ?[-.,:|/_ ] ?|,? ?b(?:eat)? ?)(\d{1,2})(?:[.:|]0*1?)?"
)
_MAX_BEATS_PER_BAR = 24
_MAX_MISCOUNT_FRACTION = 0.15
_MIN_ROWS_WITH_MISCOUNT = 7


@dataclass
class LabelColumns:
    """The role of each column of a label file."""

    indexes: dict[str, int]  # By role: the keys of `_TIME_ROLES` and `_OTHER_ROLES`.
    seconds_per_unit: dict[str, float] = field(default_factory=dict)
    label_spans_rest: bool = False  # The label may hold unquoted separators.


def parse_time(row: Row, column: Column) -> float:
    """Return a cell such as 65.2 or 1:05.2 in seconds."""
    if regex_match := CLOCK_TIME.fullmatch(row.get_text(column)):
        return (
            3600 * int(regex_match[1] or 0)
            + 60 * int(regex_match[2])
            + float(regex_match[3].replace(",", "."))
        )
    return row.parse_number(column)


def find_columns_by_header(table: Table, *, are_beats: bool) -> LabelColumns | None:
    """Return the columns that the header names, or None if it names no time."""
    columns = LabelColumns({})
    for role, names in (_TIME_NAMES | _OTHER_ROLES).items():
        for name in names:
            if (index := table.find_column(name)) is not None:
                columns.indexes[role] = index
                columns.seconds_per_unit[role] = _TIME_NAMES.get(role, {}).get(name, 1.0)
                break
    indexes = columns.indexes
    if "time" not in indexes:
        return None
    unknown = [
        index
        for index, name in enumerate(table.columns)
        if index not in indexes.values() and not _IGNORED_HEADER.fullmatch(name)
    ]
    width = len(table.columns)
    if "label" not in indexes and "is_downbeat" not in indexes and "count" not in indexes:
        _assign_unknown_columns(table, indexes, unknown, are_beats)
    columns.label_spans_rest = indexes.get("label") == width - 1
    if not columns.label_spans_rest:
        table.check_rows(
            table.get_texts(width) != "",
            lambda _: (
                f"the row has more cells than the header's {width}. Name each column, "
                f"and put a cell that holds {table.separator!r} in quotes."
            ),
        )
    return columns


def _assign_unknown_columns(
    table: Table, indexes: dict[str, int], unknown: list[int], are_beats: bool
) -> None:
    """Take the first column of text or counts as the label, and a lone number as the value."""
    numeric = []
    for index in unknown:
        texts = table.get_texts(index)
        values = _parse_optional_numbers(table, index)[texts != ""]
        is_text = np.isnan(values).sum() > len(values) / 2
        if is_text or find_downbeats(texts.tolist(), are_beats=are_beats):
            indexes.setdefault("label", index)
        elif len(values):
            numeric.append(index)
    if are_beats or "value" in indexes or not numeric:
        return
    if len(numeric) == 1:
        indexes["value"] = numeric[0]
    elif "label" not in indexes:
        names = ", ".join(table.header[index] for index in numeric)[:200]
        raise FormatError(f"any of the columns {names} may be the value. Name one of them value.")


def infer_columns(table: Table, *, are_beats: bool, has_index: bool) -> LabelColumns:
    """Return the columns of a file whose header names no time. Raise FormatError if ambiguous."""
    numbers = [_parse_optional_numbers(table, index) for index in range(4)]
    time = 1 if has_index else _find_time_column(table, numbers, are_beats)
    if time == 2:
        return LabelColumns({"bar": 0, "count": 1, "time": 2})
    if time == 1 and not has_index and not _is_counter(numbers[0]):
        is_bar = are_beats and bool((np.diff(numbers[0]) >= 0).all()) and _is_integral(numbers[0])
        return LabelColumns({"bar" if is_bar else "label": 0, "time": 1})
    times, second, third = numbers[time : time + 3]
    is_number = ~np.isnan(second)
    roles: tuple[str, ...] = ("value",) if np.isnan(third).any() else ("value", "duration")
    if 2 * is_number.sum() <= len(second):
        roles = ()
    elif (second == times).mean() > 0.5:
        roles = ("end",)
    elif _has_counts(table, time + 1, are_beats):
        roles = () if np.isnan(third).any() else ("label", "bar")
    elif _is_integral(second) and _has_counts(table, time + 2, are_beats):
        roles = ("bar", "label")
    elif _is_counter(second) and not _is_integral(times) and not _has_decimals(table, time + 1):
        roles = ()
    elif _are_ends(times[is_number], second[is_number], table.separator):
        roles = ("end",)
    indexes = {role: time + offset for offset, role in enumerate(("time", *roles))}
    if "label" in indexes:
        return LabelColumns(indexes)
    return LabelColumns(indexes | {"label": time + len(indexes)}, label_spans_rest=True)


def _find_time_column(table: Table, numbers: list[Floats], are_beats: bool) -> int:
    """Return the time's column, which may follow a label, an index, or a bar and a beat."""
    first, second, third = numbers[:3]
    if np.isnan(first).all() and not np.isnan(second).any():
        return 1
    if table.row_count == 1 and _is_timeline(np.concatenate(numbers)):
        raise FormatError("the times stand in one row. Put each on a line of its own.")
    if table.row_count < (2 if are_beats else 3):
        return 0
    # Whole numbers that recur are bars or counts, since no two beats share a time.
    has_repeats = are_beats and _is_integral(first) and len(set(first)) < len(first)
    may_be_bar_and_beat = _is_integral(first) and _is_integral(second) and _is_timeline(third)
    if may_be_bar_and_beat and (has_repeats or _has_counts(table, 1, are_beats=False)):
        return 2
    if not _is_timeline(second) or (second == first).mean() > 0.5:
        return 0
    if _is_counter(first) and not _has_decimals(table, 0):
        if are_beats:
            return 1
        raise FormatError(
            "the first column counts up in steps of 1, so it may be an index or seconds. "
            f"{_ADD_HEADER} index,time,label or start,end,label.",
            int(table.lines[0]),
        )
    return int(has_repeats or _has_counts(table, 0, are_beats=False))


def _are_ends(times: Floats, ends: Floats, separator: str) -> bool:
    """Return whether a second number is an end, as in Audacity, and not a value."""
    fraction_after = float(np.mean(ends >= times))
    is_in_order = bool(np.all(np.diff(ends[np.argsort(times, kind="stable")]) >= 0))
    return (fraction_after == 1 and is_in_order and (len(ends) == 1 or ends[0] != ends[-1])) or (
        fraction_after > 0.9 and separator == "\t"
    )


def _parse_optional_numbers(table: Table, index: int) -> Floats:
    """Return a column's numbers, with NaN for any other cell."""

    def parse_cell(row: Row) -> float:
        if CLOCK_TIME.fullmatch(row.get_text(index)):
            return parse_time(row, index)
        value = table.parse_number(row.get_text(index), row.line)
        return np.nan if value is None else value

    if table.parse_number(table.get_row(0).get_text(index), int(table.lines[0])) is not None:
        with suppress(FormatError):
            return table.parse_numbers(index, np.nan)
    return table.convert_column(index, parse_cell, float)


def _has_counts(table: Table, index: int, are_beats: bool) -> bool:
    return find_downbeats(table.get_texts(index).tolist(), are_beats=are_beats) is not None


def _has_decimals(table: Table, index: int) -> bool:
    return not all(map(_INTEGER.fullmatch, table.get_texts(index)))


def _is_integral(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def _is_counter(values: Floats) -> bool:
    """Return whether the values number the rows, apart from an occasional slip."""
    irregular_count = (np.diff(values) != 1).sum()
    return len(values) > 1 and _is_integral(values) and bool(irregular_count <= len(values) / 4)


def _is_timeline(values: Floats) -> bool:
    return bool((np.diff(values) > 0).all()) and not _is_integral(values)


def find_downbeats(texts: Sequence[str], *, are_beats: bool) -> list[bool] | None:
    """Return which labels are downbeats, or None if the labels don't count beats.

    With `are_beats`, the labels are known to be on beats, so less regularity is required.
    """
    folded = {text: unicodedata.normalize("NFKC", text).casefold() for text in set(texts)}
    normalized = [folded[text] for text in texts]
    if are_beats and len(set(normalized)) > 1 and FLAGS.keys() >= set(normalized):
        return _parse_flags(normalized)
    for pattern in (_COUNT, _BAR_AND_COUNT):
        parsed = {
            t: int(regex_match[1]) for t in folded.values() if (regex_match := pattern.fullmatch(t))
        }
        counts = list(map(parsed.get, normalized))
        valid_counts = [count for count in counts if count is not None]
        if len(set(valid_counts)) < 2:
            continue
        first = 0 if are_beats and valid_counts.count(0) > 1 else 1
        # One wrong, missing or extra count breaks up to two steps.
        irregular_count = sum(
            after != first and (before is None or after != before + 1)
            for before, after in pairwise(counts)
        )
        is_tolerant = are_beats or len(counts) >= _MIN_ROWS_WITH_MISCOUNT
        max_irregular_count = max(2, _MAX_MISCOUNT_FRACTION * len(counts)) if is_tolerant else 0
        step_count = sum(after == before + 1 for before, after in pairwise(valid_counts))
        is_regular = irregular_count <= max_irregular_count and step_count > 2 * irregular_count
        is_plain = pattern is _COUNT and max(valid_counts) <= _MAX_BEATS_PER_BAR
        restarts = any(before > after == first for before, after in pairwise(valid_counts))
        if restarts and (
            is_regular or (are_beats and is_plain and len(valid_counts) == len(counts))
        ):
            return [count == first for count in counts]
    return None


def _parse_flags(texts: list[str]) -> list[bool]:
    flags = [FLAGS[text] for text in texts]
    if all(text[:1].isdigit() for text in texts) and 2 * sum(flags) >= len(flags) - 1 > 2:
        raise FormatError(
            "the beats are labelled 0 and 1, and either may be the downbeat. Add the header "
            "time,is_downbeat if it is 1, or count the beats of each bar from 1."
        )
    return flags
