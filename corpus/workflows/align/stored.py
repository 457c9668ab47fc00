"""Aligning stored performances: planning the jobs, running them and storing the results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from enum import StrEnum
from functools import cache, lru_cache, partial

import numpy as np

from corpus.errors import CorpusError, format_option
from corpus.music.alignment import MATCH, Alignment
from corpus.music.columns import Bools
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.runtime.executor import parallel_map
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Revision, Session, Store
from corpus.store.tables import alignments as table
from corpus.store.tables.alignments import (
    AlignedNotes,
    StoredAlignment,
    list_alignments,
    list_piece_scores,
    load_alignment,
    save_links,
)
from corpus.store.tables.catalogue import (
    StoredPerformance,
    find_performance,
    list_unaligned_performances,
    load_performances,
)
from corpus.store.tables.notes import load_played_notes, load_score
from corpus.store.tables.sets import find_set
from corpus.workflows.align.jobs import (
    MIN_PARALLEL_NOTES,
    AlignJob,
    AlignReport,
    run_job,
    summarize_alignment,
)
lazy from corpus.matching.fingerprints import ScoreIndex
lazy from corpus.workflows.curation.reconcile import reconcile_corrections

COMPUTED = "computed"

_BATCH_NOTES = 2_000_000


class ImportedPolicy(StrEnum):
    """What to do with a performance whose primary alignment was imported."""

    KEEP = "keep"  # Leave it. Only a computed one that is already beside it is refreshed.
    BESIDE = "beside"  # Store a computed one as well.
    PRIMARY = "primary"  # Store a computed one for the views to read, and keep the imported one.


@dataclass(frozen=True, eq=False)
class AlignPlan:
    """A job, and where its result is to be stored."""

    performance: StoredPerformance
    alignments: list[StoredAlignment]  # As they were when the job was made.
    job: AlignJob
    pieces: list[tuple[int | None, int]]  # The piece and score id of each of the job's scores.
    target: StoredAlignment | None  # The one to change.
    is_primary: bool


def should_skip(alignments: list[StoredAlignment], imported: ImportedPolicy) -> bool:
    """Return whether the policy `imported` skips a performance with these `alignments`."""
    is_all_imported = bool(alignments) and all(row.origin != COMPUTED for row in alignments)
    return imported == ImportedPolicy.KEEP and is_all_imported


class AlignPlanner:
    """Creates the plans of one batch, and loads each score once."""

    def __init__(self, session: Session, score_indices: dict[str, ScoreIndex]) -> None:
        self._session, self._score_indices = session, score_indices
        self._load_score = lru_cache(64)(partial(load_score, session))
        self._list_pieces = cache(partial(list_piece_scores, session))

    def plan(
        self,
        performance: StoredPerformance,
        alignments: list[StoredAlignment],
        imported: ImportedPolicy,
    ) -> AlignPlan:
        """Return the candidate scores, fixed rows and target alignment for `performance`."""
        played = load_played_notes(self._session, performance.recording_id)
        primary = next((row for row in alignments if row.is_primary), None)
        target = next((row for row in alignments if row.origin == COMPUTED), None)
        corrected = primary if primary and primary.corrections else None
        is_primary = primary is None or primary is target or imported == ImportedPolicy.PRIMARY
        # Corrections name the notes of one version of a score, so that version is used.
        bound_to = primary if corrected or primary is not target else None
        pieces: list[tuple[int | None, int]]
        if bound_to:
            pieces = [(performance.piece_id, bound_to.score_id)]
        else:
            pieces = list(self._find_candidate_scores(performance, played))
        fixed = self._load_corrections(corrected) if corrected else None
        job = AlignJob([self._load_score(score_id) for _, score_id in pieces], played, fixed)
        return AlignPlan(performance, alignments, job, pieces, target, is_primary)

    def _find_candidate_scores(
        self, performance: StoredPerformance, played: PlayedNotes
    ) -> list[tuple[int | None, int]]:
        piece_scores = self._list_pieces(performance.dataset)
        for piece_id, _, score_id in piece_scores:
            if piece_id == performance.piece_id:
                return [(piece_id, score_id)]
        if performance.score_id is not None:
            return [(performance.piece_id, performance.score_id)]
        if not piece_scores:
            raise CorpusError(
                f"the dataset {performance.dataset} has no score. Ingest one with "
                f"{format_option('dataset', performance.dataset)}."
            )
        if performance.dataset not in self._score_indices:
            scores = (self._load_score(score_id) for _, _, score_id in piece_scores)
            self._score_indices[performance.dataset] = ScoreIndex(scores)
        indices = self._score_indices[performance.dataset].find_candidates(played)
        candidates = [piece_scores[index] for index in indices]
        # Among scores that fit equally well, such as two copies, the first wins.
        name = performance.performance
        candidates.sort(key=lambda row: -SequenceMatcher(None, row[1], name).ratio())
        return [(piece_id, score_id) for piece_id, _, score_id in candidates]

    def _load_corrections(self, primary: StoredAlignment) -> Alignment:
        """Return the rows that a person set. Only the primary alignment's are current."""
        alignment = load_alignment(self._session, primary.alignment_id)
        return replace(alignment, links=alignment.links.take(alignment.links.is_corrected))


def align_set(
    store: Store,
    name: str,
    imported: ImportedPolicy = ImportedPolicy.KEEP,
    progress: Progress = ignore_progress,
) -> AlignReport:
    """Align a set's unaligned performances and refresh its computed alignments."""
    with store.read() as session:
        performance_set = find_set(session, name)
    with_notes = [row for row in performance_set.performances if row.note_count]  # Audio has none.
    message = f"Align {performance_set.name}"
    return _align_performances(store, with_notes, imported, message, progress)


def align_new_performances(
    store: Store, datasets: Sequence[str], progress: Progress = ignore_progress
) -> AlignReport:
    """Align those performances of the datasets that have no alignment."""
    with store.read() as session:
        unaligned = list_unaligned_performances(session, datasets)
    message = f"Align {', '.join(datasets)}"
    return _align_performances(store, unaligned, ImportedPolicy.KEEP, message, progress)


def realign_performance(
    store: Store, performance: str, imported: ImportedPolicy = ImportedPolicy.PRIMARY
) -> AlignReport:
    """Align one performance again, with its corrections as constraints. Failure raises."""
    with store.read() as session:
        stored = find_performance(session, performance)
    message = f"Align {stored.performance}"
    report = _align_performances(store, [stored], imported, message, ignore_progress)
    if report.refusals:
        raise CorpusError(report.refusals[0])
    return report


def _align_performances(
    store: Store,
    performances: list[StoredPerformance],
    imported: ImportedPolicy,
    message: str,
    progress: Progress,
) -> AlignReport:
    report = AlignReport()
    score_indices: dict[str, ScoreIndex] = {}
    done = 0
    for batch in _iter_batches(performances):
        with store.read() as session:
            plans = list(_iter_plans(session, batch, imported, score_indices, report))
        done += len(batch) - len(plans)
        is_small = sum(len(plan.job.played) for plan in plans) < MIN_PARALLEL_NOTES
        results = parallel_map(run_job, (plan.job for plan in plans), is_small=is_small)
        aligned = []
        for plan, result in zip(plans, results, strict=True):
            name = plan.performance.performance
            if not isinstance(result, str):
                aligned.append((plan, *result))
            elif plan.performance.score_id is None and len(plan.job.played) > 3:
                message_start = f"{name}: it fits no score of the dataset. Against the nearest,"
                report.refusals.append(f"{message_start} {result}")
            else:
                report.refusals.append(f"{name}: {result}")
            done += 1
            progress("Aligning", done, len(performances))
        save_alignments(store, aligned, message, report)
    return report


def _iter_batches(performances: list[StoredPerformance]) -> Iterator[list[StoredPerformance]]:
    batch: list[StoredPerformance] = []
    notes = 0
    for performance in performances:
        batch.append(performance)
        notes += performance.note_count
        if notes >= _BATCH_NOTES:
            yield batch
            batch, notes = [], 0
    if batch:
        yield batch


def _load_state(
    session: Session, ids: list[int]
) -> tuple[dict[int, StoredPerformance], dict[int, list[StoredAlignment]]]:
    alignments = defaultdict(list)
    for row in table.list_alignments(session, ids):
        alignments[row.performance_id].append(row)
    performances = load_performances(session, ids)
    return {row.performance_id: row for row in performances}, alignments


def _iter_plans(
    session: Session,
    batch: list[StoredPerformance],
    imported: ImportedPolicy,
    score_indices: dict[str, ScoreIndex],
    report: AlignReport,
) -> Iterator[AlignPlan]:
    performances, alignments = _load_state(session, [row.performance_id for row in batch])
    planner = AlignPlanner(session, score_indices)
    for performance_id, performance in performances.items():
        if should_skip(alignments[performance_id], imported):
            report.skipped_imported_count += 1
            continue
        try:
            yield planner.plan(performance, alignments[performance_id], imported)
        except CorpusError as error:
            report.refusals.append(f"{performance.performance}: {error}")


def save_alignments(
    store: Store, aligned: list[tuple[AlignPlan, int, Alignment]], message: str, report: AlignReport
) -> None:
    """Store results, each with the number of its plan's score, as one revision."""
    if not aligned:
        return
    with store.write(message) as revision:
        ids = [plan.performance.performance_id for plan, _, _ in aligned]
        performances, alignments = _load_state(revision, ids)
        for performance_id, (plan, number, alignment) in zip(ids, aligned, strict=True):
            name = plan.performance.performance
            # Another process may have corrected it during the job, and that must not be lost.
            current = performances.get(performance_id), alignments[performance_id]
            if current != (plan.performance, plan.alignments):
                report.refusals.append(f"{name}: it changed while being aligned. Align it again.")
                continue
            _save_alignment(revision, plan, number, alignment)
            report.rows.append({"performance": name, **summarize_alignment(alignment)})
        reconcile_corrections(revision)
    if revision.has_changes:
        report.revisions.append(revision.number)


def _save_alignment(revision: Revision, plan: AlignPlan, number: int, alignment: Alignment) -> None:
    performance, target = plan.performance, plan.target
    (piece_id, score_id), score = plan.pieces[number], plan.job.scores[number]
    if piece_id is not None and piece_id != performance.piece_id:
        table.set_piece(revision, performance.performance_id, piece_id)
    for other in plan.alignments:
        if plan.is_primary and other.is_primary and other is not target:
            table.set_primary(revision, other.alignment_id, False)
    if target and (target.score_id, target.recording_id) == (score_id, performance.recording_id):
        if plan.is_primary != target.is_primary:
            table.set_primary(revision, target.alignment_id, plan.is_primary)
        table.set_path(revision, target, alignment, score)
        previous = table.load_alignment(revision, target.alignment_id)
        stored = AlignedNotes(target.alignment_id, score, plan.job.played, previous)
        save_links(revision, stored, alignment.links)
        return
    if target:
        table.close_alignment(revision, target.alignment_id)
    table.add_alignment(
        revision,
        alignment,
        score,
        plan.job.played,
        performance_id=performance.performance_id,
        score_id=score_id,
        recording_id=performance.recording_id,
        origin=COMPUTED,
        is_primary=plan.is_primary,
    )


def realign_passage(
    store: Store, performance: str, start_sec: float = 0.0, end_sec: float = np.inf
) -> AlignReport:
    """Match again the notes played from `start_sec` to `end_sec`, in the primary alignment.

    Corrections, everything outside the passage and the path through the repeats stay.
    """
    with store.read() as session:
        stored = find_performance(session, performance)
        name = stored.performance
        alignments = list_alignments(session, [stored.performance_id])
        if not (alignments and alignments[0].is_primary):
            raise CorpusError(f"{name} is not aligned yet. Align the whole of it first.")
        primary = alignments[0]
        before = load_alignment(session, primary.alignment_id)
        score = load_score(session, primary.score_id)
        played = load_played_notes(session, primary.recording_id)
    is_inside = (played.onset_sec >= start_sec) & (played.onset_sec <= end_sec)
    if not is_inside.any():
        raise CorpusError(
            f"{name} has no note from {start_sec:g} s to {end_sec:g} s. Its notes start from "
            f"{played.onset_sec[0]:.1f} s to {played.onset_sec[-1]:.1f} s."
        )
    is_open = _mark_rows_inside(score, before, is_inside) & ~before.links.is_corrected
    job = AlignJob(
        [score], played, replace(before, links=before.links.take(~is_open)), keep_path=True
    )
    result = run_job(job)
    if isinstance(result, str):
        raise CorpusError(f"{name}: {result}")
    plan = AlignPlan(stored, alignments, job, [(stored.piece_id, primary.score_id)], primary, True)
    report = AlignReport()
    message = f"Align {name} from {start_sec:g} s to {end_sec:g} s"
    save_alignments(store, [(plan, *result)], message, report)
    if report.refusals:
        raise CorpusError(report.refusals[0])
    return report


def _mark_rows_inside(score: Score, alignment: Alignment, is_inside: Bools) -> Bools:
    """Return which rows are in the passage. Omissions are, between the matches that bound it."""
    links, notes = alignment.links, score.notes
    passes = compute_measure_passes(score.measures, alignment.path)
    visits = passes.measure_index << 32 | passes.pass_number
    order = np.argsort(visits)
    measure = notes.measure_index[links.written_index]
    step = order.take(
        np.searchsorted(visits[order], measure << 32 | links.pass_number), mode="clip"
    )
    tick = notes.onset_tick[links.written_index] - score.measures.onset_tick[measure]
    tick += passes.onset_tick[step]
    first, last = np.flatnonzero(is_inside)[[0, -1]]
    is_match = links.kind == MATCH
    low = tick[is_match & (links.played_index < first)].max(initial=-1)
    high = tick[is_match & (links.played_index > last)].min(initial=tick.max() + 1)
    is_between = (tick >= min(low, high)) & (tick <= max(low, high))
    return np.where(links.played_index >= 0, is_inside[links.played_index], is_between)
