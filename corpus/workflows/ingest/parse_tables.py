"""Parsing a performance's alignment from ASAP's, Parangonada's or Nakamura's tables."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from corpus.errors import CorpusError, FormatError
from corpus.formats.alignments import asap, parangonada
from corpus.formats.alignments.linking import (
    build_links,
    find_played_notes,
    link_by_ids,
    sort_played_notes,
)
from corpus.formats.alignments.nakamura import NakamuraReference, read_nakamura
from corpus.formats.match import MatchFile
from corpus.formats.registry import ASAP_TABLE, PARANGONADA_TABLE, get_alignment_format
from corpus.music.alignment import DELETION, MATCH, Alignment
from corpus.music.columns import NO_INDEX, Ints
from corpus.music.performance import Performance, PlayedNotes
from corpus.music.score import Score
from corpus.workflows.ingest.jobs import JobFile, ParseResult

_NOTE_SEC = 0.1


class _InFileError(Exception):
    """A FormatError, with the file of a multi-file format that caused it."""

    def __init__(self, file: JobFile, error: FormatError) -> None:
        self.file, self.error = file, error


def parse_tables(
    files: list[JobFile], parsed: ParseResult, midi: Performance | None
) -> Iterator[tuple[list[JobFile], MatchFile]]:
    """Yield the alignment that each tool's files give, those with a new file first."""
    groups: dict[str, list[JobFile]] = {}
    for file in sorted(files, key=lambda file: not file.is_new):
        groups.setdefault(get_alignment_format(file.name), []).append(file)
    readers = {ASAP_TABLE: _parse_asap, PARANGONADA_TABLE: _parse_parangonada}
    for name, group in groups.items():
        while group:
            try:
                yield group, readers.get(name, _parse_nakamura)(group, parsed.score, midi)
                break
            except _InFileError as failure:
                has_new = any(file.is_new for file in group)
                messages = parsed.errors if has_new else parsed.warnings
                messages.append(failure.error.format_with_path(failure.file.origin_path))
                stored = (file.previous if file.is_new else file for file in group)
                group = [file for file in stored if file and has_new]


def find_redundant_tables(files: list[JobFile], match: MatchFile) -> list[JobFile]:
    """Return the files of each tool whose table pairs the same ids as the match file.

    ASAP publishes each alignment three times. Such copies add nothing, so they are only stored.
    """
    if match.id_pairs is None:
        return []
    expected = set(zip(*(ids.tolist() for ids in match.id_pairs), strict=True))
    redundant_formats = set()
    for file in files:
        name = get_alignment_format(file.name)
        if name == ASAP_TABLE or file.name.lower() == parangonada.LINKS_FILE:
            read_id_pairs = asap.read_id_pairs if name == ASAP_TABLE else parangonada.read_id_pairs
            with suppress(FormatError):  # Reported when the table is read in full.
                if read_id_pairs(file.content) == expected:
                    redundant_formats.add(name)
    return [file for file in files if get_alignment_format(file.name) in redundant_formats]


def count_differences(first: MatchFile, second: MatchFile) -> int:
    """Return how many matched pairs only one of two alignments has, if they share a score."""
    if first.score is not second.score:
        return 0

    def get_pairs(match: MatchFile) -> set[tuple[int, ...]]:
        links = match.alignment.links.take(match.alignment.links.kind == MATCH)
        columns = (links.written_index, links.pass_number, links.played_index)
        return set(zip(*(column.tolist() for column in columns), strict=True))

    return max(len(get_pairs(first) - get_pairs(second)), len(get_pairs(second) - get_pairs(first)))


def _read_file[Read](file: JobFile, read: Callable[[bytes], Read]) -> Read:
    try:
        return read(file.content)
    except FormatError as error:
        raise _InFileError(file, error) from None


def _build_missing_error(file: JobFile, dependency: str) -> _InFileError:
    return _InFileError(
        file, FormatError(f"it can't be read without {dependency}. Ingest them together.")
    )


def _parse_asap(files: list[JobFile], score: Score | None, midi: Performance | None) -> MatchFile:
    if score is None or midi is None:
        raise _build_missing_error(files[0], "its score file" if midi else "its MIDI file")
    warnings: list[str] = []
    alignment = _read_file(
        files[0], lambda text: asap.read_note_alignment(text, score, midi.notes, warnings)
    )
    return MatchFile(score, midi, alignment, {}, warnings, uses_midi=True)


def _parse_parangonada(
    files: list[JobFile], score: Score | None, midi: Performance | None
) -> MatchFile:
    by_name = {file.name.lower(): file for file in files}
    names = (parangonada.SCORE_FILE, parangonada.PERFORMANCE_FILE, parangonada.LINKS_FILE)
    if missing := [name for name in names if name not in by_name]:
        raise _build_missing_error(files[0], " and ".join(missing))
    part_file, played_file, links_file = (by_name[name] for name in names)
    warnings: list[str] = []
    part = _read_file(part_file, parangonada.read_part)
    listed = _read_file(played_file, parangonada.read_ppart)
    performance, note_indexes = _read_file(
        played_file, lambda _: _locate_played_notes(listed, midi, warnings)
    )
    index_by_id = dict(zip(listed.note_id, note_indexes.tolist(), strict=True))
    stated = _read_file(links_file, lambda text: parangonada.read_align(text, part, index_by_id))
    if score is None and not part.metres:
        warnings.append("there is no score file and no time signature, so 4/4 is assumed")
    used = score or _read_file(part_file, lambda _: part.build_score())
    alignment = _read_file(
        links_file, lambda _: link_by_ids(stated, used, performance.notes, warnings)
    )
    return MatchFile(used, performance, alignment, {}, warnings, uses_midi=midi is not None)


def _locate_played_notes(
    listed: PlayedNotes, midi: Performance | None, warnings: list[str]
) -> tuple[Performance, Ints]:
    """Return the performance, and the index in it of each `listed` note."""
    if midi is None:
        notes, note_indexes = sort_played_notes(listed)
        return Performance(notes), note_indexes
    ids = listed.note_id.tolist()
    return midi, find_played_notes(ids, listed.onset_sec, listed.pitch, midi.notes, warnings)


def _parse_nakamura(
    files: list[JobFile], score: Score | None, midi: Performance | None
) -> MatchFile:
    """Combine the score pitches of the corresp file with the key releases of the match file."""
    read = [(file, _read_file(file, read_nakamura)) for file in files]
    file, linking = max(read, key=lambda pair: pair[1].is_corresp)
    warnings: list[str] = []
    notes_with_offsets = next((table.played for _, table in read if not table.is_corresp), None)
    if midi is None and notes_with_offsets is None:
        raise _build_missing_error(
            file, "the MIDI file or the _match.txt file, which have the key releases"
        )
    performance = midi or Performance(sort_played_notes(notes_with_offsets or linking.played)[0])
    _, note_indexes = _read_file(
        file, lambda _: _locate_played_notes(linking.played, performance, warnings)
    )
    reference = linking.reference
    played_index = np.where(
        reference.played_index >= 0, note_indexes[reference.played_index], NO_INDEX
    )
    reference = replace(reference, played_index=played_index)
    if score is None:
        warnings.append("there is no score file, so 4/4 at 120 quarters a minute is assumed")
        score, written = _read_file(file, lambda _: reference.build_score())
        links = build_links(
            score, len(performance.notes), written, np.ones_like(written), played_index
        )
        alignment = Alignment(np.arange(len(score.measures)), links)
    else:
        input_score = score
        alignment = _read_file(
            file, lambda _: _align_reference(reference, input_score, performance.notes)
        )
    return MatchFile(score, performance, alignment, {}, warnings, uses_midi=midi is not None)


def _align_reference(reference: NakamuraReference, score: Score, played: PlayedNotes) -> Alignment:
    """Return the alignment, after matching the `reference` notes to `score` like a performance."""
    from corpus.matching.matcher import align

    reference = reference.take(np.lexsort((reference.pitch, reference.time_sec)))
    time_scale = np.ptp(played.onset_sec) / (np.ptp(reference.time_sec) or 1)
    onset_sec = (reference.time_sec - reference.time_sec[0]) * time_scale
    reference_notes = PlayedNotes.from_arrays(
        pitch=reference.pitch,
        note_id=reference.note_id,
        onset_sec=onset_sec,
        offset_sec=onset_sec + _NOTE_SEC,
    )
    try:
        alignment = align(score, reference_notes)
    except CorpusError:
        raise FormatError(
            "its score notes are not the score's. Use the score that was aligned."
        ) from None
    links = alignment.links.take(np.isin(alignment.links.kind, (MATCH, DELETION)))
    played_index = np.where(
        links.played_index >= 0, reference.played_index[links.played_index], NO_INDEX
    )
    return Alignment(
        alignment.path,
        build_links(score, len(played), links.written_index, links.pass_number, played_index),
    )
