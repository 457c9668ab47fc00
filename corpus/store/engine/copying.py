"""Copying a store to a new file, table by table.

DuckDB does the reading, since opening the store as a plain file would drop its lock.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from corpus.store.engine.session import Session
from corpus.store.engine.sql_text import quote_identifier, quote_literal

_TARGET = "store_copy"


@dataclass(frozen=True)
class TableCopy:
    """A table of the open store, and its empty counterpart in the new file."""

    session: Session
    schema: str
    name: str
    columns: list[str]

    @property
    def qualified_name(self) -> str:
        return f"{quote_identifier(self.schema)}.{quote_identifier(self.name)}"

    @property
    def is_built_in(self) -> bool:
        return self.schema == "main" and self.name.startswith("stored_")

    def copy_rows(self, condition: str = "true", select_list: str = "*") -> int:
        """Copy the rows that meet `condition`, and return their number."""
        # The old order lets queries skip most of a large table.
        row_count: int = self.session.fetch_value(
            f"INSERT INTO {_TARGET}.{self.qualified_name} SELECT {select_list}"
            f" FROM {self.qualified_name} WHERE {condition} ORDER BY rowid"
        )
        return row_count


@contextmanager
def copy_schema(
    session: Session, target: Path, *, resume: bool = False
) -> Iterator[list[TableCopy]]:
    """Create `target` with the store's tables, views and macros, and yield the tables to fill.

    With `resume`, `target` already has them.
    """
    database = quote_identifier(session.fetch_value("SELECT current_database()"))
    tables = session.fetch_rows(
        "SELECT schema_name, table_name, list(column_name) FROM duckdb_columns()"
        " WHERE table_oid IN (SELECT table_oid FROM duckdb_tables()"
        " WHERE database_name = current_database()) GROUP BY 1, 2 ORDER BY min(table_oid)"
    )
    execute = session.connection.execute
    execute(
        f"ATTACH {quote_literal(str(target))} AS {_TARGET} (READ_WRITE, STORAGE_VERSION 'v1.4.0')"
    )
    if not resume:
        execute(f"COPY FROM DATABASE {database} TO {_TARGET} (SCHEMA)")
    yield [TableCopy(session, *table) for table in tables]
    execute(f"CHECKPOINT {_TARGET}; DETACH {_TARGET}")
