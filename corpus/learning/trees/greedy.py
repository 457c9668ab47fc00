"""Local search on a tree: fitting leaves, greedy growth, pruning, and optimising one split.

All minimise squared error. Every node's row is left with the count and the means of its notes.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from corpus.learning.trees.genome import (
    CUT,
    INPUT,
    LEAF,
    NOTES,
    ROOT,
    TARGET_COUNT,
    VALUES,
    WIDTH,
    Codes,
    Genome,
    copy_nodes,
    find_links,
)
from corpus.music.columns import Floats, Ints
from corpus.runtime.jit import compiled

SUM_COUNT = 1 + TARGET_COUNT


class TrainingSample(NamedTuple):
    """Training notes, with those of equal inputs merged."""

    codes: Codes
    sums: Floats  # For each column of `codes`: a count of notes, then each target's sum.
    cut_counts: Ints
    min_leaf_notes: float
    feature_fraction: float  # The probability that a split search considers an input.


@compiled
def fit_tree(tree: Genome, sample: TrainingSample, min_gain: float, rng: Generator) -> Genome:
    """Return `tree` fitted to `sample`.

    A test with too few notes on one side is replaced by its other branch. A leaf whose count has
    changed grows greedily, while a test lowers the squared error by `min_gain`.
    """
    _, seconds = find_links(tree)
    rows = np.arange(len(sample.sums))
    buffer = np.empty(len(rows), np.int64)
    root_total = _sum_rows(rows, sample.sums)
    max_nodes = 2 * min(len(rows), int(root_total[0] / sample.min_leaf_notes) + 1)
    grown, size = np.zeros((max_nodes, WIDTH)), ROOT
    # Each entry has a range of rows, its node in `tree` or -1, and its sums.
    pending = [(ROOT, len(rows), ROOT, root_total)]
    while pending:
        start, end, node, total = pending.pop()
        node_rows = rows[start:end]
        feature, cut, first, second = LEAF, 0, -1, -1
        if node >= 0 and tree[node, INPUT] != LEAF:
            feature, cut = int(tree[node, INPUT]), int(tree[node, CUT])
            first, second = node + 1, seconds[node]
        elif node < 0 or tree[node, NOTES] != total[0]:
            feature, cut = _find_best_split(node_rows, total, sample, min_gain, rng)
        if feature != LEAF:
            passing = _partition_rows(node_rows, sample.codes[feature], cut, buffer)
            below, above = _sum_rows(node_rows[:passing], sample.sums), total.copy()
            for column in range(SUM_COUNT):
                above[column] -= below[column]
            if min(below[0], above[0]) < sample.min_leaf_notes:
                pending.append((start, end, first if below[0] > above[0] else second, total))
                continue
            pending.append((start + passing, end, second, above))
            pending.append((start, start + passing, first, below))
        grown[size, INPUT], grown[size, CUT], grown[size, NOTES] = feature, cut, total[0]
        for target in range(TARGET_COUNT):
            grown[size, VALUES + target] = total[1 + target] / total[0]
        size += 1
    return grown[:size].copy()


@compiled
def prune_tree(tree: Genome, max_leaves: int, min_gain: float) -> tuple[Genome, float, float]:
    """Remove the weakest tests above two leaves until `max_leaves` and `min_gain` are met.

    Return the tree, its reduction in squared error, and the gain of its weakest such test.
    """
    tree = tree.copy()
    _, seconds = find_links(tree)
    gains, is_retained = np.zeros(len(tree)), np.ones(len(tree), np.bool_)
    for node in range(len(tree)):
        if tree[node, INPUT] != LEAF:
            first, second = tree[node + 1], tree[seconds[node]]
            for column in range(VALUES, WIDTH):
                gains[node] += (first[column] - second[column]) ** 2
            gains[node] *= first[NOTES] * second[NOTES] / tree[node, NOTES]
    leaves = (len(tree) + 1) // 2
    while True:
        weakest, weakest_gain = -1, np.inf
        for node in range(len(tree)):
            if tree[node, INPUT] != LEAF and gains[node] < weakest_gain:  # noqa: SIM102
                if tree[node + 1, INPUT] == LEAF and tree[seconds[node], INPUT] == LEAF:
                    weakest, weakest_gain = node, gains[node]
        if weakest < 0 or (leaves <= max_leaves and weakest_gain >= min_gain):
            break
        tree[weakest, INPUT], tree[weakest, CUT], gains[weakest] = LEAF, 0, 0
        is_retained[weakest + 1] = is_retained[seconds[weakest]] = False
        leaves -= 1
    size, reduction = ROOT, 0.0
    for node in range(len(tree)):
        if is_retained[node]:
            copy_nodes(tree, node, node + 1, tree, size)
            size, reduction = size + 1, reduction + gains[node]
    return tree[:size].copy(), reduction, weakest_gain


@compiled
def shrink_values(tree: Genome, prior_count: float) -> Genome:
    """Return `tree` after hierarchical shrinkage of each node's means towards its parent's."""
    parents, _ = find_links(tree)
    result = tree.copy()
    for node in range(1, len(tree)):
        parent = parents[node]
        weight = tree[parent, NOTES] / (tree[parent, NOTES] + prior_count)
        for column in range(VALUES, WIDTH):
            step = tree[node, column] - tree[parent, column]
            result[node, column] = result[parent, column] + weight * step
    return result


@compiled
def optimize_split(tree: Genome, node: int, sample: TrainingSample) -> Genome:
    """Return `tree` with the best test at `node`, given that node's two branches."""
    parents, seconds = find_links(tree)
    rows = np.arange(len(sample.sums))
    buffer = np.empty(len(rows), np.int64)
    child = node
    while parents[child] >= 0:
        parent = parents[child]
        codes = sample.codes[int(tree[parent, INPUT])]
        passing = _partition_rows(rows, codes, int(tree[parent, CUT]), buffer)
        rows = rows[:passing] if child == parent + 1 else rows[passing:]
        child = parent
    preference = np.zeros(len(rows))  # Squared error saved by taking the first branch.
    for index in range(len(rows)):
        row = rows[index]
        for leaf, sign in ((node + 1, 1.0), (seconds[node], -1.0)):
            while tree[leaf, INPUT] != LEAF:
                passes = sample.codes[int(tree[leaf, INPUT]), row] <= tree[leaf, CUT]
                leaf = leaf + 1 if passes else seconds[leaf]
            for target in range(TARGET_COUNT):
                value = tree[leaf, VALUES + target]
                reduction = value * (2 * sample.sums[row, 1 + target] - value * sample.sums[row, 0])
                preference[index] += sign * reduction
    tuned, best = tree.copy(), -np.inf
    for feature in range(len(sample.cut_counts)):
        by_code, codes = np.zeros(sample.cut_counts[feature] + 2), sample.codes[feature]
        for index in range(len(rows)):
            by_code[codes[rows[index]]] += preference[index]
        reduction = 0.0
        for cut in range(sample.cut_counts[feature]):
            reduction += by_code[cut]
            if reduction > best:
                tuned[node, INPUT], tuned[node, CUT], best = feature, cut, reduction
    return tuned


@compiled
def _sum_rows(rows: Ints, sums: Floats) -> Floats:
    notes = first = second = third = 0.0
    for row in rows:
        notes, first = notes + sums[row, 0], first + sums[row, 1]
        second, third = second + sums[row, 2], third + sums[row, 3]
    total = np.empty(SUM_COUNT)
    total[0], total[1], total[2], total[3] = notes, first, second, third
    return total


@compiled
def _partition_rows(rows: Ints, codes: Codes, cut: int, buffer: Ints) -> int:
    """Move the rows that pass a test to the front, in order, and return their number."""
    passing = failing = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[passing] = buffer[failing] = row
        passes = codes[row] <= cut
        passing, failing = passing + passes, failing + 1 - passes
    for index in range(failing):
        rows[passing + index] = buffer[index]
    return passing


@compiled
def _find_best_split(
    rows: Ints, total: Floats, sample: TrainingSample, min_gain: float, rng: Generator
) -> tuple[int, int]:
    best_input, best_cut, best_gain = LEAF, 0, min_gain
    if total[0] < 2 * sample.min_leaf_notes:
        return best_input, best_cut
    for feature in range(len(sample.cut_counts)):
        if sample.cut_counts[feature] == 0 or rng.random() >= sample.feature_fraction:
            continue
        by_code = _build_histogram(
            rows, sample.codes[feature], sample.sums, sample.cut_counts[feature] + 2
        )
        for cut in range(sample.cut_counts[feature]):
            is_occupied = by_code[cut, 0] > 0
            for column in range(SUM_COUNT if cut else 0):
                by_code[cut, column] += by_code[cut - 1, column]
            notes = by_code[cut, 0]
            if is_occupied and min(notes, total[0] - notes) >= sample.min_leaf_notes:
                fraction, excess = notes / total[0], 0.0
                for column in range(1, SUM_COUNT):
                    excess += (by_code[cut, column] - fraction * total[column]) ** 2
                gain = excess / (notes * (1 - fraction))
                if gain > best_gain:
                    best_input, best_cut, best_gain = feature, cut, gain
    return best_input, best_cut


@compiled
def _build_histogram(rows: Ints, codes: Codes, sums: Floats, size: int) -> Floats:
    by_code = np.zeros((size, SUM_COUNT))
    for index in range(len(rows)):
        row = np.uint64(rows[index])  # Avoids numba's check for a negative index.
        code = codes[row]
        notes, first, second, third = sums[row, 0], sums[row, 1], sums[row, 2], sums[row, 3]
        by_code[code, 0] += notes
        by_code[code, 1] += first
        by_code[code, 2] += second
        by_code[code, 3] += third
    return by_code
