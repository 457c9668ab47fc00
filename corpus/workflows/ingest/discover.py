"""Discovering the files to ingest, in directories and archives."""

import os
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePosixPath

from corpus.errors import FormatError
from corpus.formats.archives import get_archive_stem, unpack_archive
from corpus.formats.registry import SCORE, detect_role, list_suffixes
from corpus.formats.scores import get_score_format
from corpus.workflows.ingest.inputs import (
    ROLE_DIRECTORY,
    UPLOAD_DIRECTORY,
    IngestReport,
    InputFile,
    is_upload,
    make_printable,
    read_head,
)

_MUSESCORE_DIRECTORIES = ("musescore", "mscz", "mscx", "reviewed")


@dataclass(frozen=True)
class _InputRoot:
    """A file or directory to read, and the path by which the user knows it."""

    path: Path
    origin: PurePosixPath
    name: str = ""  # Of its dataset, if that is not its directory's.

    @property
    def root(self) -> PurePosixPath:
        root = self.origin if self.path.is_dir() else self.origin.parent
        return root.parent if ROLE_DIRECTORY.fullmatch(root.name) else root

    @property
    def dataset(self) -> str:
        if self.root == UPLOAD_DIRECTORY and not self.name:
            return "uploads"
        # The root of a drive is named by its letter.
        return unicodedata.normalize("NFC", self.name or self.root.name.rstrip(":") or "corpus")


def discover_files(
    paths: Sequence[Path],
    dataset: str | None,
    dataset_by_origin: Mapping[str, str],
    temporary_directory: Path,
    report: IngestReport,
    upload_directory: Path | None = None,
) -> list[InputFile]:
    """Return the files under `paths`. Archives are unpacked under `temporary_directory`.

    Without `dataset`, a file that was ingested before stays in its dataset, and any other dataset
    is named after its directory. A score that is named beside one directory joins it.
    """
    sources = []
    for input_path in paths:
        try:
            source = _open_root(input_path, temporary_directory, report, upload_directory)
            sources.append((source, _detect_roles(source.path, report)))
        except FormatError as error:
            report.refusals.append(error.format_with_path(make_printable(str(input_path))))
    root_datasets = {source.dataset for source, _ in sources if source.path.is_dir()}
    roots: defaultdict[str, list[PurePosixPath]] = defaultdict(list)
    selected: dict[tuple[str, PurePosixPath], tuple[Path, str, bool]] = {}
    joining = []
    for source, roles in sources:
        previous = None if is_upload(source.origin) else dataset_by_origin.get(str(source.origin))
        name = dataset or previous or source.dataset
        is_lone_score = roles.get(source.path) == SCORE and previous in (None, *root_datasets)
        has_other_root = len(root_datasets) == 1 and source.dataset not in root_datasets
        if is_lone_score and has_other_root and not dataset:
            name, relative = min(root_datasets), make_relative(source.origin, source.origin.parent)
            joining.append(InputFile(source.path, SCORE, name, relative, source.origin, True))
            continue
        roots[name].append(source.root)
        depth = len(source.path.parts)
        for file, role in roles.items():
            origin = source.origin / make_printable("/".join(file.parts[depth:]))
            selected[name, origin] = (file, role, file == source.path)
    common_roots = {name: find_common_directory(directories) for name, directories in roots.items()}
    return joining + [
        InputFile(file, role, name, make_relative(origin, common_roots[name]), origin, is_named)
        for (name, origin), (file, role, is_named) in selected.items()
    ]


def find_common_directory(directories: Sequence[PurePosixPath]) -> PurePosixPath:
    """Return the deepest directory that holds all. Paths on two drives have the empty one."""
    levels = zip(*(directory.parts for directory in directories), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return PurePosixPath(*(names[0] for names in shared))


def make_relative(origin: PurePosixPath, directory: PurePosixPath) -> PurePosixPath:
    """Return the path of `origin` within its dataset, without a root or a drive's colon.

    Names are composed (NFC), because macOS may store an accent as a character of its own.
    """
    first, *rest = origin.parts[len(directory.parts) :]
    first = first if directory.parts else first.strip("/:")
    return PurePosixPath(*(unicodedata.normalize("NFC", name) for name in (first, *rest)))


def _open_root(
    input_path: Path, temporary_directory: Path, report: IngestReport, upload_directory: Path | None
) -> _InputRoot:
    path = Path(os.path.normpath(input_path.expanduser().absolute()))
    origin = PurePosixPath(make_printable(path.as_posix()))
    if upload_directory and path.is_relative_to(upload_directory):
        origin = UPLOAD_DIRECTORY / make_printable(path.relative_to(upload_directory).as_posix())
    if not os.access(path, os.F_OK):
        raise FormatError("no such file or directory.")
    if not (path.is_dir() or path.is_file()):
        raise FormatError("this is neither a file nor a directory.")
    name = get_archive_stem(origin.name)
    if path.is_dir() or name is None:
        return _InputRoot(path, origin)
    directory = Path(tempfile.mkdtemp(dir=temporary_directory))
    suffixes = list_suffixes()
    report.skipped += unpack_archive(path, directory, lambda file: file.suffix.lower() in suffixes)
    entries = [entry for entry in directory.iterdir() if not _is_hidden(entry.name)]
    if len(entries) == 1 and entries[0].is_dir() and not ROLE_DIRECTORY.fullmatch(entries[0].name):
        return _InputRoot(entries[0], origin / make_printable(entries[0].name))
    return _InputRoot(directory, origin, name)


def _detect_roles(path: Path, report: IngestReport) -> dict[Path, str]:
    if not path.is_dir():
        if role := detect_role(path, read_head, is_named=True):
            return {path: role}
        raise FormatError(f"not a kind that can be read ({', '.join(list_suffixes())}, archives).")
    roles = {}
    for file in _walk_files(path, report.refusals):
        is_special = os.access(file, os.F_OK) and not file.is_file()
        if not is_special and (role := detect_role(file, read_head)):
            roles[file] = role
        else:
            report.skipped += 1
    for file in _find_exported_musescore_files(roles):
        del roles[file]
        report.skipped += 1
    if not roles:
        raise FormatError("holds no score, performance or labels. Name an archive by itself.")
    return roles


def _find_exported_musescore_files(roles: Mapping[Path, str]) -> list[Path]:
    """Return the MuseScore files that lie beside the same score in another format."""

    def get_key(file: Path) -> tuple[Path, str]:
        name = file.parent.name
        is_by_kind = ROLE_DIRECTORY.fullmatch(name) or name.lower() in _MUSESCORE_DIRECTORIES
        stem = file.stem.removesuffix(".notes").removesuffix("_reviewed")
        return file.parent.parent if is_by_kind else file.parent, stem

    scores = {file: get_score_format(file.name) for file, role in roles.items() if role == SCORE}
    exported = {get_key(file) for file, name in scores.items() if name not in ("musescore", "midi")}
    return [
        file for file, name in scores.items() if name == "musescore" and get_key(file) in exported
    ]


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))


def _walk_files(top: Path, errors: list[str]) -> Iterator[Path]:
    def report_error(error: OSError) -> None:
        errors.append(f"{make_printable(error.filename)}: {error.strerror}.")

    visited = set()
    for directory, subdirectories, names in os.walk(top, onerror=report_error, followlinks=True):
        real = os.path.realpath(directory)
        if real in visited:
            subdirectories.clear()
            continue
        visited.add(real)
        subdirectories[:] = sorted(name for name in subdirectories if not _is_hidden(name))
        yield from (Path(directory, name) for name in sorted(names) if not _is_hidden(name))
