"""Attaching the database file for one operation, and waiting for other processes' locks.

Starting a DuckDB instance takes longer than a small query, so each process keeps an idle one. It
holds no file and no lock.
"""

import atexit
import logging
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
lazy import random

import duckdb

from corpus.errors import QueryError, StoreError
from corpus.store.engine.sql_text import quote_literal
from corpus.store.engine.wal import find_damaged_wal, list_wal_paths

DEFAULT_MEMORY_LIMIT = "2500MB"
LOCK_TIMEOUT_SEC = 300.0
_LOCK_WARNING_DELAY_SEC = 1.0
_DATABASE_ALIAS = "store"
OUT_OF_MEMORY_MESSAGE = (
    f"The query needs more memory than its limit, by default {DEFAULT_MEMORY_LIMIT}. "
    "Raise that with CORPUS_MEMORY, such as CORPUS_MEMORY=8GB."
)
_DISK_FULL_MESSAGE = (
    "The disk is full. Earlier revisions are intact: free some space and run the command again."
)
_REPAIR_ADVICE = "`corpus repair` recovers what it can into a new file."
_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "storage_compatibility_version": "v1.4.0",  # So that users' older clients open the file.
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "enable_external_file_cache": False,
}
_idle_instances: dict[str, duckdb.DuckDBPyConnection] = {}  # By memory limit.
_active_instances: list[duckdb.DuckDBPyConnection] = []
# Within a process, DuckDB refuses to mix read-only and writing connections to one file.
_lock = threading.RLock()
_log = logging.getLogger("corpus")


@contextmanager
def connect(path: Path, *, read_only: bool) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection to `path`. The file is locked until the block ends."""
    try:
        with _lock, acquire_instance() as instance:
            if list_wal_paths(path):
                _verify_wal(instance, path)
            _attach_with_retry(instance, path, read_only)
            with create_cursor(instance) as connection:
                yield connection
            _detach(instance, path, read_only)
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise StoreError(_describe_error(path, error)) from error
    except duckdb.OutOfMemoryException as error:
        raise StoreError(OUT_OF_MEMORY_MESSAGE) from error
    except (duckdb.Error, QueryError) as error:
        if "Corrupt database file" in str(error):  # DuckDB has no exception type for it.
            raise StoreError(_describe_error(path, error)) from error
        raise
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB's error for SIGINT.
            raise KeyboardInterrupt from None
        raise


def create_cursor(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Return another connection to the attached store."""
    cursor = connection.cursor()
    # DuckDB underestimates the size of many views, and would pick a nested loop for ASOF joins.
    cursor.execute(
        f"USE {_DATABASE_ALIAS}; SET enable_progress_bar = false; SET asof_loop_join_threshold = 0"
    )
    # The first lets a filter pass a join into a lateral view, and the second saves planning time.
    # Neither changes a result, and a later DuckDB may lack them.
    with suppress(duckdb.CatalogException, duckdb.ParserException):
        cursor.execute(
            "SET delim_join_as_cte = false; SET disabled_optimizers = 'projection_placement'"
        )
    return cursor


def create_database(path: Path, initialize: Callable[[Path], None]) -> None:
    """Create `path` atomically from the temporary file that `initialize` writes."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as directory:
            temporary_path = Path(directory, "new.duckdb")
            initialize(temporary_path)
            if path.is_file() and path.stat().st_size == 0:  # As left by mktemp.
                temporary_path.replace(path)
            else:
                # Fails if another process was first, or without hard links. ATTACH handles both.
                with suppress(OSError):
                    path.hardlink_to(temporary_path)
    except OSError as error:
        raise StoreError(f"Can't create a store at {path}: {error.strerror}.") from error


def _verify_wal(instance: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Refuse a damaged log before a writer truncates it."""
    # Waits for a live writer, and proves that no other connection in this process holds the lock.
    _attach_with_retry(instance, path, read_only=True)
    instance.execute(f"DETACH {_DATABASE_ALIAS}")
    if log_path := find_damaged_wal(path):
        raise StoreError(f"The write-ahead log {log_path} is damaged. {_REPAIR_ADVICE}")


def _detach(instance: duckdb.DuckDBPyConnection, path: Path, read_only: bool) -> None:
    try:
        if not read_only:
            instance.execute(f"CHECKPOINT {_DATABASE_ALIAS}")  # DETACH alone may hide a failure.
        instance.execute(f"DETACH {_DATABASE_ALIAS}")
    except duckdb.Error as error:
        if read_only:  # The sandbox's locked configuration forbids it.
            discard_instance()
            return
        reason = "the disk is full" if _is_disk_full(error) else error
        raise StoreError(
            f"The last revision is in {path}.wal, but could not be written to {path}: {reason}. "
            "A copy of that file alone lacks the revision, so keep the two together. The next "
            "write that succeeds merges them."
        ) from error


def _attach_with_retry(instance: duckdb.DuckDBPyConnection, path: Path, read_only: bool) -> None:
    start_sec = time.monotonic()
    has_warned = False
    # The prefix stops DuckDB from opening a CSV or SQLite file as if it were a database.
    source, mode = quote_literal(f"duckdb:{path}"), "READ_ONLY" if read_only else "READ_WRITE"
    while True:
        try:
            inode = _get_inode(path)
            instance.execute(f"ATTACH {source} AS {_DATABASE_ALIAS} ({mode})")
            if _get_inode(path) == inode:
                return
            # A purge swapped the file between our opening and locking it.
            instance.execute(f"DETACH {_DATABASE_ALIAS}")
        except duckdb.ResourceInUseException as error:
            raise StoreError(
                f"{path} is already open in this process. Close that connection and try again."
            ) from error
        except duckdb.Error as error:
            if _is_disk_full(error) or _is_corruption(error):
                raise StoreError(_describe_error(path, error)) from error
            if not re.search("set lock on file|already open in|used by another", str(error)):
                raise StoreError(f"Can't open {path} as a store: {error}") from error
            pid_match = re.search(r"PID \d+", str(error))
            lock_holder = pid_match[0] if pid_match else "another process"
            waited_sec = time.monotonic() - start_sec
            if waited_sec > LOCK_TIMEOUT_SEC:
                raise StoreError(
                    f"{lock_holder} has locked {path} for {LOCK_TIMEOUT_SEC:.0f} s. Close it there."
                ) from error
            if waited_sec > _LOCK_WARNING_DELAY_SEC and not has_warned:
                _log.warning("%s is in use: waiting for %s", path, lock_holder)
                has_warned = True
            time.sleep(random.uniform(0.005, 0.03))


def _is_disk_full(error: Exception) -> bool:
    # The messages of Linux, macOS and Windows.
    return bool(re.search("No space left|quota exceeded|not enough space", str(error)))


def _is_corruption(error: Exception) -> bool:
    return bool(re.search("Corrupt|checksum|replaying WAL|WAL was created", str(error)))


def _describe_error(path: Path, error: Exception) -> str:
    if _is_disk_full(error):
        return _DISK_FULL_MESSAGE
    if _is_corruption(error):
        return f"{path} is damaged ({error}). {_REPAIR_ADVICE}"
    return f"{path}: {error}"


def _get_inode(path: Path) -> int | None:
    return path.stat().st_ino if path.exists() else None


@contextmanager
def acquire_instance() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a DuckDB instance. It is reused unless the block fails or discards it."""
    memory_limit = os.environ.get("CORPUS_MEMORY") or DEFAULT_MEMORY_LIMIT
    instance = _idle_instances.pop(memory_limit, None) or _create_instance(memory_limit)
    _active_instances.append(instance)
    try:
        yield instance
        if instance in _active_instances:
            _close_idle_instances()
            _idle_instances[memory_limit] = instance
    finally:
        if instance in _active_instances:
            _active_instances.remove(instance)
        if _idle_instances.get(memory_limit) is not instance:
            instance.close()


def start_instance() -> None:
    """Start the process's instance now, so that the first operation does not wait for it."""
    with acquire_instance():
        pass


def discard_instance() -> None:
    """Close the active instance after this operation, so that changed settings don't persist."""
    _active_instances.clear()


def _create_instance(memory_limit: str) -> duckdb.DuckDBPyConnection:
    # Readers in several processes would otherwise spill into one directory.
    spill_directory = Path(tempfile.gettempdir(), f"corpus-{os.getpid()}-{os.urandom(6).hex()}")
    config = _CONFIG | {"memory_limit": memory_limit, "temp_directory": str(spill_directory)}
    try:
        return duckdb.connect(config=config)
    except duckdb.ParserException as error:
        raise StoreError(
            f"CORPUS_MEMORY is {memory_limit!r}. Set it to a size, such as 8GB."
        ) from error


def _close_idle_instances() -> None:
    while _idle_instances:
        _idle_instances.popitem()[1].close()


atexit.register(_close_idle_instances)
if os.name == "posix":
    os.register_at_fork(before=_close_idle_instances)  # Its threads would be missing in the child.
