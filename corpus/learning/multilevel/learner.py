"""The multilevel model behind the `Learner` and `Model` interfaces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from corpus.learning.base import Fold, Json, RenderOptions
from corpus.learning.dataset import NoteSource
from corpus.learning.expression import (
    ExpressionLearner,
    ExpressionModel,
    list_row_models,
    read_performance_targets,
)
from corpus.learning.multilevel.model import MELODY_VIEW, MultilevelModel, evaluate_levels
from corpus.learning.rules.vocabulary import FULL
from corpus.ml.metrics import Row
from corpus.music.columns import Bools
from corpus.rendering.features import TARGETS, MelodyColumns, PerformanceTargets
from corpus.runtime.progress import Progress
lazy from corpus.learning.multilevel.training import MelodyTrainer, learn_accompaniment

MELODY_COLUMNS = MelodyColumns(MELODY_VIEW, FULL.attributes)


@dataclass(frozen=True, eq=False)
class MultilevelExpressionModel(ExpressionModel):
    """Boosted trees for each level of the melody, and for the accompaniment."""

    groupings = ("target", "level")

    predictor: MultilevelModel

    @property
    def views(self) -> list[str]:
        return [*super().views, MELODY_VIEW]

    @property
    def melody_predictor(self) -> MultilevelModel:
        return MultilevelModel(self.predictor.melody, None)

    def to_json(self) -> Json:
        return self.predictor.to_json()

    def evaluate(self, source: NoteSource, group_by: str) -> list[Row]:
        if group_by != "level":
            return super().evaluate(source, group_by)
        scores = read_performance_targets(source, self.predictor.melody_columns)
        return evaluate_levels((played, self.predictor) for played in scores)

    def create_predictor(
        self, options: RenderOptions, examples: NoteSource | None = None
    ) -> MultilevelModel:
        return self.predictor


class MultilevelLearner(ExpressionLearner[MultilevelExpressionModel]):
    """Learns every level. The models of the folds omit the accompaniment, which is not scored."""

    kind = "multilevel"
    detail_grouping = "level"

    @classmethod
    def load_model(cls, body: Json, parameters: Json) -> MultilevelExpressionModel:
        return MultilevelExpressionModel(MultilevelModel.from_json(body))

    def read_data(self, source: NoteSource) -> list[PerformanceTargets]:
        return list(read_performance_targets(source, MELODY_COLUMNS, all_voices=True))

    def fit(
        self, data: list[PerformanceTargets], train_masks: Sequence[Bools], progress: Progress
    ) -> Iterator[MultilevelExpressionModel]:
        rng, trainer = np.random.default_rng(self.seed), MelodyTrainer(data)
        steps = count(1)

        def report_step() -> None:
            progress("Learning the levels", next(steps), len(TARGETS) * len(train_masks) + 1)

        for index, mask in enumerate(train_masks):
            melody, accompaniment = trainer.learn(mask, rng, report_step), None
            if index == 0:
                accompaniment = learn_accompaniment(data, rng)
                report_step()
            yield MultilevelExpressionModel(MultilevelModel(melody, accompaniment))

    def score_details(
        self,
        data: list[PerformanceTargets],
        model: MultilevelExpressionModel,
        folds: Sequence[Fold[MultilevelExpressionModel]],
    ) -> list[Row]:
        predictors = (fold_model.predictor for fold_model in list_row_models(folds))
        return evaluate_levels(zip(data, predictors, strict=True))
