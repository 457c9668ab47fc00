from dataclasses import replace

import numpy as np
import pytest

from corpus.formats.musicxml import read_musicxml
from corpus.music.keys import infer_key_modes


def list_sections(measures):
    starts = [0, *np.flatnonzero(np.diff(measures.key_fifths)) + 1]
    return measures.key_mode[starts].tolist()


@pytest.mark.parametrize(
    ("path", "modes"),
    [
        ("batik/scores/kv457_1.musicxml", ["minor"]),
        ("batik/scores/kv457_2.musicxml", ["major"]),
        ("batik/scores/kv331_3.musicxml", ["minor", "major", "minor", "major"]),
        ("asap/Bach/Fugue/bwv_885/xml_score.musicxml", ["minor"]),  # It ends on a major chord.
    ],
)
def test_each_key_signature_gets_its_mode(data, path, modes):
    assert list_sections(read_musicxml((data / path).read_bytes()).measures) == modes


@pytest.mark.parametrize(("name", "stated"), [("kv280_2", "major"), ("kv282_3", "minor")])
def test_a_stated_major_gives_way_but_a_stated_minor_does_not(data, name, stated):
    score = read_musicxml((data / f"batik/scores/{name}.musicxml").read_bytes())
    measures = replace(score.measures, key_mode=np.full(len(score.measures), stated, dtype=object))

    assert list_sections(infer_key_modes(measures, score.notes)) == ["minor"]
