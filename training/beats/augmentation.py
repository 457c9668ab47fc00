"""Data augmentation for the beat tracker: a performance with known beats, and its transforms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d

from corpus.beats.clusters import cluster_onsets, find_nearest
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.metre import Beats
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes
from corpus.notation.quantization import convert_to_beats


@dataclass(frozen=True, eq=False)
class BeatSample:
    notes: PlayedNotes
    pedals: Pedals
    beats_sec: Floats
    is_downbeat: Bools
    is_compound: bool
    is_notated: bool = True  # Whether the beats are at the level that the composer wrote.

    @classmethod
    def from_performance(cls, performance: Performance, beats: Beats) -> Self:
        """Return a sample with only the sustain pedal's crossings of its threshold."""
        pedals = performance.pedals.take(performance.pedals.controller == SUSTAIN_PEDAL)
        pedals = pedals.take(np.diff(pedals.value >= 64, prepend=False))
        return cls(
            performance.notes, pedals, beats.time_sec, beats.is_downbeat, beats.metre.is_compound
        )

    @property
    def bar_length(self) -> int:
        lengths = np.diff(np.flatnonzero(self.is_downbeat))
        return int(np.bincount(lengths).argmax()) if len(lengths) else 4

    def with_notes(self, notes: PlayedNotes) -> Self:
        """Return the sample with `notes`, sorted by onset and pitch."""
        return replace(self, notes=notes.take(np.lexsort((notes.pitch, notes.onset_sec))))

    def warp_time(self, warp: Callable[[Floats], Floats]) -> Self:
        """Return the sample with `warp` applied to all times."""
        notes = self.notes
        return replace(
            self,
            notes=replace(
                notes, onset_sec=warp(notes.onset_sec), offset_sec=warp(notes.offset_sec)
            ),
            pedals=replace(self.pedals, time_sec=warp(self.pedals.time_sec)),
            beats_sec=warp(self.beats_sec),
        )

    def draw_excerpt(self, count: int, rng: np.random.Generator) -> Self:
        """Return about `count` notes, sometimes the first or the last ones."""
        max_start = max(len(self.notes) - count, 0)
        start = int(np.clip(rng.integers(-count // 4, max_start + count // 4), 0, max_start))
        notes = self.notes.take(slice(start, start + count))
        first_sec, last_sec = notes.onset_sec[[0, -1]]
        beats = slice(*np.searchsorted(self.beats_sec, [first_sec - 0.1, last_sec + 0.1]))
        pedals = slice(*np.searchsorted(self.pedals.time_sec, [first_sec, last_sec]))
        return replace(
            self,
            notes=notes,
            pedals=self.pedals.take(pedals),
            beats_sec=self.beats_sec[beats],
            is_downbeat=self.is_downbeat[beats],
        )


def subdivide_beats(sample: BeatSample, parts: int | None = None) -> BeatSample:
    """Return `sample` with half or third beats as its beats, snapped to nearby onsets."""
    onsets_sec = cluster_onsets(sample.notes).time_sec
    count = np.arange(len(sample.beats_sec))
    if parts is None:
        phase = convert_to_beats(onsets_sec, sample.beats_sec)[:, None] % 1
        third, half, two_thirds = (abs(phase - [1 / 3, 1 / 2, 2 / 3]) < 0.045).sum(axis=0)
        parts = 3 if sample.is_compound or third + two_thirds > 2.5 * half else 2
    position = np.arange(parts * count[-1] + 1)
    even_sec = np.interp(position / parts, count, sample.beats_sec)
    near_sec = onsets_sec[find_nearest(onsets_sec, even_sec)]
    is_near = abs(convert_to_beats(near_sec, sample.beats_sec) * parts - position) < 0.3
    is_downbeat = np.isin(position, parts * np.flatnonzero(sample.is_downbeat))
    return replace(
        sample,
        beats_sec=np.where(is_near & (position % parts > 0), near_sec, even_sec),
        is_downbeat=is_downbeat if sample.bar_length * parts <= 4 else position % parts == 0,
        is_compound=False,
    )


def group_beats(sample: BeatSample) -> BeatSample:
    """Return `sample` with bars or half bars as its beats."""
    count = np.arange(len(sample.beats_sec))
    in_bar = count - np.maximum.accumulate(np.where(sample.is_downbeat, count, -99))
    size = 3 if sample.bar_length % 3 == 0 else 2
    keep_mask = (in_bar % size == 0) & (in_bar < 99)
    return replace(
        sample,
        beats_sec=sample.beats_sec[keep_mask],
        is_downbeat=sample.is_downbeat[keep_mask] & (sample.bar_length > size),
        is_compound=size == 3,
    )


def _splice_beats(sample: BeatSample, units: Ints) -> BeatSample:
    """Return the beats `units` concatenated, with their notes. An index may repeat."""
    lengths_sec = np.diff(sample.beats_sec)[units]
    starts_sec = np.cumsum(lengths_sec) - lengths_sec
    shifts_sec = starts_sec - sample.beats_sec[units]

    def copy_events(times_sec: Floats) -> tuple[Ints, Floats]:
        edges = np.searchsorted(times_sec, sample.beats_sec - 0.045)
        counts = np.diff(edges)[units]
        rows = np.arange(counts.sum()) + np.repeat(edges[units] - counts.cumsum() + counts, counts)
        return rows, np.repeat(shifts_sec, counts)

    rows, shift = copy_events(sample.notes.onset_sec)
    notes = sample.notes.take(rows)
    notes = replace(notes, onset_sec=notes.onset_sec + shift, offset_sec=notes.offset_sec + shift)
    rows, shift = copy_events(sample.pedals.time_sec)
    pedals = replace(sample.pedals.take(rows), time_sec=sample.pedals.time_sec[rows] + shift)
    return replace(sample.with_notes(notes), pedals=pedals, beats_sec=starts_sec)


def change_metre(sample: BeatSample, rng: np.random.Generator) -> BeatSample:
    """Return `sample` with the same part of each bar, or of each beat, omitted or repeated."""
    downbeats, length = np.flatnonzero(sample.is_downbeat), sample.bar_length
    if rng.random() < 0.4 and not sample.is_compound:
        parts, pattern = [(2, [0, 1, 1]), (4, [0, 1, 2]), (4, [0, 1, 3]), (4, [0, 2, 3])][
            rng.integers(4)
        ]
        fine = (
            subdivide_beats(sample, 2)
            if parts == 2
            else subdivide_beats(subdivide_beats(sample, 2), 2)
        )
        spliced_sample = _splice_beats(
            fine, (parts * np.arange(len(sample.beats_sec) - 1)[:, None] + pattern).ravel()
        )
        return replace(
            spliced_sample,
            beats_sec=spliced_sample.beats_sec[::3],
            is_downbeat=sample.is_downbeat[:-1],
            is_compound=True,
        )
    patterns = {2: [[0, 1, 1]], 3: [[0, 1], [0, 2], [0, 1, 1, 2]], 4: [[0, 1, 2], [0, 2, 3]]}
    whole = downbeats[:-1][np.diff(downbeats) == length]
    if length not in patterns or len(whole) < 3:
        return sample
    pattern = patterns[length][rng.integers(len(patterns[length]))]
    spliced_sample = _splice_beats(sample, (whole[:, None] + pattern).ravel())
    return replace(
        spliced_sample, is_downbeat=np.arange(len(spliced_sample.beats_sec)) % len(pattern) == 0
    )


def add_rubato(sample: BeatSample, depth: float, rng: np.random.Generator) -> BeatSample:
    """Return `sample` with tempo drift, phrase arches, lengthened downbeats and random pauses."""
    steps = 8
    position = np.arange(-steps, steps * (len(sample.beats_sec) + 1)) / steps
    knots_sec = np.interp(position, np.arange(len(sample.beats_sec)), sample.beats_sec)
    knots_sec += (position - position.clip(0, len(sample.beats_sec) - 1)) * 10

    def draw_drift(beats: float) -> Floats:
        noise: Floats = gaussian_filter1d(
            rng.normal(size=len(position)), beats * steps, mode="wrap"
        )
        return noise / float(noise.std()) * rng.random()

    downbeats = np.append(np.flatnonzero(sample.is_downbeat), len(sample.beats_sec))
    bar = np.interp(position, downbeats, np.arange(len(downbeats)))
    phrase = (bar + rng.integers(4)) / rng.choice([1, 2, 4, 4]) % 1
    slowing = 0.16 * draw_drift(0.15) + 0.2 * draw_drift(0.7) + 0.2 * draw_drift(4)
    slowing += rng.random() * (0.6 * phrase**8 + 0.3 * (1 - phrase) ** 10) * np.exp(draw_drift(3))
    slowing += 0.4 * rng.random() * np.cos(np.pi * bar) ** 40
    slowing += (rng.random(len(position)) < 0.02) * (position % 1 > 0.8) * rng.exponential(1.2)
    slowing = np.clip(depth * (slowing - slowing.mean()), -0.8, 2)
    moved_sec = np.append(0, np.cumsum(np.diff(knots_sec) * np.exp(slowing[:-1])))
    # The notes of a chord keep their relative timing.
    clusters = cluster_onsets(sample.notes)
    spread_sec = sample.notes.onset_sec - clusters.time_sec[clusters.index_by_note]
    sample = replace(
        sample, notes=replace(sample.notes, onset_sec=sample.notes.onset_sec - spread_sec)
    )
    sample = sample.warp_time(lambda times_sec: np.interp(times_sec, knots_sec, moved_sec))
    return sample.with_notes(replace(sample.notes, onset_sec=sample.notes.onset_sec + spread_sec))


def perturb_notes(sample: BeatSample, rng: np.random.Generator) -> BeatSample:
    """Return `sample` with random changes to durations, velocities, pedal, key and note count."""
    notes, pedals, count = sample.notes, sample.pedals, len(sample.notes)
    held = (notes.offset_sec - notes.onset_sec) * rng.lognormal(0, 0.15)
    if rng.random() < 0.35:
        held = held * rng.lognormal(0, 0.7 * rng.random(), count)
    if rng.random() < 0.2:  # Under the pedal, the hand lets go of long notes.
        held = np.where(rng.random(count) < 0.8, np.minimum(held, rng.uniform(0.12, 0.5)), held)
    if rng.random() < 0.3:
        pedals = pedals.take(slice(0))
    velocity = notes.velocity + rng.normal(0, 8 * rng.random() ** 2, count)
    onset = notes.onset_sec + rng.normal(0, 0.014 * rng.random() ** 2, count)
    notes = replace(
        notes,
        onset_sec=onset,
        offset_sec=onset + held,
        pitch=notes.pitch + rng.integers(-6, 7),
        velocity=velocity.astype(int) * (rng.random() > 0.08),
    )
    keep_mask = rng.random(count) > 0.15 * rng.random() ** 3
    if rng.random() < 0.12:  # One register alone.
        keep_mask &= rng.choice([-1, 1]) * (notes.pitch - np.median(notes.pitch)) > -rng.integers(8)
    return replace(sample.with_notes(notes.take(keep_mask)), pedals=pedals)
