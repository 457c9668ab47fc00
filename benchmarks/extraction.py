"""Accuracy and speed of beat tracking, from MIDI and from audio. Times are CPU seconds."""

import argparse
import resource
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import mir_eval
import numpy as np
import pandas as pd
import soundfile

from benchmarks.measuring import measure_cpu_time
from corpus.audio.alignment import align_audio_beats
from corpus.audio.onsets import detect_onsets, estimate_notes
from corpus.audio.spectrum import compute_spectrum
from corpus.beats.clusters import find_nearest
from corpus.beats.tracker import BeatHints, track_beats
from corpus.errors import FormatError
from corpus.workflows.beats.files import track_file_beats
from training.datasets import AnnotatedPerformance, load_asap_performances
from training.synthesis import RATE_HZ, synthesize_audio

EXCERPT_SEC = 60
RECORDINGS = {
    "bach_bwv858": "asap/Bach/Fugue/bwv_858/xml_score.musicxml",
    "mozart_k265": "audio/mozart_k265/mozart_k265_var1.musicxml",
}


def compute_f_measure(reference_sec, predicted_sec) -> float:
    """mir_eval's, at 70 ms, on all the beats: the first five seconds are not trimmed."""
    return mir_eval.beat.f_measure(reference_sec, predicted_sec)


def compute_recall(reference_sec, predicted_sec) -> float:
    return (
        np.abs(predicted_sec[find_nearest(predicted_sec, reference_sec)] - reference_sec) <= 0.07
    ).mean()


def report_midi_beats(asap: list[AnnotatedPerformance]) -> None:
    rows = []
    for case in asap:
        reference, row = case.beats, {"composer": case.piece.split("/")[0]}
        hints = {"": BeatHints(), "hinted ": BeatHints(reference.beats_per_minute, reference.metre)}
        for name, hint in hints.items():
            predicted = track_beats(case.performance, hint)
            downbeats = (each.time_sec[each.is_downbeat] for each in (reference, predicted))
            row[f"{name}beat F"] = compute_f_measure(reference.time_sec, predicted.time_sec)
            row[f"{name}downbeat F"] = compute_f_measure(*downbeats)
        rows.append(row)
    groups = pd.DataFrame(rows + [row | {"composer": "all"} for row in rows]).groupby("composer")
    print(groups.mean().round(3).assign(performances=groups.size()).to_string())


def track_with_librosa(sound, rate_hz: int):
    import librosa

    sound = librosa.resample(sound, orig_sr=rate_hz, target_sr=22_050)  # As librosa.load does.
    return librosa.beat.beat_track(y=sound, sr=22_050, units="time")[1]


def report_recordings(data: Path) -> None:
    for name, score in RECORDINGS.items():
        path = next((data / "audio" / name).glob("*.mp3"))
        reference = np.loadtxt(next(path.parent.glob("*_annotations.txt")), usecols=0)
        sound, rate_hz = soundfile.read(path, dtype="float32", always_2d=True)
        predicted = track_file_beats(path, BeatHints())
        track_file_beats(
            path, BeatHints(), data / score
        )  # To load the compiled code before timing.
        aligned, sec = measure_cpu_time(track_file_beats, path, BeatHints(), data / score)
        free_sec = measure_cpu_time(track_file_beats, path, BeatHints())[1]
        baseline_f = compute_f_measure(reference, track_with_librosa(sound.mean(axis=1), rate_hz))
        print(
            f"{name}: F {compute_f_measure(reference, predicted.time_sec):.3f}, librosa "
            f"{baseline_f:.3f}; with the score "
            f"{compute_recall(reference, aligned.time_sec):.3f} within 70 ms; "
            f"{len(sound) / rate_hz / max(sec, free_sec):.0f}× real time or more"
        )


def report_synthetic_audio(asap: list[AnnotatedPerformance]) -> None:
    rows = []
    for case in asap:
        played = case.performance.notes
        played = played.take(played.onset_sec < EXCERPT_SEC)
        sound = synthesize_audio(
            replace(played, offset_sec=played.offset_sec.clip(0, EXCERPT_SEC + 1))
        )
        reference = case.beats.time_sec[case.beats.time_sec < EXCERPT_SEC]
        spectrum = compute_spectrum([sound], RATE_HZ)
        attacks = detect_onsets(spectrum)
        predicted = track_beats(estimate_notes(spectrum, attacks), BeatHints())
        try:
            within = compute_recall(reference, align_audio_beats(attacks, case.score)[0].time_sec)
        except FormatError:
            within = 0
        baseline = compute_f_measure(reference, track_with_librosa(sound, RATE_HZ))
        rows.append(
            (compute_f_measure(reference, predicted.time_sec), baseline, within, within == 0)
        )
    print(
        "Synthetic audio, first minutes: F {:.3f}, librosa {:.3f}; with the score {:.3f} within "
        "70 ms, counting the {:.0%} refused as 0".format(*np.mean(rows, axis=0))
    )


def report_long_audio(data: Path) -> None:
    sound, rate_hz = soundfile.read(next(data.glob("audio/bach_bwv858/*.mp3")), dtype="int16")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "hour.wav")
        with soundfile.SoundFile(path, "w", rate_hz, sound[0].size) as file:
            while file.tell() < 3600 * rate_hz:
                file.write(sound)
        command = [sys.executable, "-m", "corpus", "beats", path]
        subprocess.run(command, check=True, capture_output=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"An hour of audio: {used.ru_maxrss / 1024:.0f} MB, {used.ru_utime + used.ru_stime:.0f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with asap and audio")
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    report_long_audio(data)  # First: a child's peak memory starts at its parent's.
    asap = load_asap_performances(data / "asap")
    report_midi_beats(asap)
    report_recordings(data)
    report_synthetic_audio(asap)


if __name__ == "__main__":
    main()
