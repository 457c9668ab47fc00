"""Listing, selecting and comparing the alignments of a performance."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, NotFoundError, format_option
from corpus.matching.comparison import SAME_ONSET_SEC, ComparedAlignment, compare_matches
from corpus.music.alignment import MATCH
from corpus.music.columns import Ints
from corpus.store import Session, Store
from corpus.store.tables import alignments as table
from corpus.store.tables.alignments import StoredAlignment, load_alignment
from corpus.store.tables.catalogue import build_not_found_error, find_performance
from corpus.store.tables.notes import load_played_notes, load_score
from corpus.store.tables.sets import find_set
lazy from corpus.formats.match import read_match
lazy from corpus.workflows.align.files import read_file
lazy from corpus.workflows.curation.reconcile import reconcile_corrections

_LISTED_COLUMNS = (
    *("name", "origin", "is_primary", "quality"),
    *("matches", "deletions", "insertions", "ornaments", "corrections", "revision"),
)

_DISAGREEMENT_SCHEMA = pa.schema(
    [
        ("onset_sec", pa.float64()),
        ("played_pitch", pa.int64()),
        ("bar", pa.int64()),
        ("first", pa.string()),
        ("second", pa.string()),
    ]
)


def list_alignments(store: Store, performance: str) -> pa.Table:
    """Return one row for each alignment of a performance, the primary one first."""
    with store.read() as session:
        stored = find_performance(session, performance)
        rows = table.list_alignments(session, [stored.performance_id])
    return pa.table({name: [getattr(row, name) for row in rows] for name in _LISTED_COLUMNS})


def list_low_confidence_matches(store: Store, name: str, limit: int = 50) -> pa.Table:
    """Return the least confident uncorrected rows of a set or a performance, lowest first."""
    if not 0 < limit < 2**31:
        raise CorpusError(f"{format_option('limit', limit)} is out of range. Give a number from 1.")
    with store.read() as session:
        try:
            performances = find_set(session, name).performances
        except NotFoundError:
            performances = [find_performance(session, name)]
        ids = [row.performance_id for row in performances]
        return table.list_low_confidence_matches(session, ids, limit)


def set_primary_alignment(store: Store, performance: str, alignment: str) -> int | None:
    """Make the views read the named `alignment`. Return the revision, or None if unchanged."""
    with store.read() as session:
        stored = find_performance(session, performance)
    with store.write(f"Use the {alignment} alignment of {stored.performance}") as revision:
        selected = find_alignment(revision, stored.performance_id, alignment)
        for row in table.list_alignments(revision, [stored.performance_id]):
            table.set_primary(revision, row.alignment_id, row == selected)
        for warning in reconcile_corrections(revision):
            logging.getLogger("corpus").warning("%s", warning)
    return revision.number if revision.has_changes else None


def find_alignment(session: Session, performance_id: int, name: str) -> StoredAlignment:
    """Return the alignment called `name`, where `primary` stands for the one in use."""
    rows = table.list_alignments(session, [performance_id])
    requested = name.strip().lower()
    for row in rows:
        if row.name.lower() == requested or (requested == "primary" and row.is_primary):
            return row
    raise build_not_found_error(
        "alignment of this performance named", name, (row.name for row in rows)
    )


@dataclass(frozen=True)
class AlignmentAgreement:
    f1: float | None
    shared: int  # Matched pairs.
    only_first: int
    only_second: int
    # One row for each played note: the score note that each side gives it, or else its kind.
    disagreements: pa.Table

    def to_rows(self) -> list[dict[str, Any]]:
        """Return one row with the F1 and the counts."""
        return [{name: value for name, value in vars(self).items() if name != "disagreements"}]


def compare_alignments(
    store: Store, first: str | Path, second: str | Path, performance: str | None = None
) -> AlignmentAgreement:
    """Return the agreement of two match files, or of named alignments of `performance`."""
    one, other = (_load_side(store, source, performance) for source in (first, second))
    common = np.sum(_find_counterparts(one, other) >= 0)
    if common < min(len(one.played), len(other.played)) / 2:
        raise CorpusError(
            f"{first} and {second} share only {common} played notes. Compare "
            "alignments of one performance, with the same time origin."
        )
    result = compare_matches(one, other)
    rows = _list_disagreements(one, other, result.only_first, "first", "second")
    listed = one.alignment.links.played_index[result.only_first]
    second_notes = other.alignment.links.played_index[result.only_second]
    is_listed = np.isin(_find_counterparts(other, one)[second_notes], listed)
    rows += _list_disagreements(other, one, result.only_second[~is_listed], "second", "first")
    table = pa.Table.from_pylist(rows, _DISAGREEMENT_SCHEMA).sort_by("onset_sec")
    return AlignmentAgreement(
        result.f1, result.shared_count, len(result.only_first), len(result.only_second), table
    )


def _list_disagreements(
    side: ComparedAlignment,
    other: ComparedAlignment,
    disputed: Ints,
    side_name: str,
    other_name: str,
) -> list[dict[str, Any]]:
    links, counterparts = side.alignment.links.take(disputed), _find_counterparts(side, other)
    other_notes = other.alignment.links.played_index.tolist()
    other_rows = {note: row for row, note in enumerate(other_notes) if note >= 0}
    bars = side.score.measures.bar[side.score.notes.measure_index[links.written_index]]
    return [
        {
            "onset_sec": side.played.onset_sec[note],
            "played_pitch": side.played.pitch[note],
            "bar": bar,
            side_name: _describe_link(side, row),
            other_name: _describe_link(other, other_rows.get(counterparts[note])),
        }
        for row, note, bar in zip(disputed, links.played_index, bars, strict=True)
    ]


def _load_side(store: Store, source: str | Path, performance: str | None) -> ComparedAlignment:
    if performance is None or isinstance(source, Path) or source.lower().endswith(".match"):
        if not Path(source).exists() and not Path(source).suffix:
            raise CorpusError(
                f"There is no file {source}. To compare stored alignments, name the performance."
            )
        file = read_file(Path(source), read_match)
        return ComparedAlignment(file.score, file.performance.notes, file.alignment)
    with store.read() as session:
        row = find_alignment(session, find_performance(session, performance).performance_id, source)
        return ComparedAlignment(
            load_score(session, row.score_id),
            load_played_notes(session, row.recording_id),
            load_alignment(session, row.alignment_id),
        )


def _find_counterparts(side: ComparedAlignment, other: ComparedAlignment) -> Ints:
    """Return for each played note the index of the same note in `other`, or -1."""
    if len(other.played) == 0:
        return np.full(len(side.played), -1)
    keys, other_keys = (
        notes.pitch * 1e6 + notes.onset_sec for notes in (side.played, other.played)
    )
    order = np.argsort(other_keys)
    nearest = order.take(np.searchsorted(other_keys[order], keys - SAME_ONSET_SEC), mode="clip")
    return np.where(np.abs(other_keys[nearest] - keys) <= SAME_ONSET_SEC, nearest, -1)


def _describe_link(side: ComparedAlignment, row: int | None) -> str | None:
    if row is None:
        return None
    links = side.alignment.links
    if links.kind[row] != MATCH:
        return str(links.kind[row])
    return side.score.format_score_note_id(links.written_index[row], links.pass_number[row])
