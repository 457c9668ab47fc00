"""Learning, scoring and reproducing, on the demo's pianists and on synthetic solos."""

import json
import os
import signal

import numpy as np
import pytest

from corpus.errors import CorpusError
from corpus.learning import RenderOptions
from corpus.learning.trees.dataset import build_input_matrix
from corpus.learning.trees.learner import TreeLearner
from corpus.learning.trees.settings import TreeSettings
from corpus.learning.trees.tree import TARGETS
from corpus.ml.metrics import average_metric
from corpus.reporting.charts import create_figure, render_plot
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import (
    create_predictor,
    evaluate_model,
    load_model,
    train_model,
)
from corpus.workflows.papers.hazan2006.report import find_overfitting_generation
from corpus.workflows.render import compute_score_features, load_score_source
from corpus.workflows.trees import load_population, predict_notes

pytestmark = pytest.mark.slow

QUICK = TreeSettings.from_options(trees=8)


def write_solos(directory, count=6, notes=150, loudness=True, expression=1.0):
    """Eighths and quarters in which off-beats come late and rises are loud."""
    directory.mkdir(exist_ok=True)
    for number in range(count):
        rng = np.random.default_rng(number)
        lengths, pitches = rng.choice([0.5, 1.0], notes), rng.integers(55, 75, notes)
        quarters, noise = lengths.cumsum() - lengths, rng.standard_normal((3, notes))
        onsets = 1 + (quarters + expression * (0.2 * (quarters % 1) + 0.02 * noise[0])) / 2
        durations = lengths / 2 * (0.8 + expression * (0.03 * noise[1] - 0.2 * lengths))
        levels = 60 + expression * (3 * (np.diff(pitches, prepend=0) > 0) + noise[2])
        lines = [
            f"{onsets[n]},{durations[n]},{pitches[n]},{quarters[n] // 4 + 1},{quarters[n] % 4 + 1},"
            f"{levels[n] if loudness else ''}"
            for n in range(notes)
        ]
        header = "onset_sec,duration_sec,pitch,bar,beat,loudness_db"
        (directory / f"take{number}.csv").write_text("\n".join([header, *lines]))
        beats = [f"{1 + n / 2},{n // 4 + 1},{n % 4 + 1}" for n in range(notes + 2)]
        (directory / f"take{number}_beattrack.csv").write_text(
            "\n".join(["time_sec,bar,beat", *beats])
        )
    return directory


@pytest.fixture
def solos(store, tmp_path):
    assert ingest(store, [write_solos(tmp_path / "solos")]).refusals == []
    return store


def test_held_out_solos_are_predicted_beside_the_baselines(solos):
    learned = train_model(solos, TreeLearner(QUICK), "solos", "m", fold_count=3)

    assert [row["target"] for row in learned.rows] == list(TARGETS)
    for row in learned.rows:
        assert row["constant_r2"] < 0 < 0.5 < row["matched_cart_r2"] < 0.96
        assert 0.5 < row["r2"] < 0.96  # The rest is noise.
        assert row["notes"] == 6 * 149
    assert learned.warnings == ["Notes left out: 6 at a phrase's end with no written length."]
    for scored, trained in zip(
        evaluate_model(solos, "m", "solos").rows, learned.training_rows, strict=True
    ):
        assert scored.items() <= trained.items()
    assert len(evaluate_model(solos, "m", "solos", "work").rows) == 6 * 3


def test_the_number_of_workers_changes_nothing(solos, monkeypatch):
    monkeypatch.setattr("corpus.learning.trees.learner._MIN_NOTES_FOR_WORKERS", 0)
    results = []
    for workers in "12":
        monkeypatch.setenv("CORPUS_WORKERS", workers)
        learned = train_model(solos, TreeLearner(QUICK), "solos", "m", fold_count=2)
        results.append((learned.rows, learned.model.population.to_json()))

    assert results[0] == results[1]


@pytest.mark.parametrize("options", [{}, {"method": "paper"}])
def test_an_interrupted_run_keeps_its_best_population(solos, options):
    def interrupt(task, done, total):
        if done == 3:
            os.kill(os.getpid(), signal.SIGINT)

    learned = train_model(
        solos, TreeLearner(TreeSettings.from_options(**options)), "solos", "m", progress=interrupt
    )

    assert learned.is_interrupted
    stored = load_population(solos, "m")
    assert len(stored.curve) == 5 and stored.to_rows() == learned.model.population.to_rows()


def test_missing_loudness_is_left_out_and_counted(store, tmp_path):
    ingest(store, [write_solos(tmp_path / "solos", count=2, loudness=False)])

    learned = train_model(store, TreeLearner(QUICK), "solos", "m", fold_count=2)

    assert "relative_energy is left out: 298 notes have no loudness." in learned.warnings
    assert [row["r2"] is None for row in learned.rows] == [False, False, True]
    predicted = predict_notes(store, "m", on="solos").notes["predicted_relative_energy"]
    assert predicted.unique().to_pylist() == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 1, "notes": 12}, "has 11 usable notes, and trees need at least 30"),
        ({"count": 1, "notes": 1}, "has 0 usable notes"),
        ({"expression": 0}, "no target varies.*duration_ratio is 0.8 for every note"),
    ],
)
def test_a_set_with_nothing_to_learn_is_refused(store, tmp_path, options, message):
    ingest(store, [write_solos(tmp_path / "solos", **options)])

    with pytest.raises(CorpusError, match=message):
        train_model(store, TreeLearner(), "solos", "m")


def test_any_tree_predicts_a_piano_score_from_the_score_alone(demo_store):
    learned = train_model(demo_store, TreeLearner(QUICK), "demo", "m")
    assert average_metric(learned.rows) > average_metric(learned.rows, "cart_r2") > 0.1

    for rank in (None, 3):
        predictor = create_predictor(
            demo_store, load_model(demo_store, "m"), RenderOptions(rank=rank)
        )
        source = load_score_source(demo_store, "petzold_minuet")
        features = compute_score_features(demo_store, source, predictor.melody_columns, True)
        inputs = build_input_matrix(features.melody, predictor.population.input_names)
        by_onset = dict(
            zip(
                features.onset_quarter[features.melody_rows],
                predictor.population.predict(inputs, rank),
                strict=True,
            )
        )
        notes = predict_notes(
            demo_store, "m", performance="petzold_minuet_synthetic1", rank=rank
        ).notes

        assert len(notes) > 30
        for note in notes.to_pylist():
            expected = [note[f"predicted_{target}"] for target in TARGETS]
            assert by_onset[note["onset_quarter"]] == pytest.approx(expected, abs=1e-5)


def test_playing_with_trees_does_not_make_them_stale(demo_store):
    train_model(
        demo_store, TreeLearner(TreeSettings.from_options(trees=1, generations=1)), "demo", "m"
    )

    load_score_source(demo_store, "petzold_minuet")

    assert not load_model(demo_store, "m").is_stale


def test_the_commands_learn_list_show_and_score(solos, run_cli, tmp_path):
    def fetch_rows(*arguments):
        return json.loads(run_cli(solos, *arguments, "--format", "json").stdout)

    paper = ("--method", "paper", "--fitness", 2, "--leaf-prior", "gamma", "--population", 10)
    fetch_rows("learn", "trees", "--on", "solos", "--name", "p", *paper)
    ranking = fetch_rows("trees", "list", "p")

    assert [row["rank"] for row in ranking] == list(range(1, 11))
    leaves = fetch_rows("trees", "show", "p", "--rank", 10)
    assert (len(leaves), sum(row["notes"] for row in leaves)) == (ranking[9]["leaves"], 894)
    assert len(fetch_rows("evaluate", "p", "--on", "solos", "--by", "rank")) == 30
    run_cli(solos, "trees", "show", "p", "-o", "tree.pdf")
    assert (tmp_path / "tree.pdf").read_bytes().startswith(b"%PDF")
    assert "ranks 1 to 10" in run_cli(solos, "trees", "show", "p", "--rank", 11, status=1).stderr


def test_the_reproduction_gives_errors_claims_and_figures(solos, run_cli, tmp_path):
    options = ("--runs", 2, "--generations", 10, "--format", "json")

    rows = json.loads(run_cli(solos, "reproduce", "hazan2006", *options).stdout)

    errors = [(row["solos"], row["model"]) for row in rows if row["section"] == "errors"]
    models = ("fitness 1", "fitness 2", "constant", "cart")
    assert errors == [(name, model) for name in ("four solos", "all solos") for model in models]
    assert sum(row["section"] == "claims" for row in rows) == 16
    for number in (2, 3):
        assert (tmp_path / "hazan2006" / f"figure{number}.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("test", "expected"), [([0, 2, 0, 2], 3), ([2] * 4, 0), ([2, 2, 2, 1], None)]
)
def test_overfitting_starts_where_the_test_error_stays_higher(test, expected):
    assert find_overfitting_generation(np.ones(4), np.array(test)) == expected


def test_a_users_text_in_a_plot_stays_text():
    figure = create_figure(3, 2)
    axes = figure.subplots()
    axes.set_title(r"$\nonsense$ <script>")
    axes.bar([r"$\frac$", "b"], [1, 2])

    assert b"<script>" not in render_plot(figure, "plot.SVG")
