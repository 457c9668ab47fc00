"""The measures of an MEI score, and the time of every event in them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction
from math import gcd

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_MEI_COPIED_ELEMENTS, check_measure_count
from corpus.formats.common.xml_tree import Element, parse_optional_number, parse_small_integer
from corpus.formats.mei.document import XML_ID, parse_references
from corpus.formats.mei.events import (
    REPEAT_TAGS,
    LayerReader,
    MeiEvent,
    get_usual_base,
    read_tuplet_ratio,
    read_written_quarters,
)
from corpus.formats.mei.staves import MeiStaff, read_metre
from corpus.formats.score_builder.measures import DEFAULT_METRE

type Position = tuple[int, Fraction]  # A measure's index, and quarters into it.
type LayerKey = tuple[int, int]  # Staff and layer.

TIMESTAMP_TOLERANCE_QUARTERS = Fraction(1, 48)


@dataclass
class MeiMeasure:
    """A <measure>, with the events of each of its layers."""

    element: Element
    metre: tuple[int, int]
    definitions: list[Element]  # Those between it and the measure before, and its own.
    layers: dict[LayerKey, list[MeiEvent]] = field(default_factory=dict)

    @property
    def bar_quarters(self) -> Fraction:
        """The length of a full bar in its metre."""
        return Fraction(4 * self.metre[0], self.metre[1])

    @property
    def events(self) -> list[MeiEvent]:
        """The events of all layers."""
        return [event for events in self.layers.values() for event in events]

    @property
    def quarters(self) -> Fraction:
        """The length of its longest layer."""
        ends = (events[-1].onset + events[-1].quarters for events in self.layers.values() if events)
        return max(ends, default=Fraction(0))


class Staves(dict[int, MeiStaff]):
    """The state of each staff. One that is not yet defined starts from the score's."""

    def __init__(self) -> None:
        self.score_staff = MeiStaff()

    def __missing__(self, number: int) -> MeiStaff:
        return self.setdefault(number, replace(self.score_staff, accidentals={}))

    def define(self, definition: Element) -> None:
        """Apply a <scoreDef> or <staffDef> to the staves that it covers."""
        if definition.tag == "scoreDef":
            for staff in (self.score_staff, *self.values()):
                staff.define(definition)
        for staff_definition in definition.iter("staffDef"):
            parent = next(staff_definition.iterancestors("staff"), staff_definition)
            self[parse_small_integer(staff_definition.get("n") or parent.get("n"), 1)].define(
                staff_definition
            )


class MeiTimeline:
    """The measures of an MEI score, with the onset and length of every event."""

    def __init__(self, root: Element) -> None:
        self.measures = _find_measures(root)
        self.events_by_id: dict[str, MeiEvent] = {}
        self.readers: defaultdict[LayerKey, LayerReader] = defaultdict(LayerReader)
        self.copy_count = 0
        staves = Staves()
        for index, measure in enumerate(self.measures):
            for definition in measure.definitions:
                staves.define(definition)
            self._read_layers(index, staves)
        for index, measure in enumerate(self.measures):
            for span in measure.element.iter("tupletSpan"):
                self._apply_tuplet_span(span, index)
            for key, events in measure.layers.items():
                _apply_tuplet_attributes(events)
                self._prefer_fitting_lengths(key, measure)
                self._expand_repeats(key, index)

    def _read_layers(self, index: int, staves: Staves) -> None:
        measure = self.measures[index]
        for staff_rank, staff in enumerate(measure.element.iter("staff"), start=1):
            number = parse_small_integer(staff.get("n"), staff_rank)
            for rank, layer in enumerate(staff.iter("layer"), start=1):
                key = number, parse_small_integer(layer.get("n"), rank)
                while key in measure.layers:
                    key = number, key[1] + 1
                events = self.readers[key].read(layer, staves[number].defaults, measure.metre[1])
                measure.layers[key] = events
                for event in events:
                    event.measure_index, (event.staff, event.layer) = index, key
                    if event.element.tag == "multiRest":
                        event.quarters = measure.bar_quarters * parse_small_integer(
                            event.element.get("num")
                        )
                    for name in (event.element.get(XML_ID), *(h.note_id for h in event.heads)):
                        if name:
                            self.events_by_id.setdefault(name, event)
                _set_onsets(events)

    def find_event(self, control: Element, attribute: str) -> MeiEvent | None:
        """Return the event that @startid or @endid names, or else that end of @plist."""
        names = parse_references(control.get(attribute)) or parse_references(control.get("plist"))
        return self.events_by_id.get(names[-(attribute == "endid")]) if names else None

    def find_start(self, control: Element, index: int) -> Position | None:
        """Return where a control event of the measure `index` starts, if it says so."""
        if event := self.find_event(control, "startid"):
            return event.measure_index, event.onset
        return self._parse_timestamp(control.get("tstamp", ""), index)

    def find_end(self, control: Element, index: int) -> Position | None:
        """Return where it ends, by @endid, @tstamp2 or @dur."""
        if event := self.find_event(control, "endid"):
            return event.measure_index, event.onset
        if end := self._parse_timestamp(control.get("tstamp2", ""), index):
            return end
        start, quarters = self.find_start(control, index), read_written_quarters(control)
        if not start or not quarters:
            return None
        index, onset = start[0], start[1] + quarters
        while index + 1 < len(self.measures) and onset >= (length := self._get_length(index)):
            index, onset = index + 1, onset - length
        return index, onset

    def _get_length(self, index: int) -> Fraction:
        return self.measures[index].quarters or self.measures[index].bar_quarters

    def _parse_timestamp(self, text: str, index: int) -> Position | None:
        measure_count, _, beat_text = text.replace(" ", "").rpartition("m+")
        if (beat := parse_optional_number(beat_text)) is None:
            return None
        index = min(index + parse_small_integer(measure_count), len(self.measures) - 1)
        measure, length = self.measures[index], self._get_length(index)
        onset = Fraction(max(beat - 1, 0)).limit_denominator(48) * 4 / measure.metre[1]
        if index == 0 and length < onset < measure.bar_quarters:  # Counted as in a full bar.
            onset = max(onset - (measure.bar_quarters - length), Fraction(0))
        near = (
            e.onset for e in measure.events if abs(e.onset - onset) < TIMESTAMP_TOLERANCE_QUARTERS
        )
        return index, min(near, key=lambda candidate: abs(candidate - onset), default=onset)

    def find_layers(self, control: Element, index: int) -> list[list[MeiEvent]]:
        """Return the layers of a measure that a control event's @staff and @layer allow."""
        staves, layers = (
            [parse_small_integer(number) for number in control.get(name, "").split()]
            for name in ("staff", "layer")
        )
        return [
            events
            for (staff, layer), events in self.measures[index].layers.items()
            if (not staves or staff in staves) and (not layers or layer in layers)
        ]

    def _apply_tuplet_span(self, span: Element, index: int) -> None:
        first, last = self.find_event(span, "startid"), self.find_event(span, "endid")
        ratio, tuplet_events = read_tuplet_ratio(span), []
        if first and last:
            key = first.staff, first.layer
            spanned = self.measures[first.measure_index : last.measure_index + 1]
            events = [event for measure in spanned for event in measure.layers.get(key, [])]
            if last in events:
                tuplet_events = events[events.index(first) : events.index(last) + 1]
        elif (start := self.find_start(span, index)) and (end := self.find_end(span, index)):
            for event in next(iter(self.find_layers(span, start[0])), []):
                scaled = start[1] + (event.onset - start[1]) * ratio
                is_before_end = (start[0], scaled - TIMESTAMP_TOLERANCE_QUARTERS) <= end
                if span.get("dur") and not span.get("tstamp2"):
                    is_before_end = (start[0], scaled) < end
                tuplet_events += [event] * (event.onset >= start[1] and is_before_end)
        # Some encoders give one tuplet both ways.
        if not any(event.element.xpath("boolean(ancestor::tuplet)") for event in tuplet_events):
            for event in tuplet_events:
                event.quarters, event.is_in_tuplet = event.quarters * ratio, True
        for measure_index, *key_parts in {
            (e.measure_index, e.staff, e.layer) for e in tuplet_events
        }:
            _set_onsets(self.measures[measure_index].layers[key_parts[0], key_parts[1]])

    def _prefer_fitting_lengths(self, key: LayerKey, measure: MeiMeasure) -> None:
        """Take the performed lengths where they fill the bar and the written ones don't."""
        events = measure.layers[key]
        if sum(event.quarters for event in events) != measure.bar_quarters:
            read = self.readers[key].read_performed_quarters
            lengths = [e.quarters and (read(e.element) or e.quarters) for e in events]
            if sum(lengths) == measure.bar_quarters:
                for event, length in zip(events, lengths, strict=True):
                    event.quarters = length
        _set_onsets(events)

    def _expand_repeats(self, key: LayerKey, index: int) -> None:
        """Replace each sign that repeats a beat or some bars by copies of that music."""
        measure = self.measures[index]
        if not any(event.element.tag in REPEAT_TAGS for event in measure.layers[key]):
            return
        signs, measure.layers[key] = measure.layers[key], []
        for sign in signs:
            tag, element = sign.element.tag, sign.element
            if tag in ("beatRpt", "halfmRpt"):
                beats = parse_optional_number(element.get("beatdef") or element.get("beatDef")) or 1
                length = Fraction(beats).limit_denominator(48) * 4 / measure.metre[1]
                length = measure.bar_quarters / 2 if tag == "halfmRpt" else length
                earlier = self.measures[index - 1].layers.get(key, []) if index else []
                self._copy_events(_take_last(earlier + measure.layers[key], length), key, index)
            elif tag in REPEAT_TAGS:
                count = {"mRpt": 1, "mRpt2": 2}.get(str(tag)) or parse_small_integer(
                    element.get("num")
                )
                if not 0 < count <= index:
                    raise FormatError(f"<{tag!s}> has no bars to repeat.", element.sourceline)
                for shift, target in enumerate(self.measures[index : index + count]):
                    if shift and any(event.heads for event in target.layers.get(key, [])):
                        break
                    if shift:
                        target.layers[key] = []
                    source = self.measures[index + shift - count].layers.get(key, [])
                    self._copy_events(source, key, index + shift)
            else:
                measure.layers[key].append(sign)
        _set_onsets(measure.layers[key])

    def _copy_events(self, events: list[MeiEvent], key: LayerKey, index: int) -> None:
        self.copy_count += len(events)
        if self.copy_count > MAX_MEI_COPIED_ELEMENTS:
            raise FormatError(
                f"repeat signs add more than the limit of {MAX_MEI_COPIED_ELEMENTS:,} elements."
            )
        for event in events:
            heads = [replace(head, note_id="", marks=head.marks.copy()) for head in event.heads]
            copy = replace(event, heads=heads, measure_index=index, original=event)
            self.measures[index].layers[key].append(copy)


def _find_measures(root: Element) -> list[MeiMeasure]:
    measures: list[MeiMeasure] = []
    metre, definitions = DEFAULT_METRE, list[Element]()
    for element in root.iter("scoreDef", "staffDef", "measure"):
        ancestor_tags = {ancestor.tag for ancestor in element.iterancestors()}
        if ancestor_tags & {"meiHead", "scoreDef"}:
            continue
        if "measure" in ancestor_tags and measures:
            measures[-1].definitions.append(element)
            continue
        metre = read_metre(element) or metre
        if element.tag == "measure":
            measures.append(MeiMeasure(element, metre, definitions))
            check_measure_count(len(measures))
            definitions = []
        else:
            definitions.append(element)
    return measures


def _set_onsets(events: list[MeiEvent]) -> None:
    onset = Fraction(0)
    for event in events:
        event.onset, onset = onset, onset + event.quarters


def _take_last(events: list[MeiEvent], quarters: Fraction) -> list[MeiEvent]:
    """Return the events of the last `quarters`."""
    first = len(events)
    while first and quarters > 0:
        first -= 1
        quarters -= events[first].quarters
    return events[first:]


def _apply_tuplet_attributes(events: list[MeiEvent]) -> None:
    """Scale each group from @tuplet="i1" to "t1" that no element gives a ratio."""
    group: list[MeiEvent] = []
    for event in events:
        roles = event.element.get("tuplet", "")
        if event.is_in_tuplet or not event.quarters:
            continue
        group = [event] if "i" in roles else [*group, event] if group else []
        if "t" in roles and group:
            lengths = [int(member.quarters * 2**16) for member in group]
            count = sum(lengths) // (gcd(*lengths) or 1) or 3
            for member in group:
                member.quarters *= Fraction(get_usual_base(count), count)
            group = []
