"""The views in schema/views: reading their files, and creating them with their descriptions.

A file starts with a comment that says what one row is, then one `-- column: description` line
for each column. A column that another view describes needs no line of its own.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from duckdb import DuckDBPyConnection

from corpus import schema
from corpus.store.engine.scoped_views import SCOPES
from corpus.store.engine.sql_text import quote_identifier, quote_literal


@dataclass(frozen=True)
class ViewFile:
    name: str
    sql: str
    description: str
    column_descriptions: dict[str, str]
    is_macro: bool


@cache
def load_view_files() -> dict[str, ViewFile]:
    """Return the files by name, each after those that it reads."""
    sql_by_name = _read_sql_files()
    graph = {
        name: sorted(_find_references(sql_by_name[name]) & sql_by_name.keys() - {name})
        for name in sql_by_name
    }
    order = TopologicalSorter(dict(sorted(graph.items()))).static_order()
    return {name: _parse_view_file(name, sql_by_name[name]) for name in order}


@cache
def compute_view_checksums() -> dict[str, str]:
    """Return a checksum of each view's SQL, by the view's name."""
    rewriter = Path(__file__).with_name("scoped_views.py").read_bytes()
    return {
        name: hashlib.sha256(sql.encode() + rewriter).hexdigest()
        for name, sql in sorted(_read_sql_files().items())
    }


def _read_sql_files() -> dict[str, str]:
    return {
        path.name.removesuffix(".sql"): path.read_text(encoding="utf-8")
        for group in ("base", "features", "targets")
        for path in Path(schema.__path__[0], "views", group).iterdir()
        if path.name.endswith(".sql")
    }


@cache
def _build_statements() -> dict[str, str]:
    """Return the SQL that creates each file's view or macro, after any macro derived from it."""
    statements = {name: _strip_comments(view.sql) for name, view in load_view_files().items()}
    queries = {
        name: statements[name].partition(f"CREATE VIEW {name} AS")[2]
        for name, view in load_view_files().items()
        if not view.is_macro
    }
    for scope in SCOPES:
        statements |= {name: scope.build_view(name) for name in scope.views}
    for scope in SCOPES:
        for name, macro in scope.build_macros(queries).items():
            statements[name] = macro + statements[name]
    return statements


def compute_logic_checksum(names: list[str]) -> str:
    """Return a checksum of the SQL behind the views `names`, comments and layout aside."""
    views, required_names = load_view_files(), set(names)
    digest = hashlib.sha256()
    for name in reversed(views):
        if name in required_names:
            required_names |= _find_references(views[name].sql)
    for name in sorted(required_names & views.keys()):
        digest.update(" ".join(_strip_comments(views[name].sql).split()).encode())
    return digest.hexdigest()


def create_views(connection: DuckDBPyConnection) -> None:
    """Replace the built-in views. Views that users made stay."""
    for (name,) in connection.sql("SELECT name FROM stored_view_files").fetchall():
        connection.execute(f"DROP VIEW IF EXISTS {quote_identifier(name)}")
        connection.execute(f"DROP MACRO IF EXISTS {quote_identifier(name)}")
        for scope in SCOPES:
            connection.execute(
                f"DROP MACRO TABLE IF EXISTS {quote_identifier(name + scope.suffix)}"
            )
    for statement in _build_statements().values():
        connection.execute(statement)
    columns = dict(
        connection.sql(
            "SELECT table_name, list(column_name) FROM duckdb_columns() WHERE NOT internal"
            " GROUP BY table_name"
        ).fetchall()
    )
    described: dict[str, str] = {}
    for view in load_view_files().values():
        described = view.column_descriptions | described
    statements = ["DELETE FROM stored_view_files"]
    for name, view in load_view_files().items():
        kind = "MACRO" if view.is_macro else "VIEW"
        statements.append(
            f"COMMENT ON {kind} {quote_identifier(name)} IS {quote_literal(view.description)}"
        )
        texts = described | view.column_descriptions
        statements += [
            f"COMMENT ON COLUMN {quote_identifier(name)}.{quote_identifier(column)}"
            f" IS {quote_literal(texts[column])}"
            for column in columns.get(name, [])
            if column in texts
        ]
    rows = ", ".join(
        f"({quote_literal(name)}, {quote_literal(value)})"
        for name, value in compute_view_checksums().items()
    )
    connection.execute(";".join([*statements, f"INSERT INTO stored_view_files VALUES {rows}"]))


def _strip_comments(sql: str) -> str:
    return re.sub(r"--.*", "", sql)


def _find_references(sql: str) -> set[str]:
    matches = re.findall(r"\b(?:FROM|JOIN)\s+(\w+)|\b(\w+)\(", _strip_comments(sql))
    suffix = "|".join(f"{scope.suffix}$" for scope in SCOPES)
    return {re.sub(suffix, "", view or macro) for view, macro in matches}


def _parse_view_file(name: str, sql: str) -> ViewFile:
    header = re.sub(r"^-- ?", "", sql[: sql.index("\nCREATE ")], flags=re.MULTILINE)
    description, *pairs = re.split(r"^([a-z0-9_]+): ", header, flags=re.MULTILINE)
    return ViewFile(
        name,
        sql,
        " ".join(description.split()),
        {key: " ".join(text.split()) for key, text in zip(pairs[::2], pairs[1::2], strict=True)},
        is_macro="\nCREATE MACRO" in sql,
    )
