"""The baselines of Widmer (2001), §4.5: fitted KTH rule weights, and one complete decision tree."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from corpus.learning.base import MAX_TRAINING_NOTES
from corpus.learning.expression import read_performance_targets
from corpus.learning.kth.learner import KthLearner, compute_losses, fit_weights
from corpus.learning.kth.model import FITTED_MEASURES, KthLoss, KthModel
from corpus.learning.rules.learner import RuleViews
from corpus.learning.rules.table import NoteTable
from corpus.learning.rules.vocabulary import PAPER
from corpus.ml.cross_validation import assign_folds
from corpus.ml.metrics import Row
from corpus.music.columns import Bools, Floats, Ints
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.features.sampling import sample_for_training
from corpus.store.tables.sets import find_reliable_set
from corpus.workflows.models import SetReader, report_pretrained_overlap

MAX_FOLDS = 4
_PUBLISHED_TREE = {"model": "the paper's pruned tree", "leaves": 3037, "accuracy": 0.5809}
_WEIGHT_DESCRIPTIONS = {
    "own": "fitted to the piece itself",
    "corpus": "fitted to the whole set",
    "held_out": "fitted to other works",
    "default": "all 1",
}


@dataclass(frozen=True)
class KthExperiment:
    """An error is a squared error over that of applying no rules: below 1, the rules help."""

    summary: list[Row]
    pieces: list[Row]
    weights: list[Row]
    tree: list[Row]


def run_kth_experiment(
    store: Store,
    on: str,
    *,
    folds: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> KthExperiment:
    """Return how KTH weights fitted by piece and over the set compare with applying no rules.

    `folds` defaults to four, or to the number of works if that is smaller.
    """
    learner, rng = KthLearner(seed), np.random.default_rng(seed)
    with store.read() as session:
        sample = sample_for_training(find_reliable_set(session, on), MAX_TRAINING_NOTES, seed)
    reader = SetReader(store, sample, progress)
    all_played = list(read_performance_targets(reader, None, FITTED_MEASURES))
    if folds is None:
        folds = max(min(MAX_FOLDS, len({played.work for played in all_played})), 2)
    losses = compute_losses(all_played)
    corpus_loss = KthLoss.combine(losses)
    corpus_model = corpus_loss.fit(rng)
    test_masks = learner.create_test_masks(all_played, folds)
    fold_models = list(fit_weights(losses, [~mask for mask in test_masks], rng))
    held_out = [fold_models[fold].predictor for fold in np.argmax(test_masks, axis=0)]
    piece_indexes = defaultdict(list)
    for index, played in enumerate(all_played):
        piece_indexes[played.work, played.performances[0]["piece"]].append(index)
    pieces, piece_weights = [], []
    for (_, piece), indexes in sorted(piece_indexes.items()):
        piece_loss = KthLoss.combine([losses[index] for index in indexes])
        models = piece_loss.fit(rng), corpus_model, held_out[indexes[0]], KthModel()
        errors = piece_loss.compute_relative_error(
            np.array([model.vector for model in models])
        ).tolist()
        pieces.append(
            {"piece": piece}
            | {f"{k}_error": error for k, error in zip(_WEIGHT_DESCRIPTIONS, errors, strict=True)}
        )
        piece_weights.append(models[0].vector)
        progress("Fitting each piece", len(pieces), len(piece_indexes))
    weights = [
        {"rule": row["rule"], "corpus_weight": row["weight"], "gain": row["gain"]}
        | {
            "median_by_piece": float(np.median(rule_weights)),
            "pieces_positive": int((rule_weights > 0).sum()),
        }
        for row, rule_weights in zip(
            corpus_loss.evaluate_rules(corpus_model), np.array(piece_weights).T, strict=True
        )
    ]
    report_pretrained_overlap(store, sample, "computed")
    notes = RuleViews().read_table(reader, (*PAPER.attributes, "lengthen", "shorten", "work"))
    tree = [*evaluate_decision_trees(notes, PAPER.attributes, folds, rng), _PUBLISHED_TREE]
    return KthExperiment(
        [_summarize_errors(pieces, key) for key in _WEIGHT_DESCRIPTIONS], pieces, weights, tree
    )


def _summarize_errors(pieces: list[Row], key: str) -> Row:
    errors = np.array([row[f"{key}_error"] for row in pieces])
    return {
        "weights": _WEIGHT_DESCRIPTIONS[key],
        "mean_error": float(errors.mean()),
        "worst_error": float(errors.max()),
        "pieces_better": int((errors < 1).sum()),
        "pieces": len(errors),
    }


_PRUNING_ALPHAS = (1e-2, 1e-3, 3e-4, 1e-4, 3e-5)


def evaluate_decision_trees(
    table: NoteTable, attributes: Sequence[str], folds: int, rng: np.random.Generator
) -> list[Row]:
    """Return the leaf count and held-out accuracy of a pruned tree and of two baselines.

    The pruning is tuned on a third of each fold's training works. Leaves are the folds' mean.
    """
    is_longer, is_shorter = (
        table.columns[name].to_floats() == 1 for name in ("lengthen", "shorten")
    )
    table, targets = (
        table.take(np.flatnonzero(is_longer | is_shorter)),
        is_longer[is_longer | is_shorter],
    )
    inputs = np.hstack([_encode_attribute(table, name) for name in attributes])
    works = table.columns["work"].codes.astype(np.int64)
    fold_index = assign_folds(works, folds, rng)
    correct_counts = dict.fromkeys(("the commoner class", "pruned tree", "unpruned tree"), 0)
    leaf_counts = dict.fromkeys(correct_counts, 0)
    for fold in range(folds):
        is_training = fold_index != fold
        alphas = (
            1.0,
            _select_pruning_alpha(
                inputs[is_training], targets[is_training], works[is_training], rng
            ),
            0.0,
        )
        for name, alpha in zip(correct_counts, alphas, strict=True):
            tree = _fit_tree(inputs[is_training], targets[is_training], alpha)
            correct_counts[name] += int(
                (tree.predict(inputs[~is_training]) == targets[~is_training]).sum()
            )
            leaf_counts[name] += int(tree.get_n_leaves())
    return [
        {
            "model": name,
            "leaves": round(leaf_counts[name] / folds),
            "accuracy": correct_counts[name] / len(targets),
        }
        for name in correct_counts
    ]


def _encode_attribute(table: NoteTable, name: str) -> Floats:
    column = table.columns[name]
    codes = column.codes[:, None]
    return (codes == np.arange(len(column.levels)) if column.kind == "text" else codes) * 1.0


def _fit_tree(inputs: Floats, targets: Bools, alpha: float) -> DecisionTreeClassifier:
    tree = DecisionTreeClassifier(criterion="entropy", ccp_alpha=alpha, random_state=0)
    return tree.fit(inputs, targets)


def _select_pruning_alpha(
    inputs: Floats, targets: Bools, works: Ints, rng: np.random.Generator
) -> float:
    work_count = len(np.unique(works))
    if work_count < 2:
        return _PRUNING_ALPHAS[1]
    is_training = assign_folds(works, min(work_count, 3), rng) > 0
    accuracies = [
        _fit_tree(inputs[is_training], targets[is_training], alpha).score(
            inputs[~is_training], targets[~is_training]
        )
        for alpha in _PRUNING_ALPHAS
    ]
    return _PRUNING_ALPHAS[int(np.argmax(accuracies))]
