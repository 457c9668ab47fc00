"""All analyses of a score."""

import numpy as np

from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.melody import find_top_voice
from corpus.music.score import Score
from corpus.structure.frames import compute_metrical_positions
from corpus.structure.melody import MelodyLine, build_melody_line, find_melody
from corpus.structure.model import TonalModel, load_melody_model, load_tonal_model
from corpus.structure.motifs import find_motifs
from corpus.structure.narmour import compute_narmour_labels
from corpus.structure.segments import (
    apply_segment_corrections,
    compute_boundary_strengths,
    find_segment_starts,
)
from corpus.structure.tonal import compute_tonal_labels


def analyze_score(
    score: Score, corrections: ScoreLabels | None = None, model: TonalModel | None = None
) -> ScoreLabels:
    """Return the labels of every kind. Labels that came with the score's file are not read.

    `corrections` holds corrected melody, key and segment labels, which dependent analyses follow.
    """
    corrections = ScoreLabels.from_arrays() if corrections is None else corrections
    tonal = compute_tonal_labels(
        score, model or load_tonal_model(), corrections.take(corrections.kind == "key")
    )
    return ScoreLabels.concatenate([tonal, _compute_melodic_labels(score, corrections)])


def compute_melody_labels(score: Score) -> ScoreLabels:
    """Return a `melody` label for each note on which the melody and the top voice disagree."""
    notes = score.notes
    is_melody = find_melody(score, load_melody_model())
    changed_rows = np.flatnonzero(is_melody != find_top_voice(notes))
    return ScoreLabels.from_arrays(
        kind=["melody"] * len(changed_rows),
        onset_tick=notes.onset_tick[changed_rows],
        end_tick=notes.onset_tick[changed_rows] + notes.duration_ticks[changed_rows],
        label=np.where(is_melody[changed_rows], "true", "false").tolist(),
        written_index=changed_rows,
    )


def _compute_melodic_labels(score: Score, corrections: ScoreLabels) -> ScoreLabels:
    """Return segments, motifs and I-R structures, and the melody where it leaves the top voice."""
    notes, melody = score.notes, compute_melody_labels(score)
    is_melody = apply_melody_labels(find_top_voice(notes), melody)
    line = build_melody_line(notes, apply_melody_labels(is_melody, corrections))
    if len(line) == 0:
        return melody
    metrical_strengths = compute_metrical_positions(score, line.onset_tick).strength
    groups = _compute_segment_labels(
        line, metrical_strengths, corrections.take(corrections.kind == "segment")
    )
    return ScoreLabels.concatenate(
        [melody, *groups, compute_narmour_labels(line, metrical_strengths)]
    )


def apply_melody_labels(is_melody: Bools, labels: ScoreLabels) -> Bools:
    """Return a copy of `is_melody` with the `melody` rows of `labels` applied."""
    rows = (labels.kind == "melody") & (labels.written_index >= 0)
    updated_mask = is_melody.copy()
    updated_mask[labels.written_index[rows]] = labels.label[rows] == "true"
    return updated_mask


def _compute_segment_labels(
    line: MelodyLine, metrical_strengths: Ints, corrections: ScoreLabels
) -> list[ScoreLabels]:
    strengths = compute_boundary_strengths(line)
    starts = apply_segment_corrections(
        line, find_segment_starts(strengths, metrical_strengths), corrections
    )
    onsets, ends = line.onset_tick[starts], line.end_tick[np.append(starts[1:], len(line)) - 1]
    motifs = find_motifs(line, starts)

    def build_span_labels(kind: str, rows: Ints, names: list[str], values: Floats) -> ScoreLabels:
        return ScoreLabels.from_arrays(
            kind=[kind] * len(rows),
            onset_tick=onsets[rows],
            end_tick=ends[rows],
            label=[names[row] for row in rows],
            value=values[rows],
        )

    segments = np.arange(len(starts))
    names = [f"M{category + 1}" for category in motifs.category]
    return [
        build_span_labels(
            "segment", segments, [f"S{n + 1}" for n in segments], strengths[starts].round(3)
        ),
        build_span_labels("motif", np.flatnonzero(motifs.category >= 0), names, motifs.similarity),
        build_span_labels("prototype", np.sort(motifs.prototypes), names, motifs.similarity),
    ]
