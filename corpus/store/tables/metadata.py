"""Metadata of pieces, performers and performances."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from corpus.errors import CorpusError
from corpus.store import Revision, Session
from corpus.store.engine.arrow import build_table
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.catalogue import get_or_add_performer

# The keys that are also columns of the catalogue, and whether each may be empty.
CATALOGUE_FIELDS = {
    "piece": {"work": False, "composer": True, "title": True},
    "performance": {"performer": True, "instrument": False, "is_synthetic": False},
    "performer": {},
}
_BOOLEAN_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class MetadataEntry(NamedTuple):
    """One key and value of a piece, performer or performance."""

    subject: str
    subject_id: int
    key: str
    value: str | None


def load_metadata(session: Session, origin: str) -> dict[tuple[str, int, str], str | None]:
    """Return the values of one `origin`, by subject, subject id and key."""
    rows = session.fetch_rows(
        "SELECT subject, subject_id, key, value FROM stored_metadata"
        " WHERE origin = ? AND is_current(valid_from, valid_to)",
        [origin],
    )
    return {row[:3]: row[3] for row in rows}


def normalize_metadata_value(subject: str, key: str, value: str | None) -> str | None:
    """Return `value` as it is stored. Raise CorpusError if it is invalid for `key`."""
    value = (value or "").strip() or None
    if value is None and not CATALOGUE_FIELDS[subject].get(key, True):
        raise CorpusError(f"A {subject}'s {key} can't be empty.")
    if value and key == "is_synthetic":
        if value.lower() not in _BOOLEAN_WORDS:
            raise CorpusError(f"is_synthetic is {value!r}, but must be true or false.")
        return str(_BOOLEAN_WORDS[value.lower()]).lower()
    return value


def save_metadata(revision: Revision, entries: Iterable[MetadataEntry], *, origin: str) -> None:
    """Store `entries`, replacing those with the same key and `origin`."""
    previous = load_metadata(revision, origin)
    values = {
        entry[:3]: normalize_metadata_value(entry.subject, entry.key, entry.value)
        for entry in entries
    }
    changed = [
        MetadataEntry(*target, value)
        for target, value in values.items()
        if previous.get(target, "") != value
    ]
    if changed:
        rows = build_table([entry._asdict() for entry in changed])
        revision.connection.register("changed_facts", rows)
        is_replaced = (
            "(subject, subject_id, key) IN (SELECT (subject, subject_id, key) FROM changed_facts)"
        )
        revision.close("stored_metadata", is_replaced, origin=origin)
        revision.connection.unregister("changed_facts")
        revision.add("stored_metadata", rows, origin=origin)
    if any(key in CATALOGUE_FIELDS[subject] for subject, _, key in values):
        update_catalogue(revision)


def update_catalogue(revision: Revision) -> None:
    """Copy the effective metadata values to the catalogue's columns."""
    values = load_metadata(revision, "imported") | load_metadata(revision, "person")
    for subject in ("piece", "performance"):
        fields: dict[int, dict[str, Any]] = {}
        for (owner, subject_id, key), value in values.items():
            if owner == subject and key in CATALOGUE_FIELDS[subject]:
                fields.setdefault(subject_id, {})[key] = value
        if fields:
            _set_fields(revision, subject, fields)


def list_subjects(session: Session) -> list[tuple[str, int, str]]:
    """Return the kind, id and full name of each item that can have metadata."""
    return session.fetch_rows(
        "SELECT 'piece', piece_id, dataset || '/' || piece FROM pieces"
        " UNION SELECT 'performance', performance_id, performance FROM performances"
        " UNION SELECT 'performer', performer_id, dataset || '/' || performer FROM performances"
        " WHERE performer IS NOT NULL ORDER BY ALL"
    )


def list_metadata(session: Session, subjects: list[tuple[str, int]]) -> pa.Table:
    """Return the effective entries of the `subjects`, or all if that list is empty."""
    condition = " OR ".join(
        f"subject = ? AND subject_id = {int(subject_id)}" for _, subject_id in subjects
    )
    return session.fetch_table(
        f"SELECT subject, name, key, value, origin FROM metadata WHERE {condition or 'true'}"
        " ORDER BY ALL",
        [subject for subject, _ in subjects],
    )


def _set_fields(revision: Revision, subject: str, fields: Mapping[int, Mapping[str, Any]]) -> None:
    table, id_column = f"stored_{subject}s", f"{subject}_id"
    changed = []
    for row in revision.fetch_records(
        f"SELECT * EXCLUDE (valid_from, valid_to) FROM {table}"
        f" WHERE valid_to IS NULL AND {build_id_predicate(id_column, list(fields))}"
    ):
        new = row | dict(fields[row[id_column]])
        if "performer" in new:
            new["performer_id"] = get_or_add_performer(
                revision, row["dataset"], new.pop("performer")
            )
        if isinstance(new.get("is_synthetic"), str):
            new["is_synthetic"] = _BOOLEAN_WORDS[new["is_synthetic"]]
        if new != row:
            changed.append(new)
    revision.close(table, build_id_predicate(id_column, [row[id_column] for row in changed]))
    revision.add(table, build_table(changed))
