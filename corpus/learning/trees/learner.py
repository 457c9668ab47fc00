"""Evolved regression trees behind the `Learner` and `Model` interfaces."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from corpus.learning.base import Fold, Json, Learner, Model, RenderOptions
from corpus.learning.dataset import GROUP_FIELDS, NoteSource
from corpus.learning.expression import GroupedMetrics
from corpus.learning.trees.dataset import (
    FEATURE_VIEW,
    PAPER_INPUTS,
    RICH_INPUTS,
    TreeDataset,
    build_input_matrix,
    check_learnable,
    read_tree_batches,
    read_tree_dataset,
    split_targets,
)
from corpus.learning.trees.settings import TreeInputs, TreeSettings
from corpus.learning.trees.tree import Population
from corpus.ml.metrics import Row, evaluate_targets
from corpus.music.columns import Bools, Floats, Ints
from corpus.rendering.features import Expression, MelodyColumns, ScoreFeatures
from corpus.rendering.marks import compute_marked_expression
from corpus.rendering.renderer import MEAN_VELOCITY, VELOCITY_SPREAD
from corpus.runtime.executor import parallel_map
from corpus.runtime.progress import Progress
lazy from corpus.learning.trees.evolution import (
    HoldoutTrial,
    predict_baselines,
    run_evolution,
    start_evolution,
)

_MIN_NOTES_FOR_WORKERS = 5000
# The limits of a rendered note, as ratios to its notated inter-onset interval and duration.
_MIN_IOI_RATIO, _MIN_DURATION_RATIO = 0.2, 0.02


@dataclass(frozen=True)
class TreePredictor:
    """Converts the trees' targets to expression. With `rank`, one tree predicts alone."""

    population: Population
    rank: int | None

    @property
    def melody_columns(self) -> MelodyColumns:
        return MelodyColumns(FEATURE_VIEW, self.population.input_names)

    def predict_expression(self, features: ScoreFeatures) -> Expression:
        """Return the marked expression, with the melody's values replaced by the predictions."""
        marked, rows = compute_marked_expression(features), features.melody_rows
        if len(rows) == 0:
            return marked
        inputs = build_input_matrix(features.melody, self.population.input_names)
        duration_ratio, delay_quarters, energy = self.population.predict(inputs, self.rank).T
        iois = np.diff(features.onset_quarter[rows])
        ioi_ratio = 1 + np.diff(delay_quarters) / np.where(iois > 0, iois, np.inf)
        timing = np.log(np.append(ioi_ratio, 1).clip(_MIN_IOI_RATIO, 1 / _MIN_IOI_RATIO))
        return replace(marked, timing=np.zeros(len(features))).with_melody(
            features,
            timing,
            energy * MEAN_VELOCITY / VELOCITY_SPREAD - marked.velocity[rows],
            np.log(duration_ratio.clip(_MIN_DURATION_RATIO)) - timing - marked.articulation[rows],
        )


@dataclass(frozen=True, eq=False)
class TreePopulationModel(Model):
    """A population of trees.

    `fit` sets `baselines`, which are not stored: the predictions of simpler models with the same
    training notes, for the notes that this model is scored on.
    """

    groupings = ("target", "rank")
    render_options = ("rank",)

    population: Population
    baselines: dict[str, Floats] = field(default_factory=dict)

    @property
    def views(self) -> list[str]:
        return ["hazan_notes"]

    @property
    def tonal_labels(self) -> str | None:
        return None if self.population.input_names == PAPER_INPUTS else "published"

    def to_json(self) -> Json:
        return self.population.to_json()

    def evaluate(self, source: NoteSource, group_by: str) -> list[Row]:
        ranks = range(1, len(self.population.ranked_trees) + 1) if group_by == "rank" else [None]
        metrics = GroupedMetrics(None if group_by == "target" else group_by)
        for data in read_tree_batches(source, self.population.input_names):
            played, starts = data.played, [0]
            if group_by not in self.groupings:
                starts = np.flatnonzero(np.diff(data.examples.fragments, prepend=-1)).tolist()
            spans = list(map(slice, starts, [*starts[1:], None], strict=False))
            groups = data.table.select(GROUP_FIELDS)
            for rank in ranks:
                predicted = data.predict(self.population, rank)
                for span in spans:
                    group = groups[span][:1].to_pylist() or [{}]
                    metrics.add(
                        group[0] | {"rank": rank},
                        {target: values[span] for target, values in played.items()},
                        {target: values[span] for target, values in predicted.items()},
                        {},
                    )
        return metrics.to_rows()

    def create_predictor(
        self, options: RenderOptions, examples: NoteSource | None = None
    ) -> TreePredictor:
        if options.rank is not None:
            self.population.get_ranked_tree(options.rank)  # Raises if it is out of range.
        return TreePredictor(self.population, options.rank)


class TreeLearner(Learner[TreeDataset, TreePopulationModel]):
    """Evolves trees. An interrupted run keeps the best population that it has reached."""

    kind = "trees"
    keeps_interrupted_model = True
    analyses = "piano"

    def __init__(self, settings: TreeSettings | None = None) -> None:
        self.settings = settings or TreeSettings()
        super().__init__(self.settings.seed)

    @classmethod
    def from_options(cls, seed: int = 0, **options: Any) -> Self:
        cls.check_option_names(options, [setting.name for setting in fields(TreeSettings)])
        return cls(TreeSettings.from_options(seed=seed, **options))

    @classmethod
    def load_model(cls, body: Json, parameters: Json) -> TreePopulationModel:
        return TreePopulationModel(Population.from_json(body))

    @property
    def parameters(self) -> Json:
        return asdict(self.settings)

    def read_data(self, source: NoteSource) -> TreeDataset:
        is_paper = self.settings.inputs == TreeInputs.SIX
        data = read_tree_dataset(source, PAPER_INPUTS if is_paper else RICH_INPUTS)
        check_learnable(data.examples, repr(source.name), data.warnings)
        return data

    def get_work_ids(self, data: TreeDataset) -> Ints:
        return data.work_ids

    def list_warnings(self, data: TreeDataset) -> list[str]:
        return data.warnings

    def fit(
        self, data: TreeDataset, train_masks: Sequence[Bools], progress: Progress
    ) -> Iterator[TreePopulationModel]:
        examples, fold_masks = data.examples, train_masks[1:]
        for number, mask in enumerate(fold_masks, start=1):
            check_learnable(examples.take(mask), f"Without fold {number}, the set")
        progress("Evolving trees", 0, 1)
        evolution = start_evolution(examples, self.settings)
        try:
            with _defer_interrupt() as check_interrupt:

                def report_step(step: int) -> None:
                    check_interrupt()
                    progress("Evolving trees", step, evolution.step_count)

                run_evolution(evolution, report_step)
            baselines = predict_baselines(HoldoutTrial(examples, examples.inputs, self.settings))
        except Exception:
            raise
        except BaseException:
            yield TreePopulationModel(evolution.build_population())
            raise
        yield TreePopulationModel(evolution.build_population(), baselines)
        if fold_masks:
            yield from self.fit_folds(data, fold_masks, progress)

    def fit_folds(
        self, data: TreeDataset, train_masks: Sequence[Bools], progress: Progress
    ) -> Iterator[TreePopulationModel]:
        """Yield a model for each mask, with the baselines' predictions for the other rows."""
        examples = data.examples
        trials = (
            HoldoutTrial(examples.take(mask), examples.inputs[~mask], self.settings)
            for mask in train_masks
        )
        progress("Cross-validating", 0, len(train_masks))
        models = parallel_map(_run_trial, trials, is_small=len(examples) < _MIN_NOTES_FOR_WORKERS)
        for done, model in enumerate(models, start=1):
            progress("Cross-validating", done, len(train_masks))
            yield model

    def score(
        self,
        data: TreeDataset,
        model: TreePopulationModel,
        folds: Sequence[Fold[TreePopulationModel]],
    ) -> list[Row]:
        predicted = np.empty_like(data.examples.targets)
        baselines = {name: np.empty_like(predicted) for name in folds[0].model.baselines}
        for fold in folds:
            inputs = data.examples.inputs[fold.test_mask]
            predicted[fold.test_mask] = fold.model.population.predict(inputs)
            for name, values in fold.model.baselines.items():
                baselines[name][fold.test_mask] = values
        by_target = {name: split_targets(values) for name, values in baselines.items()}
        return evaluate_targets(data.played, split_targets(predicted), by_target)


def _run_trial(trial: HoldoutTrial) -> TreePopulationModel:
    evolution = start_evolution(trial.training, trial.settings)
    run_evolution(evolution)
    # Ranking the trees takes time, and a fold needs only their sum.
    population = Population(trial.training.input_names, [], evolution.build_model(), [])
    return TreePopulationModel(population, predict_baselines(trial))


@contextmanager
def _defer_interrupt() -> Iterator[Callable[[], None]]:
    """Defer SIGINT until the yielded function is called, so that no step is left half done."""
    is_pending = threading.Event()

    def check_interrupt() -> None:
        if is_pending.is_set():
            raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield check_interrupt
        return
    previous_handler = signal.signal(signal.SIGINT, lambda *_: is_pending.set())
    try:
        yield check_interrupt
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    check_interrupt()
