"""Adding, updating and comparing the pieces and performances that an import produces."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import asdict, replace

import numpy as np

from corpus.music.alignment import Alignment, Links
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.music.columns import Columns
from corpus.store import Revision, Session
from corpus.store.engine.arrow import fetch_columns
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.history.versions import AlignmentRow
from corpus.store.tables.catalogue import StoredPerformance, list_performances
from corpus.store.tables.notes import load_path


def list_performances_by_id(session: Session, ids: Collection[int]) -> list[StoredPerformance]:
    """Return the current performances among `ids`."""
    return list_performances(session, build_id_predicate("performance_id", list(ids)))


def list_audio_performances(session: Session) -> list[StoredPerformance]:
    """Return the performances that are audio recordings."""
    return list_performances(session, "medium = 'audio'")


def has_real_performances(session: Session, dataset: str) -> bool:
    """Return whether `dataset` has a performance that is not synthetic."""
    return bool(list_performances(session, "dataset = ? AND NOT is_synthetic", dataset))


def list_piece_names(session: Session, dataset: str) -> set[str]:
    """Return the names of the pieces of `dataset`."""
    rows = session.fetch_rows("SELECT piece FROM pieces WHERE dataset = ?", [dataset])
    return {piece for (piece,) in rows}


def get_or_allocate_piece_id(revision: Revision, dataset: str, piece: str) -> tuple[int, bool]:
    """Return a piece's id and whether it is new. A new id needs a call of `add_piece`."""
    return revision.get_or_allocate_id("stored_pieces", "piece_id", dataset=dataset, piece=piece)


def add_piece(revision: Revision, piece_id: int, **columns: object) -> None:
    """Add a piece with the values `columns`."""
    revision.add("stored_pieces", piece_id=piece_id, **columns)


def update_piece(revision: Revision, piece_id: int, **columns: object) -> None:
    """Give a piece the values `columns`."""
    revision.replace("stored_pieces", {"piece_id": piece_id}, **columns)


def close_piece(revision: Revision, piece_id: int) -> None:
    """Close a piece that nothing refers to."""
    revision.close("stored_pieces", piece_id=piece_id)


def add_performance(revision: Revision, **columns: object) -> int:
    """Add a performance with the values `columns`, and return its id."""
    performance_id = revision.allocate_id("stored_performances", "performance_id")
    revision.add("stored_performances", performance_id=performance_id, **columns)
    return performance_id


def update_performance(revision: Revision, performance_id: int, **columns: object) -> None:
    """Give a performance the values `columns`."""
    revision.replace("stored_performances", {"performance_id": performance_id}, **columns)


def close_performance_alignments(revision: Revision, performance_id: int) -> None:
    """Close all alignments of a performance."""
    revision.close("stored_alignments", performance_id=performance_id)


def reopen_alignment(revision: Revision, row: AlignmentRow) -> None:
    """Make a closed alignment current again, with its links."""
    revision.add("stored_alignments", **asdict(row))


def close_matching_files(revision: Revision, **columns: object) -> None:
    """Close the source files that have the values `columns`."""
    revision.close("stored_source_files", "true", **columns)


def has_imported_alignment(
    session: Session, performance_id: int, score_id: int, recording_id: int, alignment: Alignment
) -> bool:
    """Return whether a performance's imported alignment was `alignment` before any correction."""
    rows = session.fetch_rows(
        "SELECT alignment_id, unfolding_id FROM stored_alignments WHERE valid_to IS NULL"
        " AND origin = 'imported' AND performance_id = ? AND score_id = ? AND recording_id = ?",
        [performance_id, score_id, recording_id],
    )
    if not rows or not np.array_equal(load_path(session, rows[0][1]), alignment.path):
        return False
    from_clause = (
        "FROM stored_matches WHERE alignment_id = ? QUALIFY valid_from = min(valid_from) OVER ()"
    )
    return _have_same_rows(fetch_columns(session, Links, from_clause, rows[0][0]), alignment.links)


def has_imported_labels(
    session: Session, owner_id: int, source: str, labels: ScoreLabels | TimeLabels
) -> bool:
    """Return whether `labels` are exactly what a score or a performance has from `source`."""
    is_timed = isinstance(labels, TimeLabels)
    table, id_column = ("time", "performance_id") if is_timed else ("score", "score_id")
    from_clause = (
        f"FROM stored_{table}_labels WHERE {id_column} = ? AND source = ?"
        " AND origin = 'imported' AND valid_to IS NULL"
    )
    stored = fetch_columns(session, type(labels), from_clause, owner_id, source)
    # A beat's value is its score position, which comes from the alignment and not from the file.
    return _have_same_rows(
        *(replace(x, value=np.where(x.kind == "beat", np.nan, x.value)) for x in (stored, labels))
    )


def _have_same_rows(first: Columns, second: Columns) -> bool:
    def iter_rows(table: Columns) -> Iterable[str]:  # As text, so that NaN equals NaN.
        return map(repr, zip(*(c.tolist() for c in table.get_arrays().values()), strict=True))

    return Counter(iter_rows(first)) == Counter(iter_rows(second))
