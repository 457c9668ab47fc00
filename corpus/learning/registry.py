"""The registry of learners and built-in models. Each is imported only when it is used."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from corpus.errors import CorpusError
lazy from corpus.learning.base import Learner, Model
lazy from corpus.learning.expression import BaselineModel
lazy from corpus.learning.kth.learner import KthLearner, KthWeightsModel
lazy from corpus.learning.kth.model import KthModel
lazy from corpus.learning.multilevel.learner import MultilevelLearner
lazy from corpus.learning.rules.learner import RuleLearner
lazy from corpus.learning.trees.learner import TreeLearner
lazy from corpus.rendering.marks import Deadpan, Marks

# Unlike a dataclass annotation, an alias does not trigger the lazy import.
type _LearnerLoader = Callable[[], type[Learner[Any, Any]]]


@dataclass(frozen=True)
class LearnerEntry:
    """A function that returns the learner's class, and the help text of `corpus learn KIND`."""

    load: _LearnerLoader
    summary: str


LEARNERS = {
    "rules": LearnerEntry(
        lambda: RuleLearner,
        "Learn readable rules of timing, dynamics and articulation with Widmer's PLCG.",
    ),
    "trees": LearnerEntry(
        lambda: TreeLearner,
        "Evolve regression trees that predict each note's duration, onset and energy.",
    ),
    "kth": LearnerEntry(
        lambda: KthLearner,
        "Fit the weights of the KTH performance rules with a genetic algorithm.",
    ),
    "multilevel": LearnerEntry(
        lambda: MultilevelLearner,
        "Learn arches over periods, phrases and segments, and the deviations of single notes.",
    ),
}

BUILT_IN_KIND = "built-in"
# Models that need no training. A stored model of the same name takes precedence.
BUILT_IN_MODELS: dict[str, Callable[[], Model]] = {
    "deadpan": lambda: BaselineModel(Deadpan()),
    "marks": lambda: BaselineModel(Marks()),
    "kth-default": lambda: KthWeightsModel(KthModel()),
}


def get_learner_type(kind: str) -> type[Learner[Any, Any]]:
    """Return the class of the learner `kind`."""
    if kind not in LEARNERS:
        raise CorpusError(f"There is no learner {kind!r}. The learners are {', '.join(LEARNERS)}.")
    return LEARNERS[kind].load()


def create_learner(kind: str, seed: int = 0, **options: Any) -> Learner[Any, Any]:
    """Return the learner `kind` with the options of `corpus learn KIND`."""
    return get_learner_type(kind).from_options(seed, **options)
