"""Rules behind the `Learner` and `Model` interfaces."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, format_option
from corpus.learning.base import Fold, Json, Learner, Model, RenderOptions, ViewSchema
from corpus.learning.dataset import (
    GROUP_FIELDS,
    AnalysisScope,
    DatasetSpec,
    NoteDataset,
    NoteSource,
)
from corpus.learning.rules import plcg
from corpus.learning.rules.candidates import Candidates
from corpus.learning.rules.evaluation import (
    build_class_report,
    build_rule_report,
    evaluate_groups,
    predict_classes,
    predict_held_out,
    with_stability,
)
from corpus.learning.rules.model import RuleModel, learn_model
from corpus.learning.rules.settings import Partition, RuleSettings, SearchMethod
from corpus.learning.rules.table import (
    ClassExamples,
    EncodedColumn,
    NoteTable,
    RowIndices,
    SharedColumns,
    get_column_kind,
)
from corpus.learning.rules.vocabulary import (
    CLASSES,
    FULL,
    PAPER,
    SCORE_VIEW,
    VOCABULARIES,
    LabelSource,
)
from corpus.ml.metrics import Row
from corpus.music.columns import Bools, Ints
from corpus.rendering.features import MelodyColumns
from corpus.runtime.executor import parallel_map
from corpus.runtime.progress import Progress
lazy from corpus.learning.rules.condition_bins import ConditionBins
lazy from corpus.learning.rules.discovery import SearchConstraints, discover_rules
lazy from corpus.learning.rules.knn_regressor import MEASURE_BY_CLASS, MEASURES, KnnRegressor

# Ten rules per class converge long before this many notes, and the search is linear in them.
MAX_SEARCHED_NOTES = 400_000
_GROUPING_COLUMNS = ("work", "piece", "performance_id", "metre", "median_beat_period_sec", "bar")
_PERFORMANCE_COLUMNS = ("performance_id", *GROUP_FIELDS)
_MIN_NOTES_FOR_WORKERS = 20_000
_MIN_VALIDATION_WORKS = 3
_BARS_PER_PASSAGE = 8


@dataclass(frozen=True)
class RuleViews:
    """Where the columns that rules test come from."""

    view: str = PAPER.view
    labels: str = LabelSource.COMPUTED
    user_views: tuple[tuple[str, str], ...] = ()  # Names and queries.

    @property
    def reads_analyses(self) -> bool:
        """Whether the columns depend on any computed label but the melody."""
        return self.view == FULL.view or bool(self.user_views)

    @property
    def analyses(self) -> AnalysisScope:
        return "all" if self.reads_analyses else "melody"

    def read_table(self, source: NoteSource, columns: Iterable[str]) -> NoteTable:
        """Return `columns` for the played melody notes, by performance id and then by onset."""
        columns = list(dict.fromkeys(columns))
        field_names = [name for name in columns if name in _PERFORMANCE_COLUMNS]
        names = tuple(name for name in columns if name not in field_names)
        spec = DatasetSpec(
            MelodyColumns(SCORE_VIEW, names, self.labels, self.user_views),
            PAPER.view,
            targets=(),
            analyses=self.analyses,
        )
        # Each batch is encoded at once, so that only one is ever held as Arrow.
        played_parts, score_parts, feature_rows, feature_count = [], [], [], 0
        for batch in source.read_batches(spec):
            played = _encode_columns(batch.notes, names)
            for name in {"performance_id", *field_names}:
                column = EncodedColumn.from_arrow(batch.performances[name])
                played[name] = column.take(batch.performance_rows)
            played_parts.append(played)
            score_parts.append(_encode_columns(batch.features, names))
            feature_rows.append((batch.feature_rows + feature_count).astype(np.int32))
            feature_count += batch.features.num_rows
        codes = _concatenate_column(played_parts, "performance_id").codes
        order = np.argsort(codes, kind="stable") if (codes[1:] < codes[:-1]).any() else None
        played_columns = {
            name: _concatenate_column(played_parts, name, order)
            for name in columns
            if name in played_parts[0]
        }
        if not score_parts[0]:
            return NoteTable(played_columns, len(codes))
        score_columns = {name: _concatenate_column(score_parts, name) for name in score_parts[0]}
        rows = np.concatenate(feature_rows)
        rows = rows if order is None else rows[order]
        return NoteTable(SharedColumns(played_columns, score_columns, rows), len(codes))


def _encode_columns(table: pa.Table, names: Sequence[str]) -> dict[str, EncodedColumn]:
    available = set(table.column_names)
    return {name: EncodedColumn.from_arrow(table[name]) for name in names if name in available}


def _concatenate_column(
    parts: list[dict[str, EncodedColumn]], name: str, order: RowIndices | None = None
) -> EncodedColumn:
    column = EncodedColumn.concatenate([part[name] for part in parts])
    return column if order is None else column.take(order)


@dataclass(frozen=True)
class RuleSetModel(Model):
    """Learned or written rules, with the views whose columns they test."""

    groupings = ("class", "rule")
    render_options = ("examples",)

    rule_model: RuleModel
    rule_views: RuleViews = RuleViews()

    @property
    def views(self) -> list[str]:
        return [self.rule_views.view]

    @property
    def parameters(self) -> Json:
        user_views = [{"name": name, "query": query} for name, query in self.rule_views.user_views]
        return {"labels": self.rule_views.labels, "user_views": user_views}

    @property
    def tonal_labels(self) -> str | None:
        return self.rule_views.labels if self.rule_views.reads_analyses else None

    def to_json(self) -> Json:
        return self.rule_model.to_json()

    def read_table(self, source: NoteSource, extra_columns: Iterable[str]) -> NoteTable:
        """Return the columns that the rules need, and `extra_columns`."""
        return self.rule_views.read_table(source, [*self.rule_model.columns, *extra_columns])

    def evaluate(self, source: NoteSource, group_by: str) -> list[Row]:
        model = self.rule_model
        table = self.read_table(source, ["work" if group_by in self.groupings else group_by])
        if group_by == "rule":
            return build_rule_report(model, table)
        if group_by == "class":
            return build_class_report(table, predict_classes(model, table), model.rule_counts)
        return evaluate_groups(table, predict_classes(model, table), model.rule_counts, group_by)

    def create_predictor(
        self, options: RenderOptions, examples: NoteSource | None = None
    ) -> KnnRegressor:
        if MEASURE_BY_CLASS.keys().isdisjoint(self.rule_model.classes):
            raise CorpusError(
                f"Only rules for {', '.join(MEASURE_BY_CLASS)} can be played, and these have none."
            )
        if examples is None:
            raise CorpusError(
                "These rules were written, not learned, so no training notes say how large their "
                f"deviations are. Name a set of performances with {format_option('examples')}."
            )
        rules = [r for r in self.rule_model.rules.values() if r.target_class in MEASURE_BY_CLASS]
        attributes = (condition.attribute for rule in rules for condition in rule.conditions)
        names = tuple(dict.fromkeys([*PAPER.attributes, *attributes]))
        view = "melody_features" if names == PAPER.attributes else SCORE_VIEW
        columns = MelodyColumns(view, names, self.rule_views.labels, self.rule_views.user_views)
        batches = examples.read_batches(
            DatasetSpec(columns, "melody_targets", MEASURES, analyses=self.rule_views.analyses)
        )
        notes = NoteDataset.concatenate(list(batches)).to_table([*names, *MEASURES])
        return KnnRegressor(rules, notes, columns, PAPER.attributes)


class RuleLearner(Learner[NoteTable, RuleSetModel]):
    """Learns rules by beam search or by PLCG with FOIL. It reads and scores all notes of a set."""

    kind = "rules"
    max_training_notes = None

    def __init__(
        self, settings: RuleSettings | None = None, user_views: Sequence[ViewSchema] = ()
    ) -> None:
        settings = settings or RuleSettings()
        super().__init__(settings.seed)
        self.settings = replace(settings, max_conditions=settings.get_max_conditions())
        vocabulary = VOCABULARIES[settings.vocabulary]
        queries = tuple(dict.fromkeys((view.name, view.query) for view in user_views))
        self.rule_views = RuleViews(vocabulary.view, settings.labels, queries)
        self.analyses = self.rule_views.analyses
        user_attributes = user_views[0].column_types if settings.features and user_views else ()
        self.attributes = (*vocabulary.attributes, *user_attributes)

    @classmethod
    def from_options(cls, seed: int = 0, **options: Any) -> Self:
        cls.check_option_names(options, [field.name for field in fields(RuleSettings)])
        if (classes := options.get("classes")) is not None:
            options["classes"] = (classes,) if isinstance(classes, str) else tuple(classes)
        return cls(RuleSettings(seed=seed, **options))

    @classmethod
    def load_model(cls, body: Json, parameters: Json) -> RuleSetModel:
        user_views = tuple((view["name"], view["query"]) for view in parameters["user_views"])
        rule_views = RuleViews(parameters["views"][0], parameters["labels"], user_views)
        return RuleSetModel(RuleModel.from_json(body), rule_views)

    @property
    def parameters(self) -> Json:
        return asdict(self.settings)

    def resolve_views(self, find_view: Callable[[str], ViewSchema]) -> Self:
        settings = self.settings
        views = [find_view(name) for name in (settings.features, settings.targets) if name]
        if settings.targets:
            settings = replace(settings, classes=_select_classes(views[-1], settings.classes))
        if len({view.name for view in views}) > 1 and (
            shared := views[0].column_types.keys() & views[1].column_types.keys()
        ):
            raise CorpusError(f"Both views have the column {min(shared)!r}. Rename one of them.")
        return type(self)(settings, views)

    def read_data(self, source: NoteSource) -> NoteTable:
        columns = (*self.attributes, *self.settings.classes, *_GROUPING_COLUMNS)
        return self.rule_views.read_table(source, columns)

    def get_work_ids(self, data: NoteTable) -> Any:
        return data.columns["work"].codes

    def fit(
        self, data: NoteTable, train_masks: Sequence[Bools], progress: Progress
    ) -> Iterator[RuleSetModel]:
        if data.length > MAX_SEARCHED_NOTES:
            logging.getLogger("corpus").warning(
                f"Searching a sample of {MAX_SEARCHED_NOTES:,} melody notes, drawn with the seed "
                f"{self.seed}. The metrics are for all {data.length:,}."
            )
        is_foil = self.settings.learner == SearchMethod.FOIL
        excluded = {*self.settings.classes, *_GROUPING_COLUMNS}
        attributes = tuple(name for name in data.columns if name not in excluded)
        search = partial(_search_by_foil if is_foil else _search_by_beam, self.settings, attributes)
        tables = (data.take(sample_rows(np.flatnonzero(mask), self.seed)) for mask in train_masks)
        progress("Learning rules", 0, len(train_masks))
        is_small = is_foil or data.length < _MIN_NOTES_FOR_WORKERS
        for done, model in enumerate(parallel_map(search, tables, is_small=is_small), start=1):
            progress("Learning rules", done, len(train_masks))
            yield RuleSetModel(model, self.rule_views)

    def finalize_model(
        self, data: NoteTable, model: RuleSetModel, fold_models: Sequence[RuleSetModel]
    ) -> RuleSetModel:
        rule_model = model.rule_model.with_counts(data)
        if fold_models:
            rule_model = with_stability(rule_model, [m.rule_model for m in fold_models], data)
        return replace(model, rule_model=rule_model)

    def score(
        self, data: NoteTable, model: RuleSetModel, folds: Sequence[Fold[RuleSetModel]]
    ) -> list[Row]:
        fold_ids = np.zeros(data.length, np.int16)
        for fold_id, fold in enumerate(folds):
            fold_ids[fold.test_mask] = fold_id
        predicted = predict_held_out(data, fold_ids, [fold.model.rule_model for fold in folds])
        return build_class_report(data, predicted, model.rule_model.rule_counts)


def sample_rows(rows: RowIndices, seed: int) -> RowIndices:
    """Return `rows`, or a sorted sample of `MAX_SEARCHED_NOTES` of them."""
    if len(rows) <= MAX_SEARCHED_NOTES:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, MAX_SEARCHED_NOTES, replace=False))


def compute_passage_ids(table: NoteTable) -> Ints:
    """Return a number for each note's run of written bars, which its repeats share."""
    bars = table.columns["bar"].codes // _BARS_PER_PASSAGE
    pieces = table.columns["piece"].codes.astype(np.intp)
    return np.unique(pieces * (int(bars.max()) + 1) + bars, return_inverse=True)[1]


def _select_classes(view: ViewSchema, requested: tuple[str, ...]) -> tuple[str, ...]:
    """Return the `requested` boolean columns of `view`, or all if the default is requested."""
    types = view.column_types
    available = tuple(name for name in types if get_column_kind(types[name]) == "boolean")
    if not available:
        raise CorpusError(
            f"The view {view.name!r} has no true-or-false column to serve as a class. "
            "Select a comparison, such as velocity > 80 AS is_loud."
        )
    classes = available if tuple(requested) == CLASSES else requested
    if not set(classes) <= set(available):
        raise CorpusError(
            f"Choose classes from {', '.join(available)}, not {', '.join(classes)!r}."
        )
    return classes


def _search_by_beam(
    settings: RuleSettings, attributes: tuple[str, ...], table: NoteTable
) -> RuleModel:
    bins = ConditionBins.from_table(table, attributes, FULL.nominal)
    work_ids = table.columns["work"].codes
    has_enough_works = len(np.unique(work_ids)) >= _MIN_VALIDATION_WORKS
    groups = work_ids if has_enough_works else compute_passage_ids(table)
    examples = [ClassExamples.from_table(table, name) for name in settings.classes]
    precisions = {name: settings.get_min_precision(name) for name in settings.classes}
    constraints = SearchConstraints(precisions, settings.max_rules, settings.get_max_conditions())
    return RuleModel(discover_rules(examples, bins, groups, constraints, settings.seed))


def _search_by_foil(
    settings: RuleSettings, attributes: tuple[str, ...], table: NoteTable
) -> RuleModel:
    criteria = {
        name: plcg.ThresholdCriterion(settings.min_coverage, settings.get_min_precision(name))
        for name in settings.classes
    }
    foil = plcg.Foil(min_purity=settings.min_purity, max_conditions=settings.get_max_conditions())
    candidates = Candidates.from_table(table, attributes, FULL.nominal)
    return learn_model(table, candidates, criteria, _partition_rows(table, settings), foil)


def _partition_rows(table: NoteTable, settings: RuleSettings) -> list[RowIndices]:
    columns = table.columns
    if settings.partition == Partition.PIECE:
        return plcg.partition_by_key([columns["piece"].codes])
    if settings.partition == Partition.RANDOM:
        rng = np.random.default_rng(settings.seed)
        return plcg.partition_randomly(table.length, min(settings.random_parts, table.length), rng)
    tempos = 60 / columns["median_beat_period_sec"].to_floats()
    return plcg.partition_by_tempo_and_metre(
        columns["metre"].codes, columns["performance_id"].codes, tempos
    )
