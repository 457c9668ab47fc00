"""Transcription of played notes and their beats into a score with voices."""

from dataclasses import replace

import numpy as np

from corpus.errors import FormatError
from corpus.formats.score_builder.note_list import ListedNotes, build_score_from_notes
from corpus.music.alignment import MATCH, ORNAMENT, Alignment, Links
from corpus.music.columns import Ints, StringArray
from corpus.music.metre import Beats
from corpus.music.performance import PlayedNotes
from corpus.music.pitch import spell_pitches
from corpus.music.score import Directions, Score
from corpus.notation.lengths import predict_lengths
from corpus.notation.notes import RIGHT_STAFF, QuantizedNotes, quantize_notes
from corpus.notation.quantization import TICKS_PER_BEAT, convert_to_beats
from corpus.notation.spelling import assign_key_signatures, spell_notes

_EXACT_QUARTERS = 1e-6
_MAX_IRREGULAR_BAR_BEATS = 12
_MAX_EXTRAPOLATED_BEATS, _MAX_UNCOVERED_FRACTION = 16, 0.1

_VOICES_PER_STAFF = 4


def transcribe_notes(notes: PlayedNotes, beats: Beats) -> tuple[Score, Alignment]:
    """Return the score, and each played note's link: a match, or an ornament within a trill."""
    _check_covered(notes, beats)
    quantized, row_of_played = quantize_notes(notes, beats)
    duration_ticks, marks = _predict_durations_and_marks(quantized, beats)
    first_bar_beat, metres = _find_bar_lines(
        beats, int(quantized.onset_tick.min()) // TICKS_PER_BEAT
    )
    max_ticks = (
        _find_last_bar_line(beats, first_bar_beat, quantized) * TICKS_PER_BEAT
        - quantized.onset_tick
    )
    duration_ticks = np.minimum(duration_ticks, max_ticks)
    tick_quarters = beats.metre.beat_quarters / TICKS_PER_BEAT
    listed = ListedNotes.from_arrays(
        note_id=notes.note_id[quantized.played_index],
        onset_quarter=(quantized.onset_tick - first_bar_beat * TICKS_PER_BEAT) * tick_quarters,
        duration_quarter=duration_ticks * tick_quarters,
        pitch=quantized.pitch,
        staff=quantized.staff,
        voice=_assign_voices(quantized, duration_ticks),
    )
    score, written = build_score_from_notes(
        listed, metres, {}, _EXACT_QUARTERS, ids_have_pass=False
    )
    rows, (fifths, keys) = np.argsort(written), spell_notes(notes)
    played = quantized.played_index[rows]
    step, alter, octave = spell_pitches(notes.pitch[played], fifths[played])
    spelled = replace(
        score.notes,
        step=step,
        alter=alter,
        octave=octave,
        grace_order=_compute_grace_orders(quantized)[rows],
        marks=marks[rows],
    )
    tempo_qpm = round(beats.metre.beat_quarters * beats.beats_per_minute)
    tempo = Directions.from_arrays(kind=["tempo"], onset_tick=[0], end_tick=[0], value=[tempo_qpm])
    measures = assign_key_signatures(score.measures, spelled, fifths[played], keys.main)
    played_rows = np.arange(len(notes))
    links = Links.from_arrays(
        written_index=written[row_of_played],
        kind=np.where(quantized.played_index[row_of_played] == played_rows, MATCH, ORNAMENT),
        pass_number=np.ones(len(notes)),
        played_index=played_rows,
    )
    score = replace(score, measures=measures, notes=spelled, directions=tempo)
    return score, Alignment(np.arange(len(measures)), links)


def _check_covered(notes: PlayedNotes, beats: Beats) -> None:
    """Raise `FormatError` if many notes lie far outside the beats, where tempo is extrapolated."""
    times = beats.time_sec
    if len(times) < 2:
        raise FormatError("a score takes at least two beats, and fewer were found.")
    position = convert_to_beats(notes.onset_sec, times)
    beyond = np.maximum(-position, position - len(times)) > _MAX_EXTRAPOLATED_BEATS
    if beyond.mean() > _MAX_UNCOVERED_FRACTION:
        raise FormatError(
            f"the beats run from {times[0]:.1f} to {times[-1]:.1f} s, but the notes from "
            f"{notes.onset_sec[0]:.1f} to {notes.onset_sec[-1]:.1f} s. Give all the beats: "
            "`corpus beats --fixed` finds the rest."
        )


def _predict_durations_and_marks(
    quantized: QuantizedNotes, beats: Beats
) -> tuple[Ints, StringArray]:
    is_main = ~quantized.is_grace
    duration_ticks = np.zeros(len(quantized), dtype=np.int64)
    duration_ticks[is_main], is_staccato = predict_lengths(quantized.take(is_main), beats.metre)
    marks = np.where(quantized.is_trill, "trill-mark", "").astype(object)
    marks[np.flatnonzero(is_main)[is_staccato]] = "staccato"
    return duration_ticks, marks


def _find_bar_lines(beats: Beats, first_beat: int) -> tuple[int, dict[float, tuple[int, int]]]:
    """Return the beat on which bar 1 starts, and the metre wherever a bar's length changes."""
    metre = beats.metre
    bar_beats = metre.beats_per_bar
    marked = np.flatnonzero(beats.is_downbeat)
    downbeats = marked[marked >= first_beat].tolist() or [first_beat]
    start = first_beat + (downbeats[0] - first_beat) % bar_beats
    metres = {0.0: (metre.numerator, metre.denominator)}
    lengths = np.diff(downbeats, append=downbeats[-1] + bar_beats).tolist()
    for beat, length in zip(downbeats, lengths, strict=True):
        count = length if length <= _MAX_IRREGULAR_BAR_BEATS else bar_beats
        signature = count * metre.numerator // bar_beats, metre.denominator
        metres[(beat - start) * metre.beat_quarters] = signature
    return start, metres


def _find_last_bar_line(beats: Beats, first_bar_beat: int, quantized: QuantizedNotes) -> int:
    """Return the beat that ends the last onset's bar. A chord held beyond it is only a pause."""
    last, bar_beats = int(quantized.onset_tick.max()) // TICKS_PER_BEAT, beats.metre.beats_per_bar
    marked = np.flatnonzero(beats.is_downbeat)
    downbeat = int(marked[marked <= last].max(initial=first_bar_beat))
    return int(marked[marked > last].min(initial=last + bar_beats - (last - downbeat) % bar_beats))


def _assign_voices(notes: QuantizedNotes, duration_ticks: Ints) -> Ints:
    """Return each note's voice: chords take the first free voice, from the highest chord down.

    So the top line of a staff is its first voice throughout. A grace has its main note's voice.
    """
    chord, stem = notes.index_chords(), notes.index_stems(duration_ticks)
    main = np.flatnonzero(~notes.is_grace)
    from_top = main[np.argsort(-notes.pitch[main], kind="stable")]
    tops = from_top[np.sort(np.unique(stem[from_top], return_index=True)[1])]
    onset = notes.onset_tick[tops]
    edges = np.union1d(onset, onset + duration_ticks[tops])
    spans = np.searchsorted(edges, [onset, onset + duration_ticks[tops]]).T.tolist()
    is_sounding = [bytearray(len(edges)) for _ in range(2 * _VOICES_PER_STAFF)]
    voice_of_stem = np.zeros(stem.max() + 1, dtype=np.int64)
    for top, (start, end) in zip(tops.tolist(), spans, strict=True):
        first = 0 if notes.staff[top] == RIGHT_STAFF else _VOICES_PER_STAFF
        free = (
            v
            for v in range(first, first + _VOICES_PER_STAFF)
            if is_sounding[v].find(1, start, end) < 0
        )
        voice = voice_of_stem[stem[top]] = next(free, first + _VOICES_PER_STAFF - 1)
        is_sounding[voice][start:end] = b"\1" * (end - start)
    voices: Ints = voice_of_stem[stem] + 1
    main_chord = chord[main]
    for grace in np.flatnonzero(notes.is_grace):
        chord_rows = main[slice(*np.searchsorted(main_chord, [chord[grace], chord[grace] + 1]))]
        voices[grace] = voices[
            chord_rows[np.abs(notes.pitch[chord_rows] - notes.pitch[grace]).argmin()]
        ]
    return voices


def _compute_grace_orders(notes: QuantizedNotes) -> Ints:
    """Return the distance in rows from each note to its main note."""
    rows = np.arange(len(notes))
    main = rows[~notes.is_grace]
    orders: Ints = main[np.searchsorted(main, rows)] - rows
    return orders
