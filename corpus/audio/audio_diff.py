"""Comparing two audio files that may be trimmed, padded or re-encoded versions of a recording."""

from io import BytesIO
from itertools import pairwise

import numpy as np

from corpus.formats.audio import open_audio
from corpus.music.columns import Floats
from corpus.music.versioning.time_shift import TimeShift

_FRAME_RATE_HZ = 200
_WINDOW_FRAMES = 2 * _FRAME_RATE_HZ
_SMOOTHING_FRAMES = 8
_MIN_CORRELATION = 0.9
_MAX_SEARCHES = 12  # Each is one FFT over the whole recording.


def compare_audio(old_content: bytes, new_content: bytes) -> TimeShift:
    """Return the shift from the old audio file's times to the new one's."""
    old, new = _compute_envelope(old_content), _compute_envelope(new_content)
    window_count = max(len(old) // _WINDOW_FRAMES, 1)
    bounds = np.linspace(0, len(old), window_count + 1).astype(int)
    is_audible = np.array([np.any(old[a:b]) for a, b in pairwise(bounds)])
    starts, ends = bounds[:-1][is_audible], bounds[1:][is_audible]
    lags = np.full(len(starts), np.nan)
    unexplained = old.copy()
    for _ in range(_MAX_SEARCHES):
        lag = _find_lag(unexplained, new)
        window_indexes = [
            index
            for index in np.flatnonzero(np.isnan(lags))
            if _correlate_window(old, new, starts[index], ends[index], lag) >= _MIN_CORRELATION
        ]
        if not window_indexes:
            break
        lags[window_indexes] = lag
        for index in window_indexes:
            unexplained[starts[index] : ends[index]] = 0
    shared_frames = (ends - starts)[~np.isnan(lags)].sum()
    audible_frames = min((ends - starts).sum(), np.count_nonzero(new))
    similarity = min(float(shared_frames / max(audible_frames, 1)), 1.0)
    return TimeShift((starts + ends) / 2 / _FRAME_RATE_HZ, lags / _FRAME_RATE_HZ, similarity)


def _compute_envelope(content: bytes) -> Floats:
    """Return the slope of the smoothed amplitude, which peaks at note onsets."""
    with open_audio(BytesIO(content)) as sound:
        frames = []
        for block in sound.blocks:
            starts = np.arange(0, len(block), sound.rate_hz / _FRAME_RATE_HZ).astype(int)
            frames.append(np.add.reduceat(np.square(block, dtype=np.float64), starts))
    power = np.concatenate([*frames, np.zeros(1)])
    amplitude = np.sqrt(np.convolve(power, np.hanning(2 * _SMOOTHING_FRAMES + 1)))
    slope: Floats = np.diff(amplitude)[_SMOOTHING_FRAMES:]
    return slope


def _find_lag(old: Floats, new: Floats) -> int:
    size = 1 << (len(old) + len(new)).bit_length()
    spectrum = np.fft.rfft(new, size) * np.fft.rfft(old, size).conj()
    lag = int(np.fft.irfft(spectrum, size).argmax())
    return lag if lag < len(new) else lag - size


def _correlate_window(old: Floats, new: Floats, start: int, end: int, lag: int) -> float:
    """Return the correlation of the part of `old[start:end]` that `new` has at `lag`."""
    margin = 2 * _SMOOTHING_FRAMES  # A trim makes a false onset or release at the file's edge.
    first, last = max(start, margin - lag), min(end, len(new) - margin - lag)
    if last - first < _SMOOTHING_FRAMES * 4:
        return 0.0
    old_window, new_window = old[first:last], new[first + lag : last + lag]
    norm = float(np.linalg.norm(old_window) * np.linalg.norm(new_window))
    return float(old_window @ new_window) / norm if norm else 0.0
