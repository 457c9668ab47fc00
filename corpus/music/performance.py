"""Played notes and pedal events, timed in seconds."""

from dataclasses import dataclass, field

import numpy as np

from corpus.music.columns import Columns, Floats, Ints, StringArray, column

SUSTAIN_PEDAL = 64
SOSTENUTO_PEDAL = 66
SOFT_PEDAL = 67


@dataclass(frozen=True, eq=False)
class PlayedNotes(Columns):
    """Notes in order of onset, then pitch."""

    note_id: StringArray = column(object)  # Unique in the performance.
    onset_sec: Floats = column(float)
    offset_sec: Floats = column(float)  # Key release, never extended by the pedal.
    pitch: Ints = column(int)
    velocity: Ints = column(int, 0)  # 0 is unknown.
    loudness_db: Floats = column(float, np.nan)  # For notes measured from audio.
    channel: Ints = column(int, 0)
    track: Ints = column(int, 0)


@dataclass(frozen=True, eq=False)
class Pedals(Columns):
    """Pedal movements. Those of one pedal are in order of time."""

    time_sec: Floats = column(float)
    controller: Ints = column(int)
    value: Ints = column(int)


@dataclass(frozen=True, eq=False)
class Performance:
    """The notes and pedal events of one performance."""

    notes: PlayedNotes
    pedals: Pedals = field(default_factory=Pedals.from_arrays)
