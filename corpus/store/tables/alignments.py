"""Alignments and their note matches."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus.music.alignment import ORNAMENT, Alignment, Links
from corpus.music.columns import Bools, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.quality import compute_quality
from corpus.music.score import Score
from corpus.music.timing import NoteFigures, Passages, compute_timing
from corpus.store import Revision, Session
from corpus.store.engine.arrow import build_array, fetch_columns, to_arrow
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.derived import add_timing, compute_derived, save_derived
from corpus.store.tables.notes import (
    add_unfolding,
    load_cached_played_notes,
    load_cached_score,
    load_path,
)

_ALIGNMENT_FROM_CLAUSE = (
    "FROM stored_alignments WHERE alignment_id = ? AND is_current(valid_from, valid_to)"
)


@dataclass(frozen=True)
class StoredAlignment:
    """An alignment with the counts of its rows."""

    alignment_id: int
    performance_id: int
    recording_id: int
    score_id: int
    name: str
    origin: str
    is_primary: bool
    quality: float | None
    matches: int
    deletions: int
    insertions: int
    ornaments: int
    corrections: int
    revision: int  # The last that changed it.


def list_alignments(session: Session, performance_ids: list[int]) -> list[StoredAlignment]:
    """Return the performances' alignments, each one's primary first."""
    from_clause = (
        "FROM stored_alignments WHERE is_current(valid_from, valid_to)"
        f" AND {build_id_predicate('performance_id', performance_ids)}"
    )
    ids = session.fetch_list(f"SELECT alignment_id {from_clause}")
    query = f"""
        SELECT *, greatest(valid_from, changed) AS revision
        FROM ({from_clause})
        LEFT JOIN (
            SELECT alignment_id, quality FROM stored_qualities
            WHERE is_current(valid_from, valid_to)
        ) USING (alignment_id)
        JOIN (
            SELECT
                alignment_id,
                count_if(kind = 'match')::INT AS matches,
                count_if(kind = 'deletion' AND NOT is_unison)::INT AS deletions,
                count_if(kind = 'insertion')::INT AS insertions,
                count_if(kind = 'ornament')::INT AS ornaments,
                count_if(is_corrected)::INT AS corrections,
                max(valid_from) AS changed
            FROM stored_matches
            WHERE {build_id_predicate("alignment_id", ids)} AND is_current(valid_from, valid_to)
            GROUP BY alignment_id
        ) USING (alignment_id)
    """
    order = "ORDER BY performance_id, NOT is_primary, alignment_id"
    return session.fetch_objects(StoredAlignment, f"FROM ({query}) {order}")


def add_alignment(
    revision: Revision,
    alignment: Alignment,
    score: Score,
    played: PlayedNotes,
    *,
    performance_id: int,
    score_id: int,
    recording_id: int,
    origin: str,
    name: str | None = None,
    is_primary: bool = True,
    quality: float | None = None,
    timing: tuple[NoteFigures, Passages] | None = None,
) -> int:
    """Store an alignment and return its id. The caller demotes any previous primary one.

    `quality` and `timing` are computed unless they are passed.
    """
    alignment_id = revision.allocate_id("stored_alignments", "alignment_id")
    revision.add(
        "stored_alignments",
        alignment_id=alignment_id,
        performance_id=performance_id,
        recording_id=recording_id,
        score_id=score_id,
        unfolding_id=add_unfolding(revision, score_id, score, alignment.path),
        name=name or origin,
        origin=origin,
        is_primary=is_primary,
    )
    if quality is None:
        quality = compute_quality(score, played, alignment.links)
    revision.add("stored_qualities", alignment_id=alignment_id, quality=quality)
    add_timing(revision, alignment_id, timing or compute_timing(score, played, alignment))
    add_links(revision, alignment_id, alignment.links, played)
    return alignment_id


def add_links(revision: Revision, alignment_id: int, links: Links, played: PlayedNotes) -> None:
    """Add `links` to an alignment, with copies of their played notes' values."""
    rows = to_arrow(links)
    copied = {
        "played_pitch": played.pitch,
        "onset_sec": played.onset_sec,
        "offset_sec": played.offset_sec,
        "velocity": played.velocity,
        "loudness_db": played.loudness_db,
    }
    for name, values in copied.items():
        column = np.append(values, 0)[links.played_index]
        is_unknown = (links.played_index < 0) | ((column == 0) & (name == "velocity"))
        rows = rows.append_column(name, build_array(column, is_unknown))
    revision.add("stored_matches", rows, alignment_id=alignment_id)


def load_alignment(session: Session, alignment_id: int) -> Alignment:
    """Return an alignment's path and current links."""
    query = f"SELECT unfolding_id {_ALIGNMENT_FROM_CLAUSE}"
    return _load_links(session, alignment_id, session.fetch_value(query, [alignment_id]))


def _load_links(session: Session, alignment_id: int, unfolding_id: int) -> Alignment:
    from_clause = "FROM stored_matches WHERE alignment_id = ? AND is_current(valid_from, valid_to)"
    sort_by = ("played_index", "pass_number", "written_index")
    links = fetch_columns(session, Links, from_clause, alignment_id, sort_by=sort_by)
    return Alignment(load_path(session, unfolding_id), links)


def set_path(revision: Revision, stored: StoredAlignment, new: Alignment, score: Score) -> None:
    """Set the unfolding of `stored` to the path of `new`."""
    revision.replace(
        "stored_alignments",
        {"alignment_id": stored.alignment_id},
        unfolding_id=add_unfolding(revision, stored.score_id, score, new.path),
    )


def set_primary(revision: Revision, alignment_id: int, is_primary: bool) -> None:
    """Set whether the views read this alignment."""
    revision.replace("stored_alignments", {"alignment_id": alignment_id}, is_primary=is_primary)


def close_alignment(revision: Revision, alignment_id: int) -> None:
    """Close an alignment. Its links stay open, since no view reaches them."""
    revision.close("stored_alignments", alignment_id=alignment_id)


def set_piece(revision: Revision, performance_id: int, piece_id: int) -> None:
    """Assign a performance to a piece."""
    revision.replace("stored_performances", {"performance_id": performance_id}, piece_id=piece_id)


def list_piece_scores(session: Session, dataset: str) -> list[tuple[int, str, int]]:
    """Return the id, name and current score of each of a dataset's pieces that has a score."""
    query = (
        "SELECT piece_id, piece, score_id FROM pieces"
        " WHERE dataset = ? AND score_id IS NOT NULL ORDER BY piece"
    )
    return session.fetch_rows(query, [dataset])


def list_low_confidence_matches(
    session: Session, performance_ids: list[int], limit: int
) -> pa.Table:
    """Return up to `limit` uncorrected rows, the lowest confidence first."""
    query = f"""
        SELECT performance, confidence, match_kind, score_note_id, bar, pitch, played_pitch,
            onset_sec, played_index
        FROM notes
        WHERE {build_id_predicate("performance_id", performance_ids)}
            AND confidence IS NOT NULL AND NOT is_corrected
        ORDER BY confidence, performance, onset_sec, unfolded_tick, pitch
        LIMIT ?
    """
    return session.fetch_table(query, [limit])


@dataclass(frozen=True)
class AlignedNotes:
    """An alignment with the notes on both of its sides."""

    alignment_id: int
    score: Score
    played: PlayedNotes
    alignment: Alignment


def load_aligned_notes(session: Session, alignment_id: int) -> AlignedNotes:
    """Return an alignment with its score and played notes."""
    query = f"SELECT score_id, recording_id, unfolding_id {_ALIGNMENT_FROM_CLAUSE}"
    ((score_id, recording_id, unfolding_id),) = session.fetch_rows(query, [alignment_id])
    return AlignedNotes(
        alignment_id,
        load_cached_score(session, score_id),
        load_cached_played_notes(session, recording_id),
        _load_links(session, alignment_id, unfolding_id),
    )


def save_links(revision: Revision, stored: AlignedNotes, links: Links) -> None:
    """Replace the links of `stored` by `links`, and update its quality and timing."""
    alignment = Alignment(stored.alignment.path, links)
    # DuckDB releases the GIL, so the computation overlaps with the statements.
    with ThreadPoolExecutor(1) as executor:
        derived = executor.submit(compute_derived, stored.score, stored.played, alignment)
        _write_changed_links(revision, stored, links)
        save_derived(revision, stored.alignment_id, derived.result())


def _write_changed_links(revision: Revision, stored: AlignedNotes, links: Links) -> None:
    previous = stored.alignment.links
    before, after = _hash_rows(previous), _hash_rows(links)
    removed = previous.take(~np.isin(before, after))
    if len(removed):
        columns = (removed.written_index, removed.pass_number, removed.played_index)
        values = ", ".join(map(str, zip(*(column.tolist() for column in columns), strict=True)))
        notes = "(coalesce(written_index, -1), pass_number, coalesce(played_index, -1))"
        condition = f"{notes} IN (FROM (VALUES {values}))"
        revision.close("stored_matches", condition, alignment_id=stored.alignment_id)
    is_new = ~np.isin(after, before) | np.isin(_hash_notes(links), _hash_notes(removed))
    add_links(revision, stored.alignment_id, links.take(is_new), stored.played)
    revision.flush()


def _hash_notes(links: Links) -> Ints:
    return _hash_columns(links.written_index, links.pass_number, links.played_index)


def _hash_rows(links: Links) -> Ints:
    confidence = np.nan_to_num(links.confidence, nan=-1).view(np.int64)
    flags = (links.is_unison, links.is_corrected)
    is_ornament = links.kind == ORNAMENT  # The other kinds follow from the notes.
    return _hash_columns(_hash_notes(links), confidence, is_ornament, *flags)


def _hash_columns(*columns: Ints | Bools) -> Ints:
    """Return a 64-bit hash of each row, since NumPy compares rows of several columns slowly."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes + column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return hashes.view(np.int64)
