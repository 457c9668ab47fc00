"""A demo store with a model of each kind."""

import shutil

import pytest

from corpus.learning import LEARNERS, create_learner
from corpus.store import Store
from corpus.workflows.models import train_model

QUICK_OPTIONS = {"trees": {"trees": 3}}


@pytest.fixture(scope="session")
def models_template(demo_template, tmp_path_factory):
    store = Store(shutil.copy(demo_template, tmp_path_factory.mktemp("models") / "corpus.duckdb"))
    for kind in LEARNERS:
        train_model(store, create_learner(kind, **QUICK_OPTIONS.get(kind, {})), "demo", kind)
    return store.path


@pytest.fixture
def model_store(models_template, tmp_path):
    """The test's own copy of the demo, with the models rules, kth, multilevel and trees."""
    return Store(shutil.copy(models_template, tmp_path / "models.duckdb"))
