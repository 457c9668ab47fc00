"""The interfaces that every kind of model implements, and cross-validation over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, format_option
from corpus.learning.dataset import AnalysisScope, NoteSource
from corpus.ml.cross_validation import assign_folds
from corpus.ml.metrics import Row
from corpus.music.columns import Bools, Ints
from corpus.rendering.features import Expression, MelodyColumns, ScoreFeatures
from corpus.runtime.progress import Progress, ignore_progress

MAX_SEED = 2**63 - 1
MAX_TRAINING_NOTES = 500_000  # Played notes, of which the melody is a part.

type Json = dict[str, Any]


@dataclass(frozen=True)
class RenderOptions:
    """How to render a score. The last three options each apply to one kind of model."""

    tempo_qpm: float | None = None  # The median tempo; by default, the score's.
    amount: float = 1.0  # The factor on all expression: 0 is deadpan.
    repeats: bool = True
    rank: int | None = None  # One tree of a population; by default, the whole model.
    examples: str | None = None  # The set that sizes rules' deviations; by default, their own.
    weights: Mapping[str, float] = field(default_factory=dict, hash=False)  # Of KTH rules.


class ExpressionPredictor(Protocol):
    """A model of any kind, as the renderer uses it."""

    @property
    def melody_columns(self) -> MelodyColumns | None:
        """The columns that `ScoreFeatures.melody` must have."""

    def predict_expression(self, features: ScoreFeatures, /) -> Expression:
        """Return the timing, velocity and articulation of every note."""


class Model(ABC):
    """A trained model: it can be saved as JSON, evaluated on a set, and rendered."""

    # The values of `group_by` besides `GROUP_FIELDS` and "expression". The first is the default.
    groupings: ClassVar[tuple[str, ...]] = ("target",)
    # Which of `rank`, `examples` and `weights` in `RenderOptions` the model accepts.
    render_options: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def views(self) -> list[str]:
        """The views that the model learned from. It is stale once their SQL changes."""

    @property
    def parameters(self) -> Json:
        """What `Learner.load_model` needs besides the JSON body."""
        return {}

    @property
    def tonal_labels(self) -> str | None:
        """Which keys, harmonies and phrases the model reads: computed, published or None."""
        return "computed"

    @abstractmethod
    def to_json(self) -> Json:
        """Return the body that `Learner.load_model` reads."""

    @abstractmethod
    def evaluate(self, source: NoteSource, group_by: str) -> list[Row]:
        """Return the metrics on all notes of `source`, by one of `groupings` or `GROUP_FIELDS`."""

    @abstractmethod
    def create_predictor(
        self, options: RenderOptions, examples: NoteSource | None = None
    ) -> ExpressionPredictor:
        """Return the predictor to render with. `examples` is for models that accept that option."""


@dataclass(frozen=True)
class ViewSchema:
    """A user's saved view, with the type of each column that it adds."""

    name: str
    query: str
    column_types: dict[str, pa.DataType]


@dataclass(frozen=True, eq=False)
class Fold[M: Model]:
    """A model, and the rows of the training data on which to score it."""

    model: M
    test_mask: Bools


@dataclass(frozen=True)
class TrainingResult[M: Model]:
    """A model, with its metrics on the training notes, on held-out works, or both."""

    model: M
    training_rows: list[Row] | None
    held_out_rows: list[Row] | None
    details: list[Row]  # The metrics by `Learner.detail_grouping`, if there is one.
    warnings: list[str]
    interruption: BaseException | None = None
    method: str = ""  # Which notes `rows` are for. `train_model` sets it.

    @property
    def rows(self) -> list[Row]:
        """The held-out metrics if there are any, and else those on the training notes."""
        return self.held_out_rows or self.training_rows or []

    @property
    def is_interrupted(self) -> bool:
        return self.interruption is not None


class Learner[Data, M: Model](ABC):
    """A learning algorithm with its settings. `Data` is its own in-memory form of the notes."""

    kind: ClassVar[str]  # The key in `LEARNERS`, and the `kind` of its stored models.
    max_training_notes: ClassVar[int | None] = MAX_TRAINING_NOTES  # A larger set is sampled.
    detail_grouping: ClassVar[str | None] = None
    # Whether a cross-validation also reports the metrics on the training notes.
    always_scores_training_notes: ClassVar[bool] = True
    # Whether an interrupted run keeps the first model that `fit` has yielded.
    keeps_interrupted_model: ClassVar[bool] = False
    analyses: AnalysisScope = "all"

    def __init__(self, seed: int = 0) -> None:
        if not 0 <= seed <= MAX_SEED:
            raise CorpusError(f"{format_option('seed', seed)} must be from 0 to {MAX_SEED}.")
        self.seed = seed

    @classmethod
    def from_options(cls, seed: int = 0, **options: Any) -> Self:
        """Return a learner with the options of `corpus learn KIND`."""
        cls.check_option_names(options, ["seed"])
        return cls(seed)

    @classmethod
    def check_option_names(cls, names: Collection[str], valid_names: Sequence[str]) -> None:
        """Raise CorpusError if any of `names` is not among `valid_names`."""
        if unknown := set(names) - set(valid_names):
            raise CorpusError(
                f"The learner {cls.kind} has no setting {min(unknown)!r}. "
                f"It takes {', '.join(valid_names)}."
            )

    @classmethod
    @abstractmethod
    def load_model(cls, body: Json, parameters: Json) -> M:
        """Return the model that was stored with this body and these parameters."""

    @property
    def parameters(self) -> Json:
        """The settings to store with the model."""
        return {}

    def resolve_views(self, find_view: Callable[[str], ViewSchema]) -> Self:
        """Return the learner with the saved views that its settings name looked up."""
        return self

    @abstractmethod
    def read_data(self, source: NoteSource) -> Data:
        """Return the training data."""

    @abstractmethod
    def get_work_ids(self, data: Data) -> Ints:
        """Return a number for the work of each row of `data`."""

    def count_notes(self, data: Data) -> Ints | None:
        """Return the number of notes in each row of `data`, or None if a row is one note."""
        return None

    @abstractmethod
    def fit(self, data: Data, train_masks: Sequence[Bools], progress: Progress) -> Iterator[M]:
        """Yield a model for each mask over the rows of `data`.

        The first mask selects all rows and gives the model to store. The others are the folds.
        """

    def finalize_model(self, data: Data, model: M, fold_models: Sequence[M]) -> M:
        """Return `model` with any statistics that compare it with the models of the folds."""
        return model

    @abstractmethod
    def score(self, data: Data, model: M, folds: Sequence[Fold[M]]) -> list[Row]:
        """Return the metrics of `model`, estimated from the pooled predictions of `folds`."""

    def score_details(self, data: Data, model: M, folds: Sequence[Fold[M]]) -> list[Row]:
        """Return the metrics by `detail_grouping`."""
        return []

    def list_warnings(self, data: Data) -> list[str]:
        """Return what the user should know about `data`, such as notes that were left out."""
        return []

    def create_test_masks(self, data: Data, fold_count: int) -> list[Bools]:
        """Return the rows that each fold holds out. All rows of a work are in one fold."""
        work_ids, rng = self.get_work_ids(data), np.random.default_rng(self.seed)
        if (note_counts := self.count_notes(data)) is None:
            fold_ids = assign_folds(work_ids, fold_count, rng)
        else:
            fold_ids = assign_folds(np.repeat(work_ids, note_counts), fold_count, rng)
            fold_ids = fold_ids[note_counts.cumsum() - 1]
        return [fold_ids == fold_id for fold_id in range(fold_count)]


def fit_and_score[Data, M: Model](
    learner: Learner[Data, M],
    data: Data,
    fold_count: int | None = None,
    progress: Progress = ignore_progress,
) -> TrainingResult[M]:
    """Return the model of all `data` and its metrics: with `fold_count`, on held-out works."""
    test_masks = [] if fold_count is None else learner.create_test_masks(data, fold_count)
    all_rows = np.ones(len(learner.get_work_ids(data)), bool)
    models: list[M] = []
    interruption = None
    try:
        for model in learner.fit(data, [all_rows, *(~mask for mask in test_masks)], progress):
            models.append(model)  # One at a time, so that they survive an interruption.
    except Exception:
        raise
    except BaseException as error:  # Ctrl-C, or a dashboard page that the user has left.
        if not (models and learner.keeps_interrupted_model):
            raise
        interruption, models, test_masks = error, models[:1], []
    model = learner.finalize_model(data, models[0], models[1:])
    training = [Fold(model, all_rows)]
    held_out = list(map(Fold, models[1:], test_masks, strict=True))
    scores_training = learner.always_scores_training_notes or not held_out
    return TrainingResult(
        model,
        learner.score(data, model, training) if scores_training else None,
        learner.score(data, model, held_out) if held_out else None,
        learner.score_details(data, model, held_out or training),
        learner.list_warnings(data),
        interruption,
    )
