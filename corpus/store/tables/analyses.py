"""Which analyses are stored for a score, and the labels that they depend on."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Floats, compute_checksum
from corpus.store import Revision, Session
from corpus.store.engine.arrow import fetch_columns, from_arrow
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.labels import add_score_labels

ANALYSIS = "structure"
SOURCE = "analyze"
HELD_OUT_SUFFIX = "/held-out"  # Ends the checksum of an analysis by a fold's tonal model.

_COLUMNS = "kind, onset_tick, end_tick, label, value, written_index"
IS_COMPUTED = f"origin = 'computed' AND source = '{SOURCE}'"


def get_analysis_checksums(session: Session, score_ids: list[int]) -> dict[int, str]:
    """Return the checksum of each score's stored analysis, by score id."""
    rows = session.fetch_rows(
        "SELECT score_id, checksum FROM stored_analyses WHERE is_current(valid_from, valid_to)"
        f" AND analysis = '{ANALYSIS}' AND {build_id_predicate('score_id', score_ids)}"
    )
    return dict(rows)


def list_held_out_scores(session: Session, score_ids: list[int]) -> list[int]:
    """Return the scores whose stored analysis is by a tonal model that was not trained on them."""
    checksums = get_analysis_checksums(session, score_ids)
    return sorted(key for key, digest in checksums.items() if digest.endswith(HELD_OUT_SUFFIX))


def get_score_checksums(session: Session, score_ids: list[int]) -> dict[int, str]:
    """Return the checksum of each score's content, by score id."""
    condition = build_id_predicate("score_id", score_ids)
    return dict(
        session.fetch_rows(f"SELECT score_id, checksum FROM stored_scores WHERE {condition}")
    )


def load_label_rows(session: Session, score_id: int) -> pa.Table:
    """Return a score's current rows of `stored_score_labels`, of every origin."""
    return session.fetch_table(
        "SELECT * EXCLUDE (score_id, valid_from, valid_to) FROM stored_score_labels"
        " WHERE score_id = ? AND is_current(valid_from, valid_to)",
        [score_id],
    )


def load_input_labels(session: Session, score_ids: list[int]) -> dict[int, ScoreLabels]:
    """Return the melody labels that outrank computed ones, and a person's keys and segments.

    Imported keys are left out: the computed analysis stays independent of a published one.
    """
    rows = session.fetch_table(
        f"SELECT score_id, {_COLUMNS} FROM stored_score_labels"
        f" WHERE is_current(valid_from, valid_to) AND {build_id_predicate('score_id', score_ids)}"
        " AND (kind = 'melody' AND origin <> 'computed' AND NOT is_removal"
        "   OR kind IN ('key', 'segment') AND origin = 'person')"
        " ORDER BY score_id, origin = 'person', kind, onset_tick, written_index"
    )
    labels, owners = from_arrow(ScoreLabels, rows), rows["score_id"].to_numpy()
    return {
        score_id: labels.take(slice(*np.searchsorted(owners, [score_id, score_id + 1])))
        for score_id in score_ids
    }


def save_analyses(revision: Revision, results: Sequence[tuple[int, str, ScoreLabels]]) -> None:
    """Replace the computed labels of each (score id, checksum, labels), kind by kind.

    A kind that came out as before keeps its rows, so that the history shows only real changes.
    """
    checksums = get_analysis_checksums(revision, [score_id for score_id, _, _ in results])
    added = []
    for score_id, _, labels in results:
        if score_id in checksums:
            from_clause = "FROM stored_score_labels WHERE score_id = ? AND valid_to IS NULL"
            before = fetch_columns(
                revision, ScoreLabels, f"{from_clause} AND {IS_COMPUTED}", score_id
            )
            kinds = {*before.kind, *labels.kind}
            changed = sorted(k for k in kinds if _hash_labels(before, k) != _hash_labels(labels, k))
            for kind in changed:
                revision.close("stored_score_labels", IS_COMPUTED, score_id=score_id, kind=kind)
            labels = labels.take(np.array([kind in changed for kind in labels.kind], dtype=bool))
        added.append(labels)
    revision.close(
        "stored_analyses", build_id_predicate("score_id", list(checksums)), analysis=ANALYSIS
    )
    for (score_id, digest, _), labels in zip(results, added, strict=True):
        add_score_labels(revision, score_id, labels, origin="computed", source=SOURCE)
        revision.add("stored_analyses", score_id=score_id, analysis=ANALYSIS, checksum=digest)


def _hash_labels(labels: ScoreLabels, kind: str) -> str:
    labels = labels.take(labels.kind == kind)
    return compute_checksum(labels.take(np.lexsort((labels.written_index, labels.onset_tick))))


def count_computed_labels(session: Session, score_ids: list[int]) -> list[dict[str, object]]:
    """Return a row a kind: its computed labels, and those that no other label outranks."""
    return session.fetch_records(
        "SELECT kind, count(DISTINCT score_id) AS scores, count(*) AS labels,"
        " count(*) FILTER (is_effective) AS in_effect FROM score_labels"
        f" WHERE {IS_COMPUTED} AND {build_id_predicate('score_id', score_ids)}"
        " GROUP BY kind ORDER BY kind"
    )


def load_annotated_labels(session: Session, score_id: int) -> ScoreLabels:
    """Return the imported and corrected labels that hold, in order of onset."""
    from_clause = "FROM score_labels WHERE score_id = ? AND is_effective AND origin <> 'computed'"
    return fetch_columns(
        session, ScoreLabels, f"{from_clause} ORDER BY onset_tick, kind, end_tick", score_id
    )


def compute_mean_velocities(session: Session, score_id: int, note_count: int) -> Floats:
    """Return each written note's mean velocity over all performances, or NaN."""
    rows = session.fetch_table(
        "SELECT written_index, avg(velocity) AS velocity FROM notes"
        " WHERE score_id = ? AND match_kind = 'match' AND velocity > 0 GROUP BY written_index",
        [score_id],
    )
    velocities = np.full(note_count, np.nan)
    velocities[rows["written_index"].to_numpy()] = rows["velocity"].to_numpy()
    return velocities


def get_score_works(session: Session, score_ids: list[int]) -> dict[int, str]:
    """Return the work of each score, by score id, in order of work and piece."""
    return dict(
        session.fetch_rows(
            "SELECT score_id, work FROM scores"
            f" WHERE {build_id_predicate('score_id', score_ids)} ORDER BY work, piece, score_id"
        )
    )
