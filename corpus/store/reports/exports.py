"""Queries for exports, Parquet copies of the views, and backups."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from corpus.music.pitch import compute_midi_pitch
from corpus.music.score import Score
from corpus.store import Session
from corpus.store.engine.copying import copy_schema
from corpus.store.engine.sql_text import build_id_predicate, quote_literal

_QUOTED_ABSOLUTE_PATH = quote_literal(r"""(['"])(?:[A-Za-z]:|~)?[\\/][^'"]*[\\/]([^'"\\/]+\.\w+)""")
# The columns that can name a local file, each with SQL for its value in a backup.
_PATH_COLUMNS = {"origin_path": "path"} | {
    name: rf"regexp_replace({name}, {_QUOTED_ABSOLUTE_PATH}, '\1\2', 'g')"
    for name in ("query", "original_query", "parameters")
}


@dataclass(frozen=True)
class ListedScore:
    """A score to export, with its piece's names."""

    score_id: int
    dataset: str
    piece: str
    title: str | None
    composer: str | None
    is_piece_score: bool
    ids_have_pass: bool


def list_scores(session: Session, score_ids: list[int]) -> list[ListedScore]:
    """Return the scores of `score_ids`, by dataset and piece."""
    rows = session.fetch_rows(
        "SELECT s.score_id, s.dataset, s.piece, p.title, p.composer, is_piece_score, ids_have_pass"
        " FROM scores AS s JOIN pieces AS p USING (piece_id)"
        f" WHERE {build_id_predicate('s.score_id', score_ids)}"
        " ORDER BY s.dataset, s.piece, is_piece_score DESC, s.score_id"
    )
    return [ListedScore(*row) for row in rows]


def list_synthetic_ids(session: Session) -> set[int]:
    """Return the ids of the synthetic performances."""
    rows = session.fetch_rows("SELECT performance_id FROM performances WHERE is_synthetic")
    return {row[0] for row in rows}


def apply_spelling_corrections(session: Session, score_id: int, score: Score) -> Score:
    """Return `score` with its corrected spellings, or the same object if it has none."""
    rows = session.fetch_rows(
        "SELECT written_index, label FROM score_labels"
        " WHERE score_id = ? AND kind = 'spelling' AND origin = 'person'",
        [score_id],
    )
    if not rows:
        return score
    notes = score.notes
    step, alter, octave = notes.step.copy(), notes.alter.copy(), notes.octave.copy()
    for index, name in rows:
        step[index], octave[index] = name[0], int(re.sub("[^-0-9]", "", name))
        alter[index] = notes.pitch[index] - compute_midi_pitch(name[0], 0, octave[index])
    return replace(score, notes=replace(notes, step=step, alter=alter, octave=octave))


def write_backup(session: Session, target: Path) -> None:
    """Copy the store to `target`, without the directories of any local file that it names."""
    with copy_schema(session, target) as tables:
        for table in tables:
            columns = _PATH_COLUMNS.keys() & table.columns if table.is_built_in else ()
            replacements = ", ".join(f"{_PATH_COLUMNS[name]} AS {name}" for name in columns)
            table.copy_rows(select_list=f"* REPLACE ({replacements})" if columns else "*")


PERFORMANCE_VIEWS = (
    "performances",
    "notes",
    "melody_notes",
    "played_notes",
    "pedals",
    "time_labels",
)
SCORE_VIEWS = ("scores", "measures", "written_notes", "directions", "score_labels")


def copy_performances(session: Session, ids: list[int], output_directory: Path, part: int) -> None:
    """Write the performances' rows of each view to `output_directory`, as Parquet file `part`."""
    for view in PERFORMANCE_VIEWS:
        _copy_view(session, view, build_id_predicate("performance_id", ids), output_directory, part)


def copy_scores(session: Session, ids: list[int], output_directory: Path) -> None:
    """Write the scores' rows of each view to `output_directory`, as Parquet files."""
    for view in SCORE_VIEWS:
        _copy_view(session, view, build_id_predicate("score_id", ids), output_directory, 0)


def _copy_view(
    session: Session, view: str, condition: str, output_directory: Path, part: int
) -> None:
    session.connection.execute(
        f"COPY (FROM {view} WHERE {condition}) TO {quote_literal(str(output_directory / view))}"
        " (FORMAT parquet, COMPRESSION zstd, PARTITION_BY (dataset), OVERWRITE_OR_IGNORE,"
        f" FILENAME_PATTERN 'part-{part:05d}-{{i}}')"
    )
