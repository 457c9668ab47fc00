import json
import shutil
from collections import Counter
from pathlib import Path

import duckdb
import pytest

from corpus.workflows.check import SEVERITIES, check_store
from corpus.workflows.ingest.run import ingest

pytestmark = pytest.mark.slow


def corrupt_store(store, statement):
    with duckdb.connect(store.path) as client:
        client.execute(statement)


def list_findings(store, finding):
    return [row for row in check_store(store).to_pylist() if row["finding"] == finding]


def test_the_known_faults_of_the_real_corpora(real_store):
    rows = check_store(real_store).to_pylist()
    counts = Counter((row["finding"], row["dataset"]) for row in rows)

    assert counts["unequal_pitch", "batik"] == 357
    assert counts["time_backwards", "asap"] == 309
    assert (counts["overfull_bar", "batik"], counts["overfull_bar", "asap"]) == (2, 5)
    twice = [row for row in rows if row["finding"] == "matched_twice"]
    assert len(twice) == 14
    assert all(row["performance"].endswith("MunA04") and row["bar"] for row in twice)
    loud = {row["piece"] for row in rows if row["finding"] == "velocity_scale"}
    assert loud - {None} == {"Mozart_K331_1st-mov", "Schubert_D783_no15"}
    ranks = [SEVERITIES.index(row["severity"]) for row in rows]
    assert ranks == sorted(ranks)
    assert min(ranks) > SEVERITIES.index("integrity")


def test_the_demo_is_healthy(demo_store):
    assert [row for row in check_store(demo_store).to_pylist() if row["severity"] != "note"] == []


MATCHES = "UPDATE stored_matches SET {} WHERE alignment_id = 1 AND played_index IS NOT NULL AND {}"
AS_INSERTION = "kind = 'insertion', written_index = NULL, pass_number = 0"


@pytest.mark.parametrize(
    ("finding", "statement"),
    [
        ("empty_alignment", MATCHES.format(AS_INSERTION, "true")),
        ("insertion_run", MATCHES.format(AS_INSERTION, "played_index BETWEEN 20 AND 50")),
        ("playing_past_end", MATCHES.format(AS_INSERTION, "played_index > 100")),
        (
            "omission_run",
            MATCHES.format("kind = 'deletion', played_index = NULL", "written_index < 20"),
        ),
        ("impossible_tempo", MATCHES.format("onset_sec = onset_sec / 50", "true")),
        ("impossible_tempo", MATCHES.format("onset_sec = onset_sec + 90", "played_index > 50")),
        ("time_backwards", MATCHES.format("onset_sec = onset_sec - 9", "played_index > 50")),
        (
            "incomplete_notes",
            "DELETE FROM stored_matches WHERE played_index = 3",
        ),
        ("incomplete_notes", "DELETE FROM stored_played_notes WHERE played_index = 3"),
        ("misplaced_match", MATCHES.format("pass_number = 9", "played_index = 3")),
        ("missing_row", "DELETE FROM stored_scores WHERE score_id = 1"),
        ("repeated_key", "INSERT INTO stored_pieces FROM stored_pieces LIMIT 1"),
        ("partial_revision", "DELETE FROM stored_revisions"),
        ("damaged_file", "UPDATE stored_contents SET content = 'x' WHERE content_id = 1"),
        ("lost_tie", "UPDATE stored_written_notes SET marks = 'lost-tie' WHERE written_index = 3"),
    ],
)
def test_planted_damage_is_found(demo_store, finding, statement):
    corrupt_store(demo_store, statement)

    assert list_findings(demo_store, finding)


def test_a_midi_copy_of_a_performance_is_a_duplicate(demo_store, demo_directory, tmp_path):
    original = min((demo_directory / "midi").iterdir())
    ingest(demo_store, [Path(shutil.copy(original, tmp_path / "again.mid"))], dataset="other")

    (row,) = list_findings(demo_store, "duplicate_performance")

    assert row["performance"] == "other/again"
    assert original.stem in row["detail"]


def test_only_damage_to_the_store_fails_the_command(demo_store, run_cli):
    run_cli(demo_store, "check")
    corrupt_store(demo_store, "DELETE FROM stored_recordings WHERE recording_id = 1")

    rows = json.loads(run_cli(demo_store, "check", "--format", "json", status=1).stdout)

    assert rows[0]["severity"] == "integrity"


@pytest.mark.parametrize(
    ("unplayed", "severities"),
    [("played_index NOT BETWEEN 60 AND 130", ["note"] * 2), ("played_index // 60 = 1", ["error"])],
)
def test_the_bars_around_an_excerpt_are_no_error(demo_store, unplayed, severities):
    corrupt_store(demo_store, MATCHES.format("kind = 'deletion', played_index = NULL", unplayed))

    assert [row["severity"] for row in list_findings(demo_store, "omission_run")] == severities
