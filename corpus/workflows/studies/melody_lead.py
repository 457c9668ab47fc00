"""How far the melody comes before its chord, against how much louder it is (Goebl 2001)."""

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

_MIN_PLOTTED_ONSETS = 10


def _run_study(store: Store, performance_set: PerformanceSet, progress: Progress) -> StudyResult:
    rows = aggregate_in_batches(store, "melody_lead", performance_set, progress)
    if not rows:
        raise CorpusError(
            f"In {performance_set.name!r}, no melody note is struck together with another."
        )
    performers = drop_columns([row for row in rows if row["performer"]], "piece", "velocity_bin")
    pieces = drop_columns([row for row in rows if row["piece"]], "performer", "velocity_bin")
    bins = [row for row in rows if row["velocity_bin"] is not None]
    bins = drop_columns(bins, "dataset", "performer", "piece", "correlation", "ms_per_velocity")
    plotted_bins = [row for row in bins if row["onsets"] >= _MIN_PLOTTED_ONSETS]
    panels = [
        _build_panel(plotted_bins, "All chords, by velocity difference"),
        _build_panel(performers, "By pianist"),
    ]
    return StudyResult({"performers": performers, "pieces": pieces, "velocity": bins}, panels)


def _build_panel(rows: Rows, title: str) -> Panel:
    x, y = get_column(rows, "velocity_difference"), get_column(rows, "median_lead_ms")
    axis_titles = "melody's velocity above its chord's", "median lead (ms)"
    return Panel(title, "point", *axis_titles, [Series(title, x, y)])


STUDY = StudyDefinition(
    "How far the melody comes before its chord, against how much louder it is.", _run_study
)
