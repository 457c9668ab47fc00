"""The stages of an ingest, in order: discover, identify, pair, plan, parse, write and remap."""

import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from corpus.errors import CorpusError, format_option
from corpus.runtime.executor import parallel_map, start_workers
from corpus.runtime.progress import Progress, ignore_progress
lazy from corpus.formats.registry import AUDIO, METADATA, MIDI, SCORE, SOLO
lazy from corpus.store import Store
lazy from corpus.store.tables.pairing import list_paired_performances
lazy from corpus.store.tables.sources import StoredFile, list_files, list_removed_files
lazy from corpus.workflows.align.stored import align_new_performances
lazy from corpus.workflows.ingest.audio import import_audio
lazy from corpus.workflows.ingest.discover import discover_files
lazy from corpus.workflows.ingest.identify import identify_files, update_locations
lazy from corpus.workflows.ingest.inputs import IngestReport, InputFile
lazy from corpus.workflows.ingest.jobs import SMALL_FILE_COUNT
lazy from corpus.workflows.ingest.pair import PieceFiles, drop_redundant_scores, group_files
lazy from corpus.workflows.ingest.parse import parse_job
lazy from corpus.workflows.ingest.plan import IngestPlanner, is_outdated, iter_reparse_jobs
lazy from corpus.workflows.ingest.remap import assign_scores
lazy from corpus.workflows.ingest.solos import import_solos
lazy from corpus.workflows.ingest.write import write_results

_MIN_FILES_TO_PRESTART_WORKERS = 24


def ingest(
    store: Store,
    paths: Sequence[Path],
    *,
    dataset: str | None = None,
    midi_scores: bool = False,
    align: bool = False,
    progress: Progress = ignore_progress,
    upload_directory: Path | None = None,
) -> IngestReport:
    """Store the scores, performances and labels under `paths`, and return a report.

    With `midi_scores`, every MIDI file is a score. With `align`, the datasets' performances that
    have no note matches are then aligned, in a separate revision. Files under `upload_directory`
    are temporary copies, so their paths are neither stored nor compared.
    """
    if not paths:
        raise CorpusError("Name a file, a directory or an archive to ingest.")
    if dataset is not None and (not dataset.strip() or "/" in dataset):
        option = format_option("dataset", dataset)
        raise CorpusError(f"{option} can't name a dataset: it is empty or contains a slash.")
    entries = chain.from_iterable(path.rglob("*") for path in paths)
    has_many_files = any(islice(entries, _MIN_FILES_TO_PRESTART_WORKERS, None))
    with (
        start_workers("corpus.workflows.ingest.parse") if has_many_files else nullcontext(),
        tempfile.TemporaryDirectory(prefix="corpus-") as directory,
    ):
        run = _IngestRun(store, progress)
        stored = run.list_stored_files(include_removed=True)
        dataset, report = dataset and dataset.strip(), run.report
        datasets = {file.origin_path: file.dataset for file in reversed(stored)}
        inputs = discover_files(paths, dataset, datasets, Path(directory), report, upload_directory)
        if midi_scores:
            inputs = [replace(file, role=SCORE) if file.role == MIDI else file for file in inputs]
        files = drop_redundant_scores(inputs)
        report.skipped += len(inputs) - len(files)
        if stored:
            files = identify_files(store, files, stored, progress, has_dataset=bool(dataset))
            files = update_locations(store, files, stored, report)
        if any(map(is_outdated, stored)):
            run.reparse_outdated_files(files)
        run.store_files(files)
    if not report.counts and not report.refusals:
        report.refusals = report.unowned or [f"{paths[0]}: holds no score, performance or labels."]
        report.unowned = []
    for name in report.counts if align and store.exists() else []:
        aligned = align_new_performances(store, [name], progress)
        report.count(name, aligned=len(aligned.rows))
        report.refusals += aligned.refusals
        report.revisions += aligned.revisions
    return report


class _IngestRun:
    """The stages that parse files and write the results."""

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store, self._progress, self.report = store, progress, IngestReport()

    def list_stored_files(self, *, include_removed: bool = False) -> list[StoredFile]:
        if not self._store.exists():
            return []
        with self._store.read() as session:
            return list_files(session) + (list_removed_files(session) if include_removed else [])

    def reparse_outdated_files(self, inputs: list[InputFile]) -> None:
        """Parse again what older readers stored in the datasets of `inputs`."""
        datasets = {file.dataset for file in inputs}
        stored = [file for file in self.list_stored_files() if file.dataset in datasets]
        replaced_paths = {str(file.origin) for file in inputs if not file.stored_as}
        outdated = {f for f in stored if is_outdated(f) and f.origin_path not in replaced_paths}
        jobs = iter_reparse_jobs(self._store, stored, outdated)
        results = parallel_map(parse_job, jobs, is_small=len(outdated) <= SMALL_FILE_COUNT)
        report = IngestReport()
        write_results(self._store, results, len(outdated), report, self._progress, is_reparse=True)
        self.report.warnings += [
            f"Revision {number}: parsed files again that an older version had stored."
            for number in report.revisions
        ]
        self.report.warnings += [
            f"{error} What an older version read from this file stays in use."
            for error in report.refusals
        ]
        self._merge_report(report)

    def store_files(self, files: list[InputFile]) -> None:
        """Parse and write the input `files`, then assign scores to performances that lack one."""
        store, report, progress = self._store, self.report, self._progress
        if audio_files := [file for file in files if file.role == AUDIO]:
            import_audio(store, audio_files, report, progress)
        if solo_files := [file for file in files if file.role == SOLO]:
            import_solos(store, solo_files, report, progress)
        files = [file for file in files if file.role not in (AUDIO, SOLO)]
        stored, paired = self.list_stored_files(), set()
        if stored:
            with store.read() as session:
                paired = list_paired_performances(session)
        pieces = group_files(files, stored, report)
        jobs = IngestPlanner(store, stored, paired, report).iter_jobs(pieces)
        results = parallel_map(parse_job, jobs, is_small=len(files) <= SMALL_FILE_COUNT)
        metadata = [file for file in files if file.role == METADATA]
        write_results(store, results, len(files), report, progress, metadata)
        for dataset in list(report.counts) if store.exists() else []:
            if pieces := assign_scores(store, dataset, report, progress):
                self._parse_with_assigned_scores(pieces)

    def _parse_with_assigned_scores(self, pieces: list[PieceFiles]) -> None:
        report, count = IngestReport(), sum(len(piece.performances) for piece in pieces)
        jobs = IngestPlanner(self._store, self.list_stored_files(), (), report).iter_jobs(pieces)
        results = parallel_map(parse_job, jobs, is_small=count <= SMALL_FILE_COUNT)
        write_results(self._store, results, count, report, self._progress)
        self._merge_report(report)

    def _merge_report(self, report: IngestReport) -> None:
        """Add the outcome of parsing stored files, whose items must not be counted twice."""
        reported = {*self.report.warnings, *report.refusals}
        self.report.warnings += [w for w in dict.fromkeys(report.warnings) if w not in reported]
        self.report.revisions += report.revisions
