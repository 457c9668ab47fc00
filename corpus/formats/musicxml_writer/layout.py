"""Laying notes out in staves, voices and measures: rests, ties, beams, stems and clefs."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, count, pairwise
from statistics import fmean

import numpy as np

from corpus.formats.musicxml_writer.rhythm import QUARTER, NotatedMetre, NoteValue, spell_rhythm
from corpus.formats.score_builder.notes import VOICES_PER_STAFF
from corpus.music.columns import Ints
from corpus.music.pitch import STEPS_BY_FIFTHS
from corpus.music.score import Score, WrittenNotes

CLEF_RANGES = {"G": (59, 127), "F": (0, 61)}  # Pitches that read easily in each clef.
CLEF_CHANGE_COST = 5.0  # In semitones outside that range, averaged over a measure.
UNUSUAL_CLEF_COST = 1.0
MIDDLE_C = 60


@dataclass
class PrintedSymbol:
    """A printed chord or, without heads, a rest."""

    onset_tick: int
    value: NoteValue
    heads: list[NoteHead]
    grace_order: int = 0
    beams: list[str] = field(default_factory=list)
    accidentals: set[int] = field(default_factory=set)  # Indexes of the notes that show one.


@dataclass
class VoiceLine:
    """One voice in one measure, which it fills."""

    voice: int
    staff: int
    symbols: list[PrintedSymbol]
    stem: str = ""
    shows_rests: bool = True

    @property
    def heads(self) -> list[NoteHead]:
        """The heads of all its chords."""
        return [head for symbol in self.symbols for head in symbol.heads]


def get_metre(score: Score, index: int) -> NotatedMetre:
    """Return the metre of the measure `index`."""
    measures = score.measures
    return NotatedMetre(
        score.ticks_per_quarter, int(measures.beats[index]), int(measures.beat_type[index])
    )


def build_layout(
    score: Score, voices: dict[int, list[VoiceChord]], staves: int
) -> list[list[VoiceLine]]:
    """Return the lines of each measure, at least one a staff."""
    starts: list[int] = score.measures.onset_tick.tolist()
    ends: list[int] = (score.measures.onset_tick + score.measures.duration_ticks).tolist()
    measures: list[list[VoiceLine]] = [[] for _ in starts]
    first_voice: dict[int, int] = {}
    for voice, chords in voices.items():
        for index, inside in _cut_at_barlines(chords, starts, ends).items():
            staff = Counter(h.staff for chord in inside for h in chord.heads).most_common(1)[0][0]
            measures[index].append(VoiceLine(voice, staff, _build_symbols(score, index, inside)))
        main_staff = Counter(h.staff for chord in chords for h in chord.heads).most_common(1)[0][0]
        first_voice.setdefault(main_staff, voice)

    for index, lines in enumerate(measures):
        for staff in range(1, staves + 1):
            sharing = [line for line in lines if line.staff == staff]
            if len(sharing) > 1:
                _assign_stems(sharing)
            elif not sharing:
                voice = first_voice.get(staff, 0)
                if not voice or any(line.voice == voice for line in lines):
                    voice = max(voices, default=0) + staff
                is_visited = any(head.staff == staff for line in lines for head in line.heads)
                lines.append(
                    VoiceLine(voice, staff, _build_symbols(score, index, []), "", not is_visited)
                )
        lines.sort(key=lambda line: (line.staff, line.voice))
        _mark_accidentals(lines, score.notes, int(score.measures.key_fifths[index]))
    return measures


def _cut_at_barlines(
    chords: list[VoiceChord], starts: list[int], ends: list[int]
) -> dict[int, list[VoiceChord]]:
    pieces = defaultdict(list)
    for chord in chords:
        first = bisect_right(starts, chord.onset_tick) - 1
        if chord.grace_order:
            closes_previous = 0 <= chord.measure_index == first - 1
            closes_previous &= starts[first] == chord.onset_tick
            pieces[first - closes_previous].append(chord)
            continue
        indexes = range(first, bisect_left(starts, chord.end_tick))
        for index in indexes:
            onset, end = max(chord.onset_tick, starts[index]), min(chord.end_tick, ends[index])
            if end > onset:
                heads = _add_ties(chord.heads, index > first, index < indexes[-1])
                pieces[index].append(VoiceChord(onset, end, index, 0, heads))
    return pieces


def _add_ties(heads: list[NoteHead], is_tied_back: bool, is_tied_on: bool) -> list[NoteHead]:
    if not is_tied_back and not is_tied_on:
        return heads
    return [
        replace(
            head,
            is_tied_back=head.is_tied_back or is_tied_back,
            is_tied_on=head.is_tied_on or is_tied_on,
        )
        for head in heads
    ]


def _build_symbols(score: Score, index: int, chords: list[VoiceChord]) -> list[PrintedSymbol]:
    start = int(score.measures.onset_tick[index])
    end = start + int(score.measures.duration_ticks[index])
    bar_start = start - int(score.measures.start_in_bar_ticks[index])
    edges = sorted({start, end, *(t for c in chords for t in (c.onset_tick, c.end_tick))})
    sounding = {chord.onset_tick: chord.heads for chord in chords if not chord.grace_order}
    rhythm = spell_rhythm(
        tuple(edge - bar_start for edge in edges),
        tuple(edge not in sounding for edge in edges[:-1]),
        get_metre(score, index),
    )
    symbols = []
    for edge, values in zip(edges, rhythm, strict=False):
        onsets = accumulate((value.ticks for value in values), initial=edge)
        for rank, (onset, value) in enumerate(zip(onsets, values, strict=False)):
            heads = _add_ties(sounding.get(edge, []), rank > 0, rank < len(values) - 1)
            symbols.append(PrintedSymbol(onset, value, heads))
    for group in _group_beams(symbols):
        _add_beams(group)

    graces = defaultdict(list)
    for chord in chords:
        if chord.grace_order:
            graces[chord.onset_tick].append(chord)
    for onset, run in graces.items():
        value = NoteValue(0, QUARTER + min(len(run), 2))
        group = [PrintedSymbol(onset, value, chord.heads, chord.grace_order) for chord in run]
        _add_beams(group)
        symbols += group
    return sorted(symbols, key=lambda symbol: (symbol.onset_tick, -symbol.grace_order))


def _group_beams(symbols: list[PrintedSymbol]) -> Iterator[list[PrintedSymbol]]:
    """Yield runs of flagged notes that lie within one tuplet or else within one beat."""
    group: list[PrintedSymbol] = []
    for symbol in symbols:
        value = symbol.value
        is_flagged = bool(symbol.heads and value.flags)
        if group and (
            not is_flagged
            or value.opens_tuplet
            or group[-1].value.closes_tuplet
            or (not value.ratio and value.beat_index != group[-1].value.beat_index)
        ):
            yield group
            group = []
        if is_flagged:
            group.append(symbol)
    yield group


def _add_beams(group: list[PrintedSymbol]) -> None:
    if len(group) < 2:
        return
    flags = [0, *(symbol.value.flags for symbol in group), 0]
    for rank, symbol in enumerate(group):
        for level in range(symbol.value.flags):
            left, right = flags[rank] > level, flags[rank + 2] > level
            hook = "backward hook" if rank else "forward hook"
            symbol.beams.append(((hook, "begin"), ("end", "continue"))[left][right])


def _assign_stems(lines: list[VoiceLine]) -> None:
    """Point stems away from the middle of the two fullest lines, and show one line's rests."""
    lines = sorted(lines, key=lambda line: -sum(s.value.ticks for s in line.symbols if s.heads))
    heights = [(fmean(head.pitch for head in line.heads), -line.voice) for line in lines]
    middle = (fmean(pitch for pitch, _ in heights[:2]), min(heights[:2])[1])
    for line, height in zip(lines, heights, strict=True):
        line.stem = "up" if height > middle else "down"
        line.shows_rests = line is lines[0]


def _mark_accidentals(lines: list[VoiceLine], notes: WrittenNotes, key_fifths: int) -> None:
    in_key = {step: (key_fifths - rank + 6) // 7 for rank, step in enumerate(STEPS_BY_FIFTHS)}
    in_force: dict[tuple[int, str, int], int] = {}
    symbols = (symbol for line in lines for symbol in line.symbols)
    for symbol in sorted(symbols, key=lambda symbol: (symbol.onset_tick, -symbol.grace_order)):
        for head in symbol.heads:
            row = head.note_index
            key = (head.staff, notes.step[row], notes.octave[row])
            if head.is_tied_back or notes.is_hidden[row]:
                continue
            if notes.alter[row] != in_force.get(key, in_key[notes.step[row]]):
                symbol.accidentals.add(row)
                in_force[key] = notes.alter[row]


def choose_clefs(measures: list[list[VoiceLine]], staff: int, default_clef: str) -> list[str]:
    """Return the clef of each measure that best trades ledger lines against changes (Viterbi)."""
    costs = {clef: 0.0 if clef == default_clef else UNUSUAL_CLEF_COST for clef in CLEF_RANGES}
    backpointers = []
    for lines in measures:
        pitches = [head.pitch for line in lines for head in line.heads if head.staff == staff]
        best = min(costs, key=costs.__getitem__)
        changed = costs[best] + CLEF_CHANGE_COST
        backpointers.append({clef: clef if costs[clef] <= changed else best for clef in costs})
        for clef, (low, high) in CLEF_RANGES.items():
            outside = fmean([max(low - pitch, pitch - high, 0) for pitch in pitches] or [0])
            costs[clef] = (
                min(costs[clef], changed) + outside + UNUSUAL_CLEF_COST * (clef != default_clef)
            )
    clefs = [min(costs, key=costs.__getitem__)]
    for previous in reversed(backpointers[1:]):
        clefs.append(previous[clefs[-1]])
    return clefs[::-1]


@dataclass(frozen=True)
class NoteHead:
    """One printed head of the written note `note_index`."""

    note_index: int
    staff: int
    pitch: int
    is_tied_back: bool
    is_tied_on: bool


@dataclass(frozen=True)
class VoiceChord:
    """Heads that start and end together, lowest first. A grace chord has no length."""

    onset_tick: int
    end_tick: int
    measure_index: int
    grace_order: int
    heads: list[NoteHead]


def assign_voices(notes: WrittenNotes, rows: Ints) -> dict[int, list[VoiceChord]]:
    """Return each voice's chords in order, for the notes at `rows`.

    A chord keeps its voice unless that is still sounding or a higher chord starts with it.
    It then takes a spare voice of its staff, as do chords whose voice is unknown.
    """
    stated_voices = set(notes.voice[rows].tolist())
    voices: dict[int, list[VoiceChord]] = defaultdict(list)
    spares: dict[int, list[int]] = defaultdict(list)

    def is_free(voice: int, chord: VoiceChord) -> bool:
        return not voices[voice] or voices[voice][-1].end_tick <= chord.onset_tick

    for stated_voice, chord in _build_chords(notes, rows):
        staff = chord.heads[-1].staff
        choices = [stated_voice, *spares[staff]] if stated_voice > 0 else spares[staff]
        voice = next((choice for choice in choices if is_free(choice, chord)), None)
        if voice is None:
            lowest = max(stated_voice, VOICES_PER_STAFF * (staff - 1)) + 1
            voice = next(n for n in count(lowest) if n not in stated_voices and n not in voices)
            spares[staff].append(voice)
        voices[voice].append(chord)
    return dict(sorted(voices.items()))


def _build_chords(notes: WrittenNotes, rows: Ints) -> list[tuple[int, VoiceChord]]:
    """Return chords with their given voices, by onset, graces first, then from the top down."""
    ties = defaultdict(list)
    for row in rows.tolist():
        ties[row if notes.tied_from[row] < 0 else int(notes.tied_from[row])].append(row)
    next_head = {a: b for tied in ties.values() for a, b in pairwise(tied)}
    tied_back = set(next_head.values())

    grouped: dict[tuple[int, ...], list[NoteHead]] = defaultdict(list)
    for row, staff in zip(rows.tolist(), _infer_staves(notes.take(rows)).tolist(), strict=True):
        onset, voice, pitch = (int(c[row]) for c in (notes.onset_tick, notes.voice, notes.pitch))
        end = onset + int(notes.duration_ticks[row])
        if row in next_head:
            end = int(notes.onset_tick[next_head[row]])
        key = (voice, 0 if voice else staff, int(notes.measure_index[row]), onset)
        is_grace = bool(notes.grace_order[row]) or end <= onset
        if is_grace:
            head = NoteHead(row, staff, pitch, row in tied_back, row in next_head or end > onset)
            grouped[*key, onset, max(1, int(notes.grace_order[row]))].append(head)
        if end > onset:  # A grace note that lasts is tied to a head of that length.
            head = NoteHead(row, staff, pitch, is_grace or row in tied_back, row in next_head)
            grouped[*key, end, 0].append(head)

    chords = [
        (voice, VoiceChord(onset, end, measure, order, sorted(heads, key=lambda head: head.pitch)))
        for (voice, _, measure, onset, end, order), heads in grouped.items()
    ]
    return sorted(chords, key=lambda pair: _get_sort_key(pair[1]))


def _get_sort_key(chord: VoiceChord) -> tuple[int, ...]:
    return chord.onset_tick, -chord.grace_order, -chord.heads[-1].pitch


def _infer_staves(notes: WrittenNotes) -> Ints:
    """Return each note's staff: as stated, or else by its voice, or else split at middle C."""
    ends = notes.onset_tick + notes.duration_ticks
    is_one_line = (ends[notes.is_struck][:-1] <= notes.onset_tick[notes.is_struck][1:]).all()
    if is_one_line and notes.staff.max(initial=0) <= 1:
        return np.ones_like(notes.staff)
    inferred = np.where(notes.pitch >= MIDDLE_C, 1, 2)
    for voice in np.unique(notes.voice[notes.voice > 0]):
        in_voice = notes.voice == voice
        stated_staves = notes.staff[in_voice & (notes.staff > 0)]
        inferred[in_voice] = np.bincount(
            stated_staves if len(stated_staves) else inferred[in_voice]
        ).argmax()
    return np.where(notes.staff > 0, notes.staff, inferred)
