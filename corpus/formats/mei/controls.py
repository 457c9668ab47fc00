"""Ties, slurs, ornaments, dynamics, pedals and tempi, as elements or as attributes of notes."""

import re
from collections.abc import Iterator
from fractions import Fraction

from corpus.formats.common.xml_tree import (
    Element,
    normalize_spaces,
    parse_optional_number,
    parse_small_integer,
)
from corpus.formats.mei.document import parse_references
from corpus.formats.mei.events import NOTE_QUARTERS, MeiEvent, MeiNote
from corpus.formats.mei.timeline import MeiTimeline, Position
from corpus.formats.musicxml.attributes import add_dots
from corpus.formats.score_builder.builder import ScoreBuilder
from corpus.formats.score_builder.directions import CHANGE, RESUME, START, STOP, ScoreLocation, Sign
from corpus.formats.score_builder.notes import TIE_START, TIE_STOP

ARTICULATIONS = {
    "stacc": "staccato",
    "stacciss": "staccatissimo",
    "acc": "accent",
    "marc": "strong-accent",
    "ten": "tenuto",
    "spicc": "spiccato",
}
ORNAMENT_LETTERS = {"t": "trill-mark", "T": "trill-mark", "M": "inverted-mordent", "m": "mordent"}
ORNAMENT_LETTERS |= {"S": "turn", "s": "inverted-turn", "A": "arpeggiate"}
MARK_TAGS = {"trill": "trill-mark", "turn": "turn", "fermata": "fermata", "arpeg": "arpeggiate"}
MARK_TAGS |= {"mordent": "mordent"}
INVERTED_FORMS = {("mordent", "upper"), ("mordent", "inv"), ("turn", "lower"), ("turn", "inv")}
DIRECTION_TAGS = ("dynam", "dir", "tempo", "repeatMark", "hairpin", "pedal")
JUMP_WORDS = {"daCapo": "D.C.", "dalSegno": "D.S.", "fine": "Fine"}
JUMP_SIGNS = {"\U0001d10b": "segno", "\ue047": "segno", "\U0001d10c": "coda", "\ue048": "coda"}
PEDAL_ROLES = {"down": START, "up": STOP, "half": RESUME, "bounce": CHANGE}
# Unicode's and SMuFL's notes for metronome marks.
BEAT_SYMBOLS = {"♩": 1, "♪": 0.5, "\U0001d15e": 2, "\U0001d15f": 1, "\U0001d160": 0.5}
BEAT_SYMBOLS |= {"\ue1d3": 2, "\ue1d5": 1, "\ue1d7": 0.5, "\ueca3": 2, "\ueca5": 1, "\ueca7": 0.5}
METRONOME = re.compile(rf"([{''.join(BEAT_SYMBOLS)}]) ?([.\ue1e7\uecb7]?) ?= ?\D{{0,5}}(\d{{1,3}})")


def find_heads(
    timeline: MeiTimeline, control: Element, index: int, *, is_end: bool
) -> list[MeiNote]:
    """Return the notes at one end of a control event, by id or else by time stamp."""
    attribute = "endid" if is_end else "startid"
    if event := timeline.find_event(control, attribute):
        names = parse_references(control.get(attribute))
        return [head for head in event.heads if head.note_id in names] or event.heads
    position = (timeline.find_end if is_end else timeline.find_start)(control, index)
    if position is None:
        return []
    events = [e for layer in timeline.find_layers(control, position[0]) for e in layer if e.heads]
    # A time stamp between two onsets belongs to the note that is sounding.
    onset = max((e.onset for e in events if e.onset <= position[1]), default=None)
    sounding = [event for event in events if event.onset == onset and not event.grace]
    is_for_all_layers = control.tag in ("tie", "arpeg", "fermata")
    return [head for event in sounding[: None if is_for_all_layers else 1] for head in event.heads]


def attach_marks(timeline: MeiTimeline) -> dict[MeiNote, MeiNote]:
    """Set the notes' marks and tie flags. Return a map from each tie's last note to its first."""
    tied_from: dict[MeiNote, MeiNote] = {}
    open_ties: dict[tuple[int, str | None, int], MeiNote] = {}
    for index, measure in enumerate(timeline.measures):
        for control in measure.element.iter("tie", *MARK_TAGS):
            heads = find_heads(timeline, control, index, is_end=False)
            if control.tag == "tie":
                tied_from |= _pair_ties(heads, find_heads(timeline, control, index, is_end=True))
                continue
            listed = map(timeline.events_by_id.get, parse_references(control.get("plist")))
            prefix = "inverted-" * ((control.tag, control.get("form")) in INVERTED_FORMS)
            for head in (*heads, *(head for event in listed if event for head in event.heads)):
                head.marks.append(prefix + MARK_TAGS[str(control.tag)])
        for event in sorted(measure.events, key=lambda event: event.onset):
            for head in event.heads:
                head.marks += _read_mark_attributes(event, head)
                roles = head.element.get("tie") or event.element.get("tie") or ""
                head.tie_flags |= TIE_START * ("i" in roles or "m" in roles)
                head.tie_flags |= TIE_STOP * ("t" in roles or "m" in roles)
                key = event.staff, head.element.get("pname"), head.octave
                if head.tie_flags & TIE_STOP and key in open_ties:
                    tied_from.setdefault(head, open_ties.pop(key))
                if head.tie_flags & TIE_START:
                    open_ties[key] = head
    return tied_from


def _pair_ties(starts: list[MeiNote], ends: list[MeiNote]) -> dict[MeiNote, MeiNote]:
    """Flag tied notes, and return each end's start. In chords, equal pitches are paired."""
    by_pitch = {(head.element.get("pname"), head.octave): head for head in starts}
    pairs = {end: by_pitch.get((end.element.get("pname"), end.octave)) for end in ends}
    if len(starts) == len(ends) == 1:
        pairs = {ends[0]: starts[0]}
    tied_from = {end: start for end, start in pairs.items() if start and start is not end}
    for end, start in tied_from.items():
        start.tie_flags |= TIE_START
        end.tie_flags |= TIE_STOP
    return tied_from


def _read_mark_attributes(event: MeiEvent, head: MeiNote) -> Iterator[str]:
    """Yield a note's marks. An articulation on any note of a chord applies to all of them."""
    if event.grace == "unacc":
        yield "slashed"
    for source in event.element.iter("chord", "note", "artic"):
        names = f"{source.get('artic', '')} {source.get('artic.ges', '')}".replace("-", " ")
        yield from (ARTICULATIONS[name] for name in names.split() if name in ARTICULATIONS)
    for source in (event.element, head.element):
        yield from filter(None, map(ORNAMENT_LETTERS.get, source.get("ornam", "")))
        if source.get("fermata"):
            yield "fermata"
        if source.get("stem.mod", "").endswith("slash") and not event.grace:
            yield "tremolo"


def read_tempo(element: Element, beat_type: int) -> float | None:
    """Return the quarters a minute of a <tempo> or a definition."""
    if tempo := parse_optional_number(element.get("midi.bpm") or element.get("midi.tempo")):
        return tempo
    if microseconds := parse_optional_number(element.get("midi.mspb")):
        return 60e6 / microseconds
    if rate := parse_optional_number(element.get("mm")):
        unit = NOTE_QUARTERS.get(element.get("mm.unit", ""), Fraction(4, beat_type))
        return rate * float(add_dots(unit, parse_small_integer(element.get("mm.dots"))))
    if element.tag == "tempo" and (regex_match := METRONOME.search(read_text(element))):
        return int(regex_match[3]) * BEAT_SYMBOLS[regex_match[1]] * (1.5 if regex_match[2] else 1)
    return None


def read_text(element: Element) -> str:
    """Return all text inside `element`, with its white space normalized."""
    return normalize_spaces("".join(element.itertext()))


class DirectionReader:
    """Adds signs to a builder that already holds the notes."""

    def __init__(self, timeline: MeiTimeline, builder: ScoreBuilder) -> None:
        self.timeline, self.builder = timeline, builder
        self.span_count = 0

    def read_measure(self, index: int) -> None:
        """Add the slurs, dynamics, pedals, words and tempi of the measure `index`."""
        measure, signs = self.timeline.measures[index], self.builder.signs
        first_sign = len(signs)
        for control in measure.element.iter("slur", "phrase", *DIRECTION_TAGS):
            self.span_count += 1
            if control.tag in DIRECTION_TAGS:
                self._read_direction(control, index)
            else:
                self._read_slur(control, index)
        for event in measure.events:
            self._read_slur_attributes(event)
        if not any(
            sign.kind == "tempo" and sign.location[:2] == (index, 0) for sign in signs[first_sign:]
        ):
            tempi = (read_tempo(element, measure.metre[1]) for element in measure.definitions[::-1])
            self._add_tempo(
                self._get_location((index, Fraction(0))), next(filter(None, tempi), None)
            )
        # Pedal marks pair up in order, and a release comes before a press at the same time.
        signs[first_sign:] = sorted(
            signs[first_sign:],
            key=lambda sign: (sign.location[:2], sign.role != STOP) if sign.kind == "pedal" else (),
        )

    def _get_location(self, position: Position, staff: int = 0) -> ScoreLocation:
        return ScoreLocation(
            position[0], round(position[1] * self.builder.ticks_per_quarter), 1, staff, 0
        )

    def _add_slur_end(self, heads: list[MeiNote], role: str, number: str) -> None:
        if rows := [head.row for head in heads if head.row >= 0]:
            self.builder.signs.append(
                Sign(self.builder.get_note_location(rows[0]), "slur", role, number=number)
            )

    def _read_slur(self, control: Element, index: int) -> None:
        for role in (START, STOP):
            heads = find_heads(self.timeline, control, index, is_end=role == STOP)
            self._add_slur_end(heads, role, f"element {self.span_count}")

    def _read_slur_attributes(self, event: MeiEvent) -> None:
        words = {
            word for e in event.element.iter("chord", "note") for word in e.get("slur", "").split()
        }
        for word in sorted(words, reverse=True):  # Terminal before initial.
            if word[0] in "it":
                role = START if word[0] == "i" else STOP
                self._add_slur_end(event.heads, role, f"{event.staff} {word[1:]}")

    def _add_tempo(self, location: ScoreLocation, tempo: float | None, text: str = "") -> None:
        if tempo and tempo > 0:
            self.builder.signs.append(Sign(location, "tempo", text=text, value=tempo))

    def _read_direction(self, control: Element, index: int) -> None:
        timeline, signs, tag = self.timeline, self.builder.signs, control.tag
        event = timeline.find_event(control, "startid")
        staff = parse_small_integer(
            control.get("staff", "").partition(" ")[0], event.staff if event else 0
        )
        location = self._get_location(
            timeline.find_start(control, index) or (index, Fraction(0)), staff
        )
        end = timeline.find_end(control, index)
        text, function = read_text(control), control.get("func", "")
        if tag == "hairpin":
            form = "crescendo" if control.get("form") == "cres" else "diminuendo"
            number = str(self.span_count)
            signs.append(Sign(location, "wedge", START, form, number=number))
            if end:
                signs.append(Sign(self._get_location(end, staff), "wedge", STOP, number=number))
        elif tag == "pedal":
            pedal, role = function or "sustain", PEDAL_ROLES.get(control.get("dir", ""), START)
            if pedal in ("sustain", "soft", "sostenuto"):
                has_end = end is not None and role == START
                number = str(self.span_count) if has_end else pedal
                signs.append(Sign(location, "pedal", role, pedal, number=number))
                if end and has_end:
                    signs.append(Sign(self._get_location(end, staff), "pedal", STOP, number=number))
        elif tag == "dynam" and re.fullmatch("[pmfrszn]+", text):
            signs.append(Sign(location, "dynamic", text=text))
        elif (target := JUMP_SIGNS.get(text, function)) in ("segno", "coda"):
            self.builder.measures[location.measure_index].jumps.add_sign(
                target, location.position_ticks
            )
        else:
            if function in JUMP_WORDS:
                jumps = self.builder.measures[location.measure_index].jumps
                jumps.read_words(JUMP_WORDS[function], location.position_ticks)
            self.builder.add_words(location, text or JUMP_WORDS.get(function, ""))
        self._add_tempo(location, read_tempo(control, timeline.measures[index].metre[1]), text)
