"""The renderer: it turns a score's features and an expression into playable notes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from corpus.errors import CorpusError
from corpus.music.alignment import DELETION, MATCH, Alignment, Links
from corpus.music.arrays import read_flags, read_floats
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints
from corpus.music.performance import SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.rendering.features import TARGETS, Expression, ScoreFeatures
from corpus.rendering.tempo_marks import MAX_QPM, MIN_QPM

# Beyond these, an exaggerated model would run notes together, or stand still.
_MIN_PERIOD, _MAX_PERIOD = 1 / 12, 30.0

MEAN_VELOCITY, VELOCITY_SPREAD = 68.0, 14.0  # Of the melody.
MIN_VELOCITY, MAX_VELOCITY = 8, 127
MAX_AMOUNT = 5.0
MIN_NOTE_SEC = 0.015
_MAX_LOG_ARTICULATION = 1.5
_GRACE_SEC, _ROLL_SEC = 0.07, 0.03
_UNISON_TOLERANCE_SEC = 0.00005  # Two ticks of the finest MIDI clock.
_PEDAL_DELAY_SEC = 0.05  # The pedal goes down after the dampers have cleared the last harmony.
_MIDI_PITCHES = 128
_OPEN_NOTE_QUARTERS = 1.0  # A solo's phrase-final note has a duration that includes the next rest.


@dataclass(frozen=True, eq=False)
class Timeline:
    """The map from score time to performed time, in units of the melody's median beat period."""

    quarters: Floats
    times: Floats
    periods: Floats  # From each onset to the next.

    @classmethod
    def from_expression(cls, features: ScoreFeatures, expression: Expression) -> Self:
        """Return the timeline that `expression` gives to all voices."""
        quarters, firsts = np.unique(features.onset_quarter, return_index=True)
        periods = np.exp((expression.sections + expression.timing)[firsts])
        for _ in range(2):  # The limits hold about the median, and may move it.
            timeline = cls._from_periods(quarters, periods)
            melody_periods = timeline.compute_melody_periods(features)[:-1]
            periods = periods / np.median(melody_periods if len(melody_periods) else periods)
            periods = periods.clip(_MIN_PERIOD, _MAX_PERIOD)
        return cls._from_periods(quarters, periods)

    @classmethod
    def _from_periods(cls, quarters: Floats, periods: Floats) -> Self:
        return cls(quarters, np.append(0.0, np.cumsum(np.diff(quarters) * periods[:-1])), periods)

    def compute_times(self, quarters: Floats) -> Floats:
        """Return the performed time of each score position in `quarters`."""
        span = self._find_spans(quarters)
        return self.times[span] + (quarters - self.quarters[span]) * self.periods[span]

    def compute_melody_periods(self, features: ScoreFeatures) -> Floats:
        """Return each melody note's performed inter-onset interval over its notated one."""
        quarters = features.onset_quarter[features.melody_rows]
        periods, gaps = self.periods[self._find_spans(quarters)], np.diff(quarters)
        np.divide(np.diff(self.compute_times(quarters)), gaps, out=periods[:-1], where=gaps > 0)
        return periods

    def _find_spans(self, quarters: Floats) -> Ints:
        return np.maximum(np.searchsorted(self.quarters, quarters, side="right") - 1, 0)


def compute_melody_targets(features: ScoreFeatures, expression: Expression) -> dict[str, Floats]:
    """Return the melody's targets under `expression`, as `expression_targets` measures them."""
    rows = features.melody_rows
    periods = Timeline.from_expression(features, expression).compute_melody_periods(features)
    values = np.log(periods), expression.velocity[rows], expression.articulation[rows]
    return dict(zip(TARGETS, values, strict=True))


@dataclass(frozen=True, eq=False)
class Rendering:
    """A rendered performance. The arrays have a value for each note of `features`."""

    features: ScoreFeatures
    expression: Expression
    tempo_qpm: float
    performance: Performance
    alignment: Alignment
    onset_sec: Floats
    is_limited: Bools  # Whether a limit, or another note on its key, moved its release.

    @property
    def score(self) -> Score:
        return self.features.score


def render(
    features: ScoreFeatures,
    expression: Expression,
    *,
    tempo_qpm: float | None = None,
    amount: float = 1.0,
) -> Rendering:
    """Return a performance of `expression` times `amount`, at the median tempo `tempo_qpm`."""
    check_options(tempo_qpm, amount)
    period_sec = 60 / tempo_qpm if tempo_qpm else features.median_period_sec
    scaled = expression.scale(amount)
    timeline = Timeline.from_expression(features, scaled)
    beat_sec = timeline.compute_times(features.onset_quarter) * period_sec
    lead_sec, grace_sec = _compute_leads(features, timeline, period_sec)
    start_sec = -float((beat_sec - lead_sec).min())
    onset_sec = beat_sec - lead_sec + start_sec

    length_sec = _compute_notated_lengths(features, timeline) * period_sec
    held_sec = length_sec * np.exp(np.minimum(scaled.articulation, _MAX_LOG_ARTICULATION))
    requested_sec = np.where(length_sec > 0, beat_sec + start_sec + held_sec, onset_sec + grace_sec)
    release_sec = np.maximum(requested_sec, onset_sec + MIN_NOTE_SEC)
    pitch = features.score.notes.pitch[features.written_index].clip(0, _MIDI_PITCHES - 1)
    is_melody = read_flags(features.notes, "is_melody")
    rank = features.score.notes.is_hidden[features.written_index] - 2 * is_melody
    struck, release_sec = resolve_key_conflicts(pitch, onset_sec, release_sec, rank)

    velocity = np.rint(MEAN_VELOCITY + VELOCITY_SPREAD * scaled.velocity)
    played = PlayedNotes.from_arrays(
        onset_sec=onset_sec[struck],
        offset_sec=release_sec[struck],
        note_id=[f"n{index}" for index in range(len(struck))],
        pitch=pitch[struck],
        velocity=velocity[struck].clip(MIN_VELOCITY, MAX_VELOCITY),
    )
    down_sec, up_sec = timeline.compute_times(_find_pedal_spans(features)) * period_sec + start_sec
    return Rendering(
        features,
        scaled,
        60 / period_sec,
        Performance(played, _build_pedals(down_sec, up_sec)),
        Alignment(features.path, _build_links(features, struck)),
        onset_sec,
        (np.abs(release_sec - requested_sec) > 1e-6)
        | (scaled.articulation > _MAX_LOG_ARTICULATION),
    )


def check_options(tempo_qpm: float | None, amount: float) -> None:
    """Raise `CorpusError` if `tempo_qpm` or `amount` is out of range."""
    if tempo_qpm is not None and not MIN_QPM <= tempo_qpm <= MAX_QPM:
        raise CorpusError(
            f"The tempo must be from {MIN_QPM:g} to {MAX_QPM:g} quarters a minute, "
            f"not {tempo_qpm:g}."
        )
    if not 0 <= amount <= MAX_AMOUNT:
        raise CorpusError(
            f"The amount of expression must be from 0 to {MAX_AMOUNT:g}, not {amount:g}. "
            "At 1 a model plays as it learned."
        )


def _compute_notated_lengths(features: ScoreFeatures, timeline: Timeline) -> Floats:
    """Return durations: a melody note's at its own beat period, others' along the timeline."""
    quarters, rows = read_floats(features.notes, "duration_quarter"), features.melody_rows
    is_open = features.score.notes.has_mark("holds-rest")[features.written_index]
    quarters = np.where(is_open, np.minimum(quarters, _OPEN_NOTE_QUARTERS), quarters)
    onsets = features.onset_quarter
    lengths = timeline.compute_times(onsets + quarters) - timeline.compute_times(onsets)
    lengths[rows] = quarters[rows] * timeline.compute_melody_periods(features)
    return lengths


def _compute_leads(
    features: ScoreFeatures, timeline: Timeline, period_sec: float
) -> tuple[Floats, Floats]:
    """Return how early each note comes, and how long a grace note in its place would last.

    Grace notes and spread chords come before the beat, so that the beat itself stays in time. They
    take at most half of the time since the onset before. The melody is never early, nor is a note
    in unison with one that is on the beat.
    """
    onset_index = np.searchsorted(timeline.quarters, features.onset_quarter)
    grace_order = features.score.notes.grace_order[features.written_index]
    is_rolled = read_flags(features.notes, "is_rolled") & ~read_flags(features.notes, "is_melody")
    keys = onset_index * _MIDI_PITCHES + features.score.notes.pitch[features.written_index]
    is_rolled &= (grace_order == 0) & ~np.isin(keys, keys[~is_rolled & (grace_order == 0)])
    roll_sec = _ROLL_SEC * read_floats(features.notes, "notes_above", 0) * is_rolled

    def compute_onset_maxima(values: Floats) -> Floats:
        maxima = np.zeros(len(timeline.quarters))
        np.maximum.at(maxima, onset_index, values)
        return maxima[onset_index]

    lead_sec = np.where(
        grace_order > 0, compute_onset_maxima(roll_sec) + _GRACE_SEC * grace_order, roll_sec
    )
    available_sec = np.diff(timeline.times, prepend=-np.inf)[onset_index] * period_sec / 2
    scale = np.minimum(available_sec / np.maximum(compute_onset_maxima(lead_sec), 1e-9), 1)
    return lead_sec * scale, _GRACE_SEC * scale


def resolve_key_conflicts(
    pitch: Ints, onset_sec: Floats, release_sec: Floats, rank: Ints | Bools
) -> tuple[Ints, Floats]:
    """Return the indices of the notes that strike a key, by onset and pitch, and all releases.

    Voices in unison share a keystroke, which goes to the lowest `rank` and lasts as long as the
    longest of them. A key is released by the time it is struck again.
    """
    order = np.lexsort((onset_sec, pitch))
    is_new = np.append(True, np.diff(onset_sec[order]) > _UNISON_TOLERANCE_SEC)
    is_new[1:] |= np.diff(pitch[order]) != 0
    firsts = np.flatnonzero(is_new)
    struck = order[np.lexsort((rank[order], np.cumsum(is_new)))][firsts]
    next_onset_sec = np.append(
        np.where(np.diff(pitch[struck]), np.inf, onset_sec[struck][1:]), np.inf
    )
    release_sec = release_sec.copy()
    release_sec[struck] = np.minimum(
        np.maximum.reduceat(release_sec[order], firsts), next_onset_sec
    )
    return struck[np.lexsort((pitch[struck], onset_sec[struck]))], release_sec


def _build_links(features: ScoreFeatures, struck: Ints) -> Links:
    played_index = np.full(len(features), NO_INDEX)
    played_index[struck] = np.arange(len(struck))
    return Links.from_arrays(
        played_index=played_index,
        kind=np.where(played_index >= 0, MATCH, DELETION).tolist(),
        written_index=features.written_index,
        pass_number=features.pass_number,
        is_unison=played_index < 0,
    )


def _find_pedal_spans(features: ScoreFeatures) -> Floats:
    """Return the starts and the ends of the pedal marks along the path, as two rows."""
    measures, directions = features.score.measures, features.score.directions
    is_span = directions.end_tick > directions.onset_tick
    marks = directions.take((directions.kind == "pedal") & (directions.text == "sustain") & is_span)
    passes = compute_measure_passes(measures, features.path)
    first_marks = np.searchsorted(marks.onset_tick, measures.onset_tick)
    ends = np.append(first_marks[1:], len(marks))
    shifts = passes.onset_tick - measures.onset_tick[features.path]
    spans = [
        (marks.onset_tick[row] + shift, marks.end_tick[row] + shift)
        for measure, shift in zip(features.path.tolist(), shifts.tolist(), strict=True)
        for row in range(first_marks[measure], ends[measure])
    ]
    return np.array(spans, dtype=np.float64).reshape(-1, 2).T / features.score.ticks_per_quarter


def _build_pedals(down_sec: Floats, up_sec: Floats) -> Pedals:
    up_sec = np.minimum(up_sec, np.append(down_sec[1:], np.inf)[: len(up_sec)])
    down_sec = np.maximum(down_sec + _PEDAL_DELAY_SEC, 0)
    times_sec = np.column_stack([down_sec, up_sec])[down_sec < up_sec].ravel()
    return Pedals.from_arrays(
        time_sec=times_sec,
        controller=np.full(len(times_sec), SUSTAIN_PEDAL),
        value=np.tile([127, 0], len(times_sec) // 2),
    )
