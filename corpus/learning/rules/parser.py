"""Parse rules as users type them: `dir_next = up & metr_strength <= 1 => lengthen`."""

import difflib
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from corpus.errors import CorpusError
from corpus.learning.rules.rule import Condition, Interval, OneOf, Rule, Value, build_interval
from corpus.learning.rules.table import ColumnKind

MAX_RULE_CHARACTERS = 10_000

_TOKEN = re.compile(
    r"""(?P<quoted>'(?:[^']|'')*'|"(?:[^"]|"")*"|[‘’][^’]*’|[“”„][^“”]*[“”]|`[^`]*`)
      | (?P<symbol>=+>|-+>|<=|>=|=<|!=|<>|==|&&|[⇒→≤≥≠∧∈∉<>=&,(){}\[\]])
      | (?P<word>(?:(?!-+>)[\w#+./−–-])+)
      | (?P<stray>\S)""",  # noqa: RUF001
    re.VERBOSE,
)
_HEADING_OR_COMMENT = re.compile(r"^(?:rule\s+)?[\w.-]+\s*:|(?:^|\s)#.*", re.IGNORECASE)
_SPELLINGS = {
    "=>": ("==>", "->", "-->", "⇒", "→", "then"),
    "&": ("&&", "∧", "and"),
    "<=": ("≤", "=<"),
    ">=": ("≥",),
    "!=": ("≠", "<>"),
    "=": ("==", "is"),
    "in": ("∈",),
    "not in": ("∉",),
    "(": ("{", "["),
    ")": ("}", "]"),
}
_CANONICAL_SPELLINGS = {other: usual for usual, others in _SPELLINGS.items() for other in others}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXAMPLE = "abstract_duration_context = equal-longer & metr_strength <= 1 => lengthen"


class RuleError(CorpusError):
    """A rule's text is invalid."""


@dataclass(frozen=True, slots=True)
class RuleVocabulary:
    """The names that rules may use. A text attribute absent from `values` takes any value."""

    attributes: Mapping[str, ColumnKind]
    values: Mapping[str, Collection[str]]
    classes: Sequence[str]


def parse_rule(text: str, vocabulary: RuleVocabulary) -> Rule:
    """Return the rule in `text`, with names and values spelled as in `vocabulary`."""
    if len(text) > MAX_RULE_CHARACTERS:
        raise RuleError(f"A rule may have {MAX_RULE_CHARACTERS:,} characters, not {len(text):,}.")
    return _RuleParser(text, vocabulary).parse_rule()


def split_rules(text: str) -> list[str]:
    """Return the rules in `text`, without `#` comments and headings such as `RULE TL2:`.

    A rule ends with the line that names its class, so it may span lines as in the paper.
    """
    rules: list[list[str]] = [[]]
    keys: list[str] = []
    for line in text.splitlines():
        line = re.sub(_HEADING_OR_COMMENT, "", line.strip()).strip()
        if line:
            rules[-1].append(line)
            keys = [*keys[-1:], *(token.key for token in _tokenize(line))]
        if "=>" in keys[:-1]:
            rules.append([])
            keys = []
    return [" ".join(lines) for lines in rules if lines]


@dataclass(frozen=True, slots=True)
class _RuleToken:
    text: str
    key: str  # The canonical spelling of a symbol or keyword; empty for quoted text.
    is_value: bool


def _tokenize(text: str) -> list[_RuleToken]:
    tokens = []
    for match in _TOKEN.finditer(text):
        raw = match.group()
        if match.lastgroup == "quoted":
            tokens.append(_RuleToken(raw[1:-1].replace(2 * raw[-1], raw[-1]), "", is_value=True))
        else:
            key = _CANONICAL_SPELLINGS.get(raw.lower(), raw.lower())
            tokens.append(_RuleToken(raw, key, match.lastgroup == "word" and key not in _SPELLINGS))
    return tokens


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_−–-]+", "_", name.strip().casefold())


def _format_choices(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:60]) + (", ..." if len(names) > 60 else "")


def _parse_number(text: str) -> float | None:
    numerator, slash, denominator = re.sub("[−–]", "-", text).partition("/")
    try:
        number = float(numerator) / (float(denominator) if slash else 1)
    except ValueError, ZeroDivisionError:
        return None
    return number if math.isfinite(number) else None


class _RuleParser:
    def __init__(self, text: str, vocabulary: RuleVocabulary) -> None:
        self.text = " ".join(text.split())
        self.vocabulary = vocabulary
        self.pending = _tokenize(text.strip().rstrip(".;"))[::-1]

    def parse_rule(self) -> Rule:
        self.accept("if")
        conditions = [] if self.accept("true") else self.parse_conjunction()
        if self.accept("or") or self.accept("|"):
            raise self.build_error(
                "a rule has no 'or'. Write two rules, or a set such as dir_next in {up, same}"
            )
        self.accept(",")
        self.expect("=>", "'&' and another condition, or '=>' and a class")
        target_class = self.resolve_name(
            self.read_word("a class"), self.vocabulary.classes, "class"
        )
        if self.pending:
            raise self.build_error(
                f"{self.pending[-1].text!r} follows the class. Give each rule its own line"
            )
        rule = Rule.from_conditions(target_class, conditions)
        for condition in rule.conditions:
            if (
                isinstance(condition, Interval)
                and condition.low >= condition.high
                and condition.constant_count > 1
            ):
                raise self.build_error(f"no number satisfies {condition}")
        return rule

    def parse_conjunction(self) -> list[Condition]:
        conditions: list[Condition] = []
        depth = 0  # With only 'and', brackets change nothing.
        while not conditions or self.accept("&"):
            while self.accept("("):
                depth += 1
            conditions += self.parse_condition()
            while depth and self.accept(")"):
                depth -= 1
        return conditions

    def parse_condition(self) -> list[Condition]:
        negated = self.accept("not") or self.accept("!")
        first = self.read_word("an attribute")
        if not negated and _parse_number(first) is not None and self.get_next_key() in _MIRRORED:
            operator = _MIRRORED[self.pending.pop().key]
            attribute = self.resolve_name(
                self.read_word("an attribute"), self.vocabulary.attributes, "attribute"
            )
            bound = self.parse_bound(attribute, operator, first)
            return (
                [bound, *self.parse_predicate(attribute)]
                if self.get_next_key() in _MIRRORED
                else [bound]
            )
        attribute = self.resolve_name(first, self.vocabulary.attributes, "attribute")
        is_flag = self.vocabulary.attributes[attribute] == "boolean"
        if is_flag and self.get_next_key() in ("&", "=>", ")", ",", "or"):
            return [OneOf(attribute, (not negated,))]
        if negated:
            raise self.build_error(f"'not' can't stand before {attribute} here. Use != or 'not in'")
        return self.parse_predicate(attribute)

    def parse_predicate(self, attribute: str) -> list[Condition]:
        if self.get_next_key() in _MIRRORED:
            return [self.parse_bound(attribute, self.pending.pop().key, self.read_word("a number"))]
        if self.accept("between"):
            low = self.parse_bound(attribute, ">=", self.read_word("a number"))
            self.expect("&", "'and'")
            return [low, self.parse_bound(attribute, "<=", self.read_word("a number"))]
        if self.get_next_key() in ("=", "!="):
            negated = (self.pending.pop().key == "!=") != self.accept("not")
            value = self.parse_value(attribute, self.read_word("a value"))
            if isinstance(value, float) and not negated:
                return [build_interval(attribute, "=", value)]
            return [OneOf(attribute, (value,), negated)]
        negated = self.accept("not in")
        if not negated:
            negated = self.accept("not")
            self.expect("in", f"=, !=, <, <=, >, >= or 'in' after {attribute}")
        if self.get_next_key() == "(" and self.pending[-1].text == "[":
            self.reject_numeric_list(attribute)
        self.expect("(", "a set such as {up, same}")
        values = {self.parse_value(attribute, self.read_word("a value"))}
        while self.accept(","):
            values.add(self.parse_value(attribute, self.read_word("a value")))
        self.expect(")", "',' or the end of the set")
        return [OneOf(attribute, tuple(sorted(values)), negated)]

    def reject_numeric_list(self, attribute: str) -> None:
        if self.vocabulary.attributes[attribute] == "number":
            raise self.build_error(
                f"[...] could be a range or a set. Write 1 <= {attribute} <= 3, or {{1, 3}}"
            )

    def parse_bound(self, attribute: str, operator: str, text: str) -> Interval:
        if self.vocabulary.attributes[attribute] != "number":
            raise self.build_error(f"{attribute} is not a number. Compare it with =, != or 'in'")
        return build_interval(attribute, operator, float(self.parse_value(attribute, text)))

    def parse_value(self, attribute: str, text: str) -> Value:
        kind = self.vocabulary.attributes[attribute]
        if kind == "text":
            values = self.vocabulary.values.get(attribute)
            return (
                text if values is None else self.resolve_name(text, values, f"value of {attribute}")
            )
        value = _parse_number(text) if kind == "number" else _BOOLEANS.get(text.lower())
        if value is None:
            expected = "a number" if kind == "number" else "true or false"
            raise self.build_error(f"{attribute} takes {expected}, not {text!r}")
        return value

    def resolve_name(self, text: str, names: Collection[str], category: str) -> str:
        if text in names:
            return text
        equivalent = [name for name in names if _normalize_name(name) == _normalize_name(text)]
        if len(equivalent) == 1:
            return equivalent[0]
        close = equivalent or difflib.get_close_matches(text.lower(), list(names), n=1, cutoff=0.75)
        hint = (
            f"The closest is {' or '.join(close)}"
            if close
            else f"Choose from {_format_choices(names)}"
        )
        raise self.build_error(f"{text!r} is no {category}. {hint}")

    def get_next_key(self) -> str | None:
        return self.pending[-1].key if self.pending else None

    def accept(self, key: str) -> bool:
        return self.get_next_key() == key and bool(self.pending.pop())

    def expect(self, key: str, expected: str) -> None:
        if not self.accept(key):
            raise self.build_syntax_error(expected)

    def read_word(self, expected: str) -> str:
        if not (self.pending and self.pending[-1].is_value):
            raise self.build_syntax_error(expected)
        return self.pending.pop().text

    def build_syntax_error(self, expected: str) -> RuleError:
        actual = repr(self.pending[-1].text) if self.pending else "the end"
        return self.build_error(
            f"expected {expected}, but found {actual}. A rule looks like: {_EXAMPLE}"
        )

    def build_error(self, message: str) -> RuleError:
        excerpt = self.text if len(self.text) < 200 else f"{self.text[:200]}..."
        return RuleError(f'In the rule "{excerpt}": {message}.')
