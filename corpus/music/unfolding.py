"""Unfolding: a score's measures and notes in the order in which they are played."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from corpus.music.columns import Columns, Ints, column
from corpus.music.score import Measures, Score


@dataclass(frozen=True, eq=False)
class MeasurePasses(Columns):
    """The measures in playing order."""

    measure_index: Ints = column(int)
    pass_number: Ints = column(int)
    onset_tick: Ints = column(int)  # In unfolded time.


@dataclass(frozen=True, eq=False)
class ScoreNotes(Columns):
    """The struck notes in playing order."""

    written_index: Ints = column(int)
    pass_number: Ints = column(int)
    path_index: Ints = column(int)
    onset_tick: Ints = column(int)  # In unfolded time.


def compute_measure_passes(measures: Measures, path: Ints) -> MeasurePasses:
    """Return the pass number and unfolded onset of each measure index in `path`."""
    visits: Counter[int] = Counter()
    pass_numbers = []
    for measure_index in path.tolist():
        visits[measure_index] += 1
        pass_numbers.append(visits[measure_index])
    durations = measures.duration_ticks[path]
    return MeasurePasses.from_arrays(
        measure_index=path, pass_number=pass_numbers, onset_tick=np.cumsum(durations) - durations
    )


def unfold(score: Score, path: Ints) -> ScoreNotes:
    """Return the notes struck along `path`, a sequence of measure indexes."""
    notes, passes = score.notes, compute_measure_passes(score.measures, path)
    struck = np.flatnonzero(notes.is_struck)
    struck = struck[np.argsort(notes.measure_index[struck], kind="stable")]
    bounds = np.searchsorted(notes.measure_index[struck], np.arange(len(score.measures) + 1))
    counts = np.diff(bounds)[path]
    path_index = np.repeat(np.arange(len(path)), counts)
    rank_in_measure = np.arange(counts.sum()) - (np.cumsum(counts) - counts)[path_index]
    written = struck[bounds[path][path_index] + rank_in_measure]
    shift_ticks = passes.onset_tick - score.measures.onset_tick[path]
    return ScoreNotes.from_arrays(
        written_index=written,
        pass_number=passes.pass_number[path_index],
        path_index=path_index,
        onset_tick=notes.onset_tick[written] + shift_ticks[path_index],
    )
