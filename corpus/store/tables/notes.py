"""Scores, unfoldings and recordings. They are immutable: a new version gets a new id."""

import hashlib
from collections.abc import Callable
from typing import Any

from corpus.music.columns import Columns, Ints, compute_checksum
from corpus.music.fingerprint import compute_fingerprint
from corpus.music.melody import find_top_voice
from corpus.music.performance import Pedals, Performance, PlayedNotes
from corpus.music.repeats import compute_full_path
from corpus.music.score import Directions, Measures, Score, WrittenNotes
from corpus.music.unfolding import MeasurePasses, compute_measure_passes
from corpus.store import Revision, Session
from corpus.store.engine.arrow import build_array, fetch_columns, to_arrow

_cache: dict[str, tuple[object, Any]] = {}


def add_score(revision: Revision, piece_id: int, score: Score, source: str) -> int:
    """Store a score unless the piece already has that version, and return its id.

    `source` is its format, such as musicxml, or inferred for one extracted from a performance.
    """
    content = compute_checksum(score.measures, score.notes, score.directions)
    key = {"piece_id": piece_id, "checksum": f"{content}/{score.ticks_per_quarter}"}
    score_id, is_new = revision.get_or_allocate_id("stored_scores", "score_id", **key)
    if not is_new:
        return score_id
    revision.add(
        "stored_scores",
        score_id=score_id,
        source=source,
        ticks_per_quarter=score.ticks_per_quarter,
        ids_have_pass=score.ids_have_pass,
        title=score.title or None,
        composer=score.composer or None,
        fingerprint=compute_fingerprint(score).astype("<u4").tobytes(),
        full_unfolding_id=add_unfolding(
            revision, score_id, score, compute_full_path(score.measures)
        ),
        **key,
    )
    notes = to_arrow(score.notes, "written_index")
    notes = notes.append_column("is_top_voice", build_array(find_top_voice(score.notes)))
    directions = to_arrow(score.directions, "direction_index")
    revision.add("stored_measures", to_arrow(score.measures, "measure_index"), score_id=score_id)
    revision.add("stored_written_notes", notes, score_id=score_id)
    revision.add("stored_directions", directions, score_id=score_id)
    return score_id


def add_unfolding(revision: Revision, score_id: int, score: Score, path: Ints) -> int:
    """Return the id of a path through a score. Performances that take one path share it."""
    path_checksum = hashlib.sha256(path.astype("<i8").tobytes()).hexdigest()
    key = {"score_id": score_id, "checksum": path_checksum}
    unfolding_id, is_new = revision.get_or_allocate_id("stored_unfoldings", "unfolding_id", **key)
    if is_new:
        passes = to_arrow(compute_measure_passes(score.measures, path), "path_index")
        revision.add("stored_unfoldings", unfolding_id=unfolding_id, **key)
        revision.add("stored_measure_passes", passes, unfolding_id=unfolding_id, score_id=score_id)
    return unfolding_id


def load_score(session: Session, score_id: int) -> Score:
    """Return a score as it was ingested, without labels or corrections."""
    ((ticks_per_quarter, ids_have_pass, title, composer),) = session.fetch_rows(
        "SELECT ticks_per_quarter, ids_have_pass, title, composer FROM stored_scores"
        " WHERE score_id = ?",
        [score_id],
    )
    return Score(
        ticks_per_quarter,
        _load_rows(session, Measures, "measures", "measure_index", score_id=score_id),
        _load_rows(session, WrittenNotes, "written_notes", "written_index", score_id=score_id),
        _load_rows(session, Directions, "directions", "direction_index", score_id=score_id),
        title=title or "",
        composer=composer or "",
        ids_have_pass=ids_have_pass,
    )


def load_path(session: Session, unfolding_id: int) -> Ints:
    """Return the measure indices of an unfolding, in playing order."""
    return _load_rows(
        session, MeasurePasses, "measure_passes", "path_index", unfolding_id=unfolding_id
    ).measure_index


def add_recording(revision: Revision, performance: Performance, medium: str = "midi") -> int:
    """Store a recording unless an identical one exists, and return its id."""
    notes, pedals = performance.notes, performance.pedals
    key = {"checksum": compute_checksum(notes, pedals), "medium": medium}
    recording_id, is_new = revision.get_or_allocate_id("stored_recordings", "recording_id", **key)
    if is_new:
        revision.add(
            "stored_recordings",
            recording_id=recording_id,
            note_count=len(notes),
            duration_sec=float(notes.offset_sec.max()) if len(notes) else None,
            **key,
        )
        played = to_arrow(notes, "played_index")
        revision.add("stored_played_notes", played, recording_id=recording_id)
        revision.add("stored_pedals", to_arrow(pedals, "pedal_index"), recording_id=recording_id)
    return recording_id


def load_played_notes(session: Session, recording_id: int) -> PlayedNotes:
    """Return the notes of a recording."""
    return _load_rows(
        session, PlayedNotes, "played_notes", "played_index", recording_id=recording_id
    )


def load_recording(session: Session, recording_id: int) -> Performance:
    """Return the notes and pedals of a recording."""
    pedals = _load_rows(session, Pedals, "pedals", "pedal_index", recording_id=recording_id)
    return Performance(load_played_notes(session, recording_id), pedals)


def load_cached_score(session: Session, score_id: int) -> Score:
    """Return `load_score`, cached for the last score."""
    return _load_cached(session, "score", score_id, load_score)


def load_cached_played_notes(session: Session, recording_id: int) -> PlayedNotes:
    """Return `load_played_notes`, cached for the last recording."""
    return _load_cached(session, "recording", recording_id, load_played_notes)


def _load_cached[Content](
    session: Session, kind: str, row_id: int, load: Callable[[Session, int], Content]
) -> Content:
    """Cache the last item of each `kind`, since consecutive edits concern one piece.

    The key is its row, whose checksum stays valid across stores and purges.
    """
    row = session.fetch_rows(f"FROM stored_{kind}s WHERE {kind}_id = {int(row_id)}")
    if kind not in _cache or _cache[kind][0] != row:
        _cache[kind] = row, load(session, row_id)
    content: Content = _cache[kind][1]
    return content


def _load_rows[ColumnsT: Columns](
    session: Session, table_type: type[ColumnsT], name: str, index_column: str, **owner: int
) -> ColumnsT:
    ((id_column, owner_id),) = owner.items()
    from_clause = f"FROM stored_{name} WHERE {id_column} = {int(owner_id)}"
    return fetch_columns(session, table_type, from_clause, sort_by=[index_column])
