import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from corpus.audio.alignment import align_audio_beats
from corpus.audio.onsets import detect_onsets
from corpus.audio.spectrum import compute_spectrum
from corpus.beats.clusters import find_nearest
from corpus.beats.labels import compute_aligned_beats
from corpus.errors import CorpusError
from corpus.formats.match import read_match
from corpus.formats.musicxml import read_musicxml
from corpus.music.alignment import MATCH
from training.synthesis import RATE_HZ, synthesize_audio

PIECE, TAKE = "petzold_minuet", "petzold_minuet_synthetic1"


@pytest.fixture(scope="module")
def sound(waltz):
    return synthesize_audio(waltz.performance.notes)


@pytest.fixture(scope="module")
def minuet(demo_directory):
    score = read_musicxml((demo_directory / "scores" / f"{PIECE}.musicxml").read_bytes())
    return read_match((demo_directory / "match" / f"{TAKE}.match").read_bytes(), score)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["wav", "FLAC", "mp3"])
def test_a_recording_gives_its_beats(waltz, sound, db, tmp_path, suffix):
    soundfile.write(tmp_path / f"waltz.{suffix}", np.column_stack([sound, sound / 2]), RATE_HZ)

    beats = db.beats(tmp_path / f"waltz.{suffix}", tempo=110)

    assert waltz.compute_recall(beats.time_sec, 0.04) > 0.95
    assert len(beats) == pytest.approx(len(waltz.beats_sec), abs=2)


def test_the_size_of_blocks_makes_no_difference(sound):
    whole, parts = (compute_spectrum(np.array_split(sound, n), RATE_HZ) for n in (1, 1000))

    np.testing.assert_allclose(parts.amplitude, whole.amplitude, atol=1e-6)


@pytest.mark.parametrize("takes_repeats", [True, False])
def test_a_score_gives_its_beats_whichever_repeats_are_taken(minuet, takes_repeats):
    notes, links = minuet.performance.notes, minuet.alignment.links
    expected = compute_aligned_beats(minuet.score, notes, minuet.alignment)
    times, bars = expected.time_sec, expected.bar
    assert links.pass_number.max() == 2
    if not takes_repeats:
        # Start at the first repeat, which is then the only pass.
        start = np.flatnonzero(np.diff(bars) < 0)[0] + 1
        times, bars = times[start:], bars[start:]
        played = np.sort(links.played_index[links.kind == MATCH])
        notes = notes.take(played[notes.onset_sec[played] > times[0] - 0.1])

    predicted, _ = align_audio_beats(
        detect_onsets(compute_spectrum([synthesize_audio(notes)], RATE_HZ)), minuet.score
    )

    at = find_nearest(predicted.time_sec, times)
    assert (np.abs(predicted.time_sec[at] - times) < 0.07).mean() > 0.95
    assert predicted.bar[at].tolist() == bars.tolist()
    assert predicted.quarter[0] == 0


def test_unusable_recordings_are_refused_with_their_cause(sound, db, tmp_path, demo_directory):
    soundfile.write(tmp_path / "silent.wav", np.zeros(5 * RATE_HZ), RATE_HZ)
    soundfile.write(tmp_path / "short.wav", sound[: 2 * RATE_HZ], RATE_HZ)
    soundfile.write(tmp_path / "other.wav", sound, RATE_HZ)
    (tmp_path / "text.mp3").write_text("No sound.")
    causes = {"silent.wav": "silent", "short.wav": "too few", "text.mp3": "damaged"}
    soundfile.write(tmp_path / "click.wav", sound[RATE_HZ:][:100], RATE_HZ)
    soundfile.write(tmp_path / "hiss.wav", np.random.default_rng(0).random(5 * RATE_HZ), RATE_HZ)
    causes |= {"click.wav": "too short", "hiss.wav": "noise"}
    for name in ("cut.wav", "cut.flac", "cut.mp3"):
        soundfile.write(tmp_path / name, sound[: 20 * RATE_HZ], RATE_HZ)
        content = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(content[: len(content) // 2])
        causes[name] = "cut short"

    for name, cause in causes.items():
        with pytest.raises(CorpusError, match=f"{name}: .*{cause}"):
            db.beats(tmp_path / name)
    with pytest.raises(CorpusError, match="doesn't follow this score"):
        db.beats(tmp_path / "other.wav", score=demo_directory / "scores" / f"{PIECE}.musicxml")


@pytest.mark.slow
def test_without_the_extra_the_message_says_how_to_install_it(tmp_path):
    (tmp_path / "take.wav").touch()
    # In this process, the lazy import of soundfile has been resolved already.
    code = "import sys, corpus; sys.modules['soundfile'] = None; "
    code += "corpus.open('a.duckdb').beats('take.wav')"

    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path
    )

    assert "CorpusError" in done.stderr.splitlines()[-1]
    assert 'pip install ".[audio]"' in done.stderr.splitlines()[-1]


@pytest.fixture
def mixed(minuet, demo_directory, db, tmp_path):
    """The dataset demo, with a synthetic recording of one take whose second half is softer."""
    directory = shutil.copytree(demo_directory, tmp_path / "demo")
    sound = synthesize_audio(minuet.performance.notes)
    sound[len(sound) // 2 :] /= 10
    soundfile.write(directory / "live.flac", sound, RATE_HZ)
    db.ingest(directory)
    db.track_beats("demo")
    return directory


@pytest.mark.slow
def test_a_stored_recording_finds_its_score_and_has_curves(mixed, db, tmp_path):
    assert db.ingest(mixed).performances.sum() == 0

    audio = db.sql("FROM beat_curves WHERE medium = 'audio' ORDER BY time_sec")
    midi = db.sql("FROM beat_curves WHERE performance = ?", [f"demo/{TAKE}"])
    assert set(audio.piece) == {PIECE}
    both = audio.merge(midi, on="onset_quarter")
    assert both.tempo_qpm_x.corr(both.tempo_qpm_y) > 0.8
    assert midi.velocity.between(1, 127).mean() > 0.9
    first, second = np.array_split(audio.loudness_db.dropna().to_numpy(), 2)
    assert np.median(first) - np.median(second) == pytest.approx(20, abs=4)
    assert "error" not in set(db.check("demo").severity)
    db.export(tmp_path / "out", "demo")


@pytest.mark.slow
def test_the_tempo_study_sets_a_recording_beside_its_midi_file(mixed, db):
    db.align("demo")

    performers = db.study("tempo", "demo").set_index("performance")
    curves = db.study("tempo", "demo", table="curves").groupby("performance").count()

    assert performers.nearest["demo/live.flac"] == performers.performer[f"demo/{TAKE}"]
    assert curves.velocity["demo/live.flac"] == curves.loudness_db[f"demo/{TAKE}"] == 0
    assert curves.loudness_db["demo/live.flac"] > 50


@pytest.mark.slow
def test_the_real_recording_of_mozart_follows_its_score(data, db):
    stem = data / "audio" / "mozart_k265" / "mozart_k265_var1"

    beats = db.beats(f"{stem}.mp3", score=f"{stem}.musicxml")

    expected_sec = np.loadtxt(f"{stem}_annotations.txt", usecols=0)
    assert (np.abs(beats.time_sec - expected_sec) < 0.07).mean() >= 0.9
