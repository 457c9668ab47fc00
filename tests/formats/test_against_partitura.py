"""partitura as an independent reader."""

import warnings
from collections import Counter

import numpy as np
import partitura
import pytest

from corpus.formats.match import write_match
from corpus.formats.scores import read_score

pytestmark = pytest.mark.filterwarnings("ignore")
# How many of our notes partitura reads otherwise, and why.
EXPECTED_DIFFERENCES = {
    "tie_mismatch.krn": 2,  # A tie that passes over a note of its own pitch.
    "voice_duplication.krn": 9,  # It loses the spine that follows spaces instead of a tab.
    "CRIM_Mass_0030_4.mei": 12,  # It skips editorial accidentals.
    "Schubert_An_die_Sonne_D.439.mei": 1,  # It skips the key signature.
    "test_articulation.mei": 5,  # It skips octave lines.
    "test_divs_tuplet.mei": 9,  # It skips the staff's transposition.
}


@pytest.mark.parametrize(
    "path",
    [
        "batik/scores/kv279_2.musicxml",
        "vienna4x22/musicxml/Chopin_op10_no3.musicxml",
        "vienna4x22/musicxml/Schubert_D783_no15.musicxml",
        "asap/Bach/Fugue/bwv_858/xml_score.musicxml",
        "format-samples/partitura/mxl/mozart_k265_6.mxl",
        "format-samples/partitura/musicxml/test_grace_note.xml",
        "format-samples/partitura/musicxml/test_multi_part.xml",
        "format-samples/partitura/musicxml/test_note_ties_divs.xml",
    ],
)
def test_struck_notes_agree(data, real_score, path):
    theirs = {}
    for part in partitura.load_musicxml(data / path, force_note_ids="keep").parts:
        quarter = part.quarter_map
        for note in part.notes_tied:
            times = quarter([note.start.t, note.end_tied.t]) - quarter(part.first_point.t)
            theirs[note.id] = pytest.approx((note.midi_pitch, *times))

    score = real_score(data / path)

    notes, per_quarter = score.notes.take(score.notes.is_struck), score.ticks_per_quarter
    ends = notes.onset_tick + notes.duration_ticks
    values = zip(notes.pitch, notes.onset_tick / per_quarter, ends / per_quarter, strict=True)
    assert dict(zip(notes.note_id, values, strict=True)) == theirs


def assert_same_pairs(file, performance, alignment):
    links, notes = file.alignment.links, file.performance.notes
    played = {note["id"]: note for note in performance[0].notes}
    ours = links.take(links.kind == "match")
    ids = map(file.score.format_score_note_id, ours.written_index, ours.pass_number, strict=False)
    theirs = {
        a["score_id"]: played[a["performance_id"]] for a in alignment if a["label"] == "match"
    }
    assert len(theirs) == len(ours)
    keys = ("midi_pitch", "note_on", "note_off", "velocity")
    values = np.array([notes.pitch, notes.onset_sec, notes.offset_sec, notes.velocity])
    expected = [[theirs[name][key] for key in keys] for name in ids]
    np.testing.assert_allclose(values.T[ours.played_index], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["kv280_2", "Shi05M", "ChenS03", "Hou02M"])
def test_matched_pairs_agree(real_files, real_match, name):
    assert_same_pairs(real_match(name), *partitura.load_match(real_files(name)[0]))


@pytest.mark.parametrize("name", ["kv282_2", "Chopin_op38_p01"])
@pytest.mark.slow
def test_partitura_reads_a_written_file(real_match, tmp_path, name):
    file = real_match(name)
    path = tmp_path / "written.match"
    path.write_bytes(write_match(file.score, file.performance, file.alignment, file.info))

    performance, alignment, score = partitura.load_match(path, create_score=True)

    assert_same_pairs(file, performance, alignment)
    assert len(alignment) == len(file.alignment.links)
    onsets = {note["id"]: note["onset_beat"] for note in score[0].note_array()}
    lines = [line.split(",") for line in path.read_text().splitlines() if line.startswith("snote")]
    assert onsets == {fields[0][6:]: pytest.approx(float(fields[7]), abs=1e-3) for fields in lines}


def count_notes(onsets, durations, pitches):
    onsets = np.array(onsets, dtype=float)
    rows = np.round([onsets - onsets.min(), np.array(durations, dtype=float), pitches], 3)
    return Counter(map(tuple, rows.T.tolist()))


@pytest.mark.slow
def test_every_sample_agrees_with_partitura(data):
    import partitura

    paths = (data / "format-samples").rglob("*")
    paths = [path for path in paths if path.suffix in (".krn", ".mei") and path.stem != "mensural"]
    differences = {}
    for path in paths:
        score = read_score(path.read_bytes(), path.name)
        notes, per_quarter = score.notes.take(score.notes.is_struck), score.ticks_per_quarter
        with warnings.catch_warnings(action="ignore"):
            theirs = partitura.load_score(str(path)).note_array()
        expected = count_notes(theirs["onset_quarter"], theirs["duration_quarter"], theirs["pitch"])
        times = notes.onset_tick / per_quarter, notes.duration_ticks / per_quarter
        if (actual := count_notes(*times, notes.pitch)) != expected:
            differences[path.name] = (actual - expected).total()

    assert (differences, len(paths)) == (EXPECTED_DIFFERENCES, 32)
