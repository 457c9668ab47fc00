"""Standard MIDI Files as performances."""

lazy from corpus.formats.midi.reader import read_midi
lazy from corpus.formats.midi.writer import write_midi

__all__ = ["read_midi", "write_midi"]
