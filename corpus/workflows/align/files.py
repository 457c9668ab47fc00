"""Aligning MIDI files to a score file, with no store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from corpus.errors import CorpusError, FormatError
from corpus.formats.match import write_match
from corpus.formats.midi import read_midi
from corpus.music.score import Score
from corpus.runtime.executor import parallel_map
from corpus.runtime.files import OutputPolicy, read_input
from corpus.runtime.progress import Progress, ignore_progress
from corpus.workflows.align.jobs import MIN_PARALLEL_NOTES, AlignReport, summarize_alignment
from corpus.workflows.score_files import read_score_file
lazy from corpus.matching.matcher import align

_MIDI_SUFFIXES = (".mid", ".midi")


@dataclass(frozen=True, eq=False)
class _AlignFileJob:
    score: Score
    score_name: str
    midi_name: str
    midi: bytes | FormatError


def align_files(
    score_path: Path,
    midi_paths: Sequence[Path],
    output: Path,
    progress: Progress = ignore_progress,
    *,
    overwrite: bool = False,
) -> AlignReport:
    """Write a match file for each MIDI file, and return the report.

    For several files, or a directory of them, `output` is a directory.
    """
    try:
        score = read_score_file(score_path)
    except FormatError as error:
        raise CorpusError(error.format_with_path(score_path)) from error
    targets = _plan_outputs(midi_paths, output)
    policies = {
        path: OutputPolicy(overwrite, inputs=(score_path, midi)) for path, midi in targets.items()
    }
    for target, policy in policies.items():
        policy.check_path(target)
    jobs = (
        _AlignFileJob(score, score_path.name, path.name, _try_read_input(path))
        for path in targets.values()
    )
    is_small = len(targets) * len(score.notes) < MIN_PARALLEL_NOTES
    results = parallel_map(_match_file, jobs, is_small=is_small)
    report = AlignReport()
    for done, ((target, midi), result) in enumerate(zip(targets.items(), results, strict=True), 1):
        if isinstance(result, str):
            report.refusals.append(f"{midi}: {result}")
        else:
            try:
                policies[target].write_bytes(target, result[0])
                report.rows.append({"file": str(target), **result[1]})
            except CorpusError as error:
                report.refusals.append(str(error))
        progress("Aligning", done, len(targets))
    return report


def read_file[Read](path: Path, read: Callable[[bytes], Read]) -> Read:
    """Return `read` of the file's content, with `path` added to any format error."""
    try:
        return read(read_input(path))
    except FormatError as error:
        raise CorpusError(error.format_with_path(path)) from error


def _try_read_input(path: Path) -> bytes | FormatError:
    try:
        return read_input(path)
    except FormatError as error:
        return error


def _match_file(job: _AlignFileJob) -> tuple[bytes, dict[str, Any]] | str:
    if isinstance(job.midi, FormatError):
        return str(job.midi)
    try:
        performance = read_midi(job.midi)
        alignment = align(job.score, performance.notes)
        info = {"scoreFileName": job.score_name, "midiFileName": job.midi_name}
        return write_match(job.score, performance, alignment, info), summarize_alignment(alignment)
    except CorpusError as error:
        return str(error)


def _plan_outputs(midi_paths: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Map each match file to be written to its MIDI file."""
    if len(midi_paths) == 1 and not midi_paths[0].is_dir() and not output.is_dir():
        if output.suffix.lower() in (*_MIDI_SUFFIXES, ".musicxml", ".mxl", ".xml", ".duckdb"):
            raise CorpusError(f"{output} would be a match file. Give it the suffix .match.")
        return {output: midi_paths[0]}
    if output.is_file() or output.suffix.lower() == ".match":
        raise CorpusError(f"{output} names one file. For several performances, name a directory.")
    targets: dict[Path, Path] = {}
    for source in midi_paths:
        for path in _list_midi_files(source) if source.is_dir() else [source]:
            name = path.relative_to(source) if source.is_dir() else Path(path.name)
            target = output / name.with_suffix(".match")
            if targets.setdefault(target, path) != path:
                raise CorpusError(
                    f"{targets[target]} and {path} would both be written to {target}. "
                    "Rename one, or align them separately."
                )
    return targets


def _list_midi_files(directory: Path) -> list[Path]:
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in _MIDI_SUFFIXES and not path.name.startswith(".")
    )
    if not paths:
        raise CorpusError(f"{directory} holds no MIDI file (.mid or .midi).")
    return paths
