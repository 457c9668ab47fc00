"""Fixtures for the tests of beats, audio and notation."""

import numpy as np
import pytest

import corpus
from corpus.formats.midi import write_midi
from corpus.music.performance import Performance, PlayedNotes

BASSES = (38, 45, 43, 45)
CHORDS = ((54, 57), (55, 61), (55, 59), (55, 61))
MELODIES = ((74, 76, 78, 76, 74, 78), (76, 78, 79, 78, 76, 73), (71, 73, 74, 76, 79, 74))
MELODIES += ((73, 74, 76, 79, 76, 73),)


class Waltz:
    """A synthetic waltz in D with rubato: bass, two chords and six eighths to a bar."""

    def __init__(self, bars=24):
        rng = np.random.default_rng(0)
        count = 3 * bars
        self.beats_sec = 1 + np.cumsum(0.55 + 0.07 * np.sin(np.arange(count + 4) / 5))
        rows = [(count, 2.5, pitch, 70) for pitch in (38, 66, 74)]
        for bar in range(bars):
            rows.append((3 * bar, 0.9, BASSES[bar % 4], 70))
            rows += [(3 * bar + b, 0.35, pitch, 45) for b in (1, 2) for pitch in CHORDS[bar % 4]]
            rows += [
                (3 * bar + n / 2, 0.48, pitch, 72) for n, pitch in enumerate(MELODIES[bar % 4])
            ]
        beat, length, pitch, velocity = np.array(rows).T
        onset, offset = (
            np.interp(at, np.arange(count + 4), self.beats_sec) for at in (beat, beat + length)
        )
        onset += rng.normal(0, 0.006, len(onset))
        order = np.argsort(onset)
        self.beat, self.beats_sec = beat[order], self.beats_sec[: count + 1]
        self.performance = Performance(
            PlayedNotes.from_arrays(
                onset_sec=onset[order],
                offset_sec=offset[order],
                note_id=[f"n{index}" for index in range(len(order))],
                pitch=pitch[order],
                velocity=velocity[order],
            )
        )

    def compute_recall(self, times_sec, tolerance_sec=0.07):
        return (np.abs(self.beats_sec[:, None] - np.array(times_sec)).min(1) < tolerance_sec).mean()


@pytest.fixture(scope="session")
def waltz():
    return Waltz()


@pytest.fixture
def waltz_midi(waltz, tmp_path):
    path = tmp_path / "takes" / "waltz.mid"
    path.parent.mkdir()
    path.write_bytes(write_midi(waltz.performance))
    return path


@pytest.fixture
def db(store):
    return corpus.open(store.path, progress=False)
