"""Metadata, one value at a time or from a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from corpus.errors import CorpusError, FormatError, NotFoundError
from corpus.formats.common.delimited import Row, normalize_column_name
from corpus.formats.manifest import Manifest, read_manifest
from corpus.runtime.files import read_input
from corpus.store import Session, Store
from corpus.store.history.log import EditScope
from corpus.store.tables.catalogue import StoredPerformance, list_performances
from corpus.store.tables.metadata import (
    CATALOGUE_FIELDS,
    MetadataEntry,
    list_metadata,
    normalize_metadata_value,
    save_metadata,
)
from corpus.workflows.curation.editing import (
    EditResult,
    check_not_stale,
    open_edit,
    summarize_names,
)
from corpus.workflows.curation.lookup import NameIndex

_NAME_KEYS = ("dataset", "piece", "performance")
_MAX_SUGGESTIONS = 20


@dataclass(frozen=True)
class ManifestReport:
    """The result of `import_manifest`."""

    result: EditResult
    row_count: int  # The rows that were imported.
    errors: list[str]  # One for each row that matches no item, or several.


def set_metadata(
    store: Store,
    subject: str,
    name: str,
    values: Mapping[str, object],
    *,
    seen_revision: int | None = None,
) -> EditResult:
    """Set metadata of a piece, performer or performance. None or "" clears a value."""
    with open_edit(store) as revision:
        names = NameIndex(revision)
        subject_id = names.find(subject, name)
        name = names.full_names[subject, subject_id]
        subject_ids: dict[str, Any] = {"piece_id": None, f"{subject}_id": subject_id}
        check_not_stale(revision, EditScope(name, **subject_ids), seen_revision)
        keys = [normalize_metadata_key(subject, key) for key in values]
        entries = [
            MetadataEntry(subject, subject_id, key, None if value is None else str(value))
            for key, value in zip(keys, values.values(), strict=True)
        ]
        save_metadata(revision, entries, origin="person")
        revision.message = f"Set {summarize_names(keys, 'values')} of {name}"
        return EditResult.from_revision(revision)


def show_metadata(store: Store, name: str | None = None) -> pa.Table:
    """Return all metadata, or that of the items that `name` matches."""
    with store.read() as session:
        names = NameIndex(session)
        subjects = [
            (kind, item_id)
            for kind in CATALOGUE_FIELDS
            for item_id in names.find_all(kind, name or "")
        ]
        if name and not subjects:
            raise NotFoundError(f"There is no piece, performer or performance {name!r}.")
        return list_metadata(session, subjects)


def import_manifest(store: Store, path: Path, *, dataset: str | None = None) -> ManifestReport:
    """Store a manifest's cells as imported metadata. An empty cell changes nothing."""
    try:
        manifest = read_manifest(read_input(path))
        with open_edit(store) as revision:
            entries, row_count, errors = _read_entries(revision, manifest, dataset)
            save_metadata(revision, entries, origin="imported")
            revision.message = f"Import metadata from {path.name}"
            messages = [error.format_with_path(path) for error in errors]
            return ManifestReport(EditResult.from_revision(revision), row_count, messages)
    except FormatError as error:
        raise CorpusError(error.format_with_path(path)) from error


def normalize_metadata_key(subject: str, key: str) -> str:
    """Return `key` in standard form. Raise CorpusError if `subject` can't have it."""
    key = normalize_column_name(key)
    if not key or key in (*_NAME_KEYS, subject):
        raise CorpusError(f"{key!r} can't be set: names come from the files, and stay.")
    for owner, fields in CATALOGUE_FIELDS.items():
        if key in fields and owner != subject:
            raise CorpusError(f"{key} belongs to a {owner}, and not to a {subject}.")
    return key


def _read_entries(
    session: Session, manifest: Manifest, dataset: str | None
) -> tuple[list[MetadataEntry], int, list[FormatError]]:
    names, subject = NameIndex(session, dataset), manifest.subject
    performances = {row.performance_id: row for row in list_performances(session)}
    values: dict[tuple[str, int, str], tuple[str | None, int]] = {}
    errors: list[FormatError] = []
    for row in manifest.table:
        name = row.get_text(manifest.name_column)
        ids = _find_row_subjects(names, subject, name, row, performances)
        if len(ids) != 1:
            errors.append(_build_row_error(names, subject, name, ids, row, len(errors)))
            continue
        for key, text in manifest.iter_metadata(row):
            owner, owner_id = subject, ids[0]
            if subject == "performance" and key in CATALOGUE_FIELDS["piece"]:
                piece_id = performances[owner_id].piece_id
                owner, owner_id = ("piece", piece_id) if piece_id else (owner, owner_id)
            try:
                value = normalize_metadata_value(owner, key, text)
            except CorpusError as error:
                raise FormatError(str(error), row.line) from error
            previous, line = values.setdefault((owner, owner_id, key), (value, row.line))
            if previous != value:
                raise FormatError(
                    f"the {key} of {names.full_names[owner, owner_id]} is {value!r} here, but "
                    f"{previous!r} on line {line}. Make them agree.",
                    row.line,
                )
    entries = [MetadataEntry(*entry_key, value) for entry_key, (value, _) in values.items()]
    return entries, len(manifest.table.rows) - len(errors), errors


def _find_row_subjects(
    names: NameIndex, subject: str, name: str, row: Row, performances: dict[int, StoredPerformance]
) -> list[int]:
    """Return what a row may be about. Its dataset and piece columns narrow that down."""
    ids = names.find_all(subject, name)
    if dataset := row.get_text("dataset").casefold():
        ids = [
            item_id
            for item_id in ids
            if names.full_names[subject, item_id].casefold().startswith(f"{dataset}/")
        ]
    if subject == "performance" and len(ids) > 1 and row.get_text("piece"):
        pieces = names.find_all("piece", row.get_text("piece"))
        ids = [item_id for item_id in ids if performances[item_id].piece_id in pieces] or ids
    return ids


def _build_row_error(
    names: NameIndex, subject: str, name: str, ids: list[int], row: Row, count: int
) -> FormatError:
    if not name:
        return FormatError(f"the row names no {subject}.", row.line)
    if count < _MAX_SUGGESTIONS:  # The search for similar names is slow.
        try:
            names.find(subject, name)
        except NotFoundError as error:
            return FormatError(str(error), row.line)
    where = f" in {row.get_text('dataset')}" if row.get_text("dataset") else ""
    return FormatError(f"{name!r} names {len(ids)} {subject}s{where}.", row.line)
