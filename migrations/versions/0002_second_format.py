"""Upgrade the tables and rows of format 0001."""

import sqlalchemy as sa
from alembic import op

from corpus.music.works import infer_work

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_view_data()
    _add_qualities()
    _add_timings()
    _merge_works()
    _add_correction_conflicts()
    _add_reader_version()


def _add_reader_version() -> None:
    """Existing files get NULL, so that the next ingest into their dataset parses them again."""
    op.add_column("stored_source_files", sa.Column("reader_version", sa.Integer(), nullable=True))


def _define_validity() -> list[sa.Column[int]]:
    return [
        sa.Column("valid_from", sa.Integer(), nullable=False),
        sa.Column("valid_to", sa.Integer(), nullable=True),
    ]


def _add_qualities() -> None:
    """Create the table empty: the store computes missing qualities after any upgrade."""
    op.create_table(
        "stored_qualities",
        sa.Column("alignment_id", sa.Integer(), nullable=False),
        sa.Column("quality", sa.Double(), nullable=False),
        *_define_validity(),
        comment="One row per alignment. It is derived from the alignment's rows, so undo recomputes it.",
    )
    op.drop_column("stored_alignments", "quality")


def _add_view_data() -> None:
    """Existing views keep their queries: opening a store must not read the files that it names."""
    op.add_column("stored_user_views", sa.Column("original_query", sa.String(), nullable=True))
    op.create_table(
        "stored_view_data",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        comment="One row per copy of outside data that a saved view reads: a Parquet file.",
    )


def _add_correction_conflicts() -> None:
    """Also list the corrections that format 0001 left behind on a non-primary alignment."""
    op.create_table(
        "stored_correction_conflicts",
        sa.Column("conflict_id", sa.Integer(), nullable=False),
        sa.Column("subject", sa.String(), nullable=False),
        sa.Column("subject_id", sa.Integer(), nullable=False),
        sa.Column("type", sa.String(), nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("score_id", sa.Integer(), nullable=True),
        sa.Column("unfolding_id", sa.Integer(), nullable=True),
        sa.Column("written_index", sa.Integer(), nullable=True),
        sa.Column("pass_number", sa.Integer(), nullable=True),
        sa.Column("recording_id", sa.Integer(), nullable=True),
        sa.Column("played_index", sa.Integer(), nullable=True),
        sa.Column("start_position", sa.Double(), nullable=True),
        sa.Column("end_position", sa.Double(), nullable=True),
        sa.Column("label", sa.String(), nullable=True),
        sa.Column("value", sa.Double(), nullable=True),
        sa.Column("is_removal", sa.Boolean(), nullable=False),
        *_define_validity(),
        sa.CheckConstraint("subject IN ('piece', 'performance')"),
        comment="One row per correction that is not in effect, in terms of the versions in which it last held.",
    )
    op.execute(
        """INSERT INTO stored_correction_conflicts BY NAME
        WITH corrected AS (
            SELECT
                performance_id, is_primary, name, score_id, unfolding_id, recording_id, kind,
                written_index, pass_number, played_index, played_pitch, onset_sec,
                greatest(a.valid_from, m.valid_from) AS valid_from
            FROM stored_alignments AS a JOIN stored_matches AS m USING (alignment_id)
            WHERE is_corrected AND a.valid_to IS NULL AND m.valid_to IS NULL
        )
        SELECT
            row_number() OVER (
                ORDER BY performance_id, c.played_index, c.written_index, c.pass_number
            ) AS conflict_id,
            'performance' AS subject, performance_id AS subject_id, 'link' AS type, kind,
            kind || ' ' || concat_ws(
                ' with ',
                w.note_id || ', pass ' || pass_number,
                format('pitch {} at {:.3f}s', played_pitch, onset_sec)
            ) AS description,
            'it was made on the ' || name || ' alignment' AS reason,
            c.score_id, unfolding_id, c.written_index, pass_number, recording_id, played_index,
            false AS is_removal, valid_from
        FROM corrected AS c
        LEFT JOIN stored_written_notes AS w
            ON w.score_id = c.score_id AND w.written_index = c.written_index
        WHERE NOT is_primary AND NOT EXISTS (
            FROM corrected AS p
            WHERE p.is_primary AND p.performance_id = c.performance_id AND p.kind = c.kind
                AND p.score_id = c.score_id AND p.pass_number = c.pass_number
                AND p.written_index IS NOT DISTINCT FROM c.written_index
                AND p.played_index IS NOT DISTINCT FROM c.played_index
        )"""
    )


def _merge_works() -> None:
    """Shorten work names that kept a movement or a take. The store then compares the notes."""
    op.create_table(
        "stored_works",
        sa.Column("piece_id", sa.Integer(), nullable=False),
        sa.Column("work", sa.String(), nullable=False),
        *_define_validity(),
        comment="One row per piece whose work is merged with another by its notes. It is derived.",
    )
    op.add_column("stored_scores", sa.Column("fingerprint", sa.LargeBinary(), nullable=True))
    connection = op.get_bind()
    derived = connection.exec_driver_sql(
        "SELECT DISTINCT piece_id, piece, composer, work FROM stored_pieces AS p"
        " WHERE work IS DISTINCT FROM title AND NOT EXISTS (FROM stored_metadata"
        " WHERE (subject, subject_id, key, value) = ('piece', p.piece_id, 'work', p.work))"
    )
    update = sa.text("UPDATE stored_pieces SET work = :new WHERE piece_id = :id AND work = :old")
    for piece_id, piece, composer, old in derived.fetchall():
        if (new := infer_work(piece, composer)) != old and old.startswith(new):
            connection.execute(update, {"new": new, "id": piece_id, "old": old})


def _add_timings() -> None:
    """Create the tables empty: the store computes missing timings after any upgrade."""
    op.create_table(
        "stored_figures",
        sa.Column("alignment_id", sa.Integer(), nullable=False),
        sa.Column("written_index", sa.Integer(), nullable=False),
        sa.Column("pass_number", sa.Integer(), nullable=False),
        sa.Column("onset_sec", sa.Double(), nullable=True),
        sa.Column("offset_sec", sa.Double(), nullable=True),
        *_define_validity(),
        comment="One row per matched note whose figure differs from its own key press."
        " Derived from matches.",
    )
    op.create_table(
        "stored_passages",
        sa.Column("alignment_id", sa.Integer(), nullable=False),
        sa.Column("passage_number", sa.Integer(), nullable=False),
        sa.Column("start_tick", sa.BigInteger(), nullable=False),
        sa.Column("end_tick", sa.BigInteger(), nullable=False),
        sa.Column("first_onset_sec", sa.Double(), nullable=True),
        sa.Column("last_onset_sec", sa.Double(), nullable=True),
        *_define_validity(),
        comment="One row per span played without a restart, cut or pause. Derived from matches.",
    )


def downgrade() -> None:
    op.drop_column("stored_source_files", "reader_version")
    op.drop_table("stored_passages")
    op.drop_table("stored_figures")
    op.drop_table("stored_works")
    op.drop_column("stored_scores", "fingerprint")
    op.drop_table("stored_correction_conflicts")
    op.drop_table("stored_view_data")
    op.drop_column("stored_user_views", "original_query")
    op.add_column("stored_alignments", sa.Column("quality", sa.Double(), nullable=True))
    op.drop_table("stored_qualities")
