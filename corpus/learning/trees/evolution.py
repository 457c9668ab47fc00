"""Running either method to its end, and predicting held-out notes beside baselines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
lazy from sklearn.tree import DecisionTreeRegressor

from corpus.learning.trees.fitted import FittedEvolution
from corpus.learning.trees.paper import PaperEvolution
from corpus.learning.trees.settings import TreeMethod, TreeSettings
from corpus.learning.trees.tree import PAPER_INPUT_COUNT, TreeExamples
from corpus.music.columns import Floats

Evolution = FittedEvolution | PaperEvolution
REFERENCE_LEAVES = 32


def start_evolution(examples: TreeExamples, settings: TreeSettings) -> Evolution:
    """Return an evolution by `settings.method`, at its first generation."""
    kind = PaperEvolution if settings.method == TreeMethod.PAPER else FittedEvolution
    return kind(examples, settings)


def run_evolution(evolution: Evolution, on_step: Callable[[int], None] = lambda step: None) -> None:
    """Advance `evolution` to its last step or until it stops early."""
    for step in range(evolution.step_count):
        on_step(step)
        if not evolution.advance():
            break


@dataclass(frozen=True)
class HoldoutTrial:
    training: TreeExamples
    inputs: Floats  # Of the notes to predict.
    settings: TreeSettings


def predict_baselines(trial: HoldoutTrial) -> dict[str, Floats]:
    """Return each baseline's predictions.

    `cart` has the paper's inputs and 32 leaves; `matched_cart` has the model's inputs and size.
    """
    training, inputs = trial.training, trial.inputs
    return {
        "constant": np.tile(training.targets.mean(axis=0), (len(inputs), 1)),
        "cart": _predict_cart(trial, PAPER_INPUT_COUNT, REFERENCE_LEAVES),
        "matched_cart": _predict_cart(trial, inputs.shape[1], trial.settings.max_leaves),
    }


def _predict_cart(trial: HoldoutTrial, input_count: int, leaf_count: int) -> Floats:
    def fill_missing(inputs: Floats) -> Floats:
        return np.nan_to_num(inputs[:, :input_count], nan=1e9)  # Fails every test.

    # Standardised targets weigh alike, which raises CART's mean R² by a third.
    targets, spread = trial.training.targets, trial.training.target_deviations
    mean, cart = targets.mean(axis=0), DecisionTreeRegressor(max_leaf_nodes=max(leaf_count, 2))
    cart.set_params(random_state=0)
    cart.fit(fill_missing(trial.training.inputs), (targets - mean) / spread)
    predicted = cart.predict(fill_missing(trial.inputs))
    return np.asarray(mean + predicted * np.nan_to_num(spread, posinf=0))
