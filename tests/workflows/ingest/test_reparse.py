"""`ingest` parses again what an older reader stored.

Version 0.1.0 wrote misread_0001.duckdb.xz, from synthetic files. Its dataset `lesson` holds:

- the demo's Ode to Joy, whose bar 3 has a huge <backup> and <forward>, read as 1,000 quarters;
- two match files, take1 and take2;
- take1_beats.csv, with 12 rows of `bar,beat,time`, read as three beats at the bar numbers;
- take2_labels.txt, whose rows such as `1,120` are ambiguous, read as three markers;
- corrections: n32-1 unlinked and a phrase label in take1, and a cadence label in bar 8.
"""

import lzma
from pathlib import Path

import pytest

import corpus
from corpus.store import Store
from corpus.workflows.ingest import ingest

MISREAD_STORE = Path(__file__).with_name("misread_0001.duckdb.xz")
RELEASED_STORE = Path(__file__).parents[2] / "released" / "0001.duckdb.xz"
BAR_3_LENGTH = "SELECT duration_quarter FROM measures WHERE bar = 3"


def open_with_originals(archive, dataset, tmp_path):
    """Return a copy of the compressed store, and a directory with its dataset's files."""
    path = tmp_path / "old.duckdb"
    path.write_bytes(lzma.decompress(archive.read_bytes()))
    db = corpus.open(path, progress=False)
    db.export(tmp_path / dataset, dataset, to="originals")
    return db, tmp_path / dataset


def fetch_rows(db, query):
    return [tuple(row) for row in db.sql(query).itertuples(index=False)]


@pytest.mark.slow
def test_misread_files_become_new_versions_with_their_corrections(tmp_path):
    db, directory = open_with_originals(MISREAD_STORE, "lesson", tmp_path)
    assert fetch_rows(db, BAR_3_LENGTH) == [(1000,)]

    report = ingest(Store(db.path), [directory])

    assert report.refusals == []
    assert fetch_rows(db, BAR_3_LENGTH) == [(4,)]
    beats = db.sql("FROM time_labels WHERE kind = 'beat' ORDER BY time_sec")
    assert list(beats.time_sec) == pytest.approx([1 + 0.45 * index for index in range(12)])
    corrected = "SELECT score_note_id, match_kind, onset_quarter FROM notes WHERE is_corrected"
    assert fetch_rows(db, f"{corrected} AND bar = 6") == [("n32-1", "deletion", 20)]
    cadences = "SELECT label, written_quarter FROM score_labels WHERE kind = 'cadence'"
    assert fetch_rows(db, cadences) == [("PAC", 28)]
    others = "SELECT kind, count(*) FROM time_labels WHERE kind <> 'beat' GROUP BY 1 ORDER BY 1"
    assert fetch_rows(db, others) == [("marker", 3), ("phrase", 1)]
    (warning,) = [text for text in report.warnings if "take2_labels.txt" in text]
    assert "Add a header row" in warning
    assert ingest(Store(db.path), [directory]).revisions == []

    (directory / "take2_labels.txt").write_text("time\n1,120\n2,250\n")
    assert ingest(Store(db.path), [directory]).warnings == []
    assert fetch_rows(db, others) == [("marker", 2), ("phrase", 1)]


@pytest.mark.slow
def test_files_that_were_read_correctly_keep_their_versions(tmp_path):
    db, directory = open_with_originals(RELEASED_STORE, "demo", tmp_path)
    query = "SELECT performance, score_id, recording_id, alignment_id FROM performances ORDER BY 1"
    expected = fetch_rows(db, query)

    ingest(Store(db.path), [directory])

    assert "Parse the files of demo again" in set(db.log().message)
    assert fetch_rows(db, query) == expected
    assert ingest(Store(db.path), [directory]).revisions == []
