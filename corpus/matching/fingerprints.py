"""Hashes of short runs of pitches, which identify a position in a score or one of many scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

import numpy as np

from corpus.matching.expected_notes import ExpectedNotes, unfold_score
from corpus.matching.pairs import expand_ranges
from corpus.music.columns import Ints
from corpus.music.fingerprint import accumulate_pitch_codes
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score

MIN_RUN_LENGTH, MAX_RUN_LENGTH = 7, 12
_FILTER_SIZE = 2**16
_SIDES: Final = ("left", "right")

_MAX_CANDIDATES = 4
_MIN_VOTE_RATIO = 0.7
_MIN_COVERAGE = 0.5


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """A sorted table of hashes, each with the position at which it occurs."""

    hashes: Ints  # Sorted.
    positions: Ints  # Ascending among equal hashes.

    def look_up(self, pitch: Ints) -> tuple[Ints, Ints]:
        """Return, for the runs that each played note starts, their ranges in `positions`.

        Row 0 is for the longest run that occurs, and row 1 for the shortest if that is another.
        """
        sums = accumulate_pitch_codes(pitch)
        first, stop = np.zeros((2, 2, len(pitch)), dtype=np.int64)
        is_hashed = np.zeros(_FILTER_SIZE, dtype=bool)  # Avoids most binary searches.
        is_hashed[self.hashes % _FILTER_SIZE] = True
        for length in range(min(MAX_RUN_LENGTH, len(pitch)), MIN_RUN_LENGTH - 1, -1):
            runs = sums[length:] - sums[:-length]
            note = np.flatnonzero(is_hashed[runs & (_FILTER_SIZE - 1)])
            low, high = (np.searchsorted(self.hashes, runs[note], side) for side in _SIDES)
            note, low, high = note[high > low], low[high > low], high[high > low]
            row = (stop[0, note] > 0).astype(np.int64)
            first[row, note], stop[row, note] = low, high
        return first, stop


def compute_fingerprints(expected: ExpectedNotes) -> Fingerprints:
    """Return, for each event, the hash of the shortest run of whole chords that it starts."""
    bounds = np.append(np.flatnonzero(np.diff(expected.event, prepend=-1)), len(expected))
    events = np.flatnonzero(bounds + MIN_RUN_LENGTH <= len(expected))
    stops = bounds[np.searchsorted(bounds, bounds[events] + MIN_RUN_LENGTH)]
    sums = accumulate_pitch_codes(expected.pitch)
    hashes = sums[stops] - sums[bounds[events]]
    order = np.argsort(hashes, kind="stable")
    return Fingerprints(hashes[order], events[order])


class ScoreIndex:
    """An inverted index from runs of pitches to the scores that contain them."""

    def __init__(self, scores: Iterable[Score]) -> None:
        score_hashes = [_hash_score(score) for score in scores]
        hashes = np.concatenate([np.empty(0, np.int64), *score_hashes])
        numbers = np.repeat(np.arange(len(score_hashes)), [len(part) for part in score_hashes])
        order = np.argsort(hashes, kind="stable")
        self._index, self._count = Fingerprints(hashes[order], numbers[order]), len(score_hashes)

    def find_candidates(self, played: PlayedNotes) -> list[int]:
        """Return the indices of the few scores that contain most of the played runs, best first."""
        first, stop = (bounds[0] for bounds in self._index.look_up(played.pitch))
        note, row = expand_ranges(first, stop)
        votes = np.bincount(self._index.positions[row], 1 / (stop - first)[note], self._count)
        best = np.argsort(-votes, kind="stable")[:_MAX_CANDIDATES].tolist()
        return [number for number in best if votes[number] >= _MIN_VOTE_RATIO * votes[best[0]]]

    def identify(self, played: PlayedNotes, paired_index: int | None = None) -> list[int]:
        """Return those candidates whose runs of pitches cover most of the played notes.

        Return none if the score at `paired_index`, which file names suggest, covers half as many.
        """
        candidates = self.find_candidates(played)
        if paired_index in candidates:
            return []
        paired = [] if paired_index is None else [paired_index]
        coverages = self.compute_coverages(played, candidates + paired)
        threshold = max(_MIN_COVERAGE, 2 * coverages[-1] if paired else 0)
        return [
            i for i, coverage in zip(candidates, coverages, strict=False) if coverage >= threshold
        ]

    def compute_coverages(self, played: PlayedNotes, score_indexes: list[int]) -> list[float]:
        """Return, for each score, the fraction of played notes that lie in one of its runs."""
        run, row = expand_ranges(*(bounds.ravel() for bounds in self._index.look_up(played.pitch)))
        note = run % len(played)
        starts = (note[self._index.positions[row] == index] for index in score_indexes)
        return [
            len(np.unique(indices[:, None] + np.arange(MIN_RUN_LENGTH))) / len(played)
            for indices in starts
        ]


def _hash_score(score: Score) -> np.ndarray:
    if not score.notes.is_struck.any():
        return np.empty(0, np.int64)
    unfolded = unfold_score(score, np.arange(len(score.measures)))
    return np.unique(compute_fingerprints(unfolded.expected_notes).hashes)
