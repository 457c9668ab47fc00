"""A kern score's bar lines, signatures, sections and expansion list."""

import re
from itertools import pairwise
from string import ascii_lowercase

from corpus.errors import FormatError
from corpus.formats.common.limits import check_measure_count
from corpus.formats.score_builder.builder import ScoreBuilder, SectionRange
from corpus.formats.score_builder.measures import ParsedMeasure, Signatures
from corpus.music.pitch import parse_fifths

METRE = re.compile(r"\*M([1-9][0-9]{0,2}(?:\+[0-9]{1,2}){0,9})/([0-9]{1,3})(?:%([1-9]))?")
KEY_SIGNATURE = re.compile(r"\*k\[(.*)\]")
KEY = re.compile(r"\*([a-gA-G])([#-]?):")
BAR_NUMBER = re.compile(r"[0-9]{1,9}[a-z]?")
ENDING_LABEL = re.compile(r"(.*[^0-9])([0-9]{1,2})")


def parse_metre(token: str) -> tuple[int, int] | None:
    """Return beats and beat type. Breves, as in *M3/0, are counted in whole notes."""
    if not (regex_match := METRE.match(token)):
        return None
    beats = sum(map(int, regex_match[1].split("+"))) * int(regex_match[3] or 1)
    return (
        (beats, int(regex_match[2]))
        if int(regex_match[2])
        else (beats * 2 ** len(regex_match[2]), 1)
    )


class MeasureReader:
    """Splits the score's time into measures. The builder's last measure is still open."""

    def __init__(self, builder: ScoreBuilder) -> None:
        self.builder = builder
        self.start_tick = 0
        self.fifths = 0
        self.sections: list[tuple[str, int]] = []  # Label and first measure.
        self.expansion: tuple[list[str], int] | None = None  # Labels and line.
        builder.measures.append(ParsedMeasure("", 1))

    def read_barline(self, tokens: list[str], tick: int, line: int) -> None:
        """Close the measure at `tick`, and read the bar number and repeat signs in `tokens`."""
        self._close_measure(tick, line)
        measures, text = self.builder.measures, " ".join(tokens)
        if number := BAR_NUMBER.search(text):
            measures[-1].label = number[0]
        if re.search(r":[|!]", text) and len(measures) > 1:
            measures[-2].repeat_times = 2
        measures[-1].starts_repeat |= bool(re.search(r"[|!]:", text))

    def _close_measure(self, tick: int, line: int) -> None:
        if tick > self.start_tick:
            self.builder.measures[-1].duration_ticks = tick - self.start_tick
            check_measure_count(len(self.builder.measures))
            self.builder.measures.append(ParsedMeasure("", line))
            self.start_tick = tick

    def read_interpretation(self, token: str, tick: int, line: int) -> None:
        """Read a metre, key, section label or expansion list."""
        if token.startswith("*>["):
            labels = [label.strip() for label in token[3:].rstrip("]").split(",")]
            self.expansion = self.expansion or (labels, line)
        elif token.startswith("*>") and not token.endswith("]"):
            self._close_measure(tick, line)
            section = token[2:].strip(), len(self.builder.measures) - 1
            self.sections += [section] * (section not in self.sections[-1:])
        elif metre := parse_metre(token):
            self._get_signatures(tick).metre = metre
        elif regex_match := KEY_SIGNATURE.match(token):
            self.fifths = len(re.findall("#+", regex_match[1])) - len(
                re.findall("-+", regex_match[1])
            )
            self._get_signatures(tick).key = self.fifths, ""
        elif (regex_match := KEY.fullmatch(token)) and (
            signatures := self._get_signatures(tick)
        ).key:
            is_minor = regex_match[1].islower()
            if (
                parse_fifths(regex_match[1] + regex_match[2].replace("-", "b")) - 3 * is_minor
                == self.fifths
            ):
                signatures.key = self.fifths, "minor" if is_minor else "major"

    def _get_signatures(self, tick: int) -> Signatures:
        measure = self.builder.measures[-1]
        return measure.signatures_after if tick > self.start_tick else measure.signatures

    def finish(self, tick: int, line: int) -> None:
        """Close the last measure, and derive bar numbers, endings and the order of sections."""
        self._close_measure(tick, line)
        measures = self.builder.measures
        self._drop_open_measure()
        labelled = [index for index, measure in enumerate(measures) if measure.label]
        first_index = labelled[0] if labelled else len(measures)
        first_number = int(measures[first_index].label.rstrip(ascii_lowercase)) if labelled else 0
        for index in range(first_index):
            number = max(first_number - first_index + index, 0) if labelled else index + 1
            measures[index].label = str(number)
        bounds = pairwise([*(start for _, start in self.sections), len(measures)])
        ranges = [(label, *bound) for (label, _), bound in zip(self.sections, bounds, strict=True)]
        self._mark_endings([entry for entry in ranges if entry[1] < entry[2]])
        if self.expansion:
            self._set_section_order(ranges, *self.expansion)

    def _drop_open_measure(self) -> None:
        """Move the signs after the last bar line to the end of the last measure."""
        builder, index = self.builder, len(self.builder.measures) - 1
        if not index or (builder.notes and builder.notes[-1][1] == index):
            return  # It stays, to hold its grace notes.
        dropped, last = builder.measures.pop(), builder.measures[-1]
        last.jumps.positions |= dict.fromkeys(dropped.jumps.positions, last.duration_ticks)
        for row, sign in enumerate(builder.signs):
            if sign.location.measure_index == index:
                location = sign.location._replace(
                    measure_index=index - 1, position_ticks=last.duration_ticks
                )
                builder.signs[row] = sign._replace(location=location)
        builder.rests = [rest for rest in builder.rests if rest.measure_index < index]

    def _mark_endings(self, ranges: list[tuple[str, int, int]]) -> None:
        """Mark sections A1 and A2 after A as its endings, if a repeat sign closes A1."""
        measures, stem, is_in_endings = self.builder.measures, "", False
        for label, start, end in ranges:
            regex_match = ENDING_LABEL.fullmatch(label)
            if not regex_match or regex_match[1] != stem:
                stem, is_in_endings = label, False
                continue
            repeat_ends = [index for index in range(start, end) if measures[index].repeat_times]
            is_repeated = repeat_ends == [end - 1] and not measures[start].starts_repeat
            if is_repeated or is_in_endings:
                measures[start].ending = {int(regex_match[2])} - {0}
                measures[end - 1 if is_repeated else start].stops_ending = True
            is_in_endings = is_repeated

    def _set_section_order(
        self, ranges: list[tuple[str, int, int]], labels: list[str], line: int
    ) -> None:
        by_label = {label: SectionRange(start, end) for label, start, end in reversed(ranges)}
        if unknown := [label for label in labels if label not in by_label]:
            error = FormatError(f"no section is labelled {unknown[0][:40]!r}.", line)
            self.builder.invalid_elements.append((error, "The expansion list is skipped"))
        else:
            opening = SectionRange(0, ranges[0][1], follows_signs=True)
            self.builder.section_order = [opening, *(by_label[label] for label in labels)]
