"""Written MusicXML follows the schema, and written match files follow the grammar."""

import io
import warnings
from dataclasses import replace

import numpy as np
import partitura
import pytest
import verovio
from lxml import etree

from corpus.errors import FormatError
from corpus.formats.match import read_match, write_match
from corpus.formats.musicxml import read_musicxml
from corpus.formats.musicxml_writer import write_musicxml
from corpus.formats.scores import SCORE_SUFFIXES, read_score
from corpus.music.repeats import compute_full_path, set_full_path
from corpus.music.score import Directions, Measures, Score, WrittenNotes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TICKS = 120
SPELLINGS = [
    (name[0], len(name) - 1)
    for name in ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
]
NOTE_IDS = ["1", "P1", "a b:c", "_x0031_", "é-1"]
MATCH = b"""info(matchFileVersion,1.0.0).
info(midiClockUnits,480).
info(midiClockRate,500000).
scoreprop(timeSignature,4/4,1:1,0,0.0).
snote(1,[C,n],4,1:1,0,1/2,0.0,2.0,[v1])-note(1,60,0,900,60,0,0).
"""


def make_score(notes, metre=(4, 4), bars=2, measures=(), **columns):
    """Build a score from (onset, duration, pitch) in quarters."""
    onsets, durations, pitches = (np.array(column) for column in zip(*notes, strict=True))
    onset_tick, bar_ticks = np.round(onsets * TICKS), 4 * TICKS * metre[0] // metre[1]
    return Score(
        TICKS,
        Measures.from_arrays(
            bar=np.arange(bars) + 1,
            onset_tick=np.arange(bars) * bar_ticks,
            duration_ticks=[bar_ticks] * bars,
            beats=[metre[0]] * bars,
            beat_type=[metre[1]] * bars,
            **dict(measures),
        ),
        WrittenNotes.from_arrays(
            note_id=[f"n{row}" for row in range(len(notes))],
            measure_index=onset_tick // bar_ticks,
            onset_tick=onset_tick,
            duration_ticks=np.round(durations * TICKS),
            pitch=pitches,
            step=[SPELLINGS[pitch % 12][0] for pitch in pitches],
            alter=[SPELLINGS[pitch % 12][1] for pitch in pitches],
            octave=pitches // 12 - 1,
            **columns,
        ),
    )


def make_random_score(seed, grids=(30, 40, 60, 24)):
    """Notes that overlap and cross barlines freely, with a different grid on each beat."""
    rng = np.random.default_rng(seed)
    metre = [(4, 4), (3, 4), (6, 8), (2, 2), (5, 4)][seed % 5]
    beats = 4 * 4 * metre[0] // metre[1]
    grid = [t / TICKS + b for b in range(beats) for t in range(0, TICKS, rng.choice(grids))]
    starts = np.sort(rng.integers(len(grid) - 8, size=50))
    pitches = rng.permutation(np.arange(36, 90))[:50]
    notes = [
        (grid[start], grid[start + rng.integers(1, 8)] - grid[start], pitch)
        for start, pitch in zip(starts, pitches, strict=True)
    ]
    return make_score(notes, metre, bars=4, voice=rng.integers(3, size=50))


def write_tree(score):
    return etree.fromstring(write_musicxml(score))


def describe_printed_notes(score):
    """Describe each note or rest, as in "eighth.", "r quarter" or "16th 3:2"."""
    return [
        "r " * len(note.findall("rest"))
        + note.findtext("type", "bar")
        + "." * len(note.findall("dot"))
        + (" " + ":".join(ratio) if (ratio := note.xpath("time-modification/*/text()")) else "")
        for note in write_tree(score).iter("note")
    ]


def list_struck_notes(score):
    notes = score.notes.take(score.notes.is_struck)
    quarters = np.round(
        np.array([notes.onset_tick, notes.duration_ticks]) / score.ticks_per_quarter, 4
    )
    return sorted(zip(notes.note_id, *quarters, notes.pitch, strict=True))


def list_partitura_notes(xml):
    part = partitura.load_musicxml(io.BytesIO(xml)).parts[0]
    ticks = int(part.quarter_duration_map(0))
    return sorted(
        (n.id, round(n.start.t / ticks, 4), round(n.duration_tied / ticks, 4), n.midi_pitch)
        for n in part.notes_tied
    )


@pytest.mark.parametrize("seed", range(10))
def test_partitura_reads_the_same_notes(seed):
    score = make_random_score(seed, (30, 40, 60, 24) if seed < 5 else (1, 8, 15))

    assert list_partitura_notes(write_musicxml(score)) == list_struck_notes(score)


@pytest.mark.parametrize("seed", range(10))
def test_printed_values_put_each_note_at_its_time_in_verovio(seed):
    score = make_random_score(seed)
    toolkit = verovio.toolkit()

    assert toolkit.loadData(write_musicxml(score).decode())

    starts = {n: row["qstamp"] for row in toolkit.renderToTimemap() for n in row.get("on", [])}
    onsets = [starts[note_id] for note_id in score.notes.note_id]
    assert onsets == pytest.approx(score.notes.onset_tick / TICKS, abs=1e-3)


@pytest.mark.parametrize(
    ("metre", "notes", "expected"),
    [
        ((4, 4), [(0, 3.5), (3.5, 0.5)], ["half..", "eighth"]),
        ((4, 4), [(0, 2.5)], ["half", "eighth", "r eighth", "r quarter"]),
        ((4, 4), [(0, 1)], ["quarter", "r quarter", "r half"]),
        ((6, 8), [(0, 2.5)], ["quarter.", "quarter", "r eighth"]),
        ((9, 8), [(0, 4.5)], ["half.", "quarter."]),
        ((2, 4), [(0, 2 / 3), (2 / 3, 4 / 3)], ["quarter 3:2", "half 3:2"]),
        ((2, 4), [(1 / 3, 5 / 3)], ["r eighth 3:2", "quarter 3:2", "quarter"]),
        ((1, 4), [(0, 0.2), (0.2, 0.8)], ["16th 5:4", "quarter 5:4"]),
        ((3, 8), [(0, 0.3), (0.3, 1.2)], ["eighth 5:3", "half 5:3"]),
    ],
)
def test_lengths_get_the_usual_values(metre, notes, expected):
    assert (
        describe_printed_notes(make_score([(*note, 72) for note in notes], metre, bars=1))
        == expected
    )


def test_a_note_is_tied_over_barlines_even_past_the_last():
    root = write_tree(make_score([(3, 6, 61)], marks=["accent"]))

    assert root.xpath("//note[pitch]/@id") == ["n0", "n0_tie1", "n0_tie2"]
    assert root.xpath("//tie/@type") == ["start", "stop", "start", "stop"]
    assert root.xpath("//note[.//accent]/@id") == root.xpath("//note[accidental]/@id") == ["n0"]


def test_the_top_note_keeps_a_voice_that_overlaps_itself():
    notes = [(0, 2, 64), (0, 1, 72), (0, 1, 67), (1, 1, 74)]
    root = write_tree(make_score(notes, voice=[1] * 4, staff=[1] * 4))

    assert root.xpath("//note[voice=1]/@id") == ["n2", "n1", "n3"]
    assert root.xpath("//note[chord]/@id") == ["n1"]
    assert root.xpath("//note[voice=2]/@id") == ["n0"]


def test_unknown_staves_split_at_middle_c_unless_there_is_one_line():
    two_hands = write_tree(make_score([(0, 1, 48), (0, 1, 72)]))
    one_line = write_tree(make_score([(0, 1, 48), (1, 1, 62), (2, 1, 43)]))

    assert two_hands.xpath("//note[staff=2]/@id") == ["n0"]
    assert two_hands.xpath("//clef/sign/text()") == ["G", "F"]
    assert one_line.xpath("//clef/sign/text()") == ["F"]


def test_accidentals_follow_the_key_and_last_one_measure():
    notes = [(0, 1, 66), (1, 1, 65), (2, 1, 65), (3, 1, 66), (4, 1, 65)]
    root = write_tree(make_score(notes, measures={"key_fifths": [1, 1]}))

    shown = [note.findtext("accidental") for note in root.xpath("//note[pitch]")]
    assert shown == [None, "natural", None, "sharp", "natural"]


def test_a_grace_note_that_lasts_is_tied_to_a_head_of_its_length():
    score = make_score([(0, 2, 60), (0, 0, 62), (0, 2, 64)], grace_order=[2, 1, 0], voice=[1] * 3)

    assert write_tree(score).xpath("//note[pitch]/@id") == ["n0", "n1", "n0_tie1", "n2"]
    assert list_partitura_notes(write_musicxml(score)) == list_struck_notes(score)


def test_a_slur_without_notes_finds_them_by_time():
    slur = Directions.from_arrays(kind=["slur"], onset_tick=[0], end_tick=[2 * TICKS])
    score = replace(make_score([(0, 1, 60), (1, 1, 62), (2, 1, 64)]), directions=slur)

    assert write_tree(score).xpath("//note[.//slur]/@id") == ["n0", "n2"]


def test_an_empty_score_with_awkward_text_is_still_a_document():
    root = write_tree(
        Score(1, Measures.from_arrays(), WrittenNotes.from_arrays(), title="<b> & \x01é")
    )

    assert root.findtext("work/work-title") == "<b> & é"
    assert root.xpath("//rest/@measure") == ["yes"]


def test_signatures_repeats_and_jumps_are_read_back():
    measures = {
        "key_fifths": [0, 0, -3, -3, -3, 2],
        "starts_repeat": [False, True, False, False, False, False],
        "repeat_times": [0, 0, 3, 0, 0, 0],
        "volta": ["", "", "1 2", "3", "", ""],
        "jumps": ["segno", "tocoda", "", "", "dalsegno", "coda"],
    }
    score = make_score([(4 * bar, 4, 60) for bar in range(6)], bars=6, measures=measures)

    read = read_musicxml(write_musicxml(score)).measures

    assert {name: getattr(read, name).tolist() for name in measures} == measures


@pytest.mark.parametrize(
    "name",
    [
        "batik/scores/kv282_2.musicxml",
        "batik/scores/kv283_2.musicxml",
        "vienna4x22/musicxml/Chopin_op38.musicxml",
        "asap/Brahms/Six_Pieces_op_118/2/xml_score.musicxml",
        "asap/Ravel/Pavane/ChenS03.match",
    ],
)
def test_a_real_score_is_read_back(data, name):
    content = (data / name).read_bytes()
    score = read_match(content).score if name.endswith(".match") else read_musicxml(content)

    def list_spans(version):
        marks = version.directions.take(version.directions.kind != "words")
        ticks = np.array([marks.onset_tick, marks.end_tick]) / version.ticks_per_quarter
        return sorted(zip(marks.kind, *ticks, marks.text, strict=True))

    read = read_musicxml(write_musicxml(score))

    assert list_struck_notes(read) == list_struck_notes(score)
    assert list_spans(read) == list_spans(score)
    for column, values in score.measures.get_arrays().items():
        assert getattr(read.measures, column).tolist() == values.tolist(), column


@pytest.fixture(scope="module")
def schema(data):
    return etree.XMLSchema(etree.parse(data / "format-samples/musicxml-4.0-xsd/musicxml.xsd"))


@pytest.fixture
def unusual_score(musicxml):
    tied = '<cue/><notations><tied type="%s"/></notations>'
    score = read_musicxml(
        musicxml(f"{{C4:4 {tied % 'start'}}}", f"{{C4:4 {tied % 'stop'}}}", "{C0:1}{D4:1}{E4:2}")
    )
    score.notes.note_id[:] = NOTE_IDS
    score.notes.octave[2], score.notes.pitch[2] = -1, 0
    directions = Directions.from_arrays(
        kind=["pedal", "pedal", "pedal", "tempo"],
        text=["sostenuto", "soft", "sustain", ""],
        onset_tick=[0, 1, 2, 3],
        end_tick=[8, 9, 10, 3],
        value=[np.nan] * 3 + [2e6],
    )
    measures = set_full_path(score.measures, [0, 1, 2, 0, 1])
    return replace(score, directions=directions, measures=measures)


def test_unusual_score_is_read_back(unusual_score):
    score = read_musicxml(write_musicxml(unusual_score))

    assert score.notes.note_id.tolist() == NOTE_IDS
    assert score.notes.pitch.tolist() == [60, 60, 0, 62, 64]
    assert score.notes.tied_from[1] == 0
    assert score.directions.text.tolist() == ["sostenuto", "soft", "sustain", ""]
    assert score.directions.end_tick.tolist() == [8, 9, 10, 3]
    assert compute_full_path(score.measures).tolist() == [0, 1, 2, 0, 1]


def test_unusual_score_is_valid(unusual_score, schema):
    schema.assertValid(etree.fromstring(write_musicxml(unusual_score)))


@pytest.mark.slow
def test_every_sample_is_written_validly(data, schema):
    paths = [path for path in (data / "format-samples").rglob("*") if path.suffix in SCORE_SUFFIXES]
    invalid, written_count = {}, 0
    for path in paths:
        try:
            score = read_score(path.read_bytes(), path.name)
        except FormatError:
            continue
        written_count += 1
        if not schema.validate(etree.fromstring(write_musicxml(score))):
            invalid[path.name] = schema.error_log[0].message
    assert invalid == {}
    assert written_count > 200


def test_synthetic_match_file_holds_only_lines_that_partitura_parses(tmp_path):
    from partitura.io.importmatch import load_matchfile

    match = read_match(MATCH)
    names = ("subtitle", "scoreFilePath", "midiFilePath", "audioFileName", "audioFilePath")
    info = dict.fromkeys(names, "x") | {"synthetic": "true"}
    content = write_match(match.score, match.performance, match.alignment, info)
    (tmp_path / "a.match").write_bytes(content)

    with warnings.catch_warnings(action="ignore"):
        assert len(load_matchfile(tmp_path / "a.match").lines) == content.count(b"\n")
    assert read_match(content).info.items() >= info.items()
