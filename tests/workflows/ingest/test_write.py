"""A work holds every piece with the same music, whatever its name and dataset."""

import re

import duckdb
import pytest
from lxml import etree

from corpus.formats.midi import write_midi
from corpus.formats.scores import read_score
from corpus.music.performance import Performance, PlayedNotes
from corpus.workflows.check import check_store
from corpus.workflows.curation import history, metadata, removal
from corpus.workflows.ingest import write
from corpus.workflows.ingest.run import ingest
from corpus.workflows.query import run_sql

CONTENTS = """SELECT performance, performer, work, count(*),
    sum(hash(score_note_id, match_kind, onset_sec, velocity))
    FROM notes GROUP BY ALL ORDER BY ALL"""


@pytest.mark.slow
def test_an_interrupted_ingest_goes_on_with_the_files_not_yet_stored(
    store, demo_directory, demo_store, monkeypatch
):
    monkeypatch.setenv("CORPUS_WORKERS", "1")
    monkeypatch.setattr(write, "NOTES_PER_REVISION", 1500)

    def raise_interrupt(task, done, total):
        if done > total * 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(store, [demo_directory], progress=raise_interrupt)
    stored = run_sql(store, CONTENTS).num_rows

    (counts,) = ingest(store, [demo_directory]).to_rows()

    assert 0 < stored < 20
    assert counts["performances"] == 20 - stored
    assert counts["unchanged"] > stored
    assert run_sql(store, CONTENTS) == run_sql(demo_store, CONTENTS)
    assert "integrity" not in check_store(store)["severity"].to_pylist()


WORKS = "SELECT dataset || '/' || piece, work FROM pieces ORDER BY 1"


def make_excerpt(path, measure_count):
    tree = etree.parse(path)
    for measure in tree.findall("part/measure")[measure_count:]:
        measure.getparent().remove(measure)
    return etree.tostring(tree)


def make_transposed_midi(path):
    score = read_score(path.read_bytes(), path.name)
    notes = score.notes.take(score.notes.is_struck & ~score.notes.is_grace)
    onset_sec = notes.onset_tick / score.ticks_per_quarter / 2
    played = PlayedNotes.from_arrays(
        note_id=notes.note_id,
        onset_sec=onset_sec,
        offset_sec=onset_sec + 0.125,
        pitch=notes.pitch + 3,
        velocity=[64] * len(notes),
    )
    return write_midi(Performance(played))


def ingest_sonata_and_excerpt(make_directory, ingest_twice):
    sonata = make_directory(
        "a", {"sonata2_1.musicxml": "score", "sonata2_2.musicxml": "other score"}
    )
    ingest_twice(sonata)
    ingest_twice(
        make_directory("b", {"opening.musicxml": make_excerpt(sonata / "sonata2_1.musicxml", 8)})
    )
    return sonata


@pytest.mark.slow
def test_excerpts_and_editions_join_the_work_in_another_dataset(
    make_directory, ingest_twice, query
):
    sonata = ingest_sonata_and_excerpt(make_directory, ingest_twice)

    ingest_twice(
        make_directory("c", {"song_score.mid": make_transposed_midi(sonata / "sonata2_2.musicxml")})
    )

    assert query("SELECT work, count(*) FROM pieces GROUP BY 1") == [("sonata2", 4)]


@pytest.mark.slow
def test_other_music_stays_another_work(demo_directory, ingest_twice, query):
    ingest_twice(demo_directory / "scores")

    assert query("SELECT count(*), count(DISTINCT work) FROM pieces") == [(5, 5)]


def test_takes_without_a_score_file_are_one_work(make_directory, ingest_twice, query):
    directory = make_directory("s", {"monday.match": "match1", "friday.match": "match2"})
    for path in directory.iterdir():
        path.write_text(re.sub(r"info\(piece,.*\n", "", path.read_text()))

    ingest_twice(directory)

    assert query("SELECT count(DISTINCT piece), count(DISTINCT work) FROM performances") == [(2, 1)]


@pytest.mark.slow
def test_works_follow_removals_and_undo(make_directory, ingest_twice, query, store):
    ingest_sonata_and_excerpt(make_directory, ingest_twice)
    merged = query(WORKS)

    removal.remove_items(store, "a")
    assert query(WORKS) == [("b/opening", "opening")]
    with store.read(2) as session:
        assert session.fetch_rows(WORKS) == merged

    history.undo_revision(store)
    assert query(WORKS) == merged


@pytest.mark.slow
def test_a_name_that_a_person_gives_covers_the_whole_work(
    make_directory, ingest_twice, query, store
):
    ingest_sonata_and_excerpt(make_directory, ingest_twice)

    metadata.set_metadata(store, "piece", "opening", {"work": "Suite"})

    assert query("SELECT DISTINCT work FROM pieces") == [("Suite",)]


@pytest.mark.slow
def test_an_upgrade_merges_the_works_of_an_older_store(make_directory, ingest_twice, query, store):
    ingest_sonata_and_excerpt(make_directory, ingest_twice)
    expected = query(WORKS), query("SELECT fingerprint FROM stored_scores ORDER BY score_id")
    with duckdb.connect(store.path) as client:
        client.execute(
            "DELETE FROM stored_works; UPDATE stored_scores SET fingerprint = NULL;"
            "UPDATE stored_view_files SET checksum = ''"
        )

    assert (
        query(WORKS),
        query("SELECT fingerprint FROM stored_scores ORDER BY score_id"),
    ) == expected
