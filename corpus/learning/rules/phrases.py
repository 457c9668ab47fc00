"""The grammar of one condition, for each type of attribute. `phrasebook` supplies the words."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Protocol

from corpus.learning.rules.rule import Condition, Interval, OneOf, Value, build_interval

_QUALIFIERS = {"=": "", "<": "less than ", "<=": "at most ", ">": "more than ", ">=": "at least "}
# Learned thresholds are rounded to four decimals, so 1/3 may arrive as 0.3334.
_TOLERANCE = 2e-4
_NOTE_VALUES = {
    1 / 16: "a sixty-fourth note",
    1 / 12: "a triplet thirty-second note",
    1 / 8: "a thirty-second note",
    1 / 6: "a triplet sixteenth note",
    3 / 16: "a dotted thirty-second note",
    1 / 4: "a sixteenth note",
    1 / 3: "a triplet eighth note",
    3 / 8: "a dotted sixteenth note",
    1 / 2: "an eighth note",
    2 / 3: "a triplet quarter note",
    3 / 4: "a dotted eighth note",
    1: "a quarter note",
    1.5: "a dotted quarter note",
    2: "a half note",
    3: "a dotted half note",
    4: "a whole note",
}
_MULTIPLES = {
    1 / 8: "an eighth",
    1 / 6: "a sixth",
    1 / 5: "a fifth",
    1 / 4: "a quarter",
    1 / 3: "a third",
    1 / 2: "half",
    2 / 3: "two thirds",
    3 / 4: "three quarters",
    2: "twice",
}


class ConditionPhrase(Protocol):
    def describe(self, condition: Condition) -> str | None:
        """Return a clause, or None if the phrase has no words for `condition`."""


def join_items(items: Iterable[str], conjunction: str) -> str:
    """Return a list in English, such as "a, b or c"."""
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def format_number(number: float) -> str:
    """Return `number` with up to ten significant digits."""
    return f"{number + 0.0:.10g}"


def format_count(noun: str, number: float) -> str:
    """Return `number` with `noun`, a singular that takes -s."""
    return f"{format_number(number)} {noun}{'' if number == 1 else 's'}"


def format_fraction(number: float) -> str:
    """Return `number` as a fraction such as "1/3" if it is close to one, or else as a decimal."""
    fraction = Fraction(number).limit_denominator(96)
    is_simple = 0 < number < 1 and abs(fraction - number) < _TOLERANCE
    return str(fraction) if is_simple else format_number(number)


def format_note_value(quarters: float) -> str:
    """Return the name of a duration, such as "an eighth note"."""
    return _find_name(_NOTE_VALUES, quarters) or format_count("quarter note", round(quarters, 3))


def _find_name(names: Mapping[float, str], number: float) -> str | None:
    return next((name for key, name in names.items() if abs(key - number) < _TOLERANCE), None)


@dataclass(frozen=True)
class Unit:
    format: Callable[[float], str] = format_number
    is_integer: bool = False
    maximum: float = math.inf

    @classmethod
    def from_noun(cls, noun: str) -> Unit:
        """Return an integer unit that counts `noun`."""
        return cls(partial(format_count, noun), is_integer=True)

    def normalize(self, condition: Condition) -> Condition:
        """Return `condition` with inclusive integer bounds, if the unit has only integers."""
        if not (self.is_integer and isinstance(condition, Interval)):
            return condition
        low, high = condition.low, condition.high
        if math.isfinite(low):
            low = math.floor(low) + 1 if condition.excludes_low else math.ceil(low)
        if math.isfinite(high):
            high = math.ceil(high) - 1 if condition.excludes_high else math.floor(high)
        return Interval(condition.attribute, low, high) if low <= high else condition

    def format_amount(self, condition: Condition) -> str:
        """Return the values that `condition` lists or bounds, such as "at least 3 notes"."""
        if isinstance(condition, OneOf):
            return join_items((self.format(float(value)) for value in condition.values), "or")
        if condition.comparisons == [(">=", self.maximum)]:
            return self.format(self.maximum)
        if [operator for operator, _ in condition.comparisons] == [">=", "<="]:
            low, high = self.format(condition.low), self.format(condition.high)
            # Two numerals share their unit: "between 3 and 7 semitones".
            is_shared = low[0].isdigit() and high[0].isdigit()
            return f"between {low.partition(' ')[0] if is_shared else low} and {high}"
        return " but ".join(_QUALIFIERS[op] + self.format(n) for op, n in condition.comparisons)


@dataclass(frozen=True)
class FlagPhrase:
    if_true: str
    if_false: str

    def describe(self, condition: Condition) -> str | None:
        if not isinstance(condition, OneOf) or len(condition.values) > 1:
            return None
        return self.if_true if condition.values[0] != condition.negated else self.if_false


@dataclass(frozen=True)
class ChoicePhrase:
    """A nominal attribute. Without `names`, values stand for themselves.

    `if_any` states that the value is not "none", which avoids a double negative.
    """

    template: str
    negative_template: str
    names: Mapping[Value, str] | None = None
    if_any: str = ""

    def describe(self, condition: Condition) -> str | None:
        if isinstance(condition, Interval):
            keys = [key for key in self.names or () if not isinstance(key, str)]
            accepted = tuple(key for key in keys if condition.contains(key))
            return self.describe(OneOf(condition.attribute, accepted)) if accepted else None
        names = self.names or {value: str(value) for value in condition.values}
        if not set(condition.values) <= names.keys():
            return None
        template, values = self.template, list(condition.values)
        if condition.negated and values == ["none"] and self.if_any:
            return self.if_any
        if condition.negated and "none" in values:
            values = [value for value in names if value not in values]
        elif condition.negated:
            template = self.negative_template
        return template.format(join_items(map(names.__getitem__, values), "or")) if values else None


@dataclass(frozen=True)
class QuantityPhrase:
    """A number. `extremes` are the clauses for its `minimum` and for anything above that.

    `upper_template` states an upper bound alone, which also admits the absence of the thing.
    """

    template: str
    unit: Unit
    extremes: tuple[str, str] | None = None
    minimum: float = 0
    upper_template: str = ""

    def describe(self, condition: Condition) -> str | None:
        condition, template = self.unit.normalize(condition), self.template
        if self.extremes:
            at_minimum = [
                build_interval(condition.attribute, op, self.minimum) for op in ("=", "<=", ">")
            ]
            if condition in (*at_minimum[:2], OneOf(condition.attribute, (self.minimum,))):
                return self.extremes[0]
            other = OneOf(condition.attribute, (self.minimum,), negated=True)
            if condition in (self.unit.normalize(at_minimum[2]), other):
                return self.extremes[1]
        if isinstance(condition, Interval) and condition.low == -math.inf:
            template = self.upper_template or template
        return _negate_if_needed(template.format(self.unit.format_amount(condition)), condition)


@dataclass(frozen=True)
class OrdinalPhrase:
    """Named integer levels, with the comparatives for lower and higher ones."""

    template: str
    names: Mapping[int, str]
    lower: str
    higher: str

    def describe(self, condition: Condition) -> str | None:
        if isinstance(condition, OneOf):
            accepted = [key for key in self.names if (key in condition.values) != condition.negated]
        else:
            accepted = [key for key in self.names if condition.contains(key)]
        if not accepted:
            return None
        names = [self.names[key] for key in accepted]
        if isinstance(condition, OneOf) and condition.negated:
            excluded = [self.names[key] for key in self.names if key not in accepted]
            amount = f"not {join_items(excluded, 'or')}" if excluded else "known"
        elif isinstance(condition, OneOf) or len(names) == 1:
            amount = join_items(names, "or")
        elif condition.low == -math.inf:
            amount = f"{names[-1]} or {self.lower}"
        elif condition.high == math.inf:
            amount = f"{names[0]} or {self.higher}"
        else:
            amount = f"between {names[0]} and {names[-1]}"
        return self.template.format(amount)


@dataclass(frozen=True)
class DifferencePhrase:
    """A signed integer. `comparatives` are the words for below 0, for 0 and for above 0."""

    template: str
    unit: Unit
    comparatives: tuple[str, str, str]

    def describe(self, condition: Condition) -> str | None:
        condition = self.unit.normalize(condition)
        if isinstance(condition, Interval) and 0 < condition.low * condition.high < math.inf:
            low, high = sorted((abs(condition.low), abs(condition.high)))
            amount = self.unit.format_amount(Interval(condition.attribute, low, high))
            return self.template.format(f"{amount} {self.comparatives[2 * (condition.low > 0)]}")
        return _describe_comparisons(self.template, self._format_comparison, condition)

    def _format_comparison(self, operator: str, bound: float) -> str:
        below, equal, above = self.comparatives
        side, size = above if bound > 0 else below, self.unit.format(abs(bound))
        if operator == "=":
            return f"{size} {side}" if bound else equal
        if not bound:
            return f"no {below if '>' in operator else above}"
        if (">" in operator) != (bound > 0):
            return f"no more than {size} {side}"
        return side if abs(bound) == 1 else f"at least {size} {side}"


@dataclass(frozen=True)
class RatioPhrase:
    """One length over another. `template` holds both, as in "the next note is {} this one"."""

    template: str

    def describe(self, condition: Condition) -> str | None:
        return _describe_comparisons(self.template, self._format_comparison, condition)

    @staticmethod
    def _format_comparison(operator: str, factor: float) -> str:
        if factor == 1:
            plain = {"<": "shorter than", "<=": "no longer than", ">": "longer than"}
            return plain.get(operator) or f"{_QUALIFIERS[operator]}as long as"
        multiple = _find_name(_MULTIPLES, factor) or f"{format_number(round(factor, 3))} times"
        return f"{_QUALIFIERS[operator]}{multiple} as long as"


def _describe_comparisons(
    template: str, compare: Callable[[str, float], str], condition: Condition
) -> str:
    if isinstance(condition, Interval):
        return template.format(" but ".join(compare(*bound) for bound in condition.comparisons))
    options = join_items((compare("=", float(value)) for value in condition.values), "or")
    return template.format(f"not {options}" if condition.negated else options)


def _negate_if_needed(clause: str, condition: Condition) -> str:
    is_negated = isinstance(condition, OneOf) and condition.negated
    return f"it is not true that {clause}" if is_negated else clause
