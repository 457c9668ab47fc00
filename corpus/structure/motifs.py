"""Motif discovery: segments clustered by interval, contour and rhythm around prototypes."""

from dataclasses import dataclass

import numpy as np

from corpus.ml.conv_network import Float32Array
from corpus.music.columns import NO_INDEX, Floats, Ints
from corpus.structure.melody import MelodyLine

_SAMPLE_COUNT = 12
_MAX_DISTANCE = 0.5  # A segment that is further than this from every prototype is no motif.
_MIN_NOTES = 3
_MAX_CANDIDATES = 1500  # Prototypes are sought among the commonest shapes, to bound the work.


@dataclass(frozen=True, eq=False)
class Motifs:
    category: Ints  # Of each segment, from 0 in order of first appearance; NO_INDEX for none.
    similarity: Floats  # Of each segment to its prototype, from 0 to 1.
    prototypes: Ints  # The segment that stands for each category.


def find_motifs(line: MelodyLine, starts: Ints) -> Motifs:
    """Return the motifs among the segments at `starts`. The number of categories is inferred."""
    bounds = np.append(starts, len(line))
    rows = np.flatnonzero(np.diff(bounds) >= _MIN_NOTES)
    category, similarity = np.full(len(starts), NO_INDEX), np.full(len(starts), np.nan)
    if len(rows) < 2:
        return Motifs(category, similarity, rows[:0])
    embeddings = _embed_segments(line, bounds[rows], bounds[rows + 1])
    shapes, first, shape_index, counts = np.unique(
        embeddings, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    candidates = np.lexsort((first, -counts))[:_MAX_CANDIDATES]
    similarities = np.maximum(1 - _compute_distances(shapes[candidates], shapes) / _MAX_DISTANCE, 0)
    selected = _choose_prototypes(similarities, counts)
    if not selected:
        return Motifs(category, similarity, rows[:0])
    nearest, best = similarities[selected].argmax(axis=0), similarities[selected].max(axis=0)
    nearest, best = nearest[shape_index], best[shape_index]
    is_member = best > 0
    is_member &= np.bincount(nearest, is_member)[nearest] > 1
    used = list(dict.fromkeys(nearest[is_member].tolist()))
    numbers = np.zeros(len(selected), np.int64)
    numbers[used] = np.arange(len(used))
    category[rows[is_member]] = numbers[nearest[is_member]]
    similarity[rows[is_member]] = np.round(best[is_member], 2)
    return Motifs(category, similarity, rows[first[candidates[selected][used]]])


def _embed_segments(line: MelodyLine, starts: Ints, ends: Ints) -> Float32Array:
    """Return one transposition-invariant vector per segment, from evenly sampled intervals."""
    steps = ends - starts - 1
    sample_indices = starts[:, None] + (2 * np.arange(_SAMPLE_COUNT) + 1) * steps[:, None] // (
        2 * _SAMPLE_COUNT
    )
    interval = np.diff(line.pitch)[sample_indices]
    rhythm = np.log2(line.ioi_ticks[sample_indices])
    mean_rhythm = rhythm.mean(axis=1, keepdims=True)
    # The square root reduces the semitone differences that diatonic transposition causes.
    size = np.sign(interval) * np.sqrt(np.minimum(np.abs(interval), 12))
    sampled = np.hstack([0.35 * size, 0.35 * np.sign(interval), 1.0 * (rhythm - mean_rhythm)])
    global_features = np.hstack([0.3 * mean_rhythm, 0.7 * np.log2(steps)[:, None]])
    return np.hstack([sampled / np.sqrt(_SAMPLE_COUNT), global_features]).astype(np.float32)


def _compute_distances(queries: Float32Array, references: Float32Array) -> Float32Array:
    centre = references.mean(axis=0)
    queries, references = queries - centre, references - centre
    squares = (
        (queries**2).sum(axis=1)[:, None] + (references**2).sum(axis=1) - 2 * queries @ references.T
    )
    distances: Float32Array = np.sqrt(np.maximum(squares, 0))
    return distances


def _choose_prototypes(similarities: Float32Array, counts: Ints) -> list[int]:
    """Return prototypes by greedy facility location. Each costs as much as one exact match."""
    coverage = np.zeros(similarities.shape[1])
    gains = similarities @ counts
    selected: list[int] = []
    while gains[best := int(gains.argmax())] > 1.05:
        # Lazy evaluation: gains only decrease, so only the largest needs recomputing.
        gain = np.maximum(similarities[best] - coverage, 0) @ counts
        if gain > gains[best] - 1e-6:
            selected.append(best)
            coverage, gain = np.maximum(coverage, similarities[best]), 0
        gains[best] = gain
    return selected
