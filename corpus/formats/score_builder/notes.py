"""Resolving ties between note heads, and making note ids unique and valid in XML."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from corpus.music.columns import NO_INDEX, Ints
from corpus.music.score import Measures, WrittenNotes

VOICES_PER_STAFF = 4  # For formats that number voices within the staff, as MuseScore does.
TIE_START, TIE_STOP, TIE_CONTINUE = 1, 2, 4
LOST_TIE = "lost-tie"
MAX_OPEN_TIES = 16  # Of one pitch. Older ones have lost their end.
# XML ids are names. Other characters are escaped as in ISO/IEC 9075-14, so 1 is _x0031_.
_NEEDS_ESCAPE = re.compile(r"^[^A-Za-z_]|[^A-Za-z0-9_.-]|_(?=x[0-9A-F]{4})")
_ESCAPED = re.compile(r"_x((?!D[89A-F])[0-9A-F]{4}|[1-9A-F][0-9A-F]{4})_")


def join_ties(notes: WrittenNotes, tie_flags: Ints, measures: Measures) -> WrittenNotes:
    """Return `notes` with `tied_from` set, tied durations summed, and unpaired ties marked."""
    # Beside a start or a stop, "continue" only shapes the curve at a line break.
    tie_flags = np.where(tie_flags == TIE_CONTINUE, TIE_START | TIE_STOP, tie_flags)
    onsets, measure = notes.onset_tick.tolist(), notes.measure_index.tolist()
    ends = (notes.onset_tick + notes.duration_ticks).tolist()
    durations, marks = notes.duration_ticks.copy(), notes.marks.copy()
    tied_from = np.full(len(notes), NO_INDEX)
    branch_ticks = _map_ending_starts(measures)
    open_ties: dict[tuple[int, int], list[int]] = {}
    starts_by_end: dict[tuple[int, int, int], int] = {}
    unclosed: set[int] = set()
    unopened = set()
    for index in np.flatnonzero(tie_flags).tolist():
        key, onset = (int(notes.part[index]), int(notes.pitch[index])), onsets[index]
        open_rows = open_ties.setdefault(key, [])
        if tie_flags[index] & TIE_STOP:
            # A broken chord is often tied to its held form across a gap.
            candidates = [
                i for i in open_rows if ends[i] <= onset and measure[index] - measure[i] <= 1
            ]
            branch_start = starts_by_end.get((*key, branch_ticks.get(onset, -1)))
            if candidates and onset not in branch_ticks:
                voice = notes.voice[index]
                start = max(candidates, key=lambda i: (ends[i], notes.voice[i] == voice))
                open_rows.remove(start)
                unclosed.discard(start)
                struck = tied_from[index] = start if tied_from[start] < 0 else tied_from[start]
                if onsets[struck] + durations[struck] == ends[start]:
                    durations[struck] = ends[index] - onsets[struck]
            elif branch_start is not None:  # The note keeps the length of its first ending.
                unclosed.discard(branch_start)
                is_struck = tied_from[branch_start] < 0
                tied_from[index] = branch_start if is_struck else tied_from[branch_start]
            else:
                unopened.add(index)
        if tie_flags[index] & TIE_START:
            open_rows[:] = [*open_rows[-MAX_OPEN_TIES:], index]
            starts_by_end[*key, ends[index]] = index
            unclosed.add(index)
    for index in unopened | unclosed:
        marks[index] = f"{marks[index]} {LOST_TIE}".lstrip()
    return replace(notes, duration_ticks=durations, tied_from=tied_from, marks=marks)


def _map_ending_starts(measures: Measures) -> dict[int, int]:
    """Map the start of each later ending to the start of its first ending."""
    branches, first_tick, before = {}, 0, ""
    for volta, onset_tick in zip(measures.volta, measures.onset_tick.tolist(), strict=True):
        if volta and volta != before:
            if before and "1" not in volta.split():
                branches[onset_tick] = first_tick
            else:
                first_tick = onset_tick
        before = volta
    return branches


def escape_id(note_id: str) -> str:
    """Return a valid XML id that `unescape_ids` turns back into `note_id`."""
    return _NEEDS_ESCAPE.sub(lambda regex_match: f"_x{ord(regex_match[0]):04X}_", note_id)


def unescape_ids(xml_ids: Sequence[str]) -> Sequence[str]:
    """Return the note ids that XML ids stand for."""
    if "_x" not in "".join(xml_ids):
        return xml_ids
    return [
        _ESCAPED.sub(lambda regex_match: chr(int(regex_match[1], 16)), name) for name in xml_ids
    ]


def make_unique(ids: Sequence[str]) -> list[str]:
    """Return `ids` with each repeated one renamed `id_2`, `id_3` and so on."""
    used_ids = set(ids)
    if len(used_ids) == len(ids):
        return list(ids)
    use_counts: dict[str, int] = {}
    unique = []
    for original in ids:
        name = original
        while original in use_counts and name in used_ids:
            use_counts[original] += 1
            name = f"{original}_{use_counts[original]}"
        use_counts.setdefault(original, 1)
        used_ids.add(name)
        unique.append(name)
    return unique
