import csv
import json

import pytest

from corpus.workflows.curation import history, labels, matches, metadata
from corpus.workflows.curation.corrections import apply_corrections, export_corrections
from corpus.workflows.ingest.run import ingest

PIECE, MINUET = "petzold_minuet", "petzold_minuet_synthetic1"


@pytest.fixture
def exported(small, tmp_path):
    matches.link_notes(small, MINUET, "n1", 9)
    matches.unlink_notes(small, MINUET, "n5-2")
    matches.mark_ornament(small, MINUET, "n6", 6)
    labels.add_score_label(small, PIECE, "key", "1/3", "G")
    labels.set_melody(small, PIECE, "n2")
    labels.set_spelling(small, PIECE, "n1", "Ebb")
    labels.add_time_label(small, MINUET, "beat", 1.25, "downbeat")
    metadata.set_metadata(small, "piece", PIECE, {"title": '=Menuet, "in G"', "composer": None})
    assert export_corrections(small, tmp_path / "corrections.csv") == 10
    return tmp_path / "corrections.csv"


@pytest.fixture
def colleague(store, files):
    ingest(store, [files])
    return store


@pytest.mark.slow
def test_a_colleague_gets_the_same_corrections_in_one_revision(small, exported, colleague):
    report = apply_corrections(colleague, exported)

    assert (report.result.revision, report.skipped) == (2, [])
    assert history.diff_revisions(colleague, 1).equals(history.diff_revisions(small, 1))
    again = apply_corrections(colleague, exported)
    assert {outcome.status for outcome in again.outcomes} == {"already there"}
    assert not again.result.is_changed


@pytest.mark.slow
def test_conflicts_are_shown_and_own_corrections_stand(exported, colleague, run_cli, query):
    matches.confirm_matches(colleague, MINUET, "n1")
    labels.set_melody(colleague, PIECE, "n2", False)
    partner = "SELECT played_index FROM notes WHERE score_note_id = 'n1-1' AND is_corrected"

    done = run_cli(colleague, "corrections", "apply", exported, "--format", "json", status=1)

    assert [(row["status"], row["detail"]) for row in json.loads(done.stdout)] == [
        ("conflict", "This store had: match n1-1 with n0 (pitch 74 at 1.000s)"),
        ("conflict", "This store had: false"),
    ]
    assert query(partner, store=colleague) == [(0,)]
    apply_corrections(colleague, exported, overwrite=True, dry_run=True)
    assert query(partner, store=colleague) == [(0,)]
    apply_corrections(colleague, exported, overwrite=True)
    assert query(partner, store=colleague) == [(9,)]


@pytest.mark.slow
def test_a_file_without_contexts_is_placed_by_id_bar_and_pitch(exported, colleague):
    rows = list(csv.reader(exported.read_text().replace("n5-2", "n6-2").splitlines()))
    assert rows[0][-1] == "context"
    with exported.open("w", newline="") as file:
        csv.writer(file).writerows(row[:-1] for row in rows)

    (outcome,) = apply_corrections(colleague, exported).skipped

    assert (outcome.status, outcome.detail) == (
        "does not fit",
        "In this score, n6-2 is another note: pitch 69 in bar 1.",
    )


@pytest.mark.slow
def test_the_dataset_may_have_another_name(exported, store, files):
    ingest(store, [files], dataset="mine")

    assert len(apply_corrections(store, exported).skipped) == 10
    assert apply_corrections(store, exported, dataset="mine").skipped == []
