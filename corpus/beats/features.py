"""The inputs and outputs of the tracker's network, one row per onset cluster.

No input depends on the key, or on the scale of the velocities.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from corpus.beats.clusters import (
    NoteNeighbours,
    OnsetClusters,
    compute_local_mean,
    normalize_rows,
    sum_windows,
)
from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Floats, Ints
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes

BAR_LENGTHS = (2, 3, 4)
PHASE_COUNT = 24
# In log seconds. With a guide, periods are scaled so that the guide is TYPICAL_PERIOD_SEC.
LOG_PERIOD_CLASSES = np.linspace(np.log(0.15), np.log(4), 40)
# Output indices. NOTATED_OUTPUT predicts whether the guide is at the notated level.
BEAT_OUTPUT, DOWNBEAT_OUTPUT, COMPOUND_OUTPUT, NOTATED_OUTPUT = range(4)
BAR_LENGTH_OUTPUTS = slice(4, 4 + len(BAR_LENGTHS))
PHASE_OUTPUTS = slice(BAR_LENGTH_OUTPUTS.stop, BAR_LENGTH_OUTPUTS.stop + PHASE_COUNT)
PERIOD_OUTPUTS = slice(PHASE_OUTPUTS.stop, PHASE_OUTPUTS.stop + len(LOG_PERIOD_CLASSES))
OUTPUT_COUNT = PERIOD_OUTPUTS.stop

PAUSE_SEC = 4.0  # A longer gap between onsets carries no information on the tempo.
TYPICAL_PERIOD_SEC = 0.6
_WINDOWS = (0.5, 1, 2, 3, 4)  # In periods, as are the next two.
_COMB_LAGS = np.array([1 / 3, 0.5, 2 / 3, 0.8, 0.9, 1, 1.12, 1.25, 1.5, 1.75, 2, 2.5, 3, 4])
_LOG_PATTERN_LENGTHS = np.log(2) * np.arange(-5, 10) / 3
_CYCLES = np.array([2, 3, 4, 6, 8, 12, 16])  # In clusters, as is the next.
_MAX_PATTERN_CLUSTERS = 36
_PEDAL_DOWN = 64


@dataclass(frozen=True, eq=False)
class ClusterFeatures:
    """The features of each onset cluster that do not depend on a beat period."""

    time_sec: Floats
    columns: Floats
    log_lengths_sec: Floats
    chroma: Floats
    accent: Floats
    repetitions: Floats  # (cluster, lag - 1): the strength of repetition at that lag.

    @classmethod
    def from_performance(cls, performance: Performance, clusters: OnsetClusters) -> Self:
        """Return the features of the `clusters` of `performance`."""
        notes, first, time = performance.notes, clusters.first, clusters.time_sec
        held = np.clip(notes.offset_sec - notes.onset_sec, 0.02, 6)
        velocity = notes.velocity - compute_local_mean(notes.onset_sec, notes.velocity, 10)
        loudness = velocity / (velocity.std() + 3)
        by_pitch = np.lexsort((notes.pitch, clusters.index_by_note))
        bottom, top = by_pitch[first], by_pitch[first + clusters.size - 1]
        low, high = notes.pitch[bottom], notes.pitch[top]
        gaps = np.clip(np.diff(time, prepend=-np.inf, append=np.inf), 0.03, 4)
        gaps_sec, steps = _find_line_neighbours(notes)
        longest = np.maximum.reduceat(held, first)
        lengths = [
            gaps[:-1],
            gaps[1:],
            longest,
            held[bottom],
            held[top],
            gaps_sec[bottom],
            gaps_sec[top],
        ]
        log_lengths = np.log(np.column_stack(lengths))
        accents = np.column_stack(
            [
                2 * np.log(clusters.size) - 1,
                np.maximum.reduceat(loudness, first),
                loudness[bottom],
                (low - 58) / 12,
                (high - 68) / 12,
            ]
        )
        both = np.hstack([accents, log_lengths])
        relative = both - compute_local_mean(time, both, 1.5)
        accent = relative @ np.array([0.5, 0.3, 0, -0.4, 0, 0.2, 0.4, 0.6, *[0] * 6])
        chroma = np.zeros((len(time), 12))
        np.add.at(chroma, (clusters.index_by_note, notes.pitch % 12), np.sqrt(held))
        sounding = first - np.searchsorted(np.sort(notes.offset_sec), time + 0.06)
        contour = _compute_contour(low, high)
        similarity = _compute_self_similarity(
            np.hstack([contour[:, ::2], np.tanh(relative[:, [0, 3, 4, 6, 7]])])
        )
        columns = [
            accents,
            1.5 * relative,
            np.tanh(4 * np.diff(np.log(gaps))),
            np.tanh(log_lengths[:, 2:5] - log_lengths[:, 1:2]),
            np.log1p(np.maximum(sounding, 0)),
            np.minimum(np.maximum.reduceat(notes.onset_sec, first) - time, 0.04) * 30,
            steps[bottom],
            steps[top],
            contour,
            *_compute_bass_features(low),
            *_compute_interval_features(time, chroma, low),
            *_compute_pedal_features(time, performance.pedals),
            2 * similarity[:, _CYCLES - 1],
            *_average_cycles(np.tanh(accent), np.tanh(relative[:, 3])),
        ]
        repetitions = np.maximum(similarity, 0) * (
            similarity == maximum_filter1d(similarity, 3, axis=1)
        )
        return cls(time, np.column_stack(columns), log_lengths, chroma, accent, repetitions)

    def take(self, rows: Ints) -> Self:
        """Return the clusters `rows` as one passage, with pauses capped at `PAUSE_SEC`."""
        waits_sec = np.diff(self.time_sec, prepend=self.time_sec[0] - 1)
        time = np.cumsum(np.minimum(waits_sec[rows], PAUSE_SEC))
        arrays = self.columns, self.log_lengths_sec, self.chroma, self.accent, self.repetitions
        return type(self)(time, *(values[rows] for values in arrays))

    def build_inputs(self, guide_sec: Floats | None) -> Float32Array:
        """Return the network's inputs, with time in periods of `guide_sec`; None is unguided."""
        period = np.full(len(self.time_sec), TYPICAL_PERIOD_SEC) if guide_sec is None else guide_sec
        time = convert_to_periods(self.time_sec, period)
        lengths = self.log_lengths_sec - np.log(period)[:, None] + 1
        columns = [
            np.full(len(time), -1 if guide_sec is None else 1),
            self.columns,
            np.log(period / TYPICAL_PERIOD_SEC),
            lengths,
            compute_local_mean(time, lengths[:, 1], 30),
            *_compute_harmonic_change(time, self.chroma),
            *_apply_comb_filters(time, np.exp(np.clip(self.accent, -2, 1.5))),
            _bin_pattern_lengths(time, self.repetitions),
        ]
        return np.hstack([part.reshape(len(time), -1) for part in columns], dtype=np.float32)


def convert_to_periods(time_sec: Floats, guide_sec: Floats) -> Floats:
    """Return `time_sec` in units of the local period `guide_sec`, from 0."""
    return np.cumsum(np.diff(time_sec, prepend=time_sec[0]) / guide_sec)


def _find_line_neighbours(notes: PlayedNotes) -> tuple[Floats, Floats]:
    """Return the time to, and the interval from and to, each note's neighbours in its register."""
    around, rows = NoteNeighbours.from_notes(notes, 12), np.arange(len(notes))[:, None]
    wait = np.where((np.abs(around.interval) <= 5) & (around.gap_sec > 0.05), around.gap_sec, 4)
    closest = wait.reshape(len(notes), 2, -1).argmin(axis=2) + np.array([0, 12])
    gaps_sec = np.minimum(wait[rows, closest], 4)
    interval = np.where(gaps_sec < 4, around.interval[rows, closest], 0)
    return gaps_sec, np.hstack(
        [interval / 3, np.abs(interval) == 1, (interval == 0) & (gaps_sec < 4)]
    )


def _compute_contour(low: Ints, high: Ints) -> Floats:
    steps = [np.diff(pitch, prepend=pitch[0], append=pitch[-1]) for pitch in (low, high)]
    moves: Floats = np.column_stack([part for step in steps for part in (step[:-1], step[1:])])
    return np.tanh(moves / 4)


def _compute_bass_features(low: Ints) -> list[Floats]:
    """Return each bass's interval to the lowest notes around it, and whether it repeats them."""
    columns, padded = [], np.pad(low, 16, mode="edge")
    around = np.lib.stride_tricks.sliding_window_view(padded, 33)
    for radius in (3, 8, 16):
        for side in (around[:, 16 - radius : 16], around[:, 17 : 17 + radius]):
            lowest = side.min(axis=1)
            columns += [np.tanh((lowest - low) / 4), (lowest - low) % 12 == 0]
    return columns


def _compute_interval_features(time: Floats, chroma: Floats, low: Ints) -> list[Floats]:
    """Return the intervals above each cluster's bass, in the cluster and in its passage."""
    above = (low[:, None] + np.arange(12)) % 12
    passage = normalize_rows(sum_windows(time, chroma, time - 3, time + 3))
    cluster_chroma = np.take_along_axis(np.sign(chroma), above, axis=1)
    return [cluster_chroma[:, 1:], 3 * np.take_along_axis(passage, above, axis=1) - 0.7]


def _compute_pedal_features(time: Floats, pedals: Pedals) -> list[Floats]:
    """Return the proximity of pedal releases and presses, which mark changes of harmony."""
    sustain = pedals.take(pedals.controller == SUSTAIN_PEDAL)
    moves = np.diff((sustain.value >= _PEDAL_DOWN).astype(int), prepend=0)
    columns = []
    for direction in (-1, 1):
        moved = np.concatenate([[-np.inf], sustain.time_sec[moves == direction], [np.inf]])
        following = np.searchsorted(moved, time)
        for wait in (moved[following] - time, time - moved[following - 1]):
            columns += [2 * np.exp(-wait / 0.08), np.exp(-wait / 0.3)]
    return columns


def _compute_self_similarity(shape: Floats) -> Floats:
    """Return the local autocorrelation at each lag. Lags are in clusters, to ignore rubato."""
    shape = shape - uniform_filter1d(shape, 49, axis=0)
    rows = np.arange(len(shape))
    products = np.zeros((len(shape), _MAX_PATTERN_CLUSTERS + 1))
    for lag in range(min(_MAX_PATTERN_CLUSTERS + 1, len(shape))):
        paired = rows[: len(shape) - lag]
        products[paired + lag // 2, lag] = np.einsum("ij,ij->i", shape[paired], shape[lag:])
    smooth: Floats = uniform_filter1d(products, 41, axis=0)
    return smooth[:, 1:] / (smooth[:, :1] + 0.05)


def _average_cycles(*accents: Floats) -> list[Floats]:
    """Return the mean accent at the same phase of the neighbouring cycles, per cycle length."""
    rows = np.arange(len(accents[0]))[:, None, None]
    around = (rows + _CYCLES[:, None] * np.array([-1, 1, -2, 2])).clip(0, len(rows) - 1)
    return [2 * accent[around].mean(axis=2) for accent in accents]


def _compute_harmonic_change(time: Floats, chroma: Floats) -> list[Floats]:
    columns, cluster_chroma = [], normalize_rows(chroma)
    for width in _WINDOWS:
        before = normalize_rows(sum_windows(time, chroma, time - width - 0.04, time))
        after = normalize_rows(sum_windows(time, chroma, time, time + width - 0.08))
        change = 1 - (before * after).sum(axis=1)
        columns += [
            2 * change - 1,
            6 * (change - compute_local_mean(time, change, width)),
            2 * (cluster_chroma * (after - before)).sum(axis=1),
        ]
    return columns


def _apply_comb_filters(time: Floats, accent: Floats) -> list[Floats]:
    """Return the accents at each of `_COMB_LAGS`, and the local periodicity at that lag."""
    level = compute_local_mean(time, accent, 6)
    lags = np.concatenate([-_COMB_LAGS, _COMB_LAGS])
    centres, tolerance = time[:, None] + lags, 0.025 + 0.06 * np.abs(lags)
    comb_sums = sum_windows(time, accent, centres - tolerance, centres + tolerance)
    rate = sum_windows(time, accent, time - 6, time + 6)[:, None] / 12
    before, after = np.split(np.sqrt(comb_sums) - np.sqrt(2 * tolerance * rate), 2, axis=1)
    support = (before + after) / np.sqrt(level)[:, None]
    return [support / 2, compute_local_mean(time, support * (accent / level)[:, None], 10)]


def _bin_pattern_lengths(time: Floats, repetitions: Floats) -> Floats:
    """Return the strengths of repeating patterns, binned by their duration."""
    gap = uniform_filter1d(np.log(np.diff(time, prepend=2 * time[0] - time[1]) + 1e-3), 25)
    rows, lags = np.nonzero(repetitions)
    step = _LOG_PATTERN_LENGTHS[1] - _LOG_PATTERN_LENGTHS[0]
    count = len(_LOG_PATTERN_LENGTHS)
    bin_position = ((gap[rows] + np.log(lags + 1) - _LOG_PATTERN_LENGTHS[0]) / step + 1).clip(
        0, count + 1
    )
    spread = np.zeros((len(time), count + 3))
    np.add.at(
        spread, (rows, bin_position.astype(int)), repetitions[rows, lags] * (1 - bin_position % 1)
    )
    np.add.at(
        spread, (rows, bin_position.astype(int) + 1), repetitions[rows, lags] * (bin_position % 1)
    )
    return 3 * spread[:, 1 : count + 1]
