"""The semitone spectrogram of a recording, at 100 frames per second."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from corpus.errors import FormatError
from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Floats

PITCHES = np.arange(28, 116)
_FRAME_SEC, _WINDOW_SEC = 0.01, 0.085
_SILENCE_POWER = 1e-8  # 80 dB under full scale.


@dataclass(frozen=True, eq=False)
class Spectrum:
    frame_sec: float
    amplitude: Float32Array  # (frame, pitch)
    power: Float32Array  # The mean square of each frame's samples.

    def compute_loudness_db(self, edges_sec: Floats) -> Floats:
        """Return the mean power between each two times, relative to full scale."""
        frames = np.arange(len(self.power))
        energy = np.interp(edges_sec / self.frame_sec, frames, np.cumsum(self.power, dtype=float))
        power = np.diff(energy) / np.maximum(np.diff(edges_sec) / self.frame_sec, 1e-9)
        decibels: Floats = 10 * np.log10(np.maximum(power, _SILENCE_POWER))
        return decibels


def compute_spectrum(blocks: Iterable[Float32Array], rate_hz: int) -> Spectrum:
    """Return the spectrogram of `blocks` of samples, of which one at a time is in memory."""
    hop = round(_FRAME_SEC * rate_hz)
    size = fft.next_fast_len(round(_WINDOW_SEC * rate_hz), real=True)
    window, bank = (np.hanning(size) / size).astype(np.float32), _build_filter_bank(size, rate_hz)
    buffer = np.zeros(size // 2, np.float32)
    amplitudes, powers = [], []
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        if len(buffer) >= size:
            frames = sliding_window_view(buffer, size)[::hop]
            amplitudes.append(np.abs(fft.rfft(frames * window)[:, : len(bank)]) @ bank)
            powers.append(np.square(frames[:, (size - hop) // 2 :][:, :hop]).mean(axis=1))
            buffer = buffer[len(frames) * hop :]
    if not powers:
        raise FormatError("the recording is too short to have beats.")
    if max(power.max() for power in powers) < _SILENCE_POWER:
        raise FormatError("the recording is silent, so it has no beats.")
    return Spectrum(hop / rate_hz, np.concatenate(amplitudes), np.concatenate(powers))


def _build_filter_bank(size: int, rate_hz: int) -> Float32Array:
    """Return triangular filters that are a semitone wide, and at least one bin wide."""
    centres_hz = 440 * 2 ** ((PITCHES - 69) / 12)
    bins_hz = fft.rfftfreq(size, 1 / rate_hz)
    bins_hz = bins_hz[bins_hz < 1.06 * centres_hz[-1]]
    widths_hz = np.maximum(0.058 * centres_hz, rate_hz / size)
    bank: Float32Array = np.maximum(1 - np.abs(bins_hz[:, None] - centres_hz) / widths_hz, 0)
    return bank.astype(np.float32)
