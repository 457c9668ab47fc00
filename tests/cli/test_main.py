"""The root command, its global options and its start-up."""

import re
import runpy
import subprocess
import sys
from unittest.mock import Mock

import pytest
import typer

from corpus.cli import models
from corpus.cli.main import iter_task_groups
from corpus.learning.registry import LEARNERS, LearnerEntry
from corpus.workflows.curation import history


def test_the_store_may_be_named_after_the_command(demo_store, store, run_cli):
    done = run_cli(store, "sql", "SELECT count(*) FROM pieces", "--db", demo_store.path)

    assert done.stdout.split()[-1] == "5"


def list_imported_modules(*arguments):
    script = (
        "import atexit, sys; from corpus.__main__ import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()


def test_help_imports_nothing_heavy():
    modules = list_imported_modules("--help")

    assert "corpus.cli.studies" in modules
    assert {"numpy", "duckdb", "pyarrow", "pandas", "rich", "numba"}.isdisjoint(modules)


def test_log_imports_no_array_library(demo_store):
    modules = list_imported_modules("--db", demo_store.path, "log")

    assert "duckdb" in modules
    assert {"numpy", "pyarrow", "pandas", "sqlalchemy", "corpus.cli.models"}.isdisjoint(modules)


@pytest.mark.slow
def test_aligning_files_imports_neither_the_store_nor_the_compiler(demo_directory, tmp_path):
    score = demo_directory / "scores/mozart_k265.musicxml"
    midi = demo_directory / "midi/mozart_k265_synthetic1.mid"
    list_imported_modules("align", score, midi, "-o", tmp_path / "fills_the_cache.match")

    modules = list_imported_modules("align", score, midi, "-o", tmp_path / "out.match")

    assert "numba" in modules
    assert {"duckdb", "pyarrow", "scipy.linalg", "numba.np.arraymath"}.isdisjoint(modules)


def test_help_lists_each_command_once_under_its_task(store, run_cli):
    sections = run_cli(store, "--help").stdout.split("\n\n")[3:]

    assert [section.split(":")[0] for section in sections] == [
        group.help for group in iter_task_groups()
    ]
    names = re.findall(r"^  ([a-z-]+) ", "\n".join(sections), re.MULTILINE)
    assert len(names) == len(set(names)) > 30
    assert "\n  undo " in next(section for section in sections if "\n  log " in section)


def test_a_mistyped_command_gets_a_suggestion(store, run_cli):
    assert "'study'" in run_cli(store, "stduy", status=2).stderr


def test_an_interrupt_exits_with_status_130(demo_store, run_cli, monkeypatch):
    monkeypatch.setattr(history, "list_revisions", Mock(side_effect=KeyboardInterrupt))

    assert run_cli(demo_store, "log", status=130).stderr == ""


def test_only_the_invoked_command_is_built(demo_store, run_cli, monkeypatch):
    build_command = Mock(wraps=typer.main.get_command_from_info)
    monkeypatch.setattr(typer.main, "get_command_from_info", build_command)

    run_cli(demo_store, "log")

    assert [call.kwargs["command_info"].name for call in build_command.call_args_list] == ["log"]


def test_a_registered_learner_gets_a_command_with_the_shared_options(monkeypatch):
    monkeypatch.setitem(LEARNERS, "custom", LearnerEntry(Mock(), "Learn a custom model."))
    learn_app = runpy.run_path(models.__file__)["learn_app"]

    command = typer.main.get_group(learn_app).commands["custom"]

    assert command.help == "Learn a custom model."
    options = [parameter.opts[0] for parameter in command.params]
    assert options == ["--on", "--name", "--folds", "--seed", "--replace", "--format"]
