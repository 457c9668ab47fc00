"""Small files that stand for very much work are read at once, or refused."""

import pytest

from corpus.errors import FormatError
from corpus.formats.alignments.asap import read_note_alignment
from corpus.formats.alignments.nakamura import read_nakamura
from corpus.formats.manifest import read_manifest
from corpus.formats.musicxml import read_musicxml
from corpus.formats.time_labels import read_layer_file, read_time_labels
from corpus.music.performance import PlayedNotes


def test_a_table_with_too_many_lines():
    with pytest.raises(FormatError, match="limit of 1,000,000 lines"):
        read_time_labels(b"1\n" * 1_000_001, "beat")


def test_a_very_long_number_and_a_very_wide_table():
    wide = "file," + ",".join(f"c{n}" for n in range(20_000)) + "\na\n"

    assert read_time_labels(b"1" * 100_000 + b"x\n1.5\n", "beat").time_sec.tolist() == [1.5]
    assert len(read_manifest(wide.encode()).table.columns) == 20_001


def test_a_score_of_endless_rests(musicxml):
    with pytest.raises(FormatError, match="bar 3 ends past the limit of 1,000,000 quarters"):
        read_musicxml(musicxml("{C4:4}", "{r:1500000}", "{r:1500000}"))


def test_a_timewise_part_may_leave_out_measures():
    note = "<note><pitch><step>C</step><octave>4</octave></pitch><duration>4</duration></note>"
    bars = (f'<measure number="{n}"><part id="{n % 2}">{note}</part></measure>' for n in (1, 2, 3))

    score = read_musicxml(f"<score-timewise>{''.join(bars)}</score-timewise>".encode())

    assert (score.measures.bar.tolist(), score.notes.onset_tick.tolist()) == ([1, 2, 3], [0, 4, 8])


def test_a_path_that_crosses_many_silent_bars_many_times(musicxml):
    score = read_musicxml(musicxml("{a=C4:4}", *["{r:4}"] * 500, "{b=C4:4}"))
    times = range(500)
    played = PlayedNotes.from_arrays(
        note_id=times, onset_sec=times, offset_sec=times, pitch=[60] * 500
    )
    rows = "".join(f"{'ab'[n % 2]}-{n // 2 + 1},n{n},60,{n}\n" for n in times)

    with pytest.raises(FormatError, match="limit of 100,000 measures"):
        read_note_alignment(f"xml_id,midi_id,pitch,onset\n{rows}".encode(), score, played, [])


def test_times_beyond_a_week():
    layer = b'<sv><model dataset="1" sampleRate="1"/><point frame="999999"/></sv>'

    with pytest.raises(FormatError, match="168 hours"):
        read_layer_file(layer, "marker")
    with pytest.raises(FormatError, match="168 hours"):
        read_nakamura(b"0\t0.0\tC4\t60\t64\t0\t1e308\tC4\t60\t64\n")
