"""Queries on corrections: those in effect, and conflicts, which fit no current version."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple

lazy import pyarrow as pa

from corpus.formats.corrections import Correction
from corpus.store import Revision, Session
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.sets import PerformanceSet

_CONFLICT_TABLE = "stored_correction_conflicts"
_IS_PERSON_ROW = "origin = 'person' AND is_current(valid_from, valid_to)"


class CorrectionSource(NamedTuple):
    """The stored versions that a correction refers to."""

    score_id: int | None
    written_index: int | None
    recording_id: int | None


def list_corrections(
    session: Session, performance_set: PerformanceSet | None
) -> list[tuple[Correction, CorrectionSource]]:
    """Return the corrections in effect: all, or those that concern `performance_set`."""
    performances = performance_set.condition if performance_set else "true"
    scores = (
        build_id_predicate("score_id", performance_set.score_ids) if performance_set else "true"
    )
    queries = (
        f"""SELECT 'link' AS type, performance AS name, match_kind AS kind, score_note_id AS note,
            bar, w.pitch, played_pitch, onset_sec AS start, score_id, written_index, recording_id
        FROM (FROM notes WHERE is_corrected AND {performances})
        JOIN (SELECT performance_id, recording_id FROM performances) USING (performance_id)
        LEFT JOIN stored_written_notes AS w USING (score_id, written_index)
        ORDER BY name, unfolded_tick, start, note""",
        # A score that is not its piece's is known by a performance that follows it.
        f"""SELECT 'score_label' AS type,
            if(is_piece_score, dataset || '/' || piece,
                (SELECT min(performance) FROM performances AS p WHERE p.score_id = l.score_id))
                AS name,
            kind, w.note_id AS note, bar, pitch, l.onset_tick / ticks_per_quarter AS start,
            end_tick / ticks_per_quarter AS "end", label AS text, value, is_removal AS removed,
            l.score_id, l.written_index
        FROM (FROM stored_score_labels WHERE {_IS_PERSON_ROW} AND {scores}) AS l
        JOIN scores USING (score_id)
        ASOF JOIN stored_measures AS m ON m.score_id = l.score_id AND m.onset_tick <= l.onset_tick
        LEFT JOIN stored_written_notes AS w
            ON w.score_id = l.score_id AND w.written_index = l.written_index
        WHERE name IS NOT NULL ORDER BY name, kind, start, note, text""",
        f"""SELECT 'time_label' AS type, performance AS name, kind, time_sec AS start,
            end_sec AS "end", label AS text, value, is_removal AS removed, recording_id
        FROM stored_time_labels JOIN performances USING (performance_id)
        WHERE {_IS_PERSON_ROW} AND {performances} ORDER BY name, kind, start, text""",
        f"""SELECT subject AS type, name, key AS kind, value AS text, value IS NULL AS removed
        FROM stored_metadata JOIN (
            SELECT 'piece' AS subject, piece_id AS subject_id, dataset || '/' || piece AS name
            FROM scores WHERE {scores}
            UNION SELECT 'performance', performance_id, performance
            FROM performances WHERE {performances}
            UNION SELECT 'performer', performer_id, dataset || '/' || performer
            FROM performances WHERE {performances}
        ) USING (subject, subject_id)
        WHERE {_IS_PERSON_ROW} ORDER BY ALL""",
    )
    rows = [row for query in queries for row in session.fetch_records(query)]
    sources = [
        CorrectionSource(*(row.pop(name, None) for name in CorrectionSource._fields))
        for row in rows
    ]
    return [(Correction(**row), source) for row, source in zip(rows, sources, strict=True)]


@dataclass(frozen=True, kw_only=True)
class CorrectionConflict:
    """A correction in terms of the score and recording versions in which it last held."""

    conflict_id: int = 0
    subject: str  # piece or performance
    subject_id: int
    type: str  # link, score_label or time_label
    kind: str
    description: str
    reason: str
    score_id: int | None = None
    unfolding_id: int | None = None
    written_index: int | None = None
    pass_number: int | None = None
    recording_id: int | None = None
    played_index: int | None = None
    start_position: float | None = None  # Ticks for a score label, seconds for a time label.
    end_position: float | None = None
    label: str | None = None
    value: float | None = None
    is_removal: bool = False


def load_conflicts(
    session: Session, correction_type: str, subject_id: int
) -> list[CorrectionConflict]:
    """Return the open conflicts of one type of a piece or performance, newest first."""
    return _fetch_conflicts(session, "type = ? AND subject_id = ?", correction_type, subject_id)


def load_named_conflicts(
    session: Session, performance_set: PerformanceSet | None
) -> list[tuple[str, CorrectionConflict]]:
    """Return all conflicts or those of a set, newest first, each with its item's name."""
    rows = list_conflicts(session, performance_set).to_pylist()
    names = {row["conflict_id"]: row["name"] for row in rows}
    conflicts = _fetch_conflicts(session, build_id_predicate("conflict_id", list(names)))
    return [(names[conflict.conflict_id], conflict) for conflict in conflicts]


def _fetch_conflicts(
    session: Session, condition: str, *parameters: object
) -> list[CorrectionConflict]:
    from_clause = (
        f"FROM {_CONFLICT_TABLE} WHERE {condition} AND is_current(valid_from, valid_to)"
        " ORDER BY conflict_id DESC"
    )
    return session.fetch_objects(CorrectionConflict, from_clause, parameters)


def add_conflict(revision: Revision, conflict: CorrectionConflict) -> None:
    """Store `conflict` under a new conflict_id."""
    conflict_id = revision.allocate_id(_CONFLICT_TABLE, "conflict_id")
    revision.add(_CONFLICT_TABLE, None, **asdict(conflict) | {"conflict_id": conflict_id})


def close_conflicts(revision: Revision, conflict_ids: Iterable[int]) -> int:
    """Close the conflicts with these ids, and return how many were open."""
    ids = list(conflict_ids)
    return revision.close(_CONFLICT_TABLE, build_id_predicate("conflict_id", ids)) if ids else 0


def reassign_conflicts(revision: Revision, old_piece_id: int, new_piece_id: int) -> None:
    """Give a merged piece's conflicts to the piece that replaces it."""
    owner = {"subject": "piece", "subject_id": old_piece_id}
    revision.replace(_CONFLICT_TABLE, owner, subject_id=new_piece_id)


def list_conflicts(session: Session, performance_set: PerformanceSet | None = None) -> pa.Table:
    """Return the rows of the view correction_conflicts: all, or those of `performance_set`."""
    condition = "true"
    if performance_set:
        scores = build_id_predicate("score_id", performance_set.score_ids)
        has_piece = f"piece_id IN (SELECT piece_id FROM scores WHERE {scores})"
        condition = f"if(performance_id IS NULL, {has_piece}, {performance_set.condition})"
    return session.fetch_table(
        "SELECT conflict_id, coalesce(performance, dataset || '/' || piece) AS name, type,"
        f" correction, reason, revision FROM correction_conflicts WHERE {condition}"
        " ORDER BY name, conflict_id"
    )


def describe_new_conflicts(revision: Revision) -> list[str]:
    """Return one warning for each conflict that this unfinished revision added."""
    rows = revision.fetch_rows(
        "SELECT coalesce(performance, dataset || '/' || piece), correction, reason"
        " FROM correction_conflicts WHERE revision = ? ORDER BY conflict_id",
        [revision.number],
    )
    return [
        f"{name}: the correction '{correction}' no longer fits, as {reason}. It is kept among "
        "the correction conflicts."
        for name, correction, reason in rows
    ]
