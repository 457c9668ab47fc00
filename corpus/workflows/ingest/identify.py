"""Identifying input files with stored files by content, and recording moves and restorations."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import batched, chain, count
from pathlib import Path, PurePosixPath

import numpy as np

from corpus.errors import FormatError, QueryError
from corpus.formats.common.source import compute_sha256
from corpus.formats.registry import AUDIO, MATCH, MIDI, SCORE, SOLO
from corpus.music.fingerprint import HashIndex
from corpus.music.works import infer_composer, infer_work
from corpus.runtime.executor import parallel_map
from corpus.runtime.files import read_input
from corpus.runtime.progress import Progress
from corpus.store.tables.sources import StoredFile, list_files, load_files, move_files
from corpus.workflows.ingest.inputs import ROLE_DIRECTORY, IngestReport, InputFile, is_upload
from corpus.workflows.ingest.jobs import SMALL_FILE_COUNT, JobFile
lazy from corpus.store import Revision, Store
lazy from corpus.store.history import removal
lazy from corpus.store.tables.catalogue import list_names, rename_item
lazy from corpus.store.tables.items import list_performances_by_id
lazy from corpus.store.tables.metadata import update_catalogue
lazy from corpus.store.tables.pairing import find_outdated_scores
lazy from corpus.store.tables.sets import get_collection_filters, run_filter
lazy from corpus.workflows.curation.editing import summarize_names
lazy from corpus.workflows.ingest import compare
lazy from corpus.workflows.ingest.compare import is_same_performance
lazy from corpus.workflows.ingest.remap import remap_to_new_versions

_MAX_CANDIDATES = 3
_MIN_SHARED_NGRAMS = 0.2


def identify_files(
    store: Store,
    files: Sequence[InputFile],
    stored: Sequence[StoredFile],
    progress: Progress,
    *,
    has_dataset: bool,
) -> list[InputFile]:
    """Return `files` with `stored_as` and `is_moved` set, and moved files in their own dataset.

    `stored` lists the current files before the removed ones.
    """
    checksums, paths = _compute_checksums(files, progress), _PathIndex(stored)
    if not has_dataset:
        datasets = _find_previous_datasets(checksums, stored, paths)
        renamed = {file: replace(file, dataset=name) for file, name in datasets.items()}
        files = [renamed.get(file, file) for file in files]
        checksums = {renamed.get(file, file): checksum for file, checksum in checksums.items()}
    matcher = _FileMatcher(store, checksums, stored, paths)
    matcher.match_unchanged()
    matcher.match_moved()
    matcher.match_edited()
    matcher.match_moved_and_edited()
    matcher.match_moved_companions()
    return [matcher.identified.get(file, file) for file in files]


def is_primary(file: InputFile | StoredFile) -> bool:
    """Return whether a file holds an item's notes or sound, rather than labels or matches."""
    name = PurePosixPath(file.path if isinstance(file, StoredFile) else file.relative).name
    return file.role in (SCORE, MIDI, MATCH, AUDIO, SOLO) or name.lower() == "ppart.csv"


def choose_name(
    name: str,
    file: InputFile,
    namesakes: Collection[StoredFile],
    is_available: Callable[[str], bool],
) -> str:
    """Return the first available of `name`, `DIRECTORY/name`, `name (2)`, `name (3)` and so on."""
    directories = [part for part in file.root.parts[1:] if not ROLE_DIRECTORY.fullmatch(part)]
    is_distinctive = directories and not any(
        directories[-1] in (stored.dataset, *PurePosixPath(stored.origin_path).parts)
        for stored in namesakes
    )
    prefixed = [f"{directories[-1]}/{name}"] if is_distinctive and namesakes else []
    numbered = (f"{name} ({number})" for number in count(2))
    return next(filter(is_available, chain([name], prefixed, numbered)))


def load_job_files(store: Store, files: Iterable[StoredFile]) -> Iterator[JobFile]:
    """Yield stored files with their bytes. The store is closed between batches."""
    for batch in batched(files, 32, strict=False):
        with store.read() as session:
            loaded = list(load_files(session, batch))
        for file, content in loaded:
            yield JobFile(file.role, file.path, file.origin_path, content, False)


def read_job_file(file: InputFile) -> JobFile:
    """Return an input file with its bytes."""
    return JobFile(file.role, str(file.relative), str(file.origin), read_input(file.path), True)


def _compute_checksums(files: Sequence[InputFile], progress: Progress) -> dict[InputFile, str]:
    checksums = {}
    for file_count, file in enumerate(files, start=1):
        try:
            checksums[file] = compute_sha256(read_input(file.path))
        except FormatError:  # Reported when the file is parsed.
            continue
        progress("Comparing files", file_count, len(files))
    return checksums


class _PathIndex:
    """Stored files by path, however that is spelled.

    Paths may lead through links, and some file systems ignore case and Unicode normalisation.
    """

    def __init__(self, stored: Sequence[StoredFile]) -> None:
        self._resolve_directory = cache(os.path.realpath)
        self._files = group_by(stored, lambda file: self._get_key(file.origin_path))

    def list_at(self, file: InputFile) -> list[StoredFile]:
        """Return the files of any dataset that were read from the path of `file`."""
        origin = str(file.origin)
        return [
            stored
            for stored in ([] if is_upload(origin) else self._files[self._get_key(origin)])
            if stored.origin_path == origin or _is_same_file(stored.origin_path, origin)
        ]

    def _get_key(self, origin: str) -> str:
        directory, _, name = origin.rpartition("/")
        return unicodedata.normalize(
            "NFC", f"{self._resolve_directory(directory)}/{name}"
        ).casefold()


def _find_previous_datasets(
    checksums: dict[InputFile, str], stored: Sequence[StoredFile], paths: _PathIndex
) -> dict[InputFile, str]:
    """Return the dataset of each file that was moved out of its dataset's directory.

    A directory that would become a new dataset follows its moved files whole, if they include a
    score or are at least half of it.
    """
    stored_datasets = {file.dataset for file in stored}
    by_checksum = group_by(filter(is_primary, stored), lambda file: file.checksum)
    present = {(f.dataset, key) for f in stored for key in (f.checksum, f.origin_path)}
    datasets: dict[InputFile, str] = {}
    for file, checksum in checksums.items():
        is_present = {(file.dataset, checksum), (file.dataset, str(file.origin))} & present
        if is_primary(file) and not is_present and not is_upload(file.origin):
            missing = (f for f in by_checksum[checksum] if f.role == file.role and _is_missing(f))
            at_same_path = (
                f
                for f in paths.list_at(file)
                if f.was_moved or f.dataset.casefold() == file.dataset.casefold()
            )
            if previous := next(chain(at_same_path, missing), None):
                datasets[file] = previous.dataset
    for dataset, files in group_by(checksums, lambda file: file.dataset).items():
        moved = [file for file in files if file in datasets]
        if not moved or dataset in stored_datasets:
            continue
        ((previous_dataset, _),) = Counter(datasets[file] for file in moved).most_common(1)
        recognized = [
            f for f in files if f in datasets or (previous_dataset, str(f.origin)) in present
        ]
        is_majority = 2 * sum(map(is_primary, recognized)) >= sum(map(is_primary, files))
        if is_majority or any(file.role == SCORE for file in moved):
            datasets = dict.fromkeys(files, previous_dataset) | datasets
    return datasets


class _FileMatcher:
    """Pairs input files with stored files, one to one, from the strongest evidence down."""

    def __init__(
        self,
        store: Store,
        checksums: dict[InputFile, str],
        stored: Sequence[StoredFile],
        paths: _PathIndex,
    ) -> None:
        self.identified: dict[InputFile, InputFile] = {}
        self._store, self._checksums, self._paths = store, checksums, paths
        datasets = {file.dataset for file in checksums}
        self._stored = [file for file in stored if file.dataset in datasets]
        self._claimed: set[StoredFile] = set()
        self._checksum_by_origin = {str(file.origin): value for file, value in checksums.items()}
        self._by_checksum = group_by(self._stored, lambda f: (f.dataset, f.checksum))
        self._has_left = cache(self._check_has_left)

    def match_unchanged(self) -> None:
        for file, checksum in self._checksums.items():
            for stored in self._list_at_same_path(file):
                if stored.checksum == checksum:
                    self._claim(file, stored)
                    break

    def match_moved(self) -> None:
        """Match equal bytes. A copy beside its original is an item of its own."""
        for file in self._list_unmatched():
            copies = self._filter_unclaimed(
                file, self._by_checksum[file.dataset, self._checksums[file]]
            )
            # Among equal files, each keeps its own name and directory.
            copies.sort(key=lambda stored: -_count_equal_trailing_parts(file, stored))
            for stored in copies:
                has_left = self._has_left(stored)
                is_beside = PurePosixPath(stored.origin_path).parent == file.origin.parent
                if has_left or not is_beside or is_upload(file.origin):
                    self._claim(file, stored, is_moved=has_left)
                    break

    def match_edited(self) -> None:
        """Match a changed file at a known path, unless it holds other music."""
        pairs = [
            (file, stored)
            for file in self._list_unmatched()
            for stored in self._filter_unclaimed(file, self._list_at_same_path(file))
        ]
        loaded = load_job_files(self._store, (stored for _, stored in pairs))
        jobs = zip((read_job_file(file) for file, _ in pairs), loaded, strict=True)
        results = parallel_map(_is_version, jobs, is_small=len(pairs) <= SMALL_FILE_COUNT)
        for (file, stored), is_version in zip(pairs, list(results), strict=True):
            if is_version and file not in self.identified:
                self._claim(file, stored)

    def match_moved_and_edited(self) -> None:
        """Match new files with those that are gone from the same directory tree."""
        for (dataset, role), files in group_by(
            self._list_unmatched(), lambda file: (file.dataset, file.role)
        ).items():
            files = [file for file in files if not is_upload(file.origin)]
            roots = tuple({f"{file.root}/" for file in files})
            names = {file.origin.name for file in files}
            missing = [
                stored
                for stored in self._stored
                if (stored.dataset, stored.role) == (dataset, role)
                and stored not in self._claimed
                and (
                    stored.origin_path.startswith(roots)
                    or PurePosixPath(stored.origin_path).name in names
                )
                and self._has_left(stored)
            ]
            if missing and role in (SCORE, MIDI, MATCH):
                self._match_by_notes(files, missing)

    def match_moved_companions(self) -> None:
        """Match label and alignment files that were moved or renamed along with their owner."""
        owners = group_by(
            (file for file in self.identified.values() if is_primary(file)),
            lambda file: file.stored_as and file.stored_as.owner,
        )
        for file, checksum in self._checksums.items():
            if file in self.identified or is_primary(file):
                continue
            for stored in self._by_checksum[file.dataset, checksum]:
                is_named_after_owner = any(
                    owner.stem in str(file.relative)
                    or owner.logical_directory == file.logical_directory
                    for owner in owners[stored.owner]
                    if owner.is_moved or _count_equal_trailing_parts(file, stored)
                )
                if is_named_after_owner and stored not in self._claimed and self._has_left(stored):
                    self._claim(file, stored, is_moved=True)
                    break

    def _match_by_notes(self, files: list[InputFile], missing: list[StoredFile]) -> None:
        is_small = len(files) + len(missing) <= SMALL_FILE_COUNT
        jobs = load_job_files(self._store, missing)
        missing_hashes = list(parallel_map(compare.hash_content, jobs, is_small=is_small))
        index, sizes = (
            HashIndex(missing_hashes),
            np.array([len(hash_set) for hash_set in missing_hashes]),
        )
        results = parallel_map(compare.hash_content, map(read_job_file, files), is_small=is_small)
        candidates = []
        for file, hashes in zip(files, results, strict=True):
            shared = index.count_shared(hashes)
            is_similar = shared > _MIN_SHARED_NGRAMS * np.minimum(sizes, len(hashes))
            jaccard = is_similar * shared / np.maximum(sizes + len(hashes) - shared, 1)
            best = np.argsort(-jaccard, kind="stable")[:_MAX_CANDIDATES]
            candidates += [(jaccard[i], file, missing[i]) for i in best if is_similar[i]]
        for _, file, stored in sorted(candidates, key=lambda candidate: -candidate[0]):
            if file not in self.identified and stored not in self._claimed:
                (previous,) = load_job_files(self._store, [stored])
                if compare.is_moved_version(read_job_file(file), previous):
                    self._claim(file, stored, is_moved=True)

    def _claim(self, file: InputFile, stored: StoredFile, *, is_moved: bool = False) -> None:
        is_moved = is_moved and not is_upload(file.origin)
        self.identified[file] = replace(file, stored_as=stored, is_moved=is_moved)
        self._claimed.add(stored)

    def _list_unmatched(self) -> list[InputFile]:
        return [f for f in self._checksums if f not in self.identified and is_primary(f)]

    def _filter_unclaimed(self, file: InputFile, candidates: list[StoredFile]) -> list[StoredFile]:
        return [f for f in candidates if f.role == file.role and f not in self._claimed]

    def _list_at_same_path(self, file: InputFile) -> list[StoredFile]:
        return [
            stored
            for stored in self._paths.list_at(file)
            if stored.dataset == file.dataset
            and (stored.role == file.role or not is_primary(stored))
        ]

    def _check_has_left(self, stored: StoredFile) -> bool:
        """Return whether the stored file's path no longer holds its bytes."""
        checksum = self._checksum_by_origin.get(stored.origin_path)
        if is_upload(stored.origin_path):
            return False
        return _is_missing(stored) if checksum is None else checksum != stored.checksum


def _is_version(pair: tuple[JobFile, JobFile]) -> bool:
    return compare.is_version(*pair)


def _is_missing(stored: StoredFile) -> bool:
    """Return whether a stored file's path is gone. An archive's member exists with its archive."""
    path = Path(stored.origin_path)
    return not is_upload(stored.origin_path) and not any(map(os.path.isfile, (path, *path.parents)))


def _is_same_file(first: str, second: str) -> bool:
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def _count_equal_trailing_parts(file: InputFile, stored: StoredFile) -> int:
    parts = file.origin.parts[::-1], PurePosixPath(stored.origin_path).parts[::-1]
    return next((i for i, (a, b) in enumerate(zip(*parts, strict=False)) if a != b), len(parts[0]))


def group_by[Item, Key](
    items: Iterable[Item], get_key: Callable[[Item], Key]
) -> defaultdict[Key, list[Item]]:
    """Return lists of the `items` by key, in their order."""
    groups = defaultdict(list)
    for item in items:
        groups[get_key(item)].append(item)
    return groups


def update_locations(
    store: Store, files: Sequence[InputFile], stored: Sequence[StoredFile], report: IngestReport
) -> list[InputFile]:
    """Store the moves and restorations, and return the files that remain to be ingested.

    A removed item comes back if its file is named, or if its whole dataset was removed.
    """
    current_datasets = {file.dataset for file in stored if file.removed_at is None}
    identified = [(file, file.stored_as) for file in files if file.stored_as]
    removed = [(file, previous) for file, previous in identified if previous.removed_at]
    restored = {
        previous.owner
        for file, previous in removed
        if is_primary(previous)
        and (file.is_named or is_upload(file.origin) or file.dataset not in current_datasets)
    }
    skipped = {file: previous for file, previous in removed if previous.owner not in restored}
    skipped |= _find_removed_partners(files, skipped)
    for file, previous in skipped.items():
        reason = (
            f"{file.origin}: {previous.item_name} was removed in revision {previous.removed_at}. "
            "To restore it with its corrections, ingest its file by name."
        )
        report.count(file.dataset)
        if file.is_named or is_primary(previous):
            (report.refusals if file.is_named else report.unowned).append(reason)
    moved = [(file, old) for file, old in identified if file.is_moved and file not in skipped]
    files = [file for file in files if file not in skipped]
    if not (restored or moved):
        return files
    with store.write("") as revision:
        names = [previous.item_name for _, previous in removed if previous.owner in restored]
        removal.restore_items(revision, restored)
        move_files(revision, [(old, _get_path(f, old), str(f.origin)) for f, old in moved])
        renames = _rename_items(revision, moved, stored)
        actions = [
            *[f"restore {summarize_names(list(dict.fromkeys(names)), 'items')}"] * bool(names),
            *[f"rename {summarize_names(renames, 'items')}"] * bool(renames),
        ]
        message = " and ".join(actions) or f"record the new paths of {len(moved)} file(s)"
        revision.message = message[0].upper() + message[1:]
        current = {file.key: file for file in list_files(revision)}
        restored_ids = [item_id for kind, item_id in restored if kind == "performance"]
        outdated_scores = find_outdated_scores(revision, restored_ids)
    report.revisions.append(revision.number)
    report.warnings.append(f"Revision {revision.number}: {message}.")
    if outdated_scores:
        with store.write("Move restored performances to their current scores") as revision:
            remap_to_new_versions(revision, report, outdated_scores)
        report.revisions += [revision.number] * revision.has_changes
    for dataset in sorted({file.dataset for file, _ in moved if file.dataset != file.root.name}):
        report.warnings.append(f"Moved files stay in their dataset, {dataset}.")
    return [replace(f, stored_as=f.stored_as and current.get(f.stored_as.key)) for f in files]


def _find_removed_partners(
    files: Sequence[InputFile], skipped: dict[InputFile, StoredFile]
) -> dict[InputFile, StoredFile]:
    """Return the new match and MIDI files that hold the performance of a removed namesake."""
    removed = {
        (f.dataset, f.logical_directory, f.stem): f for f in skipped if f.role in (MIDI, MATCH)
    }
    return {
        file: skipped[namesake]
        for file in files
        if file.role in (MIDI, MATCH) and not file.stored_as
        if (namesake := removed.get((file.dataset, file.logical_directory, file.stem)))
        and is_same_performance(read_job_file(file), read_job_file(namesake))
    }


def _get_path(file: InputFile, previous: StoredFile) -> str:
    """Return the new path with the stored suffix, which determines the format of the bytes."""
    return str(file.relative.with_suffix(PurePosixPath(previous.path).suffix))


def _rename_items(
    revision: Revision, moved: list[tuple[InputFile, StoredFile]], stored: Sequence[StoredFile]
) -> list[str]:
    """Give each item that is named after its file the file's new name, if that is free."""
    names = list_names(revision)
    used_names = {(kind, name) for (kind, _), name in names.items()}
    with_match_file = {file.owner for file in stored if file.role == MATCH}
    new_names = {}
    for file, previous in moved:
        if file.role not in (SCORE, MIDI, MATCH, AUDIO) or previous.owner not in names:
            continue
        name, path = PurePosixPath(names[previous.owner]), PurePosixPath(previous.path)
        old, new = (path.name, file.relative.name) if file.role == AUDIO else (path.stem, file.stem)
        is_named_by_match_file = file.role == MIDI and previous.owner in with_match_file
        # A MIDI file that disagrees with its match file is found by the name NAME.mid.
        has_sibling = ("performance", f"{name}.mid") in used_names
        if name.name == old != new and not (is_named_by_match_file or has_sibling):
            new_names[previous.owner] = str(name.with_name(new))
    while True:
        retained = {(owner[0], name) for owner, name in names.items() if owner not in new_names}
        unique = {(owner[0], name): owner for owner, name in new_names.items()}
        allowed = {owner: key[1] for key, owner in unique.items() if key not in retained}
        if len(allowed) == len(new_names):
            break
        new_names = allowed
    if not new_names:
        return []
    memberships = _list_filtered_members(revision)
    _set_names(revision, new_names)
    # A collection that selects by name must not lose or gain a member. The old name then stays.
    if changed_ids := [key for _, key in memberships ^ _list_filtered_members(revision)]:
        _set_names(revision, {owner: names[owner] for owner in new_names})
        rows = list_performances_by_id(revision, changed_ids)
        fixed = {("piece", row.piece_id) for row in rows}
        fixed |= {("performance", performance_id) for performance_id in changed_ids}
        others = [pair for pair in moved if pair[1].owner not in fixed]
        return _rename_items(revision, others, stored) if len(others) < len(moved) else []
    return [f"{names[owner]} to {name}" for owner, name in new_names.items()]


def _set_names(revision: Revision, names: dict[tuple[str, int], str]) -> None:
    for (kind, item_id), name in names.items():
        rename_item(revision, kind, item_id, name, _derive_work)
    update_catalogue(revision)


def _list_filtered_members(revision: Revision) -> set[tuple[str, int]]:
    memberships: set[tuple[str, int]] = set()
    for name, filter_sql in get_collection_filters(revision).items():
        with suppress(QueryError):  # A filter that no longer works selects nothing.
            memberships |= {(name, key) for key in run_filter(revision, filter_sql or "false")}
    return memberships


def _derive_work(piece: str, composer: str | None) -> str:
    return infer_work(piece, composer or infer_composer(piece))
