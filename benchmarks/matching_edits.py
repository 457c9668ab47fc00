"""Performances with a part cut out, played twice or taken alone, and their reference pairs."""

from dataclasses import replace

import numpy as np

from corpus.matching.comparison import ComparedAlignment
from corpus.music.alignment import DELETION, MATCH
from corpus.music.columns import Floats, Ints
from corpus.music.performance import PlayedNotes
from corpus.music.score import Measures, Score, WrittenNotes

EDITED_FRACTION = 0.2
PAUSE_SEC, JITTER_SEC, CHORD_SEC, MIN_GAP_SEC = 0.5, 0.01, 0.06, 0.2


def cut_passage(complete: ComparedAlignment, rng: np.random.Generator) -> ComparedAlignment:
    """Leave out a fifth, and close the gap in time."""
    onset_sec = complete.played.onset_sec
    first, stop = _sample_note_range(len(onset_sec), rng)
    source = np.r_[:first, stop : len(onset_sec)]
    return _select_notes(complete, source, (source >= stop) * (onset_sec[first] - onset_sec[stop]))


def add_restart(complete: ComparedAlignment, rng: np.random.Generator) -> ComparedAlignment:
    """Stop, pause, and play the last fifth again."""
    return add_abandoned_attempt(
        complete, *_sample_note_range(len(complete.played), rng), PAUSE_SEC, rng
    )


def add_false_start(complete: ComparedAlignment, rng: np.random.Generator) -> ComparedAlignment:
    """Start again after three notes to nearly all of them, half of the time without a pause."""
    note_count = int(np.exp(rng.uniform(np.log(3), np.log(0.98 * len(complete.played)))))
    return add_abandoned_attempt(complete, 0, note_count, rng.choice((0.0, 4 * PAUSE_SEC)), rng)


def add_abandoned_attempt(
    complete: ComparedAlignment, first: int, stop: int, pause_sec: float, rng: np.random.Generator
) -> ComparedAlignment:
    """Play the notes `first` to `stop` twice. The reference holds the second attempt.

    The first attempt has another tempo, timing and touch, so nothing marks it as a copy.
    """
    onset_sec = complete.played.onset_sec
    while first and onset_sec[first] - onset_sec[first - 1] < CHORD_SEC:
        first -= 1
    source = np.r_[:stop, first : len(onset_sec)]
    elapsed_sec = onset_sec[first:stop] - onset_sec[first]
    jitter_sec = rng.normal(0, JITTER_SEC, stop - first)
    shift_sec, velocity = np.zeros(len(source)), complete.played.velocity[source]
    shift_sec[first:stop] = elapsed_sec * rng.uniform(-0.1, 0.1) + np.abs(jitter_sec)
    velocity[first:stop] = (velocity[first:stop] + rng.integers(-5, 6, stop - first)).clip(1, 127)
    end_sec = (onset_sec[first:stop] + shift_sec[first:stop]).max() + MIN_GAP_SEC
    shift_sec[stop:] = end_sec + pause_sec - onset_sec[first]
    return _select_notes(complete, source, shift_sec, velocity)


def extract_middle_third(
    complete: ComparedAlignment, rng: np.random.Generator
) -> ComparedAlignment:
    count = len(complete.played)
    source = np.arange(count // 3, 2 * count // 3)
    return _select_notes(
        complete, source, np.full(len(source), -complete.played.onset_sec[source[0]])
    )


def concatenate_pieces(parts: list[ComparedAlignment]) -> tuple[Score, PlayedNotes]:
    """Return pieces as one long piece, played one after another."""
    ticks_per_quarter = int(np.lcm.reduce([part.score.ticks_per_quarter for part in parts]))
    measures, notes, played = [], [], []
    tick = measure = count = 0
    time_sec = 0.0
    for part in parts:
        scale = ticks_per_quarter // part.score.ticks_per_quarter
        part_measures, written = (
            replace(
                t, onset_tick=t.onset_tick * scale + tick, duration_ticks=t.duration_ticks * scale
            )
            for t in (part.score.measures, part.score.notes)
        )
        measures.append(
            replace(part_measures, starts_repeat=np.append(True, part_measures.starts_repeat[1:]))
        )
        notes.append(
            replace(
                written,
                note_id=f"m{measure}_" + written.note_id,
                measure_index=written.measure_index + measure,
                tied_from=np.where(written.is_struck, -1, written.tied_from + count),
            )
        )
        played.append(_shift_notes(part.played, time_sec))
        tick += int(part_measures.duration_ticks.sum())
        measure, count = measure + len(part_measures), count + len(written)
        time_sec = played[-1].offset_sec.max() + PAUSE_SEC
    score = Score(
        ticks_per_quarter, Measures.concatenate(measures), WrittenNotes.concatenate(notes)
    )
    return score, PlayedNotes.concatenate(played)


def _sample_note_range(count: int, rng: np.random.Generator) -> tuple[int, int]:
    first = int(count * rng.uniform(0.1, 0.9 - EDITED_FRACTION))
    return first, first + int(count * EDITED_FRACTION)


def _shift_notes(played: PlayedNotes, shift_sec: Floats | float) -> PlayedNotes:
    return replace(
        played, onset_sec=played.onset_sec + shift_sec, offset_sec=played.offset_sec + shift_sec
    )


def _select_notes(
    complete: ComparedAlignment, source: Ints, shift_sec: Floats, velocity: Ints | None = None
) -> ComparedAlignment:
    """Play the notes `source`. Of a note that is played twice, the reference holds the later."""
    played = _shift_notes(complete.played.take(source), shift_sec)
    played = played if velocity is None else replace(played, velocity=velocity)
    order = np.lexsort((played.pitch, played.onset_sec))
    new_index = np.full(len(complete.played), -1)
    np.maximum.at(new_index, source[order], np.arange(len(order)))
    links = complete.alignment.links
    links = replace(
        links, played_index=np.where(links.kind == MATCH, new_index[links.played_index], -1)
    )
    # Score notes that lost their pair stay listed, since one may be the unison of a matched note.
    kind = np.where(links.played_index >= 0, MATCH, DELETION).astype(object)
    links = replace(links, kind=kind).take(complete.alignment.links.written_index >= 0)
    return ComparedAlignment(
        complete.score, played.take(order), replace(complete.alignment, links=links)
    )
