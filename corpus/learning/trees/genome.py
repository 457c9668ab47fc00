"""A tree as evolution handles it: one array, with a row for each node in prefix order.

A test's row holds IF(LT(input, EFV), ., .) and is followed by its two branches; a leaf's row holds
an ERV. So the types of the paper's Table 1 fix a node's columns, and only whole subtrees can move.
An EFV is stored as an index into its input's cuts: see `FeatureBinner`.
"""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from corpus.learning.trees.tree import RegressionTree
from corpus.music.arrays import find_unique_rows
from corpus.music.columns import Floats, Ints
from corpus.runtime.jit import compiled

Genome = NDArray[np.float64]
Codes = NDArray[np.uint16]  # One row an input, one column a note.

INPUT, CUT, NOTES, VALUES = 0, 1, 2, 3  # Columns. NOTES counts the training notes that arrive.
TARGET_COUNT = 3
WIDTH = VALUES + TARGET_COUNT
LEAF = -1  # In the INPUT column.
ROOT = cast(int, np.int64(0))  # A plain 0 would make each kernel that it reaches compile twice.

_BLOCK_SIZE = 4096

MAX_CUTS = 2**16 - 2
_STORED_DECIMALS = 5


@compiled
def draw_index(rng: np.random.Generator, count: int) -> int:
    """Return a uniform random integer from 0 to `count` - 1."""
    return int(rng.random() * count)


@compiled
def copy_nodes(source: Genome, start: int, end: int, target: Genome, target_start: int) -> None:
    """Copy rows. Assigning a slice would take many times longer to compile."""
    for node in range(end - start):
        for column in range(WIDTH):
            target[target_start + node, column] = source[start + node, column]


@compiled
def find_subtree_end(tree: Genome, node: int) -> int:
    """Return the row after the last of the subtree at `node`."""
    end, open_branches = node, 1
    while open_branches:
        open_branches += -1 if tree[end, INPUT] == LEAF else 1
        end += 1
    return end


@compiled
def graft_subtree(tree: Genome, node: int, donor: Genome, donor_node: int) -> Genome:
    """Return a copy of `tree` with a subtree of `donor` in place of the one at `node`."""
    end, donor_end = find_subtree_end(tree, node), find_subtree_end(donor, donor_node)
    rest = node + donor_end - donor_node
    child = np.empty((rest + len(tree) - end, WIDTH))
    copy_nodes(tree, ROOT, node, child, ROOT)
    copy_nodes(donor, donor_node, donor_end, child, node)
    copy_nodes(tree, end, len(tree), child, rest)
    return child


@compiled
def find_links(tree: Genome) -> tuple[Ints, Ints]:
    """Return each node's parent and second child, or -1. The first child is the next row."""
    parents, second_children = np.empty(len(tree), np.int64), np.empty(len(tree), np.int64)
    parent = -1
    for node in range(len(tree)):
        parents[node], second_children[node] = parent, -1
        if node > parent + 1:
            second_children[parent] = node
        if tree[node, INPUT] != LEAF:
            parent = node
        while parent >= 0 and second_children[parent] >= 0:
            parent = parents[parent]
    return parents, second_children


@compiled
def find_open_cuts(
    tree: Genome, parents: Ints, node: int, feature: int, cut_counts: Ints
) -> tuple[int, int]:
    """Return the range of an input's cuts that the tests above `node` leave undecided."""
    low, high = 0, cut_counts[feature]
    while parents[node] >= 0:
        parent = parents[node]
        if tree[parent, INPUT] == feature:
            if node == parent + 1:
                high = min(high, int(tree[parent, CUT]))
            else:
                low = max(low, int(tree[parent, CUT]) + 1)
        node = parent
    return low, high


@compiled
def is_consistent(tree: Genome, cut_counts: Ints) -> bool:
    """Return whether every branch can be reached (§2.2).

    The paper's check for sorted constants would reject `x < 2` under `x < 5`, which is reachable.
    """
    parents, _ = find_links(tree)
    for node in range(len(tree)):
        if tree[node, INPUT] != LEAF:
            low, high = find_open_cuts(tree, parents, node, int(tree[node, INPUT]), cut_counts)
            if not low <= tree[node, CUT] < high:
                return False
    return True


@compiled
def find_leaves(tree: Genome, codes: Codes) -> NDArray[np.uint16]:
    """Return the node index of each note's leaf.

    Each test runs over a block of notes without branching, so that it is vectorised.
    """
    _, second_children = find_links(tree)
    reached = np.zeros(codes.shape[1], np.uint16)
    for start in range(0, len(reached), _BLOCK_SIZE):
        block = reached[start : start + _BLOCK_SIZE]
        for node in range(len(tree)):
            if tree[node, INPUT] == LEAF:
                continue
            values = codes[int(tree[node, INPUT])][start : start + _BLOCK_SIZE]
            current, cut = np.uint16(node), np.uint16(tree[node, CUT])
            first, second = np.uint16(node + 1), np.uint16(second_children[node])
            for note in range(len(block)):
                child = first if values[note] <= cut else second
                block[note] = child if block[note] == current else block[note]
    return reached


@dataclass(frozen=True)
class FeatureBinner:
    """The thresholds that tests may use: values that were observed, above each input's lowest.

    A value's code is the number of cuts at or below it, so `x < cuts[n]` is `code <= n`.
    An unknown value has a code of its own, above all the others.
    """

    cuts: list[Floats]

    @classmethod
    def from_inputs(cls, inputs: Floats, max_cuts: int = MAX_CUTS) -> Self:
        """Return a binner with at most about `max_cuts` cuts for each column of `inputs`."""
        cuts = []
        for column in inputs.T:
            values, counts = np.unique(column[np.isfinite(column)], return_counts=True)
            selected = np.arange(len(values))
            if len(values) > max_cuts:
                # Cut on both sides of each quantile, so that a common value can stand alone.
                positions = np.linspace(0, counts.sum(), max_cuts // 2 + 2)[1:-1]
                quantiles = np.searchsorted(counts.cumsum(), positions)
                selected = np.union1d(
                    quantiles, quantiles[counts[quantiles] > positions[0] / 4] + 1
                )
            cuts.append(values[selected[(selected > 0) & (selected < len(values))]])
        return cls(cuts)

    @property
    def cut_counts(self) -> Ints:
        return np.array([len(cuts) for cuts in self.cuts])

    def encode(self, inputs: Floats) -> Codes:
        """Return the codes of `inputs`, transposed to one row for each input."""
        codes = np.empty(inputs.shape[::-1], np.uint16)
        for feature, cuts in enumerate(self.cuts):
            codes[feature] = np.searchsorted(cuts, inputs[:, feature], side="right")
            codes[feature, np.isnan(inputs[:, feature])] = len(cuts) + 1
        return codes

    def decode_tree(self, genome: Genome) -> RegressionTree:
        """Return `genome` as a tree with thresholds in place of cut indices."""
        feature, counts = genome[:, INPUT].astype(np.int64), self.cut_counts
        is_test, thresholds = feature != LEAF, np.zeros(len(genome))
        cut_indices = (counts.cumsum() - counts)[feature] + genome[:, CUT].astype(np.int64)
        thresholds[is_test] = np.concatenate(self.cuts)[cut_indices[is_test]]
        values = genome[:, VALUES:].round(_STORED_DECIMALS)
        return RegressionTree(feature, thresholds, values, genome[:, NOTES].astype(np.int64))


def deduplicate_columns(codes: Codes) -> tuple[Codes, Ints]:
    """Return the distinct columns, and which of them each note has."""
    firsts, inverse = find_unique_rows(codes.T)
    return np.ascontiguousarray(codes[:, firsts]), inverse
