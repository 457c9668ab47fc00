"""Score positions of a performance's beat labels."""

import numpy as np

from corpus.music.alignment import MATCH, Alignment
from corpus.music.columns import Floats
from corpus.music.metre import is_compound_metre
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes, unfold

MAX_ERROR_BEATS = 0.3


def compute_beat_grid(score: Score, alignment: Alignment) -> Floats:
    """Return the beats along the path, in unfolded quarters. A bar of 6/8 has two."""
    measures = score.measures.take(alignment.path)
    starts = compute_measure_passes(score.measures, alignment.path).onset_tick
    is_compound = is_compound_metre(measures.beats)
    beat_ticks = 4 * score.ticks_per_quarter * np.where(is_compound, 3, 1) / measures.beat_type
    first = -measures.start_in_bar_ticks % beat_ticks
    counts = np.maximum(np.ceil((measures.duration_ticks - first) / beat_ticks), 0).astype(int)
    rank = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    ticks = np.repeat(starts + first, counts) + rank * np.repeat(beat_ticks, counts)
    quarters: Floats = ticks / score.ticks_per_quarter
    return quarters


def compute_beat_quarters(
    times_sec: Floats, score: Score, played: PlayedNotes, alignment: Alignment
) -> Floats:
    """Return each beat's unfolded position in quarters, or NaN where it is ambiguous."""
    quarters, onsets_sec = compute_time_map(score, played, alignment)
    grid = compute_beat_grid(score, alignment)
    if len(quarters) < 2 or len(grid) < 2:
        return np.full(len(times_sec), np.nan)
    beats = np.interp(np.interp(times_sec, onsets_sec, quarters), grid, np.arange(len(grid)))
    nearest = np.rint(beats).astype(int)
    is_anchor = np.abs(beats - nearest) < MAX_ERROR_BEATS
    # Beats follow one another, so an anchor must continue a neighbour's count.
    shift = nearest - np.arange(len(nearest))
    continues = np.diff(shift) == 0
    is_anchor &= np.append(continues, False) | np.insert(continues, 0, False)
    anchors = np.flatnonzero(is_anchor)
    if not len(anchors):
        return np.full(len(times_sec), np.nan)
    # A beat between two anchors is valid if their distance equals the count of beats between them.
    rows = np.arange(len(nearest))
    before = anchors[np.maximum(np.searchsorted(anchors, rows, side="right") - 1, 0)]
    after = anchors[np.minimum(np.searchsorted(anchors, rows), len(anchors) - 1)]
    grid_index = rows + shift[before]
    is_valid = (shift[before] == shift[after]) & (grid_index >= 0) & (grid_index < len(grid))
    is_valid &= (
        np.bincount(grid_index[is_valid], minlength=len(grid))[grid_index.clip(0, len(grid) - 1)]
        == 1
    )
    return np.where(is_valid, grid[grid_index.clip(0, len(grid) - 1)], np.nan)


def compute_time_map(
    score: Score, played: PlayedNotes, alignment: Alignment
) -> tuple[Floats, Floats]:
    """Return the matched positions in quarters and their median onsets, both ascending."""
    links = alignment.links.take(alignment.links.kind == MATCH)
    links = links.take(~score.notes.is_grace[links.written_index])
    unfolded = unfold(score, alignment.path)
    keys = unfolded.pass_number * len(score.notes) + unfolded.written_index
    link_keys = links.pass_number * len(score.notes) + links.written_index
    is_on_path = np.isin(link_keys, keys)
    order = np.argsort(keys)
    ticks = unfolded.onset_tick[order[np.searchsorted(keys[order], link_keys[is_on_path])]]
    onsets = played.onset_sec[links.played_index[is_on_path]]
    onsets = onsets[np.lexsort((onsets, ticks))]
    positions, counts = np.unique(ticks, return_counts=True)
    first = np.cumsum(counts) - counts
    medians = (onsets[first + (counts - 1) // 2] + onsets[first + counts // 2]) / 2
    # A wrong match puts a position out of time order.
    is_ordered = medians == np.sort(medians)
    return positions[is_ordered] / score.ticks_per_quarter, medians[is_ordered]
