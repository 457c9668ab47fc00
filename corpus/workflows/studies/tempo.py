"""Tempo curves, who plays alike, and how timing, dynamics and articulation go together."""

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError
from corpus.music.arrays import average_finite
from corpus.music.columns import Floats, Ints
from corpus.music.ensemble import ExpressionCurves
from corpus.reporting.charts import Panel, Series
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.tables.sets import PerformanceSet
from corpus.workflows.studies.base import (
    MAX_PLOTTED_LINES,
    MAX_PLOTTED_PIECES,
    Rows,
    StudyDefinition,
    StudyResult,
    get_column,
    round_metric,
)
from corpus.workflows.studies.groups import PerformanceGroup, build_name_columns, group_with_audio
from corpus.workflows.studies.similarity import (
    cluster_curves,
    compute_correlation_matrix,
    compute_finite_std,
    correlate_finite,
)

_MIN_CLEAR_SILHOUETTE = 0.25


def _run_study(store: Store, performance_set: PerformanceSet, progress: Progress) -> StudyResult:
    tables: dict[str, Rows] = {"performers": [], "pieces": []}
    result, pairs, all_curves = StudyResult({**tables}, []), [], []
    for group in group_with_audio(store, performance_set, progress):
        curves = group.ensemble.compute_curves()
        if not np.isfinite(curves.log_tempo).any():
            continue
        labels, silhouette = cluster_curves(curves.log_tempo)
        correlations = compute_correlation_matrix(curves.log_tempo)
        performers = _describe_performers(group, curves, labels, correlations)
        tables["performers"] += performers
        tables["pieces"].append(
            _describe_piece(group, performers, correlations, labels, silhouette)
        )
        names = [group.get_names(row) for row in range(len(correlations))]
        pairs.append(_build_pair_table(names, correlations))
        all_curves.append(group.build_curve_table(names, curves.log_tempo, curves.velocity))
        if len(result.panels) < MAX_PLOTTED_PIECES:
            result.panels.append(_build_tempo_panel(group, curves.log_tempo, labels))
    if not tables["performers"]:
        raise CorpusError(f"{performance_set.name!r} has too few matched notes for a tempo curve.")
    result.tables.update(similarity=pa.concat_tables(pairs), curves=pa.concat_tables(all_curves))
    result.panels.extend(_build_correlation_panels(tables["performers"]))
    widths = get_column(tables["pieces"], "silhouette")
    overlap_count = sum(width is not None and width < _MIN_CLEAR_SILHOUETTE for width in widths)
    if overlap_count:
        result.warnings.append(
            f"In {overlap_count} piece(s) the clusters overlap (silhouette under "
            f"{_MIN_CLEAR_SILHOUETTE}): take them as tendencies."
        )
    return result


def _build_pair_table(names: Rows, correlations: Floats) -> pa.Table:
    first, second = np.triu_indices(len(correlations), 1)
    return pa.table(
        build_name_columns(names, first)
        | {"other": build_name_columns(names, second)["performance"]}
        | {"correlation": pa.array(correlations[first, second].round(3), from_pandas=True)}
    )


def _describe_performers(
    group: PerformanceGroup, curves: ExpressionCurves, labels: Ints, correlations: Floats
) -> Rows:
    rows = []
    for row, tempo in enumerate(curves.log_tempo):
        velocity, articulation = curves.velocity[row], curves.log_articulation[row]
        finite_tempo = tempo[np.isfinite(tempo)]
        median_qpm = np.exp(np.median(finite_tempo)) if len(finite_tempo) else None
        row_r = correlations[row]
        nearest = int(np.nanargmax(row_r)) if np.isfinite(row_r).any() else None
        other = None if nearest is None else group.performances[nearest]
        rows.append(
            group.get_names(row)
            | {
                "tempo_qpm": round_metric(median_qpm, 1),
                "rubato": round_metric(compute_finite_std(tempo)),
                "cluster": int(labels[row]),
                "nearest": other and (other.performer or other.performance),
                "nearest_r": None if nearest is None else round_metric(row_r[nearest]),
                "tempo_velocity_r": round_metric(correlate_finite(tempo, velocity)),
                "tempo_articulation_r": round_metric(correlate_finite(tempo, articulation)),
                "velocity_articulation_r": round_metric(correlate_finite(velocity, articulation)),
            }
        )
    return rows


def _describe_piece(
    group: PerformanceGroup,
    performers: Rows,
    correlations: Floats,
    labels: Ints,
    silhouette: float | None,
) -> dict[str, object]:
    metrics = ("tempo_qpm", "tempo_velocity_r", "tempo_articulation_r", "velocity_articulation_r")
    return {
        "piece": group.piece,
        "performances": len(performers),
        "mean_similarity": round_metric(float(average_finite(correlations.ravel()))),
        "clusters": int(labels.max()),
        "silhouette": round_metric(silhouette),
    } | {
        name: round_metric(float(average_finite(np.array(get_column(performers, name), float))))
        for name in metrics
    }


def _build_tempo_panel(group: PerformanceGroup, log_tempo: Floats, labels: Ints) -> Panel:
    quarters = group.pulse_quarters
    series = [
        Series("pianists", quarters, np.exp(curve), len(labels) > 1)
        for curve in log_tempo[:MAX_PLOTTED_LINES]
    ]
    for label in np.unique(labels).tolist() if len(labels) > 1 else ():
        mean = np.exp(average_finite(log_tempo[labels == label]))
        series.append(Series(f"cluster {label} ({(labels == label).sum()})", quarters, mean))
    return Panel(group.piece, "line", "quarters from the start", "quarters a minute", series)


def _build_correlation_panels(performers: Rows) -> list[Panel]:
    pieces = list(dict.fromkeys(get_column(performers, "piece")))
    groups = {"performances": performers}
    if len(pieces) <= MAX_PLOTTED_PIECES:
        groups = {piece: [row for row in performers if row["piece"] == piece] for piece in pieces}
    return [
        Panel(
            f"Tempo and {name}, by performance",
            "point",
            "rubato (spread of log tempo)",
            f"correlation of tempo with {name}",
            [
                Series(
                    piece,
                    np.array(get_column(rows, "rubato"), float),
                    get_column(rows, f"tempo_{name}_r"),
                )
                for piece, rows in groups.items()
            ],
        )
        for name in ("velocity", "articulation")
    ]


STUDY = StudyDefinition(
    "Tempo curves, who plays alike, and how timing, dynamics and articulation agree.",
    _run_study,
    accepts_audio=True,
    preview_performances_per_piece=10,
)
