"""Beat, downbeat and metre tracking from played notes."""

lazy from corpus.beats.labels import complete_beats, compute_aligned_beats
lazy from corpus.beats.tracker import BeatHints, track_beats

__all__ = ["BeatHints", "complete_beats", "compute_aligned_beats", "track_beats"]
