"""What every learner in the registry must do. A new entry is tested with no change here."""

import json
import shutil
from dataclasses import dataclass

import numpy as np
import pytest

import corpus
from corpus.errors import CorpusError
from corpus.learning import LEARNERS, RenderOptions, create_learner, fit_and_score
from corpus.learning.dataset import GROUP_FIELDS
from corpus.learning.expression import ExpressionLearner, ExpressionModel, read_performance_targets
from corpus.learning.registry import LearnerEntry
from corpus.music.arrays import average_finite
from corpus.rendering.features import Expression
from corpus.store import Store
from corpus.workflows.models import SetReader, evaluate_model, load_model, train_model
from corpus.workflows.query import run_sql
from corpus.workflows.render import render_score

pytestmark = pytest.mark.slow

QUICK_OPTIONS = {"rules": {"vocabulary": "paper", "learner": "foil"}, "trees": {"trees": 3}}
# Three works, each by two synthetic pianists.
SUBSET = "piece NOT LIKE 'mozart%' AND (performer LIKE '%1' OR performer LIKE '%2')"
GROUP_COUNTS = {"piece": 3, "performer": 2, "performance": 6, "work": 3, "dataset": 1}


@dataclass(frozen=True)
class TouchModel(ExpressionModel):
    """The smallest useful model: one articulation for all notes."""

    articulation: float
    melody_columns = None

    def to_json(self):
        return {"articulation": self.articulation}

    def create_predictor(self, options, examples=None):
        return self

    def predict_expression(self, features):
        return Expression(*np.zeros((3, len(features))), np.full(len(features), self.articulation))


class TouchLearner(ExpressionLearner):
    """Shows that a module and a registry entry are all that a new learner needs."""

    kind = "touch"

    @classmethod
    def load_model(cls, body, parameters):
        return TouchModel(**body)

    def read_data(self, source):
        return list(read_performance_targets(source, None))

    def fit(self, data, train_masks, progress):
        means = np.array([np.nanmean(played.targets["log_articulation"]) for played in data])
        return (TouchModel(float(average_finite(means[mask]))) for mask in train_masks)


@pytest.fixture(scope="module")
def subset_store(demo_template, tmp_path_factory):
    store = Store(shutil.copy(demo_template, tmp_path_factory.mktemp("contract") / "store.duckdb"))
    corpus.open(store.path, progress=False).create_collection("subset", where=SUBSET)
    return store


@pytest.fixture(scope="module", params=[*LEARNERS, TouchLearner.kind])
def kind(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(LEARNERS, TouchLearner.kind, LearnerEntry(lambda: TouchLearner, ""))
        yield request.param


@pytest.fixture(scope="module")
def learner(kind):
    return create_learner(kind, seed=5, **QUICK_OPTIONS.get(kind, {}))


@pytest.fixture(scope="module")
def result(subset_store, kind, learner):
    return train_model(subset_store, learner, "subset", kind, fold_count=2)


@pytest.fixture(scope="module")
def training_data(subset_store, learner, result):
    return learner.read_data(SetReader.from_name(subset_store, "subset"))


def count_notes(rows):
    return sum(row.get("notes", row.get("positives")) for row in rows)


def test_a_stored_model_equals_the_trained_one(subset_store, kind, result):
    loaded = load_model(subset_store, kind)

    assert (loaded.stored.kind, loaded.stored.seed, loaded.is_stale) == (kind, 5, False)
    assert json.dumps(loaded.model.to_json()) == json.dumps(result.model.to_json())
    reader, group_by = SetReader.from_name(subset_store, "subset"), result.model.groupings[0]
    assert loaded.model.evaluate(reader, group_by) == result.model.evaluate(reader, group_by)


def test_a_seed_gives_one_result(learner, training_data, result):
    repeated = fit_and_score(learner, training_data, 2)

    assert repeated.model.to_json() == result.model.to_json()
    assert repeated.rows == result.rows


def test_each_work_is_held_out_once_and_whole(learner, training_data):
    masks, work_ids = (
        learner.create_test_masks(training_data, 2),
        learner.get_work_ids(training_data),
    )

    assert (np.sum(masks, axis=0) == 1).all()
    assert all(mask.any() and set(work_ids[mask]).isdisjoint(work_ids[~mask]) for mask in masks)
    with pytest.raises(CorpusError, match="4 folds need 4 works"):
        fit_and_score(learner, training_data, 4)


def test_held_out_metrics_cover_every_note_and_are_stored(subset_store, kind, result):
    on_training_notes = evaluate_model(subset_store, kind, "subset")
    stored = run_sql(subset_store, f"SELECT method, result FROM evaluations WHERE model = '{kind}'")

    assert result.method.startswith("held-out works, 2 folds")
    assert {"method": result.method, "result": json.dumps(result.rows)} in stored.to_pylist()
    assert count_notes(result.rows) == count_notes(on_training_notes.rows)
    assert any(
        not row.items() <= held_out.items()
        for row, held_out in zip(on_training_notes.rows, result.rows, strict=True)
    )
    assert len(on_training_notes.training_works) == 3


def test_every_grouping_is_evaluated(subset_store, kind, result):
    reader, model = SetReader.from_name(subset_store, "subset"), result.model
    note_count = count_notes(result.rows)

    for field in GROUP_FIELDS:
        rows = model.evaluate(reader, field)
        groups = list(dict.fromkeys(row[field] for row in rows))
        assert (groups, len(groups)) == (sorted(groups), GROUP_COUNTS[field])
        assert count_notes(rows) == note_count
    for group_by in model.groupings[1:]:
        assert len({row[group_by] for row in model.evaluate(reader, group_by)}) > 1
    rows = evaluate_model(subset_store, kind, "subset", " Expression").rows
    assert [row["r2"] != row["deadpan_r2"] for row in rows].count(True) > 0
    with pytest.raises(CorpusError, match="not by 'bar'"):
        evaluate_model(subset_store, kind, "subset", "bar")


def test_an_unseen_piece_is_rendered_with_expression(subset_store, kind, result):
    expressive, flat, deadpan = (
        render_score(
            subset_store, name, "mozart_k545", RenderOptions(amount=amount)
        ).rendering.performance.notes
        for name, amount in ((kind, 1), (kind, 0), ("deadpan", 1))
    )

    assert sorted(expressive.pitch) == sorted(deadpan.pitch)
    assert (expressive.offset_sec > expressive.onset_sec).all()
    assert expressive.offset_sec != pytest.approx(deadpan.offset_sec)
    assert flat.offset_sec == pytest.approx(deadpan.offset_sec)


def test_invalid_settings_are_named(kind):
    with pytest.raises(CorpusError, match="no setting 'depth'"):
        create_learner(kind, depth=3)
    with pytest.raises(CorpusError, match=r"seed.*-1"):
        create_learner(kind, seed=-1)
