"""Rebuilding a score, unfolded as it was played, from a match file alone.

A match file's beats are units of the time signature's denominator, so their length changes with the
metre.
"""

import re
from bisect import bisect_left, bisect_right
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from math import gcd, isqrt

import numpy as np

from corpus.formats.common.limits import check_measure_count
from corpus.formats.match.header import ScoreProperty, parse_key, parse_metre
from corpus.formats.match.lines import MatchLines, ScoreNoteLines, map_distinct, parse_spelling
from corpus.formats.match.score_lookup import PASS_SUFFIX
from corpus.formats.score_builder.notes import make_unique
from corpus.formats.score_builder.time_grid import (
    align_short_measures,
    compute_ticks_per_quarter,
    count_bar_ticks,
    map_ticks,
    remove_measure_gaps,
)
from corpus.music.columns import Floats, Ints, StringArray
from corpus.music.keys import infer_key_modes
from corpus.music.score import Directions, Measures, Score, WrittenNotes

NUMBERED_ATTRIBUTE = re.compile(r"(v|voice|staff|bar|part)[0-9]{1,9}|[0-9]+")
NON_MARK_ATTRIBUTES = frozenset(
    ("", "s", "grace", "voice_overlap", "diff_score_version", "hidden", "cue", "leftOutTied")
)
LEGACY_MARK_NAMES = {"trill": "trill-mark", "stacc": "staccato", "arp": "arpeggiate"}
ROUNDING_ERROR_BEATS = 6e-5  # Version 1.0.0 rounds to four decimals.
FLOAT_ERROR_QUARTERS = 1e-9
TUPLET_GRID_DIVISIONS = 960  # Notation programs round odd tuplets to this grid, or to half of it.
MAX_BEATS = 1e7


def rebuild_score(lines: MatchLines) -> tuple[Score, Ints]:
    """Return the score, and the written index of each of the file's score notes."""
    score_lines, timeline = lines.score, BeatTimeline(lines)
    onsets, durations = timeline.compute_note_ticks()
    printed = _parse_numbered_attribute(score_lines, "bar", -1)
    printed = np.where(printed < 0, score_lines.bar, printed)
    measures = timeline.build_measures(onsets, int((onsets + durations).max()), printed)
    origin_tick = measures.onset_tick[0]
    measure_index = np.searchsorted(measures.onset_tick, onsets, side="right") - 1
    # A grace note may end its bar, at the tick where the next one starts.
    before = np.maximum(np.searchsorted(measures.onset_tick, onsets) - 1, 0)
    is_misplaced = (measures.bar[measure_index] != printed) & (measures.bar[before] == printed)
    measure_index = np.where(is_misplaced & score_lines.is_grace, before, measure_index)
    stated_measures = measures
    measures, onsets, durations = remove_measure_gaps(
        measures, timeline.ticks_per_quarter, measure_index, onsets, durations
    )
    step, alter, octave = map_distinct(score_lines.spelling, parse_spelling, object).T
    voice = _parse_numbered_attribute(score_lines, "v|voice", 0)
    notes = WrittenNotes.from_arrays(
        measure_index=measure_index,
        note_id=_add_pass_suffixes(score_lines),
        onset_tick=onsets - origin_tick,
        duration_ticks=durations,
        pitch=score_lines.pitch,
        step=step,
        alter=alter,
        octave=octave,
        part=_parse_numbered_attribute(score_lines, "part", 1),
        staff=_parse_numbered_attribute(score_lines, "staff", 0),
        voice=voice,
        grace_order=_compute_grace_order(score_lines, onsets, voice),
        is_hidden=score_lines.has_attribute("hidden"),
        is_cue=score_lines.has_attribute("cue"),
        marks=map_distinct(score_lines.attributes, _parse_marks, object),
    )
    order = np.lexsort((-notes.grace_order, measure_index, onsets))
    notes = notes.take(order)
    measures = replace(measures, onset_tick=measures.onset_tick - origin_tick)
    score = Score(
        ticks_per_quarter=timeline.ticks_per_quarter,
        measures=infer_key_modes(measures, notes),
        notes=notes,
        directions=_build_tempo_words(timeline, stated_measures, measures),
        title=lines.info.get("piece", ""),
        composer=lines.info.get("composer", ""),
        ids_have_pass=True,
    )
    return score, np.argsort(order)


def _parse_numbered_attribute(score_lines: ScoreNoteLines, names: str, default: int) -> Ints:
    pattern = re.compile(rf"\b(?:{names})([0-9]{{1,9}})\b")
    return map_distinct(
        score_lines.attributes,
        lambda text: int(f[1]) if (f := pattern.search(text)) else default,
        int,
    )


def _parse_marks(attributes: str) -> str:
    names = [LEGACY_MARK_NAMES.get(name, name) for name in attributes.replace(" ", "").split(",")]
    return " ".join(
        n for n in names if n not in NON_MARK_ATTRIBUTES and not NUMBERED_ATTRIBUTE.fullmatch(n)
    )


def _add_pass_suffixes(score_lines: ScoreNoteLines) -> list[str]:
    """Add the pass to ids that lack it, counting each id's uses in time."""
    ids = score_lines.note_id.tolist()
    use_counts: dict[str, int] = {}
    for row in np.argsort(score_lines.onset_beats, kind="stable").tolist():
        if not PASS_SUFFIX.fullmatch(name := ids[row]):
            use_counts[name] = use_counts.get(name, 0) + 1
            ids[row] = f"{name}-{use_counts[name]}"
    return make_unique(ids)


def _compute_grace_order(score_lines: ScoreNoteLines, onsets: Ints, voice: Ints) -> Ints:
    """Return `grace_order`. The format lacks it, but ids are numbered in written order."""

    def parse_id_numbers(row: int) -> list[int]:
        return [int(digits) for digits in re.findall("[0-9]{1,18}", score_lines.note_id[row])]

    order = np.zeros(len(score_lines), dtype=np.int64)
    counts: dict[tuple[int, int], int] = {}
    for row in sorted(np.flatnonzero(score_lines.is_grace).tolist(), key=parse_id_numbers)[::-1]:
        group = (onsets[row], voice[row])
        order[row] = counts[group] = counts.get(group, 0) + 1
    return order


def _build_tempo_words(
    timeline: BeatTimeline, stated_measures: Measures, measures: Measures
) -> Directions:
    properties = timeline.list_properties("tempoIndication")
    quarters = timeline.to_quarters(np.array([words.onset_beats for words in properties]))
    ticks = map_ticks(timeline.snap(quarters), stated_measures, measures)
    texts = [words.value.strip("[]") for words in properties]
    return Directions.from_arrays(
        onset_tick=ticks, end_tick=ticks, kind=["words"] * len(texts), text=texts
    )


@lru_cache(maxsize=4096)
def parse_quarters(text: str) -> Fraction:
    """Return in quarters a fraction of a whole note: `3/16`, `1/8+1/32` or the triplet `1/8/3`."""
    total = Fraction(0)
    try:
        for term in text.split("+"):
            value, *divisors = map(Fraction, term.split("/"))
            for divisor in divisors:
                value /= divisor
            total += value
    except ValueError, ZeroDivisionError:
        return Fraction(0)  # The times in beats say the same, less exactly.
    return 4 * total if abs(total) < MAX_BEATS else Fraction(0)


class BeatTimeline:
    """Converts a match file's beats to exact ticks, counted from the first full bar."""

    def __init__(self, lines: MatchLines) -> None:
        self.lines = lines
        score = lines.score
        is_too_late = np.abs([score.onset_beats, score.end_beats]).max(0) > MAX_BEATS
        lines.check_rows(score, is_too_late, f"has a time beyond {MAX_BEATS:,.0f} beats")
        changes = [
            (p.onset_beats, parse_metre(p.value)) for p in self.list_properties("timeSignature")
        ]
        metres = {onset: metre for onset, metre in changes if metre}
        if not metres:
            lines.warnings.append("the match file gives no time signature, so 4/4 is assumed")
        self.metres = list(metres.values()) or [(4, 4)]
        self.change_beats = np.array(list(metres) or [0.0])
        self.beat_quarters = np.array([4 / beat_type for _, beat_type in self.metres])
        spans = np.diff(self.change_beats) * self.beat_quarters[:-1]
        self.change_quarters = np.concatenate([[0], np.cumsum(spans)])
        self.change_quarters -= self.to_quarters(np.zeros(1))
        times = np.concatenate([score.onset_beats, score.end_beats])
        self.is_rounded = bool(np.abs(np.round(times, 6) - times).max() < FLOAT_ERROR_QUARTERS)
        self.error_quarters = (
            ROUNDING_ERROR_BEATS * self.beat_quarters.max()
            if self.is_rounded
            else FLOAT_ERROR_QUARTERS
        )
        self.ticks_per_quarter = compute_ticks_per_quarter(
            [beat_type // gcd(beat_type, 4) for _, beat_type in self.metres]
            + self._list_divisions()
        )

    def list_properties(self, kind: str) -> list[ScoreProperty]:
        """Return the changes of key or metre in order. Old files give the first under `info`."""
        properties = [
            p for p in self.lines.properties if p.kind == kind and abs(p.onset_beats) < MAX_BEATS
        ]
        properties.sort(key=lambda change: change.onset_beats)
        first_beats = min(float(self.lines.score.onset_beats.min()), 0)
        if kind in self.lines.info and not (
            properties and properties[0].onset_beats <= first_beats
        ):
            properties.insert(0, ScoreProperty(kind, self.lines.info[kind], 0, first_beats, False))
        return properties

    def _find_metre_index(self, beats: Floats) -> Ints:
        return np.maximum(np.searchsorted(self.change_beats, beats + ROUNDING_ERROR_BEATS) - 1, 0)

    def to_quarters(self, beats: Floats) -> Floats:
        """Return times in beats as quarters."""
        span = self._find_metre_index(beats)
        since = (beats - self.change_beats[span]) * self.beat_quarters[span]
        quarters: Floats = self.change_quarters[span] + since
        return quarters

    def _list_divisions(self) -> list[int]:
        """Return the parts of a quarter that the notes need.

        Rounded times need the fractions beside them. Where times are not rounded, it is the
        fractions that are approximate.
        """
        score = self.lines.score
        if self.is_rounded:
            divisions = [parse_quarters(t).denominator for t in {*score.offset, *score.duration}]
            # After a bar of odd length, the beats themselves fall between quarters.
            parts = np.round(
                (self.to_quarters(score.onset_beats) - _parse_quarters_column(score.offset)) % 1, 6
            )
        else:
            divisions = []
            parts = self.to_quarters(np.concatenate([score.onset_beats, score.end_beats])) % 1
        return divisions + [self._find_denominator(part) for part in np.unique(parts).tolist()]

    def _find_denominator(self, quarters: float) -> int:
        exact = Fraction(quarters)
        on_usual_grid = Fraction(round(quarters * TUPLET_GRID_DIVISIONS), TUPLET_GRID_DIVISIONS)
        for nearest in (exact.limit_denominator(16), on_usual_grid, exact.limit_denominator(2048)):
            if abs(nearest - quarters) < self.error_quarters:
                return nearest.denominator
        return 1

    def snap(self, quarters: Floats) -> Ints:
        """Return the ticks of the simplest fractions that round to these times."""
        per_quarter = self.ticks_per_quarter
        small = [n for n in range(1, isqrt(per_quarter) + 1) if per_quarter % n == 0]
        ticks = np.rint(quarters * per_quarter)
        for division in sorted({*small, *(per_quarter // n for n in small)}, reverse=True):
            nearest = np.rint(quarters * division)
            fits = np.abs(nearest / division - quarters) < self.error_quarters
            ticks[fits] = nearest[fits] * (per_quarter // division)
        return ticks.astype(np.int64)

    def compute_note_ticks(self) -> tuple[Ints, Ints]:
        """Return each score note's onset and duration."""
        score = self.lines.score
        _, first, inverse = np.unique(score.onset_beats, return_index=True, return_inverse=True)
        onsets = self.to_quarters(score.onset_beats)
        offsets = _parse_quarters_column(score.offset[first]) * self.is_rounded
        onset_ticks = self.snap(onsets[first] - offsets) + self._to_ticks(offsets)
        elapsed = np.maximum(self.to_quarters(score.end_beats) - onsets, 0)
        stated = _parse_quarters_column(score.duration)
        agree = np.abs(stated - elapsed) < 2 * self.error_quarters
        return onset_ticks[inverse], np.where(agree, self._to_ticks(stated), self.snap(elapsed))

    def _to_ticks(self, quarters: Floats) -> Ints:
        return np.rint(quarters * self.ticks_per_quarter).astype(np.int64)

    def _compute_bar_starts(self, onset_ticks: Ints, bars: Ints) -> Ints:
        """Return where each note says that its bar starts.

        The beat in `bar:beat` counts quarters in some files and beats in others: the reading
        that gives fewer different starts is the file's.
        """
        score = self.lines.score
        beat = np.clip(score.beat, -MAX_BEATS, MAX_BEATS) - 1
        candidates = [
            onset_ticks - self._to_ticks(beat * unit + _parse_quarters_column(score.offset))
            for unit in (self.beat_quarters[self._find_metre_index(score.onset_beats)], 1.0)
        ]
        return min(
            candidates,
            key=lambda starts: len(set(zip(bars.tolist(), starts.tolist(), strict=True))),
        )

    def build_measures(self, onset_ticks: Ints, end_tick: int, printed_bars: Ints) -> Measures:
        """Return the measures as played, in ticks from beat 0."""
        bars = self.lines.score.bar
        starts = self._compute_bar_starts(onset_ticks, bars)
        # A grace note at the end of a bar shares its onset with the next bar, which goes first.
        order = np.lexsort((-starts, onset_ticks))
        stated = np.array([onset_ticks, bars, starts, printed_bars])
        change_ticks = self.snap(self.change_quarters).tolist()

        def get_metre(tick: int) -> tuple[int, int]:
            return self.metres[max(bisect_right(change_ticks, tick) - 1, 0)]

        def count_full_ticks(tick: int) -> int:
            return count_bar_ticks(get_metre(tick), self.ticks_per_quarter)

        tolerance_ticks = self.ticks_per_quarter // 8  # Approximate fractions shift a stated start.
        bar_rows: list[list[int]] = []  # Start, bar, printed bar and last onset.
        for onset, bar, start, printed in stated.T[order].tolist():
            if not bar_rows:
                is_pickup = onset < 0 and start <= -count_full_ticks(onset)
                bar_rows.append([onset if is_pickup else min(start, onset), bar, printed, onset])
            elif onset > bar_rows[-1][3] and (
                bar != bar_rows[-1][1]
                or start > max(bar_rows[-1][3], bar_rows[-1][0] + tolerance_ticks)
            ):
                bar_rows.append(
                    [start if bar_rows[-1][3] < start <= onset else onset, bar, printed, onset]
                )
            bar_rows[-1][3] = onset
        if bar_rows[0][0] > 0 and bar_rows[0][1] > 1 and bar_rows[0][0] % count_full_ticks(0) == 0:
            silent_bars = bar_rows[0][0] // count_full_ticks(0)
            bar_rows.insert(0, [0, bar_rows[0][1] - silent_bars, bar_rows[0][2] - silent_bars, 0])
        rows = []
        for (start, bar, printed, last_onset), following in zip(
            bar_rows, [*bar_rows[1:], None], strict=True
        ):
            end = following[0] if following else max(end_tick, last_onset + 1)
            while start < end:
                full_end = start + count_full_ticks(start)
                # Time left over is an empty bar, unless the numbers leave no room for one.
                is_overfull = last_onset >= full_end or (following and following[1] == bar + 1)
                stop = end if is_overfull else min(full_end, end) if following else full_end
                rows.append((printed, str(printed), start, stop - start, *get_metre(start), bar))
                start, bar, printed = stop, bar + 1, printed + 1
                check_measure_count(len(rows))
        return self._add_keys(rows)

    def _add_keys(self, rows: list[tuple[int, str, int, int, int, int, int]]) -> Measures:
        names = ("bar", "bar_label", "onset_tick", "duration_ticks", "beats", "beat_type")
        measures = Measures.from_rows(names, [row[:-1] for row in rows])
        file_bars = np.array([row[-1] for row in rows])
        changes = []
        for change in self.list_properties("keySignature"):
            tick = self._to_ticks(
                self.to_quarters(np.array([change.onset_beats + ROUNDING_ERROR_BEATS]))
            )[0]
            distance = np.abs(measures.onset_tick - tick).astype(float)
            if change.is_displaced and change.bar in file_bars:
                distance[file_bars != change.bar] = np.inf
            if key := parse_key(change.value):
                changes.append((int(distance.argmin()), key))
        for rank, (first, key) in enumerate(sorted(changes, key=lambda change: change[0])):
            span = slice(first if rank else 0, None)
            measures.key_fifths[span], measures.key_mode[span] = key
        # Where bar numbers recur, a repeat goes through the earlier keys without stating them.
        stated_at = sorted({first for first, _ in changes} | {len(measures)})
        _, first_visits, bar_rank = np.unique(file_bars, return_index=True, return_inverse=True)
        for index in (np.flatnonzero(np.diff(file_bars) < 0) + 1).tolist():
            span = slice(index, stated_at[bisect_left(stated_at, index)])
            for values in (measures.key_fifths, measures.key_mode):
                values[span] = values[first_visits[bar_rank[span]]]
        return align_short_measures(measures, self.ticks_per_quarter)


def _parse_quarters_column(texts: StringArray) -> Floats:
    return map_distinct(texts, lambda text: float(parse_quarters(text)), float)
