"""The KTH performance rules, and fitting their weights."""

lazy from corpus.learning.kth.model import KthLoss, KthModel
lazy from corpus.learning.kth.rules import RULES

__all__ = ["RULES", "KthLoss", "KthModel"]
