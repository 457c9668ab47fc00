"""Tempo, loudness and articulation of a piece's performances, on one axis of bars."""

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from corpus.music.arrays import compute_group_means, read_flags, read_floats
from corpus.music.columns import Ints
from corpus.music.curves import compute_beat_period
from corpus.music.ensemble import build_time_map, compute_log_articulation
from corpus.music.metre import Metre
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.store import Store
from corpus.store.features.reader import split_table
from corpus.store.reports.studies import list_aligned_performances, read_matched_notes
from corpus.store.tables.notes import load_path, load_score

CURVE_COLUMNS = ("tempo", "loudness", "articulation")


def compute_expression_curves(
    store: Store,
    piece_id: int,
    by_bar: bool = False,
    performance_names: Collection[str] | None = None,
) -> pd.DataFrame:
    """Return a row for each beat or bar of the aligned performances, or of those named.

    `bar` is the printed number plus the elapsed fraction of the bar, and `time` says which time
    that position is played. `tempo` is in quarters a minute, `loudness` is the mean of all matched
    notes, and `articulation` the geometric mean of the melody's `articulation_ratio`.
    """
    with store.read() as session:
        performances = [
            row
            for row in list_aligned_performances(session, piece_id)
            if performance_names is None or row.performance in performance_names
        ]
        notes = read_matched_notes(session, [row.performance_id for row in performances])
        scores = {
            key: load_score(session, key) for key in {row.score_id or 0 for row in performances}
        }
        paths = {
            key: load_path(session, key) for key in {row.unfolding_id or 0 for row in performances}
        }
    notes_by_id = split_table(notes, "performance_id")
    get_cells = cache(lambda score, path: _compute_cells(scores[score], paths[path], by_bar))
    curves = [
        _compute_performance_curves(
            scores[row.score_id or 0],
            paths[row.unfolding_id or 0],
            notes_by_id[row.performance_id],
            *get_cells(row.score_id, row.unfolding_id),
        ).assign(performance=row.performance)
        for row in performances
        if row.performance_id in notes_by_id
    ]
    empty = pd.DataFrame(columns=["bar", "time", *CURVE_COLUMNS, "performance"])
    return pd.concat(curves, ignore_index=True) if curves else empty


def smooth_curves(
    curves: pd.DataFrame, *, time: int | None, windows: Sequence[int], relative: bool
) -> pd.DataFrame:
    """Return one `time` through the repeats, or their mean, smoothed by each moving average.

    `relative` then divides each performance by its own mean.
    """
    selected = curves if time is None else curves[curves["time"] == time]
    by_position = selected.groupby(["performance", "bar"])[list(CURVE_COLUMNS)].mean()
    for width in windows:
        rolling = by_position.groupby("performance").rolling(width, center=True, min_periods=1)
        by_position = rolling.mean().droplevel(0).where(by_position.notna())
    if relative:
        by_position = by_position / by_position.groupby("performance").transform("mean")
    return by_position.reset_index()


def average_curves(curves: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over the performances at each position."""
    return curves.groupby("bar", as_index=False)[list(CURVE_COLUMNS)].mean()


def _compute_performance_curves(
    score: Score, path: Ints, notes: pa.Table, starts: Ints, bars: list[float]
) -> pd.DataFrame:
    time_map = build_time_map(notes)
    if not len(time_map.quarter):
        return pd.DataFrame(columns=["bar", "time", *CURVE_COLUMNS])
    edges = np.append(starts, score.measures.duration_ticks[path].sum()) / score.ticks_per_quarter
    # Before the first and after the last played onset, no tempo is known.
    played_edges = np.clip(edges, time_map.quarter[0], time_map.quarter[-1])
    period_sec = compute_beat_period(
        time_map.measure_intervals(played_edges), np.diff(played_edges)
    )
    velocity = read_floats(notes, "velocity")
    loudness = np.where(np.isnan(velocity), read_floats(notes, "loudness_db"), velocity)
    values = np.stack([loudness, compute_log_articulation(notes)])
    cell = np.searchsorted(edges[:-1], read_floats(notes, "onset_quarter"), side="right") - 1
    is_used = ~read_flags(notes, "is_grace") & (cell >= 0)
    means = compute_group_means(cell[is_used], len(bars), values[:, is_used])
    curves = pd.DataFrame(
        {
            "bar": bars,
            "tempo": 60 / period_sec,
            "loudness": means[0],
            "articulation": np.exp(means[1]),
        }
    )
    return curves.assign(time=curves.groupby("bar").cumcount() + 1)


def _compute_cells(score: Score, path: Ints, by_bar: bool) -> tuple[Ints, list[float]]:
    """Return where each beat or measure starts in unfolded ticks, and its position in bars."""
    measures = score.measures
    starts, bars = [], []
    for index, onset in zip(path, compute_measure_passes(measures, path).onset_tick, strict=True):
        metre = Metre(int(measures.beats[index]), int(measures.beat_type[index]))
        start_in_bar = int(measures.start_in_bar_ticks[index])
        bar_ticks = 4 * metre.numerator * score.ticks_per_quarter // metre.denominator
        step = max(bar_ticks // (1 if by_bar else metre.beats_per_bar), 1)
        end = start_in_bar + int(measures.duration_ticks[index])
        for tick in [start_in_bar, *range((start_in_bar // step + 1) * step, end, step)]:
            starts.append(onset + tick - start_in_bar)
            bars.append(round(measures.bar[index] + tick / max(bar_ticks, end), 4))
    return np.array(starts), bars
