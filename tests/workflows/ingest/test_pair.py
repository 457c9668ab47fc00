"""Which files make one performance, and what happens when they come again."""

from itertools import permutations

import pytest

from corpus.errors import CorpusError
from corpus.store import Store
from corpus.workflows.ingest import write
from corpus.workflows.ingest.run import ingest

PERFORMANCES = """
    SELECT p.performance, p.piece, s.score_source, p.alignment_id IS NOT NULL,
        (SELECT string_agg(role, ' ' ORDER BY role) FROM source_files AS f
         WHERE f.performance_id = p.performance_id)
    FROM performances AS p LEFT JOIN scores AS s USING (score_id) ORDER BY 1
"""
NOTES = "SELECT performance, score_note_id, onset_sec, match_kind FROM notes ORDER BY ALL"
ONE = {"minuet.musicxml": "score", "a.mid": "midi1", "a.match": "match1"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "performance", "piece"),
    [
        (
            {"scores/k1.musicxml": "score", "midi/k1.mid": "midi1", "match/k1.match": "match1"},
            "k1",
            "k1",
        ),
        (
            {
                "musicxml/petzold_minuet.musicxml": "score",
                "musicxml/ode.musicxml": "other score",
                "midi/p01.mid": "midi1",
                "match/p01.match": "match1 named",
            },
            "p01",
            "petzold_minuet",
        ),
        (
            {
                "Bach/846/xml_score.musicxml": "score",
                "Bach/846/midi_score.mid": "midi2",
                "Bach/846/Shi05M.mid": "midi1",
                "Bach/846/Shi05M.match": "match1",
            },
            "Bach/846/Shi05M",
            "Bach/846",
        ),
        ({"K1.XML": "score", "k1.MIDI": "midi1", "k1.Match": "match1"}, "k1", "K1"),
    ],
    ids=["batik", "vienna", "asap", "letter case"],
)
def test_each_layout_gives_one_performance(
    make_directory, ingest_twice, query, files, performance, piece
):
    ingest_twice(make_directory("set", files))

    assert query(PERFORMANCES) == [(f"set/{performance}", piece, "musicxml", True, "match midi")]


@pytest.mark.slow
def test_a_match_file_alone_is_completed_by_its_directory(make_directory, ingest_twice, query):
    directory = make_directory("set", ONE)
    ingest_twice(directory / "a.match")
    alone = query(NOTES)
    assert [row[2:] for row in query(PERFORMANCES)] == [("match", True, "match")]

    ingest_twice(directory)

    assert query(PERFORMANCES) == [("set/a", "minuet", "musicxml", True, "match midi")]
    assert query(NOTES) == alone


@pytest.mark.slow
@pytest.mark.parametrize("order", list(permutations(ONE)))
def test_files_one_by_one_and_then_their_directory_give_the_directories_result(
    make_directory, ingest_twice, query, order
):
    directory = make_directory("set", ONE)
    for name in order:
        ingest_twice(directory / name)

    ingest_twice(directory)

    assert query(PERFORMANCES) == [("set/a", "minuet", "musicxml", True, "match midi")]


@pytest.mark.slow
def test_midi_is_paired_by_its_notes_and_not_by_a_name_prefix(make_directory, ingest_twice, query):
    files = {"op38.musicxml": "score", "ode.musicxml": "other score", "op38_p01.match": "match1"}

    ingest_twice(make_directory("set", files | {"ode_p01-average.mid": "midi1"}))

    assert query(PERFORMANCES)[0] == ("set/ode_p01-average", "op38", "musicxml", False, "midi")


@pytest.mark.slow
def test_midi_that_disagrees_with_its_match_file_is_kept_apart(make_directory, ingest_twice, query):
    directory = make_directory("set", ONE | {"a.mid": "midi2"})

    report = ingest_twice(directory)
    assert ingest_twice(directory / "a.mid").revisions == []

    assert "other notes or times" in report.warnings[0]
    assert [(row[0], *row[3:]) for row in query(PERFORMANCES)] == [
        ("set/a", True, "match"),
        ("set/a.mid", False, "midi"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("name", ["take.mid", "take.match"])
def test_namesakes_from_two_directories_both_stay(
    make_directory, ingest_twice, query, together, name
):
    kind = "midi" if name.endswith("mid") else "match"
    paths = [
        make_directory(directory, {name: f"{kind}{n}"}) / name
        for n, directory in ((1, "one"), (2, "two"))
    ]

    for some in [paths] if together else [paths[:1], paths[1:]]:
        ingest_twice(*some, dataset="set")

    assert query("SELECT count(DISTINCT recording_id) FROM performances") == [(2,)]


@pytest.mark.slow
def test_a_score_replaces_its_namesake_only_if_it_is_the_same_music(
    make_directory, ingest_twice, query
):
    first = make_directory("one", {"piece.musicxml": "score"})
    edited = (first / "piece.musicxml").read_bytes().replace(b"<step>D", b"<step>E", 1)

    for directory in (
        first,
        make_directory("two", {"piece.musicxml": "other score"}),
        make_directory("three", {"piece.musicxml": edited}),
    ):
        ingest_twice(directory, dataset="set")

    rows = query("SELECT piece, revision FROM source_files ORDER BY piece")
    assert rows == [("piece", 3), ("two/piece", 2)]


@pytest.mark.slow
def test_a_corrected_copy_in_another_directory_is_a_new_version(
    make_directory, ingest_twice, query
):
    ingest_twice(make_directory("old/set", ONE))
    copy = make_directory("new/set", ONE)
    (copy / "a.match").write_text((copy / "a.match").read_text() + "% checked\n")

    assert ingest_twice(copy).revisions == [2]
    assert [row[0] for row in query(PERFORMANCES)] == ["set/a"]


@pytest.mark.slow
def test_a_changed_score_alone_takes_the_stored_matches_along(make_directory, ingest_twice, query):
    score = (
        make_directory("set", {f"deep/{name}": key for name, key in ONE.items()})
        / "deep/minuet.musicxml"
    )
    ingest_twice(score.parents[1])
    before = query(NOTES)
    score.write_text(score.read_text().replace("<fifths>1", "<fifths>2"))

    ingest_twice(score)

    assert query("SELECT DISTINCT dataset, key_fifths FROM measures") == [("set", 2)]
    assert query(NOTES) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", list(ONE))
def test_a_file_that_goes_bad_leaves_its_stored_version(
    make_directory, ingest_twice, query, store, name
):
    directory = make_directory("set", ONE)
    ingest_twice(directory)
    (directory / name).write_bytes((directory / name).read_bytes()[:150])

    report = ingest(store, [directory])

    assert [text.partition(":")[0] for text in report.refusals] == [str(directory / name)]
    assert report.revisions == []


def test_a_bad_file_is_named_with_line_and_cause_and_the_rest_load(
    make_directory, store, run_cli, query
):
    directory = make_directory(
        "set", ONE | {"b.match": "match2", "notes.pdf": b"%PDF", "read.txt": b"Hello"}
    )
    lines = (directory / "b.match").read_text().splitlines()
    lines[19] = lines[19][:30]
    (directory / "b.match").write_text("\n".join(lines))

    done = run_cli(store, "ingest", directory, "missing.mid", status=1)

    assert f"{directory / 'b.match'}:20: the line is cut short" in done.stderr
    assert "missing.mid: no such file" in done.stderr
    assert "Skipped 2 file(s)" in done.stderr
    assert [row[0] for row in query(PERFORMANCES)] == ["set/a"]
    (directory / "b.match").unlink()
    assert "Nothing changed" in run_cli(store, "ingest", directory).stderr


def test_refusing_everything_makes_no_store(make_directory, tmp_path):
    store = Store(tmp_path / "corpus.duckdb")
    report = ingest(
        store,
        [make_directory("set", {"a.mid": b"no MIDI"}), make_directory("empty", {"a.pdf": b""})],
    )

    assert len(report.refusals) == 2
    assert not store.exists()
    with pytest.raises(CorpusError, match="can't name a dataset"):
        ingest(store, [store.path], dataset="a/b")


@pytest.mark.slow
def test_a_large_ingest_is_cut_into_revisions(demo_directory, ingest_twice, query, monkeypatch):
    monkeypatch.setenv("CORPUS_WORKERS", "1")
    monkeypatch.setattr(write, "NOTES_PER_REVISION", 1)

    assert ingest_twice(demo_directory).revisions == [1, 2, 3, 4, 5]
    assert query("SELECT count(alignment_id) FROM performances") == [(20,)]


@pytest.mark.slow
def test_align_matches_what_came_without_matches(make_directory, ingest_twice, query):
    report = ingest_twice(make_directory("set", ONE | {"b.mid": "midi2"}), align=True)

    assert report.to_rows()[0]["aligned"] == 2
    assert query("SELECT alignment_origin FROM performances ORDER BY performance") == [
        ("imported",),
        ("computed",),
    ]
