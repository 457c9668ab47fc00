"""Beat tracking on one MIDI or audio file, without a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa

from corpus.beats.decoding import MAX_PERIOD_SEC, MIN_PERIOD_SEC
from corpus.beats.labels import add_fixed_beats, compute_aligned_beats, select_beat_labels
from corpus.beats.tracker import BeatHints, track_beats
from corpus.errors import CorpusError, FormatError, format_option
from corpus.formats.audio import AUDIO_SUFFIXES, UNSUPPORTED_AUDIO_SUFFIXES, AudioStream, open_audio
from corpus.formats.midi import read_midi
from corpus.formats.registry import TIME_LABELS, read_file
from corpus.formats.time_labels import BEAT
from corpus.ml.conv_network import Float32Array
from corpus.music.annotations import TimeLabels
from corpus.music.metre import Beats, Metre
from corpus.music.performance import Performance
from corpus.runtime.files import read_input
from corpus.runtime.progress import Progress, ignore_progress
lazy from corpus.audio.alignment import align_audio_beats
lazy from corpus.audio.onsets import detect_onsets, estimate_notes
lazy from corpus.audio.spectrum import Spectrum, compute_spectrum
lazy from corpus.matching.matcher import align
lazy from corpus.workflows.score_files import read_score_file

_MAX_OVERHANG_SEC = 30.0


@contextmanager
def prefix_errors(path: object) -> Iterator[None]:
    """Re-raise a FormatError of the block as a CorpusError whose message starts with `path`."""
    try:
        yield
    except FormatError as error:
        raise CorpusError(error.format_with_path(path)) from error


def reject_directory(path: Path) -> None:
    """Raise FormatError if `path` is a directory."""
    if path.is_dir():
        raise FormatError(
            f"this is a directory. Ingest it, then name its dataset with {format_option('on')}."
        )


def parse_hints(tempo: float | None, metre: str | None) -> BeatHints:
    """Return the validated hints for a `tempo` in beats per minute and a `metre` such as 6/8."""
    slowest, fastest = 60 / MAX_PERIOD_SEC, 60 / MIN_PERIOD_SEC
    if tempo is not None and not slowest <= tempo <= fastest:
        raise CorpusError(
            f"The tempo {tempo:g} is not from {slowest:g} to {fastest:g} beats a minute."
        )
    return BeatHints(tempo, None if metre is None else Metre.parse(metre))


def read_beat_file(path: Path, performance: Performance, min_count: int) -> TimeLabels:
    """Return the labels at `path`, which must hold `min_count` or more beats of `performance`."""
    with prefix_errors(path):
        labels: TimeLabels = read_file(TIME_LABELS, path.name, read_input(path), BEAT)
        times = select_beat_labels(labels).time_sec
        end_sec = performance.notes.offset_sec.max(initial=0)
        if len(times) < min_count:
            raise FormatError(
                f"the file has {len(times)} beat(s), and it takes {min_count} or more."
            )
        if times[-1] > end_sec + _MAX_OVERHANG_SEC:
            raise FormatError(
                f"a beat lies at {times[-1]:g} s, but the music ends at {end_sec:.1f} s. "
                "Give this performance's beats, in seconds."
            )
    return labels


def track_file_beats(
    path: Path,
    hints: BeatHints,
    score_path: Path | None = None,
    fixed: Path | None = None,
    progress: Progress = ignore_progress,
) -> Beats:
    """Return the beats of the MIDI or audio file at `path`.

    With `score_path`, they come from an alignment. `fixed` is a file of beats to pass through.
    """
    score = None
    if score_path:
        if fixed or hints.requires_tracking:
            raise CorpusError("A score determines the beats. Omit tempo, metre and fixed beats.")
        with prefix_errors(score_path):
            score = read_score_file(score_path)
    with prefix_errors(path):
        reject_directory(path)
        if path.suffix.lower() in UNSUPPORTED_AUDIO_SUFFIXES:
            raise FormatError("this audio format can't be read. Save it as WAV, FLAC or MP3.")
        if path.suffix.lower() in AUDIO_SUFFIXES:
            with _open_binary(path) as file:
                spectrum = read_spectrum(file, progress)
            if score:
                return align_audio_beats(detect_onsets(spectrum), score)[0]
            performance = estimate_notes(spectrum, detect_onsets(spectrum))
        else:
            performance = read_midi(read_input(path))
        if score:
            return compute_aligned_beats(score, performance.notes, align(score, performance.notes))
        if fixed:
            hints = add_fixed_beats(hints, read_beat_file(fixed, performance, 1))
        return track_beats(performance, hints)


def _open_binary(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise FormatError(f"can't be read: {error.strerror}.") from error


def build_beat_table(beats: Beats) -> pa.Table:
    """Return `beats` as the columns `time_sec` and `is_downbeat`."""
    return pa.table({"time_sec": beats.time_sec.round(4), "is_downbeat": beats.is_downbeat})


def read_spectrum(file: BinaryIO, progress: Progress) -> Spectrum:
    """Return the spectrum of an audio `file`, and report progress in seconds."""
    with open_audio(file) as sound:
        return compute_spectrum(_iter_blocks(sound, progress), sound.rate_hz)


def _iter_blocks(sound: AudioStream, progress: Progress) -> Iterator[Float32Array]:
    samples, total_sec = 0, int(sound.duration_sec)
    for block in sound.blocks:
        yield block
        samples += len(block)
        progress("Listening", min(samples // sound.rate_hz, total_sec), total_sec)
