"""When each matched note starts and ends as a whole figure, and where a performance breaks off.

The store keeps both results with each alignment, and every measure of tempo and articulation
starts from them.
"""

from dataclasses import dataclass

import numpy as np

from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Alignment
from corpus.music.columns import Bools, Columns, Floats, Ints, column
from corpus.music.performance import PlayedNotes
from corpus.music.review import fit_monotonic_times
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.music.versioning.relink import encode_note_keys

_ORNAMENT_MARKS = (
    *("trill-mark", "wavy-line", "shake", "mordent", "inverted-mordent", "turn"),
    *("inverted-turn", "delayed-turn", "delayed-inverted-turn", "vertical-turn"),
)
_MAX_ORNAMENT_SEMITONES = 2
_MAX_ORNAMENT_LEAD_SEC = 0.25
_ASYNCHRONY_SEC = 0.05
_MAX_CROSSING_SEC = 0.5
_MIN_OMITTED_ONSETS = 4
_MIN_RESTART_NOTES = 3
_MIN_PAUSE_SEC = 2.5
_MAX_FERMATA_SEC = 10.0
_TEMPO_CONTEXT_INTERVALS = 4


@dataclass(frozen=True, eq=False)
class NoteFigures(Columns):
    """The matched notes whose times differ from those of their own key press. NaN is unknown."""

    written_index: Ints = column(int)
    pass_number: Ints = column(int)
    onset_sec: Floats = column(float, np.nan)
    offset_sec: Floats = column(float, np.nan)


@dataclass(frozen=True, eq=False)
class Passages(Columns):
    """Spans played without a restart, cut or pause. They tile the score, or the excerpt of it."""

    passage_number: Ints = column(int)  # From 1.
    start_tick: Ints = column(int)  # In unfolded time.
    end_tick: Ints = column(int)  # Exclusive.
    first_onset_sec: Floats = column(float, np.nan)
    last_onset_sec: Floats = column(float, np.nan)


@dataclass(frozen=True, eq=False)
class _LinkRows(Columns):
    """The links that name a score note, in score order, with the values of both sides."""

    written_index: Ints = column(int)
    pass_number: Ints = column(int)
    played_index: Ints = column(int)
    tick: Ints = column(int)
    duration_ticks: Ints = column(int)
    voice_key: Ints = column(int)  # Below `_Rows.VOICE_KEYS`.
    pitch: Ints = column(int)
    onset_sec: Floats = column(float)
    offset_sec: Floats = column(float)
    is_main: Bools = column(bool)  # A match of a note that is no grace note.
    is_grace: Bools = column(bool)  # A match of a grace note.
    is_ornament: Bools = column(bool)
    is_omitted: Bools = column(bool)
    has_sign: Bools = column(bool)
    has_tremolo: Bools = column(bool)
    has_fermata: Bools = column(bool)

    VOICE_KEYS = 1 << 16

    @property
    def chord_key(self) -> Ints:
        """One number for the notes of one voice at one onset."""
        return self.tick * self.VOICE_KEYS + self.voice_key


def compute_timing(
    score: Score, played: PlayedNotes, alignment: Alignment
) -> tuple[NoteFigures, Passages]:
    """Return the figures and the passages of an aligned performance."""
    rows = _join_rows(score, played, alignment)
    measure_ticks = np.append(0, np.cumsum(score.measures.duration_ticks[alignment.path]))
    notes = rows.take(rows.is_main)
    if not len(notes):
        whole = Passages.from_arrays(
            passage_number=[1], start_tick=[0], end_tick=[measure_ticks[-1] + 1]
        )
        return NoteFigures.from_arrays(), whole
    ticks, secs = fit_monotonic_times(notes.tick, notes.onset_sec)
    is_untimed = np.isin(notes.chord_key, rows.chord_key[rows.has_tremolo])
    is_untimed |= _find_misplaced(notes, ticks, secs)
    sec_per_tick = _compute_local_periods(ticks, secs)
    links = alignment.links
    insertions = played.take(np.sort(links.played_index[links.kind == INSERTION]))
    onset_sec, offset_sec = _measure_figures(
        notes, rows, insertions, is_untimed, np.interp(notes.tick, ticks, sec_per_tick)
    )
    figures = NoteFigures(notes.written_index, notes.pass_number, onset_sec, offset_sec)
    is_changed = (onset_sec != notes.onset_sec) | (offset_sec != notes.offset_sec)

    starts = np.flatnonzero(_find_breaks(rows, ticks, secs, sec_per_tick)) + 1
    first_tick, end_tick = _find_excerpt(rows, measure_ticks)
    return figures.take(is_changed), Passages.from_arrays(
        passage_number=np.arange(len(starts) + 1) + 1,
        start_tick=np.append(first_tick, ticks[starts]),
        end_tick=np.append(ticks[starts], end_tick),
        first_onset_sec=secs[np.append(0, starts)],
        last_onset_sec=secs[np.append(starts - 1, -1)],
    )


def _join_rows(score: Score, played: PlayedNotes, alignment: Alignment) -> _LinkRows:
    notes, passes = score.notes, compute_measure_passes(score.measures, alignment.path)
    links = alignment.links.take(alignment.links.written_index >= 0)
    pass_keys = encode_note_keys(passes.measure_index, passes.pass_number)
    link_keys = encode_note_keys(notes.measure_index[links.written_index], links.pass_number)
    is_on_path = np.isin(link_keys, pass_keys)
    links, order = links.take(is_on_path), np.argsort(pass_keys)
    path_index = order[np.searchsorted(pass_keys[order], link_keys[is_on_path])]
    shift_ticks = passes.onset_tick - score.measures.onset_tick[alignment.path]
    # A sign on a tie's continuation counts for the struck note.
    struck_index = np.where(notes.is_struck, np.arange(len(notes)), notes.tied_from)

    def find_marked(*marks: str) -> Bools:
        return np.isin(links.written_index, struck_index[notes.has_mark(*marks)])

    index, is_match = links.written_index, links.kind == MATCH
    rows = _LinkRows(
        written_index=index,
        pass_number=links.pass_number,
        played_index=links.played_index,
        tick=notes.onset_tick[index] + shift_ticks[path_index],
        duration_ticks=notes.duration_ticks[index],
        voice_key=(notes.part * 256 + notes.voice)[index] % _LinkRows.VOICE_KEYS,
        pitch=notes.pitch[index],
        onset_sec=np.append(played.onset_sec, np.nan)[links.played_index],
        offset_sec=np.append(played.offset_sec, np.nan)[links.played_index],
        is_main=is_match & ~notes.is_grace[index],
        is_grace=is_match & notes.is_grace[index],
        is_ornament=links.kind == ORNAMENT,
        is_omitted=(links.kind == DELETION) & ~links.is_unison & notes.is_required[index],
        has_sign=find_marked(*_ORNAMENT_MARKS),
        has_tremolo=find_marked("tremolo"),
        has_fermata=find_marked("fermata"),
    )
    return rows.take(np.lexsort((rows.written_index, rows.tick)))


def _find_misplaced(notes: _LinkRows, ticks: Ints, secs: Floats) -> Bools:
    """Mark the notes played well before the previous onset, or well after the next."""
    padded_secs = np.concatenate([[-np.inf], secs, [np.inf]])
    previous_sec = padded_secs[np.searchsorted(ticks, notes.tick)]
    next_sec = padded_secs[np.searchsorted(ticks, notes.tick, side="right") + 1]
    crossing_sec: Floats = np.maximum(previous_sec - notes.onset_sec, notes.onset_sec - next_sec)
    return crossing_sec > _MAX_CROSSING_SEC


def _compute_local_periods(ticks: Ints, secs: Floats) -> Floats:
    """Return seconds a tick around each onset: the median over the nearest intervals."""
    periods = np.diff(secs) / np.diff(ticks)
    if not len(periods):
        return np.zeros(1)
    padded = np.pad(periods, _TEMPO_CONTEXT_INTERVALS, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * _TEMPO_CONTEXT_INTERVALS + 1)
    medians = np.sort(windows)[:, _TEMPO_CONTEXT_INTERVALS]
    return np.append(medians, medians[-1])


def _measure_figures(
    notes: _LinkRows,
    rows: _LinkRows,
    insertions: PlayedNotes,
    is_untimed: Bools,
    sec_per_tick: Floats,
) -> tuple[Floats, Floats]:
    """Return the first key press and the last release of each note's figure."""
    graces, linked = rows.take(rows.is_grace), rows.take(rows.is_ornament)
    has_grace = np.isin(notes.chord_key, graces.chord_key)
    is_plain = ~(has_grace | notes.has_sign | is_untimed)
    # Where the beat falls, by the notes that have no ornament.
    anchors = notes.take(is_plain) if is_plain.any() else notes
    line = fit_monotonic_times(anchors.tick, anchors.onset_sec)
    beat_sec = np.interp(notes.tick, *line, left=np.nan, right=np.nan)
    beat_sec = np.where(np.isnan(beat_sec), notes.onset_sec, beat_sec)

    start_sec = np.minimum(beat_sec, notes.onset_sec)
    chord_keys = notes.chord_key
    end_keys = chord_keys + notes.duration_ticks * _LinkRows.VOICE_KEYS
    # An ornament may last until the next note of its voice, though the other hand moves on.
    end_sec = np.fmax(
        np.interp(notes.tick + notes.duration_ticks, *line, right=np.inf),
        np.append(notes.onset_sec, np.nan)[_find_rows(chord_keys, end_keys)],
    )
    end_sec = np.minimum(
        end_sec, beat_sec + 2 * notes.duration_ticks * sec_per_tick + _MIN_PAUSE_SEC
    )
    owner = np.append(
        _find_rows(
            encode_note_keys(notes.written_index, notes.pass_number),
            encode_note_keys(linked.written_index, linked.pass_number),
        ),
        _assign_insertions(notes, insertions, start_sec, end_sec),
    )
    is_owned = owner >= 0
    onset_sec, offset_sec = notes.onset_sec.copy(), notes.offset_sec.copy()
    press_onsets_sec = np.append(linked.onset_sec, insertions.onset_sec)
    press_offsets_sec = np.append(linked.offset_sec, insertions.offset_sec)
    np.minimum.at(onset_sec, owner[is_owned], press_onsets_sec[is_owned])
    np.maximum.at(offset_sec, owner[is_owned], press_offsets_sec[is_owned])
    is_ornamented = np.isin(np.arange(len(notes)), owner)
    offset_sec[notes.has_sign & ~is_ornamented] = np.nan

    graces = graces.take(np.argsort(graces.chord_key, kind="stable"))
    grace_keys = graces.chord_key
    early_offsets_sec = {}
    for row in np.flatnonzero(has_grace):
        run = slice(*np.searchsorted(grace_keys, [chord_keys[row], chord_keys[row] + 1]))
        # Of the grace notes and the main note, the one nearest to the beat starts the figure.
        candidates_sec = np.minimum(np.append(graces.onset_sec[run], np.inf), onset_sec[row])
        onset_sec[row] = candidates_sec[np.abs(candidates_sec - beat_sec[row]).argmin()]
        if (is_early := graces.onset_sec[run] < onset_sec[row]).any():
            early_offsets_sec[chord_keys[row]] = graces.offset_sec[run][is_early].max()
    # Grace notes before the beat close the previous note's trill, but cut a plain note short.
    for row in np.flatnonzero(np.isin(end_keys, list(early_offsets_sec))):
        closing_sec = early_offsets_sec[end_keys[row]]
        offset_sec[row] = max(offset_sec[row], closing_sec) if is_ornamented[row] else np.nan
    onset_sec[is_untimed] = offset_sec[is_untimed] = np.nan
    return onset_sec, offset_sec


def _find_rows(keys: Ints, requested_keys: Ints) -> Ints:
    """Return the index in `keys` of each requested key, or -1."""
    order = np.argsort(keys)
    index = order.take(np.searchsorted(keys[order], requested_keys), mode="clip")
    return np.where(keys[index] == requested_keys, index, -1)


def _assign_insertions(
    notes: _LinkRows, insertions: PlayedNotes, start_sec: Floats, end_sec: Floats
) -> Ints:
    """Return the note whose ornament each insertion belongs to, or -1.

    Imported alignments leave an ornament's other key presses as insertions. One that fits two
    ornaments goes to the one that began last, and then to the nearer pitch.
    """
    owner, best_cost = np.full(len(insertions), -1), np.full(len(insertions), np.inf)
    for row in np.flatnonzero(notes.has_sign):
        bounds_sec = [start_sec[row] - _MAX_ORNAMENT_LEAD_SEC, end_sec[row]]
        nearby = np.arange(*np.searchsorted(insertions.onset_sec, bounds_sec))
        semitones = np.abs(insertions.pitch[nearby] - notes.pitch[row])
        since_sec = insertions.onset_sec[nearby] - start_sec[row] + _ASYNCHRONY_SEC
        cost = np.where(since_sec < 0, 1000 - since_sec, since_sec) + _ASYNCHRONY_SEC * semitones
        is_better = (semitones <= _MAX_ORNAMENT_SEMITONES) & (cost < best_cost[nearby])
        owner[nearby[is_better]], best_cost[nearby[is_better]] = row, cost[is_better]
    return owner


def _find_breaks(rows: _LinkRows, ticks: Ints, secs: Floats, sec_per_tick: Floats) -> Bools:
    """Mark the intervals between played onsets that hold a cut, a restart or a pause."""
    elapsed_sec, expected_sec = np.diff(secs), np.diff(ticks) * sec_per_tick[:-1]
    omitted_ticks = np.setdiff1d(rows.tick[rows.is_omitted], rows.tick[rows.is_main])
    omitted_count = np.diff(np.searchsorted(omitted_ticks, ticks))
    is_cut = omitted_count >= _MIN_OMITTED_ONSETS
    is_cut |= (omitted_count > 0) & (elapsed_sec < 0.6 * expected_sec - 0.1)

    # A restart shows as extra notes that take time of their own.
    presses = rows.take(rows.played_index >= 0)
    presses = presses.take(np.argsort(presses.played_index))
    extra_totals = presses.played_index - np.arange(len(presses))
    press_index = np.searchsorted(presses.onset_sec, secs).clip(max=len(presses) - 1)
    extra_count = np.diff(extra_totals[press_index])
    is_restart = (extra_count >= _MIN_RESTART_NOTES) & (elapsed_sec > 1.5 * expected_sec + 0.5)
    is_restart |= (extra_count > 0) & (elapsed_sec > 2 * expected_sec + 1)
    # A match within the abandoned attempt divides the restart between two intervals.
    excess_sec = elapsed_sec - 1.5 * expected_sec
    is_divided = extra_count[:-1] + extra_count[1:] >= _MIN_RESTART_NOTES
    is_divided &= (excess_sec[:-1] > 0) & (excess_sec[1:] > 0)
    is_divided &= excess_sec[:-1] + excess_sec[1:] > 0.5
    is_restart[:-1] |= is_divided
    is_restart[1:] |= is_divided

    gaps_sec = presses.onset_sec[1:] - np.maximum.accumulate(presses.offset_sec)[:-1]
    silence_ends_sec = presses.onset_sec[1:][gaps_sec > _MIN_PAUSE_SEC]
    is_pause = np.diff(np.searchsorted(silence_ends_sec, secs, side="right")) > 0
    is_pause &= ~np.isin(ticks[:-1], rows.tick[rows.has_fermata])
    is_pause &= elapsed_sec > np.maximum(expected_sec + _MIN_PAUSE_SEC, 1.5 * expected_sec)
    is_pause |= elapsed_sec > np.maximum(expected_sec + _MAX_FERMATA_SEC, 3 * expected_sec)
    is_break: Bools = is_cut | is_restart | is_pause
    return is_break


def _find_excerpt(rows: _LinkRows, measure_ticks: Ints) -> tuple[int, int]:
    """Return the start and the exclusive end of what the performance sets out to play.

    It is cut at its first or last matched onset only where a whole measure lies beyond.
    """
    matched_ticks = rows.tick[rows.is_main | rows.is_grace]
    first_tick, last_tick = int(matched_ticks[0]), int(matched_ticks[-1])
    first, last = np.searchsorted(measure_ticks, [first_tick, last_tick], side="right")
    omitted_measures = np.searchsorted(measure_ticks, rows.tick[rows.is_omitted], side="right")
    end_tick = max(int(measure_ticks[-1]), int(rows.tick[-1]))
    return (
        first_tick if (omitted_measures < first).any() else min(int(rows.tick[0]), 0),
        (last_tick if (omitted_measures > last).any() else end_tick) + 1,
    )
