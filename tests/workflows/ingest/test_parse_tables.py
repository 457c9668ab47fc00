"""The corresp and match files of Nakamura's tool, with and without the files that they align."""

import pytest

from corpus.workflows.ingest.run import ingest

PAIRS = "SELECT score_note_id, match_kind, round(onset_sec, 4) FROM notes ORDER BY ALL"
NAMES = ("C", "C#", "D", "Eb", "E", "F", "F#", "G", "G#", "A", "Bb", "B")


@pytest.fixture
def truth(make_directory, ingest_twice, query, new_store):
    """A demo performance's pairs, and both files for it."""
    store = new_store()
    ingest_twice(make_directory("truth", {"a.musicxml": "score", "a.match": "match1"}), into=store)
    notes = query(
        "SELECT match_kind, onset_sec, offset_sec, played_pitch, velocity, onset_quarter, pitch"
        " FROM notes",
        store,
    )
    corresp, match = ["// alignID alignOntime"], ["//Version: ScorePerfmMatch_v170503"]
    for n, (kind, onset, offset, played, velocity, quarter, pitch) in enumerate(notes):
        left, right = "*\t-1\t*\t-1\t-1", "*\t-1\t*\t-1\t-1"
        if kind in ("match", "deletion"):
            right = f"{n}\t{quarter / 2}\tX\t{pitch}\t80"
        if played:
            name = f"{NAMES[played % 12]}{played // 12 - 1}"
            left = f"{n}\t{onset}\t{name}\t{played}\t{velocity}"
            index = f"{quarter * 500:.0f}\tP1-1-{n}" if kind == "match" else "0\t*"
            match.append(f"{n}\t{onset}\t{offset}\t{name}\t{velocity}\t64\t0\t0\t{index}\t0\t-")
        corresp.append(f"{left}\t{right}\t")
    files = {"a_infer_corresp.txt": corresp, "a_infer_match.txt": match}
    return query(PAIRS, store), {name: "\n".join(lines).encode() for name, lines in files.items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a_infer_corresp.txt", "a_infer_match.txt"])
def test_either_file_links_the_midi_file_to_the_score(
    truth, make_directory, ingest_twice, query, name
):
    pairs, files = truth

    ingest_twice(
        make_directory("set", {"minuet.musicxml": "score", "a.mid": "midi1", name: files[name]})
    )

    assert query(PAIRS) == pairs


@pytest.mark.slow
def test_both_files_are_enough_alone_but_corresp_is_not(
    truth, make_directory, ingest_twice, query, store
):
    pairs, files = truth
    directory = make_directory("set", files)
    assert "key releases" in ingest(store, [directory / "a_infer_corresp.txt"]).refusals[0]

    assert "4/4" in ingest_twice(directory).warnings[0]

    assert sorted((row[1:] for row in query(PAIRS)), key=str) == sorted(
        (row[1:] for row in pairs), key=str
    )
