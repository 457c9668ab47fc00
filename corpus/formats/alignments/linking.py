"""From pairs of ids, or of times and pitches, to an alignment."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.delimited import Column, Table
from corpus.formats.common.limits import MAX_PERFORMANCE_SEC, check_measure_count, check_time
from corpus.formats.match.reader import (
    MIN_FRACTION_IN_MIDI,
    SAME_ONSET_SEC,
    deduplicate_played_notes,
)
from corpus.formats.match.score_lookup import MAX_MISMATCH_FRACTION, find_ids
from corpus.formats.score_builder.notes import make_unique
from corpus.music.alignment import DELETION, INSERTION, MATCH, Alignment, Links
from corpus.music.columns import Columns, Floats, Ints, StringArray, column
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.music.versioning.note_diff import find_same_notes

_MIN_EQUAL_PITCH_FRACTION = 0.5
_MAX_SWAP_MEASURES = 4
_Visit = tuple[int, int]  # A measure, and the pass that the file states.


@dataclass(frozen=True, eq=False)
class StatedLinks(Columns):
    """One row a pair, an omitted note or an extra note that a table names."""

    note_id: StringArray = column(object)  # Of the score note; "" for an insertion.
    played_index: Ints = column(int)  # NO_INDEX for a deletion.
    time: Floats = column(float)  # Anything that rises as the piece is played; NaN if unknown.


def parse_midi_values(table: Table, column: Column) -> Ints:
    """Return a column of pitches or velocities."""
    values = table.parse_integers(column)
    table.check_rows(
        (values < 0) | (values > 127),
        lambda index: f"{values[index]} is no pitch or velocity from 0 to 127.",
    )
    return values


def check_note_times(table: Table, onset_sec: Floats, offset_sec: Floats) -> None:
    """Raise FormatError at the first row that ends before its onset or exceeds the time limit."""
    table.check_rows(
        offset_sec < onset_sec, lambda _: "the note ends before its onset. Correct that line."
    )
    extent_sec = np.maximum(-onset_sec, offset_sec)
    for index in np.flatnonzero(extent_sec > MAX_PERFORMANCE_SEC)[:1]:
        check_time(extent_sec[index], "Give times in seconds.", int(table.lines[index]))


def find_played_notes(
    ids: list[str], onset_sec: Floats, pitch: Ints, played: PlayedNotes, warnings: list[str]
) -> Ints:
    """Return each row's index in `played`, or NO_INDEX.

    Notes are matched by pitch and onset, since every tool numbers a MIDI file's notes differently.
    """
    rows, note = deduplicate_played_notes(ids, pitch, onset_sec)
    played_index = find_same_notes(pitch[rows], onset_sec[rows], played, SAME_ONSET_SEC)[note]
    if missing := int((played_index < 0).sum()):
        message = f"{missing:,} of its {len(ids):,} played notes are not in the performance"
        if missing > (1 - MIN_FRACTION_IN_MIDI) * len(ids):
            raise FormatError(f"{message}. Use the MIDI file that was aligned.")
        warnings.append(message)
    return played_index


def link_by_ids(
    stated: StatedLinks, score: Score, played: PlayedNotes, warnings: list[str]
) -> Alignment:
    """Return the alignment that `stated` describes. Played notes that it omits are insertions."""
    inserted = stated.played_index[stated.note_id == ""]
    stated = stated.take(stated.note_id != "")
    written, passes = find_ids(stated.note_id.tolist(), score)
    is_in_score = written >= 0
    if missing := int((~is_in_score).sum()):
        names = ", ".join(stated.note_id[~is_in_score][:5])[:200]
        message = f"{missing:,} of its {len(stated):,} score notes are not in the score ({names})"
        if missing == len(stated) or missing > max(2, MAX_MISMATCH_FRACTION * len(stated)):
            raise FormatError(f"{message}. Use the score that was aligned.")
        warnings.append(message)
    stated, written, passes = stated.take(is_in_score), written[is_in_score], passes[is_in_score]
    is_played = stated.played_index >= 0
    is_equal = score.notes.pitch[written[is_played]] == played.pitch[stated.played_index[is_played]]
    if is_equal.sum() < _MIN_EQUAL_PITCH_FRACTION * len(is_equal):
        raise FormatError("most pairs have two pitches. Use the score that was aligned.")
    measure = score.notes.measure_index[written].tolist()
    visits = list(zip(measure, np.maximum(passes, 1).tolist(), strict=True))
    route = _order_visits(visits, stated.time, score)
    path = np.array([measure for measure, _ in route], dtype=np.int64)
    pass_by_visit = dict(
        zip(route, compute_measure_passes(score.measures, path).pass_number, strict=True)
    )
    passes = np.array([pass_by_visit[visit] for visit in visits], dtype=np.int64)
    links = build_links(score, len(played), written, passes, stated.played_index)
    # A note that is listed as matched and as inserted stays both, for `check` to report.
    duplicate_index = np.intersect1d(inserted[inserted >= 0], stated.played_index)
    duplicates = Links.from_arrays(
        played_index=duplicate_index, kind=[INSERTION] * len(duplicate_index)
    )
    return Alignment(path, Links.concatenate([links, duplicates]))


def build_links(
    score: Score, played_count: int, written: Ints, passes: Ints, played_index: Ints
) -> Links:
    """Return a link for each score note given, and an insertion for each other played note."""
    notes, is_played = score.notes, played_index >= 0
    note_keys = passes * len(notes) + written
    is_retained = is_played | ~np.isin(note_keys, note_keys[is_played])
    onset_pitch_keys = (passes * (notes.onset_tick.max() + 1) + notes.onset_tick[written]) * 128
    onset_pitch_keys += notes.pitch[written]
    has_length = notes.duration_ticks[written] > 0
    links = Links.from_arrays(
        written_index=written,
        kind=np.where(is_played, MATCH, DELETION),
        pass_number=passes,
        played_index=played_index,
        is_unison=~is_played
        & has_length
        & np.isin(onset_pitch_keys, onset_pitch_keys[is_played & has_length]),
    )
    extra = np.setdiff1d(np.arange(played_count), played_index)
    insertions = Links.from_arrays(played_index=extra, kind=[INSERTION] * len(extra))
    return Links.concatenate([links.take(is_retained), insertions])


def _order_visits(visits: list[_Visit], times: Floats, score: Score) -> list[_Visit]:
    """Order the visits by their median time, and put in those of which nothing was played."""
    timed = sorted((v, t) for v, t in zip(visits, times.tolist(), strict=True) if not np.isnan(t))
    grouped = {v: [t for _, t in group] for v, group in groupby(timed, key=lambda pair: pair[0])}
    in_order = sorted(grouped, key=lambda visit: grouped[visit][len(grouped[visit]) // 2])
    # Wrong matches can put a measure just before the one that it follows.
    for index in range(1, len(in_order) - 1):
        (before, _), (early, early_pass), (late, late_pass) = in_order[index - 1 : index + 2]
        if before < late < early <= before + _MAX_SWAP_MEASURES and early_pass == late_pass:
            in_order[index], in_order[index + 1] = in_order[index + 1], in_order[index]
    pending = set(visits) - grouped.keys()
    struck = score.notes.measure_index[score.notes.is_struck]
    is_silent = (np.bincount(struck, minlength=len(score.measures)) == 0).tolist()
    counts: Counter[int] = Counter()
    route: list[_Visit] = []

    def append_visit(visit: _Visit) -> None:
        check_measure_count(len(route))
        route.append(visit)
        pending.discard(visit)
        counts[visit[0]] += 1

    def is_due(measure: int) -> bool:
        ending = score.measures.volta[measure] if 0 <= measure < len(is_silent) else None
        is_empty = ending is not None and is_silent[measure] and not (ending and counts[measure])
        return is_empty or (measure, counts[measure] + 1) in pending

    for visit in [*in_order, (len(is_silent), 0)]:
        last = route[-1][0] if route else -1
        is_back = visit[0] <= last
        while last + 1 != visit[0] and is_due(last + 1):
            if is_back and score.measures.repeat_times[last]:
                break
            last += 1
            append_visit((last, counts[last] + 1))
        first = visit[0]
        while first != last + 1 and (
            (first - 1, counts[first - 1] + 1) in pending
            or (is_back and not score.measures.starts_repeat[first] and is_due(first - 1))
        ):
            first -= 1
        for measure in range(first, visit[0]):
            append_visit((measure, counts[measure] + 1))
        append_visit(visit)
    return route[:-1] + sorted(pending)


def sort_played_notes(notes: PlayedNotes) -> tuple[PlayedNotes, Ints]:
    """Return the notes sorted by onset and pitch, and the new index of each input note."""
    order = np.lexsort((notes.pitch, notes.onset_sec))
    unique = replace(notes, note_id=np.array(make_unique(notes.note_id.tolist()), dtype=object))
    return unique.take(order), np.argsort(order)
