"""The default method: gradient boosting in which a memetic algorithm finds each stage's tree.

Each stage evolves an island on the residuals so far. With one island, the model is its best tree. A
validation run makes the same steps on most of the works, and the rest decide when to stop.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from corpus.learning.trees import operators
from corpus.learning.trees.genome import (
    INPUT,
    LEAF,
    NOTES,
    ROOT,
    TARGET_COUNT,
    VALUES,
    Codes,
    FeatureBinner,
    Genome,
    deduplicate_columns,
    find_leaves,
    graft_subtree,
)
from corpus.learning.trees.greedy import (
    TrainingSample,
    fit_tree,
    optimize_split,
    prune_tree,
    shrink_values,
)
from corpus.learning.trees.settings import TreeSettings
from corpus.learning.trees.tree import Population, RankedTree, RegressionTree, TreeExamples
from corpus.ml.cross_validation import assign_folds
from corpus.ml.metrics import Row
from corpus.music.columns import Bools, Floats

LEAF_PENALTY = 10.0  # The reduction in squared error that a leaf needs, in variances of one target.

CUTS_PER_INPUT = 96
INPUTS_PER_SEARCH = 8
VALIDATION_FOLDS = 5  # The validation run holds out one of them.
MAX_VALIDATED_NOTES_PER_LEAF = 1000  # With more, overfitting is negligible.
MAX_RESIDUAL = 3.5  # Residuals are clipped to this many standard deviations.
TOTAL_LEARNING_RATE = 15.0  # The sum over all stages, each of which gets at most 1.
EARLY_STOPPING_TOLERANCE = 0.03  # Relative to the best validation score.
EARLY_STOPPING_PATIENCE = 0.2  # As a fraction of all steps.


@dataclass(frozen=True)
class ScoredGenome:
    genome: Genome
    fitness: float  # The reduction in squared error, minus the leaf penalties.
    leaf_penalty: float  # The least gain at which a new leaf may survive pruning.


class Island:
    """A population that starts from greedy trees. Every child is refitted, regrown and pruned."""

    def __init__(
        self,
        sample: TrainingSample,
        size: int,
        max_leaves: int,
        rng: np.random.Generator,
        penalty: float = 0,
    ) -> None:
        """`penalty` keeps the first tree from growing leaves that would only be pruned."""
        self._sample, self._max_leaves, self._rng = sample, max_leaves, rng
        # Leaves get their values from the data, and pruning restores the size.
        no_values = np.zeros((1, TARGET_COUNT))
        self._primitives = operators.Primitives(sample.cut_counts, no_values, 2 * max_leaves)
        self._leaf = operators.draw_leaf(self._primitives, rng)
        first = self._fit_and_score(self._leaf, max(penalty, LEAF_PENALTY))
        others = [self._fit_and_score(self._leaf, first.leaf_penalty) for _ in range(size - 1)]
        self.trees = _select_survivors([first, *others], size)

    def advance(self) -> None:
        """Breed one generation, and keep the fittest of parents and children."""
        children = [self._breed_child() for _ in self.trees]
        self.trees = _select_survivors([*self.trees, *children], len(children))

    def _select_parent(self) -> ScoredGenome:
        return self.trees[int(self._rng.integers(len(self.trees), size=2).min())]

    def _breed_child(self) -> ScoredGenome:
        rng, primitives, parent = self._rng, self._primitives, self._select_parent()
        tree, draw = parent.genome, rng.random()
        if len(tree) == 1 or draw < 0.1:
            tree = operators.apply_standard_mutation(tree, primitives, rng)
        elif draw < 0.15:
            tree = operators.apply_swap_mutation(tree, primitives, rng)
        elif draw < 0.25:
            tree = operators.apply_shrink_mutation(tree, rng)
        elif draw < 0.35:
            tree = operators.apply_crossover(tree, self._select_parent().genome, primitives, rng)
        elif draw < 0.55:  # A whole tree, of which fitting keeps the part that applies here.
            tree = graft_subtree(
                tree, self._sample_test_node(tree), self._select_parent().genome, ROOT
            )
        elif draw < 0.8:
            tree = graft_subtree(tree, self._sample_test_node(tree), self._leaf, ROOT)
        else:
            tree = optimize_split(tree, self._sample_test_node(tree), self._sample)
        return self._fit_and_score(tree, parent.leaf_penalty)

    def _sample_test_node(self, tree: Genome) -> int:
        """Return a random test node, weighted by the square root of its note count."""
        weights = np.cumsum(np.sqrt(tree[:, NOTES]) * (tree[:, INPUT] != LEAF))
        return int(np.searchsorted(weights, self._rng.random() * weights[-1], side="right"))

    def _fit_and_score(self, tree: Genome, penalty: float) -> ScoredGenome:
        grown = fit_tree(tree, self._sample, penalty, self._rng)
        tree, reduction, weakest = prune_tree(grown, self._max_leaves, LEAF_PENALTY)
        leaves = (len(tree) + 1) // 2
        penalty = weakest / 2 if leaves == self._max_leaves else penalty / 2
        return ScoredGenome(tree, reduction - LEAF_PENALTY * leaves, max(penalty, LEAF_PENALTY))


def _select_survivors(trees: list[ScoredGenome], size: int) -> list[ScoredGenome]:
    """Return the `size` best trees in order. Duplicates come last, to preserve diversity."""
    distinct: dict[float, ScoredGenome] = {}
    duplicates = []
    for tree in sorted(trees, key=lambda tree: -tree.fitness):
        if distinct.setdefault(round(tree.fitness, 6), tree) is not tree:
            duplicates.append(tree)
    return [*distinct.values(), *duplicates][:size]


@dataclass
class _BoostingRun:
    """An evolution on some of the notes. Targets are in standard deviations from their means."""

    binner: FeatureBinner
    codes: Codes
    targets: Floats
    is_training: Bools
    settings: TreeSettings
    rng: np.random.Generator
    islands: list[list[Genome]] = field(default_factory=list)  # Each with its best tree first.
    stages: list[Genome] = field(default_factory=list)
    _island: Island | None = None
    _scale: float = 1.0

    def __post_init__(self) -> None:
        self._distinct, self._inverse = deduplicate_columns(self.codes[:, self.is_training])
        self._counts = np.bincount(self._inverse).astype(float)
        self.predicted = np.zeros_like(self.targets)
        self.prior_count = min(200.0, len(self._inverse) / 50)

    def build_sample(self, targets: Floats) -> TrainingSample:
        sums = [np.bincount(self._inverse, column[self.is_training]) for column in targets.T]
        cut_counts = self.binner.cut_counts
        min_leaf_notes = float(np.clip(len(self._inverse) / self.settings.max_leaves / 6, 5, 250))
        feature_fraction = min(0.6, INPUTS_PER_SEARCH / max(int(np.count_nonzero(cut_counts)), 1))
        totals = np.column_stack([self._counts, *sums])
        return TrainingSample(self._distinct, totals, cut_counts, min_leaf_notes, feature_fraction)

    def advance(self) -> None:
        """Breed a generation of the only island, or else evolve the next island."""
        settings, island = self.settings, self._island
        if island and settings.trees == 1:
            island.advance()
            self.islands, self.stages, self.predicted = [], [], np.zeros_like(self.targets)
        else:
            # Residuals are standardised, so that the leaf penalty scales with them.
            residuals = self.targets - self.predicted
            self._scale = float(np.sqrt(np.square(residuals[self.is_training]).mean())) or 1.0
            sample = self.build_sample((residuals / self._scale).clip(-MAX_RESIDUAL, MAX_RESIDUAL))
            penalty = island.trees[0].leaf_penalty / 2 if island else 0.0
            island = Island(sample, settings.population, settings.max_leaves, self.rng, penalty)
            for _ in range(settings.generations if settings.trees > 1 else 0):
                island.advance()
        stage = shrink_values(island.trees[0].genome, self.prior_count)
        stage[:, VALUES:] *= self._scale * min(1.0, TOTAL_LEARNING_RATE / settings.trees)
        self.predicted += stage[:, VALUES:].take(find_leaves(stage, self.codes), axis=0)
        self._island, self.stages = island, [*self.stages, stage]
        self.islands = [*self.islands, [tree.genome for tree in island.trees]]


class FittedEvolution:
    """The boosting run on all notes, with early stopping by a validation run."""

    def __init__(self, examples: TreeExamples, settings: TreeSettings) -> None:
        self.step_count = settings.trees - 1 if settings.trees > 1 else settings.generations
        self._names, self._mean = examples.input_names, examples.targets.mean(axis=0)
        self._scale = np.nan_to_num(examples.target_deviations, posinf=0)
        self._targets = (examples.targets - self._mean) / examples.target_deviations
        self._binner = FeatureBinner.from_inputs(examples.inputs, CUTS_PER_INPUT)
        codes, rng = self._binner.encode(examples.inputs), np.random.default_rng(settings.seed)

        def create_run(notes: Bools) -> _BoostingRun:
            return _BoostingRun(
                self._binner, codes, self._targets, notes, settings, rng.spawn(1)[0]
            )

        self._run, self._validation_run = create_run(np.ones(len(examples), bool)), None
        fold_count = min(VALIDATION_FOLDS, len(np.unique(examples.groups)))
        leaf_count = settings.trees * settings.max_leaves
        if fold_count > 1 and len(examples) < MAX_VALIDATED_NOTES_PER_LEAF * leaf_count:
            note_folds = assign_folds(examples.groups, fold_count, rng)
            self._validation_run = create_run(note_folds != np.bincount(note_folds).argmin())
        self._curve: list[Row] = []
        self._best_validation, self._best_step = -np.inf, 0
        self.advance()

    def advance(self) -> bool:
        """Take one step, and return False if early stopping ends the evolution."""
        run, validation_run, step = self._run, self._validation_run, len(self._curve)
        run.advance()
        row: Row = {"trees": step + 1} if run.settings.trees > 1 else {"generation": step}
        row["training_r2"] = validation = _compute_mean_r2(self._targets, run.predicted)
        if validation_run:
            validation_run.advance()
            held_out = ~validation_run.is_training
            validation = _compute_mean_r2(
                self._targets[held_out], validation_run.predicted[held_out]
            )
            row["validation_r2"] = validation
        self._best_validation = best = max(self._best_validation, validation)
        self._curve.append(row)
        if validation >= best - EARLY_STOPPING_TOLERANCE * abs(best):
            self._best_step, self._checkpoint = step, (run.islands, run.stages)
        return step - self._best_step < max(5, EARLY_STOPPING_PATIENCE * self.step_count)

    def build_model(self) -> list[RegressionTree]:
        """Return the trees whose sum is the prediction."""
        if self._run.settings.trees == 1:
            return [self._rank_trees()[0].tree]
        stages = self._checkpoint[1]
        return [self._decode_tree(stage, stage is stages[0]) for stage in stages]

    def build_population(self) -> Population:
        """Return the ranked trees, the model and the learning curve."""
        ranked = self._rank_trees()
        if self._run.settings.trees == 1:
            ranked = [replace(entry, is_in_model=entry is ranked[0]) for entry in ranked]
        curve = [row | {"is_kept": n == self._best_step} for n, row in enumerate(self._curve)]
        return Population(self._names, ranked, self.build_model(), curve)

    def _rank_trees(self) -> list[RankedTree]:
        """Return every island's trees by rank, with leaves refitted to predict alone."""
        run, ranked = self._run, []
        full_sample = run.build_sample(self._targets)._replace(feature_fraction=0.0)
        for number, island in enumerate(self._checkpoint[0], start=1):
            for rank, genome in enumerate(island):
                refitted = fit_tree(genome, full_sample, np.inf, run.rng)
                standalone = shrink_values(refitted, run.prior_count)
                predicted = standalone[:, VALUES:].take(find_leaves(standalone, run.codes), axis=0)
                metrics = {"fitness": _compute_mean_r2(self._targets, predicted), "island": number}
                ranked.append(RankedTree(self._decode_tree(standalone, True), rank == 0, metrics))
        return sorted(ranked, key=lambda entry: -entry.metrics["fitness"])

    def _decode_tree(self, genome: Genome, adds_mean: bool) -> RegressionTree:
        genome = genome.copy()
        genome[:, VALUES:] = genome[:, VALUES:] * self._scale + self._mean * adds_mean
        return self._binner.decode_tree(genome)


def _compute_mean_r2(targets: Floats, predicted: Floats) -> float:
    """Return the mean R² of standardised targets."""
    total = np.square(targets).sum()
    return float(1 - np.square(targets - predicted).sum() / total) if total else 0.0
