"""Score positions on a performance's time axis, and the links that need a manual review."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from corpus.music.alignment import DELETION, INSERTION, MATCH, Alignment, Links
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints, StringArray
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import ScoreNotes, unfold
from corpus.music.versioning.relink import encode_note_keys

MIN_CONFIDENCE = 0.9
_MAX_TIMING_ERROR_SEC = 0.25
_DEFAULT_QUARTER_SEC = 0.6
_FREELY_TIMED = ("arpeggiate", "trill-mark", "turn", "mordent", "inverted-mordent", "tremolo")


@dataclass(frozen=True)
class AlignmentReview:
    """An alignment's unfolded notes and time map, with the links to review."""

    notes: ScoreNotes
    rows: Ints  # For each link, its row in `notes`.
    knot_ticks: Floats  # A monotonic map from unfolded time to seconds, over the whole path.
    knot_secs: Floats
    review_reasons: StringArray  # For each link, why it needs a review, or "".


def review_alignment(score: Score, played: PlayedNotes, alignment: Alignment) -> AlignmentReview:
    """Return the time map of `alignment`, and the reason to review each link."""
    links = alignment.links
    notes = _unfold_linked_notes(score, alignment)
    keys = encode_note_keys(notes.written_index, notes.pass_number)
    order = np.argsort(keys)
    link_keys = encode_note_keys(links.written_index, links.pass_number)
    rows = order.take(np.searchsorted(keys[order], link_keys), mode="clip")
    rows = np.where(keys[rows] == link_keys, rows, NO_INDEX)

    written = score.notes
    is_strict = ~(written.is_grace | written.has_mark(*_FREELY_TIMED))[links.written_index]
    is_match = (links.kind == MATCH) & (rows >= 0)
    timed = is_match & is_strict
    ticks, secs = notes.onset_tick[rows[timed]], played.onset_sec[links.played_index[timed]]
    knots = _compute_knots(ticks, secs, score, played, alignment.path)

    is_mistimed, has_other_pitch = np.zeros((2, len(links)), dtype=bool)
    is_mistimed[timed] = np.abs(secs - np.interp(ticks, *knots)) > _MAX_TIMING_ERROR_SEC
    has_other_pitch[is_match] = (
        written.pitch[links.written_index[is_match]] != played.pitch[links.played_index[is_match]]
    )
    return AlignmentReview(
        notes, rows, *knots, _explain_low_confidence(score, links, is_mistimed, has_other_pitch)
    )


def fit_monotonic_times(ticks: Ints, secs: Floats) -> tuple[Ints, Floats]:
    """Return the onset ticks and their median times, without those that break time order."""
    order = np.lexsort((secs, ticks))
    onsets, first, count = np.unique(ticks[order], return_index=True, return_counts=True)
    median_secs = secs[order][first + (count - 1) // 2]
    if (np.diff(median_secs) > 0).all():
        return onsets, median_secs
    # An onset that is in order with all others belongs to every longest subsequence.
    latest_before = np.maximum.accumulate(np.append(-np.inf, median_secs[:-1]))
    earliest_after = np.minimum.accumulate(np.append(np.inf, median_secs[:0:-1]))[::-1]
    is_retained = (latest_before < median_secs) & (median_secs < earliest_after)
    crossing = np.flatnonzero(~is_retained)
    is_retained[crossing[_find_longest_increasing_subsequence(median_secs[crossing].tolist())]] = (
        True
    )
    return onsets[is_retained], median_secs[is_retained]


def _unfold_linked_notes(score: Score, alignment: Alignment) -> ScoreNotes:
    """Unfold the struck notes, and those continuations of a tie that a file has links for."""
    is_linked = np.isin(np.arange(len(score.notes)), alignment.links.written_index)
    notes = replace(score.notes, tied_from=np.where(is_linked, NO_INDEX, score.notes.tied_from))
    return unfold(replace(score, notes=notes), alignment.path)


def _explain_low_confidence(
    score: Score, links: Links, is_mistimed: Bools, has_other_pitch: Bools
) -> StringArray:
    """Return a reason or "" per link. Links without a confidence are judged by their notes."""
    is_required = score.notes.is_required[links.written_index]
    reasons = {
        "its partner was taken": links.confidence == 0,
        "the matcher is unsure": links.confidence < MIN_CONFIDENCE,
        "": links.confidence >= MIN_CONFIDENCE,
        "the pitches differ": has_other_pitch,
        "far from its neighbours in time": is_mistimed,
        "no played note": (links.kind == DELETION) & ~links.is_unison & is_required,
        "no score note": links.kind == INSERTION,
    }
    first_reasons = np.select(list(reasons.values()), list(reasons), "")
    return np.where(links.is_corrected, "", first_reasons).astype(object)


def _compute_knots(
    ticks: Ints, secs: Floats, score: Score, played: PlayedNotes, path: Ints
) -> tuple[Floats, Floats]:
    end_tick = max(int(score.measures.duration_ticks[path].sum()), 1)
    inner_ticks, inner_secs = fit_monotonic_times(ticks, secs)
    if len(inner_ticks) < 2:
        span = (0, end_tick / score.ticks_per_quarter * _DEFAULT_QUARTER_SEC)
        if len(played) > 1:
            span = (played.onset_sec[0], played.offset_sec.max() + 0.001)
        return np.array([0.0, end_tick]), np.array(span, dtype=float)
    tick_sec = np.median(np.diff(inner_secs) / np.diff(inner_ticks))
    before, after = inner_ticks[0] + 1, end_tick + 1 - inner_ticks[-1]
    return (
        np.concatenate([[-1.0], inner_ticks, [end_tick + 1]]),
        np.concatenate(
            [[inner_secs[0] - before * tick_sec], inner_secs, [inner_secs[-1] + after * tick_sec]]
        ),
    )


def _find_longest_increasing_subsequence(values: list[float]) -> list[int]:
    """Return the indexes of a longest strictly increasing subsequence of `values`."""
    tails: list[int] = []
    predecessors = []
    for index, value in enumerate(values):
        length = bisect_left(tails, value, key=values.__getitem__)
        predecessors.append(tails[length - 1] if length else NO_INDEX)
        tails[length : length + 1] = [index]
    indexes = tails[-1:]
    while indexes and predecessors[indexes[-1]] != NO_INDEX:
        indexes.append(predecessors[indexes[-1]])
    return indexes[::-1]
