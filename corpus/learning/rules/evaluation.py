"""Coverage and precision of a rule model, with bootstrap intervals and stability across folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus.learning.rules.model import RuleModel
from corpus.learning.rules.table import (
    Bitset,
    ClassExamples,
    CoverageCounts,
    NoteTable,
    count_bits,
    pack_bits,
)

Row = dict[str, Any]

_RESAMPLE_COUNT = 1000
_QUANTILES = {"low": 0.025, "high": 0.975}
_MIN_SAME_RULE_JACCARD = 0.5


def predict_classes(model: RuleModel, table: NoteTable) -> dict[str, Bitset]:
    """Return, for each class, the notes that any of its rules covers."""
    return {
        name: table.find_covered_by_any(class_model.rules)
        for name, class_model in model.classes.items()
    }


def predict_held_out(
    table: NoteTable, fold_of_row: NDArray[np.integer], models: Sequence[RuleModel]
) -> dict[str, Bitset]:
    """Return each note's predictions by its fold's model, which must not have seen the fold."""
    pooled: dict[str, Bitset] = {}
    for fold, model in enumerate(models):
        held_out = pack_bits(fold_of_row == fold)
        for name, covered in predict_classes(model, table).items():
            pooled[name] = pooled.get(name, np.zeros_like(covered)) | covered & held_out
    return pooled


def evaluate_classes(
    table: NoteTable, predicted: Mapping[str, Bitset], rule_counts: Mapping[str, int]
) -> list[Row]:
    """Return one row for each class, as in Widmer's Table 1."""
    return [
        {
            "target_class": name,
            "rules": rule_counts[name],
            **ClassExamples.from_table(table, name).score(covered).to_row(),
        }
        for name, covered in predicted.items()
    ]


def evaluate_groups(
    table: NoteTable, predicted: Mapping[str, Bitset], rule_counts: Mapping[str, int], by: str
) -> list[Row]:
    """Return one row for each value of the column `by` and each class."""
    column = table.columns[by]
    group_count = len(column.levels) + 1
    sizes = {}
    for name, covered in predicted.items():
        examples = ClassExamples.from_table(table, name)
        sides = (examples.positive, examples.negative)
        sizes[name] = [
            np.bincount(column.codes[table.to_mask(bits)], minlength=group_count).tolist()
            for bits in (*(side & covered for side in sides), *sides)
        ]
    return [
        {
            by: column.get_value(code),
            "target_class": name,
            "rules": rule_counts[name],
            **CoverageCounts(*(size[code] for size in sizes[name])).to_row(),
        }
        for code in np.flatnonzero(np.bincount(column.codes)).tolist()
        for name in predicted
    ]


def evaluate_rules(model: RuleModel, table: NoteTable) -> list[Row]:
    """Return one row for each rule, scored on its own."""
    return [
        {
            "rule": name,
            "target_class": rule.target_class,
            "conditions": rule.premise,
            **ClassExamples.from_table(table, rule.target_class)
            .score(table.find_covered(rule))
            .to_row(),
        }
        for name, rule in model.rules.items()
    ]


def build_rule_report(model: RuleModel, table: NoteTable) -> list[Row]:
    """Return `evaluate_rules` with each rule's lift metrics and stability."""
    return [
        row
        | compute_lift_metrics(
            ClassExamples.from_table(table, rule.target_class), table.find_covered(rule)
        )
        | {"stability": model.stabilities.get(name)}
        for row, (name, rule) in zip(evaluate_rules(model, table), model.rules.items(), strict=True)
    ]


def compute_lift_metrics(examples: ClassExamples, covered: Bitset) -> Row:
    """Return precision over the base rate, and the fraction of covered notes that are neutral."""
    counts, note_count = examples.score(covered), count_bits(covered)
    lift = None
    if counts.precision is not None and counts.positives:
        lift = counts.precision * (counts.positives + counts.negatives) / counts.positives
    return {
        "lift": lift,
        "neutral_share": 1 - (counts.tp + counts.fp) / note_count if note_count else None,
    }


def build_class_report(
    table: NoteTable, predicted: Mapping[str, Bitset], rule_counts: Mapping[str, int]
) -> list[Row]:
    """Return `evaluate_classes` with lift metrics and 95% intervals from resampling works."""
    codes = table.columns["work"].codes
    works = np.flatnonzero(np.bincount(codes))
    rng = np.random.default_rng(0)
    draws = rng.multinomial(len(works), np.full(len(works), 1 / len(works)), _RESAMPLE_COUNT)
    rows = evaluate_classes(table, predicted, rule_counts)
    for row, (name, covered) in zip(rows, predicted.items(), strict=True):
        examples = ClassExamples.from_table(table, name)
        tp, fp, positives = (
            draws @ np.bincount(codes[table.to_mask(bits)], minlength=works[-1] + 1)[works]
            for bits in (
                examples.positive & covered,
                examples.negative & covered,
                examples.positive,
            )
        )
        row |= compute_lift_metrics(examples, covered)
        row |= _compute_interval("coverage", tp, positives, len(works))
        row |= _compute_interval("precision", tp, tp + fp, len(works))
    return rows


def with_stability(model: RuleModel, others: Sequence[RuleModel], table: NoteTable) -> RuleModel:
    """Return `model` with the fraction of `others` that have a similar rule, for each rule."""
    classes = {}
    for name, class_model in model.classes.items():
        fractions = [
            sum(
                table.find_most_similar(rule, o.classes[name].rules)[1] >= _MIN_SAME_RULE_JACCARD
                for o in others
            )
            / len(others)
            for rule in class_model.rules
        ]
        classes[name] = replace(class_model, stabilities=tuple(fractions))
    return RuleModel(classes)


def _compute_interval(
    name: str, numerators: NDArray[np.int64], denominators: NDArray[np.int64], work_count: int
) -> Row:
    ratios = numerators[denominators > 0] / denominators[denominators > 0]
    return {
        f"{name}_{end}": float(np.quantile(ratios, quantile))
        if work_count > 1 and len(ratios)
        else None
        for end, quantile in _QUANTILES.items()
    }
