"""Pairing the notes and measures of two versions of a score.

Ids alone are unreliable: notation programs renumber the notes on each export.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus.music.columns import NO_INDEX, Ints
from corpus.music.score import Score
from corpus.music.unfolding import unfold

_MAX_MEASURE_PAIRS = 25_000_000
_PAIRING_BONUS = 0.05  # Pairs edited measures and rests that lie between equal ones.
_ID_BONUS = 0.01  # Decides among equal measures.
_MIN_SHARED_NOTES, _MIN_SHARED_PITCHES = 0.3, 0.75  # For two measures to be the same music.
_MIN_AGREEMENT = 0.75
_GRID = 960 * 63  # Steps a quarter, for comparing positions.


@dataclass(frozen=True, eq=False)
class ScoreDiff:
    """The correspondence between the notes and measures of two versions of a score."""

    old: Score
    new: Score
    notes: Ints  # For each old written note its new index, or NO_INDEX.
    measures: Ints
    similarity: float  # The unchanged notes, as a fraction of the shorter score.

    @classmethod
    def create_identity(cls, score: Score) -> ScoreDiff:
        """Return the diff of `score` with itself."""
        return cls(score, score, np.arange(len(score.notes)), np.arange(len(score.measures)), 1.0)

    def map_tick(self, tick: int) -> int | None:
        """Return the new tick of a position, or None if its measure was deleted."""
        old, new = self.old, self.new
        if tick >= old.measures.duration_ticks.sum():
            return int(new.measures.duration_ticks.sum())
        notes_at_tick = self.notes[(old.notes.onset_tick == tick) & (self.notes >= 0)]
        if len(notes_at_tick):
            ticks, counts = np.unique(new.notes.onset_tick[notes_at_tick], return_counts=True)
            return int(ticks[counts.argmax()])
        return self._map_within_measure(tick, is_end=False)

    def map_end_tick(self, tick: int) -> int | None:
        """Return where a span that ended at `tick` ends now: with the music before that tick."""
        return self._map_within_measure(tick, is_end=True)

    def _map_within_measure(self, tick: int, is_end: bool) -> int | None:
        old, new = self.old, self.new
        source = max(int(np.searchsorted(old.measures.onset_tick, tick - is_end, "right")) - 1, 0)
        scale = new.ticks_per_quarter / old.ticks_per_quarter
        is_earlier = (old.notes.measure_index == source) & (old.notes.onset_tick < tick)
        if len(earlier := np.flatnonzero(is_earlier & (self.notes >= 0))):
            origins = (
                old.notes.onset_tick[earlier[-1]],
                new.notes.onset_tick[self.notes[earlier[-1]]],
            )
        elif (target := self.measures[source]) >= 0:
            origins = old.measures.onset_tick[source], new.measures.onset_tick[target]
        else:
            return None
        mapped = int(origins[1] + round((tick - origins[0]) * scale))
        return mapped if mapped - is_end < new.measures.duration_ticks.sum() else None

    def map_path(self, path: Ints) -> tuple[Ints, dict[tuple[int, int], tuple[int, int]]]:
        """Return `path` in the new score, and each old (written index, pass) mapped to the new."""
        # Tie continuations count too: a measure may hold nothing else, and files give them rows.
        untied = replace(self.old.notes, tied_from=np.full(len(self.notes), NO_INDEX))
        unfolded = unfold(replace(self.old, notes=untied), path)
        unfolded = unfolded.take(self.notes[unfolded.written_index] >= 0)
        written = self.notes[unfolded.written_index]
        measure = self.new.notes.measure_index[written]
        order = np.lexsort((measure, unfolded.path_index))
        visits: list[int] = []
        passes: defaultdict[int, int] = defaultdict(int)
        moved, visited_notes = {}, set[int]()
        for old_index, old_pass, index, measure_index in zip(
            *(c[order].tolist() for c in (unfolded.written_index, unfolded.pass_number)),
            *(c[order].tolist() for c in (written, measure)),
            strict=True,
        ):
            if not visits or measure_index != visits[-1] or index in visited_notes:
                visits.append(measure_index)
                passes[measure_index] += 1
                visited_notes = set()
            visited_notes.add(index)
            moved[old_index, old_pass] = index, passes[measure_index]
        is_paired = self.notes >= 0
        if len(self.old.measures) == len(self.new.measures) and np.array_equal(
            self.old.notes.measure_index[is_paired],
            self.new.notes.measure_index[self.notes[is_paired]],
        ):
            return path, moved
        return self._with_silent_measures(visits), moved

    def _with_silent_measures(self, visits: list[int]) -> Ints:
        """Return `visits` plus the measures that have no paired note: rests and new measures."""
        measures = self.new.measures
        is_silent = np.ones(len(measures), bool)
        is_silent[self.new.notes.measure_index[self.notes[self.notes >= 0]]] = False
        path: list[int] = []
        for before, after in zip([-1, *visits], [*visits, len(measures)], strict=True):
            if before < after and is_silent[before + 1 : after].all():
                path += range(before + 1, after + 1)
                continue
            end, start = before, after
            while not measures.repeat_times[end] and is_silent[end + 1 : end + 2].any():
                end += 1
            while 0 < start < len(measures) and is_silent[start - 1]:
                if measures.starts_repeat[start] or measures.volta[start]:
                    break
                start -= 1
            path += [*range(before + 1, end + 1), *range(start, after + 1)]
        return np.array(path[:-1], dtype=np.int64)


def compare_scores(old: Score, new: Score) -> ScoreDiff:
    """Return the measures and notes of two versions of a score, paired by content."""
    if old.ids_have_pass and not new.ids_have_pass:
        return _compare_unfolded(old, new)
    measures = _pair_measures(old, new)
    before, after = (
        _compute_features(old, measures),
        _compute_features(new, np.arange(len(new.measures))),
    )
    notes = np.full(len(old.notes), NO_INDEX)

    def pair(*names: str, is_unique: bool = False) -> None:
        _pair_notes(notes, [before[n] for n in names], [after[n] for n in names], is_unique)

    unchanged = ("measure", "offset", "grace", "pitch")
    pair(*unchanged, "voice", "id")
    pair(*unchanged, "voice")
    pair(*unchanged)
    _pair_across_barlines(notes, old, new)
    unchanged_count = int((notes >= 0).sum())
    if _are_ids_stable(notes, old, new):
        pair("id", "pitch")
        unchanged_count = int((notes >= 0).sum())
        pair("id", "measure")
    pair("measure", "voice", "grace", "pitch")
    pair("measure", "pitch", is_unique=True)
    pair("measure", "voice", "grace", "offset", is_unique=True)
    similarity = unchanged_count / max(min(len(old.notes), len(new.notes)), 1)
    return ScoreDiff(old, new, notes, measures, similarity)


def _compare_unfolded(old: Score, new: Score) -> ScoreDiff:
    """Compare an unfolded score with a printed one, by each note's first pass."""
    new_ids = set(new.notes.note_id)
    names = [name if name in new_ids else re.sub(r"-\d+$", "", name) for name in old.notes.note_id]
    first_index: dict[str, int] = {}
    firsts = [first_index.setdefault(name, index) for index, name in enumerate(names)]
    rows, folded_index = np.unique(np.array(firsts, np.int64), return_inverse=True)
    folded = replace(old.notes.take(rows), note_id=np.array(list(first_index), object))
    diff = compare_scores(replace(old, notes=folded, ids_have_pass=False), new)
    notes = diff.notes[folded_index]
    measures = np.full(len(old.measures), NO_INDEX)
    measures[old.notes.measure_index[notes >= 0]] = new.notes.measure_index[notes[notes >= 0]]
    return ScoreDiff(old, new, notes, measures, diff.similarity)


def _are_ids_stable(notes: Ints, old: Score, new: Score) -> bool:
    """Return whether ids denote the same notes in both versions, also in unpaired measures."""
    is_paired = notes >= 0
    if (old.notes.note_id[is_paired] != new.notes.note_id[notes[is_paired]]).any():
        return False
    # An edit of the last bars renumbers none of the paired notes.
    pitch_by_id = dict(zip(new.notes.note_id, new.notes.pitch, strict=True))
    agreements = [
        pitch_by_id[name] == pitch
        for name, pitch in zip(
            old.notes.note_id[~is_paired], old.notes.pitch[~is_paired], strict=True
        )
        if name in pitch_by_id
    ]
    return bool(sum(agreements) >= _MIN_AGREEMENT * len(agreements))


def _pair_across_barlines(notes: Ints, old: Score, new: Score) -> None:
    """Pair the rest of split or merged measures, by the displacement of neighbouring pairs."""
    old_time, new_time = (
        np.rint(score.notes.onset_tick * (_GRID / score.ticks_per_quarter)) for score in (old, new)
    )
    free: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index in np.setdiff1d(np.arange(len(new.notes)), notes).tolist():
        free[new_time[index], new.notes.pitch[index], new.notes.grace_order[index]].append(index)
    paired, unpaired = np.flatnonzero(notes >= 0), np.flatnonzero(notes < 0)
    if not (len(paired) and free):
        return
    for measure in np.unique(old.notes.measure_index[unpaired]):
        rows = unpaired[old.notes.measure_index[unpaired] == measure]
        following = np.searchsorted(paired, rows[[0, -1]])
        for neighbour in paired.take(following - [1, 0], mode="clip"):
            times = old_time[rows] + new_time[notes[neighbour]] - old_time[neighbour]
            keys = list(zip(times, old.notes.pitch[rows], old.notes.grace_order[rows], strict=True))
            if sum(bool(free.get(key)) for key in keys) >= _MIN_AGREEMENT * len(keys):
                notes[rows] = [free[key].pop(0) if free.get(key) else NO_INDEX for key in keys]
                break


def _compute_features(score: Score, measure_keys: Ints) -> dict[str, list[Hashable]]:
    notes = score.notes
    barline_tick = score.measures.onset_tick - score.measures.start_in_bar_ticks
    offset_ticks = notes.onset_tick - barline_tick[notes.measure_index]
    columns: dict[str, NDArray[Any]] = {
        "measure": measure_keys[notes.measure_index],
        "offset": np.rint(offset_ticks * (_GRID / score.ticks_per_quarter)),
        "grace": notes.grace_order,
        "pitch": notes.pitch,
        "voice": (notes.part * 100 + notes.staff) * 1000 + notes.voice,
        "id": notes.note_id,
    }
    return {name: values.tolist() for name, values in columns.items()}


def _pair_notes(
    notes: Ints, old: Sequence[list[Hashable]], new: Sequence[list[Hashable]], is_unique: bool
) -> None:
    """Pair, in order, the notes still unpaired that agree in the given columns."""

    def group_notes(columns: Sequence[list[Hashable]], is_free: Callable[[int], bool]) -> Any:
        groups = defaultdict(list)
        for index, key in enumerate(zip(*columns, strict=True)):
            if is_free(index):
                groups[key].append(index)
        return groups

    paired, taken = notes.tolist(), set(notes.tolist())
    targets = group_notes(new, lambda index: index not in taken)
    for key, sources in group_notes(old, lambda index: paired[index] < 0).items():
        if not is_unique or len(sources) == len(targets[key]) == 1:
            for source, target in zip(sources, targets[key], strict=False):
                notes[source] = target


def _pair_measures(old: Score, new: Score) -> Ints:
    """Return each old measure's new index, by a global alignment that maximises shared notes."""
    rows, columns = len(old.measures), len(new.measures)
    if rows * columns > _MAX_MEASURE_PAIRS:
        return np.where(np.arange(rows) < columns, np.arange(rows), NO_INDEX)
    shared = _compute_overlap(old, new, "offset", "pitch")
    gain = shared + _ID_BONUS * _compute_overlap(old, new, "id", "pitch")
    best = np.zeros((rows + 1, columns + 1))
    for row in range(rows):
        paired = best[row, :-1] + gain[row] + _PAIRING_BONUS
        best[row + 1, 1:] = np.maximum.accumulate(np.maximum(paired, best[row, 1:]))
    measures = np.full(rows, NO_INDEX)
    row, column = rows, columns
    while row and column:
        if best[row, column] == best[row, column - 1]:
            column -= 1
        elif best[row, column] == best[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            measures[row] = column
    sources = np.flatnonzero(measures >= 0)
    pairs = sources, measures[sources]
    old_sizes, new_sizes = (
        np.bincount(score.notes.measure_index, minlength=len(score.measures))
        for score in (old, new)
    )
    # A measure that was replaced is other music. One corrected pitch may be all that it holds.
    is_same = (old_sizes[sources] == new_sizes[pairs[1]]) & (old_sizes[sources] <= 1)
    is_same |= shared[pairs] >= _MIN_SHARED_NOTES
    is_same |= _compute_overlap(old, new, "pitch")[pairs] >= _MIN_SHARED_PITCHES
    measures[sources[~is_same]] = NO_INDEX
    return measures


def _compute_overlap(old: Score, new: Score, *names: str) -> NDArray[np.float32]:
    """Return for each pair of measures the fraction of notes that agree in the features `names`."""
    measures_by_key: list[defaultdict[Hashable, set[int]]] = []
    sizes = []
    for score in (old, new):
        features = _compute_features(score, np.arange(len(score.measures)))
        measures_by_key.append(defaultdict(set))
        for measure, *key in zip(*(features[name] for name in ("measure", *names)), strict=True):
            measures_by_key[-1][tuple(key)].add(measure)
        measure_indexes = [
            measure for measures in measures_by_key[-1].values() for measure in measures
        ]
        sizes.append(np.bincount(np.array(measure_indexes, int), minlength=len(score.measures)))
    counts = np.zeros((len(old.measures), len(new.measures)), np.float32)
    for shared in measures_by_key[0].keys() & measures_by_key[1].keys():
        counts[np.ix_(list(measures_by_key[0][shared]), list(measures_by_key[1][shared]))] += 1
    counts /= np.maximum.outer(sizes[0], sizes[1]).clip(1)
    return counts
