"""Looking up a match file's notes in a score, and inferring the path through its repeats."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise, repeat

import numpy as np

from corpus.errors import FormatError
from corpus.formats.common.limits import check_measure_count
from corpus.formats.match.lines import ScoreNoteLines
from corpus.music.columns import NO_INDEX, Bools, Floats, Ints
from corpus.music.repeats import RETURNS
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes

PASS_SUFFIX = re.compile(r"(.+)-([0-9]{1,4})")
MAX_MISMATCH_FRACTION = 0.05
BEAT_TOLERANCE = 0.01
MAX_SILENT_RUN = 256


def infer_path(
    lines: ScoreNoteLines, score: Score, written: Ints, suffix: Ints
) -> tuple[Ints, Ints]:
    """Return each line's pass, and the path. `written` is NO_INDEX where the score lacks a note."""
    is_in_score = written >= 0
    note_index = written[is_in_score]
    measure = score.notes.measure_index[note_index]
    beats_per_tick = score.measures.beat_type / (4 * score.ticks_per_quarter)
    position_ticks = score.notes.onset_tick[note_index] - score.measures.onset_tick[measure]
    start_beats = lines.onset_beats[is_in_score] - position_ticks * beats_per_tick[measure]
    stated_pass = suffix[is_in_score]
    if not stated_pass.any():
        stated_pass = _infer_passes_from_time(note_index, lines.onset_beats[is_in_score])
    _, first, visit = np.unique(
        np.maximum(stated_pass, 1) * len(score.measures) + measure,
        return_index=True,
        return_inverse=True,
    )
    by_start = np.lexsort((start_beats, visit))
    counts = np.bincount(visit)
    median_start = start_beats[by_start][np.cumsum(counts) - (counts + 1) // 2]
    order = np.argsort(median_start, kind="stable")
    measure_beats = score.measures.duration_ticks * beats_per_tick
    path, visit_indexes = _complete_path(
        measure[first][order], median_start[order], score, measure_beats
    )
    passes = np.zeros(len(lines), dtype=np.int64)
    path_passes = compute_measure_passes(score.measures, path).pass_number
    passes[is_in_score] = path_passes[visit_indexes][np.argsort(order)][visit]
    return passes, path


def find_ids(ids: list[str], score: Score) -> tuple[Ints, Ints]:
    """Return each id's written index or NO_INDEX, and its pass suffix or 0.

    Ids are looked up both unchanged and without a suffix. The form that matches more is preferred.
    """
    index_by_id = dict(zip(score.notes.note_id.tolist(), range(len(score.notes)), strict=True))

    def look_up(keys: Sequence[str], values: dict[str, int], default: int) -> Ints:
        return np.fromiter(map(values.get, keys, repeat(default)), np.int64, len(keys))

    exact = look_up(ids, index_by_id, NO_INDEX)
    if (exact >= 0).all():
        return exact, np.zeros_like(exact)
    heads, _, tails = zip(*map(str.rpartition, ids, repeat("-")), strict=True)
    numbers = {tail: int(tail) for tail in set(tails) if re.fullmatch("[0-9]{1,4}", tail)}
    suffix = look_up(tails, numbers, 0)
    stems = np.where(suffix > 0, look_up(heads, index_by_id, NO_INDEX), NO_INDEX)
    use_stem = stems >= 0 if (stems >= 0).sum() > (exact >= 0).sum() else exact < 0
    return np.where(use_stem, stems, exact), np.where(use_stem, suffix, 0)


def check_notes(
    lines: ScoreNoteLines, score: Score, written: Ints, max_fraction: float, warnings: list[str]
) -> None:
    """Warn of `lines` that `score` lacks or gives another pitch. Raise above `max_fraction`."""
    is_other_pitch = (written >= 0) & (score.notes.pitch[written] != lines.pitch)
    _report_mismatches(lines, written < 0, "are not in the score", max_fraction, warnings)
    _report_mismatches(
        lines, is_other_pitch, "have another pitch in the score", max_fraction, warnings
    )


def _report_mismatches(
    lines: ScoreNoteLines,
    is_mismatch: Bools,
    description: str,
    max_fraction: float,
    warnings: list[str],
) -> None:
    if count := int(is_mismatch.sum()):
        names = ", ".join(lines.note_id[is_mismatch][:5]) + (", ..." if count > 5 else "")
        message = (
            f"{count:,} of the match file's {len(lines):,} score notes {description} ({names})"
        )
        if count == len(lines) or count > max(2, max_fraction * len(lines)):
            raise FormatError(f"{message}. Use the score that the match file was made with.")
        warnings.append(message)


def _infer_passes_from_time(written: Ints, onset_beats: Floats) -> Ints:
    """Number the uses of each note in time, for files whose ids don't say the pass."""
    order = np.lexsort((onset_beats, written))
    is_first = np.diff(written[order], prepend=NO_INDEX) != 0
    steps = np.arange(len(order))
    passes = np.empty_like(written)
    passes[order] = steps - np.maximum.accumulate(steps * is_first) + 1
    return passes


def _complete_path(
    visited: Ints, start_beats: Floats, score: Score, measure_beats: Floats
) -> tuple[Ints, Ints]:
    """Return the path with the measures that have no notes, and each visit's index in it."""
    struck = score.notes.measure_index[score.notes.is_struck]
    is_silent = (np.bincount(struck, minlength=len(score.measures)) == 0).tolist()
    lengths, volta = measure_beats.tolist(), score.measures.volta
    starts = [0, *accumulate(lengths)]
    has_jump = [not RETURNS.isdisjoint(text.split()) for text in score.measures.jumps]
    ends = (score.measures.repeat_times > 0) | has_jump

    def list_silent_measures(measure: int, step: int) -> list[int]:
        run: list[int] = []
        while 0 <= (measure := measure + step) < len(lengths) and is_silent[measure]:
            run.append(measure)
            if len(run) == MAX_SILENT_RUN:
                break
        return run

    visits = list(zip(visited.tolist(), start_beats.tolist(), strict=True))
    path = [*list_silent_measures(visits[0][0], -1)[::-1], visits[0][0]]
    visit_indexes = [len(path) - 1]
    for (before, before_start), (after, after_start) in pairwise(visits):
        gap_beats = after_start - before_start - lengths[before]
        if gap_beats > BEAT_TOLERANCE:
            # The match file may hold an overlong bar that the score reader has shortened.
            is_next = before < after and all(is_silent[before + 1 : after])
            is_next = is_next and not ends[before:after].any()
            if is_next or abs(starts[after] - starts[before + 1] - gap_beats) < BEAT_TOLERANCE:
                path += range(before + 1, after)
            else:
                onward, backward = list_silent_measures(before, 1), list_silent_measures(after, -1)
                exits = [n for n, m in enumerate([before, *onward]) if after <= before and ends[m]]
                path += _fill_gap(onward, backward, lengths, gap_beats, exits)
        visit_indexes.append(len(path))
        path.append(after)
        check_measure_count(len(path))
    closing = list_silent_measures(path[-1], 1)
    last_ending = next((volta[m] for m in reversed(closing) if volta[m]), "")
    path += [measure for measure in closing if volta[measure] in ("", last_ending)]
    return np.array(path, dtype=np.int64), np.array(visit_indexes, dtype=np.int64)


def _fill_gap(
    onward: list[int], backward: list[int], lengths: Sequence[float], beats: float, exits: list[int]
) -> list[int]:
    """Choose silent measures from both sides of a jump so that they last `beats`.

    Of equally good choices, take one that jumps after a count of onward measures in `exits`,
    or else as early as possible, which leads into the last ending.
    """
    onward_beats, backward_beats = (
        np.array([0, *accumulate(lengths[m] for m in run)]) for run in (onward, backward)
    )
    error = np.abs(onward_beats[:, None] + backward_beats - beats)
    best = np.argwhere(error <= error.min() + BEAT_TOLERANCE).tolist()
    onward_count, backward_count = next((pair for pair in best if pair[0] in exits), best[0])
    return onward[:onward_count] + backward[:backward_count][::-1]
