"""Transcription of played notes and their beats into a piano score."""

lazy from corpus.notation.spelling import spell_notes
lazy from corpus.notation.transcription import transcribe_notes

__all__ = ["spell_notes", "transcribe_notes"]
