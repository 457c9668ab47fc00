"""WAV, FLAC and MP3 recordings, read in blocks. It needs the extra `audio`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
lazy import soundfile

from corpus.errors import CorpusError, FormatError

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".aif", ".aiff", ".ogg")
UNSUPPORTED_AUDIO_SUFFIXES = (".m4a", ".mp4", ".aac", ".wma", ".webm")
MAX_AUDIO_SEC = 3 * 3600
MIN_RATE_HZ, MAX_RATE_HZ = 8_000, 384_000
_BLOCK_SEC = 10
_MIN_LENGTH_FRACTION = 0.98  # An MP3 file's header gives only an estimate of its length.
_UNKNOWN_LENGTHS = (0, 0x7FFFFFFF, 0xFFFFFFFF)  # What programs write while streaming a WAV file.


@dataclass(frozen=True)
class AudioStream:
    """A recording that is decoded block by block."""

    rate_hz: int
    duration_sec: float
    blocks: Iterator[NDArray[np.float32]]  # The mean of the channels.


@contextmanager
def open_audio(file: BinaryIO) -> Iterator[AudioStream]:
    """Yield the recording as a stream of mono blocks."""

    def iter_blocks(source: soundfile.SoundFile) -> Iterator[NDArray[np.float32]]:
        frames = 0
        while len(block := _read_mixed(source, _BLOCK_SEC)):
            frames += len(block)
            yield block
        if frames < _MIN_LENGTH_FRACTION * source.frames - source.samplerate / 4:
            raise _make_truncation_error(frames / source.frames)

    with _translate_decoder_errors(), _open_sound_file(file) as source:
        yield AudioStream(source.samplerate, source.frames / source.samplerate, iter_blocks(source))


class AudioExcerptReader:
    """Reads from anywhere in a file. It stays open, since an MP3 file is indexed as it is read."""

    def __init__(self, file: BinaryIO) -> None:
        self._lock, self._source = Lock(), _open_sound_file(file)
        self.rate_hz: int = self._source.samplerate
        self.duration_sec: float = self._source.frames / self.rate_hz

    def read(self, start_sec: float, length_sec: float) -> NDArray[np.float32]:
        """Return the mean of the channels, which is short or empty at the end."""
        start = round(min(max(start_sec, 0), self.duration_sec) * self.rate_hz)
        preroll_frames = min(
            start, self.rate_hz // 2
        )  # An MP3 frame borrows bits from those before it.
        with self._lock, _translate_decoder_errors():
            self._source.seek(start - preroll_frames)
            return _read_mixed(self._source, length_sec + preroll_frames / self.rate_hz)[
                preroll_frames:
            ]


def _read_mixed(source: soundfile.SoundFile, length_sec: float) -> NDArray[np.float32]:
    block = source.read(round(length_sec * source.samplerate), "float32", always_2d=True)
    mix = np.full(source.channels, 1 / source.channels, np.float32)
    mixed: NDArray[np.float32] = np.nan_to_num(block @ mix, posinf=0, neginf=0)
    return mixed


def _open_sound_file(file: BinaryIO) -> soundfile.SoundFile:
    with _translate_decoder_errors():
        _check_wav_length(file)
        source = soundfile.SoundFile(file)
    if not MIN_RATE_HZ <= source.samplerate <= MAX_RATE_HZ:
        raise FormatError(
            f"the sample rate is {source.samplerate} Hz. Save the recording at {MIN_RATE_HZ} to "
            f"{MAX_RATE_HZ} Hz."
        )
    if source.frames / source.samplerate > MAX_AUDIO_SEC:
        raise FormatError(
            f"the recording is longer than the limit of {MAX_AUDIO_SEC // 3600} hours. "
            "Split it into movements."
        )
    return source


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    try:
        decoder_error = soundfile.LibsndfileError
    except ImportError:
        raise CorpusError(
            'Reading audio needs the extra "audio". In the checkout: pip install ".[audio]"'
        ) from None
    try:
        yield
    except decoder_error as error:
        raise FormatError(
            f"the audio is damaged, cut short, or not WAV, FLAC or MP3 ({error.error_string})"
        ) from error


def _check_wav_length(file: BinaryIO) -> None:
    """Raise FormatError for a truncated WAV file, which the decoder would accept silently."""
    head, size = file.read(8), file.seek(0, 2)
    file.seek(0)
    declared_size = int.from_bytes(head[4:], "little")
    if (
        head[:4] == b"RIFF"
        and declared_size not in _UNKNOWN_LENGTHS
        and size < _MIN_LENGTH_FRACTION * declared_size
    ):
        raise _make_truncation_error(size / declared_size)


def _make_truncation_error(fraction: float) -> FormatError:
    return FormatError(
        f"the file is cut short: it holds {fraction:.0%} of the sound that its header announces. "
        "Save or download it again."
    )
