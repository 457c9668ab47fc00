"""Remapping alignments and corrections to new versions, and to score files found by content."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from corpus.errors import ConflictError
from corpus.music.alignment import MATCH, Alignment, Links
from corpus.music.beat_positions import compute_beat_quarters
from corpus.music.columns import NO_INDEX, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.runtime.progress import Progress
from corpus.store import Revision, Session, Store
from corpus.store.history import versions
from corpus.store.history.versions import AlignmentRow, ChangedPerformance
from corpus.store.tables import items
from corpus.store.tables.alignments import (
    add_alignment,
    close_alignment,
    load_aligned_notes,
    load_alignment,
    set_piece,
    set_primary,
)
from corpus.store.tables.catalogue import StoredPerformance, StoredPiece, list_performances
from corpus.store.tables.extraction import INFERRED
from corpus.store.tables.metadata import (
    MetadataEntry,
    load_metadata,
    save_metadata,
    update_catalogue,
)
from corpus.store.tables.notes import load_path, load_played_notes, load_score
from corpus.store.tables.pairing import (
    REBUILT,
    get_score_sources,
    list_pieces_with_score_file,
    list_unmatched_performances,
)
from corpus.store.tables.sets import list_ambiguous_set_names
from corpus.workflows.ingest.inputs import IngestReport
from corpus.workflows.ingest.pair import PerformanceFiles, PieceFiles
lazy from corpus.matching.fingerprints import ScoreIndex
lazy from corpus.music.versioning.remap import (
    MIN_SIMILARITY,
    add_missing_links,
    is_link_still_valid,
    remap_links,
)
lazy from corpus.store.history.corrections import reassign_conflicts
lazy from corpus.store.history.removal import remove_unused_inferred_scores
lazy from corpus.workflows.align.jobs import AlignJob, run_job
lazy from corpus.workflows.curation.reconcile import VersionCache, reconcile_corrections


def remap_to_new_versions(
    revision: Revision, report: IngestReport, replaced_score_ids: dict[int, int] | None = None
) -> None:
    """Finish an ingest's revision. New correction conflicts are listed in the report's warnings.

    `replaced_score_ids` maps scores that an earlier revision replaced to their current versions.
    """
    for name in list_ambiguous_set_names(revision):
        raise ConflictError(f"{name!r} names a collection. Give the dataset another name.")
    if revision.number == 1:
        return
    new_score_ids = dict(versions.list_changed_scores(revision)) | (replaced_score_ids or {})
    performances = versions.list_changed_performances(revision, list(new_score_ids))
    cache = VersionCache(revision)
    remapper = _AlignmentRemapper(revision, cache, report.warnings.append, new_score_ids)
    for performance in performances:
        remapper.remap_alignments(performance)
    for old, new in {(row.old_piece_id, row.piece_id) for row in performances}:
        if old and new and old != new and versions.is_piece_unused(revision, old):
            _merge_piece(revision, old, new)
    report.warnings += reconcile_corrections(revision, cache)
    for performance in performances:
        update_beat_positions(revision, performance.performance_id)
    if new_score_ids or performances:
        update_catalogue(revision)


def _merge_piece(revision: Revision, old_id: int, new_id: int) -> None:
    """Merge a piece that was rebuilt from a match file into the piece of the score file."""
    manual = load_metadata(revision, "person")
    entries = [
        MetadataEntry("piece", new_id, key, value)
        for (subject, subject_id, key), value in manual.items()
        if (subject, subject_id) == ("piece", old_id) and (subject, new_id, key) not in manual
    ]
    save_metadata(revision, entries, origin="person")
    reassign_conflicts(revision, old_id, new_id)
    items.close_piece(revision, old_id)


def update_beat_positions(revision: Revision, performance_id: int) -> None:
    """Compute the score positions of a performance's beats from its primary alignment."""
    primary = versions.find_primary(revision, performance_id)
    if primary and versions.has_beats(revision, performance_id):
        stored = load_aligned_notes(revision, primary.alignment_id)
        context = stored.score, stored.played, stored.alignment
        versions.update_beat_positions(
            revision, performance_id, lambda time_sec: compute_beat_quarters(time_sec, *context)
        )


class _AlignmentRemapper:
    def __init__(
        self,
        revision: Revision,
        cache: VersionCache,
        warn: Callable[[str], None],
        new_score_ids: dict[int, int],
    ) -> None:
        self._revision, self._cache = revision, cache
        self._warn, self._new_score_ids = warn, new_score_ids

    def remap_alignments(self, performance: ChangedPerformance) -> None:
        """Remap the alignments that the revision did not read again, and keep the primary one."""
        before, added = versions.list_alignment_versions(self._revision, performance.performance_id)
        if not before:
            return
        parsed, primary = next(iter(added), None), before[-1]
        superseded = [old for old in before if parsed and old.name == parsed.name]
        if parsed and superseded and self._has_stale_ids(superseded[0], parsed):
            close_alignment(self._revision, parsed.alignment_id)
            self._new_score_ids[superseded[0].score_id] = parsed.score_id
            parsed, superseded = None, []
        # A user's choice of a computed alignment over the imported one is preserved.
        keeps_choice = bool(superseded) and primary not in superseded
        is_primary_taken = parsed is not None and not keeps_choice
        for old in before:
            if old not in superseded:
                score_id = parsed.score_id if parsed else self._new_score_ids.get(old.score_id)
                target = replace(
                    old,
                    score_id=score_id or old.score_id,
                    recording_id=performance.recording_id,
                    is_primary=old.is_primary and not is_primary_taken,
                )
                is_remapped = self._remap_alignment(performance.performance, old, target)
                keeps_choice &= is_remapped or old is not primary
        if parsed:
            set_primary(self._revision, parsed.alignment_id, not keeps_choice)

    def _has_stale_ids(self, old: AlignmentRow, parsed: AlignmentRow) -> bool:
        """Return whether parsing unchanged files again pairs fewer equal pitches than remapping.

        Alignment tables name score notes by id alone, so their readers can't detect renumbering.
        """
        revision, cache = self._revision, self._cache
        if old.score_id == parsed.score_id or old.recording_id != parsed.recording_id:
            return False
        if not versions.has_same_alignment_files(revision, old.performance_id):
            return False
        score = cache.compare_scores(old.score_id, parsed.score_id)
        played = cache.load_played_notes(old.recording_id)

        def count_equal_pitches(links: Links, written_index: Ints) -> int:
            pitch = np.append(score.new.notes.pitch, NO_INDEX)[written_index]
            is_pair = (links.kind == MATCH) & ~links.is_corrected
            return int((pitch == played.pitch[links.played_index])[is_pair].sum())

        stored = versions.load_previous_links(revision, old.alignment_id)
        read = load_alignment(revision, parsed.alignment_id).links
        read = read.take(~np.isin(read.played_index, stored.played_index[stored.is_corrected]))
        remapped_count = count_equal_pitches(stored, score.notes[stored.written_index])
        return remapped_count > count_equal_pitches(read, read.written_index)

    def _remap_alignment(self, name: str, old: AlignmentRow, target: AlignmentRow) -> bool:
        revision, cache = self._revision, self._cache
        close_alignment(revision, old.alignment_id)
        if cache.compare_scores(old.score_id, target.score_id).similarity < MIN_SIMILARITY:
            self._warn(f"{name}: the new score is too unlike the old, so its {old.name} "
                       "alignment stays on the old one.")  # fmt: skip
            target = replace(target, score_id=old.score_id)
        if (old.score_id, old.recording_id) == (target.score_id, target.recording_id):
            items.reopen_alignment(revision, target)
            return True
        score = cache.compare_scores(old.score_id, target.score_id)
        recording = cache.compare_recordings(old.recording_id, target.recording_id)
        if recording.similarity < MIN_SIMILARITY:
            self._warn(f"{name}: the recording is another, so it needs aligning again.")
            return False
        links = versions.load_previous_links(revision, old.alignment_id)
        previous = Alignment(load_path(revision, old.unfolding_id), links)
        path, moved, exists = remap_links(previous, score, recording)
        is_certain = is_link_still_valid(links, moved, score, recording) & ~links.is_corrected
        moved = replace(
            moved,
            is_corrected=np.zeros(len(moved), bool),  # `reconcile_corrections` sets these.
            confidence=np.where(is_certain, moved.confidence, 0),
        )
        if old.origin == "imported":
            self._warn(f"{name}: its stored matches were carried over to the new version.")
        add_alignment(
            revision,
            Alignment(path, add_missing_links(path, moved.take(exists), score, len(recording.new))),
            score.new,
            recording.new,
            performance_id=old.performance_id,
            score_id=target.score_id,
            recording_id=target.recording_id,
            origin=old.origin,
            name=old.name,
            is_primary=target.is_primary,
        )
        return True


@dataclass(frozen=True, eq=False)
class _ScoreCandidates:
    """The pieces whose score files a performance plays, the best first."""

    performance: StoredPerformance
    played: PlayedNotes
    pieces: list[StoredPiece]
    scores: list[Score]


def assign_scores(
    store: Store, dataset: str, report: IngestReport, progress: Progress
) -> list[PieceFiles]:
    """Assign score files by content to the performances of `dataset` that names did not pair.

    Return the performances whose stored match files must be parsed again with their score.
    """
    unaligned: list[tuple[StoredPerformance, StoredPiece]] = []
    inferred: list[_ScoreCandidates] = []
    rebuilt: dict[str, PieceFiles] = {}
    with store.read() as session:
        sources = get_score_sources(session)
        for candidates in _search_scores(session, dataset, report, progress):
            row = candidates.performance
            if sources.get(row.score_id) == INFERRED:
                inferred.append(candidates)
            elif sources.get(row.score_id) == REBUILT:
                name = _choose_by_note_ids(load_score(session, row.score_id or 0), candidates).piece
                files = rebuilt.setdefault(name, PieceFiles(dataset, name))
                files.performances.append(PerformanceFiles(row.performance, is_stored=True))
            elif len(candidates.pieces) == 1 or row.piece_id:  # Else `align` picks the edition.
                unaligned.append((row, candidates.pieces[0]))
    results = [(c, run_job(AlignJob(c.scores, c.played))) for c in inferred]
    if unaligned or results:
        with store.write(f"Pair performances of {dataset} with their scores") as revision:
            # The store was open to other writers during the search.
            unchanged = set(list_performances(revision))
            for row, piece in unaligned:
                if row in unchanged:
                    set_piece(revision, row.performance_id, piece.piece_id)
            for candidates, result in results:
                if candidates.performance in unchanged and not isinstance(result, str):
                    _replace_inferred_score(revision, candidates, *result)
                    report.count(dataset, aligned=1)
            remap_to_new_versions(revision, report)
            remove_unused_inferred_scores(revision)
        report.revisions += [revision.number] * revision.has_changes
    return list(rebuilt.values())


def _search_scores(
    session: Session, dataset: str, report: IngestReport, progress: Progress
) -> Iterator[_ScoreCandidates]:
    """Without a new score, an unaligned performance needs a search only if it is new."""
    pieces = list_pieces_with_score_file(session, dataset)
    if not pieces:
        return
    revisions = None if report.counts[dataset]["scores"] else report.revisions
    position_by_id = {piece.piece_id: position for position, piece in enumerate(pieces)}
    performances = [
        row
        for row in list_unmatched_performances(session, dataset, revisions)
        if row.alignment_id or not (row.piece and (len(pieces) == 1 or _is_named_after_piece(row)))
    ]
    if not performances:
        return
    get_score = lru_cache(64)(partial(load_score, session))
    index = ScoreIndex(get_score(piece.score_id or 0) for piece in pieces)
    for count, row in enumerate(performances, start=1):
        progress("Finding scores", count, len(performances))
        played = load_played_notes(session, row.recording_id)
        paired = position_by_id.get(row.piece_id or 0) if row.alignment_id is None else None
        if candidates := [pieces[i] for i in index.identify(played, paired)]:
            scores = [get_score(piece.score_id or 0) for piece in candidates]
            yield _ScoreCandidates(row, played, candidates, scores)


def _is_named_after_piece(row: StoredPerformance) -> bool:
    """Return whether a performance has its piece's name or directory, and so needs no search."""
    return f"{row.performance}/".startswith(f"{row.dataset}/{row.piece}/")


def _choose_by_note_ids(rebuilt: Score, candidates: _ScoreCandidates) -> StoredPiece:
    """Return the edition that has most of the note ids of a match file, with their pitches."""

    def list_notes(score: Score) -> set[tuple[str, int]]:
        note_ids = (re.sub(r"-\d+$", "", note_id) for note_id in score.notes.note_id)
        return set(zip(note_ids, score.notes.pitch.tolist(), strict=True))

    notes = list_notes(rebuilt)
    shared_counts = [len(notes & list_notes(score)) for score in candidates.scores]
    return candidates.pieces[shared_counts.index(max(shared_counts))]


def _replace_inferred_score(
    revision: Revision, candidates: _ScoreCandidates, index: int, alignment: Alignment
) -> None:
    row, piece = candidates.performance, candidates.pieces[index]
    set_piece(revision, row.performance_id, piece.piece_id)
    items.close_performance_alignments(revision, row.performance_id)
    add_alignment(
        revision,
        alignment,
        candidates.scores[index],
        candidates.played,
        performance_id=row.performance_id,
        score_id=piece.score_id or 0,
        recording_id=row.recording_id,
        origin="computed",
    )
