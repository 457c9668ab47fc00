"""From an MEI document to a score."""

from collections import defaultdict
from fractions import Fraction

from corpus.formats.common.xml_tree import Element, normalize_spaces, parse_small_integer
from corpus.formats.mei.controls import DirectionReader, attach_marks, read_text
from corpus.formats.mei.document import parse_document, read_section_order
from corpus.formats.mei.events import MeiEvent, MeiNote
from corpus.formats.mei.staves import read_accidental
from corpus.formats.mei.timeline import MeiMeasure, MeiTimeline, Position, Staves
from corpus.formats.score_builder.builder import ParsedRest, ScoreBuilder, build_score
from corpus.formats.score_builder.measures import (
    AT_END,
    ParsedMeasure,
    Signatures,
    parse_ending_numbers,
)
from corpus.formats.score_builder.notes import VOICES_PER_STAFF
from corpus.formats.score_builder.time_grid import compute_ticks_per_quarter
from corpus.music.score import Score

TIMESTAMP_DIVISIONS = 12  # Directions may stand between the notes.


def read_mei(content: bytes) -> Score:
    """Return the score: all pitched notes of all staves, at sounding pitch, with repeats folded."""
    root = parse_document(content)
    timeline = MeiTimeline(root)
    lengths = {Fraction(4, measure.metre[1]) for measure in timeline.measures}
    for event in (event for measure in timeline.measures for event in measure.events):
        lengths |= {event.quarters, *(event.quarters * head.scale for head in event.heads)}
    divisions = {length.denominator for length in lengths}
    if root.xpath("boolean(//*[contains(@tstamp, '.') or contains(@tstamp2, '.')])"):
        divisions.add(TIMESTAMP_DIVISIONS)
    builder = ScoreBuilder(compute_ticks_per_quarter(divisions))
    _NoteReader(timeline, builder).read()
    directions = DirectionReader(timeline, builder)
    for index in range(len(timeline.measures)):
        directions.read_measure(index)
    builder.section_order = read_section_order(
        root, [measure_entry.element for measure_entry in timeline.measures]
    )
    composers = root.xpath("meiHead//composer | meiHead//persName[@role='composer']")
    title = normalize_spaces(root.findtext("meiHead//titleStmt/title"))
    return build_score(builder, title, next(filter(None, map(read_text, composers)), ""))


class _NoteReader:
    def __init__(self, timeline: MeiTimeline, builder: ScoreBuilder) -> None:
        self.timeline, self.builder = timeline, builder
        self.staves = Staves()
        self.tied_from = attach_marks(timeline)
        # By measure: the staves, start, end and octaves of each octave line that touches it.
        self.octave_lines: defaultdict[int, list[tuple[set[int], Position, Position, int]]]
        self.octave_lines = defaultdict(list)
        self.grace_run = 0

    def read(self) -> None:
        measures = self.timeline.measures
        has_numbers = any(measure.element.get("n") for measure in measures)
        for index, measure in enumerate(measures):
            label = measure.element.get("n") or measure.element.get("label") or ""
            self.builder.measures.append(
                ParsedMeasure(label if has_numbers else str(index + 1), measure.element.sourceline)
            )
            for line in measure.element.iter("octave"):
                self._read_octave_line(line, index)
            self._read_pitches(measure)
            self._read_repeat_signs(measure)
            for events in measure.layers.values():
                self.grace_run += 1
                for event in events:
                    self._add_event(event)

    def _count_ticks(self, quarters: Fraction) -> int:
        return round(quarters * self.builder.ticks_per_quarter)

    def _read_octave_line(self, line: Element, index: int) -> None:
        start, end = self.timeline.find_start(line, index), self.timeline.find_end(line, index)
        if start and end and line.get("coll") != "coll":
            first = self.timeline.find_event(line, "startid")
            staves = set(map(parse_small_integer, line.get("staff", "").split()))
            octaves = parse_small_integer(line.get("dis"), 8) // 7
            shift = -octaves if line.get("dis.place") == "below" else octaves
            for measure_index in range(start[0], end[0] + 1):
                entry = staves or {first.staff if first else 1}, start, end, shift
                self.octave_lines[measure_index].append(entry)

    def _read_pitches(self, measure: MeiMeasure) -> None:
        for definition in measure.definitions:
            self.staves.define(definition)
        for staff in self.staves.values():
            staff.accidentals.clear()
        events = sorted(measure.events, key=lambda e: (e.onset, e.element.tag != "keySig"))
        top = self.staves[min((staff for staff, _ in measure.layers), default=1)]
        key = top.transposition.transpose_key(top.fifths), top.mode
        for event in events:
            if event.element.tag == "keySig":
                self.staves[event.staff].define(event.element)
                if not event.onset:
                    key = top.transposition.transpose_key(top.fifths), top.mode
            for rank, head in enumerate(event.heads):
                if event.original:
                    head.spelling = event.original.heads[rank].spelling
                else:
                    self._spell_head(head, event)
        self.builder.measures[-1].signatures = Signatures(measure.metre, key)

    def _spell_head(self, head: MeiNote, event: MeiEvent) -> None:
        note, number = head.element, _get_staff_number(head, event)
        head.written = self.staves[number].spell_note(note, head.octave)
        if head.written is None:
            return
        step, alter, octave = head.written
        start = self.tied_from.get(head)
        if start and start.written and (start.written[0], start.octave) == (step, head.octave):
            stated = (read_accidental(note, name) for name in ("accid", "accid.ges"))
            if all(value in (None, start.written[1]) for value in stated):
                # The tied note goes on sounding, whatever the bar line or a new definition says.
                head.written, head.spelling = start.written, start.spelling
                return
        if note.get("oct.ges") is None:
            octave += sum(
                shift
                for staves, first, last, shift in self.octave_lines[event.measure_index]
                if number in staves and first <= (event.measure_index, event.onset) <= last
            )
        transposition = self.staves[event.staff].transposition
        head.spelling = self.builder.add_spelling(
            step, alter, octave, transposition, note.sourceline
        )

    def _read_repeat_signs(self, measure: MeiMeasure) -> None:
        element, parsed = measure.element, self.builder.measures[-1]
        barlines = [(0, element.get("left")), (AT_END, element.get("right"))]
        barlines += [
            (self._count_ticks(event.onset), event.element.get("form") or event.element.get("rend"))
            for event in measure.events
            if event.element.tag == "barLine"
        ]
        for position, form in barlines:
            if form in ("rptstart", "rptboth"):
                parsed.inner_opens.add(position)
            if form in ("rptend", "rptboth"):
                parsed.inner_closes[position] = 2
        for ending in element.iterancestors("ending"):
            if element is next(ending.iter("measure")):
                numbers = parse_ending_numbers(ending.get("n"))
                parsed.ending = numbers or parse_ending_numbers(ending.get("label"))
            parsed.stops_ending = element is ending.xpath("(.//measure)[last()]")[0]

    def _add_event(self, event: MeiEvent) -> None:
        builder, first_row = self.builder, len(self.builder.notes)
        onset, end = map(self._count_ticks, (event.onset, event.onset + event.quarters))
        measure = builder.measures[-1]
        measure.duration_ticks = max(measure.duration_ticks, end)
        self.grace_run += end > onset
        heads = [head for head in event.heads if head.spelling is not None]
        if end > onset and not heads:
            is_hidden = event.element.tag == "space"
            builder.rests.append(
                ParsedRest(1, event.measure_index, onset, end - onset, first_row, is_hidden)
            )
        for head in heads:
            head.row, sources = len(builder.notes), (head.element, event.element)
            if event.grace and head.row > first_row:
                builder.grace_chords.add(head.row)
            builder.notes.append(
                (
                    *(head.note_id, event.measure_index, onset),
                    self._count_ticks(event.onset + event.quarters * head.scale) - onset,
                    *(head.spelling, 1, _get_staff_number(head, event)),
                    VOICES_PER_STAFF * (event.staff - 1) + event.layer,
                    self.grace_run if event.grace else 0,
                    any(source.get("visible") == "false" for source in sources),
                    any(s.get("cue") == "true" or s.get("size") == "cue" for s in sources),
                    " ".join(dict.fromkeys(head.marks)),
                    head.tie_flags,
                )
            )


def _get_staff_number(head: MeiNote, event: MeiEvent) -> int:
    """Return the staff on which a note is drawn, which may differ from its layer's."""
    return parse_small_integer(head.element.get("staff") or event.element.get("staff"), event.staff)
