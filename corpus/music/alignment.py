"""Note-level alignments between a score and a performance."""

from dataclasses import dataclass

import numpy as np

from corpus.music.columns import NO_INDEX, Bools, Columns, Floats, Ints, StringArray, column

MATCH = "match"
DELETION = "deletion"
INSERTION = "insertion"
ORNAMENT = "ornament"


@dataclass(frozen=True, eq=False)
class Links(Columns):
    """One row a matched pair, omitted score note, extra played note or ornament note.

    A score note is a written note and the pass through it. An ornament row names its main note.
    """

    kind: StringArray = column(object)
    written_index: Ints = column(int, NO_INDEX)
    pass_number: Ints = column(int, 0)  # From 1; 0 for an insertion.
    played_index: Ints = column(int, NO_INDEX)
    is_unison: Bools = column(bool, False)  # A deletion whose key stroke another voice has.
    confidence: Floats = column(float, np.nan)
    is_corrected: Bools = column(bool, False)  # A person set or confirmed it.


@dataclass(frozen=True, eq=False)
class Alignment:
    """The path through the measures that a performance takes, and its note links."""

    path: Ints  # Indexes of the score's measures in playing order.
    links: Links
    quality: float | None = None  # Set by the matcher. The store computes its own.
