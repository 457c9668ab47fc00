"""Passing a score through the views without storing it.

Temporary tables shadow the stored ones of the same name, also in views. They belong to one
connection, and that one is read-only, so the store can't change.
"""

import pyarrow as pa

from corpus.errors import CorpusError
from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Ints
from corpus.music.score import Score
from corpus.rendering.features import MelodyColumns, ScoreFeatures
from corpus.store import Revision, Session
from corpus.store.features.reader import fetch_score_tables
from corpus.store.tables.labels import add_score_labels
from corpus.store.tables.notes import add_score, add_unfolding

_SCORE_TABLES = (
    "stored_performances",
    "stored_alignments",
    "stored_pieces",
    "stored_works",
    "stored_scores",
    "stored_measures",
    "stored_written_notes",
    "stored_directions",
    "stored_unfoldings",
    "stored_measure_passes",
    "stored_score_labels",
)
_PIECE_ID = 1


def read_score_features(
    session: Session,
    score: Score,
    path: Ints,
    labels: ScoreLabels | pa.Table,
    columns: MelodyColumns | None,
    *,
    dataset: str,
    piece: str,
) -> ScoreFeatures:
    """Return the features of `score` along `path`, computed by the views.

    `labels` are its computed analyses, or the result of `load_label_rows` for a stored score.
    """
    connection = session.connection
    connection.execute(
        ";".join(f"CREATE TEMP TABLE {table} AS FROM {table} LIMIT 0" for table in _SCORE_TABLES)
    )
    revision = Revision(connection, "")
    score_id = add_score(revision, _PIECE_ID, score, "temporary")
    unfolding_id = add_unfolding(revision, score_id, score, path)
    names = {"dataset": dataset, "piece": piece, "work": piece}
    revision.add("stored_pieces", piece_id=_PIECE_ID, score_id=score_id, **names)
    if isinstance(labels, pa.Table):
        revision.add("stored_score_labels", labels, score_id=score_id)
    else:
        add_score_labels(revision, score_id, labels, origin="computed", source=None)
    predicate = f"score_id = {score_id} AND unfolding_id = {unfolding_id}"
    tables = fetch_score_tables(revision, predicate, columns)
    connection.execute(";".join(f"DROP TABLE temp.{table}" for table in _SCORE_TABLES))
    if not tables:
        raise CorpusError(f"The score {piece!r} has no pitched notes to play.")
    return ScoreFeatures(score, path, *tables[unfolding_id])
