"""The multi-level model: predicting with it, and the variance that each level explains."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from corpus.learning.multilevel.arches import Arches, build_arches, decompose
from corpus.learning.multilevel.inputs import (
    OneHotEncoding,
    compute_accompaniment_inputs,
    compute_melody_inputs,
    stack_inputs,
)
from corpus.ml.metrics import Row, RunningMoments
from corpus.ml.oblivious_trees import BoostedTrees, FeatureMatrix
from corpus.music.arrays import read_flags
from corpus.music.columns import Floats, Ints
from corpus.rendering.features import (
    TARGETS,
    Expression,
    MelodyColumns,
    PerformanceTargets,
    ScoreFeatures,
)
from corpus.rendering.marks import compute_marked_expression

MELODY_VIEW = "full_features"
TIMING, VELOCITY, ARTICULATION = TARGETS

MARKS_LEVEL = "tempo marks"


@dataclass(frozen=True, eq=False)
class VoiceModel:
    """Boosted trees by target and then by level, from the largest groups down, and their inputs."""

    encoding: OneHotEncoding
    input_names: list[str]
    ensembles: dict[str, dict[str, BoostedTrees]]

    def to_json(self) -> dict[str, Any]:
        ensembles = {
            target: {level: trees.to_json() for level, trees in levels.items()}
            for target, levels in self.ensembles.items()
        }
        return {"columns": self.encoding.columns, "inputs": self.input_names, "forests": ensembles}

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> Self:
        ensembles = {
            target: {level: BoostedTrees.from_json(trees) for level, trees in levels.items()}
            for target, levels in body["forests"].items()
        }
        return cls(OneHotEncoding(body["columns"]), body["inputs"], ensembles)


@dataclass(frozen=True, eq=False)
class MultilevelModel:
    """Without an `accompaniment`, the other voices follow the melody at their marked distance."""

    melody: VoiceModel
    accompaniment: VoiceModel | None

    @property
    def melody_columns(self) -> MelodyColumns:
        return MelodyColumns(MELODY_VIEW, tuple(self.melody.encoding.columns))

    def predict_curves(self, features: ScoreFeatures) -> dict[str, dict[str, Floats]]:
        """Return the melody's predicted curves, by target and level."""
        arches = build_arches(features)
        inputs = stack_inputs(
            compute_melody_inputs(features, self.melody.encoding, arches), self.melody.input_names
        )
        return {
            target: {
                level: predict_curve(f, inputs, arches.get(level)) for level, f in ensembles.items()
            }
            for target, ensembles in self.melody.ensembles.items()
        }

    def predict_expression(self, features: ScoreFeatures) -> Expression:
        """Return the sum of the levels for the melody, and the other voices' predictions."""
        marked, rows = compute_marked_expression(features), features.melody_rows
        if len(rows) == 0:
            return marked
        curves = self.predict_curves(features)
        timing, velocity, articulation = (np.sum([*curves[t].values()], axis=0) for t in TARGETS)
        expression = Expression(
            marked.sections, np.zeros(len(features)), marked.velocity, marked.articulation
        )
        expression = expression.with_melody(
            features,
            timing,
            velocity - marked.velocity[rows],
            articulation - marked.articulation[rows],
        )
        others = find_accompaniment_rows(features)
        if self.accompaniment and len(others):
            voices = self.accompaniment
            inputs = stack_inputs(
                compute_accompaniment_inputs(features, voices.encoding, others), voices.input_names
            )
            expression.velocity[others] = voices.ensembles[VELOCITY]["note"].predict(inputs)
            expression.articulation[others] = voices.ensembles[ARTICULATION]["note"].predict(inputs)
        expression.velocity[:] -= velocity.mean()
        return expression

    def to_json(self) -> dict[str, Any]:
        accompaniment = self.accompaniment and self.accompaniment.to_json()
        return {"melody": self.melody.to_json(), "accompaniment": accompaniment}

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> Self:
        accompaniment = body["accompaniment"] and VoiceModel.from_json(body["accompaniment"])
        return cls(VoiceModel.from_json(body["melody"]), accompaniment)


def predict_curve(trees: BoostedTrees, inputs: FeatureMatrix, arches: Arches | None) -> Floats:
    """Return a level's prediction: arches over its groups, or else a value for each note."""
    predicted = trees.predict(inputs)
    return arches.fit(predicted) if arches else predicted


def find_accompaniment_rows(features: ScoreFeatures) -> Ints:
    """Return the indices of the notes that are not in the melody."""
    return np.flatnonzero(~read_flags(features.notes, "is_melody"))


def compute_section_offsets(features: ScoreFeatures, target: str) -> Floats:
    """Return the part of a melody's target that written changes of tempo give."""
    return compute_marked_expression(features).sections[features.melody_rows] * (target == TIMING)


def subtract_sections(targets: PerformanceTargets, target: str) -> Floats:
    """Return the melody's values of `target`, less the part from written changes of tempo."""
    return targets.get_melody_targets(target) - compute_section_offsets(targets.features, target)


def evaluate_levels(
    predicted_by: Iterable[tuple[PerformanceTargets, MultilevelModel]],
) -> list[Row]:
    """Return a row for each level of tempo and of dynamics.

    `variance_share` is the fraction of variance that fitting the level's arches removes, and
    `chance_share` the fraction that as many coefficients would remove from noise. `r2_so_far`
    scores the model's prediction by this level and those above it.
    """
    # By target and level: the observed values, the residuals of the arches and the prediction.
    moments: defaultdict[str, dict[str, RunningMoments]] = defaultdict(dict)
    coefficients: Counter[tuple[str, str]] = Counter()
    for targets, model in predicted_by:
        arches, curves = build_arches(targets.features), model.predict_curves(targets.features)
        for target, centre in ((TIMING, np.median), (VELOCITY, np.mean)):
            marks = compute_section_offsets(targets.features, target)
            above = {MARKS_LEVEL: marks} if target == TIMING else {}
            sums = np.cumsum([*(above | curves[target]).values()], axis=0)
            predictions = [partial_sum - centre(partial_sum) for partial_sum in sums]
            for values in targets.get_melody_targets(target):
                parts, residuals = above | decompose(values - marks, arches), values
                for (level, part), predicted in zip(parts.items(), predictions, strict=True):
                    residuals = residuals - part
                    level_moments = moments[target].setdefault(level, RunningMoments(3))
                    level_moments.add(values, residuals, predicted)
                    if level in arches:
                        coefficients[target, level] += arches[level].coefficient_count
    rows = []
    for target, levels in moments.items():
        unexplained = 1.0
        for level, level_moments in levels.items():
            if level_moments.has_variance():
                total, residual = map(level_moments.compute_variance, (0, 1))
                explained = unexplained - residual / total
                by_noise = unexplained * coefficients[target, level] / level_moments.count
                rows.append(
                    {"target": target, "level": level, "variance_share": explained}
                    | {"chance_share": by_noise or None, "r2_so_far": level_moments.compute_r2(2)}
                )
                unexplained -= explained
    return rows
