"""A synthetic pianist: planted patterns over arched phrases, with noise and a few errors.

The patterns, which a rule learner should recover in the melody:

- lengthen the second of two equal notes before a longer one (Widmer's rule TL2);
- shorten a note that follows one at least three times as long;
- play staccato before a leap or a repeated pitch, and legato before a step;
- play louder after a leap up, and softer after a leap down.

Every size below is invented, and fitted to no recording.
"""

from dataclasses import dataclass

import numpy as np

from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Alignment, Links
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes
from corpus.music.score import Score, WrittenNotes
from corpus.music.unfolding import ScoreNotes, compute_measure_passes, unfold

LEAP_SEMITONES = 5
PATTERN_PROBABILITY = 0.9  # That a pattern applies where its condition holds.
VELOCITIES = {"pp": 46, "p": 56, "mf": 68, "f": 80}
STACCATO, PORTATO, LEGATO = 0.5, 0.9, 1.1  # Key-down time over the note's length.
START_SEC = 1.0
GRACE_SEC = 0.07
TRILL_NOTE_SEC = 0.075
KEY_RETURN_SEC = 0.01
DELETION_PROBABILITY = 0.008
INSERTION_PROBABILITY = 0.005


@dataclass(frozen=True)
class Pianist:
    """The parameters of one synthetic pianist."""

    name: str
    tempo_factor: float
    rubato: float  # How much slower a phrase's ends are than its middle.
    lengthening: float
    melody_lead_sec: float
    velocity_shift: int


PIANISTS = (
    Pianist("Synthetic pianist 1", 1.00, 0.06, 0.16, 0.020, 0),
    Pianist("Synthetic pianist 2", 0.90, 0.12, 0.22, 0.032, -4),
    Pianist("Synthetic pianist 3", 1.08, 0.04, 0.12, 0.012, 5),
    Pianist("Synthetic pianist 4", 0.96, 0.09, 0.18, 0.025, 2),
)


@dataclass(frozen=True)
class _PatternEffects:
    """The effect of the planted patterns on each melody note."""

    stretch: Floats
    articulation: Floats
    accent: Floats


def synthesize_performance(
    score: Score, path: Ints, phrase_bars: int, pianist: Pianist, rng: np.random.Generator
) -> tuple[Performance, Alignment]:
    """Return a performance of `score` along `path`, and its alignment.

    `score` must start with a tempo and a dynamic.
    """
    unfolded = unfold(score, path)
    notes, ticks = score.notes.take(unfolded.written_index), unfolded.onset_tick
    melody = _find_melody(notes, ticks)
    effects = _sample_patterns(notes.take(melody), rng)
    arch = _compute_phrase_arch(score, path, phrase_bars)
    clock_sec = _compute_tick_times(score, arch, ticks[melody], effects.stretch, pianist, rng)

    onset_sec = clock_sec[ticks] + rng.normal(pianist.melody_lead_sec, 0.006, len(notes))
    onset_sec[melody] = clock_sec[ticks[melody]]
    articulation = np.full(len(notes), PORTATO)
    articulation[melody] = effects.articulation
    articulation[notes.has_mark("staccato")] = STACCATO
    held_sec = clock_sec[ticks + notes.duration_ticks] - clock_sec[ticks]
    held_sec *= articulation + rng.normal(0, 0.05, len(notes))
    onset_sec[notes.is_grace] = clock_sec[ticks[notes.is_grace]] - GRACE_SEC
    held_sec[notes.is_grace] = GRACE_SEC

    velocity = (
        _compute_marked_velocity(score, notes) + pianist.velocity_shift - 12 + 8 * arch[ticks]
    )
    velocity[melody] += 12 + effects.accent
    velocity += rng.normal(0, 2, len(notes))

    intended = PlayedNotes.from_arrays(
        note_id=notes.note_id,
        onset_sec=onset_sec,
        offset_sec=onset_sec + held_sec,
        pitch=notes.pitch,
        velocity=velocity.round(),
    )
    played, links = _add_trills_and_errors(score, unfolded, intended, melody, rng)
    return Performance(played, _build_pedals(score, path, clock_sec)), Alignment(path, links)


def _find_melody(notes: WrittenNotes, ticks: Ints) -> Ints:
    """Return the rows of the right hand's top notes, which the notation lists last in a chord."""
    rows = np.flatnonzero((notes.staff == 1) & ~notes.is_grace)
    return np.delete(rows, np.flatnonzero(np.diff(ticks[rows]) == 0))


def _sample_patterns(melody: WrittenNotes, rng: np.random.Generator) -> _PatternEffects:
    def sample_mask(candidates: Bools) -> Bools:
        return candidates & (rng.random(len(melody)) < PATTERN_PROBABILITY)

    length = melody.duration_ticks
    length_before, length_after = np.append(0, length[:-1]), np.append(length[1:], 0)
    interval_in = np.diff(melody.pitch, prepend=melody.pitch[0])
    size_out = np.abs(np.diff(melody.pitch, append=melody.pitch[-1]))
    is_detached = sample_mask((size_out >= LEAP_SEMITONES) | (size_out == 0))
    is_joined = sample_mask((size_out == 1) | (size_out == 2))
    leaps_in = sample_mask(np.abs(interval_in) >= LEAP_SEMITONES)
    return _PatternEffects(
        stretch=np.select(
            [
                sample_mask((length == length_before) & (length_after > length)),
                sample_mask(length_before >= 3 * length),
            ],
            [1.0, -0.7],
        ),
        articulation=np.select([is_detached, is_joined], [STACCATO, LEGATO], PORTATO),
        accent=9.0 * np.sign(interval_in) * leaps_in,
    )


def _compute_phrase_arch(score: Score, path: Ints, phrase_bars: int) -> Floats:
    """Return, for each unfolded tick and the end, 0 at a phrase's ends rising to 1 in between."""
    measures = score.measures
    bars = np.concatenate(
        [
            measures.bar[index] - 1 + np.linspace(0, 1, measures.duration_ticks[index], False)
            for index in path
        ]
    )
    return np.append(np.sin(np.pi * (bars / phrase_bars % 1)), 0)


def _compute_tick_times(
    score: Score,
    arch: Floats,
    melody_ticks: Ints,
    stretch: Floats,
    pianist: Pianist,
    rng: np.random.Generator,
) -> Floats:
    """Return the time of each unfolded tick."""
    tempo = score.directions.value[score.directions.kind == "tempo"][0] * pianist.tempo_factor
    ticks = np.arange(len(arch))
    by_note = 1 + pianist.lengthening * stretch + rng.normal(0, 0.015, len(stretch))
    current_note = np.maximum(np.searchsorted(melody_ticks, ticks, side="right") - 1, 0)
    closing = np.interp(ticks, [ticks[-1] - 4 * score.ticks_per_quarter, ticks[-1]], [1, 1.3])
    period = by_note[current_note] * (1 + pianist.rubato * (0.5 - arch)) * closing
    tick_sec = 60 / tempo / score.ticks_per_quarter * period
    return np.asarray(START_SEC + np.cumsum(tick_sec) - tick_sec)


def _compute_marked_velocity(score: Score, notes: WrittenNotes) -> Floats:
    marks = score.directions.take(score.directions.kind == "dynamic")
    levels = np.array([VELOCITIES[text] for text in marks.text], dtype=float)
    return levels[np.searchsorted(marks.onset_tick, notes.onset_tick, side="right") - 1]


def _build_pedals(score: Score, path: Ints, clock_sec: Floats) -> Pedals:
    """Press the pedal just after each measure's start, and lift it half way through."""
    starts = compute_measure_passes(score.measures, path).onset_tick
    middles = starts + score.measures.duration_ticks[path] // 2
    return Pedals.from_arrays(
        time_sec=np.column_stack([clock_sec[starts] + 0.06, clock_sec[middles]]).ravel(),
        controller=[SUSTAIN_PEDAL] * 2 * len(path),
        value=[127, 0] * len(path),
    )


def _add_trills_and_errors(
    score: Score,
    unfolded: ScoreNotes,
    intended: PlayedNotes,
    melody: Ints,
    rng: np.random.Generator,
) -> tuple[PlayedNotes, Links]:
    """Expand trills, delete a few accompaniment notes and insert a few neighbouring keys."""
    is_trill = score.notes.has_mark("trill-mark")[unfolded.written_index]
    is_omitted = rng.random(len(intended)) < DELETION_PROBABILITY
    is_omitted[melody] = False
    has_insertion = rng.random(len(intended)) < INSERTION_PROBABILITY
    events: list[tuple[float, int, float, int, str, int, int]] = []
    for row in np.flatnonzero(~is_omitted).tolist():
        onset, offset = intended.onset_sec[row], intended.offset_sec[row]
        pitch, velocity = intended.pitch[row], intended.velocity[row]
        written = (unfolded.written_index[row], unfolded.pass_number[row])
        if is_trill[row]:
            # Each trill in these pieces is on a white key, with a white key above.
            upper = pitch + (1 if pitch % 12 in (4, 11) else 2)
            count = 2 * max(1, int((offset - onset) / TRILL_NOTE_SEC - 1) // 2) + 1
            edges = np.linspace(onset, offset, count + 1)
            offset = edges[1]
            for turn in range(1, count):
                key = upper if turn % 2 else pitch
                events.append((edges[turn], key, edges[turn + 1], velocity - 6, ORNAMENT, *written))
        elif has_insertion[row]:
            events.append((onset + 0.01, pitch + 1, onset + 0.05, 25, INSERTION, NO_INDEX, 0))
        events.append((onset, pitch, offset, velocity, MATCH, *written))

    onsets, pitches, offsets, velocities, kinds, indexes, passes = zip(*sorted(events), strict=True)
    played = PlayedNotes.from_arrays(
        note_id=[f"n{row}" for row in range(len(events))],
        onset_sec=onsets,
        offset_sec=_clip_offsets(np.array(onsets), np.array(offsets), np.array(pitches)),
        pitch=pitches,
        velocity=velocities,
    )
    omitted = unfolded.take(is_omitted)
    links = [
        Links.from_arrays(
            kind=kinds, written_index=indexes, pass_number=passes, played_index=range(len(played))
        ),
        Links.from_arrays(
            kind=[DELETION] * len(omitted),
            written_index=omitted.written_index,
            pass_number=omitted.pass_number,
        ),
    ]
    return played, Links.concatenate(links)


def _clip_offsets(onset_sec: Floats, offset_sec: Floats, pitch: Ints) -> Floats:
    """Return offsets that precede the next onset of the same pitch."""
    next_onset_sec = np.full(len(pitch), np.inf)
    for key in np.unique(pitch):
        rows = np.flatnonzero(pitch == key)
        next_onset_sec[rows[:-1]] = onset_sec[rows[1:]]
    return np.asarray(np.clip(next_onset_sec - KEY_RETURN_SEC, onset_sec, offset_sec))
