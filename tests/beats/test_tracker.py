import json
from dataclasses import replace

import mido
import numpy as np
import pytest

import corpus
from corpus.beats.tracker import BeatHints, track_beats
from corpus.errors import CorpusError
from corpus.formats.midi import write_midi
from corpus.music.metre import Metre
from corpus.music.performance import Performance, PlayedNotes


@pytest.mark.slow
def test_the_command_follows_rubato_and_finds_the_bars(waltz, waltz_midi, store, run_cli):
    rows = json.loads(run_cli(store, "beats", waltz_midi, "--format", "json").stdout)

    assert list(rows[0]) == ["time_sec", "is_downbeat"]
    assert [row["time_sec"] for row in rows] == pytest.approx(waltz.beats_sec, abs=0.03)
    assert [row["is_downbeat"] for row in rows] == [n % 3 == 0 for n in range(len(rows))]
    assert not store.exists()


@pytest.mark.parametrize("tempo", [36, 109, 218])
def test_a_tempo_hint_chooses_the_level(waltz, tempo):
    assert track_beats(waltz.performance, BeatHints(tempo)).beats_per_minute == pytest.approx(
        tempo, rel=0.1
    )


def test_a_metre_hint_sets_the_length_of_bars(waltz):
    beats = track_beats(waltz.performance, BeatHints(109, Metre(4, 4)))

    assert np.median(np.diff(np.flatnonzero(beats.is_downbeat))) == 4


def test_fixed_beats_are_kept_wherever_they_lie(waltz):
    fixed = np.array([0.2, *(waltz.beats_sec[20:23] + 0.13), waltz.beats_sec[-1] + 9])

    beats = track_beats(waltz.performance, BeatHints(None, None, fixed, fixed[2:3]))

    assert np.isin(fixed, beats.time_sec).all()
    assert fixed[2] in beats.time_sec[beats.is_downbeat]
    assert waltz.compute_recall(beats.time_sec) > 0.8


def test_a_run_of_taps_chooses_the_level(waltz):
    eighths_sec = np.interp(np.arange(20, 24, 0.5), np.arange(73), waltz.beats_sec)

    beats = track_beats(waltz.performance, BeatHints(None, None, eighths_sec))

    assert beats.beats_per_minute == pytest.approx(218, rel=0.1)


def test_the_beats_follow_a_new_tempo(waltz):
    notes, end_sec = waltz.performance.notes, waltz.beats_sec[-1] + 3
    slower = replace(
        notes,
        onset_sec=end_sec + 1.6 * notes.onset_sec,
        offset_sec=end_sec + 1.6 * notes.offset_sec,
    )

    predicted_sec = track_beats(
        Performance(PlayedNotes.concatenate([notes, slower])), BeatHints()
    ).time_sec

    assert waltz.compute_recall(predicted_sec) > 0.95
    assert waltz.compute_recall((predicted_sec - end_sec) / 1.6) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_any_notes_give_ordered_beats_through_the_fixed_ones(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(30, 80)
    onset_sec = np.cumsum(0.07 + rng.lognormal(rng.uniform(-3, 1), rng.uniform(0, 2), count))
    notes = PlayedNotes.from_arrays(
        note_id=[f"n{index}" for index in range(count)],
        onset_sec=onset_sec,
        offset_sec=onset_sec + rng.exponential(1, count),
        pitch=rng.integers(0, 128, count),
        velocity=rng.integers(0, 128, count) * (seed % 2),
    )
    fixed_sec = rng.uniform(0, onset_sec[-1] + 20, seed % 5)
    tempo = [None, 12, 500][seed % 3]

    beats = track_beats(Performance(notes), BeatHints(tempo, None, fixed_sec, fixed_sec[:1]))

    assert len(beats.time_sec) >= 2
    assert (np.diff(beats.time_sec) > 0).all()
    assert np.isin(fixed_sec, beats.time_sec).all()
    assert np.isin(fixed_sec[:1], beats.time_sec[beats.is_downbeat]).all()


def test_tracking_goes_on_after_a_long_pause(waltz):
    notes = waltz.performance.notes
    pause = 60 * (waltz.beat >= 36)
    notes = replace(notes, onset_sec=notes.onset_sec + pause, offset_sec=notes.offset_sec + pause)

    predicted_sec = track_beats(Performance(notes), BeatHints()).time_sec

    assert (
        waltz.compute_recall(
            np.where(predicted_sec > waltz.beats_sec[36] + 59, predicted_sec - 60, predicted_sec)
        )
        > 0.95
    )


def test_unusable_files_are_refused_with_their_cause(waltz, waltz_midi, db, tmp_path):
    (tmp_path / "few.mid").write_bytes(
        write_midi(Performance(waltz.performance.notes.take(slice(5))))
    )
    (tmp_path / "cut.mid").write_bytes(waltz_midi.read_bytes()[:500])
    drums = [mido.Message("note_on", channel=9, note=36, time=240)] * 40
    mido.MidiFile(tracks=[mido.MidiTrack(drums)]).save(tmp_path / "drums.mid")

    for name, cause in [("few", "too few"), ("cut", "cut"), ("drums", "drum"), ("no", "read")]:
        with pytest.raises(CorpusError, match=f"{name}.mid: .*{cause}"):
            db.beats(tmp_path / f"{name}.mid")


@pytest.mark.parametrize("hint", [{"tempo": 0}, {"tempo": float("nan")}, {"metre": "waltz"}])
def test_a_senseless_hint_is_refused(waltz_midi, db, hint):
    with pytest.raises(CorpusError, match=r"tempo|metre"):
        db.beats(waltz_midi, **hint)


def test_stored_beats_pass_through_a_correction_and_are_written_once(waltz, waltz_midi, db):
    db.ingest(waltz_midi.parent)
    db.track_beats("takes")
    revisions = len(db.log())
    db.track_beats("takes")
    assert len(db.log()) == revisions

    corrected_sec = round(waltz.beats_sec[30] + 0.1, 3)
    db.set_time_label("waltz", "beat", corrected_sec, "beat")
    db.track_beats("takes")

    beats = db.sql("FROM time_labels WHERE kind = 'beat' AND is_effective ORDER BY time_sec")
    assert len(beats) == len(waltz.beats_sec)
    assert (beats.time_sec[30], beats.origin[30]) == (corrected_sec, "person")


@pytest.mark.slow
def test_a_matched_performance_takes_its_beats_from_the_score(demo_store):
    db = corpus.open(demo_store.path, progress=False)

    assert set(db.track_beats("demo").method) == {"score"}

    apart = db.sql(
        "SELECT max(abs(time_sec - onset_sec)) AS sec FROM time_labels JOIN"
        " (SELECT performance, onset_quarter AS value, median(onset_sec) AS onset_sec FROM notes"
        " WHERE match_kind = 'match' AND NOT is_grace GROUP BY ALL) USING (performance, value)"
        " WHERE kind = 'beat'"
    )
    assert apart.sec[0] < 0.05
