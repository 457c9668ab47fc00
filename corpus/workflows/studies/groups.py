"""A set's performances in groups: those of one piece that take one path through its repeats."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.music.arrays import read_floats
from corpus.music.columns import Floats, Ints
from corpus.music.ensemble import AlignedPerformances
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.features.reader import split_table
from corpus.store.reports.studies import read_matched_notes
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.extraction import load_audio_beats_as_notes
from corpus.store.tables.sets import PerformanceSet
from corpus.workflows.studies.base import Rows, get_column

type _Recording = tuple[StoredPerformance, pa.Table]

_NOTES_PER_BATCH = 300_000
_MAX_BAR_MISMATCH_FRACTION = 0.03


@dataclass(frozen=True, eq=False)
class PerformanceGroup:
    """The performances of a piece that take one path through its repeats."""

    piece: str
    performances: list[StoredPerformance]
    ensemble: AlignedPerformances

    def get_names(self, row: int) -> dict[str, Any]:
        """Return the piece, performer and performance of one row."""
        performer, name = self.performances[row].performer, self.performances[row].performance
        return {"piece": self.piece, "performer": performer, "performance": name}

    @property
    def pulse_quarters(self) -> Floats:
        """Where each value of a curve starts."""
        return self.ensemble.quarter[self.ensemble.pulse_columns[:-1]]

    def build_curve_table(self, names: Rows, tempo: Floats, velocity: Floats) -> pa.Table:
        """Return a row for each pulse of each curve that has a tempo. `names` label the curves."""
        row, pulse = np.nonzero(np.isfinite(tempo))
        bars = self.ensemble.bar[self.ensemble.pulse_columns[:-1]].astype(np.int32)
        return pa.table(
            build_name_columns(names, row)
            | {"bar": bars[pulse], "onset_quarter": self.pulse_quarters[pulse]}
            | {"tempo_qpm": np.exp(tempo[row, pulse]).round(2)}
            | {"velocity": pa.array(velocity[row, pulse].round(1), from_pandas=True)}
        )


def build_name_columns(names: Rows, rows: Ints) -> dict[str, pa.Array]:
    """Return a dictionary-encoded column for each key of `names`, taken at `rows`."""
    return {
        key: pa.array(get_column(names, key), pa.string()).dictionary_encode().take(rows)
        for key in names[0]
    }


def group_performances(
    store: Store, performance_set: PerformanceSet, min_size: int, progress: Progress
) -> Iterator[PerformanceGroup]:
    """Yield each group of at least `min_size`. A piece's largest takes its plain name."""
    by_path = defaultdict(list)
    for row in performance_set.performances:
        by_path[row.unfolding_id].append(row)
    groups = [group for group in by_path.values() if len(group) >= min_size]
    groups.sort(key=lambda group: (group[0].piece, -len(group)))
    version_counts: Counter[str] = Counter()
    group_count = 0
    for batch in _split_groups(groups):
        tables = load_matched_notes(store, [row for group in batch for row in group])
        for candidates in batch:
            group = [row for row in candidates if row.performance_id in tables]
            if len(group) >= min_size:
                piece = group[0].piece or ""
                version_counts[piece] += 1
                version = version_counts[piece]
                name = piece if version == 1 else f"{piece} (version {version})"
                played = [tables[row.performance_id] for row in group]
                yield PerformanceGroup(name, group, AlignedPerformances.from_tables(played))
        group_count += len(batch)
        progress("Comparing performances", group_count, len(groups))


def load_matched_notes(store: Store, performances: list[StoredPerformance]) -> dict[int, pa.Table]:
    """Return the matched notes by performance id."""
    with store.read() as session:
        notes = read_matched_notes(session, [row.performance_id for row in performances])
    return split_table(notes, "performance_id")


def _split_groups(groups: list[list[StoredPerformance]]) -> Iterator[list[list[StoredPerformance]]]:
    """Small groups share a query, whose planning takes longer than reading one of them."""
    batch, note_count = [], 0
    for group in groups:
        batch.append(group)
        note_count += sum(row.note_count for row in group)
        if note_count >= _NOTES_PER_BATCH or group is groups[-1]:
            yield batch
            batch, note_count = [], 0


@dataclass(frozen=True, eq=False)
class _MixedGroup(PerformanceGroup):
    """A recording's level is in decibels, so its curve has it in a column of its own."""

    def build_curve_table(self, names: Rows, tempo: Floats, velocity: Floats) -> pa.Table:
        has_notes = np.array([[row.note_count > 0] for row in self.performances])
        table = super().build_curve_table(names, tempo, np.where(has_notes, velocity, np.nan))
        decibels = super().build_curve_table(names, tempo, np.where(has_notes, np.nan, velocity))
        return table.append_column("loudness_db", decibels["velocity"])


def group_with_audio(
    store: Store, performance_set: PerformanceSet, progress: Progress
) -> Iterator[PerformanceGroup]:
    """Yield the groups of `group_performances`, each with the recordings that take its repeats."""
    aligned = [row for row in performance_set.performances if row.alignment_id is not None]
    with store.read() as session:
        pending = [
            (row, beats)
            for row in performance_set.performances
            if not row.note_count
            and (beats := load_audio_beats_as_notes(session, row.performance_id))
        ]
    groups = group_performances(store, replace(performance_set, performances=aligned), 1, progress)
    if not pending:
        yield from groups
        return
    group_names = set()
    for group in groups:
        group_names.add(group.piece)
        joining, pending = _partition_recordings(pending, group)
        tables = load_matched_notes(store, group.performances)
        played = [(row, tables[row.performance_id]) for row in group.performances]
        yield _build_mixed_group(group.piece, played + joining)
    while pending:
        first = pending.pop(0)
        name = first[0].piece or ""
        name = f"{name} ({first[0].performance})" if name in group_names else name
        group_names.add(name)
        joining, pending = _partition_recordings(pending, _build_mixed_group(name, [first]))
        yield _build_mixed_group(name, [first, *joining])


def _build_mixed_group(piece: str, recordings: list[_Recording]) -> PerformanceGroup:
    schema = pa.schema(
        (name, pa.bool_() if name.startswith("is_") else pa.float64())
        for name in recordings[0][1].column_names
    )
    tables = [table.select(schema.names).cast(schema) for _, table in recordings]
    return _MixedGroup(
        piece, [row for row, _ in recordings], AlignedPerformances.from_tables(tables)
    )


def _partition_recordings(
    recordings: list[_Recording], group: PerformanceGroup
) -> tuple[list[_Recording], list[_Recording]]:
    """Return the recordings that have the group's bars at the group's positions, and the rest."""
    matching: list[_Recording] = []
    others: list[_Recording] = []
    for row, beats in recordings:
        _, beat_rows, note_columns = np.intersect1d(
            read_floats(beats, "onset_quarter"), group.ensemble.quarter, return_indices=True
        )
        # A downbeat that a person has moved earlier may still count in the bar before.
        bars_apart = np.abs(read_floats(beats, "bar")[beat_rows] - group.ensemble.bar[note_columns])
        has_same_bars = len(beat_rows) and (bars_apart > 0).mean() < _MAX_BAR_MISMATCH_FRACTION
        fits = has_same_bars and row.piece_id == group.performances[0].piece_id
        (matching if fits else others).append((row, beats))
    return matching, others
