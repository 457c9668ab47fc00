"""Match files: a score, a performance and the links between their notes."""

lazy from corpus.formats.match.header import read_match_info
lazy from corpus.formats.match.reader import MatchFile, read_match
lazy from corpus.formats.match.writer import write_match

__all__ = ["MatchFile", "read_match", "read_match_info", "write_match"]
