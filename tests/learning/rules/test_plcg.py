import json

import numpy as np
import pyarrow as pa
import pytest

from corpus.learning.rules.candidates import Candidates
from corpus.learning.rules.evaluation import evaluate_groups, predict_classes, predict_held_out
from corpus.learning.rules.model import RuleModel, learn_model
from corpus.learning.rules.plcg import (
    Foil,
    ThresholdCriterion,
    partition_by_key,
    partition_by_tempo_and_metre,
    partition_randomly,
)
from corpus.learning.rules.rule import Interval, OneOf, Rule
from corpus.learning.rules.table import ClassExamples, NoteTable

ATTRIBUTES = ["direction", "strength", "interval", "duration", "degree"]
PLANTED = {
    Rule("c", (OneOf("direction", ("up",)), Interval("interval", low=8))),
    Rule("c", (Interval("duration", high=0.25), Interval("strength", high=1))),
}


def generate_notes(seed, length=12_000, *, label=None):
    rng = np.random.default_rng(seed)
    notes = {
        "piece": rng.integers(8, size=length),
        "direction": rng.choice(["up", "down", "same"], length),
        "strength": rng.integers(5, size=length),
        "interval": rng.integers(12, size=length),
        "duration": rng.choice([0.25, 0.5, 1, 2], length),
        "degree": rng.choice(list("abcdefg"), length),
    }
    table = NoteTable.from_arrow(pa.table(notes))
    probability = (
        label(notes)
        if label
        else np.where(table.to_mask(table.find_covered_by_any(PLANTED)), 0.9, 0.2)
    )
    notes["c"] = pa.array(rng.random(length) < probability, mask=rng.random(length) < 0.1)
    return NoteTable.from_arrow(pa.table(notes))


def learn_by_plcg(table, learner=None, parts=None):
    parts = parts or partition_by_key([table.columns["piece"].codes])
    return learn_model(
        table,
        Candidates.from_table(table, ATTRIBUTES),
        {"c": ThresholdCriterion()},
        parts,
        learner or Foil(),
    )


@pytest.mark.parametrize("seed", range(8))
def test_planted_rules_are_recovered_exactly(seed):
    table = generate_notes(seed)
    parts = partition_randomly(table.length, 10, np.random.default_rng(seed)) if seed % 2 else None

    learned = learn_by_plcg(table, parts=parts).rules.values()

    # By their notes, since `duration < 0.5` and `duration <= 0.25` are one condition here.
    assert sorted(table.find_covered(rule).tobytes() for rule in learned) == sorted(
        table.find_covered(rule).tobytes() for rule in PLANTED
    )
    assert [len(rule.conditions) for rule in learned] == [2, 2]


@pytest.mark.parametrize("length", [1, 60, 400, 5000])
@pytest.mark.parametrize("base_rate", [0, 0.4, 0.68, 0.9, 1])
def test_labels_that_are_noise_give_no_rules(length, base_rate):
    assert learn_by_plcg(generate_notes(length, length, label=lambda _: base_rate)).rules == {}


def test_any_learner_can_be_wrapped_and_its_rules_are_generalised():
    too_specific = iter("abcdefg")

    def learn_specific_rules(candidates, target_class, positive, negative):
        extra = OneOf("degree", (next(too_specific, "a"),))
        return [Rule.from_conditions(target_class, [*rule.conditions, extra]) for rule in PLANTED]

    model = learn_by_plcg(generate_notes(0), learn_specific_rules).classes["c"]

    assert len(model.tree) == 2 * 14 - 1
    assert {model.tree[index].rule for index in model.origins} == set(model.rules) == PLANTED


def test_the_tree_grows_more_general_towards_its_root_and_survives_json():
    model = learn_by_plcg(generate_notes(0))
    tree = model.classes["c"].tree

    assert len(tree) > 3
    assert all(tree[child].counts.tp <= node.counts.tp for node in tree for child in node.children)
    assert RuleModel.from_json(json.loads(json.dumps(model.to_json()))) == model


def test_a_pattern_of_one_fold_earns_nothing_when_held_out():
    def label_piece_0(notes):
        return (notes["piece"] == 0) & (notes["strength"] == 4)

    table = generate_notes(0, label=label_piece_0)

    def learn_with_piece(training):
        parts = [np.arange(training.length)]
        candidates = Candidates.from_table(training, ["piece", "strength"])
        return learn_model(training, candidates, {"c": ThresholdCriterion()}, parts, Foil())

    folds = table.columns["piece"].codes % 2
    models = [learn_with_piece(table.take(np.flatnonzero(folds != fold))) for fold in (0, 1)]
    pooled = predict_held_out(table, folds, models)

    examples = ClassExamples.from_table(table, "c")
    assert examples.score(predict_classes(learn_with_piece(table), table)["c"]).coverage == 1
    assert examples.score(pooled["c"]).tp == 0


def test_rows_by_group_count_examples_and_leave_undefined_ratios_empty():
    notes = {
        "who": ["a", "a", "a", "a", "b"],
        "x": [1, 1, 1, None, 0],
        "c": [True, False, None, True, False],
    }
    table = NoteTable.from_arrow(pa.table(notes))
    model = RuleModel.from_rules([Rule("c", (Interval("x", low=1),))])

    rows = evaluate_groups(table, predict_classes(model, table), model.rule_counts, "who")

    assert [list(row.values()) for row in rows] == [
        ["a", "c", 1, 1, 1, 2, 1, 0.5, 0.5],
        ["b", "c", 1, 0, 0, 0, 1, None, None],
    ]


def test_each_metre_is_split_into_slower_and_faster_performances():
    metres, performances = np.array([0, 0, 0, 0, 0, 1]), np.array([0, 0, 1, 1, 2, 3])
    tempos = np.array([60, np.nan, 130, 140, 50, np.nan])

    parts = partition_by_tempo_and_metre(metres, performances, tempos)

    assert [part.tolist() for part in parts] == [[0, 1, 4], [2, 3], [5]]
