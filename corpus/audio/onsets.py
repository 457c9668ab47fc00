"""Onset detection in a recording, and approximate notes for the beat tracker."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from corpus.audio.spectrum import PITCHES, Spectrum
from corpus.errors import FormatError
from corpus.music.columns import Floats, Ints
from corpus.music.performance import Performance, PlayedNotes

PARTIALS = ((12, 0.8), (19, 0.6), (24, 0.5), (28, 0.4), (31, 0.3))  # Semitones up, and strength.
_COMPRESSION = 100
_LEAD_SEC = 0.012  # The flux peaks while an attack is still entering the window.
_MIN_PEAK, _MIN_NOTE_PEAK = 0.06, 0.1  # As fractions of the strong peaks nearby.
_MIN_FLUX = 0.3
_MIN_CONTRAST = 2.1  # Noise gives 1.8, and piano sound 4 or more.
_FRAMES_BEFORE, _FRAMES_AFTER = 3, 5
_MIN_NOTE_FRACTION = 0.35
_OFFSET_FRACTION = 0.35
_MAX_NOTE_FRAMES = 200


@dataclass(frozen=True, eq=False)
class AudioOnsets:
    frame: Ints
    time_sec: Floats
    strength: Floats  # About 1 for the strongest of a passage.
    rise: Floats  # (onset, pitch): the increase in the square root of the amplitude.


def detect_onsets(spectrum: Spectrum) -> AudioOnsets:
    """Return the peaks of the log spectral flux (after Böck & Widmer 2013)."""
    amplitude = spectrum.amplitude
    level = np.log1p(
        amplitude * (_COMPRESSION / np.percentile(amplitude.max(axis=1), 99.5).clip(1e-6))
    )
    flux = np.append([0, 0], np.maximum(level[2:] - level[:-2], 0).sum(axis=1))
    if np.percentile(flux, 99) < _MIN_CONTRAST * flux.mean():
        raise FormatError("the recording is noise, or too few notes are struck in it.")
    peak = flux - uniform_filter1d(flux, 21)
    strength = peak / (uniform_filter1d(maximum_filter1d(peak, 200), 400) + _MIN_FLUX)
    frame = np.flatnonzero((flux == maximum_filter1d(flux, 7)) & (strength > _MIN_PEAK))
    before = amplitude[np.maximum(frame - _FRAMES_BEFORE, 0)]
    after = amplitude[np.minimum(frame + _FRAMES_AFTER, len(amplitude) - 1)]
    rise = np.maximum(np.sqrt(after) - np.sqrt(before), 0).astype(float)
    return AudioOnsets(frame, frame * spectrum.frame_sec + _LEAD_SEC, strength[frame], rise)


def estimate_notes(spectrum: Spectrum, onsets: AudioOnsets) -> Performance:
    """Return a note for each rising peak that is no partial of a lower one. It is approximate."""
    is_clear = onsets.strength > _MIN_NOTE_PEAK
    rise = onsets.rise[is_clear]
    residual = np.where(rise == maximum_filter1d(rise, 3, axis=1), rise, 0)
    floor = _MIN_NOTE_FRACTION * rise.max(axis=1, keepdims=True)
    for band in range(len(PITCHES)):
        note = residual[:, band : band + 1] * (residual[:, band : band + 1] > floor)
        for semitones, amplitude_ratio in PARTIALS:
            residual[:, band + semitones : band + semitones + 1] -= amplitude_ratio * note
    onset_index, bands = np.nonzero(residual > floor)
    last = len(spectrum.amplitude) - 1
    start = np.minimum(onsets.frame[is_clear][onset_index] + _FRAMES_AFTER, last)
    steps = np.arange(0, _MAX_NOTE_FRAMES, 2)
    envelope = spectrum.amplitude[np.minimum(start[:, None] + steps, last), bands[:, None]]
    is_over = (envelope < _OFFSET_FRACTION * envelope[:, :1]) | (
        envelope > 2 * np.minimum.accumulate(envelope, 1)
    )
    is_over[:, -1] = True
    onset_sec = onsets.time_sec[is_clear][onset_index]
    decibels = 40 * np.log10(rise[onset_index, bands] / rise.max(initial=1e-9))
    return Performance(
        PlayedNotes.from_arrays(
            onset_sec=onset_sec,
            offset_sec=onset_sec + steps[is_over.argmax(axis=1)] * spectrum.frame_sec,
            note_id=[f"n{index}" for index in range(len(onset_index))],
            pitch=PITCHES[bands],
            velocity=np.clip(110 + 1.5 * decibels, 1, 127),
        )
    )
