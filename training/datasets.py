"""Performances with reference beats, notation and alignments, for training and benchmarks."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from corpus.beats.labels import compute_aligned_beats
from corpus.formats.time_labels import BEAT, DOWNBEAT, METRE, read_time_labels
from corpus.music.alignment import MATCH, Alignment, Links
from corpus.music.beat_positions import compute_beat_grid, compute_time_map
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.metre import Beats, Metre
from corpus.music.performance import Performance
from corpus.music.score import Score, WrittenNotes
from corpus.music.unfolding import unfold
from corpus.notation.quantization import convert_to_beats
from training.splits import ASAP, BATIK, SplitEntry, load_splits


@dataclass(frozen=True, eq=False)
class AnnotatedPerformance:
    piece: str
    work: str
    performance: Performance
    score: Score
    alignment: Alignment
    beats: Beats

    def select_matches(self) -> Links:
        """Return the links that pair a played note with a written note of its pitch."""
        links = self.alignment.links.take(self.alignment.links.kind == MATCH)
        played = self.performance.notes.pitch[links.played_index]
        return links.take(played == self.score.notes.pitch[links.written_index])


def compute_written_fifths(score: Score) -> Ints:
    """Return each written note's position on the line of fifths."""
    letters = np.array(["FCGDAEB".index(step) for step in score.notes.step])
    fifths: Ints = letters - 1 + 7 * score.notes.alter
    return fifths


def compute_beat_positions(case: AnnotatedPerformance) -> tuple[Floats, bool, Ints, Floats]:
    """Return the beat times, whether they are compound, and each matched note's row and beat.

    A beat's time is the median onset of its matched notes, or else is interpolated.
    """
    score, links, path = case.score, case.select_matches(), case.alignment.path
    quarters, onsets_sec = compute_time_map(score, case.performance.notes, case.alignment)
    grid = compute_beat_grid(score, case.alignment)
    grid = grid[(grid >= quarters[0]) & (grid <= quarters[-1])]
    unfolded = unfold(score, path)
    ticks = np.zeros(
        (len(score.notes), max(unfolded.pass_number.max(), links.pass_number.max()) + 1)
    )
    ticks[unfolded.written_index, unfolded.pass_number] = unfolded.onset_tick
    written = ticks[links.written_index, links.pass_number] / score.ticks_per_quarter
    is_compound = np.isin(score.measures.beats[path], (6, 9, 12, 24)).mean() > 0.5
    beats_sec = np.interp(grid, quarters, onsets_sec) + 1e-6 * np.arange(len(grid))
    return beats_sec, bool(is_compound), links.played_index, convert_to_beats(written, grid)


def load_performance(entry: SplitEntry, directory: Path) -> AnnotatedPerformance:
    """Return `entry` from its corpus in `directory`. Only ASAP has annotated beats."""
    score, performance, alignment = entry.read_files(directory)
    if entry.corpus == ASAP:
        beats = _read_annotated_beats(directory / f"{entry.performance}_annotations.txt")
    else:
        beats = compute_aligned_beats(score, performance.notes, alignment)
    return AnnotatedPerformance(entry.piece, entry.work, performance, score, alignment, beats)


def load_asap_performances(directory: Path) -> list[AnnotatedPerformance]:
    """Return the ASAP performances of the benchmark subset."""
    entries = [entry for entry in load_splits() if entry.corpus == ASAP and entry.is_benchmark]
    return [load_performance(entry, directory) for entry in entries]


def load_batik_performances(directory: Path) -> list[AnnotatedPerformance]:
    """Return all of Batik's performances."""
    return [load_performance(entry, directory) for entry in load_splits() if entry.corpus == BATIK]


def _read_annotated_beats(path: Path) -> Beats:
    labels = read_time_labels(path.read_bytes(), BEAT)
    beats, metres = labels.take(labels.kind == BEAT), labels.take(labels.kind == METRE)
    metre = Metre(4, 4)
    if len(metres):
        durations_sec = np.diff(metres.time_sec, append=beats.time_sec[-1])
        metre = Metre(*map(int, metres.label[durations_sec.argmax()].split("/")))
    return Beats(beats.time_sec, beats.label == DOWNBEAT, metre)


@dataclass(frozen=True, eq=False)
class NotatedRhythm:
    beats: Beats
    played: Ints
    written: Ints
    onset_beat: Floats
    length_beats: Floats
    is_staccato: Bools

    @classmethod
    def from_performance(cls, case: AnnotatedPerformance) -> Self:
        """Return what the score says of each matched note, in the performance's beats."""
        score, written = case.score, case.select_matches().written_index
        beats = compute_aligned_beats(score, case.performance.notes, case.alignment)
        assert beats.quarter is not None
        beats_sec, _, played, onset = compute_beat_positions(case)
        quarter = np.interp(onset, np.arange(len(beats_sec)), beats.quarter)
        end = quarter + score.notes.duration_ticks[written] / score.ticks_per_quarter
        length = convert_to_beats(end, beats.quarter) - convert_to_beats(quarter, beats.quarter)
        is_staccato = mask_staccato_chords(score.notes)[written]
        return cls(replace(beats, time_sec=beats_sec), played, written, onset, length, is_staccato)


def mask_staccato_chords(notes: WrittenNotes) -> Bools:
    """Return the mask of notes in a chord with a staccato sign, which only one note carries."""
    chord = notes.onset_tick * (notes.voice.max() + 1) + notes.voice
    return np.isin(chord, chord[notes.has_mark("staccato", "staccatissimo", "spiccato")])
