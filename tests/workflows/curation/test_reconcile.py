"""Corrections across new versions of scores, recordings and label files, and their conflicts."""

import json
import lzma
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pytest

import corpus
from corpus.errors import ConflictError
from corpus.formats.match import read_match
from corpus.music.versioning.remap import compare_recordings
from corpus.store import Store
from corpus.workflows.align.review import set_primary_alignment
from corpus.workflows.align.stored import ImportedPolicy, align_set
from corpus.workflows.check import check_store
from corpus.workflows.curation import history, labels, matches
from corpus.workflows.curation.corrections import (
    apply_corrections,
    discard_conflicts,
    export_corrections,
    list_conflicts,
)
from corpus.workflows.ingest.run import ingest
from tests.workflows.curation.edited_files import ONSET_SEC, EditedFiles, build_score
from training.synthesis import RATE_HZ, synthesize_audio

pytestmark = pytest.mark.slow  # Each test ingests several times.

CORRECTED = "SELECT match_kind, score_note_id, velocity FROM notes WHERE is_corrected ORDER BY 1"
PERSON_LABELS = (
    "SELECT kind, written_quarter, written_end_quarter FROM score_labels WHERE origin = 'person'"
    " ORDER BY ALL"
)
BEATS = "SELECT time_sec FROM beat_curves ORDER BY 1"


def read_rows(store, sql):
    with store.read() as session:
        return session.fetch_rows(sql)


@pytest.fixture
def edited(store, tmp_path):
    files = EditedFiles(tmp_path / "set", has_match_file=True)
    assert ingest(store, [files.directory]).refusals == []
    return files


def edit_score(store, files, bar_ids):
    files.bar_ids = list(bar_ids)
    files.write_score()
    report = ingest(store, [files.directory])
    assert report.refusals == []
    return report


def test_corrections_hold_in_whichever_alignment_is_used(store, edited):
    align_set(store, "set", ImportedPolicy.PRIMARY)
    matches.unlink_notes(store, "take", "n9")
    set_primary_alignment(store, "take", "imported")
    assert read_rows(store, CORRECTED) == [("deletion", "n9-1", None), ("insertion", None, 38)]

    matches.link_notes(store, "take", "n9", 8)
    set_primary_alignment(store, "take", "computed")
    assert read_rows(store, CORRECTED) == [("match", "n9-1", 38)]


@pytest.mark.parametrize("index", [0, 7, 13, 15, 16])
def test_a_match_file_with_stale_ids_is_read_by_its_notes(edited, index):
    score = build_score([*range(index), 20, *range(index, 16)])

    links = read_match((edited.directory / "take.match").read_bytes(), score).alignment.links

    pairs = links.take(links.kind == "match")
    expected = [note + 4 * (note >= 4 * index) for note in range(64)]
    assert pairs.written_index[np.argsort(pairs.played_index)].tolist() == expected


def test_a_correction_on_a_deleted_bar_is_listed_and_returns_with_the_bar(store, edited, run_cli):
    matches.confirm_matches(store, "take", "n62")
    labels.add_score_label(store, "piece", "cadence", "n61", "PAC")
    labels.add_score_label(store, "piece", "motif", "n57", "a", end=60)

    report = edit_score(store, edited, [20, *range(15), 21])

    assert sum("no longer fits" in text for text in report.warnings) == 2
    assert read_rows(store, PERSON_LABELS) == [("motif", 60, 64)]
    conflicts = json.loads(run_cli(store, "corrections", "conflicts", "--format", "json").stdout)
    assert [
        (row["name"], row["correction"].split(" with")[0], row["reason"]) for row in conflicts
    ] == [
        ("set/piece", "cadence PAC at quarter 60 (bar 16)", "its bar is gone"),
        ("set/take", "match n62-1", "a note of it is gone"),
    ]
    findings = set(check_store(store)["finding"].to_pylist())
    assert {"correction_conflict", "score_correction_conflict"} <= findings

    edit_score(store, edited, [*range(15), 22, 15])
    assert list_conflicts(store).num_rows == 0
    assert read_rows(store, PERSON_LABELS) == [("cadence", 64, 64), ("motif", 56, 60)]
    assert read_rows(store, CORRECTED) == [("match", "n66-1", 91)]


def test_a_discarded_conflict_does_not_return(store, edited):
    labels.add_score_label(store, "piece", "cadence", "n61", "PAC")
    edit_score(store, edited, range(15))
    db = corpus.open(store.path)

    db.discard_conflicts(db.correction_conflicts("set")["conflict_id"])

    edit_score(store, edited, range(16))
    assert read_rows(store, PERSON_LABELS) == []


@pytest.mark.parametrize(("error_sec", "shift_sec"), [(0.002, 0), (-0.08, 0), (0, 2), (None, 2)])
def test_beat_corrections_follow_the_label_file_and_the_recording(
    store, edited, error_sec, shift_sec
):
    labels.change_time_label(store, "take", "beat", ONSET_SEC[4], to_sec=ONSET_SEC[4] + 0.1)
    labels.remove_time_label(store, "take", "beat", ONSET_SEC[8])
    edited.shift_sec += shift_sec
    edited.write_performance()
    if error_sec is not None:
        edited.write_beats(error_sec)

    ingest(store, [edited.directory])
    edit_score(store, edited, [0, 20, *range(1, 16)])  # This reads the label file again.

    expected = ONSET_SEC + shift_sec + (error_sec or 0)
    expected[4] = ONSET_SEC[4] + shift_sec + 0.1
    assert np.ravel(read_rows(store, BEATS)) == pytest.approx(np.delete(expected, 8), abs=0.002)
    moved = "SELECT onset_quarter FROM beat_curves WHERE origin = 'person'"
    assert read_rows(store, moved) == [(8,)]


def test_time_labels_follow_a_cut_in_the_middle(store, edited):
    for note in (3, 25, 50):
        labels.add_time_label(store, "take", "cue", ONSET_SEC[note], str(note))
    edited.played = np.delete(edited.played, slice(20, 32))
    edited.shift_sec[32:] = ONSET_SEC[20] - ONSET_SEC[32]
    edited.write_performance()

    ingest(store, [edited.directory])

    cues = read_rows(store, "SELECT time_sec FROM time_labels WHERE kind = 'cue' ORDER BY 1")
    assert np.ravel(cues) == pytest.approx((ONSET_SEC + edited.shift_sec)[[3, 50]], abs=0.002)
    assert list_conflicts(store)["correction"].to_pylist() == [f"cue 25 at {ONSET_SEC[25]:.3f} s"]


def test_a_shift_is_not_undone_under_a_later_time_label(store, edited):
    edited.shift_sec += 2
    edited.write_performance()
    (revision,) = ingest(store, [edited.directory]).revisions
    labels.add_time_label(store, "take", "cue", 10.0)

    with pytest.raises(ConflictError, match="corrected time labels"):
        history.undo_revision(store, revision)


def test_another_take_with_the_same_pitches_is_no_version(edited):
    old = edited.get_performance().notes
    onset_sec = 3 + np.cumsum(np.random.default_rng(1).uniform(0.44, 0.56, len(old)))

    assert compare_recordings(old, replace(old, onset_sec=onset_sec)).similarity < 0.5
    assert compare_recordings(old, replace(old, onset_sec=old.onset_sec * 1.1)).similarity == 1


def test_time_labels_follow_a_trimmed_audio_file(store, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    sound = synthesize_audio(EditedFiles(tmp_path / "unused").get_performance().notes)
    path = tmp_path / "set" / "take.wav"
    path.parent.mkdir()
    soundfile.write(path, sound, RATE_HZ)
    ingest(store, [path.parent])
    for time_sec in (4.0, 20.0):
        labels.add_time_label(store, "take.wav", "beat", time_sec)
    soundfile.write(path, 0.5 * sound[round(7.3333 * RATE_HZ) :], RATE_HZ)

    ingest(store, [path.parent])

    assert np.ravel(read_rows(store, BEATS)) == pytest.approx([12.667], abs=0.005)
    assert list_conflicts(store)["correction"].to_pylist() == ["beat beat at 4.000 s"]


def test_shared_corrections_find_their_notes_in_another_edition(store, edited, tmp_path):
    matches.unlink_notes(store, "take", "n45")
    labels.add_score_label(store, "piece", "cadence", "12:0", "HC")
    labels.add_score_label(store, "piece", "cadence", "14:0", "PAC")
    labels.add_score_label(store, "piece", "motif", "3:0", "a", end="5:0")
    labels.remove_time_label(store, "take", "beat", ONSET_SEC[8])
    export_corrections(store, tmp_path / "shared.csv")
    edited.bar_ids = [*range(4), 20, *range(4, 13), 21, 14, 15]
    edited.shift_sec += 1.5
    edited.write_score()
    edited.write_performance()
    edited.write_beats(0.004)
    colleague = Store(tmp_path / "colleague.duckdb")
    ingest(colleague, [edited.directory])

    (outcome,) = apply_corrections(colleague, tmp_path / "shared.csv").skipped

    assert (outcome.status, outcome.correction) == ("does not fit", "cadence PAC at quarter 52")
    assert read_rows(colleague, PERSON_LABELS) == [("cadence", 48, 48), ("motif", 8, 16)]
    assert read_rows(colleague, CORRECTED) == [("deletion", "n49-1", None), ("insertion", None, 74)]
    assert len(read_rows(colleague, BEATS)) == 63


@pytest.fixture
def conflicts_file(store, edited, tmp_path):
    """An export whose corrections are all conflicts, and a copy of the original files."""
    matches.confirm_matches(store, "take", "n62")
    labels.add_score_label(store, "piece", "cadence", "n61", "PAC")
    labels.set_melody(store, "piece", "n63", False)
    labels.remove_time_label(store, "take", "beat", ONSET_SEC[2])
    edit_score(store, edited, [20, *range(15), 21])
    edited.played = edited.played[5:]
    edited.write_performance()
    ingest(store, [edited.directory])
    assert list_conflicts(store).num_rows == 4
    assert export_corrections(store, tmp_path / "shared.csv", on="set") == 4
    return tmp_path / "shared.csv"


def test_exported_conflicts_are_placed_where_their_music_exists(store, conflicts_file, tmp_path):
    colleague = Store(tmp_path / "colleague.duckdb")
    ingest(colleague, [EditedFiles(tmp_path / "first" / "set", has_match_file=True).directory])
    labels.add_score_label(colleague, "piece", "cadence", "n61", "HC")

    (outcome,) = apply_corrections(colleague, conflicts_file, overwrite=True).skipped

    assert (outcome.status, outcome.detail) == ("conflict", "This store had: HC")
    assert read_rows(colleague, PERSON_LABELS) == [("cadence", 60, 60), ("melody", 62, 62)]
    assert read_rows(colleague, CORRECTED) == [("match", "n62-1", 91)]
    assert np.ravel(read_rows(colleague, BEATS)) == pytest.approx(np.delete(ONSET_SEC, 2))


def test_exported_conflicts_are_listed_where_they_do_not_fit(store, conflicts_file):
    def list_statuses():
        return [outcome.status for outcome in apply_corrections(store, conflicts_file).outcomes]

    assert list_statuses() == ["already there"] * 4
    discard_conflicts(store, list_conflicts(store)["conflict_id"].to_pylist())
    assert list_statuses() == ["does not fit"] * 4


def test_corrections_left_on_another_alignment_in_format_0001_are_listed(tmp_path):
    path = tmp_path / "old.duckdb"
    path.write_bytes(
        lzma.decompress((Path(__file__).parents[2] / "released/0001.duckdb.xz").read_bytes())
    )
    with duckdb.connect(path) as connection:
        ((old_id, name, count),) = connection.sql(
            "SELECT alignment_id, performance, count(*) FROM notes JOIN performances"
            " USING (performance) WHERE is_corrected GROUP BY ALL ORDER BY ALL LIMIT 1"
        ).fetchall()
        where = f"WHERE alignment_id = {old_id} AND valid_to IS NULL"
        connection.execute(
            f"""INSERT INTO stored_alignments
            SELECT * REPLACE (999 AS alignment_id, 'other' AS name) FROM stored_alignments {where};
            INSERT INTO stored_matches
            SELECT * REPLACE (999 AS alignment_id, false AS is_corrected)
            FROM stored_matches {where};
            UPDATE stored_alignments SET is_primary = false, name = 'first' {where}"""
        )
    store = Store(path)
    assert list_conflicts(store)["name"].to_pylist() == [name] * count

    set_primary_alignment(store, name, "first")

    assert list_conflicts(store).num_rows == 0
    corrected = f"SELECT count(*) FROM notes WHERE is_corrected AND performance = '{name}'"
    assert read_rows(store, corrected) == [(count,)]


def test_aligning_again_keeps_the_neighbours_of_a_correction(store):
    ingest(store, [Path(__file__).parent / "fixtures"], dataset="d", align=True)
    pairs = "SELECT score_note_id, played_index FROM notes WHERE match_kind = 'match'"
    expected = {pair for pair in read_rows(store, pairs) if pair[0] != "p0n3-1"}
    matches.unlink_notes(store, "six", "p0n3-1")

    align_set(store, "d")

    assert ("p0n0-1", 0) in expected
    assert set(read_rows(store, pairs)) == expected
