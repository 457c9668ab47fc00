"""Salvaging a damaged store into a new file. The original is only read.

DuckDB refuses a block whose checksum is wrong, although most of its bytes may be right. A working
copy gets new checksums so that it can be read, and whatever came from those blocks is reported as
unverified.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

import duckdb
import numpy as np

from corpus.errors import StoreError
from corpus.store.engine.connection import connect
from corpus.store.engine.copying import TableCopy, copy_schema
from corpus.store.engine.session import Session
from corpus.store.engine.sql_text import quote_literal
from corpus.store.engine.wal import find_commit_offsets, list_wal_paths

_HEADER_COUNT, _HEADER_BYTES, _BLOCK_BYTES = 3, 4096, 2**18
_CHECKSUM_SEED, _CHECKSUM_MULTIPLIER = np.uint64(5381), np.uint64(0xBF58476D1CE4E5B9)
_ROW_GROUP_ROWS = 122_880
_READ_ERRORS = (StoreError, duckdb.Error, UnicodeDecodeError)


class RepairStatus(StrEnum):
    """The outcome for one part of a repaired store."""

    VERIFIED = "verified"
    REBUILT = "rebuilt"
    UNVERIFIED = "unverified"
    LOST = "lost"


@dataclass(frozen=True)
class RepairItem:
    """One row of a repair report."""

    part: str
    status: RepairStatus
    detail: str


def salvage_store(source: Path, target: Path) -> list[RepairItem]:
    """Copy all that can be read from `source` to `target`, and return an item for each part."""
    working_copy = target.with_name("damaged.duckdb")
    shutil.copyfile(source, working_copy)
    damaged_blocks = _rewrite_checksums(working_copy)
    items = _replay_logs(source, working_copy)
    with connect(working_copy, read_only=True) as connection:
        session = Session(connection)
        metadata_blocks = set(session.fetch_list("FROM pragma_metadata_info()"))
        if count := sum(block < 0 or block in metadata_blocks for block in damaged_blocks):
            detail = (
                f"{count} block(s) had a wrong checksum. They hold definitions, statistics and "
                "constant columns. A write that was killed also leaves this, with no value changed."
            )
            items.append(RepairItem("catalogue", RepairStatus.UNVERIFIED, detail))
        with copy_schema(session, target) as tables:
            names = [table.qualified_name for table in tables]
    return items + [_salvage_table(working_copy, target, name, damaged_blocks) for name in names]


def discard_views(path: Path) -> None:
    """Have the next open rebuild the built-in views of the store at `path`."""
    with connect(path, read_only=False) as connection:
        connection.execute("UPDATE stored_view_files SET checksum = ''")


def _rewrite_checksums(path: Path) -> set[int]:
    """Return the ids of the blocks whose checksum was wrong. Headers have negative ids."""
    words = np.memmap(path, dtype="<u8", mode="r+", shape=path.stat().st_size // 8)
    start, block_id, damaged_blocks = 0, -_HEADER_COUNT, set()
    while (end := start + (_HEADER_BYTES if block_id < 0 else _BLOCK_BYTES) // 8) <= len(words):
        products = words[start + 1 : end] * _CHECKSUM_MULTIPLIER
        checksum = np.bitwise_xor.reduce(products) ^ _CHECKSUM_SEED
        if words[start] != checksum:
            words[start] = checksum
            damaged_blocks.add(block_id)
        start, block_id = end, block_id + 1
    words.flush()
    return damaged_blocks


def _replay_logs(source: Path, working_copy: Path) -> list[RepairItem]:
    """Give `working_copy` the longest prefix of the write-ahead logs with which it opens."""
    logs = {
        path.name.removeprefix(source.name): path.read_bytes() for path in list_wal_paths(source)
    }
    commits = [(suffix, end) for suffix, log in logs.items() for end in find_commit_offsets(log)]
    has_failed = False
    for commit_count in (None, *range(len(commits), -1, -1)):
        for suffix, log in logs.items():
            end = None if commit_count is None else dict(commits[:commit_count]).get(suffix, 0)
            Path(f"{working_copy}{suffix}").write_bytes(log[:end])
        try:
            with connect(working_copy, read_only=True):
                break
        except _READ_ERRORS as error:
            has_failed = True
            if commit_count == 0:
                raise StoreError(
                    f"The catalogue of {source} can't be read, so nothing can be salvaged. "
                    "Restore a backup, or ingest the files again."
                ) from error
    if has_failed:
        detail = f"Only its first {commit_count} transaction(s) replay. Compare with `corpus log`."
        return [RepairItem("write-ahead log", RepairStatus.LOST, detail)]
    detail = f"{len(commits)} transaction(s)"
    return [RepairItem("write-ahead log", RepairStatus.VERIFIED, detail)] if logs else []


def _salvage_table(source: Path, target: Path, name: str, damaged_blocks: set[int]) -> RepairItem:
    def run_query[Result](query: Callable[[TableCopy], Result]) -> Result:
        # Each step connects anew, since damaged data can invalidate the DuckDB instance.
        with (
            connect(source, read_only=True) as connection,
            copy_schema(Session(connection), target, resume=True) as tables,
        ):
            return query(next(table for table in tables if table.qualified_name == name))

    part = name.replace('"', "").removeprefix("main.")
    with suppress(*_READ_ERRORS):
        segments, row_count = run_query(lambda table: (_list_segments(table), table.copy_rows()))
        columns = sorted({column for column, block in segments if block in damaged_blocks})
        if columns:
            detail = f"{row_count} rows; a damaged block held values of {', '.join(columns)}."
            return RepairItem(part, RepairStatus.UNVERIFIED, detail)
        return RepairItem(part, RepairStatus.VERIFIED, f"{row_count} rows")
    row_count = copied_count = 0
    with suppress(*_READ_ERRORS):
        row_count = run_query(
            lambda table: table.session.fetch_value(f"SELECT count(*) FROM {name}")
        )
    for start in range(0, row_count, _ROW_GROUP_ROWS):
        condition = f"rowid >= {start} AND rowid < {start + _ROW_GROUP_ROWS}"
        with suppress(*_READ_ERRORS):
            copied_count += run_query(partial(TableCopy.copy_rows, condition=condition))
    return RepairItem(part, RepairStatus.LOST, f"{copied_count} of {row_count} rows were readable.")


def _list_segments(table: TableCopy) -> list[tuple[str, int]]:
    """Return a column name and a block id for each block that holds some of the table's values."""
    return table.session.fetch_rows(
        "SELECT column_name, unnest(list_append(additional_block_ids, block_id))"
        f" FROM pragma_storage_info({quote_literal(table.qualified_name)}) WHERE block_id >= 0"
    )
