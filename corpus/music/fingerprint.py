"""Score fingerprints, which recognise one piece of music across editions, excerpts and repeats.

A fingerprint is a bottom-k sketch (Broder 1997) of the score's shingles: runs of consecutive
notes, as intervals and chord boundaries. It ignores ids, spelling, voices, grace notes, note
values, repeat signs and transposition.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from corpus.music.columns import Ints
from corpus.music.score import Score

# Ascending hashes, then an exclusive bound: every shingle with a hash below it is listed.
type Fingerprint = NDArray[np.uint32]

DEFAULT_MAX_SIZE = 1024
_SHINGLE_LENGTH = 14
_NO_BOUND = 2**32 - 1
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
# An excerpt needs all three. Fewer shingles could be a scale or an accompaniment figure.
_MIN_CONTAINMENT = 0.25
_MIN_SHARED_SHINGLES = 16
_MIN_SHARED_HASHES = 4


def compute_fingerprint(score: Score, max_size: int = DEFAULT_MAX_SIZE) -> Fingerprint:
    """Return the fingerprint of `score`, with at most `max_size` hashes of 4 bytes.

    Fingerprints of different `max_size` are comparable. A smaller one misses shorter excerpts.
    """
    is_counted = score.notes.is_struck & ~score.notes.is_grace
    return compute_note_fingerprint(
        score.notes.onset_tick[is_counted], score.notes.pitch[is_counted], max_size
    )


def compute_note_fingerprint(
    onset_tick: Ints, pitch: Ints, max_size: int = DEFAULT_MAX_SIZE
) -> Fingerprint:
    """Return the fingerprint of a score's notes without tie continuations and grace notes."""
    onset_tick, pitch = np.divmod(np.unique(onset_tick * 256 + (pitch & 255)), 256)
    tokens = 2 * np.diff(pitch) + (np.diff(onset_tick) > 0)
    hashes = np.unique(hash_ngrams(tokens, _SHINGLE_LENGTH - 1) >> np.uint64(32))
    return np.append(hashes, np.uint64(_NO_BOUND))[: max_size + 1].astype(np.uint32)


def hash_ngrams(tokens: Ints, length: int) -> NDArray[np.uint64]:
    """Return a hash of each run of `length` tokens. A shorter sequence is one run."""
    if len(tokens) == 0:
        return np.empty(0, np.uint64)
    windows = sliding_window_view((tokens + 1024).astype(np.uint64), min(length, len(tokens)))
    hashes: NDArray[np.uint64] = windows @ np.cumprod(
        np.full(windows.shape[1], _HASH_BASE), dtype=np.uint64
    )
    return np.asarray((hashes ^ (hashes >> np.uint64(29))) * _HASH_BASE)


def find_same_music(
    queries: Sequence[Fingerprint], references: Sequence[Fingerprint]
) -> list[list[int]]:
    """Return for each query the indexes of the `references` that hold the same music.

    The relation is symmetric: either score may be an excerpt of the other.
    """
    index = HashIndex([reference[:-1] for reference in references])
    results = []
    for query in queries:
        shared_counts = index.count_shared(query[:-1])
        candidates = np.flatnonzero(shared_counts >= min(_MIN_SHARED_HASHES, len(query) / 4))
        results.append(
            [i for i in candidates.tolist() if _is_match(query, references[i], shared_counts[i])]
        )
    return results


def _is_match(first: Fingerprint, second: Fingerprint, shared_count: int) -> bool:
    bound = min(first[-1], second[-1])
    smaller, larger = sorted(int(np.searchsorted(hashes, bound)) for hashes in (first, second))
    sampling_rate = int(bound) / _NO_BOUND
    is_excerpt = shared_count >= max(
        _MIN_CONTAINMENT * smaller, _MIN_SHARED_SHINGLES * sampling_rate, _MIN_SHARED_HASHES
    )
    return bool(is_excerpt or (2 * shared_count >= larger and sampling_rate == 1))


class HashIndex:
    """An inverted index over sets of hashes."""

    def __init__(self, hash_sets: Sequence[NDArray[np.unsignedinteger]]) -> None:
        hashes = np.concatenate([np.empty(0, np.uint32), *hash_sets])
        set_indexes = np.repeat(
            np.arange(len(hash_sets)), [len(hash_set) for hash_set in hash_sets]
        )
        order = np.argsort(hashes)
        self._hashes, self._set_indexes = hashes[order], set_indexes[order]
        self._set_count = len(hash_sets)

    def count_shared(self, hashes: NDArray[np.unsignedinteger]) -> Ints:
        """Return for each indexed set how many of the distinct `hashes` it holds."""
        starts = np.searchsorted(self._hashes, hashes)
        counts = np.searchsorted(self._hashes, hashes, side="right") - starts
        rows = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
        return np.bincount(self._set_indexes[rows], minlength=self._set_count)


@cache
def _get_pitch_codes() -> Ints:
    return np.random.default_rng(0).integers(2**40, size=8192)


def accumulate_pitch_codes(pitch: Ints) -> Ints:
    """Return prefix sums whose differences hash runs of pitches, in any order within a run."""
    return np.append(0, np.cumsum(_get_pitch_codes().take(pitch, mode="wrap")))


def hash_pitch_runs(pitch: Ints, run_length: int) -> Ints:
    """Return the hash of the `run_length` pitches from each index at which that many remain."""
    sums = accumulate_pitch_codes(pitch)
    return sums[run_length:] - sums[:-run_length]
