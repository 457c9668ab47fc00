"""Studies of how a set was played, after Widmer (2001), §4.4.

A study is one module that defines `STUDY`, and one line in `registry.STUDIES`.
"""

lazy from corpus.workflows.studies.average import write_averages
lazy from corpus.workflows.studies.base import StudyResult, write_plot
lazy from corpus.workflows.studies.registry import STUDIES, list_aligned_pieces, run_study

__all__ = [
    "STUDIES",
    "StudyResult",
    "list_aligned_pieces",
    "run_study",
    "write_averages",
    "write_plot",
]
