"""Weights for the KTH rules: predicting with them, and fitting them by a genetic algorithm."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from corpus.errors import CorpusError
from corpus.learning.kth.rules import RULES, compute_rule_effects, get_description
from corpus.music.columns import Floats
from corpus.rendering.features import TARGETS, Expression, PerformanceTargets, ScoreFeatures
from corpus.rendering.marks import compute_marked_expression
from corpus.rendering.renderer import VELOCITY_SPREAD, compute_melody_targets

WEIGHT_LIMIT = 5.0
# The rules are stated in decibels, so they are fitted to unstandardised velocities.
FITTED_MEASURES = ("log_beat_period", "velocity", "log_articulation")

POPULATION_SIZE, GENERATION_COUNT = 120, 300
_ELITE_SIZE, _TOURNAMENT_SIZE = 2, 3
_BLEND_ALPHA = 0.5  # The extrapolation beyond the parents, as a fraction of their distance.
_MUTATION_RATE = 0.15
_INITIAL_SIGMA, _FINAL_SIGMA = 0.2, 0.001  # As fractions of the limit.


@dataclass(frozen=True)
class KthModel:
    """`touch` is the log articulation that all notes share before any rule applies."""

    weights: Mapping[str, float] = field(default_factory=lambda: dict.fromkeys(RULES, 1.0))
    touch: float = 0.0

    melody_columns = None

    def predict_expression(self, features: ScoreFeatures) -> Expression:
        """Return the marked expression plus the weighted effects of the rules."""
        effects = compute_rule_effects(features)
        timing, velocity, articulation = np.tensordot(self.vector, effects, 1)
        velocity -= velocity.mean() if len(velocity) else 0
        marked = compute_marked_expression(features)
        touched = replace(marked, articulation=marked.articulation + self.touch)
        return touched.with_melody(features, timing, velocity, articulation)

    @property
    def vector(self) -> Floats:
        return np.array([self.weights[name] for name in RULES])

    def with_weights(self, weights: Mapping[str, float]) -> Self:
        """Return the model with `weights` replacing those of the rules that they name."""
        for name, weight in weights.items():
            if name not in RULES:
                raise CorpusError(f"There is no KTH rule {name!r}. They are {', '.join(RULES)}.")
            if not abs(weight) <= WEIGHT_LIMIT:
                raise CorpusError(
                    f"The weight of {name} must be from -{WEIGHT_LIMIT:g} to {WEIGHT_LIMIT:g}, "
                    f"not {weight:g}."
                )
        return replace(self, weights={**self.weights, **weights})

    def to_json(self) -> dict[str, Any]:
        return {"weights": dict(self.weights), "touch": self.touch}

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> Self:
        return cls(body["weights"], body["touch"])


@dataclass(frozen=True, eq=False)
class KthLoss:
    """Sufficient statistics of some performances for fitting the weights.

    Effects are additive, so each target's squared error is a quadratic form in the weights. Each
    performance is centred, which removes its overall tempo, loudness and articulation.
    """

    products: Floats  # By target: the Gram matrix of the deviation to explain and the effects.
    touch_sums: Floats  # Notes with a known articulation, then their sums of the same rows.

    @classmethod
    def from_targets(cls, targets: PerformanceTargets) -> Self:
        """Return the statistics of the performances of one score."""
        effects = compute_rule_effects(targets.features)
        marked = compute_melody_targets(
            targets.features, compute_marked_expression(targets.features)
        )
        products, touch_sums = (
            np.zeros((3, len(RULES) + 1, len(RULES) + 1)),
            np.zeros(len(RULES) + 2),
        )
        for index, (target, measure) in enumerate(zip(TARGETS, FITTED_MEASURES, strict=True)):
            unit = VELOCITY_SPREAD if measure == "velocity" else 1
            for values in targets.get_melody_targets(measure):
                rows = np.vstack([values / unit - marked[target], effects[:, index]])
                rows = rows[:, np.isfinite(values)]
                if target == "log_articulation":
                    touch_sums += np.append(rows.shape[1], rows.sum(axis=1))
                if rows.size:
                    rows -= rows.mean(axis=1, keepdims=True)
                    products[index] += rows @ rows.T
        return cls(products, touch_sums)

    @classmethod
    def combine(cls, parts: Sequence[Self]) -> Self:
        """Return the loss over the performances of all `parts`."""
        return cls(
            np.sum([part.products for part in parts], axis=0),
            np.sum([part.touch_sums for part in parts], axis=0),
        )

    def compute_relative_error(self, weights: Floats) -> Floats:
        """Return, for each row of `weights`, the squared error over that of zero weights.

        It is the mean over the targets that vary.
        """
        baseline = self.products[:, 0, 0]
        varies = baseline > 1e-9
        if not varies.any():
            return np.ones(len(weights))
        form = (self.products[varies] / baseline[varies, None, None]).mean(axis=0)
        vectors = np.column_stack([np.ones(len(weights)), -weights])
        errors: Floats = (vectors @ form * vectors).sum(axis=1)
        return errors

    def evaluate_rules(self, model: KthModel) -> list[dict[str, Any]]:
        """Return each weight, and by how much the relative error grows without that rule."""
        full_error = self.compute_relative_error(model.vector[None])[0]
        ablated = self.compute_relative_error(model.vector * (1 - np.eye(len(RULES))))
        return [
            {
                "rule": name,
                "weight": model.weights[name],
                "gain": round(float(error - full_error), 4) + 0.0,
            }
            | {"description": get_description(name)}
            for name, error in zip(RULES, ablated, strict=True)
        ]

    def fit(self, rng: np.random.Generator) -> KthModel:
        """Return the model of least loss. A rule that never applies gets a weight of 0."""
        applies = self.products.sum(axis=0).diagonal()[1:] > 1e-12
        weights = (
            evolve_vector(self.compute_relative_error, len(RULES), WEIGHT_LIMIT, rng).round(3)
            * applies
            + 0.0
        )
        note_count, deviation, *effects = self.touch_sums
        touch = round(float(deviation - weights @ effects) / max(float(note_count), 1), 4)
        return KthModel(dict(zip(RULES, weights.tolist(), strict=True)), touch)


def evolve_vector(
    compute_errors: Callable[[Floats], Floats],
    gene_count: int,
    limit: float,
    rng: np.random.Generator,
) -> Floats:
    """Return the vector within ±`limit` of least error. `compute_errors` takes a population.

    The algorithm uses tournament selection, blend crossover, decaying Gaussian mutation and
    elitism.
    """
    population = rng.uniform(-limit, limit, (POPULATION_SIZE, gene_count))
    population[0] = 0  # The result is then never worse than zero weights.
    shape = (POPULATION_SIZE - _ELITE_SIZE, gene_count)
    for sigma in limit * np.geomspace(_INITIAL_SIGMA, _FINAL_SIGMA, GENERATION_COUNT):
        ranked = population[np.argsort(compute_errors(population), kind="stable")]
        first, second = ranked[
            rng.integers(POPULATION_SIZE, size=(_TOURNAMENT_SIZE, 2, shape[0])).min(0)
        ]
        children = first + rng.uniform(-_BLEND_ALPHA, 1 + _BLEND_ALPHA, shape) * (second - first)
        children += rng.normal(0, sigma, shape) * (rng.random(shape) < _MUTATION_RATE)
        population = np.vstack([ranked[:_ELITE_SIZE], children.clip(-limit, limit)])
    best: Floats = population[compute_errors(population).argmin()]
    return best
