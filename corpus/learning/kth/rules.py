"""The KTH rules (Friberg 1995; Friberg, Bresin and Sundberg 2006), each at a weight of 1.

The conditions and shapes follow the published rules. The sizes are our own reading of them, so a
weight here is no k value of Director Musices. Effects are logarithms and decibels, which add up,
and durations are taken at the score's own tempo.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from corpus.learning.multilevel.arches import (
    compute_group_positions,
    find_group_starts,
    find_span_starts,
)
from corpus.music.columns import Floats, Ints
from corpus.rendering.features import ScoreFeatures
from corpus.rendering.renderer import VELOCITY_SPREAD

_VELOCITY_PER_DECIBEL = 2.5
# By semitones above the root: distance on the circle of fifths, a little more on the flat side.
_CHARGE = np.array([0, 6.5, 2, 4.5, 4, 2.5, 6, 1, 5.5, 3, 3.5, 5])
_THIRD_AND_FIFTH = {"minor": (3, 7), "diminished": (3, 6), "augmented": (4, 8)}
_RITARD_SEC, _FINAL_TEMPO, _RITARD_CURVATURE = 5.0, 0.6, 3


@dataclass(frozen=True, eq=False)
class KthMelody:
    """The inputs of the rules, for a melody of at least two notes."""

    features: ScoreFeatures
    quarters: Floats
    pitch: Floats
    ioi_ms: Floats
    duration_ms: Floats

    @classmethod
    def from_features(cls, features: ScoreFeatures) -> KthMelody:
        """Return the melody of `features`, with durations at the marked tempo."""
        quarters, length = (
            features.get_melody_column("onset_quarter"),
            features.get_melody_column("duration_quarter"),
        )
        quarter_ms = 1000 * features.marked_period_sec[features.melody_rows]
        ioi_ms = np.append(np.diff(quarters), length[-1]) * quarter_ms
        duration_ms = length * quarter_ms
        return cls(
            features,
            quarters,
            features.get_melody_column("pitch"),
            ioi_ms.clip(1),
            duration_ms.clip(1),
        )

    @property
    def step_out(self) -> Floats:
        """Semitones to the next note. NaN at the end, and where a rest comes between."""
        return np.where(
            self.duration_ms > 0.99 * self.ioi_ms, _shift_back(self.pitch) - self.pitch, np.nan
        )

    def build_effect(
        self,
        log_period: Floats | float = 0.0,
        added_ms: Floats | float = 0.0,
        decibels: Floats | float = 0.0,
        pause_ms: Floats | float = 0.0,
    ) -> Floats:
        """Return the three targets as rows. No pause or change takes over half of a note."""
        effect = np.zeros((3, len(self.pitch)))
        effect[0] = log_period + np.log1p(np.clip(added_ms / self.ioi_ms, -0.5, 0.5))
        effect[1] = decibels * _VELOCITY_PER_DECIBEL / VELOCITY_SPREAD
        effect[2] = np.log1p(-np.minimum(pause_ms / self.duration_ms, 0.5))
        return effect


def _shift_forward(values: Floats) -> Floats:
    return np.append(np.nan, values[:-1])


def _shift_back(values: Floats) -> Floats:
    return np.append(values[1:], np.nan)


def apply_duration_contrast(melody: KthMelody) -> Floats:
    """Short notes are made shorter and softer."""
    shortening_ms = np.interp(melody.ioi_ms, [30, 200, 400, 600], [0, 16.5, 10.5, 0])
    return melody.build_effect(added_ms=-shortening_ms, decibels=-shortening_ms / 20)


def apply_double_duration(melody: KthMelody) -> Floats:
    """Between a note twice as long and a longer one, a note takes time from the first."""
    ioi_ms = melody.ioi_ms
    is_half = np.isclose(_shift_forward(ioi_ms), 2 * ioi_ms) & (_shift_back(ioi_ms) > 1.01 * ioi_ms)
    gain_ms = 0.12 * ioi_ms * (is_half & (ioi_ms < 1000))
    return melody.build_effect(added_ms=gain_ms - np.append(gain_ms[1:], 0))


def apply_high_loud(melody: KthMelody) -> Floats:
    """Higher notes are louder, by 3 dB an octave."""
    return melody.build_effect(decibels=(melody.pitch - melody.pitch.mean()) / 4)


def apply_melodic_charge(melody: KthMelody) -> Floats:
    """Notes far from the chord's root on the circle of fifths are longer and louder."""
    charge = _CHARGE[melody.features.get_melody_column("semitones_above_root", 0).astype(np.int64)]
    return melody.build_effect(log_period=np.log1p(charge / 150), decibels=0.2 * charge)


def apply_harmonic_charge(melody: KthMelody) -> Floats:
    """The music swells and slows towards chords that are far from the tonic."""
    features = melody.features
    changes = find_span_starts(features, "quarters_in_harmony")
    roots = features.get_melody_column("root_above_tonic", 0).astype(np.int64)[changes]
    qualities = features.notes["chord_quality"].take(features.melody_rows[changes]).to_pylist()
    tones: Ints = np.array([(0, *_THIRD_AND_FIFTH.get(quality, (4, 7))) for quality in qualities])
    charges = _CHARGE[(roots[:, None] + tones) % 12] @ [1, 2 / 3, 1 / 3] - 3  # 0 for the tonic.
    decibels = np.interp(melody.quarters, melody.quarters[changes], 1.5 * np.sqrt(charges.clip(0)))
    return melody.build_effect(log_period=0.012 * decibels, decibels=decibels)


def apply_faster_uphill(melody: KthMelody) -> Floats:
    """Notes of a rising line are shortened."""
    rises = melody.step_out > 0
    in_run = rises & (np.append(False, rises[:-1]) | np.append(rises[1:], False))
    return melody.build_effect(added_ms=-2.0 * in_run)


def apply_leap_articulation(melody: KthMelody) -> Floats:
    """A short silence comes before a leap, longer for a wider one."""
    semitones = np.nan_to_num(np.abs(melody.step_out))
    return melody.build_effect(pause_ms=4 * np.minimum(semitones, 9) * (semitones > 2))


def apply_repetition_articulation(melody: KthMelody) -> Floats:
    """A short silence separates two notes of one pitch."""
    return melody.build_effect(pause_ms=35.0 * (melody.step_out == 0))


def apply_punctuation(melody: KthMelody) -> Floats:
    """The last note of a small melodic group is lengthened, and followed by a short silence."""
    is_last = np.zeros(len(melody.pitch))
    is_last[find_group_starts(melody.features, "segment") - 1] = 1
    return melody.build_effect(added_ms=20 * is_last, pause_ms=40 * is_last)


def apply_phrase_arch(melody: KthMelody) -> Floats:
    """A phrase quickens and swells to its middle, then slows and fades."""
    position = (
        2 * compute_group_positions(melody.quarters, find_group_starts(melody.features, "phrase"))
        - 1
    )
    slowing = position**2 * np.where(position < 0, 0.05, 0.1)
    return melody.build_effect(log_period=slowing, decibels=-20 * slowing)


def apply_final_ritard(melody: KthMelody) -> Floats:
    """The piece slows to its end as a runner stops, with constant braking power."""
    remaining_sec = (melody.ioi_ms[:-1].sum() - np.cumsum(melody.ioi_ms) + melody.ioi_ms / 2) / 1000
    position = (1 - remaining_sec / min(_RITARD_SEC, melody.ioi_ms.sum() / 3000)).clip(0, 1)
    braked = (_FINAL_TEMPO**_RITARD_CURVATURE - 1) * position
    return melody.build_effect(log_period=-np.log1p(braked) / _RITARD_CURVATURE)


RULES: dict[str, Callable[[KthMelody], Floats]] = {
    rule.__name__.removeprefix("apply_"): rule
    for rule in (
        apply_duration_contrast,
        apply_double_duration,
        apply_high_loud,
        apply_melodic_charge,
        apply_harmonic_charge,
        apply_faster_uphill,
        apply_leap_articulation,
        apply_repetition_articulation,
        apply_punctuation,
        apply_phrase_arch,
        apply_final_ritard,
    )
}


def get_description(name: str) -> str:
    """Return the sentence that describes the rule `name`."""
    return RULES[name].__doc__ or ""


def compute_rule_effects(features: ScoreFeatures) -> Floats:
    """Return an array of rules by targets by melody notes."""
    if len(features.melody_rows) < 2:
        return np.zeros((len(RULES), 3, len(features.melody_rows)))
    melody = KthMelody.from_features(features)
    return np.array([rule(melody) for rule in RULES.values()])
