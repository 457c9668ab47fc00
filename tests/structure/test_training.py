from dataclasses import replace

import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.music.annotations import ScoreLabels
from corpus.pretrained import PRETRAINED_MODELS
from corpus.structure.model import TonalModel
from corpus.structure.training.augmentation import convert_to_minor
from corpus.structure.training.metrics import compute_agreement_metrics, count_agreement, count_hits

COLUMNS = ("kind", "onset_tick", "end_tick", "label")


def test_a_numeral_counts_only_in_the_right_key():
    reference = [("key", 0, 8, "C"), ("harmony", 0, 4, "I(4)"), ("harmony", 4, 8, "V")]
    predicted = [
        ("key", 0, 6, "C"),
        ("key", 6, 8, "G"),
        ("harmony", 0, 4, "I"),
        ("harmony", 4, 8, "V"),
    ]
    reference += [("cadence", 4, 4, "HC"), ("phrase", 0, 4, "")]
    predicted += [("cadence", 5, 5, "PAC"), ("phrase", 0, 6, "")]

    counts = count_agreement(
        *(ScoreLabels.from_rows(COLUMNS, rows) for rows in (predicted, reference)), 1
    )

    assert compute_agreement_metrics(counts) == {
        "key": 0.75,
        "numeral": 0.75,
        "numeral_with_suspensions": 0.25,
        "cadence_f1": 1,
        "cadence_with_type_f1": 0,
        "phrase_end_f1": 0,
    }


def test_one_true_position_pairs_with_one_found():
    assert count_hits(np.array([9, 10, 11]), np.array([10]), 1) == 1
    assert count_hits(np.array([9, 10]), np.array([10, 11]), 1) == 2


def test_a_minor_variant_changes_notes_and_labels_together(compose_score):
    score = compose_score("C4+E4+G4:4 F4+A4+D5 F#4+A4+D5 G4+B4+D5 |")
    chords = ["I", "ii6", "V6/V", "V"]
    rows = [("harmony", 24 * i, 24 * i + 24, chord) for i, chord in enumerate(chords)]
    score = replace(score, labels=ScoreLabels.from_rows(COLUMNS, [("key", 0, 96, "C"), *rows]))

    minor = convert_to_minor(score, np.random.default_rng(0))

    assert minor.labels.label.tolist() == ["c", "i", "iio6", "V6/V", "V"]
    assert minor.notes.pitch.tolist() == [60, 63, 67, 65, 68, 74, 66, 69, 74, 67, 71, 74]


@pytest.mark.parametrize("byte_count", [0, 3, 5000])
def test_a_model_file_that_was_cut_short_is_refused(byte_count):
    with pytest.raises(FormatError, match="Regenerate it"):
        TonalModel.from_bytes(PRETRAINED_MODELS["tonal"].read_bytes()[:byte_count])
