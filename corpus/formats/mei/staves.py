"""Each MEI staff's key, transposition and defaults, and the pitches that follow from them."""

import re
from dataclasses import dataclass, field

from corpus.formats.common.xml_tree import Element, parse_optional_number, parse_small_integer
from corpus.formats.musicxml.attributes import MAX_METRE_NUMBER, Transposition, sum_metres
from corpus.music.pitch import STEP_SEMITONES, STEPS_BY_FIFTHS

# Quarter tones round towards the natural note.
ALTERS = {"n": 0, "s": 1, "f": -1, "ss": 2, "x": 2, "ff": -2, "ns": 1, "nf": -1}
ALTERS |= {"xs": 3, "sx": 3, "ts": 3, "tf": -3, "su": 1, "3qs": 1, "fd": -1, "3qf": -1}
ALTERS |= dict.fromkeys(("sd", "fu", "nu", "nd", "1qs", "1qf"), 0)
SIGNATURE = re.compile(r"([0-9]{1,2})([sf]?)")
METRE_SYMBOLS = {"common": (4, 4), "cut": (2, 2)}


@dataclass
class MeiStaff:
    """The key, transposition, defaults and accidentals in force on one staff."""

    fifths: int = 0
    mode: str = ""
    key_alters: dict[str, int] | None = None  # By step, for a signature of single accidentals.
    transposition: Transposition = field(default_factory=Transposition)
    defaults: dict[str, str] = field(default_factory=dict)  # The definitions' attributes.
    accidentals: dict[tuple[str, int], int] = field(default_factory=dict)  # Of this measure.

    def define(self, definition: Element) -> None:
        """Apply a <scoreDef>, <staffDef> or <keySig>."""
        self.defaults = self.defaults | dict(definition.attrib)
        signature = definition if definition.tag == "keySig" else definition.find("keySig")
        stated = definition.get("keysig") or definition.get("key.sig")
        mode = definition.get("key.mode")
        if signature is not None:
            stated, mode = signature.get("sig") or stated, signature.get("mode") or mode
        if regex_match := SIGNATURE.fullmatch(stated or ""):
            self.fifths, self.key_alters = (
                int(regex_match[1]) * (-1 if regex_match[2] == "f" else 1),
                None,
            )
            self.mode = mode if mode in ("major", "minor") else ""
        if signature is not None and (signs := signature.findall("keyAccid")):
            self.key_alters = {
                sign.get("pname", "").upper(): ALTERS.get(sign.get("accid", ""), 0)
                for sign in signs
            }
            self.fifths = self.fifths if regex_match else sum(self.key_alters.values())
        semitones = parse_optional_number(definition.get("trans.semi"))
        if semitones is not None:
            steps = parse_optional_number(definition.get("trans.diat"))
            self.transposition = Transposition.from_amounts(steps, semitones)

    def spell_note(self, note: Element, octave: int) -> tuple[str, int, int] | None:
        """Return step, alteration and octave before transposition, or None without a pitch.

        Call this in order of time: an accidental holds for the rest of its measure.
        """
        step = note.get("pname", "").upper()
        written, sounding = read_accidental(note, "accid"), read_accidental(note, "accid.ges")
        if written is not None:
            self.accidentals[step, octave] = written
        if sounding is None:
            sounding = self.accidentals.get((step, octave), self._get_key_alter(step))
        step = note.get("pname.ges", step).upper()
        if step in STEP_SEMITONES:
            return step, sounding, parse_small_integer(note.get("oct.ges"), octave)
        if (pitch := parse_small_integer(note.get("pnum"), -1)) < 0:
            return None
        octave, semitone = divmod(pitch - self.transposition.semitones, 12)
        alter = 0 if semitone in STEP_SEMITONES.values() else -1 if self.fifths < 0 else 1
        step = next(
            name
            for name, step_semitone in STEP_SEMITONES.items()
            if step_semitone == semitone - alter
        )
        return step, alter, octave - 1

    def _get_key_alter(self, step: str) -> int:
        if self.key_alters is not None:
            return self.key_alters.get(step, 0)
        return (self.fifths - STEPS_BY_FIFTHS.find(step) + 6) // 7


def read_accidental(note: Element, attribute: str) -> int | None:
    """Return the alteration that the note or its <accid> states in `attribute`."""
    values = (sign.get(attribute, "") for sign in note.iter("note", "accid"))
    return next((ALTERS[value] for value in values if value in ALTERS), None)


def read_metre(definition: Element) -> tuple[int, int] | None:
    """Return the first metre in a definition or a measure. A mixed group gives its sum."""
    for element in definition.iter("scoreDef", "staffDef", "meterSig", "meterSigGrp"):
        is_sum = element.tag == "meterSigGrp" and element.get("func") == "mixed"
        terms = map(_read_metre_attributes, element.iter("meterSig") if is_sum else [element])
        metre = sum_metres([term for term in terms if term])
        if metre and max(metre) <= MAX_METRE_NUMBER:
            return metre
    return None


def _read_metre_attributes(element: Element) -> tuple[int, int] | None:
    prefix = "" if element.tag == "meterSig" else "meter."
    beats = sum(map(parse_small_integer, element.get(f"{prefix}count", "").split("+")))
    unit = parse_small_integer(element.get(f"{prefix}unit"))
    return (beats, unit) if beats and unit else METRE_SYMBOLS.get(element.get(f"{prefix}sym", ""))
