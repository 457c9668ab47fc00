"""The compact text in which the demo's pieces are written.

Each hand is a row of tokens, and `|` ends a bar.

    F#4:8.  Bb3  r:4    a dotted eighth; a note of the same value; a quarter rest
    C4+E4+G4:2          a chord, lowest note first
    (C5 D5)             a slur
    C5'  C5~  ^C5       staccato; a trill; a grace note
    !mf                 a dynamic
    |:  :|  [1  [2      in the right hand: repeat signs; a bar under a first or second ending
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from corpus.music.pitch import compute_midi_pitch
from corpus.music.score import Directions, Measures, Score, WrittenNotes

TICKS_PER_QUARTER = 24
VOICE_OF_STAFF = {1: 1, 2: 5}
ALTERS = {"": 0, "#": 1, "b": -1}
MARKS = {"": "", "'": "staccato", "~": "trill-mark"}
TOKEN = re.compile(
    r"(?P<opens>\()?(?P<grace>\^)?(?P<pitches>r|(?:[A-G][#b]?\d\+?)+)"
    r"(?::(?P<value>\d+)(?P<dot>\.)?)?(?P<mark>['~]?)(?P<closes>\))?"
)


@dataclass(frozen=True)
class DemoPiece:
    """A piece, with each hand in this module's notation."""

    file_stem: str
    title: str
    composer: str
    metre: tuple[int, int]
    key: tuple[int, str]  # Fifths and mode.
    tempo: tuple[str, int]  # Words and quarters a minute.
    phrase_bars: int
    right_hand: str
    left_hand: str


@dataclass
class _DemoBar:
    ticks: int = 0
    starts_repeat: bool = False
    ends_repeat: bool = False
    volta: str = ""


@dataclass
class _DemoHand:
    staff: int
    bars: list[_DemoBar] = field(default_factory=list)
    notes: list[dict[str, object]] = field(default_factory=list)
    slurs: list[tuple[int, int]] = field(default_factory=list)  # Indexes in `notes`.
    dynamics: list[tuple[int, str]] = field(default_factory=list)


def build_score(piece: DemoPiece) -> Score:
    """Return the score that the two hands of `piece` notate."""
    right, left = _parse_hand(piece.right_hand, 1), _parse_hand(piece.left_hand, 2)
    for number, (upper, lower) in enumerate(zip(right.bars, left.bars, strict=True), 1):
        if upper.ticks != lower.ticks:
            raise ValueError(f"{piece.title}: the hands differ in length in measure {number}")
    rows = right.notes + left.notes
    by_hand = WrittenNotes.from_rows(list(rows[0]), (list(row.values()) for row in rows))
    order = np.argsort(by_hand.onset_tick, kind="stable")
    notes, new_index = by_hand.take(order), np.argsort(order)
    notes.note_id[:] = [f"n{number}" for number in range(1, len(notes) + 1)]

    words, tempo = piece.tempo
    directions = [("tempo", 0, 0, words, float(tempo), 1, 0, -1, -1)]
    for hand, offset in ((right, 0), (left, len(right.notes))):
        staff_and_voice = (hand.staff, VOICE_OF_STAFF[hand.staff])
        directions += [
            ("dynamic", t, t, text, np.nan, *staff_and_voice, -1, -1) for t, text in hand.dynamics
        ]
        for slur in hand.slurs:
            first, last = (int(new_index[offset + end]) for end in slur)
            ticks = (int(notes.onset_tick[first]), int(notes.onset_tick[last]))
            directions.append(("slur", *ticks, "", np.nan, *staff_and_voice, first, last))
    names = ("kind", "onset_tick", "end_tick", "text", "value", "staff", "voice")
    return Score(
        TICKS_PER_QUARTER,
        _build_measures(piece, right.bars),
        notes,
        Directions.from_rows(
            (*names, "first_note", "last_note"), sorted(directions, key=lambda row: row[1])
        ),
        title=piece.title,
        composer=piece.composer,
    )


def _parse_hand(text: str, staff: int) -> _DemoHand:
    hand, bar = _DemoHand(staff), _DemoBar()
    tick = value_ticks = slur_start = 0
    for token in text.split():
        if token in ("|", ":|"):
            bar.ends_repeat = token == ":|"
            hand.bars.append(bar)
            bar = _DemoBar()
        elif token == "|:":
            bar.starts_repeat = True
        elif token.startswith("["):
            bar.volta = token[1:]
        elif token.startswith("!"):
            hand.dynamics.append((tick, token[1:]))
        elif token_match := TOKEN.fullmatch(token):
            if token_match["value"]:
                value_ticks = (
                    TICKS_PER_QUARTER
                    * (6 if token_match["dot"] else 4)
                    // int(token_match["value"])
                )
            ticks = 0 if token_match["grace"] else value_ticks
            hand.notes += _parse_chord(token_match, staff, len(hand.bars), tick, ticks)
            if token_match["opens"]:
                slur_start = len(hand.notes) - 1
            if token_match["closes"]:
                hand.slurs.append((slur_start, len(hand.notes) - 1))
            tick += ticks
            bar.ticks += ticks
        else:
            raise ValueError(f"{token!r} is not a token of the notation")
    return hand


def _parse_chord(
    token: re.Match[str], staff: int, measure_index: int, tick: int, ticks: int
) -> Iterator[dict[str, object]]:
    pitches = re.findall(r"([A-G])([#b]?)(\d)", token["pitches"])
    mark = "slashed" if token["grace"] else MARKS[token["mark"]]
    for rank, (step, accidental, octave) in enumerate(pitches, 1):
        yield {
            "note_id": "",
            "measure_index": measure_index,
            "onset_tick": tick,
            "duration_ticks": ticks,
            "pitch": compute_midi_pitch(step, ALTERS[accidental], int(octave)),
            "step": step,
            "alter": ALTERS[accidental],
            "octave": int(octave),
            "staff": staff,
            "voice": VOICE_OF_STAFF[staff],
            "grace_order": int(bool(token["grace"])),
            "marks": mark if rank == len(pitches) else "",
        }


def _build_measures(piece: DemoPiece, bars: list[_DemoBar]) -> Measures:
    beats, beat_type = piece.metre
    full_ticks = 4 * TICKS_PER_QUARTER * beats // beat_type
    ticks = [bar.ticks for bar in bars]
    pickup_gap = full_ticks - ticks[0]
    numbers = np.arange(len(bars)) + (pickup_gap == 0)
    return Measures.from_arrays(
        bar=numbers,
        bar_label=[str(number) for number in numbers],
        onset_tick=list(accumulate(ticks[:-1], initial=0)),
        duration_ticks=ticks,
        start_in_bar_ticks=[pickup_gap] + [0] * (len(bars) - 1),
        beats=[beats] * len(bars),
        beat_type=[beat_type] * len(bars),
        key_fifths=[piece.key[0]] * len(bars),
        key_mode=[piece.key[1]] * len(bars),
        starts_repeat=[bar.starts_repeat for bar in bars],
        repeat_times=[2 * bar.ends_repeat for bar in bars],
        volta=[bar.volta for bar in bars],
    )
