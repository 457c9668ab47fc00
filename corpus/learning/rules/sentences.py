"""Rules in plain English."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corpus.learning.rules import phrasebook
from corpus.learning.rules.phrasebook import LENGTHS, NOTE_NAMES, SEMITONES
from corpus.learning.rules.phrases import ConditionPhrase, QuantityPhrase, Unit, join_items
from corpus.learning.rules.rule import Condition, Interval, OneOf, Rule, format_value

ACTIONS = {
    "lengthen": "Lengthen a note",
    "shorten": "Shorten a note",
    "louder": "Play a note louder",
    "softer": "Play a note softer",
    "staccato": "Play a note staccato",
    "legato": "Play a note legato",
}
_MOTIONS = {"up": "rises", "down": "falls"}
_DOWNBEAT_STRENGTH = 4


def format_sentence(rule: Rule) -> str:
    """Return a rule as an instruction to a pianist."""
    action = ACTIONS.get(rule.target_class) or f"Expect “{rule.target_class}” of a note"
    return f"{action} if {format_situation(rule)}." if rule.conditions else f"{action}, always."


def format_situation(rule: Rule) -> str:
    """Return a rule's conditions as clauses about a note."""
    # "It" comes first: after a clause on a neighbour, it would seem to mean that neighbour.
    clauses = sorted(
        dict.fromkeys(_describe_conditions(rule.conditions)),
        key=lambda clause: (not clause.startswith(("it ", "its ")), "next" in clause),
    )
    return join_items(clauses, "and")


def _describe_conditions(conditions: Iterable[Condition]) -> Iterator[str]:
    pending = sorted(conditions, key=lambda condition: not condition.attribute.startswith("dir_"))
    while pending:
        condition = pending.pop(0)
        phrase = PHRASES.get(condition.attribute)
        clause = (phrase and phrase.describe(condition)) or _describe_unknown(condition)
        # A direction and its interval read as one: "the melody rises to it by 3 semitones".
        if isinstance(phrase, _DirectionPhrase) and clause.split()[2] in _MOTIONS.values():
            size = condition.attribute.replace("dir_", "int_")
            for other in [c for c in pending if c.attribute == size and isinstance(c, Interval)]:
                clause += f" by {SEMITONES.format_amount(SEMITONES.normalize(other))}"
                pending.remove(other)
        yield clause


def _describe_unknown(condition: Condition) -> str:
    """Describe a condition on a user's attribute, whose name may be any part of speech."""
    if isinstance(condition, Interval):
        amount = Unit().format_amount(condition)
    else:
        amount = "not " * condition.negated + join_items(map(format_value, condition.values), "or")
    return f"its value of “{condition.attribute}” is {amount}"


@dataclass(frozen=True)
class _DirectionPhrase:
    neighbour: str
    preposition: str

    def describe(self, condition: Condition) -> str | None:
        if not isinstance(condition, OneOf) or not set(condition.values) <= {*_MOTIONS, "same"}:
            return None
        match [v for v in (*_MOTIONS, "same") if (v in condition.values) != condition.negated]:
            case ["same"]:
                return f"{self.neighbour} has the same pitch"
            case ["up", "down"]:
                return f"{self.neighbour} has another pitch"
            case [direction]:
                return f"the melody {_MOTIONS[direction]} {self.preposition} it"
            case [direction, "same"]:
                verb = "fall" if direction == "up" else "rise"
                return f"the melody does not {verb} {self.preposition} it"
        return None


@dataclass(frozen=True)
class _MetricalStrengthPhrase:
    note: str

    def describe(self, condition: Condition) -> str | None:
        unit, note = Unit(is_integer=True), self.note
        condition = unit.normalize(condition)
        if isinstance(condition, Interval):
            if condition.low == _DOWNBEAT_STRENGTH:
                return f"{note} is on a downbeat"
            if condition.high == _DOWNBEAT_STRENGTH - 1 and condition.low <= 0:
                return f"{note} is off the downbeat"
            if condition.high <= 1 or condition.low >= _DOWNBEAT_STRENGTH - 1:
                weight = "weak" if condition.high <= 1 else "strong"
                amount = unit.format_amount(condition) if condition.high else "0"
                return f"{note} is in a metrically {weight} position (strength {amount})"
        return QuantityPhrase(f"{note} has a metrical strength of {{}}", unit).describe(condition)


class _DurationContextPhrase:
    def describe(self, condition: Condition) -> str | None:
        if not isinstance(condition, OneOf):
            return None
        pairs = {str(value).partition("-")[::2] for value in condition.values}
        if not all(side in LENGTHS for pair in pairs for side in pair):
            return None
        before, after = (
            [word for key, word in LENGTHS.items() if key in side]
            for side in zip(*pairs, strict=True)
        )
        if condition.negated or len(pairs) < len(before) * len(after):
            options = (
                f"both {LENGTHS[a]}" if a == b else f"first {LENGTHS[a]} and then {LENGTHS[b]}"
                for a, b in sorted(pairs)
            )
            return f"its neighbours are {'not ' * condition.negated}{', or '.join(options)}"
        if before == after and len(before) == 1:
            return f"both of its neighbours are {before[0]}"
        halves = [
            f"the {neighbour} note is {join_items(words, 'or')}"
            for neighbour, words in (("previous", before), ("next", after))
            if len(words) < len(LENGTHS)
        ]
        return " while ".join(halves)


PHRASES: dict[str, ConditionPhrase] = {
    **phrasebook.PHRASES,
    **{
        f"metr_strength{suffix}": _MetricalStrengthPhrase(note)
        for suffix, note in NOTE_NAMES.items()
    },
    "abstract_duration_context": _DurationContextPhrase(),
    "dir_prev": _DirectionPhrase(NOTE_NAMES["_prev"], "to"),
    "dir_next": _DirectionPhrase(NOTE_NAMES["_next"], "after"),
}
