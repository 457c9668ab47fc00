"""The agreement between two alignments of one performance."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from corpus.music.alignment import MATCH, Alignment
from corpus.music.columns import Ints
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score

SAME_ONSET_SEC = 0.005
_FIRST_PASS = re.compile(r"(-1)+$")


@dataclass(frozen=True, eq=False)
class ComparedAlignment:
    score: Score
    played: PlayedNotes
    alignment: Alignment


@dataclass(frozen=True, eq=False)
class MatchComparison:
    """`only_first` and `only_second` index each side's links: matches that the other lacks."""

    shared_count: int
    only_first: Ints
    only_second: Ints

    @property
    def mismatch_count(self) -> int:
        return len(self.only_first) + len(self.only_second)

    @property
    def f1(self) -> float | None:
        return (
            2 * self.shared_count / (2 * self.shared_count + self.mismatch_count)
            if self.shared_count + self.mismatch_count
            else None
        )


def compare_matches(first: ComparedAlignment, second: ComparedAlignment) -> MatchComparison:
    """Return the matched pairs that both alignments have, and those that only one has.

    A played note is identified by its pitch and onset, and a score note by its id, so the two sides
    may come from different files. Voices in unison are interchangeable, except for grace notes.
    """
    first_names, second_names = _list_note_ids(first), _list_note_ids(second)
    keys = _map_unison_keys(first, first_names)
    second_keys = _map_unison_keys(second, second_names)
    equivalents = {key: keys[name] for name, key in second_keys.items() if name in keys}
    keys = {name: equivalents.get(key) for name, key in second_keys.items()} | keys
    unpaired = defaultdict(list)
    for row, pitch, onset_sec in _list_matches(first):
        unpaired[keys[first_names[row]], pitch].append((onset_sec, row))
    shared_count, only_second = 0, []
    for row, pitch, onset_sec in _list_matches(second):
        candidates = unpaired[keys[second_names[row]], pitch]
        same = next((r for r in candidates if abs(r[0] - onset_sec) <= SAME_ONSET_SEC), None)
        if same:
            candidates.remove(same)
            shared_count += 1
        else:
            only_second.append(row)
    only_first = sorted(row for candidates in unpaired.values() for _, row in candidates)
    return MatchComparison(
        shared_count, np.array(only_first, np.int64), np.array(only_second, np.int64)
    )


def _list_note_ids(side: ComparedAlignment) -> dict[int, str]:
    links = side.alignment.links
    notes = enumerate(zip(links.written_index.tolist(), links.pass_number.tolist(), strict=True))
    return {
        row: _FIRST_PASS.sub("", side.score.format_score_note_id(*note))
        for row, note in notes
        if note[0] >= 0
    }


def _map_unison_keys(side: ComparedAlignment, names: dict[int, str]) -> dict[str, object]:
    """Map each note's name to a key that its unisons share."""
    links = side.alignment.links
    notes = side.score.notes.take(links.written_index)
    keys = list(
        zip(
            notes.pitch.tolist(), notes.onset_tick.tolist(), links.pass_number.tolist(), strict=True
        )
    )
    has_length = (notes.duration_ticks > 0).tolist()
    return {name: keys[row] if has_length[row] else name for row, name in names.items()}


def _list_matches(side: ComparedAlignment) -> list[tuple[int, int, float]]:
    links = side.alignment.links
    rows = np.flatnonzero(links.kind == MATCH)
    notes = side.played.take(links.played_index[rows])
    return list(zip(rows.tolist(), notes.pitch.tolist(), notes.onset_sec.tolist(), strict=True))
