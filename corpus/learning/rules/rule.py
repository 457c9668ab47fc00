"""Rules, and the conditions that they are made of. A NULL attribute satisfies no condition."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Value = str | bool | float

_BARE_WORD = re.compile(r"[^\W\d][\w#+./-]*")
_KEYWORDS = frozenset({"and", "or", "not", "in", "is", "if", "then", "between", "true", "false"})


def format_value(value: Value) -> str:
    """Return a value, or an attribute's name, as the parser reads it back."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        is_bare = _BARE_WORD.fullmatch(value) and value.lower() not in _KEYWORDS
        return value if is_bare else _quote(value, "'")
    return repr(float(value)).removesuffix(".0")


def quote_sql_identifier(name: str) -> str:
    """Return a column's name, quoted for SQL."""
    return _quote(name, '"')


def _quote(text: str, quote: str) -> str:
    return quote + text.replace(quote, 2 * quote) + quote


def _format_sql_literal(value: Value) -> str:
    if isinstance(value, str):
        return _quote(value, "'")
    text = format_value(value)
    # Without an exponent SQL reads a DECIMAL, and a long one may round to another double.
    return f"{text}e0" if len(text) > 15 and "e" not in text else text


@dataclass(frozen=True, slots=True)
class Interval:
    """A number lies between two bounds, of which one may be infinite."""

    attribute: str
    low: float = -math.inf
    high: float = math.inf
    excludes_low: bool = False
    excludes_high: bool = False

    def test_values(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return whether each of `values` lies in the interval."""
        above = values > self.low if self.excludes_low else values >= self.low
        below = values < self.high if self.excludes_high else values <= self.high
        return above & below

    def contains(self, number: float) -> bool:
        """Return whether `number` lies in the interval."""
        return bool(self.test_values(np.asarray(number)))

    @property
    def comparisons(self) -> list[tuple[str, float]]:
        """The operator and number of each finite bound."""
        if self.low == self.high and not (self.excludes_low or self.excludes_high):
            return [("=", self.low)]
        bounds = [
            (">" if self.excludes_low else ">=", self.low),
            ("<" if self.excludes_high else "<=", self.high),
        ]
        return [(operator, bound) for operator, bound in bounds if math.isfinite(bound)]

    @property
    def constant_count(self) -> int:
        """How many constants it takes to state the condition."""
        return len(self.comparisons)

    def __str__(self) -> str:
        name = format_value(self.attribute)
        return " & ".join(f"{name} {op} {format_value(bound)}" for op, bound in self.comparisons)

    def to_sql(self) -> str:
        """Return the condition as an SQL predicate."""
        name = quote_sql_identifier(self.attribute)
        return " AND ".join(
            f"{name} {op} {_format_sql_literal(bound)}" for op, bound in self.comparisons
        )

    def to_json(self) -> dict[str, Any]:
        return {"attribute": self.attribute, **dict(self.comparisons)}


@dataclass(frozen=True, slots=True)
class OneOf:
    """The value is in the sorted tuple `values` or, if `negated`, is not NULL and not in it."""

    attribute: str
    values: tuple[Value, ...]
    negated: bool = False

    def test_values(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return whether each of `values` satisfies the condition."""
        listed = set(self.values)
        return np.array([(value in listed) != self.negated for value in values.tolist()], bool)

    @property
    def constant_count(self) -> int:
        """How many constants it takes to state the condition."""
        return len(self.values)

    def __str__(self) -> str:
        name, values = format_value(self.attribute), ", ".join(map(format_value, self.values))
        if len(self.values) == 1:
            return f"{name} {'!=' if self.negated else '='} {values}"
        return f"{name} {'not in' if self.negated else 'in'} {{{values}}}"

    def to_sql(self) -> str:
        """Return the condition as an SQL predicate."""
        name, values = (
            quote_sql_identifier(self.attribute),
            ", ".join(map(_format_sql_literal, self.values)),
        )
        if len(self.values) == 1:
            return f"{name} {'<>' if self.negated else '='} {values}"
        return f"{name} {'NOT IN' if self.negated else 'IN'} ({values})"

    def to_json(self) -> dict[str, Any]:
        return {"attribute": self.attribute, "not in" if self.negated else "in": list(self.values)}


Condition = Interval | OneOf


def build_interval(attribute: str, operator: str, number: float) -> Interval:
    """Return the interval for one of `<`, `<=`, `=`, `>=` and `>`."""
    return Interval(
        attribute,
        low=-math.inf if "<" in operator else number,
        high=math.inf if ">" in operator else number,
        excludes_low=operator == ">",
        excludes_high=operator == "<",
    )


def intersect_intervals(first: Interval, second: Interval) -> Interval:
    """Return the interval of numbers that lie in both."""
    lower = max(first, second, key=_get_lower_key)
    upper = min(first, second, key=_get_upper_key)
    return Interval(first.attribute, lower.low, upper.high, lower.excludes_low, upper.excludes_high)


def generalise_conditions(first: Condition, second: Condition) -> Condition | None:
    """Return the narrowest condition implied by each of two on one attribute, if there is one."""
    if first == second:
        return first
    if isinstance(first, Interval) and isinstance(second, Interval):
        lower = min(first, second, key=_get_lower_key)
        upper = max(first, second, key=_get_upper_key)
        hull = Interval(
            first.attribute, lower.low, upper.high, lower.excludes_low, upper.excludes_high
        )
        return hull if hull.comparisons else None
    if isinstance(first, OneOf) and isinstance(second, OneOf):
        if not (first.negated or second.negated):
            return OneOf(first.attribute, tuple(sorted({*first.values, *second.values})))
        excluded = [
            value
            for value in sorted({*first.values, *second.values})
            if all((value in side.values) == side.negated for side in (first, second))
        ]
        return OneOf(first.attribute, tuple(excluded), negated=True) if excluded else None
    return None


def parse_condition_json(data: dict[str, Any]) -> Condition:
    """Return the condition that `to_json` described."""
    attribute = data["attribute"]
    for key in ("in", "not in"):
        if key in data:
            return OneOf(attribute, tuple(data[key]), negated=key == "not in")
    interval = Interval(attribute)
    for operator in data.keys() - {"attribute"}:
        interval = intersect_intervals(
            interval, build_interval(attribute, operator, data[operator])
        )
    return interval


def _get_lower_key(interval: Interval) -> tuple[float, bool]:
    return interval.low, interval.excludes_low


def _get_upper_key(interval: Interval) -> tuple[float, bool]:
    return interval.high, not interval.excludes_high


@dataclass(frozen=True, slots=True)
class Rule:
    """If every condition holds for a note, the note belongs to `target_class`."""

    target_class: str
    conditions: tuple[Condition, ...]

    @classmethod
    def from_conditions(cls, target_class: str, conditions: Iterable[Condition]) -> Self:
        """Return the rule in normal form: sorted by attribute, with one interval for each."""
        intervals: dict[str, Interval] = {}
        others: list[Condition] = []
        for condition in conditions:
            if isinstance(condition, Interval):
                previous = intervals.get(condition.attribute)
                intervals[condition.attribute] = (
                    intersect_intervals(previous, condition) if previous else condition
                )
            elif condition not in others:
                others.append(condition)
        merged = sorted([*intervals.values(), *others], key=lambda item: item.attribute)
        return cls(target_class, tuple(merged))

    def drop_condition(self, condition: Condition) -> Rule:
        """Return the rule without `condition`."""
        return Rule(self.target_class, tuple(c for c in self.conditions if c != condition))

    def generalise(self, other: Rule) -> Rule:
        """Return the least general rule that covers whatever either rule covers."""
        shared = (
            generalise_conditions(left, right)
            for left in self.conditions
            for right in other.conditions
            if left.attribute == right.attribute
        )
        return Rule.from_conditions(self.target_class, filter(None, shared))

    @property
    def premise(self) -> str:
        """The conditions as the parser reads them."""
        return " & ".join(map(str, self.conditions)) or "true"

    def __str__(self) -> str:
        return f"{self.premise} => {format_value(self.target_class)}"

    def to_sql(self) -> str:
        """Return a predicate that is true for the notes that the rule covers."""
        return " AND ".join(condition.to_sql() for condition in self.conditions) or "true"

    def to_json(self) -> dict[str, Any]:
        conditions = [condition.to_json() for condition in self.conditions]
        return {"target_class": self.target_class, "conditions": conditions}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(data["target_class"], tuple(map(parse_condition_json, data["conditions"])))
