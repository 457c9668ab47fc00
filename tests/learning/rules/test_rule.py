import duckdb
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpus.learning.rules.parser import RuleVocabulary, parse_rule
from corpus.learning.rules.rule import OneOf, Rule, build_interval
from corpus.learning.rules.table import NoteTable

ODD_NAME = 'a "b"; --'
NUMBERS = [-2.0, -0.0, 0.0, 1e-7, 0.1, 0.1 + 0.2, 1 / 3, 2 / 3, 1.0, 7.0]
WORDS = ["up", "it's", "'); DROP TABLE notes; --", "and", "3", "", "é\\"]
rng = np.random.default_rng(0)
NOTES = pa.table(
    {
        name: [[*values, None][i] for i in rng.integers(len(values) + 1, size=333)]
        for name, values in {
            "x": NUMBERS,
            "n": [0, 1, 7],
            ODD_NAME: WORDS,
            "b": [True, False],
        }.items()
    }
)
TABLE = NoteTable.from_arrow(NOTES)
VOCABULARY = RuleVocabulary(
    {name: column.kind for name, column in TABLE.columns.items()}, {}, ["c"]
)
DATABASE = duckdb.connect()
DATABASE.register("notes", NOTES)


def build_one_of_strategy(attribute, values):
    subsets = st.sets(st.sampled_from(values), min_size=1, max_size=3).map(sorted).map(tuple)
    return st.builds(OneOf, st.just(attribute), subsets, st.booleans())


operators = st.sampled_from(["<", "<=", "=", ">=", ">"])
conditions = (
    st.builds(build_interval, st.sampled_from(["x", "n"]), operators, st.sampled_from(NUMBERS))
    | build_one_of_strategy(ODD_NAME, WORDS)
    | build_one_of_strategy("b", [True, False])
    | build_one_of_strategy("x", NUMBERS)
)
rules = st.builds(Rule.from_conditions, st.just("c"), st.lists(conditions, max_size=3))
quick = settings(max_examples=150, derandomize=True, deadline=None)


def mask_covered(rule):
    return TABLE.to_mask(TABLE.find_covered(rule))


@pytest.mark.slow
@quick
@given(rules)
def test_sql_and_bitsets_cover_the_same_notes(rule):
    rows = DATABASE.sql(f"SELECT coalesce({rule.to_sql()}, false) FROM notes").fetchall()

    assert [row[0] for row in rows] == mask_covered(rule).tolist()


@quick
@given(rules)
def test_text_and_json_keep_a_rules_meaning(rule):
    assert Rule.from_json(rule.to_json()) == rule
    if mask_covered(rule).any():
        assert (mask_covered(parse_rule(str(rule), VOCABULARY)) == mask_covered(rule)).all()


@pytest.mark.slow
@quick
@given(rules, rules)
def test_a_generalisation_covers_both_rules(first, second):
    assert (
        mask_covered(first.generalise(second)) >= (mask_covered(first) | mask_covered(second))
    ).all()


def test_a_generalisation_is_the_least_one():
    first = parse_rule("1 <= x <= 2 & n <= 0 & b => c", VOCABULARY)
    second = parse_rule("3 <= x < 4 & n >= 7 & b => c", VOCABULARY)

    assert first.generalise(second).premise == "b = true & x >= 1 & x < 4"
