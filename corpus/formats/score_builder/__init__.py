"""Building a `Score` from what a reader has parsed: measures, repeats, ties and directions."""

lazy from corpus.formats.score_builder.builder import ScoreBuilder, build_score
lazy from corpus.formats.score_builder.note_list import ListedNotes, build_score_from_notes

__all__ = ["ListedNotes", "ScoreBuilder", "build_score", "build_score_from_notes"]
