"""Synthetic piano textures: figurations, accompaniments and melodies over random harmonies.

The real training pieces are few, and hardly any is Romantic. These textures reduce overfitting.
"""

import numpy as np

from corpus.music.columns import Floats, Ints
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, PlayedNotes
from training.beats.augmentation import BeatSample

# Onsets and lengths in beats, scale steps, and an offset of the velocity.
type _Voice = tuple[Floats, Floats, Ints, int]

_SCALES = np.array([[0, 2, 4, 5, 7, 9, 11], [0, 2, 3, 5, 7, 8, 11]])
# The rhythms of one beat, and how common each is.
_SIMPLE = {
    (0,): 8,
    (0, 1 / 2): 5,
    (0, 3 / 4): 1.5,
    (0, 1 / 2, 3 / 4): 1,
    (0, 1 / 4, 1 / 2): 0.5,
    (0, 1 / 4, 1 / 2, 3 / 4): 1.5,
    (1 / 2,): 1.5,
    (): 4,
    (1 / 4, 1 / 2, 3 / 4): 0.5,
    (3 / 4,): 0.4,
    (0, 1 / 3, 2 / 3): 0.5,
    (0, 1 / 4, 3 / 4): 0.2,
}
_COMPOUND = {
    (0,): 4,
    (0, 2 / 3): 5,
    (0, 1 / 3, 2 / 3): 5,
    (0, 1 / 2, 2 / 3): 1,
    (2 / 3,): 1,
    (): 1.5,
    (1 / 3, 2 / 3): 1,
    (0, 2 / 3, 5 / 6): 0.7,
    (0, 1 / 3): 0.4,
}


class _TextureSection:
    """Several bars of one texture."""

    def __init__(
        self, length: int, is_compound: bool, period_sec: float, rng: np.random.Generator
    ) -> None:
        self.length, self.is_compound = length, is_compound
        self.period_sec, self.rng = period_sec, rng
        bars = int(np.ceil(rng.uniform(4, 16) / (length * period_sec) / 2)) * 2
        self.beats = bars * length
        spans = [span for span in (1, 2, length, length, 2 * length) if span * period_sec < 5]
        spans = [span for span in spans if span * period_sec > 0.4 and (span, length) != (2, 3)]
        span = rng.choice(spans or [length])  # The beats that a harmony usually lasts.
        count = np.arange(self.beats)
        change_probability = np.where(count % span == 0, 0.85, 0.07)
        self.changes = (rng.random(self.beats) < change_probability) | (count == 0)
        moves = rng.choice([3, 3, 3, 4, 1, 1, 5, 6], self.beats)
        self.root = np.cumsum(moves * self.changes) % 7
        self.inversion = rng.choice([0, 0, 0, 1, 2], self.beats)[np.cumsum(self.changes) - 1]

    def get_chord_step(self, beat: Floats, tone: Ints | int, centre: int) -> Ints:
        """Return the chord tone that lies `tone` tones above the lowest one near `centre`."""
        root, inversion = self.root[beat.astype(int)], self.inversion[beat.astype(int)]
        tone, lowest = tone + inversion, root + 2 * inversion
        step: Ints = root + tone // 3 * 7 + tone % 3 * 2 + (centre + 3 - lowest) // 7 * 7
        return step

    def draw_rhythm(self, sparseness: float) -> Floats:
        rng = self.rng
        cells, weights = zip(*(_COMPOUND if self.is_compound else _SIMPLE).items(), strict=True)
        shortest = np.array([np.diff([*cell, 1]).min(initial=1) for cell in cells])
        sizes = np.array([len(cell) for cell in cells])
        weights = weights * rng.gamma(0.8, size=len(cells)) * np.exp(-sparseness * sizes)
        weights = weights * (shortest * self.period_sec > 0.09) + 1e-9 * (sizes == 1)
        strong = weights * [(0.15 + (0 in cell)) / (1 + len(cell)) for cell in cells]

        def draw_cells(count: int) -> Ints:
            cell_weights = np.where((np.arange(count) % self.length == 0)[:, None], strong, weights)
            perturbed: Floats = np.log(cell_weights + 1e-30) + rng.gumbel(size=cell_weights.shape)
            return np.asarray(perturbed.argmax(axis=1), np.int64)

        motif = np.resize(draw_cells(self.length * int(rng.choice([1, 1, 2]))), self.beats)
        cell_indices = np.where(
            rng.random(self.beats) < 0.7 * rng.random(), draw_cells(self.beats), motif
        )
        onsets = [beat + at for beat, cell in enumerate(cell_indices) for at in cells[cell]]
        return np.unique([0, *onsets])

    def draw_melody(self, centre: int, thickness: int) -> list[_Voice]:
        rng, beat = self.rng, self.draw_rhythm(self.rng.uniform(-0.3, 1.2))
        moves = rng.choice([-4, -2, -1, -1, -1, 0, 1, 1, 1, 2, 3], len(beat))
        step = centre + np.abs((np.cumsum(moves) + 5) % 20 - 10) - 5
        is_outside = ~np.isin((step - self.root[beat.astype(int)]) % 7, (0, 2, 4))
        step = step - (is_outside & (beat % 1 == 0) & (rng.random(len(beat)) < 0.75))
        lengths = np.diff(beat, append=self.beats) * rng.choice([0.4, 0.9, 1, 1.05])
        voices = [(beat, lengths, step, 12)]
        for below in ([], [7], [2], [2, 4, 7])[thickness]:
            voices.append((beat, lengths, step - below, 2))
        return voices

    def draw_figuration(self, centre: int) -> list[_Voice]:
        """Return voices of even notes: broken chords, repeated chords or runs."""
        rng = self.rng
        rates = np.array([3, 3, 6, 6, 12] if self.is_compound else [1, 2, 2, 3, 4, 4, 4, 6, 8, 12])
        fits = (self.period_sec / rates > 0.065) & (self.period_sec / rates < 0.5)
        rate = rng.choice(rates[fits]) if fits.any() else rates[0]
        group = 3 if self.is_compound else 2
        sizes = [rate, rate, rate * self.length, rate * (2 if self.length != 3 else 3)]
        sizes += [rate // group] if rate % group == 0 and rate > 4 else []
        size = max(rng.choice(sizes), 2 if self.length != 3 or rate > 1 else 3)
        count = np.arange(self.beats * rate)
        beat, position, kind = count / rate, count % size, rng.integers(7)
        tones = [
            position % rng.choice([3, 4, 6, 8]),
            np.minimum(position, size - position) % 10,
            np.append(0, rng.integers(1, 6, size))[position],
            np.append(rng.integers(3, 7), rng.integers(0, 4, size))[position],
            (size - position) % 8,
            0 * position,
            0 * position,
        ][kind]
        step = self.get_chord_step(beat, tones, centre - 2)
        if kind == 5:
            turns = np.resize(rng.choice([-1, -1, 1, 1, 2, -2, -3], size), len(count))
            directions = rng.choice([-1, 1], len(count))[count // size] if rng.random() < 0.5 else 1
            step = centre + np.abs(np.cumsum(turns * directions) % 24 - 12) - 5
        lengths = np.full(len(beat), rng.uniform(0.4, 1.6) / rate)
        lengths[position == 0] *= rng.choice([1, 1, 1.5, size / 1.5])
        keep_mask = (position > 0) | (rng.random() < 0.8)
        voices = [(beat[keep_mask], lengths[keep_mask], step[keep_mask], -8)]
        for extra in range(2 if kind == 6 else rng.random() < 0.15):
            above = self.get_chord_step(beat, tones + extra + 1, centre - 2)
            voices.append((beat[keep_mask], lengths[keep_mask], above[keep_mask], -10))
        return voices

    def draw_bass(self) -> list[_Voice]:
        rng = self.rng
        is_struck = self.changes | (np.arange(self.beats) % rng.choice([1, self.length, 99]) == 0)
        beat = np.flatnonzero(is_struck).astype(float)
        lengths = np.minimum(np.diff(beat, append=self.beats), rng.choice([0.4, 1, 8]))
        step = self.get_chord_step(beat, 0, int(rng.integers(21, 27)))
        return [(beat, lengths, step - 7 * octave, 0) for octave in range(rng.integers(1, 3))]

    def draw_afterbeats(self) -> list[_Voice]:
        rate = 3 if self.is_compound else 1 + (self.period_sec > self.rng.uniform(0.3, 1))
        count = np.arange(self.beats * rate)
        cycle = rate if rate > 1 else 3 if self.length == 3 else 2
        beat, lengths = count / rate, np.full(len(count), self.rng.uniform(0.3, 1) / rate)
        is_bass = count % cycle == 0
        voices = [(beat[is_bass], lengths[is_bass], self.get_chord_step(beat[is_bass], 0, 22), 0)]
        beat, lengths = beat[~is_bass], lengths[~is_bass]
        return voices + [
            (beat, lengths, self.get_chord_step(beat, tone, 31), -10) for tone in range(3)
        ]

    def draw_voices(self) -> list[_Voice]:
        rng = self.rng
        thickness = int(rng.choice([0, 0, 1, 2, 3]))
        textures = [
            lambda: self.draw_melody(43, thickness) + self.draw_figuration(27),
            lambda: self.draw_melody(45, thickness) + self.draw_figuration(35) + self.draw_bass(),
            lambda: self.draw_melody(43, thickness) + self.draw_afterbeats(),
            lambda: self.draw_figuration(43) + self.draw_bass(),
            lambda: self.draw_figuration(43) + self.draw_afterbeats(),
            lambda: self.draw_figuration(44) + self.draw_melody(28, thickness),
            lambda: self.draw_figuration(42) + self.draw_figuration(27),
            lambda: self.draw_melody(42, 3) + self.draw_bass(),
            lambda: self.draw_melody(43, 0) + self.draw_melody(35, 0) + self.draw_melody(27, 0),
        ]
        return textures[rng.integers(len(textures))]()


def generate_sample(count: int, rng: np.random.Generator) -> BeatSample:
    """Return a piece of at least `count` notes, in strict time."""
    length, is_compound = int(rng.choice([2, 2, 3, 3, 4, 4, 4])), rng.random() < 0.22
    period_sec = np.clip(rng.lognormal(-0.15 if is_compound else -0.5, 0.5), 0.17, 2.6)
    rows: list[Floats] = []
    changes, beats = [], 0
    while sum(map(len, rows)) < count:
        section = _TextureSection(length, is_compound, period_sec, rng)
        scale, key, level = _SCALES[rng.integers(2)], rng.integers(-5, 6), rng.normal(62, 8)
        for beat, lengths, step, loudness in section.draw_voices():
            pitch = key + step // 7 * 12 + scale[step % 7]
            pitch += (rng.random(len(beat)) < 0.12 * rng.random()) * rng.choice([-1, 1], len(beat))
            accent = rng.uniform(0, 4) * (1.0 * (beat % 1 == 0) + (beat % length == 0))
            swell = 8 * np.sin(beat * period_sec * rng.uniform(0.4, 2) + rng.uniform(0, 6))
            velocity = level + loudness + accent + swell + rng.normal(0, 6, len(beat))
            voice = np.column_stack([beats + beat, lengths, pitch, velocity])
            rows.append(voice[rng.random(len(beat)) > 0.1 * rng.random() ** 2])
        lifts = np.flatnonzero(section.changes & (rng.random(section.beats) < 0.9))
        changes += [beats + lifts] * (rng.random() < 0.75)
        beats += section.beats
    beat, lengths, pitch, velocity = np.concatenate(rows).T
    onset_sec = beat * period_sec + rng.normal(0, rng.uniform(0.005, 0.016), len(beat))
    onset_sec -= 0.0007 * (velocity - 62)  # A louder hammer arrives sooner.
    notes = PlayedNotes.from_arrays(
        note_id=[""] * len(beat),
        onset_sec=onset_sec,
        offset_sec=onset_sec + lengths * period_sec * rng.lognormal(-0.1, 0.25, len(beat)),
        pitch=pitch,
        velocity=velocity.clip(10, 120),
    )
    lifts_sec = np.concatenate([[0], *changes]) * period_sec
    lifts_sec += rng.normal(rng.uniform(-0.1, 0.03), 0.05, len(lifts_sec))
    presses_sec = lifts_sec + rng.lognormal(rng.uniform(-2, -1.2), 0.3, len(lifts_sec))
    pedals = Pedals.from_arrays(
        time_sec=np.sort(np.concatenate([lifts_sec, presses_sec])),
        controller=np.full(2 * len(lifts_sec), SUSTAIN_PEDAL),
        value=np.tile([0, 127], len(lifts_sec)),
    )
    index = np.arange(beats + 1)
    sample = BeatSample(notes, pedals, index * period_sec, index % length == 0, bool(is_compound))
    return sample.with_notes(notes)
