"""Placing a person's labels on a new version of a score, a recording or a label file."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from corpus.formats.corrections import SCORE_LABEL, TIME_LABEL
from corpus.music.annotations import TimeLabels
from corpus.music.columns import Floats
from corpus.music.versioning.remap import MIN_SIMILARITY
from corpus.music.versioning.score_diff import ScoreDiff
from corpus.music.versioning.time_shift import TimeShift, find_nearest, pair_label_times
from corpus.store import Revision
from corpus.store.history import versions
from corpus.store.history.corrections import (
    CorrectionConflict,
    add_conflict,
    close_conflicts,
    load_conflicts,
)
from corpus.store.tables.labels import (
    Label,
    LabelKey,
    LabelMap,
    LabelOwner,
    add_time_labels,
    close_labels,
    load_labels_by_origin,
    set_person_labels,
)
from corpus.workflows.curation.labels import KINDS_UNTIL_NEXT, LABEL_TOLERANCE_SEC
from corpus.workflows.curation.lookup import describe_tick, get_end_tick
from corpus.workflows.curation.reconcile.version_cache import VersionCache


@dataclass
class LabelConflict:
    """The conflicts at one key of one version."""

    version_id: int  # The score_id or recording_id that `position` refers to.
    position: LabelKey
    labels: list[Label] = field(default_factory=list)  # Empty for a removal.
    conflict_ids: list[int] = field(default_factory=list)


def add_label_conflict(
    revision: Revision, template: CorrectionConflict, position: LabelKey, labels: list[Label]
) -> None:
    """Store one conflict per label. `template.description` says where `position` is."""
    for label in labels or [Label(None, None)]:
        parts = ("" if labels else "no", position.kind, label.label, "at", template.description)
        conflict = replace(
            template,
            description=" ".join(filter(None, parts)),
            written_index=position.written_index,
            start_position=float(position.start),
            end_position=None if label.end is None else float(label.end),
            label=label.label,
            value=label.value,
            is_removal=not labels,
        )
        add_conflict(revision, conflict)


def load_label_conflicts(
    revision: Revision, correction_type: str, subject_id: int
) -> list[LabelConflict]:
    """Return the open conflicts by position, newest first."""
    groups: defaultdict[tuple[int, LabelKey], list[CorrectionConflict]] = defaultdict(list)
    for row in load_conflicts(revision, correction_type, subject_id):
        position = LabelKey(row.kind, row.start_position or 0, row.written_index)
        groups[row.score_id or row.recording_id or 0, position].append(row)
    return [
        LabelConflict(
            version_id,
            position,
            [Label(row.end_position, row.label, row.value) for row in rows if not row.is_removal],
            [row.conflict_id for row in rows],
        )
        for (version_id, position), rows in groups.items()
    ]


def have_same_text(first: list[Label], second: list[Label]) -> bool:
    """Return whether two lists of labels have the same texts and values."""
    return {label[1:] for label in first} == {label[1:] for label in second}


def reconcile_score_labels(revision: Revision, cache: VersionCache) -> None:
    """Move corrections from each score that `revision` replaced to its successor."""
    moves = versions.list_score_moves(revision)
    corrections = {
        old_id: load_labels_by_origin(revision, LabelOwner.for_score(old_id), "person")
        for old_id, _, _ in moves
    }
    unused = {old_id for old_id in corrections if not versions.is_score_in_use(revision, old_id)}
    for old_id in unused:
        close_labels(revision, LabelOwner.for_score(old_id), origin="person")
    for old_id, new_id, piece_id in moves:
        target = LabelOwner.for_score(new_id)
        placed = load_labels_by_origin(revision, target, "person")
        conflicts = load_label_conflicts(revision, SCORE_LABEL, piece_id)
        for position, labels in corrections[old_id].items():
            change = cache.compare_scores(old_id, new_id)
            reason = _remap_score_labels(change, position, labels, placed)
            if reason and old_id in unused:
                template = CorrectionConflict(
                    subject="piece",
                    subject_id=piece_id,
                    type=SCORE_LABEL,
                    kind=position.kind,
                    description=_describe_position(change, position),
                    reason=reason,
                    score_id=old_id,
                )
                add_label_conflict(revision, template, position, labels)
        for conflict in conflicts:
            change = cache.compare_scores(conflict.version_id, new_id)
            if not _remap_score_labels(change, conflict.position, conflict.labels, placed):
                close_conflicts(revision, conflict.conflict_ids)
        set_person_labels(revision, target, placed)


def _remap_score_labels(
    change: ScoreDiff, position: LabelKey, labels: list[Label], placed: LabelMap
) -> str | None:
    """Add `labels` to `placed` at their new position. Return the reason if they don't fit."""
    if change.similarity < MIN_SIMILARITY:
        return "the score is another"
    index, start = position.written_index, change.map_tick(int(position.start))
    if index is not None:
        pitch, index = change.old.notes.pitch[index], int(change.notes[index])
        if index < 0:
            return "its note is gone"
        if position.kind == "spelling" and change.new.notes.pitch[index] != pitch:
            return "its pitch changed"
        start = int(change.new.notes.onset_tick[index])
    if start is None:
        return "its bar is gone"
    ends = [_map_end(change, position, label, start) for label in labels]
    if any(end is None or end < start for end in ends):
        return "its end is gone"
    moved = [label._replace(end=end) for label, end in zip(labels, ends, strict=True)]
    existing = placed.setdefault(LabelKey(position.kind, start, index), moved)
    return None if have_same_text(existing, moved) else "another correction holds there"


def _map_end(change: ScoreDiff, position: LabelKey, label: Label, start: int) -> int | None:
    if label.end in (None, position.start):
        return start
    end = int(label.end or 0)
    if position.kind in KINDS_UNTIL_NEXT:  # The view ends it at the next label.
        return change.map_tick(end) or change.map_end_tick(end) or get_end_tick(change.new)
    is_arrival = position.kind == "phrase" and end < get_end_tick(change.old)
    return change.map_tick(end) if is_arrival else change.map_end_tick(end)


def _describe_position(change: ScoreDiff, position: LabelKey) -> str:
    text = describe_tick(change.old, position.start)
    index = position.written_index
    return text if index is None else f"{change.old.notes.note_id[index]}, {text}"


_MIN_FIT_GAIN = 0.25  # The fraction of labels by which unshifted times must fit the onsets better.


def reconcile_time_labels(revision: Revision, cache: VersionCache) -> None:
    """Move the time labels of each performance whose recording or label files changed."""
    for performance_id, old_id, new_id in versions.list_changed_timelines(revision):
        reconciler = _TimeLabelReconciler(revision, cache, performance_id, old_id, new_id)
        reconciler.shift_imported_labels()
        reconciler.shift_computed_labels()
        reconciler.remap_corrections()


class _TimeLabelReconciler:
    def __init__(
        self, revision: Revision, cache: VersionCache, performance_id: int, old_id: int, new_id: int
    ) -> None:
        self._revision, self._cache, self._performance_id = revision, cache, performance_id
        self._old_id, self._new_id = old_id, new_id

    def shift_imported_labels(self) -> None:
        """A label file describes the recording that was current when it was first ingested."""
        revision, now = self._revision, self._revision.number
        origins = versions.find_label_file_origins(revision, self._performance_id)
        added = versions.list_sources_added(revision, self._performance_id)
        current = self._load_labels("imported", now)
        for source, labels in current.items():
            number, recording_id = origins.get(source or "", (now, self._new_id))
            if source not in added:
                # The first import also has the labels of passages that were trimmed since.
                original = self._load_labels("imported", number) if number < now else {}
                if source in original:
                    labels = original[source].take(np.isin(original[source].kind, labels.kind))
                else:
                    recording_id = self._old_id
            elif recording_id == self._new_id:
                continue
            shifted = _shift_labels(labels, self._find_shift(recording_id))
            if self._measure_fit(labels) > self._measure_fit(shifted) + _MIN_FIT_GAIN:
                shifted = labels  # The recording was shifted to fit the file.
            if not np.array_equal(shifted.time_sec, current[source].time_sec):
                self._replace_labels("imported", source, shifted)

    def shift_computed_labels(self) -> None:
        if self._old_id != self._new_id:
            for source, labels in self._load_labels("computed", self._revision.number - 1).items():
                shifted = _shift_labels(labels, self._find_shift(self._old_id))
                self._replace_labels("computed", source, shifted)

    def remap_corrections(self) -> None:
        revision, owner = self._revision, LabelOwner.for_performance(self._performance_id)
        corrections = load_labels_by_origin(revision, owner, "person")
        conflicts = load_label_conflicts(revision, TIME_LABEL, self._performance_id)
        if not (corrections or conflicts):
            return
        old, new = (self._list_imported_times(revision.number - age) for age in (1, 0))
        shift = self._find_shift(self._old_id)
        successors = _pair_imported_labels(old, new, shift)
        placed: LabelMap = {}
        # A label goes before a removal that lands on the same time.
        for position, labels in sorted(corrections.items(), key=lambda item: not item[1]):
            start = successors.get(position, shift.map_time(position.start))
            if not _remap_time_labels(position, labels, start, shift, placed):
                self._add_conflict(position, labels)
        for conflict in conflicts:
            shift = self._find_shift(conflict.version_id)
            start = shift.map_time(conflict.position.start)
            if _remap_time_labels(conflict.position, conflict.labels, start, shift, placed):
                close_conflicts(revision, conflict.conflict_ids)
        _overrule_new_labels(placed, new, {LabelKey(p.kind, t) for p, t in successors.items()})
        set_person_labels(revision, owner, dict.fromkeys(corrections) | placed)

    def _add_conflict(self, position: LabelKey, labels: list[Label]) -> None:
        template = CorrectionConflict(
            subject="performance",
            subject_id=self._performance_id,
            type=TIME_LABEL,
            kind=position.kind,
            description=f"{position.start:.3f} s",
            reason="the recording lacks that passage",
            recording_id=self._old_id,
        )
        add_label_conflict(self._revision, template, position, labels)

    def _find_shift(self, recording_id: int) -> TimeShift:
        shift = self._cache.find_time_shift(recording_id, self._new_id)
        if shift.similarity >= MIN_SIMILARITY:
            return shift
        return replace(shift, shift_sec=np.full(len(shift.shift_sec), np.nan))

    def _measure_fit(self, labels: TimeLabels) -> float:
        """Return the fraction of the labels that fall on a note onset."""
        onset_sec = self._cache.load_played_notes(self._new_id).onset_sec
        if not (len(onset_sec) and len(labels)):
            return 0.0
        distance_sec = onset_sec[find_nearest(labels.time_sec, onset_sec)] - labels.time_sec
        return float(np.mean(np.abs(distance_sec) <= LABEL_TOLERANCE_SEC))

    def _load_labels(self, origin: str, number: int) -> dict[str | None, TimeLabels]:
        return versions.load_time_rows(self._revision, self._performance_id, origin, number)

    def _list_imported_times(self, number: int) -> dict[str, Floats]:
        labels = TimeLabels.concatenate(list(self._load_labels("imported", number).values()))
        return {kind: np.unique(labels.time_sec[labels.kind == kind]) for kind in set(labels.kind)}

    def _replace_labels(self, origin: str, source: str | None, labels: TimeLabels) -> None:
        revision, owner = self._revision, LabelOwner.for_performance(self._performance_id)
        close_labels(revision, owner, origin=origin, source=source)
        add_time_labels(revision, owner.owner_id, labels, origin=origin, source=source)


def _shift_labels(labels: TimeLabels, shift: TimeShift) -> TimeLabels:
    time_sec, end_sec = shift.map_times(labels.time_sec), shift.map_times(labels.end_sec)
    end_sec = np.where(np.isnan(end_sec), labels.end_sec + time_sec - labels.time_sec, end_sec)
    return replace(labels, time_sec=time_sec, end_sec=end_sec).take(~np.isnan(time_sec))


def _pair_imported_labels(
    old: dict[str, Floats], new: dict[str, Floats], shift: TimeShift
) -> dict[LabelKey, float]:
    """Return the new time of each imported label that both versions have."""
    successors = {}
    for kind in old.keys() & new.keys():
        paired = pair_label_times(old[kind], new[kind], shift.map_times(old[kind]))
        for time_sec, index in zip(old[kind].tolist(), paired.tolist(), strict=True):
            if index >= 0:
                successors[LabelKey(kind, time_sec)] = float(new[kind][index])
    return successors


def _remap_time_labels(
    position: LabelKey, labels: list[Label], start: float | None, shift: TimeShift, placed: LabelMap
) -> bool:
    """Add `labels` to `placed` at `start`, and return whether they fit."""
    if start is None:
        return False
    moved = []
    for label in labels:
        end = label.end
        if end is not None:
            end = start if end == position.start else shift.map_time(end)
            if end is None or end < start:
                return False
        moved.append(label._replace(end=end))
    existing = placed.setdefault(LabelKey(position.kind, start), moved)
    return not moved or have_same_text(existing, moved)


def _overrule_new_labels(
    placed: LabelMap, imported: dict[str, Floats], paired_keys: set[LabelKey]
) -> None:
    """Hide each imported label that is new and lies within NEAR_SEC of a correction."""
    for position in list(placed):
        times = imported.get(position.kind)
        if times is None:
            continue
        nearest = LabelKey(position.kind, float(times[np.abs(times - position.start).argmin()]))
        is_new = nearest not in paired_keys and nearest not in placed
        if is_new and abs(nearest.start - position.start) <= LABEL_TOLERANCE_SEC:
            placed[nearest] = []
            if not placed[position]:
                del placed[position]
