"""Beat tracking on stored performances."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache, partial
from io import BytesIO
from itertools import batched

import numpy as np

from corpus.beats.labels import (
    LOUDNESS,
    add_fixed_beats,
    compute_aligned_beats,
    convert_to_labels,
    select_beat_labels,
)
from corpus.beats.tracker import BeatHints, snap_to_fixed_beats, track_beats
from corpus.errors import ConflictError, CorpusError, FormatError
from corpus.music.alignment import Alignment
from corpus.music.annotations import TimeLabels
from corpus.music.columns import Floats
from corpus.music.metre import Beats
from corpus.music.performance import Performance
from corpus.music.score import Score
from corpus.runtime.executor import parallel_map
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Session, Store
from corpus.store.tables.alignments import list_piece_scores, load_alignment, set_piece
from corpus.store.tables.catalogue import StoredPerformance, find_performance
from corpus.store.tables.extraction import (
    list_inferred_score_ids,
    load_audio,
    load_time_labels_by_performance,
    replace_all_computed_labels,
)
from corpus.store.tables.items import list_performances_by_id
from corpus.store.tables.notes import load_played_notes, load_recording, load_score
from corpus.store.tables.sets import find_set
from corpus.workflows.beats.files import read_spectrum
lazy from corpus.audio.alignment import align_audio_beats
lazy from corpus.audio.onsets import AudioOnsets, detect_onsets, estimate_notes

PERFORMANCES_PER_REVISION = 100
_MIN_PARALLEL_NOTES = 30_000
_MAX_CANDIDATE_SCORES = 40


@dataclass
class ExtractionReport:
    """One row per processed performance, with the number skipped and the errors."""

    rows: list[dict[str, object]] = field(default_factory=list)
    skipped_count: int = 0
    refusals: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _TrackedBeats:
    row: StoredPerformance
    beats: Beats
    loudness: TimeLabels = field(default_factory=TimeLabels.from_arrays)
    piece_id: int | None = None  # The piece that a recording was found to play.


@dataclass(frozen=True, eq=False)
class _TrackingJob:
    row: StoredPerformance
    performance: Performance
    hints: BeatHints
    aligned: tuple[Score, Alignment] | None = None


def track_set_beats(
    store: Store, on: str, hints: BeatHints, progress: Progress = ignore_progress
) -> ExtractionReport:
    """Store beats for the set `on`, and return a report.

    Performances that have both notes and imported beats are skipped.
    """
    with store.read() as session:
        performances = find_set(session, on).performances
    report, done_count = ExtractionReport(), 0
    for batch in batched(performances, PERFORMANCES_PER_REVISION, strict=False):
        results = []
        for row, beats in _track_batch(store, batch, hints):
            if isinstance(beats, CorpusError):
                report.refusals.append(f"{row.performance}: {beats}")
            elif beats:
                results.append(beats)
            report.skipped_count += beats is None
            done_count += 1
            progress("Tracking beats", done_count, len(performances))
        report.rows += _save_beats(store, f"Track beats of {on}", results)
    return report


def track_performance_beats(store: Store, performance: str, hints: BeatHints) -> dict[str, object]:
    """Store beats for one `performance`, and return its row of the report."""
    with store.read() as session:
        row = find_performance(session, performance)
    ((_, beats),) = _track_batch(store, [row], hints)
    if isinstance(beats, CorpusError):
        raise beats
    if beats is None:
        raise CorpusError(f"{row.performance} has imported beats, which outrank tracked ones.")
    return _save_beats(store, f"Track beats of {row.performance}", [beats])[0]


def check_unchanged(session: Session, *rows: StoredPerformance) -> None:
    """Raise ConflictError if another writer has changed one of the `rows`."""
    ids = [row.performance_id for row in rows]
    current_rows = set(list_performances_by_id(session, ids))
    for row in rows:
        if row not in current_rows:
            raise ConflictError(f"{row.performance} was changed meanwhile. Run this again.")


def _track_batch(
    store: Store, rows: Sequence[StoredPerformance], hints: BeatHints
) -> Iterator[tuple[StoredPerformance, _TrackedBeats | CorpusError | None]]:
    """Yield each performance with its beats, its error, or None if it is skipped."""
    ids = [row.performance_id for row in rows]
    with store.read() as session:
        imported, corrected = (
            load_time_labels_by_performance(session, ids, origin=origin)
            for origin in ("imported", "person")
        )
        imported_sec = {
            row: select_beat_labels(imported[row.performance_id]).time_sec for row in rows
        }
        hints_by_row = {row: add_fixed_beats(hints, corrected[row.performance_id]) for row in rows}
        hints_to_track = {
            row: hints_by_row[row] for row in rows if row.note_count and not len(imported_sec[row])
        }
        jobs = list(_iter_jobs(session, hints_to_track))
    tracked_notes = sum(job.row.note_count for job in jobs if not job.aligned)
    results = parallel_map(_run_job, jobs, is_small=tracked_notes < _MIN_PARALLEL_NOTES)
    for row in rows:
        if row.note_count:
            yield row, next(results) if row in hints_to_track else None
            continue
        try:
            yield row, _track_audio(store, row, hints_by_row[row], imported_sec[row])
        except CorpusError as error:
            yield row, error


def _iter_jobs(
    session: Session, hints_to_track: dict[StoredPerformance, BeatHints]
) -> Iterator[_TrackingJob]:
    """Yield jobs that use the alignment to a real score, unless the hints ask for tracking."""
    inferred, get_score = list_inferred_score_ids(session), cache(partial(load_score, session))
    for row, hints in hints_to_track.items():
        has_score = row.score_id not in inferred
        if not hints.requires_tracking and has_score and row.alignment_id and row.score_id:
            played = Performance(load_played_notes(session, row.recording_id))
            aligned = get_score(row.score_id), load_alignment(session, row.alignment_id)
            yield _TrackingJob(row, played, hints, aligned)
        else:
            yield _TrackingJob(row, load_recording(session, row.recording_id), hints)


def _run_job(job: _TrackingJob) -> _TrackedBeats | CorpusError:
    try:
        if not job.aligned:
            return _TrackedBeats(job.row, track_beats(job.performance, job.hints))
        score, alignment = job.aligned
        beats = compute_aligned_beats(score, job.performance.notes, alignment)
        return _TrackedBeats(job.row, snap_to_fixed_beats(beats, job.hints.fixed_sec))
    except CorpusError as error:
        return CorpusError(str(error))


def _save_beats(
    store: Store, message: str, results: list[_TrackedBeats]
) -> list[dict[str, object]]:
    labels = {
        result.row.performance_id: TimeLabels.concatenate(
            [convert_to_labels(result.beats), result.loudness]
        )
        for result in results
    }
    with store.write(message) as revision:
        check_unchanged(revision, *(result.row for result in results))
        replace_all_computed_labels(revision, labels)
        for result in results:
            if result.piece_id and result.piece_id != result.row.piece_id:
                set_piece(revision, result.row.performance_id, result.piece_id)
    return [
        {
            "performance": result.row.performance,
            "beats": len(result.beats.time_sec),
            "metre": str(result.beats.metre),
            "beats_per_minute": result.beats.beats_per_minute,
            "method": "tracker" if result.beats.quarter is None else "score",
        }
        for result in results
    ]


def _track_audio(
    store: Store, row: StoredPerformance, hints: BeatHints, imported_sec: Floats
) -> _TrackedBeats:
    """Return a recording's beats, with a loudness label midway between each two."""
    with store.read() as session:
        content = load_audio(session, row)
    if not content:
        raise CorpusError("It has neither notes nor sound.")
    spectrum = read_spectrum(BytesIO(content), ignore_progress)
    onsets = detect_onsets(spectrum)
    aligned = _align_with_best_score(store, row, onsets) if not hints.requires_tracking else None
    beats, piece_id = aligned or (track_beats(estimate_notes(spectrum, onsets), hints), None)
    beats = snap_to_fixed_beats(beats, hints.fixed_sec)
    edges = imported_sec if len(imported_sec) else beats.time_sec
    loudness = TimeLabels.from_arrays(
        time_sec=(edges[1:] + edges[:-1]) / 2,
        kind=[LOUDNESS] * (len(edges) - 1),
        value=np.round(spectrum.compute_loudness_db(edges), 2),
    )
    return _TrackedBeats(row, beats, loudness, piece_id)


def _align_with_best_score(
    store: Store, row: StoredPerformance, onsets: AudioOnsets
) -> tuple[Beats, int] | None:
    """Try the recording's piece, or else the pieces of its dataset with the most similar names."""
    with store.read() as session:
        inferred = list_inferred_score_ids(session)
        pieces = [p for p in list_piece_scores(session, row.dataset) if p[2] not in inferred]
        pieces = [piece for piece in pieces if piece[0] == row.piece_id] or pieces
        pieces.sort(key=lambda piece: -SequenceMatcher(None, piece[1], row.performance).ratio())
        scores = {id_: load_score(session, key) for id_, _, key in pieces[:_MAX_CANDIDATE_SCORES]}
    best, best_fit = None, 0.0
    for piece_id, score in scores.items():
        with suppress(FormatError):
            beats, fit = align_audio_beats(onsets, score)
            if fit > best_fit:
                best, best_fit = (beats, piece_id), fit
    return best
