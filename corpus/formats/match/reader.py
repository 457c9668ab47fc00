"""Reading a match file as a score, a performance and their alignment."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_TEXT_BYTES, check_size, check_time
from corpus.formats.common.source import decode_text
from corpus.formats.match.lines import MatchLines, ScoreNoteLines
from corpus.formats.match.rebuild import rebuild_score
from corpus.formats.match.score_lookup import (
    MAX_MISMATCH_FRACTION,
    check_notes,
    find_ids,
    infer_path,
)
from corpus.formats.score_builder.notes import make_unique
from corpus.music.alignment import DELETION, INSERTION, MATCH, ORNAMENT, Alignment, Links
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints, StringArray
from corpus.music.performance import SOFT_PEDAL, SUSTAIN_PEDAL, Pedals, Performance, PlayedNotes
from corpus.music.score import Score
from corpus.music.unfolding import unfold
from corpus.music.versioning.note_diff import find_same_notes
from corpus.music.versioning.relink import build_missing_links, encode_note_keys
from corpus.music.versioning.score_diff import compare_scores

SAME_ONSET_SEC = 0.005
MIN_FRACTION_IN_MIDI = 0.98
MAX_EDITED_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class MatchFile:
    """The content of a match file."""

    score: Score
    performance: Performance
    alignment: Alignment
    info: dict[str, str]
    warnings: list[str]
    uses_midi: bool  # The MIDI file holds the same performance.
    # The ids of each matched score note and played note, as a match file states them.
    id_pairs: tuple[StringArray, StringArray] | None = None


def read_match(
    content: bytes, score: Score | None = None, midi: Performance | None = None
) -> MatchFile:
    """Return the content of a match file of any version, with one link for each note line.

    Without `score`, one is rebuilt from the file. If `midi` holds the same notes, it supplies the
    pedals and any notes that the match file lacks.
    """
    check_size(len(content), MAX_TEXT_BYTES, "the match file")
    lines = MatchLines(decode_text(content))
    if not len(lines.score):
        raise FormatError("the match file has no score notes. Align the performance again.")
    notes, note_of_term = _build_played_notes(lines)
    extra = None if midi is None else _find_midi_only_notes(notes, midi.notes)
    if midi is not None and extra is None:
        lines.warnings.append("the MIDI file holds other notes or times, so it is not used")
    if extra:
        lines.warnings.append(f"notes found only in the MIDI file are insertions ({len(extra)})")
        notes = PlayedNotes.concatenate([notes, extra])
    has_pedals = midi is not None and extra is not None and len(midi.pedals) > 0
    pedals = midi.pedals if midi and has_pedals else _build_pedals(lines)

    order = np.lexsort((notes.pitch, notes.onset_sec))
    sorted_index = np.argsort(order)
    played_index = np.full(len(lines.line_numbers), NO_INDEX)
    played_index[lines.played.row] = sorted_index[note_of_term]
    played_index = np.concatenate([played_index, sorted_index[len(notes) - len(extra or ()) :]])

    is_matched = played_index[lines.score.row] >= 0
    is_paired = np.isin(lines.played.row, lines.score.row, kind="table")
    id_pairs = lines.score.note_id[is_matched], lines.played.note_id[is_paired]
    lines.score, note_of_line = _deduplicate_score_notes(lines, is_matched)
    remapped = None
    if score is None:
        score, written = rebuild_score(lines)
        passes, path = np.ones_like(written), np.arange(len(score.measures))
    else:
        written, suffix = find_ids(lines.score.note_id.tolist(), score)
        if (remapped := _remap_stale_ids(lines, score, written)) is not None:
            written, suffix = remapped, np.zeros_like(suffix)
        max_fraction = MAX_MISMATCH_FRACTION if remapped is None else MAX_EDITED_FRACTION
        check_notes(lines.score, score, written, max_fraction, lines.warnings)
        passes, path = infer_path(lines.score, score, written, suffix)
    links = _build_links(lines, note_of_line, written, passes, played_index)
    performance = Performance(notes.take(order), pedals)
    alignment = Alignment(path, links)
    if remapped is not None:
        alignment = _add_new_notes(alignment, score)
    uses_midi = extra is not None
    return MatchFile(score, performance, alignment, lines.info, lines.warnings, uses_midi, id_pairs)


def read_match_score(content: bytes) -> Score:
    """Return the score that is rebuilt from a match file alone."""
    return read_match(content).score


def _deduplicate_score_notes(lines: MatchLines, is_matched: Bools) -> tuple[ScoreNoteLines, Ints]:
    """Return each score note once, and for every note line its score note or NO_INDEX.

    A deletion of a note that another line matches or deletes is dropped.
    """
    score_lines = lines.score
    note_of_line = np.full(len(lines.line_numbers), NO_INDEX)
    if len(set(score_lines.note_id)) == len(score_lines):
        note_of_line[score_lines.row] = np.arange(len(score_lines))
        return score_lines, note_of_line
    first: dict[tuple[str, float], int] = {}
    linked = {}
    for index in np.argsort(~is_matched, kind="stable").tolist():
        first_index = first.setdefault(
            (score_lines.note_id[index], score_lines.onset_beats[index]), index
        )
        if first_index == index or is_matched[index]:
            linked[score_lines.row[index]] = first_index
    distinct, note_of_line[list(linked)] = np.unique(list(linked.values()), return_inverse=True)
    if repeated := len(score_lines) - len(distinct):
        lines.warnings.append(f"score notes that are listed twice count once ({repeated})")
    return score_lines.take(distinct), note_of_line


def _build_links(
    lines: MatchLines, note_of_line: Ints, written: Ints, passes: Ints, played_index: Ints
) -> Links:
    score_lines = lines.score
    note = np.full(len(played_index), NO_INDEX)
    note[: len(note_of_line)] = note_of_line
    if lines.ornaments:
        index_by_id = {name: index for index, name in enumerate(score_lines.note_id)}
        for row, name in lines.ornaments.items():
            note[row] = index_by_id.get(name, index_by_id.get(f"{name}-1", NO_INDEX))
            if note[row] < 0:
                message = f"the ornament's main note {name} is not in the file"
                lines.warn(int(lines.line_numbers[row]), f"{message}, so it is an insertion")
    written_index = np.where(note >= 0, written[note], NO_INDEX)
    is_written, is_played = written_index >= 0, played_index >= 0
    kind = np.array([INSERTION, DELETION, MATCH], dtype=object)[is_written * (1 + is_played)]
    is_ornament = np.isin(np.arange(len(kind)), list(lines.ornaments))
    kind[is_ornament & is_written] = ORNAMENT
    is_unison = _find_unisons(score_lines, note[is_written & is_played & ~is_ornament])
    links = Links.from_arrays(
        written_index=written_index,
        kind=kind,
        pass_number=np.where(is_written, passes[note], 0),
        played_index=played_index,
    )
    links = replace(links, is_unison=is_written & ~is_played & is_unison[note])
    return links.take(is_played | (is_written & ~is_ornament))


def _find_unisons(score_lines: ScoreNoteLines, matched: Ints) -> Bools:
    """Return a mask of the score notes that are tagged as unisons or double a matched note."""
    keys = np.rint(score_lines.onset_beats * 1000) * 256 + score_lines.pitch
    has_length = score_lines.end_beats > score_lines.onset_beats
    is_simultaneous = np.isin(keys, keys[matched[has_length[matched]]]) & has_length
    return is_simultaneous | score_lines.has_attribute("voice_overlap")


def _convert_to_seconds(ticks: Floats, lines: MatchLines) -> Floats:
    clock = []
    for key, example in (("midiClockUnits", 480), ("midiClockRate", 500_000)):
        try:
            value = float(lines.info.get(key, ""))
        except ValueError:
            value = 0
        if not 1 <= value < 1e12:
            raise FormatError(
                f"the header gives no positive {key}, so times are unknown. "
                f"Add a line such as info({key},{example})."
            )
        clock.append(value)
    seconds = ticks * clock[1] / (clock[0] * 1e6)
    check_time(np.abs(seconds).max(), "Check the ticks, midiClockUnits and midiClockRate.")
    return seconds


def deduplicate_played_notes(ids: list[str], pitch: Ints, onset: Floats) -> tuple[Ints, Ints]:
    """Return the first row of each distinct played note, and each row's index among those notes."""
    if len(set(ids)) == len(ids):
        return np.arange(len(ids)), np.arange(len(ids))
    first: dict[tuple[str, int, float], int] = {}
    keys = zip(ids, pitch.tolist(), onset.tolist(), strict=True)
    rows = np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
    return np.unique(rows, return_inverse=True)


def _build_played_notes(lines: MatchLines) -> tuple[PlayedNotes, Ints]:
    """Return the distinct played notes, and the index among them of each `note` term."""
    played = lines.played
    ids = played.note_id.tolist()
    first_rows, note_of_term = deduplicate_played_notes(ids, played.pitch, played.onset_tick)
    played = played.take(first_rows)
    notes = PlayedNotes.from_arrays(
        onset_sec=_convert_to_seconds(played.onset_tick, lines),
        offset_sec=_convert_to_seconds(played.release_tick, lines),
        note_id=make_unique(played.note_id.tolist()),
        pitch=played.pitch,
        velocity=played.velocity,
        channel=played.channel,
        track=played.track,
    )
    return notes, note_of_term


def _build_pedals(lines: MatchLines) -> Pedals:
    ticks, is_soft, values = lines.parse_pedals()
    if not len(ticks):
        return Pedals.from_arrays()
    pedals = Pedals.from_arrays(
        time_sec=_convert_to_seconds(ticks, lines),
        controller=np.where(is_soft, SOFT_PEDAL, SUSTAIN_PEDAL),
        value=np.minimum(values, 127),
    )
    return pedals.take(np.argsort(pedals.time_sec, kind="stable"))


def _find_midi_only_notes(notes: PlayedNotes, midi: PlayedNotes) -> PlayedNotes | None:
    """Return the MIDI notes that `notes` lack, or None if the two are not one performance."""
    midi_index = find_same_notes(notes.pitch, notes.onset_sec, midi, SAME_ONSET_SEC)
    if (midi_index >= 0).sum() < MIN_FRACTION_IN_MIDI * len(notes):
        return None
    extra = midi.take(~np.isin(np.arange(len(midi)), midi_index))
    ids = make_unique([*notes.note_id, *(f"midi_{name}" for name in extra.note_id)])
    return replace(extra, note_id=np.array(ids[len(notes) :], dtype=object))


def _remap_stale_ids(lines: MatchLines, score: Score, by_id: Ints) -> Ints | None:
    """Return each score line's written index by bar, position and pitch, if its ids are stale.

    `by_id` is what the ids give. The result is None if they fit `score` at least as well.
    """

    def has_pitch(written: Ints) -> Bools:
        return np.asarray(np.append(score.notes.pitch, NO_INDEX)[written] == lines.score.pitch)

    struck = np.flatnonzero(score.notes.is_struck)
    id_fits = has_pitch(by_id)
    # A bar inserted before the last may start with that bar's pitches, and so take over its ids.
    if not len(struck) or (id_fits.all() and by_id.max() >= struck[-1]):
        return None
    try:
        rebuilt, rebuilt_index = rebuild_score(lines)
    except FormatError:
        return None
    by_content = compare_scores(rebuilt, score).notes[rebuilt_index]
    # Among notes of one pitch and onset, only the ids tell the voices apart.
    onset_tick = np.append(score.notes.onset_tick, NO_INDEX)
    is_moved = has_pitch(by_content) & ~(id_fits & (onset_tick[by_id] == onset_tick[by_content]))
    # The id of a note that was deleted or replaced may have passed to other music.
    is_moved |= (by_content < 0) & (by_id >= 0) & ~id_fits
    fitting_count = int(has_pitch(by_content).sum())
    is_outdated = is_moved.any() or (by_id < 0).mean() > MAX_MISMATCH_FRACTION
    # Some ids meet a note of the right pitch by coincidence, where the content finds none.
    if not is_outdated or fitting_count < (id_fits & (by_content >= 0)).sum():
        return None
    if fitting_count < (1 - MAX_EDITED_FRACTION) * len(by_id):
        return None
    lines.warnings.append(
        "the score was edited since, so its notes were found by bar, position and pitch, not by id"
    )
    return by_content


def _add_new_notes(alignment: Alignment, score: Score) -> Alignment:
    """Return `alignment` with the bars and notes that the score has gained, as deletions."""
    is_new = score.measures.volta == ""
    is_new[alignment.path] = False
    path = alignment.path[:1].tolist()
    for before, after in pairwise(alignment.path.tolist()):
        if before < after and is_new[before + 1 : after].all():
            path += range(before + 1, after)
        path.append(after)
    unfolded = unfold(score, np.array(path))
    keys = encode_note_keys(unfolded.written_index, unfolded.pass_number)
    deletions = build_missing_links(keys, np.arange(0), alignment.links)
    return Alignment(np.array(path), Links.concatenate([alignment.links, deletions]))
