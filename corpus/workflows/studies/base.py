"""What all studies share: their definition, their result, and running their SQL in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import isnan
from pathlib import Path
from typing import Any

import pyarrow as pa

from corpus.errors import NotFoundError, format_option
from corpus.music.performance import Performance
from corpus.reporting.charts import Panel, draw_panels, render_plot
from corpus.runtime.files import OutputPolicy
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.features.sampling import split_into_batches
from corpus.store.reports.studies import measure_study, summarize_study
from corpus.store.tables.sets import PerformanceSet

type Rows = list[dict[str, Any]]

MAX_PLOTTED_PIECES = 8
MAX_PLOTTED_LINES = 40  # Of single pianists in one chart. More would merge into a grey band.


@dataclass(frozen=True, eq=False)
class StudyResult:
    """A study's output. The first table is the main one; those that grow with the notes are Arrow.

    `performance_builders` has a function for each piece that returns a playable result.
    """

    tables: dict[str, Rows | pa.Table]
    panels: list[Panel]
    warnings: list[str] = field(default_factory=list)
    performance_builders: dict[str, Callable[[], Performance]] = field(default_factory=dict)
    sample_description: str = ""  # Empty unless only a sample was studied.

    def get_table(self, name: str | None = None) -> Rows | pa.Table:
        """Return the table `name`, or the main one."""
        name = (name or next(iter(self.tables))).strip().lower()
        if name not in self.tables:
            raise NotFoundError(
                f"{format_option('table', name)}: this study has no table {name!r}, but "
                f"{', '.join(self.tables)}."
            )
        return self.tables[name]


@dataclass(frozen=True)
class StudyDefinition:
    """A study's entry in the registry. `run` gets a non-empty set with current analyses."""

    description: str
    run: Callable[[Store, PerformanceSet, Progress], StudyResult]
    melody_only: bool = True  # Whether it reads no analysis but the melody.
    accepts_audio: bool = False  # Whether it also reads recordings that have only beats.
    preview_performances_per_piece: int = 1


def aggregate_in_batches(
    store: Store,
    study: str,
    performance_set: PerformanceSet,
    progress: Progress,
    factors: Sequence[str] = ("",),
) -> Rows:
    """Run the measure query of `study` on each batch, and return its summary of them all.

    The summary runs once for each of `factors`, because a median holds all its values in memory.
    """
    tables, measured_count = [], 0
    with store.read() as session:
        revision = session.get_last_revision()
    for batch in split_into_batches(performance_set.performances):
        with store.read(revision) as session:
            tables.append(measure_study(session, study, batch))
        measured_count += len(batch)
        progress("Measuring performances", measured_count, len(performance_set.performances))
    measurements = pa.concat_tables(tables)
    with store.read(revision) as session:
        return [
            row for key in factors for row in summarize_study(session, study, measurements, key)
        ]


def get_column(rows: Rows, name: str) -> list[Any]:
    """Return the values of one column."""
    return [row[name] for row in rows]


def drop_columns(rows: Rows, *names: str) -> Rows:
    """Return `rows` without the columns `names`."""
    return [{key: value for key, value in row.items() if key not in names} for row in rows]


def round_metric(value: float | None, digits: int = 3) -> float | None:
    """Return `value` rounded, or None if it is undefined."""
    return None if value is None or isnan(value) else round(float(value), digits)


def write_plot(store: Store, panels: Sequence[Panel], path: Path) -> None:
    """Draw `panels` into the file `path`, in the format of its suffix."""
    content = render_plot(draw_panels(panels), path)
    OutputPolicy(store=store, is_report=True).write_bytes(path, content)
