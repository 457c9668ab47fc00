"""Resolving what users type: names of items, notes, and positions in a score."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from pathlib import PurePosixPath

import numpy as np

from corpus.errors import CorpusError, NotFoundError
from corpus.music.alignment import Alignment, Links
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.store import Session
from corpus.store.tables.catalogue import (
    build_ambiguity_error,
    build_not_found_error,
    list_previous_names,
)
from corpus.store.tables.metadata import CATALOGUE_FIELDS, list_subjects

_FILE_SUFFIXES = (".mid", ".midi", ".match", ".musicxml", ".xml", ".mxl", ".mei", ".krn", ".wav")


class NameIndex:
    """An index of pieces, performers and performances by name.

    A name is a full name, its suffix after a slash or its file's name, in any letter case. A name
    that no item has now resolves to the item that had it before a rename.
    """

    def __init__(self, session: Session, dataset: str | None = None) -> None:
        self.full_names: dict[tuple[str, int], str] = {}
        self._ids_by_suffix: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for subject, subject_id, name in list_subjects(session):
            parts = _normalize_name(name).split("/")
            if dataset is None or parts[0] == _normalize_name(dataset):
                self.full_names[subject, subject_id] = name
                for start in range(len(parts)):
                    self._ids_by_suffix[subject, "/".join(parts[start:])].append(subject_id)
        renamed: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for subject, subject_id, name in list_previous_names(session):
            parts = _normalize_name(name).split("/")
            for start in range(len(parts) * ((subject, subject_id) in self.full_names)):
                renamed[subject, "/".join(parts[start:])].append(subject_id)
        for key, subject_ids in renamed.items():
            self._ids_by_suffix.setdefault(key, sorted(set(subject_ids)))

    def find_all(self, subject: str, name: str) -> list[int]:
        """Return the ids of the items of type `subject` that `name` matches."""
        if subject not in CATALOGUE_FIELDS:
            raise CorpusError(f"{subject!r} is none of piece, performer and performance.")
        text = _normalize_name(name).replace("\\", "/")
        ids = self._ids_by_suffix.get((subject, text), [])
        if not ids and PurePosixPath(text).suffix in _FILE_SUFFIXES:
            parts = text.rsplit(".", 1)[0].split("/")
            suffixes = ((subject, "/".join(parts[start:])) for start in range(len(parts)))
            ids = next(filter(None, map(self._ids_by_suffix.get, suffixes)), [])
        return [item_id for item_id in ids if self.full_names[subject, item_id] == name] or ids

    def find(self, subject: str, name: str) -> int:
        """Return the id of the one item that `name` matches, or raise NotFoundError."""
        ids = self.find_all(subject, name)
        if len(ids) > 1:
            raise build_ambiguity_error(
                f"{subject}s", name, [self.full_names[subject, item_id] for item_id in ids]
            )
        if not ids:
            existing_names = (
                full for (kind, _), full in self.full_names.items() if kind == subject
            )
            raise build_not_found_error(subject, name, existing_names)
        return ids[0]


def _normalize_name(name: str) -> str:
    """Return `name` case-folded and composed, since macOS decomposes accents in file names."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


# An id or a time such as "12.5s"; an index from 0; or a time in seconds.
PlayedNoteRef = str | int | float
_ONSET_TOLERANCE_SEC = 0.1
_SAME_TIME_SEC = 0.0006


def find_written_note(score: Score, name: str) -> int:
    """Return the index of the note with this id, which may end in a pass."""
    return next(_iter_interpretations(score, name))[0]


def find_score_note(score: Score, alignment: Alignment, name: str) -> tuple[int, int]:
    """Return the written index and the pass. An id without a pass means the first."""
    written_index, pass_number = next(_iter_interpretations(score, name))
    notes, links = score.notes, alignment.links
    if ((links.written_index == written_index) & (links.pass_number == pass_number)).any():
        return written_index, pass_number
    pass_count = int((alignment.path == notes.measure_index[written_index]).sum())
    if not 1 <= pass_number <= pass_count:
        raise NotFoundError(
            f"There is no score note {name!r}: the performance passes through its bar "
            f"{pass_count} time(s)."
        )
    if not notes.is_struck[written_index]:
        struck = notes.note_id[notes.tied_from[written_index]]
        raise NotFoundError(f"{name!r} only continues a tie. Name the struck note, {struck}.")
    return written_index, pass_number


def find_played_note(played: PlayedNotes, note: PlayedNoteRef, pitch: int | None = None) -> int:
    """Return a played note's index. Among notes near a time, one of this `pitch` is meant."""
    if isinstance(note, str):
        text = note.strip()
        if len(indices := np.flatnonzero(played.note_id == text)):
            return int(indices[0])
        if re.fullmatch(r"#?\d{1,12}", text):
            return find_played_note(played, int(text.lstrip("#")))
        if time := re.fullmatch(r"(-?\d+[.,]?\d*) ?s?", text):
            return _find_note_at_time(played, float(time[1].replace(",", ".")), pitch)
        raise NotFoundError(
            f"There is no played note {note!r}. Give a played_note_id from the view played_notes, "
            "an index, or a time such as 12.5s."
        )
    if isinstance(note, float):
        return _find_note_at_time(played, note, pitch)
    if not 0 <= note < len(played):
        raise NotFoundError(f"There is no played note {note}: indexes run to {len(played) - 1}.")
    return int(note)


def describe_played(played: PlayedNotes, index: int) -> str:
    """Return a played note's id, pitch and time, as text."""
    return (
        f"{played.note_id[index]} (pitch {played.pitch[index]} at {played.onset_sec[index]:.3f}s)"
    )


def describe_link(links: Links, row: int, score: Score, played: PlayedNotes) -> str:
    """Return the kind and the notes of one row of `links`, as text."""
    written_index, played_index = links.written_index[row], links.played_index[row]
    sides = (
        [score.format_score_note_id(written_index, links.pass_number[row])]
        if written_index >= 0
        else []
    )
    sides += [describe_played(played, played_index)] if played_index >= 0 else []
    return f"{links.kind[row]} {' with '.join(sides)}"


def _iter_interpretations(score: Score, name: str) -> Iterator[tuple[int, int]]:
    text = name.strip()
    exact = [(text, 1), (f"{text}-1", 1)]
    parts = re.fullmatch(r"(.+)-(\d{1,4})", text)
    with_pass = [(parts[1], int(parts[2]))] if parts else []
    for note_id, pass_number in exact + with_pass if score.ids_have_pass else with_pass + exact:
        for index in np.flatnonzero(score.notes.note_id == note_id):
            yield int(index), pass_number
    raise NotFoundError(
        f"There is no score note {name!r}. The view notes lists them as score_note_id."
    )


def _find_note_at_time(played: PlayedNotes, time_sec: float, pitch: int | None) -> int:
    distance = np.abs(played.onset_sec - time_sec)
    nearby = np.flatnonzero(distance <= _ONSET_TOLERANCE_SEC)
    nearby = nearby[np.argsort(distance[nearby], kind="stable")]
    exact = nearby[distance[nearby] <= _SAME_TIME_SEC]
    if len(exact) == 1:
        return int(exact[0])
    if len(same_pitch := nearby[played.pitch[nearby] == pitch]):
        return int(same_pitch[0])
    if len(nearby) == 1:
        return int(nearby[0])
    if len(nearby) == 0:
        raise NotFoundError(f"No note was struck within {_ONSET_TOLERANCE_SEC} s of {time_sec} s.")
    choices = ", ".join(describe_played(played, index) for index in nearby[:10])
    raise NotFoundError(f"Several notes were struck near {time_sec} s. Name one of: {choices}.")


# Written quarters from the start (12.5, "25/2"), BAR:QUARTERS from its barline, or a note's id.
ScorePosition = float | str
_QUARTERS = r"\d{1,9}(?:[.,]\d{1,20}|/[1-9]\d{0,8})?"
_ROUNDING_QUARTERS = 0.005  # So that 0.33 is a triplet.


def find_tick(score: Score, position: ScorePosition) -> int:
    """Return the tick of `position`, snapped to a nearby onset."""
    measures = score.measures
    text = position.strip() if isinstance(position, str) else f"{position:.9f}"
    if re.fullmatch(_QUARTERS, text):
        ticks = _parse_ticks(score, text)
    elif bar_match := re.fullmatch(rf"(\w+):({_QUARTERS})", text):
        ticks = _find_tick_in_bar(score, bar_match[1], _parse_ticks(score, bar_match[2]))
    elif isinstance(position, str) and not text.startswith("-"):
        return int(score.notes.onset_tick[find_written_note(score, text)])
    else:
        ticks = -1
    end = get_end_tick(score)
    if not 0 <= ticks <= end:
        raise CorpusError(
            f"{position} lies outside the score, which runs from quarter 0 to "
            f"{end / score.ticks_per_quarter:g} with no repeat taken."
        )
    onsets = np.concatenate([score.notes.onset_tick, measures.onset_tick])
    nearest = int(onsets[np.abs(onsets - ticks).argmin()])
    should_snap = abs(nearest - ticks) <= _ROUNDING_QUARTERS * score.ticks_per_quarter
    return nearest if should_snap else round(ticks)


def get_end_tick(score: Score) -> int:
    """Return the length of the score in ticks, without repeats."""
    return int(score.measures.duration_ticks.sum())


def find_bar(score: Score, tick: float) -> int:
    """Return the printed number of the bar that contains `tick`."""
    return int(score.measures.bar[np.searchsorted(score.measures.onset_tick, tick, "right") - 1])


def describe_tick(score: Score, tick: float) -> str:
    """Return the quarter and the bar of `tick`, as text."""
    return f"quarter {tick / score.ticks_per_quarter:g} (bar {find_bar(score, tick)})"


def _parse_ticks(score: Score, quarters: str) -> float:
    return float(Fraction(quarters.replace(",", ".")) * score.ticks_per_quarter)


def _find_tick_in_bar(score: Score, bar: str, ticks: float) -> float:
    measures = score.measures
    offset_ticks = ticks - measures.start_in_bar_ticks
    is_named = (measures.bar.astype(str) == bar) | (measures.bar_label == bar)
    indices = np.flatnonzero(
        is_named & (offset_ticks >= 0) & (offset_ticks < measures.duration_ticks)
    )
    if len(indices) > 1:
        indices = indices[measures.bar_label[indices] == bar]
    if len(indices) != 1:
        raise NotFoundError(
            f"The score has no single bar {bar} with a position {ticks / score.ticks_per_quarter:g}"
            " quarters after its barline. Give a note's id, or quarters from the start."
        )
    return float(measures.onset_tick[indices[0]] + offset_ticks[indices[0]])
