"""Onset clusters, each note's neighbours, and sums and searches over time."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.performance import PlayedNotes

MAX_GAP_SEC, MAX_SPREAD_SEC = 0.035, 0.07
_BEAT_TOLERANCE_SEC = 0.07

_FAR_SEC = 1e3


@dataclass(frozen=True, eq=False)
class OnsetClusters:
    first: Ints  # Each cluster's first note.
    size: Ints
    time_sec: Floats

    @property
    def index_by_note(self) -> Ints:
        return np.repeat(np.arange(len(self.first)), self.size)


def cluster_onsets(notes: PlayedNotes) -> OnsetClusters:
    """Return the groups of consecutive notes that are struck together."""
    starts, start_sec, last_sec = [], -np.inf, -np.inf
    for index, onset_sec in enumerate(notes.onset_sec.tolist()):
        if onset_sec - last_sec > MAX_GAP_SEC or onset_sec - start_sec > MAX_SPREAD_SEC:
            starts.append(index)
            start_sec = onset_sec
        last_sec = onset_sec
    first = np.array(starts, dtype=np.int64)
    size = np.diff(first, append=len(notes))
    return OnsetClusters(first, size, np.add.reduceat(notes.onset_sec, first) / size)


def sum_windows(
    time_sec: Floats, values: NDArray[np.generic], start: Floats, end: Floats
) -> Floats:
    """Return the sum of the rows of `values` whose time lies in each window."""
    totals = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, 0, dtype=float)])
    sums: Floats = totals[np.searchsorted(time_sec, end)] - totals[np.searchsorted(time_sec, start)]
    return sums


def compute_local_mean(time_sec: Floats, values: NDArray[np.generic], radius_sec: float) -> Floats:
    """Return the mean of `values` within `radius_sec` of each time."""
    window = time_sec - radius_sec, time_sec + radius_sec
    counts = sum_windows(time_sec, np.ones(len(time_sec)), *window)
    means: Floats = (sum_windows(time_sec, values, *window).T / counts).T
    return means


def normalize_rows(rows: Floats) -> Floats:
    """Return `rows`, each scaled to unit Euclidean norm."""
    scaled: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
    return scaled


def find_nearest(times_sec: Floats, queries_sec: Floats) -> Ints:
    """Return the index of the nearest of the sorted `times_sec` for each query."""
    return np.searchsorted((times_sec[:-1] + times_sec[1:]) / 2, queries_sec)


def is_near(
    times_sec: Floats, others_sec: Floats, tolerance_sec: float | Floats = _BEAT_TOLERANCE_SEC
) -> Bools:
    """Return the mask of `times_sec` that lie within `tolerance_sec` of any of `others_sec`."""
    if not len(others_sec):
        return np.zeros(len(times_sec), dtype=bool)
    others = np.sort(others_sec)
    return np.abs(others[find_nearest(others, times_sec)] - times_sec) <= tolerance_sec


@dataclass(frozen=True, eq=False)
class NoteNeighbours:
    """Arrays are (note, neighbour): the earlier neighbours, then as many later ones."""

    interval: Ints
    gap_sec: Float32Array  # Between the two onsets; never negative.

    @classmethod
    def from_notes(cls, notes: PlayedNotes, radius: int) -> Self:
        """Return the `radius` notes before and after each note."""
        others = np.arange(len(notes))[:, None] + np.r_[-radius:0, 1 : radius + 1]
        inside = others.clip(0, len(notes) - 1)
        gap_sec = np.abs(notes.onset_sec[inside] - notes.onset_sec[:, None])
        gap_sec[others != inside] = _FAR_SEC
        return cls(notes.pitch[inside] - notes.pitch[:, None], gap_sec.astype(np.float32))

    def compute_proximity(self, scale_sec: float) -> Float32Array:
        """Return each neighbour's proximity, which decays exponentially over `scale_sec`."""
        near: Float32Array = np.exp(-np.minimum(self.gap_sec / scale_sec, 20))
        return near

    def compute_interval_proximity(
        self, intervals: tuple[int, ...], scale_sec: float
    ) -> Float32Array:
        """Return the proximity of the nearest earlier and later note at each of `intervals`."""
        near = self.compute_proximity(scale_sec) * (self.gap_sec > 0.025)
        sides = [(near * (self.interval == step)).reshape(len(near), 2, -1) for step in intervals]
        return np.hstack([side.max(axis=2) for side in sides])
