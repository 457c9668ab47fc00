"""Divisions, metre, key and transposition."""

from dataclasses import dataclass
from fractions import Fraction
from math import lcm

from corpus.errors import FormatError
from corpus.formats.common.xml_tree import (
    Element,
    normalize_spaces,
    parse_bounded_number,
    parse_small_integer,
)
from corpus.formats.score_builder.directions import NOTE_QUARTERS
from corpus.music.pitch import STEPS, compute_midi_pitch

MAX_METRE_NUMBER = 1024
MAX_DOTS = 8


@dataclass(frozen=True)
class Transposition:
    """What to add to a written pitch to get the sounding one."""

    steps: int = 0
    semitones: int = 0

    @classmethod
    def from_element(cls, element: Element) -> Transposition:
        """Return the transposition in a <transpose> element."""
        amounts = {
            child.tag: round(parse_bounded_number(child, -96, 96))
            for child in element.iterchildren("diatonic", "chromatic", "octave-change")
        }
        within = cls.from_amounts(amounts.get("diatonic"), amounts.get("chromatic", 0))
        octaves = amounts.get("octave-change", 0)
        return cls(within.steps + 7 * octaves, within.semitones + 12 * octaves)

    @classmethod
    def from_amounts(cls, steps: float | None, semitones: float) -> Transposition:
        """Return the transposition. `steps` is derived from `semitones` if it is None or
        contradicts it.
        """
        if steps is None or abs(7 * semitones - 12 * steps) > 14:
            steps = semitones * 7 / 12
        return cls(round(steps), round(semitones))

    def transpose_key(self, written_fifths: int) -> int:
        """Return the sounding signature."""
        fifths = written_fifths + self.fifths
        return (fifths + 6) % 12 - 6 if self.fifths and abs(fifths) > 7 else fifths

    @property
    def fifths(self) -> int:
        """The interval as steps on the line of fifths."""
        return 7 * self.semitones - 12 * self.steps


def read_pitch(element: Element, transposition: Transposition) -> tuple[int, str, int, int]:
    """Return the MIDI number, step, alteration and octave as sounded, to the nearest semitone."""
    step = (element.findtext("step") or "").strip().upper()
    octave_element, alter_element = element.find("octave"), element.find("alter")
    if len(step) != 1 or step not in STEPS or octave_element is None:
        raise FormatError("<pitch> needs a <step> from A to G and an <octave>.", element.sourceline)
    octave = round(parse_bounded_number(octave_element, -1, 9))
    alter = 0
    if alter_element is not None and alter_element.text:
        alter = round(
            parse_bounded_number(alter_element, -12, 12) * 0.999
        )  # Quarter tones round inwards.
    return transpose_pitch(step, alter, octave, transposition, element.sourceline)


def transpose_pitch(
    step: str, alter: int, octave: int, transposition: Transposition, line: int | None
) -> tuple[int, str, int, int]:
    """Return the sounding MIDI number, step, alteration and octave."""
    pitch = compute_midi_pitch(step, alter, octave) + transposition.semitones
    if not 0 <= pitch <= 127:
        raise FormatError(f"the pitch {step}{octave} is outside MIDI's range.", line)
    octave, degree = divmod(7 * octave + STEPS.index(step) + transposition.steps, 7)
    return pitch, STEPS[degree], pitch - compute_midi_pitch(STEPS[degree], 0, octave), octave


def read_note_value(note: Element) -> Fraction:
    """Return the quarters that a note's <type>, dots and tuplet give, or 0 without a <type>."""
    quarters = Fraction(NOTE_QUARTERS.get(normalize_spaces(note.findtext("type")), 0))
    actual, normal = (
        parse_small_integer(note.findtext(f"time-modification/{name}-notes")) or 1
        for name in ("actual", "normal")
    )
    return add_dots(quarters, len(note.findall("dot"))) * normal / actual


def add_dots(quarters: Fraction, dot_count: int) -> Fraction:
    """Return the length of a dotted note."""
    return quarters * (2 - Fraction(1, 2 ** min(dot_count, MAX_DOTS)))


def read_divisions(element: Element) -> Fraction:
    """Return the divisions per quarter in a <divisions> element."""
    return Fraction(parse_bounded_number(element, 0.001, 1e9)).limit_denominator(1000)


def read_metre(element: Element) -> tuple[int, int] | None:
    """Return beats and beat type; a sum such as 3/8 + 2/4 gives 7/8. Free time gives None."""
    terms = [
        (
            sum(map(parse_small_integer, (beats.text or "").split("+"))),
            parse_small_integer(beat_type.text),
        )
        for beats, beat_type in zip(
            element.iterchildren("beats"), element.iterchildren("beat-type"), strict=False
        )
    ]
    metre = sum_metres(terms)
    if metre and max(metre) > MAX_METRE_NUMBER:
        raise FormatError(
            f"the time signature has a number above {MAX_METRE_NUMBER}.", element.sourceline
        )
    return metre


def sum_metres(terms: list[tuple[int, int]]) -> tuple[int, int] | None:
    """Return the metre of a bar that holds all of `terms`, or None if one of them has a zero."""
    if not terms or not all(beats and beat_type for beats, beat_type in terms):
        return None
    unit = lcm(*(beat_type for _, beat_type in terms))
    return sum(beats * unit // beat_type for beats, beat_type in terms), unit


def read_key(element: Element, transposition: Transposition) -> tuple[int, str]:
    """Return the sounding signature, and the mode if it is major or minor."""
    fifths_element = element.find("fifths")
    written = 0 if fifths_element is None else round(parse_bounded_number(fifths_element, -24, 24))
    mode = (element.findtext("mode") or "").strip().lower()
    mode = {"aeolian": "minor", "ionian": "major"}.get(mode, mode)
    return transposition.transpose_key(written), mode if mode in ("major", "minor") else ""
