"""Read-only SQL, and the example queries in schema/cookbook."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import pyarrow as pa

from corpus.errors import CorpusError
from corpus.reporting import tables
from corpus.runtime.files import OutputPolicy
from corpus.store import Store
from corpus.store.engine.session import Parameters
from corpus.store.query import user_sql

_SUFFIX_FORMATS = {".csv": "csv", ".json": "json", ".parquet": "parquet", ".txt": "table"}


@contextmanager
def stream_sql(
    store: Store, query: str, parameters: Parameters = (), *, as_of: int | str | None = None
) -> Iterator[pa.RecordBatchReader]:
    """Yield a result in batches. The store stays open for reading until the block ends."""
    with store.read(as_of) as session, user_sql.stream_query(session, query, parameters) as reader:
        yield reader


def run_sql(
    store: Store, query: str, parameters: Parameters = (), *, as_of: int | str | None = None
) -> pa.Table:
    """Return the complete result of `query`."""
    with stream_sql(store, query, parameters, as_of=as_of) as reader:
        return reader.read_all()


def export_sql(
    store: Store,
    query: str,
    path: Path,
    *,
    as_of: int | str | None = None,
    file_format: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the result to `path`. The default `file_format` follows from its suffix."""
    file_format = file_format or _SUFFIX_FORMATS.get(path.suffix.lower(), "")
    if file_format not in _SUFFIX_FORMATS.values():
        raise CorpusError(f"End the name {path} in .csv, .json or .parquet, or give a format.")
    # A string literal in the query may name a file that it reads.
    inputs = [
        Path(name)
        for name in re.findall(r"['\"]([^'\"\0]+)['\"]", query)
        if name.endswith(path.name)
    ]
    policy = OutputPolicy(overwrite, store, inputs, is_report=True)
    with policy.open_path(path) as temporary_path, stream_sql(store, query, as_of=as_of) as reader:
        if file_format == "parquet":
            with temporary_path.open("wb") as binary:
                tables.write_parquet(reader, binary)
        else:
            with temporary_path.open("w", encoding="utf-8", newline="") as text:
                tables.TEXT_WRITERS[file_format](reader, text)


@dataclass(frozen=True)
class CookbookQuery:
    """An example query."""

    title: str
    description: str
    sql: str


def list_cookbook_queries() -> list[CookbookQuery]:
    """Return the example queries. A file's first comment line is its title."""
    queries = []
    for path in sorted((files("corpus.schema") / "cookbook").iterdir(), key=lambda p: p.name):
        lines = path.read_text(encoding="utf-8").splitlines()
        title, *description = (line.removeprefix("-- ") for line in lines if line.startswith("--"))
        sql = "\n".join(line for line in lines if not line.startswith("--"))
        queries.append(CookbookQuery(title, " ".join(description), sql))
    return queries
