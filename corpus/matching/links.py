"""Conversion between matches of expected notes and the rows of an alignment."""

from dataclasses import dataclass, replace

import numpy as np

from corpus.matching.expected_notes import TREMOLO, ExpectedNotes, UnfoldedScore
from corpus.matching.pairs import expand_ranges
from corpus.matching.timing import interpolate_times
from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Links
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints
from corpus.music.performance import PlayedNotes

_EARLY_SEC, _LATE_SEC = 0.25, 0.05
_NEIGHBOUR_SEMITONES = 2


@dataclass(frozen=True, eq=False)
class FixedMatches:
    """Rows that the matcher must keep, with masks of the notes that they decide."""

    links: Links
    is_score_note_fixed: Bools
    is_expected_fixed: Bools
    is_played_fixed: Bools
    expected_index: Ints  # For a played note in a fixed match; otherwise -1.


@dataclass(frozen=True, eq=False)
class MatchDecisions:
    """The matcher's result, in terms of expected and played notes."""

    played_index: Ints  # Each expected note's match, or -1.
    expected_confidence: Floats
    played_confidence: Floats  # That a played note has no match.
    is_reached: Bools  # The expected notes in the segments that were played.
    is_abandoned: Bools  # The played notes of an attempt that another replaces.


def index_fixed_matches(unfolded: UnfoldedScore, played: PlayedNotes, links: Links) -> FixedMatches:
    """Return `links` with the expected and played notes that they decide."""
    note = unfolded.find_notes(links.written_index, links.pass_number)
    is_match = (note >= 0) & (links.kind == MATCH)
    is_deletion = (note >= 0) & (links.kind == DELETION)
    is_score_note_fixed = np.zeros(len(unfolded.notes), dtype=bool)
    is_score_note_fixed[note[is_match | is_deletion]] = True
    # An expected note is unfixed while one of its voices is undecided and none is matched.
    is_expected_fixed = np.bincount(unfolded.expected_index, ~is_score_note_fixed) == 0
    is_expected_fixed[unfolded.expected_index[note[is_match]]] = True
    is_played_fixed = np.zeros(len(played), dtype=bool)
    is_played_fixed[links.played_index[links.played_index >= 0]] = True
    expected_index = np.full(len(played), -1)
    expected_index[links.played_index[is_match]] = unfolded.expected_index[note[is_match]]
    return FixedMatches(
        links, is_score_note_fixed, is_expected_fixed, is_played_fixed, expected_index
    )


def build_links(
    unfolded: UnfoldedScore, played: PlayedNotes, decisions: MatchDecisions, fixed: FixedMatches
) -> Links:
    """Return a row for every score note on the path and for every played note left over."""
    notes, expected = unfolded.notes, unfolded.expected_notes
    unfixed = np.flatnonzero(~fixed.is_score_note_fixed)
    index = unfolded.expected_index[unfixed]
    by_precedence = np.lexsort((expected.score_note[index] != unfixed, index))
    is_leading = np.zeros(len(unfixed), dtype=bool)
    is_leading[by_precedence] = np.diff(index[by_precedence], prepend=-1) != 0
    is_struck = decisions.played_index[index] >= 0
    is_match = is_struck & is_leading & ~fixed.is_expected_fixed[index]
    score_rows = Links.from_arrays(
        kind=np.array([DELETION, MATCH], dtype=object)[is_match.astype(int)],
        written_index=notes.written_index[unfixed],
        pass_number=notes.pass_number[unfixed],
        played_index=np.where(is_match, decisions.played_index[index], NO_INDEX),
        is_unison=is_struck & ~is_match,
        # Only the leading voice of a unison has a confidence, so that it is reviewed once.
        confidence=np.where(is_leading, decisions.expected_confidence[index], 1.0),
    )
    is_extra = ~fixed.is_played_fixed
    is_extra[decisions.played_index[decisions.played_index >= 0]] = False
    main = find_ornamented_notes(expected, played, decisions.played_index, is_extra)[is_extra]
    is_ornament = (main >= 0) & decisions.is_reached[main] & ~decisions.is_abandoned[is_extra]
    main_note = expected.score_note[main]
    extra_rows = Links.from_arrays(
        kind=np.array([INSERTION, ORNAMENT], dtype=object)[is_ornament.astype(int)],
        written_index=np.where(is_ornament, notes.written_index[main_note], NO_INDEX),
        pass_number=np.where(is_ornament, notes.pass_number[main_note], 0),
        played_index=np.flatnonzero(is_extra),
        confidence=decisions.played_confidence[is_extra],
    )
    fixed_rows = _mark_unisons(unfolded, decisions, fixed.links)
    return Links.concatenate([score_rows, extra_rows, fixed_rows])


def _mark_unisons(unfolded: UnfoldedScore, decisions: MatchDecisions, links: Links) -> Links:
    note = unfolded.find_notes(links.written_index, links.pass_number)
    is_struck = (note >= 0) & (decisions.played_index[unfolded.expected_index[note]] >= 0)
    return replace(links, is_unison=links.is_unison | ((links.kind == DELETION) & is_struck))


def find_ornamented_notes(
    expected: ExpectedNotes, played: PlayedNotes, played_index: Ints, is_extra: Bools
) -> Ints:
    """Return, for each played note, the expected note whose ornament it belongs to, or -1."""
    onset_sec = np.where(played_index >= 0, played.onset_sec[played_index], np.nan)
    ornamented = np.flatnonzero(expected.ornament > 0)
    start, length = expected.onset_quarter[ornamented], expected.duration_quarter[ornamented]
    is_tremolo = expected.ornament[ornamented] == TREMOLO
    # The two notes of a tremolo are written one after the other, but alternate throughout.
    bounds = np.stack([start - is_tremolo * length, start, start + length * (1 + is_tremolo)])
    first_sec, expected_sec, last_sec = interpolate_times(expected, onset_sec, bounds)
    extras = np.flatnonzero(is_extra)
    times = played.onset_sec[extras]
    range_index, extra_index = expand_ranges(
        np.searchsorted(times, np.fmin(first_sec, onset_sec[ornamented]) - _EARLY_SEC),
        np.searchsorted(times, last_sec + _LATE_SEC),
    )
    index, note = ornamented[range_index], extras[extra_index]
    interval = np.abs(played.pitch[note] - expected.pitch[index])
    fits = interval <= np.where(is_tremolo[range_index], 0, _NEIGHBOUR_SEMITONES)
    # A note between two ornaments goes to the one that began last, and then to the nearer pitch.
    start_sec = np.fmin(expected_sec, onset_sec[ornamented])
    since_sec = times[extra_index] - start_sec[range_index] + _LATE_SEC
    cost = np.where(since_sec < 0, 100 - since_sec, since_sec) + 0.05 * interval
    order = np.flatnonzero(fits)[np.argsort(cost[fits], kind="stable")]
    notes, best = np.unique(note[order], return_index=True)
    main = np.full(len(played), -1)
    main[notes] = index[order[best]]
    return main
