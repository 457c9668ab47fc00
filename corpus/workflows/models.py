"""Training, loading, listing and evaluating models of every kind."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from corpus.errors import CorpusError, format_option
from corpus.learning.registry import BUILT_IN_KIND, BUILT_IN_MODELS, LEARNERS, get_learner_type
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.features.queries import list_piano_score_ids, rewind_to
from corpus.store.features.sampling import (
    describe_sample,
    list_aligned,
    sample_for_training,
    sample_performances,
)
from corpus.store.tables.models import (
    StoredModel,
    check_replaceable,
    compute_training_inputs,
    is_model_stale,
    list_stored_models,
    load_stored_model,
    save_evaluation,
    save_model,
)
from corpus.store.tables.sets import PerformanceSet, find_reliable_set, find_set
lazy from corpus.learning.base import (
    ExpressionPredictor,
    Learner,
    Model,
    RenderOptions,
    TrainingResult,
    fit_and_score,
)
lazy from corpus.learning.dataset import GROUP_FIELDS, DatasetSpec, NoteDataset
lazy from corpus.learning.expression import evaluate_expression
lazy from corpus.pretrained.registry import PRETRAINED_MODELS
lazy from corpus.store.features.reader import FeatureCache, read_batches
lazy from corpus.store.tables.provenance import find_pretrained_overlap, find_training_overlap
lazy from corpus.workflows.analyze import ensure_score_analyses, with_score_analyses
lazy from corpus.workflows.user_views import find_view_schema

MAX_EXAMPLE_NOTES = 120_000  # Each note to render is compared with every example.
_MAX_LISTED_WORKS = 20
_log = logging.getLogger("corpus")
# The last predictor that was built from a model's training notes, which never change.
_predictor_cache: dict[str, tuple[StoredModel, ExpressionPredictor]] = {}


@dataclass(frozen=True, eq=False)
class SetReader:
    """The `NoteSource` for a set in a store. It never writes.

    Missing and stale analyses are computed in memory. With `as_of`, a past revision is read as it
    was stored.
    """

    store: Store
    performance_set: PerformanceSet
    progress: Progress = ignore_progress
    as_of: int | None = None
    cache: FeatureCache | None = None

    @classmethod
    def from_name(
        cls, store: Store, set_name: str, progress: Progress = ignore_progress
    ) -> SetReader:
        """Return a reader of the set's reliably aligned performances."""
        with store.read() as session:
            return cls(store, find_reliable_set(session, set_name), progress)

    @property
    def name(self) -> str:
        return self.performance_set.name

    def read_batches(self, spec: DatasetSpec) -> Iterator[NoteDataset]:
        """Yield the columns of `spec` for all notes of the set."""
        store, performance_set = self.store, self.performance_set
        if self.as_of is None:
            aligned = performance_set.select_performances(list_aligned(performance_set))
            score_ids = _list_scores_to_analyze(store, aligned, spec.analyses)
            melody_only = spec.analyses == "melody"
            store = with_score_analyses(store, score_ids, self.progress, melody_only=melody_only)
        return read_batches(
            store, performance_set, spec, self.progress, as_of=self.as_of, cache=self.cache
        )

    def sample(self, max_notes: int) -> SetReader:
        """Return a reader of a fixed sample of about `max_notes` notes, or `self`."""
        sample = sample_performances(self.performance_set, max_notes, seed=0)
        return self if sample is self.performance_set else replace(self, performance_set=sample)


@dataclass(frozen=True, eq=False)
class LoadedModel:
    """A model by name. A built-in one has no `stored` row."""

    name: str
    model: Model
    stored: StoredModel | None = None
    is_stale: bool = False  # Whether the data or views that it learned from have changed since.

    @property
    def warnings(self) -> list[str]:
        message = f"The model {self.name!r} is stale: what it learned from has changed."
        return [f"{message} Learn it again."] if self.is_stale else []


@dataclass(frozen=True)
class Evaluation:
    """A model's metrics on a set."""

    rows: list[dict[str, Any]]
    is_stale: bool
    training_works: list[str]  # The scored works that the model was trained on.
    warnings: list[str]


def train_model[Data, M: Model](
    store: Store,
    learner: Learner[Data, M],
    set_name: str,
    model_name: str,
    *,
    fold_count: int | None = None,
    replace_model: bool = False,
    progress: Progress = ignore_progress,
) -> TrainingResult[M]:
    """Train on a set, or on a sample of a large one, and store the model with its metrics.

    With `fold_count`, the returned metrics are for held-out works.
    """
    model_name = normalize_model_name(model_name)
    if not replace_model:
        with store.read() as session:
            check_replaceable(session, model_name, learner.kind)
    learner = learner.resolve_views(partial(find_view_schema, store))
    with store.read() as session:
        performance_set = find_set(session, set_name)
    score_ids = _list_scores_to_analyze(store, performance_set, learner.analyses)
    ensure_score_analyses(store, score_ids, f"Analyze {performance_set.name}", progress)
    with store.read() as session:
        sample = find_reliable_set(session, set_name)
        with_analyses = learner.analyses != "melody"
        inputs = compute_training_inputs(session, sample, with_analyses=with_analyses)
    if learner.max_training_notes:
        sample = sample_for_training(sample, learner.max_training_notes, learner.seed)
    data = learner.read_data(SetReader(store, sample, progress))
    result = fit_and_score(learner, data, fold_count, progress)

    model, evaluations = result.model, {}
    suffix = f", in {describe_sample(sample)}" if sample.sampled_from else ""
    if result.training_rows is not None:
        evaluations[f"training notes{suffix}"] = result.training_rows
    if result.held_out_rows is not None:
        if overlap := report_pretrained_overlap(store, performance_set, model.tonal_labels):
            suffix += f" (of these works, {overlap})"
        evaluations[f"held-out works, {fold_count} folds{suffix}"] = result.held_out_rows
    parameters = learner.parameters | model.parameters
    if learner.keeps_interrupted_model:
        parameters["is_interrupted"] = result.is_interrupted
    noun = learner.kind if learner.kind.endswith("s") else f"{learner.kind} model"
    with store.write(f"Learn the {noun} {model_name} from {inputs.trained_on}") as revision:
        model_id = save_model(
            revision,
            model_name,
            learner.kind,
            model.to_json(),
            parameters=parameters,
            views=model.views,
            seed=learner.seed,
            inputs=inputs,
            replace_model=replace_model,
        )
        for method, rows in evaluations.items():
            save_evaluation(revision, model_id, inputs.trained_on, method, rows)
    if result.interruption and not isinstance(result.interruption, KeyboardInterrupt):
        raise result.interruption
    warnings = ["Interrupted. The best model so far is kept."] if result.is_interrupted else []
    return replace(result, method=[*evaluations][-1], warnings=[*result.warnings, *warnings])


def normalize_model_name(name: str) -> str:
    """Return `name` without surrounding spaces. Raise CorpusError if it is blank."""
    if not name.strip():
        raise CorpusError(f"Give the model a name, such as my-rules, not {name!r}.")
    return name.strip()


def _list_scores_to_analyze(store: Store, performance_set: PerformanceSet, scope: str) -> list[int]:
    if scope != "piano":
        return performance_set.score_ids
    with store.read() as session:
        return list_piano_score_ids(session, performance_set)


def list_models(store: Store, kind: str | None = None) -> list[dict[str, Any]]:
    """Return the stored models by name: all, or those of one `kind`."""
    with store.read() as session:
        return [
            row | {"is_stale": is_model_stale(session, row["model"])}
            for row in sorted(list_stored_models(session), key=lambda row: row["model"])
            if kind in (None, row["kind"])
        ]


def get_model_kinds(store: Store) -> dict[str, str]:
    """Return each model's kind by name: the stored ones, newest first, and the built-in ones."""
    with store.read() as session:
        kinds = {row["model"]: row["kind"] for row in list_stored_models(session)}
    return kinds | {name: BUILT_IN_KIND for name in BUILT_IN_MODELS if name not in kinds}


def load_model(store: Store, name: str) -> LoadedModel:
    """Return the stored or built-in model `name`. A built-in one needs no store."""
    key = name.strip().lower()
    if key in BUILT_IN_MODELS and (
        not store.exists() or get_model_kinds(store).get(name, BUILT_IN_KIND) == BUILT_IN_KIND
    ):
        return LoadedModel(key, BUILT_IN_MODELS[key]())
    with store.read() as session:
        stored, is_stale = load_stored_model(session, name), is_model_stale(session, name)
    if stored.kind not in LEARNERS:
        raise CorpusError(f"This release can't load the model {name!r} of kind {stored.kind!r}.")
    model = get_learner_type(stored.kind).load_model(stored.body, stored.parameters)
    return LoadedModel(stored.name, model, stored, is_stale)


def create_predictor(
    store: Store,
    loaded: LoadedModel,
    options: RenderOptions,
    progress: Progress = ignore_progress,
) -> ExpressionPredictor:
    """Return the predictor that renders with `loaded` under `options`."""
    model, stored = loaded.model, loaded.stored
    for name, is_set, purpose in (
        ("rank", options.rank is not None, "chooses among trees"),
        ("examples", options.examples, "gives numbers to rules"),
        ("weights", options.weights, "changes KTH weights"),
    ):
        if is_set and name not in model.render_options:
            option = format_option(name).replace("--weights", "--weight")
            raise CorpusError(f"{option} {purpose}, and the model {loaded.name!r} has none.")
    set_name = options.examples or (stored and stored.trained_on)
    if "examples" not in model.render_options or not stored or not set_name:
        return model.create_predictor(options)
    as_of = None if options.examples else stored.trained_at_revision
    if as_of and (cached := _predictor_cache.get("last")) and cached[0] == stored:
        return cached[1]
    with store.read() as session, rewind_to(session, as_of):
        examples = find_reliable_set(session, set_name)
    examples = sample_for_training(examples, MAX_EXAMPLE_NOTES, stored.seed or 0, 2)
    predictor = model.create_predictor(options, SetReader(store, examples, progress, as_of))
    if as_of:
        _predictor_cache["last"] = stored, predictor
    return predictor


def evaluate_model(
    store: Store,
    model_name: str,
    set_name: str,
    group_by: str | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Return a model's metrics on a set, and log which works are not held out. Nothing is written.

    With `group_by="expression"`, a model of any kind is scored on the expression that it renders.
    """
    loaded = load_model(store, model_name)
    group_by = resolve_grouping(loaded.model, group_by, ["expression"])
    reader = SetReader.from_name(store, set_name, progress)
    if group_by == "expression":
        predictor = create_predictor(store, loaded, RenderOptions(), progress)
        rows = evaluate_expression(predictor, reader)
    else:
        rows = loaded.model.evaluate(reader, group_by)
    training_works = _report_overlap(store, loaded, reader.performance_set)
    return Evaluation(rows, loaded.is_stale, training_works, loaded.warnings)


def resolve_grouping(model: Model, group_by: str | None, extra: Sequence[str] = ()) -> str:
    """Return `group_by` in lower case, or the model's default. Raise if it is not valid."""
    valid = [*model.groupings, *extra, *GROUP_FIELDS]
    grouping = (group_by or "").strip().lower() or valid[0]
    if grouping not in valid:
        raise CorpusError(f"This model is scored by {', '.join(valid)}; not by {grouping!r}.")
    return grouping


def _report_overlap(
    store: Store, loaded: LoadedModel, performance_set: PerformanceSet
) -> list[str]:
    """Log and return the set's works that the model was trained on. Check the others as well."""
    stored = loaded.stored
    if not stored or stored.trained_on is None or stored.trained_at_revision is None:
        return []
    with store.read() as session:
        works = find_training_overlap(
            session, performance_set, stored.trained_on, stored.trained_at_revision
        )
    if works:
        work_count = len({row.work for row in list_aligned(performance_set)})
        _log.warning(
            f"The model {stored.name!r} was trained on {len(works)} of the {work_count} scored "
            f"work(s), so their figures are not held out: {_format_works(works)}."
        )
    others = (row for row in performance_set.performances if row.work not in works)
    report_pretrained_overlap(
        store, performance_set.select_performances(others), loaded.model.tonal_labels
    )
    return works


def report_pretrained_overlap(
    store: Store, performance_set: PerformanceSet, tonal_labels: str | None
) -> str:
    """Log which of the set's works a pretrained model was trained on. Return a summary, or ""."""
    with store.read() as session:
        overlap = find_pretrained_overlap(session, performance_set, tonal_labels)
    summaries = []
    for name, works in overlap.items():
        model = PRETRAINED_MODELS[name]
        _log.warning(
            f"Not held out throughout: the shipped {model.file_name}, which {model.purpose}, was "
            f"trained on {len(works)} of the scored works: {_format_works(works)}."
        )
        summaries.append(f"{model.file_name} was trained on {len(works)}")
    return ", ".join(summaries)


def _format_works(works: Sequence[str]) -> str:
    omitted_count = len(works) - _MAX_LISTED_WORKS
    suffix = f"; and {omitted_count} more" if omitted_count > 0 else ""
    return "; ".join(works[:_MAX_LISTED_WORKS]) + suffix
