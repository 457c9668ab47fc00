"""PLCG with beam search as its learner, and the global selection that §5.3 proposes.

Each part leaves out some works, so it also estimates the optimism: the precision that its rules
lose on other works. The final rules must exceed the target precision by that much in training.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from corpus.learning.rules.beam_search import BeamSearch, smooth_labels
from corpus.learning.rules.condition_bins import CandidateRule, ConditionBins, WeightedLabels
from corpus.learning.rules.plcg import ClassModel, build_generalisation_tree, is_significant
from corpus.learning.rules.rule import Interval, Rule, build_interval
from corpus.learning.rules.table import ClassExamples, CoverageCounts, RowIndices
from corpus.ml.cross_validation import assign_folds

_PART_COUNT = 3
_OBSERVED_LABEL_WEIGHT = 0.2
_MAX_ATTRIBUTES = 48
_CONDITION_COST = 1.0
# The penalty search starts this far below the target precision.
_INITIAL_PENALTY_OFFSET = 0.08
_PENALTY_STEP, _MAX_PENALTY_STEPS, _BISECTION_COUNT = 0.04, 12, 2
# A class competes for up to this multiple of an equal allocation of the rules.
_MAX_ALLOCATION_RATIO = 1.5
_MARGIN_STANDARD_ERRORS = 0.5


@dataclass(frozen=True)
class SearchConstraints:
    """The limits of a search, and each class's target precision on unseen works."""

    precisions: Mapping[str, float]
    max_rules: int
    max_conditions: int


@dataclass(frozen=True, eq=False)
class _TrainingPart:
    labels: WeightedLabels
    rows: RowIndices
    held_out: RowIndices


def discover_rules(
    classes: Sequence[ClassExamples],
    condition_bins: ConditionBins,
    works: NDArray[np.integer],
    constraints: SearchConstraints,
    seed: int,
) -> dict[str, ClassModel]:
    """Return each class's rules. `works` numbers the groups of notes that stay together."""
    learners = {
        examples.target_class: _ClassLearner(examples, condition_bins, works, constraints, seed)
        for examples in classes
        if condition_bins.conditions
        and examples.positives
        and examples.negatives
        and np.ptp(works[examples.table.to_mask(examples.positive | examples.negative)])
    }
    max_rules = constraints.max_rules
    limit = min(max_rules, math.ceil(_MAX_ALLOCATION_RATIO * max_rules / max(len(learners), 1)))
    # Every class's first rule outranks any second one.
    candidates = [
        (rank == 0, coverage, name)
        for name, learner in learners.items()
        for rank, coverage in enumerate(learner.estimate_added_coverage(limit))
    ]
    allocated = [name for *_, name in sorted(candidates, reverse=True)[:max_rules]]
    models = {examples.target_class: ClassModel([]) for examples in classes}
    spare_count = 0
    for name in sorted(set(allocated), key=lambda name: (allocated.count(name), name)):
        rule_count = allocated.count(name) + spare_count
        models[name] = learners[name].learn_model(rule_count)
        spare_count = rule_count - len(models[name].rules)
    return models


class _ClassLearner:
    """The search for one class. Each step starts from the penalty and rules of the previous one."""

    def __init__(
        self,
        examples: ClassExamples,
        bins: ConditionBins,
        works: NDArray[np.integer],
        constraints: SearchConstraints,
        seed: int,
    ) -> None:
        self._examples, self._works = examples, works
        self._precision = constraints.precisions[examples.target_class]
        self._condition_count = len(bins.conditions)
        self._is_positive = examples.table.to_mask(examples.positive)
        self._rows = np.flatnonzero(self._is_positive | examples.table.to_mask(examples.negative))

        rng, row_works = np.random.default_rng(seed), works[self._rows]
        part_index = assign_folds(row_works, min(_PART_COUNT, len(np.unique(row_works))), rng)
        self._parts: list[_TrainingPart] = []
        importances = np.zeros(len(bins.bins))
        for number in range(part_index.max() + 1):
            rows, held_out = self._rows[part_index != number], self._rows[part_index == number]
            smoothed = smooth_labels(bins, self._is_positive, rows, rng)
            soft = _OBSERVED_LABEL_WEIGHT * self._is_positive
            soft += (1 - _OBSERVED_LABEL_WEIGHT) * smoothed.probabilities
            self._parts.append(_TrainingPart((soft + 1j).astype(np.complex64), rows, held_out))
            importances += smoothed.importances

        most_important = np.argsort(-importances, kind="stable")[:_MAX_ATTRIBUTES]
        self._bins = bins.select(sorted(most_important))
        labels = np.mean([part.labels for part in self._parts], axis=0)
        penalty = self._precision - _INITIAL_PENALTY_OFFSET
        self._search = BeamSearch(
            self._bins, labels, penalty, _CONDITION_COST, constraints.max_conditions
        )
        self._rules: list[CandidateRule] = []

    def estimate_added_coverage(self, max_rules: int) -> list[float]:
        """Return the coverage that a first, second, ... rule would add, in descending order."""
        self._tune_penalty(max_rules, self._precision, bisection_count=0)
        candidates = self._search.select_rules(self._rows, self._rules, max_rules)
        hit_counts = [
            self._find_outcomes(self._rows, candidates[:count]).sum()
            for count in range(len(candidates) + 1)
        ]
        return sorted(np.diff(hit_counts) / self._examples.positives, reverse=True)

    def learn_model(self, max_rules: int) -> ClassModel:
        """Learn in each part, cluster and generalise those rules, and select among them."""
        examples, bins = self._examples, self._bins
        part_rules = [
            replace(self._search, labels=part.labels).find_rules(part.rows, max_rules)
            for part in self._parts
        ]
        to_rule = partial(bins.build_rule, examples.target_class)
        learned = [to_rule(rule) for group in (*part_rules, self._rules) for rule in group]
        tree = build_generalisation_tree(list(dict.fromkeys(learned)), examples)
        optimism = self._measure_optimism(part_rules)
        if optimism is None:
            return ClassModel([], tree)

        node_rules = [node.rule for node in tree]
        pool = _to_candidate_rules(node_rules, bins, self._search.max_conditions)
        pool = list(filter(self._is_significant, pool))
        self._rules = self._search.select_rules(self._rows, pool, max_rules)
        self._tune_penalty(max_rules, self._precision + optimism, _BISECTION_COUNT)
        table = examples.table
        rules = sorted(
            map(to_rule, self._rules), key=lambda r: -examples.score(table.find_covered(r)).tp
        )
        origins: list[int] = []
        for rule in rules:
            # A node can be marked as the origin of one rule only.
            unused = [index for index in range(len(tree)) if index not in origins] or origins
            nearest, _ = table.find_most_similar(rule, [node_rules[index] for index in unused])
            origins.append(unused[nearest])
        return ClassModel(rules, tree, origins)

    def _find_outcomes(self, rows: RowIndices, rules: list[CandidateRule]) -> NDArray[np.bool_]:
        """Return whether each of the `rows` that `rules` cover is a positive example."""
        return self._is_positive[self._bins.select_covered_by_any(rows, rules)]

    def _measure_optimism(self, part_rules: list[list[CandidateRule]]) -> float | None:
        """Return the precision lost on held-out works, or None if no note there is covered."""
        pairs = list(zip(self._parts, part_rules, strict=True))
        training = np.concatenate([self._find_outcomes(p.rows, rules) for p, rules in pairs])
        held_out = np.concatenate([self._find_outcomes(p.held_out, rules) for p, rules in pairs])
        return max(float(training.mean() - held_out.mean()), 0) if len(held_out) else None

    def _tune_penalty(self, max_rules: int, min_precision: float, bisection_count: int) -> None:
        """Bracket and bisect the penalty; keep the rules of most coverage at `min_precision`."""
        penalty, candidates = self._search.coverage_penalty, self._rules
        too_low = high_enough = None
        best_hits, self._rules = 0.0, []
        for _ in range(_MAX_PENALTY_STEPS):
            search = replace(self._search, coverage_penalty=penalty)
            candidates = search.find_rules(self._rows, max_rules, candidates, self._is_significant)
            covered = self._bins.select_covered_by_any(self._rows, candidates)
            if candidates and self._compute_precision_bound(covered) < min_precision:
                too_low = penalty
            else:
                high_enough = penalty
                if (hits := float(search.labels.real[covered].sum())) > best_hits:
                    best_hits, self._search, self._rules = hits, search, candidates
            if too_low is None or high_enough is None:
                penalty += _PENALTY_STEP if high_enough is None else -_PENALTY_STEP
            elif bisection_count:
                penalty, bisection_count = (too_low + high_enough) / 2, bisection_count - 1
            else:
                break

    def _compute_precision_bound(self, covered: RowIndices) -> float:
        """Return the precision on `covered`, less a margin in standard errors between works."""
        is_hit = self._is_positive[covered]
        precision = is_hit.mean()
        error = np.linalg.norm(np.bincount(self._works[covered], is_hit - precision)) / len(is_hit)
        return float(precision - _MARGIN_STANDARD_ERRORS * error)

    def _is_significant(self, candidate: CandidateRule) -> bool:
        examples, covered = self._examples, self._bins.select_covered(self._rows, candidate)
        tp = int(self._is_positive[covered].sum())
        counts = CoverageCounts(tp, len(covered) - tp, examples.positives, examples.negatives)
        rule = self._bins.build_rule(examples.target_class, candidate)
        return is_significant(rule, counts, self._condition_count)


def _to_candidate_rules(
    rules: Sequence[Rule], bins: ConditionBins, max_conditions: int
) -> list[CandidateRule]:
    """Return those `rules` that consist of up to `max_conditions` of the conditions in `bins`."""
    indices = {condition: index for index, condition in enumerate(bins.conditions)}
    candidates = []
    for rule in rules:
        simple = [c for c in rule.conditions if not isinstance(c, Interval)] + [
            build_interval(c.attribute, operator, bound)
            for c in rule.conditions
            if isinstance(c, Interval)
            for sign, bound in c.comparisons
            for operator in ((">=", "<=") if sign == "=" else (sign,))
        ]
        if 0 < len(simple) <= max_conditions and all(c in indices for c in simple):
            candidates.append(tuple(indices[condition] for condition in simple))
    return candidates
