"""Storing a rendering as an aligned, synthetic performance."""

from itertools import chain, count

from corpus.music.annotations import ScoreLabels
from corpus.music.score import Score
from corpus.music.works import infer_composer, infer_work
from corpus.rendering.renderer import Rendering
from corpus.store import Revision
from corpus.store.tables.alignments import add_alignment
from corpus.store.tables.analyses import save_analyses
from corpus.store.tables.catalogue import get_or_add_performer, list_performances
from corpus.store.tables.notes import add_recording, add_score


def choose_rendering_name(revision: Revision, rendering: Rendering, stem: str) -> tuple[str, bool]:
    """Return `stem` or the first free `stem-N`, and whether `rendering` is stored under it."""
    recording_id = add_recording(revision, rendering.performance)
    stored = {row.performance: row.recording_id for row in list_performances(revision)}
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    name = next(name for name in names if stored.get(name, recording_id) == recording_id)
    return name, name in stored


def add_rendered_piece(
    revision: Revision, dataset: str, piece: str, score: Score, source: str, labels: ScoreLabels
) -> tuple[int, int]:
    """Store a score file that was rendered, and return its piece id and score id."""
    key = {"dataset": dataset, "piece": piece}
    piece_id, is_new = revision.get_or_allocate_id("stored_pieces", "piece_id", **key)
    max_score_id = revision.fetch_value("SELECT coalesce(max(score_id), 0) FROM stored_scores")
    score_id = add_score(revision, piece_id, score, source)
    if is_new:
        composer = infer_composer(piece, score.composer, "")
        revision.add(
            "stored_pieces",
            piece_id=piece_id,
            score_id=score_id,
            work=infer_work(piece, composer),
            composer=composer,
            title=score.title or None,
            **key,
        )
    if score_id > max_score_id:
        # The views must see the melody that was played. The empty checksum marks it as stale.
        save_analyses(revision, [(score_id, "", labels)])
    return piece_id, score_id


def add_rendering(
    revision: Revision,
    rendering: Rendering,
    score: Score,
    *,
    name: str,
    dataset: str,
    performer: str,
    piece_id: int,
    score_id: int,
) -> None:
    """Store `rendering` of `score` as the performance `name`, with its alignment."""
    recording_id = add_recording(revision, rendering.performance)
    performance_id = revision.allocate_id("stored_performances", "performance_id")
    revision.add(
        "stored_performances",
        performance_id=performance_id,
        dataset=dataset,
        performance=name,
        piece_id=piece_id,
        performer_id=get_or_add_performer(revision, dataset, performer),
        recording_id=recording_id,
        instrument="piano",
        is_synthetic=True,
    )
    add_alignment(
        revision,
        rendering.alignment,
        score,
        rendering.performance.notes,
        performance_id=performance_id,
        score_id=score_id,
        recording_id=recording_id,
        origin="imported",  # It is exact, not estimated, so `align` must not replace it.
        name="rendered",
    )
