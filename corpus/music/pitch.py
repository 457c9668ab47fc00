"""Pitch spelling."""

import re

import numpy as np

from corpus.music.columns import Ints, StringArray

STEPS = "CDEFGAB"
STEPS_BY_FIFTHS = "FCGDAEB"
STEP_SEMITONES = dict(zip(STEPS, (0, 2, 4, 5, 7, 9, 11), strict=True))


def compute_midi_pitch(step: str, alter: int, octave: int) -> int:
    """Return the MIDI number of a spelled pitch; middle C is C4, 60."""
    return STEP_SEMITONES[step] + alter + 12 * (octave + 1)


def parse_fifths(name: str) -> int:
    """Return the position of a name such as Bb or f# on the line of fifths; C is 0."""
    return STEPS_BY_FIFTHS.index(name[0].upper()) - 1 + 7 * parse_alter(name[1:])


def format_fifths(fifths: int) -> str:
    """Return the name, such as F#, of a position on the line of fifths."""
    sharps, step_index = divmod(fifths + 1, 7)
    return STEPS_BY_FIFTHS[step_index] + "#" * sharps + "b" * -sharps


def parse_alter(accidentals: str) -> int:
    """Return the semitones by which `accidentals`, such as "##", alter a step."""
    return accidentals.count("#") - accidentals.count("b")


def spell_pitches(pitch: Ints, fifths: Ints) -> tuple[StringArray, Ints, Ints]:
    """Return the step, alteration and octave of each `pitch`, spelled as `fifths`."""
    alter, step_index = np.divmod(fifths + 1, 7)
    semitones = np.array([STEP_SEMITONES[step] for step in STEPS_BY_FIFTHS])[step_index]
    steps = np.array(list(STEPS_BY_FIFTHS), dtype=object)[step_index]
    return steps, alter, (pitch - semitones - alter) // 12 - 1


def parse_pitch(name: str) -> int | None:
    """Return the MIDI number of a note name such as f♯4, or None for other text."""
    name_match = _match_note_name(name)
    if not name_match or not name_match[3]:
        return None
    return compute_midi_pitch(name_match[1].upper(), parse_alter(name_match[2]), int(name_match[3]))


def normalize_spelling(pitch: int, name: str) -> str | None:
    """Return a note name such as f♯ in full, as F#4, or None if it doesn't spell the pitch."""
    if not (name_match := _match_note_name(name)):
        return None
    step = name_match[1].upper()
    octave, remainder = divmod(pitch - compute_midi_pitch(step, parse_alter(name_match[2]), 0), 12)
    return (
        None
        if remainder or name_match[3] not in (None, str(octave))
        else f"{step}{name_match[2]}{octave}"
    )


def _match_note_name(name: str) -> re.Match[str] | None:
    ascii_name = name.strip().replace("♯", "#").replace("♭", "b").replace("x", "##")
    return re.fullmatch(r"([A-Ga-g])(#{0,3}|b{1,3})(-?\d)?", ascii_name)
