"""MusicXML as notation programs really export it: broken bars, invalid elements, wrong endings."""

import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.match import read_match
from corpus.formats.musicxml import read_musicxml
from corpus.music.repeats import compute_full_path

CLOSE = '<barline><repeat direction="backward"/></barline>'
OPEN = '<barline location="left"><repeat direction="forward"/></barline>'
BAR_REST = '<note><rest measure="yes"/><duration>4</duration></note>'


def move(ticks):
    tag = "forward" if ticks > 0 else "backup"
    return f"<{tag}><duration>{abs(ticks)}</duration></{tag}>"


def make_note(duration, inner="", step="D"):
    pitch = f"<pitch><step>{step}</step><octave>4</octave></pitch>"
    return f"<note>{pitch}{f'<duration>{duration}</duration>' if duration else ''}{inner}</note>"


def make_hidden_rest(duration):
    return f'<note print-object="no"><rest/><duration>{duration}</duration></note>'


def make_direction(inner, after=""):
    return f"<direction><direction-type>{inner}</direction-type>{after}</direction>"


@pytest.mark.parametrize(
    ("music", "length", "onsets"),
    [
        ("{C4:4}" + move(-1004) + move(1002) + "{E4:2}", 4, [0, 2]),
        ("{C4:4}" + move(-1004) + "{D4:1}" + move(1001) + "{E4:2}", 4, [0, 0, 2]),
        ("{C4:4}" + move(-4) + move(1000) + "{E4:1}{F4:1}" + move(-1002), 4, [0, 2, 3]),
        ("{C4:4}" + move(1000), 4, [0]),
        ("{C4:4}" + make_hidden_rest(3), 4, [0]),
        ("{C4:4}" + move(-9) + move(2) + "{E4:2}", 4, [0, 2]),
        ("{C4:1}" + move(-1) + BAR_REST, 1, [0]),
        (BAR_REST + move(-4) + "{C4:1}", 1, [0]),
        ("{r:4}" + move(-4) + "{C4:2}{r:1}", 3, [0]),
        (BAR_REST, 4, []),
        (BAR_REST.replace(">4<", ">8<"), 4, []),
        (BAR_REST.replace(">4<", ">1<"), 1, []),
        # Cadenzas.
        (move(30) + "{E4:2}" + move(-32) + "{C4:16}{D4:16}", 32, [0, 16, 30]),
        ("{C4:2}{r:30}{D4:2}", 34, [0, 32]),
        ("{C4:8}" + make_hidden_rest(2), 10, [0]),
        ("{C4:8}" + move(-8) + BAR_REST.replace(">4<", ">10<"), 10, [0]),
    ],
)
def test_measure_has_its_true_length(musicxml, music, length, onsets):
    score = read_musicxml(musicxml(music, "{G4:4}"))

    assert score.measures.duration_ticks.tolist() == [length, 4]
    assert score.notes.onset_tick.tolist() == [*onsets, length]


def test_rounded_tuplets_do_not_lengthen_a_bar_or_break_its_tie(musicxml):
    divisions = "<attributes><divisions>480</divisions></attributes>"
    tied = '{C4:69 <tie type="start"/>}'
    score = read_musicxml(
        musicxml(divisions + "{D4:480}" + "{E4:69}" * 6 + tied, '{C4:960 <tie type="stop"/>}')
    )

    assert score.measures.duration_ticks.tolist() == [960, 960]
    assert score.notes.is_struck.sum() == 8


BROKEN_MATCH = b"""info(matchFileVersion,1.0.0).
info(midiClockUnits,480).
info(midiClockRate,500000).
scoreprop(timeSignature,2/4,1:1,0,0.0).
snote(a-1,[C,n],4,1:1,0,1/2,0.0,2.0,[v1])-note(n0,60,0,900,60,0,0).
snote(b-1,[E,n],4,1:502,0,1/4,501.0,502.0,[v2])-note(n1,64,480,900,60,0,0).
snote(c-1,[G,n],4,3:1,0,1/2,504.0,506.0,[v1])-note(n2,67,1920,2800,60,0,0).
"""


def test_match_file_with_the_same_broken_bar_keeps_the_path(musicxml):
    broken = "{a=C4:4}" + move(-1004) + move(1002) + "{b=E4:2}"
    score = read_musicxml(musicxml(broken, "{r:4}", "{c=G4:4}"))

    assert read_match(BROKEN_MATCH, score).alignment.path.tolist() == [0, 1, 2]


def test_match_file_alone_has_bars_of_true_length():
    score = read_match(BROKEN_MATCH.replace(b"3:1,0,1/2,504.0,506", b"2:1,0,1/2,502.0,504")).score

    assert (score.measures.duration_ticks / score.ticks_per_quarter).tolist() == [2, 2]
    assert (score.notes.onset_tick / score.ticks_per_quarter).tolist() == [0, 1, 2]


def test_approximate_fraction_in_a_match_file_starts_no_bar():
    content = BROKEN_MATCH.replace(b"1:502,0,1/4,501.0,502.0", b"1:1,1/24,1/4,0.167,1.167")
    content = content.replace(b"3:1,0,1/2,504.0,506.0", b"2:1,71/1024,1/2,2.2773,4.0")

    assert read_match(content).score.measures.bar.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("music", "expected"),
    [
        (make_note(-1, "<type>eighth</type>") + "{E4:3}" + move(-2) + "{F4:4}", "0+1 0+4 1+3"),
        ("{C4:4}" + move(-4) + "{E4:5}" + make_note(-1), "0+4 0+4 3+1"),
        (make_note("", "<type>quarter</type><dot/>") + "{E4:1}", "0+3 3+1"),
        ("{C4:1}" + make_note("two") + "{E4:1}", "0+1 1+2 3+1"),
        ("{C4:4}" + make_note("", "<chord/>"), "0+4 0+4"),
        (make_note(2, step="H") + "{E4:2}", "2+2"),
        ("{C4:4}<backup><duration/></backup>{E4:4}", "0+4 0+4"),
        ("<attributes><transpose><chromatic>x</chromatic></transpose></attributes>{C4:4}", "0+4"),
    ],
)
def test_one_invalid_element_gives_a_warning(musicxml, music, expected):
    score = read_musicxml(musicxml("{G4:4}", music, "{G4:4}"))

    notes = score.notes.take(score.notes.measure_index == 1)
    spans = zip(notes.onset_tick - 4, notes.duration_ticks, strict=True)
    assert " ".join(f"{onset}+{duration}" for onset, duration in spans) == expected
    assert score.measures.duration_ticks.tolist() == [4, 4, 4]
    assert [warning[:8] for warning in score.warnings] == ["line 3: "]


@pytest.mark.parametrize(
    "noise",
    [
        "<!-- <note> -->",
        "<!-- </note> -->",
        "<!-- {D4:2} -->",
        "<print><![CDATA[<note>x</note></score-partwise>]]></print>",
    ],
)
@pytest.mark.parametrize("template", ["%s{D4:2}{D4:2}", "{D4:2 %s}{D4:2 %s}"])
def test_tags_in_comments_are_not_notes(musicxml, noise, template):
    noise = noise.replace("{D4:2}", make_note(2))

    score = read_musicxml(musicxml(template.replace("%s", noise)) + b"<!-- </score-partwise> -->")

    assert (score.notes.pitch.tolist(), score.notes.onset_tick.tolist()) == ([62, 62], [0, 2])


def test_many_invalid_elements_are_refused(musicxml):
    with pytest.raises(FormatError, match=r"line 3: <duration> holds 'two'.* and 11 more"):
        read_musicxml(musicxml("{C4:4}", *["{C4:two}"] * 12))


@pytest.mark.parametrize(
    ("measures", "expected_path"),
    [
        ("- 1: 1 -", "01023"),
        ("- 2: 2 -", "01023"),
        ("- 2: 1 -", "01023"),
        ("- ?: ? -", "01023"),
        ("- 1: 1: 2", "010203"),
        ("- 1,2: 2", "010102"),
        ("- 1: 3", "010102"),
        ("- 1,3: 2: 4", "01020103"),
        ("-: 2 -", "0012"),
        ("- 2: -", "0102"),
        ("- 1: 2 |- 1: 2", "01023435"),
    ],
)
def test_ending_position_overrides_its_number(musicxml, measures, expected_path):
    def make_measure(word):
        music, number = "{C4:4}", word.strip("|:")
        if number != "-":
            sign = f'<barline><ending number="{number.strip("?")}" type="%s"/></barline>'
            music = sign % "start" + music + sign % "stop"
        return OPEN * ("|" in word) + music + CLOSE * (":" in word)

    score = read_musicxml(musicxml(*map(make_measure, measures.split())))

    assert "".join(map(str, compute_full_path(score.measures))) == expected_path


def test_metronome_adds_tied_and_dotted_beat_units(musicxml):
    tied = "<beat-unit-tied><beat-unit>eighth</beat-unit><beat-unit-dot/></beat-unit-tied>"
    mark = f"<metronome><beat-unit>half</beat-unit>{tied}<per-minute>40</per-minute></metronome>"

    assert read_musicxml(musicxml(make_direction(mark) + "{C4:4}")).directions.value == [110]


@pytest.mark.parametrize(
    ("after", "expected_tick"),
    [
        ('<offset>2</offset><sound tempo="90"/>', 0),
        ('<offset sound="yes">2</offset><sound tempo="90"/>', 2),
        ('<offset sound="yes">2</offset><sound tempo="90"><offset>1</offset></sound>', 1),
    ],
)
def test_offset_moves_a_tempo_only_if_it_sounds(musicxml, after, expected_tick):
    score = read_musicxml(musicxml(make_direction("<words>Presto</words>", after) + "{C4:4}"))

    ticks = dict(zip(score.directions.kind, score.directions.onset_tick, strict=True))
    assert ticks == {"words": 2, "tempo": expected_tick}


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ("start discontinue resume stop", [("sustain", 0, 3)]),
        ("start resume continue stop", [("sustain", 0, 3)]),
        ("start discontinue continue stop", [("sustain", 0, 3)]),
        ("start discontinue start stop", [("sustain", 0, 1), ("sustain", 2, 3)]),
        ("sostenuto change continue stop", [("sostenuto", 0, 1), ("sostenuto", 1, 3)]),
    ],
)
def test_pedal_stays_down_through_a_break_in_its_line(musicxml, types, expected):
    music = "".join(make_direction(f'<pedal type="{kind}"/>') + "{C4:1}" for kind in types.split())

    directions = read_musicxml(musicxml(music)).directions

    assert (
        list(zip(directions.text, directions.onset_tick, directions.end_tick, strict=True))
        == expected
    )


def test_batik_cadenza_keeps_its_length(data, real_score):
    score = real_score(data / "batik/scores/kv333_3.musicxml")

    assert np.sort(score.measures.duration_ticks)[-1] == 17 * score.ticks_per_quarter


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('id="b"', 'default-x="1.5" id="b"'),
        ('id="b"', 'id="&#98;"'),
        ('id="b"', "id = 'b'"),
        ("<pitch><step>D", "<pitch ><step>D"),
        ("<pitch><step>D", "<!-- <pitch><step>G</step></pitch> --><pitch><step>D"),
        ("</note><note", '</note><extracted-notes index="x"/><note'),
        ("<part ", "<note-fragments><note/></note-fragments><part "),
    ],
)
def test_notes_are_the_same_however_their_xml_is_spelled(musicxml, old, new):
    text = musicxml("{a=C4:1}{b=D4:2}{c=C4:1}").decode().replace("'", '"')

    notes = read_musicxml(text.replace(old, new).encode()).notes

    assert notes.note_id.tolist() == ["a", "b", "c"]
    assert (notes.pitch.tolist(), notes.onset_tick.tolist()) == ([60, 62, 60], [0, 1, 3])
