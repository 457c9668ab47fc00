"""Solos as tables: ingest, and the targets that the views measure on them."""

import csv
import shutil

import numpy as np
import pytest

from corpus.music.annotations import ScoreLabels
from corpus.store import Store
from corpus.store.tables.labels import add_score_labels
from corpus.workflows.ingest.run import ingest

pytestmark = pytest.mark.slow

NOTES = """onset_sec,offset_sec,pitch,bar,beat,loudness_db,phrase,chord,metre,performer,title
0.55,0.80,Bb3,0,3,60,1,Eb7,3/4,Player A,Waltz
1.00,1.10,62,1,1,66.0206,,Ab-7,,,
1.20,1.30,63,1,1.33,60,,,,,
1.40,2.00,65,1,1.67,,,,,,
3.10,3.60,68,2,1,5,2,,,,
4.00,4.50,70,2,2,60,,,,,
"""
BEATS = "time_sec,bar,beat\n0.5,0,3\n1.0,1,1\n1.5,1,2\n2.0,1,3\n3.0,2,1\n4.0,2,2\n"


def fetch_rows(store, query):
    with store.read() as session:
        return session.fetch_rows(query)


def fetch_column(store, name, view="hazan_notes"):
    return [
        row[0] for row in fetch_rows(store, f"SELECT {name} FROM {view} ORDER BY onset_quarter")
    ]


@pytest.fixture
def store(tmp_path):
    """A store without a file, so that a test can tell whether anything was written."""
    return Store(tmp_path / "corpus.duckdb")


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "mine"
    directory.mkdir()
    (directory / "take.csv").write_text(NOTES)
    (directory / "take_beattrack.csv").write_text(BEATS)
    return directory


def test_measurements_become_a_score_a_performance_and_labels(store, directory):
    report = ingest(store, [directory])

    assert report.refusals == report.warnings == []
    assert fetch_rows(store, "SELECT work, performer, performance, medium FROM performances") == [
        ("Waltz", "Player A", "mine/take", "measurements")
    ]
    assert fetch_column(store, "(bar, pitch, metr_strength, match_kind, is_melody)", "notes")[
        :2
    ] == [
        (0, 58, 3, "match", True),
        (1, 62, 4, "match", True),
    ]
    assert fetch_column(store, "onset_quarter", "melody_notes") == pytest.approx(
        [0, 1, 4 / 3, 5 / 3, 4, 5]
    )
    assert fetch_rows(
        store,
        "SELECT kind, label, written_quarter, round(written_end_quarter, 2) FROM score_labels"
        " ORDER BY ALL",
    ) == [
        ("chord", "Ab-7", 1, 7),
        ("chord", "Eb7", 0, 1),
        ("phrase", "1", 0, 1.67),
        ("phrase", "2", 4, 5),
    ]
    assert fetch_rows(store, "SELECT label, value FROM time_labels ORDER BY time_sec LIMIT 2") == [
        ("beat", 0),
        ("downbeat", 1),
    ]


def test_the_views_give_the_inputs_and_the_targets(store, directory):
    ingest(store, [directory])

    expected = {
        "onset_deviation": [0.1, 0, 0.4 - 1 / 3, 0.8 - 2 / 3, 0.1, 0],
        "duration_ratio": [0.5, 0.6, 0.6, None, 0.5, None],
        "relative_energy": [-0.2, 0.6, -0.2, None, None, -0.2],
        "dur_ratio_prev": [None, 3, 1, 1 / 7, 7 / 3, 0.5],
        "interval_next": [4, 1, 2, 3, 2, None],
        "beat_division": [1, 3, 3, 3, 1, 1],
        "notes_to_phrase_end": [3, 2, 1, 0, 1, 0],
        "above_chord_root": [7, 6, 7, 9, 0, 2],
        "is_chord_tone::INTEGER": [1, 0, 1, 0, 1, 0],
        "tempo_qpm": [85.7] * 6,
    }
    for name, values in expected.items():
        assert fetch_column(store, name) == pytest.approx(values, abs=1e-5), name


def test_computed_harmony_does_not_displace_chord_symbols(store, directory):
    ingest(store, [directory])
    before = fetch_column(store, "(above_chord_root, quarters_into_chord)")
    harmony = ScoreLabels.from_arrays(kind=["harmony"], onset_tick=[4], end_tick=[9], label=["V7"])

    with store.write("Analyse") as revision:
        add_score_labels(revision, 1, harmony, origin="computed", source="test")

    assert fetch_column(store, "(above_chord_root, quarters_into_chord)") == before


def test_computed_phrases_do_not_change_the_inputs_of_a_solo(store, directory):
    ingest(store, [directory])
    phrase = ScoreLabels.from_arrays(kind=["phrase"], onset_tick=[4], end_tick=[9], label=["open"])
    with store.write("Drop the imported phrases") as revision:
        revision.close("stored_score_labels", kind="phrase")
    before = fetch_column(store, "notes_into_phrase")

    with store.write("Analyze") as revision:
        add_score_labels(revision, 1, phrase, origin="computed", source="test")

    assert fetch_column(store, "notes_into_phrase") == before


def test_without_beats_the_pulse_comes_from_the_notes(store, tmp_path):
    late = [0.045 if number == 10 else 0 for number in range(21)]
    lines = [f"{n / 2 + late[n]},0.25,60,{n // 4 + 1},{n % 4 + 1},0.5" for n in range(21)]
    path = tmp_path / "steady.csv"
    path.write_text("\n".join(["onset_sec,duration_sec,pitch,bar,beat,duration_quarter", *lines]))

    ingest(store, [path])

    deviations = fetch_column(store, "onset_deviation")
    assert (deviations[0], deviations[10]) == pytest.approx((0, 0.08))
    assert fetch_column(store, "duration_ratio")[10::10] == pytest.approx([1, 1])
    assert set(fetch_column(store, "relative_energy")) == {None}


def test_a_spreadsheets_version_gives_the_same_notes(store, directory):
    header, body = NOTES.split("\n", 1)
    text = f"My take\n\n{header.upper().replace('_', ' ')}\n{body}\n".replace(",", ";")
    (directory / "other.CSV").write_text(text.replace(".", ","), "utf-16", newline="\r\n")
    (directory / "take_beattrack.csv").unlink()

    assert ingest(store, [directory]).refusals == []

    assert fetch_rows(store, "SELECT count(DISTINCT recording_id), count(*) FROM performances") == [
        (1, 2)
    ]
    assert fetch_column(store, "onset_quarter")[::2] == fetch_column(store, "onset_quarter")[1::2]


def test_ingesting_again_changes_only_what_changed(store, directory):
    ingest(store, [directory])
    assert ingest(store, [directory / "take.csv"]).revisions == []

    (directory / "take.csv").write_text(NOTES.replace("4.00,4.50,70", "4.25,4.50,71"))
    (directory / "take_beattrack.csv").unlink()
    ingest(store, [directory])

    assert fetch_column(store, "(pitch, onset_deviation)")[5:] == [(71, 0.25)]
    assert fetch_rows(store, "SELECT count(*) FROM score_labels") == [(4,)]
    assert fetch_rows(store, "SELECT count(*) FROM time_labels") == [(6,)]


def test_a_namesake_from_another_directory_is_another_solo(store, directory, tmp_path):
    other = shutil.copytree(directory, tmp_path / "later")
    (other / "take.csv").write_text(NOTES.replace("Bb3", "C4"))

    for path in (directory, other):
        ingest(store, [path], dataset="mine")

    assert fetch_rows(store, "SELECT piece FROM performances ORDER BY 1") == [
        ("later/take",),
        ("take",),
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        (
            "take.csv",
            "1.20,1.30",
            "1.20,1.10",
            "take.csv:4: the note starts at 1.2 s and ends at 1.1",
        ),
        ("take.csv", "1,1.33", "1,2", "take.csv:5: this note must come after the one on line 4"),
        ("take.csv", "70,2,2", "70,2,4", "take.csv:7: beat 4 lies outside a bar of 3/4"),
        ("take.csv", "70,2,2", "440,2,2", "take.csv:7: pitch is 440"),
        ("take.csv", "70,2,2", "70,9999999,2", "take.csv:7: bar 9999999 is past the limit"),
        ("take.csv", "3/4", "04-Mar", "take.csv:2: metre is '04-Mar'"),
        ("take.csv", ",bar,", ",takt,", "no header row has a column bar"),
        ("take_beattrack.csv", "1.5,1,2", "soon,1,2", "take_beattrack.csv:4: time_sec is 'soon'"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(store, directory, name, old, new, words):
    (directory / name).write_text((directory / name).read_text().replace(old, new))

    report = ingest(store, [directory / "take.csv"])

    assert len(report.refusals) == 1 and words in report.refusals[0]
    assert not store.exists()


def test_weimars_targets_equal_those_worked_out_from_its_files(store, data):
    weimar = data / "weimar"
    files = sorted((weimar / "mcsv_melody").glob("*.csv"))
    files = [
        file for n, file in enumerate(files) if n % 15 == 0 or "ColemanHawkins_Body" in file.name
    ]

    assert ingest(store, files, dataset="weimar").refusals == []

    for file in files:
        notes, beats = (
            list(csv.DictReader(path.read_text().splitlines()))
            for path in (file, weimar / "mcsv_beat" / f"{file.stem}_beattrack.csv")
        )
        location = {(beat["bar"], beat["beat"]): row for row, beat in enumerate(beats)}
        due = np.array(
            [
                location[n["bar"], n["beat"]] + (int(n["tatum"]) - 1) / int(n["division"])
                for n in notes
            ]
        )
        times = np.array([(float(n["onset"]), float(n["duration"])) for n in notes]).cumsum(axis=1)
        start, end = np.interp(times, [float(b["onset"]) for b in beats], range(len(beats))).T
        view = f"(FROM hazan_notes WHERE piece = $${file.stem}$$)"
        ratios = np.array(fetch_column(store, "duration_ratio", view), dtype=float)[:-1]
        is_final = np.array([note["phrase_begin"] == "1" for note in notes[1:]])

        assert fetch_column(store, "onset_deviation", view) == pytest.approx(start - due, abs=1e-4)
        assert np.array_equal(np.isnan(ratios), is_final)
        expected = (end - start)[:-1] / np.diff(due)
        assert ratios[~is_final] == pytest.approx(expected[~is_final], abs=1e-4)
    assert ("Coleman Hawkins", "Body and Soul", "tenor saxophone") in fetch_rows(
        store, "SELECT performer, work, instrument FROM performances"
    )
