"""The lowest level of Narmour's (1990) Implication-Realization model."""

import numpy as np

from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Bools, Ints
from corpus.structure.melody import MelodyLine

# Narmour calls the tritone ambiguous. It counts as small here.
_MAX_SMALL_SEMITONES = 6
SIMILAR_SEMITONES = 3  # Intervals that differ by no more are alike; one less if the line turns.
CLOSING_LENGTH_RATIO = 1.5
CONDITIONS = ("rest", "duration", "metre", "direction", "interval")


def classify_intervals(implied: int, realised: int) -> str:
    """Return the I-R structure of two successive intervals, in signed semitones.

    A small interval implies a process, and a large one a reversal. Where the other follows, the
    structure is retrospective, and its name is in brackets.
    """
    if implied == realised == 0:
        return "D"
    keeps_direction = implied * realised > 0
    growth = abs(realised) - abs(implied)
    if abs(growth) <= SIMILAR_SEMITONES - (not keeps_direction):
        name = "P" if keeps_direction else "IP" if growth else "ID"
    elif growth > 0:
        name = "VP" if keeps_direction else "VR"
    else:
        name = "IR" if keeps_direction else "R"
    is_large = abs(implied) > _MAX_SMALL_SEMITONES
    return name if is_large == name.endswith("R") else f"({name})"


def _find_closure_conditions(line: MelodyLine, metrical_strengths: Ints) -> Bools:
    """Return, for each note and each of CONDITIONS, whether it holds there."""
    ioi, interval = line.ioi_ticks, np.diff(line.pitch)
    conditions = np.zeros((len(line), len(CONDITIONS)), dtype=bool)
    rest, duration, metre, direction, shrinks = conditions.T
    rest[:] = 2 * (line.end_tick - line.onset_tick) <= ioi
    rest[-1:] = True
    duration[1:] = ioi[1:] >= CLOSING_LENGTH_RATIO * ioi[:-1]
    metre[1:] = (metrical_strengths[1:] >= 4) & (np.diff(metrical_strengths) > 0)
    direction[2:] = interval[1:] * interval[:-1] < 0
    shrinks[2:] = np.abs(interval[:-1]) - np.abs(interval[1:]) > SIMILAR_SEMITONES
    return conditions


def compute_narmour_labels(line: MelodyLine, metrical_strengths: Ints) -> ScoreLabels:
    """Return labels for the structure that starts on each note, and for notes with closure.

    An interval that ends on a longer note before a rest implies nothing, and is a dyad.
    """
    conditions = _find_closure_conditions(line, metrical_strengths)
    interval = np.diff(line.pitch).tolist()
    onset, end = line.onset_tick.tolist(), line.end_tick.tolist()
    is_stop = (conditions[:, 0] & conditions[:, 1]).tolist()
    condition_counts = conditions.sum(axis=1).tolist()
    rows = []
    for first in range(len(line) - 1):
        if is_stop[first]:
            continue
        if is_stop[first + 1] or first + 2 == len(line):
            name, last = "dyad", first + 1
        else:
            name, last = classify_intervals(interval[first], interval[first + 1]), first + 2
        rows.append(("narmour", onset[first], end[last], name, condition_counts[last]))
    for note in np.flatnonzero(
        conditions[:, 0] | conditions[:, 1] | (conditions.sum(axis=1) > 1)
    ).tolist():
        name = "+".join(
            name for name, held in zip(CONDITIONS, conditions[note], strict=True) if held
        )
        rows.append(("closure", onset[note], end[note], name, condition_counts[note]))
    return ScoreLabels.from_rows(("kind", "onset_tick", "end_tick", "label", "value"), rows)
