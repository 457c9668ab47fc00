"""Writing parse results to the store, as new items or as new versions of stored ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Literal

from corpus.errors import FormatError
from corpus.formats.common.delimited import Row, read_table
from corpus.formats.registry import SCORE
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.music.score import Score
from corpus.music.works import infer_composer, infer_work
from corpus.runtime.progress import Progress
from corpus.store import Revision, Store
from corpus.store.tables import items
from corpus.store.tables.alignments import add_alignment
from corpus.store.tables.catalogue import StoredPerformance, get_or_add_performer, list_performances
from corpus.store.tables.items import has_imported_alignment, has_imported_labels
from corpus.store.tables.labels import add_score_labels, add_time_labels
from corpus.store.tables.metadata import MetadataEntry, save_metadata
from corpus.store.tables.notes import add_recording, add_score
from corpus.store.tables.sources import (
    add_file,
    close_files,
    close_imported_labels,
    get_piece_ids,
    list_files,
)
from corpus.workflows.ingest.identify import read_job_file
from corpus.workflows.ingest.inputs import IngestReport, InputFile
from corpus.workflows.ingest.jobs import ParsedLabels, ParsedPerformance, ParseResult
from corpus.workflows.ingest.remap import remap_to_new_versions, update_beat_positions

# A larger ingest is cut into revisions, so that memory stays flat and an interruption loses little.
NOTES_PER_REVISION = 600_000
# Columns of ASAP's metadata.csv. Its paths are not stored as metadata: `source_files` has them.
_PIECE_COLUMNS = ("composer", "title")
_PATH_COLUMNS = (
    *("folder", "xml_score", "midi_score", "midi_performance", "match_file", "note_alignments"),
    *("performance_annotations", "midi_score_annotations", "parangonada_data_folder"),
)
_FLAG_COLUMN = "robust_note_alignment"


def write_results(
    store: Store,
    results: Iterable[ParseResult],
    file_count: int,
    report: IngestReport,
    progress: Progress,
    metadata: Sequence[InputFile] = (),
    *,
    is_reparse: bool = False,
) -> None:
    """Write `results` as they arrive, in one revision per NOTES_PER_REVISION notes.

    With `is_reparse`, alignments and labels that equal the stored ones are not written again.
    """
    batch: list[ParseResult] = []
    batch_notes = files_read = 0
    for parsed in results:
        if not store.exists() and parsed.has_changes:
            store.create()  # Now, while the workers are busy.
        report.refusals += [text for text in parsed.errors if text not in report.refusals]
        report.warnings += parsed.warnings
        if parsed.has_changes:
            batch.append(parsed)
            batch_notes += sum(len(p.performance.notes) for p in parsed.performances)
            batch_notes += len(parsed.score.notes) if parsed.score else 0
        files_read += parsed.file_count
        unchanged = sum(counts["unchanged"] for counts in report.counts.values())
        progress("Reading files", min(files_read + unchanged, file_count), file_count)
        if batch_notes >= NOTES_PER_REVISION:
            _write_batch(store, batch, (), report, is_reparse)
            batch, batch_notes = [], 0
    _write_batch(store, batch, metadata, report, is_reparse)


def _write_batch(
    store: Store,
    batch: list[ParseResult],
    metadata: Sequence[InputFile],
    report: IngestReport,
    is_reparse: bool,
) -> None:
    if not store.exists():
        for table in metadata:
            report.skip_file(table, "there are no performances yet. Ingest them with it.")
        return
    if not (batch or metadata):
        return
    datasets = ", ".join(dict.fromkeys(parsed.dataset for parsed in batch)) or "metadata"
    message = f"Parse the files of {datasets} again" if is_reparse else f"Ingest {datasets}"
    with store.write(message) as revision:
        writer = _ResultWriter(revision, report, is_reparse)
        for parsed in batch:
            if parsed.score_file or parsed.performances:
                writer.write_result(parsed)
        relabelled_ids = writer.write_labels(batch)
        if metadata:
            _write_metadata(revision, metadata, report)
        remap_to_new_versions(revision, report)
        for performance_id in relabelled_ids if is_reparse else []:
            update_beat_positions(revision, performance_id)
    if revision.has_changes:
        report.revisions.append(revision.number)


class _ResultWriter:
    def __init__(self, revision: Revision, report: IngestReport, is_reparse: bool) -> None:
        self._revision, self._report, self._is_reparse = revision, report, is_reparse
        self._stored = {row.performance: row for row in list_performances(revision)}

    def write_result(self, parsed: ParseResult) -> None:
        piece_id, score_id = self._write_piece(parsed)
        for new in parsed.performances:
            # A refused match file must not cost the stored matches.
            if not (new.has_rejected_alignment and new.name in self._stored):
                self._write_performance(new, parsed, piece_id, score_id)

    def write_labels(self, batch: Sequence[ParseResult]) -> list[int]:
        """Write the label files and their labels. Return the performances whose labels changed."""
        revision = self._revision
        if not any(parsed.score_labels or parsed.time_labels for parsed in batch):
            return []
        pieces = get_piece_ids(revision)
        performances = {row.performance: row.performance_id for row in list_performances(revision)}
        on_scores = [
            (parsed.dataset, *pieces[parsed.dataset, parsed.piece], parsed.score_labels)
            for parsed in batch
            if parsed.piece and parsed.score_labels
        ]
        on_times = [
            (parsed.dataset, performances[name], performances[name], labels)
            for parsed in batch
            for name, labels in parsed.time_labels.items()
            if name in performances
        ]
        self._replace_labels("score", on_scores, add_score_labels)
        return self._replace_labels("time", on_times, add_time_labels)

    def _replace_labels[Labels: (ScoreLabels, TimeLabels)](
        self,
        on: Literal["score", "time"],
        entries: list[tuple[str, int, int, ParsedLabels[Labels]]],
        add_labels: Callable[..., None],
    ) -> list[int]:
        """Each entry has a dataset, the ids of the files' and of the labels' owner, and labels.

        All replaced rows are closed before any is added, so that the new rows take one insert.
        """
        revision, id_column = self._revision, "piece_id" if on == "score" else "performance_id"
        changed = {
            owner_id: {
                source: labels
                for source, labels in new.by_source.items()
                if not (
                    self._is_reparse and has_imported_labels(revision, owner_id, source, labels)
                )
            }
            for _, _, owner_id, new in entries
        }
        close_files(revision, id_column, {item_id: new.new_files for _, item_id, _, new in entries})
        close_imported_labels(revision, on, changed)
        for dataset, item_id, owner_id, new in entries:
            for file in new.new_files:
                add_file(revision, dataset, file, **{id_column: item_id})
            for source, labels in changed[owner_id].items():
                add_labels(revision, owner_id, labels, origin="imported", source=source)
                self._report.count(dataset, labels=len(labels))
        return [owner_id for owner_id, by_source in changed.items() if by_source]

    def _write_piece(self, parsed: ParseResult) -> tuple[int | None, int | None]:
        """Return the ids of the piece and of the score from its score file."""
        revision, dataset, piece, score = self._revision, parsed.dataset, parsed.piece, parsed.score
        owner = next((new for new in parsed.performances if new.embedded_score), None)
        embedded = owner.embedded_score if owner else None
        source = owner.embedded_score_source if owner else ""
        if piece is None or (first := score or embedded) is None:
            return None, None
        piece_id, is_new = items.get_or_allocate_piece_id(revision, dataset, piece)
        score_id = add_score(revision, piece_id, score, parsed.score_source) if score else None
        if is_new:
            first_id = score_id or add_score(revision, piece_id, first, source)
            columns = _describe_piece(piece, first, parsed.performances) | {"piece": piece}
            items.add_piece(revision, piece_id, dataset=dataset, score_id=first_id, **columns)
        elif embedded and source != "match":  # A solo's notes are its score.
            columns = _describe_piece(piece, embedded, parsed.performances)
            embedded_id = add_score(revision, piece_id, embedded, source)
            items.update_piece(revision, piece_id, score_id=embedded_id, **columns)
        if score_id and parsed.score_file:
            if not is_new:
                items.update_piece(revision, piece_id, score_id=score_id)
                items.close_matching_files(revision, piece_id=piece_id, role=SCORE)
            add_file(revision, dataset, parsed.score_file, piece_id=piece_id)
            self._report.count(dataset, scores=1)
        return piece_id, score_id

    def _write_performance(
        self,
        new: ParsedPerformance,
        parsed: ParseResult,
        piece_id: int | None,
        score_id: int | None,
    ) -> None:
        revision, dataset, previous = self._revision, parsed.dataset, self._stored.get(new.name)
        recording_id = add_recording(revision, new.performance, new.medium)
        alignment, score = new.alignment, new.embedded_score or parsed.score
        if alignment and score and piece_id and (new.embedded_score or score_id is None):
            score_id = add_score(revision, piece_id, score, new.embedded_score_source)
        performer = (previous and previous.performer) or new.info.get("performer")
        columns = {
            "recording_id": recording_id,
            "piece_id": piece_id or (previous and previous.piece_id),
            "performer_id": get_or_add_performer(revision, dataset, performer),
        }
        if previous:
            performance_id = previous.performance_id
            items.update_performance(revision, performance_id, **columns)
            key = performance_id, score_id or 0, recording_id
            if self._is_reparse and alignment and has_imported_alignment(revision, *key, alignment):
                alignment = None
            elif alignment or recording_id != previous.recording_id:
                items.close_performance_alignments(revision, performance_id)
            for role in {file.role for file in new.files} | new.dropped_roles:
                items.close_matching_files(revision, performance_id=performance_id, role=role)
        else:
            performance_id = items.add_performance(
                revision,
                dataset=dataset,
                performance=new.name,
                instrument=new.instrument,
                is_synthetic=new.info.get("synthetic", "").lower() == "true",
                **columns,
            )
        for file in new.files:
            add_file(revision, dataset, file, performance_id=performance_id)
        if alignment and score and score_id:
            add_alignment(
                revision,
                alignment,
                score,
                new.performance.notes,
                performance_id=performance_id,
                score_id=score_id,
                recording_id=recording_id,
                origin="imported",
                quality=new.quality,
                timing=new.timing,
            )
        note_count, is_aligned = len(new.performance.notes), new.alignment is not None
        self._report.count(dataset, performances=1, aligned=is_aligned, played_notes=note_count)


def _describe_piece(
    piece: str, score: Score, performances: list[ParsedPerformance]
) -> dict[str, str | None]:
    info = performances[0].info if performances else {}
    composer = infer_composer(piece, score.composer, info.get("composer", ""))
    title = info.get("piece") or score.title or None
    work = info.get("work") or infer_work(piece, composer)
    return {"work": work, "composer": composer, "title": title}


def _write_metadata(revision: Revision, tables: Sequence[InputFile], report: IngestReport) -> None:
    """Store the rows of ASAP's metadata.csv as metadata of their pieces and performances."""
    stored = list_files(revision)
    performances = {row.performance: row for row in list_performances(revision)}
    by_name: defaultdict[str, dict[str, StoredPerformance]] = defaultdict(dict)
    for stored_file in stored:
        if stored_file.performance:
            path = PurePosixPath(stored_file.origin_path)
            by_name[path.stem][str(path.with_suffix(""))] = performances[stored_file.performance]
    for table in tables:
        try:
            file = read_job_file(table)
            rows = read_table(file.content, ["midi_performance"]).rows
            listed = [
                (row, performance)
                for row in rows
                if (performance := _find_listed_performance(row, table, by_name))
            ]
            entries = [entry for pair in listed for entry in _iter_metadata(*pair)]
        except FormatError as error:
            report.refusals.append(error.format_with_path(table.origin))
            continue
        if not listed:
            reason = "none of its performances is in the store. Ingest them with it, or before it."
            report.skip_file(table, reason)
            continue
        save_metadata(revision, entries, origin="imported")
        source, dataset = file.to_source_file(), listed[0][1].dataset
        is_stored = (dataset, source.content.checksum) in {(f.dataset, f.checksum) for f in stored}
        report.count(dataset, unchanged=is_stored)
        if not is_stored:
            items.close_matching_files(revision, dataset=dataset, origin_path=source.origin_path)
            add_file(revision, dataset, source)


def _find_listed_performance(
    row: Row, table: InputFile, by_name: dict[str, dict[str, StoredPerformance]]
) -> StoredPerformance | None:
    """Return the performance at the row's path from `table`, or the only one with that suffix."""
    path = PurePosixPath(row.get_text("midi_performance").replace("\\", "/"))
    by_origin, path_suffix = by_name.get(path.stem, {}), f"/{path.parent / path.stem}"
    candidates = [by_origin[origin] for origin in by_origin if origin.endswith(path_suffix)]
    only = candidates[0] if len(candidates) == 1 else None
    return by_origin.get(f"{table.origin.parent}{path_suffix}", only)


def _iter_metadata(row: Row, performance: StoredPerformance) -> Iterator[MetadataEntry]:
    for key, value in zip(row.table.columns, row.cells, strict=False):
        if not (key and value) or key in _PATH_COLUMNS:
            continue
        if key == _FLAG_COLUMN:
            is_word = value.lower() in ("true", "false")
            value = (value if is_word else str(row.parse_number(key) != 0)).lower()
        if key not in _PIECE_COLUMNS:
            yield MetadataEntry("performance", performance.performance_id, key, value)
        elif performance.piece_id is not None:
            yield MetadataEntry("piece", performance.piece_id, key, value)
