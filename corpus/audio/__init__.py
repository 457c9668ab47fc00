"""Audio analysis: spectrograms, onset detection and alignment to a score."""

lazy from corpus.audio.alignment import align_audio_beats
lazy from corpus.audio.onsets import detect_onsets, estimate_notes
lazy from corpus.audio.spectrum import compute_spectrum

__all__ = ["align_audio_beats", "compute_spectrum", "detect_onsets", "estimate_notes"]
