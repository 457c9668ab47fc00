"""A score as frames, one per onset, with their metrical positions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Bools, Columns, Floats, Ints, column
from corpus.music.metre import is_compound_metre
from corpus.music.score import Score, WrittenNotes

PITCH_COUNT = 128

_PITCH_CLASS = np.eye(12, dtype=np.float32)[np.arange(PITCH_COUNT) % 12]

MAX_STRENGTH = 5


def is_sounding(notes: WrittenNotes) -> Bools:
    """Return the mask of notes that analyses read: struck, not grace, with a duration."""
    return notes.is_struck & ~notes.is_grace & (notes.duration_ticks > 0)


@dataclass(frozen=True, eq=False)
class Frames:
    """Arrays have one row per frame. `struck` and `sounding` have one column per MIDI pitch."""

    tick: Ints
    end_tick: Ints  # The next onset, or the end of the music.
    positions: MetricalPositions
    struck: Float32Array  # Length in ticks of the note that starts here, or 0.
    sounding: Bools
    silence_tick: Ints  # When everything struck so far has ended.

    def __len__(self) -> int:
        return len(self.tick)

    @cached_property
    def lowest(self) -> Ints:
        return _find_lowest_pitch(self.sounding)

    @cached_property
    def highest(self) -> Ints:
        return _find_highest_pitch(self.sounding)

    @cached_property
    def lowest_struck(self) -> Ints:
        return _find_lowest_pitch(self.struck > 0)

    @cached_property
    def highest_struck(self) -> Ints:
        return _find_highest_pitch(self.struck > 0)

    def find_frame_indices(self, ticks: Ints | Floats) -> Ints:
        """Return the frame that each position lies in."""
        return np.maximum(np.searchsorted(self.tick, ticks, side="right") - 1, 0)

    def integrate(self, values: Float32Array) -> FrameIntegral:
        """Return the time integral of `values`, which have one row per frame."""
        return FrameIntegral(self, values)

    def reduce_windows(self, reducer: np.ufunc, values: Ints, start: Floats, end: Floats) -> Ints:
        """Return `reducer` (minimum or maximum) over the frames of each window."""
        first = self.find_frame_indices(start)
        stop = np.maximum(np.searchsorted(self.tick, end), first + 1)
        bounds = np.column_stack([first, stop]).ravel()
        reduced: Ints = reducer.reduceat(np.append(values, 0), bounds)[::2]
        return reduced


class FrameIntegral:
    """The time integral of values that are constant within each frame."""

    def __init__(self, frames: Frames, values: Float32Array) -> None:
        self._frames, self._values = frames, values
        areas = values * (frames.end_tick - frames.tick)[:, None]
        self._preceding_areas = np.cumsum(areas, axis=0) - areas

    def compute_means(self, start: Floats, end: Floats) -> Float32Array:
        """Return the mean over each window. Values are 0 outside the music."""
        means: Floats = (self._integrate_until(end) - self._integrate_until(start)) / (end - start)[
            :, None
        ]
        return means.astype(np.float32)

    def _integrate_until(self, ticks: Floats) -> Floats:
        frames = self._frames
        ticks = np.clip(ticks, frames.tick[0], frames.end_tick[-1])
        index = frames.find_frame_indices(ticks)
        area: Floats = self._values[index] * (ticks - frames.tick[index])[:, None]
        area += self._preceding_areas[index]
        return area


def build_frames(score: Score) -> Frames:
    """Return the frames of `score`, which must have at least one sounding note."""
    notes = score.notes
    rows = np.flatnonzero(is_sounding(notes))
    onset, length = notes.onset_tick[rows], notes.duration_ticks[rows]
    pitch = np.clip(notes.pitch[rows], 0, PITCH_COUNT - 1)
    tick, frame = np.unique(onset, return_inverse=True)
    struck = np.zeros((len(tick), PITCH_COUNT), np.float32)
    np.maximum.at(struck, (frame, pitch), length.astype(np.float32))
    steps = np.zeros((len(tick) + 1, PITCH_COUNT), np.int32)
    np.add.at(steps, (frame, pitch), 1)
    np.add.at(steps, (np.searchsorted(tick, onset + length), pitch), -1)
    ends = np.zeros(len(tick), np.int64)
    np.maximum.at(ends, frame, onset + length)
    silence = np.maximum.accumulate(ends)
    sounding = np.cumsum(steps[:-1], axis=0, dtype=np.int32) > 0
    end_tick = np.append(tick[1:], silence[-1])
    return Frames(
        tick, end_tick, compute_metrical_positions(score, tick), struck, sounding, silence
    )


def _find_lowest_pitch(roll: Bools) -> Ints:
    pitch: Ints = roll.argmax(axis=1)
    return pitch


def _find_highest_pitch(roll: Bools) -> Ints:
    return PITCH_COUNT - 1 - _find_lowest_pitch(roll[:, ::-1])


def fold_to_chroma(roll: Bools | Float32Array) -> Float32Array:
    """Return `roll` summed into 12 pitch-class columns, clipped at 1."""
    folded: Float32Array = np.minimum(roll.astype(np.float32) @ _PITCH_CLASS, 1)
    return folded


def encode_pitch_class(pitches: Ints) -> Float32Array:
    """Return the one-hot pitch class of each MIDI pitch."""
    return _PITCH_CLASS.take(pitches, axis=0)


@dataclass(frozen=True, eq=False)
class MetricalPositions(Columns):
    """One row per score position. Lengths are in ticks, and may be fractional."""

    measure_index: Ints = column(int)
    in_bar: Floats = column(float)
    bar: Floats = column(float)
    half_bar: Floats = column(float)  # The whole bar, where its beats are two or odd in number.
    beat: Floats = column(float)  # Dotted in compound metres.
    division: Floats = column(float)  # A half or a third of the beat.
    # 5 on a downbeat, 4 in mid-bar, 3 on a beat, 2 and 1 on its two divisions, otherwise 0.
    strength: Ints = column(int)


def compute_metrical_positions(score: Score, ticks: Ints) -> MetricalPositions:
    """Return the position of each of `ticks` within its bar."""
    measures = score.measures
    index = np.maximum(np.searchsorted(measures.onset_tick, ticks, side="right") - 1, 0)
    in_bar = ticks - measures.onset_tick[index] + measures.start_in_bar_ticks[index]
    count = np.maximum(measures.beats[index], 1)
    unit = 4 * score.ticks_per_quarter / np.maximum(measures.beat_type[index], 1)
    is_compound = is_compound_metre(count)
    bar, beat = unit * count, unit * np.where(is_compound, 3, 1)
    beats = np.round(bar / beat)
    half_bar = np.where((beats % 2 == 0) & (beats > 2), bar / 2, bar)
    division = beat / np.where(is_compound, 3, 2)
    strength = np.zeros(len(ticks), dtype=np.int64)
    for level, length in enumerate([division / 2, division, beat, half_bar, bar], start=1):
        strength[in_bar % length == 0] = level
    return MetricalPositions(index, in_bar.astype(float), bar, half_bar, beat, division, strength)
