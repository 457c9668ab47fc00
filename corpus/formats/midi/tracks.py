"""The bytes of a Standard MIDI File as arrays of channel events.

Other events are stepped over without being decoded, so an odd one can't lose the notes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from corpus.errors import FormatError
from corpus.music.columns import Ints

NOTE_OFF, NOTE_ON, CONTROL, PROGRAM, BEND, SYSTEM = 0x80, 0x90, 0xB0, 0xC0, 0xE0, 0xF0
SYSEX, ESCAPE, META = 0xF0, 0xF7, 0xFF
END_OF_TRACK = b"\xff\x2f\x00"
SYSTEM_DATA_BYTES = {0xF1: 1, 0xF2: 2, 0xF3: 1}
MAX_VARIABLE_NUMBER = 2**28 - 1
# A delta time, an optional status and two data bytes. Each such event has exactly three bytes
# below 0x80, so NumPy can decode a run of them at once.
PLAIN_EVENTS = re.compile(rb"(?:[\x80-\xff]{0,3}+[\0-\x7f][\x80-\xbf\xe0-\xef]?+[\0-\x7f]{2})*+")
PLACEHOLDER = bytes((0, SYSTEM, 0, 0))  # A plain event that stands for any other.


@dataclass(frozen=True)
class MidiTrack:
    """The decoded events of one track."""

    events: Ints  # The rows tick, status, first data byte and second data byte.
    meta_events: list[tuple[int, int, bytes]]  # Tick, type and data.
    end_tick: int


def read_tracks(content: bytes) -> tuple[int, list[MidiTrack]]:
    """Return the header's division and the tracks."""
    start = content.find(b"MThd", 0, 1024)  # RIFF and MacBinary put a header of their own first.
    if start < 0:
        raise FormatError("this is not a MIDI file: it does not start with MThd.")
    if len(content) < start + 14:
        raise _make_truncation_error("its header")
    file_format, track_count, division = (
        int.from_bytes(content[start + offset : start + offset + 2]) for offset in (8, 10, 12)
    )
    if file_format == 2 and track_count > 1:
        raise FormatError(
            f"the MIDI file is of format 2: its {track_count} tracks are separate sequences. "
            "Save each as a file of its own."
        )
    tracks: list[MidiTrack] = []
    for data in _split_chunks(content, start, track_count):
        try:
            tracks.append(_decode_track(data, len(tracks) + 1))
        except IndexError:
            raise _make_truncation_error(f"an event of track {len(tracks) + 1}") from None
    return division, tracks


def _make_truncation_error(location: str) -> FormatError:
    return FormatError(f"the MIDI file is cut short in {location}. Save or download it again.")


def _split_chunks(content: bytes, position: int, track_count: int) -> Iterator[bytes]:
    """Yield each track's data. An end-of-track event overrides a wrong chunk length."""
    count = 0
    while (is_track := content.startswith(b"MTrk", position)) or count < track_count:
        start = position + 8
        end = start + int.from_bytes(content[position + 4 : start])
        is_valid = content.startswith(b"MTrk", end) or content[end - 3 : end] == END_OF_TRACK
        if is_track and not is_valid and end != len(content):
            if (end_position := content.find(END_OF_TRACK + b"MTrk", start)) >= 0:
                end = end_position + len(END_OF_TRACK)
            elif content.endswith(END_OF_TRACK):
                end = len(content)
        # No note is lost if only the end-of-track event and its delta time are missing.
        if end > len(content) + (is_track and end - start > 4) * (len(END_OF_TRACK) + 1):
            raise _make_truncation_error(f"track {count + 1} of {track_count}")
        if is_track:
            count += 1
            missing = end - len(content)
            yield content[start:end] + ((b"\0" + END_OF_TRACK)[-missing:] if missing > 0 else b"")
        position = end


def _read_variable_number(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    while number <= MAX_VARIABLE_NUMBER:
        byte = data[position]
        position += 1
        number = number << 7 | byte & 0x7F
        if byte < 0x80:
            return number, position
    raise FormatError("a MIDI time or length has more than four bytes: the file is damaged.")


def _decode_track(data: bytes, number: int) -> MidiTrack:
    """Collect the plain events, with a placeholder for each other one, and decode them."""
    stream = bytearray()
    deltas: list[int] = []  # Of the placeholders.
    meta_events = []
    position = 0
    data_byte_count = 0  # Of the running status.
    while position < len(data):
        if data_byte_count == 2 and (run := PLAIN_EVENTS.match(data, position)):
            stream += run[0]
            if (position := run.end()) == len(data):
                break
        delta, position = _read_variable_number(data, position)
        deltas.append(delta)
        stream += PLACEHOLDER
        status = data[position]
        position += status >= 0x80
        if status == META and data[position] == END_OF_TRACK[1]:
            break
        if status in (META, SYSEX, ESCAPE):
            length, start = _read_variable_number(data, position + (status == META))
            if start + length > len(data):
                raise IndexError
            if status == META:
                meta_events.append((len(deltas) - 1, data[position], data[start : start + length]))
            position = start + length
        elif status >= SYSTEM:
            position += SYSTEM_DATA_BYTES.get(status, 0)
        else:
            if status >= 0x80:
                data_byte_count = 1 if PROGRAM <= status < BEND else 2
            elif not data_byte_count:
                raise FormatError(f"MIDI track {number} starts with no event: it is damaged.")
            if data_byte_count == 2:
                first, second = data[position], min(data[position + 1], 0x7F)
                stream += bytes((0, *[status] * (status >= 0x80)))
                stream += bytes((first, second) if first < 0x80 else (0, 0))
            position += data_byte_count
    events, placeholder_ticks = _decode_plain_events(stream, deltas)
    return MidiTrack(
        events[:, events[1] != SYSTEM],
        [(placeholder_ticks[index], kind, body) for index, kind, body in meta_events],
        int(events[0, -1]) if stream else 0,
    )


def _decode_plain_events(stream: bytearray, deltas: list[int]) -> tuple[Ints, list[int]]:
    """Return the rows of `Track.events` with the placeholders, and the placeholders' ticks."""
    data = np.frombuffer(stream, dtype=np.uint8)
    delta_end, first, second = np.flatnonzero(data < 0x80).reshape(-1, 3).T
    delta = data[delta_end].astype(np.int64)
    delta_start = np.append(0, second + 1)[:-1]
    for rank in (1, 2, 3):
        longer = np.flatnonzero(delta_end - delta_start >= rank)
        delta[longer] += (data[delta_end[longer] - rank] & 0x7F).astype(np.int64) << 7 * rank
    stated = data[delta_end + 1]
    is_placeholder = stated == SYSTEM
    delta[is_placeholder] = deltas
    sets_status = (stated >= 0x80) & ~is_placeholder
    status = stated[np.maximum.accumulate(sets_status * np.arange(len(stated)))]
    status[is_placeholder] = SYSTEM
    tick = np.cumsum(delta)
    return np.array([tick, status, data[first], data[second]]), tick[is_placeholder].tolist()
