"""Ingesting solos: a table of notes, with the beat track and the index near it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path, PurePosixPath

from corpus.errors import FormatError
from corpus.formats.common.source import READER_VERSION, compute_sha256
from corpus.formats.registry import SOLO, detect_role
from corpus.formats.solos import build_solo, read_beats, read_index, read_notes
from corpus.music.annotations import ScoreLabels
from corpus.runtime.executor import parallel_map
from corpus.runtime.files import read_input
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.tables.sources import StoredFile, list_files
from corpus.workflows.ingest.identify import choose_name, load_job_files
from corpus.workflows.ingest.inputs import IngestReport, InputFile, make_printable, read_head
from corpus.workflows.ingest.jobs import (
    SMALL_FILE_COUNT,
    JobFile,
    ParsedLabels,
    ParsedPerformance,
    ParseResult,
)
from corpus.workflows.ingest.write import write_results

BEAT_TRACK, INDEX = "beat_track", "solo_index"
_BEATS_SUFFIX = "_beattrack"
_NOTES_DIRECTORY, _BEATS_DIRECTORY = "mcsv_melody", "mcsv_beat"
_SAXOPHONES = {"ss": "soprano", "as": "alto", "ts": "tenor", "bs": "baritone", "ts-c": "C melody"}
_WEIMAR_NAME = re.compile(r"([^_]+)_(.+?)(-\d+)?_(PRE)?FINAL")


@dataclass(frozen=True)
class _SoloJob:
    dataset: str
    piece: str
    tables: dict[str, JobFile]  # By role.


def import_solos(
    store: Store, files: list[InputFile], report: IngestReport, progress: Progress
) -> None:
    """Store each table of notes in `files` as a piece with one aligned performance."""
    solos = [file for file in files if _get_role(file.path) == SOLO]
    stems = {file.stem.lower() + _BEATS_SUFFIX for file in solos}
    for file in files:
        if _get_role(file.path) == BEAT_TRACK and file.stem.lower() not in stems:
            notes = file.stem[: -len(_BEATS_SUFFIX)]
            report.refusals.append(f"{file.origin}: ingest it with its notes, {notes}.csv.")
    results = parallel_map(
        _parse_solo, _iter_jobs(store, solos, report), is_small=len(solos) <= SMALL_FILE_COUNT
    )
    write_results(store, results, len(solos), report, progress)


def _get_role(path: Path) -> str:
    stem = path.stem.lower()
    return INDEX if stem == "index" else BEAT_TRACK if stem.endswith(_BEATS_SUFFIX) else SOLO


def _iter_jobs(
    store: Store, solos: Sequence[InputFile], report: IngestReport
) -> Iterator[_SoloJob]:
    stored: defaultdict[tuple[str, str], dict[str, StoredFile]] = defaultdict(dict)
    if store.exists():
        with store.read() as session:
            for stored_file in list_files(session):
                stored[stored_file.dataset, stored_file.piece or ""][stored_file.role] = stored_file
    list_companions, used_names = cache(_list_companions), set[tuple[str, str]]()

    def is_available(dataset: str, piece: str) -> bool:
        return (dataset, piece) not in used_names and not stored[dataset, piece]

    for file in solos:
        report.count(file.dataset)
        tables = {}
        try:
            for role, relative_path in _find_companions(file, list_companions).items():
                origin = _resolve_sibling(file.origin, relative_path)
                content = read_input(file.path.parent / relative_path)
                path = _resolve_sibling(file.relative, relative_path)
                tables[role] = JobFile(role, str(path), str(origin), content, True)
        except FormatError as error:
            report.refusals.append(error.format_with_path(origin))
            continue
        piece = file.stored_as and file.stored_as.piece
        if not piece:
            parts = [part for part in file.logical_directory.parts if part != _NOTES_DIRECTORY]
            name = "/".join([*parts, file.stem])
            namesakes = stored[file.dataset, name].values()
            piece = choose_name(name, file, namesakes, partial(is_available, file.dataset))
        used_names.add((file.dataset, piece))
        previous = stored[file.dataset, piece]
        current = {
            (r, f.checksum) for r, f in previous.items() if f.reader_version == READER_VERSION
        }
        if {(role, compute_sha256(table.content)) for role, table in tables.items()} <= current:
            report.count(file.dataset, unchanged=1)
            continue
        missing = [previous[r] for r in (BEAT_TRACK, INDEX) if r in previous and r not in tables]
        tables |= {table.role: table for table in load_job_files(store, missing)}
        yield _SoloJob(file.dataset, piece, tables)


def _list_companions(directory: Path) -> dict[str, str]:
    """Return the names of the beat tracks and the index in `directory`, by lower-case stem."""
    paths = (path for path in directory.glob("*") if _get_role(path) != SOLO and path.is_file())
    return {path.stem.lower(): path.name for path in paths if detect_role(path, read_head) == SOLO}


def _find_companions(
    file: InputFile, list_companions: Callable[[Path], dict[str, str]]
) -> dict[str, str]:
    """Return by role the path of each of a solo's tables, relative to its notes' directory."""
    is_weimar = file.path.parent.name == _NOTES_DIRECTORY
    searches = {
        BEAT_TRACK: (file.path.stem.lower() + _BEATS_SUFFIX, f"../{_BEATS_DIRECTORY}"),
        INDEX: ("index", ".."),
    }
    paths = {SOLO: file.path.name}
    for role, (stem, weimar_directory) in searches.items():
        for directory in (weimar_directory, ".") if is_weimar else (".",):
            if name := list_companions(file.path.parent / directory).get(stem):
                paths[role] = f"{directory}/{name}"
    return paths


def _resolve_sibling(path: PurePosixPath, relative_path: str) -> PurePosixPath:
    directory = path.parent.parent if relative_path.startswith("../") else path.parent
    return directory / make_printable(relative_path.removeprefix("../"))


_read_index_cached = lru_cache(maxsize=1)(read_index)


def _parse_solo(job: _SoloJob) -> ParseResult:
    parsed, name = ParseResult(job.dataset, job.piece, file_count=1), f"{job.dataset}/{job.piece}"
    notes_file = table = job.tables[SOLO]
    stem = PurePosixPath(notes_file.path).stem
    try:
        notes, metadata = read_notes(notes_file.content)
        beats = []
        if BEAT_TRACK in job.tables:
            beats = read_beats((table := job.tables[BEAT_TRACK]).content)
        if INDEX in job.tables:
            index = _read_index_cached((table := job.tables[INDEX]).content)
            metadata = index.get(notes_file.name.casefold(), {}) | metadata
        table, metadata = notes_file, _parse_weimar_name(stem) | metadata
        solo = build_solo(notes, beats, metadata)
    except FormatError as error:
        parsed.errors.append(error.format_with_path(table.origin_path))
        return parsed
    if not beats and _WEIMAR_NAME.fullmatch(stem):
        parsed.warnings.append(
            f"{notes_file.origin_path}: {stem}{_BEATS_SUFFIX}.csv was not found, "
            "so the pulse is estimated from the notes."
        )
    title, instrument = metadata.get("title", job.piece), metadata.get("instrument", "unknown")
    if instrument in _SAXOPHONES:
        instrument = f"{_SAXOPHONES[instrument]} saxophone"
    parsed.performances.append(
        ParsedPerformance(
            name,
            solo.performance,
            [table.to_source_file() for table in job.tables.values()],
            {"performer": metadata.get("performer", ""), "piece": title, "work": title},
            solo.alignment,
            replace(solo.score, labels=ScoreLabels.from_arrays()),
            embedded_score_source="grid",
            medium="measurements",
            instrument=instrument,
        )
    )
    parsed.score_labels = ParsedLabels({SOLO: solo.score.labels}, [])
    parsed.time_labels[name] = ParsedLabels({BEAT_TRACK: solo.beats}, [])
    return parsed


def _parse_weimar_name(stem: str) -> dict[str, str]:
    """Return the performer and title in a name such as ArtPepper_Stardust-1_FINAL."""
    if not (name_match := _WEIMAR_NAME.fullmatch(stem)):
        return {}
    performer, title = (re.sub(r"(?<=\w)(?=[A-Z])", " ", words) for words in name_match.group(1, 2))
    return {"performer": performer, "title": title}
