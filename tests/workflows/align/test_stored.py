"""Aligning in the store and from the command line, on the demo's files."""

import json
import shutil

import pytest

from corpus.demo.pieces import PIECES
from corpus.demo.run import write_demo_files
from corpus.errors import CorpusError
from corpus.store import Store
from corpus.workflows.align import review, stored
from corpus.workflows.align.files import align_files
from corpus.workflows.align.review import compare_alignments
from corpus.workflows.align.stored import ImportedPolicy, realign_passage
from corpus.workflows.curation import matches
from corpus.workflows.ingest.run import ingest

FIRST, SECOND, THIRD = (piece.file_stem for piece in PIECES[:3])
IMPORTED, LOOSE = f"{FIRST}_synthetic1", "take"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    write_demo_files(directory)
    return directory


@pytest.fixture(scope="module")
def template(files, tmp_path_factory):
    """Two scores, an imported alignment, and a MIDI file whose name says nothing."""
    directory = tmp_path_factory.mktemp("set")
    for name in (
        f"scores/{FIRST}.musicxml",
        f"scores/{SECOND}.musicxml",
        f"match/{IMPORTED}.match",
    ):
        shutil.copy(files / name, directory)
    shutil.copy(files / f"midi/{SECOND}_synthetic2.mid", directory / "take.mid")
    store = Store(tmp_path_factory.mktemp("store") / "corpus.duckdb")
    ingest(store, [directory], dataset="set")
    return store.path


@pytest.fixture
def filled_store(template, tmp_path):
    return Store(shutil.copy(template, tmp_path / "corpus.duckdb"))


def fetch_rows(store, query):
    with store.read() as session:
        return session.fetch_rows(query)


def fetch_pairs(store, name, condition="true"):
    return fetch_rows(
        store,
        "SELECT score_note_id, played_index, match_kind FROM notes"
        f" WHERE performance = 'set/{name}' AND {condition} ORDER BY ALL",
    )


def list_alignment_states(store, name):
    return [
        (row["name"], row["is_primary"]) for row in review.list_alignments(store, name).to_pylist()
    ]


def unlink_one(store, name):
    note, *_ = fetch_pairs(store, name, "match_kind = 'match' AND played_index = 20")[0]
    matches.unlink_notes(store, name, [note])
    return fetch_pairs(store, name, "is_corrected")


@pytest.mark.slow
def test_finds_the_piece_by_content_and_leaves_imports_alone(filled_store):
    imported = fetch_pairs(filled_store, IMPORTED)

    report = stored.align_set(filled_store, "set")

    assert [row["performance"] for row in report.rows] == ["set/take"]
    assert (report.skipped_imported_count, report.refusals, len(report.revisions)) == (1, [], 1)
    query = "SELECT piece, quality > 0.95 FROM performances WHERE alignment_origin = 'computed'"
    assert fetch_rows(filled_store, query) == [(SECOND, True)]
    assert fetch_pairs(filled_store, IMPORTED) == imported
    assert stored.align_set(filled_store, "set").revisions == []


@pytest.mark.slow
def test_a_performance_of_no_stored_piece_is_refused_and_the_rest_stored(filled_store, files):
    ingest(filled_store, [files / f"midi/{THIRD}_synthetic1.mid"], dataset="set")

    report = stored.align_new_performances(filled_store, ["set"])

    (refusal,) = report.refusals
    assert THIRD in refusal
    assert "fits no score" in refusal
    assert fetch_rows(
        filled_store, "SELECT performance, piece FROM performances WHERE alignment_id IS NULL"
    ) == [(f"set/{THIRD}_synthetic1", None)]


def test_a_dataset_without_scores_says_what_to_add(store, files):
    ingest(store, [files / f"midi/{IMPORTED}.mid"], dataset="bare")

    (refusal,) = stored.align_set(store, "bare").refusals

    assert "Ingest one with dataset='bare'" in refusal


@pytest.mark.slow
def test_an_import_gets_a_second_alignment_only_when_asked(filled_store):
    corrected = unlink_one(filled_store, IMPORTED)

    stored.align_set(filled_store, "set", ImportedPolicy.BESIDE)
    assert list_alignment_states(filled_store, IMPORTED) == [
        ("imported", True),
        ("computed", False),
    ]
    stored.align_set(filled_store, "set")
    assert list_alignment_states(filled_store, IMPORTED) == [
        ("imported", True),
        ("computed", False),
    ]
    stored.align_set(filled_store, "set", ImportedPolicy.PRIMARY)
    assert list_alignment_states(filled_store, IMPORTED) == [
        ("computed", True),
        ("imported", False),
    ]
    assert fetch_pairs(filled_store, IMPORTED, "is_corrected") == corrected != []
    review.set_primary_alignment(filled_store, IMPORTED, "imported")
    assert list_alignment_states(filled_store, IMPORTED) == [
        ("imported", True),
        ("computed", False),
    ]


@pytest.mark.parametrize(
    "realign",
    [
        lambda store: stored.align_set(store, "set"),
        lambda store: stored.realign_performance(store, LOOSE),
        lambda store: realign_passage(store, LOOSE, 0, 30),
    ],
)
@pytest.mark.slow
def test_aligning_again_keeps_corrections(filled_store, realign):
    stored.align_set(filled_store, "set")
    corrected = unlink_one(filled_store, LOOSE)
    before = fetch_pairs(filled_store, LOOSE)

    realign(filled_store)

    assert fetch_pairs(filled_store, LOOSE, "is_corrected") == corrected != []
    assert fetch_pairs(filled_store, LOOSE) == before
    assert (
        20
        not in review.list_low_confidence_matches(filled_store, LOOSE, 10_000)[
            "played_index"
        ].to_pylist()
    )


@pytest.mark.slow
def test_a_correction_made_during_aligning_stands(filled_store):
    stored.align_set(filled_store, "set")
    corrections = []

    report = stored.align_set(
        filled_store, "set", progress=lambda *_: corrections.extend(unlink_one(filled_store, LOOSE))
    )

    assert "changed while being aligned" in report.refusals[0]
    assert fetch_pairs(filled_store, LOOSE, "is_corrected") == corrections != []


def test_a_passage_is_the_only_part_that_changes(filled_store):
    realign_passage(filled_store, IMPORTED, 5, 10)

    ((first, last),) = fetch_rows(
        filled_store, "SELECT min(onset_sec), max(onset_sec) FROM notes WHERE confidence > 0"
    )
    assert 5 <= first < 6
    assert 9 < last <= 10
    assert list_alignment_states(filled_store, IMPORTED) == [("imported", True)]
    with pytest.raises(CorpusError, match="has no note from 900 s"):
        realign_passage(filled_store, IMPORTED, 900, 901)
    with pytest.raises(CorpusError, match="not aligned yet"):
        realign_passage(filled_store, LOOSE, 5, 10)


def test_comparison_lists_what_differs(filled_store, files):
    ((note, _, _),) = fetch_pairs(filled_store, IMPORTED, "played_index = 20")
    unlink_one(filled_store, IMPORTED)

    result = compare_alignments(
        filled_store, files / f"match/{IMPORTED}.match", "primary", IMPORTED
    )

    assert (result.only_first, result.only_second) == (1, 0)
    assert result.f1 == 2 * result.shared / (2 * result.shared + 1)
    assert [(row["first"], row["second"]) for row in result.disagreements.to_pylist()] == [
        (note, "insertion")
    ]
    with pytest.raises(CorpusError, match="of one performance"):
        compare_alignments(
            filled_store, files / f"match/{SECOND}_synthetic1.match", "primary", IMPORTED
        )


def test_an_input_is_never_overwritten(files):
    reference, midi = files / f"match/{IMPORTED}.match", files / f"midi/{IMPORTED}.mid"

    with pytest.raises(CorpusError, match="one of the inputs"):
        align_files(reference, [midi], reference)
    with pytest.raises(CorpusError, match="Give it the suffix"):
        align_files(reference, [midi], midi)


def test_the_command_aligns_a_directory_and_reports_files_that_do_not_fit(
    store, files, run_cli, tmp_path
):
    takes = tmp_path / "takes"
    takes.mkdir()
    shutil.copy(files / f"midi/{IMPORTED}.mid", takes / "good.MID")
    shutil.copy(files / f"midi/{SECOND}_synthetic1.mid", takes / "other.mid")
    (takes / "broken.mid").write_text("no MIDI")

    result = run_cli(
        store, "align", files / f"scores/{FIRST}.musicxml", takes, "-o", "out", status=1
    )

    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.match"]
    assert "other.mid: only" in result.stderr
    assert "broken.mid" in result.stderr
    assert not store.exists()
    sides = files / f"match/{IMPORTED}.match", "out/good.match"
    result = run_cli(store, "alignments", "compare", *sides, "--format", "json")
    assert json.loads(result.stdout)[0]["f1"] > 0.99


@pytest.mark.slow
def test_the_commands_on_a_store(filled_store, run_cli):
    assert "Left 1 imported" in run_cli(filled_store, "align", "--on", "set").stderr
    assert "Give SCORE MIDI" in run_cli(filled_store, "align", status=1).stderr

    result = run_cli(filled_store, "alignments", "doubts", "set", "--limit", 5, "--format", "json")

    confidences = [row["confidence"] for row in json.loads(result.stdout)]
    assert confidences == [
        row[0]
        for row in fetch_rows(filled_store, "SELECT confidence FROM notes ORDER BY 1 LIMIT 5")
    ]
