"""The paper's claims (§2.3, §4.3), tested on the mean of the runs, and its Figures 2 and 3."""

from pathlib import Path

import numpy as np
lazy from matplotlib.figure import Figure
lazy from scipy.stats import kstest

from corpus.learning.trees.paper import LeafPriors
from corpus.learning.trees.settings import LeafPrior
from corpus.ml.metrics import Row, has_variance
from corpus.music.columns import Floats
from corpus.reporting.charts import COLOURS, create_figure, render_plot
from corpus.runtime.files import OutputPolicy
from corpus.workflows.papers.hazan2006.experiment import FITNESSES, GRID_NOTICE, HazanExperiment

_MAX_RELATIVE_DIFFERENCE = 0.05
_ENERGY_INDEX = 2


def evaluate_claims(experiment: HazanExperiment) -> list[Row]:
    """Return each claim, whether it holds, and the metrics: fitness 1's, then fitness 2's."""
    training = [experiment.training_gre[fitness].mean(axis=0) for fitness in FITNESSES]
    test = [experiment.test_gre[fitness].mean(axis=0) for fitness in FITNESSES]
    spans = [float(np.ptp(curve)) for curve in training]
    first, second = points = [
        find_overfitting_generation(*pair) for pair in zip(training, test, strict=True)
    ]
    crossings = " and ".join(
        "never" if generation is None else f"generation {generation}" for generation in points
    )
    finals = f"{test[0][-1]:.3f} and {test[1][-1]:.3f}"
    claims = [
        (
            "Training error falls with both fitnesses",
            all(curve[-1] < curve[0] for curve in training),
            " and ".join(f"{curve[0]:.3f} to {curve[-1]:.3f}" for curve in training),
        ),
        (
            "Fitness 2's error spans a larger range",
            spans[1] > spans[0],
            f"{spans[0]:.3f} and {spans[1]:.3f}",
        ),
        (
            "Fitness 2 ends with the lower training error",
            training[1][-1] < training[0][-1],
            f"{training[0][-1]:.3f} and {training[1][-1]:.3f}",
        ),
        ("Test error comes to exceed training error with both", None not in points, crossings),
        (
            "It does so later with fitness 2 (paper: 20 and 45)",
            first is not None and second is not None and second > first,
            crossings,
        ),
        ("Fitness 2 ends with the larger test error", test[1][-1] > test[0][-1], finals),
        (
            f"Final test errors are comparable (within {_MAX_RELATIVE_DIFFERENCE:.0%})",
            abs(test[1][-1] - test[0][-1]) <= _MAX_RELATIVE_DIFFERENCE * test[0][-1],
            finals,
        ),
    ]
    if has_variance(experiment.targets[:, _ENERGY_INDEX]):
        claims.append(_evaluate_gamma_claim(experiment.targets))
    return [
        {"solos": experiment.name, "claim": claim, "holds": bool(holds), "measured": measured}
        for claim, holds, measured in claims
    ]


def find_overfitting_generation(training: Floats, test: Floats) -> int | None:
    """Return the generation from which the test error stays above the training error."""
    generations_not_above = np.flatnonzero(test <= training)
    point = int(generations_not_above[-1]) + 1 if len(generations_not_above) else 0
    return point if point < len(test) else None


def _evaluate_gamma_claim(targets: Floats) -> tuple[str, bool, str]:
    priors = LeafPriors.from_targets(targets)
    gaussian, gamma = (
        kstest(
            targets[:, _ENERGY_INDEX], priors.get_distribution(prior, _ENERGY_INDEX).cdf
        ).statistic
        for prior in (LeafPrior.GAUSSIAN, LeafPrior.GAMMA)
    )
    measured = (
        f"skew {priors.skew[_ENERGY_INDEX]:.2f}; KS distance {gamma:.3f} against {gaussian:.3f}"
    )
    return "A Gamma fits energy better than a Gaussian", gamma < gaussian, measured


_TARGET_LABELS = ("Duration ratio", "Onset deviation, quarters", "Relative energy")
_LINE_STYLES = {1: ("0.6", "--"), 2: ("black", ":")}  # As in the paper.


def write_figures(
    experiments: list[HazanExperiment], output_directory: Path, suffix: str
) -> list[Path]:
    """Write Figures 2 and 3 in the format `suffix`, and return their paths."""
    paths = []
    for number, figure in (
        (2, plot_distributions(experiments)),
        (3, plot_error_curves(experiments)),
    ):
        figure.supxlabel(GRID_NOTICE, fontsize=7, color="0.35")
        paths.append(output_directory / f"figure{number}.{suffix}")
        OutputPolicy(is_report=True).write_bytes(paths[-1], render_plot(figure, suffix))
    return paths


def plot_distributions(experiments: list[HazanExperiment]) -> Figure:
    """Return Figure 2: each target's histogram beside the fitted priors."""
    figure = create_figure(11, 3 * len(experiments) + 0.6)
    figure.suptitle("Figure 2. Distribution of the expressive transformations")
    grid = figure.subplots(len(experiments), len(_TARGET_LABELS), squeeze=False)
    for panels, experiment in zip(grid, experiments, strict=True):
        priors = LeafPriors.from_targets(experiment.targets)
        panels[0].set_ylabel(f"Density, {_describe_size(experiment)}")
        for target, (axes, label) in enumerate(zip(panels, _TARGET_LABELS, strict=True)):
            axes.set_xlabel(label)
            if has_variance(values := experiment.targets[:, target]):
                span = tuple(np.quantile(values, [0.001, 0.999]))
                axes.hist(values, 50, range=span, density=True, color="0.8", label="Played")
                line = np.linspace(span[0], span[1], 200)
                for prior, colour in zip(LeafPrior, COLOURS, strict=False):
                    density = priors.get_distribution(prior, target).pdf(line)
                    axes.plot(line, density, color=colour, label=prior.capitalize())
                axes.legend(frameon=False, fontsize=8)
    return figure


def plot_error_curves(experiments: list[HazanExperiment]) -> Figure:
    """Return Figure 3: the training and test error of each fitness, by generation."""
    figure = create_figure(max(8, 5.5 * len(experiments)), 4.6)
    run_count = len(experiments[0].training_gre[1])
    figure.suptitle(f"Figure 3. Error of the best-so-far tree, mean of {run_count} runs")
    panels = figure.subplots(1, len(experiments), squeeze=False)[0]
    for axes, experiment in zip(panels, experiments, strict=True):
        for fitness in FITNESSES:
            colour, test_line = _LINE_STYLES[fitness]
            for part, curves, line in (
                ("training", experiment.training_gre, "-"),
                ("test", experiment.test_gre, test_line),
            ):
                label = f"Fitness {fitness}, {part}"
                axes.plot(curves[fitness].mean(axis=0), line, color=colour, label=label)
        axes.set(
            title=_describe_size(experiment), xlabel="Generation", ylabel="Global Relative Error"
        )
        axes.legend(frameon=False)
    return figure


def _describe_size(experiment: HazanExperiment) -> str:
    return f"{len(experiment.solos)} solos, {len(experiment.targets):,} notes"
