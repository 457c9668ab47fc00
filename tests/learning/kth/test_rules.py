import numpy as np
import pytest

from corpus.learning.kth.rules import RULES, KthMelody

pytestmark = pytest.mark.slow

TIMING, VELOCITY, ARTICULATION = range(3)


@pytest.mark.parametrize(
    ("rule", "melody", "target", "signs"),
    [
        ("duration_contrast", "C5:2 D5:8 E5 F5:4 |", TIMING, [0, -1, -1, -1]),
        ("double_duration", "C5:4 D5:8 E5:4. F5:4 |", TIMING, [-1, 1, 0, 0]),
        ("high_loud", "C4:4 C6 C6 C4 |", VELOCITY, [-1, 1, 1, -1]),
        ("faster_uphill", "C5:8 D5 E5 C5 D5:4 C5 |", TIMING, [-1, -1, 0, 0, 0, 0]),
        ("leap_articulation", "C5:4 D5 A5 A5 |", ARTICULATION, [0, -1, 0, 0]),
        ("repetition_articulation", "C5:4 C5 r C5 |", ARTICULATION, [-1, 0, 0]),
        ("melodic_charge", "C5:4 F#5 C6 r |", VELOCITY, [0, 1, 0]),
        ("harmonic_charge", "C5:2 E5 | F#5:1 | C5 |", VELOCITY, [0, 1, 1, 0]),
        ("punctuation", "C5:2 D5 | E5 F5 |", ARTICULATION, [0, -1, 0, -1]),
        ("phrase_arch", "C5:4 D5 E5 r |", TIMING, [1, 0, 1]),
        ("final_ritard", "C5:2 D5 | E5 F5 | G5:1 |", TIMING, [0, 0, 1, 1, 1]),
    ],
)
def test_a_rule_moves_the_notes_that_it_describes(build_features, rule, melody, target, signs):
    labels = [
        ("key", 0, 12, "C"),
        ("phrase", 0, 8, ""),
        ("segment", 0, 4, ""),
        ("segment", 4, 8, ""),
    ]
    labels += [("harmony", 0, 4, "I"), ("harmony", 4, 8, "V/V"), ("harmony", 8, 12, "I")]

    effect = RULES[rule](KthMelody.from_features(build_features(melody, labels=labels)))

    assert np.sign(effect[target].round(6)).tolist() == signs
