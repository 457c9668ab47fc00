"""The KTH rule weights behind the `Learner` and `Model` interfaces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from corpus.learning.base import Fold, Json, RenderOptions
from corpus.learning.dataset import NoteSource
from corpus.learning.expression import ExpressionLearner, ExpressionModel, read_performance_targets
from corpus.learning.kth.model import FITTED_MEASURES, KthLoss, KthModel
from corpus.ml.metrics import Row
from corpus.music.columns import Bools
from corpus.rendering.features import TARGETS, PerformanceTargets
from corpus.runtime.progress import Progress


@dataclass(frozen=True, eq=False)
class KthWeightsModel(ExpressionModel):
    """A weight for each KTH rule. `training_loss` is set by `fit`, and is not stored."""

    groupings = ("target", "rule")
    render_options = ("weights",)

    predictor: KthModel
    training_loss: KthLoss | None = None

    def to_json(self) -> Json:
        return self.predictor.to_json()

    def evaluate(self, source: NoteSource, group_by: str) -> list[Row]:
        if group_by != "rule":
            return super().evaluate(source, group_by)
        losses = compute_losses(read_performance_targets(source, None, FITTED_MEASURES))
        return KthLoss.combine(losses).evaluate_rules(self.predictor)

    def create_predictor(
        self, options: RenderOptions, examples: NoteSource | None = None
    ) -> KthModel:
        return self.predictor.with_weights(options.weights)


class KthLearner(ExpressionLearner[KthWeightsModel]):
    """Fits the weights with a genetic algorithm."""

    kind = "kth"
    detail_grouping = "rule"

    @classmethod
    def load_model(cls, body: Json, parameters: Json) -> KthWeightsModel:
        return KthWeightsModel(KthModel.from_json(body))

    def read_data(self, source: NoteSource) -> list[PerformanceTargets]:
        return list(
            read_performance_targets(source, None, [*dict.fromkeys(TARGETS + FITTED_MEASURES)])
        )

    def fit(
        self, data: list[PerformanceTargets], train_masks: Sequence[Bools], progress: Progress
    ) -> Iterator[KthWeightsModel]:
        return fit_weights(compute_losses(data), train_masks, np.random.default_rng(self.seed))

    def score_details(
        self,
        data: list[PerformanceTargets],
        model: KthWeightsModel,
        folds: Sequence[Fold[KthWeightsModel]],
    ) -> list[Row]:
        loss = model.training_loss or KthLoss.combine(compute_losses(data))
        return loss.evaluate_rules(model.predictor)


def compute_losses(scores: Iterable[PerformanceTargets]) -> list[KthLoss]:
    """Return the loss function of each score's performances."""
    return [KthLoss.from_targets(played) for played in scores]


def fit_weights(
    losses: Sequence[KthLoss], train_masks: Sequence[Bools], rng: np.random.Generator
) -> Iterator[KthWeightsModel]:
    """Yield, for each mask, the weights that minimise the sum of the selected `losses`."""
    for mask in train_masks:
        loss = KthLoss.combine(list(compress(losses, mask)))
        yield KthWeightsModel(loss.fit(rng), loss)
