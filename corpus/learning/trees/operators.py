"""Random trees, crossover and the three mutations (§2.3). All keep a tree typed and consistent.

An operator tries a few random nodes, and returns its parent if each gives an unreachable branch or
too many leaves.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from corpus.learning.trees.genome import (
    CUT,
    INPUT,
    LEAF,
    ROOT,
    TARGET_COUNT,
    VALUES,
    WIDTH,
    Genome,
    draw_index,
    find_links,
    find_open_cuts,
    find_subtree_end,
    graft_subtree,
    is_consistent,
)
from corpus.music.columns import Floats, Ints
from corpus.runtime.jit import compiled

_MAX_ATTEMPTS = 8
_MAX_NEW_TESTS = 3
# How often an operator works on a RegValue. Otherwise it takes a Bool or a FeatValue.
_SUBTREE_PROBABILITY = 0.7


class Primitives(NamedTuple):
    """The terminals from which trees are built, and their size limit."""

    cut_counts: Ints  # How many values an EFV can take, for each input.
    leaf_values: Floats  # ERVs, drawn ahead.
    max_leaves: int


@compiled
def draw_leaf(primitives: Primitives, rng: Generator) -> Genome:
    """Return a tree of one leaf with random values."""
    leaf = np.zeros((1, WIDTH))
    leaf[0, INPUT] = LEAF
    drawn = draw_index(rng, len(primitives.leaf_values))
    for target in range(TARGET_COUNT):
        leaf[0, VALUES + target] = primitives.leaf_values[drawn, target]
    return leaf


@compiled
def grow_random_subtree(
    tree: Genome, node: int, test_count: int, primitives: Primitives, rng: Generator
) -> Genome:
    """Return `tree` with a new subtree of at most `test_count` tests at `node`."""
    child = graft_subtree(tree, node, draw_leaf(primitives, rng), ROOT)
    for _ in range(test_count):
        leaf_node = node + draw_index(rng, find_subtree_end(child, node) - node)
        while child[leaf_node, INPUT] != LEAF:
            leaf_node += 1
        feature = draw_index(rng, len(primitives.cut_counts))
        low, high = find_open_cuts(
            child, find_links(child)[0], leaf_node, feature, primitives.cut_counts
        )
        if low < high and len(child) < 2 * primitives.max_leaves - 1:
            stump = np.zeros((3, WIDTH))
            stump[0, INPUT], stump[0, CUT] = feature, low + draw_index(rng, high - low)
            for branch in range(1, 3):
                leaf = draw_leaf(primitives, rng)
                for column in range(WIDTH):
                    stump[branch, column] = leaf[0, column]
            child = graft_subtree(child, leaf_node, stump, ROOT)
    return child


def grow_random_tree(test_count: int, primitives: Primitives, rng: Generator) -> Genome:
    """Return a random tree of at most `test_count` tests."""
    return grow_random_subtree(draw_leaf(primitives, rng), ROOT, test_count, primitives, rng)


@compiled
def apply_crossover(tree: Genome, donor: Genome, primitives: Primitives, rng: Generator) -> Genome:
    """Return `tree` with a subtree, a test or a test's constant from `donor`."""
    for _ in range(_MAX_ATTEMPTS):
        if rng.random() < _SUBTREE_PROBABILITY or len(tree) == 1 or len(donor) == 1:
            child = graft_subtree(
                tree, draw_index(rng, len(tree)), donor, draw_index(rng, len(donor))
            )
        else:
            # Between two tests of one input, this exchanges the constant alone.
            child, node, donor_node = (
                tree.copy(),
                draw_test_node(tree, rng),
                draw_test_node(donor, rng),
            )
            child[node, INPUT], child[node, CUT] = donor[donor_node, INPUT], donor[donor_node, CUT]
        if len(child) < 2 * primitives.max_leaves and is_consistent(child, primitives.cut_counts):
            return child
    return tree


@compiled
def apply_standard_mutation(tree: Genome, primitives: Primitives, rng: Generator) -> Genome:
    """Return `tree` with a subtree, a test or a test's constant replaced at random."""
    if rng.random() < _SUBTREE_PROBABILITY or len(tree) == 1:
        test_count = int(rng.random() * (_MAX_NEW_TESTS + 1))
        return grow_random_subtree(tree, draw_index(rng, len(tree)), test_count, primitives, rng)
    for _ in range(_MAX_ATTEMPTS):
        child, node = tree.copy(), draw_test_node(tree, rng)
        if rng.random() < 0.5:
            child[node, INPUT] = draw_index(rng, len(primitives.cut_counts))
        child[node, CUT] = draw_index(rng, primitives.cut_counts[int(child[node, INPUT])])
        if is_consistent(child, primitives.cut_counts):
            return child
    return tree


@compiled
def apply_shrink_mutation(tree: Genome, rng: Generator) -> Genome:
    """Return `tree` with a test replaced by one of its branches, which keeps it consistent."""
    if len(tree) == 1:
        return tree
    node = draw_test_node(tree, rng)
    return graft_subtree(
        tree, node, tree, node + 1 if rng.random() < 0.5 else find_subtree_end(tree, node + 1)
    )


@compiled
def apply_swap_mutation(tree: Genome, primitives: Primitives, rng: Generator) -> Genome:
    """Return `tree` with two disjoint subtrees exchanged."""
    for _ in range(_MAX_ATTEMPTS):
        first = draw_index(rng, len(tree))
        after = find_subtree_end(tree, first)
        if after < len(tree):
            second = after + draw_index(rng, len(tree) - after)
            child = graft_subtree(graft_subtree(tree, second, tree, first), first, tree, second)
            if is_consistent(child, primitives.cut_counts):
                return child
    return tree


@compiled
def draw_test_node(tree: Genome, rng: Generator) -> int:
    """Return the row of one of the tree's tests. It must have one."""
    while True:
        node = draw_index(rng, len(tree))
        if tree[node, INPUT] != LEAF:
            return node
