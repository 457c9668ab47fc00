"""Mode estimation: whether a key signature denotes its major or its minor key."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from corpus.music.columns import Floats, Ints
from corpus.music.score import Measures, WrittenNotes

# Krumhansl & Kessler (1982), from the tonic upwards.
MAJOR_PROFILE = np.array([6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88])
MINOR_PROFILE = np.array([6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17])
RELATIVE_MINOR = 9  # Semitones above the major tonic.
EDGE_MEASURES = 8
MAJOR_FIFTH, MINOR_LEADING_NOTE = 7, 8
LEADING_NOTE_WEIGHT = 0.6
FINAL_BASS_WEIGHT = 0.3
# Notation programs write "major" by default, so clear evidence overrides it.
EVIDENCE_AGAINST_STATED_MAJOR = 0.25


def _standardize(values: Floats) -> Floats:
    centred: Floats = values - values.mean()
    return centred / (float(np.linalg.norm(centred)) or 1.0)


_PROFILE_DIFFERENCE = _standardize(np.roll(MINOR_PROFILE, RELATIVE_MINOR)) - _standardize(
    MAJOR_PROFILE
)


def infer_key_modes(measures: Measures, notes: WrittenNotes) -> Measures:
    """Return `measures` with a `key_mode` for each run of one key signature.

    A stated minor mode is never changed.
    """
    fifths, modes = measures.key_fifths, measures.key_mode.copy()
    changes = np.flatnonzero((fifths[1:] != fifths[:-1]) | (modes[1:] != modes[:-1])) + 1
    order = np.argsort(notes.measure_index, kind="stable")
    measure_index = notes.measure_index[order]
    for first, end in pairwise([0, *changes.tolist(), len(measures)]):
        if modes[first] == "minor":
            continue
        low, high = np.searchsorted(measure_index, [first, end])
        rows = order[low:high]
        evidence = _score_minor_evidence(notes, rows, int(fifths[first])) if len(rows) else 0.0
        threshold = EVIDENCE_AGAINST_STATED_MAJOR if modes[first] == "major" else 0.0
        modes[first:end] = "minor" if evidence > threshold else "major"
    return replace(measures, key_mode=modes)


def _score_minor_evidence(notes: WrittenNotes, rows: Ints, fifths: int) -> float:
    """Return a score that is positive for minor.

    The opening and the closing count as much as the whole, whose middle often modulates.
    """
    degrees = (notes.pitch[rows] - 7 * fifths) % 12
    durations, measure = notes.duration_ticks[rows], notes.measure_index[rows]
    opening = measure < measure[0] + EDGE_MEASURES
    closing = measure > measure[-1] - EDGE_MEASURES
    evidence = 0.0
    for span in (slice(None), opening, closing):
        weights = np.bincount(degrees[span], durations[span], 12).astype(float)
        evidence += float(_standardize(weights) @ _PROFILE_DIFFERENCE)
    # In minor, the leading note takes the place of the relative major's fifth.
    fifth, leading = np.bincount(degrees[opening], minlength=12)[[MAJOR_FIFTH, MINOR_LEADING_NOTE]]
    evidence += LEADING_NOTE_WEIGHT * float(leading / (fifth + leading + 1))
    final = np.flatnonzero(measure == measure[-1])
    final_bass = int(degrees[final[np.argmin(notes.pitch[rows][final])]])
    return evidence + FINAL_BASS_WEIGHT * ((final_bass == RELATIVE_MINOR) - (final_bass == 0))
