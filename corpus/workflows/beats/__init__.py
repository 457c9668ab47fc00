"""Tracking the beats of files and of stored performances, and correcting them."""

lazy from corpus.workflows.beats.files import build_beat_table, parse_hints, track_file_beats
lazy from corpus.workflows.beats.stored import track_performance_beats, track_set_beats

__all__ = [
    "build_beat_table",
    "parse_hints",
    "track_file_beats",
    "track_performance_beats",
    "track_set_beats",
]
