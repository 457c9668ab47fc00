"""Key names, and the notes of Roman numerals in DCML's notation."""

import re
from dataclasses import dataclass

from corpus.music.pitch import STEP_SEMITONES

KEY_COUNT = 24  # A key is numbered twice its tonic's pitch class, plus 1 if it is minor.

_KEY = re.compile(r"([A-Ga-g])([#b]*)")
_DEGREE = r"[#b]*(?:VII|VI|IV|V|III|II|I|vii|vi|iv|v|iii|ii|i)"
_CHORD = re.compile(
    rf"(?P<numeral>{_DEGREE}|Ger|It|Fr)(?P<form>[o%+]?M?)(?P<figures>65|64|43|42|7|6|2)?"
    rf"(?:\((?P<changes>[^)]*)\))?(?P<applied>(?:/{_DEGREE})*)"
)
_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII")
_SCALES = {False: (0, 2, 4, 5, 7, 9, 11), True: (0, 2, 3, 5, 7, 8, 10)}
_INVERSIONS = {"": 0, "6": 1, "64": 2, "7": 0, "65": 1, "43": 2, "42": 3, "2": 3}
_AUGMENTED_SIXTHS = {"It": (6, 8, 0), "Ger": (6, 8, 0, 3), "Fr": (2, 6, 8, 0)}


@dataclass(frozen=True)
class NumeralChord:
    """Pitch classes are counted from the local tonic."""

    tones: tuple[int, ...]  # From the root upwards, before any suspension.
    bass: int
    changes: str
    applied_to: int  # The tonic that it points to; 0 unless it is an applied chord.


def parse_key(name: str) -> int | None:
    """Return the number of a key name such as Eb or f#, or None if it is no key name."""
    regex_match = _KEY.fullmatch(name.strip())
    if regex_match is None:
        return None
    tonic = STEP_SEMITONES[regex_match[1].upper()] + _parse_alteration(regex_match[2])
    return tonic % 12 * 2 + regex_match[1].islower()


def format_key(key: int, near_fifths: float) -> str:
    """Return the name of `key` in the spelling whose signature is nearest to `near_fifths`."""
    tonic, is_minor = divmod(key, 2)
    signature = (7 * tonic - 3 * is_minor) % 12
    signature = min(
        (fifths for fifths in (signature - 12, signature) if abs(fifths) <= 7),
        key=lambda fifths: abs(fifths - near_fifths),
    )
    sharps, letter = divmod(signature + 3 * is_minor + 1, 7)
    return ("fcgdaeb" if is_minor else "FCGDAEB")[letter] + "#" * sharps + "b" * -sharps


def strip_changes(label: str) -> str:
    """Return `label` without suspensions and added notes. The cadential six-four is retained."""
    return re.sub(r"\((?!64\))[^)]*\)", "", label)


def parse_chord(label: str, is_minor: bool) -> NumeralChord | None:
    """Return the chord that the numeral `label` denotes, or None if it is no numeral."""
    regex_match = _CHORD.fullmatch(label)
    if regex_match is None:
        return None
    tonic = 0
    for degree in reversed(regex_match["applied"].split("/")[1:]):
        tonic, is_minor = tonic + _parse_degree(degree, is_minor), degree[-1].islower()
    numeral, form, figures = (
        regex_match["numeral"],
        regex_match["form"],
        regex_match["figures"] or "",
    )
    if numeral in _AUGMENTED_SIXTHS:
        tones, bass = list(_AUGMENTED_SIXTHS[numeral]), 8
    else:
        fifth = 6 if form in ("o", "%") else 8 if "+" in form else 7
        intervals = [0, 3 if numeral[-1].islower() else 4, fifth]
        if figures not in ("", "6", "64"):
            intervals.append(9 if form == "o" else 11 if "M" in form else 10)
        tones = [_parse_degree(numeral, is_minor) + interval for interval in intervals]
        bass = tones[_INVERSIONS[figures]]
    classes = tuple((tonic + tone) % 12 for tone in tones)
    return NumeralChord(classes, (tonic + bass) % 12, regex_match["changes"] or "", tonic % 12)


def _parse_degree(degree: str, is_minor: bool) -> int:
    numeral = degree.lstrip("#b")
    return _SCALES[is_minor][_NUMERALS.index(numeral.upper())] + _parse_alteration(degree)


def _parse_alteration(text: str) -> int:
    return text.count("#") - text.count("b")
