"""Harmony tables, beat labels and ASAP's metadata, into the store."""

import pytest

from corpus.store import Store
from corpus.workflows.ingest.run import ingest

ONE = {"kv1_2.musicxml": "score", "take.mid": "midi1", "take.match": "match1"}
TABLE = b"mc\tmc_onset\tlabel\n1\t0\tG.I{\n2\t1/4\tV7\n4\t0\tI|PAC}\n5\t0\tV.I\n"
LABELS = "SELECT kind, label, written_quarter, source FROM score_labels ORDER BY kind, 3"
TIMES = "SELECT kind, label, time_sec, end_sec FROM time_labels ORDER BY ALL"


@pytest.mark.slow
def test_a_table_from_another_directory_finds_its_piece_and_every_pass(
    make_directory, ingest_twice, query
):
    ingest_twice(make_directory("set", ONE))

    ingest_twice(make_directory("dcml", {"harmonies/K1-2.harmonies.tsv": TABLE}))

    assert [row[:3] for row in query(LABELS)] == [
        ("cadence", "PAC", 9),
        *(("harmony", *at) for at in (("I", 0), ("V7", 4), ("I", 9), ("I", 12))),
        ("key", "G", 0),
        ("key", "D", 12),
        ("phrase", None, 0),
    ]
    arrivals = query(
        "SELECT DISTINCT pass_number, onset_quarter FROM notes WHERE written_quarter = 9 ORDER BY 1"
    )
    assert len(arrivals) == 2
    for kind, position in (("cadence", "onset_quarter"), ("phrase", "end_quarter")):
        passes = f"SELECT pass_number, {position} FROM performance_labels WHERE kind = '{kind}'"
        assert query(f"{passes} ORDER BY 1") == arrivals


@pytest.mark.slow
def test_each_kind_comes_from_its_best_source_only(make_directory, ingest_twice, query):
    directory = make_directory("set", ONE)
    score = directory / "kv1_2.musicxml"
    label = '<harmony><kind text=".C.vi">none</kind></harmony><note '
    score.write_text(score.read_text().replace("<note ", label, 1))
    ingest_twice(directory)
    assert query(LABELS) == [("harmony", "vi", 0, "score"), ("key", "C", 0, "score")]
    ((first,),) = query("SELECT min(score_note_id) FROM notes WHERE onset_quarter = 0")
    by_note = f"id,xml_mn,label\n{first},1,ii|HC\n{first[:-1]}2,1,ii|HC\n".encode()

    ingest_twice(
        make_directory("set", {"score_parts_annotated/kv1_2_spart_annotated.csv": by_note})
    )
    assert [row[:2] for row in query(LABELS)] == [
        ("cadence", "HC"),
        ("harmony", "ii"),
        ("key", "C"),
    ]
    ingest_twice(make_directory("set", {"K1-2.harmonies.tsv": TABLE}))
    with_table = query(LABELS)
    score.write_text(score.read_text().replace("<fifths>1", "<fifths>2"))
    ingest_twice(score)

    assert {row[3] for row in with_table} == {"K1-2.harmonies.tsv"}
    assert query(LABELS) == with_table


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"999\t0\tI", "mc is 999"),
        (b"1\t7/4\tI", "outside measure 1"),
        (b"1\t0\tXYZ", "not a DCML label"),
    ],
)
def test_a_bad_table_is_refused_and_the_stored_one_stays(
    make_directory, ingest_twice, query, store, line, cause
):
    ingest_twice(make_directory("set", ONE | {"K1-2.harmonies.tsv": TABLE}))

    report = ingest(store, [make_directory("set", {"K1-2.harmonies.tsv": TABLE + line})])

    assert "K1-2.harmonies.tsv:6: " in report.refusals[0] and cause in report.refusals[0]
    assert report.revisions == []


def test_labels_without_an_owner_say_so(make_directory, store):
    directory = make_directory("dcml", {"K9-9.harmonies.tsv": TABLE})

    assert "no score is named K9-9" in ingest(store, [directory]).refusals[0]
    among_good = ingest(store, [make_directory("dcml", ONE)])
    assert (among_good.refusals, among_good.skipped, len(among_good.unowned)) == ([], 1, 1)


@pytest.mark.slow
def test_beats_get_their_place_in_the_score(make_directory, ingest_twice, query):
    directory = make_directory("set", ONE)
    ingest_twice(directory)
    beats = query(
        "SELECT onset_quarter, median(onset_sec) FROM notes WHERE match_kind = 'match'"
        " AND onset_quarter % 1 = 0 AND NOT is_grace AND onset_quarter < 3 GROUP BY 1 ORDER BY 1"
    )
    text = "".join(f"{sec}\t{sec}\t{'b' if at else 'db'}\n" for at, sec in beats)
    (directory / "take_annotations.txt").write_text(text)

    report = ingest_twice(directory / "take_annotations.txt")

    assert report.to_rows()[0]["performances"] == 0
    assert query("SELECT value, time_sec FROM time_labels ORDER BY 1") == beats


@pytest.mark.slow
def test_label_files_replace_only_their_own_labels(make_directory, ingest_twice, query):
    files = {"take_phrases.txt": b"1.5\t4.5\tA\n4.5\t9.0\tB\n", "take_beats.csv": b"0.5\n1.5\n"}
    ingest_twice(make_directory("set", ONE | files | {"take_2_beats.txt": b"7.0\n8.0\n"}))

    ingest_twice(make_directory("set", {"take_beats.csv": b"0.75\n"}))

    assert query(TIMES) == [
        ("beat", "beat", 0.75, None),
        ("phrase", "A", 1.5, 4.5),
        ("phrase", "B", 4.5, 9.0),
    ]


@pytest.mark.slow
def test_asaps_metadata_describes_pieces_and_performances(make_directory, ingest_twice, query):
    table = (
        b"composer,title,xml_score,midi_performance,robust_note_alignment\n"
        b"Petzold,Minuet_G,x,P/Shi05M.mid,0.0\nBach,Absent,x,Q/Lee01.mid,1.0\n"
    )
    files = {"P/xml_score.musicxml": "score", "P/Shi05M.mid": "midi1", "metadata.csv": table}

    assert ingest_twice(make_directory("set", files)).revisions == [1]

    assert query("SELECT composer, performer FROM performances") == [("Petzold", "Shi")]
    facts = query("SELECT key, value FROM metadata WHERE subject = 'performance'")
    assert facts == [("robust_note_alignment", "false")]


@pytest.mark.slow
def test_the_real_corpora_have_their_published_labels(real_template, data, query):
    real = Store(real_template)

    cadences = query(
        "SELECT label, count(*) FROM performance_labels WHERE kind = 'cadence' GROUP BY 1", real
    )
    phrases = query("SELECT count(*) FROM performance_labels WHERE kind = 'phrase'", real)
    ((beats, placed),) = query(
        "SELECT count(*), count(value) FROM time_labels WHERE kind = 'beat'", real
    )

    assert dict(cadences) == {"PAC": 547, "HC": 410, "IAC": 75, "EC": 65, "DC": 47}
    assert phrases == [(842 + 226,)]
    lines = [path.read_text().splitlines() for path in data.glob("asap/**/*_annotations.txt")]
    assert beats == sum(map(len, lines))
    assert placed > 0.99 * beats


def test_a_label_table_in_a_directory_may_start_with_its_labels(
    make_directory, ingest_twice, query
):
    table = b"Label;Time;End\nfirst;0,5;1,5\nsecond;1,5;3\n"

    ingest_twice(make_directory("set", ONE | {"take_phrases.csv": table}))

    assert query(TIMES) == [("phrase", "first", 0.5, 1.5), ("phrase", "second", 1.5, 3)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["take", "chopin_ballade"])
def test_a_directory_named_beats_gives_the_kind(make_directory, ingest_twice, query, name):
    ingest_twice(
        make_directory("set", {f"midi/{name}.mid": "midi1", f"beats/{name}.csv": b"0,512\n1,012\n"})
    )

    assert query(TIMES) == [("beat", "beat", 0.512, None), ("beat", "beat", 1.012, None)]


def test_a_list_of_notes_is_not_taken_for_labels(make_directory, store):
    notes = b"# onset,offset,note,velocity\n0.5\t1.0\t60\t64\n1.5\t2.0\t62\t64\n"

    report = ingest(store, [make_directory("set", {"take.mid": "midi1", "take.tsv": notes})])

    assert (report.refusals, report.skipped) == ([], 1)
