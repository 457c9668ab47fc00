"""Beat, downbeat and metre tracking from played notes.

One network reads the onset clusters in two modes. Unguided, it estimates the beat period. Guided
by a period, it predicts the beats and downbeats at that metrical level.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from corpus.beats.clusters import cluster_onsets, find_nearest
from corpus.beats.decoding import (
    MAX_PERIOD_SEC,
    MIN_PERIOD_SEC,
    compute_guide,
    decode_bars,
    decode_beats,
)
from corpus.beats.features import ClusterFeatures
from corpus.beats.levels import (
    MetricalLevel,
    estimate_periods,
    select_level,
    split_sections,
    track_candidate_levels,
)
from corpus.errors import FormatError
from corpus.ml.lstm import LstmNetwork, predict_mean_logits, unpack_lstm_networks
from corpus.music.columns import Floats
from corpus.music.metre import Beats, Metre
from corpus.music.performance import Performance
from corpus.pretrained.registry import PRETRAINED_MODELS

MIN_ONSETS, MIN_SPAN_SEC = 12, 2.0
MAX_SPAN_SEC = 6 * 3600
_MIN_TAPS, _MAX_TAP_LOG_RANGE = 4, 0.25


@dataclass(frozen=True, eq=False)
class BeatHints:
    """What the user knows of the beats: tempo, metre, and times that must be beats or downbeats."""

    beats_per_minute: float | None = None
    metre: Metre | None = None
    fixed_sec: Floats = field(default_factory=lambda: np.zeros(0))
    fixed_downbeats_sec: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def requires_tracking(self) -> bool:
        """Whether a tempo or metre is set, which rules out using a score's beats."""
        return bool(self.beats_per_minute or self.metre)


@dataclass(frozen=True, eq=False)
class BeatTracker:
    networks: Sequence[LstmNetwork]
    level_weights: Floats

    @classmethod
    def load_pretrained(cls) -> Self:
        """Return the tracker with the pretrained parameters."""
        arrays = PRETRAINED_MODELS["beats"].arrays
        return cls(unpack_lstm_networks(arrays), arrays["level_weights"])

    def track(self, performance: Performance, hints: BeatHints) -> Beats:
        """Return the beats, downbeats and metre of `performance`."""
        features = compute_cluster_features(performance)
        time_sec, fixed_sec = (
            features.time_sec,
            np.union1d(hints.fixed_sec, hints.fixed_downbeats_sec),
        )
        guide_sec = self._estimate_guide(features, hints).clip(MIN_PERIOD_SEC, MAX_PERIOD_SEC)
        # A first pass adapts the guide to the played tempo.
        logits = predict_mean_logits(self.networks[:1], features.build_inputs(guide_sec))
        guide_sec = compute_guide(time_sec, decode_beats(time_sec, guide_sec, logits, fixed_sec))
        logits = predict_mean_logits(self.networks, features.build_inputs(guide_sec))
        beats_sec = decode_beats(time_sec, guide_sec, logits, fixed_sec)
        return decode_bars(beats_sec, time_sec, logits, hints.metre, hints.fixed_downbeats_sec)

    def find_bars(self, performance: Performance, beats_sec: Floats, hints: BeatHints) -> Beats:
        """Return the known `beats_sec` with their metre and downbeats."""
        features = compute_cluster_features(performance)
        logits = predict_mean_logits(
            self.networks, features.build_inputs(compute_guide(features.time_sec, beats_sec))
        )
        return decode_bars(
            beats_sec, features.time_sec, logits, hints.metre, hints.fixed_downbeats_sec
        )

    def track_levels(self, features: ClusterFeatures) -> tuple[Floats, list[MetricalLevel]]:
        """Return the initial period estimate, and the metrical levels around it."""
        unguided = predict_mean_logits(self.networks, features.build_inputs(None))
        estimate_sec = estimate_periods(features.time_sec, unguided)
        return estimate_sec, track_candidate_levels(
            features, unguided, estimate_sec, self.networks[:1]
        )

    def _estimate_guide(self, features: ClusterFeatures, hints: BeatHints) -> Floats:
        if hints.beats_per_minute:
            return np.full(len(features.time_sec), 60 / hints.beats_per_minute)
        taps_sec, periods_sec = _find_tapped_periods(hints)
        guides_sec = []
        for rows in split_sections(features.time_sec):
            estimate_sec, levels = self.track_levels(features.take(rows))
            tap_rows = find_nearest(features.time_sec, taps_sec)
            if (is_tapped := np.isin(tap_rows, rows)).any():
                ratio = np.median(
                    periods_sec[is_tapped] / estimate_sec[tap_rows[is_tapped] - rows[0]]
                )
            else:
                ratio = select_level(levels, self.level_weights, hints.metre).ratio
            guides_sec.append(ratio * estimate_sec)
        return np.concatenate(guides_sec)


def track_beats(performance: Performance, hints: BeatHints) -> Beats:
    """Return the beats, downbeats and metre of `performance`, by the pretrained tracker."""
    return BeatTracker.load_pretrained().track(performance, hints)


def compute_cluster_features(performance: Performance) -> ClusterFeatures:
    """Return the tracker's inputs. Raise `FormatError` if `performance` is too short or long."""
    onsets = performance.notes.onset_sec
    span_sec = float(np.ptp(onsets)) if len(onsets) else 0.0
    if span_sec > MAX_SPAN_SEC:
        raise FormatError(
            f"the notes span more than the limit of {MAX_SPAN_SEC // 3600} hours. "
            "Split the file into movements."
        )
    clusters = cluster_onsets(performance.notes)
    if len(clusters.first) < MIN_ONSETS or span_sec < MIN_SPAN_SEC:
        raise FormatError(
            f"{len(clusters.first)} onset(s) in {span_sec:.1f} s are too few to find a beat. "
            f"It takes at least {MIN_ONSETS}, over {MIN_SPAN_SEC:g} s or more."
        )
    return ClusterFeatures.from_performance(performance, clusters)


def _find_tapped_periods(hints: BeatHints) -> tuple[Floats, Floats]:
    """Return the start and period of each steady run of fixed beats, which sets the level."""
    taps_sec = np.unique(hints.fixed_sec)
    if len(taps_sec) < _MIN_TAPS:
        return taps_sec[:0], taps_sec[:0]
    runs = np.lib.stride_tricks.sliding_window_view(taps_sec, _MIN_TAPS)
    periods_sec = np.diff(runs)
    is_run = np.ptp(np.log(periods_sec), axis=1) < _MAX_TAP_LOG_RANGE
    is_run &= periods_sec.max(axis=1) < MAX_PERIOD_SEC / 2
    is_run &= ~np.isin(runs, hints.fixed_downbeats_sec).all(axis=1)
    return runs[is_run, 0], periods_sec[is_run].mean(axis=1)


def snap_to_fixed_beats(beats: Beats, fixed_sec: Floats) -> Beats:
    """Return `beats` with the nearest beat moved to each of `fixed_sec`."""
    times = beats.time_sec.copy()
    times[find_nearest(times, fixed_sec)] = fixed_sec
    return replace(beats, time_sec=times)
