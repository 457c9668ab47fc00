"""The experiments of Hazan and Ramirez (2006), on the solos in the store."""

lazy from corpus.workflows.papers.hazan2006.experiment import reproduce_hazan
lazy from corpus.workflows.papers.hazan2006.report import evaluate_claims, write_figures

__all__ = ["evaluate_claims", "reproduce_hazan", "write_figures"]
