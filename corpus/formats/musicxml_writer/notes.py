"""The <note> elements of a line, with their ties, slurs and marks."""

from collections import defaultdict
from itertools import count

import numpy as np

from corpus.formats.common.xml_tree import Element
from corpus.formats.musicxml_writer.elements import add_child
from corpus.formats.musicxml_writer.layout import NoteHead, PrintedSymbol, VoiceLine
from corpus.formats.musicxml_writer.rhythm import TYPES, NoteValue
from corpus.formats.score_builder.notes import escape_id
from corpus.music.score import Score

ACCIDENTALS = {
    -3: "triple-flat",
    -2: "flat-flat",
    -1: "flat",
    0: "natural",
    1: "sharp",
    2: "double-sharp",
    3: "triple-sharp",
}
MARK_GROUPS = {
    "articulations": {
        *("accent", "strong-accent", "staccato", "tenuto", "detached-legato", "staccatissimo"),
        *("spiccato", "scoop", "plop", "doit", "falloff", "breath-mark", "caesura", "stress"),
        *("unstress", "soft-accent"),
    },
    "ornaments": {
        *("trill-mark", "turn", "delayed-turn", "inverted-turn", "delayed-inverted-turn", "shake"),
        *("vertical-turn", "mordent", "inverted-mordent", "schleifer", "tremolo", "haydn"),
    },
}
TREMOLO_STROKES = 3
MIN_OCTAVE, MAX_OCTAVE = 0, 9  # MusicXML's range, which is less than MIDI's.


class NoteWriter:
    """Writes <note> elements, with unique ids for the heads that splitting adds."""

    def __init__(self, score: Score) -> None:
        self._notes = score.notes
        self._used_ids = set(score.notes.note_id)
        self._slur_ends = _find_slur_ends(score)
        self._written: set[int] = set()

    def add_line(self, measure: Element, line: VoiceLine, is_full_bar: bool) -> None:
        """Append the notes and rests of `line` to `measure`."""
        if is_full_bar and line.shows_rests and not line.heads:
            note = add_child(measure, "note")
            add_child(note, "rest", measure="yes")
            add_child(note, "duration", sum(symbol.value.ticks for symbol in line.symbols))
            add_child(note, "voice", line.voice)
            add_child(note, "staff", line.staff)
            return
        for symbol in line.symbols:
            for head in symbol.heads:
                self._add_head(measure, line, symbol, head)
            if not symbol.heads:
                _add_rest(measure, line, symbol.value)

    def _add_head(
        self, measure: Element, line: VoiceLine, symbol: PrintedSymbol, head: NoteHead
    ) -> None:
        notes, row = self._notes, head.note_index
        is_added = row in self._written  # A further head of a note that had to be split.
        self._written.add(row)
        leads_chord = head is symbol.heads[0]
        marks = [] if is_added else notes.marks[row].split()
        ties = ["stop"] * head.is_tied_back + ["start"] * head.is_tied_on

        note_id = self._create_tie_id(notes.note_id[row]) if is_added else notes.note_id[row]
        note = add_child(measure, "note", id=escape_id(note_id))
        if notes.is_hidden[row]:
            note.set("print-object", "no")
        if symbol.grace_order:
            add_child(note, "grace", **({"slash": "yes"} if "slashed" in marks else {}))
        if notes.is_cue[row]:
            add_child(note, "cue")
        if not leads_chord:
            add_child(note, "chord")
        pitch = add_child(note, "pitch")
        add_child(pitch, "step", notes.step[row])
        octave = min(max(notes.octave[row], MIN_OCTAVE), MAX_OCTAVE)
        if alter := notes.alter[row] + 12 * (notes.octave[row] - octave):
            add_child(pitch, "alter", alter)
        add_child(pitch, "octave", octave)
        if not symbol.grace_order:
            add_child(note, "duration", symbol.value.ticks)
        for tie in [] if notes.is_cue[row] else ties:  # A cue note may have only <tied>.
            add_child(note, "tie", type=tie)
        add_child(note, "voice", line.voice)
        shown = ACCIDENTALS.get(notes.alter[row]) if row in symbol.accidentals else None
        _add_value(note, symbol.value, shown)
        if line.stem:
            add_child(note, "stem", line.stem)
        add_child(note, "staff", head.staff)
        for level, beam in enumerate(symbol.beams if leads_chord else [], 1):
            add_child(note, "beam", beam, number=level)

        notations = add_child(note, "notations")
        for tie in ties:
            add_child(notations, "tied", type=tie)
        for kind, slur in [] if is_added else self._slur_ends.get(row, []):
            add_child(notations, "slur", type=kind, number=slur)
        if leads_chord:
            _add_tuplet_ends(notations, symbol.value)
        _add_marks(notations, marks)
        if not len(notations):
            note.remove(notations)

    def _create_tie_id(self, note_id: str) -> str:
        candidates = (f"{note_id}_tie{number}" for number in count(1))
        new_id = next(name for name in candidates if name not in self._used_ids)
        self._used_ids.add(new_id)
        return new_id


def _find_slur_ends(score: Score) -> dict[int, list[tuple[str, int]]]:
    """Return, by note, the slurs that stop and then those that start there."""
    slurs = score.directions.take(score.directions.kind == "slur")
    notes = score.notes

    def find_note(slur: int, note_index: int, tick: int) -> int:
        if note_index >= 0:
            return int(note_index)
        rows = np.arange(*np.searchsorted(notes.onset_tick, [tick, tick + 1]))
        rows = rows[notes.part[rows] == slurs.part[slur]]
        is_in_voice = notes.voice[rows] == slurs.voice[slur]
        is_on_staff = notes.staff[rows] == slurs.staff[slur]
        ranked = rows[np.lexsort((notes.pitch[rows], is_on_staff, is_in_voice))]
        return int(ranked[-1]) if len(ranked) else -1

    ends: dict[int, list[tuple[str, int]]] = defaultdict(list)
    for slur in range(len(slurs)):
        first = find_note(slur, slurs.first_note[slur], slurs.onset_tick[slur])
        last = find_note(slur, slurs.last_note[slur], slurs.end_tick[slur])
        if min(first, last) >= 0 and first != last:
            ends[first].append(("start", slur))
            ends[last].insert(0, ("stop", slur))
    return ends


def _add_rest(measure: Element, line: VoiceLine, value: NoteValue) -> None:
    # An unprinted rest, unlike <forward>, can be part of a tuplet.
    note = add_child(measure, "note", **({} if line.shows_rests else {"print_object": "no"}))
    add_child(note, "rest")
    add_child(note, "duration", value.ticks)
    add_child(note, "voice", line.voice)
    _add_value(note, value)
    add_child(note, "staff", line.staff)
    if value.opens_tuplet or value.closes_tuplet:
        _add_tuplet_ends(add_child(note, "notations"), value)


def _add_value(note: Element, value: NoteValue, accidental: str | None = None) -> None:
    add_child(note, "type", TYPES[value.type_index])
    for _ in range(value.dots):
        add_child(note, "dot")
    if accidental:
        add_child(note, "accidental", accidental)
    if value.ratio:
        modification = add_child(note, "time-modification")
        add_child(modification, "actual-notes", value.ratio[0])
        add_child(modification, "normal-notes", value.ratio[1])


def _add_tuplet_ends(notations: Element, value: NoteValue) -> None:
    if value.opens_tuplet and value.closes_tuplet:
        return  # A bracket needs two ends; the time modification still gives the length.
    if value.opens_tuplet or value.closes_tuplet:
        add_child(notations, "tuplet", type="start" if value.opens_tuplet else "stop")


def _add_marks(notations: Element, marks: list[str]) -> None:
    for mark in marks:
        if mark in ("fermata", "arpeggiate"):
            add_child(notations, mark)
    for group, names in MARK_GROUPS.items():
        if not names.isdisjoint(marks):
            parent = add_child(notations, group)
            for mark in marks:
                if mark in names:
                    add_child(parent, mark, TREMOLO_STROKES if mark == "tremolo" else None)
