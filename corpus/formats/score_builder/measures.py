"""Building measures, with their repeat signs, endings and jumps."""

import re
import sys
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_SCORE_QUARTERS
from corpus.formats.common.xml_tree import Element, parse_small_integer
from corpus.formats.score_builder.jumps import JUMP_TARGETS, JumpMarks, list_jump_words
from corpus.formats.score_builder.time_grid import align_short_measures
from corpus.music.repeats import AFTER_JUMP, RETURNS, SECTION
from corpus.music.score import Measures, Score

AT_END = sys.maxsize  # A position.
DEFAULT_METRE = (4, 4)


@dataclass
class Signatures:
    """A metre and a key, each None unless the file states it here."""

    metre: tuple[int, int] | None = None
    key: tuple[int, str] | None = None


@dataclass
class ParsedMeasure:
    """One measure as parsed. Where parts disagree, the first part counts."""

    label: str
    line: int | None
    duration_ticks: int = 0  # Without bar rests.
    bar_rest_ticks: int = 0
    has_negative_duration: bool = False
    signatures: Signatures = field(default_factory=Signatures)
    # A change inside the measure counts from the next.
    signatures_after: Signatures = field(default_factory=Signatures)
    starts_repeat: bool = False
    repeat_times: int = 0
    repeats_after_jump: bool = False
    # Repeat signs by position, until `build_measures` leaves only those inside the measure.
    inner_opens: set[int] = field(default_factory=set)
    inner_closes: dict[int, int] = field(default_factory=dict)
    ending: set[int] | None = None  # The passes of a bracket that starts here, if it names any.
    stops_ending: bool = False
    jumps: JumpMarks = field(default_factory=JumpMarks)
    section: str = ""  # Its word for `Measures.jumps`.

    def read_barline(self, element: Element, position_ticks: int) -> None:
        """Record the repeat signs, endings and jump signs of a <barline>."""
        location = element.get("location", "right")
        side = {"left": 0, "middle": position_ticks}.get(location, AT_END)
        for name in JUMP_TARGETS:
            if element.get(name):
                self.jumps.add_sign(name, side)
        for child in element:
            if child.tag == "repeat" and child.get("direction") == "forward":
                self.inner_opens.add(side if position_ticks else 0)
            elif child.tag == "repeat":
                # Some writers call every bar line "left", also after the notes.
                close_position = AT_END if position_ticks and not side else side
                self.inner_closes[close_position] = max(
                    parse_small_integer(child.get("times"), 2), 1
                )
                self.repeats_after_jump |= child.get("after-jump") == "yes"
            elif child.tag == "ending" and child.get("type") == "start":
                numbers = parse_ending_numbers(child.get("number"))
                self.ending = self.ending or numbers or parse_ending_numbers(child.text)
            elif child.tag == "ending":
                self.stops_ending = True
            elif child.tag in JUMP_TARGETS:
                self.jumps.add_sign(child.tag, position_ticks)

    def read_sound(self, element: Element, position_ticks: int) -> None:
        """Record the repeat and the jumps of a <sound>."""
        self.starts_repeat |= element.get("forward-repeat") == "yes"
        self.jumps.read_sound(element, position_ticks)


def list_metres(measures: list[ParsedMeasure]) -> list[tuple[int, int]]:
    """Return the metre in force in each measure."""
    metres, metre = [], DEFAULT_METRE
    for measure in measures:
        metre = measure.signatures.metre or metre
        metres.append(metre)
        metre = measure.signatures_after.metre or metre
    return metres


def _assign_repeat_signs(measures: list[ParsedMeasure]) -> None:
    """Give each sign on a bar line to the measure that it opens or closes."""
    for index, measure in enumerate(measures):
        if not (measure.inner_opens or measure.inner_closes):
            continue
        inside = range(1, measure.duration_ticks)
        for position in [position for position in measure.inner_opens if position not in inside]:
            measure.inner_opens.remove(position)
            if (opened := index + (position > 0)) < len(measures):
                measures[opened].starts_repeat = True
        for position in [position for position in measure.inner_closes if position not in inside]:
            closed = measures[max(index - (position == 0), 0)]
            closed.repeat_times = measure.inner_closes.pop(position)
            closed.repeats_after_jump = measure.repeats_after_jump


def build_measures(measures: list[ParsedMeasure], ticks_per_quarter: int) -> Measures:
    """Return the measures as columns, with bar numbers, signatures, endings and jumps resolved."""
    _assign_repeat_signs(measures)
    rows = []
    bar, key, onset_tick = 0, (0, ""), 0
    marked = list_jump_words([d.jumps for d in measures], [d.duration_ticks for d in measures])
    voltas, metres = build_voltas(measures), list_metres(measures)
    for measure, volta, metre, words in zip(measures, voltas, metres, marked, strict=True):
        if printed := re.match(r"[0-9]{1,9}", measure.label):
            bar = int(printed[0])
        key, duration = measure.signatures.key or key, measure.duration_ticks
        if onset_tick + duration > MAX_SCORE_QUARTERS * ticks_per_quarter:
            raise FormatError(
                f"bar {measure.label} ends past the limit of {MAX_SCORE_QUARTERS:,} quarters. "
                "Check the durations.",
                measure.line,
            )
        if measure.repeats_after_jump and measure.repeat_times:
            words.append(AFTER_JUMP)
        if measure.section:
            words.append(measure.section)
        signs = (measure.starts_repeat, measure.repeat_times, volta, " ".join(words))
        rows.append((bar, measure.label, onset_tick, duration, *metre, *key, *signs))
        onset_tick += duration
        key = measure.signatures_after.key or key
    names = (
        *("bar", "bar_label", "onset_tick", "duration_ticks", "beats", "beat_type", "key_fifths"),
        *("key_mode", "starts_repeat", "repeat_times", "volta", "jumps"),
    )
    return align_short_measures(Measures.from_rows(names, rows), ticks_per_quarter)


@dataclass
class _Ending:
    start: int
    end: int  # Exclusive.
    passes: set[int]
    is_repeated: bool  # It closes with a repeat sign, a da capo or a dal segno.


def parse_ending_numbers(text: str | None) -> set[int]:
    """Return the passes that a text such as "1, 2" or "1.-3." names."""
    numbers: set[int] = set()
    for first, last in re.findall(r"([0-9]{1,2})(?:\.?\s*[-–]\s*([0-9]{1,2}))?", text or ""):
        numbers.update(range(int(first), int(last or first) + 1))
    return numbers - {0}


def build_voltas(measures: list[ParsedMeasure]) -> list[str]:
    """Return `Measures.volta`. Endings whose numbers contradict their order are renumbered."""
    voltas = [""] * len(measures)
    for group in _group_endings(_find_endings(measures), measures):
        if not _has_valid_numbers(group):
            _renumber_endings(group, measures)
        for ending in group:
            text = " ".join(map(str, sorted(ending.passes)))
            voltas[ending.start : ending.end] = [text] * (ending.end - ending.start)
    return voltas


def _has_return(measure: ParsedMeasure) -> bool:
    return not RETURNS.isdisjoint(measure.jumps.positions)


def _find_endings(measures: list[ParsedMeasure]) -> list[_Ending]:
    """Return the endings. Each runs to its stop, or to the repeat sign before the next one."""
    endings = []
    starts = [index for index, measure in enumerate(measures) if measure.ending is not None]
    for start, limit in pairwise([*starts, len(measures)]):
        span = range(start, limit)
        last = next(
            (i for i in span if measures[i].stops_ending or measures[i].repeat_times), start
        )
        closing = [i for i in span if measures[i].repeat_times]
        is_open = not any(measures[i].starts_repeat for i in span[1:])
        if limit < len(measures) and closing == [limit - 1] and is_open:
            last = limit - 1
        is_repeated = bool(measures[last].repeat_times) or _has_return(measures[last])
        endings.append(_Ending(start, last + 1, set(measures[start].ending or ()), is_repeated))
    return endings


def _group_endings(endings: list[_Ending], measures: list[ParsedMeasure]) -> list[list[_Ending]]:
    """Return the endings of each repeat."""
    groups: list[list[_Ending]] = []
    for ending in endings:
        previous = groups[-1][-1] if groups else None
        starts_repeat = measures[ending.start].starts_repeat and ending.is_repeated
        if (
            previous is not None
            and previous.end == ending.start
            and (1 not in ending.passes or (previous.is_repeated and not starts_repeat))
        ):
            groups[-1].append(ending)
        else:
            groups.append([ending])
    return groups


def _has_valid_numbers(group: list[_Ending]) -> bool:
    """Return whether each pass has exactly one ending, and that of the first pass repeats."""
    passes = sorted(number for ending in group for number in ending.passes)
    leaves_at_once = any(1 in ending.passes and not ending.is_repeated for ending in group[1:])
    is_numbered = all(ending.passes for ending in group)
    return is_numbered and passes == list(range(1, len(passes) + 1)) and not leaves_at_once


def _renumber_endings(group: list[_Ending], measures: list[ParsedMeasure]) -> None:
    first = group[0]
    if len(group) == 1 and not first.is_repeated:
        # A lone bracket is played, unless it is meant for the pass after a da capo.
        follows_repeat = first.start > 0 and measures[first.start - 1].repeat_times > 0
        if follows_repeat or not any(map(_has_return, measures[first.end :])):
            first.passes = set()
        return
    next_pass = 1
    for ending in group:
        count = max(len(ending.passes), 1) if ending.is_repeated else 1
        if ending is first and len(group) == 2 and group[1].passes:
            count = max(count, min(group[1].passes) - 1)  # Endings 1 and 3: three passes.
        ending.passes = set(range(next_pass, next_pass + count))
        next_pass += count


def split_at_inner_repeats(score: Score, parsed_measures: list[ParsedMeasure]) -> Score:
    """Return `score` with each measure split at the repeat signs inside it. No time changes."""
    whole = score.measures
    parts = [
        (index, position)
        for index, parsed in enumerate(parsed_measures)
        for position in sorted({0, *parsed.inner_opens, *parsed.inner_closes})
    ]
    if len(parts) == len(whole):
        return score
    source, start = np.array(parts).T
    measures = whole.take(source)
    measures.onset_tick[:] += start
    end_tick = whole.onset_tick[-1] + whole.duration_ticks[-1]
    measures.duration_ticks[:] = np.diff(measures.onset_tick, append=end_tick)
    for later in np.flatnonzero(start).tolist():
        parsed, jumps = parsed_measures[source[later]], measures.jumps[later - 1].split()
        measures.starts_repeat[later] = start[later] in parsed.inner_opens
        measures.repeat_times[later - 1] = parsed.inner_closes.get(start[later], 0)
        at_start = [word for word in jumps if word.startswith((*JUMP_TARGETS, SECTION))]
        measures.jumps[later - 1] = " ".join(at_start)
        measures.jumps[later] = " ".join(word for word in jumps if word not in at_start)
    last_part = np.searchsorted(source, score.notes.measure_index, side="right") - 1
    by_time = np.searchsorted(measures.onset_tick, score.notes.onset_tick, side="right") - 1
    return replace(
        score,
        measures=align_short_measures(measures, score.ticks_per_quarter),
        notes=replace(score.notes, measure_index=np.minimum(by_time, last_part)),
    )
