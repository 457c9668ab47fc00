"""Endpoints that give components a score and a performance. `web/passage.js` reads the result."""

import threading
from collections import OrderedDict
from functools import cache, lru_cache
from typing import Any

import numpy as np

from corpus.dashboards.component import endpoint
from corpus.dashboards.context import get_store, read
from corpus.dashboards.rolls import serialize_notes, serialize_pedal
from corpus.formats.musicxml_excerpts import ScoreExcerpts, find_excerpt_starts
from corpus.music.review import AlignmentReview, review_alignment
from corpus.music.unfolding import compute_measure_passes
from corpus.workflows.browse.engraving import Engraver, load_excerpts
from corpus.workflows.browse.passages import Passage, load_passage, load_score_passage, reload_links

type Json = dict[str, Any]

_MAX_CACHED_PASSAGES = 8
_passage_cache: OrderedDict[str, Passage] = OrderedDict()
_excerpt_lock = threading.Lock()
_MEASURE_COLUMNS = ("bar", "onset_tick", "duration_ticks", "start_in_bar_ticks", "beat_type")
_WRITTEN_COLUMNS = (
    *("note_id", "measure_index", "onset_tick", "duration_ticks", "pitch"),
    *("step", "alter", "octave", "grace_order", "tied_from"),
)


def reload_passage(performance: str) -> Passage:
    """Return `performance` at the last revision, reusing its cached notes if they are unchanged."""
    previous = _passage_cache.pop(performance, None)
    _passage_cache[performance] = current = (
        reload_links(get_store(), previous) if previous else load_passage(get_store(), performance)
    )
    if len(_passage_cache) > _MAX_CACHED_PASSAGES:
        _passage_cache.popitem(last=False)
    return current


@endpoint
def get_passage(performance: str | None = None, score_id: int = 0) -> Json:
    """Return a performance with its score, or else a score alone."""
    passage = read(load_passage, performance) if performance else read(load_score_passage, score_id)
    if performance:
        _passage_cache[performance] = passage
    score, notes, measures = passage.score, passage.score.notes, passage.score.measures
    alignment_review = review_alignment(score, passage.performance.notes, passage.alignment)
    passes = zip(
        alignment_review.notes.written_index.tolist(),
        alignment_review.notes.pass_number.tolist(),
        strict=True,
    )
    return {
        "performance": performance,
        "score": {
            "id": passage.score_id,
            "checksum": passage.score_checksum,
            "ticks_per_quarter": score.ticks_per_quarter,
            "excerpt_starts": find_excerpt_starts(score),
        },
        "measures": {name: getattr(measures, name) for name in _MEASURE_COLUMNS},
        "passes": compute_measure_passes(measures, passage.alignment.path).get_arrays(),
        "written": {name: getattr(notes, name) for name in _WRITTEN_COLUMNS},
        "score_notes": alignment_review.notes.get_arrays()
        | {"id": [score.format_score_note_id(*key) for key in passes]},
        "played": serialize_notes(passage.performance.notes),
        "pedal": serialize_pedal(passage.performance.pedals),
        "knots": {"ticks": alignment_review.knot_ticks, "secs": alignment_review.knot_secs},
        **serialize_links(passage, alignment_review),
    }


def serialize_links(passage: Passage, alignment_review: AlignmentReview | None = None) -> Json:
    """Return the links as JSON. `layout` changes when they no longer fit the component's notes."""
    alignment_review = alignment_review or review_alignment(
        passage.score, passage.performance.notes, passage.alignment
    )
    links, stored = passage.alignment.links, passage.stored
    version_ids = (stored.alignment_id, stored.unfolding_id, stored.recording_id) if stored else ()
    return {
        "revision": passage.revision,
        "layout": str((passage.score_id, len(alignment_review.notes), *version_ids)),
        "links": {
            "kind": links.kind,
            "score": alignment_review.rows,
            "played": links.played_index,
            "is_unison": links.is_unison.astype(np.int8),
            "is_corrected": links.is_corrected.astype(np.int8),
            "confidence": links.confidence,
            "doubt": alignment_review.review_reasons,
        },
    }


@endpoint
def engrave_excerpt(score_id: int, checksum: str, excerpt: int) -> str:
    """Return the SVG of the score's excerpt with the index `excerpt`."""
    with _excerpt_lock:  # A page asks for several excerpts at once.
        return _engrave_cached(_load_cached_excerpts(score_id, checksum).documents[excerpt])


@cache
def get_engraver() -> Engraver:
    """Return the shared engraver, whose process starts at the first call."""
    return Engraver()


@lru_cache(maxsize=8)
def _load_cached_excerpts(score_id: int, _checksum: str) -> ScoreExcerpts:
    return load_excerpts(get_store(), score_id)


@lru_cache(maxsize=400)
def _engrave_cached(document: str) -> str:
    return get_engraver().engrave(document)
