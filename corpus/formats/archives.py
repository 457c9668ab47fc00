"""Unpacking zip and tar archives, within limits and never outside the target directory."""

import lzma
import ntpath
import os
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from corpus.errors import FormatError
from corpus.formats.common.limits import MEGABYTE
from corpus.formats.musicxml.reader import ZIP_ERRORS

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
IS_WINDOWS = os.name == "nt"
MAX_MEMBERS = 200_000
MAX_DEPTH = 32
MAX_UNPACKED_BYTES = 32 * 1024 * MEGABYTE
# Match files and MusicXML pack about 10 and 50 to 1. A small archive may pack better.
MAX_RATIO = 200
RATIO_FREE_BYTES = 64 * MEGABYTE
_MAX_TAR_HEADER_BYTES = MEGABYTE


@dataclass(frozen=True)
class _ArchiveMember:
    name: str
    size_bytes: int
    open: Callable[[], IO[bytes] | None] | None  # None for a link or a device.


def get_archive_stem(name: str) -> str | None:
    """Return an archive's `name` without its suffix, or None for another kind of file."""
    suffix = next((suffix for suffix in ARCHIVE_SUFFIXES if name.lower().endswith(suffix)), None)
    return name[: -len(suffix)] if suffix else None


def unpack_archive(
    archive: Path, target: Path, is_selected: Callable[[PurePosixPath], bool]
) -> int:
    """Write the selected regular files under `target`, and return the number of skipped members."""
    skipped_count = total_bytes = 0
    try:
        max_bytes = max(MAX_RATIO * archive.stat().st_size, RATIO_FREE_BYTES)
        iter_members = _iter_zip_members if archive.suffix.lower() == ".zip" else _iter_tar_members
        for count, member in enumerate(iter_members(archive), start=1):
            total_bytes += member.size_bytes
            _check_totals(count, total_bytes, max_bytes)
            name = _validate_member_path(member.name)
            if member.open and name.parts and is_selected(name):
                _write_member(member.open(), target / name)
            else:
                skipped_count += 1
    except FileExistsError as error:
        name = PurePosixPath(Path(error.filename).relative_to(target))
        raise FormatError(f"the archive holds {name} twice. Pack it again.") from None
    except (*ZIP_ERRORS, tarfile.TarError, lzma.LZMAError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition(":\n")[0]
        raise FormatError(f"the archive can't be unpacked: {reason}.") from None
    return skipped_count


def _check_totals(count: int, total_bytes: int, max_bytes: int) -> None:
    if count > MAX_MEMBERS:
        raise FormatError(f"the archive holds more than the limit of {MAX_MEMBERS:,} files.")
    if total_bytes > min(max_bytes, MAX_UNPACKED_BYTES):
        raise FormatError(
            f"the archive unpacks to more than the limit of {MAX_RATIO} times its size, or of "
            f"{MAX_UNPACKED_BYTES >> 30} GB. If you trust it, unpack it yourself."
        )


def _validate_member_path(name: str) -> PurePosixPath:
    path = PureWindowsPath(name)  # It knows both kinds of slash, and drives.
    if path.root or path.drive or ".." in path.parts:
        raise FormatError(f"the archive's path {name[:200]!r} leads outside its directory.")
    if len(path.parts) > MAX_DEPTH:
        raise FormatError(f"the archive nests directories deeper than the limit of {MAX_DEPTH}.")
    if IS_WINDOWS and any(map(ntpath.isreserved, path.parts)):
        raise FormatError(f"Windows does not allow the archive's file name {name[:200]!r}.")
    return PurePosixPath(*path.parts)


def _write_member(source: IO[bytes] | None, path: Path) -> None:
    if source is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with source, path.open("xb") as target:
            shutil.copyfileobj(source, target)


def _iter_zip_members(path: Path) -> Iterator[_ArchiveMember]:
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.flag_bits & 1:
                raise FormatError("the archive needs a password. Unpack it yourself.")
            # Only these methods unpack step by step, so that a false size can't exhaust memory.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise FormatError("the archive is not compressed by deflate. Unpack it yourself.")
            if not entry.is_dir():
                is_link = stat.S_ISLNK(entry.external_attr >> 16)
                opener = None if is_link else partial(archive.open, entry)
                yield _ArchiveMember(entry.filename, entry.file_size, opener)


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads an extended header into memory, whatever its size."""

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if not self.isreg() and self.size > _MAX_TAR_HEADER_BYTES:
            raise FormatError("a header in the archive is larger than the limit of 1 MB.")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]


def _iter_tar_members(path: Path) -> Iterator[_ArchiveMember]:
    with tarfile.open(path, tarinfo=_BoundedHeader) as archive:
        for count, entry in enumerate(archive, start=1):
            _check_totals(count, 0, 0)
            if not entry.isdir():
                opener = partial(archive.extractfile, entry) if entry.isreg() else None
                yield _ArchiveMember(entry.name, entry.size, opener)
        if archive.fileobj:  # A compressed stream's checksum is tested at its end.
            archive.fileobj.read(_MAX_TAR_HEADER_BYTES)
