"""Reading a Standard MIDI File as a performance."""

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_MIDI_BYTES, check_size, check_time
from corpus.formats.midi.events import (
    MICROSECONDS_PER_QUARTER,
    MidiEvents,
    merge_pedals,
    read_events,
)
from corpus.music.columns import Floats, Ints
from corpus.music.performance import Pedals, Performance, PlayedNotes


def read_note_events(content: bytes) -> tuple[MidiEvents, Ints]:
    """Return the events, and their notes as rows in order of onset, then pitch."""
    check_size(len(content), MAX_MIDI_BYTES, "the MIDI file")
    events = read_events(content)
    notes = events.notes
    if not len(notes):
        raise FormatError("the MIDI file has no notes outside the drum channel.")
    return events, notes[np.lexsort(notes.T[[2, 0]])]


def read_midi(content: bytes) -> Performance:
    """Return the performance: all notes outside the drum channel, and the three pedals."""
    events, notes = read_note_events(content)
    onset, release, pitch, velocity, channel, track = notes.T
    pedal_tick, controller, value = merge_pedals(events.pedals, channel)
    last_sec = _convert_to_seconds(np.append(release, pedal_tick).max(keepdims=True), events)[0]
    check_time(last_sec, "The MIDI file's clock or tempo is damaged.")
    return Performance(
        PlayedNotes.from_arrays(
            onset_sec=_convert_to_seconds(onset, events),
            offset_sec=_convert_to_seconds(release, events),
            note_id=[f"n{index}" for index in range(len(notes))],
            pitch=pitch,
            velocity=velocity,
            channel=channel,
            track=track,
        ),
        Pedals.from_arrays(
            time_sec=_convert_to_seconds(pedal_tick, events), controller=controller, value=value
        ),
    )


def _convert_to_seconds(ticks: Ints, events: MidiEvents) -> Floats:
    is_smpte = events.division >= 0x8000
    resolution = events.division & 0xFF if is_smpte else events.division
    if not resolution:
        raise FormatError("the MIDI header gives a clock of 0 ticks: the file is damaged.")
    if is_smpte:
        frames = 256 - (events.division >> 8)
        if frames not in (24, 25, 29, 30):
            raise FormatError(f"the MIDI header gives {frames} frames a second: it is damaged.")
        return ticks / (resolution * (30_000 / 1001 if frames == 29 else float(frames)))
    changes = sorted([(0, MICROSECONDS_PER_QUARTER), *events.tempi], key=lambda change: change[0])
    starts, tempi = np.array(changes, dtype=np.float64).T
    # Sums of whole numbers, divided once at the end, so that no error builds up.
    elapsed = np.concatenate([[0], np.cumsum(np.diff(starts) * tempi[:-1])])
    span = np.searchsorted(starts, ticks, side="right") - 1
    seconds: Floats = (elapsed[span] + (ticks - starts[span]) * tempi[span]) / (resolution * 1e6)
    return seconds
