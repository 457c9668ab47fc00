"""The notes, chords and rests of an MEI layer, with their lengths in quarters."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from corpus.formats.common.xml_tree import Element, parse_optional_number, parse_small_integer
from corpus.formats.mei.document import XML_ID
from corpus.formats.musicxml.attributes import add_dots

NOTE_QUARTERS = {"maxima": Fraction(32), "long": Fraction(16), "breve": Fraction(8)} | {
    str(2**power): Fraction(4, 2**power) for power in range(12)
}
TIMED_TAGS = ("note", "chord", "rest", "space")
REPEAT_TAGS = ("mRpt", "mRpt2", "multiRpt", "halfmRpt", "beatRpt")
UNTIMED_TAGS = ("keySig", "barLine", "multiRest", *REPEAT_TAGS)
RECIPROCAL = re.compile(r"([1-9][0-9]{0,5})(?:%([0-9]{1,6}))?(\.*)r?")


@dataclass(eq=False)
class MeiNote:
    """One note of an event."""

    element: Element
    note_id: str
    octave: int
    scale: Fraction = Fraction(1)  # Its length over its chord's.
    marks: list[str] = field(default_factory=list)
    tie_flags: int = 0
    written: tuple[str, int, int] | None = None  # Step, alteration and octave.
    spelling: int | None = None  # As sounded, an index into the builder's spellings.
    row: int = -1


@dataclass(eq=False)
class MeiEvent:
    """A note, a chord, a rest, or a sign between them."""

    element: Element
    heads: list[MeiNote]
    quarters: Fraction
    grace: str = ""  # MEI's word for the kind of grace note.
    is_in_tuplet: bool = False
    onset: Fraction = Fraction(0)  # In its measure.
    measure_index: int = 0
    staff: int = 1
    layer: int = 1
    original: MeiEvent | None = None  # What a repeat sign copies.


class LayerReader:
    """Reads one layer through all measures. A missing duration or octave is the one before."""

    def __init__(self) -> None:
        self.defaults: Mapping[str, str] = {}
        self.last_quarters: Fraction | None = None
        self.last_octave: int | None = None
        self.beat_type = 4

    def read(self, layer: Element, defaults: Mapping[str, str], beat_type: int) -> list[MeiEvent]:
        """Return the events of `layer` in one measure. `defaults` are its staff's attributes."""
        self.defaults, self.beat_type = defaults, beat_type
        self.last_quarters = NOTE_QUARTERS.get(defaults.get("dur.default", ""), self.last_quarters)
        if (octave := defaults.get("oct.default") or defaults.get("octave.default")) is not None:
            self.last_octave = parse_small_integer(octave)
        return list(self._read_children(layer, Fraction(1), ""))

    def _read_children(self, parent: Element, scale: Fraction, grace: str) -> Iterator[MeiEvent]:
        for child in parent:
            if child.tag in TIMED_TAGS:
                yield self._read_event(child, scale, grace)
            elif child.tag in UNTIMED_TAGS:
                yield MeiEvent(child, [], Fraction(0))
            elif child.tag == "tuplet":
                yield from self._read_children(child, scale * read_tuplet_ratio(child), grace)
            elif child.tag == "fTrem":  # Each of its two notes is written with the length of both.
                yield from self._read_children(child, scale / 2, grace)
            elif child.tag == "graceGrp":
                yield from self._read_children(child, scale, child.get("grace") or "unknown")
            else:
                yield from self._read_children(child, scale, grace)

    def _read_event(self, element: Element, scale: Fraction, grace: str) -> MeiEvent:
        sources = [element, *element.iterdescendants("note")]
        grace = next(filter(None, (source.get("grace") for source in sources)), grace)
        quarters = next(filter(None, map(read_written_quarters, sources)), None)
        if quarters is None and (quarters := self.read_performed_quarters(element)):
            scale = Fraction(1)  # Performed lengths include their tuplet.
        elif element.get("num") and element.get("numbase"):
            scale *= read_tuplet_ratio(element)
        if quarters is None and element.tag != "space":
            quarters = add_dots(self.last_quarters or Fraction(1), count_dots(element))
        elif not grace:
            self.last_quarters = NOTE_QUARTERS.get(element.get("dur", ""), quarters)
        heads = [self._read_head(note, quarters) for note in element.iter("note")]
        if element.xpath("boolean(parent::bTrem | parent::fTrem)"):
            for head in heads:
                head.marks.append("tremolo")
        length = Fraction(0) if grace else scale * (quarters or 0)
        return MeiEvent(element, heads, length, grace, is_in_tuplet=scale != 1)

    def _read_head(self, note: Element, chord_quarters: Fraction | None) -> MeiNote:
        default = 4 if self.last_octave is None else self.last_octave
        octave = self.last_octave = parse_small_integer(note.get("oct"), default)
        head = MeiNote(note, note.get(XML_ID, ""), octave)
        if chord_quarters and note.xpath("boolean(ancestor::chord)"):
            head.scale = (read_written_quarters(note) or chord_quarters) / chord_quarters
        return head

    def read_performed_quarters(self, element: Element) -> Fraction | None:
        """Return the length in @dur.ges, @dur.ppq, @dur.recip or @dur.metrical."""
        for source in element.iter(str(element.tag), "note"):
            gestural = source.get("dur.ges", "")
            pulses = source.get("dur.ppq") or (gestural[:-1] if gestural.endswith("p") else "")
            if value := NOTE_QUARTERS.get(gestural):
                return add_dots(
                    value, parse_small_integer(source.get("dots.ges"), count_dots(source))
                )
            if parse_small_integer(pulses) and (
                ppq := parse_small_integer(self.defaults.get("ppq"))
            ):
                return Fraction(parse_small_integer(pulses), ppq)
            if regex_match := RECIPROCAL.fullmatch(source.get("dur.recip") or gestural):
                return add_dots(
                    Fraction(4 * int(regex_match[2] or 1), int(regex_match[1])), len(regex_match[3])
                )
            if (beats := parse_optional_number(source.get("dur.metrical"))) and beats > 0:
                return Fraction(beats).limit_denominator(96) * 4 / self.beat_type
        return None


def count_dots(element: Element) -> int:
    """Return the number of dots in @dots or in <dot> children."""
    return parse_small_integer(element.get("dots"), len(element.findall("dot")))


def read_written_quarters(element: Element) -> Fraction | None:
    """Return the length in @dur and its dots. Several values add up."""
    values = [NOTE_QUARTERS.get(value.rstrip(".")) for value in element.get("dur", "").split()]
    total = sum(filter(None, values), Fraction(0))
    return add_dots(total, count_dots(element) or element.get("dur", "").count(".")) or None


def read_tuplet_ratio(element: Element) -> Fraction:
    """Return the factor by which @num and @numbase scale a length."""
    count = parse_small_integer(element.get("num")) or 3
    return Fraction(parse_small_integer(element.get("numbase")) or get_usual_base(count), count)


def get_usual_base(count: int) -> int:
    """Return how many notes a tuplet of `count` usually stands for."""
    return 3 if count in (2, 4) else 2 ** (count.bit_length() - 1)
