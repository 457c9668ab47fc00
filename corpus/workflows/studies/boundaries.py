"""Timing and loudness around the ends of segments and phrases (Cambouropoulos 2001)."""

from corpus.errors import CorpusError
from corpus.reporting.charts import Panel, Series
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.tables.sets import PerformanceSet
from corpus.workflows.studies.base import (
    Rows,
    StudyDefinition,
    StudyResult,
    aggregate_in_batches,
    drop_columns,
    get_column,
)


def _run_study(store: Store, performance_set: PerformanceSet, progress: Progress) -> StudyResult:
    rows = aggregate_in_batches(store, "boundaries", performance_set, progress)
    if not rows:
        raise CorpusError(f"{performance_set.name!r} has no two matched melody notes in a row.")
    ends = drop_columns([row for row in rows if row["strength_from"] is None], "strength_from")
    strengths = [row for row in rows if row["strength_from"] is not None]
    panels = [
        _build_panel(ends, "Timing", "lengthening_percent", "lengthening (%)"),
        _build_panel(ends, "Loudness", "velocity_change", "velocity above the notes around"),
    ]
    tables = {"ends": ends, "strength": drop_columns(strengths, "notes_from_end")}
    return StudyResult({**tables}, panels)


def _build_panel(rows: Rows, title: str, metric: str, unit: str) -> Panel:
    rows = [row for row in rows if row["notes_from_end"] is not None]
    series = []
    for name in dict.fromkeys(get_column(rows, "boundary")):
        group = [row for row in rows if row["boundary"] == name]
        series.append(Series(name, get_column(group, "notes_from_end"), get_column(group, metric)))
    return Panel(title, "line", "melody notes from the last note or the arrival", unit, series)


STUDY = StudyDefinition(
    "Timing and loudness around the ends of segments and phrases.", _run_study, melody_only=False
)
