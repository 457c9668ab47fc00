"""Parsing the lines of a match file, of any version, into columns.

One regular expression validates all note lines in Arrow, and they are then cut at their commas.
Only the other lines, such as the header and notes typed with spaces, are handled one by one.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_LINE_LENGTH, MAX_SIGNATURES
from corpus.formats.common.string_columns import (
    convert_distinct,
    find_rows,
    parse_floats,
    split_fields,
    split_lines,
    take_rows,
    to_objects,
)
from corpus.formats.match.header import (
    INFO,
    NUMBER,
    ScoreProperty,
    parse_info,
    parse_score_property,
)
from corpus.music.columns import Bools, Columns, Floats, Ints, StringArray, column
from corpus.music.pitch import compute_midi_pitch

ALTERS = {"n": 0, "": 0, "#": 1, "b": -1, "x": 2, "##": 2, "bb": -2, "###": 3, "bbb": -3}
# Arrow's RE2 also runs these patterns, so they have no possessive quantifiers or lookarounds.
SPELLING = r"\[[A-Ga-g],(?:[nx]|#{0,3}|b{1,3})\],-?[0-9]"
FRACTION = r"[-+/.0-9]{1,60}"
SCORE_NOTE = (
    rf"snote\([^,]+,{SPELLING},-?[0-9]{{1,9}}:{NUMBER},{FRACTION},{FRACTION},"
    rf"{NUMBER},{NUMBER},\[.*\]\)"
)
ORNAMENT = r"(?:ornament|trill)\([^,()]+(?:,[^()]*)?\)"
# After the release come velocity, channel and track; in old files, [sounding end,] velocity.
PLAYED_NOTE = rf"note\([^,]+,(?:[0-9]{{1,3}}|{SPELLING}),{NUMBER},{NUMBER},[-0-9.,e]{{1,80}}\)"
NOTE_LINE = (
    rf"^(?:{SCORE_NOTE}|{ORNAMENT}|insertion|hammer_bounce|trailing_played_note)"
    rf"-(?:{PLAYED_NOTE}|deletion|trailing_score_note|no_played_note)\.?$"
)
PEDAL_START = r"^[ \t]*(?:sustain|soft)\("
PEDAL_LINE = rf"{PEDAL_START} ?(?P<tick>{NUMBER}), ?(?P<value>[0-9]{{1,3}})(?:\.0*)?\)"
REST = r"snote\([^,]+,\[[rR],"
# In version 1.1.0, a virtual note refers to a note that another line spells out.
VIRTUAL_NOTE = r"virtual([SP])note\(([^,()]+)[^()]*\)"
ANY_NOTE = r"\b(s?)note\(([^,()]{1,100}),[^()]{1,300}\)"
MIDI_FIELD = re.compile(r"[0-9]{1,4}(\.0*)?")
# Valid lines that do not affect the alignment.
IGNORED_PREFIXES = ("sustain(", "soft(", "section(", "omittedSection(", "stime(", "ptime(", "%")
MAX_LINE_WARNINGS = 20


@dataclass(frozen=True, eq=False)
class ScoreNoteLines(Columns):
    """One row per `snote` term."""

    row: Ints = column(int)  # Among the note lines.
    note_id: StringArray = column(object)
    pitch: Ints = column(int)
    spelling: StringArray = column(object)
    bar: Ints = column(int)
    beat: Floats = column(float)
    offset: StringArray = column(object)  # A fraction of a whole note, as is `duration`.
    duration: StringArray = column(object)
    onset_beats: Floats = column(float)
    end_beats: Floats = column(float)
    attributes: StringArray = column(object)

    @property
    def is_grace(self) -> Bools:
        """Whether each note has no length or is tagged as a grace note."""
        has_no_length: Bools = self.end_beats == self.onset_beats
        return has_no_length | self.has_attribute("grace")

    def has_attribute(self, name: str) -> Bools:
        """Return a mask of the notes whose attributes include `name`."""
        return map_distinct(
            self.attributes, lambda text: name in text.replace(" ", "").split(","), bool
        )


@dataclass(frozen=True, eq=False)
class PlayedNoteLines(Columns):
    """One row per `note` term. Several may describe the same played note."""

    row: Ints = column(int)  # Among the note lines.
    note_id: StringArray = column(object)
    pitch: Ints = column(int)
    onset_tick: Floats = column(float)
    release_tick: Floats = column(float)
    velocity: Ints = column(int)
    channel: Ints = column(int)
    track: Ints = column(int)


class MatchLines:
    """A parsed match file. Pedal lines, which are most of a file, are parsed only on request."""

    def __init__(self, text: str) -> None:
        self.info: dict[str, str] = {}
        self.properties: list[ScoreProperty] = []
        self.warnings: list[str] = []
        self._texts = split_lines(text)
        self.line_numbers, notes = self._select_note_lines()
        if not len(notes):
            raise FormatError(
                "the match file has a header but no notes. Align the performance again."
                if self.info
                else "this is not a match file: it has no info or note lines."
            )
        is_played = pc.or_(pc.ends_with(notes, ")."), pc.ends_with(notes, ")"))
        halves = pc.split_pattern(notes, "-note(", max_splits=1, reverse=True)
        bounds = np.from_dlpack(halves.offsets).astype(np.int64)
        left_terms = pc.if_else(is_played, take_rows(halves.values, bounds[:-1]), notes)
        self.score = self._parse_score_notes(left_terms, find_rows(pc.starts_with(notes, "snote")))
        rows = find_rows(is_played)
        self.played = self._parse_played_notes(take_rows(halves.values, bounds[rows] + 1), rows)
        rows = find_rows(pc.or_(pc.starts_with(notes, "ornament"), pc.starts_with(notes, "trill")))
        main_ids = (re.split("[(),]", line)[1] for line in take_rows(notes, rows).to_pylist())
        self.ornaments = dict(zip(rows.tolist(), main_ids, strict=True))

    def check_rows(self, lines: ScoreNoteLines | PlayedNoteLines, mask: Bools, fault: str) -> None:
        """Raise FormatError with `fault` for the first of `lines` where `mask` is true."""
        for index in np.flatnonzero(mask)[:1]:
            kind = "score" if isinstance(lines, ScoreNoteLines) else "played"
            raise FormatError(
                f"the {kind} note {lines.note_id[index]} {fault}. Correct that line.",
                int(self.line_numbers[lines.row[index]]),
            )

    def warn(self, line_number: int, message: str) -> None:
        """Add a warning about one line, up to MAX_LINE_WARNINGS."""
        if len(self.warnings) < MAX_LINE_WARNINGS:
            self.warnings.append(f"line {line_number}: {message}")
        elif len(self.warnings) == MAX_LINE_WARNINGS:
            self.warnings.append("further lines are not understood either")

    def parse_pedals(self) -> tuple[Floats, Bools, Floats]:
        """Return each pedal line's tick, whether it is the soft pedal's, and its value."""
        rows = find_rows(pc.match_substring_regex(self._texts, PEDAL_START))
        texts = take_rows(self._texts, rows)
        fields = pc.extract_regex(texts, PEDAL_LINE)
        if len(malformed := rows[find_rows(fields.is_null())]):
            message = f"malformed pedal line, left out ({len(malformed)} in all)"
            self.warnings.append(f"line {malformed[0] + 1}: {message}")
            texts, fields = texts.filter(fields.is_valid()), fields.drop_null()
        is_soft = np.from_dlpack(pc.find_substring(texts, "soft(")) >= 0
        return parse_floats(fields.field("tick")), is_soft, parse_floats(fields.field("value"))

    def _select_note_lines(self) -> tuple[Ints, pa.Array]:
        """Return the number and text of each note line. Read all other lines but the pedals'."""
        is_pedal = pc.or_(*(pc.starts_with(self._texts, name) for name in ("sustain(", "soft(")))
        rows = find_rows(pc.and_not(pc.binary_length(self._texts).cast(pa.bool_()), is_pedal))
        texts = take_rows(self._texts, rows)
        long_rows = np.flatnonzero(np.from_dlpack(pc.binary_length(texts)) > MAX_LINE_LENGTH)
        for row in rows[long_rows].tolist():
            if len(self._texts[row].as_py()) > MAX_LINE_LENGTH:
                message = f"the line is longer than {MAX_LINE_LENGTH:,} characters."
                raise FormatError(message, row + 1)
        is_note = pc.match_substring_regex(texts.view(pa.binary()), NOTE_LINE)
        note_rows, notes = rows[find_rows(is_note)], texts.filter(is_note)
        other_rows = rows[find_rows(pc.invert(is_note))]
        others = zip(other_rows.tolist(), texts.filter(pc.invert(is_note)).to_pylist(), strict=True)
        repaired = {row: note for row, text in others if (note := self._parse_line(text, row + 1))}
        if repaired:
            note_rows = np.append(note_rows, list(repaired))
            notes = pa.concat_arrays([notes, split_lines("\n".join(repaired.values()))])
            note_rows, notes = np.sort(note_rows), take_rows(notes, np.argsort(note_rows))
        return note_rows + 1, notes

    def _parse_line(self, line: str, line_number: int) -> str | None:
        """Read a line that NOTE_LINE rejects. Return the note line that it amounts to, if any."""
        compact = "".join(line.split())
        if not compact or compact.startswith(IGNORED_PREFIXES):
            return None
        if INFO.match(line):
            self.info |= {k: value for k, value in parse_info(line).items() if k not in self.info}
            return None
        if change := parse_score_property(line.strip()) or parse_score_property(compact):
            self.properties.append(change)
            if len(self.properties) > MAX_SIGNATURES:
                raise FormatError(f"the file has over {MAX_SIGNATURES:,} scoreprop or meta lines.")
            return None
        if note := _validate(self._expand_virtual_notes(compact)) or _validate(compact):
            return note
        insertion = _validate(f"insertion-note({compact.rpartition('-note(')[2]}")
        if re.match(REST, compact):
            return insertion
        is_note = compact.startswith(("snote(", "insertion-", "ornament(", "trill("))
        if is_note and "virtual" not in compact:
            message = f"{_describe_syntax_error(compact)}: {line[:160]!r}. Correct that line."
            raise FormatError(message, line_number)
        if compact.startswith("virtual") or "-virtual" in compact:
            message = "a virtual note names no note of the file, so its link is left out"
            self.warn(line_number, message)
            return insertion or _validate(f"{compact.partition('-virtual')[0]}-deletion")
        outcome = "; its played note is kept as an insertion" if insertion else ""
        self.warn(line_number, f"{line[:40]!r} is not a known kind of line{outcome}")
        return insertion

    def _expand_virtual_notes(self, line: str) -> str:
        return re.sub(
            VIRTUAL_NOTE, lambda term: self._terms.get((term[1], term[2]), term[0]), line, count=2
        )

    @cached_property
    def _terms(self) -> dict[tuple[str, str], str]:
        """Each `snote` and `note` term, by S or P and its id."""
        return {
            ("S" if term[1] else "P", term[2]): term[0]
            for line in self._texts.to_pylist()
            for term in re.finditer(ANY_NOTE, "".join(line.split()))
        }

    def _parse_score_notes(self, left_terms: pa.Array, rows: Ints) -> ScoreNoteLines:
        if not len(rows):
            return ScoreNoteLines.from_arrays()
        head, spelling, position, offset, duration, onset, end, attributes = split_fields(
            take_rows(left_terms, rows), ",", [0, 3, 4, 5, 6, 7, 8]
        )
        bar, beat = map(parse_floats, split_fields(position, ":", [0]))
        lines = ScoreNoteLines(
            row=rows,
            note_id=to_objects(pc.binary_replace_slice(head, 0, len("snote("), "")),
            pitch=convert_distinct(spelling, _parse_pitch, int),
            spelling=convert_distinct(spelling, str, object),
            bar=bar.astype(np.int64),
            beat=beat,
            offset=convert_distinct(offset, str, object),
            duration=convert_distinct(duration, str, object),
            onset_beats=parse_floats(onset),
            end_beats=parse_floats(end),
            attributes=convert_distinct(attributes, lambda text: text[1 : text.rfind("]")], object),
        )
        self._check_pitches(lines)
        return lines

    def _parse_played_notes(self, terms: pa.Array, rows: Ints) -> PlayedNoteLines:
        if not len(rows):
            raise FormatError("the match file has no played notes. Align the performance again.")
        is_spelled = np.from_dlpack(pc.find_substring(terms, ",[")) >= 0
        comma_count = 2 * is_spelled.astype(np.int64)  # In a pitch such as `[C,#],4`.
        ranks: list[int | Ints] = [0, comma_count + 1, comma_count + 2, comma_count + 3]
        ids, pitches, onset, release, tails = split_fields(terms, ",", ranks)
        if is_spelled[0]:
            tails = pc.replace_substring_regex(tails, "^.*,", "")
        lines = PlayedNoteLines(
            *(rows, to_objects(ids), convert_distinct(pitches, _parse_pitch, int)),
            *(parse_floats(onset), parse_floats(release)),
            *convert_distinct(tails, _parse_velocity_channel_track, int).T,
        )
        self._check_pitches(lines)
        is_out_of_range = (lines.velocity < 0) | (lines.velocity > 127)
        self.check_rows(lines, is_out_of_range, "has no velocity from 0 to 127")
        self.check_rows(lines, lines.release_tick < lines.onset_tick, "ends before its onset")
        return lines

    def _check_pitches(self, lines: ScoreNoteLines | PlayedNoteLines) -> None:
        is_out_of_range = (lines.pitch < 0) | (lines.pitch > 127)
        self.check_rows(lines, is_out_of_range, "has a pitch outside 0 to 127")


def map_distinct(texts: StringArray, convert: Callable[[str], object], dtype: type) -> NDArray[Any]:
    """Return `convert(text)` for each text, calling it once for each distinct text."""
    listed = texts.tolist()
    indexes = {text: index for index, text in enumerate(set(listed))}
    values: NDArray[Any] = np.array([convert(text) for text in indexes], dtype=dtype)
    return values[np.fromiter(map(indexes.__getitem__, listed), np.int64, len(listed))]


def parse_spelling(text: str) -> tuple[str, int, int]:
    """Return step, alteration and octave from `[C,#],4`."""
    step, accidental, octave = text[1:].replace("]", "").split(",")
    return step.upper(), ALTERS[accidental], int(octave)


def _validate(line: str) -> str | None:
    """Return `line` if it is a note line."""
    return line if re.match(NOTE_LINE, line) else None


def _describe_syntax_error(line: str) -> str:
    if line.count("(") != line.count(")"):
        return "the line is cut short"
    if line.startswith("snote(") and not re.match(SCORE_NOTE, line):
        return (
            "the score note is not of the form "
            "snote(id,[step,accidental],octave,bar:beat,offset,duration,onset,end,[attributes])"
        )
    return "the line ends in neither -deletion nor -note(id,pitch,onset,release,velocity,...)"


def _parse_pitch(text: str) -> int:
    return int(text) if text.isdigit() else compute_midi_pitch(*parse_spelling(text))


def _parse_velocity_channel_track(text: str) -> list[int]:
    """Return the last fields of a `note` term, such as `64,0,1).`; velocity -1 if invalid."""
    fields = text.partition(")")[0].split(",")
    if len(fields) > 3 or not all(map(MIDI_FIELD.fullmatch, fields)):
        return [-1, 0, 0]
    return [int(float(value)) for value in [*fields, "0", "0"][:3]]
