"""Small directories made of the demo's files, and short ways to ingest and query."""

import re
import shutil

import pytest

from corpus.store import Store
from corpus.workflows.ingest.run import ingest

STEM = "petzold_minuet_synthetic"
SOURCES = {
    "score": "scores/petzold_minuet.musicxml",
    "other score": "scores/beethoven_ode_to_joy.musicxml",
    **{f"midi{n}": f"midi/{STEM}{n}.mid" for n in (1, 2)},
    **{f"match{n}": f"match/{STEM}{n}.match" for n in (1, 2)},
}


@pytest.fixture(scope="session")
def empty_template(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty") / "corpus.duckdb")
    store.create()
    return store.path


@pytest.fixture
def new_store(empty_template, tmp_path_factory):
    """Make a store without data. Copying one is far quicker than creating it."""
    return lambda: Store(shutil.copy(empty_template, tmp_path_factory.mktemp("store")))


@pytest.fixture
def store(new_store):
    return new_store()


@pytest.fixture
def make_directory(demo_directory, tmp_path):
    """Make a directory from paths and contents. A key of SOURCES stands for that file of the demo.

    Match files lose the names in their header, unless the key ends in " named".
    """

    def make(name, files):
        for relative, source in files.items():
            path = tmp_path / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(source, bytes):
                path.write_bytes(source)
                continue
            shutil.copy(demo_directory / SOURCES[source.removesuffix(" named")], path)
            if source in ("match1", "match2"):
                path.write_text(re.sub(r"info\(\w+FileName.*\n", "", path.read_text()))
        return tmp_path / name

    return make


@pytest.fixture
def query(store):
    def run(sql, of=store):
        with of.read() as session:
            return session.fetch_rows(sql)

    return run


@pytest.fixture
def ingest_twice(store):
    """Ingest paths that must be accepted, and make sure that doing it again changes nothing."""

    def run(*paths, into=store, **options):
        report = ingest(into, paths, **options)
        assert report.refusals == []
        again = ingest(into, paths, **options)
        assert (again.refusals, again.revisions) == ([], [])
        return report

    return run
