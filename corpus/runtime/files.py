"""Reading input files, and writing output files atomically without losing existing content."""

import filecmp
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from corpus.errors import CorpusError, FormatError, format_option
lazy from corpus.formats.audio import AUDIO_SUFFIXES, UNSUPPORTED_AUDIO_SUFFIXES
lazy from corpus.formats.corrections import is_corrections_file
lazy from corpus.formats.scores import SCORE_SUFFIXES
lazy from corpus.store import Store

MAX_INPUT_BYTES = 256 * 2**20


def read_input(path: Path) -> bytes:
    """Return the content of `path`. Raise FormatError if it is unreadable or too large."""
    try:
        if path.stat().st_size > MAX_INPUT_BYTES:
            raise FormatError(f"the file is larger than the limit of {MAX_INPUT_BYTES >> 20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise FormatError(f"can't be read: {error.strerror}.") from error


type _OptionalStore = Store | None  # Unlike a dataclass annotation, an alias imports nothing.

_DUCKDB_MAGIC_OFFSET, _DUCKDB_MAGIC = 8, b"DUCK"
_HEAD_BYTES = 4096
_WAL_SUFFIX_PATTERN = r"(?<=.)\.wal(\.\w+)?$"  # Also .wal.checkpoint and .wal.recovery.


@dataclass(frozen=True)
class OutputPolicy:
    """Which existing files a command may replace.

    No policy replaces a DuckDB database, its write-ahead log or one of the `inputs`. Any other file
    of different content needs `overwrite`, except that a report (a plot or a query result) replaces
    files that are not music or corrections.
    """

    overwrite: bool = False
    store: _OptionalStore = None
    inputs: Iterable[Path] = ()
    is_report: bool = False

    def check_path(self, path: Path) -> None:
        """Raise CorpusError if no content may be written to `path`. Call it before long work."""
        target = path.expanduser().resolve()
        if target.is_dir():
            raise CorpusError(f"The output {path} is a directory. Name a file.")
        database = target.with_name(re.sub(_WAL_SUFFIX_PATTERN, "", target.name))
        for candidate in {target, database}:
            # Compared by name first: reading the open store as a plain file would drop its lock.
            if self.store is not None and _is_same_file(candidate, self.store.path):
                raise CorpusError(f"The output {path} is the store itself. Choose another file.")
            if _read_head(candidate)[_DUCKDB_MAGIC_OFFSET:].startswith(_DUCKDB_MAGIC):
                raise CorpusError(
                    f"The output {path} belongs to a DuckDB database, which is never replaced. "
                    "Choose another file."
                )
        if target.exists() and any(_is_same_file(target, source) for source in self.inputs):
            raise CorpusError(f"The output {path} is one of the inputs. Choose another file.")

    @contextmanager
    def open_path(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path, which becomes `path` if the block and the policy allow."""
        self.check_path(path)
        if path.exists() and not path.is_file():  # A pipe or a device can't be replaced.
            yield path
            return
        target = path.expanduser().resolve()
        temporary_path = target.with_name(f".{secrets.token_hex(6)}.{target.name[-50:]}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary_path
            if target.exists():
                if filecmp.cmp(temporary_path, target, shallow=False):
                    return
                if not self._can_replace(target):
                    raise CorpusError(
                        f"{path} exists with other content. Choose another file, or replace it "
                        f"with {format_option('overwrite', True)}."
                    )
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        except OSError as error:
            raise CorpusError(f"Can't write {path}: {error.strerror or error}.") from error
        finally:
            if os.path.lexists(temporary_path):
                temporary_path.unlink()

    def write_bytes(self, path: Path, content: bytes) -> None:
        """Write `content` to `path` atomically, or raise CorpusError if the policy forbids it."""
        with self.open_path(path) as temporary_path:
            temporary_path.write_bytes(content)

    def _can_replace(self, target: Path) -> bool:
        if self.overwrite or target.stat().st_size == 0:
            return True
        return self.is_report and not _is_music_or_corrections(target)


def move_directory(source: Path, target: Path) -> None:
    """Rename `source` to `target`, which must be absent or an empty directory."""
    if target.exists():
        target.rmdir()  # Windows renames onto no directory, not even an empty one.
    source.rename(target)


def _is_music_or_corrections(path: Path) -> bool:
    suffixes = (*SCORE_SUFFIXES, *AUDIO_SUFFIXES, *UNSUPPORTED_AUDIO_SUFFIXES)
    return path.suffix.lower() in suffixes or is_corrections_file(_read_head(path))


def _is_same_file(first: Path, second: Path) -> bool:
    """Hard links and case-insensitive file systems give one file several paths."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return first == second.expanduser().resolve()


def _read_head(path: Path) -> bytes:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)
