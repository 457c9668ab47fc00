"""Parsing a job's files into scores, performances, alignments and labels, in a worker."""

from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

import numpy as np

from corpus.errors import FormatError
from corpus.formats.dcml import parse_score_labels
from corpus.formats.match import MatchFile, read_match
from corpus.formats.registry import (
    ALIGNMENT,
    DCML,
    MATCH,
    MIDI,
    SCORE,
    SCORE_LABELS,
    SCORE_MEASURES,
    TIME_LABELS,
    read_file,
)
from corpus.formats.scores import MeasureTableError, get_score_format, read_score
from corpus.formats.time_labels import BEAT, DOWNBEAT
from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.music.beat_positions import compute_beat_quarters
from corpus.music.performance import Performance
from corpus.music.quality import compute_quality
from corpus.music.score import Score
from corpus.music.timing import compute_timing
from corpus.music.works import infer_composer, parse_asap_performer
from corpus.workflows.ingest.jobs import (
    LAST_WORD,
    JobFile,
    ParsedLabels,
    ParsedPerformance,
    ParseJob,
    ParseResult,
    PerformanceJob,
    filter_by_role,
)
lazy from corpus.workflows.ingest.parse_tables import (
    count_differences,
    find_redundant_tables,
    parse_tables,
)


def parse_job(job: ParseJob) -> ParseResult:
    """Return what the files of `job` hold. An invalid file is rejected, and the others are used."""
    parsed = ParseResult(job.dataset, job.piece)
    job_files = [*job.files * job.is_first, *(f for p in job.performances for f in p.files)]
    parsed.file_count = sum(file.is_new for file in job_files)
    score_file, measure_file = _parse_score(job.files, parsed)
    if job.is_reparse and parsed.errors:  # The stored score is better than none or a partial one.
        return parsed
    is_score_new = any(file.is_new for file in (score_file, measure_file) if file)
    if job.is_first:
        parsed.score_file = score_file.to_source_file() if score_file and is_score_new else None
        parsed.score_labels = _parse_score_labels(filter_by_role(job.files, SCORE_LABELS), parsed)
        if measure_file and measure_file.is_new and parsed.score_labels:
            parsed.score_labels.new_files.append(measure_file.to_source_file())
    if parsed.score:
        parsed.score = replace(parsed.score, labels=ScoreLabels.from_arrays())
    for performance in job.performances:
        _parse_performance(
            performance, parsed, is_score_new or performance.is_moved, job.is_reparse
        )
    if score_file and PurePosixPath(score_file.path).stem in ("xml_score", "midi_score"):
        for new in parsed.performances:
            performer = parse_asap_performer(PurePosixPath(new.name).stem)
            new.info.setdefault("performer", performer or "")
    return parsed


def _parse_performance(
    job: PerformanceJob, parsed: ParseResult, is_score_new: bool, is_reparse: bool
) -> None:
    midi_files = filter_by_role(job.files, MIDI)
    accepted = parsed.read_all(midi_files, lambda file: read_file(MIDI, file.name, file.content))
    if is_reparse and len(accepted) < len(midi_files):
        return
    midi_file, midi = accepted[-1] if accepted else (None, None)
    is_midi_new = midi_file is not None and midi_file.is_new
    files, match = _parse_alignment(job, parsed, midi)
    if match and midi_file and match.uses_midi:
        files.append(midi_file)
    has_new_files = any(file.is_new for file in files)
    if match and (is_score_new or has_new_files):
        parsed.warn(files[0], match.warnings)
        played = match.performance.notes
        parsed.performances.append(
            ParsedPerformance(
                job.name,
                match.performance,
                [file.to_source_file() for file in files],
                dict(match.info),
                match.alignment,
                None if match.score is parsed.score else match.score,
                dropped_roles=frozenset([MIDI] if midi and not match.uses_midi else []),
                quality=compute_quality(match.score, played, match.alignment.links),
                timing=compute_timing(match.score, played, match.alignment),
            )
        )
    is_rejected = match is None and any(file.role in (MATCH, ALIGNMENT) for file in job.files)
    is_separate = match is not None and not match.uses_midi
    if midi_file and midi and (is_separate or not match):
        if is_separate and is_midi_new and not has_new_files:
            parsed.warn(midi_file, ["it holds other notes or times than its match file"])
        if is_midi_new or is_score_new or (is_separate and has_new_files):
            name = f"{job.name}.mid" if is_separate else job.name
            parsed.performances.append(
                ParsedPerformance(
                    name, midi, [midi_file.to_source_file()], has_rejected_alignment=is_rejected
                )
            )
    is_changed = any(new.name == job.name for new in parsed.performances)
    label_files = filter_by_role(job.files, TIME_LABELS)
    if labels := _parse_time_labels(label_files, parsed, match, is_changed):
        parsed.time_labels[job.name] = labels


def _parse_alignment(
    job: PerformanceJob, parsed: ParseResult, midi: Performance | None
) -> tuple[list[JobFile], MatchFile | None]:
    """Return the accepted files and the first one's alignment. A match file takes precedence."""

    def read(file: JobFile) -> MatchFile:
        try:
            return read_match(file.content, parsed.score, midi)
        except FormatError as error:
            # Stored matches stay on the version of the score that they fit.
            if parsed.score is None or job.names_score or file.previous or not file.is_new:
                raise
            standalone = read_match(file.content, None, midi)
            standalone.warnings.append(f"stored without the score beside it: {error}")
            return standalone

    attempts = parsed.read_all(filter_by_role(job.files, MATCH), read)
    candidates = [([file], match) for file, match in attempts]
    tables = filter_by_role(job.files, ALIGNMENT)
    redundant = []
    if tables and (not candidates or any(file.is_new for file in tables)):
        if candidates:
            midi = candidates[0][1].performance
            redundant = find_redundant_tables(tables, candidates[0][1])
            tables = [file for file in tables if file not in redundant]
        candidates += parse_tables(tables, parsed, midi)
        for files, other in candidates[1:]:
            if count := count_differences(candidates[0][1], other):
                name = candidates[0][0][0].name
                parsed.warn(files[0], [f"{count} pairs differ from those of {name}, which hold"])
    if not candidates:
        return [], None
    accepted = {file.name: file for files, _ in candidates for file in files}
    accepted |= {file.name: file for file in redundant}
    stored = filter(None, (file.previous if file.is_new else file for file in tables))
    return [*accepted.values(), *(f for f in stored if f.name not in accepted)], candidates[0][1]


def _parse_score(
    files: list[JobFile], parsed: ParseResult
) -> tuple[JobFile | None, JobFile | None]:
    """Set `parsed.score`. Return the score file and the table of measures that were accepted."""
    tables = sorted(filter_by_role(files, SCORE_MEASURES), key=lambda file: not file.is_new)
    measure_file = tables[0] if tables else None

    def read(file: JobFile) -> Score:
        nonlocal measure_file
        if get_score_format(file.path) != DCML:
            file_score = read_score(file.content, file.path)
            if file.is_new:
                parsed.warn(file, list(file_score.warnings))
            return file_score
        score = None
        if measure_file:
            attempt = parsed.try_read(measure_file, partial(_read_with_measures, file))
            measure_file, score = attempt or (None, None)
        if isinstance(score, FormatError):
            raise score
        if score is None:
            score = read_score(file.content, file.path)
            parsed.warn(file, ["without its table of measures, the score has no repeats"])
        # The tables name no composer, but each corpus's directory does.
        directory = "/".join(PurePosixPath(file.origin_path).parts[-3:-1])
        return replace(score, composer=infer_composer(directory) or "")

    score_file = None
    if accepted := parsed.read_all(filter_by_role(files, SCORE), read):
        score_file, parsed.score = accepted[-1]
        parsed.score_source = get_score_format(score_file.path)
    return score_file, measure_file if score_file else None


def _read_with_measures(notes: JobFile, measures: JobFile) -> Score | FormatError:
    """Return the score, or the error in `notes`. An error in `measures` is raised."""
    try:
        return read_score(notes.content, notes.path, measure_table=measures.content)
    except MeasureTableError:
        raise
    except FormatError as error:
        return error


def _parse_score_labels(
    files: list[JobFile], parsed: ParseResult
) -> ParsedLabels[ScoreLabels] | None:
    """Return each kind from a table by measure, else from a table by note, else from the score."""
    score = parsed.score
    if not parsed.score_file and not any(file.is_new for file in files):
        return None

    def read(file: JobFile) -> ScoreLabels:
        if score is None:
            raise FormatError("these labels need the piece's score file. Ingest that first.")
        warnings: list[str] = []
        labels: ScoreLabels = read_file(SCORE_LABELS, file.name, file.content, score, warnings)
        parsed.warn(file, warnings)
        return labels

    in_order = sorted(files, key=lambda file: ("_spart_" in file.name.lower(), file.name))
    accepted = parsed.read_all(in_order, read)
    new_files = [file.to_source_file() for file, _ in accepted if file.is_new]
    if score is None or not (new_files or parsed.score_file):
        return None
    by_source = {file.name: labels for file, labels in accepted}
    by_source[SCORE] = parse_score_labels(score)
    return ParsedLabels(_deduplicate_kinds(by_source), new_files)


def _parse_time_labels(
    files: list[JobFile], parsed: ParseResult, match: MatchFile | None, is_performance_new: bool
) -> ParsedLabels[TimeLabels] | None:
    """Return each kind from the newest file that has it."""

    def read(file: JobFile) -> TimeLabels:
        kind = _infer_label_kind(PurePosixPath(file.origin_path))
        labels: TimeLabels = read_file(TIME_LABELS, file.name, file.content, kind)
        return _add_beat_positions(labels, match) if match else labels

    in_order = sorted(files, key=lambda file: (not file.is_new, file.name))
    accepted = parsed.read_all(in_order, read)
    new_files = [file.to_source_file() for file, _ in accepted if file.is_new]
    if not (new_files or (accepted and is_performance_new)):
        return None
    retained = _deduplicate_kinds({file.name: labels for file, labels in accepted})
    for file, labels in accepted:
        if overridden := set(labels.kind) - set(retained[file.name].kind):
            parsed.warn(file, [f"another file's labels hold for {', '.join(sorted(overridden))}"])
    return ParsedLabels(retained, new_files)


def _infer_label_kind(path: PurePosixPath) -> str:
    """Return the kind of label that a file's suffix, name or directory implies."""
    if path.suffix.lower() == ".beats":
        return BEAT
    word_match = LAST_WORD.search(path.stem)
    word = word_match[2].lower().removesuffix("s") if word_match else "label"
    kind = "marker" if word == "label" else word
    directory_kind = path.parent.name.lower().removesuffix("s")
    # In beats/, the last word of a name is the performance's, unless it is a plural.
    is_named = kind != "marker" and path.stem.lower().endswith((f"{kind}s", BEAT))
    return directory_kind if directory_kind in (BEAT, DOWNBEAT) and not is_named else kind


def _add_beat_positions(labels: TimeLabels, match: MatchFile) -> TimeLabels:
    is_beat, value = labels.kind == BEAT, labels.value.copy()
    value[is_beat] = compute_beat_quarters(
        labels.time_sec[is_beat], match.score, match.performance.notes, match.alignment
    )
    return replace(labels, value=value)


def _deduplicate_kinds[Labels: (ScoreLabels, TimeLabels)](
    by_source: dict[str, Labels],
) -> dict[str, Labels]:
    seen_kinds: set[str] = set()
    retained = {}
    for source, labels in by_source.items():
        is_first = np.array([kind not in seen_kinds for kind in labels.kind], bool)
        retained[source] = labels.take(is_first)
        seen_kinds |= set(labels.kind)
    return retained
