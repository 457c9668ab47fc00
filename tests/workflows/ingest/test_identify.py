"""An item is identified by its content, whatever happens to its file's path."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from corpus.beats.tracker import BeatHints
from corpus.formats.midi import read_midi, write_midi
from corpus.store.reports.checks import check_tables
from corpus.store.tables.sets import find_set
from corpus.workflows.curation import collections, history, labels, matches, metadata, removal
from corpus.workflows.ingest.run import ingest
from corpus.workflows.notation import extract_set_scores

NAMES = "SELECT performance, piece FROM performances ORDER BY 1"
# All that `corrected` adds, without any name.
EDITS = """SELECT
    (SELECT count(*) FROM notes WHERE is_corrected),
    (SELECT count(*) FROM score_labels WHERE origin = 'person'),
    (SELECT count(*) FROM time_labels),
    (SELECT count(*) FROM metadata WHERE origin = 'person'),
    (SELECT count(*) FROM stored_collection_members WHERE valid_to IS NULL)"""
ALL_EDITS = [(2, 1, 4, 2, 1)]
BEATS = b"1.0\t1.0\tdb\n1.5\t1.5\tb\n2.0\t2.0\tb\n"


def edit_midi(path, **get_columns):
    performance = read_midi(path.read_bytes())
    columns = {name: get(getattr(performance.notes, name)) for name, get in get_columns.items()}
    path.write_bytes(write_midi(replace(performance, notes=replace(performance.notes, **columns))))


def move(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


@pytest.fixture(autouse=True)
def check_integrity(store):
    yield
    with store.read() as session:
        assert list(check_tables(session)) == []
        orphans = "FROM performances ANTI JOIN scores USING (score_id) WHERE score_id IS NOT NULL"
        assert session.fetch_rows(orphans) == []


@pytest.fixture
def corrected(make_directory, store):
    """Return the directory of an aligned take that has an edit of every kind."""
    files = {"piece.musicxml": "score", "take1.mid": "midi1", "take1_beats.txt": BEATS}
    directory = make_directory("s", files)
    ingest(store, [directory], align=True)
    matches.unlink_notes(store, "take1", "n5-1")
    labels.add_score_label(store, "piece", "cadence", 21, "HC")
    labels.add_time_label(store, "take1", "marker", 4.0, "cough")
    metadata.set_metadata(store, "performance", "take1", {"performer": "A"})
    metadata.set_metadata(store, "performer", "A", {"born": "1990"})
    collections.create_collection(store, "chosen", ["take1"])
    return directory


@pytest.mark.slow
@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ({"piece.musicxml": "k265.musicxml"}, ("s/take1", "k265")),
        ({"take1.mid": "final.mid"}, ("s/final", "piece")),
        ({"take1.mid": "b.mid", "take1_beats.txt": "b_beats.txt"}, ("s/b", "piece")),
        ({"take1.mid": "old/take1.mid", "piece.musicxml": "new/p.xml"}, ("s/take1", "p")),
    ],
)
def test_a_renamed_file_is_the_same_item(corrected, ingest_twice, query, moves, expected):
    for source, target in moves.items():
        move(corrected / source, corrected / target)

    report = ingest_twice(corrected, align=True)

    assert (query(NAMES), query(EDITS), report.unowned) == ([expected], ALL_EDITS, [])
    assert query("SELECT count(*) FROM source_files") == [(3,)]
    paths = {path for (path,) in query("SELECT path FROM source_files")}
    assert {target.replace(".xml", ".musicxml") for target in moves.values()} <= paths


@pytest.mark.slow
def test_a_renamed_item_answers_to_its_former_name(corrected, ingest_twice, query, store):
    move(corrected / "take1.mid", corrected / "final.mid")
    move(corrected / "piece.musicxml", corrected / "k265.musicxml")
    ingest_twice(corrected)

    matches.unlink_notes(store, "take1", "n6-1")
    labels.add_score_label(store, "piece", "cadence", 12, "PAC")
    metadata.set_metadata(store, "performance", "s/take1", {"room": "hall"})

    assert query(EDITS) == [(4, 2, 4, 3, 1)]


@pytest.mark.slow
def test_a_name_stays_while_a_collection_selects_by_it(corrected, ingest_twice, query, store):
    collections.create_collection(store, "minuets", where="piece = 'piece'")
    move(corrected / "take1.mid", corrected / "final.mid")
    move(corrected / "piece.musicxml", corrected / "k265.musicxml")

    ingest_twice(corrected)

    assert query("SELECT piece FROM pieces") == [("piece",)]
    with store.read() as session:
        assert len(find_set(session, "minuets").performances) == 1


@pytest.mark.slow
def test_an_edited_label_file_follows_its_renamed_take(corrected, ingest_twice, query):
    move(corrected / "take1.mid", corrected / "final.mid")
    (corrected / "take1_beats.txt").write_bytes(BEATS + b"2.5\t2.5\tdb\n")

    ingest_twice(corrected)

    assert query("SELECT performance, count(*) FROM time_labels GROUP BY 1") == [("s/final", 5)]


def test_a_renamed_pair_of_files_keeps_its_imported_matches(
    make_directory, ingest_twice, query, store
):
    files = {"petzold_minuet.musicxml": "score", "ode.musicxml": "other score"}
    directory = make_directory("s", files | {"a.mid": "midi1", "a.match": "match1 named"})
    ingest_twice(directory)
    matches.unlink_notes(store, "a", "n5-1")
    for source, target in (("a", "b"), ("petzold_minuet", "minuet")):
        for path in list(directory.glob(f"{source}.*")):
            move(path, path.with_stem(target))

    ingest_twice(directory)

    assert query(NAMES) == [("s/b", "minuet")]
    assert query("SELECT count(*) FROM notes WHERE is_corrected") == [(2,)]


def test_a_removed_take_does_not_return_as_its_match_file(
    corrected, make_directory, store, ingest_twice, query
):
    removal.remove_items(store, "take1")

    ingest_twice(make_directory("s", {"take1.match": "match1"}))

    assert query(NAMES) == []


@pytest.mark.slow
def test_a_rename_can_be_undone(corrected, store, query):
    move(corrected / "take1.mid", corrected / "final.mid")
    ingest(store, [corrected])

    history.undo_revision(store)

    assert (query(NAMES), query(EDITS)) == ([("s/take1", "piece")], ALL_EDITS)


@pytest.mark.slow
def test_a_file_that_is_renamed_and_edited_is_the_same_item(corrected, ingest_twice, query):
    score, take = corrected / "k265.musicxml", corrected / "final.mid"
    move(corrected / "piece.musicxml", score)
    move(corrected / "take1.mid", take)
    score.write_text(score.read_text().replace("<fifths>1", "<fifths>2"))
    edit_midi(take, onset_sec=lambda sec: sec + 1, offset_sec=lambda sec: sec + 1)

    ingest_twice(corrected)

    assert (query(NAMES), query(EDITS)) == ([("s/final", "k265")], ALL_EDITS)


@pytest.mark.slow
def test_a_renamed_directory_stays_its_dataset(corrected, make_directory, ingest_twice, query):
    move(corrected, corrected.with_name("t"))
    directory = make_directory("t", {"take2.mid": "midi2"})
    ingest_twice(directory)

    edit_midi(directory / "take1.mid", velocity=lambda velocity: velocity // 2)
    ingest_twice(directory)

    assert query(NAMES) == [("s/take1", "piece"), ("s/take2", "piece")]
    assert query(EDITS) == ALL_EDITS


@pytest.mark.slow
def test_swapped_files_swap_their_names(corrected, make_directory, ingest_twice, query):
    ingest_twice(make_directory("s", {"take2.mid": "midi2"}))
    for source, target in (("take1", "x"), ("take2", "take1"), ("x", "take2")):
        move(corrected / f"{source}.mid", corrected / f"{target}.mid")

    ingest_twice(corrected)

    assert query("SELECT DISTINCT performance FROM notes WHERE is_corrected") == [("s/take2",)]


@pytest.mark.slow
def test_another_score_at_a_known_path_is_a_new_piece(
    corrected, make_directory, ingest_twice, query
):
    ingest_twice(make_directory("s", {"piece.musicxml": "other score"}))

    assert query("SELECT piece FROM pieces ORDER BY 1") == [("piece",), ("piece (2)",)]
    assert (query(NAMES), query(EDITS)) == ([("s/take1", "piece")], ALL_EDITS)
    assert ingest_twice(make_directory("s", {"piece.musicxml": "score"})).revisions == []


@pytest.mark.slow
def test_another_take_at_a_known_path_is_a_new_performance(
    corrected, make_directory, ingest_twice, query
):
    ingest_twice(make_directory("s", {"take1.mid": "midi2"}))

    assert query(NAMES) == [("s/take1", "piece"), ("s/take1 (2)", "piece")]
    assert query(EDITS) == ALL_EDITS


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mid", "a.match"])
def test_another_take_does_not_displace_half_of_a_pair(make_directory, ingest_twice, query, name):
    ingest_twice(
        make_directory("s", {"piece.musicxml": "score", "a.mid": "midi1", "a.match": "match1"})
    )
    notes = "FROM notes WHERE performance = 's/a' ORDER BY ALL"
    before = query(notes)

    ingest_twice(make_directory("s", {name: "midi2" if name == "a.mid" else "match2"}))

    assert query(NAMES) == [("s/a", "piece"), ("s/a (2)", "piece")]
    assert query(notes) == before


@pytest.mark.slow
@pytest.mark.parametrize("is_first_deleted", [False, True])
@pytest.mark.parametrize("column", ["velocity", "offset_sec"])
def test_namesakes_that_differ_in_one_note_are_two(
    make_directory, ingest_twice, query, column, is_first_deleted
):
    first, second = (make_directory(name, {"take1.mid": "midi1"}) for name in ("monday", "friday"))
    ingest_twice(first, dataset="d")
    edit_midi(second / "take1.mid", **{column: lambda values: np.append(values[:-1], 99)})
    if is_first_deleted:
        shutil.rmtree(first)

    ingest_twice(second, dataset="d")

    assert query(NAMES) == [("d/friday/take1", None), ("d/take1", None)]


def test_uploads_of_one_name_get_readable_names(make_directory, store, query):
    revisions = []
    for number, source in enumerate(["midi1", "midi2", "midi2", "midi1"]):
        directory = make_directory(f"temporary{number}", {"take1.mid": source})
        path = directory / "take1.mid"
        revisions += ingest(store, [path], upload_directory=directory).revisions
        shutil.rmtree(directory)

    assert query(NAMES) == [("uploads/take1", None), ("uploads/take1 (2)", None)]
    assert revisions == [1, 2]
    assert query("SELECT DISTINCT origin_path FROM source_files") == [("upload:/take1.mid",)]


@pytest.mark.slow
def test_a_removed_take_stays_removed_until_it_is_named(corrected, store, ingest_twice, query):
    removal.remove_items(store, "take1")
    move(corrected / "take1.mid", corrected / "again.mid")

    report = ingest_twice(corrected, align=True)
    assert (report.revisions, query(NAMES)) == ([], [])
    assert "s/take1 was removed in revision" in report.unowned[0]

    ingest_twice(corrected / "again.mid")
    assert (query(NAMES), query(EDITS)) == ([("s/again", "piece")], ALL_EDITS)


@pytest.mark.slow
@pytest.mark.parametrize(("removed", "path"), [("s", "."), ("piece", "take1.mid")])
def test_removed_items_return_whole(corrected, store, ingest_twice, query, removed, path):
    removal.remove_items(store, removed)
    ingest_twice(corrected / path)
    history.undo_revision(store)

    ingest_twice(corrected / path)

    assert (query(NAMES), query(EDITS)) == ([("s/take1", "piece")], ALL_EDITS)


@pytest.mark.slow
def test_a_restored_take_moves_to_the_current_score(corrected, store, ingest_twice, query):
    removal.remove_items(store, "take1")
    score = corrected / "piece.musicxml"
    score.write_text(score.read_text().replace('id="n', 'id="m'))
    ingest_twice(score)

    ingest_twice(corrected / "take1.mid")

    assert query(EDITS) == ALL_EDITS
    assert query("SELECT max(score_note_id) FROM notes WHERE is_corrected") == [("m5-1",)]


@pytest.mark.slow
def test_an_unaligned_take_belongs_to_the_score_that_it_plays(make_directory, ingest_twice, query):
    ingest_twice(make_directory("s", {"piece.musicxml": "other score", "take1.mid": "midi1"}))

    ingest_twice(make_directory("s", {"more/minuet.musicxml": "score"}))
    assert query(NAMES) == [("s/take1", "more/minuet")]

    ingest_twice(make_directory("s", {"take2.mid": "midi2"}))
    assert query(NAMES) == [("s/take1", "more/minuet"), ("s/take2", "more/minuet")]


@pytest.mark.slow
def test_a_recording_is_identified_by_its_sound(make_directory, ingest_twice, query, store):
    soundfile = pytest.importorskip("soundfile")
    rng = np.random.default_rng(0)
    first, second = (rng.normal(size=96_000) * rng.random(120).repeat(800) ** 4 / 5 for _ in "12")
    directory = make_directory("s", {"a.wav": b""})
    soundfile.write(directory / "a.wav", first, 8000)
    ingest_twice(directory)
    labels.add_time_label(store, "a.wav", "marker", 6.0, "cough")

    move(directory / "a.wav", directory / "b.wav")
    ingest_twice(directory)
    soundfile.write(directory / "b.wav", first[16_000:], 8000)
    ingest_twice(directory)
    soundfile.write(directory / "b.wav", second, 8000)
    ingest_twice(directory)

    assert query(NAMES) == [("s/b.wav", None), ("s/b.wav (2)", None)]
    assert query("SELECT performance, round(time_sec, 1) FROM time_labels") == [("s/b.wav", 4.0)]


def test_an_undone_ingest_can_be_repeated(make_directory, store, ingest_twice, query):
    ingest_twice(make_directory("s", {"piece.musicxml": "score"}))
    ingest_twice(directory := make_directory("s", {"take1.mid": "midi1"}))
    history.undo_revision(store)

    ingest_twice(directory)

    assert query(NAMES) == [("s/take1", "piece")]


@pytest.mark.slow
def test_removing_a_piece_closes_every_alignment_to_it(
    corrected, make_directory, store, ingest_twice, query
):
    ingest_twice(make_directory("s", {"ode/ode.musicxml": "other score"}))
    with store.write("Point the take at another piece") as revision:
        revision.replace("stored_performances", {"performance_id": 1}, piece_id=2)

    removal.remove_items(store, "s/piece", "piece")

    assert query("SELECT alignment_id FROM performances") == [(None,)]


@pytest.mark.slow
@pytest.mark.parametrize("score_path", ["piece.musicxml", "editions/piece.musicxml"])
def test_a_real_score_replaces_an_inferred_one(
    make_directory, store, ingest_twice, query, score_path
):
    ingest_twice(make_directory("s", {"take1.mid": "midi1"}))
    extract_set_scores(store, "s", BeatHints())
    metadata.set_metadata(store, "piece", "take1 (inferred)", {"title": "Menuet"})
    ingest_twice(make_directory("s", {"ode.musicxml": "other score"}))
    assert query(NAMES) == [("s/take1", "take1 (inferred)")]

    ingest_twice(make_directory("s", {score_path: "score"}))

    assert query("SELECT DISTINCT score_source FROM scores") == [("musicxml",)]
    assert query("SELECT count(*) FROM pieces WHERE title = 'Menuet'") == [(1,)]
    assert query("SELECT piece, quality > 0.9 FROM performances") == [
        (score_path.removesuffix(".musicxml"), True)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("is_score_later", [False, True])
def test_takes_find_their_score_anywhere_in_the_dataset(
    make_directory, ingest_twice, query, is_score_later
):
    takes = {"match/player/x_v1.match": "match1", "midi/other/y.mid": "midi2"}
    scores = {"musicxml/a.musicxml": "other score", "musicxml/b.musicxml": "score"}
    if is_score_later:
        ingest_twice(make_directory("s", takes))

    report = ingest_twice(make_directory("s", takes | scores))

    assert query(NAMES) == [("s/other/y", "b"), ("s/player/x_v1", "b")]
    assert query("SELECT piece, score_source FROM scores ORDER BY 1") == [
        ("a", "musicxml"),
        ("b", "musicxml"),
    ]
    assert report.to_rows()[0]["performances"] == (0 if is_score_later else 2)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"midi_aligned/a.mid": "midi1", "beats/a.txt": BEATS}, ["s/midi_aligned/a"]),
        (
            {"piano/1/a.mid": "midi1", "piano/2/a.mid": "midi2", "beat_times/2/a.txt": BEATS},
            ["s/piano/2/a"],
        ),
        ({"monday/a.mid": "midi1", "friday/beats/a.txt": BEATS}, []),
    ],
)
def test_labels_in_a_sibling_directory_find_their_take(
    make_directory, ingest_twice, query, files, expected
):
    ingest_twice(make_directory("s", files))

    assert [name for (name,) in query("SELECT DISTINCT performance FROM time_labels")] == expected


@pytest.mark.slow
@pytest.mark.parametrize("column", ["midi_filename", "midi_path", "Audio Path"])
def test_a_manifest_names_files_in_its_own_words(
    make_directory, store, ingest_twice, query, column
):
    table = f"split,{column}\ntrain,2020/take1.midi\n".encode()
    directory = make_directory("s", {"2020/take1.midi": "midi1", "list.csv": table})
    ingest_twice(directory / "2020")

    metadata.import_manifest(store, directory / "list.csv")

    assert query("SELECT name, key, value FROM metadata") == [("2020/take1", "split", "train")]
