"""The quality and the timing of alignments, which are recomputed whenever their links change."""

from collections.abc import Iterator

import pyarrow as pa

from corpus.music.alignment import Alignment, Links
from corpus.music.performance import PlayedNotes
from corpus.music.quality import compute_quality
from corpus.music.score import Score
from corpus.music.timing import NoteFigures, Passages, compute_timing
from corpus.store import Revision, Session
from corpus.store.engine.arrow import fetch_columns, to_arrow
from corpus.store.engine.sql_text import build_validity_predicate
from corpus.store.tables.notes import load_cached_played_notes, load_cached_score, load_path

type AlignmentTiming = tuple[NoteFigures, Passages]
type DerivedValues = tuple[float, AlignmentTiming]

_TIMING_TABLES = ("stored_figures", "stored_passages")


def add_timing(revision: Revision, alignment_id: int, timing: AlignmentTiming) -> None:
    """Store the timing of a new alignment."""
    for table, rows in zip(_TIMING_TABLES, timing, strict=True):
        revision.add(table, to_arrow(rows), alignment_id=alignment_id)


def compute_derived(score: Score, played: PlayedNotes, alignment: Alignment) -> DerivedValues:
    """Return the quality and the timing of an alignment."""
    return compute_quality(score, played, alignment.links), compute_timing(score, played, alignment)


def save_derived(revision: Revision, alignment_id: int, values: DerivedValues) -> None:
    """Replace the stored quality and timing of an alignment, where they differ."""
    quality, timing = values
    for table, rows in _find_changed_timing(revision, alignment_id, timing):
        revision.close(table, alignment_id=alignment_id)
        revision.add(table, rows, alignment_id=alignment_id)
    if revision.close("stored_qualities", f"quality <> '{quality!r}'", alignment_id=alignment_id):
        revision.add("stored_qualities", alignment_id=alignment_id, quality=quality)


def refresh_derived_rows(revision: Revision) -> None:
    """Update quality and timing of the existing alignments whose links `revision` changed."""
    for alignment_id in revision.fetch_list(
        "SELECT alignment_id FROM stored_matches WHERE valid_from = $1 OR valid_to = $1"
        " INTERSECT SELECT alignment_id FROM stored_alignments WHERE valid_to IS NULL"
        " INTERSECT SELECT alignment_id FROM stored_alignments"
        " WHERE valid_from < $1 AND coalesce(valid_to, $1) = $1",
        [revision.number],
    ):
        inputs = _load_inputs(revision, alignment_id, revision.number)
        save_derived(revision, alignment_id, compute_derived(*inputs))


def add_missing_qualities(session: Session) -> None:
    """Compute the quality of each alignment from an older format. This adds no revision."""
    for alignment_id, first_revision in session.fetch_rows(
        "SELECT alignment_id, min(valid_from) FROM stored_alignments"
        " ANTI JOIN stored_qualities USING (alignment_id)"
        " GROUP BY alignment_id ORDER BY min(score_id), alignment_id"
    ):
        # The current links or, if an undo has closed all, the last ones.
        clause = "QUALIFY rank() OVER (ORDER BY valid_to DESC NULLS FIRST) = 1"
        score, played, alignment = _load_inputs(session, alignment_id, first_revision, clause)
        session.connection.execute(
            "INSERT INTO stored_qualities (alignment_id, quality, valid_from) VALUES (?, ?, ?)",
            [alignment_id, compute_quality(score, played, alignment.links), first_revision],
        )


def add_missing_timings(session: Session) -> None:
    """Compute the timing of each alignment from an older format, at each of its revisions."""
    for alignment_id, number in session.fetch_rows(
        """SELECT alignment_id, revision FROM (
            SELECT DISTINCT alignment_id, unnest([valid_from, valid_to]) AS revision
            FROM stored_matches ANTI JOIN stored_passages USING (alignment_id)
        ) WHERE revision IS NOT NULL ORDER BY ALL"""
    ):
        inputs = _load_inputs(session, alignment_id, number)
        if not len(inputs[2].links):  # An undo closed the alignment, and a redo may reopen it.
            continue
        for table, rows in _find_changed_timing(session, alignment_id, compute_timing(*inputs)):
            session.connection.register("timing_rows", rows).execute(
                f"""UPDATE {table} SET valid_to = {number}
                WHERE alignment_id = {alignment_id} AND valid_to IS NULL;
                INSERT INTO {table} BY NAME
                SELECT *, {alignment_id} AS alignment_id, {number} AS valid_from
                FROM timing_rows"""
            ).unregister("timing_rows")


def _find_changed_timing(
    session: Session, alignment_id: int, timing: AlignmentTiming
) -> Iterator[tuple[str, pa.Table]]:
    """Yield the name and the new rows of each timing table whose stored rows differ."""
    for table, rows in zip(_TIMING_TABLES, map(to_arrow, timing), strict=True):
        stored_rows = session.fetch_rows(
            f"SELECT {', '.join(rows.column_names)} FROM {table}"
            f" WHERE alignment_id = {alignment_id} AND valid_to IS NULL"
        )
        if set(stored_rows) != set(zip(*rows.to_pydict().values(), strict=True)):
            yield table, rows


def _load_inputs(
    session: Session, alignment_id: int, number: int, clause: str = ""
) -> tuple[Score, PlayedNotes, Alignment]:
    """Return the arguments of `compute_timing` as of revision `number`.

    An SQL `clause` selects other links than that revision's.
    """
    where = f"WHERE alignment_id = {alignment_id}"
    ((score_id, recording_id, unfolding_id),) = session.fetch_rows(
        f"SELECT score_id, recording_id, unfolding_id FROM stored_alignments {where}"
        f" ORDER BY valid_from > {number}, valid_from DESC LIMIT 1"
    )
    clause = clause or f"AND {build_validity_predicate(number)}"
    links = fetch_columns(session, Links, f"FROM stored_matches {where} {clause}")
    return (
        load_cached_score(session, score_id),
        load_cached_played_notes(session, recording_id),
        Alignment(load_path(session, unfolding_id), links),
    )
