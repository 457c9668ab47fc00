"""`export`: a selection as music files, original files or Parquet, or the store as a backup."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from corpus.errors import CorpusError, format_option
from corpus.formats.registry import list_export_formats
from corpus.runtime.executor import parallel_map
from corpus.runtime.files import OutputPolicy, move_directory
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.features.sampling import split_into_batches
from corpus.store.reports import exports
from corpus.store.reports.exports import write_backup
from corpus.workflows.export.plan import (
    ORIGINALS,
    ExportPlanner,
    list_originals,
    read_originals,
    select_items,
)
from corpus.workflows.export.write import ExportDirectory, serialize_job

_PARQUET, _BACKUP = "parquet", "backup"
_EXCLUSIVE_KINDS = (ORIGINALS, _PARQUET, _BACKUP)
_DEFAULT_KINDS = ("match", "midi", "musicxml", "beats")
_MIN_PARALLEL_NOTES = 30_000


@dataclass
class ExportReport:
    """What an export wrote, and what it refused to write."""

    counts: Counter[str] = field(default_factory=Counter)  # Of files, by kind.
    unaligned_count: int = 0  # Performances that have no note matches to write.
    refusals: list[str] = field(default_factory=list)

    def to_rows(self) -> list[dict[str, object]]:
        """Return one row per kind, with its number of files."""
        return [{"kind": kind, "files": count} for kind, count in sorted(self.counts.items())]


def export(
    store: Store,
    name: str | None,
    target: Path,
    *,
    kinds: Iterable[str] = (),
    as_of: int | str | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> ExportReport:
    """Write the set, performance or piece `name`, or everything, to `target`. Return a report.

    `kinds` are names of formats, or one of originals, parquet and backup. `target` is a directory,
    or for a backup a file.
    """
    kinds = _parse_kinds(kinds)
    if kinds == [_BACKUP]:
        if name is not None or as_of is not None:
            option = format_option("as_of")
            raise CorpusError(f"A backup holds the whole store: give no name and no {option}.")
        return export_backup(store, target, overwrite=overwrite)
    if kinds == [_PARQUET]:
        file_count = export_parquet(store, name, target, as_of, progress)
        return ExportReport(Counter({_PARQUET: file_count}))
    directory, report = ExportDirectory(target, OutputPolicy(overwrite, store)), ExportReport()
    with store.read(as_of) as session:
        revision = session.find_revision(as_of)
        selection = select_items(session, name)
        originals = list_originals(session, selection) if kinds == [ORIGINALS] else {}
        planner = None if kinds == [ORIGINALS] else ExportPlanner(session, selection, kinds)
    if planner:
        rows = selection.performances
        is_small = sum(row.note_count for row in rows) < _MIN_PARALLEL_NOTES
        results = parallel_map(serialize_job, planner.iter_jobs(store, revision), is_small=is_small)
        if planner.needs_alignments:
            report.unaligned_count = sum(row.alignment_id is None for row in rows)
    else:
        results = read_originals(store, originals)
    done_count, total_count = 0, len(selection.performances if planner else originals)
    for result in results:
        report.refusals += result.errors
        for kind, path, content in result.files:
            try:
                directory.write_file(path, content)
                report.counts[kind] += 1
            except CorpusError as error:
                report.refusals.append(str(error))
        done_count += result.item_count
        progress("Writing files", done_count, total_count)
    if not (report.counts or report.refusals):
        raise CorpusError(f"{name or 'The store'} has nothing to write as {' or '.join(kinds)}.")
    return report


def _parse_kinds(texts: Iterable[str]) -> list[str]:
    """Return the distinct kinds in `texts`, each of which may list several: `match,midi`."""
    kinds = [word for text in texts for word in text.lower().replace(",", " ").split()]
    valid = [*list_export_formats(), *_EXCLUSIVE_KINDS]
    for kind in kinds:
        if kind not in valid:
            raise CorpusError(f"{kind!r} can't be exported. Choose from {', '.join(valid)}.")
        if kind in _EXCLUSIVE_KINDS and len(set(kinds)) > 1:
            raise CorpusError(f"Export {kind} on its own, to a separate output path.")
    return sorted(set(kinds or _DEFAULT_KINDS))


def export_backup(store: Store, target: Path, *, overwrite: bool = False) -> ExportReport:
    """Copy the store, with its history, to a file that opens as a store."""
    path = target.expanduser()
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise CorpusError(f"{target} is not a regular file. Name one.")
    with OutputPolicy(overwrite, store).open_path(path) as temporary_path, store.read() as session:
        write_backup(session, temporary_path)
    return ExportReport(Counter([_BACKUP]))


def export_parquet(
    store: Store, name: str | None, target: Path, as_of: int | str | None, progress: Progress
) -> int:
    """Write one revision atomically into a new directory, and return the number of files."""
    directory = target.expanduser().resolve()
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise CorpusError(
            f"{target} is not empty, and engines would read its files as rows. Name a new one."
        )
    with store.read(as_of) as session:
        revision = session.find_revision(as_of)
        selection = select_items(session, name)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as temporary:
        staging = Path(temporary, "parquet")
        staging.mkdir()
        with store.read(revision) as session:
            exports.copy_scores(session, selection.score_ids, staging)
        batches = list(split_into_batches(selection.performances))
        for part, batch in enumerate(batches):
            progress("Writing Parquet", part, len(batches))
            ids = [row.performance_id for row in batch]
            with store.read(revision) as session:
                exports.copy_performances(session, ids, staging, part)
        (staging / "_revision.txt").write_text(f"{revision}\n", encoding="utf-8")
        move_directory(staging, directory)
    return sum(1 for _ in directory.rglob("*.parquet"))
