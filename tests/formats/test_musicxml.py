import zipfile
from io import BytesIO

import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_TEXT_BYTES
from corpus.formats.musicxml import read_musicxml
from corpus.formats.musicxml_writer import write_musicxml
from corpus.music.repeats import compute_full_path
from corpus.music.unfolding import unfold

START, STOP = '<tie type="start"/>', '<tie type="stop"/>'
CLOSE = '<barline><repeat direction="backward"/></barline>'


def make_backup(duration):
    return f"<backup><duration>{duration}</duration></backup>"


def make_direction(inner, after=""):
    return f"<direction><direction-type>{inner}</direction-type>{after}</direction>"


def make_words(text):
    return make_direction(f"<words>{text}</words>")


def make_ending(number, music):
    sign = f'<barline><ending number="{number}" type="%s"/></barline>'
    return sign % "start" + music + sign % "stop"


def make_slur(role):
    return f'<notations><slur type="{role}"/></notations>'


def to_quarters(score, ticks):
    return (ticks / score.ticks_per_quarter).tolist()


def make_zip(contents):
    output = BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return output.getvalue()


def test_a_tie_lengthens_its_first_note_across_voices_and_without_tie_elements(musicxml):
    tied = '<notations><tied type="stop"/><tied type="start"/></notations>'
    score = read_musicxml(
        musicxml(
            f"{{C4:4 {START}}}", f"{{C4:4 <voice>2</voice>{tied}}}", f"{{C4:2 {STOP}}}{{C4:2}}"
        )
    )

    assert score.notes.tied_from.tolist() == [-1, 0, 0, -1]
    assert to_quarters(score, score.notes.duration_ticks) == [5, 2, 1, 1]
    assert score.notes.voice.tolist() == [0, 2, 0, 0]


def test_a_tie_continues_into_both_endings(musicxml):
    held = f"{{C4:4 {STOP}}}"
    score = read_musicxml(
        musicxml(f"{{C4:4 {START}}}", make_ending(1, held) + CLOSE, make_ending(2, held))
    )

    assert score.notes.tied_from.tolist() == [-1, 0, 0]
    assert to_quarters(score, score.notes.duration_ticks)[0] == 4


def test_half_a_tie_is_struck_and_marked(musicxml):
    score = read_musicxml(musicxml(f"{{C4:4 {START}}}", "{D4:4}", "{D4:4}", f"{{C4:4 {STOP}}}"))

    assert score.notes.is_struck.all()
    assert score.notes.marks.tolist() == ["lost-tie", "", "", "lost-tie"]


def test_a_broken_chord_is_tied_across_its_gap(musicxml):
    score = read_musicxml(musicxml(f"{{C4:1 {START}}}{{E4:1}}{{C4:2 {STOP}}}"))

    assert score.notes.tied_from.tolist() == [-1, -1, 0]
    assert to_quarters(score, score.notes.duration_ticks)[0] == 2


def test_grace_notes_count_down_and_a_tied_one_takes_its_main_notes_length(musicxml):
    score = read_musicxml(musicxml(f"{{C4:g}}{{E4:g <chord/>}}{{G4:g {START}}}{{G4:4 {STOP}}}"))

    assert score.notes.grace_order.tolist() == [2, 2, 1, 0]
    assert to_quarters(score, score.notes.duration_ticks) == [0, 0, 2, 2]
    assert score.notes.is_struck.tolist() == [True, True, True, False]


def test_a_backup_stops_at_the_bar_line(musicxml):
    score = read_musicxml(musicxml("{C4:4}", "{D4:4}" + make_backup(9) + "{F4:2}{G4:2}"))

    assert to_quarters(score, score.notes.onset_tick) == [0, 2, 2, 3]


def test_changing_and_decimal_divisions_stay_exact(musicxml):
    thirds = "<attributes><divisions>3</divisions></attributes>"
    score = read_musicxml(musicxml("{C4:0.5}{C4:3.5}", thirds + "{D4:1}{E4:5}"))

    assert score.ticks_per_quarter == 12
    assert score.notes.onset_tick.tolist() == [0, 3, 24, 28]


def test_pickups_and_split_bars_know_their_place_in_the_bar(musicxml):
    score = read_musicxml(
        musicxml("{C4:1}", "{C4:4}", "{C4:3}" + CLOSE, "{C4:1}", "{C4:4}", "{C4:3}")
    )

    assert to_quarters(score, score.measures.start_in_bar_ticks) == [1.5, 0, 0, 1.5, 0, 0]


def test_two_short_endings_are_not_one_split_bar(musicxml):
    half = "{C4:2}"
    score = read_musicxml(
        musicxml("{C4:4}", make_ending(1, half) + CLOSE, make_ending(2, half), half, "{C4:4}")
    )

    assert to_quarters(score, score.measures.start_in_bar_ticks) == [0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("marks", "path"),
    [
        (["", make_words("Fine"), "", make_words("D.C. al Fine")], [0, 1, 2, 3, 0, 1]),
        (["", make_words("Coda"), "", ""], [0, 1, 2, 3]),
        (["", make_words("cresc. al fine"), "", make_words("Menuetto da capo")], [0, 1, 2, 3] * 2),
        (
            ["", make_direction("<segno/>"), make_words("fine"), make_words("Dal segno")],
            [0, 1, 2, 3, 1, 2],
        ),
        ([make_words("To Coda"), make_words("D.C. al Coda"), "", make_words("Coda")], [0, 1, 0, 3]),
        (
            ["", make_direction("<coda/>"), make_words("D.C."), make_direction("<coda/>")],
            [0, 1, 2, 0, 3],
        ),
    ],
)
def test_jumps_are_read_from_words_and_signs(musicxml, marks, path):
    score = read_musicxml(musicxml(*(mark + "{C4:4}" for mark in marks)))

    assert compute_full_path(score.measures).tolist() == path


def test_directions(musicxml):
    metronome = "<beat-unit>quarter</beat-unit><beat-unit-dot/><per-minute>c. 60</per-minute>"
    score = read_musicxml(
        musicxml(
            make_direction(f"<words>Allegro</words><metronome>{metronome}</metronome>")
            + make_direction("<dynamics><mf/></dynamics>", "<offset>1</offset>")
            + make_direction('<wedge type="crescendo"/><pedal type="start"/>')
            + f"{{C4:2 {make_slur('start')}}}"
            + make_direction('<pedal type="change"/>')
            + f"{{D4:2 {make_slur('start')}{make_slur('stop')}}}",
            make_direction('<wedge type="stop"/><pedal type="stop"/>')
            + f"{{E4:4 {make_slur('stop')}}}",
        )
    )

    directions = score.directions
    spans = (to_quarters(score, directions.onset_tick), to_quarters(score, directions.end_tick))
    assert sorted(zip(directions.kind, *spans, directions.text, strict=True)) == [
        ("dynamic", 0.5, 0.5, "mf"),
        ("pedal", 0, 1, "sustain"),
        ("pedal", 1, 2, "sustain"),
        ("slur", 0, 1, ""),
        ("slur", 1, 2, ""),
        ("tempo", 0, 0, "Allegro"),
        ("wedge", 0, 2, "crescendo"),
        ("words", 0, 0, "Allegro"),
    ]
    assert directions.value[directions.kind == "tempo"].tolist() == [90]
    assert directions.last_note[directions.kind == "slur"].tolist() == [1, 2]


def test_a_slur_whose_end_is_written_first(musicxml):
    score = read_musicxml(
        musicxml(
            f"{{r:2}}{{a=C5:2 {make_slur('stop')}}}{make_backup(4)}{{b=C3:4 {make_slur('start')}}}"
        )
    )

    ends = [*score.directions.first_note, *score.directions.last_note]
    assert score.notes.note_id[ends].tolist() == ["b", "a"]


def test_missing_and_repeated_ids_become_unique(musicxml):
    score = read_musicxml(musicxml("{a=C4:1}{a=D4:1}{r:1}{E4:1}"))

    assert score.notes.note_id.tolist() == ["a", "a_2", "p0n3"]


def test_transposing_parts_sound_alike(real_score):
    notes = real_score("format-samples/musicxml-test-suite/72a-TransposingInstruments.xml").notes

    for part in (1, 2, 3):
        assert notes.pitch[notes.part == part].tolist() == [60, 62, 64, 65, 67, 69, 71, 72]
        assert "".join(notes.step[notes.part == part]) == "CDEFGABC"


def test_timewise_parts_are_read_side_by_side():
    note = "<note><pitch><step>%s</step><octave>4</octave></pitch><duration>4</duration></note>"
    measure = f'<measure number="7"><part id="A">{note}</part><part id="B">{note}</part></measure>'
    content = f"<score-timewise>{measure * 2}</score-timewise>" % tuple("CEDF")

    notes = read_musicxml(content.encode()).notes

    assert "".join(notes.step) == "CEDF"
    assert (notes.part.tolist(), notes.onset_tick.tolist()) == ([1, 2, 1, 2], [0, 0, 4, 4])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ('<?xml version="1.0" encoding="UTF-8"?>' + text).encode("utf-16"),
        lambda text: ('<?xml version="1.0" encoding="ISO-8859-1"?>' + text).encode("latin-1"),
        lambda text: ('\n<?xml version="1.0"?>' + text.replace("\n", "\r\n")).encode(),
        lambda text: make_zip({"folder/score.xml": text}),
        lambda text: (
            '<!DOCTYPE score-partwise SYSTEM "partwise.dtd">' + text.replace("É", "&Eacute;")
        ).encode(),
    ],
)
def test_every_way_of_saving_gives_the_same_score(musicxml, save):
    text = musicxml("{C4:4}", head="<movement-title>Une Étude</movement-title>").decode()

    score = read_musicxml(save(text))

    assert (score.title, score.notes.pitch.tolist()) == ("Une Étude", [60])


def make_entity_expansion():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    return f'<!DOCTYPE a [<!ENTITY e0 "x">{levels}]><score-partwise>&e9;</score-partwise>'.encode()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (bytes, "is empty"),
        (lambda: b"<html/>", "root element is <html>"),
        (lambda: b"<score-partwise><part>", "not well-formed"),
        (lambda: b"<score-partwise/>", "no pitched notes"),
        (lambda: b"<a>" * 300 + b"</a>" * 300, "deeper than the limit of 256"),
        (lambda: b"<a/>" * 8_000_001, "limit of 8,000,000 XML tags"),
        (make_entity_expansion, "entities"),
        (lambda: b'<!DOCTYPE a [<!ENTITY e SYSTEM "other.txt">]><a>&e;</a>', "entities"),
        (lambda: make_zip({"a.xml": bytes(MAX_TEXT_BYTES + 1)}), "limit of 128 MB"),
        (lambda: make_zip({"a.xml": "<a/>"})[:-9], "can't be unpacked"),
        (lambda: make_zip({"a.txt": "notes"}), "holds 0 MusicXML scores"),
    ],
)
def test_refusals_name_their_cause(make, cause):
    with pytest.raises(FormatError, match=cause):
        read_musicxml(make())


@pytest.mark.slow
def test_every_sample_loads_or_names_a_true_cause(data):
    paths = [p for p in (data / "format-samples").rglob("*") if p.suffix.endswith(("xml", "mxl"))]
    loaded = 0
    for path in paths:
        content = path.read_bytes()
        if path.name == "32ad-Notations5.musicxml":
            with pytest.raises(FormatError, match="tag mismatch"):
                read_musicxml(content)
        elif b"<pitch" not in content and path.suffix != ".mxl":
            with pytest.raises(FormatError, match="no pitched notes"):
                read_musicxml(content)
        else:
            score = read_musicxml(content)
            assert len(set(score.notes.note_id)) == len(score.notes), path
            assert (np.diff(score.notes.onset_tick) >= 0).all(), path
            assert set(score.measures.key_mode) <= {"major", "minor"}, path
            loaded += 1
    assert loaded == 180


def test_batik_counts(data, real_score):
    scores = [real_score(path) for path in (data / "batik/scores").glob("*.musicxml")]

    def sum_counts(count):
        return sum(int(np.sum(count(score))) for score in scores)

    assert sum_counts(lambda s: s.labels.kind == "dcml") == 10_352
    assert sum_counts(lambda s: s.notes.is_grace) == 1_472
    assert sum_counts(lambda s: ~s.notes.is_struck) == 880
    assert sum_counts(lambda s: s.notes.has_mark("lost-tie")) == 0
    assert sum_counts(lambda s: s.notes.has_mark("arpeggiate")) == 474
    assert sum_counts(lambda s: s.notes.is_cue) == sum_counts(lambda s: s.notes.is_hidden) == 1
    assert sum_counts(lambda s: s.measures.repeat_times > 0) == 107
    assert sum_counts(lambda s: [label.startswith("X") for label in s.measures.bar_label]) == 61
    assert sorted(j for s in scores for j in s.measures.jumps if j) == ["dacapo"] * 2 + ["fine"] * 2


def test_a_bar_left_out_of_the_count_continues_the_one_before(data, real_score):
    measures = real_score(data / "batik/scores/kv279_2.musicxml").measures
    index = measures.bar_label.tolist().index("X1")

    assert measures.bar[index] == measures.bar[index - 1] == 28
    assert measures.start_in_bar_ticks[index] == measures.duration_ticks[index - 1]


def test_a_pickup_numbered_one_is_still_a_pickup(data, real_score):
    score = real_score(data / "vienna4x22/musicxml/Chopin_op38.musicxml")

    assert score.measures.bar[0] == 1
    assert to_quarters(score, score.measures.start_in_bar_ticks[:2]) == [1, 0]


def make_attributes(inner):
    return f"<attributes>{inner}</attributes>"


def make_repeat(direction, location, more=""):
    return f'<barline location="{location}"><repeat direction="{direction}" {more}/></barline>'


def test_a_transposition_may_hold_for_one_staff(musicxml):
    lower = make_attributes('<transpose number="2"><chromatic>-2</chromatic></transpose>')
    both = make_attributes(
        "<transpose><chromatic>0</chromatic><octave-change>1</octave-change></transpose>"
    )
    music = f"{{C4:4 <staff>1</staff>}}{make_backup(4)}{{C4:4 <staff>2</staff>}}"

    assert read_musicxml(musicxml(lower + music, both + music)).notes.pitch.tolist() == [
        60,
        58,
        72,
        72,
    ]


def test_an_octave_line_moves_no_pitch(musicxml):
    score = read_musicxml(
        musicxml(make_direction('<octave-shift type="down" size="8"/>') + "{C6:4}")
    )

    assert score.notes.pitch.tolist() == [84]


def test_a_metre_after_the_notes_counts_from_the_next_bar(musicxml):
    term = "<beats>{}</beats><beat-type>{}</beat-type>".format
    metre = "<time>" + term("1+2", 8) + term(1, 4) + "</time>"
    free = make_attributes("<time><senza-misura/></time>")

    bars = read_musicxml(
        musicxml("{C4:4}", "{C4:4}" + make_attributes(metre), "{C4:5}", free + "{C4:11}")
    ).measures

    assert list(zip(bars.beats, bars.beat_type, strict=True)) == [(2, 4), (2, 4), (5, 8), (5, 8)]
    assert bars.duration_ticks.tolist() == [4, 4, 5, 11]


def test_a_tie_over_a_line_break_is_one_tie(musicxml):
    tied = '<notations><tied type="{}"/><tied type="{}"/></notations>'.format
    first, second = tied("start", "continue"), tied("continue", "stop")

    notes = read_musicxml(musicxml(f"{{C4:4 {first}}}", f"{{C4:4 {second}}}")).notes

    assert (notes.tied_from.tolist(), notes.marks.tolist()) == ([-1, 0], ["", ""])


def test_a_pedal_line_without_hooks(musicxml):
    down, up = (make_direction(f'<pedal type="{kind}"/>') for kind in ("resume", "discontinue"))

    marks = read_musicxml(musicxml(f"{down}{{C4:4}}{up}")).directions

    assert (marks.text.tolist(), marks.end_tick.tolist()) == (["sustain"], [4])


@pytest.mark.parametrize(
    ("measures", "path"),
    [
        (["N", make_repeat("backward", "left") + "N"], "001"),
        (["N" + make_repeat("forward", "right"), "N" + CLOSE], "011"),
        (
            ["N" + make_repeat("backward", "right", 'after-jump="yes"'), "N" + make_words("D.C.")],
            "001001",
        ),
        (["N", '<barline location="left" segno="s"/>N', 'N<sound dalsegno="s"/>'], "01212"),
        (
            ["N", '<sound segno="a"/>N', '<sound segno="b"/>N<sound dalsegno="a"/>'],
            "01212",
        ),
        (
            [
                'N<sound tocoda="b"/>',
                "N" + make_words("D.C."),
                '<sound coda="a"/>N',
                '<sound coda="b"/>N',
            ],
            "0103",
        ),
    ],
)
def test_repeats_and_jumps_as_the_specification_words_them(musicxml, measures, path):
    score = read_musicxml(musicxml(*(text.replace("N", "{C4:4}") for text in measures)))

    assert "".join(map(str, compute_full_path(score.measures))) == path


def test_a_repeat_sign_inside_a_bar_cuts_it_in_two(musicxml):
    both = make_repeat("backward", "middle") + make_repeat("forward", "middle")

    score = read_musicxml(musicxml("{C4:1}", f"{{D4:3}}{both}{{E4:1}}", "{F4:3}" + CLOSE))

    assert score.measures.bar.tolist() == [1, 2, 2, 3]
    assert score.measures.start_in_bar_ticks.tolist() == [3, 0, 3, 0]
    played = unfold(score, compute_full_path(score.measures))
    assert "".join(score.notes.step[played.written_index]) == "CDCDEFEF"
    assert played.onset_tick.tolist() == [0, 1, 4, 5, 8, 9, 12, 13]


def test_parts_with_their_own_bar_lines_are_refused(musicxml):
    content = musicxml("{C4:4}").replace(b"<measure", b'<measure non-controlling="yes"')

    with pytest.raises(FormatError, match="line 2: the parts have bar lines at different times"):
        read_musicxml(content)


def test_named_jumps_and_repeats_after_them_survive_writing(musicxml):
    again = make_repeat("backward", "right", 'after-jump="yes"')
    bars = ['<sound segno="a"/>{C4:4}' + again, '<sound segno="b"/>{D4:4}<sound dalsegno="a"/>']

    written = read_musicxml(write_musicxml(read_musicxml(musicxml(*bars))))

    assert compute_full_path(written.measures).tolist() == [0, 0, 1, 0, 0, 1]
