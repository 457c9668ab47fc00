"""Comparing versions of scores and recordings, and remapping alignments and labels between them."""

lazy from corpus.music.versioning.remap import RecordingDiff, compare_recordings
lazy from corpus.music.versioning.score_diff import ScoreDiff, compare_scores
lazy from corpus.music.versioning.time_shift import TimeShift

__all__ = ["RecordingDiff", "ScoreDiff", "TimeShift", "compare_recordings", "compare_scores"]
