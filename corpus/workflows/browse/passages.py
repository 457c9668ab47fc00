"""A score with its performance, alignment and annotations, as the editors show them."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError
from corpus.music.alignment import MATCH, Alignment, Links
from corpus.music.columns import NO_INDEX
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Score
from corpus.store import Session, Store
from corpus.store.reports import browsing
from corpus.store.reports.browsing import get_score_checksum
from corpus.store.tables.alignments import list_alignments, load_alignment
from corpus.store.tables.catalogue import StoredPerformance, find_performance
from corpus.store.tables.notes import load_recording, load_score
from corpus.workflows.align.review import find_alignment
from corpus.workflows.curation.editing import check_not_stale, get_edit_scope

_LABEL_KINDS = ["key", "harmony", "cadence", "phrase"]


@dataclass(frozen=True)
class Passage:
    """A score and a performance at `revision`.

    Without an alignment, the path takes no repeat and there are no links.
    """

    revision: int
    stored: StoredPerformance | None
    score_id: int
    score_checksum: str
    score: Score
    performance: Performance
    alignment: Alignment


def load_passage(store: Store, performance: str) -> Passage:
    """Return `performance` with its score and its primary alignment."""
    with store.read() as session:
        stored = find_performance(session, performance)
        if stored.score_id is None:
            raise CorpusError(
                f"{stored.performance} has no score. Add one on the Corpus page, then align it."
            )
        return _build_passage(session, stored.score_id, stored)


def load_score_passage(store: Store, score_id: int) -> Passage:
    """Return a score as a passage with no played notes."""
    with store.read() as session:
        return _build_passage(session, score_id, None)


def reload_links(store: Store, previous: Passage) -> Passage:
    """Return `previous` at the last revision, reading only the links unless more has changed."""
    assert previous.stored
    with store.read() as session:
        stored = find_performance(session, previous.stored.performance)
        if stored == previous.stored and stored.alignment_id is not None:
            alignment = load_alignment(session, stored.alignment_id)
            return replace(previous, revision=session.get_last_revision(), alignment=alignment)
    return load_passage(store, stored.performance)


def check_unchanged(store: Store, performance: str, seen_revision: int) -> None:
    """Raise ConflictError if `performance` or its score has changed since `seen_revision`."""
    with store.read() as session:
        check_not_stale(
            session, get_edit_scope(find_performance(session, performance)), seen_revision
        )


def list_overlay_alignments(store: Store, performance: str) -> list[str]:
    """Return the names of the alignments that can be laid over the primary one."""
    with store.read() as session:
        stored = find_performance(session, performance)
        rows = list_alignments(session, [stored.performance_id])
    return [
        row.name for row in rows if not row.is_primary and row.recording_id == stored.recording_id
    ]


def load_overlay(store: Store, passage: Passage, name: str) -> list[str | None]:
    """Return for each played note the id of its score note in another alignment, or None."""
    assert passage.stored
    with store.read() as session:
        other = find_alignment(session, passage.stored.performance_id, name)
        links = load_alignment(session, other.alignment_id).links
        score = load_score(session, other.score_id)
    partners: list[str | None] = [None] * len(passage.performance.notes)
    pairs = links.take((links.kind == MATCH) & (links.played_index != NO_INDEX))
    for written_index, pass_number, played_index in zip(
        pairs.written_index, pairs.pass_number, pairs.played_index, strict=True
    ):
        partners[played_index] = score.format_score_note_id(written_index, pass_number)
    return partners


def _build_passage(session: Session, score_id: int, stored: StoredPerformance | None) -> Passage:
    score = load_score(session, score_id)
    if stored and stored.alignment_id is not None:
        alignment = load_alignment(session, stored.alignment_id)
    else:
        alignment = Alignment(np.arange(len(score.measures)), Links.from_arrays())
    played = (
        load_recording(session, stored.recording_id)
        if stored
        else Performance(PlayedNotes.from_arrays())
    )
    checksum = get_score_checksum(session, score_id)
    return Passage(
        session.get_last_revision(), stored, score_id, checksum, score, played, alignment
    )


@dataclass(frozen=True)
class Annotations:
    """The effective annotations at `revision`, each with its origin."""

    revision: int
    notes: pa.Table
    labels: pa.Table
    beats: pa.Table


def load_annotations(store: Store, score_id: int, performance: str | None) -> Annotations:
    """Return the note annotations and labels of a score, and the beats of `performance`."""
    with store.read() as session:
        performance_id = find_performance(session, performance).performance_id if performance else 0
        return Annotations(
            session.get_last_revision(),
            browsing.load_note_annotations(session, score_id),
            browsing.load_position_labels(session, score_id, _LABEL_KINDS),
            browsing.load_beat_labels(session, performance_id),
        )
