"""Revisions and tags, and which revisions concern a performance or a piece."""

from dataclasses import dataclass
from typing import Any

lazy import pyarrow as pa

from corpus.store import Revision, Session
from corpus.store.engine.sql_text import build_id_predicate, quote_literal


@dataclass(frozen=True)
class EditScope:
    """The items that an edit concerns: a piece, a performance, a performer or a collection."""

    name: str
    piece_id: int | None
    performance_id: int | None = None
    performer_id: int | None = None
    collection: str | None = None


def find_score_scope(session: Session, score_id: int) -> EditScope:
    """Return the scope of the piece that has, or had, this score."""
    query = (
        "SELECT arg_max(piece, valid_from), any_value(piece_id) FROM stored_pieces"
        " WHERE piece_id = (SELECT piece_id FROM stored_scores WHERE score_id = ?)"
    )
    return EditScope(*session.fetch_rows(query, [score_id])[0])


def list_scope_revisions(session: Session, scope: EditScope, after: int = 0) -> list[int]:
    """Return, oldest first, the revisions that changed something in the scope."""
    piece, performance = f"= {scope.piece_id or 0}", f"= {scope.performance_id or 0}"
    conditions = {
        "stored_pieces": f"piece_id {piece}",
        "stored_score_labels": "score_id IN"
        f" (SELECT score_id FROM stored_scores WHERE piece_id {piece})",
        "stored_performances": f"performance_id {performance}",
        "stored_alignments": f"performance_id {performance}",
        "stored_time_labels": f"performance_id {performance}",
        "stored_matches": "alignment_id IN"
        f" (SELECT alignment_id FROM stored_alignments WHERE performance_id {performance})",
        "stored_metadata": f"subject = 'piece' AND subject_id {piece}"
        f" OR subject = 'performance' AND subject_id {performance}"
        f" OR subject = 'performer' AND subject_id = {scope.performer_id or 0}",
    }
    if scope.collection is not None:
        tables = ("stored_collections", "stored_collection_members")
        conditions = dict.fromkeys(tables, f"collection = {quote_literal(scope.collection)}")
    spans = " UNION ".join(
        f"SELECT valid_from, valid_to FROM {table} WHERE {condition}"
        for table, condition in conditions.items()
    )
    ends = {end for span in session.fetch_rows(spans) for end in span}
    return sorted(end for end in ends if end is not None and end > after)


def is_bulk_revision(session: Session, number: int, scope: EditScope) -> bool:
    """Return whether a revision changed files, analyses or performances outside `scope`."""
    is_changed = f"{number} IN (valid_from, valid_to)"
    is_other = f"performance_id <> {scope.performance_id or 0}"
    return session.has_rows(
        f"SELECT 1 FROM stored_source_files WHERE {is_changed}"
        f" UNION ALL SELECT 1 FROM stored_analyses WHERE {is_changed}"
        f" UNION ALL SELECT 1 FROM stored_performances WHERE {is_changed} AND {is_other}"
        f" UNION ALL SELECT 1 FROM stored_alignments WHERE {is_changed} AND {is_other}"
    )


def describe_revision(session: Session, number: int) -> str:
    """Return a revision's number, message and author, for an error message."""
    query = "SELECT message, author FROM stored_revisions WHERE revision = ?"
    ((message, author),) = session.fetch_rows(query, [number])
    return f"revision {number} ({message}, by {author})"


def get_revision_message(session: Session, number: int) -> str:
    """Return the message of revision `number`."""
    return str(
        session.fetch_value("SELECT message FROM stored_revisions WHERE revision = ?", [number])
    )


def list_undo_links(session: Session) -> list[tuple[int, int | None]]:
    """Return each revision, oldest first, with the one that it undid."""
    return session.fetch_rows("SELECT revision, undoes FROM stored_revisions ORDER BY revision")


def list_revisions(
    session: Session, numbers: list[int] | None, undone: list[int], limit: int | None
) -> list[dict[str, Any]]:
    """Return rows of `revisions` with `is_undone`, newest first: all, or those of `numbers`."""
    condition = "true" if numbers is None else build_id_predicate("revision", numbers)
    return session.fetch_records(
        f"SELECT *, {build_id_predicate('revision', undone)} AS is_undone FROM revisions"
        f" WHERE {condition} ORDER BY revision DESC LIMIT {'NULL' if limit is None else int(limit)}"
    )


def list_tags(session: Session) -> pa.Table:
    """Return the tags with their revisions, newest first."""
    return session.fetch_table(
        "SELECT tag, revision, created_utc, message FROM stored_tags"
        " JOIN stored_revisions USING (revision) ORDER BY revision DESC, tag"
    )


def find_tagged_revision(session: Session, tag: str) -> int | None:
    """Return the revision that `tag` names, or None."""
    number: int | None = session.fetch_value(
        "SELECT revision FROM stored_tags WHERE tag = ?", [tag]
    )
    return number


def write_tag(revision: Revision, tag: str, number: int | None) -> None:
    """Add a tag, or delete it if `number` is None. This adds no revision."""
    if number is None:
        revision.connection.execute("DELETE FROM stored_tags WHERE tag = ?", [tag])
    else:
        revision.connection.execute("INSERT INTO stored_tags VALUES (?, ?)", [tag, number])
    revision.connection.commit()
    revision.connection.begin()
