"""Synthetic audio for training, benchmarks and tests: decaying partials, not a sampled piano."""

import numpy as np

from corpus.ml.conv_network import Float32Array
from corpus.music.performance import PlayedNotes

RATE_HZ = 22_050
_RELEASE_SEC = 0.08


def synthesize_audio(notes: PlayedNotes, rate_hz: int = RATE_HZ) -> Float32Array:
    """Return mono samples of `notes`, with a peak of 0.8."""
    sound = np.zeros(int((notes.offset_sec.max() + 1) * rate_hz), np.float32)
    time, tones = np.arange(3 * rate_hz, dtype=np.float32) / rate_hz, {}
    for pitch in np.unique(notes.pitch).tolist():
        partials_hz = 440 * 2 ** ((pitch - 69) / 12) * np.arange(1, 8)
        tones[pitch] = np.minimum(time / 0.004, 1) * sum(
            np.sin(2 * np.pi * hz * time) * np.exp(-time * (1 + hz / 600)) / number
            for number, hz in enumerate(partials_hz[partials_hz < rate_hz / 2].tolist(), start=1)
        )
    for onset, offset, pitch, velocity in zip(
        notes.onset_sec, notes.offset_sec, notes.pitch, notes.velocity, strict=True
    ):
        end_sec = offset - onset + _RELEASE_SEC
        tone = tones[pitch][: int(end_sec * rate_hz)]
        tone = tone * np.minimum((end_sec - time[: len(tone)]) / _RELEASE_SEC, 1)
        sound[int(onset * rate_hz) :][: len(tone)] += tone * (velocity / 127) ** 2
    normalized: Float32Array = 0.8 * sound / np.abs(sound).max()
    return normalized
