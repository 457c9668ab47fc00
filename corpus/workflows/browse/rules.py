"""A rule model on a set, read once so that the dashboard can switch between rules instantly."""

from dataclasses import dataclass, replace

import numpy as np

from corpus.learning.rules.evaluation import (
    evaluate_classes,
    evaluate_groups,
    evaluate_rules,
    predict_classes,
)
from corpus.learning.rules.learner import RuleSetModel
from corpus.learning.rules.model import RuleModel
from corpus.learning.rules.table import ClassExamples, NoteTable
from corpus.ml.metrics import Row
from corpus.store import Store
from corpus.store.features.reader import FeatureCache
from corpus.store.features.sampling import describe_sample, sample_for_preview
from corpus.store.tables.catalogue import list_performances
from corpus.store.tables.models import load_evaluations
from corpus.store.tables.sets import PerformanceSet, find_reliable_set
from corpus.workflows.models import SetReader
from corpus.workflows.rules import describe_rules, load_rules

_KEY_COLUMNS = ("performance", "piece", "performer", "score_note_id")
_feature_cache = FeatureCache()


@dataclass(frozen=True)
class AppliedRules:
    """Rules, and the notes to score them on."""

    model: RuleModel
    notes: NoteTable

    def score_by_rule(self) -> list[Row]:
        """Return each rule in words, with its metrics."""
        pairs = zip(evaluate_rules(self.model, self.notes), describe_rules(self.model), strict=True)
        return [metrics | description for metrics, description in pairs]

    def score_by_class(self) -> list[Row]:
        """Return the metrics of each class."""
        predicted = predict_classes(self.model, self.notes)
        return evaluate_classes(self.notes, predicted, self.model.rule_counts)

    def score_by_group(self, rule_name: str, group_by: str) -> list[Row]:
        """Return one rule's metrics for each performance, piece or performer."""
        model = RuleModel.from_rules([self.model.rules[rule_name]])
        predicted = predict_classes(model, self.notes)
        return evaluate_groups(self.notes, predicted, model.rule_counts, group_by)

    def get_outcomes(self, rule_name: str, performance: str) -> dict[str, str]:
        """Return hit, miss or neutral for each score note that a rule covers in a performance."""
        notes, rule = self.notes, self.model.rules[rule_name]
        names, ids = notes.columns["performance"], notes.columns["score_note_id"]
        in_performance = names.codes == names.levels.tolist().index(performance)
        rows = np.flatnonzero(notes.to_mask(notes.find_covered(rule)) & in_performance)
        examples = ClassExamples.from_table(notes, rule.target_class)
        masks = [notes.to_mask(bits)[rows] for bits in (examples.positive, examples.negative)]
        outcomes = np.select(masks, ["hit", "miss"], "neutral")
        return dict(zip(ids.levels[ids.codes[rows]], outcomes.tolist(), strict=True))


def apply_rules(
    store: Store, model_name: str, set_name: str, use_full_set: bool = False
) -> AppliedRules:
    """Return a model's rules with the notes of a set, or of a sample of a large one."""
    model = load_rules(store, model_name)
    return _apply_model(store, model, _find_set_or_sample(store, set_name, use_full_set))


def score_rule_by_dataset(
    store: Store, model_name: str, rule_name: str, use_full_set: bool = False
) -> list[Row]:
    """Return one rule's metrics on each dataset that has matches, or on a sample of it."""
    model = load_rules(store, model_name)
    model = replace(model, rule_model=RuleModel.from_rules([model.rule_model.rules[rule_name]]))
    with store.read() as session:
        datasets = {row.dataset for row in list_performances(session) if row.alignment_id}
    rows = []
    for dataset in sorted(datasets):
        sample = _find_set_or_sample(store, dataset, use_full_set)
        (row,) = _apply_model(store, model, sample).score_by_class()
        rows.append({"dataset": dataset, "sample": describe_sample(sample) or None} | row)
    return rows


def load_held_out_metrics(store: Store) -> dict[str, tuple[str, list[Row]]]:
    """Return the method and the result of each model's cross-validation, by model name."""
    with store.read() as session:
        return {
            row["model"]: (f"{row['evaluated_on']}, {row['method']}", row["result"])
            for row in load_evaluations(session)
            if row["method"].startswith("held-out")
        }


def _find_set_or_sample(store: Store, set_name: str, use_full_set: bool) -> PerformanceSet:
    with store.read() as session:
        performance_set = find_reliable_set(session, set_name)
    return performance_set if use_full_set else sample_for_preview(performance_set)


def _apply_model(store: Store, model: RuleSetModel, sample: PerformanceSet) -> AppliedRules:
    reader = SetReader(store, sample, cache=_feature_cache)
    return AppliedRules(model.rule_model, model.read_table(reader, _KEY_COLUMNS))
