"""Grouping scores, MIDI files, alignments and labels into pieces and performances."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath, PureWindowsPath
from unicodedata import normalize

from corpus.errors import FormatError
from corpus.formats.match import read_match_info
from corpus.formats.registry import (
    ALIGNMENT,
    MATCH,
    METADATA,
    MIDI,
    SCORE,
    SCORE_LABELS,
    SCORE_MEASURES,
    TABLE_SUFFIXES,
    TIME_LABELS,
)
from corpus.store.tables.sources import StoredFile
from corpus.workflows.ingest.inputs import (
    IngestReport,
    InputFile,
    derive_midi_path,
    derive_piece_name,
    get_logical_directory,
    list_owner_stems,
    normalize_piece_name,
    read_head,
)

_LABEL_SUFFIX = re.compile(r"(?<!midi_score)[-_. ](annotations|beats|labels)$", re.IGNORECASE)
_COMPANION_ROLES = (SCORE_LABELS, SCORE_MEASURES, TIME_LABELS, METADATA)
_LABEL_DIRECTORY = re.compile(r"(?<![a-z])((down)?beat|annotation|label)s?(?![a-z])", re.IGNORECASE)


@dataclass
class PerformanceFiles:
    """The input files of one performance."""

    name: str
    files: list[InputFile] = field(default_factory=list)
    names_score: bool = False  # The match file names its score, rather than just lying beside it.
    is_stored: bool = False  # `name` is a stored performance's, which these files add to.


@dataclass
class PieceFiles:
    """The input files of one piece, with its performances."""

    dataset: str
    piece: str | None  # None for MIDI files of no known piece.
    files: list[InputFile] = field(default_factory=list)  # The score first, then its labels.
    performances: list[PerformanceFiles] = field(default_factory=list)


class _RoleIndex:
    """The files of one role, indexed by name and directory."""

    def __init__(self, files: Sequence[InputFile], role: str) -> None:
        self._by_stem: defaultdict[tuple[str, str], list[InputFile]] = defaultdict(list)
        self._by_directory: defaultdict[tuple[str, PurePosixPath], list[InputFile]] = defaultdict(
            list
        )
        self._by_name: defaultdict[tuple[str, str], list[InputFile]] = defaultdict(list)
        for file in files:
            if file.role == role:
                self._by_stem[file.dataset, file.stem.lower()].append(file)
                self._by_directory[file.dataset, file.logical_directory].append(file)
                self._by_name[file.dataset, str(file.logical_directory / file.stem).lower()].append(
                    file
                )

    def find_sibling(self, file: InputFile, stem: str) -> InputFile | None:
        same = self._by_name[file.dataset, str(file.logical_directory / stem).lower()]
        return same[0] if same else None

    def find_named(self, file: InputFile, file_name: str | None) -> InputFile | None:
        """Return the file that a header names: the one beside it, or the dataset's only one."""
        if not file_name:
            return None
        stem = PureWindowsPath(file_name).stem
        anywhere = self._by_stem[file.dataset, stem.lower()]
        return self.find_sibling(file, stem) or (anywhere[0] if len(anywhere) == 1 else None)

    def find_by_prefix(self, file: InputFile) -> InputFile | None:
        """Return the sibling whose stem is the longest prefix of the stem of `file`."""
        ends = [gap.start() for gap in re.finditer("[-_. ]", file.stem)]
        return next(
            filter(None, (self.find_sibling(file, file.stem[:end]) for end in ends[::-1])), None
        )

    def find_sole_sibling(self, file: InputFile) -> InputFile | None:
        siblings = self._by_directory[file.dataset, file.logical_directory]
        return (
            siblings[0]
            if len(siblings) == 1 and siblings[0].origin.parent == file.origin.parent
            else None
        )


def drop_redundant_scores(files: Sequence[InputFile]) -> list[InputFile]:
    """Return `files` without MIDI copies of notated scores, or MuseScore copies of DCML tables."""

    def get_piece_key(file: InputFile) -> tuple[str, str]:
        name = derive_piece_name(file.logical_directory, file.stem, file.origin.parent.name)
        return file.dataset, name.lower().removesuffix("_score")

    scores = [file for file in files if file.role == SCORE]
    midis = {file for file in scores if file.relative.suffix.lower().startswith(".mid")}
    notated = {get_piece_key(file) for file in scores if file not in midis}
    tabulated = {
        get_piece_key(file) for file in scores if file.relative.suffix.lower() in TABLE_SUFFIXES
    }
    copies = {file for file in midis if get_piece_key(file) in notated} | {
        file
        for file in scores
        if file.relative.suffix.lower().startswith(".msc") and get_piece_key(file) in tabulated
    }
    return [file for file in files if file not in copies]


def _derive_midi_file(table: InputFile) -> InputFile:
    """Return an alignment `table` with the path that its MIDI file would have."""
    origin = derive_midi_path(table.origin)
    return replace(
        table, origin=origin, relative=derive_midi_path(table.relative).with_name(origin.name)
    )


def group_files(
    files: Sequence[InputFile], stored: Sequence[StoredFile], report: IngestReport
) -> list[PieceFiles]:
    """Return `files` grouped by piece and performance. Companions may join `stored` items."""
    pieces, unpaired_tables = _pair_files(files)
    owners = _OwnerIndex(pieces, stored)
    for tables in unpaired_tables:
        owners.attach_tables(tables)
    for file in files:
        if file.role in (SCORE_LABELS, SCORE_MEASURES, TIME_LABELS):
            owners.attach_labels(file, report)
    return pieces


def _pair_files(files: Sequence[InputFile]) -> tuple[list[PieceFiles], list[PerformanceFiles]]:
    """Return the pieces, and the alignment tables that have neither a score nor a performance.

    Files are grouped by equal names, by the names in a match file's header, or by directory.
    """
    scores, midis, matches = (_RoleIndex(files, role) for role in (SCORE, MIDI, MATCH))
    pieces: dict[tuple[str, str | None], PieceFiles] = {}
    piece_by_score: dict[InputFile, PieceFiles] = {}
    names: set[tuple[str, str]] = set()

    def get_piece(file: InputFile, name: str | None) -> PieceFiles:
        return pieces.setdefault((file.dataset, name), PieceFiles(file.dataset, name))

    def claim_name(file: InputFile, name: str, kind: str) -> str:
        """Use the whole path for files that differ only in suffix or role directory."""
        name = str(file.relative) if (kind, f"{file.dataset}/{name}") in names else name
        names.add((kind, f"{file.dataset}/{name}"))
        return name

    def claim_performance_name(file: InputFile) -> str:
        name = claim_name(file, str(file.logical_directory / file.stem), "performance")
        return f"{file.dataset}/{name}"

    for file in (file for file in files if file.role == SCORE):
        name = derive_piece_name(file.logical_directory, file.stem, file.origin.parent.name)
        piece_by_score[file] = get_piece(file, claim_name(file, name, "piece"))
        piece_by_score[file].files.append(file)

    tables: dict[tuple[str, PurePosixPath], list[InputFile]] = {}
    for file in (file for file in files if file.role == ALIGNMENT):
        anchor = _derive_midi_file(file)
        is_bare = anchor.origin.parent != file.origin.parent
        beside = matches.find_sibling(anchor, anchor.stem) or midis.find_sibling(
            anchor, anchor.stem
        )
        anchor = beside or (is_bare and midis.find_sole_sibling(file)) or anchor
        tables.setdefault((file.dataset, anchor.logical_directory / anchor.stem), []).append(file)

    def pop_tables(file: InputFile) -> list[InputFile]:
        return tables.pop((file.dataset, file.logical_directory / file.stem), [])

    def find_score(anchor: InputFile, group: list[InputFile]) -> InputFile | None:
        """A table's notes show whether a score fits, so a prefix of its name is enough."""
        score = scores.find_sibling(anchor, anchor.stem) or scores.find_sole_sibling(anchor)
        return score or (
            scores.find_sole_sibling(group[0]) or scores.find_by_prefix(anchor) if group else None
        )

    paired: set[InputFile | None] = set()
    for file in (file for file in files if file.role == MATCH):
        info = _read_header(file)
        midi = midis.find_sibling(file, file.stem) or midis.find_named(
            file, info.get("midiFileName")
        )
        if midi in paired or (midi and matches.find_sibling(midi, midi.stem) not in (None, file)):
            midi = None
        paired.add(midi)
        score = scores.find_named(file, info.get("scoreFileName")) or scores.find_sibling(
            file, file.stem
        )
        group = [file, *filter(None, [midi]), *pop_tables(file)]
        performance = PerformanceFiles(claim_performance_name(file), group, score is not None)
        if score := score or scores.find_sole_sibling(file):
            piece_by_score[score].performances.append(performance)
        else:
            stem = PureWindowsPath(info.get("scoreFileName", "")).stem or info.get("piece")
            name = derive_piece_name(
                file.logical_directory, stem or file.stem, file.origin.parent.name
            )
            get_piece(file, name).performances.append(performance)

    for file in (file for file in files if file.role == MIDI and file not in paired):
        group = pop_tables(file)
        score, unscored = (
            find_score(file, group),
            str(file.logical_directory / file.stem) if group else None,
        )
        piece = piece_by_score[score] if score else get_piece(file, unscored)
        piece.performances.append(PerformanceFiles(claim_performance_name(file), [file, *group]))

    unpaired: list[PerformanceFiles] = []
    for group in tables.values():
        anchor = _derive_midi_file(group[0])
        performance = PerformanceFiles(claim_performance_name(anchor), group)
        score = find_score(anchor, group)
        (piece_by_score[score].performances if score else unpaired).append(performance)
    return list(pieces.values()), unpaired


def _read_header(file: InputFile) -> dict[str, str]:
    try:
        return read_match_info(read_head(file.path))
    except FormatError:  # Reported when the file is read in full.
        return {}


@dataclass(frozen=True)
class _FileOwner:
    dataset: str
    piece: str | None
    performance: str | None
    is_stored: bool


class _OwnerIndex:
    """Adds companion files to their owner in `pieces`, or in the store. Ties are never guessed."""

    def __init__(self, pieces: list[PieceFiles], stored: Sequence[StoredFile]) -> None:
        self._pieces = pieces
        self._piece_files = {(files.dataset, files.piece): files for files in pieces}
        # By whether it is a performance, and by name: each owner with its file's directory.
        self._owners_by_name: defaultdict[tuple[bool, str], dict[_FileOwner, PurePosixPath]] = (
            defaultdict(dict)
        )
        self._stored_by_origin = {(file.dataset, file.origin_path): file for file in stored}
        input_paths = set()
        for owner, role, origin in _iter_input_owners(pieces):
            input_paths.add((owner.dataset, str(origin)))
            self._register_owner(owner, role, origin)
        for file in stored:
            if (file.dataset, file.origin_path) not in input_paths:
                owner = _FileOwner(file.dataset, file.piece, file.performance, True)
                origin = PurePosixPath(file.origin_path)
                self._register_owner(
                    owner, file.role, derive_midi_path(origin) if file.role == ALIGNMENT else origin
                )

    def _register_owner(self, owner: _FileOwner, role: str, origin: PurePosixPath) -> None:
        if role in _COMPANION_ROLES:
            return
        if owner.performance:
            self._owners_by_name[True, normalize("NFC", origin.stem).lower()][owner] = (
                get_logical_directory(origin)
            )
        if owner.piece and (role == SCORE or owner.performance):
            piece = _FileOwner(owner.dataset, owner.piece, None, False)
            key = normalize_piece_name(PurePosixPath(owner.piece).name)
            self._owners_by_name[False, key].setdefault(piece, get_logical_directory(origin))

    def attach_labels(self, file: InputFile, report: IngestReport) -> None:
        """Add a label file to its owner. An unchanged file keeps its owner, even a renamed one."""
        if file.stored_as:
            report.count(file.dataset, unchanged=1)
            return
        is_for_score = file.role in (SCORE_LABELS, SCORE_MEASURES)
        stems = list_owner_stems(file.stem)
        names = [normalize_piece_name(stem) if is_for_score else stem.lower() for stem in stems]
        owners = next(
            filter(None, (self._find_nearest(file, (not is_for_score, n)) for n in names)), []
        )
        if not owners and (
            previous := self._stored_by_origin.get((file.dataset, str(file.origin)))
        ):
            owners = [_FileOwner(previous.dataset, previous.piece, previous.performance, True)]
        if len(owners) == 1 or (
            is_for_score and len({o.dataset for o in owners}) == len(owners) > 0
        ):
            for owner in owners:
                self._get_files(owner).append(file)
            return
        owner_kind = "score" if is_for_score else "performance"
        if owners:
            names = [owner.performance or f"{owner.dataset}/{owner.piece}" for owner in owners[:3]]
            reason = f"it fits several {owner_kind}s ({', '.join(names)}). Put it beside its own."
        else:
            reason = (
                f"no {owner_kind} is named {stems[-1]}. Ingest that with this file, or before it."
            )
        report.skip_file(
            file, reason, is_reported=is_for_score or bool(_LABEL_SUFFIX.search(file.stem))
        )

    def attach_tables(self, tables: PerformanceFiles) -> None:
        """Add alignment tables to their stored performance, or else to a new performance."""
        midi = _derive_midi_file(tables.files[0])
        owners = self._find_nearest(midi, (True, midi.stem.lower()))
        if len(owners) == 1:
            self._get_files(owners[0]).extend(tables.files)
            return
        owner = _FileOwner(
            midi.dataset, str(midi.logical_directory / midi.stem), tables.name, False
        )
        self._get_piece(owner).performances.append(tables)
        self._register_owner(owner, midi.role, midi.origin)

    def _find_nearest(self, file: InputFile, key: tuple[bool, str]) -> list[_FileOwner]:
        """Prefer an owner in the same directory, then in a sibling, then in the same dataset."""
        directories = self._owners_by_name.get(key, {})
        beside = [
            owner
            for owner, directory in directories.items()
            if directory == get_logical_directory(file.origin)
        ]
        in_dataset = [owner for owner in beside or directories if owner.dataset == file.dataset]
        if beside:
            return [owner for owner in in_dataset if not owner.is_stored] or in_dataset or beside
        if file.role == TIME_LABELS and (
            siblings := [owner for owner in in_dataset if _is_in_sibling(file, directories[owner])]
        ):
            return siblings
        # Takes are often named alike, so a namesake elsewhere counts only on the user's word.
        return (
            (in_dataset or list(directories)) if file.role == SCORE_LABELS or file.is_named else []
        )

    def _get_piece(self, owner: _FileOwner) -> PieceFiles:
        key = (owner.dataset, owner.piece)
        if key not in self._piece_files:
            self._piece_files[key] = PieceFiles(*key)
            self._pieces.append(self._piece_files[key])
        return self._piece_files[key]

    def _get_files(self, owner: _FileOwner) -> list[InputFile]:
        piece = self._get_piece(owner)
        if owner.performance is None:
            return piece.files
        for performance in piece.performances:
            if (performance.name, performance.is_stored) == (owner.performance, owner.is_stored):
                return performance.files
        piece.performances.append(PerformanceFiles(owner.performance, is_stored=True))
        return piece.performances[-1].files


def _is_in_sibling(labels: InputFile, directory: PurePosixPath) -> bool:
    """Return whether `labels` lie in a directory such as beats/ that mirrors `directory`.

    All the other directories of the label file must occur in `directory`, in their order.
    """
    if not any(map(_LABEL_DIRECTORY.search, labels.relative.parent.parts)):
        return False
    remaining = iter(directory.parts)
    names = (
        name
        for name in get_logical_directory(labels.origin).parts
        if not _LABEL_DIRECTORY.search(name)
    )
    return all(name in remaining for name in names)


def _iter_input_owners(pieces: list[PieceFiles]) -> Iterator[tuple[_FileOwner, str, PurePosixPath]]:
    for piece in pieces:
        for file in piece.files:
            yield _FileOwner(piece.dataset, piece.piece, None, False), file.role, file.origin
        for performance in piece.performances:
            owner = _FileOwner(piece.dataset, piece.piece, performance.name, False)
            for file in performance.files:
                yield (
                    owner,
                    file.role,
                    (_derive_midi_file(file) if file.role == ALIGNMENT else file).origin,
                )
