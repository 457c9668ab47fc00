"""Slurs, dynamics, hairpins, words, tempi and pedal marks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from math import nan
from typing import NamedTuple

import numpy as np

from corpus.formats.common.xml_tree import Element, normalize_spaces, parse_optional_number
from corpus.music.columns import NO_INDEX, Ints
from corpus.music.score import Directions, Measures

POINT, START, STOP = "point", "start", "stop"
CHANGE, DISCONTINUE, RESUME = "change", "discontinue", "resume"  # Of a pedal.
PEDAL_ROLES = {"sostenuto": START} | {r: r for r in (START, STOP, CHANGE, DISCONTINUE, RESUME)}
SOUND_PEDALS = {"damper-pedal": "sustain", "sostenuto-pedal": "sostenuto", "soft-pedal": "soft"}
NOTE_TYPES = (
    *("maxima", "long", "breve", "whole", "half", "quarter", "eighth", "16th", "32nd", "64th"),
    *("128th", "256th", "512th", "1024th"),
)
NOTE_QUARTERS: dict[str, float] = {name: 32 / 2**rank for rank, name in enumerate(NOTE_TYPES)}
MAX_OPEN_SPANS = 16  # Of one kind and number. Older ones have lost their end.


class ScoreLocation(NamedTuple):
    """A position in a measure, with its part, staff and voice."""

    measure_index: int
    position_ticks: int
    part: int
    staff: int
    voice: int
    note_row: int = NO_INDEX  # In file order.


class Sign(NamedTuple):
    """A mark at a point, or one end of a span."""

    location: ScoreLocation
    kind: str
    role: str = POINT
    text: str = ""
    value: float = nan
    number: str = "1"


def read_dynamics(element: Element, location: ScoreLocation) -> Iterator[Sign]:
    """Yield the sign of a <dynamics> element, unless it is empty."""
    names = [normalize_spaces(c.text) if c.tag == "other-dynamics" else str(c.tag) for c in element]
    if text := "".join(names):
        yield Sign(location, "dynamic", text=text)


def read_direction(
    element: Element, location: ScoreLocation, sound_location: ScoreLocation
) -> Iterator[Sign]:
    """Yield the signs of a <direction> or <sound>, which sounds at `sound_location`."""
    words, tempo, tempo_location, has_pedal = "", None, location, False
    for child in element.iter("words", "dynamics", "wedge", "pedal", "metronome", "sound"):
        tag, kind, number = child.tag, child.get("type"), child.get("number", "1")
        if tag == "words":
            words += f" {child.text or ''}"
        elif tag == "dynamics":
            yield from read_dynamics(child, location)
        elif tag == "wedge" and kind in ("crescendo", "diminuendo", "stop"):
            yield Sign(location, "wedge", STOP if kind == "stop" else START, kind, number=number)
        elif tag == "pedal" and kind in PEDAL_ROLES:
            has_pedal = True
            pedal = {"start": "sustain", "sostenuto": "sostenuto"}.get(kind, "")
            yield Sign(location, "pedal", PEDAL_ROLES[kind], pedal, number=number)
        elif tag == "metronome":
            tempo = _read_metronome(child) or tempo
        elif tag == "sound":
            if stated := parse_optional_number(child.get("tempo")):
                tempo, tempo_location = stated, sound_location
            if not has_pedal:
                yield from _read_sound_pedals(child, sound_location)
    if words := normalize_spaces(words):
        yield Sign(location, "words", text=words)
    if tempo and tempo > 0:
        yield Sign(tempo_location, "tempo", text=words, value=tempo)


def _read_sound_pedals(sound: Element, location: ScoreLocation) -> Iterator[Sign]:
    for attribute, pedal in SOUND_PEDALS.items():
        if (depth := sound.get(attribute)) is not None:
            is_down = depth == "yes" or bool(parse_optional_number(depth))
            number = "1" if pedal == "sustain" else pedal
            yield Sign(location, "pedal", RESUME if is_down else STOP, pedal, number=number)


def _read_metronome(metronome: Element) -> float | None:
    """Return quarters a minute. The beat may be dotted, or several tied notes."""
    rate = re.search(r"[0-9]{1,4}([.,][0-9]+)?", metronome.findtext("per-minute") or "")
    beat_quarters = added = 0.0
    for child in metronome.iter("beat-unit", "beat-unit-dot"):
        added = NOTE_QUARTERS.get(normalize_spaces(child.text), 0) if child.text else added / 2
        beat_quarters += added
    return float(rate[0].replace(",", ".")) * beat_quarters if rate else None


def _resolve_pedal_lines(signs: list[Sign]) -> list[Sign]:
    """Return the signs with each pedal change and each break in a pedal line as starts and stops.

    A line that is discontinued leaves the pedal down, so it ends a span only if nothing else does.
    """
    resolved: list[Sign | None] = []
    pressed: dict[tuple[int, str], str] = {}  # The pedal that is down, by part and number.
    provisional_stops: dict[tuple[int, str], int] = {}
    for sign in signs:
        if sign.kind != "pedal":
            resolved.append(sign)
            continue
        key = sign.location.part, sign.number
        if (stop_index := provisional_stops.pop(key, None)) is not None and sign.role != START:
            resolved[stop_index] = None
        if sign.role == DISCONTINUE:
            provisional_stops[key] = len(resolved)
        if sign.role in (STOP, CHANGE, DISCONTINUE):
            resolved.append(sign._replace(role=STOP))
        if sign.role in (START, CHANGE) or (sign.role == RESUME and key not in pressed):
            pressed[key] = sign.text or pressed.get(key, "sustain")
            resolved.append(sign._replace(role=START, text=pressed[key]))
        elif sign.role == STOP:
            pressed.pop(key, None)
    return [sign for sign in resolved if sign]


def build_directions(signs: list[Sign], measures: Measures, index_by_row: Ints) -> Directions:
    """Return the signs as directions, with the two ends of each span paired.

    `index_by_row` maps notes in file order to written notes.
    """
    starts = measures.onset_tick.tolist()
    end_tick = starts[-1] + int(measures.duration_ticks[-1])
    indexes = [*index_by_row.tolist(), NO_INDEX]

    def get_tick(location: ScoreLocation) -> int:
        return int(min(max(starts[location.measure_index] + location.position_ticks, 0), end_tick))

    rows = [
        (
            *(sign.kind, get_tick(sign.location), get_tick(end), sign.text, sign.value),
            *(sign.location.part, sign.location.staff, sign.location.voice),
            *(indexes[sign.location.note_row], indexes[end.note_row]),
        )
        for sign, end in _pair_span_ends(_resolve_pedal_lines(signs))
    ]
    names = ("kind", "onset_tick", "end_tick", "text", "value", "part", "staff", "voice")
    directions = Directions.from_rows((*names, "first_note", "last_note"), rows)
    return directions.take(np.argsort(directions.onset_tick, kind="stable"))


def _pair_span_ends(signs: list[Sign]) -> Iterator[tuple[Sign, ScoreLocation]]:
    """Pair starts and stops in file order, where a stop in another voice may come first.

    A slur without an end is dropped; a hairpin or pedal mark stays, as a point.
    """
    open_spans: defaultdict[tuple[str, int, str], list[Sign]] = defaultdict(list)
    unclosed = []
    for sign in signs:
        if sign.role == POINT:
            yield sign, sign.location
            continue
        others = open_spans[sign.kind, sign.location.part, sign.number]
        if not others:
            others.append(sign)
            continue
        if len(others) == 1 and _can_pair(others[0], sign):  # Nearly every span.
            other = others.pop()
            yield (other, sign.location) if sign.role == STOP else (sign, other.location)
            continue
        candidates = [other for other in reversed(others) if _can_pair(other, sign)]
        if candidates:
            same_voice = (
                other for other in candidates if other.location[3:5] == sign.location[3:5]
            )
            other = next(same_voice, candidates[0])
            others.remove(other)
            yield (other, sign.location) if sign.role == STOP else (sign, other.location)
            continue
        # A new start in the same voice shows that the one before it has lost its end.
        superseded = [
            o for o in others if o.role == sign.role and o.location[3:5] == sign.location[3:5]
        ]
        for other in superseded or others[:-MAX_OPEN_SPANS]:
            others.remove(other)
            unclosed.append(other)
        others.append(sign)
    for sign in unclosed + [sign for others in open_spans.values() for sign in others]:
        if sign.role == START and sign.kind != "slur":
            yield sign, sign.location


def _can_pair(earlier: Sign, later: Sign) -> bool:
    if earlier.role == later.role:
        return False
    if earlier.role == START:
        return earlier.location[:2] <= later.location[:2]
    same_measure = earlier.location.measure_index == later.location.measure_index
    return same_measure and later.location.position_ticks < earlier.location.position_ticks
