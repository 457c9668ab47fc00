"""Reading, writing, trying and contrasting rules. `models.py` trains and evaluates them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError
from corpus.learning.rules.learner import (
    RuleLearner,
    RuleSetModel,
    RuleViews,
    compute_passage_ids,
    sample_rows,
)
from corpus.learning.rules.model import RuleModel
from corpus.learning.rules.parser import RuleError, RuleVocabulary, parse_rule, split_rules
from corpus.learning.rules.rule import Rule
from corpus.learning.rules.sentences import format_sentence
from corpus.learning.rules.table import ClassExamples, ColumnKind, get_column_kind
from corpus.learning.rules.vocabulary import CATEGORY_VALUES, CLASSES, FULL, PAPER, SCORE_VIEW
from corpus.ml.metrics import Row
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Session, Store
from corpus.store.features import queries
from corpus.store.features.sampling import sample_for_preview
from corpus.store.tables.models import load_stored_model, save_model
from corpus.store.tables.sets import (
    PerformanceSet,
    exclude_unreliable,
    find_aligned_group,
    find_reliable_set,
    list_set_names,
)
from corpus.workflows.analyze import with_analyses
from corpus.workflows.models import SetReader, normalize_model_name, resolve_grouping
lazy from corpus.learning.rules import contrast
lazy from corpus.learning.rules.condition_bins import ConditionBins

_RULE_METRICS = ("coverage", "precision", "tp", "fp")
# Any value is valid for these: which ones the store has depends on which analyses are stored.
_UNCHECKED_ATTRIBUTES = ("harmony", "local_key")
# Rules that test only these columns need no analysis but the melody.
_BASIC_COLUMNS = {*PAPER.attributes, *CLASSES, "metre", "bar", "pitch"}


def load_rules(store: Store, model_name: str) -> RuleSetModel:
    """Return a stored model, which must be of the kind `rules`."""
    with store.read() as session:
        stored = load_stored_model(session, model_name, RuleLearner.kind)
    return RuleLearner.load_model(stored.body, stored.parameters)


def describe_rules(model: RuleModel) -> list[Row]:
    """Return each rule as conditions, in English and as SQL."""
    return [
        {
            "rule": name,
            "target_class": rule.target_class,
            "conditions": rule.premise,
            "sentence": format_sentence(rule),
            "sql": rule.to_sql(),
            "stability": model.stabilities.get(name),
        }
        for name, rule in model.rules.items()
    ]


def describe_generalization_trees(model: RuleModel) -> list[Row]:
    """Return each class's generalisation tree from the root down, with the selected rules."""
    rows = []
    for name, class_model in model.classes.items():
        tree, origins = class_model.tree, enumerate(class_model.origins, start=1)
        rule_names = {node: f"{name}-{number}" for number, node in origins}
        stack: list[tuple[int, int | None, int]] = [(len(tree) - 1, None, 0)] if tree else []
        while stack:
            index, parent, depth = stack.pop()
            node = tree[index]
            position = {"target_class": name, "node": index, "parent": parent, "depth": depth}
            text = {"chosen_as": rule_names.get(index), "conditions": node.rule.premise}
            rows.append(position | node.counts.to_row() | text)
            stack += [(child, index, depth + 1) for child in node.children]
    return rows


def list_rules(
    store: Store, model_name: str, set_name: str | None = None, progress: Progress = ignore_progress
) -> list[Row]:
    """Return a model's rules in words, each with its metrics on a set or on the training notes.

    `scored_on` names the set. It and the metrics are None for written rules without `set_name`.
    """
    with store.read() as session:
        stored = load_stored_model(session, model_name, RuleLearner.kind)
        set_names = list_set_names(session)
    model = RuleLearner.load_model(stored.body, stored.parameters)
    rules, scored_on = model.rule_model, set_name or stored.trained_on
    if rules.rules and scored_on and (set_name or (not rules.counts and scored_on in set_names)):
        metrics = model.evaluate(SetReader.from_name(store, scored_on, progress), "rule")
    elif rules.counts:
        metrics = [counts.to_row() for counts in rules.counts.values()]
    else:
        metrics, scored_on = [{}] * len(rules.rules), None
    return [
        description | {key: row.get(key) for key in _RULE_METRICS} | {"scored_on": scored_on}
        for description, row in zip(describe_rules(rules), metrics, strict=True)
    ]


def list_covered_notes(
    store: Store, model_name: str, rule_name: str | None, set_name: str, outcome: str | None = None
) -> pa.Table:
    """Return the notes that a model's rule covers. A model of one rule needs no `rule_name`.

    A note's `outcome` is `hit` for an example of the rule's class, `miss` for a counter-example
    and `neutral` for neither.
    """
    if outcome is not None and (outcome := outcome.lower()) not in queries.OUTCOME_TESTS:
        outcomes = ", ".join(queries.OUTCOME_TESTS)
        raise CorpusError(f"An outcome is one of {outcomes}, not {outcome!r}.")
    model = load_rules(store, model_name)
    rule, views = _find_rule(model.rule_model.rules, rule_name), model.rule_views
    with store.read() as session:
        performance_set = find_reliable_set(session, set_name)
    store = with_analyses(store, performance_set.performances, melody_only=not views.reads_analyses)
    with store.read() as session:
        queries.set_label_source(session, views.labels)
        return queries.fetch_covered_notes(
            session, performance_set, rule, views.view, views.user_views, outcome
        )


def _find_rule(rules: dict[str, Rule], name: str | None) -> Rule:
    if not rules:
        raise CorpusError("The model has no rules.")
    if name is None and len(rules) == 1:
        return next(iter(rules.values()))
    if name is None or name.lower() not in rules:
        problem = f"The model has no rule {name!r}" if name else "Name a rule"
        raise CorpusError(f"{problem}. Its rules are {', '.join(rules)}.")
    return rules[name.lower()]


def parse_rules(store: Store, texts: Sequence[str]) -> RuleSetModel:
    """Return the rules in `texts`, checked against the store's attributes and values."""
    lines = [line for text in texts for line in split_rules(text)]
    if not lines:
        raise RuleError("Give at least one rule, such as 'dur_next = longer => lengthen'.")
    with store.read() as session:
        kinds = _get_attribute_kinds(session)
        # The first pass finds the attributes whose stored values the second pass checks.
        rules = [
            parse_rule(line, RuleVocabulary(kinds, CATEGORY_VALUES, CLASSES)) for line in lines
        ]
        values = {
            name: CATEGORY_VALUES.get(name) or queries.list_feature_values(session, name)
            for name in {condition.attribute for rule in rules for condition in rule.conditions}
            if kinds[name] == "text" and name not in _UNCHECKED_ATTRIBUTES
        }
    vocabulary = RuleVocabulary(kinds, values, CLASSES)
    model = RuleModel.from_rules([parse_rule(line, vocabulary) for line in lines])
    view = PAPER.view if set(model.columns) <= _BASIC_COLUMNS else FULL.view
    return RuleSetModel(model, RuleViews(view))


def write_rules(
    store: Store, model_name: str, texts: Sequence[str], *, replace_model: bool = False
) -> RuleModel:
    """Store the rules in `texts` as a model, and return them."""
    model_name, model = normalize_model_name(model_name), parse_rules(store, texts)
    with store.write(f"Write the rules {model_name}") as revision:
        save_model(
            revision,
            model_name,
            RuleLearner.kind,
            model.to_json(),
            parameters=model.parameters,
            views=model.views,
            replace_model=replace_model,
        )
    return model.rule_model


def try_rules(
    store: Store,
    texts: Sequence[str],
    set_name: str,
    group_by: str = "rule",
    use_full_set: bool = True,
) -> list[Row]:
    """Return the metrics of the rules in `texts` on a set, or on a sample of a large one."""
    model = parse_rules(store, texts)
    group_by, reader = resolve_grouping(model, group_by), SetReader.from_name(store, set_name)
    if not use_full_set:
        reader = replace(reader, performance_set=sample_for_preview(reader.performance_set))
    return model.evaluate(reader, group_by)


def list_attributes(store: Store) -> list[Row]:
    """Return the attributes that a rule may test."""
    with store.read() as session:
        kinds = _get_attribute_kinds(session)
        descriptions = queries.get_column_comments(session, SCORE_VIEW)
    return [
        {
            "attribute": name,
            "kind": kind,
            "is_learned_from": name in FULL.attributes,
            "description": descriptions[name],
        }
        for name, kind in kinds.items()
    ]


def _get_attribute_kinds(session: Session) -> dict[str, ColumnKind]:
    return {
        field.name: get_column_kind(field.type)
        for field in queries.get_view_schema(session, SCORE_VIEW)
        if not field.name.endswith(("_id", "_index", "_tick"))
    }


def find_contrasts(
    store: Store, first: str, second: str, progress: Progress = ignore_progress
) -> list[Row]:
    """Return the situations that two named groups play differently.

    If one group includes the other, it stands for its remaining performances.
    """
    with store.read() as session:
        group, others = find_aligned_group(session, first), find_aligned_group(session, second)
        union = sorted(group | others, key=lambda row: row.performance_id)
        reliable = exclude_unreliable(session, PerformanceSet(f"{first} and {second}", union, []))
    group, others = group - set(reliable.excluded), others - set(reliable.excluded)
    group, others = (group - others, others) if others < group else (group, others - group)
    if not group or not others:
        raise CorpusError(f"{first!r} and {second!r} need aligned performances that differ.")
    table = RuleLearner().read_data(SetReader(store, reliable, progress))
    table = table.take(sample_rows(np.arange(table.length), seed=0))
    group_ids = [row.performance_id for row in group]
    is_first = np.isin(table.columns["performance_id"].to_floats(), group_ids)
    bins = ConditionBins.from_table(table, FULL.attributes, FULL.nominal)
    passage_ids, rows = compute_passage_ids(table), []
    for done, name in enumerate(CLASSES, start=1):
        examples, rng = ClassExamples.from_table(table, name), np.random.default_rng(0)
        rows += contrast.find_contrasts(examples, bins, is_first, passage_ids, (first, second), rng)
        progress("Seeking contrasts", done, len(CLASSES))
    return rows
