"""The Local Boundary Detection Model (Cambouropoulos 2001)."""

from itertools import pairwise

import numpy as np

from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Floats, Ints
from corpus.structure.melody import MelodyLine

PITCH_WEIGHT, IOI_WEIGHT, REST_WEIGHT = 0.25, 0.5, 0.25
# These are not in the paper. Without caps, one long pause would flatten a whole profile.
_MAX_INTERVAL_SEMITONES = 12
_MAX_MEDIAN_IOIS = 8
THRESHOLD_DEVIATIONS = 0.5
MAX_SEGMENT_NOTES = 24


def compute_boundary_strengths(line: MelodyLine) -> Floats:
    """Return the strength, from 0 to 1, of a boundary before each note. The first has 1."""
    if len(line) < 2:
        return np.ones(len(line))
    ioi = np.diff(line.onset_tick)
    max_ticks = _MAX_MEDIAN_IOIS * np.median(ioi)
    rest = line.onset_tick[1:] - line.end_tick[:-1]
    # The paper adds 1 to each interval, so that a repeated note is no infinite change.
    leap = np.minimum(np.abs(np.diff(line.pitch)), _MAX_INTERVAL_SEMITONES) + 1.0
    strengths = (
        PITCH_WEIGHT * _compute_profile(leap)
        + IOI_WEIGHT * _compute_profile(np.minimum(ioi, max_ticks))
        + REST_WEIGHT * _compute_profile(np.minimum(rest, max_ticks))
    )
    return np.append(1.0, strengths)


def _compute_profile(sizes: Floats) -> Floats:
    """Return each interval weighted by its degree of change to both neighbours, scaled to 1."""
    sums = sizes[1:] + sizes[:-1]
    change = np.pad(np.abs(np.diff(sizes)) / np.where(sums > 0, sums, 1), 1)
    strengths: Floats = sizes * (change[:-1] + change[1:])
    return strengths / (strengths.max() or 1)


def pick_boundary_peaks(strengths: Floats, deviations: float = THRESHOLD_DEVIATIONS) -> Ints:
    """Return the first note, and those at a local peak so many deviations above the mean."""
    if len(strengths) < 2:
        return np.arange(len(strengths))
    inner = strengths[1:]
    padded = np.pad(inner, 1)
    is_peak = (inner > padded[:-2]) & (inner >= padded[2:])
    is_strong = inner > inner.mean() + deviations * inner.std()
    return np.append(0, np.flatnonzero(is_peak & is_strong) + 1)


def find_segment_starts(strengths: Floats, metrical_strengths: Ints) -> Ints:
    """Return each segment's first note. A long run is split by strength, then by metre."""
    count = len(strengths)
    starts = [
        start
        for start in pick_boundary_peaks(strengths).tolist()
        if start == 0 or 1 < start < count - 1
    ]
    preference = strengths + 1e-3 * metrical_strengths
    cuts = []
    for start, end in pairwise([*starts, count]):
        while end - start > MAX_SEGMENT_NOTES:
            first = start + MAX_SEGMENT_NOTES // 4
            start = first + int(
                preference[first : min(start + MAX_SEGMENT_NOTES + 1, end - 3)].argmax()
            )
            cuts.append(start)
    return np.array(sorted(starts + cuts), dtype=np.int64)


def apply_segment_corrections(line: MelodyLine, starts: Ints, corrections: ScoreLabels) -> Ints:
    """Return `starts` with each corrected span as one segment. An empty span removes a boundary."""
    is_start = np.zeros(len(line) + 1, dtype=bool)
    is_start[starts] = True
    first, stop = np.searchsorted(line.onset_tick, [corrections.onset_tick, corrections.end_tick])
    for low, high in zip(first, stop, strict=True):
        is_start[low : max(high, low + 1)] = False
    is_span = stop > first
    is_start[first[is_span]] = is_start[stop[is_span]] = is_start[0] = True
    return np.flatnonzero(is_start[:-1])
