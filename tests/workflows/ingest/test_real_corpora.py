"""Irregular tables and samples, as the public corpora have them."""

import csv
from fractions import Fraction

import numpy as np
import pytest

from corpus.formats.alignments.asap import read_note_alignment, write_note_alignment
from corpus.formats.dcml import parse_score_labels, read_label_table
from corpus.formats.match import read_match
from corpus.formats.midi import read_midi
from corpus.formats.scores import read_score
from corpus.formats.time_labels import read_time_labels
from corpus.music.beat_positions import compute_beat_quarters
from corpus.workflows.ingest.run import ingest
from corpus.workflows.query import run_sql


def fetch_rows(store, query):
    return [tuple(row.values()) for row in run_sql(store, query).to_pylist()]


@pytest.mark.slow
def test_matches_are_counted_as_in_the_files(real_store):
    counts = fetch_rows(
        real_store,
        "SELECT dataset, count(DISTINCT performance), count(*) FILTER (match_kind = 'match'),"
        " count(*) FILTER (match_kind = 'deletion'), count(*) FILTER (match_kind = 'insertion')"
        " FROM notes WHERE match_kind IS NOT NULL GROUP BY dataset ORDER BY dataset",
    )

    assert counts[0][:4] == ("asap", 32, 87_487, 4_317)
    assert counts[1:] == [("batik", 36, 98_317, 208, 4_104), ("vienna4x22", 88, 43_472, 418, 184)]


@pytest.mark.slow
def test_every_score_note_has_its_place(real_store):
    query = (
        "SELECT count(*) FROM notes WHERE match_kind IN ('match', 'deletion')"
        " AND (onset_quarter IS NULL OR score_note_id IS NULL OR bar IS NULL)"
    )

    assert fetch_rows(real_store, query) == [(0,)]


@pytest.mark.slow
def test_midi_without_a_match_file_is_unaligned(real_store):
    actual = fetch_rows(
        real_store, "SELECT DISTINCT performance FROM notes WHERE match_kind IS NULL"
    )

    assert len(actual) == 24
    assert all("1st-3rd" in name or "average" in name for (name,) in actual)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("performance", "expected"),
    [
        ("batik/kv331_1", ("kv331_1", "Mozart K. 331", "Mozart", "Roland Batik")),
        (
            "vienna4x22/Mozart_K331_1st-mov_p07",
            ("Mozart_K331_1st-mov", "Mozart K. 331", "Mozart", "Pianist 07"),
        ),
        (
            "asap/Mozart/Piano_Sonatas/12-2/MunA04",
            ("Mozart/Piano_Sonatas/12-2", "Mozart K. 332", "Mozart", "MunA"),
        ),
    ],
)
def test_piece_and_performer_are_found(real_store, performance, expected):
    query = f"SELECT piece, work, composer, performer FROM performances WHERE {performance=}"

    assert fetch_rows(real_store, query) == [expected]


@pytest.mark.slow
def test_rule_tl2_holds_as_in_the_paper(real_store):
    ((coverage, false_rate),) = fetch_rows(
        real_store,
        """SELECT avg(is_covered) FILTER (lengthen), avg(is_covered) FILTER (NOT lengthen) FROM (
            SELECT lengthen,
                coalesce(abstract_duration_context = 'equal-longer' AND metr_strength <= 1,
                         false)::INTEGER AS is_covered
            FROM melody_notes WHERE dataset = 'batik')""",
    )

    assert 0.13 <= coverage <= 0.16
    assert false_rate < 0.035


@pytest.mark.slow
def test_ingesting_again_makes_no_revision(real_store, data):
    report = ingest(real_store, [data / "batik", data / "vienna4x22", data / "asap"])

    assert (report.revisions, report.refusals) == ([], [])


def score_at(path):
    return read_score(path.read_bytes(), path.name)


def list_positions(labels, kind):
    dataset_rows = labels.take(labels.kind == kind)
    return set(zip(dataset_rows.onset_tick.tolist(), dataset_rows.label, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("movement", ["279-2", "283-2"], ids=["split bars", "voltas"])
def test_the_three_sources_of_batiks_labels_agree(data, movement):
    name = f"kv{movement.replace('-', '_')}"
    score = score_at(data / f"batik/scores/{name}.musicxml")
    table = data / f"dcml/harmonies/K{movement}.harmonies.tsv"
    by_note = data / f"batik/score_parts_annotated/{name}_spart_annotated.csv"

    labels = read_label_table(table.read_bytes(), score, [])

    rows = list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))
    quarters = [
        Fraction(row.get("quarterbeats_all_endings") or row["quarterbeats"]) for row in rows
    ]
    ticks = [quarter * score.ticks_per_quarter for quarter in quarters]
    for kind, column in (("harmony", "chord"), ("cadence", "cadence")):
        stated = {(tick, row[column]) for tick, row in zip(ticks, rows, strict=True) if row[column]}
        assert list_positions(labels, kind) == stated
    assert list_positions(read_label_table(by_note.read_bytes(), score, []), "cadence") == stated
    assert list_positions(parse_score_labels(score), "key") == list_positions(labels, "key")


@pytest.mark.slow
@pytest.mark.parametrize(
    "take",
    ["Bach/Fugue/bwv_846/Shi05M", "Beethoven/Piano_Sonatas/17-3/USHIKI05M"],
    ids=["unisons", "repeats"],
)
def test_asaps_table_gives_its_match_files_links(data, take):
    stem = data / "asap" / take
    score = score_at(stem.with_name("xml_score.musicxml"))
    midi = read_midi(stem.with_suffix(".mid").read_bytes())
    match = read_match(stem.with_suffix(".match").read_bytes(), score, midi)
    table = stem.with_name(f"{stem.name}_note_alignments") / "note_alignment.tsv"

    alignment = read_note_alignment(table.read_bytes(), score, match.performance.notes, [])

    def rows(links):
        columns = (links.kind, links.written_index, links.pass_number, links.played_index)
        return sorted(zip(*columns, links.is_unison, strict=True))

    assert rows(alignment.links) == rows(match.alignment.links)
    assert alignment.path.tolist() == match.alignment.path.tolist()


@pytest.mark.slow
def test_asaps_beats_in_six_eight_are_dotted_quarters(data):
    stem = data / "asap/Chopin/Ballades/3/Ko11M"
    match = read_match(
        stem.with_suffix(".match").read_bytes(), score_at(stem.with_name("xml_score.musicxml"))
    )
    labels = read_time_labels(stem.with_name("Ko11M_annotations.txt").read_bytes(), "annotation")
    beats = labels.take(labels.kind == "beat")

    quarters = compute_beat_quarters(
        beats.time_sec, match.score, match.performance.notes, match.alignment
    )

    assert labels.label[labels.kind == "metre"].tolist() == ["6/8"]
    assert np.mean(np.diff(quarters) == 1.5) > 0.99
    assert set(quarters[beats.label == "downbeat"]) <= {
        *(match.score.measures.onset_tick / match.score.ticks_per_quarter).tolist()
    }


@pytest.mark.slow
def test_the_alignment_samples_load_alone(data, ingest_twice, query):
    samples = data / "format-samples/partitura"

    ingest_twice(samples / "nakamura", samples / "parangonada")

    assert query("SELECT piece, match_kind, count(*) FROM notes GROUP BY ALL ORDER BY ALL") == [
        ("Shi05", "match", 19),
        ("mozart_k265_var1", "insertion", 1),
        ("mozart_k265_var1", "match", 218),
        ("test_nakamura_performance", "deletion", 1),
        ("test_nakamura_performance", "insertion", 1),
        ("test_nakamura_performance", "match", 33),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kv280_3", "kv283_1"])
def test_a_table_finds_the_silent_bars_beside_a_repeat_sign(data, name):
    score = score_at(data / f"batik/scores/{name}.musicxml")
    match = read_match((data / f"batik/match/{name}.match").read_bytes(), score)
    table = write_note_alignment(score, match.performance.notes, match.alignment)

    alignment = read_note_alignment(table, score, match.performance.notes, [])

    assert alignment.path.tolist() == match.alignment.path.tolist()
