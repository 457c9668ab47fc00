"""Matching notes, on files and in the store, and reviewing the result."""

lazy from corpus.workflows.align.files import align_files
lazy from corpus.workflows.align.review import compare_alignments, list_alignments
lazy from corpus.workflows.align.stored import align_set, realign_passage, realign_performance

__all__ = [
    "align_files",
    "align_set",
    "compare_alignments",
    "list_alignments",
    "realign_passage",
    "realign_performance",
]
