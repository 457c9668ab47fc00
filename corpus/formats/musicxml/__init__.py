"""MusicXML scores: plain or compressed, partwise or timewise."""

lazy from corpus.formats.musicxml.reader import read_musicxml

__all__ = ["read_musicxml"]
