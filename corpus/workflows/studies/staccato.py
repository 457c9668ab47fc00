"""How long melody notes are held, by marking, context and tempo (Bresin and Widmer 2000)."""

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
    get_column,
)

# Columns of staccato_measure.sql.
_FACTORS = ("marking", "neighbours", "next note", "tempo", "tempo word", "time to next note")


def _run_study(store: Store, performance_set: PerformanceSet, progress: Progress) -> StudyResult:
    rows = aggregate_in_batches(store, "staccato", performance_set, progress, _FACTORS)
    if not rows:
        raise CorpusError(f"{performance_set.name!r} has no two matched melody notes in a row.")
    panels = [_build_panel(rows, factor) for factor in dict.fromkeys(get_column(rows, "factor"))]
    warnings = [] if any(get_column(rows, "is_marked")) else ["No melody note has a staccato sign."]
    return StudyResult({"factors": rows}, panels, warnings)


def _build_panel(rows: Rows, factor: str) -> Panel:
    series = []
    for name, is_marked in (("without a staccato sign", False), ("with one", True)):
        group = [row for row in rows if (row["factor"], row["is_marked"]) == (factor, is_marked)]
        series.append(Series(name, get_column(group, "level"), get_column(group, "median_ratio")))
    return Panel(f"By {factor}", "bar", "", "median key-down time over notated duration", series)


STUDY = StudyDefinition(
    "How long melody notes are held, by marking, context and tempo.", _run_study
)
