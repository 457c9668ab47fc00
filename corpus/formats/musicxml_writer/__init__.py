"""Writing any score as MusicXML, with the engraving details that a `Score` lacks."""

lazy from corpus.formats.musicxml_writer.document import write_musicxml

__all__ = ["write_musicxml"]
