"""The effective works: those derived from names, merged where scores share their music."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpus.music.fingerprint import Fingerprint, compute_note_fingerprint
from corpus.music.works import group_works
from corpus.store import Revision, Session
from corpus.store.engine.sql_text import build_id_predicate


def load_fingerprints(session: Session, score_ids: Sequence[int]) -> dict[int, Fingerprint]:
    """Return the fingerprint of each score of `score_ids`."""
    condition = build_id_predicate("score_id", list(score_ids))
    rows = session.fetch_rows(f"SELECT score_id, fingerprint FROM stored_scores WHERE {condition}")
    return {score_id: np.frombuffer(content, "<u4") for score_id, content in rows}


def refresh_works(revision: Revision) -> None:
    """Update `stored_works` if `revision` changed a piece, or a piece's `work` metadata."""
    is_changed = f"{revision.number} IN (valid_from, valid_to)"
    if not revision.has_rows(
        f"SELECT 1 FROM stored_pieces WHERE {is_changed}"
        f" UNION ALL SELECT 1 FROM stored_metadata WHERE key = 'work' AND {is_changed}"
    ):
        return
    works = _compute_merged_works(revision)
    stored = dict(
        revision.fetch_rows("SELECT piece_id, work FROM stored_works WHERE valid_to IS NULL")
    )
    outdated = [piece_id for piece_id, work in stored.items() if works.get(piece_id) != work]
    if outdated:
        revision.close("stored_works", build_id_predicate("piece_id", outdated))
    added = [{"piece_id": key, "work": work} for key, work in works.items() - stored.items()]
    revision.add("stored_works", pa.Table.from_pylist(added))


def add_missing_fingerprints(session: Session) -> None:
    """Fingerprint the scores from an older format and merge their works. This adds no revision."""
    connection = session.connection
    score_ids = session.fetch_rows("SELECT score_id FROM stored_scores WHERE fingerprint IS NULL")
    for (score_id,) in score_ids:
        notes = connection.sql(
            "SELECT onset_tick, pitch::BIGINT AS pitch FROM stored_written_notes"
            f" WHERE score_id = {score_id} AND tied_from IS NULL AND grace_order = 0"
        ).fetchnumpy()
        fingerprint = compute_note_fingerprint(
            np.asarray(notes["onset_tick"]), np.asarray(notes["pitch"])
        )
        connection.execute(
            "UPDATE stored_scores SET fingerprint = ? WHERE score_id = ?",
            [fingerprint.astype("<u4").tobytes(), score_id],
        )
    if score_ids:
        last_revision = session.get_last_revision()
        for piece_id, work in _compute_merged_works(session).items():
            connection.execute(
                "INSERT INTO stored_works (piece_id, work, valid_from) VALUES (?, ?, ?)",
                [piece_id, work, last_revision],
            )


def _compute_merged_works(session: Session) -> dict[int, str]:
    """Return the work of each piece for which that differs from `stored_pieces.work`.

    A work takes a name that a person gave, else an imported one, else its pieces' commonest.
    A piece whose work a person has set keeps that value.
    """
    rows = session.fetch_rows(
        """SELECT piece_id, work, fingerprint, max(m.origin) AS origin
        FROM stored_pieces AS p
        LEFT JOIN stored_scores USING (piece_id, score_id)
        LEFT JOIN stored_metadata AS m ON (subject, subject_id, key) = ('piece', piece_id, 'work')
            AND m.valid_to IS NULL
        WHERE p.valid_to IS NULL
        GROUP BY piece_id, work, fingerprint
        ORDER BY max(m.origin) DESC NULLS LAST, piece_id"""
    )
    names = [work for _, work, _, _ in rows]
    fingerprints = [np.frombuffer(row[2], "<u4") if row[2] else None for row in rows]
    first_indexes = group_works(names, fingerprints)
    counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for name, first in zip(names, first_indexes, strict=True):
        counts[first][name] += 1
    # The rows' order puts stated names first, and decides ties for the oldest piece.
    work_names = {
        first: names[first] if rows[first][3] else name_counts.most_common(1)[0][0]
        for first, name_counts in counts.items()
    }
    return {
        piece_id: work_names[first]
        for (piece_id, work, _, origin), first in zip(rows, first_indexes, strict=True)
        if work_names[first] != work and origin != "person"
    }
