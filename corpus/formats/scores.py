"""Reading a score in any format of the registry, chosen by the file's suffix."""

import re

from corpus.errors import FormatError
from corpus.formats.registry import DCML, FILE_FORMATS, SCORE, find_format, read_file
from corpus.music.score import Score
lazy from corpus.formats.dcml_score import read_dcml_score

# The suffixes that identify a file as a score. Those of DCML's tables don't.
SCORE_SUFFIXES = tuple(
    suffix for f in FILE_FORMATS if f.role == SCORE and f.name != DCML for suffix in f.suffixes
)
_HEAD_BYTES = 4096
_MEI_ROOT = re.compile(rb"<(mei:)?mei[\s>]")


class MeasureTableError(FormatError):
    """An error in DCML's table of measures, as opposed to its table of notes."""


def get_score_format(file_name: str) -> str:
    """Return the name of the score format that the suffix of `file_name` denotes."""
    if file_format := find_format(SCORE, file_name):
        return file_format.name
    raise FormatError(f"a score's name must end in one of {', '.join(SCORE_SUFFIXES)}.")


def read_score(content: bytes, file_name: str, *, measure_table: bytes | None = None) -> Score:
    """Return the score that a file holds. `measure_table` completes a DCML table of notes."""
    format_name = get_score_format(file_name)
    if format_name == DCML:
        return read_dcml_score(content, measure_table)
    if format_name == "musicxml" and _MEI_ROOT.search(content[:_HEAD_BYTES].replace(b"\0", b"")):
        file_name += ".mei"
    score: Score = read_file(SCORE, file_name, content)
    return score
