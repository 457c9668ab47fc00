"""Humdrum syntax: records of tokens in spines that split, join and end, and **kern notes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, groupby

from corpus.errors import FormatError
from corpus.formats.musicxml.attributes import add_dots
from corpus.formats.score_builder.directions import START, STOP
from corpus.formats.score_builder.notes import TIE_CONTINUE, TIE_START, TIE_STOP

MAX_SPINES = 512
MANIPULATORS = frozenset(("*^", "*v", "*x", "*+", "*-"))
RECIPROCAL = re.compile(r"([0-9]{1,6})(?:%([0-9]{1,6}))?")
PITCH = re.compile(r"([a-gA-G])\1*")
TREMOLO = re.compile(r"@+[0-9]*@*")
SLUR = re.compile(r"(&*)([(){}])")
# A turn's further letters give its intervals.
SIGNIFIER = re.compile(r"\^\^|''|[S$][Ss]*|.")
MARKS = {
    "'": "staccato",
    "`": "staccatissimo",
    "''": "staccatissimo",
    "s": "spiccato",
    "~": "tenuto",
    "^": "accent",
    "^^": "strong-accent",
    ";": "fermata",
    ":": "arpeggiate",
    ",": "breath-mark",
    "@": "tremolo",
    "S": "turn",
    "$": "inverted-turn",
    **dict.fromkeys("Tt", "trill-mark"),
    **dict.fromkeys("Mm", "inverted-mordent"),  # MusicXML's name for the upper mordent.
    **dict.fromkeys("Ww", "mordent"),
}
TIE_FLAGS = {"[": TIE_START, "]": TIE_STOP, "_": TIE_CONTINUE}


@dataclass(eq=False)
class Spine:
    """One column of a Humdrum file. `parents` are the spines that it continues."""

    data_type: str  # Such as "**kern".
    track: int  # Shared by the branches of a split spine.
    parents: tuple[Spine, ...] = ()


@dataclass(frozen=True)
class Record:
    """One line. A global comment has one token and no spines."""

    line: int
    tokens: list[str]
    spines: list[Spine]  # The same list object until a spine changes.


def read_records(text: str) -> Iterator[Record]:
    """Yield every line that is not empty, with the spine of each token."""
    spines: list[Spine] = []
    tracks = count(1)
    for line, content in enumerate(text.split("\n"), start=1):
        content = content.strip()
        if content.startswith("**") and not spines:
            tracks = count(1)
            spines = [Spine("", next(tracks)) for _ in content.split()]
        if content.startswith("!!"):
            yield Record(line, [content], [])
        if content.startswith("!!") or not content or not spines:
            continue
        if len(spines) > MAX_SPINES:
            raise FormatError(f"the file has more than the limit of {MAX_SPINES} spines.", line)
        tokens = _split_fields(content, len(spines))
        if len(tokens) != len(spines):
            if content.startswith("!"):
                continue
            raise FormatError(
                f"expected {len(spines)} fields but found {len(tokens)}. "
                "Give each spine one field, with a tab between them.",
                line,
            )
        if content.startswith("*"):
            for spine, token in zip(spines, tokens, strict=True):
                if token.startswith("**"):
                    spine.data_type = token
        yield Record(line, tokens, spines)
        if content.startswith("*") and not MANIPULATORS.isdisjoint(tokens):
            spines = _manipulate_spines(spines, tokens, tracks)


def _split_fields(content: str, spine_count: int) -> list[str]:
    """Split at tabs, or at spaces where an editor has put them in and the count shows how."""
    tokens = [token.strip() for token in content.split("\t") if token.strip()]
    if len(tokens) != spine_count:
        for separator in (r"\s*\t\s*| {2,}", r"\s+"):
            if len(fields := re.split(separator, content)) == spine_count:
                return fields
    return tokens


def _manipulate_spines(spines: list[Spine], tokens: list[str], tracks: count[int]) -> list[Spine]:
    """Return the spines that go on after a line of splits, joins, exchanges, starts and ends."""
    spines = spines.copy()
    exchanged = [index for index, token in enumerate(tokens) if token == "*x"]
    for first, second in zip(exchanged[::2], exchanged[1::2], strict=False):
        spines[first], spines[second] = spines[second], spines[first]
    result: list[Spine] = []
    for token, run in groupby(zip(tokens, spines, strict=True), key=lambda field: field[0]):
        group = [spine for _, spine in run]
        if token == "*v":
            result.append(Spine(group[0].data_type, group[0].track, tuple(group)))
        elif token != "*-":
            for spine in group:
                result.append(spine)
                if token == "*^":
                    result.append(Spine(spine.data_type, spine.track, (spine,)))
                elif token == "*+":
                    result.append(Spine("", next(tracks)))
    return result


@dataclass(frozen=True)
class Subtoken:
    """A note or a rest."""

    quarters: Fraction
    spelling: tuple[str, int, int] | None  # Step, alteration and octave.
    is_valid: bool
    has_accidental: bool
    is_hidden: bool
    marks: str
    tie_flags: int
    slurs: tuple[tuple[str, str], ...]  # Role and level.


def parse_token(token: str) -> list[Subtoken]:
    """Return a chord's notes. One without a duration has that of the note before it."""
    texts = token.split()
    is_grace = "q" in texts[0] or "Q" in texts[0]
    stated = [_parse_quarters(TREMOLO.sub("", text)) for text in texts]
    quarters = next(filter(None, stated), Fraction(1))
    subtokens = []
    for text, stated_quarters in zip(texts, stated, strict=True):
        quarters = stated_quarters or quarters
        is_rest = "r" in text or "R" in text
        letters = [signifier_match[0] for signifier_match in PITCH.finditer(text)]
        signifiers = (
            signifier_match.rstrip("Ss") or signifier_match[0]
            for signifier_match in SIGNIFIER.findall(text)
        )
        marks = ["slashed"] * (texts[0].count("q") == 1)
        marks += [MARKS[signifier] for signifier in signifiers if signifier in MARKS]
        subtokens.append(
            Subtoken(
                Fraction(0) if is_grace else quarters,
                None if is_rest or len(letters) != 1 else _parse_pitch(letters[0], text),
                is_rest or len(letters) == 1,
                any(signifier in text for signifier in "#-n"),
                "yy" in text,
                " ".join(dict.fromkeys(marks)),
                sum(flag for signifier, flag in TIE_FLAGS.items() if signifier in text),
                tuple(
                    (START if bracket in "({" else STOP, level + "{" * (bracket in "{}"))
                    for level, bracket in SLUR.findall(text)
                ),
            )
        )
    return subtokens


def _parse_quarters(text: str) -> Fraction | None:
    """Return a duration: 4 is a quarter, 3%2 two thirds of a whole note, 0 a breve, 00 a long."""
    if not (regex_match := RECIPROCAL.search(text)):
        return None
    if divisor := int(regex_match[1]):
        return add_dots(Fraction(4 * int(regex_match[2] or 1), divisor), text.count("."))
    return add_dots(Fraction(4 * 2 ** len(regex_match[1])), text.count("."))


def _parse_pitch(letters: str, text: str) -> tuple[str, int, int]:
    octave = 3 + len(letters) if letters.islower() else 4 - len(letters)
    return letters[0].upper(), text.count("#") - text.count("-"), octave
