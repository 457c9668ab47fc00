"""Comparing two files by their notes: the same performance, a version, or other music."""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from corpus.errors import CorpusError, FormatError
from corpus.formats.match import read_match
from corpus.formats.match.reader import MIN_FRACTION_IN_MIDI, SAME_ONSET_SEC
from corpus.formats.registry import AUDIO, MATCH, MIDI, SCORE, read_file
from corpus.formats.scores import read_score
from corpus.music.columns import Ints
from corpus.music.fingerprint import hash_ngrams
from corpus.music.performance import Pedals, Performance, PlayedNotes
from corpus.music.score import Score
from corpus.music.versioning.note_diff import find_same_notes
from corpus.music.versioning.remap import MIN_SIMILARITY, compare_recordings
from corpus.music.versioning.score_diff import compare_scores
from corpus.workflows.ingest.jobs import JobFile
lazy from corpus.audio.audio_diff import compare_audio

_NGRAM_LENGTH = 5
# Below this, a few edited notes change most n-grams.
_MIN_NOTES_FOR_NGRAMS = 100
_MIN_EQUAL_VELOCITY_FRACTION = 0.9
_CELL = re.compile(rb"[\w.]+")


def is_version(new: JobFile, stored: JobFile) -> bool:
    """Return whether `new` is `stored` after edits, such as a shift, a cut or added bars.

    An unreadable file counts as a version: it will be refused, and replace nothing.
    """
    try:
        if new.role == SCORE:
            return _is_same_score(_read_score(new), _read_score(stored), allow_excerpt=True)
        if new.role in (MIDI, MATCH):
            old_notes, new_notes = (_read_performance(file).notes for file in (stored, new))
            return compare_recordings(old_notes, new_notes).similarity >= MIN_SIMILARITY
        if new.role == AUDIO:
            return compare_audio(stored.content, new.content).similarity >= MIN_SIMILARITY
    except CorpusError:
        return True
    return _have_same_cells(new, stored)


def is_moved_version(new: JobFile, stored: JobFile) -> bool:
    """Return whether `new` is a version of `stored`, although it lies at another path.

    Two performances must also agree in their dynamics. With one file name in two directories,
    nothing but their start may differ.
    """
    if new.role == SCORE:
        return is_same_piece(new, stored)
    old_performance, performance = _read_performance(stored), _read_performance(new)
    if new.name == stored.name:
        shift_sec = old_performance.notes.onset_sec[0] - performance.notes.onset_sec[0]
        return _is_identical(_shift_performance(performance, shift_sec), old_performance)
    diff = compare_recordings(old_performance.notes, performance.notes)
    if diff.similarity < MIN_SIMILARITY:
        return False
    is_shared = diff.notes >= 0
    is_equal = diff.old.velocity[is_shared] == diff.new.velocity[diff.notes[is_shared]]
    return bool(is_equal.mean() >= _MIN_EQUAL_VELOCITY_FRACTION)


def is_same_piece(new: JobFile, stored: JobFile) -> bool:
    """Return whether two score or match files hold one piece, neither being a short excerpt."""
    try:
        return _is_same_score(_read_score(new), _read_score(stored), allow_excerpt=False)
    except FormatError:
        return True


def is_same_performance(new: JobFile, stored: JobFile) -> bool:
    """Return whether nothing played differs between two MIDI or match files.

    A match file may lack a few of its MIDI file's notes, and may end notes at the pedal's release.
    """
    if new.role not in (MIDI, MATCH):
        return _have_same_cells(new, stored)
    try:
        first, second = _read_performance(new), _read_performance(stored)
    except FormatError:
        return False
    if new.role == stored.role:
        return _is_identical(first, second)
    match, midi = (first, second) if new.role == MATCH else (second, first)
    notes, partners = _pair_notes(match.notes, midi.notes)
    return bool(
        np.sum(notes.velocity == partners.velocity) >= MIN_FRACTION_IN_MIDI * len(match.notes)
    )


def hash_content(file: JobFile) -> NDArray[np.uint64]:
    """Return the distinct hashes of a file's pitch n-grams, or none if it is unreadable."""
    try:
        if file.role == SCORE:
            return _hash_pitches(_list_pitches(_read_score(file)))
        return _hash_pitches(_read_performance(file).notes.pitch)
    except FormatError:
        return np.empty(0, np.uint64)


def _is_same_score(new: Score, old: Score, *, allow_excerpt: bool) -> bool:
    new_hashes, old_hashes = (_hash_pitches(_list_pitches(score)) for score in (new, old))
    size = (min if allow_excerpt else max)(len(new_hashes), len(old_hashes))
    if len(np.intersect1d(new_hashes, old_hashes)) >= MIN_SIMILARITY * size:
        return True
    is_short = max(len(new.notes), len(old.notes)) < _MIN_NOTES_FOR_NGRAMS
    return is_short and compare_scores(old, new).similarity > MIN_SIMILARITY


def _is_identical(first: Performance, second: Performance) -> bool:
    notes, partners = _pair_notes(first.notes, second.notes)
    return (
        len(notes) == len(first.notes) == len(second.notes)
        and np.array_equal(notes.velocity, partners.velocity)
        and np.allclose(notes.offset_sec, partners.offset_sec, rtol=0, atol=SAME_ONSET_SEC)
        and _are_same_pedals(first.pedals, second.pedals)
    )


def _pair_notes(first: PlayedNotes, second: PlayedNotes) -> tuple[PlayedNotes, PlayedNotes]:
    indexes = find_same_notes(first.pitch, first.onset_sec, second, SAME_ONSET_SEC)
    return first.take(indexes >= 0), second.take(indexes[indexes >= 0])


def _shift_performance(performance: Performance, shift_sec: float) -> Performance:
    notes, pedals = performance.notes, performance.pedals
    return Performance(
        replace(
            notes, onset_sec=notes.onset_sec + shift_sec, offset_sec=notes.offset_sec + shift_sec
        ),
        replace(pedals, time_sec=pedals.time_sec + shift_sec),
    )


def _are_same_pedals(first: Pedals, second: Pedals) -> bool:
    first, second = (p.take(np.argsort(p.controller, kind="stable")) for p in (first, second))
    return (
        np.array_equal(first.controller, second.controller)
        and np.array_equal(first.value, second.value)
        and np.allclose(first.time_sec, second.time_sec, rtol=0, atol=SAME_ONSET_SEC)
    )


def _have_same_cells(new: JobFile, stored: JobFile) -> bool:
    """Compare two tables. Times make up most of their distinct values."""
    new_cells, old_cells = (set(_CELL.findall(file.content)) for file in (new, stored))
    return len(new_cells & old_cells) >= MIN_SIMILARITY * min(len(new_cells), len(old_cells))


def _hash_pitches(pitch: Ints) -> NDArray[np.uint64]:
    return np.unique(hash_ngrams(pitch, _NGRAM_LENGTH))


def _list_pitches(score: Score) -> Ints:
    notes = score.notes.take(score.notes.is_struck)
    return notes.pitch[np.lexsort((notes.pitch, notes.onset_tick))]


def _read_score(file: JobFile) -> Score:
    return read_score(file.content, file.path)


def _read_performance(file: JobFile) -> Performance:
    if file.role == MATCH:
        return read_match(file.content).performance
    performance: Performance = read_file(MIDI, file.name, file.content)
    return performance
