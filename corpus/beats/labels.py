"""Beats from and to time labels, and from an aligned score."""

from dataclasses import replace

import numpy as np

from corpus.beats.tracker import BeatHints, BeatTracker
from corpus.errors import FormatError
from corpus.formats.time_labels import BEAT, DOWNBEAT, METRE
from corpus.music.alignment import Alignment, Links
from corpus.music.annotations import TimeLabels
from corpus.music.beat_positions import compute_beat_grid, compute_time_map
from corpus.music.columns import Floats, Ints
from corpus.music.metre import Beats, Metre
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes

BAR, LOUDNESS = "bar", "loudness"
_MIN_BEAT_GAP_SEC = 0.02


def convert_to_labels(beats: Beats) -> TimeLabels:
    """Return `beats` as beat and metre labels, with bar labels if they come from a score."""
    times = beats.time_sec
    parts = [
        TimeLabels.from_arrays(
            time_sec=times,
            kind=[BEAT] * len(times),
            label=np.where(beats.is_downbeat, DOWNBEAT, BEAT),
            value=np.full(len(times), np.nan) if beats.quarter is None else beats.quarter,
        ),
        TimeLabels.from_arrays(kind=[METRE], time_sec=times[:1], label=[str(beats.metre)]),
    ]
    if beats.bar is not None:
        is_new = np.diff(beats.bar, prepend=-np.inf) != 0
        kinds = [BAR] * int(is_new.sum())
        parts.append(
            TimeLabels.from_arrays(kind=kinds, time_sec=times[is_new], value=beats.bar[is_new])
        )
    return TimeLabels.concatenate(parts)


def select_beat_labels(labels: TimeLabels) -> TimeLabels:
    """Return the beat labels in order of time, without duplicates."""
    beats = labels.take(labels.kind == BEAT)
    beats = beats.take(np.lexsort((beats.label != DOWNBEAT, beats.time_sec)))
    return beats.take(np.diff(beats.time_sec, prepend=-np.inf) > _MIN_BEAT_GAP_SEC)


def add_fixed_beats(hints: BeatHints, labels: TimeLabels) -> BeatHints:
    """Return `hints` with the labelled beats fixed and, if it has none, the longest metre."""
    beats, metres = select_beat_labels(labels), labels.take(labels.kind == METRE)
    metre = hints.metre
    if metre is None and len(metres):
        durations_sec = np.diff(metres.time_sec, append=labels.time_sec.max())
        metre = Metre.parse(metres.label[durations_sec.argmax()])
    downbeats = beats.time_sec[beats.label == DOWNBEAT]
    return replace(hints, metre=metre, fixed_sec=beats.time_sec, fixed_downbeats_sec=downbeats)


def complete_beats(performance: Performance, labels: TimeLabels, hints: BeatHints) -> Beats:
    """Return `labels` as the complete beats, with any missing downbeats and metre inferred."""
    hints, beats = add_fixed_beats(hints, labels), select_beat_labels(labels)
    is_downbeat = beats.label == DOWNBEAT
    has_bars = is_downbeat.sum() > 1
    if has_bars and hints.metre:
        return Beats(beats.time_sec, is_downbeat, hints.metre)
    tracked = BeatTracker.load_pretrained().find_bars(performance, beats.time_sec, hints)
    if not has_bars:
        return tracked
    length = int(np.bincount(np.diff(np.flatnonzero(is_downbeat))).argmax())
    return Beats(
        beats.time_sec,
        is_downbeat,
        Metre.from_beats(length, tracked.metre.is_compound and length > 1),
    )


def compute_aligned_beats(score: Score, played: PlayedNotes, alignment: Alignment) -> Beats:
    """Return the score's beats, timed by the matched notes of `alignment`."""
    return interpolate_score_beats(
        score, alignment.path, *compute_time_map(score, played, alignment)
    )


def interpolate_score_beats(score: Score, path: Ints, quarters: Floats, times_sec: Floats) -> Beats:
    """Return the score's beats, timed by interpolation between `quarters` at `times_sec`."""
    grid = compute_beat_grid(score, Alignment(path, Links.from_arrays()))
    grid = grid[(grid >= quarters.min(initial=np.inf)) & (grid <= quarters.max(initial=0))]
    if len(grid) < 2:
        raise FormatError("fewer than two of the score's beats are played.")
    measures, starts = (
        score.measures.take(path),
        compute_measure_passes(score.measures, path).onset_tick,
    )
    ticks = np.rint(grid * score.ticks_per_quarter)
    row = np.searchsorted(starts, ticks, side="right") - 1
    is_downbeat = (ticks == starts[row]) & (measures.start_in_bar_ticks[row] == 0)
    middle = row[len(row) // 2]
    metre = Metre(int(measures.beats[middle]), int(measures.beat_type[middle]))
    return Beats(np.interp(grid, quarters, times_sec), is_downbeat, metre, grid, measures.bar[row])
