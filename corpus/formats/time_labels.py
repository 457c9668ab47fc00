"""Labels on a recording's time, as ASAP, Audacity and Sonic Visualiser save them."""

import csv
import io
import json
import math
import re
import unicodedata
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.delimited import Row, Table, normalize_column_name, read_rows, read_table
from corpus.formats.common.limits import MAX_PERFORMANCE_SEC, check_time
from corpus.formats.common.xml_tree import parse_optional_number, parse_xml
from corpus.formats.label_columns import (
    FLAGS,
    TIME_HEADERS,
    LabelColumns,
    find_columns_by_header,
    find_downbeats,
    infer_columns,
    parse_time,
)
from corpus.music.annotations import TimeLabels
from corpus.music.columns import Floats

BEAT, DOWNBEAT = "beat", "downbeat"
ANNOTATION = "annotation"  # ASAP's name for beats, so bare times of this kind are beats.
UNCERTAIN_BEAT, METRE, KEY_SIGNATURE = "uncertain_beat", "metre", "key_signature"
_BEAT_LABEL = re.compile(
    r"(b|db|br|beat|downbeat|down)(?:,\s*([0-9]{1,3}/[0-9]{1,3})?(?:,\s*(-?[0-9]{1,2})?)?)?\.?",
    re.IGNORECASE,
)
_MIN_BEAT_FRACTION = 0.8
_STARTS_WITH_TIMES = re.compile(rb"([0-9]+\.[0-9]+\t.*\n){3}")
_JSON_ROWS = re.compile(rb"\s*\[\s*\{")
_EMBEDDED_ROW = re.compile(r"\n\d+[.,]\d+[,;|]")
_COLUMNS = ("kind", "time_sec", "end_sec", "label", "value")
_LabelRow = tuple[str, float, float, str, float]


class ParsedLabel(NamedTuple):
    """A label as a file gives it."""

    time_sec: float
    end_sec: float
    text: str
    value: float
    kind: str = ""  # Where the file has a column for it.


def read_time_labels(content: bytes, kind: str) -> TimeLabels:
    """Return the labels in a file. Beats are recognized by their text; other labels get `kind`."""
    if _JSON_ROWS.match(content):
        content = _convert_json_rows(content)
    are_beats = kind in (BEAT, ANNOTATION)
    table, columns = _read_label_table(content, are_beats=are_beats)
    marks = sorted(_parse_marks(table, columns, are_beats), key=attrgetter("kind"))
    if columns.indexes.keys() & {"is_downbeat", "count"} and kind != DOWNBEAT:
        kind = BEAT if {mark.text for mark in marks} <= {BEAT, DOWNBEAT} else kind
    return TimeLabels.concatenate(
        [
            _build_labels(list(group), stated or kind, is_kind_stated=bool(stated))
            for stated, group in groupby(marks, key=attrgetter("kind"))
        ]
    )


def _convert_json_rows(content: bytes) -> bytes:
    """Return as CSV the list of row objects that a command prints with the format json."""
    try:
        rows = json.loads(content)
        output = io.StringIO()
        writer = csv.DictWriter(output, list(rows[0]), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
        return output.getvalue().encode()
    except (ValueError, AttributeError, RecursionError) as error:
        raise FormatError(f"this is not a JSON list of row objects: {error}.") from error


def _read_label_table(content: bytes, *, are_beats: bool) -> tuple[Table, LabelColumns]:
    table = None
    if not _STARTS_WITH_TIMES.match(content):
        with suppress(FormatError):
            table = read_table(content, [TIME_HEADERS])
    # Most label files have no header, and in those a label may well read "start".
    if table is None or any(re.fullmatch(r"[\d_]+", name) for name in table.columns):
        table = _resolve_commas(content, read_rows(content), are_beats)
    if {"type", "played_pitch", "removed"} <= set(table.columns):
        raise FormatError("this is a file of corrections, not of labels. Import it as such.")
    first_cells = table.get_texts(0)
    is_label = first_cells != "\\"  # Audacity's frequency ranges.
    if not table.header:
        is_label &= np.array([not cell.startswith("#") for cell in first_cells], dtype=bool)
    # pandas numbers the columns that have no name, and leaves its index column unnamed.
    has_index = table.row_count > 1 and table.get_row(0).cells[:2] == ["", "0"]
    is_label[:1] &= not has_index
    table = table.select_rows(is_label)
    table.default_decimal_mark = ","  # Nobody groups the thousands of whole seconds.
    if not table.row_count:
        raise FormatError("the file has no labels.")
    has_index |= table.columns[:1] in ([""], ["index"])
    columns = find_columns_by_header(table, are_beats=are_beats)
    return table, columns or infer_columns(table, are_beats=are_beats, has_index=has_index)


def _resolve_commas(content: bytes, table: Table, are_beats: bool) -> Table:
    """Return the table with one column if its rows, such as 0,512, are decimal numbers."""
    if table.separator != "," or not table.row_count or len(table.header) > 1:
        return table
    wholes, fractions = table.get_texts(0).tolist(), table.get_texts(1).tolist()
    is_digits = all(re.fullmatch(r"-?\d+", text) for text in wholes) and any(fractions)
    if not is_digits or not all(re.fullmatch(r"\d*", text) for text in fractions):
        return table
    has_leading_zero = any(re.match(r"0\d", text) for text in fractions)
    if any(table.get_texts(2)):
        if not has_leading_zero:
            return table
        message = (
            "commas separate both the decimals and the columns. Save it with tabs or semicolons"
        )
    elif not has_leading_zero and find_downbeats(fractions, are_beats=False):
        return table
    elif has_leading_zero or are_beats or len(set(wholes)) < len(wholes):
        return read_rows(content, separators="\t")
    else:
        message = (
            f"{wholes[0]},{fractions[0]} may be one time with a decimal comma, or two columns. "
            "Add a header row that names the columns, such as time or time,value"
        )
    raise FormatError(f"{message}.", int(table.lines[0]))


def _parse_marks(table: Table, columns: LabelColumns, are_beats: bool) -> list[ParsedLabel]:
    indexes = columns.indexes
    if "performance" in indexes and len(names := set(table.get_texts(indexes["performance"]))) > 1:
        raise FormatError(f"the table has labels of {len(names)} performances. Give one a file.")

    def parse_times(role: str, default: Floats | None = None) -> Floats:
        if role not in indexes and default is not None:
            return default
        index = indexes[role]
        is_filled = (table.get_texts(index) != "") | (default is None)
        filled_rows = table if is_filled.all() else table.select_rows(is_filled)
        try:
            values = filled_rows.parse_numbers(index)
        except FormatError:
            values = filled_rows.convert_column(index, lambda row: parse_time(row, index), float)
        seconds = np.zeros(table.row_count) if default is None else default.copy()
        seconds[is_filled] = values * columns.seconds_per_unit.get(role, 1)
        return seconds

    time_sec = parse_times("time")
    end_sec = parse_times("end", time_sec + parse_times("duration", np.zeros(table.row_count)))
    extent_sec = np.maximum(np.abs(time_sec), np.abs(end_sec))
    for index in np.flatnonzero(extent_sec > MAX_PERFORMANCE_SEC)[:1]:
        check_time(extent_sec[index], "Export times in seconds.", int(table.lines[index]))
    table.check_rows(
        end_sec < time_sec,
        lambda index: (
            f"the label ends at {end_sec[index]:g} s, before its start at "
            f"{time_sec[index]:g} s. Correct that line."
        ),
    )
    values = table.parse_numbers(indexes.get("value", -1), math.nan)
    kind_index = indexes.get("kind", -1)
    kinds = table.convert_column(
        kind_index, lambda row: normalize_column_name(row.get_text(kind_index)), object
    )
    texts = _parse_label_texts(table, columns, time_sec, are_beats)
    fields = (time_sec.tolist(), end_sec.tolist(), texts, values.tolist(), kinds)
    marks = list(map(ParsedLabel, *fields, strict=True))
    if "is_effective" not in indexes:
        return marks
    is_effective = _parse_flags(table, indexes["is_effective"])
    return [mark for mark, is_retained in zip(marks, is_effective, strict=True) if is_retained]


def _parse_label_texts(
    table: Table, columns: LabelColumns, time_sec: Floats, are_beats: bool
) -> list[str]:
    """Return each row's label, which is beat or downbeat where a column says which it is."""
    indexes = columns.indexes
    texts = table.get_texts(label_index := indexes.get("label", -1)).tolist()
    if columns.label_spans_rest and table.column_count > label_index + 1:
        joiner = " " if table.separator == " " else ","
        texts = [joiner.join(row.cells[label_index:]) for row in table]
    for text in filter(_EMBEDDED_ROW.search, dict.fromkeys(texts)):
        raise FormatError(
            "a quotation mark opens a label that runs over the next rows. Double that mark.",
            int(table.lines[texts.index(text)]),
        )
    if "is_downbeat" in indexes:
        return [DOWNBEAT if flag else BEAT for flag in _parse_flags(table, indexes["is_downbeat"])]
    bars = table.get_texts(indexes.get("bar", -1))
    has_beats_in_bars = 1 < len(set(bars)) < len(bars)
    if any(texts) or not ("count" in indexes or (are_beats and has_beats_in_bars)):
        return [unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in texts]
    order = np.argsort(time_sec, kind="stable")
    counts = table.get_texts(indexes.get("count", -1))
    flags = find_downbeats(counts[order].tolist(), are_beats=True)
    if flags is None and "bar" in indexes:  # The beats are numbered through, or it is one bar.
        bars = bars[order]
        flags = [False, *(bars[1:] != bars[:-1])]
        starts = np.flatnonzero(flags)
        # A first bar that is shorter than the second is a pickup.
        flags[0] = 2 * starts[0] >= starts[1] if len(starts) > 1 else counts[order[0]] == "1"
    if flags is None:
        return ["" if text.isdigit() else text for text in counts]
    return [DOWNBEAT if flags[rank] else BEAT for rank in np.argsort(order)]


def _parse_flags(table: Table, index: int) -> list[bool]:
    def parse_flag(row: Row) -> bool:
        if (flag := FLAGS.get(row.get_text(index).casefold())) is None:
            message = (
                f"{table.header[index]} is {row.get_text(index)[:60]!r}, but must be true or false."
            )
            raise FormatError(message, row.line)
        return flag

    return list(table.convert_column(index, parse_flag, bool))


def read_layer_file(content: bytes, kind: str) -> TimeLabels:
    """Return the instants, values or regions of a Sonic Visualiser layer."""
    root = parse_xml(content)
    model = root.find(".//model[@dataset]")
    rate = 0 if model is None else parse_optional_number(model.get("sampleRate")) or 0
    marks = []
    for point in root.iter("point"):
        frame, frames, value = (
            parse_optional_number(point.get(n)) for n in ("frame", "duration", "value")
        )
        if rate <= 0 or frame is None:
            raise FormatError(
                "the point has no frame, or its layer no sample rate.", point.sourceline
            )
        end_sec = (frame + (frames or 0)) / rate
        check_time(max(abs(frame / rate), end_sec), "Check the sample rate.", point.sourceline)
        marks.append(
            ParsedLabel(
                frame / rate, end_sec, point.get("label", ""), math.nan if value is None else value
            )
        )
    if not marks:
        raise FormatError("this is not a Sonic Visualiser layer with labels.")
    return _build_labels(marks, kind)


def _build_labels(
    marks: list[ParsedLabel], kind: str, *, is_kind_stated: bool = False
) -> TimeLabels:
    marks = sorted(marks, key=lambda mark: mark.time_sec)
    may_be_beats = kind == BEAT or not is_kind_stated
    texts = [mark.text for mark in marks]
    downbeats = find_downbeats(texts, are_beats=kind == BEAT) if may_be_beats else None
    parsed = {text: _BEAT_LABEL.fullmatch(unicodedata.normalize("NFKC", text)) for text in {*texts}}
    stated = [parsed[text] for text in texts]
    # Among other labels, B names a section.
    has_beats = kind == BEAT or (
        may_be_beats and sum(map(bool, stated)) >= _MIN_BEAT_FRACTION * len(marks)
    )
    is_unlabelled = all(
        m.time_sec == m.end_sec and not m.text and math.isnan(m.value) for m in marks
    )
    labels: list[_LabelRow] = []
    for index, mark in enumerate(marks):
        is_point = kind == BEAT or not mark.end_sec > mark.time_sec
        if is_point and has_beats and (regex_match := stated[index]):
            labels += _build_beat_rows(mark.time_sec, *regex_match.groups())
        elif is_point and downbeats:
            labels += _build_beat_rows(mark.time_sec, DOWNBEAT if downbeats[index] else BEAT)
        elif kind in (BEAT, DOWNBEAT) or (is_unlabelled and kind == ANNOTATION):
            labels += _build_beat_rows(mark.time_sec, DOWNBEAT if kind == DOWNBEAT else BEAT)
        else:
            end_sec = math.nan if is_point else mark.end_sec
            labels.append((kind, mark.time_sec, end_sec, mark.text, mark.value))
    return TimeLabels.from_rows(_COLUMNS, dict.fromkeys(labels))


def _build_beat_rows(
    time_sec: float, name: str, metre: str | None = None, fifths: str | None = None
) -> list[_LabelRow]:
    name, nan = name.lower(), math.nan
    labels = [(BEAT, time_sec, nan, DOWNBEAT if name in ("db", "down", DOWNBEAT) else BEAT, nan)]
    if name == "br":
        labels.append((UNCERTAIN_BEAT, time_sec, nan, "", nan))
    if metre:
        labels.append((METRE, time_sec, nan, metre, nan))
    if fifths:
        labels.append((KEY_SIGNATURE, time_sec, nan, fifths, int(fifths)))
    return labels


def write_beats(labels: TimeLabels) -> bytes:
    """Return the beats in ASAP's format, which Audacity and Sonic Visualiser also read."""
    stated = dict(
        zip(zip(labels.kind, labels.time_sec.tolist(), strict=True), labels.label, strict=True)
    )
    lines = []
    for (kind, time_sec), label in sorted(stated.items(), key=lambda item: item[0][1]):
        if kind == BEAT:
            name = "db" if label == DOWNBEAT else "b"
            name = "bR" if name == "b" and (UNCERTAIN_BEAT, time_sec) in stated else name
            changes = (stated.get((other, time_sec), "") for other in (METRE, KEY_SIGNATURE))
            lines.append(f"{time_sec!r}\t{time_sec!r}\t{','.join([name, *changes]).rstrip(',')}\n")
    return "".join(lines).encode()
