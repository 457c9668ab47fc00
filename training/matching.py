"""Training of forests.npz: the note matcher's gradient-boosted trees, one ensemble per round."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from corpus.matching.links import index_fixed_matches
from corpus.matching.matcher import build_passage, find_route
from corpus.matching.pair_features import MatchState, compute_pair_features
from corpus.matching.refinement import MatchPassage, initialize_state, update_state
from corpus.matching.segments import find_segments
from corpus.ml.tree_ensemble import TreeEnsemble, serialize_ensembles
from corpus.music.alignment import Links
from corpus.music.columns import Floats, Ints
from corpus.pretrained.registry import serialize_parameters
from training.matching_data import HELD_OUT, MatchingCase, load_matching_case
from training.splits import BATIK, VIENNA, SplitEntry

_ROUND_COUNT, _FOLD_COUNT, _TREE_COUNT = 2, 4, 140
# People corrected these two corpora. ASAP's alignments are a program's, and hold its errors.
WEIGHTS = {BATIK: 2.0, VIENNA: 2.0}
CREDIT = (
    "Fitted on the Batik-plays-Mozart corpus (Hu and Widmer 2023; CC BY-NC-SA 4.0), the Vienna "
    "4x22 corpus (Goebl; CC BY 4.0) and part of ASAP (Foscarin et al. 2020, Peter et al. "
    "2023; CC BY-NC-SA 4.0)."
)


@dataclass(frozen=True, eq=False)
class _PairExamples:
    case: MatchingCase
    passage: MatchPassage
    reference_index: Ints  # For each of the passage's notes; negative for none.
    state: MatchState
    features: np.ndarray


def _iter_examples(cases: Sequence[MatchingCase]) -> Iterator[_PairExamples]:
    for case in cases:
        unfolded, trace = find_route(case.score, case.played)
        reference = index_fixed_matches(unfolded, case.played, case.reference.links).expected_index
        no_fixed_matches = index_fixed_matches(unfolded, case.played, Links.from_arrays())
        for segment in find_segments(trace, len(unfolded.expected_notes)):
            passage = build_passage(segment, unfolded, case.played, trace, no_fixed_matches)
            state = initialize_state(passage)
            reference_index = reference[segment.played_range] - segment.expected_range.start
            yield _PairExamples(case, passage, reference_index, state, compute_pair_features(state))


def _fit_rounds(
    training: Sequence[_PairExamples], tree_count: int = _TREE_COUNT
) -> list[TreeEnsemble]:
    forests = [_fit_round(training, tree_count)]
    while len(forests) < _ROUND_COUNT:
        training = [_advance_state(example, forests[-1]) for example in training]
        forests.append(_fit_round(training, tree_count))
    return forests


def fit_held_out(cases: Sequence[MatchingCase]) -> dict[str, list[TreeEnsemble]]:
    """Return for each work trees that were fitted on none of its performances."""
    training = list(_iter_examples([case for case in cases if case.group != HELD_OUT]))
    works = sorted({example.case.work for example in training})
    forests: dict[str, list[TreeEnsemble]] = {}
    for fold in range(_FOLD_COUNT):
        held_out = works[fold::_FOLD_COUNT]
        fitted = _fit_rounds([example for example in training if example.case.work not in held_out])
        forests |= dict.fromkeys(held_out, fitted)
    return forests


def _advance_state(example: _PairExamples, forest: TreeEnsemble) -> _PairExamples:
    state = update_state(example.passage, example.state, forest.predict_log_odds(example.features))
    return replace(example, state=state, features=compute_pair_features(state))


def _fit_round(training: Sequence[_PairExamples], tree_count: int) -> TreeEnsemble:
    rng = np.random.default_rng(0)
    features, labels, weights = [], [], []
    for example in training:
        state = example.state
        is_match = example.reference_index[state.pairs.note] == state.pairs.expected
        rate = _compute_sampling_rate(state, is_match)
        weight = WEIGHTS.get(example.case.group, 1.0) / rate
        if example.case.group == BATIK:  # Its convention for ornaments is the target.
            weight *= 1 + (state.expected_notes.ornament[state.pairs.expected] > 0)
        is_drawn = rng.random(len(rate)) < rate
        features.append(example.features[is_drawn])
        labels.append(is_match[is_drawn])
        weights.append(weight[is_drawn])
    model = HistGradientBoostingClassifier(
        max_iter=tree_count,
        learning_rate=0.11,
        max_leaf_nodes=40,
        min_samples_leaf=15,
        l2_regularization=8,
        max_features=0.2,
        max_bins=63,
        early_stopping=False,
        random_state=0,
    )
    model.fit(np.concatenate(features), np.concatenate(labels), np.concatenate(weights))
    return _convert_to_ensemble(model)


def _compute_sampling_rate(state: MatchState, is_match: np.ndarray) -> Floats:
    """Return each pair's sampling rate, high for hard pairs. Weights undo the bias."""
    expected_notes, expected, note = state.expected_notes, state.pairs.expected, state.pairs.note
    is_unusual = (
        (expected_notes.ornament > 0) | (expected_notes.grace_order > 0) | (state.played_index < 0)
    )[expected]
    is_unusual |= (expected_notes.pitch[expected] != state.played.pitch[note]) | (
        state.expected_index[note] < 0
    )
    is_near = np.abs(state.played.onset_sec[note] - state.timing.onset_sec[expected]) < 0.4
    base = np.where(is_unusual, np.where(is_near, 0.4, 0.1), 0.02)
    rate: Floats = np.clip(20 * np.abs(is_match - state.probabilities), base, 1)
    return rate


def _convert_to_ensemble(model: HistGradientBoostingClassifier) -> TreeEnsemble:
    trees = [predictor.nodes for (predictor,) in model._predictors]
    sizes = [len(tree) for tree in trees]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), np.concatenate(trees)
    is_leaf = nodes["is_leaf"] > 0
    nodes["value"][: sizes[0]] += model._baseline_prediction.item()
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    return TreeEnsemble(
        roots=roots.astype(np.int32),
        feature=np.where(is_leaf, -1, nodes["feature_idx"]).astype(np.int32),
        value=np.where(is_leaf, nodes["value"], nodes["num_threshold"]).astype(np.float32),
        children=children.astype(np.int32),
    )


def train_forests(entries: Sequence[SplitEntry], data_directory: Path, scale: float) -> bytes:
    """Return forests.npz, trained on `entries`."""
    cases = [load_matching_case(entry, data_directory / entry.corpus) for entry in entries]
    ensembles = _fit_rounds(list(_iter_examples(cases)), math.ceil(scale * _TREE_COUNT))
    arrays = np.load(BytesIO(serialize_ensembles(ensembles, CREDIT)))
    return serialize_parameters(arrays, [(case.work, case.score) for case in cases])
