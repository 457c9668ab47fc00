"""Structure analysis: stored by `analyze` and `learn`, computed in memory by other commands.

Either way a workflow reads the same labels, so no result depends on which commands ran before.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, FormatError
from corpus.music.annotations import ScoreLabels
from corpus.music.columns import compute_checksum
from corpus.music.melody import find_top_voice
from corpus.music.score import Score
from corpus.runtime.progress import Progress, ignore_progress
from corpus.structure.version import get_method_checksum
lazy from corpus.runtime.executor import parallel_map
lazy from corpus.store import Session, Store
lazy from corpus.store.engine.overlay import OverlayStore
lazy from corpus.store.tables.analyses import (
    HELD_OUT_SUFFIX,
    count_computed_labels,
    get_analysis_checksums,
    get_score_checksums,
    load_input_labels,
    save_analyses,
)
lazy from corpus.store.tables.catalogue import StoredPerformance
lazy from corpus.store.tables.notes import load_score
lazy from corpus.store.tables.sets import find_set
lazy from corpus.structure.analysis import analyze_score, apply_melody_labels, compute_melody_labels
lazy from corpus.structure.frames import is_sounding
lazy from corpus.structure.model import TonalModel
lazy from corpus.workflows.score_files import read_score_file

_SCORES_PER_READ = 50
_SCORES_PER_REVISION = 500
_MIN_SCORES_FOR_WORKERS = 24
_MAX_CACHED_LABELS = 1_000_000

# By the checksums of the score and of the analysis, and `melody_only`.
_cache: dict[tuple[str, str, bool], ScoreLabels] = {}


@dataclass(frozen=True)
class AnalysisReport:
    scores: int
    analyzed: int  # Those whose analysis was missing or stale.
    counts: pa.Table  # kind, scores, labels, in_effect


def analyze_set(
    store: Store, set_name: str, progress: Progress = ignore_progress
) -> AnalysisReport:
    """Store the set's missing and stale analyses, and return the counts of its labels."""
    score_ids = list_set_score_ids(store, set_name)
    if not score_ids:
        raise CorpusError(f"{set_name!r} has no scores to analyze. Ingest them first.")
    analyzed = ensure_analyses(store, set_name, progress)
    with store.read() as session:
        counts = pa.Table.from_pylist(count_computed_labels(session, score_ids))
    return AnalysisReport(len(score_ids), analyzed, counts)


def with_analyses(
    store: Store,
    performances: Iterable[StoredPerformance],
    progress: Progress = ignore_progress,
    *,
    melody_only: bool = False,
) -> Store:
    """Return `store` as it reads with current analyses of the scores that `performances` play.

    Missing and stale ones are computed in memory, and nothing is written. `melody_only` is far
    quicker, for a caller that reads no other computed label.
    """
    score_ids = {row.score_id for row in performances if row.score_id is not None}
    return with_score_analyses(store, sorted(score_ids), progress, melody_only=melody_only)


def with_score_analyses(
    store: Store,
    score_ids: list[int],
    progress: Progress = ignore_progress,
    *,
    melody_only: bool = False,
) -> Store:
    """Return `store` as `with_analyses` does, for the scores `score_ids`."""
    with store.read() as session:
        stale, revision = _find_stale(session, score_ids), session.get_last_revision()
        keys = {
            score_id: (content, _compute_input_checksum(stale[score_id]), melody_only)
            for score_id, content in get_score_checksums(session, list(stale)).items()
        }
    if not stale:
        return store
    cached = _cache.copy()  # Another thread may clear it.
    analyses = {score_id: cached[key] for score_id, key in keys.items() if key in cached}
    missing = {score_id: stale[score_id] for score_id in stale if score_id not in analyses}
    job = _analyze_melody_job if melody_only else _analyze_job
    analyses.update(_compute_analyses(store, missing, job, progress))
    _cache.update({keys[score_id]: analyses[score_id] for score_id in missing})
    if sum(map(len, list(_cache.values()))) > _MAX_CACHED_LABELS:
        _cache.clear()
    return OverlayStore(store, analyses, revision)


def ensure_analyses(store: Store, set_name: str, progress: Progress = ignore_progress) -> int:
    """Store the set's missing and stale analyses, and return how many there were."""
    return ensure_score_analyses(
        store, list_set_score_ids(store, set_name), f"Analyze {set_name}", progress
    )


def ensure_score_analyses(
    store: Store, score_ids: list[int], message: str, progress: Progress = ignore_progress
) -> int:
    """Store missing and stale analyses in a revision named `message`, and return their count."""
    with store.read() as session:
        stale = _find_stale(session, score_ids)
    analyze_scores(store, stale, message, progress=progress)
    return len(stale)


def analyze_scores(
    store: Store,
    corrections: dict[int, ScoreLabels],
    message: str,
    select_model: Callable[[int], TonalModel | None] = lambda score_id: None,
    progress: Progress = ignore_progress,
) -> None:
    """Analyze and store each score id in `corrections`, with the labels that it maps to.

    `select_model` returns a tonal model that was not trained on the score, or None for the default.
    """
    analyses = _compute_analyses(store, corrections, _analyze_job, progress, select_model)
    for batch in batched(analyses, _SCORES_PER_REVISION, strict=False):
        results = []
        for score_id, labels in batch:
            checksum = _compute_input_checksum(corrections[score_id])
            suffix = HELD_OUT_SUFFIX if select_model(score_id) else ""
            results.append((score_id, checksum + suffix, labels))
        with store.write(message) as revision:
            save_analyses(revision, results)


def _find_stale(session: Session, score_ids: list[int]) -> dict[int, ScoreLabels]:
    """Return the corrections of each score whose stored analysis is missing or stale."""
    stored = get_analysis_checksums(session, score_ids)
    return {
        score_id: labels
        for score_id, labels in load_input_labels(session, score_ids).items()
        if stored.get(score_id, "").removesuffix(HELD_OUT_SUFFIX) != _compute_input_checksum(labels)
    }


type _AnalysisJob = tuple[Score, ScoreLabels, TonalModel | None]


def _compute_analyses(
    store: Store,
    corrections: dict[int, ScoreLabels],
    run_job: Callable[[_AnalysisJob], ScoreLabels],
    progress: Progress,
    select_model: Callable[[int], TonalModel | None] = lambda score_id: None,
) -> Iterator[tuple[int, ScoreLabels]]:
    def load_jobs() -> Iterator[_AnalysisJob]:
        for batch in batched(corrections, _SCORES_PER_READ, strict=False):
            with store.read() as session:
                scores = [load_score(session, score_id) for score_id in batch]
            for score_id, score in zip(batch, scores, strict=True):
                yield score, corrections[score_id], select_model(score_id)

    is_small = len(corrections) < _MIN_SCORES_FOR_WORKERS or run_job is _analyze_melody_job
    analyses = parallel_map(run_job, load_jobs(), is_small=is_small)
    for done, result in enumerate(zip(corrections, analyses, strict=True), start=1):
        progress("Analyzing scores", done, len(corrections))
        yield result


def _analyze_job(job: _AnalysisJob) -> ScoreLabels:
    return analyze_score(*job)


def _analyze_melody_job(job: _AnalysisJob) -> ScoreLabels:
    return compute_melody_labels(job[0])


def list_set_score_ids(store: Store, set_name: str) -> list[int]:
    """Return the ids of the scores in the set `set_name`."""
    with store.read() as session:
        return find_set(session, set_name).score_ids


def _compute_input_checksum(corrections: ScoreLabels) -> str:
    """Return a checksum of the method and `corrections`. A stored score never changes."""
    return f"{get_method_checksum()}/{compute_checksum(corrections)[:16]}"


def analyze_file(path: Path) -> pa.Table:
    """Return a score file's `kind, onset_quarter, end_quarter, label`, by kind and onset."""
    try:
        score = read_score_file(path)
    except FormatError as error:
        raise CorpusError(error.format_with_path(path)) from error
    if not is_sounding(score.notes).any():
        raise CorpusError(f"{path}: the score has no pitched notes to analyze.")
    computed = analyze_score(score)
    labels = ScoreLabels.concatenate(
        [computed.take(computed.kind != "melody"), _list_melody_notes(score, computed)]
    )
    rank = {kind: index for index, kind in enumerate(dict.fromkeys(labels.kind))}
    ranks = np.array([rank[kind] for kind in labels.kind])
    labels = labels.take(np.lexsort((labels.onset_tick, ranks)))
    return pa.table(
        {
            "kind": pa.array(labels.kind, pa.string()),
            "onset_quarter": labels.onset_tick / score.ticks_per_quarter,
            "end_quarter": labels.end_tick / score.ticks_per_quarter,
            "label": pa.array(labels.label, pa.string()),
        }
    )


def _list_melody_notes(score: Score, computed: ScoreLabels) -> ScoreLabels:
    """Return a label with the name of every melody note, not only those off the top voice."""
    notes = score.notes.take(apply_melody_labels(find_top_voice(score.notes), computed))
    spelled = zip(notes.step, notes.alter.tolist(), notes.octave.tolist(), strict=True)
    return ScoreLabels.from_arrays(
        kind=["melody"] * len(notes),
        onset_tick=notes.onset_tick,
        end_tick=notes.onset_tick + notes.duration_ticks,
        label=[f"{step}{'#' * alter}{'b' * -alter}{octave}" for step, alter, octave in spelled],
    )
