"""SQL from the dashboard runs in a child process that can only read the store.

Limits inside one process don't hold: some functions allocate past DuckDB's memory limit, and
reading the store as a plain file would drop this process's lock on it.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import pyarrow as pa
lazy import psutil

from corpus.errors import CorpusError, QueryError
from corpus.store import Store
from corpus.store.engine.connection import LOCK_TIMEOUT_SEC, OUT_OF_MEMORY_MESSAGE, discard_instance
from corpus.store.query import user_sql

_EXIT_REJECTED, _EXIT_TIMEOUT, _EXIT_OUT_OF_MEMORY, _EXIT_TRUNCATED = 3, 4, 5, 6
_POLL_SEC = 0.02
_LIMIT_ADVICE = "Narrow it, or run it in a terminal with `corpus sql`."
_SETTINGS = (
    "threads = 2",
    "temp_directory = ''",
    "autoload_known_extensions = false",
    "enable_external_access = false",
    # Without this, the store's own file would stay open to COPY and read_blob.
    "disabled_filesystems = 'LocalFileSystem'",
    "lock_configuration = true",
)
_semaphore = threading.Semaphore(2)


@dataclass(frozen=True)
class QueryLimits:
    """The resources that one sandboxed query may use."""

    timeout_sec: float = 20
    max_memory_mb: int = 2000
    max_rows: int = 100_000
    max_result_mb: int = 50


@dataclass(frozen=True)
class QueryResult:
    """The rows of a sandboxed query."""

    rows: pa.Table
    is_truncated: bool  # Whether the query had more rows than the limits allow.


def run_sandboxed(
    store: Store,
    query: str,
    *,
    as_of: int | str | None = None,
    limits: QueryLimits | None = None,
    on_wait: Callable[[], object] = lambda: None,
) -> QueryResult:
    """Return the result of `query` within `limits`. An exception from `on_wait` cancels it."""
    limits = limits or QueryLimits()
    request = {"path": str(store.path), "query": query, "as_of": as_of, "limits": asdict(limits)}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with (
        _semaphore,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child,
    ):
        try:
            status, output = _supervise_child(child, json.dumps(request).encode(), limits, on_wait)
        finally:
            child.kill()
    if status in (0, _EXIT_TRUNCATED):
        return QueryResult(pa.ipc.open_stream(output).read_all(), status == _EXIT_TRUNCATED)
    messages = {
        _EXIT_REJECTED: output.decode(errors="replace"),
        _EXIT_TIMEOUT: f"The query was stopped at the limit of {limits.timeout_sec:g} s. "
        + _LIMIT_ADVICE,
        _EXIT_OUT_OF_MEMORY: f"The query needs more than {limits.max_memory_mb} MB of memory. "
        + _LIMIT_ADVICE,
    }
    raise QueryError(messages.get(status, f"The query ended its process with status {status}."))


def _supervise_child(
    child: subprocess.Popen[bytes],
    request: bytes,
    limits: QueryLimits,
    on_wait: Callable[[], object],
) -> tuple[int, bytes]:
    process, outputs = psutil.Process(child.pid), []
    reader_thread = threading.Thread(target=lambda: outputs.append(child.communicate(request)[0]))
    reader_thread.start()
    deadline = time.monotonic() + LOCK_TIMEOUT_SEC + limits.timeout_sec
    try:
        while reader_thread.is_alive():
            with suppress(psutil.NoSuchProcess):
                if process.memory_info().rss > limits.max_memory_mb * 2**20:
                    return _EXIT_OUT_OF_MEMORY, b""
            if time.monotonic() > deadline:
                return _EXIT_TIMEOUT, b""
            on_wait()
            reader_thread.join(_POLL_SEC)
        return child.returncode, outputs[0]
    finally:
        child.kill()
        reader_thread.join()


def _run_request(request: dict[str, Any]) -> QueryResult:
    limits = QueryLimits(**request["limits"])
    with Store(request["path"]).read(request["as_of"]) as session:
        # The clock starts once the store is free, and runs here so that it outlives the parent.
        timer = threading.Timer(limits.timeout_sec, os._exit, [_EXIT_TIMEOUT])
        timer.daemon = True
        timer.start()
        discard_instance()
        for setting in (f"memory_limit = '{limits.max_memory_mb * 3 // 4}MB'", *_SETTINGS):
            session.connection.execute(f"SET {setting}")
        with user_sql.stream_query(session, request["query"]) as reader:
            return _read_within_limits(reader, limits)


def _read_within_limits(reader: pa.RecordBatchReader, limits: QueryLimits) -> QueryResult:
    rows, max_bytes = reader.schema.empty_table(), limits.max_result_mb * 2**20
    for batch in reader:
        rows = pa.concat_tables([rows, pa.Table.from_batches([batch])])
        if rows.num_rows > limits.max_rows or rows.nbytes > max_bytes:
            rows = rows.slice(0, limits.max_rows)
            while rows.num_rows and rows.nbytes > max_bytes:
                rows = rows.slice(0, rows.num_rows // 2)
            return QueryResult(rows, is_truncated=True)
    return QueryResult(rows, is_truncated=False)


def _serve_parent() -> int:
    try:
        result = _run_request(json.load(sys.stdin))
    except CorpusError as error:
        message = str(error)
        if "disabled by configuration" in message:
            message = "SQL here reads the store and no other file. For files, use `corpus sql`."
        sys.stdout.buffer.write(message[:4000].encode())
        return _EXIT_OUT_OF_MEMORY if message == OUT_OF_MEMORY_MESSAGE else _EXIT_REJECTED
    with pa.ipc.new_stream(sys.stdout.buffer, result.rows.schema) as writer:
        writer.write_table(result.rows)
    return _EXIT_TRUNCATED if result.is_truncated else 0


if __name__ == "__main__":
    sys.exit(_serve_parent())
