"""Genetic programming as in Hazan and Ramirez (2006), §2-3, with its priors and fitness.

The paper gives no rates or sizes. Ours are customary for tree-based genetic programming.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.stats import pearson3

from corpus.learning.trees import operators
from corpus.learning.trees.genome import (
    NOTES,
    ROOT,
    VALUES,
    WIDTH,
    Codes,
    FeatureBinner,
    Genome,
    copy_nodes,
    deduplicate_columns,
    draw_index,
    find_leaves,
    find_subtree_end,
)
from corpus.learning.trees.operators import Primitives
from corpus.learning.trees.settings import LeafPrior, TreeSettings
from corpus.learning.trees.tree import Population, RankedTree, RegressionTree, TreeExamples
from corpus.ml.metrics import Row
from corpus.music.columns import Floats, Ints
from corpus.runtime.jit import compiled

_MIN_SKEW = 1e-3  # A Gamma of so little skew is a Gaussian.

TOURNAMENT_SIZE = 3
CROSSOVER_RATE, STANDARD_RATE, SHRINK_RATE, SWAP_RATE = 0.8, 0.3, 0.05, 0.05
_MAX_INITIAL_TESTS = 15


@dataclass(frozen=True)
class LeafPriors:
    """The distributions of new leaf values (§2.3). The Gamma matches all three moments."""

    mean: Floats
    deviation: Floats
    skew: Floats

    @classmethod
    def from_targets(cls, targets: Floats) -> Self:
        """Return the mean, standard deviation and skew of each column of `targets`."""
        mean, deviation = targets.mean(axis=0), targets.std(axis=0)
        standard = (targets - mean) / np.where(deviation > 0, deviation, 1)
        skew = (standard**3).mean(axis=0)
        return cls(mean, deviation, np.where(np.abs(skew) < _MIN_SKEW, _MIN_SKEW, skew))

    def draw(self, prior: LeafPrior, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` rows of random leaf values."""
        size = (count, len(self.mean))
        if prior == LeafPrior.GAUSSIAN:
            return self.mean + self.deviation * rng.standard_normal(size)
        shape = 4 / self.skew**2
        return self.mean + self.deviation * (rng.gamma(shape, size=size) - shape) * self.skew / 2

    def get_distribution(self, prior: LeafPrior, target: int) -> Any:
        """Return what `draw` draws from, as one of SciPy's distributions."""
        skew = self.skew[target] if prior == LeafPrior.GAMMA else 0
        return pearson3(skew, self.mean[target], self.deviation[target])


class Fragments(NamedTuple):
    """Notes in the form that `measure_tree` reads. A fragment is one performance."""

    codes: Codes  # The distinct input vectors.
    inverse: NDArray[np.uint32]  # For each note, its column in `codes`.
    targets: Floats
    weights: Floats
    bounds: Ints  # Where each fragment starts, and the last one ends.
    distinct_inputs: Ints  # In each fragment.

    @classmethod
    def from_examples(
        cls, examples: TreeExamples, binner: FeatureBinner, error_floor: float
    ) -> Self:
        """Return `examples` encoded by `binner`, with their error weights."""
        codes, inverse = deduplicate_columns(binner.encode(examples.inputs))
        bounds = np.r_[0, np.flatnonzero(np.diff(examples.fragments)) + 1, len(examples)]
        weights = compute_error_weights(examples, error_floor)
        counts = np.array([len(np.unique(part)) for part in np.split(inverse, bounds[1:-1])])
        targets, weights = np.ascontiguousarray(examples.targets), np.ascontiguousarray(weights)
        return cls(codes, inverse.astype(np.uint32), targets, weights, bounds, counts)


def compute_error_weights(examples: TreeExamples, error_floor: float) -> Floats:
    """Return the weight of each absolute error in the Global Relative Error (§3.2).

    An error is relative to the target's magnitude, or to `error_floor` if that is larger. The paper
    has no floor, but a target near zero would then outweigh all the others.
    """
    sizes, is_learned = np.bincount(examples.fragments), np.isfinite(examples.target_deviations)
    note_weights = 1 / (
        sizes[examples.fragments] * np.count_nonzero(sizes) * max(is_learned.sum(), 1)
    )
    return np.asarray(
        note_weights[:, None] * is_learned / np.abs(examples.targets).clip(error_floor)
    )


def compute_global_relative_error(
    examples: TreeExamples, predicted: Floats, error_floor: float
) -> float:
    """Return the Global Relative Error of `predicted`."""
    weights = compute_error_weights(examples, error_floor)
    return float((weights * abs(examples.targets - predicted)).sum())


@compiled
def measure_tree(tree: Genome, fragments: Fragments) -> tuple[float, float]:
    """Return the Global Relative Error, and the balance (eq. 1) averaged over the fragments."""
    codes, inverse, targets, weights, bounds, distinct_inputs = fragments
    leaves, is_reached = find_leaves(tree, codes), np.zeros(len(tree), np.uint8)
    first = second = third = balance = 0.0
    for fragment in range(len(distinct_inputs)):
        for note in range(np.uint64(bounds[fragment]), np.uint64(bounds[fragment + 1])):
            leaf = leaves[inverse[note]]
            first += weights[note, 0] * abs(targets[note, 0] - tree[leaf, VALUES])
            second += weights[note, 1] * abs(targets[note, 1] - tree[leaf, VALUES + 1])
            third += weights[note, 2] * abs(targets[note, 2] - tree[leaf, VALUES + 2])
            is_reached[leaf] = 1
        reached = 0
        for node in range(len(tree)):
            reached, is_reached[node] = reached + is_reached[node], 0
        balance += reached / distinct_inputs[fragment]
    return first + second + third, balance / len(distinct_inputs)


def compute_fitness(errors: Floats, balances: Floats, number: int) -> Floats:
    """Return fitness 1, which is eq. 2, or fitness 2, its geometric mean with the balance."""
    return 1 / (1 + errors) if number == 1 else np.sqrt(balances / (1 + errors))


class PaperEvolution:
    """One population. `test` notes only add a metric to the curve: selection never sees them."""

    def __init__(
        self, examples: TreeExamples, settings: TreeSettings, test: TreeExamples | None = None
    ) -> None:
        self._names, self._settings = examples.input_names, settings
        self.step_count = settings.generations
        self._rng = np.random.default_rng(settings.seed)
        self._binner, self._priors = (
            FeatureBinner.from_inputs(examples.inputs),
            LeafPriors.from_targets(examples.targets),
        )
        self._training = Fragments.from_examples(examples, self._binner, settings.error_floor)
        self._test = test and Fragments.from_examples(test, self._binner, settings.error_floor)
        primitives = self._draw_primitives()
        self.start_from(
            [
                operators.grow_random_tree(1 + number % _MAX_INITIAL_TESTS, primitives, self._rng)
                for number in range(settings.population)
            ]
        )

    def start_from(self, trees: list[Genome]) -> None:
        """Replace the population by `trees`, and reset the learning curve."""
        padded = np.zeros((len(trees), 2 * self._settings.max_leaves - 1, WIDTH))
        for slot, tree in zip(padded, trees, strict=True):
            slot[: len(tree)] = tree
        self.curve: list[Row] = []
        self._record_generation(
            padded, np.array([measure_tree(tree, self._training) for tree in trees])
        )

    def advance(self) -> bool:
        """Breed one generation and return True, since this method has no early stopping."""
        primitives, rng = self._draw_primitives(), self._rng
        self._record_generation(
            *_breed_generation(
                self.trees, self._metrics, self._scores, self._training, primitives, rng
            )
        )
        return True

    def build_model(self) -> list[RegressionTree]:
        """Return a list of the fittest tree."""
        return [self._decode_tree(int(self._scores.argmax()))]

    def build_population(self) -> Population:
        """Return the ranked trees, the model and the learning curve."""
        ranked = []
        for rank, index in enumerate(np.argsort(-self._scores, kind="stable")):
            error, balance = self._metrics[index].tolist()
            metrics = {"fitness": float(self._scores[index]), "gre": error, "balance": balance}
            ranked.append(RankedTree(self._decode_tree(index), rank == 0, metrics))
        return Population(self._names, ranked, self.build_model(), self.curve)

    def _decode_tree(self, index: int) -> RegressionTree:
        tree, notes = _strip_padding(self.trees[index]).copy(), self._training
        reached = find_leaves(tree, notes.codes)[notes.inverse]
        tree[:, NOTES] = np.bincount(reached, minlength=len(tree))
        return self._binner.decode_tree(tree)

    def _draw_primitives(self) -> Primitives:
        settings = self._settings
        values = self._priors.draw(settings.leaf_prior, 4 * settings.population, self._rng)
        return Primitives(self._binner.cut_counts, values, settings.max_leaves)

    def _record_generation(self, trees: Floats, metrics: Floats) -> None:
        scores = compute_fitness(metrics[:, 0], metrics[:, 1], self._settings.fitness)
        best = scores.argmax()
        row = {"generation": len(self.curve), "fitness": float(scores[best])}
        row["training_gre"], row["balance"] = metrics[best].tolist()
        if self._test:
            row["test_gre"] = measure_tree(_strip_padding(trees[best]), self._test)[0]
        self.trees, self._metrics, self._scores = trees, metrics, scores
        self.curve.append(row)


@compiled
def _strip_padding(tree: Genome) -> Genome:
    return tree[: find_subtree_end(tree, ROOT)]


@compiled
def _select_parent(scores: Floats, rng: Generator) -> int:
    best = draw_index(rng, len(scores))
    for _ in range(TOURNAMENT_SIZE - 1):
        contender = draw_index(rng, len(scores))
        if scores[contender] > scores[best]:
            best = contender
    return best


@compiled
def _breed_generation(
    trees: Floats,
    metrics: Floats,
    scores: Floats,
    fragments: Fragments,
    primitives: Primitives,
    rng: Generator,
) -> tuple[Floats, Floats]:
    """Return the next generation and each tree's error and balance. Row 0 is the elite."""
    children, child_metrics = np.empty(trees.shape), np.empty(metrics.shape)
    for index in range(len(trees)):
        parent = _select_parent(scores, rng) if index else int(scores.argmax())
        child = original = _strip_padding(trees[parent])
        if index and rng.random() < CROSSOVER_RATE:
            donor = _strip_padding(trees[_select_parent(scores, rng)])
            child = operators.apply_crossover(child, donor, primitives, rng)
        if index and rng.random() < STANDARD_RATE:
            child = operators.apply_standard_mutation(child, primitives, rng)
        if index and rng.random() < SHRINK_RATE:
            child = operators.apply_shrink_mutation(child, rng)
        if index and rng.random() < SWAP_RATE:
            child = operators.apply_swap_mutation(child, primitives, rng)
        error, balance = metrics[parent, 0], metrics[parent, 1]
        if child is not original:
            error, balance = measure_tree(child, fragments)
        child_metrics[index, 0], child_metrics[index, 1] = error, balance
        copy_nodes(child, ROOT, len(child), children[index], ROOT)
    return children, child_metrics
