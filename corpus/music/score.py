"""A score as written, with no repeat taken.

Score time is in integer ticks from the start of the first measure, pickup included.
"""

from dataclasses import dataclass, field

import numpy as np

from corpus.music.annotations import ScoreLabels
from corpus.music.columns import NO_INDEX, Bools, Columns, Floats, Ints, StringArray, column


@dataclass(frozen=True, eq=False)
class Measures(Columns):
    """The measures in written order. They tile the score's time without gaps."""

    bar: Ints = column(int)  # Printed number. One left out of the count repeats the one before.
    bar_label: StringArray = column(object, "")  # The number as the file gives it, such as "X1".
    onset_tick: Ints = column(int)
    duration_ticks: Ints = column(int)
    # Where in a full bar the measure starts: above 0 for a pickup or a split bar's second part.
    start_in_bar_ticks: Ints = column(int, 0)
    beats: Ints = column(int, 4)
    beat_type: Ints = column(int, 4)
    key_fifths: Ints = column(int, 0)
    key_mode: StringArray = column(object, "")  # "major" or "minor"
    starts_repeat: Bools = column(bool, False)
    repeat_times: Ints = column(int, 0)  # Passes asked by a closing repeat sign; 0 without one.
    volta: StringArray = column(object, "")  # Passes that take this ending, such as "1 2".
    # Space-separated: segno and coda (at the start); fine, tocoda, dacapo, dalsegno (at the end).
    # Among several signs, `segno=2` and `dalsegno=2` pair up. `after-jump` qualifies a repeat.
    # `section=1,3` starts a section that is played first and third, whatever the signs say.
    jumps: StringArray = column(object, "")


@dataclass(frozen=True, eq=False)
class WrittenNotes(Columns):
    """Every pitched note head, tie continuations included, in order of onset.

    Within an onset, grace notes keep their written order.
    """

    note_id: StringArray = column(object)  # Unique in the score.
    measure_index: Ints = column(int)
    onset_tick: Ints = column(int)
    duration_ticks: Ints = column(int)  # To the end of its ties; 0 for an untied grace note.
    pitch: Ints = column(int)
    step: StringArray = column(object)
    alter: Ints = column(int)
    octave: Ints = column(int)
    part: Ints = column(int, 1)
    staff: Ints = column(int, 0)  # 0 is unknown.
    voice: Ints = column(int, 0)  # 0 is unknown.
    # Grace notes count down to their main note: the last is 1, and a grace chord shares a number.
    grace_order: Ints = column(int, 0)
    tied_from: Ints = column(int, NO_INDEX)  # For a tie continuation, the struck note's index.
    is_hidden: Bools = column(bool, False)
    is_cue: Bools = column(bool, False)
    # Space-separated MusicXML names (staccato, accent, fermata, trill-mark, turn, mordent,
    # tremolo, arpeggiate...), and ours: slashed for a grace note, lost-tie for half a tie.
    marks: StringArray = column(object, "")

    @property
    def is_grace(self) -> Bools:
        return self.grace_order > 0

    @property
    def is_struck(self) -> Bools:
        return self.tied_from < 0

    @property
    def is_required(self) -> Bools:
        """Which notes a player must strike: no tie continuation, hidden note or cue note."""
        return self.is_struck & ~self.is_hidden & ~self.is_cue

    def has_mark(self, *names: str) -> Bools:
        """Return a mask of the notes that have any of the marks `names`."""
        is_marked = {text: not set(names).isdisjoint(text.split()) for text in set(self.marks)}
        return np.array([is_marked[text] for text in self.marks], dtype=bool)


@dataclass(frozen=True, eq=False)
class Directions(Columns):
    """Marks that stand at a position or span a passage, in order of onset."""

    kind: StringArray = column(object)  # slur, dynamic, wedge, words, tempo or pedal
    onset_tick: Ints = column(int)
    end_tick: Ints = column(int)  # A slur ends at its last note's onset; a point, at its own.
    text: StringArray = column(object, "")  # Such as "mf", "crescendo" or "Allegro".
    value: Floats = column(float, np.nan)  # A tempo's quarters a minute.
    part: Ints = column(int, 1)
    staff: Ints = column(int, 0)
    voice: Ints = column(int, 0)
    first_note: Ints = column(int, NO_INDEX)  # A slur's ends, as indexes of written notes.
    last_note: Ints = column(int, NO_INDEX)


@dataclass(frozen=True, eq=False)
class Score:
    """The measures, notes and directions of one piece."""

    ticks_per_quarter: int
    measures: Measures
    notes: WrittenNotes
    directions: Directions = field(default_factory=Directions.from_arrays)
    # Analytical labels that came inside the file. No analysis may read them.
    labels: ScoreLabels = field(default_factory=ScoreLabels.from_arrays)
    title: str = ""
    composer: str = ""
    # A score rebuilt from a match file is written out as played, and its ids end in their pass.
    ids_have_pass: bool = False
    warnings: tuple[str, ...] = ()  # What the reader had to repair. They are not stored.

    def format_score_note_id(self, written_index: int, pass_number: int) -> str:
        """Return the public id of one pass through a written note."""
        note_id: str = self.notes.note_id[written_index]
        return note_id if self.ids_have_pass and pass_number == 1 else f"{note_id}-{pass_number}"
