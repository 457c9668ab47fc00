import inspect
import re
import runpy
import subprocess
import sys
import urllib.request
from pathlib import Path

import pandas as pd
import pytest
from typer.main import get_group

import corpus
from corpus.api import PAPER_OPTIONS, Corpus
from corpus.cli.main import app

DOCS = Path(__file__).parents[1] / "docs"
TUTORIAL = (DOCS / "guides/python.md").read_text(encoding="utf-8")
GENERATOR = runpy.run_path(str(DOCS / "generate.py"))
COMMANDS, API_METHODS = dict(GENERATOR["iter_commands"]()), GENERATOR["API_METHODS"]
PERFORMANCE = "demo/petzold_minuet_synthetic1"
# The API's name for each parameter of a command, where the two differ.
API_PARAMETERS = {
    "fetch": {"output": "folder"},
    "sql": {"output": "path"},
    "export": {"output": "target", "name": "on"},
    "align": {"files": "midi", "beside": "imported", "primary": "imported"},
    "alignments doubts": {"name": "on"},
    "match unlink": {"score_note_id": "score_note_ids"},
    "label remove": {"which": "label"},
    "melody": {"is_excluded": "is_melody"},
    "collection add": {"members": "add"},
    "collection drop": {"members": "drop"},
    "corrections export": {"output": "path"},
    "purge": {"yes": "confirm"},
    "render": {"save": "save_to", "dataset": "save_to"},
    "rules write": {"file": "rules"},
    "rules try": {"file": "rules"},
    "reproduce widmer2001": {"plot": "figures"},
    "reproduce hazan2006": {"output": "figures"},
}
# `--delete` is the method `delete_tag`, and `compare_alignments` always returns the disagreements.
FLAGS_WITHOUT_PARAMETER = {"tag": {"delete"}, "alignments compare": {"disagreements"}}


@pytest.fixture
def db(demo_store):
    return corpus.open(demo_store.path, progress=False)


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path):
    cells = re.findall(r"```python\n(.*?)```", TUTORIAL, re.DOTALL)
    (tmp_path / "tutorial.py").write_text("\n".join(cells), encoding="utf-8")

    done = subprocess.run([sys.executable, "tutorial.py"], cwd=tmp_path, capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    assert (tmp_path / "minuet.mid").stat().st_size > 0


def list_learner_settings(db, kind):
    with pytest.raises(corpus.CorpusError, match="It takes") as raised:
        db.learn(kind, "demo", "mine", no_such_setting=1)
    return re.findall(r"\w+", str(raised.value).split("It takes")[1])


def test_every_command_has_methods_and_every_method_a_command():
    methods = {name for name, _ in inspect.getmembers(Corpus, inspect.isfunction) if name[0] != "_"}

    assert API_METHODS.keys() == COMMANDS.keys()
    assert set(" ".join(API_METHODS.values()).split()) == methods - {"cluster"}
    assert Corpus.__bases__ == (object,)


def test_every_option_of_a_command_is_a_parameter_of_its_methods(db):
    missing = {}
    for name, command in COMMANDS.items():
        methods = [getattr(Corpus, method) for method in API_METHODS[name].split()]
        available = {key for method in methods for key in inspect.signature(method).parameters}
        group, _, subcommand = name.partition(" ")
        if group == "learn":
            available.update(list_learner_settings(db, subcommand))
        elif group == "reproduce":
            available.update(PAPER_OPTIONS[subcommand])
        renamed = API_PARAMETERS.get(name, {})
        expected = {renamed.get(parameter.name, parameter.name) for parameter in command.params}
        missing[name] = expected - available - {"output_format"}

    assert {name: names for name, names in missing.items() if names} == FLAGS_WITHOUT_PARAMETER


def test_the_global_options_are_in_the_api():
    options = {parameter.name for parameter in get_group(app).params if not parameter.is_eager}

    assert options == {"db", "scheduler", "include_unreliable"}
    assert {"path", "include_unreliable"} <= inspect.signature(corpus.open).parameters.keys()
    assert "scheduler" in inspect.signature(Corpus.cluster).parameters


def test_no_lock_outlives_a_call(db, demo_store, run_process):
    db.sql("FROM notes")
    db.tag("first")

    run_process(demo_store, "tag", "second")

    assert db.sql("SELECT tags FROM revisions").tags.tolist() == ["first, second"]


def test_columns_get_useful_types(db):
    rows = db.sql("SELECT sum(velocity) AS total, bar, NULL::BOOL AS b FROM notes GROUP BY bar")

    assert rows.dtypes.tolist() == [float, pd.Int64Dtype(), pd.BooleanDtype()]


@pytest.mark.slow
def test_labels_are_edited_and_shared(db, tmp_path, demo_directory):
    db.set_label("petzold_minuet", "cadence", "8:0", "HC")
    db.move_label("petzold_minuet", "cadence", "8:0", "7:0")
    db.set_time_label(PERFORMANCE, "beat", 2.0, "downbeat")
    db.move_time_label(PERFORMANCE, "beat", 2.0, 2.5)
    db.export_corrections(tmp_path / "mine.tsv")
    other = corpus.open(tmp_path / "other.duckdb")
    other.ingest(demo_directory)

    assert set(other.apply_corrections(tmp_path / "mine.tsv").status) == {"applied"}
    assert other.sql("SELECT written_quarter FROM score_labels").iloc[:, 0].tolist() == [18]
    assert other.sql("SELECT time_sec FROM time_labels").time_sec.tolist() == [2.5]


def test_a_purge_must_be_confirmed(db):
    db.remove(PERFORMANCE)
    with pytest.raises(corpus.CorpusError, match="confirm=True"):
        db.purge()
    db.undo()

    assert PERFORMANCE in set(db.sql("FROM performances").performance)


def test_aligning_beside_an_import(db):
    db.create_collection("one", PERFORMANCE)

    db.align("one", imported="beside")

    assert len(db.alignments(PERFORMANCE)) == 2
    assert db.compare_alignments("imported", "computed", PERFORMANCE)[0] > 0.95


@pytest.mark.slow
def test_rules_are_tried_and_learned_from_a_saved_view(db):
    tried = db.try_rules("dur_next = longer => lengthen", "demo")
    query = "SELECT dataset, piece, score_note_id, pitch // 12 AS register FROM melody_features"

    assert db.save_view("octaves", query) == ["register"]
    settings = {"learner": "foil", "vocabulary": "paper", "features": "octaves"}
    learned = db.learn("rules", "demo", "mine", classes="lengthen", **settings)

    assert tried.tp[0] > tried.fp[0]
    assert learned.target_class.tolist() == ["lengthen"]


@pytest.mark.parametrize("kind", ["rules", "trees", "kth"])
def test_a_mistyped_setting_is_named(db, kind):
    with pytest.raises(corpus.CorpusError, match="no setting 'max_rule'"):
        db.learn(kind, "demo", "mine", max_rule=3)


def test_a_path_may_start_at_home(db, demo_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(demo_directory))

    assert "key" in set(db.analyze("~/scores/petzold_minuet.musicxml").kind)


def test_labels_are_changed_and_edits_undone_by_performance(db):
    db.set_time_label(PERFORMANCE, "breath", 2.0, "short", value=1)
    db.change_time_label(PERFORMANCE, "breath", 2.0, "long", value=2)
    db.set_label("mozart_k545", "mood", "2:0", "calm", value=1)
    db.change_label("mozart_k545", "mood", "2:0", "bright", value=3)

    db.undo(performance=PERFORMANCE)

    query = "SELECT label, value FROM {} WHERE origin = 'person'"
    assert db.sql(query.format("time_labels")).to_numpy().tolist() == [["short", 1]]
    assert db.sql(query.format("score_labels")).to_numpy().tolist() == [["bright", 3]]
    db.redo(performance=PERFORMANCE)
    assert db.sql(query.format("time_labels")).to_numpy().tolist() == [["long", 2]]


def test_tags_and_views_are_listed_and_deleted(db):
    db.tag("first")
    db.save_view("high", "SELECT dataset, piece, score_note_id, pitch AS p FROM melody_features")
    assert (db.tags().tag.tolist(), db.views().name.tolist()) == (["first"], ["high"])

    db.delete_tag("first")
    db.remove_view("high")

    assert db.tags().empty
    assert db.views().empty


def test_rules_are_read_from_a_file_and_their_misses_listed(db, tmp_path):
    (tmp_path / "rules.txt").write_text("dur_next = longer => lengthen\n")

    db.write_rules("mine", tmp_path / "rules.txt")

    assert set(db.covered_notes("mine", "demo", outcome="miss").outcome) == {"miss"}
    assert "dur_next" in set(db.rule_attributes().attribute)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("align", {}, "exactly one of on=None and performance=None"),
        ("reproduce", {"paper": "widmer2001", "runs": 2}, "has no option 'runs'"),
        ("reproduce", {"paper": "kth"}, "requires on="),
        ("reproduce", {"paper": "hazan2006", "table": "weights"}, "not one of errors, claims"),
        ("fit_analysis", {"part": "melody", "on": "demo", "output": "x", "folds": 2}, "folds=2"),
    ],
)
def test_an_invalid_combination_names_its_parameters(db, method, arguments, message):
    with pytest.raises(corpus.CorpusError, match=message):
        getattr(db, method)(**arguments)


@pytest.mark.slow
def test_models_are_inspected_as_on_the_command_line(db, demo_store, run_cli, tmp_path):
    db.learn("rules", "demo", "rules", learner="foil", vocabulary="paper", classes="lengthen")
    db.learn("trees", "demo", "trees", method="paper", generations=3)
    results = {
        "rules tree rules": db.rule_tree("rules"),
        "trees curve trees": db.learning_curve("trees"),
        "trees show trees --rank 2": db.tree("trees", 2, output=tmp_path / "tree.svg"),
        "check --summary": db.check(summary=True),
        "reproduce kth --on demo --table weights": db.reproduce("kth", on="demo", table="weights"),
    }

    for command, result in results.items():
        output = run_cli(demo_store, *command.split(), "--format", "csv").stdout.splitlines()
        assert (output[0].split(","), len(output) - 1) == (list(result), len(result)), command
    assert "<svg" in (tmp_path / "tree.svg").read_text()


@pytest.mark.slow
def test_the_dashboard_starts_in_the_background(db):
    url = db.dashboard(port=0, browser=False)

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(url).status == 200
    with pytest.raises(corpus.CorpusError, match="in use"):
        db.dashboard(port=int(url.split(":")[2].split("/")[0]), browser=False)
