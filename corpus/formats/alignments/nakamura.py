"""The corresp and match files of Nakamura's alignment tool.

Both link played notes to a reference, which is the score played at an even tempo. They name its
notes by numbers of their own, so it is known by pitch and time alone.
"""

import re
from dataclasses import dataclass

import numpy as np

from corpus.errors import FormatError
from corpus.formats.alignments.linking import check_note_times, parse_midi_values
from corpus.formats.common.delimited import Row, read_rows
from corpus.formats.score_builder.note_list import ListedNotes, build_score_from_notes
from corpus.music.columns import NO_INDEX, Columns, Floats, Ints, StringArray, column
from corpus.music.performance import PlayedNotes
from corpus.music.pitch import compute_midi_pitch
from corpus.music.score import Score

_NONE = "*"
_SPELLING = re.compile(r"([A-G])([#+]{0,3}|[b-]{1,3})(-?[0-9])")
_CORRESP_CELLS, _MATCH_CELLS = 10, 12
_SCORE_UNITS_PER_SEC = 1000  # Of a match file's score time, if the score was a MIDI file.
_QUARTERS_PER_SEC = 2  # MIDI's default tempo.
_TOLERANCE_QUARTERS = 0.004


@dataclass(frozen=True, eq=False)
class NakamuraReference(Columns):
    """The notes of the reference, which is the score played at a constant tempo."""

    note_id: StringArray = column(object)
    time_sec: Floats = column(float)
    pitch: Ints = column(int)
    played_index: Ints = column(int)  # Among the file's played notes; NO_INDEX for a deletion.

    def build_score(self) -> tuple[Score, Ints]:
        """Return a score in 4/4, whose notes last to the next onset, and each note's index."""
        onsets = self.time_sec * _QUARTERS_PER_SEC
        times = np.unique(onsets)
        ends = np.append(times[1:], times[-1] + 1)[np.searchsorted(times, onsets)]
        listed = ListedNotes.from_arrays(
            pitch=self.pitch,
            note_id=self.note_id,
            onset_quarter=onsets,
            duration_quarter=ends - onsets,
        )
        return build_score_from_notes(listed, {}, {}, _TOLERANCE_QUARTERS, ids_have_pass=True)


@dataclass(frozen=True, eq=False)
class NakamuraFile:
    """The content of a corresp or match file."""

    played: PlayedNotes  # In the file's order.
    reference: NakamuraReference
    is_corresp: bool  # It lists the omitted notes' pitches, but no key releases.


def read_nakamura(content: bytes) -> NakamuraFile:
    """Return the played and reference notes of a corresp or match file."""
    table = read_rows(content)
    table = table.select_rows(
        table.convert_column(0, lambda row: row.get_text(0)[:2] != "//", bool)
    )
    if not table.row_count:
        raise FormatError("the file has no notes. Align the performance again.")
    is_corresp = len(table.get_row(0).cells) <= _CORRESP_CELLS
    cell_count = _CORRESP_CELLS if is_corresp else _MATCH_CELLS
    table.check_rows(
        table.get_texts(cell_count - 1) == "",
        lambda index: f"the line has {len(table.get_row(index).cells)} fields, not {cell_count}.",
    )
    is_played = table.get_texts(0) != _NONE
    is_written = table.get_texts(5 if is_corresp else 9) != _NONE
    if not (is_played & is_written).any():
        raise FormatError("the file matches no notes. Align the performance again.")
    played_index = np.where(is_played, np.cumsum(is_played) - 1, NO_INDEX)[is_written]
    played_rows, written = table.select_rows(is_played), table.select_rows(is_written)
    onset_sec, offset_sec = (
        played_rows.parse_numbers(1),
        played_rows.parse_numbers(1 if is_corresp else 2),
    )
    check_note_times(played_rows, onset_sec, offset_sec)
    if is_corresp:
        pitch, time_sec = parse_midi_values(played_rows, 3), written.parse_numbers(6)
        check_note_times(written, time_sec, time_sec)
        ids = written.convert_column(
            5, lambda row: f"n{row.get_text(5).removesuffix('.0')}", object
        )
        written_pitch = parse_midi_values(written, 8)
    else:
        pitch, written_pitch = (
            rows.convert_column(3, _parse_pitch, int) for rows in (played_rows, written)
        )
        ids, time_sec = written.get_texts(9), written.parse_integers(8) / _SCORE_UNITS_PER_SEC
    played = PlayedNotes.from_arrays(
        onset_sec=onset_sec,
        offset_sec=offset_sec,
        note_id=played_rows.get_texts(0),
        pitch=pitch,
        velocity=parse_midi_values(played_rows, 4),
    )
    return NakamuraFile(
        played, NakamuraReference(ids, time_sec, written_pitch, played_index), is_corresp
    )


def _parse_pitch(row: Row) -> int:
    regex_match = _SPELLING.fullmatch(row.get_text(3).capitalize())
    if regex_match:
        alter = len(regex_match[2]) * (1 if regex_match[2][:1] in "#+" else -1)
        pitch = compute_midi_pitch(regex_match[1], alter, int(regex_match[3]))
    if not regex_match or not 0 <= pitch <= 127:
        raise FormatError(f"{row.get_text(3)[:20]!r} is not a pitch such as C#4.", row.line)
    return pitch
