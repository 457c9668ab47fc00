"""ASAP's note_alignment.tsv, which links a score file's notes to a MIDI file's."""

import csv
import io

import numpy as np

from corpus.errors import FormatError
from corpus.formats.alignments.linking import (
    StatedLinks,
    find_played_notes,
    link_by_ids,
    parse_midi_values,
)
from corpus.formats.common.delimited import read_table
from corpus.music.alignment import DELETION, INSERTION, MATCH, Alignment
from corpus.music.columns import NO_INDEX
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.reporting.tables import guard_formula

_HEADER = ("xml_id", "midi_id", "track", "channel", "pitch", "onset")


def read_note_alignment(
    content: bytes, score: Score, played: PlayedNotes, warnings: list[str]
) -> Alignment:
    """Return the alignment of `played` to `score` that the table states."""
    table = read_table(content, ["xml_id", "midi_id", "pitch", "onset"])
    ids, played_ids = table.get_texts("xml_id"), table.get_texts("midi_id")
    is_played = np.fromiter(map(str.lower, played_ids), object) != DELETION
    is_written = np.fromiter(map(str.lower, ids), object) != INSERTION
    if not (is_played & is_written).any():
        raise FormatError("the table matches no notes. Align the performance again.")
    played_rows = table.select_rows(is_played)
    onset_sec, played_index = np.full(len(ids), np.nan), np.full(len(ids), NO_INDEX)
    onset_sec[is_played] = played_rows.parse_numbers("onset")
    pitch = parse_midi_values(played_rows, "pitch")
    played_index[is_played] = find_played_notes(
        played_ids[is_played].tolist(), onset_sec[is_played], pitch, played, warnings
    )
    stated = StatedLinks(np.where(is_written, ids, ""), played_index, onset_sec)
    return link_by_ids(stated, score, played, warnings)


def read_id_pairs(content: bytes) -> set[tuple[str, str]]:
    """Return the ids of each matched score note and played note."""
    table = read_table(content, ["xml_id", "midi_id"])
    ids, played_ids = table.get_texts("xml_id"), table.get_texts("midi_id")
    is_pair = (ids != INSERTION) & (played_ids != DELETION)
    return set(zip(ids[is_pair].tolist(), played_ids[is_pair].tolist(), strict=True))


def write_note_alignment(score: Score, played: PlayedNotes, alignment: Alignment) -> bytes:
    """Return the table, with one row per link. Ornament notes become insertions."""
    out = io.StringIO()
    writer = csv.writer(out, delimiter="\t", lineterminator="\n")
    writer.writerow(_HEADER)
    links = alignment.links
    start_sec = min(float(played.onset_sec.min()), 0)  # Where the MIDI file starts.
    numbers = [played.track, played.channel, played.pitch, played.onset_sec - start_sec]
    played_cells = list(
        zip(map(guard_formula, played.note_id), *(n.tolist() for n in numbers), strict=True)
    )
    for kind, written, pass_number, index in zip(
        links.kind, links.written_index, links.pass_number, links.played_index, strict=True
    ):
        is_written = kind in (MATCH, DELETION)
        name = (
            guard_formula(score.format_score_note_id(written, pass_number))
            if is_written
            else INSERTION
        )
        writer.writerow([name, *(played_cells[index] if index >= 0 else [DELETION])])
    return out.getvalue().encode()
