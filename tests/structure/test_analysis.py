from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpus.errors import FormatError
from corpus.formats.scores import read_score
from corpus.music.score import Measures, Score, WrittenNotes
from corpus.structure.analysis import analyze_score
from corpus.structure.frames import is_sounding
from corpus.structure.numerals import parse_key

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

METRES = [(4, 4), (3, 4), (6, 8), (5, 8), (2, 2), (1, 4), (12, 16), (7, 4)]


def assert_well_formed(score):
    labels = analyze_score(score)
    sounding = score.notes.take(is_sounding(score.notes))
    assert (labels.onset_tick <= labels.end_tick).all()
    label_keys = list(zip(labels.kind, labels.onset_tick, labels.written_index, strict=True))
    assert len(set(label_keys)) == len(label_keys)
    for kind in ("key", "harmony"):
        spans = labels.take(labels.kind == kind)
        assert spans.onset_tick[0] == sounding.onset_tick.min()
        assert (spans.onset_tick[1:] == spans.end_tick[:-1]).all()
        assert spans.end_tick[-1] == (sounding.onset_tick + sounding.duration_ticks).max()
    assert None not in map(parse_key, labels.label[labels.kind == "key"])
    assert set(labels.label[labels.kind == "prototype"]) == set(
        labels.label[labels.kind == "motif"]
    )


@st.composite
def draw_scores(draw):
    beats, beat_types = np.array(draw(st.lists(st.sampled_from(METRES), min_size=1, max_size=30))).T
    lengths = 16 * beats // beat_types
    measures = Measures.from_arrays(
        bar=range(len(beats)),
        onset_tick=np.cumsum(lengths) - lengths,
        duration_ticks=lengths,
        beats=beats,
        beat_type=beat_types,
    )
    note = st.tuples(
        st.integers(0, lengths.sum() - 1),
        st.integers(1, 40),
        st.integers(0, 127),
        st.integers(0, 3),
    )
    onset, length, pitch, voice = np.array(sorted(draw(st.lists(note, min_size=1, max_size=60)))).T
    notes = WrittenNotes.from_arrays(
        note_id=[""] * len(onset),
        measure_index=np.searchsorted(measures.onset_tick, onset, side="right") - 1,
        onset_tick=onset,
        duration_ticks=length,
        pitch=pitch,
        step=["C"] * len(onset),
        alter=0 * pitch,
        octave=pitch // 12 - 1,
        voice=voice * draw(st.booleans()),
    )
    return Score(4, measures, notes)


@pytest.mark.slow
@settings(max_examples=80, deadline=None, derandomize=True)
@given(draw_scores())
def test_any_notes_in_changing_metres(score):
    assert_well_formed(score)


def test_one_note_has_a_key_a_chord_and_a_segment_but_no_cadence(compose_score):
    labels = analyze_score(compose_score("D4:1 |"))

    assert set(labels.kind) == {"key", "harmony", "segment", "closure"}
    assert labels.label[labels.kind == "key"][0] in ("D", "d")


def test_no_notes_give_no_labels(compose_score):
    score = compose_score("D4:1 |")

    assert len(analyze_score(replace(score, notes=score.notes.take(slice(0))))) == 0


@pytest.mark.slow
def test_every_readable_sample_file(data):
    count = 0
    for path in sorted((data / "format-samples").rglob("*.*xml")):
        try:
            score = read_score(path.read_bytes(), path.name)
        except FormatError:
            continue
        if is_sounding(score.notes).any():
            assert_well_formed(score)
            count += 1
    assert count > 40
