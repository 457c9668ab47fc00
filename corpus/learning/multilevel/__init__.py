"""Arches at each level of phrasing, plus residuals for single notes: Widmer (2001), §7."""

lazy from corpus.learning.multilevel.model import MultilevelModel
lazy from corpus.learning.multilevel.training import MelodyTrainer, learn_accompaniment

__all__ = ["MelodyTrainer", "MultilevelModel", "learn_accompaniment"]
