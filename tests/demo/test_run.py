import json
import shlex
import shutil

import numpy as np
import pytest

from corpus.demo.notation import build_score
from corpus.demo.pieces import FUR_ELISE, PIECES
from corpus.demo.run import run_demo, write_demo_files
from corpus.errors import CorpusError
from corpus.formats.musicxml import read_musicxml
from corpus.music.repeats import compute_full_path
from corpus.store import Store
from corpus.workflows.ingest.run import ingest
from corpus.workflows.rules import load_rules, write_rules

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    return directory, run_demo(Store(directory / "corpus.duckdb"), keep=directory / "files")


@pytest.fixture
def demo_store(first_run, tmp_path):
    return Store(shutil.copy(first_run[0] / "corpus.duckdb", tmp_path / "demo.duckdb"))


def fetch_rows(store, query):
    with store.read() as session:
        return session.fetch_rows(query)


def get_last_revision(store):
    with store.read() as session:
        return session.get_last_revision()


@pytest.mark.parametrize("piece", PIECES, ids=lambda piece: piece.file_stem)
def test_a_score_file_holds_its_piece(first_run, piece):
    written = build_score(piece)

    read = read_musicxml((first_run[0] / f"files/scores/{piece.file_stem}.musicxml").read_bytes())

    assert 16 <= len(read.measures) <= 32
    for name, column in written.measures.get_arrays().items():
        assert getattr(read.measures, name).tolist() == column.tolist(), name
    order = np.argsort([int(note_id[1:]) for note_id in read.notes.note_id])
    for name, column in written.notes.get_arrays().items():
        assert getattr(read.notes, name)[order].tolist() == column.tolist(), name


def test_fur_elise_repeats_its_pickup_and_takes_the_second_ending():
    path = compute_full_path(build_score(FUR_ELISE).measures)

    assert path.tolist() == [*range(9), *range(8), *range(9, 24)]


def test_every_performance_is_aligned_and_labelled_synthetic(demo_store):
    actual = fetch_rows(
        demo_store,
        "SELECT dataset, performer, is_synthetic, count(DISTINCT work), count(alignment_id)"
        " FROM performances GROUP BY ALL ORDER BY performer",
    )

    assert actual == [("demo", f"Synthetic pianist {n}", True, 5, 5) for n in (1, 2, 3, 4)]


def test_performances_have_slips_trills_and_a_melody_lead(demo_store):
    kinds = dict(fetch_rows(demo_store, "SELECT match_kind, count(*) FROM notes GROUP BY ALL"))
    ((lead_sec,),) = fetch_rows(
        demo_store,
        """SELECT median(lead) FROM (
            SELECT avg(onset_sec) FILTER (NOT is_melody) - avg(onset_sec) FILTER (is_melody) AS lead
            FROM notes WHERE match_kind = 'match' AND NOT is_grace
                AND performer = 'Synthetic pianist 2'
            GROUP BY performance, onset_quarter)""",
    )

    assert set(kinds) == {"match", "deletion", "insertion", "ornament"}
    assert kinds["deletion"] + kinds["insertion"] < 0.02 * kinds["match"]
    assert lead_sec == pytest.approx(0.032, abs=0.003)


def test_the_planted_patterns_are_recovered(first_run):
    learned = first_run[1].learned
    held_out = {row["target_class"]: row for row in learned.held_out_rows}

    for name in ("lengthen", "shorten", "staccato", "legato"):
        assert held_out[name]["precision"] > 0.7, name
        assert held_out[name]["coverage"] > 0.2, name
    for name in ("louder", "softer"):
        first_rule = learned.model.rule_model.rules[f"{name}-1"]
        assert {each.attribute for each in first_rule.conditions} == {"dir_prev", "int_prev"}


def test_a_second_run_changes_nothing(first_run, demo_store):
    before = get_last_revision(demo_store)

    again = run_demo(demo_store, keep=first_run[0] / "files")

    assert get_last_revision(demo_store) == before
    assert again.learned.rows == first_run[1].learned.rows


def test_a_users_model_of_the_same_name_is_kept(demo_store):
    user_model = write_rules(demo_store, "demo-rules", ["dur_next = longer => lengthen"])

    assert run_demo(demo_store).model_name == "demo-rules-2"
    assert load_rules(demo_store, "demo-rules").rule_model.rules == user_model.rules


def test_a_users_dataset_of_the_same_name_is_left_alone(first_run, store, tmp_path):
    user_file = shutil.copy(
        first_run[0] / "files/scores/mozart_k545.musicxml", tmp_path / "own.musicxml"
    )
    ingest(store, [user_file], dataset="demo")

    with pytest.raises(CorpusError, match="already has a set named 'demo'"):
        run_demo(store)

    assert get_last_revision(store) == 1


def test_a_users_file_is_not_overwritten(tmp_path):
    user_file = tmp_path / "scores" / "mozart_k545.musicxml"
    user_file.parent.mkdir()
    user_file.write_text("my edition")

    with pytest.raises(CorpusError, match="is not the demo's file"):
        write_demo_files(tmp_path)

    assert user_file.read_text() == "my edition"
    assert list(tmp_path.rglob("*.*")) == [user_file]


def test_the_command_prints_json_and_hints_that_work(store, run_cli):
    done = run_cli(store, "demo", "--format", "json")

    by_class = {row["target_class"]: row for row in json.loads(done.stdout)}
    assert len(by_class) == 6
    assert by_class["staccato"]["tp"] > 0
    assert "staccato" in by_class["staccato"]["sentences"]
    assert "synthetic" in done.stderr
    for hint in done.stderr.split("Try next:\n")[1].splitlines()[:2]:
        assert run_cli(store, *shlex.split(hint)[3:]).stdout
