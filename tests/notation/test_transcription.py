"""What an extracted score says of synthetic playing, given its beats."""

from dataclasses import replace

import numpy as np
import pytest

from corpus.errors import FormatError
from corpus.formats.musicxml import read_musicxml
from corpus.formats.musicxml_writer import write_musicxml
from corpus.music.metre import Beats, Metre
from corpus.music.performance import PlayedNotes
from corpus.notation.spelling import spell_notes
from corpus.notation.transcription import transcribe_notes

BEAT_SEC = 0.6
MAJOR, MINOR = (0, 2, 4, 5, 7, 9, 11), (0, 2, 3, 5, 7, 8, 11)


def build_notes(rows):
    """Rows are (beat, beats held, pitch)."""
    beat, held, pitch = np.array(sorted(rows, key=lambda row: (row[0], row[2]))).T
    return PlayedNotes.from_arrays(
        onset_sec=BEAT_SEC * beat,
        offset_sec=BEAT_SEC * (beat + held),
        note_id=[f"n{index}" for index in range(len(beat))],
        pitch=pitch,
        velocity=np.full(len(beat), 64),
    )


def transcribe_rows(rows):
    count = np.arange(int(max(row[0] for row in rows)) + 6)
    return transcribe_notes(build_notes(rows), Beats(BEAT_SEC * count, count % 4 == 0, Metre(4, 4)))


def build_cadences(*keys):
    """For each (tonic, scale, bars), chords on I, IV, V and I under broken chords in eighths."""
    rows, beat = [], 0
    for tonic, scale, bars in keys:
        for root in (0, 3, 4, 0) * (bars // 4):
            triad = [tonic + scale[(root + step) % 7] for step in (0, 2, 4, 2)]
            rows += [(beat, 3.9, pitch - 24) for pitch in triad[:3]]
            rows += [(beat + n / 2, 0.48, triad[n % 4]) for n in range(8)]
            beat += 4
    return rows


@pytest.mark.parametrize(
    ("keys", "signatures"),
    [
        ([(73, MAJOR, 8)], [-5]),  # D flat, not C sharp.
        ([(71, MAJOR, 8)], [5]),
        ([(75, MINOR, 8)], [-6]),
        ([(68, MINOR, 8)], [5]),
        ([(66, MAJOR, 8), (75, MINOR, 4), (66, MAJOR, 8)], [-6]),
        ([(66, MAJOR, 8), (66, MINOR, 4), (66, MAJOR, 8)], [6]),
    ],
)
def test_a_remote_key_takes_the_side_on_which_the_whole_piece_is_plainest(keys, signatures):
    _, local_keys = spell_notes(build_notes(build_cadences(*keys)))

    assert [local_keys.main[0], local_keys.signature[0], local_keys.signature[-1]] == 3 * signatures


def test_a_long_remote_passage_gets_its_own_signature_and_the_dominant_does_not():
    keys = (68, MAJOR, 16), (75, MAJOR, 16), (76, MAJOR, 16), (68, MAJOR, 16)

    score = read_musicxml(write_musicxml(transcribe_rows(build_cadences(*keys))[0]))

    assert score.measures.key_fifths.tolist() == [-4] * 32 + [4] * 16 + [-4] * 16


def test_a_trill_is_one_note_whose_other_strokes_are_ornaments():
    rows = [row for row in build_cadences((72, MAJOR, 8)) if not (8 <= row[0] < 10 and row[2] > 65)]
    rows += [(8 + n / 8, 0.11, (76, 74)[n % 2]) for n in range(16)]

    score, alignment = transcribe_rows(rows)

    notes = read_musicxml(write_musicxml(score)).notes
    trill = notes.take(notes.has_mark("trill-mark"))
    assert trill.pitch.tolist() == [74]
    assert trill.onset_tick[0] == 4 * trill.duration_ticks[0] == 8 * score.ticks_per_quarter
    ornaments = alignment.links.written_index[alignment.links.kind == "ornament"]
    assert score.notes.note_id[ornaments].tolist() == 15 * trill.note_id.tolist()


def test_alternating_sixteenths_are_written_out():
    notes = build_notes([(n / 4, 0.24, (72, 74)[n % 2]) for n in range(64)])
    fast = replace(notes, onset_sec=notes.onset_sec * 0.6, offset_sec=notes.offset_sec * 0.6)
    count = np.arange(18)

    score, _ = transcribe_notes(fast, Beats(0.6 * BEAT_SEC * count, count % 4 == 0, Metre(4, 4)))

    assert len(score.notes) == 64


def test_a_held_note_under_a_tune_takes_the_second_voice():
    rows = [(4 * bar, 3.9, pitch) for bar in range(8) for pitch in (36, 43, 67)]
    rows += [(beat, 0.97, (0, 72, 76, 74)[beat % 4]) for beat in range(32) if beat % 4]

    score, _ = transcribe_rows(rows)

    notes = score.notes
    assert set(notes.duration_ticks[notes.pitch == 67]) == {4 * score.ticks_per_quarter}
    assert set(notes.voice[notes.pitch > 67]) == {1}
    assert set(notes.voice[notes.pitch == 67]) == {2}


def test_a_staccato_chord_bears_one_sign():
    chords = (36, 48, 69, 72), (38, 50, 71, 74), (40, 52, 72, 76), (38, 50, 71, 74)

    score, _ = transcribe_rows([(n / 2, 0.1, pitch) for n in range(64) for pitch in chords[n % 4]])

    marked = score.notes.take(score.notes.has_mark("staccato"))
    assert len(marked) > 96
    assert len(set(zip(marked.onset_tick, marked.staff, strict=True))) == len(marked)


def test_a_crushed_neighbour_is_a_grace_note_and_no_cluster():
    score, _ = transcribe_rows([*build_cadences((72, MAJOR, 8)), (15.9, 0.08, 71)])

    assert score.notes.pitch[score.notes.is_grace].tolist() == [71]


@pytest.mark.parametrize(("count", "cause"), [(1, "at least two beats"), (9, "Give all the beats")])
def test_beats_that_leave_out_much_of_the_playing_are_refused(count, cause):
    beats = Beats(BEAT_SEC * np.arange(count), np.arange(count) % 4 == 0, Metre(4, 4))

    with pytest.raises(FormatError, match=cause):
        transcribe_notes(build_notes(build_cadences((72, MAJOR, 16))), beats)


def test_a_held_last_chord_adds_no_bars():
    score, _ = transcribe_rows([*build_cadences((72, MAJOR, 4)), (16, 14, 48), (16, 14, 72)])

    assert len(score.measures) == 5


@pytest.mark.parametrize("seed", range(4))
def test_no_key_is_written_twice_at_once(seed):
    rng = np.random.default_rng(seed)
    rows = zip(
        rng.uniform(0, 40, 300), rng.exponential(1, 300), rng.integers(55, 67, 300), strict=True
    )

    notes = transcribe_rows(list(rows))[0].notes

    for pitch in np.unique(notes.pitch):
        key = notes.take((notes.pitch == pitch) & ~notes.is_grace)
        assert (np.diff(key.onset_tick) >= key.duration_ticks[:-1]).all()
        assert key.duration_ticks.min() > 0
