import re
import shutil
from copy import deepcopy

import pytest
from lxml import etree

from corpus.errors import ConflictError
from corpus.formats.midi import read_midi, write_midi
from corpus.music.performance import Performance, PlayedNotes
from corpus.workflows.align.stored import align_set
from corpus.workflows.curation import collections, history, labels, matches, metadata
from corpus.workflows.ingest.run import ingest

pytestmark = pytest.mark.slow  # Each test ingests several times.

PIECE, MINUET = "petzold_minuet", "petzold_minuet_synthetic1"
PAIRS = (
    "SELECT played_index, pitch, pass_number, match_kind, is_corrected FROM notes"
    f" WHERE performance = 'demo/{MINUET}' AND played_index IS NOT NULL ORDER BY ALL"
)
PERSON_LABELS = (
    "SELECT kind, label, written_quarter FROM score_labels WHERE origin = 'person' ORDER BY 1"
)


def edit_score(files, change):
    path = files / "scores" / f"{PIECE}.musicxml"
    tree = etree.parse(path)
    change(tree)
    tree.write(path)
    return path


def add_a_bar_and_renumber(tree):
    bars = tree.findall("part/measure")
    bars[1].addprevious(deepcopy(bars[4]))
    for number, note in enumerate(tree.iter("note"), 1):
        note.set("id", f"n{number}")


def correct(store):
    matches.link_notes(store, MINUET, "n14", "n0")
    labels.set_melody(store, PIECE, "n11")
    labels.set_spelling(store, PIECE, "n14", "Fb")
    labels.add_score_label(store, PIECE, "cadence", 21, "HC")
    metadata.set_metadata(store, "piece", PIECE, {"title": "Menuet"})


@pytest.fixture(params=["imported", "computed"])
def corrected(request, store, files):
    if request.param == "computed":
        for path in (files / "match").iterdir():
            path.unlink()
    ingest(store, [files])
    if request.param == "computed":
        align_set(store, "demo")
    correct(store)
    return store


def test_corrections_follow_their_notes_into_a_renumbered_score(corrected, files, query):
    pairs = query(PAIRS, store=corrected)
    last = history.get_last_revision(corrected)

    report = ingest(corrected, [edit_score(files, add_a_bar_and_renumber)], dataset="demo")

    assert not [text for text in report.warnings if "no longer fits" in text]
    assert query(PAIRS, store=corrected) == pairs
    assert query(PERSON_LABELS, store=corrected) == [
        ("cadence", "HC", 24),
        ("melody", "true", 6),
        ("spelling", "Fb5", 9),
    ]
    assert query("SELECT count(*) FROM scores WHERE piece = ?", PIECE, store=corrected) == [(1,)]
    in_new_bar = "SELECT DISTINCT match_kind, pass_number FROM notes WHERE piece = ?"
    in_new_bar += " AND written_quarter >= 3 AND written_quarter < 6 ORDER BY 2"
    assert query(in_new_bar, PIECE, store=corrected) == [("deletion", 1), ("deletion", 2)]

    history.undo_revision(corrected)
    assert history.diff_revisions(corrected, last).num_rows == 0


def test_corrections_that_no_longer_fit_are_listed(corrected, files, query):
    def change(tree):
        tree.find(".//note[@id='n14']/pitch/step").text = "A"
        pitch = tree.find(".//note[@id='n11']/pitch")
        pitch.getparent().replace(pitch, etree.Element("rest"))

    report = ingest(corrected, [edit_score(files, change).parents[1]])

    lost = sorted(re.findall(r"the correction '(\w+ [\w-]+)", " ".join(report.warnings)))
    assert lost == ["match n14-1", "melody true", "spelling Fb5"]
    assert query(PERSON_LABELS, store=corrected) == [("cadence", "HC", 21)]
    assert query("SELECT count(*) FROM notes WHERE is_corrected", store=corrected) == [(0,)]


def test_a_changed_match_file_keeps_the_corrections_and_brings_its_own_changes(store, files, query):
    ingest(store, [files])
    correct(store)
    path = files / "match" / f"{MINUET}.match"
    path.write_text(
        re.sub(r"(snote\(n5-1.*\))-note", r"\1-deletion.\ninsertion-note", path.read_text())
    )

    assert ingest(store, [files]).warnings == []

    changes = history.diff_revisions(store).to_pylist()
    assert [row["after"] for row in changes if row["what"] == "match"] == ["omitted", "inserted"]
    assert (0, 76, 1, "match", True) in query(PAIRS, store=store)


def test_corrections_move_from_a_rebuilt_score_to_the_real_one(store, files, query):
    ingest(store, [files / "match"], dataset="demo")
    correct(store)
    matches.unlink_notes(store, MINUET, "n5-2")
    pairs = query(PAIRS.replace("pass_number, ", ""), store=store)

    report = ingest(store, [files / "scores"], dataset="demo")

    assert report.warnings == []
    assert query(PAIRS.replace("pass_number, ", ""), store=store) == pairs
    decided = "SELECT score_note_id FROM notes WHERE is_corrected ORDER BY 1"
    assert query(decided, store=store) == [("n14-1",), ("n5-2",), (None,)]
    assert [row[2] for row in query(PERSON_LABELS, store=store)] == [21, 3, 6]
    assert query("SELECT title FROM pieces WHERE piece = ?", PIECE, store=store) == [("Menuet",)]


def test_a_trimmed_recording_keeps_its_alignment_and_beats(store, files, query):
    for path in (files / "match").iterdir():
        path.unlink()
    ingest(store, [files])
    align_set(store, "demo")
    matches.confirm_matches(store, MINUET, ["n1", "n14"])
    labels.add_time_label(store, MINUET, "beat", 4.0)
    path = files / "midi" / f"{MINUET}.mid"
    notes = read_midi(path.read_bytes()).notes.take(slice(1, None)).get_arrays()
    earlier = {name: notes[name] - 0.5 for name in ("onset_sec", "offset_sec")}
    path.write_bytes(write_midi(Performance(PlayedNotes.from_arrays(**notes | earlier))))

    (warning,) = ingest(store, [files]).warnings

    assert "match n1-1 with n0" in warning
    assert query(
        "SELECT score_note_id, played_index FROM notes WHERE is_corrected", store=store
    ) == [("n14-1", 12)]
    assert query("SELECT round(time_sec, 2) FROM time_labels", store=store) == [(3.5,)]


def test_another_piece_under_the_same_name_takes_nothing_away(corrected, files, query):
    pairs = query(PAIRS, store=corrected)
    other = (files / "scores" / "beethoven_fur_elise.musicxml").read_bytes()
    (files / "scores" / f"{PIECE}.musicxml").write_bytes(other)

    report = ingest(corrected, [files])

    assert (report.warnings, query("SELECT count(*) FROM pieces", store=corrected)) == ([], [(3,)])
    assert query(PAIRS, store=corrected) == pairs
    assert len(query(PERSON_LABELS, store=corrected)) == 3


def test_a_dataset_cannot_take_the_name_of_a_collection(small, files):
    collections.create_collection(small, "Minuets", [PIECE])

    with pytest.raises(ConflictError, match="names a collection"):
        ingest(small, [files], dataset="minuets")


def test_real_matches_and_beats_outlast_new_ids_that_the_match_file_lacks(
    store, data, tmp_path, query
):
    directory = shutil.copytree(
        data / "asap/Bach/Fugue/bwv_846", tmp_path / "bach", copy_function=shutil.copyfile
    )
    ingest(store, [directory])
    path = directory / "xml_score.musicxml"
    path.write_text(re.sub(r'id="n(\d+)"', lambda m: f'id="n{int(m[1]) + 1}"', path.read_text()))

    ingest(store, [path])

    assert query("SELECT count(DISTINCT score_id) FROM stored_alignments", store=store) == [(2,)]
    for sql in (
        "SELECT played_index, pitch, onset_quarter, match_kind, is_unison FROM notes ORDER BY ALL",
        "SELECT time_sec, value FROM time_labels ORDER BY ALL",
    ):
        assert query(sql, store=store) == query(sql, store=store, as_of=1)
