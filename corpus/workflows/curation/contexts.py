"""The note context of exported corrections, by which another store locates them."""

import re
from dataclasses import replace

import numpy as np

from corpus.errors import CorpusError
from corpus.formats.corrections import LINK, SCORE_LABEL, TIME_LABEL, Correction, CorrectionContext
from corpus.music.columns import NO_INDEX
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.versioning.note_context import NoteContext, NoteSequence
from corpus.music.versioning.remap import MIN_SIMILARITY
from corpus.store import Session
from corpus.store.history.corrections import CorrectionConflict, CorrectionSource
from corpus.store.history.versions import find_audio_checksum, find_audio_recording
from corpus.workflows.curation.labels import KINDS_UNTIL_NEXT
from corpus.workflows.curation.lookup import find_bar, get_end_tick
from corpus.workflows.curation.reconcile import VersionCache

ONSET_TOLERANCE_SEC = 0.02
_TOLERANCE_QUARTERS = 0.002
_ROUNDING_SEC = 0.002


def add_context(
    session: Session, cache: VersionCache, row: Correction, source: CorrectionSource
) -> Correction:
    """Return `row` with the notes around its score position and around its time."""
    context = CorrectionContext()
    if source.score_id and (row.type == SCORE_LABEL or source.written_index is not None):
        context = _capture_in_score(cache.load_score(source.score_id), row, source.written_index)
    if source.recording_id and row.start is not None and row.type in (LINK, TIME_LABEL):
        if len(played := cache.load_played_notes(source.recording_id)):
            context = replace(context, played=_list_played(played).capture_context(row.start))
        else:
            context = replace(context, audio=find_audio_checksum(session, source.recording_id))
    return replace(row, context=context)


def convert_conflict(
    cache: VersionCache, name: str, conflict: CorrectionConflict
) -> tuple[Correction, CorrectionSource]:
    """Return a conflict as a row for export, in terms of the versions in which it last held."""
    start, end = conflict.start_position, conflict.end_position
    written_index, played_index = (
        None if index == NO_INDEX else index
        for index in (conflict.written_index, conflict.played_index)
    )
    row = Correction(
        conflict.type,
        name,
        conflict.kind,
        text=conflict.label,
        value=conflict.value,
        removed=conflict.is_removal,
        conflict=conflict.reason,
    )
    if conflict.score_id:
        score = cache.load_score(conflict.score_id)
        if start is not None:
            row = replace(row, bar=find_bar(score, start))
            start, end = start / score.ticks_per_quarter, end and end / score.ticks_per_quarter
        if written_index is not None:
            note_id = score.notes.note_id[written_index]
            if conflict.type == LINK:
                note_id = score.format_score_note_id(written_index, conflict.pass_number or 1)
            bar = int(score.measures.bar[score.notes.measure_index[written_index]])
            row = replace(row, note=note_id, bar=bar, pitch=int(score.notes.pitch[written_index]))
    if conflict.recording_id and played_index is not None:
        played = cache.load_played_notes(conflict.recording_id)
        row = replace(row, played_pitch=int(played.pitch[played_index]))
        start = float(played.onset_sec[played_index])
    row = replace(row, start=start and round(start, 6), end=end and round(end, 6))
    return row, CorrectionSource(conflict.score_id, written_index, conflict.recording_id)


def move_to_score(row: Correction, score: Score) -> Correction:
    """Return `row` with the note id, bar and quarters that its music has in `score`."""
    context = row.context
    # An unfolded score has other neighbouring notes, so only the id and the bar can be compared.
    if context.score is None or (context.is_unfolded != score.ids_have_pass and row.note):
        return row
    sequence = _list_written(score)
    shift = _find_shift(sequence, context.score, "score")
    if row.note:
        if row.note != context.note:  # The id was edited after the export.
            return row
        row = _move_note(row, score, context.score.position + shift)
    if row.type != SCORE_LABEL or row.start is None:
        return row
    start, end = row.start + shift, row.end
    if end is not None:
        end += _find_shift(sequence, context.score_end, "score") if context.score_end else shift
        end = min(end, get_end_tick(score) / score.ticks_per_quarter)
    bar = row.bar if row.note else None
    return replace(row, start=round(start, 6), end=end and round(end, 6), bar=bar)


def move_to_recording(
    session: Session, cache: VersionCache, row: Correction, recording_id: int
) -> Correction:
    """Return `row` with the times that its music has in the recording `recording_id`."""
    context, shift_sec = row.context, 0.0
    if row.start is None:
        return row
    if context.played:
        sequence = _list_played(cache.load_played_notes(recording_id))
        shift_sec = _find_shift(sequence, context.played, "recording")
    elif context.audio:
        source_id = find_audio_recording(session, context.audio)
        shift = source_id and cache.find_time_shift(source_id, recording_id)
        start = shift.map_time(row.start) if shift and shift.similarity >= MIN_SIMILARITY else None
        if start is None:
            raise CorpusError("It was made on another audio file. Ingest that version first.")
        shift_sec = start - row.start
    if abs(shift_sec) <= _ROUNDING_SEC:
        return row
    end = None if row.end is None else round(row.end + shift_sec, 6)
    return replace(row, start=round(row.start + shift_sec, 6), end=end)


def _capture_in_score(
    score: Score, row: Correction, written_index: int | None
) -> CorrectionContext:
    if not len(score.notes):
        return CorrectionContext()
    sequence, notes = _list_written(score), score.notes
    if written_index is not None:
        unison_indices = _find_notes(
            score, sequence.onsets[written_index], int(notes.pitch[written_index])
        )
        return CorrectionContext(
            score=sequence.capture_context(float(sequence.onsets[written_index])),
            note=row.note,
            unison_index=unison_indices.index(written_index),
            is_unfolded=score.ids_have_pass,
        )
    context = CorrectionContext(score=sequence.capture_context(row.start or 0))
    if row.end is None or row.end == row.start or row.kind in KINDS_UNTIL_NEXT:
        return context
    # A span ends with its last note, whatever follows. A phrase ends on its arrival note.
    last = sequence.onsets[sequence.onsets < row.end].max(initial=0)
    position = row.end if row.kind == "phrase" else float(last)
    return replace(context, score_end=sequence.capture_context(position))


def _move_note(row: Correction, score: Score, quarter: float) -> Correction:
    unison_indices = _find_notes(score, quarter, row.pitch)
    if row.context.unison_index >= len(unison_indices):
        raise CorpusError(f"This score has no note of pitch {row.pitch} at quarter {quarter:g}.")
    index = unison_indices[row.context.unison_index]
    note_id = score.notes.note_id[index]
    if row.type == LINK and not score.ids_have_pass:
        suffix = re.search(r"-\d+$", row.note or "")
        note_id += suffix[0] if suffix else ""
    return replace(row, note=note_id, bar=int(score.measures.bar[score.notes.measure_index[index]]))


def _find_notes(score: Score, quarter: float, pitch: int | None) -> list[int]:
    distance = np.abs(score.notes.onset_tick / score.ticks_per_quarter - quarter)
    is_match = (distance <= _TOLERANCE_QUARTERS) & (score.notes.pitch == pitch)
    return [int(index) for index in np.flatnonzero(is_match)]


def _find_shift(sequence: NoteSequence, context: NoteContext, noun: str) -> float:
    shift = sequence.find_shift(context)
    if shift is None:
        raise CorpusError(f"This {noun} has no single passage with the notes around it.")
    return shift


def _list_written(score: Score) -> NoteSequence:
    quarters = score.notes.onset_tick / score.ticks_per_quarter
    return NoteSequence(quarters, score.notes.pitch, _TOLERANCE_QUARTERS)


def _list_played(played: PlayedNotes) -> NoteSequence:
    return NoteSequence(played.onset_sec, played.pitch, ONSET_TOLERANCE_SEC)
