"""Evolved trees on the Weimar solos: accuracy beside scikit-learn, speed beside DEAP, and cost.

Usage: python -m benchmarks.trees WEIMAR_DIRECTORY [accuracy] [speed] [cost]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from corpus.learning.base import Fold
from corpus.learning.trees import operators, paper
from corpus.learning.trees.dataset import (
    PAPER_INPUTS,
    RICH_INPUTS,
    read_tree_dataset,
    split_targets,
)
from corpus.learning.trees.genome import ROOT, FeatureBinner, find_subtree_end
from corpus.learning.trees.learner import TreeLearner
from corpus.learning.trees.paper import LeafPriors, compute_error_weights
from corpus.learning.trees.settings import LeafPrior, TreeSettings
from corpus.ml.metrics import average_metric, evaluate_targets
from corpus.runtime.progress import ignore_progress
from corpus.store import Store
from corpus.store.tables.sets import find_set
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import SetReader

FOLDS = 5
POPULATION, LEAVES, GENERATIONS = 200, 32, 5


def load_notes(store, inputs):
    with store.read() as session:
        solos = find_set(session, "weimar")
    return read_tree_dataset(SetReader(store, solos), inputs)


def cross_validate(notes, settings, test_masks):
    learner = TreeLearner(settings)
    models = list(learner.fit_folds(notes, [~mask for mask in test_masks], ignore_progress))
    return learner.score(notes, models[0], list(map(Fold, models, test_masks, strict=True)))


def report_accuracy(store):
    """Each group of rows has the same inputs and folds, and models of the same size."""
    print(f"R² on held-out tunes in {FOLDS} folds. The score is the transcribers' metrical grid.")
    notes = load_notes(store, RICH_INPUTS)
    test_masks = TreeLearner().create_test_masks(notes, FOLDS)
    print_scores("default", cross_validate(notes, TreeSettings.from_options(), test_masks))
    print_scores(
        "--generations 0",
        cross_validate(notes, TreeSettings.from_options(generations=0), test_masks),
    )
    print_scores("scikit-learn's booster", cross_validate_booster(notes, test_masks))

    notes = load_notes(store, PAPER_INPUTS)
    test_masks = TreeLearner().create_test_masks(notes, FOLDS)
    for name, options in (
        ("one tree, six inputs", {"trees": 1}),
        ("the same, --generations 0", {"trees": 1, "generations": 0}),
        ("paper, fitness 1", {"method": "paper"}),
    ):
        settings = TreeSettings.from_options(inputs="six", max_leaves=LEAVES, **options)
        rows = cross_validate(notes, settings, test_masks)
        print_scores(name, rows)
    print_scores("scikit-learn's CART", rows, "cart_r2")
    print_scores("constant", rows, "constant_r2")


def cross_validate_booster(notes, test_masks):
    """Score one booster a target, each with the default model's number of trees and leaves."""
    examples, defaults = notes.examples, TreeSettings.from_options()
    booster = HistGradientBoostingRegressor(
        max_iter=defaults.trees, max_leaf_nodes=defaults.max_leaves, random_state=0
    )
    predicted = np.empty_like(examples.targets)
    for is_test in test_masks:
        training = examples.take(~is_test)
        for index, values in enumerate(training.targets.T):
            booster.fit(training.inputs, values)
            predicted[is_test, index] = booster.predict(examples.inputs[is_test])
    return evaluate_targets(notes.played, split_targets(predicted))


def print_scores(name, rows, column="r2"):
    scores = " ".join(format(row[column], ".3f") for row in rows)
    print(f"{name:28}{scores}  mean {average_metric(rows, column):.4f}", flush=True)


def report_speed(store):
    """Both start from the same trees, with the same rates, size limit and fitness, on one core."""
    examples = load_notes(store, PAPER_INPUTS).examples
    for subset in (examples.take(examples.fragments < 4), examples):
        settings = TreeSettings.from_options(
            method="paper", population=POPULATION, max_leaves=LEAVES
        )
        coding, rng = FeatureBinner.from_inputs(subset.inputs), np.random.default_rng(0)
        values = LeafPriors.from_targets(subset.targets).draw(LeafPrior.GAUSSIAN, 1000, rng)
        primitives = operators.Primitives(coding.cut_counts, values, LEAVES)
        genomes = [
            operators.grow_random_tree(LEAVES - 1, primitives, rng) for _ in range(POPULATION)
        ]
        ours, baseline = (
            paper.PaperEvolution(subset, settings),
            DeapEvolution(subset, coding, settings),
        )
        ours.advance()  # Loads the compiled code.
        ours.start_from(genomes)
        baseline.start_from([coding.decode_tree(genome) for genome in genomes])
        error = ours.curve[0]["training_gre"]
        assert abs(min(tree.fitness.values[0] for tree in baseline.trees) - error) < 1e-4
        first_trees, seconds, sizes = baseline.trees, np.zeros(2), np.zeros(2)
        for _ in range(GENERATIONS):  # Each from the first trees, so that sizes can't drift apart.
            ours.start_from(genomes)
            baseline.trees = first_trees
            seconds += [measure_cpu_sec(ours.advance), measure_cpu_sec(baseline.advance)]
            sizes[0] += np.mean([(find_subtree_end(tree, ROOT) + 1) / 2 for tree in ours.trees])
            sizes[1] += np.mean([count_leaves(tree) for tree in baseline.trees])
        rates, sizes = GENERATIONS / seconds, sizes / GENERATIONS
        print(
            f"{len(subset):,} notes: {rates[0]:.1f} generations a CPU second against DEAP's "
            f"{rates[1]:.2f}, ratio {rates[0] / rates[1]:.0f}. "
            f"Mean leaves: {sizes[0]:.0f} and {sizes[1]:.0f}",
            flush=True,
        )


def measure_cpu_sec(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def count_leaves(tree):
    return (len(tree) + 4) // 5  # IF, LT, an input and an EFV come with each leaf but one.


class DeapEvolution:
    """The paper's primitives, vectorised over the notes. It is spared the consistency check."""

    def __init__(self, examples, coding, settings):
        from deap import base, creator, gp

        self.columns = np.ascontiguousarray(examples.inputs.T)
        self.targets = np.ascontiguousarray(examples.targets.T)
        self.weights = np.ascontiguousarray(compute_error_weights(examples, settings.error_floor).T)
        self.cuts, self.priors = coding.cuts, LeafPriors.from_targets(examples.targets)
        # The types InputValue, FeatValue, Bool and RegValue.
        self.pset = gp.PrimitiveSetTyped("tree", [np.ndarray] * len(PAPER_INPUTS), tuple)
        self.pset.addPrimitive(np.where, [bool, tuple, tuple], tuple, "IF")
        self.pset.addPrimitive(np.less, [np.ndarray, float], bool, "LT")
        if not hasattr(creator, "Tree"):
            creator.create("Error", base.Fitness, weights=(-1.0,))
            creator.create("Tree", gp.PrimitiveTree, fitness=creator.Error)
        self.gp, self.new_tree, self.toolbox = gp, creator.Tree, base.Toolbox()
        limit = gp.staticLimit(count_leaves, LEAVES)
        self.toolbox.register("mate", limit(gp.cxOnePoint))
        self.toolbox.register(
            "mutate", limit(gp.mutUniform), expr=self.generate_subtree, pset=self.pset
        )
        random.seed(0)

    def build_split(self, tested, threshold):
        named = self.pset.mapping
        return [
            named["LT"],
            named[f"ARG{tested}"],
            self.gp.Terminal(float(threshold), False, float),
        ]

    def build_leaf(self, values):
        return [self.gp.Terminal(tuple((float(value),) for value in values), False, tuple)]

    def generate_subtree(self, pset, type_):
        tested = random.randrange(len(PAPER_INPUTS))
        test = self.build_split(tested, random.choice(self.cuts[tested]))
        if type_ is not tuple:
            return {bool: test, np.ndarray: test[1:2], float: test[2:]}[type_]
        if random.random() < 0.4:
            return [
                pset.mapping["IF"],
                *test,
                *self.generate_subtree(pset, tuple),
                *self.generate_subtree(pset, tuple),
            ]
        return self.build_leaf(
            map(random.gauss, self.priors.mean, self.priors.deviation, strict=False)
        )

    def start_from(self, trees):
        self.trees = []
        for tree in trees:
            nodes = []
            for tested, threshold, values in zip(
                tree.split_features, tree.thresholds, tree.values, strict=True
            ):
                if tested < 0:
                    nodes += self.build_leaf(values)
                else:
                    nodes += [self.pset.mapping["IF"], *self.build_split(tested, threshold)]
            self.trees.append(self.new_tree(nodes))
        self.evaluate()

    def advance(self):
        from deap import algorithms, tools

        parents = tools.selTournament(self.trees, POPULATION - 1, paper.TOURNAMENT_SIZE)
        children = algorithms.varAnd(
            parents, self.toolbox, paper.CROSSOVER_RATE, paper.STANDARD_RATE
        )
        self.trees = [*tools.selBest(self.trees, 1), *children]
        self.evaluate()

    def evaluate(self):
        for tree in self.trees:
            if not tree.fitness.valid:
                predicted = self.gp.compile(tree, self.pset)(*self.columns)
                tree.fitness.values = (np.vdot(self.weights, np.abs(self.targets - predicted)),)


def report_cost(store):
    command = [sys.executable, "-m", "corpus", "--db", store.path, "learn", "trees"]
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first run, which compiles", "later run"):
            start = time.perf_counter()
            process = subprocess.Popen(
                [*command, "--on", "weimar", "--name", "default"],
                env=os.environ | {"NUMBA_CACHE_DIR": cache},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0
            print(
                f"Default settings, {label}: {time.perf_counter() - start:.0f} s, "
                f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 1024:.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    parts = {"cost": report_cost, "speed": report_speed, "accuracy": report_accuracy}
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory, "corpus.duckdb"))
        ingest(store, [Path(sys.argv[1])], dataset="weimar")
        for part in sys.argv[2:] or parts:
            parts[part](store)
