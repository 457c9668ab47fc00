"""The expression that a score's marks specify. Rule models add their deviations to it."""

import numpy as np

from corpus.music.arrays import read_flags, read_floats
from corpus.music.columns import Floats
from corpus.rendering.features import Expression, ScoreFeatures

# Conventional sizes, none of them fitted. Velocities are in standard deviations of a melody.
_DYNAMIC_STEP = 0.3
_SFORZANDO, _ACCENT = 0.8, 0.4
_SWELL_PER_QUARTER, _MAX_SWELL = 0.1, 0.8
_ACCOMPANIMENT, _GRACE_NOTE = -1.0, -0.4
_STACCATO_RATIO, _STACCATISSIMO_RATIO = 0.5, 0.35
_FERMATA_RATIO = 1.6
_RUBATO_PER_QUARTER, _MAX_RUBATO = 0.05, 0.3


class Deadpan:
    """One tempo, one loudness, and every note at its full length."""

    melody_columns = None

    def predict_expression(self, features: ScoreFeatures) -> Expression:
        return Expression.create_deadpan(features)


class Marks:
    """What the score's signs ask for, and nothing else."""

    melody_columns = None

    def predict_expression(self, features: ScoreFeatures) -> Expression:
        return compute_marked_expression(features)


def compute_marked_expression(features: ScoreFeatures) -> Expression:
    """Return the expression of tempo marks, fermatas, dynamics, accents and staccato signs."""
    notes = features.notes
    rubato = _RUBATO_PER_QUARTER * read_floats(notes, "rubato_quarters", 0)
    velocity = compute_marked_velocity(features) + np.where(
        read_flags(notes, "is_grace"), _GRACE_NOTE, _ACCOMPANIMENT * ~read_flags(notes, "is_melody")
    )
    staccato_ratio = np.where(
        read_flags(notes, "is_staccatissimo"), _STACCATISSIMO_RATIO, _STACCATO_RATIO
    )
    return Expression(
        sections=np.log(features.marked_period_sec / features.median_period_sec),
        timing=rubato.clip(-_MAX_RUBATO, _MAX_RUBATO)
        + np.log(_FERMATA_RATIO) * read_flags(notes, "has_fermata"),
        velocity=velocity,
        articulation=np.log(staccato_ratio) * read_flags(notes, "is_staccato"),
    )


def compute_marked_velocity(features: ScoreFeatures) -> Floats:
    """Return the velocity that the marks give each note, centred on the melody's mean."""
    notes = features.notes
    swell = _SWELL_PER_QUARTER * read_floats(notes, "swell_quarters", 0)
    velocity: Floats = (
        _DYNAMIC_STEP * read_floats(notes, "dynamic_level", 0)
        + swell.clip(-_MAX_SWELL, _MAX_SWELL)
        + _SFORZANDO * read_flags(notes, "has_sforzando")
        + _ACCENT * read_flags(notes, "has_accent")
    )
    return velocity - (velocity[features.melody_rows].mean() if len(features.melody_rows) else 0.0)
