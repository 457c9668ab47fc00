"""Inputs of the tonal and melody networks. Transposition only rotates their pitch classes."""

from dataclasses import dataclass

import numpy as np

from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Bools, Floats, Ints
from corpus.structure.frames import MAX_STRENGTH, Frames, encode_pitch_class, fold_to_chroma


@dataclass(frozen=True, eq=False)
class TonalFeatures:
    profiles: Float32Array  # (step, profile, pitch class)
    invariant: Float32Array  # (step, feature): those that no transposition changes.

    def rotate_to_tonic(self, tonic: Ints) -> Float32Array:
        """Return one row per step, with pitch classes relative to that step's tonic."""
        rotated = np.empty_like(self.profiles)
        for pitch_class in np.unique(tonic):
            rows = tonic == pitch_class
            rotated[rows] = np.roll(self.profiles[rows], -pitch_class, axis=2)
        return np.hstack([rotated.reshape(len(tonic), -1), self.invariant])

    def rotate_to_all_tonics(self, steps: Ints) -> Float32Array:
        """Return (step, tonic, feature) for an array of steps of any shape."""
        count = self.profiles.shape[1]
        rotations = (np.arange(12)[:, None, None] + np.arange(12)) % 12 + 12 * np.arange(count)[
            :, None
        ]
        invariant = np.tile(12 * count + np.arange(self.invariant.shape[1]), (12, 1))
        flat = np.concatenate(
            [self.profiles[steps].reshape(*steps.shape, -1), self.invariant[steps]], axis=-1
        )
        return np.take(flat, np.hstack([rotations.reshape(12, -1), invariant]), axis=-1)


def find_beat_starts(frames: Frames) -> Ints:
    """Return the first frame of each beat that has an onset."""
    positions = frames.positions
    return np.flatnonzero(
        np.diff(frames.tick - positions.in_bar % positions.beat, prepend=-np.inf) > 0
    )


def compute_key_features(frames: Frames) -> TonalFeatures:
    """Return features of each beat, of its context and of the whole piece."""
    first = find_beat_starts(frames)
    positions = frames.positions.take(first)
    ticks, beat = frames.tick[first].astype(float), positions.beat
    start, end = np.full(1, float(frames.tick[0])), np.full(1, float(frames.end_tick[-1]))
    chroma_integral = frames.integrate(fold_to_chroma(frames.sounding))
    bass = frames.integrate(encode_pitch_class(frames.lowest))
    profiles = [
        np.sqrt(chroma_integral.compute_means(ticks, ticks + beat)),
        encode_pitch_class(frames.reduce_windows(np.minimum, frames.lowest, ticks, ticks + beat)),
        encode_pitch_class(frames.highest[first]),
        fold_to_chroma(frames.sounding[first]),
    ]
    for beats in (8, 32):
        profiles += [
            _normalize_profile(chroma_integral.compute_means(ticks - beats * beat, ticks)),
            _normalize_profile(chroma_integral.compute_means(ticks, ticks + beats * beat)),
        ]
    piece_profiles = [
        chroma_integral.compute_means(start, end),
        chroma_integral.compute_means(start, start + 4 * positions.bar[0])
        + bass.compute_means(end - 2 * positions.bar[-1], end),
    ]
    profiles += [
        np.repeat(_normalize_profile(profile), len(first), axis=0) / 2 for profile in piece_profiles
    ]
    rest = np.add.reduceat(np.maximum(frames.end_tick - frames.silence_tick, 0), first)
    invariant = [
        positions.strength == MAX_STRENGTH,
        positions.strength == MAX_STRENGTH - 1,
        np.minimum(rest / beat, 1),
        np.log2(np.diff(first, append=len(frames))) / 2,
        np.exp((start - ticks) / (16 * beat)),
        np.exp((ticks - end) / (16 * beat)),
    ]
    return TonalFeatures(np.stack(profiles, axis=1), np.column_stack(invariant).astype(np.float32))


def _normalize_profile(profile: Float32Array) -> Float32Array:
    """Return `profile` centred and scaled to a fixed norm, since its level depends on texture."""
    roots = np.sqrt(np.maximum(profile, 0))
    roots -= roots.mean(axis=1, keepdims=True)
    shape: Float32Array = (
        roots / (np.linalg.norm(roots, axis=1, keepdims=True) + 1e-3) * 1.5
    ).astype(np.float32)
    return shape


def compute_chord_features(frames: Frames) -> TonalFeatures:
    """Return features of each frame: its notes, their voice leading, and its beat and bar."""
    positions, ticks = frames.positions, frames.tick.astype(float)
    is_struck = frames.struck > 0
    sounding = fold_to_chroma(frames.sounding)
    chroma_integral = frames.integrate(sounding)
    follows, precedes = _shift_rows(is_struck, -1), _shift_rows(is_struck, 1)
    profiles = [
        sounding,
        fold_to_chroma(np.sqrt(frames.struck / positions.beat[:, None].astype(np.float32))),
        encode_pitch_class(frames.lowest),
        encode_pitch_class(frames.highest),
        fold_to_chroma(is_struck & _mask_step_neighbours(follows, 1)),
        fold_to_chroma(is_struck & _mask_step_neighbours(follows, -1)),
        fold_to_chroma(
            is_struck & (_mask_step_neighbours(precedes, 1) | _mask_step_neighbours(precedes, -1))
        ),
    ]
    windows = [
        (ticks - positions.in_bar % span, span) for span in (positions.beat, positions.half_bar)
    ]
    windows += [
        (ticks, positions.beat),
        (ticks, positions.half_bar),
        (ticks - positions.beat, positions.beat),
    ]
    heights = []
    for start, span in windows:
        bass = frames.reduce_windows(np.minimum, frames.lowest, start, start + span)
        profiles += [
            np.sqrt(np.abs(chroma_integral.compute_means(start, start + span))),
            encode_pitch_class(bass),
        ]
        heights += [_scale_tanh(frames.lowest - bass, 6), frames.lowest == bass]
    invariant = np.column_stack([_compute_texture_features(frames), *heights]).astype(np.float32)
    return TonalFeatures(np.stack(profiles, axis=1), invariant)


def _compute_texture_features(frames: Frames) -> Float32Array:
    """Return features of metre, rhythm, register and density at and around each frame."""
    positions, ticks = frames.positions, frames.tick.astype(float)
    beat, rows = positions.beat, np.arange(len(frames))
    length = frames.end_tick - frames.tick
    is_struck = frames.struck > 0
    low, high = frames.lowest, frames.highest
    count = is_struck.sum(axis=1)
    rest = np.maximum(frames.end_tick - frames.silence_tick, 0) / length
    columns = [positions.strength == level for level in range(MAX_STRENGTH + 1)]
    columns += [
        positions.in_bar % positions.bar / positions.bar,
        np.round(positions.bar / beat) % 3 == 0,
        np.log2(positions.bar / beat) - 1.5,
        np.log2(length / beat) / 2 + 0.5,
        _scale_tanh(np.log2(length / _shift_rows(length, 1)), 1),
        rest,
        _shift_rows(rest, 1),
        np.log2(count),
        np.log2(frames.sounding.sum(axis=1)) - 1,
        fold_to_chroma(frames.sounding).sum(axis=1) / 2 - 1,
        _scale_tanh(high - low, 24),
        _scale_tanh(frames.highest_struck - high, 6),
        _scale_tanh(frames.lowest_struck - low, 6),
        np.exp((ticks[0] - ticks) / positions.bar),
        np.exp((ticks - ticks[-1]) / positions.bar),
    ]
    for outer in (low, high):
        held = frames.struck[rows, outer]
        columns += [held > 0, _scale_tanh(held, beat), _scale_tanh(held, 2 * length)]
        columns += [_scale_tanh(outer - np.median(outer), 12)]
        columns += [_scale_tanh(_shift_rows(outer, shift) - outer, 4) for shift in (1, -1)]
    levels = np.column_stack(
        [
            (low - np.median(low)) / 12,
            (high - np.median(high)) / 12,
            np.log2(length / np.median(length)) / 2,
            np.log2(count),
            2 * rest,
        ]
    )
    running = frames.integrate(levels.astype(np.float32))
    bar = positions.bar
    for start, end in [(-bar, 0 * bar), (0 * bar, beat), (beat, beat + bar)]:
        columns += list(np.tanh(running.compute_means(ticks + start, ticks + end)).T)
    return np.column_stack(columns).astype(np.float32)


def compute_skyline_features(frames: Frames) -> Float32Array:
    """Return features of each frame's highest new note, in its texture and in its line."""
    positions, ticks = frames.positions, frames.tick.astype(float)
    top = frames.highest_struck
    length = frames.struck[np.arange(len(frames)), top]
    columns = [top == frames.highest, top == frames.lowest, (top - 64) / 16]
    columns += [_scale_tanh(top - np.percentile(top, 70), 12), _scale_tanh(length, positions.beat)]
    columns += [_scale_tanh(length, 2 * (frames.end_tick - frames.tick))]
    for steps in (-4, -3, -2, -1, 1, 2, 3, 4):
        interval = _shift_rows(top, steps) - top
        columns += [_scale_tanh(interval, 8), interval == 0]
        if abs(steps) <= 2:
            columns += [np.abs(interval) <= 2, _shift_rows(length, steps) == length]
    for span in (positions.beat, positions.bar):
        for start in (ticks - span, ticks):
            ceiling = frames.reduce_windows(np.maximum, frames.highest, start, start + span)
            columns += [_scale_tanh(ceiling - top, 8)]
    return np.column_stack([_compute_texture_features(frames), *columns]).astype(np.float32)


def _scale_tanh(values: Ints | Floats | Float32Array, scale: float | Floats | Ints) -> Floats:
    squashed: Floats = np.tanh(values / scale)
    return squashed


def _shift_rows(values: np.ndarray, steps: int) -> np.ndarray:
    """Return `values` delayed by `steps` rows, repeating the edge rows."""
    return np.take(values, np.arange(len(values)) - steps, axis=0, mode="clip")


def _mask_step_neighbours(roll: Bools, direction: int) -> Bools:
    """Return the mask of pitches with a note of `roll` 1 or 2 semitones away in `direction`."""
    return np.roll(roll, -direction, axis=1) | np.roll(roll, -2 * direction, axis=1)
