"""Queries on what an uncommitted revision has changed: scores, recordings and alignments."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus.music.alignment import Links
from corpus.music.annotations import TimeLabels
from corpus.music.columns import Floats
from corpus.store import Revision, Session
from corpus.store.engine.arrow import fetch_columns, from_arrow
from corpus.store.engine.sql_text import build_id_predicate, build_validity_predicate
from corpus.store.tables.labels import load_time_labels
from corpus.store.tables.sources import load_contents


@dataclass(frozen=True)
class AlignmentRow:
    """A row of `stored_alignments`."""

    alignment_id: int
    performance_id: int
    recording_id: int
    score_id: int
    unfolding_id: int
    name: str
    origin: str
    is_primary: bool


@dataclass(frozen=True)
class ChangedPerformance:
    """A performance with a new recording, a new alignment or a new score."""

    performance_id: int
    performance: str
    old_recording_id: int
    recording_id: int
    old_piece_id: int | None
    piece_id: int | None


def list_changed_scores(revision: Revision) -> list[tuple[int, int]]:
    """Return the old and the new score_id of each piece whose score changed."""
    return revision.fetch_rows(
        "SELECT old.score_id, new.score_id"
        f" {_join_old_and_new(revision, 'piece')} WHERE old.score_id <> new.score_id"
    )


def list_changed_performances(
    revision: Revision, old_score_ids: list[int]
) -> list[ChangedPerformance]:
    """Return the performances with a new recording or alignment, or with one of `old_score_ids`."""
    rows = revision.fetch_rows(
        "SELECT performance_id, new.performance, old.recording_id, new.recording_id, old.piece_id,"
        f" new.piece_id {_join_old_and_new(revision, 'performance')}"
        " WHERE old.recording_id <> new.recording_id OR performance_id IN"
        f" (SELECT performance_id FROM stored_alignments WHERE {_is_valid_before(revision)}"
        f" AND (valid_to IS NOT NULL OR {build_id_predicate('score_id', old_score_ids)}))"
        " ORDER BY 2"
    )
    return [ChangedPerformance(*row) for row in rows]


def list_alignment_versions(
    revision: Revision, performance_id: int
) -> tuple[list[AlignmentRow], list[AlignmentRow]]:
    """Return the alignments from before `revision`, the primary last, and those that it added."""
    is_added = f"valid_from = {revision.number} AND valid_to IS NULL"
    previous = _list_alignments(revision, performance_id, _is_valid_before(revision))
    return previous, _list_alignments(revision, performance_id, is_added)


def has_beats(revision: Revision, performance_id: int) -> bool:
    """Return whether a performance has a beat label of any origin."""
    query = (
        "FROM stored_time_labels WHERE performance_id = ? AND kind = 'beat' AND valid_to IS NULL"
    )
    return revision.has_rows(query, [performance_id])


def update_beat_positions(
    revision: Revision, performance_id: int, compute_quarters: Callable[[Floats], Floats]
) -> None:
    """Compute the score positions of imported beats, and of other beats that had one."""
    for origin in ("imported", "computed", "person"):
        beats = f"kind = 'beat' AND origin = '{origin}' AND NOT is_removal"
        beats += " AND value IS NOT NULL" * (origin != "imported")
        rows = revision.fetch_table(
            "SELECT * EXCLUDE (valid_from, valid_to) FROM stored_time_labels"
            f" WHERE {beats} AND performance_id = ? AND valid_to IS NULL ORDER BY time_sec",
            [performance_id],
        )
        if not rows.num_rows:
            continue
        time_sec = sequence_sec = rows["time_sec"].to_numpy()
        if origin == "person":  # A beat is placed by counting its neighbours.
            effective = load_time_labels(revision, performance_id)
            sequence_sec = effective.time_sec[effective.kind == "beat"]
        quarters = compute_quarters(sequence_sec)[np.searchsorted(sequence_sec, time_sec)]
        values = pa.array(quarters, from_pandas=True)
        if values.to_pylist() != rows["value"].to_pylist():
            revision.close("stored_time_labels", beats, performance_id=performance_id)
            revision.add(
                "stored_time_labels", rows.drop_columns("value").append_column("value", values)
            )


def is_score_in_use(revision: Revision, score_id: int) -> bool:
    """Return whether a current piece or alignment has this score."""
    return revision.has_rows("FROM scores WHERE score_id = ?", [score_id])


def is_piece_unused(revision: Revision, piece_id: int) -> bool:
    """Return whether a piece has no performance, no file and no alignment."""
    current = "WHERE piece_id = $1 AND valid_to IS NULL"
    return not revision.fetch_rows(
        f"SELECT 1 FROM stored_performances {current}"
        f" UNION ALL SELECT 1 FROM stored_source_files {current}"
        f" UNION ALL SELECT 1 FROM stored_alignments JOIN stored_scores USING (score_id) {current}",
        [piece_id],
    )


def list_changed_primaries(revision: Revision) -> list[tuple[AlignmentRow | None, int]]:
    """Return (previous primary alignment, performance_id) for the changed performances.

    These are the ones that have corrections or conflicts, and whose alignments `revision` changed.
    """
    changed_ids = f"SELECT performance_id FROM stored_alignments WHERE {_is_changed_by(revision)}"
    candidates = revision.fetch_rows(
        f"SELECT alignment_id, performance_id FROM stored_alignments"
        f" WHERE {_is_valid_before(revision)} AND performance_id IN ({changed_ids})"
    )
    corrected_ids = revision.fetch_list(
        "SELECT DISTINCT alignment_id FROM stored_matches WHERE is_corrected"
        f" AND {build_id_predicate('alignment_id', [row[0] for row in candidates])}"
    )
    ids = [owner_id for alignment_id, owner_id in candidates if alignment_id in corrected_ids]
    performance_ids = revision.fetch_list(
        f"SELECT performance_id FROM stored_performances WHERE valid_to IS NULL"
        f" AND performance_id IN ({changed_ids}) AND ({build_id_predicate('performance_id', ids)}"
        f" OR performance_id IN ({_select_conflict_owners('link')})) ORDER BY 1"
    )
    was_primary = f"is_primary AND {_is_valid_before(revision)}"
    return [
        (next(iter(_list_alignments(revision, performance_id, was_primary)), None), performance_id)
        for performance_id in performance_ids
    ]


def find_primary(revision: Revision, performance_id: int) -> AlignmentRow | None:
    """Return the alignment that the views read now, if there is one."""
    rows = _list_alignments(revision, performance_id, "is_primary AND valid_to IS NULL")
    return rows[0] if rows else None


def load_previous_links(revision: Revision, alignment_id: int) -> Links:
    """Return an alignment's rows as they were before the revision."""
    from_clause = f"FROM stored_matches WHERE alignment_id = ? AND {_is_valid_before(revision)}"
    return fetch_columns(
        revision, Links, f"{from_clause} ORDER BY played_index, written_index", alignment_id
    )


def list_score_moves(revision: Revision) -> list[tuple[int, int, int]]:
    """Return (old score_id, new score_id, new piece_id) for each replaced score."""
    return revision.fetch_rows(
        f"""WITH moves AS (
            SELECT old.score_id AS old_id, new.score_id {_join_old_and_new(revision, "piece")}
            UNION
            SELECT old.score_id, coalesce(new.score_id, piece.score_id)
            FROM (FROM stored_alignments WHERE valid_to = {revision.number}
                AND valid_from < valid_to AND is_primary) AS old
            JOIN (FROM stored_performances WHERE valid_to IS NULL) AS p USING (performance_id)
            LEFT JOIN (FROM stored_alignments WHERE valid_to IS NULL AND is_primary) AS new
                USING (performance_id)
            LEFT JOIN (FROM stored_pieces WHERE valid_to IS NULL) AS piece USING (piece_id)
        )
        SELECT old_id, score_id, piece_id FROM moves JOIN stored_scores USING (score_id)
        WHERE old_id <> score_id ORDER BY ALL"""
    )


def list_changed_timelines(revision: Revision) -> list[tuple[int, int, int]]:
    """Return (performance_id, old recording_id, recording_id) for the changed timelines.

    These are the performances with time labels whose recording or imported labels `revision`
    changed.
    """
    return revision.fetch_rows(
        f"""SELECT performance_id, old.recording_id, new.recording_id
        {_join_old_and_new(revision, "performance")}
        WHERE performance_id IN (
            SELECT performance_id FROM stored_time_labels
            WHERE origin = 'imported' AND {_is_changed_by(revision)}
        ) OR old.recording_id <> new.recording_id AND performance_id IN (
            SELECT performance_id FROM stored_time_labels
            UNION ALL {_select_conflict_owners("time_label")}
        ) ORDER BY 1"""
    )


def load_time_rows(
    revision: Revision, performance_id: int, origin: str, number: int
) -> dict[str | None, TimeLabels]:
    """Return the time labels of one origin by source, as of the revision `number`."""
    rows = revision.fetch_table(
        "FROM stored_time_labels WHERE performance_id = ? AND origin = ?"
        f" AND {build_validity_predicate(number)} ORDER BY time_sec, kind, label",
        [performance_id, origin],
    )
    labels, sources = from_arrow(TimeLabels, rows), rows["source"].to_pylist()
    return {
        source: labels.take(np.array([other == source for other in sources], bool))
        for source in dict.fromkeys(sources)
    }


def find_label_file_origins(revision: Revision, performance_id: int) -> dict[str, tuple[int, int]]:
    """Return, by file name, the revision that added its content and the recording_id then."""
    rows = revision.fetch_rows(
        """WITH files AS (
            SELECT
                any_value(path) FILTER (valid_to IS NULL) AS path, min(valid_from) AS number
            FROM stored_source_files WHERE performance_id = $1 GROUP BY checksum
        )
        SELECT split_part(path, '/', -1), number, recording_id
        FROM files JOIN stored_performances
            ON performance_id = $1 AND valid_from <= number AND coalesce(valid_to > number, true)
        WHERE path IS NOT NULL""",
        [performance_id],
    )
    return {name: (number, recording_id) for name, number, recording_id in rows}


def list_sources_added(revision: Revision, performance_id: int) -> set[str]:
    """Return the sources whose time labels this revision read from their files."""
    query = "SELECT source FROM stored_time_labels WHERE performance_id = ? AND valid_from = ?"
    return set(revision.fetch_list(query, [performance_id, revision.number]))


def find_audio_checksum(session: Session, recording_id: int) -> str | None:
    """Return the checksum of an audio recording's file, and None for any other medium."""
    query = "SELECT checksum FROM stored_recordings WHERE recording_id = ? AND medium = 'audio'"
    checksum: str | None = session.fetch_value(query, [recording_id])
    return checksum


def find_audio_recording(session: Session, checksum: str) -> int | None:
    """Return the recording_id of an audio file, current or not."""
    query = "SELECT recording_id FROM stored_recordings WHERE checksum = ? AND medium = 'audio'"
    recording_id: int | None = session.fetch_value(query, [checksum])
    return recording_id


def load_audio_content(session: Session, recording_id: int) -> bytes | None:
    """Return the file of an audio recording, and None for any other medium."""
    checksum = find_audio_checksum(session, recording_id)
    content = load_contents(session, [checksum]).get(checksum) if checksum else None
    return content.decompress() if content else None


def has_same_timeline(revision: Revision, performance_id: int, number: int) -> bool:
    """Return whether time labels made at revision `number` still fit the performance.

    They do if the recording is the same, and no label has been imported at a new time.
    """
    query = " UNION ALL ".join(
        f"(SELECT 1 FROM (SELECT {columns} FROM {rows} AND performance_id = $1 AND valid_to IS NULL"
        f" EXCEPT SELECT {columns} FROM {rows} AND performance_id = $1"
        f" AND {build_validity_predicate(number)}))"
        for columns, rows in (
            ("recording_id", "stored_performances WHERE true"),
            ("kind, time_sec", "stored_time_labels WHERE origin = 'imported'"),
        )
    )
    return not revision.fetch_rows(query, [performance_id])


def find_last_timeline_change(revision: Revision, performance_id: int) -> int:
    """Return the last earlier revision that changed a performance or its imported labels."""
    query = (
        "SELECT max(valid_from) FROM (SELECT performance_id, valid_from FROM stored_performances"
        " UNION ALL SELECT performance_id, valid_from FROM stored_time_labels"
        " WHERE origin = 'imported') WHERE performance_id = ? AND valid_from < ?"
    )
    return int(revision.fetch_value(query, [performance_id, revision.number]))


def has_same_alignment_files(revision: Revision, performance_id: int) -> bool:
    """Return whether `revision` left the match file and alignment tables unchanged."""
    files = (
        "SELECT checksum FROM stored_source_files"
        " WHERE performance_id = $1 AND role IN ('match', 'alignment')"
    )
    query = f"{files} AND valid_to IS NULL EXCEPT {files} AND {_is_valid_before(revision)}"
    return not revision.fetch_rows(query, [performance_id])


def _list_alignments(revision: Revision, performance_id: int, condition: str) -> list[AlignmentRow]:
    from_clause = f"FROM stored_alignments WHERE performance_id = ? AND {condition}"
    order = "ORDER BY is_primary, alignment_id"
    return revision.fetch_objects(AlignmentRow, f"{from_clause} {order}", [performance_id])


def _select_conflict_owners(correction_type: str) -> str:
    return (
        "SELECT subject_id FROM stored_correction_conflicts"
        f" WHERE type = '{correction_type}' AND valid_to IS NULL"
    )


def _is_changed_by(revision: Revision) -> str:
    return f"{revision.number} IN (valid_from, valid_to)"


def _is_valid_before(revision: Revision) -> str:
    return build_validity_predicate(revision.number - 1)


def _join_old_and_new(revision: Revision, subject: str) -> str:
    return (
        f"FROM (FROM stored_{subject}s WHERE {_is_valid_before(revision)}) AS old"
        f" JOIN (FROM stored_{subject}s WHERE valid_to IS NULL) AS new USING ({subject}_id)"
    )
