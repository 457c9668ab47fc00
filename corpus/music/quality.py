"""How well an alignment accounts for its performance, whoever made it."""

import math

import numpy as np

from corpus.music.alignment import DELETION, INSERTION, MATCH, Links
from corpus.music.columns import Bools, Ints
from corpus.music.fingerprint import hash_pitch_runs
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score

_MIN_PASSAGE_NOTES = 8
_HASHED_RUN_NOTES = 6
_MIN_REPEATED_FRACTION = 0.5


def compute_quality(score: Score, played: PlayedNotes, links: Links) -> float:
    """Return the F-measure of played against expected notes, with matches weighted by confidence.

    Measures that a part leaves unplayed (an excerpt, a cut) and extra passages (a false start,
    other music) cost nothing alone. Together they indicate music that was played but not matched.
    """
    is_match = links.kind == MATCH
    if not is_match.any():
        return 0.0
    notes = score.notes
    is_optional = (notes.is_hidden | notes.is_cue | ~notes.is_struck)[links.written_index]
    measure_pass = (notes.part << 48 | notes.measure_index << 24)[links.written_index]
    measure_pass |= links.pass_number
    is_measure_played = np.isin(measure_pass, measure_pass[is_match])
    is_missing = (links.kind == DELETION) & ~links.is_unison & ~is_optional
    played_rows = np.flatnonzero(is_match | (links.kind == INSERTION))
    played_rows = played_rows[np.argsort(links.played_index[played_rows])]
    isolated_count, passage_note_count = _count_insertions(
        is_match[played_rows], played.pitch[links.played_index[played_rows]]
    )
    unmatched_pair_count = min(passage_note_count, np.sum(is_missing & ~is_measure_played))
    error_count = np.sum(is_missing & is_measure_played) + isolated_count
    expected_count = is_match.sum() + error_count / 2 + unmatched_pair_count
    # An exact sum doesn't depend on the order of the rows.
    total_confidence = math.fsum(np.nan_to_num(links.confidence[is_match], nan=1.0))
    return float(total_confidence / expected_count)


def _count_insertions(is_match: Bools, pitch: Ints) -> tuple[int, int]:
    """Return the insertions among matches, and those in passages that repeat no matched music."""
    edges = np.flatnonzero(np.diff(is_match, prepend=True, append=True))
    starts, stops = edges[::2], edges[1::2]
    is_passage = stops - starts >= _MIN_PASSAGE_NOTES
    isolated_count = int((stops - starts)[~is_passage].sum())
    if not is_passage.any():
        return isolated_count, 0
    starts, stops = starts[is_passage], stops[is_passage]
    is_repeated = np.isin(
        hash_pitch_runs(pitch, _HASHED_RUN_NOTES),
        hash_pitch_runs(pitch[is_match], _HASHED_RUN_NOTES),
    )
    repeated_sums = np.append(0, np.cumsum(is_repeated))
    run_counts = stops - starts - _HASHED_RUN_NOTES + 1
    repeated_counts = repeated_sums[starts + run_counts] - repeated_sums[starts]
    is_new_music = repeated_counts < _MIN_REPEATED_FRACTION * run_counts
    return isolated_count, int((stops - starts)[is_new_music].sum())
