"""DuckDB's write-ahead log files, and the damage to them that DuckDB does not report.

DuckDB verifies each entry's payload, but not the log's header or an entry's size field. It takes
damage there for a write that a crash cut short, and silently drops the commits after it.
"""

import re
import struct
from pathlib import Path

# The second holds commits made during a checkpoint; the third exists while the two are merged.
WAL_SUFFIXES = (".wal", ".wal.checkpoint", ".wal.recovery")

_VARINT = rb"[\x80-\xff]*[\x00-\x7f]"
_HEADER = re.compile(
    rb"\x64\x00\x62\x65\x00\x02"
    rb"(?:\x66\x00\x10(?:%b){16}\x67\x00(?P<iteration>%b))?\xff\xff" % (_VARINT, _VARINT)
)
_ENTRY_PREFIX = struct.Struct("<QQ")  # Payload size and checksum.
_COMMIT_MARKER = bytes.fromhex("e7fe7d722fed3d5e 640064ffff")  # A flush entry, after its size.
_CHECKPOINT_PAYLOAD = b"\x64\x00\x63"
_ITERATION_OFFSETS = (4096 + 8, 8192 + 8)  # In the database's two alternating headers.


def list_wal_paths(database_path: Path) -> list[Path]:
    """Return the log files that exist beside a database."""
    paths = (Path(f"{database_path}{suffix}") for suffix in WAL_SUFFIXES)
    return [path for path in paths if path.exists()]


def find_commit_offsets(log: bytes) -> list[int]:
    """Return the byte offset at which each committed transaction ends."""
    return [marker.end() for marker in re.finditer(re.escape(_COMMIT_MARKER), log)]


def find_damaged_wal(database_path: Path) -> Path | None:
    """Return a log with commits that DuckDB would drop. The database must not be attached."""
    for suffix in WAL_SUFFIXES[:2]:
        path = Path(f"{database_path}{suffix}")
        try:
            log = path.read_bytes()
            is_intact = _is_intact(log, _read_iteration(database_path))
            if not is_intact and path.read_bytes() == log:  # Else a writer is at work.
                return path
        except FileNotFoundError, PermissionError:
            continue
    return None


def _is_intact(log: bytes, database_iteration: int) -> bool:
    header = _HEADER.match(log)
    offset, has_checkpoint = header.end() if header else 0, False
    while header and offset + _ENTRY_PREFIX.size <= len(log):
        start = offset + _ENTRY_PREFIX.size
        end = start + _ENTRY_PREFIX.unpack_from(log, offset)[0]
        if end > len(log) or log[end - 2 : end] != b"\xff\xff":
            break
        has_checkpoint |= log.startswith(_CHECKPOINT_PAYLOAD, start)
        offset = end
    if header and header["iteration"] and not has_checkpoint:
        iteration = sum(
            (byte & 0x7F) << 7 * index for index, byte in enumerate(header["iteration"])
        )
        if iteration < database_iteration:  # DuckDB would take the log for already applied.
            offset = 0
    return log.find(_COMMIT_MARKER, offset) < 0


def _read_iteration(database_path: Path) -> int:
    """Return the number of checkpoints that the database file has had."""
    with database_path.open("rb") as file:
        head = file.read(_ITERATION_OFFSETS[-1] + 8)
    return max(int.from_bytes(head[offset : offset + 8], "little") for offset in _ITERATION_OFFSETS)
