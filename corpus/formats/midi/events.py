"""Pairing the events of a Standard MIDI File into notes, and collecting its pedals and tempi."""

from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from corpus.formats.midi.tracks import CONTROL, NOTE_ON, read_tracks
from corpus.music.columns import Bools, Ints
from corpus.music.performance import SOFT_PEDAL, SOSTENUTO_PEDAL, SUSTAIN_PEDAL

DRUM_CHANNEL = 9
MICROSECONDS_PER_QUARTER = 500_000  # The default tempo.
PEDALS = (SUSTAIN_PEDAL, SOSTENUTO_PEDAL, SOFT_PEDAL)
RESET_CONTROLLERS = 121
RESET = 1 << 24
NO_LIMIT = 2**62  # A tick.
ALL_NOTES_OFF = (120, 123, 124, 125, 126, 127)  # A change of mode ends notes too.
SET_TEMPO, TIME_SIGNATURE, KEY_SIGNATURE = 0x51, 0x58, 0x59


@dataclass
class MidiEvents:
    """The events of all tracks, with times in ticks."""

    division: int  # The header's: ticks a quarter, or SMPTE frames if the top bit is set.
    notes: Ints  # A row a note: onset, release, pitch, velocity, channel, track.
    # A row an event: its tick, and a number whose bytes are reset, channel, controller and value.
    pedals: Ints
    tempi: list[tuple[int, int]] = field(default_factory=list)  # Tick, microseconds a quarter.
    metres: dict[int, tuple[int, int]] = field(default_factory=dict)  # By tick.
    keys: dict[int, tuple[int, str]] = field(default_factory=dict)  # Fifths and mode, by tick.


def read_events(content: bytes) -> MidiEvents:
    """Return the events of all tracks, each kind in file order."""
    division, tracks = read_tracks(content)
    columns = np.hstack(
        [np.zeros((4, 0), dtype=np.int64), *(parsed_track.events for parsed_track in tracks)]
    )
    track = np.repeat(
        np.arange(len(tracks)), [parsed_track.events.shape[1] for parsed_track in tracks]
    )
    notes = _pair_notes(columns, track, [parsed_track.end_tick for parsed_track in tracks])
    events = MidiEvents(division, notes, _select_pedals(columns))
    for tick, kind, data in (
        event for parsed_track in tracks for event in parsed_track.meta_events
    ):
        if kind == SET_TEMPO and len(data) >= 3 and (tempo := int.from_bytes(data[:3])):
            events.tempi.append((tick, tempo))
        elif kind == TIME_SIGNATURE and len(data) >= 2 and data[0] and data[1] <= 6:
            events.metres[tick] = (data[0], 2 ** data[1])
        elif kind == KEY_SIGNATURE and len(data) >= 2:
            fifths = int.from_bytes(data[:1], signed=True)
            if abs(fifths) <= 7:
                events.keys.setdefault(tick, (fifths, "minor" if data[1] == 1 else ""))
    return events


def _select_pedals(columns: Ints) -> Ints:
    tick, status, controller, value = columns
    is_reset = controller == RESET_CONTROLLERS
    rows = np.flatnonzero((status & 0xF0 == CONTROL) & (np.isin(controller, PEDALS) | is_reset))
    rows = np.repeat(rows, np.where(is_reset[rows], len(PEDALS), 1))
    code, resets = controller[rows] << 8 | value[rows], is_reset[rows]
    code[resets] = RESET | np.tile(PEDALS, resets.sum() // len(PEDALS)) << 8
    return np.column_stack([tick[rows], (status[rows] & 0x0F) << 16 | code])


def _pair_notes(columns: Ints, track: Ints, end_ticks: list[int]) -> Ints:
    """Return the notes. Of a key's open notes in one track, the oldest is released first."""
    tick, status, pitch, velocity = columns
    rows = np.flatnonzero((status < NOTE_ON + 16) & (status & 0x0F != DRUM_CHANNEL))
    key = (status[rows] & 0x0F) * 128 + pitch[rows]
    order = np.argsort(key.astype(np.int16), kind="stable")
    rows, key = rows[order], key[order]
    is_on = (status[rows] >= NOTE_ON) & (velocity[rows] > 0)
    is_regular = ~np.isin(key, _find_unbalanced_keys(key, track[rows], is_on))
    release = np.zeros(len(tick), dtype=np.int64)
    release[rows[is_on & is_regular]] = tick[rows[~is_on & is_regular]]
    on_rows = np.sort(rows[is_on])
    # Each note's first All Notes Off in its track and channel.
    limit = np.full(len(tick), NO_LIMIT)
    off_rows = np.flatnonzero((status & 0xF0 == CONTROL) & np.isin(pitch, ALL_NOTES_OFF))
    for channel in np.unique(status[off_rows] & 0x0F).tolist():
        ons, offs = (indexes[status[indexes] & 0x0F == channel] for indexes in (on_rows, off_rows))
        following = offs[np.minimum(np.searchsorted(offs, ons), len(offs) - 1)]
        applies = (following > ons) & (track[following] == track[ons])
        limit[ons[applies]] = tick[following[applies]]
    by_key = defaultdict(list)
    irregular_rows = rows[~is_regular]
    events = np.array(
        [
            irregular_rows,
            tick[irregular_rows],
            track[irregular_rows],
            is_on[~is_regular],
            limit[irregular_rows],
        ]
    ).T.tolist()
    for event_key, event in zip(key[~is_regular].tolist(), events, strict=True):
        by_key[event_key].append(event)
    for key_events in by_key.values():
        for row, release_tick in _pair_unbalanced_key(key_events, end_ticks).items():
            release[row] = release_tick
    release = np.minimum(release, limit)
    fields = (tick, release, pitch, velocity, status & 0x0F, track)
    return np.column_stack([column[on_rows] for column in fields])


def _find_unbalanced_keys(key: Ints, track: Ints, is_on: Bools) -> Ints:
    """Return the keys that in some track have a release without a stroke, or the reverse."""
    is_first = np.diff(key << 32 | track, prepend=-1) != 0
    step = np.where(is_on, 1, -1)
    total = np.cumsum(step)
    held_count = total - (total - step)[is_first][np.cumsum(is_first) - 1]
    unbalanced: Ints = key[(held_count < 0) | (np.roll(is_first, -1) & (held_count > 0))]
    return unbalanced


def _pair_unbalanced_key(events: list[list[int]], end_ticks: list[int]) -> dict[int, int]:
    """Return each stroke's release. An event is row, tick, track, is_on and All Notes Off's tick.

    Tracks that lack releases are merged with those that have spare ones.
    """
    by_track = defaultdict(list)
    for event in events:
        by_track[event[2]].append(event)
    releases: dict[int, int] = {}
    stuck_tracks, spare_events = [], []
    for track_events in by_track.values():
        paired, is_stuck, has_spare = _release_oldest_first(track_events, end_ticks)
        releases |= paired
        if is_stuck:
            stuck_tracks.append(track_events)
        elif has_spare:
            spare_events += track_events
    if stuck_tracks and spare_events:
        merged = [event for track_events in stuck_tracks for event in track_events] + spare_events
        stuck_tracks = [sorted(merged, key=lambda event: event[1])]
    for track_events in stuck_tracks:
        paired, is_stuck, _ = _release_oldest_first(track_events, end_ticks)
        notes = [[tick, paired[row], row] for row, tick, _, is_on, _ in track_events if is_on]
        if is_stuck:
            _repair_shifted_releases(notes)
        releases |= {row: release for _, release, row in notes}
    return releases


def _release_oldest_first(
    events: list[list[int]], end_ticks: list[int]
) -> tuple[dict[int, int], bool, bool]:
    """Return each stroke's release, whether one is missing, and whether one is spare."""
    releases, held, has_spare = {}, deque[tuple[int, int]](), False
    for row, tick, track, is_on, limit in events:
        while held and held[0][1] <= tick:
            held.popleft()
        if is_on:
            held.append((row, limit))
            releases[row] = min(limit, end_ticks[track])
        elif held:
            releases[held.popleft()[0]] = tick
        else:
            has_spare = True
    return releases, bool(held) and held[-1][1] == NO_LIMIT, has_spare


def _repair_shifted_releases(notes: list[list[int]]) -> None:
    """Pair one key's notes again, since a missing release shifts each later one by a note.

    From when the key was last up, each note ends at the first release or stroke after it.
    """
    first = len(notes) - 1
    while first and notes[first - 1][1] > notes[first][0]:
        first -= 1
    ends = sorted(tick for note in notes[first:] for tick in note[:2])
    for note in notes[first:]:
        note[1] = ends[min(bisect_right(ends, note[0]), len(ends) - 1)]


def merge_pedals(events: Ints, note_channels: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the columns tick, controller and value in order of time.

    A channel without notes counts only for a pedal that no sounding channel has. Where several
    channels count, the pedal is as deep as in the deepest.
    """
    tick, code = events[np.argsort(events[:, 0], kind="stable")].T
    channel, controller, value = code >> 16 & 255, code >> 8 & 255, code & 255
    sources, is_retained = code >> 8 & 0xFFFF, channel != DRUM_CHANNEL
    if (code >= RESET).any():  # A reset moves only a pedal that is down.
        order = np.argsort(sources, kind="stable")
        was_down = np.append(False, (value[order][:-1] > 0) & (np.diff(sources[order]) == 0))
        is_retained[order] &= was_down | (code[order] < RESET)
    depth = value.copy()
    if len(channel) and np.ptp(channel):
        is_sounding = is_retained & np.isin(channel, note_channels)
        is_retained &= is_sounding | ~np.isin(controller, controller[is_sounding])
        for source in np.unique(sources[is_retained]).tolist():
            latest = np.maximum.accumulate(np.where(sources == source, np.arange(len(tick)), -1))
            applies = (latest >= 0) & (controller == source & 255)
            depth[applies] = np.maximum(depth, value[latest])[applies]
    return tick[is_retained], controller[is_retained], depth[is_retained]
