import pytest

from corpus.learning.rules.parser import RuleError, RuleVocabulary, parse_rule, split_rules
from corpus.learning.rules.rule import Interval, OneOf, Rule

VOCABULARY = RuleVocabulary(
    {"context": "text", "metr_strength": "number", "key": "text", "is_slurred": "boolean"},
    {"context": ["equal-longer", "equal-equal"], "key": ["Eb", "eb", "f#"]},
    ["lengthen", "shorten"],
)
TL2 = Rule("lengthen", (OneOf("context", ("equal-longer",)), Interval("metr_strength", high=1)))


@pytest.mark.parametrize(
    "text",
    [
        "context = equal-longer & metr_strength <= 1 => lengthen",
        "context=equal-longer&metr_strength<=1=>lengthen",
        "metr_strength<=1&context=equal-longer->lengthen",
        "context = equal-longer\n& metr_strength ≤ 1\n⇒ lengthen",
        "IF Context == 'Equal-Longer' AND METR_STRENGTH <= 1.0, THEN Lengthen.",
        '("context" is “equal_longer”) && (1 >= metr_strength) → "lengthen";',
        "context in {equal–longer}\u00a0∧ metr_strength <= 2 and metr_strength =< 1 => lengthen",
    ],
)
def test_each_way_of_typing_a_rule_gives_the_same_rule(text):
    assert parse_rule(text, VOCABULARY) == TL2


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("1 < metr_strength <= 3", "metr_strength > 1 & metr_strength <= 3"),
        ("metr_strength between -1 and 1/2", "metr_strength >= -1 & metr_strength <= 0.5"),
        ("metr_strength <> 2", "metr_strength != 2"),
        ("metr_strength IN (3, 1)", "metr_strength in {1, 3}"),
        ("key not in [F#, eb]", "key not in {eb, f#}"),
        ("key is not Eb", "key != Eb"),
        ("is_slurred", "is_slurred = true"),
        ("not is_slurred", "is_slurred = false"),
        ("true", "true"),
    ],
)
def test_conditions_print_in_a_form_that_reads_back(text, printed):
    rule = parse_rule(f"{text} => shorten", VOCABULARY)

    assert rule.premise == printed
    assert parse_rule(str(rule), VOCABULARY) == rule == Rule.from_json(rule.to_json())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected an attribute"),
        ("metr_strenght <= 1 => lengthen", "closest is metr_strength"),
        ("context = long => lengthen", "Choose from equal-equal, equal-longer"),
        ("key = EB => lengthen", "Eb or eb"),
        ("metr_strength <= weak => lengthen", "takes a number"),
        ("metr_strength <= nan => lengthen", "takes a number"),
        ("context < 2 => lengthen", "not a number"),
        ("metr_strength <= 1", "'=>' and a class"),
        ("metr_strength <= 1 => hurry", "no class"),
        ("metr_strength > 2 & metr_strength <= 2 => lengthen", "no number satisfies"),
        ("metr_strength in [1, 3] => lengthen", "range or a set"),
        ("is_slurred or key = Eb => lengthen", "no 'or'"),
        ("is_slurred => lengthen; drop table notes", "follows the class"),
        ("(" * 20_000, "10,000 characters"),
    ],
)
def test_a_faulty_rule_is_explained(text, message):
    with pytest.raises(RuleError, match=message):
        parse_rule(text, VOCABULARY)


def test_a_text_splits_into_rules_that_may_span_lines():
    text = """# From the paper
        RULE TL2:
        context = equal-longer  # two equal notes
        & metr_strength ≤ 1
        ⇒ lengthen

        mine: key = f# => shorten
    """

    rules = [parse_rule(line, VOCABULARY) for line in split_rules(text)]

    assert rules == [TL2, Rule("shorten", (OneOf("key", ("f#",)),))]
