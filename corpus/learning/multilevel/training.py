"""Learning each level of a multi-level model."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from corpus.learning.multilevel.arches import LEVELS, Arches, build_arches, decompose
from corpus.learning.multilevel.inputs import (
    OneHotEncoding,
    compute_accompaniment_inputs,
    compute_melody_inputs,
    stack_inputs,
)
from corpus.learning.multilevel.model import (
    ARTICULATION,
    VELOCITY,
    VoiceModel,
    find_accompaniment_rows,
    subtract_sections,
)
from corpus.ml.boosting import BinnedFeatures, BoostingConfig, fit_boosted_trees
from corpus.ml.oblivious_trees import BoostedTrees, FeatureMatrix
from corpus.music.arrays import average_finite
from corpus.music.columns import Bools, Floats
from corpus.rendering.features import TARGETS, PerformanceTargets

_ARCH_CONFIG = BoostingConfig(
    tree_count=40, depth=4, learning_rate=0.08, l2_regularization=300, max_rows_per_tree=5000
)
_NOTE_CONFIG = BoostingConfig(tree_count=400, depth=6, learning_rate=0.06)
_ACCOMPANIMENT_CONFIG = BoostingConfig(
    tree_count=250, depth=6, learning_rate=0.08, feature_fraction=0.3
)
_NOTES_FOR_ALL_TREES = 20_000
_MAX_DEVIATIONS = 5.0  # Larger outliers are matching errors or pauses between sections.
_MAX_ACCOMPANIMENT_NOTES = 400_000


class MelodyTrainer:
    """The melodies of a set, prepared once for any number of folds.

    The performances of one score are averaged, which leaves the least-squares prediction unchanged.
    """

    def __init__(self, all_targets: Sequence[PerformanceTargets]) -> None:
        scores = [targets.features for targets in all_targets]
        self._encoding = OneHotEncoding.from_tables(features.melody for features in scores)
        self._arches = [build_arches(features) for features in scores]
        parts = []
        for features, arches in zip(scores, self._arches, strict=True):
            inputs = compute_melody_inputs(features, self._encoding, arches)
            parts.append(stack_inputs(inputs, inputs))
        self._names, self._inputs = list(inputs), np.hstack(parts)
        self._sizes = [len(features.melody_rows) for features in scores]
        self._targets = {
            target: [average_finite(subtract_sections(targets, target)) for targets in all_targets]
            for target in TARGETS
        }

    def learn(
        self, is_training: Bools, rng: np.random.Generator, on_target: Callable[[], None]
    ) -> VoiceModel:
        """Return a model of the scores that `is_training` marks. Each target has a thread."""
        inputs = np.compress(np.repeat(is_training, self._sizes), self._inputs, axis=1)
        binned, selected = BinnedFeatures.from_features(inputs), np.flatnonzero(is_training)
        all_arches = [self._arches[index] for index in selected]

        def learn_target(target: str, target_rng: np.random.Generator) -> dict[str, BoostedTrees]:
            values = _clip_outliers(
                np.concatenate([self._targets[target][index] for index in selected])
            )
            arches = [] if target == ARTICULATION else all_arches
            return _learn_levels(binned, inputs, values, arches, target_rng)

        ensembles = {}
        with ThreadPoolExecutor() as threads:
            learned = threads.map(learn_target, TARGETS, rng.spawn(len(TARGETS)))
            for target, levels in zip(TARGETS, learned, strict=True):
                ensembles[target] = levels
                on_target()
        return VoiceModel(self._encoding, self._names, ensembles)


def _learn_levels(
    binned: BinnedFeatures,
    inputs: FeatureMatrix,
    values: Floats,
    all_arches: list[dict[str, Arches]],
    rng: np.random.Generator,
) -> dict[str, BoostedTrees]:
    """Fit each level of arches to its component of `values`, and the notes to the residuals."""
    ensembles = {}
    if all_arches:
        bounds = np.cumsum([len(arches[LEVELS[0]].group) for arches in all_arches])[:-1]
        parts = list(map(decompose, np.split(values, bounds), all_arches, strict=True))
        for level in LEVELS:
            level_values = np.concatenate([part[level] for part in parts])
            ensembles[level] = fit_boosted_trees(binned, level_values, _ARCH_CONFIG, rng)
            predicted = np.split(ensembles[level].predict(inputs), bounds)
            curves = [arches[level].fit(p) for arches, p in zip(all_arches, predicted, strict=True)]
            values = values - np.concatenate(curves)
    return ensembles | {
        "note": fit_boosted_trees(binned, values, _scale_tree_count(_NOTE_CONFIG, values), rng)
    }


def learn_accompaniment(
    all_targets: Sequence[PerformanceTargets], rng: np.random.Generator
) -> VoiceModel | None:
    """Return a model of grace notes and other voices, or None if none was played."""
    fraction = _MAX_ACCOMPANIMENT_NOTES / sum(len(targets.features) for targets in all_targets)
    encoding = OneHotEncoding.from_tables(targets.features.notes for targets in all_targets)
    parts, values = [], []
    for targets in all_targets:
        rows = find_accompaniment_rows(targets.features)
        rows = rows[rng.random(len(rows)) < fraction]
        inputs = compute_accompaniment_inputs(targets.features, encoding, rows)
        parts.append(stack_inputs(inputs, inputs))
        values.append(
            [average_finite(targets.targets[t][:, rows]) for t in (VELOCITY, ARTICULATION)]
        )
    velocity, articulation = np.hstack(values)
    if not np.isfinite(velocity).any():
        return None
    binned = BinnedFeatures.from_features(np.hstack(parts))
    ensembles = {
        target: {
            "note": fit_boosted_trees(
                binned,
                _clip_outliers(column),
                _scale_tree_count(_ACCOMPANIMENT_CONFIG, column),
                rng,
            )
        }
        for target, column in ((VELOCITY, velocity), (ARTICULATION, articulation))
    }
    return VoiceModel(encoding, list(inputs), ensembles)


def _clip_outliers(values: Floats) -> Floats:
    finite = values[np.isfinite(values)]
    if len(finite) == 0:
        return values
    return values.clip(
        finite.mean() - _MAX_DEVIATIONS * finite.std(),
        finite.mean() + _MAX_DEVIATIONS * finite.std(),
    )


def _scale_tree_count(config: BoostingConfig, values: Floats) -> BoostingConfig:
    """Return `config` with fewer trees for a small sample, to limit overfitting."""
    fraction = min(np.isfinite(values).sum() / _NOTES_FOR_ALL_TREES, 1) ** 0.4
    return replace(config, tree_count=max(round(config.tree_count * fraction), 1))
