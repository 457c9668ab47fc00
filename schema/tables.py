"""The store's tables. Users query the views; `corpus.music` explains the note-level columns.

A versioned table's rows are closed and added, never overwritten: a row holds from the revision
`valid_from` until, but not including, `valid_to`. The other tables hold content that never
changes, and are reached through a versioned row. There are no foreign keys, which in DuckDB
block later migrations; `corpus check` tests integrity instead.
"""

from functools import partial
from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData()

INT, BIG, TEXT, BOOL = sa.Integer(), sa.BigInteger(), sa.String(), sa.Boolean()
REAL: sa.Double[float] = sa.Double()

_define_column = partial(sa.Column[Any], nullable=False)
_define_nullable = sa.Column[Any]


def _restrict_values(column: str, *values: str) -> sa.CheckConstraint:
    return sa.CheckConstraint(f"{column} IN ({', '.join(repr(value) for value in values)})")


def _define_origin() -> tuple[sa.Column[Any], sa.CheckConstraint]:
    """Return the column for who made a row: a person outranks an import, and that a computation."""
    constraint = _restrict_values("origin", "person", "imported", "computed")
    return _define_column("origin", TEXT), constraint


def _define_table(name: str, comment: str, *items: sa.schema.SchemaItem) -> None:
    sa.Table(name, metadata, *items, comment=comment)


def _define_versioned_table(name: str, comment: str, *items: sa.schema.SchemaItem) -> None:
    validity = _define_column("valid_from", INT), _define_nullable("valid_to", INT)
    _define_table(name, comment, *items, *validity)


# History

_define_table(
    "stored_revisions",
    "One row per write.",
    sa.Column("revision", INT, primary_key=True, autoincrement=False),
    _define_column("created_utc", sa.DateTime()),
    _define_column("author", TEXT),
    _define_column("message", TEXT),
    _define_nullable("undoes", INT),
)
_define_table(
    "stored_tags",
    "One row per name given to a revision.",
    sa.Column("tag", TEXT, primary_key=True),
    _define_column("revision", INT),
)
_define_table(
    "stored_view_files",
    "One row per built-in view, with the checksum of the SQL that made it.",
    _define_column("name", TEXT),
    _define_column("checksum", TEXT),
)

# Catalogue

_define_table(
    "stored_contents",
    "One row per distinct source file: its bytes, compressed with Zstandard.",
    _define_column("content_id", INT),
    _define_column("checksum", TEXT),
    _define_column("size_bytes", BIG),
    _define_column("content", sa.LargeBinary()),
)
_define_versioned_table(
    "stored_source_files",
    "One row per ingested file, with the piece or performance that it belongs to.",
    _define_column("dataset", TEXT),
    _define_column("role", TEXT),
    _define_column("path", TEXT),
    _define_column("origin_path", TEXT),
    _define_column("checksum", TEXT),
    _define_nullable("piece_id", INT),
    _define_nullable("performance_id", INT),
    _define_nullable("reader_version", INT),  # NULL for a file that format 0001 stored.
)
_define_versioned_table(
    "stored_pieces",
    "One row per piece or movement of a dataset, with its current score.",
    _define_column("piece_id", INT),
    _define_column("dataset", TEXT),
    _define_column("piece", TEXT),
    _define_column("work", TEXT),
    _define_nullable("composer", TEXT),
    _define_nullable("title", TEXT),
    _define_nullable("score_id", INT),
)
_define_versioned_table(
    "stored_works",
    "One row per piece whose work is merged with another by its notes. It is derived.",
    _define_column("piece_id", INT),
    _define_column("work", TEXT),
)
_define_versioned_table(
    "stored_performers",
    "One row per performer of a dataset.",
    _define_column("performer_id", INT),
    _define_column("dataset", TEXT),
    _define_column("performer", TEXT),
)
_define_versioned_table(
    "stored_performances",
    "One row per performance, with its current recording.",
    _define_column("performance_id", INT),
    _define_column("dataset", TEXT),
    _define_column("performance", TEXT),
    _define_nullable("piece_id", INT),
    _define_nullable("performer_id", INT),
    _define_column("recording_id", INT),
    _define_column("instrument", TEXT),
    _define_column("is_synthetic", BOOL),
)
_define_versioned_table(
    "stored_metadata",
    "One row per free-form fact about a piece, performer or performance.",
    _define_column("subject", TEXT),
    _restrict_values("subject", "piece", "performer", "performance"),
    _define_column("subject_id", INT),
    _define_column("key", TEXT),
    _define_nullable("value", TEXT),
    *_define_origin(),
)
_define_versioned_table(
    "stored_collections",
    "One row per collection. Without a filter, its members are listed.",
    _define_column("collection", TEXT),
    _define_nullable("filter_sql", TEXT),
)
_define_versioned_table(
    "stored_collection_members",
    "One row per listed member of a collection.",
    _define_column("collection", TEXT),
    _define_column("performance_id", INT),
)

# Scores

_define_table(
    "stored_scores",
    "One row per version of a piece's score.",
    _define_column("score_id", INT),
    _define_column("piece_id", INT),
    _define_column("checksum", TEXT),
    _define_column("source", TEXT),
    _define_column("ticks_per_quarter", BIG),
    _define_column("ids_have_pass", BOOL),
    _define_nullable("title", TEXT),
    _define_nullable("composer", TEXT),
    _define_column("full_unfolding_id", INT),
    _define_nullable("fingerprint", sa.LargeBinary()),
)
_define_table(
    "stored_measures",
    "One row per written measure.",
    _define_column("score_id", INT),
    _define_column("measure_index", INT),
    _define_column("bar", INT),
    _define_nullable("bar_label", TEXT),
    _define_column("onset_tick", BIG),
    _define_column("duration_ticks", BIG),
    _define_column("start_in_bar_ticks", BIG),
    _define_column("beats", INT),
    _define_column("beat_type", INT),
    _define_column("key_fifths", INT),
    _define_nullable("key_mode", TEXT),
    _define_column("starts_repeat", BOOL),
    _define_column("repeat_times", INT),
    _define_nullable("volta", TEXT),
    _define_nullable("jumps", TEXT),
)
_define_table(
    "stored_written_notes",
    "One row per pitched note head.",
    _define_column("score_id", INT),
    _define_column("written_index", INT),
    _define_column("note_id", TEXT),
    _define_column("measure_index", INT),
    _define_column("onset_tick", BIG),
    _define_column("duration_ticks", BIG),
    _define_column("pitch", INT),
    _define_column("step", TEXT),
    _define_column("alter", INT),
    _define_column("octave", INT),
    _define_column("part", INT),
    _define_column("staff", INT),
    _define_column("voice", INT),
    _define_column("grace_order", INT),
    _define_nullable("tied_from", INT),
    _define_column("is_hidden", BOOL),
    _define_column("is_cue", BOOL),
    _define_nullable("marks", TEXT),
    _define_column("is_top_voice", BOOL),
)
_define_table(
    "stored_directions",
    "One row per slur, dynamic, hairpin, tempo mark, pedal mark or text in a score.",
    _define_column("score_id", INT),
    _define_column("direction_index", INT),
    _define_column("kind", TEXT),
    _define_column("onset_tick", BIG),
    _define_column("end_tick", BIG),
    _define_nullable("text", TEXT),
    _define_nullable("value", REAL),
    _define_column("part", INT),
    _define_column("staff", INT),
    _define_column("voice", INT),
    _define_nullable("first_note", INT),
    _define_nullable("last_note", INT),
)
_define_table(
    "stored_unfoldings",
    "One row per distinct path through a score's measures.",
    _define_column("unfolding_id", INT),
    _define_column("score_id", INT),
    _define_column("checksum", TEXT),
)
_define_table(
    "stored_measure_passes",
    "One row per measure played in an unfolding.",
    _define_column("unfolding_id", INT),
    _define_column("score_id", INT),
    _define_column("path_index", INT),
    _define_column("measure_index", INT),
    _define_column("pass_number", INT),
    _define_column("onset_tick", BIG),
)

# Performances

_define_table(
    "stored_recordings",
    "One row per version of what a performance played.",
    _define_column("recording_id", INT),
    _define_column("checksum", TEXT),
    _define_column("medium", TEXT),
    _define_column("note_count", INT),
    _define_nullable("duration_sec", REAL),
)
_define_table(
    "stored_played_notes",
    "One row per played note.",
    _define_column("recording_id", INT),
    _define_column("played_index", INT),
    _define_column("note_id", TEXT),
    _define_column("onset_sec", REAL),
    _define_column("offset_sec", REAL),
    _define_column("pitch", INT),
    _define_column("velocity", INT),
    _define_nullable("loudness_db", REAL),
    _define_column("channel", INT),
    _define_column("track", INT),
)
_define_table(
    "stored_pedals",
    "One row per pedal movement.",
    _define_column("recording_id", INT),
    _define_column("pedal_index", INT),
    _define_column("time_sec", REAL),
    _define_column("controller", INT),
    _define_column("value", INT),
)

# Matches and annotations

_define_versioned_table(
    "stored_alignments",
    "One row per alignment. A performance may have several; the views read its primary one.",
    _define_column("alignment_id", INT),
    _define_column("performance_id", INT),
    _define_column("recording_id", INT),
    _define_column("score_id", INT),
    _define_column("unfolding_id", INT),
    _define_column("name", TEXT),
    *_define_origin(),
    _define_column("is_primary", BOOL),
)
_define_versioned_table(
    "stored_qualities",
    "One row per alignment. It is derived from the alignment's rows, so undo recomputes it.",
    _define_column("alignment_id", INT),
    _define_column("quality", REAL),
)
_define_versioned_table(
    "stored_figures",
    "One row per matched note whose figure differs from its own key press. Derived from matches.",
    _define_column("alignment_id", INT),
    _define_column("written_index", INT),
    _define_column("pass_number", INT),
    _define_nullable("onset_sec", REAL),
    _define_nullable("offset_sec", REAL),
)
_define_versioned_table(
    "stored_passages",
    "One row per span played without a restart, cut or pause. Derived from matches.",
    _define_column("alignment_id", INT),
    _define_column("passage_number", INT),
    _define_column("start_tick", BIG),
    _define_column("end_tick", BIG),
    _define_nullable("first_onset_sec", REAL),
    _define_nullable("last_onset_sec", REAL),
)
_define_versioned_table(
    "stored_matches",
    "One row per matched pair, omitted note or extra note. It repeats the played note's values,"
    " which spares every query a join of the two largest tables.",
    _define_column("alignment_id", INT),
    _define_column("kind", TEXT),
    _restrict_values("kind", "match", "deletion", "insertion", "ornament"),
    _define_nullable("written_index", INT),
    _define_column("pass_number", INT),
    _define_nullable("played_index", INT),
    _define_column("is_unison", BOOL),
    _define_nullable("confidence", REAL),
    _define_column("is_corrected", BOOL),
    _define_nullable("played_pitch", INT),
    _define_nullable("onset_sec", REAL),
    _define_nullable("offset_sec", REAL),
    _define_nullable("velocity", INT),
    _define_nullable("loudness_db", REAL),
)
_define_versioned_table(
    "stored_score_labels",
    "One row per label on a written position or note. A person's removal hides what it outranks.",
    _define_column("score_id", INT),
    _define_column("kind", TEXT),
    _define_column("onset_tick", BIG),
    _define_column("end_tick", BIG),
    _define_nullable("written_index", INT),
    _define_nullable("label", TEXT),
    _define_nullable("value", REAL),
    *_define_origin(),
    _define_nullable("source", TEXT),
    _define_column("is_removal", BOOL),
)
_define_versioned_table(
    "stored_time_labels",
    "One row per label on a performance's time. A person's removal hides what it outranks.",
    _define_column("performance_id", INT),
    _define_column("kind", TEXT),
    _define_column("time_sec", REAL),
    _define_nullable("end_sec", REAL),
    _define_nullable("label", TEXT),
    _define_nullable("value", REAL),
    *_define_origin(),
    _define_nullable("source", TEXT),
    _define_column("is_removal", BOOL),
)
_define_versioned_table(
    "stored_correction_conflicts",
    "One row per correction that is not in effect, in terms of the versions in which it last held.",
    _define_column("conflict_id", INT),
    _define_column("subject", TEXT),
    _restrict_values("subject", "piece", "performance"),
    _define_column("subject_id", INT),
    _define_column("type", TEXT),
    _define_column("kind", TEXT),
    _define_column("description", TEXT),
    _define_column("reason", TEXT),
    _define_nullable("score_id", INT),
    _define_nullable("unfolding_id", INT),
    _define_nullable("written_index", INT),
    _define_nullable("pass_number", INT),
    _define_nullable("recording_id", INT),
    _define_nullable("played_index", INT),
    _define_nullable("start_position", REAL),
    _define_nullable("end_position", REAL),
    _define_nullable("label", TEXT),
    _define_nullable("value", REAL),
    _define_column("is_removal", BOOL),
)
_define_versioned_table(
    "stored_analyses",
    "One row per analysis computed for a score, with a checksum of its method and inputs.",
    _define_column("score_id", INT),
    _define_column("analysis", TEXT),
    _define_column("checksum", TEXT),
)

# Models

_define_versioned_table(
    "stored_user_views",
    "One row per query that a user saved as features or targets.",
    _define_column("name", TEXT),
    _define_column("query", TEXT),
    _define_nullable(
        "original_query", TEXT
    ),  # As typed, where `query` reads copies of its outside data.
)
_define_table(
    "stored_view_data",
    "One row per copy of outside data that a saved view reads: a Parquet file.",
    _define_column("name", TEXT),
    _define_column("content", sa.LargeBinary()),
)
_define_versioned_table(
    "stored_models",
    "One row per model. Parameters and body are JSON.",
    _define_column("model_id", INT),
    _define_column("model", TEXT),
    _define_column("kind", TEXT),
    _define_nullable("trained_on", TEXT),
    _define_nullable("trained_at_revision", INT),
    _define_nullable("seed", BIG),
    _define_column("parameters", TEXT),
    _define_column("views_checksum", TEXT),
    _define_nullable("inputs_checksum", TEXT),
    _define_column("body", TEXT),
)
_define_versioned_table(
    "stored_evaluations",
    "One row per evaluation of a model on a set. The result is a JSON list of rows.",
    _define_column("model_id", INT),
    _define_column("evaluated_on", TEXT),
    _define_column("method", TEXT),
    _define_column("result", TEXT),
)
