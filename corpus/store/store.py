"""`Store`, the entry point for reading and writing a database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corpus.errors import StoreError, format_option, is_command_line
from corpus.store.engine.connection import connect, create_database
from corpus.store.engine.session import Revision, Session
from corpus.store.engine.upgrade import is_up_to_date, upgrade, write_empty_store
lazy from corpus.store.tables.works import refresh_works


class Store:
    """A database path. The file is open, and locked, only inside `read` and `write`.

    Those blocks don't nest. Parse, match and train outside them, so that other processes can
    acquire the lock.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, include_unreliable: bool = False
    ) -> None:
        path = path or os.environ.get("CORPUS_DB") or "corpus.duckdb"
        self.path = Path(path).expanduser().resolve()
        self.include_unreliable = include_unreliable  # See `sets.exclude_unreliable`.

    def exists(self) -> bool:
        """Return whether the file exists and is not empty."""
        return self.path.exists() and self.path.stat().st_size > 0

    def check_exists(self) -> None:
        """Raise StoreError if there is no store at the path."""
        if not self.exists():
            option = format_option("db" if is_command_line.get() else "path")
            raise StoreError(
                f"There is no store at {self.path}. Create one with `corpus ingest PATH` or "
                f"`corpus demo`, or name another with {option}."
            )

    def create(self) -> None:
        """Create the store if it is missing, or upgrade it. This adds no revision."""
        with self.write(""):
            pass

    @contextmanager
    def read(self, as_of: int | str | None = None) -> Iterator[Session]:
        """Yield a read-only session. With `as_of`, a revision or tag, views show that state."""
        self.check_exists()
        while True:
            with connect(self.path, read_only=True) as connection:
                if is_up_to_date(connection, self.path):
                    session = Session(connection)
                    if as_of is not None:
                        connection.execute(f"SET VARIABLE as_of = {session.find_revision(as_of)}")
                    if self.include_unreliable:
                        connection.execute("SET VARIABLE include_unreliable = true")
                    yield session
                    return
            self.create()

    @contextmanager
    def write(self, message: str) -> Iterator[Revision]:
        """Yield a revision, which is committed unless the block raises an exception."""
        if not self.exists():
            create_database(self.path, write_empty_store)
        with connect(self.path, read_only=False) as connection:
            if not is_up_to_date(connection, self.path):
                upgrade(connection, self.path)
            connection.begin()
            revision = Revision(connection, message)
            yield revision
            if not revision.changed_tables.isdisjoint(("stored_pieces", "stored_metadata")):
                refresh_works(revision)
            revision.finish()
