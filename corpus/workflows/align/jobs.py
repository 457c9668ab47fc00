"""The alignment job that a worker process runs, and the report of its results."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from corpus.errors import CorpusError
from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Alignment
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.versioning.relink import restore_neighbours
lazy from corpus.matching.matcher import align

# Below this, starting workers takes longer than they save.
MIN_PARALLEL_NOTES = 60_000


@dataclass
class AlignReport:
    """The outcome of aligning several performances."""

    rows: list[dict[str, Any]] = field(default_factory=list)  # One for each alignment made.
    refusals: list[str] = field(default_factory=list)
    skipped_imported_count: int = 0  # Performances that keep their imported alignment.
    revisions: list[int] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class AlignJob:
    scores: list[Score]  # Those that the performance may be of.
    played: PlayedNotes
    fixed: Alignment | None = None
    keep_path: bool = False


def run_job(job: AlignJob) -> tuple[int, Alignment] | str:
    """Return the index of the best-fitting score and its alignment, or else an error message."""
    results, errors = [], []
    for number, score in enumerate(job.scores):
        try:
            results.append((number, _align_with_corrections(score, job)))
        except CorpusError as error:
            errors.append(str(error))
    if not results:
        return errors[0]
    return min(results, key=lambda pair: int(np.sum(pair[1].links.kind != MATCH)))


def _align_with_corrections(score: Score, job: AlignJob) -> Alignment:
    """Align with the corrections as constraints, and restore matches that they displaced."""
    fixed = job.fixed
    alignment = align(score, job.played, fixed=fixed, keep_path=job.keep_path)
    if fixed is None or not fixed.links.is_corrected.any():
        return alignment
    unguided = replace(alignment, links=fixed.links.take(~fixed.links.is_corrected))
    try:
        uncorrected = align(score, job.played, fixed=unguided, keep_path=True)
    except CorpusError:
        return alignment
    return restore_neighbours(alignment, uncorrected, score, job.played)


def summarize_alignment(alignment: Alignment) -> dict[str, Any]:
    """Return the counts of each kind of row, and the quality."""
    links = alignment.links
    return {
        "matches": int(np.sum(links.kind == MATCH)),
        "deletions": int(np.sum((links.kind == DELETION) & ~links.is_unison)),
        "insertions": int(np.sum(links.kind == INSERTION)),
        "ornaments": int(np.sum(links.kind == ORNAMENT)),
        "quality": alignment.quality,
    }
