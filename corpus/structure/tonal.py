"""Tonal analysis: local keys, then Roman numerals, cadences and phrases relative to them."""

from itertools import pairwise

import numpy as np

from corpus.ml.activations import sigmoid, softmax
from corpus.ml.conv_network import ConvNetwork, Float32Array, predict_sequence
from corpus.ml.viterbi import decode_viterbi
from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Ints
from corpus.music.score import Score
from corpus.structure import model as outputs
from corpus.structure.features import (
    TonalFeatures,
    compute_chord_features,
    compute_key_features,
    find_beat_starts,
)
from corpus.structure.frames import Frames, build_frames, is_sounding
from corpus.structure.model import TonalModel
from corpus.structure.numerals import KEY_COUNT, format_key, parse_key

KEY_CHANGE_COST = 4.0
FINAL_BASS_BONUS = 3.0  # It matters only in scores with very few notes.
_EPSILON = 1e-6
_SIGNATURE_OF_STEP = {step: fifths - 3 for fifths, step in enumerate("FCGDAEB")}

# For calibrated probabilities, the best threshold is half the F1 score. Other styles need less.
_EVENT_THRESHOLD = 0.28
_CLOSING_CADENCES = ("PAC", "IAC", "HC")
_CADENCE_WEIGHT = 0.3  # Of a closing cadence in the probability of a phrase end.
# In unfamiliar styles all probabilities are low, so longer phrases are split.
_MAX_PHRASE_BARS, _MIN_SPLIT_BARS = 20, 3


def compute_tonal_labels(
    score: Score, model: TonalModel, corrected_keys: ScoreLabels
) -> ScoreLabels:
    """Return key, harmony, cadence and phrase labels. `corrected_keys` override the model's."""
    if not is_sounding(score.notes).any():
        return ScoreLabels.from_arrays()
    frames = build_frames(score)
    keys = _apply_key_corrections(find_keys(frames, model.key_networks), frames, corrected_keys)
    inputs = build_chord_inputs(compute_chord_features(frames), keys)
    logits = predict_sequence(model.chord_networks, inputs)
    return ScoreLabels.concatenate(
        [
            _build_key_labels(score, frames, keys),
            _decode_harmony(frames, keys, logits, model.chords),
            _decode_cadences_and_phrases(frames, logits),
        ]
    )


def find_keys(frames: Frames, networks: list[ConvNetwork]) -> Ints:
    """Return each frame's key. The networks score all twelve tonics with shared weights."""
    first = find_beat_starts(frames)
    inputs = compute_key_features(frames).rotate_to_all_tonics(np.arange(len(first)))
    logits = np.mean([network(inputs) for network in networks], axis=0)
    scores = np.log(softmax(logits.reshape(-1, KEY_COUNT)) + _EPSILON)
    final_bass = frames.lowest[first[-1]] % 12
    scores[-1, 2 * final_bass : 2 * final_bass + 2] += FINAL_BASS_BONUS
    path = decode_viterbi(scores, np.full(len(first) - 1, -KEY_CHANGE_COST))
    return np.repeat(path, np.diff(first, append=len(frames)))


def _apply_key_corrections(keys: Ints, frames: Frames, corrections: ScoreLabels) -> Ints:
    """Return `keys` corrected. A label without text removes the key change at its onset."""
    for row in np.argsort(corrections.onset_tick, kind="stable"):
        first, stop = np.searchsorted(
            frames.tick, [corrections.onset_tick[row], corrections.end_tick[row]]
        )
        if (key := parse_key(corrections.label[row])) is not None:
            keys[first:stop] = key
        elif 0 < first < len(keys):
            run = np.flatnonzero(np.append(keys[first:], -1) != keys[first])[0]
            keys[first : first + run] = keys[first - 1]
    return keys


def build_chord_inputs(features: TonalFeatures, keys: Ints) -> Float32Array:
    """Return the chord network's inputs: `features` relative to each frame's key, and its mode."""
    is_new = np.diff(keys, prepend=keys[0]) != 0
    added = np.column_stack([keys % 2, is_new]).astype(np.float32)
    return np.hstack([features.rotate_to_tonic(keys // 2), added])


def _build_key_labels(score: Score, frames: Frames, keys: Ints) -> ScoreLabels:
    """Return key labels, spelled after their notes and not after the key signature."""
    notes = score.notes
    signature = np.array([_SIGNATURE_OF_STEP.get(step, 0) for step in notes.step]) + 7 * notes.alter
    first = np.flatnonzero(np.diff(keys, prepend=-1))
    bounds = np.append(np.searchsorted(notes.onset_tick, frames.tick[first]), len(notes))
    names = [
        format_key(int(key), float(signature[low:high].mean()))
        for key, (low, high) in zip(keys[first], pairwise(bounds), strict=True)
    ]
    return _build_contiguous_labels("key", frames, first, names)


def _decode_harmony(
    frames: Frames, keys: Ints, logits: Float32Array, chords: list[tuple[str, bool]]
) -> ScoreLabels:
    numerals, is_minor = map(np.array, zip(*chords, strict=True))
    is_possible = is_minor == (keys % 2)[:, None]
    scores = np.log(softmax(np.where(is_possible, logits[:, outputs.CHORDS], -np.inf)) + _EPSILON)
    change = sigmoid(logits[:, outputs.CHANGE]).astype(float)
    costs = np.maximum(np.log((1 - change + _EPSILON) / (change + _EPSILON)) + 1, 0)
    is_new_key = np.diff(keys, prepend=-1) != 0
    path = decode_viterbi(
        np.where(is_possible, scores, -np.inf), np.where(is_new_key, 0, -costs)[1:]
    )
    first = np.flatnonzero(is_new_key | (np.diff(path, prepend=-1) != 0))
    return _build_contiguous_labels("harmony", frames, first, numerals[path[first]].tolist())


def _build_contiguous_labels(
    kind: str, frames: Frames, first: Ints, names: list[str]
) -> ScoreLabels:
    onsets = frames.tick[first]
    ends = np.append(onsets[1:], frames.end_tick[-1])
    return ScoreLabels.from_arrays(
        kind=[kind] * len(first), onset_tick=onsets, end_tick=ends, label=names
    )


def _decode_cadences_and_phrases(frames: Frames, logits: Float32Array) -> ScoreLabels:
    """Return cadences at their arrivals, and phrases, each labelled with its closing cadence."""
    cadence, start, end = (
        sigmoid(logits[:, output])
        for output in (outputs.CADENCE, outputs.PHRASE_START, outputs.PHRASE_END)
    )
    type_probabilities = softmax(logits[:, outputs.CADENCE_TYPES])
    types = type_probabilities.argmax(axis=1)
    closing = type_probabilities[:, np.isin(outputs.CADENCES, _CLOSING_CADENCES)].sum(axis=1)
    end += _CADENCE_WEIGHT * (cadence * closing - end)
    cadences = {
        frame: outputs.CADENCES[types[frame]]
        for frame in _pick_event_frames(frames, cadence).tolist()
    }
    rows = [
        ("cadence", frames.tick[frame], frames.tick[frame], name, cadence[frame])
        for frame, name in cadences.items()
    ]
    previous_end = 0
    for last in _split_long_phrases(frames, end, _pick_event_frames(frames, end)):
        if last > previous_end:
            first = previous_end + int(start[previous_end:last].argmax()) if previous_end else 0
            name = cadences.get(last, "open")
            rows.append(("phrase", frames.tick[first], frames.tick[last], name, end[last]))
            previous_end = last
    return ScoreLabels.from_rows(("kind", "onset_tick", "end_tick", "label", "value"), rows)


def _pick_event_frames(frames: Frames, probabilities: Float32Array) -> Ints:
    """Return event frames by non-maximum suppression within a bar, on pooled probabilities."""
    ticks, positions = frames.tick, frames.positions
    summed = np.append(0, np.cumsum(probabilities, dtype=float))
    window_sums = summed[np.searchsorted(ticks, ticks + positions.beat / 2, side="right")]
    window_sums -= summed[np.searchsorted(ticks, ticks - positions.beat / 2)]
    low = np.searchsorted(ticks, ticks - positions.bar, side="right")
    high = np.searchsorted(ticks, ticks + positions.bar)
    is_peak = np.zeros(len(ticks), dtype=bool)
    candidates = np.flatnonzero(window_sums > _EVENT_THRESHOLD)
    for frame in candidates[np.argsort(-probabilities[candidates], kind="stable")]:
        is_peak[frame] = not is_peak[low[frame] : high[frame]].any()
    return np.flatnonzero(is_peak)


def _split_long_phrases(frames: Frames, probabilities: Float32Array, ends: Ints) -> list[int]:
    bars = np.append(0, np.cumsum(np.diff(frames.tick) / frames.positions.bar[:-1]))
    boundaries = set(ends.tolist())
    if bars[-1] - bars[max(boundaries, default=0)] >= _MIN_SPLIT_BARS:
        boundaries.add(int(np.where(bars >= bars[-1] - 1, probabilities, 0).argmax()))
    pending = list(pairwise([0, *sorted(boundaries)]))
    while pending:
        first, last = pending.pop()
        low, high = np.searchsorted(
            bars, [bars[first] + _MIN_SPLIT_BARS, bars[last] - _MIN_SPLIT_BARS]
        )
        if bars[last] - bars[first] > _MAX_PHRASE_BARS and low < high:
            cut = int(low + probabilities[low:high].argmax())
            boundaries.add(cut)
            pending += [(first, cut), (cut, last)]
    return sorted(boundaries)
