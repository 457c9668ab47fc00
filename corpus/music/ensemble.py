"""Several performances of one path through a score: their time maps and curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from corpus.music.arrays import average_finite, compute_group_means, read_flags, read_floats
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.curves import TimeMap, compute_beat_period

_PULSE_STRENGTH = 2  # Quarters in 4/4; eighths in 2/4, 3/4 and 6/8.
_MIN_GAP_SEC = 0.001


@dataclass(frozen=True, eq=False)
class ExpressionCurves:
    """Performances by pulses. A value holds from its pulse to the next, and is NaN if unplayed."""

    log_tempo: Floats  # Of quarters a minute.
    velocity: Floats  # The melody's mean.
    log_articulation: Floats  # The melody's mean.


@dataclass(frozen=True, eq=False)
class AlignedPerformances:
    """A column for each key press of the score. Measurements have a row for each performance."""

    quarter: Floats
    duration_quarter: Floats
    bar: Floats
    metr_strength: Floats
    pitch: Ints
    is_melody: Bools
    is_grace: Bools
    onset_sec: Floats
    held_sec: Floats
    velocity: Floats
    log_articulation: Floats  # Of melody notes.
    time_maps: list[TimeMap]

    @classmethod
    def from_tables(cls, performances: Sequence[pa.Table]) -> Self:
        """Return the matrices of each performance's rows of `read_matched_notes`."""
        notes = pa.concat_tables(performances)
        row = np.repeat(np.arange(len(performances)), [table.num_rows for table in performances])
        _, first_rows, column = np.unique(notes["stroke"], return_index=True, return_inverse=True)

        def scatter_values(values: Floats) -> Floats:
            matrix = np.full((len(performances), len(first_rows)), np.nan)
            matrix[row, column] = values
            return matrix

        position_columns = ("onset_quarter", "duration_quarter", "bar", "metr_strength")
        quarter, duration_quarter, bar, strength = (
            read_floats(notes, name)[first_rows] for name in position_columns
        )
        return cls(
            quarter,
            duration_quarter,
            bar,
            strength,
            read_floats(notes, "pitch")[first_rows].astype(np.int64),
            np.bincount(column, read_flags(notes, "is_melody")) > 0,
            read_flags(notes, "is_grace")[first_rows],
            scatter_values(read_floats(notes, "onset_sec")),
            scatter_values(read_floats(notes, "offset_sec") - read_floats(notes, "onset_sec")),
            scatter_values(read_floats(notes, "velocity")),
            scatter_values(compute_log_articulation(notes)),
            [build_time_map(table) for table in performances],
        )

    @cached_property
    def positions(self) -> Floats:
        return np.unique(self.quarter)

    @cached_property
    def times_sec(self) -> Floats:
        """When each performance reaches each position; NaN where it doesn't play."""
        return np.array([time_map.interpolate_times(self.positions) for time_map in self.time_maps])

    @cached_property
    def mean_times_sec(self) -> Floats:
        """Sums of mean intervals, so that a performance of only a part counts where it plays."""
        gaps_quarter = np.diff(self.positions)
        periods = average_finite(self._measure_intervals(self.positions)) / gaps_quarter
        median_period = (
            np.median(periods[np.isfinite(periods)]) if np.isfinite(periods).any() else 0.5
        )
        gaps_sec = np.nan_to_num(periods, nan=median_period) * gaps_quarter
        return np.append(0.0, np.maximum(gaps_sec, _MIN_GAP_SEC).cumsum())

    @cached_property
    def pulse_columns(self) -> Ints:
        """The column of one key press at each pulse that has any."""
        on_pulse = np.flatnonzero((self.metr_strength >= _PULSE_STRENGTH) & ~self.is_grace)
        return on_pulse[np.unique(self.quarter[on_pulse], return_index=True)[1]]

    def compute_curves(self) -> ExpressionCurves:
        """Return the curves, with a row for each performance."""
        return self._build_curves(self._pulse_periods_sec, self.velocity, self.log_articulation)

    def compute_mean_curves(self) -> ExpressionCurves:
        """Return one curve: the means over the performances that have a value."""
        measured = self._pulse_periods_sec, self.velocity, self.log_articulation
        return self._build_curves(*(average_finite(values)[None] for values in measured))

    def _measure_intervals(self, quarters: Floats) -> Floats:
        return np.array([time_map.measure_intervals(quarters) for time_map in self.time_maps])

    @cached_property
    def _pulse_periods_sec(self) -> Floats:
        pulses = self.quarter[self.pulse_columns]
        return compute_beat_period(self._measure_intervals(pulses), np.diff(pulses))

    def _build_curves(
        self, period_sec: Floats, velocity: Floats, log_articulation: Floats
    ) -> ExpressionCurves:
        span_count = period_sec.shape[1]
        span = np.searchsorted(self.quarter[self.pulse_columns], self.quarter, side="right") - 1
        is_used = self.is_melody & (self.duration_quarter > 0) & (span >= 0) & (span < span_count)
        return ExpressionCurves(
            np.log(60 / period_sec),
            compute_group_means(span[is_used], span_count, velocity[:, is_used]),
            compute_group_means(span[is_used], span_count, log_articulation[:, is_used]),
        )


def build_time_map(notes: pa.Table) -> TimeMap:
    """Return the time map of one performance's rows of `matched_notes`."""
    return TimeMap.from_notes(
        read_floats(notes, "onset_quarter"),
        np.where(read_flags(notes, "is_grace"), np.nan, read_floats(notes, "figure_onset_sec")),
        read_flags(notes, "is_melody"),
        read_floats(notes, "passage_number"),
    )


def compute_log_articulation(notes: pa.Table) -> Floats:
    """Return ln of each row's `articulation_ratio`; NaN where that is unknown or 0."""
    ratio = read_floats(notes, "articulation_ratio")
    return np.log(np.where(ratio > 0, ratio, np.nan))
