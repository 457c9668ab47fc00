"""Training and evaluating on the demo. Small limits make it count as a large set."""

import logging
import subprocess
import sys

import numpy as np
import pytest

import corpus
from corpus.learning import RenderOptions, create_learner
from corpus.learning.kth.rules import RULES
from corpus.learning.trees.learner import TreeLearner
from corpus.learning.trees.settings import TreeSettings
from corpus.store.features import queries, sampling
from corpus.store.tables.sets import find_set
from corpus.workflows.browse.rules import apply_rules
from corpus.workflows.curation.history import undo_revision
from corpus.workflows.curation.labels import set_melody
from corpus.workflows.models import (
    evaluate_model,
    list_models,
    load_model,
    train_model,
)
from corpus.workflows.papers.widmer2001.baselines import run_kth_experiment
from corpus.workflows.query import run_sql
from corpus.workflows.render import render_score
from corpus.workflows.studies.registry import run_study
from corpus.workflows.studies.similarity import compute_correlation_matrix, correlate_finite

pytestmark = pytest.mark.slow


def test_a_sample_is_seeded_bounded_and_spread_over_the_pieces(demo_store):
    with demo_store.read() as session:
        performance_set = find_set(session, "demo")

    first, again, other = (
        sampling.sample_performances(performance_set, 2100, seed) for seed in (1, 1, 2)
    )
    pairs = sampling.sample_performances(performance_set, 2100, 1, performances_per_piece=2)

    assert first == again != other
    assert len({row.piece for row in first.performances}) == len(first.performances) == 5
    assert sampling.count_aligned_notes(first) <= 2100
    assert sampling.describe_sample(first) == "a sample of 5 of 20 performances"
    assert len(pairs.performances) == 2 * len(pairs.score_ids)
    assert sampling.sample_performances(performance_set, 10_000, 1) is performance_set


def test_learners_say_that_they_sampled(model_store, monkeypatch, caplog):
    monkeypatch.setattr("corpus.learning.base.Learner.max_training_notes", 2100)

    with caplog.at_level(logging.WARNING):
        learned = train_model(model_store, create_learner("kth", seed=3), "demo", "few")
        train_model(
            model_store, TreeLearner(TreeSettings.from_options(trees=1, generations=1)), "demo", "t"
        )

    query = "SELECT DISTINCT method FROM evaluations WHERE model IN ('few', 't')"
    assert run_sql(model_store, query)["method"].to_pylist() == [learned.method]
    assert learned.method == "training notes, in a sample of 5 of 20 performances"
    assert caplog.text.count("5 of 20 performances, drawn with the seed") == 2
    whole = evaluate_model(model_store, "few", "demo")
    assert not whole.is_stale
    assert whole.rows[0]["notes"] > 3 * learned.rows[0]["notes"]


@pytest.mark.parametrize(("model", "by"), [("trees", "performer"), ("multilevel", "level")])
def test_metrics_in_batches_equal_those_of_one_read(model_store, monkeypatch, model, by):
    whole = evaluate_model(model_store, model, "demo", by).rows
    monkeypatch.setattr(sampling, "NOTES_PER_BATCH", 3000)
    monkeypatch.setattr("corpus.learning.trees.dataset.MAX_TRAINING_NOTES", 2100)

    assert evaluate_model(model_store, model, "demo", by).rows == [
        pytest.approx(row) for row in whole
    ]


@pytest.mark.parametrize("name", ["melody-lead", "staccato", "boundaries"])
def test_a_study_in_parts_equals_that_of_one_read(model_store, monkeypatch, name):
    whole = run_study(model_store, name, "demo").tables
    monkeypatch.setattr(sampling, "NOTES_PER_BATCH", 5000)

    assert run_study(model_store, name, "demo").tables == whole


def test_scattered_performances_are_read_as_others_are(model_store, monkeypatch):
    corpus.open(model_store.path).create_collection(
        "few", where="performer LIKE '%2' AND piece NOT LIKE 'mozart%'"
    )

    def evaluate_all():
        return [evaluate_model(model_store, name, "few").rows for name in ("rules", "trees", "kth")]

    plain = evaluate_all()
    monkeypatch.setattr(queries, "_MIN_SKIPPED_SCORES", -1)

    assert evaluate_all() == plain


def test_cached_features_follow_a_correction_and_its_undo(model_store):
    before = apply_rules(model_store, "rules", "demo")

    set_melody(model_store, "petzold_minuet", ["n5", "n6"], False)
    corrected = apply_rules(model_store, "rules", "demo")

    assert corrected.notes.length < before.notes.length
    fresh = evaluate_model(model_store, "rules", "demo").rows
    assert [row["tp"] for row in corrected.score_by_class()] == [row["tp"] for row in fresh]
    undo_revision(model_store)  # The analysis that followed the correction.
    undo_revision(model_store)
    assert apply_rules(model_store, "rules", "demo").score_by_class() == before.score_by_class()


def test_correlations_of_all_pairs_skip_what_either_curve_lacks():
    rng = np.random.default_rng(0)
    curves = np.where(rng.random((6, 30)) < 0.3, np.nan, rng.normal(4, 0.2, (6, 30)))
    curves[4], curves[5, 2:] = 4.1, np.nan

    expected = [[correlate_finite(one, other) for other in curves] for one in curves]
    expected = np.where(np.eye(6, dtype=bool), np.nan, np.array(expected, dtype=float))

    assert np.isfinite(expected).sum() == 12
    np.testing.assert_allclose(compute_correlation_matrix(curves), expected)


def test_staleness_follows_a_match_correction_and_its_undo(model_store):
    def list_staleness():
        return {row["is_stale"] for row in list_models(model_store)}

    corpus.open(model_store.path).unlink("petzold_minuet_synthetic1", "n5-1")
    assert list_staleness() == {True}
    undo_revision(model_store)
    assert list_staleness() == {False}


def test_planted_weights_are_recovered_from_stored_renderings(store, demo_directory):
    planted = dict(zip(RULES, np.random.default_rng(1).uniform(0.2, 2, len(RULES)), strict=True))
    store.create()
    for path in sorted((demo_directory / "scores").iterdir()):
        render_score(
            store, "kth-default", path, RenderOptions(weights=planted), dataset="renderings"
        )

    train_model(store, create_learner("kth"), "renderings", "fitted")

    never_applies = {"double_duration": 0}
    weights = load_model(store, "fitted").model.predictor.weights
    assert weights == pytest.approx(planted | never_applies, abs=0.1)


def test_a_pieces_own_weights_fit_it_best_and_a_tree_beats_guessing(model_store):
    result = run_kth_experiment(model_store, "demo")

    assert len(result.pieces) == 5
    for row in result.pieces:
        baselines = (1, row["corpus_error"], row["held_out_error"], row["default_error"])
        assert row["own_error"] < min(baselines)
    guess, pruned, unpruned, _ = result.tree
    assert guess["leaves"] == 1 < pruned["leaves"] <= unpruned["leaves"]
    assert pruned["accuracy"] > guess["accuracy"]


def test_held_out_works_are_predicted_better_than_by_the_marks(model_store):
    learned = train_model(model_store, create_learner("multilevel"), "demo", "held", fold_count=2)

    assert learned.method == "held-out works, 2 folds"
    assert np.mean([row["r2"] - row["marks_r2"] for row in learned.rows]) > 0.2
    for target in ("log_beat_period", "standard_velocity"):
        fractions = [row["variance_share"] for row in learned.details if row["target"] == target]
        assert sum(fractions) == pytest.approx(1)


def test_a_stored_model_plays_without_its_learner(model_store):
    code = (
        "import sys; from corpus.store.store import Store;"
        "from corpus.workflows import render;"
        "store = Store(sys.argv[1]);"
        "render.render_score(store, 'multilevel', 'mozart_k545');"
        "print({'sklearn', 'corpus.ml.boosting'} & sys.modules.keys())"
    )

    result = subprocess.run([sys.executable, "-c", code, model_store.path], capture_output=True)

    assert result.stdout.strip() == b"set()", result.stderr
