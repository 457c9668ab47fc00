"""The notes around a position, by which it is found in another edition or a shifted recording."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from corpus.music.columns import Floats, Ints
from corpus.music.versioning.time_shift import find_nearest

_NOTES_PER_SIDE = 20
_PITCH_STRIDE = 1e7  # Keeps the pitches apart on one time line.
_MIN_FRACTION, _MIN_UNSHIFTED_FRACTION = 0.45, 0.75


class NoteContext(NamedTuple):
    position: float
    offsets: list[float]  # From `position` to each note's onset.
    pitches: list[int]
    occurrence_index: int = 0  # Among the passages that have all these notes.
    occurrence_count: int = 1
    runner_up_share: float = 0.0  # The most of these notes that any other passage has.


@dataclass(frozen=True, eq=False)
class NoteSequence:
    """Onsets in ascending quarters or seconds. Those within `tolerance` are simultaneous."""

    onsets: Floats
    pitches: Ints
    tolerance: float

    def capture_context(self, position: float) -> NoteContext:
        """Return the notes on both sides of `position`. The sequence must not be empty."""
        middle = int(np.searchsorted(self.onsets, position - self.tolerance))
        rows = slice(max(middle - _NOTES_PER_SIDE, 0), middle + _NOTES_PER_SIDE)
        offsets = np.round(self.onsets[rows] - position, 4).tolist()
        context = NoteContext(round(position, 6), offsets, self.pitches[rows].tolist())
        positions, fractions = self._score_candidates(context)
        complete = positions[fractions == 1]
        return context._replace(
            occurrence_index=int((complete < position - 2 * self.tolerance).sum()),
            occurrence_count=len(complete),
            runner_up_share=round(float(fractions[fractions < 1].max(initial=0)) + 0.005, 2),
        )

    def find_shift(self, context: NoteContext) -> float | None:
        """Return how far the context's position has moved, or None if it is gone or ambiguous."""
        positions, fractions = self._score_candidates(context)
        if not len(positions):
            return None
        shifts, best = positions - context.position, int(fractions.argmax())
        is_complete = fractions == 1
        if is_complete.sum() == context.occurrence_count > context.occurrence_index:
            return float(shifts[is_complete][context.occurrence_index])
        is_unique = context.occurrence_count == 1 == (fractions == fractions[best]).sum()
        if is_unique and fractions[best] > max(context.runner_up_share, _MIN_FRACTION):
            return float(shifts[best])
        unshifted_fraction = fractions[np.abs(shifts) <= self.tolerance].max(initial=0)
        has_better_shift = fractions[best] > unshifted_fraction and context.occurrence_count == 1
        return (
            0.0 if unshifted_fraction >= _MIN_UNSHIFTED_FRACTION and not has_better_shift else None
        )

    def _score_candidates(self, context: NoteContext) -> tuple[Floats, Floats]:
        """Return the candidate positions, and the fraction of the context's notes at each."""
        offsets, pitches = np.array(context.offsets), np.array(context.pitches)
        if not (len(offsets) and len(self.onsets)):
            return np.zeros(0), np.zeros(0)
        is_nearest = np.abs(offsets - offsets[np.abs(offsets).argmin()]) <= self.tolerance
        pairs = zip(offsets[is_nearest], pitches[is_nearest], strict=True)
        positions = np.sort(
            np.concatenate([self.onsets[self.pitches == pitch] - offset for offset, pitch in pairs])
        )
        keys = np.sort(self.pitches * _PITCH_STRIDE + self.onsets)
        expected = pitches * _PITCH_STRIDE + offsets + positions[:, None]
        is_present = np.abs(keys[find_nearest(expected, keys)] - expected) <= self.tolerance
        fractions = is_present.mean(axis=1) * (is_present[:, is_nearest].mean(axis=1) > 0.5)
        # Each note of the chord gives the same position again: the best fit stands for all.
        cluster = np.cumsum(np.diff(positions, prepend=-np.inf) > self.tolerance)
        order = np.lexsort((np.abs(positions - context.position), -fractions, cluster))
        rows = order[np.unique(cluster[order], return_index=True)[1]]
        return positions[rows], fractions[rows]
