"""Building SQL text safely, and parsing it with DuckDB's parser."""

import json
from collections.abc import Collection, Iterator
from typing import Any

lazy from corpus.store.engine.session import Session

_MAX_LISTED_IDS = 2000


def build_id_predicate(column: str, ids: Collection[int]) -> str:
    """Return SQL for `column IN ids`, with a range that lets DuckDB skip row groups."""
    if not ids:
        return "false"
    distinct = sorted({int(number) for number in ids})
    span = f"{column} BETWEEN {distinct[0]} AND {distinct[-1]}"
    if len(distinct) > distinct[-1] - distinct[0]:
        return f"({span})"
    if len(distinct) <= _MAX_LISTED_IDS:
        return f"({span} AND {column} IN ({', '.join(map(str, distinct))}))"
    # One constant is parsed and planned far quicker than thousands.
    return f"({span} AND {column} IN (SELECT unnest('{distinct}'::INTEGER[])))"


def build_validity_predicate(number: int) -> str:
    """Return SQL that selects the rows of a versioned table that are valid at revision `number`."""
    return f"valid_from <= {number} AND coalesce(valid_to > {number}, true)"


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    """Return `text` as an SQL string literal."""
    return "'" + text.replace("'", "''") + "'"


SqlNode = dict[str, Any]


def parse_sql(session: Session, query: str) -> SqlNode:
    """Return the syntax tree of a SELECT: a dict with `statements`, or else an `error`."""
    tree: SqlNode = json.loads(session.fetch_value("SELECT json_serialize_sql(?)", [query]))
    return tree


def format_sql(session: Session, tree: SqlNode) -> str:
    """Return the SQL text of a tree from `parse_sql`."""
    return str(session.fetch_value("SELECT json_deserialize_sql(?)", [json.dumps(tree)]))


def walk_nodes(tree: object) -> Iterator[SqlNode]:
    """Yield every node of a syntax tree, parents first."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from walk_nodes(branch)


def list_cte_names(tree: object) -> set[str]:
    """Return the names that WITH clauses define, in lower case."""
    return {entry["key"].lower() for part in walk_nodes(tree) for entry in part.get("map", [])}
