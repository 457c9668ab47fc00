"""The mean performance of each piece, and each pianist's distance from it."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, format_option
from corpus.music.arrays import average_finite
from corpus.music.columns import Floats
from corpus.music.ensemble import AlignedPerformances, ExpressionCurves
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes
from corpus.reporting.charts import Panel, Series
from corpus.runtime.files import OutputPolicy
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.notes import load_recording
from corpus.store.tables.sets import PerformanceSet
from corpus.workflows.studies.base import (
    MAX_PLOTTED_LINES,
    MAX_PLOTTED_PIECES,
    Rows,
    StudyDefinition,
    StudyResult,
    round_metric,
)
from corpus.workflows.studies.groups import PerformanceGroup, group_performances, load_matched_notes
from corpus.workflows.studies.similarity import compute_finite_std, correlate_finite
lazy from corpus.formats.midi import write_midi
lazy from corpus.rendering.renderer import MEAN_VELOCITY, MIN_NOTE_SEC, resolve_key_conflicts

_PEDAL_STEP_SEC = 0.02
_DIMENSIONS = {"tempo": "log_tempo", "velocity": "velocity", "articulation": "log_articulation"}


def _run_study(store: Store, performance_set: PerformanceSet, progress: Progress) -> StudyResult:
    result, distances, mean_curves = StudyResult({}, []), [], []
    for group in group_performances(store, performance_set, 2, progress):
        curves, mean = group.ensemble.compute_curves(), group.ensemble.compute_mean_curves()
        distances += _measure_distances(group, curves, mean)
        names = [{"piece": group.piece}]
        mean_curves.append(group.build_curve_table(names, mean.log_tempo, mean.velocity))
        result.performance_builders[group.piece] = partial(
            _load_mean_performance, store, group.performances
        )
        if len(result.performance_builders) <= MAX_PLOTTED_PIECES:
            result.panels.extend(_build_panels(group, curves, mean))
    if not result.performance_builders:
        raise CorpusError(
            f"An average needs two performances of one piece with the same repeats, and "
            f"{performance_set.name!r} has none."
        )
    result.tables.update(distances=distances, curves=pa.concat_tables(mean_curves))
    if unpaired_count := len(performance_set.performances) - len(distances):
        result.warnings.append(
            f"Left out {unpaired_count} performance(s) that no other shares a piece and its "
            "repeats with."
        )
    return result


def _measure_distances(
    group: PerformanceGroup, curves: ExpressionCurves, mean: ExpressionCurves
) -> Rows:
    """Return each performance's distances from the mean curves, and its rank.

    A distance is the standard deviation of the difference, so a constant offset adds none.
    """
    pairs = {
        name: (getattr(curves, key), getattr(mean, key)[0]) for name, key in _DIMENSIONS.items()
    }
    differences = [values - average for values, average in pairs.values()]
    distances = np.array([list(map(compute_finite_std, rows)) for rows in differences], float)
    mean_distances = average_finite(distances.T)[:, None]
    overall = average_finite(distances / np.where(mean_distances > 1e-9, mean_distances, np.nan))
    return [
        group.get_names(row)
        | {"rank": rank, "distance": round_metric(overall[row])}
        | {
            f"{name}_distance": round_metric(distances[index, row])
            for index, name in enumerate(pairs)
        }
        | {
            f"{name}_correlation": round_metric(correlate_finite(values[row], average))
            for name, (values, average) in pairs.items()
        }
        for rank, row in enumerate(np.argsort(overall, kind="stable").tolist(), start=1)
    ]


def _build_panels(
    group: PerformanceGroup, curves: ExpressionCurves, mean: ExpressionCurves
) -> list[Panel]:
    quarters = group.pulse_quarters
    plotted_curves = {
        "quarters a minute": (np.exp(curves.log_tempo), np.exp(mean.log_tempo[0])),
        "melody velocity": (curves.velocity, mean.velocity[0]),
    }
    return [
        Panel(
            group.piece,
            "line",
            "quarters from the start",
            unit,
            [
                *(
                    _build_line("pianists", quarters, curve, is_faint=True)
                    for curve in values[:MAX_PLOTTED_LINES]
                ),
                _build_line("average", quarters, average),
            ],
        )
        for unit, (values, average) in plotted_curves.items()
    ]


def _build_line(name: str, quarters: Floats, values: Floats, is_faint: bool = False) -> Series:
    """Return a series that skips the pulses on which the melody strikes no note."""
    is_finite = np.isfinite(values)
    return Series(name, quarters[is_finite], values[is_finite], is_faint)


def _load_mean_performance(store: Store, performances: list[StoredPerformance]) -> Performance:
    """Read the notes again, so that a study of many pieces needn't keep them all."""
    notes = load_matched_notes(store, performances)
    performances = [row for row in performances if row.performance_id in notes]
    if not performances:
        raise CorpusError("These performances have been removed since. Run the study again.")
    ensemble = AlignedPerformances.from_tables([notes[row.performance_id] for row in performances])
    with store.read() as session:
        pedals = [load_recording(session, row.recording_id).pedals for row in performances]
    return build_mean_performance(ensemble, pedals)


def build_mean_performance(ensemble: AlignedPerformances, pedals: Sequence[Pedals]) -> Performance:
    """Return the notes that at least half play, at their mean times and velocities."""
    position_index = np.searchsorted(ensemble.positions, ensemble.quarter)
    chord_sec = ensemble.times_sec[:, position_index]
    asynchrony_sec = np.nan_to_num(average_finite(ensemble.onset_sec - chord_sec))
    is_common = 2 * np.isfinite(ensemble.onset_sec).sum(0) >= np.isfinite(chord_sec).sum(0)
    onset_sec = (ensemble.mean_times_sec[position_index] + asynchrony_sec)[is_common]
    pitch, start_sec = ensemble.pitch[is_common], min(onset_sec.min(), 0)
    held_sec = np.maximum(average_finite(ensemble.held_sec)[is_common], MIN_NOTE_SEC)
    struck, release_sec = resolve_key_conflicts(
        pitch, onset_sec, onset_sec + held_sec, ~ensemble.is_melody[is_common]
    )
    velocity = np.nan_to_num(average_finite(ensemble.velocity)[is_common], nan=MEAN_VELOCITY)
    notes = PlayedNotes.from_arrays(
        onset_sec=onset_sec[struck] - start_sec,
        offset_sec=release_sec[struck] - start_sec,
        note_id=[f"n{index}" for index in range(len(struck))],
        pitch=pitch[struck],
        velocity=np.rint(velocity[struck]),
    )
    sustain = _compute_median_sustain(ensemble, pedals, start_sec, float(release_sec.max()))
    return Performance(notes, sustain)


def _compute_median_sustain(
    ensemble: AlignedPerformances, pedals: Sequence[Pedals], start_sec: float, end_sec: float
) -> Pedals:
    """Return the median depth of the sustain pedal at each moment of the score."""
    grid_sec, mean_sec = np.arange(0, end_sec, _PEDAL_STEP_SEC), ensemble.mean_times_sec
    beyond_sec = np.maximum(grid_sec - mean_sec[-1], 0)
    depths = np.zeros((len(pedals), len(grid_sec) + 1))
    for depth, events, times_sec in zip(depths, pedals, ensemble.times_sec, strict=True):
        sustain = events.take(events.controller == SUSTAIN_PEDAL)
        moments_sec = np.nan_to_num(np.interp(grid_sec, mean_sec, times_sec), nan=-1)
        latest = np.searchsorted(sustain.time_sec, moments_sec + beyond_sec, side="right")
        depth[:-1] = np.append(0, sustain.value)[latest]
    values = np.rint(np.median(depths, axis=0))
    changes = np.flatnonzero(np.diff(values, prepend=0))
    return Pedals.from_arrays(
        time_sec=changes * _PEDAL_STEP_SEC - start_sec,
        controller=np.full(len(changes), SUSTAIN_PEDAL),
        value=values[changes],
    )


def write_averages(
    store: Store, study: StudyResult, output_path: Path, *, overwrite: bool = False
) -> list[Path]:
    """Write one piece's average to a .mid file, or each into a directory. Return the paths."""
    builders = study.performance_builders
    if not builders:
        raise CorpusError("Only the study `average` has performances to write.")
    if output_path.suffix.lower() not in (".mid", ".midi"):
        paths = {piece: output_path / format_average_file_name(piece) for piece in builders}
    elif len(builders) == 1:
        paths = dict.fromkeys(builders, output_path)
    else:
        raise CorpusError(
            f"{output_path} can hold one average, and there are {len(builders)}. "
            f"Name a directory, or choose one piece with {format_option('piece')}."
        )
    if len(set(paths.values())) < len(paths):
        raise CorpusError(
            "Two pieces would have the same file name. "
            f"Write them one by one with {format_option('piece')}."
        )
    for piece, path in paths.items():
        OutputPolicy(overwrite, store).write_bytes(path, write_midi(builders[piece]()))
    return list(paths.values())


def format_average_file_name(piece: str) -> str:
    """Return the name of the MIDI file for a piece's average."""
    return f"{sanitize_file_stem(piece)}_average.mid"


def sanitize_file_stem(name: str) -> str:
    """Return `name` with underscores for the characters that are unsafe in a file name."""
    return re.sub(r"[^\w.-]+", "_", name).strip("._")


STUDY = StudyDefinition(
    "A mean performance of each piece, and each pianist's distance from it.",
    _run_study,
    preview_performances_per_piece=10,
)
