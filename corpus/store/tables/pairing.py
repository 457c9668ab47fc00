"""Queries on which performances have which kind of score."""

from corpus.store import Session
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.catalogue import (
    StoredPerformance,
    StoredPiece,
    list_performances,
    list_pieces,
)
from corpus.store.tables.extraction import INFERRED

REBUILT = "match"  # The source of a score that was rebuilt from a match file.


def get_score_sources(session: Session) -> dict[int | None, str]:
    """Return the source of each score in use, by its id."""
    return dict(session.fetch_rows("SELECT score_id, score_source FROM scores"))


def list_pieces_with_score_file(session: Session, dataset: str) -> list[StoredPiece]:
    """Return the pieces of `dataset` whose score was ingested from a score file."""
    has_file = "piece_id IN (SELECT piece_id FROM source_files WHERE role = 'score')"
    return list_pieces(session, f"dataset = ? AND {has_file}", dataset)


def list_unmatched_performances(
    session: Session, dataset: str, revisions: list[int] | None
) -> list[StoredPerformance]:
    """Return the performances that are unaligned, or aligned to a rebuilt or inferred score.

    With `revisions`, an unaligned one counts only if it got a file in one of them.
    """
    is_unaligned = "alignment_id IS NULL"
    if revisions is not None:
        files = f"source_files WHERE {build_id_predicate('revision', revisions)}"
        is_unaligned += f" AND performance_id IN (SELECT performance_id FROM {files})"
    condition = (
        f"dataset = ? AND note_count > 0 AND ({is_unaligned}"
        " OR score_id IN (SELECT score_id FROM scores WHERE score_source IN (?, ?)))"
    )
    return list_performances(session, condition, dataset, REBUILT, INFERRED)


def list_paired_performances(session: Session) -> set[str]:
    """Return the names of the performances whose piece has a score file or an inferred score."""
    condition = "piece_id IN (SELECT piece_id FROM pieces WHERE score_source <> ?)"
    return {row.performance for row in list_performances(session, condition, REBUILT)}


def find_outdated_scores(session: Session, performance_ids: list[int]) -> dict[int, int]:
    """Return the current score for each older version that the performances are aligned to."""
    rows = session.fetch_rows(
        "SELECT DISTINCT s.score_id, p.score_id FROM stored_alignments AS a"
        " JOIN scores AS s USING (score_id) JOIN pieces AS p USING (piece_id)"
        f" WHERE a.valid_to IS NULL AND {build_id_predicate('performance_id', performance_ids)}"
        " AND NOT is_piece_score AND s.score_source <> ?",
        [REBUILT],
    )
    return dict(rows)
