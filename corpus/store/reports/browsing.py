"""Queries behind the dashboard's lists and views."""

from typing import Any

import pyarrow as pa

from corpus.store import Session
from corpus.store.tables.catalogue import StoredPerformance, list_performances
from corpus.store.tables.sources import load_contents


def load_original_score_file(session: Session, score_id: int) -> bytes | None:
    """Return the MusicXML file that a score was read from, if it is still its piece's score."""
    checksum = session.fetch_value(
        "SELECT checksum FROM source_files JOIN pieces USING (piece_id)"
        " WHERE score_id = ? AND role = 'score' AND score_source = 'musicxml'"
        " ORDER BY revision DESC",
        [score_id],
    )
    return load_contents(session, [checksum])[checksum].decompress() if checksum else None


def get_score_checksum(session: Session, score_id: int) -> str:
    """Return the checksum of a score's content."""
    return str(
        session.fetch_value("SELECT checksum FROM stored_scores WHERE score_id = ?", [score_id])
    )


def load_schema_reference(session: Session) -> list[dict[str, Any]]:
    """Return the description of each view and column."""
    return session.fetch_records("FROM schema_reference")


def list_performance_names(session: Session, aligned_only: bool) -> list[str]:
    """Return the sorted names of all performances, or of the aligned ones."""
    query = "SELECT performance FROM performances WHERE alignment_id IS NOT NULL OR NOT ?"
    return session.fetch_list(f"{query} ORDER BY performance", [aligned_only])


def list_piece_performances(session: Session, piece_id: int) -> list[StoredPerformance]:
    """Return the performances of the piece `piece_id`, by name."""
    return list_performances(session, "piece_id = ?", piece_id)


def build_filter_query(condition: str) -> str:
    """Return a query for the performances that a user's `condition` selects. Run it sandboxed."""
    return (
        "SELECT performance, dataset, piece, performer FROM performance_metadata"
        f" WHERE {condition.strip().rstrip(';')}"
    )


def load_performance_overview(session: Session) -> list[dict[str, Any]]:
    """Return each performance with the counts of its primary alignment."""
    return session.fetch_records(
        """
        WITH counts AS (
            SELECT
                alignment_id,
                count_if(kind = 'match')::INT AS matches,
                count_if(kind = 'insertion')::INT AS insertions,
                count_if(is_corrected)::INT AS corrections
            FROM stored_matches
            WHERE is_current(valid_from, valid_to)
            GROUP BY alignment_id
        ),
        omitted AS (
            SELECT alignment_id, count_if(is_omission)::INT AS omissions
            FROM notes WHERE match_kind = 'deletion'
            GROUP BY alignment_id
        )
        SELECT
            performance, dataset, piece, composer, performer, note_count AS notes,
            coalesce(alignment_origin, 'none') AS alignment,
            matches / nullif(matches + omissions + insertions, 0) AS matched,
            quality, omissions, insertions, corrections, is_synthetic
        FROM performances
        LEFT JOIN (
            SELECT counts.*, coalesce(omissions, 0) AS omissions
            FROM counts LEFT JOIN omitted USING (alignment_id)
        ) USING (alignment_id)
        ORDER BY performance
        """
    )


def load_piece_overview(session: Session) -> list[dict[str, Any]]:
    """Return each piece with its counts of performances."""
    return session.fetch_records(
        """
        SELECT
            dataset || '/' || piece AS name, dataset, piece, composer, title, work, score_source,
            (SELECT count(*) FROM performances AS p WHERE p.piece_id = pieces.piece_id)
                AS performances,
            (SELECT count(alignment_id) FROM performances AS p WHERE p.piece_id = pieces.piece_id)
                AS aligned,
            piece_id, score_id
        FROM pieces
        ORDER BY name
        """
    )


def load_note_annotations(session: Session, score_id: int) -> pa.Table:
    """Return each written note's melody flag and spelling, with their origins."""
    return session.fetch_table(
        """
        WITH ranked AS (
            SELECT *, list_position(['person', 'imported', 'computed'], origin) AS rank
            FROM score_labels
            WHERE score_id = $1 AND kind IN ('melody', 'spelling')
        ),
        origins AS (
            SELECT
                written_index,
                arg_min(origin, rank) FILTER (kind = 'melody') AS melody_origin,
                arg_min(origin, rank) FILTER (kind = 'spelling') AS spelling_origin
            FROM ranked
            GROUP BY written_index
        )
        SELECT is_melody, spelling, melody_origin, spelling_origin
        FROM written_notes
        LEFT JOIN origins USING (written_index)
        WHERE score_id = $1
        ORDER BY written_index
        """,
        [score_id],
    )


def load_position_labels(session: Session, score_id: int, kinds: list[str]) -> pa.Table:
    """Return a score's effective labels of the `kinds`, in order of onset."""
    return session.fetch_table(
        "SELECT kind, label, onset_tick, end_tick, origin, source FROM score_labels"
        " WHERE score_id = ? AND is_effective AND list_contains(?, kind)"
        " ORDER BY onset_tick, kind DESC",
        [score_id, kinds],
    )


def load_beat_labels(session: Session, performance_id: int) -> pa.Table:
    """Return a performance's effective beat labels, in time order."""
    return session.fetch_table(
        "SELECT label, time_sec, origin, source FROM time_labels"
        " WHERE performance_id = ? AND is_effective AND kind = 'beat' ORDER BY time_sec",
        [performance_id],
    )
