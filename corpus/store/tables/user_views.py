"""Queries that users save by name, as features or targets, and the external data that they read.

External data is copied into `stored_view_data` as Parquet, named after its checksum, so that a
revision always gives the same rows. The built-in views in a query stay live.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath

import duckdb
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from corpus.errors import QueryError
from corpus.store import Session, Store
from corpus.store.engine.connection import discard_instance
from corpus.store.engine.sql_text import (
    SqlNode,
    format_sql,
    list_cte_names,
    parse_sql,
    quote_identifier,
    quote_literal,
    walk_nodes,
)
from corpus.store.tables.catalogue import build_not_found_error
lazy from corpus.store import Revision

_TABLE_NAME = re.compile(r"view_data_[0-9a-f]{32}")
_NOTE_KEY = "score_note_id"
_OWNER_KEYS = ("piece", "performance", "performance_id", "score_id", "unfolding_id")
KEY_COLUMNS = (_NOTE_KEY, "dataset", *_OWNER_KEYS)


@dataclass(frozen=True)
class UserView:
    """A saved query."""

    name: str
    query: str

    @property
    def relation(self) -> str:
        """SQL for its rows. DuckDB's `query` runs one SELECT, and refuses anything else."""
        return f"query({quote_literal(self.query)})"

    def get_schema(self, session: Session) -> pa.Schema:
        """Return the schema of the view's rows. Raise QueryError if it is invalid."""
        register_stored_tables(session, self.query)
        try:
            return session.fetch_table(f"FROM {self.relation} LIMIT 0").schema
        except duckdb.Error as error:
            raise QueryError(f"The view {self.name!r} must be one SELECT: {error}") from error

    def get_key_columns(self, session: Session) -> list[str]:
        """Return the columns that identify the note of each row."""
        schema = self.get_schema(session)
        keys = [name for name in schema.names if name in KEY_COLUMNS]
        for key in keys:
            is_text = key == _NOTE_KEY or not key.endswith("_id")
            if is_text != (str(schema.field(key).type) == "string"):
                kind = "text" if is_text else "a number"
                raise QueryError(f"In the view {self.name!r}, {key} must be {kind}, as in `notes`.")
        if _NOTE_KEY not in keys or set(keys).isdisjoint(_OWNER_KEYS):
            raise QueryError(
                f"The view {self.name!r} must say which note each row is about. Select "
                f"{_NOTE_KEY} with dataset and piece, or with performance."
            )
        return keys

    def get_value_fields(self, session: Session) -> list[pa.Field]:
        """Return the columns that are not keys."""
        return [field for field in self.get_schema(session) if field.name not in KEY_COLUMNS]

    def load(self, session: Session) -> pa.Table:
        """Return the view's rows, at most one for each note."""
        keys = self.get_key_columns(session)
        try:
            rows = session.fetch_table(f"SELECT DISTINCT * FROM {self.relation}")
        except duckdb.Error as error:
            raise QueryError(f"The view {self.name!r} failed: {error}") from error
        if rows.group_by(keys).aggregate([]).num_rows < rows.num_rows:
            raise QueryError(
                f"The view {self.name!r} gives different values for one {', '.join(keys)}. "
                "Select performance or unfolding_id too, or aggregate the rows."
            )
        return rows


def list_user_views(session: Session) -> list[UserView]:
    """Return the saved views, by name."""
    query = "SELECT name, query FROM stored_user_views WHERE is_current(valid_from, valid_to)"
    return [UserView(*row) for row in session.fetch_rows(f"{query} ORDER BY name")]


def find_user_view(session: Session, name: str) -> UserView:
    """Return the saved view `name`, or raise NotFoundError."""
    views = {view.name: view for view in list_user_views(session)}
    if name.strip().lower() not in views:
        raise build_not_found_error("saved view", name, views)
    return views[name.strip().lower()]


def register_user_views(session: Session, query: str) -> None:
    """Create a temporary view for each saved view that `query` mentions."""
    tokens = set(re.findall(r"[\w-]+", query.lower()))
    for view in list_user_views(session):
        if view.name in tokens and not is_built_in(session, view.name):
            view.get_schema(session)
            session.connection.execute(
                f"CREATE TEMP VIEW {quote_identifier(view.name)} AS FROM {view.relation}"
            )


def is_built_in(session: Session, name: str) -> bool:
    """Return whether a table or view of the store has this name."""
    return bool(
        session.fetch_rows("FROM information_schema.tables WHERE lower(table_name) = ?", [name])
    )


def get_typed_queries(session: Session) -> dict[str, str]:
    """Return each saved view's query as the user typed it, by name."""
    return dict(
        session.fetch_rows(
            "SELECT name, coalesce(original_query, query) FROM stored_user_views"
            " WHERE is_current(valid_from, valid_to) ORDER BY name"
        )
    )


def put_user_view(revision: Revision, view: UserView, typed_query: str) -> None:
    """Save `view`, unless it is unchanged. `typed_query` is the query as the user wrote it."""
    if (
        view not in list_user_views(revision)
        or get_typed_queries(revision)[view.name] != typed_query
    ):
        drop_user_view(revision, view.name)
        original = None if typed_query == view.query else typed_query
        revision.add("stored_user_views", name=view.name, query=view.query, original_query=original)


def drop_user_view(revision: Revision, name: str) -> None:
    """Close the saved view `name`."""
    revision.close("stored_user_views", name=name)


def attach_rows(session: Session, view: UserView, rows: pa.Table) -> str:
    """Make a view's loaded rows readable on this connection, and return the join for them."""
    name = f"rows of {view.name}"
    session.connection.register(name, rows)
    keys = ", ".join(key for key in rows.column_names if key in KEY_COLUMNS)
    return f"LEFT JOIN {quote_identifier(name)} USING ({keys})"


@dataclass(frozen=True)
class SelfContainedQuery:
    """A query that reads only the store and `tables`, which are Parquet files by table name."""

    query: str
    tables: Mapping[str, bytes] = field(default_factory=dict)

    @classmethod
    def from_table(cls, table: pa.Table) -> SelfContainedQuery:
        """Return a query that reads a copy of `table`."""
        name, content = _serialize_table(table)
        return cls(f"FROM {name}", {name: content})

    def register_tables(self, session: Session) -> None:
        """Let `session` run the query before its tables are stored."""
        register_stored_tables(session, self.query)
        for name, content in self.tables.items():
            _register_table(session, name, content)

    def save_tables(self, revision: Revision) -> None:
        """Store the tables that the store lacks."""
        for name, content in self.tables.items():
            if not revision.fetch_value(
                "SELECT count(*) FROM stored_view_data WHERE name = ?", [name]
            ):
                revision.add("stored_view_data", name=name, content=content)


def register_stored_tables(session: Session, query: str) -> None:
    """Let `session` read the stored copies that `query` names."""
    for name in set(_TABLE_NAME.findall(query)):
        content = session.fetch_value("SELECT content FROM stored_view_data WHERE name = ?", [name])
        if content is not None:
            _register_table(session, name, content)


def copy_outside_data(store: Store, query: str) -> SelfContainedQuery:
    """Return `query`, a valid SELECT, with a copy in place of each file and user-made table.

    Where a file can't be read apart from the query, as inside a macro, the whole result is copied.
    """
    with _read_without_files(store, SelfContainedQuery(query)) as session:
        tree = parse_sql(session, query)
        sources = list(_find_outside_sources(session, tree))
        if not sources and _can_bind(session, query):
            return SelfContainedQuery(query)
    with store.read() as session:
        tables = dict(_replace_with_copy(session, source) for source in sources)
        result = SelfContainedQuery(format_sql(session, tree) if sources else query, tables)
    with _read_without_files(store, result) as session:
        if _can_bind(session, result.query):
            return result
    with store.read() as session:
        return SelfContainedQuery.from_table(_read_rows(session, query))


@contextmanager
def _read_without_files(store: Store, query: SelfContainedQuery) -> Iterator[Session]:
    with store.read() as session:
        query.register_tables(session)
        discard_instance()  # The setting can't be undone.
        session.connection.execute("SET enable_external_access = false")
        yield session


def _find_outside_sources(session: Session, tree: SqlNode) -> Iterator[SqlNode]:
    """Yield the table references that read a file, or a table that has no history."""
    cte_names = list_cte_names(tree)
    user_tables = {
        name
        for name in session.fetch_list("SELECT lower(table_name) FROM duckdb_tables()")
        if not name.startswith("stored_")
    }
    for part in walk_nodes(tree):
        name = part.get("table_name", "").lower()
        if part.get("type") not in ("BASE_TABLE", "TABLE_FUNCTION") or name in cte_names:
            continue
        if name in user_tables or _is_file_source(session, _select_all_from(session, part)):
            yield part


def _select_all_from(session: Session, source: SqlNode) -> str:
    tree = parse_sql(session, "SELECT * FROM source")
    tree["statements"][0]["node"]["from_table"] = source
    return format_sql(session, tree)


def _replace_with_copy(session: Session, source: SqlNode) -> tuple[str, bytes]:
    """Point the table reference `source` at a copy of its rows. Return its name and content."""
    name, content = _serialize_table(_read_rows(session, _select_all_from(session, source)))
    if "function" in source:
        default_alias = source["function"]["function_name"]
    else:
        default_alias = PurePath(source["table_name"]).name.split(".")[0]
    reference = parse_sql(session, f"FROM {name}")["statements"][0]["node"]["from_table"]
    reference["alias"] = source["alias"] or default_alias
    source.clear()
    source.update(reference)
    return name, content


def _get_bind_error(session: Session, query: str) -> duckdb.Error | None:
    try:
        session.fetch_rows(f"FROM query({quote_literal(query)}) LIMIT 0")
    except duckdb.Error as error:
        return error
    return None


def _can_bind(session: Session, query: str) -> bool:
    return _get_bind_error(session, query) is None


def _is_file_source(session: Session, query: str) -> bool:
    return isinstance(_get_bind_error(session, query), duckdb.PermissionException)


def _read_rows(session: Session, query: str) -> pa.Table:
    try:
        return session.fetch_table(f"FROM query({quote_literal(query)})")
    except duckdb.Error as error:
        raise QueryError(f"The view's data can't be copied into the store: {error}") from error


def _serialize_table(table: pa.Table) -> tuple[str, bytes]:
    buffer = pa.BufferOutputStream()
    pq.write_table(table.combine_chunks(), buffer, compression="zstd")
    content = buffer.getvalue().to_pybytes()
    return f"view_data_{hashlib.sha256(content).hexdigest()[:32]}", content


def _register_table(session: Session, name: str, content: bytes) -> None:
    session.connection.register(name, pq.ParquetFile(pa.BufferReader(content)).read())
