"""Reading a score that a command is given as a file."""

import logging
import re
from pathlib import Path

from corpus.errors import FormatError
from corpus.formats.registry import DCML
from corpus.formats.scores import MeasureTableError, get_score_format, read_score
from corpus.music.score import Score
from corpus.runtime.files import read_input


def read_score_file(path: Path) -> Score:
    """Return the score at `path`. A DCML table of notes is read with its table of measures."""
    content = read_input(path)
    if get_score_format(path.name) != DCML:
        score = read_score(content, path.name)
        for warning in score.warnings:
            logging.getLogger("corpus").warning("%s: %s", path, warning)
        return score
    name = re.sub(r"(?i)[._]notes$", "", path.stem)
    sibling = path.absolute().parent.with_name("measures") if path.absolute().parent.name else path
    file_name = f"{name}.measures{path.suffix}"
    for table in (path.with_name(file_name), sibling / file_name, sibling / path.name):
        if table.is_file():
            try:
                return read_score(content, path.name, measure_table=read_input(table))
            except MeasureTableError as error:
                raise FormatError(error.format_with_path(table)) from error
    raise FormatError(
        f"a DCML table of notes needs {file_name}, beside it or in ../measures. "
        "Otherwise, give a MusicXML, MEI, kern or MIDI file."
    )
