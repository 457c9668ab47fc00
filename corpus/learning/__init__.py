"""Learning algorithms behind one `Learner` and `Model` interface. They never open the store."""

lazy from corpus.learning.base import Learner, Model, RenderOptions, TrainingResult, fit_and_score
lazy from corpus.learning.registry import LEARNERS, create_learner

__all__ = [
    "LEARNERS",
    "Learner",
    "Model",
    "RenderOptions",
    "TrainingResult",
    "create_learner",
    "fit_and_score",
]
