"""One pass over the elements of a part."""

import re
from collections.abc import Callable, Iterable
from fractions import Fraction
from math import nan

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_SCORE_QUARTERS, check_measure_count
from corpus.formats.common.xml_tree import Element, parse_optional_number, parse_small_integer
from corpus.formats.musicxml.attributes import (
    Transposition,
    read_divisions,
    read_key,
    read_metre,
    read_note_value,
    read_pitch,
)
from corpus.formats.musicxml.note_content import (
    RUN_TAG,
    NoteRow,
    NoteRuns,
    PitchContent,
    parse_note,
)
from corpus.formats.score_builder.builder import ParsedRest, ScoreBuilder
from corpus.formats.score_builder.directions import (
    ScoreLocation,
    Sign,
    read_direction,
    read_dynamics,
)
from corpus.formats.score_builder.measures import DEFAULT_METRE, ParsedMeasure
from corpus.formats.score_builder.time_grid import count_bar_ticks
from corpus.music.columns import NO_INDEX
from corpus.music.repeats import SECTION

SECTION_WORD = re.compile(rf"{SECTION}([0-9]{{1,6}},?)*")


class PartReader:
    """Reads the measures of one part into a `ScoreBuilder`."""

    def __init__(self, builder: ScoreBuilder, part: int, note_runs: NoteRuns) -> None:
        self.builder = builder
        self.note_runs = note_runs
        self.part = part
        self.divisions = Fraction(1)
        self.transposition = Transposition()
        self.staff_transpositions: dict[int, Transposition] = {}
        self.measure_index = 0
        self.position = 0
        self.metre = DEFAULT_METRE
        self.overshoot_ticks = 0  # How far before the bar line the file's own cursor is.
        self.drift_ticks = 0  # What repaired durations have added to the current voice.
        self.bar_rest_ticks = 0  # The length of a bar rest that the current voice starts with.
        self.chord_onset = 0
        self.chord_staff, self.chord_voice = 1, 0
        self.grace_run = 0  # Numbers each unbroken series of grace notes.
        self.follows_grace = False
        # A part uses few distinct texts, so each is converted once.
        self.ticks_cache: dict[str | None, int] = {}
        self.spelling_cache: dict[tuple[str | None, ...], int] = {}

    def read(self, measures: list[tuple[int, str, Element]]) -> None:
        """Read the part's `measures`: index, number, and the element that holds the music."""
        parsed_measures = self.builder.measures
        for index, label, element in measures:
            check_measure_count(index + 1)
            while index >= len(parsed_measures):
                parsed_measures.append(ParsedMeasure("", element.sourceline))
            parsed_measures[index].label = parsed_measures[index].label or label.strip()
            self.measure_index = index
            self._read_measure(element, parsed_measures[index])
            if self.note_runs and self.builder.invalid_elements:
                raise FormatError("extracted notes have no line numbers to report.")

    def _read_measure(self, element: Element, measure: ParsedMeasure) -> None:
        self.position = self.chord_onset = self.overshoot_ticks = 0
        self.follows_grace = False
        self.metre = measure.signatures.metre or self.metre
        for child in element[:]:  # A slice is quicker than lxml's iterator.
            tag = child.tag
            if tag == RUN_TAG:
                self._add_notes(self.note_runs.get(child.get("index"), ()))
            elif tag == "note":
                self._add_notes([parse_note(child)])
            elif tag == "backup" or tag == "forward":
                self._move_cursor(child, measure)
            elif tag == "direction" or tag == "sound":
                self._read_direction(child, measure)
            elif tag == "harmony":
                self._read_harmony(child)
            elif tag == "attributes":
                self._read_attributes(child, measure)
            elif tag == "barline":
                measure.read_barline(child, self.position)
        self._end_voice(measure)
        self.metre = measure.signatures_after.metre or self.metre

    @property
    def bar_ticks(self) -> int:
        """The length of a full bar in the current metre."""
        return count_bar_ticks(self.metre, self.builder.ticks_per_quarter)

    def _end_voice(self, measure: ParsedMeasure) -> None:
        """Extend the measure to the cursor, unless only a bar rest has moved it there."""
        if self.drift_ticks:
            self.position, self.drift_ticks = max(self.position - self.drift_ticks, 0), 0
            measure.has_negative_duration = True
        if self.position == self.bar_rest_ticks:
            measure.bar_rest_ticks = max(measure.bar_rest_ticks, self.position)
        elif self.position > measure.duration_ticks:
            measure.duration_ticks = self.position
        self.bar_rest_ticks = 0

    def _move_cursor(self, element: Element, measure: ParsedMeasure) -> None:
        """Follow a <backup> or <forward>. A backup stops at the bar line.

        A <forward> that would leave the bar is first shortened by what such a backup overshot.
        """
        self.follows_grace = False
        duration = next(element.iterchildren("duration"), None)
        ticks = None if duration is None else self._parse_ticks(duration.text)
        if ticks is None:
            is_backup = element.tag == "backup"
            self._report_duration(element, "returns to the bar line" if is_backup else "is skipped")
            ticks = self.position if is_backup else 0
        step = ticks if element.tag == "forward" else -ticks
        if step < 0:
            self._end_voice(measure)
            self.overshoot_ticks = max(self.overshoot_ticks - step - self.position, 0)
        elif self.position + step > max(self.bar_ticks, measure.duration_ticks):
            repaid = min(self.overshoot_ticks, step)
            step, self.overshoot_ticks = step - repaid, self.overshoot_ticks - repaid
        self.position = max(self.position + step, 0)

    def _add_notes(self, notes: Iterable[NoteRow]) -> None:
        builder, index, part = self.builder, self.measure_index, self.part
        for note_id, is_hidden, pitch, content in notes:
            (
                element, duration_text, staff, voice,
                is_chord, is_grace, is_cue, marks, tie_flags, slurs, dynamics,
            ) = content  # fmt: skip
            if is_grace:
                ticks: int | None = 0
                self.grace_run += not self.follows_grace
                if is_chord and self.follows_grace:
                    builder.grace_chords.add(len(builder.notes))
            else:
                ticks = self.ticks_cache.get(duration_text) or self._parse_ticks(duration_text)
            if ticks is None or ticks < 0:
                ticks = self._repair_duration(element, ticks, is_chord)
            if not is_chord or is_grace != self.follows_grace:
                self.chord_onset = self.position
                self.position += ticks
                self.chord_staff, self.chord_voice = staff or 1, voice
            self.follows_grace, onset = is_grace, self.chord_onset
            staff, voice = staff or self.chord_staff, voice or self.chord_voice
            spelling = self.spelling_cache.get(pitch[1]) if pitch else None
            if pitch and (spelling is None or self.staff_transpositions):
                spelling = self._add_spelling(pitch, staff)
            if slurs or dynamics:
                row = NO_INDEX if spelling is None else len(builder.notes)
                location = ScoreLocation(index, onset, part, staff, voice, row)
                for dynamic in dynamics:
                    builder.signs += read_dynamics(dynamic, location._replace(note_row=NO_INDEX))
                for role, number in slurs:
                    builder.signs.append(Sign(location, "slur", role, "", nan, number))
            if spelling is None:
                self._add_rest(element, ticks, is_hidden)
                continue
            builder.notes.append((
                note_id, index, onset, ticks, spelling, part, staff, voice,
                self.grace_run if is_grace else 0, is_hidden, is_cue, marks, tie_flags,
            ))  # fmt: skip

    def _add_rest(self, note: Element, ticks: int, is_hidden: bool) -> None:
        """Record a rest or another note without a pitch."""
        rest = None if self.chord_onset else next(note.iterchildren("rest"), None)
        if rest is not None and (ticks >= self.bar_ticks or rest.get("measure") == "yes"):
            self.bar_rest_ticks, is_hidden = ticks, True
        location = self.part, self.measure_index, self.chord_onset
        self.builder.rests.append(ParsedRest(*location, ticks, len(self.builder.notes), is_hidden))

    def _read_direction(self, element: Element, measure: ParsedMeasure) -> None:
        children = {child.tag: child for child in element[:]}
        staff = parse_small_integer(children["staff"].text) if "staff" in children else 0
        voice = parse_small_integer(children["voice"].text) if "voice" in children else 0
        location = sound_location = ScoreLocation(
            self.measure_index, self.position, self.part, staff, voice
        )
        for offset in element.iter("offset"):  # That of a <sound> comes last, and overrides.
            moved = location._replace(position_ticks=self._apply_offset(offset.text))
            is_in_sound = next(offset.iterancestors("sound"), None) is not None
            location = location if is_in_sound else moved
            sound_location = (
                moved if is_in_sound or offset.get("sound") == "yes" else sound_location
            )
        for sign in read_direction(element, location, sound_location):
            self.builder.signs.append(sign)
            if sign.kind == "words":
                measure.jumps.read_words(sign.text, location.position_ticks)
        for child in element.iter("sound", "segno", "coda", "other-direction"):
            if child.tag == "sound":
                measure.read_sound(child, sound_location.position_ticks)
            elif child.tag != "other-direction":
                measure.jumps.add_sign(str(child.tag), location.position_ticks)
            elif word := SECTION_WORD.fullmatch(child.text or ""):
                measure.section = word[0]

    def _read_harmony(self, element: Element) -> None:
        """Record an analytical label, which is the text of a chord symbol of kind none."""
        children = {child.tag: child for child in element[::-1]}
        if (kind := children.get("kind")) is not None and kind.text == "none":
            label = kind.get("text") or element.findtext("function")
            if label and label != "N.C.":
                offset = children.get("offset")
                position = self.position if offset is None else self._apply_offset(offset.text)
                self.builder.labels.append((self.measure_index, position, label))

    def _read_attributes(self, element: Element, measure: ParsedMeasure) -> None:
        if (divisions := element.find("divisions")) is not None:
            self.divisions, self.ticks_cache = read_divisions(divisions), {}
        for transpose in element.iterchildren("transpose"):
            transposition = (
                self._read_or_skip(Transposition.from_element, transpose) or Transposition()
            )
            if staff := parse_small_integer(transpose.get("number")):
                self.staff_transpositions[staff] = transposition
            else:
                self.transposition = transposition
                self.spelling_cache, self.staff_transpositions = {}, {}
        signatures = measure.signatures_after if self.position else measure.signatures
        if (time := element.find("time")) is not None:
            signatures.metre = signatures.metre or self._read_or_skip(read_metre, time)
            self.metre = measure.signatures.metre or self.metre
        for key in element.iterchildren("key") if self.part == 1 else ():
            if key.get("number", "1") == "1" and (self.position or not signatures.key):
                transposition = self.staff_transpositions.get(1, self.transposition)
                signatures.key = self._read_or_skip(read_key, key, transposition)

    def _read_or_skip[Value, *Arguments](
        self, read: Callable[[Element, *Arguments], Value], element: Element, *arguments: *Arguments
    ) -> Value | None:
        try:
            return read(element, *arguments)
        except FormatError as error:
            self.builder.invalid_elements.append((error, f"The <{element.tag!s}> is skipped"))
            return None

    def _apply_offset(self, offset_text: str | None) -> int:
        offset = parse_optional_number(offset_text) if offset_text else None
        if not offset or abs(offset) > MAX_SCORE_QUARTERS * self.divisions:
            return self.position
        return self.position + round(offset * self.builder.ticks_per_quarter / self.divisions)

    def _parse_ticks(self, text: str | None) -> int | None:
        """Return a duration, which may be negative, or None if it is no number within the limit."""
        if (ticks := self.ticks_cache.get(text)) is None:
            value = parse_optional_number(text)
            if value is None or abs(value) > MAX_SCORE_QUARTERS * self.divisions:
                return None
            quarters = Fraction(value).limit_denominator(1000) / self.divisions
            ticks = self.ticks_cache[text] = self._convert_to_ticks(quarters)
        return ticks

    def _convert_to_ticks(self, quarters: Fraction) -> int:
        if self.builder.ticks_per_quarter % quarters.denominator:
            self.builder.missed_divisions.add(quarters.denominator)
        return round(quarters * self.builder.ticks_per_quarter)

    def _repair_duration(self, note: Element, stated_ticks: int | None, is_chord: bool) -> int:
        """Return the length of a note whose <duration> is negative, missing or no number."""
        if value := read_note_value(note):
            ticks, remedy = self._convert_to_ticks(value), "has the length of its <type>"
        elif stated_ticks:
            ticks, remedy = -stated_ticks, "has that length without the sign"
        elif is_chord:
            ticks, remedy = self.position - self.chord_onset, "has the length of its chord"
        else:
            ticks, remedy = self.bar_ticks - self.position, "fills its bar"
            for later in note.itersiblings("note", "forward", "backup"):
                if later.tag == "backup" or ticks <= 0:
                    break
                if later.find("chord") is None and later.find("grace") is None:
                    ticks -= self._parse_ticks(later.findtext("duration")) or ticks
            ticks = ticks if ticks > 0 else self.builder.ticks_per_quarter
        self._report_duration(note, remedy)
        if stated_ticks and not is_chord:  # The next <backup> counts with the stated duration.
            self.drift_ticks += ticks - stated_ticks
        return ticks

    def _report_duration(self, element: Element, remedy: str) -> None:
        duration = element.find("duration")
        if duration is None:
            error = FormatError(f"a <{element.tag!s}> has no <duration>.", element.sourceline)
        else:
            message = f"<duration> holds {(duration.text or '')[:40]!r}, which is no valid length."
            error = FormatError(message, duration.sourceline)
        self.builder.invalid_elements.append((error, f"The <{element.tag!s}> {remedy}"))

    def _add_spelling(self, pitch: PitchContent, staff: int) -> int | None:
        element, texts = pitch
        transposition = self.staff_transpositions.get(staff, self.transposition)
        spelling = self._read_or_skip(read_pitch, element, transposition)
        if spelling is None:
            return None
        self.spelling_cache[texts] = len(self.builder.spellings)
        self.builder.spellings.append(spelling)
        return self.spelling_cache[texts]
