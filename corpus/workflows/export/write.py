"""Serializing an export's items in a worker, and writing them safely into one directory."""

import re
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path, PurePosixPath

from corpus.errors import CorpusError, FormatError
from corpus.formats.registry import (
    ALIGNMENT,
    MATCH,
    TIME_LABELS,
    ExportItem,
    FileFormat,
    list_export_formats,
)
from corpus.music.score import Score
from corpus.runtime.files import OutputPolicy

_UNSAFE = re.compile(r'[\x00-\x1f<>:"\\|?*]|^[. ]|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\..*)?", re.IGNORECASE)
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class ExportJob:
    """A batch of one score's performances."""

    format_names: list[str]
    items: list[ExportItem]
    score: Score | None = None  # Set if this job writes the score.
    score_stem: str = ""
    original_musicxml: bytes | None = None  # The ingested file, if the score is unchanged.


@dataclass
class ExportResult:
    """Files as (format name, path, content), and the items that could not be serialized."""

    item_count: int
    files: list[tuple[str, str, bytes]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def needs_alignment(file_format: FileFormat) -> bool:
    """Return whether a format holds note matches."""
    return file_format.role in (MATCH, ALIGNMENT)


def serialize_job(job: ExportJob) -> ExportResult:
    """Return the files of `job` in each of its formats."""
    result = ExportResult(len(job.items))
    formats = {name: list_export_formats()[name] for name in job.format_names}
    for name, file_format in formats.items():
        if job.score and file_format.write_score:
            original = job.original_musicxml if name == "musicxml" else None
            content = original or file_format.write_score(job.score)
            result.files.append((name, job.score_stem + file_format.suffixes[0], content))
    for item in job.items:
        for name, file_format in formats.items():
            has_content = len(item.performance.notes) or file_format.role == TIME_LABELS
            is_aligned = item.alignment or not needs_alignment(file_format)
            if not (file_format.write_performance and has_content and is_aligned):
                continue
            try:
                files = file_format.write_performance(item).items()
                result.files += [(name, item.stem + suffix, data) for suffix, data in files if data]
            except FormatError as error:
                result.errors.append(error.format_with_path(item.stem))
    return result


def _sanitize_path(name: str) -> str:
    """Return a relative path that every system accepts, and that has no `..` part."""
    parts = (_UNSAFE.sub("_", part) for part in name.split("/") if part)
    parts = (f"_{part}" if _DEVICE.fullmatch(part) else part for part in parts)
    truncated = [part.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore") for part in parts]
    return str(PurePosixPath(*(_UNSAFE.sub("_", part) for part in truncated or ["_"])))


class UniquePaths:
    """Allocates safe paths that are distinct even on a case-insensitive file system."""

    def __init__(self) -> None:
        self._used: set[str] = set()

    def allocate_stem(self, name: str, suffix: str = "") -> str:
        """Return `name`, sanitized and perhaps numbered, so that with `suffix` it is unused."""
        base = _sanitize_path(name)
        stems = chain([base], (f"{base}_{number}" for number in count(2)))
        stem = next(stem for stem in stems if (stem + suffix).casefold() not in self._used)
        self._used.add((stem + suffix).casefold())
        return stem


class ExportDirectory:
    """The output directory, outside which no file is written."""

    def __init__(self, path: Path, policy: OutputPolicy) -> None:
        self._root, self._policy = path.expanduser().resolve(), policy
        if self._root.exists() and not self._root.is_dir():
            raise CorpusError(f"The output {path} is a file. Name a directory to export into.")

    def write_file(self, name: str, content: bytes) -> None:
        """Write `content` at the relative path `name`, or raise CorpusError."""
        path = self._root / name
        if not path.resolve().is_relative_to(self._root):
            raise CorpusError(f"{path} is a link that leads outside the directory. Remove it.")
        if path.exists() and not path.is_file():
            raise CorpusError(f"{path} exists and is not a regular file. Move it.")
        self._policy.write_bytes(path, content)
