"""Da capo, dal segno, coda and fine, from <sound> elements, signs and words."""

import re
from dataclasses import dataclass, field

from corpus.formats.common.xml_tree import Element
from corpus.music.repeats import RETURNS

SOUND_JUMPS = ("segno", "coda", "fine", "tocoda", "dacapo", "dalsegno")
JUMP_TARGETS = ("segno", "coda")
# Drawn signs and headings, whose meaning depends on what else the score holds.
SEGNO_SIGN, CODA_SIGN = "segno-sign", "coda-sign"
WORD_JUMPS = {
    "dalsegno": re.compile(r"\bdal\s+segno\b|\bd\.\s?s\b|^ds\b", re.IGNORECASE),
    "dacapo": re.compile(r"\bda\s+capo\b|\bd\.\s?c\b|^dc\b", re.IGNORECASE),
    "tocoda": re.compile(r"^\W*(to|al|alla)\s+coda\b", re.IGNORECASE),
    "fine": re.compile(r"^\W*fine\W*$", re.IGNORECASE),
    CODA_SIGN: re.compile(r"^\W*coda\W*$", re.IGNORECASE),
}


@dataclass
class JumpMarks:
    """The da capo, dal segno, coda and fine marks of one measure."""

    positions: dict[str, int] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # Which segno or coda is meant.

    def add_sign(self, target: str, position_ticks: int) -> None:
        """Record a drawn segno or coda sign."""
        self.positions.setdefault(f"{target}-sign", position_ticks)

    def read_sound(self, element: Element, position_ticks: int) -> None:
        """Record the jumps in the attributes of a <sound> element."""
        for name in SOUND_JUMPS:
            if (label := element.get(name, "no")) != "no":
                self.positions[name], self.labels[name] = position_ticks, label

    def read_words(self, text: str, position_ticks: int) -> None:
        """Record the jump that `text` names, if any."""
        for name, pattern in WORD_JUMPS.items():
            if pattern.search(text):
                self.positions.setdefault(name, position_ticks)
                return


def list_jump_words(marks: list[JumpMarks], durations: list[int]) -> list[list[str]]:
    """Return each measure's words for `Measures.jumps`."""
    words = [
        [name for name in SOUND_JUMPS if name in names]
        for names in _resolve_jump_signs(marks, durations)
    ]
    for target, jump in (("segno", "dalsegno"), ("coda", "tocoda")):
        labels = dict.fromkeys(mark.labels[target] for mark in marks if target in mark.labels)
        if len(labels) > 1:
            numbers = {label: number for number, label in enumerate(labels, start=1)}
            for names, mark in zip(words, marks, strict=True):
                named = [name for name in (target, jump) if mark.labels.get(name) in numbers]
                names += [f"{name}={numbers[mark.labels[name]]}" for name in named]
    return words


def _resolve_jump_signs(marks: list[JumpMarks], durations: list[int]) -> list[set[str]]:
    """Return each measure's jump words. A drawn sign or heading counts only if a jump needs it."""
    jumps = [set(mark.positions).intersection(SOUND_JUMPS) for mark in marks]
    stated = set().union(*jumps)

    def list_sign_measures(sign: str) -> list[int]:
        """Return the measure that each sign stands before: one at a measure's end, the next."""
        positions = [(i, m.positions[sign]) for i, m in enumerate(marks) if sign in m.positions]
        return [index + (0 < durations[index] <= position) for index, position in positions]

    returns = [index for index, names in enumerate(jumps) if names & RETURNS]
    if "dalsegno" in stated and "segno" not in stated:
        for index in list_sign_measures(SEGNO_SIGN)[:1]:
            jumps[min(index, len(marks) - 1)].add("segno")
    if returns:
        signs = list_sign_measures(CODA_SIGN)
        departures = [index for index in signs if 0 < index <= returns[0]]
        arrivals = [index for index in signs if returns[0] < index < len(marks)]
        if "tocoda" not in stated and departures and (arrivals or "coda" in stated):
            jumps[departures[0] - 1].add("tocoda")
            stated.add("tocoda")
        if "tocoda" in stated and "coda" not in stated and returns[0] + 1 < len(marks):
            jumps[arrivals[0] if arrivals else returns[0] + 1].add("coda")
    return jumps
