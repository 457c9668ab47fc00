"""Evolutionary regression trees, after Hazan and Ramirez (2006)."""

lazy from corpus.learning.trees.settings import TreeSettings
lazy from corpus.learning.trees.tree import Population, RegressionTree, TreeExamples

__all__ = ["Population", "RegressionTree", "TreeExamples", "TreeSettings"]
