from collections import defaultdict
from io import BytesIO

import mido
import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.midi import read_midi, write_midi
from corpus.formats.midi_score import read_midi_score
from corpus.music.performance import Pedals, Performance, PlayedNotes

QUARTER_NOTE = "00 903c40  64 803c00"


def make_midi(*tracks, division="0064", kind="0001"):
    """Make a file from tracks in hexadecimal, at 100 ticks a quarter."""
    bodies = [bytes.fromhex(track + "00 ff2f00") for track in tracks]
    head = b"MThd" + bytes.fromhex(f"00000006 {kind} {len(tracks):04x} {division}")
    return head + b"".join(b"MTrk" + len(body).to_bytes(4) + body for body in bodies)


def read_spans(content):
    notes = read_midi(content).notes
    return list(zip(notes.pitch, notes.onset_sec, notes.offset_sec, strict=True))


def test_a_tempo_change_in_another_track_applies_inside_a_note():
    assert read_spans(make_midi("32 ff5103 0f4240", QUARTER_NOTE)) == [(60, 0, 0.75)]


def test_smpte_time_ignores_tempo():
    assert read_spans(make_midi("00 ff5103 0f4240" + QUARTER_NOTE, division="e728")) == [
        (60, 0, 0.1)
    ]


def test_the_oldest_open_note_closes_first_and_empty_notes_stay():
    track = "00 903c40  64 3c40  64 3c00  64 3c00  00 3e40  00 3e00"

    assert read_spans(make_midi(track)) == [(60, 0, 1), (60, 0.5, 1.5), (62, 1.5, 1.5)]


def test_a_note_never_released_lasts_to_the_end_of_its_track():
    assert read_spans(make_midi("00 803c00  00 903c40  64 b0077f")) == [(60, 0, 0.5)]


@pytest.mark.parametrize(
    "odd", ["00 ff5902 7f09", "00 ff0302 fffe", "00 b007ff", "00 f003 01ff f7", "00 fe", "00 c085"]
)
def test_an_odd_event_loses_no_note(odd):
    assert read_spans(make_midi(odd + QUARTER_NOTE)) == [(60, 0, 0.5)]


def test_a_lost_release_does_not_shift_the_keys_later_notes():
    track = "00 903c40  64 3c40  64 3c00  64 3c40  64 3c00  64 b0077f"

    assert read_spans(make_midi(track)) == [(60, 0, 0.5), (60, 0.5, 1), (60, 1.5, 2)]


@pytest.mark.parametrize("controller", ["78", "7b", "7f"])
def test_all_notes_off_ends_the_notes_of_its_channel(controller):
    track = f"00 903c40  00 913e40  64 b0{controller}00  64 813e00  64 b0077f"

    assert read_spans(make_midi(track)) == [(60, 0, 0.5), (62, 0, 1)]


@pytest.mark.parametrize("missing_count", [1, 2, 3, 4])
def test_an_incomplete_end_of_track_event_loses_no_note(missing_count):
    assert read_spans(make_midi(QUARTER_NOTE)[:-missing_count]) == [(60, 0, 0.5)]


@pytest.mark.parametrize("length", [0, 7, 13, 200])
@pytest.mark.parametrize("track_count", [1, 2])
def test_a_wrong_track_length_loses_no_note(length, track_count):
    content = make_midi(*[QUARTER_NOTE] * track_count)

    assert (
        read_spans(content[:18] + length.to_bytes(4) + content[22:]) == [(60, 0, 0.5)] * track_count
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_release_in_another_track_ends_the_note(order):
    tracks = ["00 903c40  64 903c40  64 903e40  64 803e00", "32 803c00  64 803c00"][::order]

    assert read_spans(make_midi(*tracks)) == [(60, 0, 0.25), (60, 0.5, 0.75), (62, 1, 1.5)]


def test_unison_tracks_keep_their_own_releases():
    content = make_midi("00 903c40  64 803c00", "14 903c40  1e 803c00")

    assert read_spans(content) == [(60, 0, 0.5), (60, 0.1, 0.25)]


def test_a_riff_wrapper_and_unknown_chunks_are_stepped_over():
    plain = make_midi(QUARTER_NOTE, kind="0002")
    padded = plain[:14] + b"XFIH\0\0\0\2MT" + plain[14:]

    assert read_spans(b"RIFF....RMIDdata...." + padded + b"LIST\4\0\0\0INFO") == [(60, 0, 0.5)]


@pytest.mark.parametrize(
    ("moves", "values"),
    [
        ("00 b0407f  01 b14000  01 b04000", [127, 127, 0]),
        ("00 b0407f  01 b24000", [127]),
        ("00 b24040  01 b24000", [64, 0]),
        ("00 b07900  00 b0407f  01 b07900", [127, 0]),
    ],
)
def test_pedals_belong_to_their_channels(moves, values):
    performance = read_midi(make_midi(moves, QUARTER_NOTE, "00 913e40  64 813e00"))

    assert performance.pedals.value.tolist() == values


def test_a_midi_score_is_in_common_time_until_it_states_a_metre():
    score = read_midi_score(make_midi("00 903c40  8310 803c00  00 ff5804 03021808" + QUARTER_NOTE))

    assert score.measures.beats.tolist() == [4, 3]


def test_a_midi_score_counts_beats_from_the_end_of_an_odd_bar():
    odd_bar = "00 ff580401021808  00 903c40  60 803c00  06 ff580404021808"
    content = make_midi(odd_bar + "00 903e40  60 803e00" * 4, division="0060")

    score = read_midi_score(content)

    onsets = score.notes.onset_tick / score.ticks_per_quarter
    assert np.diff(onsets).tolist() == [1.0625, 1, 1, 1]


def test_drums_are_left_out_and_pedals_kept():
    performance = read_midi(
        make_midi("00 992440  00 b0407f  00 4201  00 4302  00 0703", QUARTER_NOTE)
    )

    assert (performance.notes.pitch.tolist(), performance.notes.track.tolist()) == ([60], [1])
    assert performance.pedals.controller.tolist() == [64, 66, 67]
    assert performance.pedals.value.tolist() == [127, 1, 2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"RIFF....WAVE", "not a MIDI file"),
        (make_midi(QUARTER_NOTE)[:-5], "cut short in track 1 of 1"),
        (make_midi("00 992440"), "no notes"),
        (make_midi(QUARTER_NOTE, division="0000"), "clock of 0"),
        (make_midi(QUARTER_NOTE, division="ff28"), "1 frames a second"),
        (make_midi(QUARTER_NOTE, QUARTER_NOTE, kind="0002"), "2 tracks are separate sequences"),
        (make_midi("00 903c40  ffffff7f 803c00"), "limit of 168 hours"),
    ],
)
def test_refusals_name_their_cause(content, cause):
    with pytest.raises(FormatError, match=cause):
        read_midi(content)


@pytest.mark.parametrize(
    "path",
    [
        "batik/midi/kv279_2.mid",
        "vienna4x22/midi/Chopin_op38_1st-3rd_p01.mid",
        "asap/Mozart/Piano_Sonatas/12-2/MunA04.mid",
        "format-samples/partitura/midi/bach_midi_score.mid",
    ],
)
def test_notes_and_pedals_agree_with_mido(data, path):
    now, held, notes, pedals = 0, defaultdict(list), [], []
    for message in mido.MidiFile(data / path):
        now += message.time
        if message.type == "note_on" and message.velocity:
            notes.append([now, message.note, message.velocity, None])
            held[message.channel, message.note].append(notes[-1])
        elif message.type in ("note_on", "note_off") and held[message.channel, message.note]:
            held[message.channel, message.note].pop(0)[3] = now
        elif message.type == "control_change" and message.control in (64, 66, 67):
            pedals.append([now, message.control, message.value])

    ours = read_midi((data / path).read_bytes())

    columns = [ours.notes.onset_sec, ours.notes.pitch, ours.notes.velocity, ours.notes.offset_sec]
    notes.sort(key=lambda note: note[:2])
    np.testing.assert_allclose(np.transpose(columns), notes, atol=1e-8)
    np.testing.assert_allclose(
        np.transpose(list(ours.pedals.get_arrays().values())),
        np.reshape(pedals, (-1, 3)),
        atol=1e-8,
    )


def test_writing_keeps_times_repeated_keys_and_empty_notes():
    notes = PlayedNotes.from_arrays(
        note_id=list("abcd"),
        onset_sec=[0.123456, 1, 2, 2],
        offset_sec=[1, 2, 2, 3.00001],
        pitch=[60, 60, 60, 64],
        velocity=[1, 127, 0, 50],
    )
    pedals = Pedals.from_arrays(time_sec=[0.5], controller=[66], value=[99])

    content = write_midi(Performance(notes, pedals))

    again = read_midi(content)
    np.testing.assert_allclose(again.notes.onset_sec, notes.onset_sec, atol=1.1e-5)
    np.testing.assert_allclose(again.notes.offset_sec, notes.offset_sec, atol=1.1e-5)
    assert again.notes.velocity.tolist() == [1, 127, 64, 50]
    assert [column.tolist() for column in again.pedals.get_arrays().values()] == [[0.5], [66], [99]]
    assert mido.MidiFile(file=BytesIO(content)).length == pytest.approx(3, abs=1e-3)
