"""The tempo of a score: its metronome marks, or else an estimate from its tempo words."""

import re
from dataclasses import dataclass

import numpy as np

from corpus.music.columns import Bools, Floats, Ints
from corpus.music.score import Score

MIN_QPM, MAX_QPM = 10.0, 600.0
# For no word, Adagio, Andante, Allegretto, Allegro and Presto. Note values differ too much between
# scores for the first table alone, and textures for the second, so their geometric mean is used.
_QPM_BY_LEVEL = (100, 45, 65, 105, 130, 165)
_ONSET_RATE_BY_LEVEL = (5.0, 2.5, 3.5, 5.5, 7.0, 8.0)
_MAX_MARK_DISTANCE_QUARTERS = 4  # A word and its metronome mark may be this far apart.
_MAX_INTERLUDE_QUARTERS = 24  # After a longer section, "a tempo" only ends a ritardando.
_FIRST_TEMPO = re.compile(r"tempo (i\b|1|primo)|(primo|erstes) tempo|1er mouv", re.IGNORECASE)
_PREVIOUS_TEMPO = re.compile(r"\b(a|in) tempo", re.IGNORECASE)


@dataclass(frozen=True)
class _TempoSection:
    tick: int
    qpm: float | None = None
    level: int = 0


def compute_marked_tempos(
    score: Score, onset_tick: Ints, tempo_level: Floats
) -> tuple[Floats, Bools]:
    """Return quarters a minute at each `onset_tick`, and whether it lacks a metronome mark."""
    ticks, firsts = np.unique(onset_tick, return_index=True)
    sections = _find_sections(score, ticks, np.nan_to_num(tempo_level[firsts]).astype(np.int64))
    starts = np.array([section.tick for section in sections])
    section_index = np.searchsorted(starts, ticks, side="right") - 1
    gaps = np.diff(ticks, append=ticks[-1] + score.ticks_per_quarter) / score.ticks_per_quarter
    kinds = [(section.qpm, section.level) for section in sections]
    qpm_by_kind = {}
    for kind in set(kinds):
        qpm, level = kind
        if qpm is None:
            is_inside = np.array([item == kind for item in kinds])[section_index]
            qpm = _estimate_qpm(level, gaps[is_inside] if is_inside.any() else gaps)
        qpm_by_kind[kind] = min(max(qpm, MIN_QPM), MAX_QPM)
    indices = section_index[np.searchsorted(ticks, onset_tick)]
    tempos = np.array([qpm_by_kind[kind] for kind in kinds])
    return tempos[indices], np.array([qpm is None for qpm, _ in kinds])[indices]


def _estimate_qpm(level: int, gaps_quarter: Floats) -> float:
    by_density = 60 * _ONSET_RATE_BY_LEVEL[level] * float(gaps_quarter.mean())
    return float(np.sqrt(_QPM_BY_LEVEL[level] * by_density))


def _find_sections(score: Score, ticks: Ints, levels: Ints) -> list[_TempoSection]:
    """Return the changes of tempo in order. The first holds from the start."""
    directions, max_distance = (
        score.directions,
        _MAX_MARK_DISTANCE_QUARTERS * score.ticks_per_quarter,
    )
    metronome_marks = directions.take((directions.kind == "tempo") & (directions.value > 0))
    changes: list[tuple[int, _TempoSection | str]] = [
        (tick, _TempoSection(tick, qpm))
        for tick, qpm in zip(
            metronome_marks.onset_tick.tolist(), metronome_marks.value.tolist(), strict=True
        )
    ]
    words = directions.take(directions.kind == "words")
    word_changes: list[tuple[int, _TempoSection | str]] = [
        (int(ticks[row]), _TempoSection(int(ticks[row]), level=int(levels[row])))
        for row in np.flatnonzero(np.diff(levels, prepend=0))
    ]
    word_changes += [
        (tick, text)
        for tick, text in zip(words.onset_tick.tolist(), words.text, strict=True)
        if _FIRST_TEMPO.search(text) or _PREVIOUS_TEMPO.search(text)
    ]
    changes += [
        item
        for item in word_changes
        if not (abs(metronome_marks.onset_tick - item[0]) <= max_distance).any()
    ]
    sections: list[_TempoSection] = []
    interlude_ticks = _MAX_INTERLUDE_QUARTERS * score.ticks_per_quarter
    for tick, change in sorted(changes, key=lambda item: item[0]):
        if isinstance(change, _TempoSection):
            sections.append(change)
        elif len(sections) > 1 and _FIRST_TEMPO.search(change):
            sections.append(_TempoSection(tick, sections[0].qpm, sections[0].level))
        elif len(sections) > 1 and tick - sections[-1].tick <= interlude_ticks:
            sections.append(_TempoSection(tick, sections[-2].qpm, sections[-2].level))
    if sections and sections[0].tick <= ticks[0] + max_distance:
        return [_TempoSection(0, sections[0].qpm, sections[0].level), *sections[1:]]
    return [_TempoSection(0), *sections]
