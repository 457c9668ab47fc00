"""Dynamics, words, tempo, pedal and jump marks, as <direction> elements."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from corpus.formats.common.xml_tree import Element
from corpus.formats.musicxml_writer.elements import add_child, move_cursor
from corpus.music.repeats import SECTION
from corpus.music.score import Score

UNPRINTED = "other-direction"
DYNAMICS = {
    *(letter * times for letter in "pf" for times in range(1, 7)),
    *("mp", "mf", "sf", "sfp", "sfpp", "fp", "rf", "rfz", "sfz", "sffz", "fz", "pf", "sfzp"),
}
# Name -> usual words, a pattern for the score's own, and the <sound> value.
JUMPS = {
    "fine": ("Fine", r"^\W*fine", "yes"),
    "tocoda": ("To Coda", r"^\W*(to|al|alla) coda", "coda"),
    "dacapo": ("D.C.", r"\bd\. ?c\b|da capo", "yes"),
    "dalsegno": ("D.S.", r"\bd\. ?s\b|dal segno", "segno"),
}


@dataclass(frozen=True)
class DirectionMark:
    """The content of one <direction> element."""

    tick: int
    kind: str
    text: str = ""
    staff: int = 1
    span: int = 0  # Shared by the two ends of a wedge or pedal.
    sound: dict[str, str] = field(default_factory=dict)


def group_marks_by_measure(
    score: Score, part: int, parts: list[int], staves: int
) -> dict[int, list[DirectionMark]]:
    """Return a part's marks. The first part also takes jumps, and marks of parts without notes."""
    directions, measures = score.directions, score.measures
    starts: list[int] = measures.onset_tick.tolist()
    ends: list[int] = (measures.onset_tick + measures.duration_ticks).tolist()
    marks = defaultdict(list)
    owner = np.where(np.isin(directions.part, parts), directions.part, parts[0])
    tempi = directions.take(directions.kind == "tempo")
    tempo_words = set(zip(tempi.onset_tick.tolist(), tempi.text, strict=True))
    for row in np.flatnonzero((owner == part) & (directions.kind != "slur")).tolist():
        kind, text, tempo = directions.kind[row], directions.text[row], directions.value[row]
        onset = min(max(int(directions.onset_tick[row]), 0), ends[-1])
        end = min(max(int(directions.end_tick[row]), onset), ends[-1])
        staff = min(int(directions.staff[row]), staves) or (staves if kind == "pedal" else 1)
        sound = {"tempo": _format_decimal(tempo)} if kind == "tempo" and tempo > 0 else {}
        first = bisect_right(starts, onset) - 1
        last = max(first, bisect_left(starts, end) - 1)
        if kind == "pedal" and text == "soft":  # MusicXML has no sign for it.
            marks[first].append(
                DirectionMark(onset, UNPRINTED, "", staff, sound={"soft-pedal": "yes"})
            )
            marks[last].append(DirectionMark(end, UNPRINTED, "", staff, sound={"soft-pedal": "no"}))
        elif kind in ("wedge", "pedal"):
            opening = "crescendo" if text.startswith("cresc") else "diminuendo"
            if kind == "pedal":
                opening = "sostenuto" if text == "sostenuto" else "start"
            marks[first].append(DirectionMark(onset, kind, opening, staff, row))
            marks[last].append(DirectionMark(end, kind, "stop", staff, row))
        elif (text or sound) and not (kind == "words" and (onset, text) in tempo_words):
            marks[first].append(DirectionMark(onset, kind, text, staff, sound=sound))

    for index, jumps in enumerate(measures.jumps if part == parts[0] else []):
        for jump, name in dict(word.partition("=")[::2] for word in jumps.split()).items():
            if jump in JUMPS:
                _mark_jump(marks, jump, name, index, ends[index])
            elif jump in ("segno", "coda"):
                marks[index].append(DirectionMark(starts[index], jump, sound={jump: name or jump}))
            elif f"{jump}=" == SECTION:
                marks[index].append(DirectionMark(starts[index], UNPRINTED, SECTION + name))
    return marks


def _format_decimal(value: float) -> str:
    """Return six significant digits without an exponent, which xs:decimal doesn't allow."""
    return np.format_float_positional(value, precision=6, fractional=False, trim="-")


def _mark_jump(
    marks: dict[int, list[DirectionMark]], jump: str, name: str, index: int, end_tick: int
) -> None:
    """Put a jump at a measure's end, in the score's own words where it has some there."""
    words, pattern, target = JUMPS[jump]
    for near in (marks[index], marks[index + 1]):
        for mark in list(near):
            is_in_measure = mark.kind == "words" and mark.tick <= end_tick
            if is_in_measure and not mark.sound and re.search(pattern, mark.text, re.IGNORECASE):
                words = mark.text
                near.remove(mark)
    marks[index].append(DirectionMark(end_tick, "words", words, sound={jump: name or target}))


def add_marks(measure: Element, marks: list[DirectionMark], start_tick: int) -> None:
    """Write the marks, each at its own time, and return to the measure's start."""
    position = start_tick
    for mark in sorted(marks, key=lambda mark: mark.tick):
        move_cursor(measure, mark.tick - position)
        position = mark.tick
        is_below = mark.kind in ("dynamic", "wedge", "pedal")
        direction = add_child(measure, "direction", placement="below" if is_below else "above")
        _add_content(add_child(direction, "direction-type"), mark)
        add_child(direction, "staff", mark.staff)
        if mark.sound:
            add_child(direction, "sound", **mark.sound)
    move_cursor(measure, start_tick - position)


def _add_content(parent: Element, mark: DirectionMark) -> None:
    if mark.kind == "dynamic" and mark.text in DYNAMICS:
        add_child(add_child(parent, "dynamics"), mark.text)
    elif mark.kind == "dynamic":
        add_child(add_child(parent, "dynamics"), "other-dynamics", mark.text)
    elif mark.kind in ("wedge", "pedal"):
        add_child(parent, mark.kind, type=mark.text, number=mark.span)
    elif mark.kind in ("segno", "coda"):
        add_child(parent, mark.kind)
    elif mark.kind == UNPRINTED:
        add_child(parent, UNPRINTED, mark.text, print_object="no")
    elif mark.text:
        add_child(parent, "words", mark.text)
    else:
        metronome = add_child(parent, "metronome")
        add_child(metronome, "beat-unit", "quarter")
        add_child(metronome, "per-minute", mark.sound["tempo"])
