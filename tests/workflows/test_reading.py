"""Reading changes nothing, and no result depends on whether analyses are stored."""

import shutil
from dataclasses import replace
from unittest.mock import patch

import pytest
from pandas.testing import assert_frame_equal

import corpus
from corpus.demo.pieces import MINUET
from corpus.demo.run import write_demo_files
from corpus.store import Store
from corpus.workflows.analyze import with_score_analyses
from corpus.workflows.browse.rules import apply_rules

# The right hand rests for four bars, so the analysis moves the melody to the left hand.
DUET = replace(
    MINUET,
    file_stem="duet",
    right_hand="""
        !mf D5:4 (G4:8 A4 B4 C5 | D5:4) G4' G4' | E5 (C5:8 D5 E5 F#5 | G5:4) G4' G4' |
        r:2. | r | r | r | C5:4 (D5:8 C5 B4 A4 | B4:4) (C5:8 B4 A4 G4 | A4:4) B4 F#4 | G4:2. |
    """,
    left_hand="""
        G3:2 A3:4 | B3:2. | C4 | B3 | D4:4 (G3:8 A3 B3 C4 | D4:4) G3' G3' |
        E4 (C4:8 D4 E4 F#4 | G4:4) G3' G3' | A3:2. | G3 | C4:4 D4 D3 | G3:2. |
    """,
)
FULL_RULE = "quarters_to_phrase_end <= 1 -> lengthen"
READS = {
    "study staccato": lambda db: db.study("staccato", "demo"),
    "study melody-lead": lambda db: db.study("melody-lead", "demo"),
    "study boundaries": lambda db: db.study("boundaries", "demo"),
    "study tempo": lambda db: db.study("tempo", "demo"),
    "study average": lambda db: db.study("average", "demo"),
    "evaluate full rules": lambda db: db.evaluate("full", "demo"),
    "evaluate paper rules": lambda db: db.evaluate("paper", "demo"),
    "evaluate kth": lambda db: db.evaluate("kth-default", "demo"),
    "covered notes": lambda db: db.covered_notes("full", "demo"),
    "try rules": lambda db: db.try_rules(FULL_RULE, "demo"),
    "render kth": lambda db: db.render("kth-default", "demo/duet"),
    "render rules": lambda db: db.render("full", "demo/duet", examples="demo"),
}
MELODY_COUNT = "SELECT count(*) FROM written_notes WHERE is_melody"


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Return two stores that differ only in that the second has its analyses stored."""
    directory = tmp_path_factory.mktemp("reading")
    with patch("corpus.demo.run.PIECES", [MINUET, DUET]):
        write_demo_files(directory / "demo")
    db = corpus.open(directory / "bare.duckdb", progress=False)
    db.ingest(directory / "demo")
    db.write_rules("full", FULL_RULE)
    db.write_rules("paper", "dur_next = longer -> lengthen")
    analyzed = corpus.open(shutil.copy(db.path, directory / "analyzed.duckdb"), progress=False)
    analyzed.analyze(on="demo")
    assert analyzed.sql(MELODY_COUNT).iloc[0, 0] > db.sql(MELODY_COUNT).iloc[0, 0]
    return db.path, analyzed.path


@pytest.fixture
def db(paths, tmp_path):
    return corpus.open(shutil.copy(paths[0], tmp_path / "copy.duckdb"), progress=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", READS)
def test_a_read_opens_no_write_and_gives_the_result_of_an_analyzed_store(paths, name):
    bare, analyzed = (corpus.open(path, progress=False) for path in paths)

    with patch.object(Store, "write", side_effect=AssertionError("opened for writing")):
        actual, expected = READS[name](bare), READS[name](analyzed)

    assert len(expected) > 0
    assert_frame_equal(actual, expected)


@pytest.mark.slow
def test_the_rules_page_opens_no_write(paths):
    with patch.object(Store, "write", side_effect=AssertionError("opened for writing")):
        actual, expected = (
            apply_rules(Store(path), "full", "demo").score_by_class() for path in paths
        )

    assert actual == expected


@pytest.mark.slow
def test_a_read_follows_a_correction_that_made_the_stored_analysis_stale(db):
    db.analyze(on="demo")
    before = db.covered_notes("full", "demo")
    notes = db.sql("FROM written_notes WHERE piece = 'duet' AND is_melody AND bar = 12")
    db.set_melody("demo/duet", notes["note_id"].tolist(), False)

    actual = db.covered_notes("full", "demo")

    db.analyze(on="demo")
    assert_frame_equal(actual, db.covered_notes("full", "demo"))
    assert len(actual) < len(before)


@pytest.mark.slow
def test_an_overlay_leaves_earlier_revisions_as_they_were(db):
    overlay = with_score_analyses(Store(db.path), [1, 2])

    with overlay.read(1) as session:
        past = session.fetch_value(MELODY_COUNT)
    with overlay.read() as session:
        present = session.fetch_value(MELODY_COUNT)

    assert past == db.sql(MELODY_COUNT).iloc[0, 0] < present


@pytest.mark.slow
def test_learning_or_analyzing_makes_no_other_model_stale(db):
    db.learn("rules", "demo", "first", vocabulary="paper")
    before = db.evaluate("first", "demo")

    db.learn("kth", "demo", "second")
    db.analyze(on="demo")

    assert not db.models()["is_stale"].any()
    assert_frame_equal(db.evaluate("first", "demo"), before)
