"""Aligning a performance to a score: score following, and then classification of note pairs."""

from collections.abc import Sequence

import numpy as np

from corpus.errors import CorpusError
from corpus.matching.expected_notes import UnfoldedScore, unfold_score
from corpus.matching.instruments import is_ensemble, merge_unisons, separate_instruments
from corpus.matching.links import FixedMatches, MatchDecisions, build_links, index_fixed_matches
from corpus.matching.pairs import NotePairs, select_best_pairs
from corpus.matching.refinement import MatchPassage, refine_matches
from corpus.matching.score_following import ScoreTrace, follow_score
from corpus.matching.segments import (
    MatchedSegment,
    assign_segments,
    find_branches,
    find_performed_path,
    find_segments,
)
from corpus.ml.tree_ensemble import TreeEnsemble, unpack_ensembles
from corpus.music.alignment import Alignment, Links
from corpus.music.columns import Floats, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.quality import compute_quality
from corpus.music.repeats import compute_full_path
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.pretrained.registry import PRETRAINED_MODELS

MIN_NOTES = 4
MAX_NOTES = 500_000
_MIN_MATCHES = 16
_MIN_FOLLOWED_FRACTION = 0.5
_MIN_PROBABILITY = 0.45


class AlignmentError(CorpusError):
    """A performance can't be aligned to a score."""


def align(
    score: Score,
    played: PlayedNotes,
    *,
    fixed: Alignment | None = None,
    keep_path: bool = False,
    ensembles: Sequence[TreeEnsemble] | None = None,
) -> Alignment:
    """Return the alignment of `played` to `score`, with the path of repeats that it takes.

    The rows of `fixed` appear unchanged in the result, and guide the notes around them. Its path is
    used if `keep_path` is set, or if the path found lacks one of its notes.
    """
    _check_sizes(score, played)
    if is_ensemble(score, played):
        merged, merged_index = merge_unisons(played)
        unfolded, initial = find_route(score, merged)
        initial_index = initial.expected_index[merged_index]
        score, played = separate_instruments(score, played, unfolded, initial_index)
    trace = None
    if fixed and keep_path:
        unfolded = unfold_score(score, fixed.path)
    else:
        unfolded, trace = find_route(score, played)
        if fixed and not _is_on_path(score, unfolded.path, fixed.links):
            unfolded, trace = unfold_score(score, fixed.path), None
    fixed_links = fixed.links if fixed else Links.from_arrays()
    fixed_matches = index_fixed_matches(unfolded, played, fixed_links)
    if trace is None or len(fixed_matches.links):
        trace = follow_score(unfolded, played, fixed_index=fixed_matches.expected_index)
    _check_fit(score, unfolded, trace)
    ensembles = ensembles or unpack_ensembles(PRETRAINED_MODELS["forests"].arrays)
    decisions = _decide_matches(unfolded, played, trace, fixed_matches, ensembles)
    links = build_links(unfolded, played, decisions, fixed_matches)
    return Alignment(unfolded.path, links, compute_quality(score, played, links))


def find_route(score: Score, played: PlayedNotes) -> tuple[UnfoldedScore, ScoreTrace]:
    """Return the score along the path that was played, and the initial match on that path."""
    full = unfold_score(score, compute_full_path(score.measures))
    branches = find_branches(full.path)
    trace = follow_score(full, played, branches)
    path = find_performed_path(full, branches, trace)
    unfolded = full if np.array_equal(path, full.path) else unfold_score(score, path)
    is_same_start = np.array_equal(path, full.path[: len(path)])
    is_inside = trace.expected_index.max() < len(unfolded.expected_notes)
    if not (is_same_start and is_inside) or (trace.move >= 0).any():
        trace = follow_score(unfolded, played)
    return unfolded, trace


def build_passage(
    segment: MatchedSegment,
    unfolded: UnfoldedScore,
    played: PlayedNotes,
    trace: ScoreTrace,
    fixed: FixedMatches,
) -> MatchPassage:
    """Return the notes of `segment`, with their initial and fixed matches."""
    expected, notes = segment.expected_range, segment.played_range
    initial_index = np.full(expected.stop - expected.start, -1)
    followed, matches = segment.followed, trace.expected_index[segment.followed]
    is_open = ~fixed.is_played_fixed[followed] & ~fixed.is_expected_fixed[matches]
    initial_index[matches[is_open] - expected.start] = followed[is_open] - notes.start
    fixed_index = fixed.expected_index[notes]
    inside = np.flatnonzero((fixed_index >= expected.start) & (fixed_index < expected.stop))
    initial_index[fixed_index[inside] - expected.start] = inside
    return MatchPassage(
        unfolded.expected_notes.take(expected),
        played.take(notes),
        initial_index,
        fixed.is_expected_fixed[expected],
        fixed.is_played_fixed[notes],
    )


def _decide_matches(
    unfolded: UnfoldedScore,
    played: PlayedNotes,
    trace: ScoreTrace,
    fixed: FixedMatches,
    ensembles: Sequence[TreeEnsemble],
) -> MatchDecisions:
    """Refine each segment, assign overlapping music to one of them, and select the matches."""
    expected_count = len(unfolded.expected_notes)
    segments = find_segments(trace, expected_count)
    results, matched = [], []
    for segment in segments:
        passage = build_passage(segment, unfolded, played, trace, fixed)
        pairs, probabilities = refine_matches(passage, ensembles)
        expected = pairs.expected + segment.expected_range.start
        results.append(
            (NotePairs(expected, pairs.note + segment.played_range.start), probabilities)
        )
        fixed_index = fixed.expected_index[segment.followed]
        likely = expected[probabilities > _MIN_PROBABILITY]
        matched.append(np.append(likely, fixed_index[fixed_index >= 0]))
    segment_index = assign_segments(matched, unfolded.expected_notes.event)
    is_abandoned = np.zeros(len(played), dtype=bool)
    for number, (segment, (pairs, probabilities)) in enumerate(zip(segments, results, strict=True)):
        probabilities *= np.isin(segment_index[pairs.expected], (-1, number))
        assigned = segment_index[trace.expected_index[segment.followed]]
        replaced = segment.followed[~np.isin(assigned, (-1, number))]
        if len(replaced):
            is_abandoned[replaced[0] : replaced[-1] + 1] = True

    pairs = NotePairs.concatenate([pairs for pairs, _ in results])
    probabilities = np.concatenate([probabilities for _, probabilities in results])
    selected = select_best_pairs(pairs, probabilities, _MIN_PROBABILITY)
    played_index = np.full(expected_count, -1)
    played_index[pairs.expected[selected]] = pairs.note[selected]
    fixed_notes = np.flatnonzero(fixed.expected_index >= 0)
    played_index[fixed.expected_index[fixed_notes]] = fixed_notes
    confidences = _compute_confidences(pairs, probabilities, selected, expected_count, len(played))
    return MatchDecisions(played_index, *confidences, segment_index >= 0, is_abandoned)


def _compute_confidences(
    pairs: NotePairs, probabilities: Floats, selected: Ints, expected_count: int, played_count: int
) -> tuple[Floats, Floats]:
    """Return the confidence by expected and by played note, which each rejected pair lowers."""
    rejected = probabilities.copy()
    rejected[selected] = 0
    by_expected = 1 - np.bincount(pairs.expected, rejected, expected_count).clip(max=1)
    by_played = 1 - np.bincount(pairs.note, rejected, played_count).clip(max=1)
    matches = pairs.take(selected)
    bounds = np.minimum(by_expected[matches.expected], by_played[matches.note])
    by_expected[matches.expected] = np.minimum(probabilities[selected], bounds)
    return by_expected, by_played


def _is_on_path(score: Score, path: Ints, links: Links) -> bool:
    measure_index = compute_measure_passes(score.measures, path).measure_index
    pass_counts = np.bincount(measure_index, minlength=len(score.measures))
    written = links.take(links.written_index >= 0)
    measures = score.notes.measure_index[written.written_index]
    return bool((written.pass_number <= pass_counts[measures]).all())


def _check_sizes(score: Score, played: PlayedNotes) -> None:
    struck = score.notes.measure_index[score.notes.is_struck]
    measure_sizes = np.bincount(struck, minlength=len(score.measures))
    score_size = measure_sizes[compute_full_path(score.measures)].sum()
    for name, count in (("performance", len(played)), ("score, with its repeats,", score_size)):
        if not MIN_NOTES <= count <= MAX_NOTES:
            raise AlignmentError(
                f"the {name} has {count:,} note(s), and aligning takes from {MIN_NOTES} to "
                f"{MAX_NOTES:,}. Check that it is the right file."
            )


def _check_fit(score: Score, unfolded: UnfoldedScore, trace: ScoreTrace) -> None:
    """Raise unless half of the played notes are in the score, or half of the score is played."""
    followed = trace.expected_index[trace.expected_index >= 0]
    written = unfolded.notes.written_index[unfolded.expected_notes.score_note]
    played_count, written_count = len(trace.expected_index), len(np.unique(written))
    fraction = max(len(followed) / played_count, len(np.unique(written[followed])) / written_count)
    min_matches = min(_MIN_MATCHES, written_count * _MIN_FOLLOWED_FRACTION)
    if fraction < _MIN_FOLLOWED_FRACTION or len(followed) < min_matches:
        raise AlignmentError(
            f"only {len(followed):,} of the {played_count:,} played notes follow the score. "
            "Check that it is a performance of this piece, in the written key."
        )
