from dataclasses import replace

import numpy as np
import pytest

import corpus
from corpus.beats.tracker import BeatHints, track_beats
from corpus.errors import CorpusError
from corpus.formats.musicxml import read_musicxml
from corpus.formats.musicxml_writer import write_musicxml
from corpus.music.metre import Beats, Metre
from corpus.music.performance import Performance, PlayedNotes
from corpus.notation.spelling import spell_notes
from corpus.notation.transcription import transcribe_notes


def select_struck_notes(score):
    notes = score.notes.take(score.notes.is_struck)
    return notes.take(np.argsort([int(name[1:]) for name in notes.note_id]))


@pytest.mark.slow
def test_the_command_writes_the_waltz_as_it_was_composed(waltz, waltz_midi, store, run_cli):
    import partitura
    import verovio

    output = waltz_midi.with_suffix(".musicxml")
    run_cli(store, "extract", waltz_midi, "-o", output)

    score = read_musicxml(output.read_bytes())
    notes = select_struck_notes(score)
    assert (notes.onset_tick / score.ticks_per_quarter).tolist() == waltz.beat.tolist()
    assert set(zip(score.measures.beats, score.measures.key_fifths, strict=True)) == {(3, 2)}
    assert set(notes.step[notes.alter != 0]) == {"F", "C"}
    assert (notes.staff == np.where(notes.pitch > 62, 1, 2)).mean() > 0.97
    assert len(partitura.load_musicxml(output).note_array()) == len(notes)
    assert verovio.toolkit().loadFile(str(output))


def test_given_beats_set_the_pickup_and_an_odd_bar(waltz, waltz_midi, store, tmp_path):
    downbeats = {1, 4, 7, *range(9, 80, 3)}
    lines = [f"{t}\t{t}\t{'db' if n in downbeats else 'b'}" for n, t in enumerate(waltz.beats_sec)]
    (tmp_path / "beats.txt").write_text("\n".join(lines))

    corpus.open(store.path).extract_file(
        waltz_midi, tmp_path / "out.musicxml", beats=tmp_path / "beats.txt", metre="3/4"
    )

    score = read_musicxml((tmp_path / "out.musicxml").read_bytes())
    assert (score.measures.duration_ticks[:5] / score.ticks_per_quarter).tolist() == [1, 3, 3, 2, 3]


def test_the_output_never_replaces_the_midi_file(waltz_midi, store):
    with pytest.raises(CorpusError, match=r"must end in \.musicxml"):
        corpus.open(store.path).extract_file(waltz_midi, waltz_midi)


@pytest.mark.parametrize(("semitones", "tonic"), [(1, -3), (2, 4), (-6, -4), (-3, 5)])
def test_spelling_follows_the_key(waltz, semitones, tonic):
    notes = waltz.performance.notes

    fifths, _ = spell_notes(replace(notes, pitch=notes.pitch + semitones))

    assert set(fifths) == set(range(tonic - 1, tonic + 6))


def test_triplets_are_written_as_triplets():
    beat = np.arange(48) / 3
    notes = PlayedNotes.from_arrays(
        onset_sec=0.6 * beat,
        offset_sec=0.6 * beat + 0.19,
        note_id=[f"n{index}" for index in range(48)],
        pitch=np.tile([60, 64, 67], 16),
    )

    score, _ = transcribe_notes(
        notes, Beats(0.6 * np.arange(17), np.arange(17) % 4 == 0, Metre(4, 4))
    )

    assert score.notes.onset_tick / score.ticks_per_quarter == pytest.approx(beat)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_notes_survive_the_round_trip(seed):
    rng = np.random.default_rng(seed)
    onset = np.cumsum(rng.exponential(0.03 + 0.1 * seed, 200))
    notes = PlayedNotes.from_arrays(
        onset_sec=onset,
        offset_sec=onset + rng.exponential(0.5, 200) * rng.integers(2, size=200),
        note_id=[f"n{index}" for index in range(200)],
        pitch=rng.integers(*[(21, 109), (60, 63)][seed % 2], 200),
    )
    metre = [None, Metre(6, 8), Metre(5, 16)][seed % 3]

    score, alignment = transcribe_notes(
        notes, track_beats(Performance(notes), BeatHints(metre=metre))
    )

    matched = notes.pitch[alignment.links.kind == "match"]
    assert (
        select_struck_notes(read_musicxml(write_musicxml(score))).pitch.tolist() == matched.tolist()
    )


@pytest.mark.slow
def test_an_inferred_score_serves_the_views_and_keeps_corrections(waltz, waltz_midi, store):
    db = corpus.open(store.path, progress=False)
    db.ingest(waltz_midi.parent)

    db.extract("takes")
    revisions = len(db.log())
    db.extract("takes")

    assert len(db.log()) == revisions
    assert db.sql("SELECT score_source FROM pieces").score_source.tolist() == ["inferred"]
    notes = db.sql("FROM notes ORDER BY played_index")
    assert set(notes.match_kind) == {"match"}
    assert notes.onset_quarter.tolist() == waltz.beat.tolist()
    assert db.study("tempo", "takes").tempo_qpm[0] == pytest.approx(109, rel=0.05)
    assert db.extract("takes", metre="2/4").metre.tolist() == ["2/4"]
    db.unlink("waltz", notes.score_note_id[3])
    assert db.extract("takes", metre="3/4").empty


def test_real_scores_are_left_alone(demo_store):
    assert corpus.open(demo_store.path, progress=False).extract("demo").empty
