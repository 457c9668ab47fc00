"""A score from DCML's tables of notes and measures, as ms3 exports them from MuseScore files.

Times in these tables are fractions of a whole note, and `mc` numbers the written measures from 1.
"""

import re
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
from numpy.typing import NDArray

from corpus.errors import FormatError
from corpus.formats.common.delimited import Row, Table, read_table
from corpus.formats.common.limits import MAX_SCORE_QUARTERS, check_measure_count
from corpus.formats.score_builder.note_list import estimate_key_fifths
from corpus.formats.score_builder.notes import TIE_START, TIE_STOP, VOICES_PER_STAFF, join_ties
from corpus.formats.score_builder.time_grid import compute_ticks_per_quarter
from corpus.formats.scores import MeasureTableError
from corpus.music.columns import Ints, StringArray
from corpus.music.keys import infer_key_modes
from corpus.music.pitch import spell_pitches
from corpus.music.repeats import RETURNS
from corpus.music.score import Measures, Score, WrittenNotes

_NOTE_COLUMNS = ("mc", "mc_onset", "duration", "midi", "tpc", "staff", "voice", "timesig")
_MEASURE_COLUMNS = ("mc", "mn", "timesig", "act_dur", "mc_offset", "keysig", "repeats")
_TIE_FLAGS = {1: TIE_START, 0: TIE_START | TIE_STOP, -1: TIE_STOP}
_NO_TIE = 2
# MuseScore's markers: "coda" is where a jump to the coda leaves, and "codab" where it arrives.
_MARKERS = {
    **{"segno": "segno", "varsegno": "segno", "fine": "fine", "coda": "tocoda"},
    **dict.fromkeys(("codab", "varcoda", "codetta"), "coda"),
}
_DATE_HINT = "If a spreadsheet made a date of it, format the column as text."


def parse_quarters(row: Row, column: str) -> Fraction:
    """Return a cell that counts whole notes, such as 3/8 or 0.375, in quarters."""
    text = row.get_text(column)
    if regex_match := re.fullmatch(r"(-?[0-9]{1,12}) ?/ ?([1-9][0-9]{0,11})", text):
        quarters = 4 * Fraction(int(regex_match[1]), int(regex_match[2]))
    elif (value := row.table.parse_number(text, row.line)) is not None:
        quarters = (4 * Fraction(value)).limit_denominator(1000)
    else:
        message = f"{column} is {text[:60]!r}, but must be a fraction such as 3/8. {_DATE_HINT}"
        raise FormatError(message, row.line)
    if abs(quarters) > MAX_SCORE_QUARTERS:
        raise FormatError(f"{column} is beyond {MAX_SCORE_QUARTERS:,} quarters.", row.line)
    return quarters


def read_dcml_score(content: bytes, measure_table: bytes | None = None) -> Score:
    """Return the score of a table of notes.

    Without `measure_table` it has no repeats, and its key signature is estimated.
    """
    table = read_table(content, _NOTE_COLUMNS)
    if not table.row_count:
        raise FormatError("the table has no notes.")
    note_times = {name: _parse_fractions(table, name) for name in ("mc_onset", "duration")}
    note_denominators = {time.denominator for column in note_times.values() for time in column}
    if measure_table is None:
        ticks_per_quarter = compute_ticks_per_quarter({16, *note_denominators})
    else:
        try:
            measures, ticks_per_quarter = _read_measures(measure_table, note_denominators)
        except FormatError as error:
            raise MeasureTableError(error.cause, error.line) from error
    position, duration = (_to_ticks(note_times[name], ticks_per_quarter) for name in note_times)
    index = table.parse_integers("mc") - 1
    table.check_rows(
        (index < 0) | (position < 0) | (duration < 0),
        lambda _: "mc must be 1 or more, and mc_onset and duration must not be negative.",
    )
    if measure_table is None:
        measures = _infer_measures(table, index, position + duration, ticks_per_quarter)
    table.check_rows(
        (index >= len(measures))
        | (position > measures.duration_ticks[np.minimum(index, len(measures) - 1)]),
        lambda row: (
            f"the note lies outside measure {index[row] + 1} of the {len(measures)} in the table "
            "of measures. Export both tables from one version of the score."
        ),
    )
    notes = _build_notes(table, measures, index, measures.onset_tick[index] + position, duration)
    return Score(ticks_per_quarter, infer_key_modes(measures, notes), notes)


def _parse_fractions(table: Table, column: str) -> StringArray:
    return table.convert_column(column, partial(parse_quarters, column=column), object)


def _to_ticks(quarters: NDArray[np.object_], ticks_per_quarter: int) -> Ints:
    ticks = (time.numerator * ticks_per_quarter // time.denominator for time in quarters)
    return np.fromiter(ticks, np.int64, len(quarters))


def _parse_metres(table: Table) -> Ints:
    """Return the numerators and the denominators of the time signatures."""

    def parse_metre(row: Row) -> tuple[int, int]:
        text = row.get_text("timesig")
        if not (regex_match := re.fullmatch(r"([1-9][0-9]{0,2}) ?/ ?([1-9][0-9]{0,2})", text)):
            message = f"timesig is {text[:60]!r}, but must be like 3/4. {_DATE_HINT}"
            raise FormatError(message, row.line)
        return int(regex_match[1]), int(regex_match[2])

    return np.array(table.convert_column("timesig", parse_metre, object).tolist()).T


def _parse_voltas(table: Table) -> StringArray:
    def parse_volta(row: Row) -> str:
        numbers = re.findall(r"[0-9]{1,3}", re.sub(r"[.,]0+$", "", row.get_text("volta")))
        return " ".join(str(int(number)) for number in numbers)

    return table.convert_column("volta", parse_volta, object)


def _read_measures(content: bytes, denominators: set[int]) -> tuple[Measures, int]:
    """Return the measures, and a tick grid that also fits the notes' `denominators`."""
    table = read_table(content, _MEASURE_COLUMNS)
    if not table.row_count:
        raise FormatError("the table has no measures.")
    check_measure_count(table.row_count)
    counts = table.parse_integers("mc")
    order = np.argsort(counts, kind="stable")
    table.check_rows(
        counts != np.argsort(order) + 1,
        lambda row: f"mc is {counts[row]}, but must count the measures from 1 without a gap.",
    )
    lengths, offsets = (_parse_fractions(table, name) for name in ("act_dur", "mc_offset"))
    table.check_rows(lengths <= 0, lambda _: "act_dur must be above 0.")
    if lengths.sum() > MAX_SCORE_QUARTERS:
        raise FormatError(f"the score is longer than the limit of {MAX_SCORE_QUARTERS:,} quarters.")
    beats, beat_type = _parse_metres(table)
    ticks_per_quarter = compute_ticks_per_quarter(
        denominators
        | {time.denominator for time in (*lengths, *offsets)}
        | {Fraction(4, value).denominator for value in set(beat_type.tolist())}
    )
    bar, key_fifths = table.parse_integers("mn"), table.parse_integers("keysig")
    table.check_rows(np.abs(key_fifths) > 7, lambda _: "keysig must be from -7 to 7.")
    signs = [text.casefold() for text in table.get_texts("repeats")]
    measures = Measures.from_arrays(
        bar=bar,
        bar_label=[str(number) for number in bar.tolist()],
        onset_tick=np.zeros_like(bar),
        duration_ticks=np.maximum(_to_ticks(lengths, ticks_per_quarter), 1),
        start_in_bar_ticks=np.maximum(_to_ticks(offsets, ticks_per_quarter), 0),
        beats=beats,
        beat_type=beat_type,
        key_fifths=key_fifths,
        starts_repeat=["start" in sign for sign in signs],
        repeat_times=[2 * ("end" in sign) for sign in signs],
        volta=_parse_voltas(table),
        jumps=_parse_jumps(table),
    ).take(order)
    _complete_repeats(measures, table.get_texts("next")[order])
    onset_tick = np.cumsum(measures.duration_ticks) - measures.duration_ticks
    return replace(measures, onset_tick=onset_tick), ticks_per_quarter


def _complete_repeats(measures: Measures, successors: StringArray) -> None:
    """Add what only `next`, the measures that may follow each one, says about the repeats."""
    for index, text in enumerate(successors):
        regex_match = re.match(r"[\[(]? *([0-9]{1,9})(?:\.0+)? *(?:[,;\]]|$)", text)
        has_jump = not RETURNS.isdisjoint(measures.jumps[index].split())
        if regex_match and 0 < int(regex_match[1]) <= index + 1 and not has_jump:
            measures.repeat_times[index] = 2  # `repeats` may say lastMeasure instead.
            measures.starts_repeat[int(regex_match[1]) - 1] |= int(regex_match[1]) > 1
    # Scores that were converted from MusicXML number every ending 1.
    for index in np.flatnonzero((measures.repeat_times > 0) & (measures.volta == "1")).tolist():
        while (index := index + 1) < len(measures) and measures.volta[index] == "1":
            measures.volta[index] = "2"


def _parse_jumps(table: Table) -> list[str]:
    """Return each measure's `Measures.jumps`. Markers count only in a score that has a jump."""
    targets = [text.casefold() for text in table.get_texts("jump_bwd")]
    if not any(targets):
        return [""] * table.row_count
    jumps = []
    for markers, target in zip(table.get_texts("markers"), targets, strict=True):
        names = re.findall(r"[a-z]+", markers.casefold())
        words = [_MARKERS[name] for name in names if name in _MARKERS]
        if target:
            words.append("dacapo" if target == "start" else "dalsegno")
        jumps.append(" ".join(words))
    return jumps


def _infer_measures(table: Table, index: Ints, end_ticks: Ints, ticks_per_quarter: int) -> Measures:
    """Return measures from the notes' columns. One without notes is a full bar of rest."""
    count = int(index.max()) + 1
    check_measure_count(count)
    filled_measures, first_rows = np.unique(index, return_index=True)
    nearest = np.maximum(np.searchsorted(filled_measures, np.arange(count), side="right") - 1, 0)
    rows, distance = first_rows[nearest], np.arange(count) - filled_measures[nearest]
    beats, beat_type = _parse_metres(table)[:, rows]
    offset = np.zeros(count, dtype=np.int64)
    if table.find_column("mn_onset") is not None:
        in_bar, in_measure = (_parse_fractions(table, n)[rows] for n in ("mn_onset", "mc_onset"))
        offset = np.maximum(_to_ticks(in_bar - in_measure, ticks_per_quarter), 0) * (distance == 0)
    stop = np.append(offset[1:], 0)
    stop = np.where(stop > offset, stop, 4 * ticks_per_quarter * beats // beat_type)
    duration = np.maximum(stop - offset, 1)
    np.maximum.at(duration, index, end_ticks)
    bar = (index + 1 if table.find_column("mn") is None else table.parse_integers("mn"))[
        rows
    ] + distance
    return Measures.from_arrays(
        bar=bar,
        bar_label=[str(number) for number in bar.tolist()],
        onset_tick=np.cumsum(duration) - duration,
        duration_ticks=duration,
        start_in_bar_ticks=offset,
        beats=beats,
        beat_type=beat_type,
        key_fifths=np.full(count, estimate_key_fifths(table.parse_integers("midi"))),
    )


def _build_notes(
    table: Table, measures: Measures, index: Ints, onset_tick: Ints, duration_ticks: Ints
) -> WrittenNotes:
    pitch, fifths, staff, voice = map(table.parse_integers, ("midi", "tpc", "staff", "voice"))
    table.check_rows(
        (pitch < 0) | (pitch > 127) | (np.abs(fifths) > 26) | ((7 * fifths - pitch) % 12 != 0),
        lambda row: f"midi {pitch[row]} and tpc {fifths[row]} are not one pitch from 0 to 127.",
    )
    table.check_rows(
        (np.minimum(staff, voice) < 1) | (staff > 999) | (voice > VOICES_PER_STAFF),
        lambda _: f"staff must be from 1 to 999, and voice from 1 to {VOICES_PER_STAFF}.",
    )
    tied = table.parse_integers("tied", _NO_TIE)
    tie_flags = np.select([tied == value for value in _TIE_FLAGS], list(_TIE_FLAGS.values()))
    voice = (staff - 1) * VOICES_PER_STAFF + voice
    chord = table.parse_integers("chord_id", 0)
    is_grace = duration_ticks == 0
    is_slashed = table.get_texts("gracenote") == "acciaccatura"
    marks = np.where(is_slashed, "slashed", np.where(table.get_texts("tremolo"), "tremolo", ""))
    # The ids follow the music, and not the order of the rows.
    order = np.lexsort((pitch, chord, voice, ~is_grace, index, onset_tick))
    step, alter, octave = spell_pitches(pitch, fifths)
    notes = WrittenNotes.from_arrays(
        onset_tick=onset_tick,
        note_id=[f"n{rank + 1}" for rank in np.argsort(order).tolist()],
        measure_index=index,
        duration_ticks=duration_ticks,
        pitch=pitch,
        step=step,
        alter=alter,
        octave=octave,
        staff=staff,
        voice=voice,
        grace_order=is_grace,
        marks=marks.tolist(),
    ).take(order)
    _set_grace_order(notes, chord[order])
    return join_ties(notes, tie_flags[order], measures)


def _set_grace_order(notes: WrittenNotes, chord: Ints) -> None:
    """Make `grace_order` count down to the main note, within each voice and onset."""
    for row in np.flatnonzero(notes.is_grace[:-1] & notes.is_grace[1:])[::-1].tolist():
        after = row + 1
        if notes.onset_tick[row] == notes.onset_tick[after] and (
            notes.voice[row] == notes.voice[after]
        ):
            notes.grace_order[row] = notes.grace_order[after] + (chord[row] != chord[after])
