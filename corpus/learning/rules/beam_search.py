"""Sequential covering with beam search, and the label smoothing that it is run on.

The objective is the sum of the covered notes' soft labels, minus `coverage_penalty` for each
covered note. The penalty is a Lagrange multiplier: raising it trades coverage for precision.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from corpus.learning.rules.condition_bins import CandidateRule, ConditionBins, WeightedLabels
from corpus.learning.rules.table import RowIndices
from corpus.ml.boosting import BinnedFeatures, BoostingConfig, find_leaves, fit_boosted_trees

_BEAM_WIDTH = 6
_SHORTLIST_SIZE = 40
_PRIOR_NOTE_COUNT = 30
# A condition that retains more than this fraction of the notes is not added.
_MAX_RETAINED_FRACTION = 0.97
_MIN_IMPROVEMENT = 0.01

_SMOOTHING_CONFIG = BoostingConfig(
    tree_count=60,
    depth=5,
    learning_rate=0.22,
    l2_regularization=100,
    feature_fraction=0.2,
    max_rows_per_tree=4000,
)
_MAX_BIN = 31


@dataclass(frozen=True, eq=False)
class BeamSearch:
    """The search for one class. Each condition subtracts `condition_cost` from the objective."""

    bins: ConditionBins
    labels: WeightedLabels
    coverage_penalty: float
    condition_cost: float
    max_conditions: int

    def find_rules(
        self,
        rows: RowIndices,
        max_rules: int,
        initial_rules: Sequence[CandidateRule] = (),
        is_valid: Callable[[CandidateRule], bool] = lambda rule: True,
    ) -> list[CandidateRule]:
        """Return `initial_rules` and further rules of positive gain, each refitted to the rest."""
        rules = self._refit_rules(rows, list(initial_rules))
        remaining, initial_count = self.bins.select_uncovered(rows, rules), len(rules)
        for _ in range(2 * max_rules):
            if len(rules) >= max_rules or not len(remaining):
                break
            rule, gain = self._optimize_rule(remaining, self._find_best_rule(remaining))
            if gain <= 0:
                break
            # An invalid rule's notes are removed too, or the search would find it again.
            remaining = self.bins.select_uncovered(remaining, [rule])
            if is_valid(rule):
                rules.append(rule)
        if len(rules) > initial_count:
            rules = self._refit_rules(rows, rules)
        return list(filter(is_valid, rules))

    def select_rules(
        self, rows: RowIndices, pool: Sequence[CandidateRule], max_rules: int
    ) -> list[CandidateRule]:
        """Return up to `max_rules` rules of `pool`, selected greedily by their marginal gain."""
        covered = {rule: self.bins.select_covered(rows, rule) for rule in pool}
        gains = self.labels.real - np.float32(self.coverage_penalty) * self.labels.imag
        selected: list[CandidateRule] = []
        while covered and len(selected) < max_rules:
            net = {
                d: gains[indices].sum() - self.condition_cost * len(d)
                for d, indices in covered.items()
            }
            best = max(net, key=net.__getitem__)
            if net[best] <= 0:
                break
            selected.append(best)
            gains[covered.pop(best)] = 0
        return selected

    def _compute_gain(self, covered: RowIndices, rule: CandidateRule) -> float:
        total = self.labels[covered].sum()
        net_coverage = total.real - self.coverage_penalty * total.imag
        return float(net_coverage - self.condition_cost * len(rule))

    def _add_best_condition(
        self, rule: CandidateRule, sums: WeightedLabels
    ) -> tuple[CandidateRule, float]:
        gains = sums.real - self.coverage_penalty * sums.imag
        best = int(gains.argmax())
        return (*rule, best), float(gains[best]) - self.condition_cost * (len(rule) + 1)

    def _find_best_rule(self, rows: RowIndices) -> CandidateRule:
        total = self.labels[rows].sum()
        base_rate = min(float(total.real / total.imag), self.coverage_penalty)
        beam: list[tuple[CandidateRule, RowIndices]] = [((), rows)]
        scored_rules = []
        for conditions_left in reversed(range(self.max_conditions)):
            sums = [self.bins.sum_labels(covered, self.labels) for _, covered in beam]
            scored_rules += [
                self._add_best_condition(d, covered)
                for (d, _), covered in zip(beam, sums, strict=True)
            ]
            if not conditions_left or not (
                beam := self._extend_beam(beam, np.array(sums), base_rate, conditions_left)
            ):
                break
        return max(scored_rules, key=lambda scored: scored[1])[0]

    def _extend_beam(
        self,
        beam: list[tuple[CandidateRule, RowIndices]],
        sums: WeightedLabels,
        base_rate: float,
        conditions_left: int,
    ) -> list[tuple[CandidateRule, RowIndices]]:
        """Return the best extensions by three heuristics, at most one per set of attributes."""
        hits, notes = sums.real.ravel(), sums.imag.ravel()
        # An unfinished rule has a lower penalty, since further conditions will raise its precision.
        discount = (
            0.6 * (self.coverage_penalty - base_rate) * conditions_left / (self.max_conditions - 1)
        )
        spread = np.sqrt(notes + _PRIOR_NOTE_COUNT)
        heuristics = (
            (hits - base_rate * notes) / spread,
            (hits - (base_rate + self.coverage_penalty) / 2 * notes) / np.sqrt(spread),
            hits - (self.coverage_penalty - discount) * notes,
        )
        totals = np.array([[self.labels.imag[covered].sum()] for _, covered in beam])
        usable = np.flatnonzero((sums.imag > 0) & (sums.imag < _MAX_RETAINED_FRACTION * totals))
        extended: dict[frozenset[int], tuple[CandidateRule, RowIndices]] = {}
        for number, heuristic in enumerate(heuristics, start=1):
            losses, count = -heuristic[usable], min(_SHORTLIST_SIZE, len(usable))
            shortlist = np.argpartition(losses, count - 1)[:count] if count else usable
            ranked = shortlist[np.lexsort((shortlist, losses[shortlist]))]
            for flat_index in usable[ranked].tolist():
                parent, condition = divmod(flat_index, sums.shape[1])
                rule = (*beam[parent][0], condition)
                attributes = frozenset(self.bins.attribute_indices[index] for index in rule)
                if attributes not in extended:
                    extended[attributes] = (
                        rule,
                        self.bins.select_covered(beam[parent][1], (condition,)),
                    )
                if len(extended) >= number * _BEAM_WIDTH // len(heuristics):
                    break
        return list(extended.values())

    def _optimize_rule(self, rows: RowIndices, rule: CandidateRule) -> tuple[CandidateRule, float]:
        """Return the rule and its gain after hill climbing: drop, swap or add one condition."""
        gain = self._compute_gain(self.bins.select_covered(rows, rule), rule)
        while True:
            shorter = [rule[:i] + rule[i + 1 :] for i in range(len(rule))]
            stems = shorter + [rule] * (len(rule) < self.max_conditions)
            covered = {stem: self.bins.select_covered(rows, stem) for stem in stems}
            options = [(s, self._compute_gain(covered[s], s)) for s in shorter if s]
            for stem in stems:
                sums = self.bins.sum_labels(covered[stem], self.labels)
                options.append(self._add_best_condition(stem, sums))
            best = max(options, key=lambda scored: scored[1])[0]
            stem = best if best in covered else best[:-1]
            best_gain = self._compute_gain(
                self.bins.select_covered(covered[stem], best[len(stem) :]), best
            )
            if best_gain <= gain + _MIN_IMPROVEMENT:
                return rule, gain
            rule, gain = best, best_gain

    def _refit_rules(self, rows: RowIndices, rules: list[CandidateRule]) -> list[CandidateRule]:
        for _ in range(len(rules)):
            first, *rules = rules
            rule, gain = self._optimize_rule(self.bins.select_uncovered(rows, rules), first)
            if gain > 0:
                rules.append(rule)
        return rules


class SmoothedLabels(NamedTuple):
    probabilities: NDArray[np.float64]  # By note.
    importances: NDArray[np.float64]  # By attribute: its splits, weighted by their trees' effects.


def smooth_labels(
    condition_bins: ConditionBins,
    is_example: NDArray[np.bool_],
    rows: RowIndices,
    rng: np.random.Generator,
) -> SmoothedLabels:
    """Return every note's probability of being positive, by boosted trees fitted to `rows`.

    Among thousands of conditions, some overfit a few passages. Rules that are fitted mostly to
    these probabilities, and only partly to the observed classes, generalise better to other works.
    """
    bins = np.minimum(condition_bins.bins, _MAX_BIN)
    targets = np.full(len(is_example), np.nan)
    targets[rows] = is_example[rows]
    cuts = [np.arange(max(max_bin, 1), dtype=np.float32) for max_bin in bins.max(axis=1)]
    trees = fit_boosted_trees(BinnedFeatures(cuts, bins), targets, _SMOOTHING_CONFIG, rng)
    predicted = np.full(len(is_example), trees.mean)
    for features, thresholds, values in zip(
        trees.split_features, trees.thresholds, trees.leaf_values, strict=True
    ):
        predicted += values.take(find_leaves(bins, features, thresholds.astype(np.int64)))
    effects = np.repeat(np.square(trees.leaf_values).sum(axis=1), _SMOOTHING_CONFIG.depth)
    importances = np.bincount(trees.split_features.ravel(), effects, len(bins))
    return SmoothedLabels(predicted.clip(0, 1), importances)
