"""Pairing the played notes of two versions of a recording."""

import numpy as np

from corpus.music.columns import NO_INDEX, Floats, Ints
from corpus.music.performance import PlayedNotes

_PITCH_STRIDE_SEC = 1e7  # Keeps the pitches apart on one time line.


def find_same_notes(
    pitch: Ints, onset_sec: Floats, candidates: PlayedNotes, tolerance_sec: float
) -> Ints:
    """Return for each note the index of a distinct candidate of its pitch and time, or NO_INDEX."""
    query_keys, candidate_keys = (
        pitch * _PITCH_STRIDE_SEC + onset_sec,
        candidates.pitch * _PITCH_STRIDE_SEC + candidates.onset_sec,
    )
    rows, order = np.argsort(query_keys, kind="stable"), np.argsort(candidate_keys, kind="stable")
    query_keys, candidate_keys = query_keys[rows], candidate_keys[order]
    partners = np.full(len(query_keys), NO_INDEX)
    if (
        len(query_keys) == len(candidate_keys)
        and (np.abs(query_keys - candidate_keys) <= tolerance_sec).all()
    ):
        partners[rows] = order
        return partners
    earliest = np.searchsorted(candidate_keys, query_keys - tolerance_sec).tolist()
    latest = np.searchsorted(candidate_keys, query_keys + tolerance_sec, side="right").tolist()
    cursor = 0
    for row, low, high in zip(rows.tolist(), earliest, latest, strict=True):
        cursor = max(cursor, low)
        if cursor < high:
            partners[row], cursor = order[cursor], cursor + 1
    return partners
