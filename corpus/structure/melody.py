"""Melody identification, by voice and bar or else by note, and the melody as one line."""

from dataclasses import dataclass

import numpy as np

from corpus.ml.activations import sigmoid
from corpus.ml.conv_network import ConvNetwork, Float32Array, predict_sequence
from corpus.music.columns import Bools, Columns, Floats, Ints, column
from corpus.music.melody import find_top_voice
from corpus.music.score import Score, WrittenNotes
from corpus.structure.features import compute_skyline_features
from corpus.structure.frames import build_frames, compute_metrical_positions, is_sounding
from corpus.structure.model import MelodyModel

_FIGURATION_PERIODS = (1, 2, 3, 4, 6)
_MAX_VOICES = 64  # Voices with fewer notes are ignored.

# The first voice is nearly always the melody, so a switch needs strong evidence.
_MIN_SWITCH_PROBABILITY = 0.6
_MIN_SWITCH_PROBABILITY_IN_FIGURATION = 0.4
_MIN_MELODY_PROBABILITY = 0.4


@dataclass(frozen=True, eq=False)
class MelodyLine(Columns):
    """Notes with strictly increasing onsets, each of which ends by the next onset."""

    onset_tick: Ints = column(int)
    end_tick: Ints = column(int)
    pitch: Ints = column(int)

    @property
    def ioi_ticks(self) -> Ints:
        """From each onset to the next. The last note has its own length."""
        return np.diff(self.onset_tick, append=self.end_tick[-1:])


def build_melody_line(notes: WrittenNotes, is_melody: Bools) -> MelodyLine:
    """Return the melody as one line, with the highest of any simultaneous notes."""
    rows = select_top_notes(notes, np.flatnonzero(is_melody & is_sounding(notes)))
    onset = notes.onset_tick[rows]
    end = onset + notes.duration_ticks[rows]
    end[:-1] = np.minimum(end[:-1], onset[1:])
    return MelodyLine(onset, end, notes.pitch[rows])


def select_top_notes(notes: WrittenNotes, rows: Ints) -> Ints:
    """Return the highest of `rows` at each of their onsets, in order of time."""
    rows = rows[np.lexsort((-notes.pitch[rows], notes.onset_tick[rows]))]
    return rows[np.unique(notes.onset_tick[rows], return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class VoiceStatistics:
    """Statistics of one voice. All arrays but `rows` have one row per measure."""

    rows: Ints  # The voice's top note at each of its onsets.
    note_count: Ints
    sounding_fraction: Floats  # Fraction of the measure's time.
    mean_pitch: Floats
    repeat_fraction: Floats  # Notes that recur at a fixed period, as in an Alberti bass.
    step_fraction: Floats
    pitch_deviation: Floats  # Standard deviation of its pitches, in semitones.
    features: Floats  # (measure, feature)


def describe_other_voices(score: Score, is_first: Bools) -> list[VoiceStatistics]:
    """Return the statistics of the voices that have no note in the mask `is_first`."""
    notes = score.notes
    voice_ids = notes.part * (notes.voice.max() + 1) + notes.voice
    rows = np.flatnonzero(
        is_sounding(notes) & notes.is_required & ~np.isin(voice_ids, voice_ids[is_first])
    )
    unique_ids, counts = np.unique(voice_ids[rows], return_counts=True)
    busiest = unique_ids[np.argsort(-counts, kind="stable")[:_MAX_VOICES]]
    return [
        describe_voice(score, select_top_notes(notes, rows[voice_ids[rows] == voice_id]))
        for voice_id in busiest
    ]


def describe_voice(score: Score, rows: Ints) -> VoiceStatistics:
    """Return the statistics of the voice that consists of the notes `rows`."""
    notes, measures = score.notes, score.measures
    pitch, onset, measure = notes.pitch[rows], notes.onset_tick[rows], notes.measure_index[rows]
    length = notes.duration_ticks[rows]
    count = np.bincount(measure, minlength=len(measures))

    def average_by_measure(values: np.ndarray) -> Floats:
        return np.bincount(measure, values, len(measures)) / np.maximum(count, 1)

    def mask_recurring(values: Ints, period: int) -> Bools:
        same = np.zeros(len(values) + period, dtype=bool)
        same[period : len(values)] = values[period:] == values[:-period]
        return same[:-period] | same[period:]

    leap = np.abs(np.diff(pitch, prepend=pitch[0]))
    positions = compute_metrical_positions(score, onset)
    sounding_mask = is_sounding(notes)
    at_onset = np.searchsorted(notes.onset_tick[sounding_mask], [onset, onset + 1])
    tops = select_top_notes(notes, np.flatnonzero(sounding_mask))
    is_top = pitch == notes.pitch[tops][np.searchsorted(notes.onset_tick[tops], onset)]
    features = [
        *(average_by_measure(mask_recurring(pitch, period)) for period in (1, 2)),
        average_by_measure(leap > 7),
        average_by_measure(mask_recurring(np.diff(onset, append=onset[-1]), 1)),
        average_by_measure(np.tanh(length / positions.beat)),
        average_by_measure(positions.strength >= 3),
        average_by_measure(is_top),
        average_by_measure(np.log(at_onset[1] - at_onset[0])),
    ]
    spans = np.column_stack([onset, np.minimum(onset + length, np.append(onset[1:], np.inf))])
    elapsed = np.repeat(np.append(0, np.cumsum(np.diff(spans))), 2)[1:-1]
    edges = np.append(measures.onset_tick, measures.onset_tick[-1] + measures.duration_ticks[-1])
    sounding = np.diff(np.interp(edges, spans.ravel(), elapsed)) / np.maximum(np.diff(edges), 1)
    return VoiceStatistics(
        rows,
        count,
        sounding,
        average_by_measure(pitch),
        np.stack(
            [average_by_measure(mask_recurring(pitch, period)) for period in _FIGURATION_PERIODS]
        ).max(axis=0),
        average_by_measure((leap > 0) & (leap <= 2)),
        np.sqrt(average_by_measure((pitch - average_by_measure(pitch)[measure]) ** 2)),
        np.column_stack(features),
    )


def compute_voice_pair_features(first: VoiceStatistics, other: VoiceStatistics) -> Float32Array:
    """Return, for each measure, features that compare the first voice with `other`."""
    both = (first.note_count > 0) & (other.note_count > 0)
    columns: list[np.ndarray] = [
        both * np.tanh((other.mean_pitch - first.mean_pitch) / 12),
        both * np.tanh((other.mean_pitch - first.mean_pitch) / 3),
        both * np.tanh(np.log((other.note_count + 1) / (first.note_count + 1))),
    ]
    for voice in (first, other):
        is_present = voice.note_count > 0
        columns += [
            is_present,
            np.log1p(voice.note_count) / 2,
            is_present * (voice.mean_pitch - 64) / 16,
        ]
        columns += [
            voice.sounding_fraction,
            voice.repeat_fraction,
            voice.step_fraction,
            *voice.features.T,
        ]
    return np.column_stack(columns).astype(np.float32)


def find_melody(score: Score, model: MelodyModel) -> Bools:
    """Return the mask of the written notes that belong to the melody."""
    notes = score.notes
    is_melody = find_top_voice(notes)
    if not (is_melody & is_sounding(notes)).any():
        return is_melody
    if has_voices(notes):
        return _select_melody_voices(score, is_melody, model.voice_networks)
    return _select_skyline_notes(score, model.skyline_networks)


def has_voices(notes: WrittenNotes) -> bool:
    """Return whether `notes` have several voices or parts. Some programs write only voice 1."""
    return len(notes) > 0 and bool(np.ptp(notes.voice) or np.ptp(notes.part))


def _select_skyline_notes(score: Score, networks: list[ConvNetwork]) -> Bools:
    """Return the melody mask of a score without voices, by classifying each highest new note."""
    notes, frames = score.notes, build_frames(score)
    tops = select_top_notes(notes, np.flatnonzero(is_sounding(notes)))
    if (frames.sounding.sum(axis=1) > 1).any():
        logits = predict_sequence(networks, compute_skyline_features(frames))
        tops = tops[sigmoid(logits[:, 0]) > _MIN_MELODY_PROBABILITY]
    is_melody = np.zeros(len(notes), dtype=bool)
    is_melody[tops] = True
    return is_melody & notes.is_required


def _select_melody_voices(score: Score, is_first: Bools, networks: list[ConvNetwork]) -> Bools:
    """Return the melody mask, choosing for each bar the voice that a pianist would play loudest.

    Where the first voice rests for a whole bar, the highest voice with a melodic line is chosen.
    """
    notes = score.notes
    first = describe_voice(score, np.flatnonzero(is_first & is_sounding(notes)))
    others = describe_other_voices(score, is_first)
    if not others:
        return is_first
    voice_scores = np.array([_score_voice(first, other, networks) for other in others])
    is_moved, winner = voice_scores.max(axis=0) > 0, voice_scores.argmax(axis=0)
    is_melody: Bools = is_first & ~is_moved[notes.measure_index]
    for index, other in enumerate(others):
        wins = is_moved & (winner == index)
        is_melody[other.rows] = wins[notes.measure_index[other.rows]]
    return is_melody


def _score_voice(
    first: VoiceStatistics, other: VoiceStatistics, networks: list[ConvNetwork]
) -> np.ndarray:
    """Return the score of `other` as the melody of each bar, or 0 where it is no candidate."""
    probability = sigmoid(
        predict_sequence(networks, compute_voice_pair_features(first, other))[:, 0]
    )
    has_line = (other.note_count >= 2) & (other.repeat_fraction < 0.7)
    is_figuration = (
        (first.repeat_fraction >= 0.85)
        & (first.note_count >= 6)
        & (other.note_count < first.note_count)
    )
    threshold = np.where(
        is_figuration, _MIN_SWITCH_PROBABILITY_IN_FIGURATION, _MIN_SWITCH_PROBABILITY
    )
    is_above = (other.mean_pitch > first.mean_pitch + 2) & (other.note_count <= first.note_count)
    # A stepwise line is a melody, however ornate. The pitch deviation excludes trills.
    is_melodic = (first.step_fraction > 0.5) & (first.pitch_deviation > 1)
    takes_over = (
        has_line & (first.note_count > 0) & ((probability > threshold) & ~is_melodic | is_above)
    )
    fills_in = (
        has_line
        & (first.sounding_fraction == 0)
        & (other.note_count >= 3)
        & (other.step_fraction >= 0.25)
    )
    return np.where(takes_over, probability, np.where(fills_in, other.mean_pitch, 0))
