"""Running a user's own SQL, read-only and exactly as typed."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from corpus.errors import QueryError
from corpus.store import Session
from corpus.store.engine.connection import OUT_OF_MEMORY_MESSAGE, discard_instance
from corpus.store.engine.session import Parameters
from corpus.store.tables.user_views import register_user_views

_TYPES = duckdb.StatementType
# CREATE can make only temporary objects here, and MULTI is a PIVOT. COPY could overwrite files.
_ALLOWED_TYPES = (_TYPES.SELECT, _TYPES.CREATE, _TYPES.SET, _TYPES.MULTI)
_EXPLAIN = re.compile(r"^(\s|--.*\n)*explain\s+(analy[sz]e\b|\((analy|format)[\w\s,]*\))?", re.I)
_BATCH_ROWS = 100_000


@contextmanager
def stream_query(
    session: Session, query: str, parameters: Parameters = ()
) -> Iterator[pa.RecordBatchReader]:
    """Yield a reader of the last statement's result. The session can't be reused afterwards."""
    try:
        statements = session.connection.extract_statements(query)
        for statement in statements:
            if statement.type == _TYPES.EXPLAIN:  # With ANALYZE, it runs what it explains.
                explained = _EXPLAIN.sub("", statement.query, count=1)
                statement = session.connection.extract_statements(explained)[-1]
            if statement.type not in _ALLOWED_TYPES:
                raise QueryError(
                    f"SQL is read-only here, so {statement.type.name} is refused. "
                    "Commands change the store, and -o writes a result to a file."
                )
            if statement.type != _TYPES.SELECT:
                discard_instance()
        register_user_views(session, query)
        result = session.connection.sql(query, params=parameters or None) if statements else None
        if result is None:
            raise QueryError("The SQL gives no result. End it with a SELECT.")
        with result.to_arrow_reader(_BATCH_ROWS) as reader, ThreadPoolExecutor(1) as thread:
            try:
                yield pa.RecordBatchReader.from_batches(
                    reader.schema, _read_batches(reader, thread)
                )
            finally:
                session.connection.interrupt()  # Or closing would wait for an unfinished query.
    except duckdb.OutOfMemoryException as error:
        raise QueryError(OUT_OF_MEMORY_MESSAGE) from error
    except duckdb.Error as error:
        raise QueryError(str(error)) from error
    except OSError as error:
        # A query that fails after its first batch reaches us through Arrow, without an errno.
        if error.errno is None:
            raise QueryError(str(error)) from error
        raise


def _read_batches(
    reader: pa.RecordBatchReader, thread: ThreadPoolExecutor
) -> Iterator[pa.RecordBatch]:
    """Yield batches that another thread waits for, because Arrow's wait ignores SIGINT."""
    while (batch := thread.submit(next, reader, None).result()) is not None:
        yield batch
