"""DCML's tables of notes, measures and harmonies, on a synthetic piece."""

import random
from contextlib import suppress

import pytest

from corpus.errors import FormatError
from corpus.formats.dcml import compute_chord_tones, read_label_table
from corpus.formats.scores import read_score
from corpus.music.repeats import compute_full_path
from corpus.workflows.ingest.run import ingest
from corpus.workflows.score_files import read_score_file
from tests.formats.damage import damage_text

# Each triad's tones on the line of fifths, in C major.
TRIADS = {
    **{"I": (0, 4, 1), "V": (1, 5, 2), "IV": (-1, 3, 0)},
    **{"ii": (2, -1, 3), "vi": (3, 0, 4), "iii": (4, 1, 5)},
}
CHORDS = ["I", "V", "vi", "iii", "IV", "I", "ii", "V", "vi", "ii", "V", "I"]
NOTE_HEADER = "mc mc_onset duration midi tpc staff voice timesig tied gracenote chord_id"
MEASURE_HEADER = "mc mn timesig act_dur mc_offset keysig repeats volta next markers jump_bwd"


def format_table(header, rows):
    return "\n".join("\t".join(map(str, row)) for row in [header.split(), *rows]).encode()


def format_notes(chords, transposition_fifths=0):
    rows = [
        (mc, f"{beat}/4", "1/4", 60 + 7 * (tpc := fifths + transposition_fifths) % 12, tpc)
        for mc, chord in enumerate(chords, 1)
        for beat, fifths in enumerate(TRIADS[chord])
    ]
    return format_table(NOTE_HEADER, [(*row, 1, 1, "3/4") for row in rows])


def format_measures(signs):
    """Each of `signs` holds a measure's repeats, volta, next, markers and jump_bwd."""
    rows = [(mc, mc, "3/4", "3/4", 0, 0, *sign.split("|")) for mc, sign in enumerate(signs, 1)]
    return format_table(MEASURE_HEADER, rows)


def format_harmonies(chords):
    rows = [(mc, 0, "C." * (mc == 1) + chord) for mc, chord in enumerate(chords, 1)]
    return format_table("mc mc_onset label", rows)


def read_tables(notes, signs):
    return read_score(notes, "x.notes.tsv", measure_table=format_measures(signs))


def test_ties_grace_notes_and_staves_are_read():
    rows = [
        (1, 0, "3/4", 49, -5, 2, 1, "3/4", 1, "", 9),
        (1, 0, "1/4", 72, 0, 1, 1, "3/4", "", "", 3),
        (1, 0, 0, 74, 2, 1, 1, "3/4", "", "grace16", 2),
        (1, 0, 0, 76, 4, 1, 1, "3/4", "", "acciaccatura", 1),
        (2, 0, "1/12", 49, -5, 2, 1, "3/4", -1, "", 10),
    ]

    score = read_tables(format_table(NOTE_HEADER, rows), ["", ""])

    notes = score.notes
    assert notes.pitch.tolist() == [76, 74, 72, 49, 49]
    assert notes.grace_order.tolist() == [2, 1, 0, 0, 0]
    assert notes.voice.tolist() == [1, 1, 1, 5, 5]
    assert (notes.step[3], notes.alter[3], notes.octave[3]) == ("D", -1, 3)
    assert (notes.marks[0], notes.tied_from[4]) == ("slashed", 3)
    assert 3 * notes.duration_ticks[3] == 10 * score.ticks_per_quarter


@pytest.mark.parametrize(
    ("signs", "expected"),
    [
        (["", "start", "end|1", "|2|\u22121"], [0, 1, 2, 1, 3]),
        (["", "start", "end|1", "|1"], [0, 1, 2, 1, 3]),
        (["", "", "", "lastMeasure||3, -1"], [0, 1, 2, 3, 2, 3]),
        (["end", "|||fine", "", "||1||start"], [0, 0, 1, 2, 3, 0, 1]),
        (["", "|||segno", "|||fine", "||2||segno"], [0, 1, 2, 3, 1, 2]),
    ],
    ids=["endings", "endings all numbered 1", "only in next", "da capo", "dal segno"],
)
def test_repeats_come_from_the_table_of_measures(signs, expected):
    assert (
        compute_full_path(read_tables(format_notes(CHORDS[:4]), signs).measures).tolist()
        == expected
    )


@pytest.mark.parametrize(
    ("chord", "global_key", "local_key", "expected"),
    [
        ("V7/ii", "C", "", {9, 1, 4, 7}),
        ("#viio7", "a", "", {8, 11, 2, 5}),
        ("V(4)", "C", "V", {2, 6, 9, 7}),
        ("Ger", "c", "", {8, 0, 3, 6}),
        ("@none", "C", "", set()),
    ],
)
def test_chord_tones(chord, global_key, local_key, expected):
    assert compute_chord_tones(chord, global_key, local_key) == sum(1 << pc for pc in expected)


@pytest.mark.parametrize(
    ("annotated", "edition"),
    [
        (CHORDS, CHORDS[:8] * 2 + CHORDS[8:]),
        (CHORDS, CHORDS[:3] + CHORDS[4:]),
        (CHORDS, CHORDS * 2),
        (["I", "V", "IV", "I"], ["I", "V", "I", "V", "IV", "I", "IV", "I"]),
        (CHORDS, CHORDS),
    ],
    ids=["repeat written out", "bar left out", "all twice", "two short repeats", "same"],
)
def test_labels_for_another_edition_are_placed_by_the_notes(annotated, edition):
    score, warnings = read_tables(format_notes(edition), [""] * len(edition)), []

    labels = read_label_table(format_harmonies(annotated), score, warnings)

    harmonies = labels.take(labels.kind == "harmony")
    assert harmonies.label.tolist() == edition
    assert harmonies.onset_tick.tolist() == score.measures.onset_tick.tolist()
    assert any("another edition" in text for text in warnings) == (annotated != edition)


def test_labels_that_fit_no_passage_are_refused():
    score = read_tables(format_notes(CHORDS, transposition_fifths=6), [""] * len(CHORDS))

    with pytest.raises(FormatError, match="only 0% of the score's notes belong"):
        read_label_table(format_harmonies(CHORDS), score, [])


@pytest.mark.slow
@pytest.mark.parametrize("damaged_index", range(3), ids=["notes", "measures", "harmonies"])
def test_a_damaged_table_loads_soundly_or_is_refused(damaged_index):
    rng = random.Random(0)
    for _ in range(60):
        signs = ["||2", "start||3", "end|1|2", "|2|-1"]
        tables = [format_notes(CHORDS[:4]), format_measures(signs), format_harmonies(CHORDS[:4])]
        tables[damaged_index] = damage_text(tables[damaged_index], rng)
        for measure_table in (None, tables[1]):
            with suppress(FormatError):
                score = read_score(tables[0], "x.notes.tsv", measure_table=measure_table)
                end_tick = score.measures.duration_ticks.sum()
                assert (
                    len(compute_full_path(score.measures))
                    and score.notes.onset_tick.max() <= end_tick
                )
                labels = read_label_table(tables[2], score, [])
                assert ((labels.onset_tick >= 0) & (labels.onset_tick <= end_tick)).all()


def test_labels_by_note_id_need_the_same_pitch():
    score = read_tables(format_notes(CHORDS), [""] * len(CHORDS))

    with pytest.raises(FormatError, match="notes that the score lacks"):
        read_label_table(b"id,pitch,label\nn1,61,C.I\n", score, [])


@pytest.mark.slow
def test_a_corpus_loads_with_its_labels_and_follows_its_table_of_measures(
    make_directory, ingest_twice, query, store
):
    signs = [""] * len(CHORDS)
    directory = make_directory(
        "haydn_sonatas",
        {
            "notes/01-1.notes.tsv": format_notes(CHORDS),
            "measures/01-1.measures.tsv": format_measures(signs),
            "harmonies/01-1.harmonies.tsv": format_harmonies(CHORDS),
            "MS3/01-1.mscx": b"<museScore/>",
        },
    )
    ingest_twice(directory)
    assert query("SELECT piece, composer FROM pieces") == [("01-1", "Haydn")]
    assert query("SELECT count(*) FROM written_notes") == [(3 * len(CHORDS),)]
    assert ingest(store, [directory]).revisions == []

    table = directory / "measures/01-1.measures.tsv"
    table.write_bytes(format_measures([*signs[1:], "end"]))
    ingest_twice(directory)
    table.write_bytes(format_measures([*signs[1:], "end"]).replace(b"3/4", b"04-Mar", 1))
    refusals = ingest(store, [directory]).refusals

    assert "01-1.measures.tsv:2: timesig is '04-Mar'" in refusals[0]
    current = "score_id IN (SELECT score_id FROM pieces)"
    assert query(f"SELECT max(repeat_times) FROM stored_measures WHERE {current}") == [(2,)]
    harmonies = query(
        "SELECT label FROM score_labels WHERE kind = 'harmony' ORDER BY written_quarter"
    )
    assert [label for (label,) in harmonies] == CHORDS


def test_a_command_finds_the_measures_of_a_table_of_notes(make_directory):
    notes = (
        make_directory("set", {"notes/a.notes.tsv": format_notes(CHORDS[:2])}) / "notes/a.notes.tsv"
    )
    with pytest.raises(FormatError, match=r"needs a\.measures\.tsv"):
        read_score_file(notes)

    make_directory("set", {"measures/a.measures.tsv": format_measures(["", "end"])})

    assert compute_full_path(read_score_file(notes).measures).tolist() == [0, 1, 0, 1]
