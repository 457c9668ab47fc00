"""Placing a performance's corrected matches on its primary alignment."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from corpus.formats.corrections import LINK
from corpus.music.alignment import Alignment, Links
from corpus.music.columns import NO_INDEX, Bools, StringArray
from corpus.music.versioning.relink import find_displaced_links, relink, replace_links
from corpus.music.versioning.remap import MIN_SIMILARITY, is_link_still_valid, remap_links
from corpus.store import Revision
from corpus.store.history import versions
from corpus.store.history.corrections import (
    CorrectionConflict,
    add_conflict,
    close_conflicts,
    load_conflicts,
)
from corpus.store.history.versions import AlignmentRow
from corpus.store.tables.alignments import AlignedNotes, load_aligned_notes, save_links
from corpus.store.tables.notes import load_path
from corpus.workflows.curation.lookup import describe_link
from corpus.workflows.curation.matches import list_link_rows
from corpus.workflows.curation.reconcile.version_cache import VersionCache

type _Versions = tuple[int, int, int]  # score_id, unfolding_id, recording_id


def reconcile_matches(revision: Revision, cache: VersionCache) -> None:
    """Overlay corrections on each primary alignment that `revision` changed or chose."""
    for previous, performance_id in versions.list_changed_primaries(revision):
        _MatchReconciler(revision, cache, performance_id, previous).run()


class _MatchReconciler:
    def __init__(
        self,
        revision: Revision,
        cache: VersionCache,
        performance_id: int,
        previous: AlignmentRow | None,
    ) -> None:
        self._revision, self._cache, self._performance_id = revision, cache, performance_id
        self._primary = versions.find_primary(revision, performance_id)
        self._previous = previous or self._primary  # A restored performance brings its own.
        self._target = self._primary and load_aligned_notes(revision, self._primary.alignment_id)

    def run(self) -> None:
        previous_links, effective = Links.from_arrays(), Links.from_arrays()
        if self._previous:
            previous_links = versions.load_previous_links(
                self._revision, self._previous.alignment_id
            )
            effective = self._remap_current(
                self._previous, previous_links.take(previous_links.is_corrected)
            )
        if self._target:
            effective = self._resolve_conflicts(effective)
            links = self._drop_outdated(self._target, previous_links)
            save_links(
                self._revision, self._target, relink(links, effective, self._target.score.notes)
            )

    def _remap_current(self, previous: AlignmentRow, corrected: Links) -> Links:
        """Return the corrections that fit, and store the others as conflicts."""
        if not len(corrected):
            return corrected
        placed, reasons = self._remap_links(_get_versions(previous), corrected)
        score = self._cache.load_score(previous.score_id)
        played = self._cache.load_played_notes(previous.recording_id)
        for row in np.flatnonzero(reasons != "").tolist():
            conflict = CorrectionConflict(
                subject="performance",
                subject_id=self._performance_id,
                type=LINK,
                kind=corrected.kind[row],
                description=describe_link(corrected, row, score, played),
                reason=reasons[row],
                score_id=previous.score_id,
                unfolding_id=previous.unfolding_id,
                recording_id=previous.recording_id,
                written_index=int(corrected.written_index[row]),
                pass_number=int(corrected.pass_number[row]),
                played_index=int(corrected.played_index[row]),
            )
            add_conflict(self._revision, conflict)
        return placed.take(reasons == "")

    def _resolve_conflicts(self, effective: Links) -> Links:
        """Return `effective` with the conflicts that fit again and touch none of its notes."""
        groups: defaultdict[_Versions, list[CorrectionConflict]] = defaultdict(list)
        for conflict in load_conflicts(self._revision, LINK, self._performance_id):
            groups[
                conflict.score_id or 0, conflict.unfolding_id or 0, conflict.recording_id or 0
            ].append(conflict)
        resolved = []
        for source, conflicts in groups.items():
            placed, reasons = self._remap_links(source, _to_links(conflicts))
            for row in np.flatnonzero(reasons == "").tolist():
                link = placed.take(slice(row, row + 1))
                displaced = list_link_rows(effective.take(find_displaced_links(effective, link)))
                if not displaced:
                    effective = Links.concatenate([effective, link])
                if displaced in ([], list_link_rows(link)):
                    resolved.append(conflicts[row].conflict_id)
        close_conflicts(self._revision, resolved)
        return effective

    def _remap_links(self, source: _Versions, links: Links) -> tuple[Links, StringArray]:
        """Return `links` in the primary alignment's terms, and why each doesn't fit, or ""."""
        reasons = np.full(len(links), "", object)
        if not (self._primary and self._target):
            reasons[:] = "the performance is not aligned"
            return links, reasons
        score_id, unfolding_id, recording_id = source
        score = self._cache.compare_scores(score_id, self._primary.score_id)
        recording = self._cache.compare_recordings(recording_id, self._primary.recording_id)
        alignment = Alignment(load_path(self._revision, unfolding_id), links)
        _, placed, exists = remap_links(alignment, score, recording)
        reasons[~_is_on_path(self._target, placed)] = "the alignment does not take that pass"
        reasons[~is_link_still_valid(links, placed, score, recording)] = "its pitch changed"
        reasons[~exists] = "a note of it is gone"
        if score.similarity < MIN_SIMILARITY:
            reasons[links.written_index >= 0] = "the score is another"
        if recording.similarity < MIN_SIMILARITY:
            reasons[:] = "the recording is another"
        return placed, reasons

    def _drop_outdated(self, target: AlignedNotes, previous_links: Links) -> Links:
        """Return the target's rows without the corrections from when it was last primary.

        Those may have been undone since. The previous primary alignment's rows replace them.
        """
        links, previous, primary = target.alignment.links, self._previous, self._primary
        outdated = links.take(links.is_corrected)
        links = replace(
            links,
            is_corrected=np.zeros(len(links), bool),
            confidence=np.where(links.is_corrected, 0, links.confidence),
        )
        if not (previous and primary) or previous.alignment_id == primary.alignment_id:
            return links
        if (previous.score_id, previous.recording_id) != (primary.score_id, primary.recording_id):
            return links
        is_substitute = (
            find_displaced_links(previous_links, outdated) & ~previous_links.is_corrected
        )
        substitutes = previous_links.take(is_substitute & _is_on_path(target, previous_links))
        return replace_links(links, substitutes, target.score.notes)


def _get_versions(row: AlignmentRow) -> _Versions:
    return row.score_id, row.unfolding_id, row.recording_id


def _is_on_path(target: AlignedNotes, links: Links) -> Bools:
    pass_counts = np.bincount(target.alignment.path, minlength=len(target.score.measures))
    is_played: Bools = (
        links.pass_number <= pass_counts[target.score.notes.measure_index[links.written_index]]
    )
    return is_played


def _to_links(conflicts: list[CorrectionConflict]) -> Links:
    return Links.from_arrays(
        kind=[row.kind for row in conflicts],
        written_index=[NO_INDEX if r.written_index is None else r.written_index for r in conflicts],
        pass_number=[row.pass_number or 0 for row in conflicts],
        played_index=[NO_INDEX if r.played_index is None else r.played_index for r in conflicts],
    )
