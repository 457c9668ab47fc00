"""Queries on an open store (`Session`), and one versioned write (`Revision`)."""

import getpass
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, cast

from duckdb import DuckDBPyConnection
lazy import pyarrow as pa

from corpus.errors import NotFoundError
from corpus.store.engine.sql_text import quote_identifier
lazy from corpus.store.engine.arrow import build_column, build_table

Parameters = Sequence[object] | Mapping[str, object]


class Session:
    """An open connection. Results are fetched completely, so none keeps the file locked."""

    def __init__(self, connection: DuckDBPyConnection) -> None:
        self._connection = connection

    @property
    def connection(self) -> DuckDBPyConnection:
        return self._connection

    def fetch_table(self, query: str, parameters: Parameters = ()) -> pa.Table:
        """Return the result as an Arrow table."""
        return self.connection.sql(query, params=parameters or None).to_arrow_table()

    def fetch_rows(self, query: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]:
        """Return the result as tuples."""
        return self.connection.execute(query, parameters).fetchall()

    def fetch_records(self, query: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        """Return the result as dicts by column name."""
        result = self.connection.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def fetch_value(self, query: str, parameters: Parameters = ()) -> Any:
        """Return the first value of the first row, or None."""
        rows = self.fetch_rows(query, parameters)
        return rows[0][0] if rows else None

    def fetch_list(self, query: str, parameters: Parameters = ()) -> list[Any]:
        """Return the first value of each row."""
        return [row[0] for row in self.fetch_rows(query, parameters)]

    def fetch_objects[Row](
        self, row_type: type[Row], from_clause: str, parameters: Parameters = ()
    ) -> list[Row]:
        """Return instances of the dataclass `row_type`, whose fields name the columns to select."""
        names = ", ".join(quote_identifier(column.name) for column in fields(cast(Any, row_type)))
        records = self.fetch_records(f"SELECT {names} {from_clause}", parameters)
        return [row_type(**record) for record in records]

    def has_rows(self, query: str, parameters: Parameters = ()) -> bool:
        """Return whether the result has any row."""
        return bool(self.fetch_value(f"SELECT EXISTS ({query})", parameters))

    def get_last_revision(self) -> int:
        """Return the highest revision number, or 0 for an empty store."""
        return int(self.fetch_value("SELECT coalesce(max(revision), 0) FROM stored_revisions"))

    def find_revision(self, number_or_tag: int | str | None) -> int:
        """Return the number of a revision or tag. None means the last revision."""
        if number_or_tag is None:
            return self.get_last_revision()
        number = self.fetch_value(
            "SELECT revision FROM stored_revisions WHERE revision::VARCHAR = $1"
            " UNION ALL SELECT revision FROM stored_tags WHERE tag = $1",
            [str(number_or_tag).strip()],
        )
        if number is None:
            raise NotFoundError(
                f"There is no revision or tag {number_or_tag!r}. "
                f"The last revision is {self.get_last_revision()}; `corpus log` lists them."
            )
        return int(number)


class Revision(Session):
    """A transaction that adds and closes rows under one revision number.

    Added rows are buffered until the next query, because one large insert is much faster. Table
    names and conditions come from the store's code, never from users.
    """

    def __init__(self, connection: DuckDBPyConnection, message: str) -> None:
        super().__init__(connection)
        self.message = message
        self.undoes: int | None = None
        self.has_changes = False
        self.changed_tables: set[str] = set()
        self._pending_rows: defaultdict[str, list[pa.Table]] = defaultdict(list)
        self._last_ids: dict[str, int] = {}
        self._ids_by_key: dict[tuple[str, ...], dict[tuple[object, ...], int]] = {}
        self.number = self.get_last_revision() + 1

    @property
    def connection(self) -> DuckDBPyConnection:
        self.flush()
        return self._connection

    def add(self, table: str, rows: pa.Table | None = None, /, **constants: object) -> None:
        """Add `rows` with the `constants` as further columns, or the constants as one row."""
        count = 1 if rows is None else rows.num_rows
        if count == 0:
            return
        columns = {} if rows is None else dict(zip(rows.column_names, rows.columns, strict=True))
        for name, value in constants.items():
            column = build_column([value])
            columns[name] = column if count == 1 else pa.repeat(column[0], count)
        self._pending_rows[table].append(pa.table(columns))
        self._record_change(table)

    def close(self, table: str, condition: str = "true", /, **equal: object) -> int:
        """Close the current rows that meet `condition` and `equal`. Return their count."""
        where, values = _build_current_filter(condition, equal)
        statement = f"UPDATE {table} SET valid_to = {self.number} {where}"
        if count := int(self.fetch_value(statement, values)):
            self._record_change(table)
        return count

    def replace(self, table: str, equal: Mapping[str, object], **changes: object) -> None:
        """Replace the current rows that have the values `equal` by copies with the `changes`."""
        where, values = _build_current_filter("true", equal)
        rows = self.fetch_records(
            f"SELECT * EXCLUDE (valid_from, valid_to) FROM {table} {where}", values
        )
        changed = [row | changes for row in rows]
        if changed != rows:
            self.close(table, **equal)
            self.add(table, build_table(changed))

    def allocate_id(self, table: str, id_column: str) -> int:
        """Return an id that no row, current or past, has."""
        if table not in self._last_ids:
            relation = self._connection.sql(f"SELECT coalesce(max({id_column}), 0) FROM {table}")
            self._last_ids[table] = relation.fetchall()[0][0]
        self._last_ids[table] += 1
        return self._last_ids[table]

    def get_or_allocate_id(self, table: str, id_column: str, **key: object) -> tuple[int, bool]:
        """Return the id of the current row with this key, or a new id and True.

        With a new id, the caller adds the row.
        """
        lookup = (table, *key)
        if lookup not in self._ids_by_key:
            current = self._connection.table(table)
            if "valid_to" in current.columns:
                current = current.filter("valid_to IS NULL")
            rows = current.select(id_column, *key).fetchall()
            self._ids_by_key[lookup] = {row[1:]: row[0] for row in rows}
        ids_by_key, values = self._ids_by_key[lookup], tuple(key.values())
        is_new = values not in ids_by_key
        if is_new:
            ids_by_key[values] = self.allocate_id(table, id_column)
        return ids_by_key[values], is_new

    def finish(self) -> None:
        """Commit. A write that changed nothing leaves no revision."""
        if not self.has_changes:
            self._connection.rollback()
            return
        now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
        self.connection.execute(
            "INSERT INTO stored_revisions VALUES (?, ?, ?, ?, ?)",
            [self.number, now, _get_author(), self.message, self.undoes],
        )
        self._connection.commit()

    def _record_change(self, table: str) -> None:
        self.has_changes = True
        self.changed_tables.add(table)

    def flush(self) -> None:
        """Insert the buffered rows. Every query does this first."""
        while self._pending_rows:
            table, parts = self._pending_rows.popitem()
            rows = pa.concat_tables(parts, promote_options="permissive").combine_chunks()
            is_versioned = "valid_from" in self._connection.table(table).columns
            valid_from = f", {self.number} AS valid_from" if is_versioned else ""
            self._connection.register("added_rows", rows)
            self._connection.execute(
                f"INSERT INTO {table} BY NAME SELECT *{valid_from} FROM added_rows"
            )
            self._connection.unregister("added_rows")


def _build_current_filter(condition: str, equal: Mapping[str, object]) -> tuple[str, list[object]]:
    predicates = [
        f"{quote_identifier(name)} {'IS NULL' if value is None else '= ?'}"
        for name, value in equal.items()
    ]
    where = " AND ".join(["WHERE valid_to IS NULL", f"({condition})", *predicates])
    return where, [value for value in equal.values() if value is not None]


def _get_author() -> str:
    try:
        return os.environ.get("CORPUS_AUTHOR") or getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        return "unknown"
