import numpy as np
import pytest

from corpus.music.alignment import Alignment, Links
from corpus.music.metre import Metre
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Measures, Score, WrittenNotes
from corpus.store.tables.alignments import add_alignment
from corpus.store.tables.notes import add_recording, add_score

TICKS = 4
SPELLINGS = {60: ("C", 0), 62: ("D", 0), 64: ("E", 0), 66: ("F", 1), 67: ("G", 0), 69: ("A", 0)}


@pytest.fixture
def play(store):
    """Store a one-bar melody and its performance; an onset of None is an omitted note."""

    def run(ticks, onsets_sec, columns, *, pitches=None, held_sec=0.1, velocities=64, **measure):
        count = len(ticks)
        pitches = np.array(pitches or [60] * count)
        notes = WrittenNotes.from_arrays(
            note_id=[f"n{index}" for index in range(count)],
            measure_index=[0] * count,
            onset_tick=np.cumsum(ticks) - ticks,
            duration_ticks=ticks,
            pitch=pitches,
            step=[SPELLINGS[pitch][0] for pitch in pitches],
            alter=[SPELLINGS[pitch][1] for pitch in pitches],
            octave=[4] * count,
            voice=[1] * count,
        )
        settings = {name: [value] for name, value in measure.items()}
        measures = Measures.from_arrays(
            bar=[1], onset_tick=[0], duration_ticks=[sum(ticks)], **settings
        )
        score = Score(TICKS, measures, notes)
        onsets = np.array(onsets_sec, dtype=float)
        is_played = ~np.isnan(onsets)
        played = PlayedNotes.from_arrays(
            note_id=notes.note_id,
            onset_sec=onsets,
            offset_sec=onsets + held_sec,
            pitch=pitches,
            velocity=np.broadcast_to(velocities, count),
        ).take(is_played)
        links = Links.from_arrays(
            kind=np.where(is_played, "match", "deletion"),
            written_index=np.arange(count),
            pass_number=[1] * count,
            played_index=np.where(is_played, np.cumsum(is_played) - 1, -1),
        )
        with store.write("Play") as revision:
            ids = {
                "recording_id": add_recording(revision, Performance(played)),
                "performance_id": 1,
            }
            score_id = add_score(revision, 1, score, "musicxml")
            names = {"piece_id": 1, "dataset": "d"}
            revision.add("stored_pieces", piece="p", work="w", score_id=score_id, **names)
            about = {"performance": "d/p", "instrument": "piano", "is_synthetic": True}
            revision.add("stored_performances", **names, **ids, **about)
            alignment = Alignment(np.array([0]), links)
            add_alignment(
                revision, alignment, score, played, score_id=score_id, origin="imported", **ids
            )
        with store.read() as session:
            rows = session.fetch_rows(f"SELECT {columns} FROM melody_notes ORDER BY melody_index")
        return rows if "," in columns else [value for (value,) in rows]

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("beats", "beat_type", "sixteenths"),
    [
        (4, 4, "4010201030102010"),
        (3, 4, "412131213121"),
        (6, 8, "412121312121"),
        (2, 4, "41213121"),
        (2, 2, "4010201030102010"),
        (9, 8, "412121312121312121"),
    ],
)
def test_metrical_strength_counts_four_levels(play, beats, beat_type, sixteenths):
    count = len(sixteenths)

    values = play([1] * count, range(count), "metr_strength", beats=beats, beat_type=beat_type)

    assert "".join(map(str, values)) == sixteenths


def test_sql_and_python_count_the_same_beats(store):
    store.create()
    with store.read() as session:
        rows = session.fetch_rows("SELECT count_beats(n) FROM range(1, 13) AS numerators(n)")

    expected = [1, 2, 3, 4, 5, 2, 7, 8, 3, 10, 11, 4]
    assert [count for (count,) in rows] == expected
    assert [Metre(numerator, 8).beats_per_bar for numerator in range(1, 13)] == expected


def test_a_pickup_is_the_end_of_a_bar(play):
    assert play([2, 2], [0, 1], "metr_strength", start_in_bar_ticks=12) == [2, 1]


def test_scale_degree_follows_key_and_mode(play):
    columns = "scale_degree, is_chromatic"

    rows = play([4] * 3, [0, 1, 2], columns, pitches=[69, 60, 66], key_mode="minor")

    assert rows == [(1, False), (3, False), (6, True)]


def test_timing_classes(play):
    rows = play([4] * 7, [0, 1, 2, 4, 5.5, 6, 6.75], "lengthen, shorten")

    assert rows == [
        (None, None),  # No predecessor.
        (None, None),  # Unchanged.
        (True, False),
        (False, None),  # Faster than its predecessor, but not than the current tempo.
        (False, True),
        (None, False),
        (None, None),  # No successor.
    ]


def test_dynamics_classes(play):
    rows = play([4] * 5, range(5), "louder, softer", velocities=[60, 90, 80, 30, 40])

    assert rows == [(None, None), (True, False), (False, None), (False, True), (None, False)]


def test_articulation_follows_widmers_thresholds(play):
    held_sec = np.array([0.79, 0.8, 1.0, 1.01, 1.0]) * 0.3

    values = play([4] * 5, np.arange(5) * 0.3, "articulation", held_sec=held_sec)

    assert values == ["staccato", "portato", "portato", "legato", None]


@pytest.mark.parametrize("third_onset_sec", [1.0, 0.9])
def test_an_ioi_that_is_not_positive_gives_no_class(play, third_onset_sec):
    rows = play([4] * 4, [0, 1, third_onset_sec, 3], "beat_period_sec, lengthen, shorten, staccato")

    assert rows[1] == (None, None, None, None)
    assert rows[2][1:3] == (None, None)


def test_an_omitted_note_is_still_a_neighbour(play):
    columns = "int_next, abstract_duration_context, beat_period_sec, prev_velocity"

    rows = play([2, 2, 4, 4], [0, 1, None, 4], columns, pitches=[60, 62, 67, 60])

    assert rows == [(2, None, 2.0, None), (5, "equal-longer", None, 64), (None, None, None, None)]
