"""Checking harmony labels against a score's notes, and remapping them to another edition.

Editions differ in their measures: repeats are written out, bars are split, endings are left out.
A measure's fit is the fraction of its notes, weighted by duration, in the labelled chords.
"""

from dataclasses import dataclass

import numpy as np

from corpus.music.columns import NO_INDEX, Bools, Columns, Floats, Ints, column
from corpus.music.score import Score

# Right labels have a mean fit near 0.9, and those of another piece near 0.45.
MIN_FIT = 0.65
# In summed fit. It grows with the score, in which more passages fit a chord at random.
_MIN_JUMP_COST, _MAX_JUMP_COST, _JUMP_COST_PER_MEASURE = 0.6, 2.0, 0.02
_MIN_BAR_COVERAGE = 0.8
_MIN_GAIN = 1.0  # The least that a remapping must add to the summed fit, net of jump costs.
_MAX_MEASURES_TO_REMAP = 3000  # Time and memory grow with its square.


@dataclass(frozen=True, eq=False)
class ChordLabels(Columns):
    """A table's labels, in written order."""

    measure_index: Ints = column(int)  # In the annotated edition.
    measure_position: Floats = column(float)  # Quarters from the start of the written measure.
    bar_position: Floats = column(float)  # Quarters from the start of a full bar.
    chord_tones: Ints = column(int)  # A bit for each pitch class; 0 where there is no chord.


@dataclass(frozen=True)
class LabelPlacement:
    """Where labels stand in a score. A label may stand in several measures, or in none."""

    label_index: Ints
    onset_tick: Ints
    is_carried: Bools  # Only the label's chord, which goes on after a jump.


def compute_fit(placement: LabelPlacement, labels: ChordLabels, score: Score) -> Floats:
    """Return the fit of each measure from the first chord on. One without notes has NaN."""
    tones = labels.chord_tones[placement.label_index]
    ticks, tones = placement.onset_tick[tones > 0], tones[tones > 0]
    notes, count = score.notes, len(score.measures)
    if not len(ticks):
        return np.full(count, np.nan)
    governing = np.searchsorted(ticks, notes.onset_tick, side="right") - 1
    weight = _compute_note_weights(score) * (governing >= 0)
    is_chord_tone = (tones[governing] >> notes.pitch % 12) & 1
    total = np.bincount(notes.measure_index, weight, count)
    fitting = np.bincount(notes.measure_index, weight * is_chord_tone, count)
    return fitting / np.where(total > 0, total, np.nan)


def compute_labelled_fit(placement: LabelPlacement, labels: ChordLabels, score: Score) -> Floats:
    """Return the fit of each measure that has notes and a chord label."""
    ticks = placement.onset_tick[labels.chord_tones[placement.label_index] > 0]
    measures = np.unique(np.searchsorted(score.measures.onset_tick, ticks, side="right") - 1)
    fit = compute_fit(placement, labels, score)[measures]
    return fit[~np.isnan(fit)]


def remap_labels(
    labels: ChordLabels, score: Score, direct: LabelPlacement | None
) -> LabelPlacement | None:
    """Return the labels located by the notes, or None unless that fits well and beats `direct`.

    `direct` is their placement by measure count, if all of them lie within the score's measures.
    """
    bar_index = _index_bars(labels)
    bar_count, measure_count = int(bar_index[-1]) + 1, len(score.measures)
    if not labels.chord_tones.any() or max(bar_count, measure_count) > _MAX_MEASURES_TO_REMAP:
        return None
    gain = _compute_gain_matrix(labels, bar_index, score)
    path, total_gain = _find_best_path(gain, score.measures.start_in_bar_ticks > 0)
    # A path that leaves out much has only found passages that resemble the chords.
    if total_gain <= 0 or len(np.unique(path)) < _MIN_BAR_COVERAGE * bar_count:
        return None
    remapped = _locate_along_path(labels, bar_index, path, score)
    if not len(remapped.label_index):
        return None
    if direct is not None:
        direct_gain = np.nansum(compute_fit(direct, labels, score) - MIN_FIT)
        # Where both end alike the measures are the same, and a misfit is the annotator's.
        last = np.lexsort((remapped.onset_tick, remapped.label_index))[-1]
        is_same_length = remapped.onset_tick[last] == direct.onset_tick[remapped.label_index[last]]
        if is_same_length or total_gain - direct_gain < _MIN_GAIN:
            return None
    return remapped


def _compute_note_weights(score: Score) -> Floats:
    """Return each note's length in quarters, at most 1, since the harmony may change under it."""
    return np.minimum(score.notes.duration_ticks / score.ticks_per_quarter, 1)


def _index_bars(labels: ChordLabels) -> Ints:
    """Return each label's bar from 0. The two measures of a split bar are one bar."""
    step = np.diff(labels.measure_index, prepend=0)
    is_second_part = labels.bar_position > labels.measure_position
    return np.cumsum(step - ((step > 0) & is_second_part))


def _compute_gain_matrix(labels: ChordLabels, bar_index: Ints, score: Score) -> Floats:
    """Return fit minus `MIN_FIT`, for each measure of the score under each annotated bar.

    A last column stands for the bars after the last label.
    """
    notes, measures = score.notes, score.measures
    has_chord = labels.chord_tones > 0
    bars, positions = bar_index[has_chord], labels.bar_position[has_chord]
    # Chords change only at these positions, so notes can be summed between them.
    slots = np.unique(np.append(np.round(positions * 12) / 12, 0))[:256]
    bar_start_tick = (measures.onset_tick - measures.start_in_bar_ticks)[notes.measure_index]
    note_positions = (notes.onset_tick - bar_start_tick) / score.ticks_per_quarter
    note_slots = np.searchsorted(slots, np.round(note_positions * 12) / 12, side="right") - 1
    chroma = np.zeros((len(measures), len(slots), 12), dtype=np.float32)
    weights = _compute_note_weights(score)
    np.add.at(chroma, (notes.measure_index, note_slots, notes.pitch % 12), weights)
    label_slots = np.searchsorted(slots, np.round(positions * 12) / 12, side="right") - 1
    cells = np.arange((bar_index[-1] + 2) * len(slots))
    starts = np.maximum.accumulate(bars * len(slots) + label_slots)
    governing = np.maximum(np.searchsorted(starts, cells, side="right") - 1, 0)
    is_chord_tone = (labels.chord_tones[has_chord][governing, None] >> np.arange(12)) & 1
    flat = chroma.reshape(len(measures), -1)
    flat /= np.maximum(flat.sum(axis=1, keepdims=True), 1e-9)
    gain: Floats = flat @ (is_chord_tone.astype(np.float32) - MIN_FIT).reshape(-1, flat.shape[1]).T
    return gain


def _find_best_path(gain: Floats, may_continue_bar: Bools) -> tuple[Ints, float]:
    """Return the annotated bar of each measure by the Viterbi algorithm, and the summed gain."""
    bars = np.arange(gain.shape[1])
    jump_cost = np.clip(_JUMP_COST_PER_MEASURE * len(gain), _MIN_JUMP_COST, _MAX_JUMP_COST)
    sources = np.zeros(gain.shape, dtype=np.int32)
    best = gain[0].astype(float) - jump_cost * (bars > 0)
    for measure in range(1, len(gain)):
        source, value = bars - 1, np.append(-np.inf, best[:-1])
        stays = (best > value) & (may_continue_bar[measure] | (bars == bars[-1]))
        source, value = np.where(stays, bars, source), np.where(stays, best, value)
        jump_value = best.max() - jump_cost
        sources[measure] = np.where(jump_value > value + 1e-6, best.argmax(), source)
        best = np.maximum(value, jump_value) + gain[measure]
    # Of equal passages, the last measure belongs to the last.
    path = [int((best + 1e-3 * (bars >= bars[-2])).argmax())]
    for measure in range(len(gain) - 1, 0, -1):
        path.append(int(sources[measure, path[-1]]))
    return np.array(path[::-1]), float(best.max())


def _locate_along_path(
    labels: ChordLabels, bar_index: Ints, path: Ints, score: Score
) -> LabelPlacement:
    measures = score.measures
    position = np.rint(labels.bar_position * score.ticks_per_quarter).astype(np.int64)
    bounds = np.searchsorted(bar_index, np.arange(bar_index[-1] + 3))
    rows = np.arange(len(labels))
    last_chord = np.maximum.accumulate(np.where(labels.chord_tones > 0, rows, NO_INDEX))
    located: list[tuple[int, int, bool]] = []
    current_chord = NO_INDEX
    for measure, bar in enumerate(path.tolist()):
        onset_tick = int(measures.onset_tick[measure])
        bar_rows = rows[bounds[bar] : bounds[bar + 1]]
        offset = position[bar_rows] - measures.start_in_bar_ticks[measure]
        before = bounds[bar] + (offset <= 0).sum() - 1
        opening_chord = last_chord[before] if before >= 0 else NO_INDEX
        if opening_chord not in (NO_INDEX, current_chord, *bar_rows[offset == 0]):
            located.append((opening_chord, onset_tick, True))
            current_chord = opening_chord
        is_inside = (offset >= 0) & (offset < measures.duration_ticks[measure])
        for row, ticks in zip(
            bar_rows[is_inside].tolist(), offset[is_inside].tolist(), strict=True
        ):
            located.append((row, onset_tick + ticks, False))
            current_chord = last_chord[row]
    label_index, onset_ticks, is_carried = np.array(located, dtype=np.int64).reshape(-1, 3).T
    return LabelPlacement(label_index, onset_ticks, is_carried > 0)
