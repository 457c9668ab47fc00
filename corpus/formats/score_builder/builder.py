"""The intermediate form that the MusicXML, MEI and kern readers fill, and its conversion."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.limits import check_measure_count
from corpus.formats.musicxml.attributes import Transposition, transpose_pitch
from corpus.formats.score_builder.directions import ScoreLocation, Sign, build_directions
from corpus.formats.score_builder.measures import (
    ParsedMeasure,
    build_measures,
    list_metres,
    split_at_inner_repeats,
)
from corpus.formats.score_builder.notes import join_ties, make_unique, unescape_ids
from corpus.formats.score_builder.time_grid import MAX_GAP_BARS, compute_gap_shifts, count_bar_ticks
from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Ints
from corpus.music.keys import infer_key_modes
from corpus.music.repeats import compute_full_path, set_full_path
from corpus.music.score import Measures, Score, WrittenNotes

NOTE_COLUMNS = (
    *("note_id", "measure_index", "onset_tick", "duration_ticks", "spelling", "part", "staff"),
    *("voice", "grace_run", "is_hidden", "is_cue", "marks", "tie_flags"),
)
UNTRANSPOSED = Transposition()
# A score is refused once its invalid elements pass both limits.
MAX_INVALID_ELEMENTS = 10
MAX_INVALID_FRACTION = 0.05  # Of its notes.
MAX_WARNINGS = 5
# Tuplets whose durations were rounded overfill a bar by less than a 64th note.
ROUNDING_QUARTERS = 1 / 16


class SectionRange(NamedTuple):
    """Measures that are played in turn."""

    start: int
    end: int  # Exclusive.
    follows_signs: bool = False  # No list covers them, so their repeat signs count.


class ParsedRest(NamedTuple):
    """A rest or an unpitched note, which takes time but gives no written note."""

    part: int
    measure_index: int
    position_ticks: int
    duration_ticks: int
    next_note_row: int
    is_hidden: bool


@dataclass
class ScoreBuilder:
    """What the parts hold, in file order, with positions counted from each measure's start."""

    ticks_per_quarter: int
    measures: list[ParsedMeasure] = field(default_factory=list)
    notes: list[tuple[Any, ...]] = field(default_factory=list)  # NOTE_COLUMNS
    rests: list[ParsedRest] = field(default_factory=list)
    spellings: list[tuple[int, str, int, int]] = field(default_factory=list)
    grace_chords: set[int] = field(default_factory=set)  # Rows that join the grace note before.
    signs: list[Sign] = field(default_factory=list)
    labels: list[tuple[int, int, str]] = field(default_factory=list)
    missed_divisions: set[int] = field(default_factory=set)  # Durations that fell between ticks.
    # Each invalid element, and a description of its repair.
    invalid_elements: list[tuple[FormatError, str]] = field(default_factory=list)
    section_order: list[SectionRange] = field(default_factory=list)

    def add_spelling(
        self,
        step: str,
        alter: int,
        octave: int,
        transposition: Transposition = UNTRANSPOSED,
        line: int | None = None,
    ) -> int | None:
        """Return the index of the sounding pitch in `spellings`, or None if it is invalid."""
        try:
            self.spellings.append(transpose_pitch(step, alter, octave, transposition, line))
        except FormatError as error:
            self.invalid_elements.append((error, "The note is skipped"))
            return None
        return len(self.spellings) - 1

    def add_words(self, location: ScoreLocation, text: str) -> None:
        """Add a text, which may also ask for a jump."""
        if text:
            self.signs.append(Sign(location, "words", text=text))
            self.measures[location.measure_index].jumps.read_words(text, location.position_ticks)

    def get_note_location(self, row: int) -> ScoreLocation:
        """Return the location of the note `row`."""
        _, measure_index, position_ticks, _, _, part, staff, voice, *_ = self.notes[row]
        return ScoreLocation(measure_index, position_ticks, part, staff, voice, row)


def build_score(builder: ScoreBuilder, title: str, composer: str) -> Score:
    """Return the score in `builder`, with measure lengths, ties, repeats and spans resolved."""
    invalid = builder.invalid_elements
    limit = (
        max(MAX_INVALID_ELEMENTS, MAX_INVALID_FRACTION * len(builder.notes)) if builder.notes else 0
    )
    if len(invalid) > limit:
        error = invalid[0][0]
        others = f" and {len(invalid) - 1:,} more" if len(invalid) > 1 else ""
        raise FormatError(f"{error.cause} Correct that line{others}.", error.line)
    if not builder.notes:
        raise FormatError("the score has no pitched notes.")
    warnings = [f"{error} {remedy}" for error, remedy in invalid] + set_measure_lengths(builder)
    if len(warnings) > MAX_WARNINGS + 1:
        warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS:,} more faults are repaired"]
    measures = build_measures(builder.measures, builder.ticks_per_quarter)
    notes, index_by_row = _build_notes(builder, measures)
    score = Score(
        ticks_per_quarter=builder.ticks_per_quarter,
        measures=infer_key_modes(measures, notes),
        notes=notes,
        directions=build_directions(builder.signs, measures, index_by_row),
        labels=_build_labels(builder, measures),
        title=title,
        composer=composer,
        warnings=tuple(warnings),
    )
    score = split_at_inner_repeats(score, builder.measures)
    if not builder.section_order:
        return score
    bounds = np.searchsorted(score.measures.onset_tick, measures.onset_tick).tolist()
    bounds.append(len(score.measures))
    path_by_signs, path = compute_full_path(score.measures).tolist(), list[int]()
    for start, end, follows_signs in builder.section_order:
        span = range(bounds[start], bounds[end])
        path += [index for index in path_by_signs if index in span] if follows_signs else span
        check_measure_count(len(path))
    return replace(score, measures=set_full_path(score.measures, path))


def _build_notes(builder: ScoreBuilder, measures: Measures) -> tuple[WrittenNotes, Ints]:
    """Return the notes in order of onset, and the written index of each row of `builder.notes`."""
    texts = dict(zip(NOTE_COLUMNS, zip(*builder.notes, strict=True), strict=True))
    ids, marks = texts.pop("note_id"), texts.pop("marks")
    columns = {name: np.fromiter(values, np.int64, len(ids)) for name, values in texts.items()}
    spelling, tie_flags = columns.pop("spelling"), columns.pop("tie_flags")
    spelled = zip(
        ("pitch", "step", "alter", "octave"), zip(*builder.spellings, strict=True), strict=True
    )
    columns |= {name: np.array(values)[spelling] for name, values in spelled}
    columns["onset_tick"] += measures.onset_tick[columns["measure_index"]]
    grace_order = _compute_grace_order(
        columns.pop("grace_run"), columns["part"], builder.grace_chords
    )
    note_id = make_unique(unescape_ids(ids if all(ids) else _fill_missing_ids(builder, measures)))
    notes = WrittenNotes.from_arrays(
        grace_order=grace_order, note_id=note_id, marks=marks, **columns
    )
    order = np.lexsort((grace_order == 0, notes.measure_index, notes.onset_tick))
    return join_ties(notes.take(order), tie_flags[order], measures), np.argsort(order)


def _compute_grace_order(grace_run: Ints, part: Ints, chord_rows: set[int]) -> Ints:
    order = np.zeros(len(grace_run), dtype=np.int64)
    following: dict[tuple[int, int], int] = {}  # The run's next row.
    for row in np.flatnonzero(grace_run)[::-1].tolist():
        after = following.get((grace_run[row], part[row]))
        order[row] = 1 if after is None else order[after] + (after not in chord_rows)
        following[grace_run[row], part[row]] = row
    return order


def _fill_missing_ids(builder: ScoreBuilder, measures: Measures) -> list[str]:
    """Name the notes without an id as partitura does, so that its match files fit.

    It counts each part's notes and rests in order of onset.
    """
    ids = [note[0] for note in builder.notes]
    used_ids, starts = set(ids), measures.onset_tick.tolist()
    events = [
        (part, starts[measure] + position, True, row, False)
        for part, measure, position, _, row, _ in builder.rests
    ]
    for row, (_, measure, position, _, _, part, _, _, grace_run, *_) in enumerate(builder.notes):
        events.append((part, starts[measure] + position, not grace_run, row, True))
    for part, in_part in groupby(sorted(events), key=lambda event: event[0]):
        for count, (*_, row, is_note) in enumerate(in_part):
            if is_note and not ids[row]:
                name = f"p{part - 1}n{count}"
                ids[row] = f"{name}x" if name in used_ids else name
    return ids


def _build_labels(builder: ScoreBuilder, measures: Measures) -> ScoreLabels:
    """Return the analytical labels, each lasting until the next one."""
    if not builder.labels:
        return ScoreLabels.from_arrays()
    measure_index, position, label = zip(*builder.labels, strict=True)
    end_tick = measures.onset_tick[-1] + measures.duration_ticks[-1]
    onsets = np.clip(measures.onset_tick[list(measure_index)] + position, 0, end_tick)
    bounds = np.append(np.sort(onsets), end_tick)
    ends = bounds[np.searchsorted(bounds[:-1], onsets, side="right")]
    labels = ScoreLabels.from_arrays(
        onset_tick=onsets, end_tick=ends, kind=["dcml"] * len(label), label=label
    )
    return labels.take(np.argsort(onsets, kind="stable"))


def set_measure_lengths(builder: ScoreBuilder) -> list[str]:
    """Set every measure's `duration_ticks`, and return a warning for each one with a gap.

    Hidden rests, bar rests and <forward> alone never make a measure longer than its metre.
    """
    per_quarter = builder.ticks_per_quarter
    bar_ticks = [count_bar_ticks(metre, per_quarter) for metre in list_metres(builder.measures)]
    irregular = []
    for index, measure in enumerate(builder.measures):
        if not measure.duration_ticks:
            # A whole rest stands for a bar of any length.
            is_stated = measure.bar_rest_ticks not in (0, 4 * per_quarter)
            measure.duration_ticks = measure.bar_rest_ticks if is_stated else bar_ticks[index]
        elif measure.duration_ticks > bar_ticks[index] or measure.has_negative_duration:
            irregular.append(index)
    if not irregular:
        return []
    rows, rests = defaultdict(list), defaultdict(list)
    for row, note in enumerate(builder.notes):
        rows[note[1]].append(row)
    for rest in builder.rests:
        rests[rest.measure_index].append(rest)
    warnings = []
    for index in irregular:
        if _fit_measure(builder, index, rows[index], rests[index], bar_ticks[index]):
            label = builder.measures[index].label
            warnings.append(f"bar {label} has a gap of several bars, which is removed")
    lengths = {index: builder.measures[index].duration_ticks for index in irregular}
    for row, sign in enumerate(builder.signs):
        index, position = sign.location[:2]
        if position > lengths.get(index, position):
            location = sign.location._replace(position_ticks=lengths[index])
            builder.signs[row] = sign._replace(location=location)
    return warnings


def _fit_measure(
    builder: ScoreBuilder, index: int, rows: list[int], rests: list[ParsedRest], bar_ticks: int
) -> bool:
    """Shorten a measure to its content and move its notes inside. Return whether it had a gap."""
    measure = builder.measures[index]
    spans = [builder.notes[row][2:4] for row in rows] + [rest[2:4] for rest in rests]
    positions, durations = np.array(spans, dtype=np.int64).reshape(-1, 2).T
    shifts = compute_gap_shifts(positions, positions + durations, bar_ticks)
    positions = positions - shifts
    is_printed = np.array([True] * len(rows) + [not rest.is_hidden for rest in rests], dtype=bool)
    content_ticks = int((positions + durations)[is_printed].max(initial=0))
    stated_ticks = max(measure.duration_ticks, measure.bar_rest_ticks)
    if content_ticks < bar_ticks + ROUNDING_QUARTERS * builder.ticks_per_quarter:
        length = min(measure.duration_ticks, bar_ticks)
    elif stated_ticks - content_ticks <= MAX_GAP_BARS * bar_ticks:
        length = stated_ticks  # A cadenza may end in silence.
    else:
        length = content_ticks
    measure.duration_ticks = length
    for row, position, duration in zip(rows, positions.tolist(), durations.tolist(), strict=False):
        onset = position if position < length else max(length - duration, 0)
        note = builder.notes[row]
        builder.notes[row] = (*note[:2], onset, min(duration, length - onset), *note[4:])
    return bool(shifts.any())
