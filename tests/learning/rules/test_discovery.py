import numpy as np
import pyarrow as pa
import pytest

from corpus.learning.rules.condition_bins import ConditionBins
from corpus.learning.rules.contrast import find_contrasts
from corpus.learning.rules.discovery import SearchConstraints, discover_rules
from corpus.learning.rules.evaluation import build_class_report, with_stability
from corpus.learning.rules.model import RuleModel
from corpus.learning.rules.rule import Interval, Rule
from corpus.learning.rules.table import ClassExamples, NoteTable, pack_bits

ATTRIBUTES = ["size", "height", "colour", "noise"]
LENGTH = 9000


def generate_notes(compute_probability, seed=0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 8, LENGTH) for name in ("size", "height", "noise", "work")}
    columns |= {"colour": rng.choice(list("rgb"), LENGTH), "is_first": rng.random(LENGTH) < 0.3}
    columns["c"] = rng.random(LENGTH) < compute_probability(columns)
    return NoteTable.from_arrow(pa.table(columns))


def learn_class_rules(table, precision, max_rules, max_conditions):
    bins, works = ConditionBins.from_table(table, ATTRIBUTES), table.columns["work"].codes
    constraints = SearchConstraints({"c": precision}, max_rules, max_conditions)
    return discover_rules([ClassExamples.from_table(table, "c")], bins, works, constraints, seed=0)[
        "c"
    ].rules


def test_a_planted_rule_is_found():
    table = generate_notes(lambda n: np.where((n["size"] >= 5) & (n["colour"] == "r"), 0.9, 0.1))

    (rule,) = learn_class_rules(table, 0.85, 5, 3)

    assert rule.premise == "colour = r & size >= 5"


def test_noise_gives_no_rule():
    assert not learn_class_rules(generate_notes(lambda n: 0.45), 0.6, 5, 3)


@pytest.mark.parametrize("precision", [0.65, 0.8])
def test_the_precision_holds_on_new_notes_within_the_limits(precision):
    def compute_slope(n):
        return (n["size"] + n["height"]) / 14

    rules, new = (
        learn_class_rules(generate_notes(compute_slope), precision, 3, 2),
        generate_notes(compute_slope, seed=1),
    )

    assert len(rules) <= 3
    assert max(sum(c.constant_count for c in rule.conditions) for rule in rules) <= 2
    reached = ClassExamples.from_table(new, "c").score(new.find_covered_by_any(rules)).precision
    assert precision - 0.02 < reached < precision + 0.07


def test_rules_are_allotted_to_the_class_that_gains_from_them():
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(0, 8, LENGTH) for name in (*ATTRIBUTES, "work")}
    columns["simple"] = columns["size"] >= 5
    columns["varied"] = (columns["size"] == 0) | (columns["height"] == 7) | (columns["colour"] == 0)
    columns["random"] = rng.random(LENGTH) < 0.3
    table = NoteTable.from_arrow(pa.table(columns))
    constraints = SearchConstraints(
        dict.fromkeys(("simple", "varied", "random"), 0.9), max_rules=5, max_conditions=2
    )
    classes = [ClassExamples.from_table(table, name) for name in constraints.precisions]

    models = discover_rules(
        classes, ConditionBins.from_table(table, ATTRIBUTES), columns["work"], constraints, seed=0
    )

    assert RuleModel(models).rule_counts == {"simple": 1, "varied": 3, "random": 0}


def test_a_contrast_is_found_only_where_groups_differ():
    def find_planted_contrasts(gap):
        table = generate_notes(lambda n: 0.3 + gap * (n["is_first"] & (n["colour"] == "g")))
        is_first, passages = table.columns["is_first"].codes == 1, np.arange(LENGTH) // 50
        bins, rng = ConditionBins.from_table(table, ATTRIBUTES), np.random.default_rng(0)
        return find_contrasts(
            ClassExamples.from_table(table, "c"), bins, is_first, passages, ("a", "b"), rng
        )

    row = find_planted_contrasts(0.5)[0]

    assert (row["commoner_in"], "colour = g" in row["conditions"]) == ("a", True)
    assert row["share"] - row["other_share"] == pytest.approx(0.5, abs=0.08)
    assert find_planted_contrasts(0) == []


def test_lift_neutral_share_and_intervals():
    labels = [True, True, None, False, True, False, False, False]
    table = NoteTable.from_arrow(pa.table({"c": labels, "work": [1] * 4 + [2] * 4}))
    covered = pack_bits(np.array([1, 1, 1, 0, 0, 1, 0, 0], bool))

    (row,) = build_class_report(table, {"c": covered}, {"c": 1})

    assert (row["lift"], row["neutral_share"]) == pytest.approx((14 / 9, 0.25))
    assert (row["precision_low"], row["precision_high"]) == (0, 1)


def test_stability_counts_folds_with_much_the_same_rule():
    def create_model(low):
        return RuleModel.from_rules([Rule("c", (Interval("size", low=low),))])

    stable = with_stability(
        create_model(2), [create_model(3), create_model(7)], generate_notes(lambda n: 0.5)
    )

    assert stable.stabilities == {"c-1": 0.5}
