"""Planning parse jobs: omitting files that the store has, and loading those that a job needs."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, islice
from pathlib import PurePosixPath

from corpus.errors import FormatError
from corpus.formats.common.source import READER_VERSION, compute_sha256
from corpus.formats.registry import (
    ALIGNMENT,
    MATCH,
    MIDI,
    SCORE,
    SCORE_LABELS,
    SCORE_MEASURES,
    TIME_LABELS,
)
from corpus.store import Store
from corpus.store.tables.sources import StoredFile
from corpus.workflows.ingest.identify import (
    choose_name,
    group_by,
    is_primary,
    load_job_files,
    read_job_file,
)
from corpus.workflows.ingest.inputs import IngestReport, InputFile
from corpus.workflows.ingest.jobs import JobFile, ParseJob, PerformanceJob
from corpus.workflows.ingest.pair import PerformanceFiles, PieceFiles
lazy from corpus.workflows.ingest import compare

_PERFORMANCES_PER_JOB = 16  # Each job parses its piece's score again.
_PARSED_ROLES = (SCORE, SCORE_MEASURES, SCORE_LABELS, MIDI, MATCH, ALIGNMENT, TIME_LABELS)
type _Slot = tuple[str, str]


def _get_slot(role: str, path: str) -> _Slot:
    """A file replaces the stored one in its slot. An owner may have several files of labels."""
    return role, "" if role in (SCORE, MIDI, MATCH) else PurePosixPath(path).name


@dataclass
class _FileGroup:
    """The files of one piece or performance."""

    inputs: dict[_Slot, JobFile]
    stored: dict[_Slot, StoredFile] = field(default_factory=dict)

    def is_same(self, slot: _Slot) -> bool:
        return slot in self.stored and self.stored[slot].checksum == compute_sha256(
            self.inputs[slot].content
        )

    def list_new_slots(self) -> list[_Slot]:
        return [slot for slot in self.inputs if not self.is_same(slot)]


class IngestPlanner:
    """Plans files whose `stored_as` is set. `settled` performances keep their stored piece."""

    def __init__(
        self,
        store: Store,
        stored: Sequence[StoredFile],
        settled: Collection[str],
        report: IngestReport,
    ) -> None:
        self._store, self._settled, self._report = store, settled, report
        self._pieces: defaultdict[tuple[str, str | None], dict[_Slot, StoredFile]]
        self._pieces = defaultdict(dict)
        self._performances: defaultdict[str, dict[_Slot, StoredFile]] = defaultdict(dict)
        self._aligned: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
        # The names of pieces and performances that other input files have been identified with.
        self._claimed: set[tuple[str, str]] = set()
        self._rebuilt_from: dict[tuple[str, str | None], StoredFile] = {}
        self._pieces_by_directory: defaultdict[tuple[str, PurePosixPath], list[str | None]]
        self._pieces_by_directory = defaultdict(list)
        self._queue: deque[PieceFiles] = deque()
        self._planned_names: set[str] = set()
        for file in stored:
            if file.performance:
                self._performances[file.performance][_get_slot(file.role, file.path)] = file
                if file.role in (MATCH, ALIGNMENT):
                    self._aligned[file.dataset, file.piece].add(file.performance)
                if file.role == MATCH:
                    self._rebuilt_from[file.dataset, file.piece] = file
            elif file.piece:
                self._pieces[file.dataset, file.piece][_get_slot(file.role, file.path)] = file
                if file.role == SCORE:
                    directory = PurePosixPath(file.origin_path).parent
                    self._pieces_by_directory[file.dataset, directory].append(file.piece)

    def iter_jobs(self, pieces: Sequence[PieceFiles]) -> Iterator[ParseJob]:
        """Yield the jobs for the `pieces` that have changes, reading their files on demand."""
        for piece in pieces:
            for file in [
                *piece.files,
                *(f for performance in piece.performances for f in performance.files),
            ]:
                if file.stored_as and is_primary(file):
                    self._claimed.add((file.stored_as.owner[0], file.stored_as.item_name))
        self._queue.extend(pieces)
        while self._queue:
            piece = self._queue.popleft()
            self._report.count(piece.dataset)
            yield from self._iter_piece_jobs(piece)

    def _iter_piece_jobs(self, paired: PieceFiles) -> Iterator[ParseJob]:
        inputs = self._read(paired.files)
        dataset, piece = paired.dataset, self._choose_piece_name(paired, inputs.get((SCORE, "")))
        piece_group = _FileGroup(inputs, self._pieces[dataset, piece])
        new_slots = self._count_unchanged(piece_group, dataset)
        is_score_new = any(role in (SCORE, SCORE_MEASURES) for role, _ in new_slots)
        pending = self._iter_changed_performances(paired, piece, is_score_new)
        is_first = True
        while (batch := list(islice(pending, _PERFORMANCES_PER_JOB))) or (is_first and new_slots):
            piece_files, *performance_files = self._complete_groups(
                [piece_group, *(f for _, f in batch)]
            )
            performances = [
                PerformanceJob(named.name, files, named.names_score, self._is_moved(group, piece))
                for (named, group), files in zip(batch, performance_files, strict=True)
            ]
            yield ParseJob(dataset, piece, piece_files, is_first, performances)
            is_first = False

    def _choose_piece_name(self, paired: PieceFiles, score: JobFile | None) -> str | None:
        """Return the name to store under. A stored namesake must not be another piece."""
        scores = [file for file in paired.files if file.role == SCORE]
        unstored = (f for p in paired.performances if not p.is_stored for f in p.files)
        matches = [file for file in unstored if file.role in (MATCH, ALIGNMENT)]
        stored_file = _get_stored(scores or matches)
        if stored_file and stored_file.piece and (not scores or stored_file.role == SCORE):
            return stored_file.piece
        dataset, name = paired.dataset, paired.piece
        if name is None or not (score or matches):
            return name
        if not scores and (SCORE, "") in self._pieces[dataset, name]:
            return name
        beside = [] if scores else self._pieces_by_directory[dataset, matches[0].origin.parent]
        if len(beside) == 1:
            return beside[0]
        if not (file := score or self._read(matches[:1]).get((MATCH, ""))):
            return name

        def is_available(piece: str) -> bool:
            stored = self._pieces[dataset, piece].get((SCORE, ""))
            if score and ("piece", f"{dataset}/{piece}") in self._claimed:
                return False
            namesake = stored or self._rebuilt_from.get((dataset, piece))
            return namesake is None or self._compare(compare.is_same_piece, file, namesake)

        namesakes = self._pieces[dataset, name].values()
        name = choose_name(name, (scores or matches)[0], namesakes, is_available)
        if score:
            self._claimed.add(("piece", f"{dataset}/{name}"))
        return name

    def _iter_changed_performances(
        self, paired: PieceFiles, piece: str | None, is_score_new: bool
    ) -> Iterator[tuple[PerformanceFiles, _FileGroup]]:
        """Yield the changed performances. A new score version changes all that have matches."""
        for performance in (part for p in paired.performances for part in self._split(p)):
            files = _FileGroup(self._read(performance.files))
            if not (files.inputs or performance.is_stored):
                continue
            name = self._choose_performance_name(performance, files, paired.dataset, piece)
            self._planned_names.add(name)
            files.stored = dict(self._performances[name])
            stored_piece = next((file.piece for file in files.stored.values()), None)
            has_score = is_score_new or (SCORE, "") in self._pieces[paired.dataset, piece]
            has_new_matches = any(role in (MATCH, ALIGNMENT) for role, _ in files.list_new_slots())
            keeps_piece = not has_score or (name in self._settled and not has_new_matches)
            if stored_piece not in (None, piece) and keeps_piece and not performance.is_stored:
                # It is read with its stored score, whatever score now lies beside it.
                stored_performance = replace(performance, name=name, is_stored=True)
                self._queue.append(
                    PieceFiles(paired.dataset, stored_piece, performances=[stored_performance])
                )
                continue
            # A MIDI file that disagrees with its match file is a performance of its own.
            if apart := self._performances[f"{name}.mid"].get((MIDI, "")):
                files.stored[MIDI, ""] = apart
            if (
                self._count_unchanged(files, paired.dataset)
                or is_score_new
                or self._is_moved(files, piece)
            ):
                yield replace(performance, name=name), files
        if is_score_new:
            for name in sorted(self._aligned[paired.dataset, piece] - self._planned_names):
                yield PerformanceFiles(name), _FileGroup({}, self._performances[name])

    def _is_moved(self, files: _FileGroup, piece: str | None) -> bool:
        """Return whether a stored performance now gets the score file that it lacked."""
        return any(
            file.piece != piece
            and (SCORE, "") in self._pieces[file.dataset, piece]
            and not (files.inputs and (SCORE, "") in self._pieces[file.dataset, file.piece])
            for file in files.stored.values()
        )

    def _choose_performance_name(
        self, paired: PerformanceFiles, files: _FileGroup, dataset: str, piece: str | None
    ) -> str:
        """Return the name to store under. A stored namesake must not be another performance."""
        if paired.is_stored:
            return paired.name
        if owner := next(filter(None, map(self._get_owner, paired.files)), None):
            return owner

        def is_available(name: str) -> bool:
            name = f"{dataset}/{name}"
            if name in self._planned_names or ("performance", name) in self._claimed:
                return False
            stored = self._performances[name]
            return not stored or self._is_continuation(_FileGroup(files.inputs, stored), piece)

        name = paired.name.removeprefix(f"{dataset}/")
        namesakes = self._performances[paired.name].values()
        return f"{dataset}/{choose_name(name, paired.files[0], namesakes, is_available)}"

    def _get_owner(self, file: InputFile) -> str | None:
        """Return the stored performance that a file identifies. Takes share their part.csv."""
        name = file.stored_as and file.stored_as.performance
        if not name or file.relative.name.lower() == "part.csv":
            return None
        whole = name.removesuffix(".mid")
        return whole if file.role == MIDI and self._performances[whole] else name

    def _split(self, paired: PerformanceFiles) -> list[PerformanceFiles]:
        """Separate files that were paired by name but hold different performances."""
        owners = {file: self._get_owner(file) for file in paired.files}
        stored_name = next(filter(None, owners.values()), None)
        if paired.is_stored or stored_name is None:
            return [paired]
        others = [f for f in paired.files if is_primary(f) and not f.stored_as]
        is_other = any(not self._can_join(file, stored_name) for file in others)
        groups: defaultdict[str | None, list[InputFile]] = defaultdict(list)
        for file, owner in owners.items():
            groups[owner or (None if is_other else stored_name)].append(file)
        return [replace(paired, files=files) for files in groups.values()]

    def _can_join(self, file: InputFile, name: str) -> bool:
        """Return whether a new file completes a stored performance and displaces none of it."""
        stored = self._performances[f"{name}.mid"] | self._performances[name]
        if _get_slot(file.role, str(file.relative)) not in stored:
            return True
        return any(
            self._compare(compare.is_same_performance, inputs, played)
            for inputs in self._read([file]).values()
            for played in stored.values()
            if played.role in (MIDI, MATCH) and inputs.role in (MIDI, MATCH)
        )

    def _is_continuation(self, files: _FileGroup, piece: str | None) -> bool:
        """Return whether input files are a version of a stored namesake, or its missing part."""
        main = [slot for slot in files.inputs if slot[0] in (MIDI, MATCH, ALIGNMENT)]
        played = [slot for slot in files.stored if slot[0] in (MIDI, MATCH)]
        inputs = [slot for slot in main if slot[0] != ALIGNMENT]
        pairs = [(slot, slot) for slot in inputs or main if slot in files.stored]
        if played and inputs and not pairs:
            pairs = [(inputs[0], played[0])]
        if pairs:
            return all(
                self._compare(compare.is_same_performance, files.inputs[new], files.stored[old])
                for new, old in pairs
            )
        return bool(played) and {file.piece for file in files.stored.values()} <= {piece, None}

    def _compare(
        self, is_same: Callable[[JobFile, JobFile], bool], file: JobFile, stored: StoredFile
    ) -> bool:
        return stored.checksum == compute_sha256(file.content) or is_same(
            file, self._load([stored])[stored]
        )

    def _load(self, files: list[StoredFile]) -> dict[StoredFile, JobFile]:
        return dict(zip(files, load_job_files(self._store, files), strict=True))

    def _count_unchanged(self, files: _FileGroup, dataset: str) -> list[_Slot]:
        new_slots = files.list_new_slots()
        self._report.count(dataset, unchanged=len(files.inputs) - len(new_slots))
        return new_slots

    def _read(self, files: Sequence[InputFile]) -> dict[_Slot, JobFile]:
        read: dict[_Slot, JobFile] = {}
        for file in files:
            try:
                inputs = read_job_file(file)
            except FormatError as error:
                self._report.refusals.append(error.format_with_path(file.origin))
                continue
            if read.setdefault(_get_slot(file.role, inputs.path), inputs).content != inputs.content:
                self._report.refusals.append(
                    f"{file.origin}: another file of this name has the same owner. Rename one."
                )
        return read

    def _complete_groups(self, groups: list[_FileGroup]) -> list[list[JobFile]]:
        """Return each group's input files, plus the stored files that they lack or replace."""
        needed = [
            file
            for group in groups
            for slot, file in group.stored.items()
            if slot not in group.inputs or not group.is_same(slot)
        ]
        loaded = self._load(needed)
        completed = []
        for group in groups:
            previous = {slot: loaded[file] for slot, file in group.stored.items() if file in loaded}
            inputs = {
                slot: replace(file, is_new=not group.is_same(slot), previous=previous.get(slot))
                for slot, file in group.inputs.items()
            }
            completed.append(list((previous | inputs).values()))
        return completed


def _get_stored(files: Sequence[InputFile]) -> StoredFile | None:
    return next((file.stored_as for file in files if file.stored_as), None)


def is_outdated(file: StoredFile) -> bool:
    """Return whether an older reader parsed `file`, and a parse job can parse it again."""
    return file.role in _PARSED_ROLES and (file.reader_version or 0) < READER_VERSION


def iter_reparse_jobs(
    store: Store, stored: Sequence[StoredFile], outdated: Collection[StoredFile]
) -> Iterator[ParseJob]:
    """Yield jobs that parse the `outdated` files again, with the `stored` files that they need."""

    def load(files: list[StoredFile]) -> list[JobFile]:
        return [
            replace(loaded, is_new=True, previous=loaded) if file in outdated else loaded
            for file, loaded in zip(files, load_job_files(store, files), strict=True)
        ]

    parsed = (file for file in stored if file.role in _PARSED_ROLES)
    for (dataset, piece), files in group_by(parsed, lambda f: (f.dataset, f.piece)).items():
        by_performance = group_by(files, lambda file: file.performance or "")
        piece_files = by_performance.pop("", [])
        is_piece_outdated = any(file in outdated for file in piece_files)
        names = [
            name
            for name, performance_files in by_performance.items()
            if is_piece_outdated or any(file in outdated for file in performance_files)
        ]
        if not (names or is_piece_outdated):
            continue
        loaded = load(piece_files)
        batches = list(batched(names, _PERFORMANCES_PER_JOB, strict=False))
        for index, batch in enumerate(batches or [()]):
            jobs = [PerformanceJob(name, load(by_performance[name]), True, False) for name in batch]
            yield ParseJob(dataset, piece, loaded, index == 0, jobs, is_reparse=True)
