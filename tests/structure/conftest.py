from dataclasses import replace

import numpy as np
import pytest

from corpus.demo.notation import DemoPiece, build_score


@pytest.fixture(scope="session")
def compose_score():
    """Build a score from the demo's notation."""

    def build(right_hand, left_hand=None, metre=(4, 4), fifths=0):
        hands = (right_hand, left_hand or right_hand)
        score = build_score(
            DemoPiece("", "", "", metre, (fifths, "major"), ("Andante", 80), 4, *hands)
        )
        if left_hand is None:
            return replace(score, notes=score.notes.take(score.notes.staff == 1))
        return score

    return build


@pytest.fixture(scope="session")
def strip_score():
    """Keep a score's pitches, times and bars, and nothing else."""

    def strip(score):
        notes = score.notes
        retained = (
            "measure_index",
            "onset_tick",
            "duration_ticks",
            "pitch",
            "step",
            "alter",
            "octave",
        )
        notes = type(notes).from_arrays(
            note_id=[""] * len(notes),
            **{name: getattr(notes, name) for name in (*retained, "grace_order", "tied_from")},
        )
        measures = replace(score.measures, key_fifths=np.zeros_like(score.measures.key_fifths))
        return type(score)(score.ticks_per_quarter, measures, notes)

    return strip
