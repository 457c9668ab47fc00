"""§4: both fitnesses, trained on the first two thirds of each solo and tested on the rest."""

from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from corpus.errors import CorpusError, format_option
from corpus.learning.trees.dataset import (
    PAPER_INPUTS,
    TreeDataset,
    check_learnable,
    read_tree_dataset,
)
from corpus.learning.trees.evolution import HoldoutTrial, predict_baselines, run_evolution
from corpus.learning.trees.paper import PaperEvolution, compute_global_relative_error
from corpus.learning.trees.settings import TreeMethod, TreeSettings
from corpus.learning.trees.tree import TARGETS, TreeExamples, sum_predictions
from corpus.ml.metrics import Row, average_metric, evaluate_targets
from corpus.music.columns import Floats
from corpus.runtime.executor import parallel_map
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Session, Store
from corpus.store.reports.studies import list_solos
from corpus.store.tables.sets import PerformanceSet, find_reliable_set
from corpus.workflows.models import SetReader

FITNESSES = (1, 2)
DEFAULT_RUN_COUNT = 5
PAPER_TUNES = ("body and soul", "once i loved", "up jumped spring", "like someone in love")
GRID_NOTICE = (
    "The paper's recordings are not public. Where these solos are improvised, their score is the "
    "transcribers' metrical grid."
)


@dataclass(frozen=True)
class HazanExperiment:
    """The runs on one selection of solos. Error curves are by fitness, with a row for each run."""

    name: str
    solos: list[str]
    targets: Floats
    training_gre: dict[int, Floats]
    test_gre: dict[int, Floats]
    rows: list[Row]


@dataclass(frozen=True)
class HazanReproduction:
    experiments: list[HazanExperiment]
    warnings: list[str]


def reproduce_hazan(
    store: Store,
    on: str | None = None,
    *,
    runs: int = DEFAULT_RUN_COUNT,
    generations: int | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> HazanReproduction:
    """Return the experiments on four solos and on all, from the set `on` or the whole store."""
    if not 1 <= runs <= 100:
        raise CorpusError(f"{format_option('runs', runs)}: runs must be from 1 to 100.")
    settings = [
        TreeSettings.from_options(
            method=TreeMethod.PAPER, generations=generations, fitness=fitness, seed=seed + run
        )
        for fitness, run in product(FITNESSES, range(runs))
    ]
    with store.read() as session:
        performance_set = find_reliable_set(session, on) if on else _find_solos(session)
    notes = read_tree_dataset(SetReader(store, performance_set, progress), PAPER_INPUTS)
    check_learnable(notes.examples, "The set", notes.warnings)
    names = notes.table["performance"].unique().to_pylist()
    selections = {"all solos": list(range(len(names)))}
    if len(names) > len(four_solos := _select_four_solos(notes)):
        selections = {"four solos": four_solos} | selections
    experiments = [
        _run_experiment(
            name,
            [names[index] for index in fragments],
            notes.examples.take(np.isin(notes.examples.fragments, fragments)),
            settings,
            progress,
        )
        for name, fragments in selections.items()
    ]
    return HazanReproduction(experiments, [GRID_NOTICE, *notes.warnings])


def split_last_third(examples: TreeExamples) -> tuple[TreeExamples, TreeExamples]:
    """Return the first two thirds of each fragment's notes, and the last third."""
    _, starts, sizes = np.unique(examples.fragments, return_index=True, return_counts=True)
    is_early = np.arange(len(examples)) < np.repeat(starts + 2 * sizes // 3, sizes)
    return examples.take(is_early), examples.take(~is_early)


def _find_solos(session: Session) -> PerformanceSet:
    performances = list_solos(session)
    if not performances:
        raise CorpusError(
            "The store has no solos. Ingest the Weimar Jazz Database's CSV files or your own "
            f"measurements, or name another set with {format_option('on')}."
        )
    return PerformanceSet("the solos", performances, [row.score_id or 0 for row in performances])


def _select_four_solos(notes: TreeDataset) -> list[int]:
    """Return the index of the first solo on each of the paper's tunes, padded with other tunes'."""
    _, first_rows = np.unique(notes.examples.fragments, return_index=True)
    works = [work.lower() for work in notes.table["work"].take(first_rows).to_pylist()]
    order = sorted(
        range(len(works)), key=lambda n: (works[n] in works[:n], works[n] not in PAPER_TUNES)
    )
    return sorted(order[:4])


def _run_experiment(
    name: str,
    solos: list[str],
    examples: TreeExamples,
    settings: list[TreeSettings],
    progress: Progress,
) -> HazanExperiment:
    training, test = split_last_third(examples)
    check_learnable(training, f"The first two thirds of {name}")
    error_floor, results = settings[0].error_floor, []
    for result in parallel_map(
        _evolve_tree, ((training, test, run_settings) for run_settings in settings)
    ):
        results.append(result)
        progress(f"Evolving on {name}", len(results), len(settings))

    def evaluate_on_test(predicted: Floats) -> list[Row]:
        observed, estimated = (
            dict(zip(TARGETS, values.T, strict=True)) for values in (test.targets, predicted)
        )
        return evaluate_targets(observed, estimated)

    def build_row(model: str, training_gre: float, predictions: list[Floats]) -> Row:
        errors = [
            compute_global_relative_error(test, run_settings, error_floor)
            for run_settings in predictions
        ]
        return {
            "solos": name,
            "model": model,
            "training_gre": training_gre,
            "test_gre": float(np.mean(errors)),
            "test_gre_sd": float(np.std(errors, ddof=1)) if len(errors) > 1 else None,
            "test_r2": average_metric(
                [run_settings for run in predictions for run_settings in evaluate_on_test(run)]
            ),
        }

    rows, training_gre, test_gre, pending_results = [], {}, {}, iter(results)
    for fitness in FITNESSES:
        curves, predictions = zip(
            *islice(pending_results, len(results) // len(FITNESSES)), strict=True
        )
        training_gre[fitness], test_gre[fitness] = (
            np.array([[step[metric] for step in curve] for curve in curves])
            for metric in ("training_gre", "test_gre")
        )
        final_gre = float(training_gre[fitness][:, -1].mean())
        rows.append(build_row(f"fitness {fitness}", final_gre, list(predictions)))
    trial = HoldoutTrial(training, np.concatenate([training.inputs, test.inputs]), settings[0])
    for model, predicted in islice(predict_baselines(trial).items(), 2):
        training_predicted, test_predicted = np.split(predicted, [len(training)])
        rows.append(
            build_row(
                model,
                compute_global_relative_error(training, training_predicted, error_floor),
                [test_predicted],
            )
        )
    return HazanExperiment(name, solos, examples.targets, training_gre, test_gre, rows)


def _evolve_tree(job: tuple[TreeExamples, TreeExamples, TreeSettings]) -> tuple[list[Row], Floats]:
    """Return one run's error curve and its predictions for the test notes."""
    training, test, settings = job
    evolution = PaperEvolution(training, settings, test)
    run_evolution(evolution)
    return evolution.curve, sum_predictions(evolution.build_model(), test.inputs)
