"""Monophonic performances from tables: the Weimar Jazz Database's, or the user's own.

A solo has up to three tables: notes, a beat track and an index of metadata. Its score is the
metrical grid of its notes, in which a note without a written length lasts until the next.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby, pairwise

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.delimited import Row, Table, read_table
from corpus.formats.common.limits import MAX_MEASURES, MAX_PERFORMANCE_SEC
from corpus.formats.score_builder.time_grid import compute_ticks_per_quarter
from corpus.music.alignment import MATCH, Alignment, Links
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.pitch import parse_pitch
from corpus.music.score import Directions, Measures, Score, WrittenNotes

# Our name for a column comes first, and then Weimar's.
_ONSET = ("onset_sec", "onset")
_TIME = ("time_sec", "onset")
_LENGTH = ("offset_sec", "duration_sec", "duration")
_LOUDNESS = ("loudness_db", "loud_median")
_METRE = ("metre", "meter", "signature")
_PHRASE = ("phrase", "phrase_id")
NOTE_COLUMNS = (_ONSET, _LENGTH, "pitch", "bar", "beat")
BEAT_COLUMNS = (_TIME, "bar", "beat")
INDEX_COLUMNS = ("melody_file", ("performer", "title"))
METADATA_COLUMNS = ("performer", "title", "instrument", "rhythm_feel")

_UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-", "-inf")
_FINEST_DIVISION = 96
# The mark of a phrase's last note, whose length on the grid takes in the rest that follows.
HOLDS_REST = "holds-rest"
_SPELLINGS = ("C", "Db", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B")
_ALTERS = {"": 0, "b": -1, "#": 1}
_Label = tuple[str, Fraction, Fraction, str]


@dataclass(frozen=True)
class SoloMetre:
    """A bar's time signature, and the number of beats that are counted in it."""

    beats: int = 4
    beat_type: int = 4
    counts: int = 4  # What `beat` counts up to. Weimar counts 6/8 in two.


@dataclass(frozen=True)
class SoloEvent:
    """A row with a time and a metrical position."""

    line: int
    time_sec: float
    bar: int
    beat: Fraction  # Since the barline.
    metre: SoloMetre | None
    chord: str
    form: str


@dataclass(frozen=True)
class SoloNote(SoloEvent):
    """A row of the table of notes."""

    offset_sec: float
    pitch: int
    loudness_db: float
    velocity: int
    duration_quarter: Fraction | None
    phrase: str


_EventFields = tuple[int, float, int, Fraction, SoloMetre | None, str, str]


def read_notes(content: bytes) -> tuple[list[SoloNote], dict[str, str]]:
    """Return the notes in order of time, and the `METADATA_COLUMNS` that the table gives."""
    table = read_table(content, NOTE_COLUMNS)
    if not table.rows:
        raise FormatError("the table has a header but no notes.")
    length, loudness, phrase = (
        _choose_column(table, names) for names in (_LENGTH, _LOUDNESS, _PHRASE)
    )
    notes = []
    for row, event in _iter_events(table, _ONSET):
        line, onset_sec = event[:2]
        offset_sec = row.parse_number(length) + (0 if length == "offset_sec" else onset_sec)
        if not onset_sec < offset_sec <= MAX_PERFORMANCE_SEC:
            raise FormatError(
                f"the note starts at {onset_sec:g} s and ends at {offset_sec:g} s. "
                f"Correct its {length}.",
                line,
            )
        sound = (
            offset_sec,
            _parse_pitch(row),
            _parse_optional_number(row, loudness),
            _parse_velocity(row),
        )
        notes.append(SoloNote(*event, *sound, _parse_written_length(row), row.get_text(phrase)))
    notes.sort(key=lambda note: note.time_sec)
    _check_order(notes, "note")
    return notes, _collect_metadata(table.rows)


def read_beats(content: bytes) -> list[SoloEvent]:
    """Return the beats of a beat track in order of time."""
    table = read_table(content, BEAT_COLUMNS)
    beats = sorted(
        (SoloEvent(*event) for _, event in _iter_events(table, _TIME)), key=lambda b: b.time_sec
    )
    if len(beats) < 2:
        raise FormatError("a beat track needs at least two beats.")
    _check_order(beats, "beat")
    return beats


def read_index(content: bytes) -> dict[str, dict[str, str]]:
    """Return each solo's metadata, by its file name in lower case."""
    table = read_table(content, INDEX_COLUMNS)
    return {row.get_text("melody_file").casefold(): _collect_metadata([row]) for row in table}


def _collect_metadata(rows: Sequence[Row]) -> dict[str, str]:
    """Return the first value of each metadata column, in NFC so that equal titles compare equal."""
    metadata = {
        name: next((text for row in rows if (text := row.get_text(name))), "")
        for name in METADATA_COLUMNS
    }
    return {name: unicodedata.normalize("NFC", text) for name, text in metadata.items() if text}


def _choose_column(table: Table, names: tuple[str, ...]) -> str:
    return next((name for name in names if table.find_column(name) is not None), names[0])


def _iter_events(table: Table, times: tuple[str, ...]) -> Iterator[tuple[Row, _EventFields]]:
    time, metre = _choose_column(table, times), _choose_column(table, _METRE)
    names = ("beat", "tatum", "division", metre, "period")
    columns = [index for name in names if (index := table.find_column(name)) is not None]
    beat_cache: dict[
        tuple[str, ...], tuple[Fraction, SoloMetre | None]
    ] = {}  # Few, and slow to read.
    for row in table:
        time_sec, bar = row.parse_number(time), row.parse_integer("bar")
        if not 0 <= time_sec <= MAX_PERFORMANCE_SEC:
            raise FormatError(f"{time} is {time_sec:g}. Give seconds from the start.", row.line)
        if abs(bar) > MAX_MEASURES:
            raise FormatError(f"bar {bar} is past the limit of {MAX_MEASURES:,} bars.", row.line)
        if (cells := tuple(map(row.get_text, columns))) not in beat_cache:
            beat_cache[cells] = _parse_beat(row), _parse_metre(row, metre)
        yield (
            row,
            (
                row.line,
                time_sec,
                bar,
                *beat_cache[cells],
                row.get_text("chord"),
                row.get_text("form"),
            ),
        )


def _parse_beat(row: Row) -> Fraction:
    beat = _parse_fraction(row, "beat") - 1
    if beat < 0:
        raise FormatError(f"beat is {row.get_text('beat')}, but a bar starts on beat 1.", row.line)
    if row.get_text("tatum"):
        tatum, division = row.parse_integer("tatum"), row.parse_integer("division")
        if not 1 <= tatum <= division:
            raise FormatError(f"tatum {tatum} is not from 1 to the division, {division}.", row.line)
        beat += Fraction(tatum - 1, division)
    return beat


def _parse_fraction(row: Row, column: str) -> Fraction:
    """Return the simplest fraction that a rounded number stands for: 1.33 is four thirds."""
    value = row.parse_number(column)
    if value.is_integer():
        return Fraction(int(value))
    for division in range(2, _FINEST_DIVISION):
        if abs(value - round(value * division) / division) <= 0.00501:
            return Fraction(round(value * division), division)
    return Fraction(round(value * _FINEST_DIVISION), _FINEST_DIVISION)


def _parse_metre(row: Row, column: str) -> SoloMetre | None:
    if not (text := row.get_text(column).strip("'\" ")):
        return None
    regex_match = re.fullmatch(r"([1-9]\d?) */ *(1|2|4|8|16|32)", text)
    if not regex_match:
        raise FormatError(
            f"{column} is {text[:20]!r}, but must be like 3/4. "
            "If a spreadsheet made a date of it, format the column as text.",
            row.line,
        )
    counts = row.parse_integer("period", int(regex_match[1]))
    if not 1 <= counts <= 99:
        raise FormatError(f"period is {counts}, but must be the beats in a bar.", row.line)
    return SoloMetre(int(regex_match[1]), int(regex_match[2]), counts)


def _parse_optional_number(row: Row, column: str) -> float:
    return math.nan if row.get_text(column).casefold() in _UNKNOWN else row.parse_number(column)


def _parse_pitch(row: Row) -> int:
    if (pitch := parse_pitch(row.get_text("pitch"))) is None:
        pitch = round(row.parse_number("pitch"))
    if not 0 <= pitch <= 127:
        raise FormatError(
            f"pitch is {row.get_text('pitch')}. Give a MIDI number to 127, or a name such as Bb3.",
            row.line,
        )
    return pitch


def _parse_velocity(row: Row) -> int:
    if math.isnan(velocity := _parse_optional_number(row, "velocity")):
        return 0
    if not 1 <= velocity <= 127:
        raise FormatError(f"velocity is {velocity:g}, but must be from 1 to 127.", row.line)
    return round(velocity)


def _parse_written_length(row: Row) -> Fraction | None:
    if math.isnan(_parse_optional_number(row, "duration_quarter")):
        return None
    if not 0 < (quarters := _parse_fraction(row, "duration_quarter")) <= 1000:
        raise FormatError("duration_quarter must be above 0 and at most 1000.", row.line)
    return quarters


def _check_order(events: Sequence[SoloEvent], event_name: str) -> None:
    for before, after in pairwise(events):
        if after.time_sec == before.time_sec or (after.bar, after.beat) <= (
            before.bar,
            before.beat,
        ):
            raise FormatError(
                f"this {event_name} must come after the one on line {before.line}, both in "
                "seconds and in bar and beat. "
                "Give one solo a file, with its bars counted through repeats.",
                after.line,
            )


@dataclass(frozen=True)
class Solo:
    """A solo as the music types."""

    score: Score
    performance: Performance
    alignment: Alignment
    beats: TimeLabels


class _MetricalGrid:
    """The bars from the first event to the last, and positions in them in quarters."""

    def __init__(self, notes: Sequence[SoloEvent], beats: Sequence[SoloEvent]) -> None:
        events = [*notes, *beats]
        stated = {event.bar: event.metre for event in events if event.metre}
        first = min(events, key=lambda event: (event.bar, event.beat))
        self.bars = range(first.bar, max(event.bar for event in events) + 1)
        self.metres: dict[int, SoloMetre] = {}
        metre = stated[min(stated)] if stated else SoloMetre()
        for bar in self.bars:
            metre = self.metres[bar] = stated.get(bar, metre)
        self._beat_quarters = {
            bar: Fraction(4 * metre.beats, metre.beat_type * metre.counts)
            for bar, metre in self.metres.items()
        }
        self.pickup_start = int(first.beat) * self._beat_quarters[first.bar]
        self.barlines = [-self.pickup_start]
        for bar in self.bars:
            self.barlines.append(
                self.barlines[-1] + self.metres[bar].counts * self._beat_quarters[bar]
            )

    def to_quarters(self, event: SoloEvent) -> Fraction:
        barline = self.barlines[event.bar - self.bars.start]
        return barline + event.beat * self._beat_quarters[event.bar]

    def check_events(self, events: Sequence[SoloEvent], description: str) -> None:
        for event in events:
            if event.beat >= (metre := self.metres[event.bar]).counts:
                raise FormatError(
                    f"beat {float(event.beat) + 1:g}{description} lies outside a bar of "
                    f"{metre.beats}/{metre.beat_type}. Correct it, or give the bar's metre.",
                    event.line,
                )


def build_solo(
    notes: Sequence[SoloNote], beats: Sequence[SoloEvent], metadata: dict[str, str]
) -> Solo:
    """Return the score, performance, alignment and beat labels of a solo."""
    grid = _MetricalGrid(notes, beats)
    grid.check_events(notes, "")
    grid.check_events(beats, " of the beat track")
    onsets = [grid.to_quarters(note) for note in notes]
    beat_onsets = [grid.to_quarters(beat) for beat in beats]
    last_barline = grid.barlines[notes[-1].bar - grid.bars.start + 1]
    offsets = [
        start + note.duration_quarter if note.duration_quarter else end
        for note, (start, end) in zip(notes, pairwise([*onsets, last_barline]), strict=True)
    ]
    ticks_per_quarter = compute_ticks_per_quarter(
        quarters.denominator for quarters in (*onsets, *offsets, *grid.barlines, *beat_onsets)
    )

    def to_ticks(positions: Sequence[Fraction]) -> list[int]:
        return [
            round(position.numerator * ticks_per_quarter / position.denominator)
            for position in positions
        ]

    phrases = _find_phrases(notes)
    ends = {last for _, last in phrases} | {len(notes) - 1}
    pitches = np.array([note.pitch for note in notes])
    names = [_SPELLINGS[pitch % 12] for pitch in pitches]
    note_ids = [f"n{number + 1}" for number in range(len(notes))]
    written = WrittenNotes.from_arrays(
        note_id=note_ids,
        measure_index=[note.bar - grid.bars.start for note in notes],
        onset_tick=to_ticks(onsets),
        duration_ticks=np.subtract(to_ticks(offsets), to_ticks(onsets)),  # So that none overlap.
        pitch=pitches,
        step=[name[0] for name in names],
        alter=[_ALTERS[name[1:]] for name in names],
        octave=pitches // 12 - 1,
        staff=[1] * len(notes),
        voice=[1] * len(notes),
        marks=[
            HOLDS_REST if index in ends and not note.duration_quarter else ""
            for index, note in enumerate(notes)
        ],
    )
    barlines = np.array(to_ticks([Fraction(0), *grid.barlines[1:]]))
    measures = Measures.from_arrays(
        bar=list(grid.bars),
        bar_label=[str(bar) for bar in grid.bars],
        onset_tick=barlines[:-1],
        duration_ticks=np.diff(barlines),
        start_in_bar_ticks=to_ticks([grid.pickup_start]) + [0] * (len(grid.bars) - 1),
        beats=[metre.beats for metre in grid.metres.values()],
        beat_type=[metre.beat_type for metre in grid.metres.values()],
    )
    labels: list[_Label] = [
        ("phrase", onsets[first], onsets[last], str(number))
        for number, (first, last) in enumerate(phrases, start=1)
    ]
    for kind in ("chord", "form"):
        labels += _build_spans(kind, beats, grid) or _build_spans(kind, notes, grid)
    score = Score(
        ticks_per_quarter,
        measures,
        written,
        _build_directions(beats or notes, grid, metadata.get("rhythm_feel", "")),
        ScoreLabels.from_rows(
            ("kind", "onset_tick", "end_tick", "label"),
            [(kind, *to_ticks([start, end]), text) for kind, start, end, text in labels],
        ),
        title=metadata.get("title", ""),
    )
    played = PlayedNotes.from_arrays(
        note_id=note_ids,
        onset_sec=[note.time_sec for note in notes],
        offset_sec=[note.offset_sec for note in notes],
        pitch=pitches,
        velocity=[note.velocity for note in notes],
        loudness_db=[note.loudness_db for note in notes],
    )
    order = np.arange(len(notes))
    links = Links.from_arrays(
        kind=[MATCH] * len(notes),
        written_index=order,
        pass_number=np.ones_like(order),
        played_index=order,
    )
    beat_labels = TimeLabels.from_arrays(
        kind=["beat"] * len(beats),
        time_sec=[beat.time_sec for beat in beats],
        label=["beat" if beat.beat else "downbeat" for beat in beats],
        value=[float(onset) for onset in beat_onsets],
    )
    return Solo(score, Performance(played), Alignment(np.arange(len(measures)), links), beat_labels)


def _find_phrases(notes: Sequence[SoloNote]) -> list[tuple[int, int]]:
    """Return each phrase's first and last note. An empty cell continues the phrase above it."""
    starts, current = [], ""
    for index, note in enumerate(notes):
        if note.phrase and note.phrase != current:
            starts.append(index)
            current = note.phrase
    return [(start, end - 1) for start, end in pairwise([*starts, len(notes)])]


def _build_spans(kind: str, events: Sequence[SoloEvent], grid: _MetricalGrid) -> list[_Label]:
    """Return a label for each run of one chord or part of the form."""
    named = (event for event in events if getattr(event, kind))
    runs = [
        (text, grid.to_quarters(next(run)))
        for text, run in groupby(named, lambda event: str(getattr(event, kind)))
    ]
    return [
        (kind, start, end, text)
        for (text, start), (_, end) in pairwise([*runs, ("", grid.barlines[-1])])
    ]


def _build_directions(events: Sequence[SoloEvent], grid: _MetricalGrid, feel: str) -> Directions:
    """Return what would head a lead sheet: the mean tempo, and the feel."""
    rows = [("words", 0, 0, feel.capitalize(), np.nan)] if feel else []
    if len(events) > 1:
        quarters = grid.to_quarters(events[-1]) - grid.to_quarters(events[0])
        minutes = (events[-1].time_sec - events[0].time_sec) / 60
        rows.append(("tempo", 0, 0, "", round(quarters / minutes, 1)))
    return Directions.from_rows(("kind", "onset_tick", "end_tick", "text", "value"), rows)
