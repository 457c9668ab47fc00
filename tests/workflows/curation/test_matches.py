import json
from dataclasses import replace

import numpy as np
import pytest

from corpus.demo.notation import build_score
from corpus.demo.pieces import MINUET as MINUET_PIECE
from corpus.errors import ConflictError, CorpusError, NotFoundError, StoreError
from corpus.music.alignment import Links
from corpus.music.versioning.relink import relink
from corpus.workflows.curation import history, labels, matches
from corpus.workflows.ingest.run import ingest

MINUET = "petzold_minuet_synthetic1"


@pytest.fixture
def touched(query):
    """The rows that differ from the ingested ones."""
    sql = (
        "SELECT score_note_id, played_index, match_kind, is_corrected FROM notes"
        f" WHERE performance = 'demo/{MINUET}'"
    )
    return lambda: set(query(sql)) - set(query(sql, as_of=1))


@pytest.mark.slow
def test_linking_two_matched_notes_accounts_for_both_former_partners(small, touched, query):
    saved = matches.link_notes(small, MINUET, "n1-1", "n9")

    assert saved.revision == 2
    assert touched() == {
        ("n1-1", 9, "match", True),
        ("n10-1", None, "deletion", False),
        (None, 0, "insertion", False),
    }
    assert query("SELECT onset_sec FROM notes WHERE is_corrected") == query(
        "SELECT onset_sec FROM played_notes WHERE performance = ? AND played_index = 9",
        f"demo/{MINUET}",
    )


@pytest.mark.slow
@pytest.mark.parametrize("played", ["n9", 9, "9", "#9", 2.476, "2.45s", "2,476"])
def test_a_played_note_is_named_by_id_index_or_time(small, touched, played):
    matches.link_notes(small, MINUET, "n1", played)

    assert ("n1-1", 9, "match", True) in touched()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "arguments", "expected"),
    [
        (
            matches.unlink_notes,
            ["n1"],
            {("n1-1", None, "deletion", True), (None, 0, "insertion", True)},
        ),
        (
            matches.unlink_notes,
            [(), 0],
            {("n1-1", None, "deletion", True), (None, 0, "insertion", True)},
        ),
        (
            matches.mark_omission,
            ["n1"],
            {("n1-1", None, "deletion", True), (None, 0, "insertion", False)},
        ),
        (
            matches.mark_insertion,
            [0],
            {("n1-1", None, "deletion", False), (None, 0, "insertion", True)},
        ),
        (
            matches.mark_ornament,
            ["n5", [0]],
            {("n1-1", None, "deletion", False), ("n5-1", 0, "ornament", True)},
        ),
        (
            matches.confirm_matches,
            [["n1", "n2"]],
            {("n1-1", 0, "match", True), ("n2-1", 1, "match", True)},
        ),
    ],
)
def test_each_mark(small, touched, edit, arguments, expected):
    edit(small, MINUET, *arguments)

    assert touched() == expected


def test_repeating_an_edit_makes_no_revision(small):
    matches.confirm_matches(small, MINUET, "n1-2")

    again = matches.confirm_matches(small, MINUET, "n1-2")

    assert (again.revision, again.is_changed) == (2, False)


@pytest.mark.parametrize(
    ("score_note", "played", "message"),
    [
        ("nope", 0, "no score note 'nope'"),
        ("n1-3", 0, "passes through its bar 2 time"),
        ("n1", 10**6, "indexes run to"),
        ("n1", "500s", "No note was struck"),
        ("n5", 1.02, "Several notes were struck"),
    ],
)
def test_wrong_names_are_explained(small, score_note, played, message):
    with pytest.raises(NotFoundError, match=message):
        matches.link_notes(small, MINUET, score_note, played)


def test_an_edit_needs_a_store_and_an_alignment(store, files):
    with pytest.raises(StoreError, match="no store"):
        matches.unlink_notes(store, MINUET, "n1")
    assert not store.exists()

    ingest(store, [files / "midi"])

    with pytest.raises(CorpusError, match="not aligned yet"):
        matches.unlink_notes(store, MINUET, "n1")


def test_an_edit_on_a_stale_view_is_refused(small):
    matches.unlink_notes(small, "petzold_minuet_synthetic2", "n1")
    saved = matches.unlink_notes(
        small, MINUET, "n1", seen_revision=1
    )  # Another performance is no obstacle.

    with pytest.raises(ConflictError, match=r"changed since revision 1.*revision 3 \(Unlink n1-1"):
        matches.unlink_notes(small, MINUET, "n2", seen_revision=1)
    labels.set_melody(small, "petzold_minuet", "n2", seen_revision=1)
    with pytest.raises(ConflictError, match="revision 4"):
        history.undo_revision(small, performance=MINUET, seen_revision=saved.revision)
    assert history.get_last_revision(small) == 4


def test_a_unison_follows_its_twin():
    notes = build_score(MINUET_PIECE).notes
    notes = replace(notes, pitch=np.where(np.arange(len(notes)) == 1, notes.pitch[0], notes.pitch))
    links = Links.from_arrays(
        kind=["match", "deletion"],
        written_index=[0, 1],
        pass_number=[1, 1],
        played_index=[0, -1],
        is_unison=[False, True],
    )

    def list_unisons(**decided):
        after = relink(links, Links.from_arrays(pass_number=[1], **decided), notes)
        return after.written_index[after.is_unison].tolist()

    assert list_unisons(kind=["match"], written_index=[1], played_index=[0]) == [0]
    assert list_unisons(kind=["deletion"], written_index=[0]) == []
    assert list_unisons(kind=["deletion"], written_index=[1]) == [1]


def test_the_commands(small, run_cli, touched):
    run_cli(small, "match", "unlink", f"demo/{MINUET}", "n1-1")
    assert len(touched()) == 2

    run_cli(small, "undo")

    log = json.loads(run_cli(small, "log", "--format", "json").stdout)
    assert [(row["revision"], row["undoes"]) for row in log] == [(3, 2), (2, None), (1, None)]
    assert touched() == set()
