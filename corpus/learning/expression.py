"""Scoring the expression that a model renders, and base classes for models that predict it."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

import numpy as np

from corpus.errors import CorpusError
from corpus.learning.base import ExpressionPredictor, Fold, Json, Learner, Model, RenderOptions
from corpus.learning.dataset import GROUP_FIELDS, DatasetSpec, NoteDataset, NoteSource
from corpus.ml.metrics import ByTarget, RegressionMetrics, Row
from corpus.music.arrays import read_floats
from corpus.music.columns import Ints
from corpus.rendering.features import TARGETS, MelodyColumns, PerformanceTargets
from corpus.rendering.marks import Deadpan, Marks
from corpus.rendering.renderer import compute_melody_targets

EXPRESSION_VIEWS = ("voice_features", "expression_targets")
_BASELINES: dict[str, ExpressionPredictor] = {"deadpan": Deadpan(), "marks": Marks()}


class GroupedMetrics:
    """Streaming regression metrics for each value of `group_by`, or pooled if it is None."""

    def __init__(self, group_by: str | None) -> None:
        self._group_by = group_by
        self._metrics: defaultdict[object, RegressionMetrics] = defaultdict(RegressionMetrics)

    def add(
        self,
        fields: Mapping[str, object],
        played: ByTarget,
        predicted: ByTarget,
        baselines: Mapping[str, ByTarget],
    ) -> None:
        """Add notes to the group that `fields` name."""
        group = fields[self._group_by] if self._group_by else None
        self._metrics[group].add(played, predicted, baselines)

    def to_rows(self) -> list[Row]:
        """Return one row per group and target, sorted by group with None last."""
        return [
            {self._group_by: group} | row if self._group_by else row
            for group in sorted(self._metrics, key=lambda group: (group is None, group))
            for row in self._metrics[group].to_rows()
        ]


def read_performance_targets(
    source: NoteSource,
    features: MelodyColumns | None,
    targets: Sequence[str] = TARGETS,
    *,
    all_voices: bool = False,
) -> Iterator[PerformanceTargets]:
    """Yield each unfolded score with the `targets` of its performances.

    Without `all_voices`, only the melody has targets. A score with more played notes than fit
    into one batch is yielded several times.
    """
    target_view = "expression_targets" if all_voices else "melody_targets"
    is_empty = True
    for batch in source.read_batches(DatasetSpec(features, target_view, tuple(targets), True)):
        for played in _split_by_score(batch, targets):
            is_empty = False
            yield played
    if is_empty:
        raise CorpusError(f"{source.name!r} has no matched melody of at least two notes.")


def _split_by_score(batch: NoteDataset, targets: Sequence[str]) -> Iterator[PerformanceTargets]:
    bounds = np.searchsorted(batch.performance_rows, np.arange(batch.performances.num_rows + 1))
    written_index, pass_number = (
        batch.notes[name].to_numpy().astype(np.int64) for name in ("written_index", "pass_number")
    )
    columns = {target: read_floats(batch.notes, target) for target in targets}
    performances = sorted(
        (row["unfolding_id"], row["performance"], slice(start, end), row)
        for row, start, end in zip(batch.performances.to_pylist(), bounds, bounds[1:], strict=False)
        if end > start
    )
    for unfolding_id, group in groupby(performances, key=lambda item: item[0]):
        score = batch.scores.get(unfolding_id)
        if score is None or len(score.melody_rows) < 2:
            continue
        _, _, spans, fields = zip(*group, strict=True)
        values = {target: np.full((len(spans), len(score)), np.nan) for target in targets}
        for index, span in enumerate(spans):
            rows = score.find_rows(written_index[span], pass_number[span])
            for target in targets:
                values[target][index, rows[rows >= 0]] = columns[target][span][rows >= 0]
        yield PerformanceTargets(score, list(fields), values)


def score_expression(
    pairs: Iterable[tuple[PerformanceTargets, ExpressionPredictor]], group_by: str = "target"
) -> list[Row]:
    """Return each target's R² over the melody notes, beside that of deadpan and of the marks.

    The notes are pooled unless `group_by` is one of `GROUP_FIELDS`.
    """
    metrics = GroupedMetrics(group_by if group_by in GROUP_FIELDS else None)
    for played, predictor in pairs:
        predicted, *baseline_values = (
            compute_melody_targets(played.features, model.predict_expression(played.features))
            for model in (predictor, *_BASELINES.values())
        )
        baselines = dict(zip(_BASELINES, baseline_values, strict=True))
        measured = {target: played.get_melody_targets(target) for target in TARGETS}
        for index, fields in enumerate(played.performances):
            targets = {target: values[index] for target, values in measured.items()}
            metrics.add(fields, targets, predicted, baselines)
    return metrics.to_rows()


def evaluate_expression(
    predictor: ExpressionPredictor, source: NoteSource, group_by: str = "target"
) -> list[Row]:
    """Return `score_expression` of one predictor on all notes of `source`."""
    scores = read_performance_targets(source, predictor.melody_columns)
    return score_expression(((played, predictor) for played in scores), group_by)


class ExpressionModel(Model):
    """A model whose targets are those of the renderer."""

    @property
    def views(self) -> list[str]:
        return list(EXPRESSION_VIEWS)

    @property
    def melody_predictor(self) -> ExpressionPredictor:
        """The predictor to score with. It may skip the other voices, which no metric reads."""
        return self.create_predictor(RenderOptions())

    def evaluate(self, source: NoteSource, group_by: str) -> list[Row]:
        return evaluate_expression(self.melody_predictor, source, group_by)


@dataclass(frozen=True)
class BaselineModel(ExpressionModel):
    """A built-in model that has no parameters."""

    predictor: ExpressionPredictor

    def to_json(self) -> Json:
        return {}

    def create_predictor(
        self, options: RenderOptions, examples: NoteSource | None = None
    ) -> ExpressionPredictor:
        return self.predictor


class ExpressionLearner[M: ExpressionModel](Learner[list[PerformanceTargets], M]):
    """A learner of `ExpressionModel`s. A row of its data is one unfolded score."""

    always_scores_training_notes: ClassVar[bool] = False

    @abstractmethod
    def read_data(self, source: NoteSource) -> list[PerformanceTargets]:
        """Return the result of `read_performance_targets` with the columns to learn from."""

    def get_work_ids(self, data: list[PerformanceTargets]) -> Ints:
        return np.unique([played.work for played in data], return_inverse=True)[1]

    def count_notes(self, data: list[PerformanceTargets]) -> Ints:
        return np.array([len(row.features.melody_rows) * len(row.performances) for row in data])

    def score(
        self, data: list[PerformanceTargets], model: M, folds: Sequence[Fold[M]]
    ) -> list[Row]:
        predictors = (fold_model.melody_predictor for fold_model in list_row_models(folds))
        return score_expression(zip(data, predictors, strict=True))


def list_row_models[M: Model](folds: Sequence[Fold[M]]) -> list[M]:
    """Return, for each row of the data, the model of the fold that tests it."""
    fold_ids = np.argmax([fold.test_mask for fold in folds], axis=0)
    return [folds[fold_id].model for fold_id in fold_ids]
