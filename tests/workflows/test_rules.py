import csv
import json
import shutil
from dataclasses import replace

import duckdb
import pytest

from corpus.demo.run import write_demo_files
from corpus.errors import CorpusError
from corpus.learning.rules.learner import RuleLearner
from corpus.learning.rules.settings import PAPER_SETTINGS, Partition, RuleSettings
from corpus.store import Store
from corpus.store.tables.sets import find_aligned_group
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import (
    evaluate_model,
    list_models,
    train_model,
)
from corpus.workflows.query import run_sql
from corpus.workflows.rules import (
    describe_generalization_trees,
    describe_rules,
    find_contrasts,
    list_attributes,
    list_covered_notes,
    list_rules,
    load_rules,
    try_rules,
    write_rules,
)
from corpus.workflows.user_views import list_views, remove_view, save_view

pytestmark = pytest.mark.slow

TL2 = "abstract_duration_context = equal-longer & metr_strength <= 1 => lengthen"
KEYS = "piece, score_note_id"
COLUMNS = ["target_class", "rules", "tp", "fp", "positives", "negatives", "coverage", "precision"]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rules")
    write_demo_files(directory / "demo")
    store = Store(directory / "corpus.duckdb")
    ingest(store, [directory / "demo"])
    train_model(store, RuleLearner(), "demo", "learned")
    return store.path


@pytest.fixture
def demo(template, tmp_path):
    return Store(shutil.copy(template, tmp_path / "demo.duckdb"))


def test_each_rules_sql_counts_what_evaluate_counts(demo):
    described = describe_rules(load_rules(demo, "learned").rule_model)
    scored = evaluate_model(demo, "learned", "demo", "rule").rows

    assert described
    for rule, row in zip(described, scored, strict=True):
        target = rule["target_class"]
        query = f"SELECT count_if({target}) AS tp, count_if(NOT {target}) AS fp FROM full_notes"
        (counted,) = run_sql(demo, f"{query} WHERE {rule['sql']}").to_pylist()
        assert counted == {"tp": row["tp"], "fp": row["fp"]}


def test_the_default_model_is_small_enough_to_quote(demo):
    rules = load_rules(demo, "learned").rule_model.rules.values()

    assert 0 < len(rules) <= 20
    assert (
        max(sum(condition.constant_count for condition in rule.conditions) for rule in rules) <= 3
    )


def test_listed_rules_have_the_metrics_that_evaluate_gives(demo, monkeypatch):
    def get_metrics(rows):
        return [(row["rule"], row["coverage"], row["precision"]) for row in rows]

    expected = get_metrics(evaluate_model(demo, "learned", "demo", "rule").rows)

    assert get_metrics(list_rules(demo, "learned")) == expected
    # A model of format 0001 has no recorded counts.
    monkeypatch.setattr("corpus.learning.rules.model.RuleModel.counts", {})
    assert get_metrics(list_rules(demo, "learned")) == expected


def test_written_rules_have_metrics_only_on_a_named_set(demo):
    write_rules(demo, "mine", [TL2])
    (expected,) = try_rules(demo, [TL2], "demo")

    (unscored,), (scored,) = list_rules(demo, "mine"), list_rules(demo, "mine", "demo")

    assert (unscored["scored_on"], unscored["coverage"]) == (None, None)
    assert (scored["scored_on"], scored["tp"]) == ("demo", expected["tp"])


@pytest.mark.parametrize("by", ["piece", "Performer"])
def test_groups_add_up_to_the_whole(demo, by):
    groups = evaluate_model(demo, "learned", "demo", by).rows

    assert len({row[by.lower()] for row in groups}) > 1
    for total in evaluate_model(demo, "learned", "demo").rows:
        class_rows = [row for row in groups if row["target_class"] == total["target_class"]]
        assert sum(row["tp"] for row in class_rows) == total["tp"]


def test_a_written_rule_is_scored_and_lists_its_notes(demo):
    write_rules(demo, "tl2", [TL2])

    (row,) = evaluate_model(demo, "tl2", "demo").rows
    outcomes = list_covered_notes(demo, "tl2", None, "demo")["outcome"].to_pylist()

    assert (outcomes.count("hit"), outcomes.count("miss")) == (row["tp"], row["fp"])
    assert len(list_covered_notes(demo, "tl2", "lengthen-1", "demo", "hit")) == row["tp"] > 0
    assert try_rules(demo, [TL2], "demo", "class") == [row]


def test_every_listed_attribute_can_be_tested(demo):
    piece = run_sql(demo, "SELECT min(piece) AS piece FROM pieces")["piece"][0].as_py()
    tests = {"number": ">= 0", "boolean": "= false"}
    rules = [
        f"{row['attribute']} {tests[row['kind']]} => louder"
        for row in list_attributes(demo)
        if row["kind"] in tests
    ]

    rows = try_rules(demo, [*rules, f"piece = '{piece.upper()}' => louder"], "demo")

    assert len(rows) > 10
    assert all(row["tp"] for row in rows)


@pytest.mark.parametrize("partition", Partition)
def test_learning_again_gives_the_same_model_and_no_revision(demo, partition):
    settings = replace(PAPER_SETTINGS, partition=partition, seed=3)
    first = train_model(demo, RuleLearner(settings), "demo", "again")
    revisions = run_sql(demo, "FROM revisions").num_rows

    assert train_model(demo, RuleLearner(settings), "demo", "again") == first
    assert run_sql(demo, "FROM revisions").num_rows == revisions
    assert evaluate_model(demo, "again", "demo").rows == first.training_rows


def test_the_tree_marks_where_each_rule_came_from(demo):
    model = load_rules(demo, "learned").rule_model

    assert {row["chosen_as"] for row in describe_generalization_trees(model)} == {
        None,
        *model.rules,
    }


def test_a_model_goes_stale_when_its_set_grows(demo, template, tmp_path):
    assert [row["is_stale"] for row in list_models(demo)] == [False]
    source = min((template.parent / "demo").rglob("*.match"))
    another = tmp_path / "another.match"
    another.write_text(source.read_text().replace("info(performer,", "info(performer,Second "))

    ingest(demo, [another], dataset="demo")

    assert [row["is_stale"] for row in list_models(demo)] == [True]
    assert evaluate_model(demo, "learned", "demo").is_stale


def test_a_set_without_matches_is_explained(demo, template):
    ingest(demo, [min((template.parent / "demo").rglob("*.mid"))], dataset="bare")

    with pytest.raises(CorpusError, match="no melody notes that are matched"):
        train_model(demo, RuleLearner(), "bare", "none")


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (
            lambda store: train_model(store, RuleLearner(), "demo", "x", fold_count=50),
            "50 folds need 50 works",
        ),
        (lambda store: train_model(store, RuleLearner(), "demo", " "), "a name"),
        (lambda store: RuleSettings(min_precision=70), "from 0 to 1"),
        (lambda store: RuleSettings(min_purity=0.5), "only to learner='foil'"),
        (lambda store: save_view(store, "v", "DELETE FROM stored_models"), "one SELECT"),
        (lambda store: save_view(store, "v", "SELECT 1; SELECT 2"), "one SELECT"),
        (lambda store: save_view(store, "v", "SELECT pitch AS p FROM notes"), "which note"),
        (lambda store: save_view(store, "v", f"SELECT {KEYS}, pitch FROM notes"), "Rename"),
        (lambda store: save_view(store, "v", f"SELECT {KEYS}, velocity v FROM notes"), "different"),
        (lambda store: save_view(store, "v", "SELECT 'a' piece, 1 score_note_id, 2 v"), "be text"),
        (lambda store: find_contrasts(store, "demo", "demo"), "that differ"),
        (lambda store: RuleSettings(classes=("loud",)), "Choose classes"),
        (lambda store: evaluate_model(store, "learned", "demo", "bar"), "not by 'bar'"),
        (lambda store: list_covered_notes(store, "learned", "x-1", "demo"), "no rule 'x-1'"),
        (lambda store: write_rules(store, "x", ["# nothing"]), "at least one rule"),
        (lambda store: write_rules(store, "x", [TL2, "velocity > 9 => louder"]), "no attribute"),
    ],
)
def test_mistakes_are_explained_and_store_nothing(demo, action, message):
    with pytest.raises(CorpusError, match=message):
        action(demo)

    assert [row["model"] for row in list_models(demo)] == ["learned"]


def test_the_commands_print_the_public_columns(demo, run_cli, tmp_path):
    file = tmp_path / "rules.txt"
    file.write_text(f"TL2:\r\n{TL2}\r\n\r\n", encoding="utf-16")

    learned = run_cli(
        demo, *["learn", "rules", "--on", "demo", "--name", "m", "--folds", "2", "--format", "json"]
    )
    written = run_cli(demo, "rules", "write", "--name", "tl2", "--file", file)
    scored = run_cli(demo, "evaluate", "tl2", "--on", "demo", "--format", "csv")

    assert [list(row)[:8] for row in json.loads(learned.stdout)] == [COLUMNS] * 6
    assert "Lengthen a note if" in written.stdout
    assert next(csv.reader(scored.stdout.splitlines()))[:8] == COLUMNS


def test_saved_views_serve_as_features_and_targets(demo):
    save_view(demo, "Mine", f"SELECT {KEYS}, pitch % 12 AS chroma FROM melody_features; -- note")
    target = "SELECT performance, score_note_id, pitch % 12 >= 7 AS late FROM melody_notes"
    save_view(demo, "goal", target)
    settings = RuleSettings(vocabulary="none", features="mine", targets="goal", min_precision=0.95)

    (row,) = train_model(demo, RuleLearner(settings), "demo", "own").rows

    assert (row["target_class"], row["coverage"], row["precision"]) == ("late", 1, 1)
    assert list_covered_notes(demo, "own", None, "demo").num_rows == row["tp"]
    assert not evaluate_model(demo, "own", "demo").is_stale
    save_view(demo, "goal", target.replace(">=", "<"))
    assert evaluate_model(demo, "own", "demo").is_stale
    remove_view(demo, "goal")
    assert [view["name"] for view in list_views(demo)] == ["mine"]
    assert evaluate_model(demo, "own", "demo").rows == [row]


def test_small_batches_give_the_same_metrics(demo, monkeypatch):
    total = evaluate_model(demo, "learned", "demo").rows
    monkeypatch.setattr("corpus.store.features.sampling.NOTES_PER_BATCH", 4000)
    monkeypatch.setattr("corpus.store.features.sampling.SCORE_NOTES_PER_BATCH", 500)

    assert evaluate_model(demo, "learned", "demo").rows == total


def test_the_full_vocabulary_keeps_every_melody_note_and_reads_the_analyses(demo):
    query = """SELECT count(*) - (SELECT count(*) FROM melody_features) AS extra,
        mode(chord_function) AS commonest, avg((chord_role = 'foreign')::INT) AS foreign_share
        FROM full_features"""

    (row,) = run_sql(demo, query).to_pylist()

    assert (row["extra"], row["commonest"]) == (0, "tonic")
    assert 0.05 < row["foreign_share"] < 0.4


def test_an_ambiguous_group_name_is_refused_and_can_be_qualified(demo):
    with demo.read() as session:
        performer = session.fetch_value("SELECT min(performer) FROM performances")
        performer_group = find_aligned_group(session, performer)
        composer_group = find_aligned_group(session, "mozart")
    with duckdb.connect(demo.path) as connection:
        connection.execute(
            "UPDATE stored_performers SET performer = 'Mozart' WHERE performer = ?", [performer]
        )

    with pytest.raises(CorpusError, match=r"ambiguous.*'performer:Mozart'.*'composer:.*Mozart'"):
        find_contrasts(demo, "Mozart", "demo")
    with demo.read() as session:
        for reference, expected in (
            ("Performer: mozart", performer_group),
            ("composer:Mozart", composer_group),
        ):
            group = find_aligned_group(session, reference)
            assert {row.performance for row in group} == {row.performance for row in expected}
        with pytest.raises(CorpusError, match="no set 'Mozart'"):
            find_aligned_group(session, "set:Mozart")
    assert performer_group != composer_group
