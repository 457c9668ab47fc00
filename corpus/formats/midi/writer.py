"""Writing a performance as a Standard MIDI File, and choosing the clock of written files."""

import io
from typing import Any

import numpy as np
lazy import mido

from corpus.errors import FormatError
from corpus.formats.midi.events import DRUM_CHANNEL, MICROSECONDS_PER_QUARTER
from corpus.formats.midi.tracks import CONTROL, MAX_VARIABLE_NUMBER, NOTE_OFF, NOTE_ON
from corpus.music.columns import Floats, Ints
from corpus.music.performance import Performance

MAX_VALUE = 127
MAX_TRACKS = 256
DEFAULT_VELOCITY = 64
# The last one is within about 0.01 ms of any time, and still fits a MIDI header.
TICKS_PER_QUARTER_CHOICES = (480, 960, 1920, 4000, 24_000)


def choose_ticks_per_quarter(performance: Performance) -> int:
    """Return the coarsest ticks a quarter that keep every time, or else the finest."""
    notes = performance.notes
    times_sec = np.concatenate([notes.onset_sec, notes.offset_sec, performance.pedals.time_sec])
    for choice in TICKS_PER_QUARTER_CHOICES:
        rounded_sec = convert_to_ticks(times_sec, choice) * (
            MICROSECONDS_PER_QUARTER / 1e6 / choice
        )
        if np.allclose(rounded_sec, times_sec, rtol=0, atol=1e-8):
            break
    return choice


def convert_to_ticks(times_sec: Floats, ticks_per_quarter: int) -> Ints:
    """Return `times_sec` in ticks at the default tempo."""
    ticks = times_sec * (ticks_per_quarter * 1e6 / MICROSECONDS_PER_QUARTER)
    return np.rint(ticks).astype(np.int64)


def write_midi(performance: Performance) -> bytes:
    """Return a MIDI file with the notes in their tracks, shifted if they start before 0 s."""
    notes, pedals = performance.notes, performance.pedals
    ticks_per_quarter = choose_ticks_per_quarter(performance)
    channel = np.where(notes.channel % 16 == DRUM_CHANNEL, 0, notes.channel % 16)
    velocity = np.where(notes.velocity > 0, np.minimum(notes.velocity, MAX_VALUE), DEFAULT_VELOCITY)
    onset = convert_to_ticks(notes.onset_sec, ticks_per_quarter)
    release = np.maximum(convert_to_ticks(notes.offset_sec, ticks_per_quarter), onset)
    track = _separate_overlapping_notes(
        notes.track % MAX_TRACKS, channel * 128 + notes.pitch, onset, release
    )
    pedal_tick = convert_to_ticks(pedals.time_sec, ticks_per_quarter)
    pedal_track, pedal_channel = (
        np.bincount(values, minlength=1).argmax() for values in (track, channel)
    )
    # At one tick, earlier notes end before any starts; a note of no length ends last.
    kinds: list[tuple[Any, ...]] = [
        (track, onset, 2, NOTE_ON | channel, notes.pitch, velocity),
        (track, release, np.where(release > onset, 0, 3), NOTE_OFF | channel, notes.pitch, 0),
        (pedal_track, pedal_tick, 1, CONTROL | pedal_channel, pedals.controller, pedals.value),
    ]
    events = np.hstack([np.array(np.broadcast_arrays(*columns)) for columns in kinds])
    events = events[:, np.lexsort(events[[2, 1, 0]])]
    events[1] -= events[1].min(initial=0)
    count = int(events[0].max(initial=0)) + 1
    file = mido.MidiFile(type=int(count > 1), ticks_per_beat=ticks_per_quarter)
    file.add_track().append(mido.MetaMessage("set_tempo", tempo=MICROSECONDS_PER_QUARTER))
    file.tracks += [mido.MidiTrack() for _ in range(count - 1)]
    for number, messages in enumerate(file.tracks):
        track_events = events[:, events[0] == number]
        deltas = np.diff(track_events[1], prepend=0)
        if deltas.max(initial=0) > MAX_VARIABLE_NUMBER:
            raise FormatError("a pause in the performance is too long for a MIDI file.")
        messages.extend(
            map(mido.Message.from_bytes, track_events[3:].T.tolist(), deltas.tolist(), strict=True)
        )
    output = io.BytesIO()
    file.save(file=output)
    return output.getvalue()


def _separate_overlapping_notes(track: Ints, key: Ints, onset: Ints, release: Ints) -> Ints:
    """Move a note whose key is still held to a spare track. Readers differ on such notes."""
    track, spare = track.copy(), int(track.max(initial=0))
    order = np.lexsort((onset, key))
    while spare < 2 * MAX_TRACKS:
        order = order[np.argsort(track[order], kind="stable")]
        rank = np.unique(track[order] * 2048 + key[order], return_inverse=True)[1]
        shift = rank * (release.max(initial=0) - onset.min(initial=0) + 1)
        is_inside = (shift + onset[order])[1:] < np.maximum.accumulate(shift + release[order])[:-1]
        if not is_inside.any():
            break
        spare += 1
        track[order[1:][is_inside]] = spare
    return track
