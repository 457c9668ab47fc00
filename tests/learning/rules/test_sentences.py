import re

import pytest

from corpus.learning.rules.parser import RuleVocabulary, parse_rule
from corpus.learning.rules.phrases import ChoicePhrase, FlagPhrase
from corpus.learning.rules.rule import Interval, OneOf, Rule, build_interval
from corpus.learning.rules.sentences import PHRASES, format_sentence, format_situation
from corpus.learning.rules.vocabulary import CATEGORY_VALUES, FULL

TEXTS = ["abstract_duration_context", "dir_prev", "dir_next", "dur_next", "cadence_type"]
NUMBERS = ["metr_strength", "int_prev", "int_next", "duration_quarter", "dur_ratio_prev", "voices"]
KINDS = dict.fromkeys(TEXTS, "text") | dict.fromkeys(NUMBERS, "number")
VOCABULARY = RuleVocabulary(KINDS | {"is_chromatic": "boolean"}, {}, ["lengthen", "rush"])


@pytest.mark.parametrize(
    ("premise", "clauses"),
    [
        (
            "abstract_duration_context = equal-longer & metr_strength <= 1",
            "it is in a metrically weak position (strength at most 1)"
            " and the previous note is equally long while the next note is longer",
        ),
        (
            "abstract_duration_context in {equal-longer, longer-longer, shorter-longer}",
            "the next note is longer",
        ),
        (
            "abstract_duration_context in {equal-longer, longer-equal}",
            "its neighbours are first equally long and then longer,"
            " or first longer and then equally long",
        ),
        (
            "dir_next = same & dir_prev = up & 3 <= int_prev <= 7",
            "the melody rises to it by between 3 and 7 semitones"
            " and the next note has the same pitch",
        ),
        ("dir_next != same", "the next note has another pitch"),
        ("int_next = 1", "the next note is 1 semitone away"),
        ("dur_ratio_prev < 0.5", "the previous note is less than half as long as this one"),
        (
            "1/3 < duration_quarter <= 5",
            "it lasts more than a triplet eighth note but at most 5 quarter notes",
        ),
        ("is_chromatic != true", "it belongs to the key"),
        ("dur_next = odd", "its value of “dur_next” is odd"),
        (
            "cadence_type not in {HC, PAC} & voices > 2",
            "its value of “cadence_type” is not HC or PAC and its value of “voices” is more than 2",
        ),
    ],
)
def test_a_rule_reads_as_an_instruction(premise, clauses):
    rule = parse_rule(f"{premise} => lengthen", VOCABULARY)

    assert format_sentence(rule) == f"Lengthen a note if {clauses}."


def test_an_unknown_class_and_an_empty_rule_have_words_too():
    assert (
        format_sentence(parse_rule("true => rush", VOCABULARY))
        == "Expect “rush” of a note, always."
    )


@pytest.mark.parametrize(
    ("attribute", "operator", "bound", "expected"),
    [
        ("step_prev", "<=", -3, "it is at least 3 semitones lower than the previous note"),
        ("step_prev", ">", 0, "it is higher than the previous note"),
        ("step_prev", ">=", 0, "it is no lower than the previous note"),
        ("step_prev", "<", 3, "it is no more than 2 semitones higher than the previous note"),
        ("ioi_ratio_next", ">", 1, "the next note is longer than this one (rests included)"),
        ("dur_ratio_next", ">=", 1, "the next note is at least as long as this one"),
        ("dur_ratio_next", "<=", 0.3334, "the next note is at most a third as long as this one"),
        ("grace_notes_next", ">=", 1, "the next note has a grace note"),
        ("notes_struck", "<", 2, "it is struck alone"),
        ("beat_fraction", "<=", 0, "it is on a beat"),
        ("tempo_level", "<=", 2, "the tempo is Andante or slower"),
        ("dynamic_level", ">=", 0, "the passage is mf or louder"),
        ("pitch", ">", 60, "it is C♯4 or higher"),
        ("slur_notes", "<=", 2, "any slur over it spans at most 2 notes"),
        ("slur_notes", ">=", 2, "it is under a slur of at least 2 notes"),
        ("phrase_fraction", ">=", 1, "it comes 100% of the way through the phrase"),
    ],
)
def test_a_threshold_is_worded_for_its_attribute(attribute, operator, bound, expected):
    assert format_situation(Rule("c", (build_interval(attribute, operator, bound),))) == expected


@pytest.mark.parametrize(
    ("attribute", "values", "expected"),
    [
        ("slur_position", ("last",), "it is not the end of a slur"),
        ("slur_position", ("none",), "it is under a slur"),
        ("slur_position", ("inside", "none"), "it is the start of a slur or the end of a slur"),
        ("cadence", ("none",), "it completes a cadence"),
        ("scale_degree", (1.0, 5.0), "it is not on the first or fifth degree of the scale"),
        ("dir_prev", ("up",), "the melody does not rise to it"),
    ],
)
def test_a_negation_has_no_double_negative(attribute, values, expected):
    assert format_situation(Rule("c", (OneOf(attribute, values, negated=True),))) == expected


def list_conditions(attribute):
    """Return a condition of each form that the parser accepts for `attribute`."""
    if isinstance(PHRASES[attribute], FlagPhrase):
        return [OneOf(attribute, (value,)) for value in (True, False)]
    values = CATEGORY_VALUES.get(attribute) or (1.0, 2.0, 3.0)
    subsets = [*((value,) for value in values), values[:2]]
    conditions = [
        OneOf(attribute, subset, negated) for subset in subsets for negated in (False, True)
    ]
    if attribute not in CATEGORY_VALUES:
        conditions += [build_interval(attribute, op, 2.0) for op in ("<", "<=", "=", ">=", ">")]
        conditions += [build_interval(attribute, op, 1.0) for op in ("<=", "=", ">=", ">")]
        conditions += [Interval(attribute, 1, 3), Interval(attribute, 1, 3, True, True)]
    return conditions


@pytest.mark.parametrize("attribute", FULL.attributes)
def test_every_attribute_has_a_clause_for_every_operator(attribute):
    faults = (
        r"[_{}“]|  |\bjust\b|(?<![\d.])1 (note|beat|level|semitone|time)s|not (no|free|outside)\b"
    )

    for condition in list_conditions(attribute):
        assert not re.search(faults, clause := format_situation(Rule("c", (condition,)))), clause


def test_opposite_conditions_never_share_a_clause():
    for attribute in FULL.attributes:
        if attribute not in CATEGORY_VALUES and not isinstance(
            PHRASES[attribute], FlagPhrase | ChoicePhrase
        ):
            rules = (Rule("c", (build_interval(attribute, op, 2.0),)) for op in ("<=", ">"))
            assert len(set(map(format_situation, rules))) == 2, attribute
