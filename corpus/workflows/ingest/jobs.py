"""The input and the result of a worker's parse job. Workers never open the store."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from corpus.errors import FormatError
from corpus.formats.common.source import CompressedContent, SourceFile
from corpus.music.alignment import Alignment
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.music.performance import Performance
from corpus.music.score import Score
from corpus.music.timing import NoteFigures, Passages

# The end of a label file's stem, which names its kind of label: take1_phrases.
LAST_WORD = re.compile(r"(_spart)?[-_. ]([^\W\d_]{3,})$", re.IGNORECASE)
SMALL_FILE_COUNT = 12  # Up to this many files are parsed without starting workers.


@dataclass(frozen=True)
class JobFile:
    """An input file or a stored file, with its bytes."""

    role: str
    path: str  # Within its dataset.
    origin_path: str
    content: bytes
    is_new: bool  # The store lacks this version.
    previous: JobFile | None = None  # The stored version, which stays if this one is refused.

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    def to_source_file(self) -> SourceFile:
        """Return the file as it is stored: hashed and compressed."""
        content = CompressedContent.from_bytes(self.content)
        return SourceFile(self.role, self.path, self.origin_path, content)


@dataclass(frozen=True)
class PerformanceJob:
    """The files of one performance."""

    name: str
    files: list[JobFile]
    names_score: bool
    is_moved: bool  # It was stored before its score was known.


@dataclass(frozen=True)
class ParseJob:
    """One piece with a batch of its performances."""

    dataset: str
    piece: str | None
    files: list[JobFile]  # The score and its labels.
    is_first: bool  # A piece with many performances takes several jobs. The first saves the score.
    performances: list[PerformanceJob]
    is_reparse: bool = False  # The new files are stored ones, which an older reader parsed.


def filter_by_role(files: list[JobFile], role: str) -> list[JobFile]:
    """Return the `files` of one `role`."""
    return [file for file in files if file.role == role]


@dataclass
class ParsedPerformance:
    """A new or changed performance, with its alignment and its source files."""

    name: str
    performance: Performance
    files: list[SourceFile]
    info: dict[str, str] = field(default_factory=dict)
    alignment: Alignment | None = None
    embedded_score: Score | None = None  # Rebuilt from the match file, if there is no score file.
    has_rejected_alignment: bool = False  # Its match file was refused.
    dropped_roles: frozenset[str] = frozenset()  # Of stored files that are no longer part of it.
    embedded_score_source: str = "match"
    medium: str = "midi"
    instrument: str = "piano"
    # Of the alignment. The worker computes them, so that the store is locked for less time.
    quality: float | None = None
    timing: tuple[NoteFigures, Passages] | None = None


@dataclass
class ParsedLabels[Labels: (ScoreLabels, TimeLabels)]:
    """All the imported labels of one score or performance."""

    by_source: dict[str, Labels]
    new_files: list[SourceFile]


@dataclass
class ParseResult:
    """What a job's files hold that the store lacks, with the errors and warnings."""

    dataset: str
    piece: str | None
    score: Score | None = None
    score_source: str = "musicxml"
    score_file: SourceFile | None = None  # Set if the file is new to the store.
    performances: list[ParsedPerformance] = field(default_factory=list)
    score_labels: ParsedLabels[ScoreLabels] | None = None
    time_labels: dict[str, ParsedLabels[TimeLabels]] = field(default_factory=dict)
    file_count: int = 0  # Of new files, for the progress bar.
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def has_changes(self) -> bool:
        return bool(self.score_file or self.performances or self.score_labels or self.time_labels)

    def try_read[Read](
        self, file: JobFile, read: Callable[[JobFile], Read]
    ) -> tuple[JobFile, Read] | None:
        """Return `file` and what `read` gives for it, falling back on its previous version."""
        try:
            return file, read(file)
        except FormatError as error:
            messages = self.errors if file.is_new else self.warnings
            messages.append(error.format_with_path(file.origin_path))
        return self.try_read(file.previous, read) if file.previous else None

    def read_all[Read](
        self, files: list[JobFile], read: Callable[[JobFile], Read]
    ) -> list[tuple[JobFile, Read]]:
        """Return the result of `try_read` for each of the `files` that has a readable version."""
        return list(filter(None, (self.try_read(file, read) for file in files)))

    def warn(self, file: JobFile, warnings: list[str]) -> None:
        """Record `warnings`, prefixed with the path of `file`."""
        self.warnings += [f"{file.origin_path}: {text}" for text in warnings]
