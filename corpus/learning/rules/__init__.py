"""Rules that say how a melody note tends to be played, after Widmer (2001), §5."""

lazy from corpus.learning.rules.model import RuleModel
lazy from corpus.learning.rules.parser import parse_rule
lazy from corpus.learning.rules.rule import Rule
lazy from corpus.learning.rules.sentences import format_sentence
lazy from corpus.learning.rules.table import NoteTable

__all__ = ["NoteTable", "Rule", "RuleModel", "format_sentence", "parse_rule"]
