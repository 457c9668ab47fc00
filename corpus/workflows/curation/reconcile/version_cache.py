"""Scores, recordings and the comparisons of their versions, each computed once."""

from functools import lru_cache, partial

from corpus.music.versioning.remap import RecordingDiff, compare_recordings
from corpus.music.versioning.score_diff import ScoreDiff, compare_scores
from corpus.music.versioning.time_shift import TimeShift
from corpus.store import Session
from corpus.store.history.versions import load_audio_content
from corpus.store.tables.notes import load_played_notes, load_score
lazy from corpus.audio.audio_diff import compare_audio

_CACHE_SIZE = 64


class VersionCache:
    """Memoized loads and comparisons for one session."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.load_score = lru_cache(_CACHE_SIZE)(partial(load_score, session))
        self.load_played_notes = lru_cache(_CACHE_SIZE)(partial(load_played_notes, session))
        self.compare_scores = lru_cache(_CACHE_SIZE)(self._compare_scores)
        self.compare_recordings = lru_cache(_CACHE_SIZE)(self._compare_recordings)
        self.find_time_shift = lru_cache(_CACHE_SIZE)(self._find_time_shift)

    def _compare_scores(self, old_id: int, new_id: int) -> ScoreDiff:
        old = self.load_score(old_id)
        if old_id == new_id:
            return ScoreDiff.create_identity(old)
        return compare_scores(old, self.load_score(new_id))

    def _compare_recordings(self, old_id: int, new_id: int) -> RecordingDiff:
        return compare_recordings(self.load_played_notes(old_id), self.load_played_notes(new_id))

    def _find_time_shift(self, old_id: int, new_id: int) -> TimeShift:
        """Return the shift between two recordings: none, if nothing in them can be compared."""
        if old_id == new_id:
            return TimeShift.create_identity()
        change = self.compare_recordings(old_id, new_id)
        if len(change.old) and len(change.new):
            return change.get_time_shift()
        old, new = (
            load_audio_content(self._session, recording_id) for recording_id in (old_id, new_id)
        )
        if old is None or new is None:
            return TimeShift.create_identity()
        return compare_audio(old, new)
