"""Creating a store, and upgrading its tables and views to this release."""

import hashlib
import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from duckdb import DuckDBPyConnection
lazy import sqlalchemy as sa
lazy from alembic import command
lazy from alembic.config import Config
lazy from duckdb_sqlalchemy import ConnectionWrapper

from corpus.errors import StoreError
from corpus.store.engine import views
from corpus.store.engine.connection import connect, create_cursor
from corpus.store.engine.session import Session
from corpus.store.engine.sql_text import quote_identifier, quote_literal
from corpus.store.engine.wal import list_wal_paths
lazy from corpus.store.tables.derived import add_missing_qualities, add_missing_timings
lazy from corpus.store.tables.works import add_missing_fingerprints

NEW_STORE_SCRIPT = "new_store.sql"
_CACHE_DIRECTORY = Path(__file__).with_name("__pycache__")


@cache
def list_format_versions() -> list[str]:
    """Return the format versions, oldest first, from the names of the migration files."""
    names = (path.name for path in (_get_migrations_directory() / "versions").iterdir())
    return sorted(name.split("_")[0] for name in names if name[0].isdigit())


def is_up_to_date(connection: DuckDBPyConnection, path: Path) -> bool:
    """Return whether the store has this release's tables and views."""
    if _get_format_version(connection, path) != list_format_versions()[-1]:
        return False
    stored = connection.execute("SELECT name, checksum FROM stored_view_files").fetchall()
    return dict(stored) == views.compute_view_checksums()


def upgrade(connection: DuckDBPyConnection, path: Path) -> None:
    """Create or migrate the tables, after a backup if they hold data, and recreate the views."""
    if _get_format_version(connection, path) is None:
        # What the migrations would make, in a tenth of the time that importing Alembic takes.
        tables = (_get_migrations_directory() / NEW_STORE_SCRIPT).read_text(encoding="utf-8")
        connection.execute(f"BEGIN; {tables} COMMIT")
    version = _get_format_version(connection, path)
    if version != list_format_versions()[-1]:
        if connection.sql("FROM stored_revisions LIMIT 1").fetchall():
            backup_path = path.with_name(f"{path.name}.{version}.{time.time_ns() // 10**6}.backup")
            _write_backup(connection, path, backup_path)
            logging.getLogger("corpus").warning("Upgrading %s; its backup is %s", path, backup_path)
        migrate(connection)
    connection.begin()
    views.create_views(connection)
    for add_missing_rows in (add_missing_qualities, add_missing_timings, add_missing_fingerprints):
        add_missing_rows(Session(connection))
    connection.commit()


def _get_migrations_directory() -> Path:
    # Every first access needs it, and importlib.resources takes milliseconds to import.
    return Path(import_module("corpus.migrations").__path__[0])


def _write_backup(connection: DuckDBPyConnection, path: Path, backup_path: Path) -> None:
    temporary_path = path.with_name(f".{path.name}.unfinished")  # A kill leaves no partial backup.
    for leftover in (temporary_path, *list_wal_paths(temporary_path)):
        leftover.unlink(missing_ok=True)
    # DuckDB makes the copy, since reading the store as a plain file would drop its lock.
    database = quote_identifier(Session(connection).fetch_value("SELECT current_database()"))
    connection.execute(
        f"ATTACH {quote_literal(str(temporary_path))} AS backup"
        f" (READ_WRITE, STORAGE_VERSION 'v1.4.0'); COPY FROM DATABASE {database} TO backup;"
        "CHECKPOINT backup; DETACH backup"
    )
    temporary_path.replace(backup_path)


def _get_format_version(connection: DuckDBPyConnection, path: Path) -> str | None:
    """Return the store's format version, or None for a database with nothing in it."""
    try:
        ((version,),) = connection.execute(
            "SELECT version_num FROM alembic_version, (SELECT count(*) FROM stored_revisions)"
        ).fetchall()
    except duckdb.CatalogException:
        if not connection.sql("FROM duckdb_tables() LIMIT 1").fetchall():
            return None
        raise StoreError(f"{path} is a database, but not a corpus store.") from None
    if version not in list_format_versions():
        raise StoreError(
            f"{path} was written by a newer release (format {version}; this one knows up to "
            f"{list_format_versions()[-1]}). Upgrade performance-corpus to open it."
        )
    return str(version)


def write_empty_store(path: Path) -> None:
    """Write a store with tables and views but no data to `path`, which must not be open.

    Creating the views takes most of a second, so the file is cached beside the bytecode.
    """
    cached_path = _CACHE_DIRECTORY / f"empty-{_compute_schema_checksum()}.duckdb"
    with suppress(OSError):
        shutil.copyfile(cached_path, path)
        return
    path.unlink(missing_ok=True)
    with connect(path, read_only=False) as connection:
        upgrade(connection, path)
    temporary_path = cached_path.with_suffix(f".{os.getpid()}")
    with suppress(OSError):  # The installation may be read-only.
        for outdated in _CACHE_DIRECTORY.glob("empty-*"):
            outdated.unlink()
        with path.open("rb") as source, temporary_path.open("wb") as target:
            shutil.copyfileobj(source, target)
            target.flush()
            os.fsync(target.fileno())
        temporary_path.replace(cached_path)


def _compute_schema_checksum() -> str:
    tables = (_get_migrations_directory() / NEW_STORE_SCRIPT).read_text(encoding="utf-8")
    sources = [duckdb.__version__, tables, *views.compute_view_checksums().values()]
    return hashlib.sha256("\n".join(sources).encode()).hexdigest()[:16]


@contextmanager
def _configure_alembic(connection: DuckDBPyConnection) -> Iterator[Config]:
    # First, because the dialect registers with Alembic only if that is already imported.
    config = Config()
    config.set_main_option("script_location", str(_get_migrations_directory()).replace("%", "%%"))
    engine = sa.create_engine(
        "duckdb://",
        creator=lambda: ConnectionWrapper(create_cursor(connection)),
        poolclass=sa.NullPool,
    )
    with engine.begin() as transaction:
        config.attributes["connection"] = transaction
        yield config


@contextmanager
def open_alembic_config(path: Path) -> Iterator[Config]:
    """Yield a configuration for running Alembic's commands on a store, in one transaction."""
    with connect(path, read_only=False) as connection, _configure_alembic(connection) as config:
        yield config


def build_new_store_script() -> str:
    """Return SQL that makes the tables which the migrations make."""
    lines = ["-- Written from the migrations by `python -m corpus.migrations`. Don't edit it."]
    with (
        TemporaryDirectory() as directory,
        connect(Path(directory, "new"), read_only=False) as connection,
    ):
        migrate(connection)
        tables = connection.sql("SELECT table_name, sql, comment FROM duckdb_tables() ORDER BY 1")
        for name, statement, comment in tables.fetchall():
            lines.append(statement)
            if comment:
                lines.append(f"COMMENT ON TABLE {name} IS {quote_literal(comment)};")
        ((version,),) = connection.sql("FROM alembic_version").fetchall()
    return "\n".join([*lines, f"INSERT INTO alembic_version VALUES ({quote_literal(version)});\n"])


def migrate(connection: DuckDBPyConnection) -> None:
    """Bring the tables to the newest version, or leave them as they were."""
    try:
        with _configure_alembic(connection) as config:
            command.upgrade(config, "head")
            # So that the views are remade, also after a kill before that step.
            config.attributes["connection"].exec_driver_sql(
                "UPDATE stored_view_files SET checksum = ''"
            )
    except sa.exc.DBAPIError as error:
        raise StoreError(f"The store's upgrade failed and was undone: {error.orig}") from error
