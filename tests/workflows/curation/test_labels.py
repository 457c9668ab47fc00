import pytest

from corpus.errors import CorpusError
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.store.tables.catalogue import find_performance
from corpus.store.tables.labels import add_score_labels, add_time_labels
from corpus.workflows.curation import labels

PIECE, MINUET = "petzold_minuet", "petzold_minuet_synthetic1"
IN_EFFECT = (
    "SELECT label, written_quarter, written_end_quarter, origin FROM score_labels"
    " WHERE is_effective AND kind = ? ORDER BY 2, 1"
)


@pytest.fixture
def labelled(small):
    with small.write("Import labels") as revision:
        rows = find_performance(revision, MINUET)
        quarter = revision.fetch_value(
            "SELECT ticks_per_quarter FROM scores WHERE piece = ?", [PIECE]
        )
        on_score = ScoreLabels.from_arrays(
            kind=["harmony", "harmony", "motif", "motif"],
            onset_tick=[0, 6 * quarter, 0, 0],
            end_tick=[6 * quarter, 9 * quarter, 2 * quarter, 5 * quarter],
            label=["I", "IV", "a", "b"],
        )
        beats = TimeLabels.from_arrays(
            kind=["beat"] * 2, time_sec=[1.00004, 1.5], label=["beat"] * 2
        )
        add_score_labels(revision, rows.score_id, on_score, origin="imported", source="a")
        add_time_labels(revision, rows.performance_id, beats, origin="imported", source="b")
    return small


@pytest.mark.slow
@pytest.mark.parametrize("at", [3, "3", "6/2", "2:0", "n10", "n10-2", 3.002])
def test_a_position_is_quarters_a_bar_or_a_note(labelled, query, at):
    labels.add_score_label(labelled, PIECE, "harmony", at, "I6")

    assert query(IN_EFFECT, "harmony")[1] == ("I6", 3, 6, "person")


def test_a_person_changes_moves_and_removes_imported_labels(labelled, query):
    labels.change_score_label(labelled, MINUET, "harmony", 0, "I6")
    labels.change_score_label(labelled, PIECE, "harmony", 6, to=5, end=9)
    assert query(IN_EFFECT, "harmony") == [("I6", 0, 5, "person"), ("IV", 5, 9, "person")]

    labels.remove_score_label(labelled, PIECE, "harmony", 0)
    assert query(IN_EFFECT, "harmony") == [("IV", 5, 9, "person")]


def test_labels_that_start_together_are_edited_one_at_a_time(labelled, query):
    with pytest.raises(CorpusError, match=r"Several labels start there \(a, b\)"):
        labels.remove_score_label(labelled, PIECE, "motif", 0)

    labels.remove_score_label(labelled, PIECE, "motif", 0, which="a")
    labels.add_score_label(labelled, PIECE, "motif", 0, "c", end=1)

    assert [row[:3] for row in query(IN_EFFECT, "motif")] == [("b", 0, 5), ("c", 0, 1)]


def test_beats_are_added_changed_moved_and_removed(labelled, query):
    beats = "SELECT time_sec, label FROM time_labels WHERE is_effective ORDER BY 1"

    labels.add_time_label(labelled, MINUET, "beat", 1.0, "Downbeat")
    labels.change_time_label(labelled, MINUET, "beat", 1.52, to_sec=1.6)
    assert query(beats) == [(1.00004, "downbeat"), (1.6, "beat")]

    labels.remove_time_label(labelled, MINUET, "beat", 1.0)
    assert query(beats) == [(1.6, "beat")]


def test_melody_and_spelling_hold_in_every_pass_and_performance(small, query):
    labels.set_melody(small, PIECE, "n1", False)
    labels.set_melody(small, PIECE, ["n4-2"])
    labels.set_spelling(small, PIECE, "n1", "c##")

    assert query(
        "SELECT spelling, is_melody, count(*) FROM notes WHERE piece = ? AND onset_tick = 0"
        " AND pitch IN (62, 74) AND match_kind <> 'ornament' GROUP BY ALL ORDER BY 1",
        PIECE,
    ) == [("C##5", False, 4), ("D4", True, 4)]


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        (labels.set_spelling, [PIECE, "n1", "E"], "doesn't spell n1"),
        (labels.set_spelling, [PIECE, "n1", "D4"], "doesn't spell n1"),
        (labels.add_score_label, [PIECE, "key", 0, "H"], "no key label"),
        (labels.add_score_label, [PIECE, "key", 500, "G"], "outside the score"),
        (labels.add_score_label, [PIECE, "key", float("nan"), "G"], "outside the score"),
        (labels.add_score_label, [PIECE, "key", "2:3", "G"], "no single bar 2"),
        (labels.add_score_label, [PIECE, "phrase", 0], "needs an end"),
        (labels.add_score_label, ["nope", "key", 0, "G"], "no piece 'nope'"),
        (labels.remove_score_label, [PIECE, "key", 0], "No key label"),
        (labels.add_time_label, [MINUET, "beat", float("inf")], "finite"),
    ],
)
def test_bad_edits_are_explained(small, edit, arguments, message):
    with pytest.raises(CorpusError, match=message):
        edit(small, *arguments)


def test_a_harmony_ends_at_a_corrected_one_and_runs_over_a_removed_one(labelled, query):
    labels.add_score_label(labelled, PIECE, "harmony", 2, "V7")
    assert [row[:3] for row in query(IN_EFFECT, "harmony")] == [
        ("I", 0, 2),
        ("V7", 2, 6),
        ("IV", 6, 9),
    ]

    labels.remove_score_label(labelled, PIECE, "harmony", 6)
    assert [row[:3] for row in query(IN_EFFECT, "harmony")] == [("I", 0, 2), ("V7", 2, 9)]

    labels.add_score_label(labelled, PIECE, "harmony", 4, "vi")
    labels.remove_score_label(labelled, PIECE, "harmony", 4)
    assert [row[:3] for row in query(IN_EFFECT, "harmony")] == [("I", 0, 2), ("V7", 2, 9)]


def test_a_harmony_with_an_end_displaces_those_that_start_inside_it(labelled, query):
    labels.add_score_label(labelled, PIECE, "harmony", 3, "V", end=7)

    rows = [row[:3] for row in query(IN_EFFECT, "harmony")]
    assert rows == [("I", 0, 3), ("V", 3, 7), ("IV", 7, 9)]
