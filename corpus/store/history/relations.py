"""The unique and foreign keys of the versioned tables, which an undo must preserve."""

from dataclasses import dataclass

from corpus.store import Session


@dataclass(frozen=True)
class UniqueKey:
    """`key` is unique among the current rows of `table` that meet `condition`."""

    table: str
    key: str
    description: str
    condition: str = "true"


@dataclass(frozen=True)
class ForeignKey:
    """Rows of `table` need a current row of `parents`, a query with the same key columns."""

    table: str
    key: str
    parents: str
    description: str


UNIQUE_KEYS = (
    UniqueKey("stored_pieces", "dataset, piece", "a piece of that name"),
    UniqueKey("stored_performers", "dataset, performer", "a performer of that name"),
    UniqueKey("stored_performances", "performance", "a performance of that name"),
    UniqueKey("stored_source_files", "role, path, piece_id, performance_id", "that file"),
    UniqueKey("stored_metadata", "subject, subject_id, key, origin", "a value for that field"),
    UniqueKey("stored_collections", "lower(collection)", "a collection of that name"),
    UniqueKey("stored_collection_members", "collection, performance_id", "that member"),
    UniqueKey("stored_alignments", "performance_id", "another alignment", "is_primary"),
    UniqueKey("stored_alignments", "performance_id, name", "an alignment of that name"),
    UniqueKey(
        "stored_score_labels", "score_id, kind, onset_tick, written_index, origin", "a label"
    ),
    UniqueKey("stored_time_labels", "performance_id, kind, time_sec, origin", "a label"),
    UniqueKey("stored_analyses", "score_id, analysis", "that analysis"),
    UniqueKey("stored_user_views", "name", "a view of that name"),
    UniqueKey("stored_models", "model", "a model of that name"),
    UniqueKey("stored_evaluations", "model_id, evaluated_on, method", "that evaluation"),
)

_PIECES, _PERFORMANCES = "FROM stored_pieces", "FROM stored_performances"
_SCORES = (
    "SELECT score_id, valid_from, valid_to FROM stored_pieces"
    " UNION ALL SELECT score_id, valid_from, valid_to FROM stored_alignments"
)
_SUBJECTS = " UNION ALL ".join(
    f"SELECT '{subject}' AS subject, {subject}_id AS subject_id, valid_from, valid_to"
    f" FROM stored_{subject}s"
    for subject in ("piece", "performer", "performance")
)
FOREIGN_KEYS = (
    ForeignKey("stored_performances", "piece_id", _PIECES, "piece"),
    ForeignKey("stored_performances", "performer_id", "FROM stored_performers", "performer"),
    ForeignKey("stored_source_files", "piece_id", _PIECES, "piece"),
    ForeignKey("stored_source_files", "performance_id", _PERFORMANCES, "performance"),
    ForeignKey("stored_metadata", "subject, subject_id", _SUBJECTS, "piece or performance"),
    ForeignKey(
        "stored_collection_members",
        "collection",
        "FROM stored_collections WHERE filter_sql IS NULL",
        "collection",
    ),
    ForeignKey(
        "stored_correction_conflicts", "subject, subject_id", _SUBJECTS, "piece or performance"
    ),
    ForeignKey("stored_collection_members", "performance_id", _PERFORMANCES, "performance"),
    ForeignKey("stored_alignments", "performance_id, recording_id", _PERFORMANCES, "recording"),
    ForeignKey(
        "stored_alignments",
        "score_id",
        "SELECT s.score_id, valid_from, valid_to FROM stored_scores AS s"
        " JOIN stored_pieces USING (piece_id)",
        "piece",
    ),
    ForeignKey("stored_alignments", "score_id", _PIECES, "score"),
    ForeignKey("stored_matches", "alignment_id", "FROM stored_alignments", "alignment"),
    ForeignKey(
        "stored_matches", "alignment_id", "FROM stored_alignments WHERE is_primary", "alignment"
    ),
    ForeignKey("stored_score_labels", "score_id", _SCORES, "score"),
    ForeignKey("stored_analyses", "score_id", _SCORES, "score"),
    ForeignKey("stored_time_labels", "performance_id", _PERFORMANCES, "performance"),
    ForeignKey("stored_evaluations", "model_id", "FROM stored_models", "model"),
)


def list_versioned_tables(session: Session) -> list[str]:
    """Return the tables whose changes make up a revision. The others are derived from them."""
    query = (
        "SELECT table_name FROM duckdb_tables()"
        " WHERE sql LIKE '%valid_to INTEGER%' AND "
        "table_name NOT IN ('stored_qualities', 'stored_works',"
        " 'stored_figures', 'stored_passages')"
    )
    return sorted(name for name in session.fetch_list(query) if name.startswith("stored_"))


def list_changed_tables(session: Session, first: int, last: int) -> list[str]:
    """Return the tables that the revisions from `first` to `last` changed."""
    span = f"BETWEEN {first} AND {last}"
    query = " UNION ALL ".join(
        f"(SELECT '{table}' FROM {table} WHERE valid_from {span} OR valid_to {span} LIMIT 1)"
        for table in list_versioned_tables(session)
    )
    return sorted(name for name in session.fetch_list(query))
