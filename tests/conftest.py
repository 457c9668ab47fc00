"""Fixtures that every test may use."""

import io
import logging
import os
import shutil
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from corpus.cli import main
from corpus.demo.notation import DemoPiece, build_score
from corpus.demo.run import write_demo_files
from corpus.music.annotations import ScoreLabels
from corpus.store import Store
from corpus.structure.analysis import analyze_score
from corpus.workflows.ingest.run import ingest
lazy from corpus.workflows.render import ScoreSource, compute_score_features

DATA = Path(os.environ.get("CORPUS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: slow by nature, and run only with --slow")
    config.addinivalue_line("markers", "smoke: a browser test that runs without --slow too")


def pytest_collection_modifyitems(config, items):
    for item in items:
        # Loading a page costs the browser three seconds, whatever the test does there.
        if "visit" in item.fixturenames and not item.get_closest_marker("smoke"):
            item.add_marker("slow")
        if item.get_closest_marker("slow") and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason="slow: add --slow to run it"))


@pytest.fixture(scope="session")
def data():
    """The directory of real corpora. Without it a test skips, or fails in CI."""
    if not DATA.is_dir():
        reason = "the real corpora are absent: set CORPUS_TEST_DATA to their directory"
        if os.environ.get("CORPUS_REQUIRE_DATA"):
            pytest.fail(reason)
        pytest.skip(reason)
    return DATA


@pytest.fixture
def store(tmp_path):
    """A store that nothing has written to yet."""
    return Store(tmp_path / "corpus.duckdb")


@pytest.fixture(scope="session")
def demo_directory(tmp_path_factory):
    """The demo's scores/, midi/ and match/ in a directory named demo. Copy before changing them."""
    directory = tmp_path_factory.mktemp("files") / "demo"
    write_demo_files(directory)
    return directory


@pytest.fixture(scope="session")
def demo_template(demo_directory, tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "corpus.duckdb"
    assert ingest(Store(path), [demo_directory]).refusals == []
    return path


@pytest.fixture
def demo_store(demo_template, tmp_path):
    """The test's own copy of a store with the dataset demo."""
    return Store(shutil.copy(demo_template, tmp_path / "demo.duckdb"))


@pytest.fixture(scope="session")
def real_template(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "corpus.duckdb"
    report = ingest(Store(path), [data / "batik", data / "vienna4x22", data / "asap"])
    assert report.refusals == []
    return path


@pytest.fixture
def real_store(real_template, tmp_path):
    """The test's own copy of a store with Batik, Vienna and ASAP."""
    return Store(shutil.copy(real_template, tmp_path / "real.duckdb"))


@pytest.fixture
def run_cli(tmp_path):
    """Run a `corpus` command on a store, in this process, and return its output."""

    def run(store, *arguments, status=0):
        arguments = ["--db", *map(str, (store.path, *arguments))]
        out, err = io.StringIO(), io.StringIO()
        with (
            chdir(tmp_path),
            redirect_stdout(out),
            redirect_stderr(err),
            patch.object(logging.getLogger("corpus"), "propagate", False),  # Warnings reach stderr.
            pytest.raises(SystemExit) as ending,
        ):
            main.run(arguments)
        assert ending.value.code == status, err.getvalue()
        return subprocess.CompletedProcess(arguments, status, out.getvalue(), err.getvalue())

    return run


@pytest.fixture
def run_process(tmp_path):
    """As `run_cli`, in a process of its own, which takes a second longer."""

    def run(store, *arguments, status=0):
        command = [sys.executable, "-m", "corpus", "--db", store.path, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def build_features(tmp_path_factory):
    """A function from the demo's notation, in 4/4 at 120 quarters a minute, to score features."""
    store = Store(tmp_path_factory.mktemp("views") / "corpus.duckdb")
    store.create()

    def build(right, left=None, *, change=lambda score: score, labels=None, repeats=True):
        left = left or " | ".join(["r:1"] * right.count("|")) + " |"
        piece = DemoPiece("test", "", "", (4, 4), (0, "major"), ("Allegro", 120), 4, right, left)
        score = change(build_score(piece))
        if labels is None:
            score_labels = analyze_score(score)
            score_labels = score_labels.take(score_labels.kind != "melody")
        else:
            ticks = score.ticks_per_quarter
            rows = [(kind, at * ticks, end * ticks, label) for kind, at, end, label in labels]
            score_labels = ScoreLabels.from_rows(("kind", "onset_tick", "end_tick", "label"), rows)
        return compute_score_features(
            store, ScoreSource("test", score, score_labels), None, repeats
        )

    return build
