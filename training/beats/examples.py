"""Inputs and targets of the tracker's network, from augmented, synthesised and generated music."""

import math
from dataclasses import replace

import numpy as np
from rich.progress import track
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.signal import oaconvolve

from corpus.audio import compute_spectrum, detect_onsets, estimate_notes
from corpus.beats.clusters import cluster_onsets, find_nearest, is_near
from corpus.beats.features import (
    LOG_PERIOD_CLASSES,
    PHASE_COUNT,
    TYPICAL_PERIOD_SEC,
    ClusterFeatures,
)
from corpus.music.columns import Floats
from corpus.music.performance import Performance
from corpus.notation.quantization import convert_to_beats
from training.beats.augmentation import (
    BeatSample,
    add_rubato,
    change_metre,
    group_beats,
    perturb_notes,
    subdivide_beats,
)
from training.beats.textures import generate_sample
from training.synthesis import synthesize_audio

type BeatExamples = tuple[np.ndarray, np.ndarray]  # Inputs and targets.

# Target columns, NaN where unknown. The last three hold fractional class indices.
_BEAT_TARGET, _DOWNBEAT_TARGET, _COMPOUND_TARGET, _NOTATED_TARGET = range(4)
BAR_LENGTH_TARGET, PHASE_TARGET, PERIOD_TARGET = range(4, 7)

_CLUSTERS_PER_EXAMPLE = 320
_NOTES_PER_EXCERPT = 1000  # Nearly always enough for those clusters.
_MIN_BEATS = 12
_GUIDED_FRACTION = 0.78
_SOURCE_PROBABILITIES = {"played": 0.52, "recorded": 0.14, "generated": 0.34}
_EXAMPLES_PER_RECORDING = 70  # Synthesis is slow, so each recording is reused.
_SAMPLE_RATE_HZ = 16_000


def draw_examples(
    samples: list[BeatSample], weights: Floats, count: int, rng: np.random.Generator
) -> BeatExamples:
    """Return (example, cluster, column) inputs and targets of `count` random examples."""

    def draw_played() -> BeatSample:
        sample = samples[rng.choice(len(samples), p=weights / weights.sum())]
        return sample.draw_excerpt(_NOTES_PER_EXCERPT, rng)

    def draw_generated() -> BeatSample:
        return add_rubato(generate_sample(_NOTES_PER_EXCERPT, rng), 0.5 * rng.random(), rng)

    recordings = [
        _simulate_recording(draw_played() if index % 4 else draw_generated(), rng)
        for index in track(range(math.ceil(count / _EXAMPLES_PER_RECORDING)), "Synthesising")
    ]

    def draw_example() -> BeatExamples:
        while True:
            match rng.choice(list(_SOURCE_PROBABILITIES), p=list(_SOURCE_PROBABILITIES.values())):
                case "played":
                    sample, depth = draw_played(), rng.random() ** 1.5
                case "recorded":
                    sample = recordings[rng.integers(len(recordings))]
                    depth = 0.6 * rng.random() ** 2
                case _:
                    sample, depth = generate_sample(_NOTES_PER_EXCERPT, rng), rng.uniform(0.2, 1.2)
            is_guided = rng.random() < _GUIDED_FRACTION
            if example := _build_example(_augment(sample, is_guided, depth, rng), is_guided, rng):
                return example

    # Preallocated, since the examples take gigabytes.
    inputs, targets = (np.repeat(part[None], count, axis=0) for part in draw_example())
    for index in track(range(1, count), "Augmenting"):
        inputs[index], targets[index] = draw_example()
    return inputs, targets


def _augment(
    sample: BeatSample, is_guided: bool, rubato_depth: float, rng: np.random.Generator
) -> BeatSample:
    if len(sample.beats_sec) < _MIN_BEATS:
        return sample
    if rng.random() < 0.3:
        sample = change_metre(sample, rng)
    period_sec = np.median(np.diff(sample.beats_sec))
    if is_guided and rng.random() < 0.5:
        is_slow = rng.normal(np.log(period_sec / TYPICAL_PERIOD_SEC), 0.7) > 0
        sample = subdivide_beats(sample) if is_slow else group_beats(sample)
        sample = replace(sample, is_notated=False)
    if len(sample.beats_sec) < _MIN_BEATS:
        return sample
    stretch = rng.lognormal(0.03, 0.2 if is_guided else 0.14)
    sample = add_rubato(sample, rubato_depth, rng).warp_time(lambda times_sec: times_sec * stretch)
    return perturb_notes(sample, rng)


def _build_example(
    sample: BeatSample, is_guided: bool, rng: np.random.Generator
) -> BeatExamples | None:
    """Return the inputs and targets of a random excerpt, or None if `sample` is too short."""
    if len(sample.beats_sec) < _MIN_BEATS or len(sample.notes) < _CLUSTERS_PER_EXAMPLE:
        return None
    clusters = cluster_onsets(sample.notes)
    time_sec, beats_sec = clusters.time_sec, sample.beats_sec
    if len(time_sec) < _CLUSTERS_PER_EXAMPLE:
        return None
    position = convert_to_beats(time_sec, beats_sec)
    log_periods = np.log(np.diff(beats_sec).clip(0.05))
    beat = np.floor(position + 0.03).clip(0, len(log_periods) - 1).astype(int)
    log_period, guide_sec = log_periods[beat], None
    if is_guided:
        window = rng.choice([9, 17, 41, 81])
        smooth = uniform_filter1d(median_filter(log_periods, window), window)
        guide_sec = np.exp(smooth[beat] + rng.normal(0, rng.choice([0.04, 0.07, 0.12])))
        log_period = log_period - np.log(guide_sec / TYPICAL_PERIOD_SEC)
    targets = np.zeros((len(time_sec), PERIOD_TARGET + 1), np.float32)
    beat_rows, is_played = find_nearest(time_sec, beats_sec), is_near(beats_sec, time_sec)
    targets[beat_rows[is_played], _BEAT_TARGET] = 1
    targets[beat_rows[is_played & sample.is_downbeat], _DOWNBEAT_TARGET] = 1
    targets[:, _COMPOUND_TARGET] = sample.is_compound
    targets[:, _NOTATED_TARGET] = sample.is_notated if is_guided else np.nan
    targets[:, BAR_LENGTH_TARGET] = sample.bar_length - 2 if 2 <= sample.bar_length <= 4 else np.nan
    if sample.is_downbeat.sum() < 2:
        targets[:, [_DOWNBEAT_TARGET, BAR_LENGTH_TARGET]] = np.nan
    targets[:, PHASE_TARGET] = np.where(targets[:, _BEAT_TARGET], 0, position % 1 * PHASE_COUNT)
    class_indices = np.arange(len(LOG_PERIOD_CLASSES))
    targets[:, PERIOD_TARGET] = np.interp(log_period, LOG_PERIOD_CLASSES, class_indices)
    targets[(position < -0.1) | (position > len(log_periods) + 0.1)] = np.nan
    features = ClusterFeatures.from_performance(Performance(sample.notes, sample.pedals), clusters)
    max_start = len(time_sec) - _CLUSTERS_PER_EXAMPLE
    start = int(np.clip(rng.integers(-30, max_start + 31), 0, max_start))
    rows = slice(start, start + _CLUSTERS_PER_EXAMPLE)
    return features.build_inputs(guide_sec)[rows].astype(np.float16), targets[rows]


def _simulate_recording(sample: BeatSample, rng: np.random.Generator) -> BeatSample:
    """Return `sample` with the notes detected in its synthetic audio, with reverb and noise."""
    shift_sec = 0.5 - sample.notes.onset_sec[0]
    sample = sample.warp_time(lambda times_sec: times_sec + shift_sec)
    notes, pedals = sample.notes, sample.pedals
    following = np.searchsorted(pedals.time_sec, notes.offset_sec)
    is_held = np.append(pedals.value < 64, False)[following]
    damped_sec = np.where(is_held, np.append(pedals.time_sec, 0)[following], notes.offset_sec)
    velocity = np.rint(notes.velocity * rng.lognormal(0, 0.12, 128)[notes.pitch]).astype(np.int64)
    notes = replace(notes, offset_sec=damped_sec, velocity=velocity)
    audio = synthesize_audio(notes, _SAMPLE_RATE_HZ)
    time_sec = np.arange(2 * _SAMPLE_RATE_HZ) / _SAMPLE_RATE_HZ
    impulse = rng.normal(size=len(time_sec)) * np.exp(-7 * time_sec / rng.uniform(0.6, 2.2))
    impulse *= rng.uniform(0.1, 0.9) / np.linalg.norm(impulse)
    impulse[0] = 1
    audio = oaconvolve(audio, impulse.astype(np.float32))
    audio += rng.standard_normal(len(audio), np.float32) * audio.std() * rng.uniform(0, 0.02)
    spectrum = compute_spectrum([audio], _SAMPLE_RATE_HZ)
    detected = estimate_notes(spectrum, detect_onsets(spectrum))
    return replace(sample, notes=detected.notes, pedals=detected.pedals)
