"""Queries on the feature views, and the filters that keep them quick on a large store."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

lazy import pyarrow as pa

from corpus.store import Session
from corpus.store.engine.overlay import LABEL_TABLE, OverlaySession
from corpus.store.engine.sql_text import build_id_predicate, quote_identifier, quote_literal
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.sets import PerformanceSet
from corpus.store.tables.user_views import UserView, attach_rows
lazy from corpus.learning.rules.rule import Rule

# How a note's class column decides the outcome of a rule that covers it.
OUTCOME_TESTS = {"hit": "IS TRUE", "miss": "IS FALSE", "neutral": "IS NULL"}
_NOTE_COLUMNS = ("performance", "piece", "performer", "bar", "score_note_id", "pitch", "onset_sec")
_SCORE_TABLES = ("stored_written_notes", LABEL_TABLE, "stored_directions")
_MIN_SKIPPED_SCORES = 4


def fetch_for_performances(
    session: Session, performance_ids: Sequence[int], query: str
) -> pa.Table:
    """Return the result of a `query` that selects only these performances, or their scores."""
    shadowed_tables = _shadow_tables(session, performance_ids)
    rows = session.fetch_table(query)
    for table in shadowed_tables:
        session.connection.execute(f"DROP VIEW temp.{table}")
    return rows


def _shadow_tables(session: Session, performance_ids: Sequence[int]) -> list[str]:
    """Shadow the large tables with temporary views of these performances, and return their names.

    DuckDB pushes a range of ids through joins, but not a list, so it would read everything between
    the first id and the last. Where it misestimates a join, it reads every match in the store.
    """
    predicate = build_id_predicate("performance_id", list(performance_ids))
    rows = session.fetch_rows(
        f"SELECT alignment_id, score_id FROM stored_alignments WHERE {predicate}"
    )
    predicates = {"stored_matches": build_id_predicate("alignment_id", [row[0] for row in rows])}
    score_ids = sorted({row[1] for row in rows})
    if score_ids and score_ids[-1] - score_ids[0] >= len(score_ids) + _MIN_SKIPPED_SCORES:
        predicates |= dict.fromkeys(_SCORE_TABLES, build_id_predicate("score_id", score_ids))
        if isinstance(session, OverlaySession):
            del predicates[LABEL_TABLE]
    database = quote_identifier(session.fetch_value("SELECT current_database()"))
    for table, predicate in predicates.items():
        session.connection.execute(
            f"CREATE TEMP VIEW {table} AS FROM {database}.main.{table} WHERE {predicate}"
        )
    return list(predicates)


def build_score_predicate(performances: Sequence[StoredPerformance]) -> str:
    """Return SQL that selects the unfoldings which `performances` play."""
    scores = build_id_predicate("score_id", [row.score_id or 0 for row in performances])
    unfoldings = build_id_predicate("unfolding_id", [row.unfolding_id or 0 for row in performances])
    return f"{scores} AND {unfoldings}"


def join_identifiers(names: Iterable[str]) -> str:
    """Return the distinct `names`, quoted, as a select list."""
    return ", ".join(map(quote_identifier, dict.fromkeys(names)))


def set_label_source(session: Session, label_source: str) -> None:
    """Make the feature views read `computed` or `published` labels."""
    session.connection.execute(f"SET VARIABLE labels = {quote_literal(label_source)}")


@contextmanager
def rewind_to(session: Session, revision: int | None) -> Iterator[None]:
    """Make the views of a session that shows the present show `revision` inside the block."""
    session.connection.execute("SET VARIABLE as_of = ?", [revision])
    yield
    session.connection.execute("RESET VARIABLE as_of")


def get_column_comments(session: Session, view: str) -> dict[str, str | None]:
    """Return the description of each column of `view`, by name."""
    query = "SELECT column_name, comment FROM duckdb_columns() WHERE table_name = ?"
    return dict(session.fetch_rows(query, [view]))


def get_view_schema(session: Session, view: str) -> pa.Schema:
    """Return the names and types of the columns of `view`."""
    return session.fetch_table(f"FROM {quote_identifier(view)} LIMIT 0").schema


def list_feature_values(session: Session, column: str) -> list[str]:
    """Return the distinct values of a column of `full_features`, as text."""
    is_basic = column in get_column_comments(session, "melody_features")
    view = "melody_features" if is_basic else "full_features"  # The latter is far slower.
    query = f"SELECT DISTINCT {quote_identifier(column)}::VARCHAR FROM {view}"
    return [value for (value,) in session.fetch_rows(query) if value is not None]


def list_piano_score_ids(session: Session, performance_set: PerformanceSet) -> list[int]:
    """Return the scores that the set's aligned MIDI performances play."""
    query = (
        "SELECT DISTINCT score_id FROM performances WHERE medium = 'midi'"
        f" AND alignment_id IS NOT NULL AND {performance_set.condition} ORDER BY score_id"
    )
    return [score_id for (score_id,) in session.fetch_rows(query)]


def fetch_covered_notes(
    session: Session,
    performance_set: PerformanceSet,
    rule: Rule,
    view: str,
    user_views: Iterable[tuple[str, str]],
    outcome: str | None,
) -> pa.Table:
    """Return the rows of `view` that `rule` covers: all, or those with one of `OUTCOME_TESTS`."""
    target = quote_identifier(rule.target_class)
    columns = join_identifiers([*_NOTE_COLUMNS, *(test.attribute for test in rule.conditions)])
    cases = " ".join(f"WHEN {target} {test} THEN '{name}'" for name, test in OUTCOME_TESTS.items())
    views = [UserView(*definition) for definition in user_views]
    joins = " ".join(attach_rows(session, view, view.load(session)) for view in views)
    scores = build_score_predicate(performance_set.performances)
    return session.fetch_table(
        f"""SELECT {columns}, CASE {cases} END AS outcome
        FROM (FROM {quote_identifier(view)} WHERE {performance_set.condition} AND {scores}) {joins}
        WHERE {rule.to_sql()} AND {f"{target} {OUTCOME_TESTS[outcome]}" if outcome else "true"}
        ORDER BY performance, melody_index"""
    )
