"""A quantised MIDI file, such as a notation program writes, as a score."""

import numpy as np

from corpus.errors import FormatError
from corpus.formats.midi.reader import read_note_events
from corpus.formats.score_builder.note_list import (
    DIVISIONS,
    ListedNotes,
    build_score_from_notes,
    find_divisions,
)
from corpus.music.columns import Floats
from corpus.music.score import Score

MIN_FRACTION_ON_GRID = 0.5
_TOLERANCE_QUARTERS = 0.003
_SHORTEST_GATE = 0.88  # Notation programs release a key a little before the note's end.


def read_midi_score(content: bytes) -> Score:
    """Return the notes as a score. Each track is a staff; spelling follows the key signature."""
    events, notes = read_note_events(content)
    if not 0 < events.division < 0x8000:
        raise FormatError("the MIDI file counts frames, not quarters, so it is no score.")
    onset_tick, release_tick, pitch, _, channel, track = notes.T
    onsets = onset_tick / events.division
    # After a bar of odd length, the beats count from the next time signature.
    origins = np.array(sorted({0, *events.metres})) / events.division
    positions = onsets - origins[np.searchsorted(origins, onsets, side="right") - 1]
    fraction = np.isin(
        find_divisions(positions, _TOLERANCE_QUARTERS), (1, 2, 3, 4, 6, 8, 12)
    ).mean()
    if fraction < MIN_FRACTION_ON_GRID:
        raise FormatError(
            f"only {fraction:.0%} of the MIDI file's notes start on a beat or a simple part of "
            "one, so it is a performance and no score. `corpus extract` makes a score from it."
        )
    metres = {tick / events.division: metre for tick, metre in sorted(events.metres.items())}
    if metres and min(metres) > onsets[0]:
        metres = {0: (4, 4)} | metres  # MIDI's default.
    pickup = _compute_pickup_quarters(metres)
    _, staff = np.unique(track * 16 + channel, return_inverse=True)
    listed = ListedNotes.from_arrays(
        pitch=pitch,
        note_id=[f"n{index}" for index in range(len(notes))],
        onset_quarter=onsets - pickup,
        duration_quarter=_infer_note_values(
            (release_tick - onset_tick) / events.division, events.division
        ),
        staff=staff + 1,
    )
    return build_score_from_notes(
        listed,
        {quarter - pickup: metre for quarter, metre in metres.items() if quarter >= pickup},
        {tick / events.division - pickup: key for tick, key in events.keys.items()},
        _TOLERANCE_QUARTERS,
        ids_have_pass=False,
    )[0]


def _compute_pickup_quarters(metres: dict[float, tuple[int, int]]) -> float:
    """Return the length of a short first bar with its own metre, which is MIDI's pickup, or 0."""
    if len(metres) < 2 or 0 not in metres:
        return 0
    (_, first), (change, second), *_ = metres.items()
    first_quarters, second_quarters = (4 * beats / unit for beats, unit in (first, second))
    return change if change <= first_quarters and change < second_quarters else 0


def _infer_note_values(held_quarters: Floats, ticks_per_quarter: int) -> Floats:
    """Return the likeliest note value that each key is held for all or nearly all of."""
    notated, tick = held_quarters.copy(), 1 / ticks_per_quarter
    for division in reversed(DIVISIONS):
        value = np.ceil(held_quarters * division - 1e-6) / division
        fits = held_quarters + tick >= _SHORTEST_GATE * value
        notated[fits] = value[fits]
    for division in (4, 2, 1):
        value = np.ceil(held_quarters * division - 1e-6) / division
        is_exact = value - held_quarters <= 1.01 * min(tick, 1 / 96)
        notated[is_exact] = value[is_exact]
    return notated
