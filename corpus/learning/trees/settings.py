"""The settings of the tree learner."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from corpus.errors import CorpusError, format_option


class TreeMethod(StrEnum):
    FITTED = "fitted"
    PAPER = "paper"


class TreeInputs(StrEnum):
    RICH = "rich"
    SIX = "six"


class LeafPrior(StrEnum):
    GAUSSIAN = "gaussian"
    GAMMA = "gamma"


_RANGES = {
    "trees": (1, 2000),
    "population": (2, 5000),
    "generations": (0, 100_000),
    "max_leaves": (1, 2048),
    "fitness": (1, 2),
    "seed": (0, 2**31 - 1),
}
MAX_STORED_LEAVES = 2_000_000


@dataclass(frozen=True)
class TreeSettings:
    """`from_options` creates settings with the defaults of the method.

    The model has up to `trees` trees. Each is the best of an island of `population` trees.
    """

    method: TreeMethod = TreeMethod.FITTED
    inputs: TreeInputs = TreeInputs.RICH
    trees: int = 120
    population: int = 2
    generations: int = 2
    max_leaves: int = 64
    fitness: int = 1
    leaf_prior: LeafPrior = LeafPrior.GAUSSIAN
    error_floor: float = 0.05
    seed: int = 0

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Return the method's default settings, overridden by the `options` that are not None."""
        options = {name: value for name, value in options.items() if value is not None}
        if options.get("method") == TreeMethod.PAPER:
            if options.get("trees", 1) != 1:
                option = format_option("trees", options["trees"])
                raise CorpusError(f"The paper's method gives one best tree. Leave out {option}.")
            defaults = cls(TreeMethod.PAPER, TreeInputs.SIX, 1, 200, 100, 64)
        elif unused := options.keys() & {"fitness", "leaf_prior", "error_floor"}:
            raise CorpusError(
                f"{format_option(min(unused))} belongs to the paper's method. "
                f"Add {format_option('method', 'paper')}."
            )
        elif options.get("trees") == 1:
            defaults = cls(population=320, generations=110, max_leaves=32)
        else:
            defaults = cls()
        return replace(defaults, **options)

    def __post_init__(self) -> None:
        for name, kind in (
            ("method", TreeMethod),
            ("inputs", TreeInputs),
            ("leaf_prior", LeafPrior),
        ):
            if (choice := getattr(self, name)) not in list(kind):
                raise CorpusError(f"{name} is {' or '.join(kind)}, not {choice!r}.")
        for name, (minimum, maximum) in _RANGES.items():
            if not minimum <= (number := getattr(self, name)) <= maximum:
                raise CorpusError(f"{name} must be from {minimum} to {maximum}, not {number}.")
        if not 0 < self.error_floor <= 10:
            raise CorpusError(f"error_floor must be above 0 and up to 10, not {self.error_floor}.")
        if (leaves := self.trees * self.population * self.max_leaves) > MAX_STORED_LEAVES:
            raise CorpusError(
                f"trees × population × max_leaves is {leaves:,}, past the limit of "
                f"{MAX_STORED_LEAVES:,}. Lower one of them."
            )
