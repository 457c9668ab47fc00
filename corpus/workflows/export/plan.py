"""Selecting what an export holds, and laying it out so that `ingest` pairs the files again."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import PurePosixPath

from corpus.errors import NotFoundError
from corpus.formats.registry import MATCH, SCORE, TIME_LABELS, ExportItem, list_export_formats
from corpus.music.annotations import TimeLabels
from corpus.music.score import Score
from corpus.store import Session, Store
from corpus.store.reports.exports import (
    ListedScore,
    apply_spelling_corrections,
    list_scores,
    list_synthetic_ids,
)
from corpus.store.tables.alignments import load_alignment
from corpus.store.tables.catalogue import (
    StoredPerformance,
    build_not_found_error,
    find_performance,
    find_piece,
    list_performances,
    list_pieces,
)
from corpus.store.tables.labels import load_time_labels
from corpus.store.tables.notes import load_recording, load_score
from corpus.store.tables.sets import find_set, list_set_names
from corpus.store.tables.sources import StoredFile, list_files, load_files
from corpus.workflows.export.write import ExportJob, ExportResult, UniquePaths, needs_alignment

ORIGINALS = "originals"
_NOTES_PER_JOB = 30_000
_JOBS_PER_SESSION, _FILES_PER_SESSION = 8, 100


@dataclass(frozen=True)
class ExportSelection:
    """The performances and scores to export."""

    performances: list[StoredPerformance]
    score_ids: list[int]
    whole_datasets: list[str]


def select_items(session: Session, name: str | None) -> ExportSelection:
    """Return the set, else the performance, else the piece `name`. None selects the whole store."""
    sets = list_set_names(session)
    if name is None:
        scores = [piece.score_id for piece in list_pieces(session)]
        return _build_selection(list_performances(session), scores, sets)
    if name.strip().rstrip("/").lower() in map(str.lower, sets):
        selected = find_set(session, name)
        return _build_selection(selected.performances, [*selected.score_ids], [selected.name])
    performances = list_performances(session)
    suffix = f"/{name.strip().lower()}"
    if any(f"/{row.performance.lower()}".endswith(suffix) for row in performances):
        return _build_selection([find_performance(session, name)], [], [])
    if not any(f"/{row.name.lower()}".endswith(suffix) for row in list_pieces(session)):
        names = [*sets, *(row.performance for row in performances)]
        raise build_not_found_error("set, performance or piece", name, names)
    piece = find_piece(session, name)
    rows = [row for row in performances if row.piece_id == piece.piece_id]
    return _build_selection(rows, [piece.score_id], [])


def _build_selection(
    performances: list[StoredPerformance], score_ids: list[int | None], datasets: list[str]
) -> ExportSelection:
    scores = sorted(filter(None, {*score_ids, *(row.score_id for row in performances)}))
    if not (performances or scores):
        raise NotFoundError("There is nothing to export: that holds no performance or score.")
    return ExportSelection(performances, scores, datasets)


type _Batch = tuple[ListedScore | None, str, bool, list[StoredPerformance]]


class ExportPlanner:
    """Names the files of a selection, and loads its content in batches."""

    def __init__(
        self, session: Session, selection: ExportSelection, format_names: list[str]
    ) -> None:
        self._format_names, self._paths = format_names, UniquePaths()
        formats = [list_export_formats()[name] for name in format_names]
        self._roles = {file_format.role for file_format in formats}
        self.needs_alignments = any(map(needs_alignment, formats))
        self._scores = list_scores(session, selection.score_ids)
        self._synthetic_ids = list_synthetic_ids(session)
        self._musicxml_files = {
            (file.dataset, file.piece): file
            for file in list_files(session)
            if file.role == SCORE and file.path.lower().endswith(".musicxml")
        }
        self._by_score: defaultdict[int | None, list[StoredPerformance]] = defaultdict(list)
        for row in selection.performances:
            self._by_score[row.score_id].append(row)
        datasets = {row.dataset for row in selection.performances}
        self._has_many_datasets = len(datasets | {score.dataset for score in self._scores}) > 1

    def iter_jobs(self, store: Store, revision: int) -> Iterator[ExportJob]:
        """Yield the jobs. The store is opened for a few at a time, always at `revision`."""
        batches = (batch for score in [*self._scores, None] for batch in self._iter_batches(score))
        for group in batched(batches, _JOBS_PER_SESSION, strict=False):
            with store.read(revision) as session:
                jobs = [self._load_job(session, batch) for batch in group]
            yield from jobs

    def _iter_batches(self, score: ListedScore | None) -> Iterator[_Batch]:
        """Yield the score, its stem, whether the batch writes it, and some of its performances."""
        performances = self._by_score[score.score_id if score else None]
        batches: list[list[StoredPerformance]] = [[]]
        for row in performances:
            if sum(other.note_count for other in batches[-1]) > _NOTES_PER_JOB:
                batches.append([])
            batches[-1].append(row)
        stem, has_file = "", False
        if score:
            directory = f"{score.dataset}/{score.piece}/"
            is_nested = performances and all(
                p.performance.startswith(directory) for p in performances
            )
            stem = self._qualify(score.dataset, score.piece + ("/xml_score" if is_nested else ""))
            # A match file holds the whole of a score that was rebuilt from one.
            has_file = SCORE in self._roles and not (score.ids_have_pass and MATCH in self._roles)
            stem = self._paths.allocate_stem(stem, ".musicxml") if has_file else stem
        for index, batch in enumerate(batches):
            if score or batch:
                yield score, stem, has_file and index == 0, batch

    def _qualify(self, dataset: str, name: str) -> str:
        return f"{dataset}/{name}" if self._has_many_datasets else name

    def _load_job(self, session: Session, batch: _Batch) -> ExportJob:
        listed, stem, writes_score, performances = batch
        header, score, original = {"scoreFileName": ""}, None, None
        if listed:
            stated = {"piece": listed.title, "composer": listed.composer}
            header = {"scoreFileName": PurePosixPath(f"{stem}.musicxml").name}
            header |= {key: value for key, value in stated.items() if value}
        if listed and (writes_score or self.needs_alignments):
            ingested = load_score(session, listed.score_id)
            score = apply_spelling_corrections(session, listed.score_id, ingested)
            file = self._musicxml_files.get((listed.dataset, listed.piece))
            if writes_score and file and listed.is_piece_score and score is ingested:
                original = next(load_files(session, [file]))[1]
        items = [self._load_item(session, row, score, header) for row in performances]
        return ExportJob(self._format_names, items, score if writes_score else None, stem, original)

    def _load_item(
        self, session: Session, row: StoredPerformance, score: Score | None, header: dict[str, str]
    ) -> ExportItem:
        name = row.performance.removeprefix(f"{row.dataset}/")
        stem = self._paths.allocate_stem(self._qualify(row.dataset, name))
        info = header | {
            "performer": row.performer or "",
            "midiFileName": f"{PurePosixPath(stem).name}.mid",
            "synthetic": "true" * (row.performance_id in self._synthetic_ids),
        }
        alignment, labels = None, TimeLabels.from_arrays()
        if row.alignment_id and score and self.needs_alignments:
            alignment = load_alignment(session, row.alignment_id)
        if TIME_LABELS in self._roles:
            labels = load_time_labels(session, row.performance_id)
        performance = load_recording(session, row.recording_id)
        return ExportItem(stem, performance, score, alignment, labels, info)


def list_originals(session: Session, selection: ExportSelection) -> dict[StoredFile, str]:
    """Return each file once, with its path in the export."""
    performances = {row.performance for row in selection.performances}
    pieces = {(score.dataset, score.piece) for score in list_scores(session, selection.score_ids)}
    files = {
        (file.dataset, file.path, file.checksum): file
        for file in list_files(session)
        if file.performance in performances
        or (not file.performance and (file.dataset, file.piece) in pieces)
        or file.dataset in selection.whole_datasets
    }
    has_many_datasets = len({file.dataset for file in files.values()}) > 1
    unique_paths, paths = UniquePaths(), {}
    for file in files.values():
        path = f"{file.dataset}/{file.path}" if has_many_datasets else file.path
        suffix = PurePosixPath(path).suffix
        suffix = suffix if suffix[1:].isalnum() else ""
        paths[file] = unique_paths.allocate_stem(path.removesuffix(suffix), suffix) + suffix
    return paths


def read_originals(store: Store, paths: dict[StoredFile, str]) -> Iterator[ExportResult]:
    """Yield the stored bytes of the files in `paths`, in batches."""
    for batch in batched(paths, _FILES_PER_SESSION, strict=False):
        with store.read() as session:
            files = [(ORIGINALS, paths[file], data) for file, data in load_files(session, batch)]
        yield ExportResult(len(files), files)
