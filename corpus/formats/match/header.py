"""The header lines of a match file: information, metre and key."""

import re
from dataclasses import dataclass

from corpus.formats.common.source import decode_text
from corpus.music.pitch import format_fifths, parse_fifths

INFO = re.compile(r"^[ \t]*info\(\s*(\w+)\s*,(.*)\)\.?[ \t]*$", re.MULTILINE)
NUMBER = r"-?[0-9]{1,12}(?:\.[0-9]*)?(?:[eE][-+]?[0-9]{1,2})?"
SCORE_PROPERTY = re.compile(
    rf"scoreprop\((\w+),(.*),(-?[0-9]{{1,9}}):({NUMBER}),[^,]*,(?:[^,]*,)?({NUMBER})\)\.?"
)
META = re.compile(rf"meta\((\w+),(.*),(-?[0-9]{{1,9}})(),({NUMBER})\)\.?")
METRE_PATTERN = re.compile(r"([1-9][0-9]{0,2})/([1-9][0-9]{0,2})")
KEY_PATTERN = re.compile(r"\W*([A-Ga-g])[, ]?([#b]?)n?[, ]*((?i:maj|min)|m?)")
# Old files spell these keys in another way.
INFO_KEYS = {"midiFilename": "midiFileName", "scoreFilename": "scoreFileName"}
SYNTHETIC_SUBTITLE = "synthetic performance"


@dataclass(frozen=True)
class ScoreProperty:
    """A change of key, metre or tempo, from a `scoreprop` or `meta` line."""

    kind: str
    value: str
    bar: int
    onset_beats: float
    is_displaced: bool  # Its time was worked out from a negative beat, so `bar` is more reliable.


def read_match_info(head: bytes) -> dict[str, str]:
    """Return the `info` values in a file's first bytes, which may end anywhere."""
    # Don't cut a character in two. Only UTF-16 and UTF-32 have zero bytes.
    end = len(head) // 4 * 4 if b"\0" in head else max(head.rfind(b"\n"), head.rfind(b"\r"))
    return parse_info(decode_text(head[:end])) if end > 0 else {}


def parse_info(text: str) -> dict[str, str]:
    """Return the values of the `info` lines in `text`, by key. The first of a key counts."""
    info: dict[str, str] = {}
    for key, raw_value in INFO.findall(text):
        value = raw_value.strip()
        if len(value) > 1 and value[0] == value[-1] == "'":
            value = value[1:-1]
        if value not in ("", "-", "[]"):
            info.setdefault(INFO_KEYS.get(key, key), value)
    if info.get("subtitle", "").endswith(SYNTHETIC_SUBTITLE):
        info["synthetic"] = "true"
        if subtitle := info.pop("subtitle").removesuffix(SYNTHETIC_SUBTITLE).strip():
            info["subtitle"] = subtitle
    return info


def parse_score_property(line: str) -> ScoreProperty | None:
    """Return the property in a `scoreprop` or `meta` line, or None for any other line."""
    regex_match = SCORE_PROPERTY.fullmatch(line) or META.fullmatch(line)
    if not regex_match:
        return None
    kind, value, bar, beat, onset = regex_match.groups()
    # Real files give a key change the piece's first onset, and count back to it from the bar.
    shift = 1 - float(beat) if beat.startswith("-") else 0
    return ScoreProperty(kind, value, int(bar), float(onset) + shift, shift != 0)


def parse_metre(text: str) -> tuple[int, int] | None:
    """Return beats and beat type from a text such as `3/4`, or None."""
    regex_match = METRE_PATTERN.search(text)
    return (int(regex_match[1]), int(regex_match[2])) if regex_match else None


def parse_key(text: str) -> tuple[int, str] | None:
    """Return fifths and mode from `A`, `Fm`, `[A min]`, `[c,#,minor]` or `Ab Maj/F min`.

    A bare `A` is what writers put for a signature of unknown mode.
    """
    regex_match = KEY_PATTERN.match(text)
    if not regex_match:
        return None
    step, accidental, mode = regex_match.groups()
    is_minor = mode.lower() in ("m", "min")
    fifths = parse_fifths(step + accidental) - 3 * is_minor
    if "/" in text or not mode:
        return fifths, ""
    return fifths, "minor" if is_minor else "major"


def format_key(fifths: int, mode: str) -> str:
    """Return the name of a key signature in a match file, such as `Bb` or `F#m`."""
    fifths = fifths if abs(fifths) <= 7 else (fifths + 6) % 12 - 6
    return f"{format_fifths(fifths + 3)}m" if mode == "minor" else format_fifths(fifths)
