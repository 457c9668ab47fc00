"""Scores, performances and alignments as column arrays, and pure functions on them."""

lazy from corpus.music.alignment import Alignment, Links
lazy from corpus.music.annotations import ScoreLabels, TimeLabels
lazy from corpus.music.performance import Performance, PlayedNotes
lazy from corpus.music.score import Score

__all__ = ["Alignment", "Links", "Performance", "PlayedNotes", "Score", "ScoreLabels", "TimeLabels"]
