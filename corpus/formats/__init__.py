"""Readers and writers that convert between file contents and the types in `corpus.music`.

Each format has its module or package, and `registry` lists them for ingest and export.
"""

lazy from corpus.formats.match import read_match, write_match
lazy from corpus.formats.midi import read_midi, write_midi
lazy from corpus.formats.musicxml import read_musicxml
lazy from corpus.formats.musicxml_writer import write_musicxml
lazy from corpus.formats.scores import read_score

__all__ = [
    "read_match",
    "read_midi",
    "read_musicxml",
    "read_score",
    "write_match",
    "write_midi",
    "write_musicxml",
]
