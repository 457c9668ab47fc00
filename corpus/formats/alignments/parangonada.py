"""Parangonada's tables: part.csv for the score, ppart.csv for the performance, and align.csv."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import pyarrow as pa

from corpus.errors import FormatError
from corpus.formats.alignments.linking import StatedLinks, check_note_times, parse_midi_values
from corpus.formats.common.delimited import read_table
from corpus.formats.score_builder.note_list import ListedNotes, build_score_from_notes
from corpus.music.alignment import DELETION, MATCH, Alignment
from corpus.music.columns import NO_INDEX, Floats
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes
from corpus.reporting.tables import write_csv

SCORE_FILE, PERFORMANCE_FILE, LINKS_FILE = "part.csv", "ppart.csv", "align.csv"
_MATCHED, _DELETED, _INSERTED = 0, 1, 2
_LINK_COLUMNS = ("matchtype", "partid", "ppartid")
_NO_ID = "undefined"
_TOLERANCE_QUARTERS = 3e-4  # Its numbers have single precision.


@dataclass(frozen=True, eq=False)
class ParangonadaPart:
    """The content of part.csv."""

    notes: ListedNotes
    metres: dict[float, tuple[int, int]]  # Empty, unless the table has columns for them.

    def build_score(self) -> Score:
        """Return the notes as an unfolded score."""
        return build_score_from_notes(
            self.notes, self.metres, {}, _TOLERANCE_QUARTERS, ids_have_pass=True
        )[0]


def read_part(content: bytes) -> ParangonadaPart:
    """Return the score notes and metres in part.csv."""
    table = read_table(content, ["onset_quarter", "duration_quarter", "pitch", "id"])
    if not table.row_count:
        raise FormatError("the table has no score notes.")
    notes = ListedNotes.from_arrays(
        note_id=table.get_texts("id"),
        onset_quarter=table.parse_numbers("onset_quarter"),
        duration_quarter=table.parse_numbers("duration_quarter"),
        pitch=parse_midi_values(table, "pitch"),
        voice=np.minimum(np.abs(table.parse_integers("voice", 0)), 2**15),
    )
    stated = np.column_stack([table.parse_integers(n, 0) for n in ("ts_beats", "ts_beat_type")])
    order = np.argsort(notes.onset_quarter, kind="stable")
    order = order[((stated > 0) & (stated <= 1024)).all(axis=1)[order]]
    changes = order[np.diff(stated[order], axis=0, prepend=0).any(axis=1)]
    metres = {
        max(float(notes.onset_quarter[index]), 0): (int(stated[index, 0]), int(stated[index, 1]))
        for index in changes
    }
    return ParangonadaPart(notes, metres)


def read_ppart(content: bytes) -> PlayedNotes:
    """Return the played notes in ppart.csv."""
    table = read_table(content, ["onset_sec", "duration_sec", "pitch", "velocity", "id"])
    if not table.row_count:
        raise FormatError("the table has no played notes.")
    onset_sec = table.parse_numbers("onset_sec")
    offset_sec = onset_sec + table.parse_numbers("duration_sec")
    check_note_times(table, onset_sec, offset_sec)
    return PlayedNotes.from_arrays(
        onset_sec=onset_sec,
        offset_sec=offset_sec,
        note_id=table.get_texts("id"),
        **{name: parse_midi_values(table, name) for name in ("pitch", "velocity")},
        **{name: np.abs(table.parse_integers(name, 0)) % 2**15 for name in ("track", "channel")},
    )


def read_align(
    content: bytes, part: ParangonadaPart, played_index: Mapping[str, int]
) -> StatedLinks:
    """Return a link for each pair, and a deletion for each other note of the part."""
    onsets = dict(zip(part.notes.note_id, part.notes.onset_quarter.tolist(), strict=True))
    table = read_table(content, _LINK_COLUMNS)
    kind = table.parse_integers("matchtype")
    ids, played_ids = table.get_texts("partid"), table.get_texts("ppartid")
    is_pair = (kind != _DELETED) & (kind != _INSERTED)
    times = np.fromiter(map(onsets.get, ids, repeat(np.nan)), float)
    is_listed = np.fromiter(map(played_index.__contains__, played_ids), bool)
    for is_missing, names, file in (
        (np.isnan(times), ids, SCORE_FILE),
        (~is_listed, played_ids, PERFORMANCE_FILE),
    ):
        for index in np.flatnonzero(is_pair & is_missing)[:1]:
            message = f"the note {names[index][:60]!r} is not in {file}."
            raise FormatError(message, int(table.lines[index]))
    if not any(ids[is_pair]):
        raise FormatError("the table matches no notes. Align the performance again.")
    links = StatedLinks.from_arrays(
        time=np.where(is_pair, times, np.nan),
        note_id=np.where(is_pair, ids, ""),
        played_index=np.fromiter(map(played_index.get, played_ids, repeat(NO_INDEX)), int),
    ).take(is_listed & (kind != _DELETED))
    matched = set(links.note_id)
    omitted = [(name, NO_INDEX, onset) for name, onset in onsets.items() if name not in matched]
    deletions = StatedLinks.from_rows(("note_id", "played_index", "time"), omitted)
    return StatedLinks.concatenate([links, deletions])


def read_id_pairs(content: bytes) -> set[tuple[str, str]]:
    """Return the ids of each score note and played note that align.csv matches."""
    table = read_table(content, _LINK_COLUMNS)
    kind = table.parse_integers("matchtype")
    pairs = table.select_rows((kind != _DELETED) & (kind != _INSERTED))
    ids, played_ids = pairs.get_texts("partid"), pairs.get_texts("ppartid")
    return set(zip(ids.tolist(), played_ids.tolist(), strict=True))


def write_parangonada(score: Score, played: PlayedNotes, alignment: Alignment) -> dict[str, bytes]:
    """Return the five files by name. Ornament notes become insertions."""
    links = alignment.links
    is_written = np.isin(links.kind, (MATCH, DELETION))
    ids = [
        score.format_score_note_id(index, pass_number) if has_id else _NO_ID
        for index, pass_number, has_id in zip(
            links.written_index, links.pass_number, is_written, strict=True
        )
    ]
    align = pa.table(
        {
            "idx": np.arange(len(links)),
            "matchtype": np.select(
                [links.kind == MATCH, is_written], [_MATCHED, _DELETED], _INSERTED
            ),
            "partid": ids,
            "ppartid": np.where(
                links.played_index >= 0, played.note_id[links.played_index], _NO_ID
            ),
        }
    )
    part = _build_part_table(score, alignment)
    ppart = pa.table(
        {
            "onset_sec": played.onset_sec,
            "duration_sec": played.offset_sec - played.onset_sec,
            **{name: getattr(played, name) for name in ("pitch", "velocity", "track", "channel")},
            "id": played.note_id,
        }
    )
    zeros = dict.fromkeys(("velocity", "timing", "articulation"), np.zeros(len(part)))
    tables = {SCORE_FILE: part, PERFORMANCE_FILE: ppart, LINKS_FILE: align, "zalign.csv": align}
    tables["feature.csv"] = pa.table(zeros | {"id": part["id"]})
    return {name: _encode_csv(table) for name, table in tables.items()}


def _build_part_table(score: Score, alignment: Alignment) -> pa.Table:
    links, notes, per_quarter = alignment.links, score.notes, score.ticks_per_quarter
    links = links.take(np.isin(links.kind, (MATCH, DELETION)))
    pairs = np.unique(np.array([links.written_index, links.pass_number]), axis=1)
    passes, measures = (
        compute_measure_passes(score.measures, alignment.path),
        score.measures.take(alignment.path),
    )
    visits = zip(passes.measure_index.tolist(), passes.pass_number.tolist(), strict=True)
    step_by_visit = {visit: step for step, visit in enumerate(visits)}
    step = np.array(
        [step_by_visit[notes.measure_index[i], n] for i, n in pairs.T.tolist()], dtype=int
    )
    written = notes.take(pairs[0])
    position = written.onset_tick - measures.onset_tick[step]
    has_pickup = measures.start_in_bar_ticks[0] > 0
    beats_per_tick = measures.beat_type / (4 * per_quarter)
    lengths: Floats = measures.duration_ticks * beats_per_tick
    start_beats = np.cumsum(lengths) - lengths - has_pickup * lengths[0]
    onset_tick = passes.onset_tick[step] + position
    table = pa.table(
        {
            "onset_beat": start_beats[step] + position * beats_per_tick[step],
            "duration_beat": written.duration_ticks * beats_per_tick[step],
            "onset_quarter": (onset_tick - has_pickup * measures.duration_ticks[0]) / per_quarter,
            "duration_quarter": written.duration_ticks / per_quarter,
            "onset_div": onset_tick,
            "duration_div": written.duration_ticks,
            "pitch": written.pitch,
            "voice": written.voice,
            "id": [score.format_score_note_id(index, number) for index, number in pairs.T.tolist()],
            "divs_pq": np.full(len(step), per_quarter),
            "ts_beats": measures.beats[step],
            "ts_beat_type": measures.beat_type[step],
        }
    )
    return table.take(np.lexsort((written.pitch, onset_tick)))


def _encode_csv(table: pa.Table) -> bytes:
    out = io.StringIO()
    write_csv(table, out)
    return out.getvalue().encode()
