"""MEI. In the inline scores `<c4 dur="2"/>` is a note, and control events follow a `|`."""

import re

import pytest

from corpus.errors import FormatError
from corpus.formats.mei import read_mei
from corpus.music.repeats import compute_full_path
from corpus.music.unfolding import unfold
from tests.formats.test_kern import describe_notes


def make_measure(text, attributes=""):
    layer, _, controls = text.partition("|")
    layer = re.sub(r"<([a-g])([0-9])", r'<note pname="\1" oct="\2"', layer)
    staff = f'<staff n="1"><layer n="1">{layer}</layer></staff>'
    return f"<measure {attributes}>{staff}{controls}</measure>"


def read(*items, definition=""):
    is_structure = re.compile("</?(measure|section|scoreDef|staffDef|expansion|ending)").match
    body = "".join(item if is_structure(item) else make_measure(item) for item in items)
    return read_mei(
        f"""<mei xmlns="http://www.music-encoding.org/ns/mei"><music><body><mdiv><score>
        <scoreDef meter.count="2" meter.unit="4" {definition}><staffGrp><staffDef n="1"/></staffGrp>
        </scoreDef><section>{body}</section></score></mdiv></body></music></mei>""".encode()
    )


TRIPLET = "60@0+0.333 62@0.333+0.333 64@0.667+0.333 65@1+1"


@pytest.mark.parametrize(
    ("definition", "music", "expected"),
    [
        ('dur.default="8" oct.default="5"', '<note pname="c"/><d4/>', "72@0+0.5 62@0.5+0.5"),
        ("", '<c4 dur="8"/><d4/><e4 dur="8"><dot/></note>', "60@0+0.5 62@0.5+0.5 64@1+0.75"),
        ('ppq="8"', '<c4 dur.ppq="12"/><d4 dur.ges="4p"/>', "60@0+1.5 62@1.5+0.5"),
        ("", '<c4 dur.recip="4."/><d4 dur.metrical="0.5"/>', "60@0+1.5 62@1.5+0.5"),
        ("", '<c4 dur="4" dur.ges="8"/><d4 dur="4"/>', "60@0+1 62@1+1"),
        ("", '<c4 dur="1" dur.ges="4"/><d4 dur="4"/>', "60@0+1 62@1+1"),
        ("", '<chord dur="4"><c4 dur="2"/><e4/></chord><f4 dur="4"/>', "60@0+2 64@0+1 65@1+1"),
        ("", '<tuplet num="3"><c4 dur="8"/><d4/><e4/></tuplet><f4 dur="4"/>', TRIPLET),
        ("", '<c4 dur="8" tuplet="i1"/><d4 tuplet="m1"/><e4 tuplet="t1"/><f4 dur="4"/>', TRIPLET),
        (
            "",
            '<c4 dur="8" xml:id="a"/><d4/><e4 xml:id="b"/><f4 dur="4"/>'
            '|<tupletSpan num="3" numbase="2" startid="#a" endid="#b"/>',
            TRIPLET,
        ),
        (
            "",
            '<c4 dur="8"/><d4/><e4/><f4 dur="4"/>'
            '|<tupletSpan num="3" numbase="2" staff="1" tstamp="1" tstamp2="0m+1.667"/>',
            TRIPLET,
        ),
        (
            'ppq="3"',
            '<c4 dur="8" dur.ppq="1"/><d4 dur="8" dur.ppq="1"/><e4 dur="8" dur.ppq="1"/>'
            '<f4 dur="4"/>',
            TRIPLET,
        ),
        ("", '<fTrem><c4 dur="2"/><e4 dur="2"/></fTrem>', "60@0+1 64@1+1"),
        ("", '<c4 dur="8"/><d4/><beatRpt/>', "60@0+0.5 62@0.5+0.5 60@1+0.5 62@1.5+0.5"),
        ("", '<note pnum="61" dur="4"/><keySig sig="1f"/><b4/>', "61@0+1 70@1+1"),
    ],
)
def test_every_way_to_state_a_duration(definition, music, expected):
    assert describe_notes(read(music, definition=definition)) == expected


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('<f4 dur="2" accid="s" tie="i"/>', '<f4 tie="t"/>'),
        ('<f4 dur="2" accid="s" tie="i"/>', '<g4 accid="f" tie="t"/>'),
        ('<chord dur="2" tie="i"><f4 accid="s"/></chord>', '<chord tie="t"><f4/></chord>'),
        ('<f4 dur="2" accid="s" xml:id="a"/>|<tie startid="#a" endid="#b"/>', '<f4 xml:id="b"/>'),
        ('<f4 dur="2" accid="s"/>|<tie staff="1" tstamp="1" tstamp2="1m+1"/>', "<f4/>"),
    ],
)
def test_tie_carries_its_accidental_over_the_bar_line(first, second):
    assert describe_notes(read(first, second, "<f4/>")) == "66@0+4 65@4+2"


def test_every_change_of_transposition_applies():
    score = read(
        '<c4 dur="2"/>',
        '<staffDef n="1" trans.semi="-3" trans.diat="-2"/>',
        "<c4/>",
        '<scoreDef keysig="1s"/>',
        "<f4/>",
        '<staffDef n="1" trans.semi="0"/>',
        '<c4/>|<octave staff="1" dis="8" dis.place="above" tstamp="1" tstamp2="0m+2"/>',
        definition='trans.semi="-2" trans.diat="-1"',
    )

    assert score.notes.pitch.tolist() == [58, 57, 63, 72]


@pytest.mark.parametrize(
    "copy",
    [
        '<measure copyof="#m"/>',
        '<measure><staff n="1"><layer n="1"><beam copyof="#b"/></layer></staff></measure>',
        "<mRpt/>",
    ],
)
def test_copies_are_written_out(copy):
    original = '<beam xml:id="b"><c4 dur="4" accid="s" xml:id="x"/><d4 xml:id="y"/></beam>'

    score = read(make_measure(original, 'xml:id="m"'), copy, '<e4 dur="2"/>')

    assert describe_notes(score) == "61@0+1 62@1+1 61@2+1 62@3+1 64@4+2"
    assert score.notes.note_id[:2].tolist() == ["x", "y"]


def test_copied_measure_has_its_own_slur():
    original = '<c4 dur="4" xml:id="x"/><d4 xml:id="y"/>|<slur startid="#x" endid="#y"/>'

    slurs = read(make_measure(original, 'xml:id="m"'), '<measure copyof="#m"/>').directions

    assert (slurs.first_note.tolist(), slurs.last_note.tolist()) == ([0, 2], [1, 3])


def test_invalid_ids_are_read_unless_the_xml_is_malformed():
    music = '<c4 xml:id="1"/><d4 xml:id="a"/><e4 xml:id="a"/>'

    assert read(music).notes.note_id.tolist() == ["1", "a", "a_2"]
    with pytest.raises(FormatError, match="not well-formed"):
        read(f"{music}<beam>")


def test_two_bar_repeat():
    score = read('<c4 dur="2"/>', "<d4/>", "<mRpt2/>", "<mSpace/>", "<e4/>")

    assert "".join(score.notes.step) == "CDCDE"


def test_copy_of_itself_is_refused():
    with pytest.raises(FormatError, match="holds a copy of itself"):
        read('<beam xml:id="b"><c4/><beam copyof="#b"/></beam>')


def test_expansion_gives_the_order_and_signs_count_outside_it():
    score = read(
        '<section><expansion plist="#A #B #A"/><section xml:id="A">',
        '<c4 dur="2"/>',
        '</section><section xml:id="B">',
        "<d4/>",
        "</section></section>",
        make_measure("<e4/>", 'left="rptstart" right="rptend"'),
    )

    played = unfold(score, compute_full_path(score.measures))
    assert "".join(score.notes.step[played.written_index]) == "CDCEE"


@pytest.mark.parametrize(
    ("definition", "control", "expected"),
    [
        ('midi.bpm="50"', "", 50),
        ('midi.mspb="750000"', "", 80),
        ('mm="60" mm.unit="4" mm.dots="1"', "", 90),
        ('midi.bpm="50"', '<tempo tstamp="1" mm="60" mm.unit="2">Allegro</tempo>', 120),
        ("", '<tempo tstamp="1">Lento <rend>♪</rend> = 80</tempo>', 40),
    ],
)
def test_opening_tempo(definition, control, expected):
    directions = read(f'<c4 dur="2"/>|{control}', definition=definition).directions

    assert directions.value[directions.kind == "tempo"].tolist() == [expected]


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        ('<c4 slur="i1"/><d4 slur="t1"/>', ("slur", "")),
        ('<c4/><d4/>|<slur staff="1" tstamp="1" tstamp2="0m+2"/>', ("slur", "")),
        ('<c4/><d4/>|<hairpin form="dim" tstamp="1" dur="4"/>', ("wedge", "diminuendo")),
        (
            '<c4/><d4/>|<pedal dir="up" tstamp="2"/><pedal dir="down" tstamp="1"/>',
            ("pedal", "sustain"),
        ),
        ('<c4/><d4/>|<pedal dir="down" func="soft" tstamp="1" tstamp2="2"/>', ("pedal", "soft")),
    ],
)
def test_spans_by_time_stamp_or_attribute(music, expected):
    directions = read(music).directions

    rows = zip(
        directions.kind, directions.text, directions.onset_tick, directions.end_tick, strict=True
    )
    assert list(rows) == [(*expected, 0, 1)]


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        ('<d4/>|<trill staff="1" tstamp="2"/>', "trill-mark"),
        ('<d4/>|<mordent form="upper" tstamp="2"/>', "inverted-mordent"),
        ('<d4 ornam="t"/>', "trill-mark"),
        ('<d4 fermata="above" artic="stacc"/>', "staccato fermata"),
        ("<bTrem><d4/></bTrem>", "tremolo"),
    ],
)
def test_marks_by_time_stamp_or_attribute(music, expected):
    assert read(f"<c4/>{music}").notes.marks.tolist() == ["", expected]
