"""Seeded properties of the operators and the evaluators, against plain recursive versions."""

import numpy as np
import pytest

from corpus.learning.trees import operators
from corpus.learning.trees.fitted import Island
from corpus.learning.trees.genome import LEAF, VALUES, FeatureBinner, find_leaves, is_consistent
from corpus.learning.trees.greedy import TrainingSample
from corpus.learning.trees.paper import (
    Fragments,
    LeafPriors,
    compute_fitness,
    compute_global_relative_error,
    measure_tree,
)
from corpus.learning.trees.settings import LeafPrior
from corpus.learning.trees.tree import RegressionTree

MAX_LEAVES = 20


def parse_genome(genome, binner):
    """Return the genome as IF(LT(input, EFV), ., .) and ERV tuples, or fail if it is ill-typed."""
    rows = iter(genome)

    def parse_node():
        feature, cut, _, *values = next(rows)
        if feature == LEAF:
            assert len(values) == 3 and np.isfinite(values).all()
            return ("ERV", values)
        assert feature in range(len(binner.cuts)) and cut in range(len(binner.cuts[int(feature)]))
        test = ("LT", int(feature), binner.cuts[int(feature)][int(cut)])
        return ("IF", test, parse_node(), parse_node())

    tree = parse_node()
    assert next(rows, None) is None
    return tree


def are_all_reachable(tree, possible):
    """`possible` holds the observed values of each input that can come this far."""
    if tree[0] == "ERV":
        return True
    (_, feature, threshold), below, above = tree[1:]
    values = possible[feature]
    return all(
        len(side) and are_all_reachable(branch, possible | {feature: side})
        for branch, side in (
            (below, values[values < threshold]),
            (above, values[values >= threshold]),
        )
    )


def find_leaf(tree, note):
    if tree[0] == "ERV":
        return tree
    (_, feature, threshold), below, above = tree[1:]
    return find_leaf(below if note[feature] < threshold else above, note)


@pytest.fixture(params=[0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def search_space(request, planted):
    examples, _ = planted(request.param, count=5000)
    binner, rng = FeatureBinner.from_inputs(examples.inputs), np.random.default_rng(request.param)
    values = LeafPriors.from_targets(examples.targets).draw(LeafPrior.GAUSSIAN, 5000, rng)
    primitives = operators.Primitives(binner.cut_counts, values, MAX_LEAVES)
    observed = {n: np.unique(x[np.isfinite(x)]) for n, x in enumerate(examples.inputs.T)}
    return examples, binner, primitives, observed, rng


def test_no_operator_yields_an_ill_typed_tree_or_an_unreachable_branch(search_space):
    _, binner, primitives, observed, rng = search_space
    trees = [operators.grow_random_tree(tests, primitives, rng) for tests in range(30)]
    steps = {
        "crossover": lambda a, b: operators.apply_crossover(a, b, primitives, rng),
        "standard": lambda a, b: operators.apply_standard_mutation(a, primitives, rng),
        "shrink": lambda a, b: operators.apply_shrink_mutation(a, rng),
        "swap": lambda a, b: operators.apply_swap_mutation(a, primitives, rng),
    }
    changes = dict.fromkeys(steps, 0)
    assert all(are_all_reachable(parse_genome(tree, binner), observed) for tree in trees)

    for _ in range(500):
        for name, step in steps.items():
            first, second = rng.integers(len(trees), size=2)
            before = trees[first].copy()
            child = step(trees[first], trees[second])

            assert are_all_reachable(parse_genome(child, binner), observed), name
            assert len(child) < 2 * MAX_LEAVES
            assert np.array_equal(trees[first], before)
            changes[name] += not np.array_equal(child, before)
            trees[first] = (
                child if len(child) > 5 else operators.grow_random_tree(15, primitives, rng)
            )

    assert min(changes.values()) > 300


@pytest.mark.slow
def test_fitted_trees_are_typed_and_every_leaf_has_its_notes_and_their_mean(search_space):
    examples, binner, _, observed, rng = search_space
    codes = binner.encode(examples.inputs)
    targets = np.sin(np.nan_to_num(examples.inputs[:, [0, 2, 4]]) + examples.inputs[:, [1]])
    sums = np.column_stack([np.ones(len(targets)), targets])
    island = Island(TrainingSample(codes, sums, binner.cut_counts, 10.0, 0.6), 8, MAX_LEAVES, rng)

    for _ in range(25):
        best = island.trees[0].fitness
        island.advance()

        assert island.trees[0].fitness >= best
        for genome in (tree.genome for tree in island.trees):
            assert are_all_reachable(parse_genome(genome, binner), observed)
            tree, reached = binner.decode_tree(genome), find_leaves(genome, codes)
            leaves, counts = np.unique(reached, return_counts=True)
            assert len(leaves) == tree.leaf_count <= MAX_LEAVES
            assert counts.min() >= 10 and np.array_equal(counts, tree.note_counts[leaves])
            means = np.bincount(reached, targets[:, 0])[leaves] / counts
            assert means == pytest.approx(genome[leaves, VALUES])


@pytest.mark.parametrize(
    ("outer", "inner", "is_first_branch", "expected"),
    [(5, 2, True, True), (2, 5, True, False), (2, 5, False, True), (5, 2, False, False)]
    + [(3, 3, side, False) for side in (True, False)],
)
def test_consistency_is_reachability(outer, inner, is_first_branch, expected):
    leaf = [LEAF, 0, 0, 0, 0, 0]
    branch = [[0, inner, 0, 0, 0, 0], leaf, leaf]
    rows = [*branch, leaf] if is_first_branch else [leaf, *branch]

    genome = np.array([[0, outer, 0, 0, 0, 0], *rows], dtype=float)

    assert is_consistent(genome, np.array([9])) == expected


def test_the_fast_evaluators_equal_a_recursive_one(search_space):
    examples, binner, primitives, _, rng = search_space
    fragments = Fragments.from_examples(examples, binner, 0.05)
    for tests in (0, 1, 7, 19):
        genome = operators.grow_random_tree(tests, primitives, rng)
        plain = parse_genome(genome, binner)
        leaves = [find_leaf(plain, note) for note in examples.inputs]
        expected = np.array([leaf[1] for leaf in leaves])
        errors, balances = [], []
        for fragment in np.unique(examples.fragments):
            rows = np.flatnonzero(examples.fragments == fragment)
            played = examples.targets[rows]
            errors.append(np.mean(abs(played - expected[rows]) / np.maximum(abs(played), 0.05)))
            vectors = {examples.inputs[note].tobytes() for note in rows}
            balances.append(len({id(leaves[note]) for note in rows}) / len(vectors))

        reached = find_leaves(genome, binner.encode(examples.inputs))
        stored = RegressionTree.from_json(binner.decode_tree(genome).to_json())

        assert np.array_equal(genome[reached, VALUES:], expected)
        assert np.allclose(stored.predict(examples.inputs), expected, rtol=0, atol=1e-5)
        assert measure_tree(genome, fragments) == pytest.approx(
            (np.mean(errors), np.mean(balances))
        )
        assert compute_global_relative_error(examples, expected, 0.05) == pytest.approx(
            np.mean(errors)
        )


def test_the_two_fitnesses_follow_the_papers_equations():
    error, balance = np.array([0.25]), np.array([0.2])

    assert compute_fitness(error, balance, 1) == pytest.approx(0.8)
    assert compute_fitness(error, balance, 2) == pytest.approx(0.4)


@pytest.mark.parametrize("prior", LeafPrior)
def test_leaves_are_drawn_from_the_fitted_distribution(prior):
    rng = np.random.default_rng(0)
    skewed = rng.gamma(4, size=50_000)
    fitted = LeafPriors.from_targets(np.column_stack([skewed - 9, -skewed, np.ones_like(skewed)]))

    drawn = LeafPriors.from_targets(fitted.draw(prior, 50_000, rng))

    assert drawn.mean == pytest.approx([-5, -4, 1], abs=0.05)
    assert drawn.deviation == pytest.approx([2, 2, 0], abs=0.05)
    assert drawn.skew == pytest.approx([1, -1, 0] if prior == "gamma" else [0, 0, 0], abs=0.1)
