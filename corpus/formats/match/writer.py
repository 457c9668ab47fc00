"""Writing match files, version 1.0.0."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from corpus.errors import FormatError
from corpus.formats.match.header import SYNTHETIC_SUBTITLE, format_key
from corpus.formats.midi.events import MICROSECONDS_PER_QUARTER
from corpus.formats.midi.writer import choose_ticks_per_quarter, convert_to_ticks
from corpus.music.alignment import INSERTION, ORNAMENT, Alignment, Links
from corpus.music.columns import Ints
from corpus.music.performance import SOFT_PEDAL, SUSTAIN_PEDAL, Performance
from corpus.music.score import Score
from corpus.music.unfolding import compute_measure_passes

INFO_KEYS = ("piece", "scoreFileName", "midiFileName", "composer", "performer")
OPTIONAL_INFO_KEYS = ("subtitle", "scoreFilePath", "midiFilePath", "audioFileName", "audioFilePath")
ACCIDENTALS = {0: "n", 1: "#", -1: "b", 2: "x", -2: "bb", 3: "###", -3: "bbb"}
PEDAL_NAMES = {SUSTAIN_PEDAL: "sustain", SOFT_PEDAL: "soft"}
ORNAMENT_TYPES = {
    "trill-mark": "trill",
    "mordent": "mordent",
    "inverted-mordent": "mordent",
    "turn": "turn",
    "inverted-turn": "turn",
    "tremolo": "tremolo",
}
SYNTAX = re.compile(r"[,()\[\]\s]")


def write_match(
    score: Score, performance: Performance, alignment: Alignment, info: dict[str, str]
) -> bytes:
    """Return a match file with one line for each link, in playing order.

    The format has no sostenuto pedal, so that is omitted.
    """
    ticks_per_quarter = choose_ticks_per_quarter(performance)
    played_score = _ScoreFormatter(score, alignment)
    header = {"piece": score.title, "composer": score.composer} | info
    if header.get("synthetic") == "true":  # The format has no key for it.
        header["subtitle"] = f"{header.get('subtitle', '')} {SYNTHETIC_SUBTITLE}"
    keys = [*INFO_KEYS, *(key for key in OPTIONAL_INFO_KEYS if header.get(key))]
    lines = [
        "info(matchFileVersion,1.0.0)",
        *(f"info({key},{' '.join(header.get(key, '').split()) or '-'})" for key in keys),
        f"info(midiClockUnits,{ticks_per_quarter})",
        f"info(midiClockRate,{MICROSECONDS_PER_QUARTER})",
        *played_score.format_properties(),
        *_format_note_lines(
            played_score, _format_played_notes(performance, ticks_per_quarter), alignment
        ),
        *_format_pedal_lines(performance, ticks_per_quarter),
    ]
    return (".\n".join(lines) + ".\n").encode()


class _ScoreFormatter:
    """The score along the path, in the format's bars and beats.

    Bars are counted as played, since other readers need a number to occur once. Where the printed
    number differs, a note carries it as an attribute, such as `bar12`.
    """

    def __init__(self, score: Score, alignment: Alignment) -> None:
        self.score = score
        self.passes = compute_measure_passes(score.measures, alignment.path)
        self.measures = measures = score.measures.take(alignment.path)
        self.whole_ticks = 4 * score.ticks_per_quarter
        lengths = measures.duration_ticks * measures.beat_type
        has_pickup = measures.start_in_bar_ticks[0] > 0
        # In beats times `whole_ticks`, which keeps them whole numbers.
        self.starts = np.cumsum(lengths) - lengths - has_pickup * lengths[0]
        self.bars = np.arange(len(measures)) + (not has_pickup)

    def format_properties(self) -> Iterator[str]:
        measures = self.measures
        keys = map(format_key, measures.key_fifths.tolist(), measures.key_mode, strict=False)
        metres = map(
            "{}/{}".format, measures.beats.tolist(), measures.beat_type.tolist(), strict=True
        )
        for kind, values in (("keySignature", keys), ("timeSignature", metres)):
            before = None
            for step, value in enumerate(values):
                if value != before:
                    beats = self.starts[step] / self.whole_ticks
                    yield f"scoreprop({kind},{value},{self.bars[step]}:1,0,{beats:.4f})"
                before = value

    def locate_notes(self, links: Links) -> tuple[Ints, Ints]:
        """Return each score note's step on the path, and its ticks into that measure."""
        notes = self.score.notes
        visits = self.passes.measure_index << 32 | self.passes.pass_number
        requested = notes.measure_index[links.written_index] << 32 | links.pass_number
        order = np.argsort(visits)
        step = order.take(np.searchsorted(visits[order], requested), mode="clip")
        if len(missing := np.flatnonzero(visits[step] != requested)):
            raise FormatError(
                f"the score note {self.format_ids(links.take(missing))[0]} is not on the "
                "alignment's path through the repeats. Align the performance again."
            )
        return step, notes.onset_tick[links.written_index] - self.measures.onset_tick[step]

    def format_ids(self, links: Links) -> list[str]:
        """Return the score note id of each link."""
        written, passes = links.written_index.tolist(), links.pass_number.tolist()
        return _replace_syntax(
            list(map(self.score.format_score_note_id, written, passes, strict=True))
        )

    def format_notes(self, links: Links, step: Ints, position_ticks: Ints) -> list[str]:
        """Return the `snote` term of each row, at the position that `locate_notes` gives."""
        notes, whole_ticks = self.score.notes.take(links.written_index), self.whole_ticks
        beat_type, bar, printed_bar = (
            self.measures.beat_type[step],
            self.bars[step],
            self.measures.bar[step],
        )
        beat, remainder = np.divmod(position_ticks * beat_type, whole_ticks)
        columns = (
            self.format_ids(links),
            _format_distinct(_format_spelling, notes.step, notes.alter, notes.octave),
            bar.tolist(),
            _format_distinct(self._format_rhythm, beat, remainder, beat_type, notes.duration_ticks),
            self._format_beats(step, position_ticks),
            self._format_beats(step, position_ticks + notes.duration_ticks),
            _format_distinct(
                _format_attributes,
                *(notes.voice, notes.staff, notes.part, notes.marks),
                *(notes.is_grace, notes.is_hidden, notes.is_cue, links.is_unison),
                np.where(printed_bar != bar, printed_bar.astype(object), np.array(None)),
            ),
        )
        return [
            f"snote({note_id},{spelling},{bar_number}:{rhythm},{onset},{offset},[{attributes}])"
            for note_id, spelling, bar_number, rhythm, onset, offset, attributes in zip(
                *columns, strict=True
            )
        ]

    def format_ornaments(self, links: Links) -> list[str]:
        """Return the `ornament` term of each link."""
        kinds = _format_distinct(_get_ornament_type, self.score.notes.marks[links.written_index])
        return list(map("ornament({},[{}])".format, self.format_ids(links), kinds, strict=True))

    def _format_rhythm(self, beat: int, remainder: int, beat_type: int, duration_ticks: int) -> str:
        offset = Fraction(remainder, self.whole_ticks * beat_type)
        return f"{beat + 1},{offset},{Fraction(duration_ticks, self.whole_ticks)}"

    def _format_beats(self, step: Ints, position_ticks: Ints) -> list[str]:
        onset_ticks = self.passes.onset_tick
        tick = onset_ticks[step] + position_ticks
        is_later = position_ticks > self.measures.duration_ticks[step]  # The metre may change.
        step = np.where(is_later, np.searchsorted(onset_ticks, tick, side="right") - 1, step)
        scaled = self.starts[step] + (tick - onset_ticks[step]) * self.measures.beat_type[step]
        return _format_distinct("{:.4f}".format, scaled / self.whole_ticks)


def _format_distinct(formatter: Callable[..., str], *columns: NDArray[Any]) -> list[str]:
    """Return `formatter` of each row, calling it once for each distinct one."""
    return list(map(cache(formatter), *(column.tolist() for column in columns), strict=True))


def _format_spelling(step: str, alter: int, octave: int) -> str:
    return f"[{step},{ACCIDENTALS[max(-3, min(alter, 3))]}],{octave}"


def _format_attributes(
    voice: int,
    staff: int,
    part: int,
    marks: str,
    is_grace: bool,
    is_hidden: bool,
    is_cue: bool,
    is_unison: bool,
    printed_bar: int | None,
) -> str:
    attributes = {
        f"v{voice}": voice,
        f"staff{staff}": staff,
        f"part{part}": part != 1,
        **dict.fromkeys(_replace_syntax(marks.split()), True),
        "grace": is_grace,
        "hidden": is_hidden,
        "cue": is_cue,
        "voice_overlap": is_unison,
        f"bar{printed_bar}": printed_bar is not None,
    }
    return ",".join([name for name, applies in attributes.items() if applies])


def _get_ornament_type(marks: str) -> str:
    return next(filter(None, map(ORNAMENT_TYPES.get, marks.split())), "generic_ornament")


def _replace_syntax(names: list[str]) -> list[str]:
    """Return the names with `_` for each character that the format reserves."""
    return [SYNTAX.sub("_", name) for name in names] if SYNTAX.search("".join(names)) else names


def _format_played_notes(performance: Performance, ticks_per_quarter: int) -> list[str]:
    notes = performance.notes
    columns = (
        notes.pitch,
        convert_to_ticks(notes.onset_sec, ticks_per_quarter),
        convert_to_ticks(notes.offset_sec, ticks_per_quarter),
        notes.velocity,
    )
    rows = zip(
        _replace_syntax(notes.note_id.tolist()),
        *(column.tolist() for column in columns),
        _format_distinct("{},{}".format, notes.channel, notes.track),
        strict=True,
    )
    return [
        f"note({note_id},{pitch},{onset},{offset},{velocity},{source})"
        for note_id, pitch, onset, offset, velocity, source in rows
    ]


def _format_note_lines(
    score: _ScoreFormatter, played_terms: list[str], alignment: Alignment
) -> list[str]:
    """Return the lines in score order, each extra note after the match played before it."""
    links = alignment.links
    is_ornament = links.kind == ORNAMENT
    is_extra = is_ornament | (links.kind == INSERTION)
    score_links = links.take(~is_extra)
    step, position = np.full(len(links), -1), np.zeros(len(links), dtype=np.int64)
    step[~is_extra], position[~is_extra] = located = score.locate_notes(score_links)
    terms = np.full(len(links), "insertion", dtype=object)
    terms[~is_extra] = score.format_notes(score_links, *located)
    terms[is_ornament] = score.format_ornaments(links.take(is_ornament))

    played_rows = np.flatnonzero(links.played_index >= 0)
    played_rows = played_rows[np.argsort(links.played_index[played_rows], kind="stable")]
    last_match = np.maximum.accumulate(np.arange(len(played_rows)) * ~is_extra[played_rows])
    step[played_rows] = step[played_rows[last_match]]
    position[played_rows] = position[played_rows[last_match]]
    order = np.lexsort((is_extra * links.played_index, is_extra, position, step))
    right_terms = np.array([*played_terms, "deletion"], dtype=object)[links.played_index[order]]
    return list(map("-".join, zip(terms[order].tolist(), right_terms.tolist(), strict=True)))


def _format_pedal_lines(performance: Performance, ticks_per_quarter: int) -> list[str]:
    pedals = performance.pedals
    ticks = convert_to_ticks(pedals.time_sec, ticks_per_quarter).tolist()
    rows = zip(ticks, pedals.controller.tolist(), pedals.value.tolist(), strict=True)
    return [
        f"{PEDAL_NAMES[controller]}({tick},{value})"
        for tick, controller, value in rows
        if controller in PEDAL_NAMES
    ]
