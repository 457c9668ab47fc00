"""From **kern text to a score."""

import html
import re
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import takewhile

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_KERN_BYTES, check_size
from corpus.formats.common.source import decode_text
from corpus.formats.common.xml_tree import normalize_spaces
from corpus.formats.kern.measures import MeasureReader, parse_metre
from corpus.formats.kern.syntax import Record, Spine, Subtoken, parse_token, read_records
from corpus.formats.score_builder.builder import ParsedRest, ScoreBuilder, build_score
from corpus.formats.score_builder.directions import START, STOP, ScoreLocation, Sign
from corpus.formats.score_builder.notes import TIE_CONTINUE, TIE_START, TIE_STOP, VOICES_PER_STAFF
from corpus.formats.score_builder.time_grid import compute_ticks_per_quarter
from corpus.music.columns import NO_INDEX
from corpus.music.score import Score

KERN, DYNAMICS = "**kern", "**dynam"
TEMPO = re.compile(r"\*MM([0-9]{1,4}(?:\.[0-9]+)?)")
TEXT = re.compile(r"!!!OMD[^:]*:(.*)|!!?LO:TX(?::[^:]*)*?:t=([^:]*)")
DYNAMIC = re.compile(r"[pmfrsz]+|[<>\[\]]")
HAIRPINS = {"<": "crescendo", ">": "diminuendo", "[": "crescendo", "]": "diminuendo"}


@dataclass
class _SpineState:
    """The state of one spine."""

    staff: int = 1
    number: int = 1
    end_tick: int = 0  # Of its last note or rest.
    is_resting: bool = False
    is_cue: bool = False
    grace_run: int = 0


def read_kern(content: bytes) -> Score:
    """Return the score of all **kern spines. Kern holds sounding pitches, so none is transposed."""
    check_size(len(content), MAX_KERN_BYTES, "the kern file")
    records = list(read_records(decode_text(content)))
    tokens = {
        token
        for record in records
        for spine, token in zip(record.spines, record.tokens, strict=False)
        if spine.data_type == KERN
    }
    if not tokens:
        raise FormatError("this is not a kern score: no spine starts with **kern.")
    chords = {
        token: parse_token(token) for token in tokens if token[0] not in "*!=" and token != "."
    }
    lengths = {note.quarters for chord in chords.values() for note in chord}
    lengths |= {Fraction(4, metre[1]) for metre in map(parse_metre, tokens) if metre}
    builder = ScoreBuilder(compute_ticks_per_quarter(length.denominator for length in lengths))
    last_index = max(index for index, record in enumerate(records) if record.spines)
    _RecordReader(builder, chords).read(records[: last_index + 1])
    header = list(takewhile(lambda record: record.tokens[0][0] in "!*", records))
    titles = _find_reference(records, "OTL"), _find_reference(header, "OMD")
    title = ", ".join(dict.fromkeys(filter(None, titles)))
    return build_score(builder, title, _find_reference(records, "COM"))


def _find_reference(records: list[Record], key: str) -> str:
    pattern = re.compile(rf"!!!{key}[0-9]*(?:@+\w+)?\s*:(.*)")
    matches = (pattern.match(record.tokens[0]) for record in records if not record.spines)
    return next(
        (normalize_spaces(html.unescape(regex_match[1])) for regex_match in matches if regex_match),
        "",
    )


class _RecordReader:
    def __init__(self, builder: ScoreBuilder, chords: dict[str, list[Subtoken]]) -> None:
        self.builder = builder
        self.chords = chords
        self.measures = MeasureReader(builder)
        self.spines: list[Spine] = []
        self.voices: dict[Spine, _SpineState] = {}
        self.line_tick = 0  # The time of the last data line.
        self.tick = 0  # When the first of its notes ends.
        self.tied_alters: dict[tuple[int, str, int, int], list[int]] = {}  # By where they end.

    def read(self, records: list[Record]) -> None:
        for record in records:
            if record.spines and record.spines is not self.spines:
                self._assign_voices(record.spines)
            kind = record.tokens[0][0]
            if kind == "!":
                self._read_comments(record)
            elif kind == "*":
                self._read_interpretations(record)
            elif kind == "=":
                self.measures.read_barline(record.tokens, self.tick, record.line)
                for voice in self.voices.values():
                    if voice.is_resting:  # A bar rest may be written longer than its bar.
                        voice.end_tick = min(voice.end_tick, self.tick)
            else:
                self._read_data(record)
        ends = [voice.end_tick for voice in self.voices.values() if not voice.is_resting]
        self.measures.finish(max([self.tick, *ends]), records[-1].line)

    def _assign_voices(self, spines: list[Spine]) -> None:
        """The last spine is the top staff. The branches of a split spine are its voices."""
        tracks = list(dict.fromkeys(s.track for s in reversed(spines) if s.data_type == KERN))
        staff_by_track = {spine.track: voice.staff for spine, voice in self.voices.items()}
        voices, branch_counts, staff = {}, Counter[int](), 1
        for spine in spines:
            sources = [self.voices[s] for s in ([spine] if spine in self.voices else spine.parents)]
            voice = max(sources, key=lambda voice: voice.end_tick, default=_SpineState())
            if spine.track in tracks:
                staff = staff_by_track.get(spine.track) or tracks.index(spine.track) + 1
            branch_counts[spine.track] += 1
            number = VOICES_PER_STAFF * (staff - 1) + branch_counts[spine.track]
            voices[spine] = replace(voice, staff=staff, number=number)
            if not spine.data_type:  # Added by *+, and named on the next line.
                voices[spine].staff = max(staff_by_track.values(), default=0) + 1
        self.spines, self.voices = spines, voices

    def _get_location(self, tick: int, staff: int = 0, voice: int = 0) -> ScoreLocation:
        index = len(self.builder.measures) - 1
        return ScoreLocation(index, tick - self.measures.start_tick, 1, staff, voice)

    def _read_comments(self, record: Record) -> None:
        for index, token in enumerate(record.tokens):
            if regex_match := TEXT.match(token):
                staff = self.voices[record.spines[index]].staff if record.spines else 0
                text = html.unescape(regex_match[1] or regex_match[2] or "").replace("\\n", " ")
                self.builder.add_words(self._get_location(self.tick, staff), normalize_spaces(text))

    def _read_interpretations(self, record: Record) -> None:
        tempo = 0.0
        for spine, token in zip(record.spines, record.tokens, strict=True):
            voice = self.voices[spine]
            if token == "*" or spine.data_type not in (KERN, DYNAMICS):
                continue
            if regex_match := TEMPO.match(token):
                tempo = float(regex_match[1])
            elif token in ("*ped", "*Xped"):
                location = self._get_location(self.tick, voice.staff)
                role = START if token == "*ped" else STOP
                self.builder.signs.append(Sign(location, "pedal", role, "sustain"))
            elif token in ("*cue", "*Xcue"):
                voice.is_cue = token == "*cue"
            elif spine.data_type == KERN:
                self.measures.read_interpretation(token, self.tick, record.line)
        if tempo:
            self.builder.signs.append(Sign(self._get_location(self.tick), "tempo", value=tempo))

    def _count_ticks(self, note: Subtoken) -> int:
        return self.builder.ticks_per_quarter * note.quarters.numerator // note.quarters.denominator

    def _read_data(self, record: Record) -> None:
        fields = [
            (field, self.voices[spine], self.chords[token])
            for field, (spine, token) in enumerate(zip(record.spines, record.tokens, strict=True))
            if spine.data_type == KERN and token in self.chords
        ]
        if fields:
            timed = [voice for _, voice, chord in fields if chord[0].quarters]
            tick = self.line_tick = self._compute_line_tick(timed, record.line)
            for field, voice, chord in fields:
                self._add_chord(chord, voice, tick, record.line, field + 1)
            if len(timed) == len(fields):
                ends = (voice.end_tick for voice in self.voices.values())
                tick = min((end for end in ends if end > tick), default=tick)
            self.tick = tick
        for spine, token in zip(record.spines, record.tokens, strict=True):
            if spine.data_type == DYNAMICS and token != ".":
                tick = max(self.line_tick, self.measures.start_tick)
                self._read_dynamics(token, self._get_location(tick, self.voices[spine].staff))

    def _compute_line_tick(self, voices: list[_SpineState], line: int) -> int:
        """A line starts when its spines' previous notes end. A spine may have fallen silent."""
        ends = [voice.end_tick for voice in voices if voice.end_tick >= self.tick]
        if len(set(ends)) <= 1:
            return ends[0] if ends else self.tick
        error = FormatError("the spines' rhythms differ before this line.", line)
        self.builder.invalid_elements.append((error, "It starts where most of them end"))
        return max(ends, key=lambda end: (ends.count(end), end))

    def _add_chord(
        self, chord: list[Subtoken], voice: _SpineState, tick: int, line: int, field: int
    ) -> None:
        builder, location = self.builder, self._get_location(tick, voice.staff, voice.number)
        first_row = len(builder.notes)
        voice.grace_run = 0 if chord[0].quarters else voice.grace_run or line * 1000 + field
        voice.end_tick = (
            tick + self._count_ticks(chord[0]) if chord[0].quarters else max(tick, voice.end_tick)
        )
        for rank, note in enumerate(chord, start=1):
            ticks, row = self._count_ticks(note), len(builder.notes)
            spelling = self._add_spelling(note, voice.staff, tick, line)
            if not note.is_valid:
                error = FormatError(f"field {field} is neither a note nor a rest.", line)
                builder.invalid_elements.append((error, "It is read as a rest"))
            for role, level in note.slurs:
                slur_location = location._replace(note_row=NO_INDEX if spelling is None else row)
                builder.signs.append(
                    Sign(slur_location, "slur", role, number=f"{voice.staff}{level}")
                )
            if spelling is None:
                builder.rests.append(ParsedRest(1, *location[:2], ticks, row, note.is_hidden))
                continue
            if voice.grace_run and row > first_row:
                builder.grace_chords.add(row)
            note_id = f"note-L{line}F{field}" + (f"S{rank}" if len(chord) > 1 else "")
            flags = (voice.grace_run, note.is_hidden, voice.is_cue, note.marks, note.tie_flags)
            builder.notes.append((note_id, *location[:2], ticks, spelling, *location[2:5], *flags))
        voice.is_resting = len(builder.notes) == first_row

    def _add_spelling(self, note: Subtoken, staff: int, tick: int, line: int) -> int | None:
        """A tied note typed without its accidental, as in print, keeps the pitch before it."""
        if note.spelling is None:
            return None
        step, alter, octave = note.spelling
        if note.tie_flags & (TIE_STOP | TIE_CONTINUE) and not note.has_accidental:
            alter = min(self.tied_alters.get((staff, step, octave, tick), [alter]), key=abs)
        if note.tie_flags & (TIE_START | TIE_CONTINUE):
            key = staff, step, octave, tick + self._count_ticks(note)
            self.tied_alters.setdefault(key, []).append(alter)
        return self.builder.add_spelling(step, alter, octave, line=line)

    def _read_dynamics(self, token: str, location: ScoreLocation) -> None:
        for text in DYNAMIC.findall(token):
            if text in HAIRPINS:
                role, number = START if text in "<>" else STOP, f"{location.staff}{HAIRPINS[text]}"
                self.builder.signs.append(
                    Sign(location, "wedge", role, HAIRPINS[text], number=number)
                )
            elif not re.search("[a-eg-lnoqt-w]", token):
                self.builder.signs.append(Sign(location, "dynamic", text=text))
            else:
                self.builder.add_words(location, token)
                return
