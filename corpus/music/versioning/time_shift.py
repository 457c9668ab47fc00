"""Mapping times of one version of a recording, or of a label file, to another version."""

from dataclasses import dataclass

import numpy as np

from corpus.music.columns import NO_INDEX, Floats, Ints

_ROUNDING_SEC = 0.002  # MIDI files round times to ticks, so a smaller shift is none.
_CHORD_SEC = 0.05
_MIN_PAIRED_FRACTION = 0.8
_MIN_TOLERANCE_SEC, _MAX_TOLERANCE_SEC = 0.05, 0.5


@dataclass(frozen=True, eq=False)
class TimeShift:
    """A piecewise shift, sampled at anchors such as note onsets."""

    anchor_sec: Floats  # Ascending, in the old version.
    shift_sec: Floats  # NaN for an anchor that the new version lacks.
    similarity: float  # Shared content, as a fraction of the shorter version.

    @classmethod
    def create_identity(cls) -> TimeShift:
        """Return the shift that maps every time to itself."""
        return cls(np.zeros(1), np.zeros(1), 1.0)

    def map_times(self, time_sec: Floats) -> Floats:
        """Return the times in the new version: NaN where the passage was trimmed or cut."""
        valid = np.flatnonzero(~np.isnan(self.shift_sec))
        if len(valid) == 0:
            return np.full(len(time_sec), np.nan)
        anchors, shifts = self.anchor_sec[valid], self.shift_sec[valid]
        following = np.searchsorted(anchors, time_sec)
        before, after = np.maximum(following - 1, 0), np.minimum(following, len(valid) - 1)
        nearest = find_nearest(time_sec, anchors)
        is_continuous = (before != after) & (np.abs(shifts[after] - shifts[before]) < _CHORD_SEC)
        any_anchor_sec = self.anchor_sec[find_nearest(time_sec, self.anchor_sec)]
        is_anchored = (
            np.abs(anchors[nearest] - time_sec) <= np.abs(any_anchor_sec - time_sec) + _CHORD_SEC
        )
        is_gapless = valid[after] - valid[before] == 1
        shift = np.where(is_gapless, np.interp(time_sec, anchors, shifts), shifts[nearest])
        mapped = np.where(np.abs(shift) > _ROUNDING_SEC, np.round(time_sec + shift, 6), time_sec)
        is_present = (is_continuous | is_anchored) & (mapped >= -_ROUNDING_SEC)
        return np.where(is_present, np.maximum(mapped, 0), np.nan)

    def map_time(self, time_sec: float) -> float | None:
        """Return one time in the new version, or None if its passage is gone."""
        mapped = float(self.map_times(np.array([time_sec]))[0])
        return None if np.isnan(mapped) else mapped


def find_nearest(values: Floats, ascending: Floats) -> Ints:
    """Return for each of `values` the index of the nearest element of non-empty `ascending`."""
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)


def pair_label_times(old_sec: Floats, new_sec: Floats, expected_sec: Floats) -> Ints:
    """Return for each old label its index in `new_sec`, or NO_INDEX. Both are ascending.

    `expected_sec` is where the recording's own shift puts each old label. It decides among
    offsets that fit equally well, as they do for evenly spaced beats.
    """
    if not (len(old_sec) and len(new_sec)):
        return np.full(len(old_sec), NO_INDEX)
    gap_sec = np.median(np.diff(old_sec)) if len(old_sec) > 1 else np.inf
    tolerance_sec = float(np.clip(0.4 * gap_sec, _MIN_TOLERANCE_SEC, _MAX_TOLERANCE_SEC))
    offsets = (0.0, new_sec[0] - old_sec[0], new_sec[-1] - old_sec[-1])
    candidates = [expected_sec, *(old_sec + offset for offset in offsets)]
    pairings = [_pair_nearest(times, new_sec, tolerance_sec) for times in candidates]
    close = [(_pair_nearest(times, new_sec, _CHORD_SEC) >= 0).sum() for times in candidates]
    if close[0] >= _MIN_PAIRED_FRACTION * min(len(old_sec), len(new_sec)) and (
        len(old_sec) != len(new_sec) or close[0] >= max(close)
    ):
        return pairings[0]
    best = max(range(len(candidates)), key=lambda index: close[index])
    # One coincidence, such as first label on first label, is no evidence of an offset.
    is_evident = close[best] >= max(2, _MIN_PAIRED_FRACTION * min(len(old_sec), len(new_sec)))
    return pairings[best if is_evident else 0]


def _pair_nearest(time_sec: Floats, new_sec: Floats, tolerance_sec: float) -> Ints:
    nearest = find_nearest(time_sec, new_sec)
    distance = np.nan_to_num(np.abs(new_sec[nearest] - time_sec), nan=np.inf)
    by_distance = np.argsort(distance, kind="stable")
    closest = by_distance[np.unique(nearest[by_distance], return_index=True)[1]]
    closest = closest[distance[closest] <= tolerance_sec]
    paired = np.full(len(time_sec), NO_INDEX)
    paired[closest] = nearest[closest]
    return paired
