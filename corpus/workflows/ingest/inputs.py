"""The input files of an ingest, what their names imply, and the report on them."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import filterfalse
from pathlib import Path, PurePosixPath

from corpus.store.tables.sources import StoredFile
from corpus.workflows.ingest.jobs import LAST_WORD

# Directories that sort files by role, and so identify no piece or performance.
ROLE_DIRECTORY = re.compile(
    r"(midi|match|score|musicxml|xml|mxl|mei|kern|krn|performance|annotation|label|beat|alignment"
    r"|parangonada|nakamura|mcsv_melody|mcsv_beat"
    r"|note|measure|ms3|harmonie|score_parts_annotated)(e?s)?",
    re.IGNORECASE,
)
_TABLE_NAME = re.compile(
    r"^(p?part|align)$"
    r"|(^|[-_. ])((note_)?alignments?|(infer_)?(corresp|match)|parangonada(_data)?)$",
    re.IGNORECASE,
)
_HEAD_BYTES = 16_384
_COUNT_COLUMNS = ("scores", "performances", "aligned", "played_notes", "labels", "unchanged")
# The origin of uploaded files, whose real directory is unknown.
UPLOAD_DIRECTORY = PurePosixPath("upload:")


@dataclass(frozen=True)
class InputFile:
    """A discovered file, with its role and its path in a dataset."""

    path: Path  # Where to read it. An archive's member is in a temporary directory.
    role: str
    dataset: str
    relative: PurePosixPath  # From the dataset's root.
    origin: PurePosixPath  # Where the user has it, such as /data/set.zip/set/take1.mid.
    is_named: bool = False  # An argument itself, rather than found in a directory.
    stored_as: StoredFile | None = None  # The stored file that this is, or is a version of.
    is_moved: bool = False  # `stored_as` is no longer at its own path.

    @property
    def root(self) -> PurePosixPath:
        """The directory that `relative` starts from."""
        return PurePosixPath(*self.origin.parts[: -len(self.relative.parts)])

    @cached_property
    def logical_directory(self) -> PurePosixPath:
        """The directory within the dataset, without role directories."""
        return get_logical_directory(self.relative)

    @cached_property
    def stem(self) -> str:
        return self.relative.stem


def get_logical_directory(path: PurePosixPath) -> PurePosixPath:
    """Return the directory of `path`, without role directories such as midi/ and match/."""
    return PurePosixPath(*filterfalse(ROLE_DIRECTORY.fullmatch, path.parts[:-1]))


def is_upload(origin: PurePosixPath | str) -> bool:
    """Return whether a file was uploaded, so that its origin says nothing about its identity."""
    return str(origin).startswith(f"{UPLOAD_DIRECTORY}/")


def read_head(path: Path) -> bytes:
    """Return the first bytes of a file, which are empty if it is unreadable."""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError:  # Reported when the file is read in full.
        return b""


def make_printable(name: str) -> str:
    """Return a file name as text, even if it was saved in another encoding."""
    return os.fsencode(name).decode(errors="backslashreplace")


def derive_piece_name(logical_directory: PurePosixPath, stem: str, parent_name: str) -> str:
    """Return a piece's name. A file named score or xml_score takes its directory's name."""
    if stem.lower() in ("xml_score", "midi_score", "score"):
        return str(logical_directory) if logical_directory.parts else parent_name
    return str(logical_directory / (stem.removesuffix(".notes") or stem))


@lru_cache(maxsize=4096)
def derive_midi_path(table: PurePosixPath) -> PurePosixPath:
    """Return the path that the MIDI file of an alignment `table` would have."""
    directory, name = table.parent, _TABLE_NAME.sub("", table.stem)
    while not name and directory.name:
        directory, name = directory.parent, _TABLE_NAME.sub("", directory.name)
    return directory / f"{name or table.stem}.mid"


def list_owner_stems(stem: str) -> list[str]:
    """Return the stems that a label file's owner may have: `stem`, or it without its last word."""
    name_match = LAST_WORD.search(stem)
    return [stem, stem[: name_match.start()]] if name_match and name_match.start() else [stem]


def normalize_piece_name(name: str) -> str:
    """Return a key that is equal for two spellings of a name, such as K331-1 and kv331_1."""
    words = re.findall(r"[^\W\d_]+|\d+", name.lower())
    return " ".join("k" if word == "kv" else word.lstrip("0") for word in words)


@dataclass
class IngestReport:
    """What an ingest stored, skipped and rejected."""

    counts: dict[str, Counter[str]] = field(default_factory=dict)  # By dataset.
    skipped: int = 0  # Files of other kinds inside a directory.
    refusals: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unowned: list[str] = field(default_factory=list)  # Skipped labels, and why.
    revisions: list[int] = field(default_factory=list)

    def count(self, dataset: str, **amounts: int) -> None:
        """Add `amounts` to the counts of `dataset`."""
        self.counts.setdefault(dataset, Counter()).update({k: int(n) for k, n in amounts.items()})

    def skip_file(self, file: InputFile, reason: str, *, is_reported: bool = True) -> None:
        """Reject a file that the user named, and skip one that was found in a directory."""
        if file.is_named:
            self.refusals.append(f"{file.origin}: {reason}")
        else:
            self.skipped += 1
            self.unowned += [f"{file.origin}: {reason}"] * is_reported

    def to_rows(self) -> list[dict[str, object]]:
        """Return one row per dataset, with the counts of stored items and of unchanged files."""
        return [
            {"dataset": dataset} | {name: counts[name] for name in _COUNT_COLUMNS}
            for dataset, counts in self.counts.items()
        ]
