"""Tempo on arrays, as the macro `compute_beat_period` and the view `matched_beats` define it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corpus.music.arrays import compute_group_means
from corpus.music.columns import Bools, Floats

MIN_INTERVAL_SEC = 0.025
MAX_TEMPO_QPM = 1000
MAX_STACCATO_RATIO = 0.8  # Exclusive, as in the macro `classify_articulation`.


def compute_beat_period(elapsed_sec: Floats, elapsed_quarter: Floats) -> Floats:
    """Return seconds a quarter; NaN for events that are crossed or too close to give a tempo."""
    min_sec = np.maximum(MIN_INTERVAL_SEC, 60 / MAX_TEMPO_QPM * elapsed_quarter)
    is_valid = (elapsed_quarter > 0) & (elapsed_sec >= min_sec)
    return elapsed_sec / np.where(is_valid, elapsed_quarter, np.nan)


@dataclass(frozen=True, eq=False)
class TimeMap:
    """When a performance reaches each played score onset. It is linear within a passage."""

    quarter: Floats
    time_sec: Floats
    passage_number: Floats

    @classmethod
    def from_notes(
        cls, quarter: Floats, figure_onset_sec: Floats, is_melody: Bools, passage_number: Floats
    ) -> Self:
        """Time each onset by its melody note, or else by the mean of its chord. NaN is skipped."""
        rows = np.flatnonzero(np.isfinite(figure_onset_sec) & np.isfinite(passage_number))
        quarters, first, group = np.unique(quarter[rows], return_index=True, return_inverse=True)
        onset_sec = figure_onset_sec[rows]
        melody_sec, chord_sec = compute_group_means(
            group,
            len(quarters),
            np.stack([np.where(is_melody[rows], onset_sec, np.nan), onset_sec]),
        )
        time_sec = np.where(np.isnan(melody_sec), chord_sec, melody_sec)
        return cls(quarters, time_sec, passage_number[rows][first])

    def interpolate_times(self, quarters: Floats) -> Floats:
        """Return the time at each position; NaN outside the passages."""
        is_inside = np.isfinite(self._find_passages(quarters))
        if not is_inside.any():
            return np.full(len(quarters), np.nan)
        return np.where(is_inside, np.interp(quarters, self.quarter, self.time_sec), np.nan)

    def measure_intervals(self, quarters: Floats) -> Floats:
        """Return the seconds between successive positions; NaN unless they share a passage."""
        is_continuous = np.diff(self._find_passages(quarters)) == 0
        return np.where(is_continuous, np.diff(self.interpolate_times(quarters)), np.nan)

    def _find_passages(self, quarters: Floats) -> Floats:
        padded = np.concatenate([[np.nan], self.passage_number, [np.nan]])
        before = padded[np.searchsorted(self.quarter, quarters, side="right")]
        after = padded[np.searchsorted(self.quarter, quarters) + 1]
        return np.where(before == after, before, np.nan)
