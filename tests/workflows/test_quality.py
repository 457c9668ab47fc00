"""The stored quality of alignments, and the exclusion of unreliable ones."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import corpus
from corpus.demo.pieces import PIECES
from corpus.formats.match import read_match, write_match
from corpus.formats.scores import read_score
from corpus.music.alignment import DELETION, INSERTION, MATCH, Links
from corpus.store import Store

PIECE = PIECES[0].file_stem
RELIABLE, UNRELIABLE = (f"set/{PIECE}_synthetic{number}" for number in (1, 2))


def break_matches(links):
    """Split three of every four matches into a deletion and an insertion."""
    is_broken = (links.kind == MATCH) & (np.arange(len(links)) % 4 > 0)
    broken = links.take(is_broken)
    deletions = Links.from_arrays(
        kind=[DELETION] * len(broken),
        written_index=broken.written_index,
        pass_number=broken.pass_number,
    )
    insertions = Links.from_arrays(kind=[INSERTION] * len(broken), played_index=broken.played_index)
    return Links.concatenate([links.take(~is_broken), deletions, insertions])


@pytest.fixture(scope="module")
def template(demo_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("set")
    score_path = demo_directory / "scores" / f"{PIECE}.musicxml"
    shutil.copy(score_path, directory)
    for number in (1, 2, 3):
        shutil.copy(demo_directory / "match" / f"{PIECE}_synthetic{number}.match", directory)
    path = directory / f"{PIECE}_synthetic2.match"
    score = read_score(score_path.read_bytes(), score_path.name)
    file = read_match(path.read_bytes(), score)
    alignment = replace(file.alignment, links=break_matches(file.alignment.links))
    path.write_bytes(
        write_match(score, file.performance, alignment, {"scoreFileName": score_path.name})
    )
    db = corpus.open(tmp_path_factory.mktemp("store") / "corpus.duckdb", progress=False)
    db.ingest(directory, dataset="set")
    return db.path


@pytest.fixture
def db(template, tmp_path):
    return corpus.open(shutil.copy(template, tmp_path / "corpus.duckdb"), progress=False)


def get_quality(db, performance, as_of=None):
    query = "SELECT quality FROM performances WHERE performance = ?"
    return db.sql(query, [performance], as_of=as_of).quality.item()


def test_imported_alignments_have_a_quality(db):
    assert get_quality(db, RELIABLE) > 0.97
    assert get_quality(db, UNRELIABLE) == pytest.approx(0.25, abs=0.03)


def test_quality_follows_corrections_and_their_undo_in_any_order(db):
    query = "FROM notes WHERE performance = ? AND match_kind = 'match' ORDER BY played_index"
    note_ids = db.sql(query, [RELIABLE]).score_note_id
    original, revision = get_quality(db, RELIABLE), int(db.log().revision.max())

    db.unlink(RELIABLE, note_ids[10])
    after_one = get_quality(db, RELIABLE)
    db.unlink(RELIABLE, note_ids[30])
    assert get_quality(db, RELIABLE) < after_one < original
    assert get_quality(db, RELIABLE, as_of=revision) == original

    db.undo(revision + 1)
    assert get_quality(db, RELIABLE) == pytest.approx(after_one)
    db.undo(revision + 2)
    assert get_quality(db, RELIABLE) == original


def test_a_study_excludes_unreliable_alignments_unless_told_or_realigned(db, run_cli):
    def run_study(*options):
        result = run_cli(
            Store(db.path), "study", "tempo", "--on", "set", "--format", "json", *options
        )
        return {row["performance"] for row in json.loads(result.stdout)}, result.stderr

    performances, stderr = run_study()
    assert RELIABLE in performances
    assert UNRELIABLE not in performances
    assert "Left out 1 of 3" in stderr
    assert f"corpus align --performance {UNRELIABLE} --primary" in stderr
    assert UNRELIABLE in run_study("--include-unreliable")[0]

    run_cli(Store(db.path), "align", "--performance", UNRELIABLE, "--primary")
    assert UNRELIABLE in run_study()[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["rules", "trees", "kth", "multilevel"])
def test_learners_refuse_a_set_of_only_unreliable_alignments(db, kind):
    db.create_collection("worst", where="quality < 0.5")

    with pytest.raises(corpus.CorpusError, match="Left out 1 of 1"):
        db.learn(kind, "worst", "model")


@pytest.mark.slow
def test_evaluation_excludes_unreliable_alignments_and_the_model_is_not_stale(db):
    db.learn("kth", "set", "model")
    inclusive_db = corpus.open(db.path, progress=False, include_unreliable=True)

    assert not db.models().is_stale.item()
    assert UNRELIABLE not in set(db.evaluate("model", "set", by="performance").performance)
    assert UNRELIABLE in set(inclusive_db.evaluate("model", "set", by="performance").performance)
