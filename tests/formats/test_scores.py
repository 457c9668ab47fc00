"""MEI, kern and MIDI as scores."""

import io

import mido
import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.scores import read_score
from corpus.music.repeats import compute_full_path

KERN = """!!!OTL: Study
**kern\t**kern
*k[f#]\t*k[f#]
*M3/4\t*M3/4
4r\t4d
=1\t=1
2.G\t8qa
.\t12g'
.\t12f#
.\t12e
.\t[2d
=2\t=2
2D 2A\t2d]
=:|!\t=:|!
*-\t*-
"""
MEI = """<mei xmlns="http://www.music-encoding.org/ns/mei" meiversion="5.0">
<music><body><mdiv><score>
<scoreDef keysig="1s" meter.count="2" meter.unit="4">
<staffGrp><staffDef n="1" lines="5"/></staffGrp></scoreDef>
<section><measure n="1"><staff n="1"><layer n="1">
<note xml:id="a" pname="f" oct="4" dur="8"/><note xml:id="b" pname="f" oct="4" dur="8" accid="n"/>
<choice><sic><note pname="c" oct="4" dur="4"/></sic>
<corr><note xml:id="c" pname="f" oct="4" dur="4"/></corr></choice>
</layer></staff><slur startid="#a" endid="#c"/><dynam staff="1" tstamp="2">p</dynam></measure>
<ending n="1"><measure n="2" right="rptend"><staff n="1"><layer n="1">
<note xml:id="d" pname="f" oct="4" dur="2"/></layer></staff></measure></ending>
<ending n="2"><measure n="3"><staff n="1"><layer n="1"><mRest/></layer></staff></measure></ending>
</section></score></mdiv></body></music></mei>"""


def list_struck_notes(score):
    notes, per_quarter = score.notes.take(score.notes.is_struck), score.ticks_per_quarter
    times = (
        np.round(ticks / per_quarter, 3).tolist()
        for ticks in (notes.onset_tick, notes.duration_ticks)
    )
    return sorted(zip(*times, notes.pitch.tolist(), strict=True))


@pytest.mark.parametrize(
    "content", [KERN.encode(), f"\n{KERN}\n".replace("\n", "\r\n").encode("utf-16")]
)
def test_kern_has_its_pickup_tuplets_ties_graces_and_repeat(content):
    score = read_score(content, "study.krn")

    assert list_struck_notes(score) == [
        *((0, 1, 62), (1, 0, 69), (1, 0.333, 67), (1, 3, 55), (1.333, 0.333, 66)),
        *((1.667, 0.333, 64), (2, 4, 62), (4, 2, 50), (4, 2, 57)),
    ]
    assert (score.title, score.measures.bar.tolist()) == ("Study", [0, 1, 2])
    assert compute_full_path(score.measures).tolist() == [0, 1, 2] * 2
    assert score.notes.pitch[score.notes.has_mark("staccato")].tolist() == [67]


def test_mei_has_its_accidentals_corrections_marks_and_endings():
    score = read_score(MEI.encode(), "study.xml")

    assert dict(zip(score.notes.note_id, score.notes.pitch, strict=True)) == {
        "a": 66,
        "b": 65,
        "c": 65,
        "d": 66,
    }
    assert compute_full_path(score.measures).tolist() == [0, 1, 0, 2]
    assert score.directions.kind.tolist() == ["slur", "dynamic"]
    assert (score.directions.end_tick / score.ticks_per_quarter).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.krn", KERN.replace("2D 2A\t", ""), "line 13: expected 2 fields"),
        ("a.krn", "Hello", "not a kern score"),
        ("a.mei", '<!DOCTYPE mei [<!ENTITY a "b">]><mei>&a;</mei>', "entities"),
        ("a.mei", MEI.replace("<mRest/>", '<beam copyof="#x"/>'), "x, is not in the file"),
        ("a.pdf", "", "must end in one of"),
    ],
)
def test_a_bad_score_names_its_cause(name, text, cause):
    with pytest.raises(FormatError, match=cause):
        read_score(text.encode(), name)


def make_midi(ticks):
    """A quarter's pickup and then 3/4, in F major, with each key held for 95% of its note."""
    track = [
        mido.MetaMessage("key_signature", key="F"),
        mido.MetaMessage("time_signature", numerator=1),
    ]
    for index, length in enumerate(ticks):
        held = length * 95 // 100
        track += [mido.Message("note_on", note=70), mido.Message("note_off", note=70, time=held)]
        track.append(mido.MetaMessage("set_tempo", tempo=400_000 + index, time=length - held))
        track += [mido.MetaMessage("time_signature", numerator=3)] * (index == 0)
    out = io.BytesIO()
    mido.MidiFile(tracks=[mido.MidiTrack(track)]).save(file=out)
    return out.getvalue()


def test_a_midi_score_has_note_values_a_pickup_and_spelling():
    score = read_score(make_midi([480, 160, 160, 160, 720, 240, 1440]), "a.mid")

    assert [note[1] for note in list_struck_notes(score)] == [1, 0.333, 0.333, 0.333, 1.5, 0.5, 3]
    assert (score.measures.bar.tolist(), set(score.measures.beats)) == ([0, 1, 2], {3})
    assert (set(score.notes.step), set(score.notes.alter)) == ({"B"}, {-1})
    with pytest.raises(FormatError, match="a performance and no score"):
        read_score(make_midi([487, 463, 499, 471, 455]), "a.mid")
