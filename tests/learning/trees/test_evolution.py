"""Whole evolutions on synthetic notes."""

from dataclasses import replace

import numpy as np
import pytest

from corpus.errors import CorpusError
from corpus.learning.trees.evolution import run_evolution, start_evolution
from corpus.learning.trees.settings import TreeSettings
from corpus.learning.trees.tree import Population

pytestmark = pytest.mark.slow


def evolve_population(examples, **options):
    evolution = start_evolution(examples, TreeSettings.from_options(**options))
    run_evolution(evolution)
    return evolution.build_population()


def is_same_partition(first, second):
    pairs = np.unique(np.column_stack([first, second]), axis=0)
    return len(pairs) == len(np.unique(first))


@pytest.mark.parametrize("seed", range(3))
def test_the_planted_tree_is_recovered(planted, seed):
    (examples, _), (unseen, expected) = planted(seed), planted(seed + 100)

    population = evolve_population(examples, trees=1, population=16, generations=30, seed=seed)

    tree = population.get_ranked_tree(1).tree
    tests = {(n, at) for n, at in zip(tree.split_features, tree.thresholds, strict=True) if n >= 0}
    assert tests == {(0, 3), (1, 5), (2, 2)}
    assert tree.leaf_count == 5
    assert is_same_partition(tree.find_leaves(unseen.inputs), expected[:, 0])
    assert np.abs(population.predict(unseen.inputs) - expected).max() < 0.03


def test_the_papers_method_recovers_it_too(planted):
    (examples, _), (unseen, expected) = planted(0, count=1000), planted(100)

    population = evolve_population(
        examples, method="paper", max_leaves=12, population=500, generations=150
    )

    assert is_same_partition(
        population.get_ranked_tree(1).tree.find_leaves(unseen.inputs), expected[:, 0]
    )
    assert population.curve[-1]["training_gre"] < population.curve[0]["training_gre"] / 2
    assert (np.diff([row["fitness"] for row in population.curve]) >= 0).all()


def test_fitness_2_spreads_the_notes_over_more_leaves(planted):
    examples, _ = planted(0, count=300)

    first, second = (
        evolve_population(examples, method="paper", generations=40, fitness=n) for n in (1, 2)
    )

    assert second.curve[-1]["balance"] > 1.5 * first.curve[-1]["balance"]


@pytest.mark.parametrize("options", [{"trees": 5}, {"method": "paper", "generations": 5}])
def test_a_seed_fixes_the_population_which_survives_json(planted, options):
    examples, _ = planted(0, noise=0.5)

    first, again, other = (evolve_population(examples, seed=seed, **options) for seed in (1, 1, 2))

    assert first.to_json() == again.to_json() != other.to_json()
    fitnesses = [row["fitness"] for row in first.to_rows()]
    assert fitnesses == sorted(fitnesses, reverse=True)
    loaded = Population.from_json(first.to_json())
    for rank in (None, 1, len(fitnesses)):
        assert np.array_equal(
            *(population.predict(examples.inputs, rank) for population in (first, loaded))
        )


def test_evolution_stops_early_where_works_share_nothing(planted):
    examples, _ = planted(0)
    effects = np.random.default_rng(0).standard_normal((10, 20, 3))
    inputs = np.column_stack([examples.inputs, examples.fragments])
    targets = effects[examples.fragments, np.nan_to_num(inputs[:, 4]).astype(int)]

    population = evolve_population(replace(examples, inputs=inputs, targets=targets), trees=60)

    assert len(population.model) < len(population.curve) < 30


@pytest.mark.parametrize("method", ["fitted", "paper"])
def test_a_constant_target_and_useless_inputs_give_finite_predictions(planted, method):
    examples, _ = planted(0, count=200)
    examples.targets[:, 1] = 0.25
    blank = replace(examples, inputs=np.full_like(examples.inputs, np.nan))

    for notes in (examples, blank):
        predicted = evolve_population(notes, method=method, generations=3).predict(notes.inputs)

        assert np.isfinite(predicted).all()
        assert predicted[:, 1] == pytest.approx(0.25)


def test_a_tree_reads_as_rules_and_can_be_cut_short(planted):
    examples, _ = planted(0)
    tree = (
        evolve_population(examples, trees=1, population=16, generations=30).get_ranked_tree(1).tree
    )

    rules, stump = tree.list_leaves("abcdef"), tree.truncate(1)

    assert rules[0]["conditions"] == "c < 2"
    assert tree.to_text("abcdef").startswith("if c < 2:\n  duration ×0.90, onset +0.")
    passes = examples.inputs[:, 2] < 2
    assert stump.note_counts[1:].tolist() == [passes.sum(), (~passes).sum()]
    assert stump.values[2] == pytest.approx(examples.targets[~passes].mean(axis=0), abs=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fitness": 2}, "method='paper'"),
        ({"method": "paper", "trees": 4}, "one best tree"),
        ({"max_leaves": 0}, "from 1 to"),
        ({"method": "paper", "error_floor": float("nan")}, "above 0"),
        ({"population": 5000}, "past the limit"),
    ],
)
def test_unusable_settings_are_refused(options, words):
    with pytest.raises(CorpusError, match=words):
        TreeSettings.from_options(**options)
