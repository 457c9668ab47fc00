"""Other tools' alignment tables: ASAP's, Parangonada's and Nakamura's."""

lazy from corpus.formats.alignments.asap import read_note_alignment, write_note_alignment
lazy from corpus.formats.alignments.nakamura import read_nakamura
lazy from corpus.formats.alignments.parangonada import (
    read_align,
    read_part,
    read_ppart,
    write_parangonada,
)

__all__ = [
    "read_align",
    "read_nakamura",
    "read_note_alignment",
    "read_part",
    "read_ppart",
    "write_note_alignment",
    "write_parangonada",
]
