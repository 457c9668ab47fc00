"""Partition, Learn, Cluster, Generalise: the rule learner of Widmer (2001), Figure 2."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
lazy from scipy.cluster.hierarchy import linkage

from corpus.learning.rules.candidates import Candidates
from corpus.learning.rules.rule import Condition, OneOf, Rule
from corpus.learning.rules.table import (
    Bitset,
    ClassExamples,
    CoverageCounts,
    NoteTable,
    RowIndices,
    count_bits,
    pack_bits,
)

_MIN_LIKELIHOOD_RATIO = 100
# Clustering is quadratic in the number of rules.
MAX_LEAVES = 2000


def partition_by_key(keys: Sequence[NDArray[np.integer]]) -> list[RowIndices]:
    """Return the rows of each combination of keys, which are small non-negative integers."""
    if not len(keys[0]):
        return []
    combined = np.ravel_multi_index(tuple(keys), [int(key.max()) + 1 for key in keys])
    order = np.argsort(combined, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(combined[order])) + 1)


def partition_by_tempo_and_metre(
    metres: NDArray[np.integer], performances: NDArray[np.integer], tempos: NDArray[np.float64]
) -> list[RowIndices]:
    """Return, for each metre, the rows of its slower and of its faster performances.

    A performance's tempo is the median of its notes' `tempos`, of which some may be NaN.
    """
    medians = np.zeros(len(tempos))
    for rows in partition_by_key([performances]):
        valid_tempos = tempos[rows][np.isfinite(tempos[rows])]
        medians[rows] = np.median(valid_tempos) if len(valid_tempos) else 0
    is_fast = np.zeros(len(tempos), np.uint8)
    for rows in partition_by_key([metres]):
        is_fast[rows] = medians[rows] > np.median(np.unique(medians[rows]))
    return partition_by_key([metres, is_fast])


def partition_randomly(length: int, part_count: int, rng: np.random.Generator) -> list[RowIndices]:
    """Return `part_count` random parts of nearly equal size."""
    return [np.sort(rows) for rows in np.array_split(rng.permutation(length), part_count)]


@dataclass(frozen=True, slots=True)
class Foil:
    """Quinlan's FOIL with the stops of Widmer (2001), §5.3, who gives no values for them.

    A rule grows until it is `min_purity` pure. It must cover `min_coverage` of the part's
    examples, and `min_examples` at least, that no earlier rule covers.
    """

    min_purity: float = 0.85
    min_coverage: float = 0.02
    min_examples: int = 3
    max_conditions: int = 5

    def __call__(
        self, candidates: Candidates, target_class: str, positive: RowIndices, negative: RowIndices
    ) -> list[Rule]:
        positive_bits, negative_bits = (
            candidates.evaluate_conditions(positive),
            candidates.evaluate_conditions(negative),
        )
        uncovered = pack_bits(np.ones(len(positive), bool))
        min_count = max(self.min_examples, math.ceil(self.min_coverage * len(positive)))
        rules = []
        while count_bits(uncovered) >= min_count:
            selected, is_pure = self._grow(
                positive_bits & uncovered,
                negative_bits,
                count_bits(uncovered),
                len(negative),
                min_count,
            )
            if not selected:
                break
            # An impure rule's examples are removed too, or the search would repeat it.
            uncovered &= ~np.bitwise_and.reduce(positive_bits[selected])
            if is_pure:
                conditions = (candidates.conditions[index] for index in selected)
                rules.append(Rule.from_conditions(target_class, conditions))
        return rules

    def _grow(
        self, positive_bits: Bitset, negative_bits: Bitset, tp: int, fp: int, min_count: int
    ) -> tuple[list[int], bool]:
        """Return the indices of one rule's conditions, and whether the rule is pure enough."""
        selected: list[int] = []
        eligible = np.arange(len(positive_bits))
        while len(selected) < self.max_conditions:
            tps = np.bitwise_count(positive_bits).sum(axis=1, dtype=np.int64)
            retained = np.flatnonzero(tps >= min_count)
            if not len(retained):
                break
            eligible, tps = eligible[retained], tps[retained]
            positive_bits, negative_bits = positive_bits[retained], negative_bits[retained]
            fps = np.bitwise_count(negative_bits).sum(axis=1, dtype=np.int64)
            gains = tps * np.log2(tps * (tp + fp) / ((tps + fps) * tp))
            best = gains.argmax()
            if gains[best] <= 0:
                break
            selected.append(int(eligible[best]))
            tp, fp = int(tps[best]), int(fps[best])
            if tp >= self.min_purity * (tp + fp):
                return selected, True
            positive_bits &= positive_bits[best].copy()
            negative_bits &= negative_bits[best].copy()
        return selected, False


@dataclass(frozen=True, slots=True)
class RuleNode:
    """A learned rule, or the least general generalisation of two earlier nodes.

    A tree is a list of nodes with the root last. `counts` are on the whole training set.
    """

    rule: Rule
    counts: CoverageCounts
    children: tuple[int, ...] = ()

    def to_json(self) -> dict[str, Any]:
        counts = self.counts
        return {
            **self.rule.to_json(),
            "counts": [counts.tp, counts.fp, counts.positives, counts.negatives],
            "children": list(self.children),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(Rule.from_json(data), CoverageCounts(*data["counts"]), tuple(data["children"]))


def build_generalisation_tree(rules: Sequence[Rule], examples: ClassExamples) -> list[RuleNode]:
    """Cluster distinct rules by average linkage, and return the tree of generalisations."""
    table = examples.table
    nodes = [RuleNode(rule, examples.score(table.find_covered(rule))) for rule in rules]
    if len(rules) < 2:
        return nodes
    distances = 1 - compute_similarities(rules, table)[np.triu_indices(len(rules), 1)]
    for left, right in linkage(distances.clip(0), "average")[:, :2].astype(int).tolist():
        rule = _drop_vacuous_conditions(nodes[left].rule.generalise(nodes[right].rule), table)
        nodes.append(RuleNode(rule, examples.score(table.find_covered(rule)), (left, right)))
    return nodes


def compute_similarities(rules: Sequence[Rule], table: NoteTable) -> NDArray[np.float64]:
    """Return, for each pair of rules, the fraction of their information that is common to both.

    The paper leaves the measure open. Here a condition's information is -log of the fraction of
    notes that satisfy it, and two conditions on one attribute have the information of their union
    in common. So rules are similar when generalising them loses little.
    """
    by_attribute: dict[str, dict[int, Condition]] = defaultdict(dict)
    for index, rule in enumerate(rules):
        for condition in rule.conditions:
            by_attribute[condition.attribute][index] = condition
    common = np.zeros((len(rules), len(rules)))
    for attribute, conditions in by_attribute.items():
        column = table.columns[attribute]
        distinct = {c: i for i, c in enumerate(dict.fromkeys(conditions.values()))}
        rejects = np.array([~condition.test_values(column.levels) for condition in distinct])
        frequencies = column.count_levels().astype(float)
        union = frequencies.sum() - (rejects * frequencies) @ rejects.T
        information = -np.log(union.clip(1) / max(frequencies.sum(), 1))
        rule_indices, condition_indices = (
            list(conditions),
            [distinct[c] for c in conditions.values()],
        )
        by_rule = information[np.ix_(condition_indices, condition_indices)]
        common[np.ix_(rule_indices, rule_indices)] += by_rule
    self_information = common.diagonal()
    result: NDArray[np.float64] = (
        2 * common / np.add.outer(self_information, self_information).clip(1e-12)
    )
    return result


def _drop_vacuous_conditions(rule: Rule, table: NoteTable) -> Rule:
    """Drop value sets that have grown to hold every value."""
    for condition in rule.conditions:
        levels = table.columns[condition.attribute].levels
        if isinstance(condition, OneOf) and condition.test_values(levels).all():
            rule = rule.drop_condition(condition)
    return rule


@dataclass(frozen=True, slots=True)
class ThresholdCriterion:
    """The criterion of Widmer (2001), §5.3: minimum coverage MC and minimum precision MP.

    Three steps are our own: a significance test, dropping redundant conditions, and dropping rules
    that add too little to those selected before them.
    """

    min_coverage: float = 0.02
    min_precision: float = 0.7

    def __call__(
        self, tree: Sequence[RuleNode], examples: ClassExamples, condition_count: int
    ) -> dict[Rule, int]:
        """Return the selected rules, most general first, each with the index of its node."""
        origins: dict[Rule, int] = {}
        for index in self.find_qualifying_nodes(tree):
            rule = self._simplify_rule(tree[index].rule, examples)
            counts = examples.score(examples.table.find_covered(rule))
            if is_significant(rule, counts, condition_count):
                origins.setdefault(rule, index)
        return {rule: origins[rule] for rule in self._drop_redundant_rules(list(origins), examples)}

    def find_qualifying_nodes(self, tree: Sequence[RuleNode]) -> list[int]:
        """Return the first node on each branch that reaches both MC and MP."""
        qualifying = []
        pending = [len(tree) - 1] if tree else []
        while pending:
            index = pending.pop()
            node = tree[index]
            if (node.counts.coverage or 0) < self.min_coverage:
                continue
            if node.rule.conditions and self._is_precise(node.counts):
                qualifying.append(index)
            else:
                pending += node.children
        return qualifying

    def _is_precise(self, counts: CoverageCounts) -> bool:
        return counts.precision is not None and counts.precision >= self.min_precision

    def _simplify_rule(self, rule: Rule, examples: ClassExamples) -> Rule:
        """Drop each condition that excludes no notes, or notes that reach MP themselves."""
        table = examples.table
        while len(rule.conditions) > 1:
            covered = table.find_covered(rule)
            excluded = {
                shorter: examples.score(table.find_covered(shorter) & ~covered)
                for shorter in map(rule.drop_condition, rule.conditions)
            }
            redundant = [r for r, c in excluded.items() if not c.fp or self._is_precise(c)]
            if not redundant:
                break
            rule = max(redundant, key=lambda shorter: excluded[shorter].tp)
        return rule

    def _drop_redundant_rules(self, rules: list[Rule], examples: ClassExamples) -> list[Rule]:
        """Select greedily by added positives, while a rule adds MC/2 and the set keeps MP.

        Overlapping rules have more true than false positives in common, so the union of rules that
        each reach MP often falls below it.
        """
        table = examples.table
        selected: list[Rule] = []
        min_count = max(1, self.min_coverage / 2 * examples.positives)
        while True:
            covered = table.find_covered_by_any(selected)
            tp = examples.score(covered).tp
            joint = {rule: examples.score(covered | table.find_covered(rule)) for rule in rules}
            useful = [r for r, c in joint.items() if c.tp - tp >= min_count and self._is_precise(c)]
            if not useful:
                return selected
            selected.append(max(useful, key=lambda rule: (joint[rule].tp, -len(rule.conditions))))


def is_significant(rule: Rule, counts: CoverageCounts, condition_count: int) -> bool:
    """Return whether `rule` passes a likelihood-ratio test with a description-length penalty.

    The penalty is log(`condition_count`) for each constant. Without this test, small sets and
    classes whose base rate is near MP give rules from noise.
    """
    tp, fp, positives, negatives = counts.tp, counts.fp, counts.positives, counts.negatives
    if tp * negatives <= fp * positives:
        return False
    log_ratio = (
        _compute_log_likelihood(tp, fp)
        + _compute_log_likelihood(positives - tp, negatives - fp)
        - _compute_log_likelihood(positives, negatives)
    )
    constants = sum(condition.constant_count for condition in rule.conditions)
    return log_ratio > constants * math.log(condition_count) + math.log(_MIN_LIKELIHOOD_RATIO)


def _compute_log_likelihood(*sizes: int) -> float:
    return sum(size * math.log(size / sum(sizes)) for size in sizes if size)


# Takes the candidates, a class, and the rows of its positive and negative examples.
PartLearner = Callable[[Candidates, str, RowIndices, RowIndices], list[Rule]]
# Takes a tree, its training examples and the number of candidates; maps rules to node indices.
SelectionCriterion = Callable[[Sequence[RuleNode], ClassExamples, int], dict[Rule, int]]


@dataclass(frozen=True, slots=True)
class ClassModel:
    """The rules for one class. Rule `i` came from node `origins[i]`; written rules have no tree.

    `counts` are each rule's on the training notes, and empty if they were not recorded.
    """

    rules: Sequence[Rule]
    tree: Sequence[RuleNode] = ()
    origins: Sequence[int] = ()
    stabilities: Sequence[float] = ()
    counts: Sequence[CoverageCounts] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "rules": [rule.to_json() for rule in self.rules],
            "tree": [node.to_json() for node in self.tree],
            "origins": list(self.origins),
            "stabilities": list(self.stabilities),
            "counts": [astuple(counts) for counts in self.counts],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        rules = [Rule.from_json(rule) for rule in data["rules"]]
        tree = [RuleNode.from_json(node) for node in data["tree"]]
        counts = tuple(CoverageCounts(*row) for row in data.get("counts", ()))
        return cls(rules, tree, data["origins"], tuple(data["stabilities"]), counts)


def plcg(
    examples: ClassExamples,
    candidates: Candidates,
    parts: Sequence[RowIndices],
    learner: PartLearner,
    criterion: SelectionCriterion,
) -> ClassModel:
    """Return the rules that `criterion` selects among generalisations of those of `parts`."""
    if not candidates.conditions:
        return ClassModel([])
    table = examples.table
    is_positive, is_negative = table.to_mask(examples.positive), table.to_mask(examples.negative)
    learned: Counter[Rule] = Counter()
    for rows in parts:
        positive, negative = rows[is_positive[rows]], rows[is_negative[rows]]
        if len(positive) and len(negative):
            learned.update(learner(candidates, examples.target_class, positive, negative))
    leaves = list(learned)
    if len(leaves) > MAX_LEAVES:
        hits = np.array([examples.score(table.find_covered(rule)).tp for rule in leaves])
        order = np.lexsort((-hits, -np.array(list(learned.values()))))
        leaves = [leaves[index] for index in order[:MAX_LEAVES]]
    tree = build_generalisation_tree(leaves, examples)
    selected = criterion(tree, examples, len(candidates.conditions))
    return ClassModel(list(selected), tree, list(selected.values()))
