"""The experiments of Widmer (2001), §4.5, §5.4 and §5.5, on the public corpora."""

lazy from corpus.workflows.papers.widmer2001.baselines import run_kth_experiment
lazy from corpus.workflows.papers.widmer2001.experiment import reproduce_widmer

__all__ = ["reproduce_widmer", "run_kth_experiment"]
