"""A score from a bare list of notes, for formats that have neither bars nor spelling."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_SCORE_QUARTERS, check_measure_count
from corpus.formats.score_builder.notes import make_unique
from corpus.formats.score_builder.time_grid import (
    align_short_measures,
    compute_ticks_per_quarter,
    count_bar_ticks,
)
from corpus.music.columns import Columns, Floats, Ints, StringArray, column
from corpus.music.keys import infer_key_modes
from corpus.music.pitch import spell_pitches
from corpus.music.score import Measures, Score, WrittenNotes

# Parts of a quarter, the likelier first.
DIVISIONS = (1, 2, 4, 3, 8, 6, 12, 16, 5, 24, 32, 10, 7, 20, 48, 9, 14, 64, 96)
_FINEST_DIVISION = 960
_MAJOR_SCALE = np.array([0, 2, 4, 5, 7, 9, 11])


@dataclass(frozen=True, eq=False)
class ListedNotes(Columns):
    """Notes with times in quarters, without bars or spelling."""

    note_id: StringArray = column(object)
    onset_quarter: Floats = column(float)  # From the first full bar, so a pickup is negative.
    duration_quarter: Floats = column(float)  # 0 for a grace note.
    pitch: Ints = column(int)
    staff: Ints = column(int, 0)
    voice: Ints = column(int, 0)


def find_divisions(quarters: Floats, tolerance_quarters: float) -> Ints:
    """Return the likeliest part of a quarter that each time is a multiple of, or 0."""
    divisions = np.zeros(len(quarters), dtype=np.int64)
    for division in reversed(DIVISIONS):
        error = np.abs(np.rint(quarters * division) / division - quarters)
        divisions[error <= tolerance_quarters] = division
    return divisions


def build_score_from_notes(
    listed: ListedNotes,
    metres: Mapping[float, tuple[int, int]],
    keys: Mapping[float, tuple[int, str]],
    tolerance_quarters: float,
    *,
    ids_have_pass: bool,
) -> tuple[Score, Ints]:
    """Return the score, and each listed note's written index.

    Metres and keys are given by their position. Without them, it is 4/4 and the notes' own key.
    """
    times = np.concatenate([listed.onset_quarter, listed.duration_quarter])
    if np.abs(times).max() > MAX_SCORE_QUARTERS or listed.duration_quarter.min() < 0:
        raise FormatError(
            f"a note's length is negative, or a time is beyond {MAX_SCORE_QUARTERS:,} quarters."
        )
    division = find_divisions(times, tolerance_quarters)
    division[division == 0] = _FINEST_DIVISION
    per_quarter = compute_ticks_per_quarter([16, *np.unique(division).tolist()])
    ticks = np.rint(np.rint(times * division) / division * per_quarter).astype(np.int64)
    onsets, durations = ticks.reshape(2, -1)
    start_tick = min(int(onsets.min()), 0)
    onsets = onsets - start_tick

    def to_tick(quarter: float) -> int:
        return round(Fraction(quarter).limit_denominator(96) * per_quarter) - start_tick

    measures = _build_measures(
        -start_tick,
        int((onsets + np.maximum(durations, 1)).max()),
        per_quarter,
        {to_tick(quarter): metre for quarter, metre in metres.items()},
        {to_tick(at): key for at, key in keys.items()}
        or {0: (estimate_key_fifths(listed.pitch), "")},
    )
    order = np.lexsort((durations > 0, onsets))
    measure_index = np.searchsorted(measures.onset_tick, onsets, side="right") - 1
    step, alter, octave = _spell_pitches(listed.pitch, measures.key_fifths[measure_index])
    notes = WrittenNotes.from_arrays(
        onset_tick=onsets,
        note_id=make_unique(listed.note_id.tolist()),
        measure_index=measure_index,
        duration_ticks=durations,
        pitch=listed.pitch,
        step=step,
        alter=alter,
        octave=octave,
        staff=listed.staff,
        voice=listed.voice,
        grace_order=durations == 0,
    ).take(order)
    score = Score(per_quarter, infer_key_modes(measures, notes), notes, ids_have_pass=ids_have_pass)
    return score, np.argsort(order)


def _build_measures(
    pickup_ticks: int,
    end_tick: int,
    per_quarter: int,
    metres: dict[int, tuple[int, int]],
    keys: dict[int, tuple[int, str]],
) -> Measures:
    metre_changes, key_changes = sorted(metres.items()), sorted(keys.items())
    metre = metre_changes[0][1] if metre_changes else (4, 4)
    key, tick = key_changes[0][1], 0
    rows: list[tuple[object, ...]] = []
    metre_changes.reverse()
    key_changes.reverse()
    while tick < end_tick:
        while metre_changes and metre_changes[-1][0] <= tick:
            metre = metre_changes.pop()[1]
        while key_changes and key_changes[-1][0] <= tick:
            key = key_changes.pop()[1]
        ticks = count_bar_ticks(metre, per_quarter)
        if tick < pickup_ticks:
            ticks = (pickup_ticks - tick) % ticks or ticks
        if metre_changes:
            ticks = min(ticks, metre_changes[-1][0] - tick)
        bar = len(rows) + (pickup_ticks == 0)
        rows.append((bar, str(bar), tick, ticks, *metre, *key))
        tick += ticks
        check_measure_count(len(rows))
    names = ("bar", "bar_label", "onset_tick", "duration_ticks", "beats", "beat_type")
    measures = Measures.from_rows((*names, "key_fifths", "key_mode"), rows)
    return align_short_measures(measures, per_quarter)


def estimate_key_fifths(pitch: Ints) -> int:
    """Return the key signature whose scale holds the most of the pitches."""
    counts = np.bincount(pitch % 12, minlength=12)
    return max(
        sorted(range(-6, 7), key=abs), key=lambda f: counts[(_MAJOR_SCALE + 7 * f) % 12].sum()
    )


def _spell_pitches(pitch: Ints, key_fifths: Ints) -> tuple[StringArray, Ints, Ints]:
    """Choose among the twelve fifths around the key: E flat to G sharp in C major."""
    lowest = key_fifths - 3
    return spell_pitches(pitch, (7 * pitch - lowest) % 12 + lowest)
