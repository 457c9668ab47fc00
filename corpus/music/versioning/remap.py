"""Comparing two versions of a recording, and remapping an alignment to new versions."""

from dataclasses import dataclass, replace

import numpy as np

from corpus.music.alignment import DELETION, Alignment, Links
from corpus.music.columns import NO_INDEX, Bools, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.unfolding import unfold
from corpus.music.versioning.note_diff import find_same_notes
from corpus.music.versioning.relink import build_missing_links, encode_note_keys, update_unisons
from corpus.music.versioning.score_diff import ScoreDiff
from corpus.music.versioning.time_shift import TimeShift

_ONSET_TOLERANCE_SEC = 0.02
# With fewer notes in common, it is another piece or another performance, not a new version.
MIN_SIMILARITY = 0.5
_EXACT_TOLERANCE_SEC = 0.005
_MAX_CUT_COUNT = 20
_RUN_WINDOW, _MIN_RUN_PAIRS = 9, 4


@dataclass(frozen=True, eq=False)
class RecordingDiff:
    """The correspondence between the notes of two versions of a recording."""

    old: PlayedNotes
    new: PlayedNotes
    notes: Ints  # For each old played note its new index, or NO_INDEX.

    @property
    def similarity(self) -> float:
        """The paired notes, as a fraction of the shorter recording."""
        return int((self.notes >= 0).sum()) / max(min(len(self.old), len(self.new)), 1)

    def get_time_shift(self) -> TimeShift:
        """Return the mapping of times that the paired notes give."""
        shift_sec = np.append(self.new.onset_sec, np.nan)[self.notes] - self.old.onset_sec
        return TimeShift(self.old.onset_sec, shift_sec, self.similarity)


def compare_recordings(old: PlayedNotes, new: PlayedNotes) -> RecordingDiff:
    """Return the notes paired by pitch and time. `new` may be shifted, trimmed or cut."""
    if np.array_equal(old.pitch, new.pitch) and _has_same_timing(old, new):
        return RecordingDiff(old, new, np.arange(len(old)))
    notes = np.full(len(old), NO_INDEX)
    for cut_count in range(_MAX_CUT_COUNT + 1):
        rows = np.flatnonzero(notes < 0)
        targets = np.setdiff1d(np.arange(len(new)), notes)
        if not (len(rows) and len(targets)):
            break
        # Further shifts must fit exactly, or they would also pair another performance's notes.
        tolerance_sec = _EXACT_TOLERANCE_SEC if cut_count else _ONSET_TOLERANCE_SEC
        partners = _pair_with_constant_shift(old.take(rows), new.take(targets), tolerance_sec)
        if cut_count and (partners >= 0).sum() < _MIN_RUN_PAIRS:
            break
        notes[rows] = np.append(targets, NO_INDEX)[partners]
    return RecordingDiff(old, new, notes)


def _has_same_timing(old: PlayedNotes, new: PlayedNotes) -> bool:
    """Return whether most inter-onset intervals agree, up to a uniform change of speed."""
    old_gaps, new_gaps = np.diff(old.onset_sec), np.diff(new.onset_sec)
    is_step = old_gaps > _ONSET_TOLERANCE_SEC
    if not is_step.any():
        return True
    old_gaps, new_gaps = old_gaps[is_step], new_gaps[is_step]
    error_sec = new_gaps - old_gaps * np.median(new_gaps / old_gaps)
    return bool(np.quantile(np.abs(error_sec), 0.75) <= _EXACT_TOLERANCE_SEC)


def _pair_with_constant_shift(old: PlayedNotes, new: PlayedNotes, tolerance_sec: float) -> Ints:
    pairings = (
        find_same_notes(old.pitch, old.onset_sec + shift_sec, new, tolerance_sec)
        for shift_sec in (0.0, _find_modal_shift(old, new))
    )
    partners = max(pairings, key=lambda notes: int((notes >= 0).sum()))
    if len(partners) < _RUN_WINDOW:
        return partners
    # An isolated pair is a coincidence.
    is_in_run = np.convolve(partners >= 0, np.ones(_RUN_WINDOW), "same") >= _MIN_RUN_PAIRS
    return np.where(is_in_run, partners, NO_INDEX)


def remap_links(
    alignment: Alignment, score: ScoreDiff, recording: RecordingDiff
) -> tuple[Ints, Links, Bools]:
    """Return the remapped path and links, and a mask of the links whose notes still exist."""
    links = alignment.links
    path, moved = score.map_path(alignment.path)
    notes = zip(links.written_index.tolist(), links.pass_number.tolist(), strict=True)
    written, passes = (
        np.array([moved.get(note, (NO_INDEX, 0)) for note in notes], int).reshape(-1, 2).T
    )
    played = np.append(recording.notes, NO_INDEX)[links.played_index]
    exists = ((written >= 0) == (links.written_index >= 0)) & (
        (played >= 0) == (links.played_index >= 0)
    )
    # A note that is now tied to an earlier one is no longer struck.
    was_struck = np.append(score.old.notes.is_struck, True)[links.written_index]
    exists &= np.append(score.new.notes.is_struck, True)[written] | ~was_struck
    return (
        path,
        replace(links, written_index=written, pass_number=passes, played_index=played),
        exists,
    )


def is_link_still_valid(
    old: Links, new: Links, score: ScoreDiff, recording: RecordingDiff
) -> Bools:
    """Return a mask of the links whose score note has its old pitch, or now the played one."""
    pitch = np.append(score.new.notes.pitch, 0)[new.written_index]
    old_pitch = np.append(score.old.notes.pitch, 0)[old.written_index]
    return np.asarray(
        (pitch == old_pitch) | (pitch == np.append(recording.new.pitch, 0)[new.played_index])
    )


def add_missing_links(path: Ints, links: Links, score: ScoreDiff, played_count: int) -> Links:
    """Return `links` with a deletion or an insertion for each note that has no row."""
    unfolded = unfold(score.new, path)
    keys = encode_note_keys(unfolded.written_index, unfolded.pass_number)
    all_links = Links.concatenate(
        [links, build_missing_links(keys, np.arange(played_count), links)]
    )
    # Without previous deletions, each flag follows from the matches.
    return update_unisons(all_links, score.new.notes, links.take(links.kind != DELETION))


def _find_modal_shift(old: PlayedNotes, new: PlayedNotes) -> float:
    sample = np.unique(np.linspace(0, len(old) - 1, 60).astype(int))
    shifts = np.sort(
        np.concatenate(
            [new.onset_sec[new.pitch == old.pitch[i]] - old.onset_sec[i] for i in sample]
        )
    )
    if len(shifts) == 0:
        return 0.0
    ends = np.searchsorted(shifts, shifts + _ONSET_TOLERANCE_SEC / 4)
    first = int((ends - np.arange(len(shifts))).argmax())
    return float(np.median(shifts[first : ends[first]]))
