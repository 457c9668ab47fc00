"""Note matching: which played note is which score note. `align` is the entry point."""

lazy from corpus.matching.comparison import compare_matches
lazy from corpus.matching.fingerprints import ScoreIndex
lazy from corpus.matching.matcher import AlignmentError, align

__all__ = ["AlignmentError", "ScoreIndex", "align", "compare_matches"]
