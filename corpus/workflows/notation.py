"""Score extraction: notating MIDI performances, from a file or in the store."""

from dataclasses import dataclass, replace
from itertools import batched, groupby
from pathlib import Path

from corpus.beats.labels import (
    add_fixed_beats,
    complete_beats,
    convert_to_labels,
    select_beat_labels,
)
from corpus.beats.tracker import BeatHints, track_beats
from corpus.errors import CorpusError, FormatError
from corpus.formats.audio import AUDIO_SUFFIXES, UNSUPPORTED_AUDIO_SUFFIXES
from corpus.formats.midi import read_midi
from corpus.formats.musicxml_writer import write_musicxml
from corpus.music.alignment import Alignment
from corpus.music.metre import Beats
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.works import infer_composer, infer_work
from corpus.notation.transcription import transcribe_notes
from corpus.runtime.files import OutputPolicy, read_input
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Revision, Store
from corpus.store.tables.catalogue import StoredPerformance, make_unique_name
from corpus.structure.numerals import format_key
from corpus.workflows.beats.files import prefix_errors, read_beat_file, reject_directory
lazy from corpus.store.tables import items
lazy from corpus.store.tables.alignments import (
    add_alignment,
    close_alignment,
    list_alignments,
    set_piece,
)
lazy from corpus.store.tables.extraction import (
    INFERRED,
    has_person_score_labels,
    list_inferred_score_ids,
    load_time_labels_by_origin,
    replace_computed_labels,
)
lazy from corpus.store.tables.labels import load_time_labels
lazy from corpus.store.tables.notes import add_score, load_recording
lazy from corpus.store.tables.sets import find_set
lazy from corpus.workflows.beats.stored import (
    PERFORMANCES_PER_REVISION,
    ExtractionReport,
    check_unchanged,
)

_OUTPUT_SUFFIXES = (".musicxml", ".xml")


def extract_score_file(
    midi: Path,
    output: Path,
    hints: BeatHints,
    beat_file: Path | None = None,
    *,
    overwrite: bool = False,
) -> dict[str, object]:
    """Write the score of the MIDI file `midi` to `output`, and return its summary."""
    if output.suffix.lower() not in _OUTPUT_SUFFIXES:
        raise CorpusError(f"{output}: the score is MusicXML, so its name must end in .musicxml.")
    policy = OutputPolicy(overwrite, inputs=[midi, beat_file or midi])
    policy.check_path(output)
    with prefix_errors(midi):
        reject_directory(midi)
        if midi.suffix.lower() in AUDIO_SUFFIXES + UNSUPPORTED_AUDIO_SUFFIXES:
            raise FormatError(
                "a score needs MIDI. For a recording, `corpus beats` finds the beats."
            )
        performance = read_midi(read_input(midi))
        if beat_file:
            beats = complete_beats(performance, read_beat_file(beat_file, performance, 2), hints)
        else:
            beats = track_beats(performance, hints)
        score, _ = transcribe_notes(performance.notes, beats)
    title = "".join(filter(str.isprintable, midi.stem))
    policy.write_bytes(output, write_musicxml(replace(score, title=title)))
    return summarize_score(score, beats)


def summarize_score(score: Score, beats: Beats) -> dict[str, object]:
    """Return the note and bar counts, keys, metre and tempo of an extracted score."""
    keys = zip(
        score.measures.key_fifths.tolist(),
        (score.measures.key_mode == "minor").tolist(),
        strict=True,
    )
    names = [
        format_key((7 * fifths + 9 * is_minor) % 12 * 2 + is_minor, fifths)
        for (fifths, is_minor), _ in groupby(keys)
    ]
    return {
        "notes": len(score.notes),
        "bars": len(score.measures),
        "key": " ".join(names),
        "metre": str(beats.metre),
        "beats_per_minute": beats.beats_per_minute,
    }


@dataclass(frozen=True, eq=False)
class _ExtractedScore:
    row: StoredPerformance
    notes: PlayedNotes
    beats: Beats
    is_tracked: bool
    score: Score
    alignment: Alignment


def extract_set_scores(
    store: Store, on: str, hints: BeatHints, progress: Progress = ignore_progress
) -> ExtractionReport:
    """Store an inferred score for each performance of the set `on`, and return a report.

    Performances with a real score, or with corrections to an inferred one, are skipped.
    """
    with store.read() as session:
        performances = find_set(session, on).performances
        inferred = list_inferred_score_ids(session)
        pending = [r for r in performances if r.note_count and r.score_id in (None, *inferred)]
        alignments = list_alignments(session, [row.performance_id for row in pending])
        corrected = {row.performance_id for row in alignments if row.corrections}
        pending = [
            row
            for row in pending
            if row.performance_id not in corrected
            and not has_person_score_labels(session, row.score_id)
        ]
    report, done_count = ExtractionReport(skipped_count=len(performances) - len(pending)), 0
    for batch in batched(pending, PERFORMANCES_PER_REVISION, strict=False):
        results = []
        for row in batch:
            try:
                results.append(_extract_score(store, row, hints))
            except CorpusError as error:
                report.refusals.append(f"{row.performance}: {error}")
            done_count += 1
            progress("Extracting scores", done_count, len(pending))
        with store.write(f"Extract scores of {on}") as revision:
            for result in results:
                _save_score(revision, result)
        report.rows += [
            {"performance": result.row.performance} | summarize_score(result.score, result.beats)
            for result in results
        ]
    return report


def _extract_score(store: Store, row: StoredPerformance, hints: BeatHints) -> _ExtractedScore:
    """Use the stored beats, unless there are only manual ones or `hints` ask for tracking."""
    with store.read() as session:
        performance = load_recording(session, row.recording_id)
        labels = load_time_labels(session, row.performance_id)
        corrected, imported, computed = (
            load_time_labels_by_origin(session, row.performance_id, origin)
            for origin in ("person", "imported", "computed")
        )
    has_beats = len(select_beat_labels(imported)) or (
        len(select_beat_labels(computed)) and not hints.requires_tracking
    )
    is_tracked = not has_beats or len(select_beat_labels(labels)) < 2
    if is_tracked:
        beats = track_beats(performance, add_fixed_beats(hints, corrected))
    else:
        beats = complete_beats(performance, labels, hints)
    return _ExtractedScore(
        row, performance.notes, beats, is_tracked, *transcribe_notes(performance.notes, beats)
    )


def _save_score(revision: Revision, result: _ExtractedScore) -> None:
    row = result.row
    check_unchanged(revision, row)
    if result.is_tracked:
        replace_computed_labels(revision, row.performance_id, convert_to_labels(result.beats))
    name = row.performance.removeprefix(f"{row.dataset}/")
    used_names = items.list_piece_names(revision, row.dataset)
    piece = row.piece or make_unique_name(f"{name} ({INFERRED})", used_names)
    piece_id, is_new = items.get_or_allocate_piece_id(revision, row.dataset, piece)
    score_id = add_score(revision, piece_id, result.score, INFERRED)
    if score_id == row.score_id and row.alignment_id:
        return
    if is_new:
        composer = infer_composer(name)
        columns = {"piece": piece, "work": infer_work(name, composer), "composer": composer}
        items.add_piece(revision, piece_id, dataset=row.dataset, score_id=score_id, **columns)
    else:
        items.update_piece(revision, piece_id, score_id=score_id)
    set_piece(revision, row.performance_id, piece_id)
    if row.alignment_id:
        close_alignment(revision, row.alignment_id)
    add_alignment(
        revision,
        result.alignment,
        result.score,
        result.notes,
        performance_id=row.performance_id,
        score_id=score_id,
        recording_id=row.recording_id,
        origin="computed",
    )
