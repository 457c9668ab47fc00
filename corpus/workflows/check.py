"""The store's integrity and its musical health, as one ranked report."""

from collections.abc import Iterator

import pyarrow as pa

from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.features.sampling import split_into_batches
from corpus.store.reports import checks
from corpus.store.tables.catalogue import list_performances
from corpus.store.tables.sets import find_set

SEVERITIES = ("integrity", "error", "warning", "note")

_TEXT_COLUMNS = ("severity", "finding", "dataset", "piece", "performance")
_SCHEMA = pa.schema(
    dict.fromkeys(_TEXT_COLUMNS, pa.string())
    | {"bar": pa.int32(), "score_note_id": pa.string(), "detail": pa.string()}
)
_FILES_PER_READ = 200


def check_store(
    store: Store,
    on: str | None = None,
    *,
    as_of: int | str | None = None,
    progress: Progress = ignore_progress,
) -> pa.Table:
    """Return a row for each finding, the most severe first. With `on`, stored files are skipped."""
    with store.read(as_of) as session:
        # Every later read sees this revision, whatever others write meanwhile.
        revision = as_of or session.get_last_revision() or None
        if on is None:
            performances = list_performances(session)
            score_ids = checks.list_score_ids(session)
        else:
            performance_set = find_set(session, on)
            performances, score_ids = performance_set.performances, performance_set.score_ids
            on = performance_set.name
        findings = list(checks.check_tables(session))
        findings += checks.check_sets(session, performances, score_ids, on)
    checked_count = 0
    for batch in split_into_batches(performances):
        progress("Checking performances", checked_count, len(performances))
        with store.read(revision) as session:
            findings += checks.check_notes(session, batch)
        checked_count += len(batch)
    if on is None:
        findings += _check_files(store, progress)

    table = pa.Table.from_pylist(findings, _SCHEMA)
    ranks = pa.array([SEVERITIES.index(str(row["severity"])) for row in findings], pa.int8())
    order = [(name, "ascending") for name in ("rank", *_SCHEMA.names[1:])]
    return table.append_column("rank", ranks).sort_by(order).drop_columns("rank")


def summarize_findings(findings: pa.Table) -> pa.Table:
    """Return the count of `findings` by severity, finding and dataset."""
    groups = findings.group_by(["severity", "finding", "dataset"], use_threads=False)
    return groups.aggregate([([], "count_all")]).rename_columns({"count_all": "count"})


def _check_files(store: Store, progress: Progress) -> Iterator[checks.Finding]:
    with store.read() as session:
        last_id = checks.get_last_content_id(session)
    for first_id in range(1, last_id + 1, _FILES_PER_READ):
        progress("Checking stored files", first_id - 1, last_id)
        with store.read() as session:
            yield from checks.check_contents(session, first_id, first_id + _FILES_PER_READ - 1)
