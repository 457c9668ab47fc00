"""Exporting corrections, applying another store's, and managing conflicts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
lazy import pyarrow as pa

from corpus.errors import CorpusError, FormatError, NotFoundError
from corpus.formats.corrections import (
    LINK,
    SCORE_LABEL,
    TIME_LABEL,
    Correction,
    read_corrections,
    write_corrections,
)
from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Links
from corpus.music.columns import NO_INDEX
from corpus.music.pitch import normalize_spelling
from corpus.music.score import Score
from corpus.music.versioning.relink import relink
from corpus.runtime.files import OutputPolicy, read_input
from corpus.store import Revision, Store
from corpus.store.history import corrections as conflicts
from corpus.store.history.corrections import list_corrections
from corpus.store.tables.alignments import AlignedNotes, load_aligned_notes, save_links
from corpus.store.tables.catalogue import find_performance, find_score
from corpus.store.tables.labels import (
    Label,
    LabelKey,
    LabelMap,
    LabelOwner,
    load_labels_by_origin,
    set_person_labels,
)
from corpus.store.tables.metadata import (
    MetadataEntry,
    load_metadata,
    normalize_metadata_value,
    save_metadata,
)
from corpus.store.tables.notes import load_score
from corpus.store.tables.sets import find_set
from corpus.workflows.curation.contexts import (
    ONSET_TOLERANCE_SEC,
    add_context,
    convert_conflict,
    move_to_recording,
    move_to_score,
)
from corpus.workflows.curation.editing import EditResult, open_edit
from corpus.workflows.curation.labels import (
    LABEL_TOLERANCE_SEC,
    NOTE_KINDS,
    find_time_key,
    normalize_label,
)
from corpus.workflows.curation.lookup import (
    NameIndex,
    describe_link,
    find_bar,
    find_score_note,
    find_tick,
    find_written_note,
)
from corpus.workflows.curation.matches import LINK_COLUMNS, LinkRow, list_link_rows
from corpus.workflows.curation.metadata import normalize_metadata_key
from corpus.workflows.curation.reconcile import VersionCache

APPLIED, PRESENT, CONFLICT, UNPLACED = "applied", "already there", "conflict", "does not fit"


@dataclass(frozen=True)
class CorrectionOutcome:
    """The status of one row of a corrections file."""

    line: int
    status: str
    name: str
    correction: str
    detail: str | None  # The store's own decision, or why the row doesn't fit.


@dataclass(frozen=True)
class ApplyReport:
    """The result of `apply_corrections`."""

    result: EditResult
    outcomes: list[CorrectionOutcome]  # One for each row of the file.

    @property
    def skipped(self) -> list[CorrectionOutcome]:
        return [outcome for outcome in self.outcomes if outcome.status in (CONFLICT, UNPLACED)]


def export_corrections(
    store: Store,
    path: Path,
    *,
    on: str | None = None,
    as_of: int | str | None = None,
    overwrite: bool = False,
) -> int:
    """Write the corrections and conflicts, of the set `on` or of all. Return the row count."""
    with store.read(as_of) as session:
        performance_set = None if on is None else find_set(session, on)
        cache = VersionCache(session)
        rows = list_corrections(session, performance_set) + [
            convert_conflict(cache, name, conflict)
            for name, conflict in conflicts.load_named_conflicts(session, performance_set)
        ]
        corrections = [add_context(session, cache, row, source) for row, source in rows]
    with (
        OutputPolicy(overwrite, store).open_path(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as out,
    ):
        write_corrections(corrections, out)
    return len(corrections)


def apply_corrections(
    store: Store,
    path: Path,
    *,
    dataset: str | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
) -> ApplyReport:
    """Apply a file as one revision, and return the outcome of each row.

    The store's corrections take precedence, unless `overwrite`. Rows that were exported as
    conflicts come last and never overwrite. `dataset` is this store's name for the file's dataset.
    """
    try:
        corrections = read_corrections(read_input(path))
    except FormatError as error:
        raise CorpusError(error.format_with_path(path)) from error
    groups: defaultdict[tuple[str | None, ...], list[Correction]] = defaultdict(list)
    for row in sorted(corrections, key=lambda row: row.conflict is not None):
        name = f"{dataset}/{row.name.split('/', 1)[-1]}" if dataset else row.name
        groups[row.type, name, row.conflict].append(replace(row, name=name))
    with open_edit(store) as revision:
        applier = CorrectionApplier(revision, overwrite)
        for rows in groups.values():
            applier.apply(rows)
        outcomes = sorted(applier.outcomes, key=lambda outcome: outcome.line)
        count = sum(outcome.status == APPLIED for outcome in outcomes)
        revision.message = f"Apply {count} correction(s) from {path.name}"
        revision.has_changes &= not dry_run
        return ApplyReport(EditResult.from_revision(revision), outcomes)


def list_conflicts(
    store: Store, *, on: str | None = None, as_of: int | str | None = None
) -> pa.Table:
    """Return the rows `conflict_id, name, type, correction, reason, revision`: all, or a set's."""
    with store.read(as_of) as session:
        return conflicts.list_conflicts(session, None if on is None else find_set(session, on))


def discard_conflicts(store: Store, conflict_ids: Sequence[int]) -> EditResult:
    """Close the conflicts `conflict_ids`, in one revision."""
    with open_edit(store) as revision:
        existing_ids = conflicts.list_conflicts(revision)["conflict_id"].to_pylist()
        if unknown := sorted(set(conflict_ids) - set(existing_ids)):
            raise NotFoundError(f"There is no correction conflict with conflict_id {unknown[0]}.")
        count = conflicts.close_conflicts(revision, conflict_ids)
        revision.message = f"Discard {count} conflicting correction(s)"
        return EditResult.from_revision(revision)


class CorrectionApplier:
    """Places a file's rows on this store's notes, and collects their `outcomes`."""

    def __init__(self, revision: Revision, overwrite: bool) -> None:
        self._revision, self._overwrite = revision, overwrite
        self._names = NameIndex(revision)
        self._cache = VersionCache(revision)
        self.outcomes: list[CorrectionOutcome] = []

    @cached_property
    def _stored_conflicts(self) -> set[Correction]:
        named_conflicts = conflicts.load_named_conflicts(self._revision, None)
        return {convert_conflict(self._cache, *pair)[0] for pair in named_conflicts}

    def apply(self, rows: list[Correction]) -> None:
        """Apply rows of one type and one name."""
        if rows[0].conflict:
            for row in filter(self._stored_conflicts.__contains__, rows):
                self._record_outcome(row, PRESENT, None)
            if not (rows := [row for row in rows if row not in self._stored_conflicts]):
                return
        handlers = {
            LINK: self._apply_links,
            SCORE_LABEL: self._apply_score_labels,
            TIME_LABEL: self._apply_time_labels,
        }
        try:
            handlers.get(rows[0].type, self._apply_metadata)(rows)
        except CorpusError as error:  # The name itself is unknown here.
            for row in rows:
                self._record_outcome(row, UNPLACED, str(error))

    def _apply_links(self, rows: list[Correction]) -> None:
        performance = find_performance(self._revision, rows[0].name)
        if performance.alignment_id is None:
            raise CorpusError("It is not aligned here.")
        stored = load_aligned_notes(self._revision, performance.alignment_id)
        existing = stored.alignment.links.take(stored.alignment.links.is_corrected)
        existing_rows = list_link_rows(existing)
        index_by_note = {
            key: index for index, link in enumerate(existing_rows) for key in _list_note_keys(link)
        }
        links_by_note: dict[object, LinkRow] = {}

        def fit(row: Correction) -> LinkRow:
            row = move_to_recording(self._revision, self._cache, row, performance.recording_id)
            return _fit_link(stored, move_to_score(row, stored.score))

        for row, link in self._fit_rows(rows, fit):
            keys = _list_note_keys(link)
            if any(links_by_note.get(key, link) != link for key in keys):
                detail = "An earlier line decides otherwise on one of its notes."
                self._record_outcome(row, UNPLACED, detail)
                continue
            indices = sorted({index_by_note[key] for key in keys if key in index_by_note})
            texts = [describe_link(existing, i, stored.score, stored.played) for i in indices]
            is_same = link in (existing_rows[index] for index in indices)
            if self._should_apply(row, is_same, "; ".join(texts) or None):
                links_by_note |= dict.fromkeys(keys, link)
        corrected = Links.from_rows(LINK_COLUMNS, dict.fromkeys(links_by_note.values()))
        links = relink(stored.alignment.links, corrected, stored.score.notes)
        save_links(self._revision, stored, links)

    def _apply_score_labels(self, rows: list[Correction]) -> None:
        score_id = find_score(self._revision, rows[0].name).score_id or 0
        score = load_score(self._revision, score_id)
        self._apply_labels(rows, LabelOwner.for_score(score_id), partial(_fit_score_label, score))

    def _apply_time_labels(self, rows: list[Correction]) -> None:
        revision = self._revision
        performance = find_performance(revision, rows[0].name)
        owner = LabelOwner.for_performance(performance.performance_id)
        existing = load_labels_by_origin(revision, owner, "person")
        imported = load_labels_by_origin(revision, owner, "imported")
        keys = [*existing, *imported, *load_labels_by_origin(revision, owner, "computed")]
        hidden: set[LabelKey] = set()

        def fit(row: Correction) -> tuple[LabelKey, Label]:
            row = move_to_recording(revision, self._cache, row, performance.recording_id)
            start = _get_start(row)
            key = find_time_key(keys, row.kind, start)
            if key not in keys:  # This store's label file may have slightly other times.
                tolerance_sec = LABEL_TOLERANCE_SEC if row.removed else ONSET_TOLERANCE_SEC
                candidates = [p for p in imported if p.kind == row.kind and p not in hidden]
                candidates = [p for p in candidates if abs(p.start - start) <= tolerance_sec]
                key = min(candidates, key=lambda p: abs(p.start - start), default=key)
            if row.removed:
                hidden.add(key)
                return key, Label(None, None)
            label = Label(key.start if row.end == start else row.end, row.text, row.value)
            return key, normalize_label(row.kind, label, key.start)

        self._apply_labels(sorted(rows, key=lambda row: not row.removed), owner, fit)

    def _apply_labels(
        self,
        rows: list[Correction],
        owner: LabelOwner,
        fit: Callable[[Correction], tuple[LabelKey, Label]],
    ) -> None:
        existing = load_labels_by_origin(self._revision, owner, "person")
        rows_by_key: defaultdict[LabelKey, list[tuple[Correction, Label]]] = defaultdict(list)
        for row, (key, label) in self._fit_rows(rows, fit):
            rows_by_key[key].append((row, label))
        changes: LabelMap = {}
        for key, key_rows in rows_by_key.items():
            labels = [label for row, label in key_rows if not row.removed]
            is_same = key in existing and _round_ends(existing[key]) == _round_ends(labels)
            existing_text = None
            if key in existing:
                existing_text = (
                    ", ".join(label.label or key.kind for label in existing[key]) or "removed"
                )
            for row, _ in key_rows:
                if self._should_apply(row, is_same, existing_text):
                    changes[key] = labels
        set_person_labels(self._revision, owner, changes)

    def _apply_metadata(self, rows: list[Correction]) -> None:
        subject = rows[0].type
        subject_id = self._names.find(subject, rows[0].name)
        existing = load_metadata(self._revision, "person")

        def fit(row: Correction) -> MetadataEntry:
            key = normalize_metadata_key(subject, row.kind)
            value = normalize_metadata_value(subject, key, None if row.removed else row.text)
            return MetadataEntry(subject, subject_id, key, value)

        entries = []
        for row, entry in self._fit_rows(rows, fit):
            existing_text = (existing[entry[:3]] or "removed") if entry[:3] in existing else None
            if self._should_apply(row, existing.get(entry[:3], "") == entry.value, existing_text):
                entries.append(entry)
        save_metadata(self._revision, entries, origin="person")

    def _fit_rows[Fitted](
        self, rows: list[Correction], fit: Callable[[Correction], Fitted]
    ) -> Iterator[tuple[Correction, Fitted]]:
        for row in rows:
            try:
                yield row, fit(row)
            except CorpusError as error:
                self._record_outcome(row, UNPLACED, str(error))

    def _should_apply(self, row: Correction, is_same: bool, existing_text: str | None) -> bool:
        """Record the outcome of `row`, and return whether to apply it."""
        status, detail = PRESENT if is_same else APPLIED, None
        if existing_text is not None and not is_same:
            status = APPLIED if self._overwrite and not row.conflict else CONFLICT
            detail = f"This store had: {existing_text}"
        self._record_outcome(row, status, detail)
        return status == APPLIED

    def _record_outcome(self, row: Correction, status: str, detail: str | None) -> None:
        unit = "quarter {:g}" if row.type == SCORE_LABEL else "{:.3f} s"
        position = None if row.start is None else "at " + unit.format(row.start)
        parts = ("no" * row.removed, row.kind, row.text, row.note, position)
        text = " ".join(filter(None, parts))
        self.outcomes.append(CorrectionOutcome(row.line, status, row.name, text, detail))


def _list_note_keys(link: LinkRow) -> list[object]:
    """Return the score note and the played note that a row accounts for."""
    kind, written_index, pass_number, played_index = link
    note_keys: list[object] = [(written_index, pass_number)] * (kind in (MATCH, DELETION))
    return note_keys + [played_index] * (kind != DELETION)


def _fit_link(stored: AlignedNotes, row: Correction) -> LinkRow:
    if row.kind not in (MATCH, DELETION, INSERTION, ORNAMENT):
        raise CorpusError(f"{row.kind!r} is none of match, deletion, insertion and ornament.")
    note, index, played = (NO_INDEX, 0), NO_INDEX, stored.played
    if row.kind != INSERTION:
        note = find_score_note(stored.score, stored.alignment, row.note or "")
        _check_note(stored.score, note[0], row)
    if row.kind != DELETION:
        distance = np.where(
            played.pitch == row.played_pitch, abs(played.onset_sec - _get_start(row)), 1
        )
        if distance.min(initial=1) > ONSET_TOLERANCE_SEC:
            raise CorpusError(f"No note of pitch {row.played_pitch} was struck at {row.start} s.")
        index = int(distance.argmin())
    return row.kind, *note, index


def _fit_score_label(score: Score, row: Correction) -> tuple[LabelKey, Label]:
    row = move_to_score(row, score)
    start, index, text = find_tick(score, _get_start(row)), None, row.text or ""
    if row.note or row.kind in NOTE_KINDS:
        index = find_written_note(score, row.note or "")
        _check_note(score, index, row)
        if score.notes.onset_tick[index] != start:
            raise CorpusError(f"{row.note} doesn't start at quarter {row.start} in this score.")
    elif row.bar not in (None, bar := find_bar(score, start)):
        raise CorpusError(f"Quarter {row.start} lies in bar {bar} of this score, not {row.bar}.")
    if index is not None and row.kind in NOTE_KINDS:
        if row.kind == "melody":
            normalized = text.lower() if text.lower() in ("true", "false") else None
        else:
            normalized = normalize_spelling(int(score.notes.pitch[index]), text)
        if normalized is None or row.removed:
            raise CorpusError(f"{text!r} is no {row.kind} for {row.note}.")
        text = normalized
    label = Label(start if row.end is None else find_tick(score, row.end), text, row.value)
    label = label if row.removed else normalize_label(row.kind, label, start)
    return LabelKey(row.kind, start, index), label


def _check_note(score: Score, index: int, row: Correction) -> None:
    """Raise if this edition uses the row's note id for another note."""
    pitch, bar = score.notes.pitch[index], score.measures.bar[score.notes.measure_index[index]]
    if row.pitch not in (None, pitch) or row.bar not in (None, bar):
        raise CorpusError(f"In this score, {row.note} is another note: pitch {pitch} in bar {bar}.")


def _get_start(row: Correction) -> float:
    if row.start is None:
        raise CorpusError("The row has no start.")
    return row.start


def _round_ends(labels: list[Label]) -> set[Label]:
    return {label._replace(end=label.end and round(label.end, 4)) for label in labels}
