"""Rhythm quantization: each note's position within its beat, and the grace note candidates."""

from functools import cache
from itertools import product

import numpy as np

from corpus.beats.clusters import NoteNeighbours, cluster_onsets, compute_local_mean
from corpus.ml.activations import softmax
from corpus.ml.conv_network import Float32Array
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.performance import PlayedNotes
from corpus.pretrained.registry import predict_note_logits

TICKS_PER_BEAT = 48
GRID_TICKS = np.union1d(np.arange(0, TICKS_PER_BEAT, 2), np.arange(0, TICKS_PER_BEAT, 3))
GRACE_OUTPUT = len(GRID_TICKS)  # It follows the outputs of the grid positions.
_HARMONICS = np.array([1, 2, 3, 4, 6, 8, 12])
_COMMON_LENGTHS = np.log([1 / 16, 1 / 12, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 3 / 4, 1])
_MIN_PROBABILITY = 1e-6
_SUBDIVISION_COST, _TUPLET_COST = 0.5, 1.5  # In nats: of halving a grid's step, and of a tuplet.


def convert_to_beats(times_sec: Floats, beats_sec: Floats) -> Floats:
    """Return `times_sec` in beats from the first, extrapolating the edge periods."""
    beat = np.clip(np.searchsorted(beats_sec, times_sec, side="right") - 1, 0, len(beats_sec) - 2)
    counted: Floats = beat + (times_sec - beats_sec[beat]) / np.diff(beats_sec)[beat]
    return counted


def compute_rhythm_features(
    notes: PlayedNotes, beats_sec: Floats, is_compound: bool
) -> Float32Array:
    """Return the inputs of the `rhythm` network, one row per note."""
    clusters = cluster_onsets(notes)
    position = convert_to_beats(clusters.time_sec, beats_sec)
    period_sec = np.interp(
        clusters.time_sec, (beats_sec[1:] + beats_sec[:-1]) / 2, np.diff(beats_sec)
    )
    beat = np.floor(position + np.minimum(0.035 / period_sec, 0.2))
    first = np.searchsorted(np.maximum.accumulate(beat), beat)
    count = np.searchsorted(np.maximum.accumulate(beat), beat, side="right") - first
    even_phase = (np.arange(len(beat)) - first) / np.maximum(count, 1)
    gaps = np.log(np.clip(np.diff(position, prepend=-np.inf, append=np.inf), 0.01, 4))
    lengths = np.exp(-(((gaps[:, None] - _COMMON_LENGTHS) / 0.2) ** 2))
    waves = _encode_phase(position, _HARMONICS)
    cluster_columns = [
        waves,
        compute_local_mean(position, waves[:, 1 : len(_HARMONICS)], 6),
        _encode_phase(even_phase, _HARMONICS[:4]),
        count[:, None] == _HARMONICS,
        lengths[:-1],
        lengths[1:],
        gaps[:-1] + 1.5,
        gaps[1:] + 1.5,
        np.log(period_sec),
        np.log(clusters.size),
        np.full(len(beat), is_compound),
    ]
    waits = np.diff(notes.onset_sec, prepend=-np.inf, append=np.inf)
    columns = [
        np.column_stack(cluster_columns)[clusters.index_by_note],
        _encode_phase(convert_to_beats(notes.onset_sec, beats_sec), _HARMONICS[:4]),
        *(np.exp(-wait / scale) for wait in (waits[:-1], waits[1:]) for scale in (0.03, 0.1)),
        np.log(np.clip(notes.offset_sec - notes.onset_sec, 0.02, 4)) + 2,
        (notes.pitch - compute_local_mean(notes.onset_sec, notes.pitch, 0.5)) / 12,
        2 * NoteNeighbours.from_notes(notes, 4).compute_interval_proximity((-2, -1, 1, 2), 0.1),
    ]
    return np.column_stack(columns).astype(np.float32)


def _encode_phase(position: Floats, harmonics: Ints) -> Floats:
    angle = 2 * np.pi * position[:, None] * harmonics
    return np.hstack([np.cos(angle), np.sin(angle)])


def quantize_onsets(
    notes: PlayedNotes, beats_sec: Floats, is_compound: bool, staff: Ints
) -> tuple[Ints, Bools]:
    """Return each onset in ticks from the first beat, and the mask of grace note candidates.

    All notes of one staff and beat are quantized to the same grid.
    """
    logits = predict_note_logits("rhythm", compute_rhythm_features(notes, beats_sec, is_compound))
    position, is_grace_candidate = (
        convert_to_beats(notes.onset_sec, beats_sec),
        logits[:, GRACE_OUTPUT] > 0,
    )
    scores = np.log(softmax(logits[:, :GRACE_OUTPUT]) + _MIN_PROBABILITY)

    def convert_to_ticks(choice: Ints) -> Ints:
        beat = np.rint(position - GRID_TICKS[choice] / TICKS_PER_BEAT).astype(np.int64)
        return beat * TICKS_PER_BEAT + GRID_TICKS[choice]

    beat = convert_to_ticks(scores.argmax(axis=1)) // TICKS_PER_BEAT
    _, group = np.unique(2 * beat + staff, return_inverse=True)
    grids, costs = _build_grids(is_compound)
    totals = np.zeros((group.max() + 1, len(grids))) - costs
    for index, grid in enumerate(grids):
        totals[:, index] += np.bincount(group, scores[:, grid].max(axis=1))
    allowed = grids[totals.argmax(axis=1)[group]]
    return convert_to_ticks(np.where(allowed, scores, -np.inf).argmax(axis=1)), is_grace_candidate


@cache
def _build_grids(is_compound: bool) -> tuple[Bools, Floats]:
    """Return the mask of `GRID_TICKS` for each subdivision of a beat, and its complexity cost."""
    grids = []
    for parts, tuplet_cost in ((2, is_compound), (3, not is_compound)):
        part_ticks = TICKS_PER_BEAT // parts
        steps = [step for step in (24, 16, 12, 8, 6, 4, 3, 2) if part_ticks % step == 0]
        for part_steps in product(steps, repeat=parts):
            is_allowed = GRID_TICKS % np.array(part_steps)[GRID_TICKS // part_ticks] == 0
            divisions = [part_ticks // step for step in part_steps]
            is_triple = [count % 3 == 0 for count in divisions]
            cost = _SUBDIVISION_COST * np.log2(divisions).mean()
            cost += _TUPLET_COST * (tuplet_cost + any(is_triple))
            grids.append((is_allowed, cost))
    return np.array([way[0] for way in grids]), np.array([way[1] for way in grids])
