"""The default melody of a score that has no melody labels: its top voice."""

import numpy as np

from corpus.music.columns import Bools
from corpus.music.score import WrittenNotes


def find_top_voice(notes: WrittenNotes) -> Bools:
    """Return a mask of the first voice's top note at each onset.

    Grace, hidden and cue notes are excluded. In a score without voices, so is a note that starts
    under a higher, held one.
    """
    is_melody = np.zeros(len(notes), dtype=bool)
    rows = np.flatnonzero(notes.is_required & ~notes.is_grace)
    if len(rows) == 0:
        return is_melody
    rows = rows[notes.part[rows] == notes.part[rows].min()]
    voices = notes.voice[rows]
    has_voices = voices.any()
    if has_voices:
        rows = rows[voices == voices[voices > 0].min()]
    rows = rows[np.lexsort((-notes.pitch[rows], notes.onset_tick[rows]))]
    tops = rows[np.unique(notes.onset_tick[rows], return_index=True)[1]]
    if has_voices:
        is_melody[tops] = True
        return is_melody
    held_pitch, held_until_tick = 0, 0
    for row in tops:
        if notes.onset_tick[row] >= held_until_tick or notes.pitch[row] >= held_pitch:
            is_melody[row] = True
            held_pitch = notes.pitch[row]
            held_until_tick = notes.onset_tick[row] + notes.duration_ticks[row]
    return is_melody
