"""SQL and table names belong to corpus/store, schema/ and migrations/."""

import ast
import re
from pathlib import Path

import pytest

from corpus.schema.tables import metadata

ROOT = Path(__file__).parents[2]
SQL_PATTERN = re.compile(
    r"\bSELECT\b.*\bFROM\b|^\s*SELECT\b|\b(?:FROM|JOIN) [a-z_]+\b"
    r"|\bINSERT INTO\b|\bUPDATE \w+ SET\b"
    r"|\b(?:WHERE|GROUP BY|ORDER BY|IS NULL|IS NOT NULL)\b|\w (?:=|<>) \?|\w IN \("
    rf"|\b(?:{'|'.join(metadata.tables)})\b",
    re.DOTALL,
)
SESSION_PATTERN = re.compile(
    r"(?:session|revision|transaction)\."
    r"(?:fetch_\w+|has_rows|connection|add|close|replace|\w*allocate_id)$"
)
SQL_BUILDERS = {"build_id_predicate", "quote_identifier", "quote_literal"}
# Queries that are shown to users as examples, and never run by the module that holds them.
EXAMPLE_QUERIES = (
    "SELECT performer, avg(velocity) FROM notes GROUP BY performer",
    "SELECT performer, count(*) AS notes, round(avg(velocity), 1)",
)


def find_sql(source):
    """Return the line and the text of each SQL string, table name and raw call in `source`."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    matches = []
    for node in nodes:
        match node:
            case ast.Constant(value=str(text)) if node not in docstrings:
                is_example = any(query in text for query in EXAMPLE_QUERIES)
                if SQL_PATTERN.search(text) and not is_example:
                    matches.append((node.lineno, text))
            case ast.Attribute() if SESSION_PATTERN.search(text := ast.unparse(node)):
                matches.append((node.lineno, text))
            case ast.Name(id=name) if name in SQL_BUILDERS:
                matches.append((node.lineno, name))
    return matches


@pytest.mark.parametrize(
    "source",
    [
        'query = f"SELECT {column} FROM notes"',
        'list_pieces(session, "dataset = ?", name)',
        'table = "stored_pieces"',
        "self._revision.close(table)",
        "session.fetch_rows(query)",
        "build_id_predicate(column, ids)",
    ],
)
def test_sql_is_detected(source):
    assert len(find_sql(source)) > 0


def test_no_module_outside_the_store_holds_sql():
    paths = [*ROOT.glob("corpus/**/*.py"), *ROOT.glob("dashboards/**/*.py")]
    paths = [path for path in paths if not path.is_relative_to(ROOT / "corpus" / "store")]
    assert len(paths) > 100

    assert [
        f"{path.relative_to(ROOT)}:{line}: {text[:60]}"
        for path in paths
        for line, text in find_sql(path.read_text(encoding="utf-8"))
    ] == []
