"""Parts of a set of performances: seeded samples, and batches that fit into memory."""

import logging
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.sets import PerformanceSet

NOTES_PER_BATCH = 1_000_000
SCORE_NOTES_PER_BATCH = 300_000  # A score note has far more columns than a played note.
MAX_PREVIEW_NOTES, PREVIEW_SAMPLE_NOTES = 150_000, 50_000
_MIN_SAMPLED_GROUPS = 2  # With fewer, no work could be held out.
_get_id = attrgetter("performance_id")


def list_aligned(performance_set: PerformanceSet) -> list[StoredPerformance]:
    """Return the set's performances that have an alignment."""
    return [row for row in performance_set.performances if row.alignment_id is not None]


def count_aligned_notes(performance_set: PerformanceSet) -> int:
    """Return the number of played notes in the set's aligned performances."""
    return _count_notes(list_aligned(performance_set))


def sample_performances(
    performance_set: PerformanceSet, max_notes: int, seed: int, performances_per_piece: int = 1
) -> PerformanceSet:
    """Return the set or, if it has more aligned notes, whole performances with about `max_notes`.

    Each round takes `performances_per_piece` from every piece, to include the most pieces.
    """
    aligned = list_aligned(performance_set)
    if _count_notes(aligned) <= max_notes:
        return performance_set
    rng, by_piece = random.Random(seed), defaultdict(list)
    for row in aligned:
        by_piece[row.piece_id].append(row)
    groups = []
    for rows in by_piece.values():
        rng.shuffle(rows)
        for start in range(0, len(rows), performances_per_piece):
            group = rows[start : start + performances_per_piece]
            groups.append((start, -len(group), rng.random(), group))
    selected: list[StoredPerformance] = []
    note_count = 0
    for group_count, (*_, group) in enumerate(sorted(groups, key=lambda item: item[:3])):
        note_count += _count_notes(group)
        if note_count > max_notes and group_count >= _MIN_SAMPLED_GROUPS:
            break
        selected += group
    if len(selected) == len(aligned):
        return performance_set
    return replace(performance_set.select_performances(selected), sampled_from=len(aligned))


def sample_for_preview(
    performance_set: PerformanceSet, performances_per_piece: int = 1
) -> PerformanceSet:
    """Return `performance_set` if it has at most `MAX_PREVIEW_NOTES` aligned notes.

    Otherwise return a fixed sample of about `PREVIEW_SAMPLE_NOTES` notes.
    """
    if count_aligned_notes(performance_set) <= MAX_PREVIEW_NOTES:
        return performance_set
    return sample_performances(performance_set, PREVIEW_SAMPLE_NOTES, 0, performances_per_piece)


def sample_for_training(
    performance_set: PerformanceSet, max_notes: int, seed: int, performances_per_piece: int = 1
) -> PerformanceSet:
    """Return `sample_performances`, and log a warning if it omits any."""
    sample = sample_performances(performance_set, max_notes, seed, performances_per_piece)
    if description := describe_sample(sample):
        logging.getLogger("corpus").warning(
            f"{sample.name} is large: learning from {description}, drawn with the seed {seed}."
        )
    return sample


def describe_sample(sample: PerformanceSet) -> str:
    """Return the size of a sample in words, or "" for a whole set."""
    if not sample.sampled_from:
        return ""
    return f"a sample of {len(sample.performances):,} of {sample.sampled_from:,} performances"


def split_into_batches(
    performances: Sequence[StoredPerformance], notes: int | None = None
) -> Iterator[list[StoredPerformance]]:
    """Yield batches in the order of storage, each of about `notes` or `NOTES_PER_BATCH` notes."""
    batch: list[StoredPerformance] = []
    note_count = 0
    for performance in sorted(performances, key=_get_id):
        batch.append(performance)
        note_count += performance.note_count
        if note_count >= (notes or NOTES_PER_BATCH):
            yield batch
            batch, note_count = [], 0
    if batch:
        yield batch


def split_by_unfolding(
    performances: Sequence[StoredPerformance],
) -> Iterator[list[StoredPerformance]]:
    """Yield batches of the aligned `performances`, each sorted by id.

    The performances of one unfolding are in one batch unless they exceed `NOTES_PER_BATCH`.
    """
    by_unfolding = defaultdict(list)
    for row in performances:
        if row.unfolding_id is not None:
            by_unfolding[row.unfolding_id].append(row)
    batch: list[StoredPerformance] = []
    played_count = score_count = 0
    for _, rows in sorted(by_unfolding.items()):
        for group in split_into_batches(rows):
            is_full = played_count + _count_notes(group) > NOTES_PER_BATCH
            if batch and (is_full or score_count >= SCORE_NOTES_PER_BATCH):
                yield sorted(batch, key=_get_id)
                batch, played_count, score_count = [], 0, 0
            batch += group
            played_count += _count_notes(group)
            score_count += group[0].note_count  # An estimate of the score's length.
    if batch:
        yield sorted(batch, key=_get_id)


def _count_notes(performances: Iterable[StoredPerformance]) -> int:
    return sum(row.note_count for row in performances)
