import shutil

import pytest

from corpus.demo.run import write_demo_files
from corpus.store import Store
from corpus.workflows.ingest.run import ingest


@pytest.fixture(scope="session")
def small_template(tmp_path_factory):
    """Two of the demo's pieces with two pianists each, as files and as a store."""
    root = tmp_path_factory.mktemp("curation")
    for path in write_demo_files(root / "demo"):
        is_selected = path.stem[-1] in "12" or path.suffix == ".musicxml"
        if not (is_selected and path.name.startswith(("petzold", "beethoven_fur"))):
            path.unlink()
    assert ingest(Store(root / "store.duckdb"), [root / "demo"]).refusals == []
    return root


@pytest.fixture
def small(small_template, tmp_path):
    return Store(shutil.copy(small_template / "store.duckdb", tmp_path / "small.duckdb"))


@pytest.fixture
def files(small_template, tmp_path):
    return shutil.copytree(small_template / "demo", tmp_path / "demo")


@pytest.fixture
def query(small):
    def run(sql, *parameters, store=small, as_of=None):
        with store.read(as_of) as session:
            return session.fetch_rows(sql, parameters)

    return run
