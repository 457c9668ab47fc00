"""Note values, dots and tuplets for one voice in one measure. Lengths are in quarters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from math import lcm

from corpus.formats.score_builder.time_grid import count_bar_ticks

TYPES = (
    *("long", "breve", "whole", "half", "quarter", "eighth", "16th"),
    *("32nd", "64th", "128th", "256th", "512th", "1024th"),
)
QUARTER = TYPES.index("quarter")
# Length -> (index in TYPES, dots), longest first.
SHAPES = {
    Fraction(16, 2**index) * (2 - Fraction(1, 2**dots)): (index, dots)
    for index in range(len(TYPES))
    for dots in (2, 1, 0)
}


@dataclass(frozen=True)
class NotatedMetre:
    """A time signature on a tick grid."""

    ticks_per_quarter: int
    beats: int
    beat_type: int

    @property
    def is_compound(self) -> bool:
        """Whether notes are beamed in threes, which includes 3/8."""
        return self.beats % 3 == 0 and (self.beats > 3 or self.beat_type >= 8)

    @property
    def beat_quarters(self) -> Fraction:
        """The length of the beat by which notes are beamed and split."""
        if self.is_compound:
            return Fraction(12, self.beat_type)
        return max(Fraction(4, self.beat_type), Fraction(1))

    @property
    def bar_ticks(self) -> int:
        """The length of a full bar."""
        return count_bar_ticks((self.beats, self.beat_type), self.ticks_per_quarter)


@dataclass(frozen=True)
class NoteValue:
    """One printed note or rest."""

    ticks: int
    type_index: int
    dots: int = 0
    beat_index: int = 0
    ratio: tuple[int, int] | None = None  # So many notes in the time of so many.
    opens_tuplet: bool = False
    closes_tuplet: bool = False

    @property
    def flags(self) -> int:
        """The number of flags or beams."""
        return max(0, self.type_index - QUARTER)


@dataclass(frozen=True)
class _Span:
    index: int
    start: Fraction
    end: Fraction


@lru_cache(maxsize=4096)
def spell_rhythm(
    edge_ticks: tuple[int, ...], is_rest: tuple[bool, ...], metre: NotatedMetre
) -> tuple[tuple[NoteValue, ...], ...]:
    """Return the values of each span between edges, which count from the start of a full bar."""
    edges = [Fraction(tick, metre.ticks_per_quarter) for tick in edge_ticks]
    spans = [_Span(index, *ends) for index, ends in enumerate(pairwise(edges))]
    values: list[list[NoteValue]] = [[] for _ in spans]
    for group in _group_spans(spans, metre):
        ratio = _compute_tuplet_ratio(group)
        stretch = Fraction(*ratio) if ratio else Fraction(1)
        printed = [
            (span, length)
            for span in group
            for length in (
                _split_greedily((span.end - span.start) * stretch)
                if ratio
                else _split_at_beats(span.start, span.end, metre, is_rest[span.index])
            )
        ]
        position = group[0].start
        for rank, (span, length) in enumerate(printed):
            values[span.index].append(
                NoteValue(
                    int(length / stretch * metre.ticks_per_quarter),
                    *SHAPES.get(length, (len(TYPES) - 1, 0)),
                    beat_index=position // metre.beat_quarters,
                    ratio=ratio,
                    opens_tuplet=ratio is not None and rank == 0,
                    closes_tuplet=ratio is not None and rank == len(printed) - 1,
                )
            )
            position += length / stretch
    return tuple(map(tuple, values))


def _compute_odd_factor(number: int) -> int:
    return number // (number & -number)


def _split_runs(spans: Sequence[_Span]) -> Iterator[list[_Span]]:
    """Yield the shortest runs of spans that end where plain values can reach."""
    run: list[_Span] = []
    for span in spans:
        run.append(span)
        if span is spans[-1] or _compute_odd_factor(span.end.denominator) == 1:
            yield run
            run = []


def _group_spans(spans: Sequence[_Span], metre: NotatedMetre) -> Iterator[list[_Span]]:
    """Yield single plain spans and whole tuplets, cutting at beats a run that is neither."""
    for run in _split_runs(spans):
        ratio = _compute_tuplet_ratio(run)
        if ratio is None or (
            (run[-1].end - run[0].start).numerator in (1, 2, 4, 8, ratio[1])
            and all((span.end - span.start) * Fraction(*ratio) in SHAPES for span in run)
        ):
            yield run
        else:
            yield from _split_runs(
                [
                    _Span(span.index, *ends)
                    for span in run
                    for ends in pairwise(_list_beat_boundaries(span.start, span.end, metre))
                ]
            )


def _compute_tuplet_ratio(run: Sequence[_Span]) -> tuple[int, int] | None:
    lengths = [span.end - span.start for span in run]
    actual = lcm(*(_compute_odd_factor(length.denominator) for length in lengths))
    if actual == 1:
        return None
    normal = 3 if all(length.numerator % 3 == 0 for length in lengths) else 2
    while 2 * normal < actual:
        normal *= 2
    return actual, normal


def _list_beat_boundaries(start: Fraction, end: Fraction, metre: NotatedMetre) -> list[Fraction]:
    """Return a span's ends with, between them, its first and last beat."""
    beat = metre.beat_quarters
    inner = (-(-start // beat) * beat, end // beat * beat)
    on_ticks = (cut for cut in inner if (cut * metre.ticks_per_quarter).denominator == 1)
    return sorted({start, end, *(cut for cut in on_ticks if start < cut < end)})


def _split_greedily(length: Fraction) -> list[Fraction]:
    lengths = []
    while length:
        fitting = (v for v, (_, dots) in SHAPES.items() if v == length or (v < length and not dots))
        lengths.append(next(fitting, length))
        length -= lengths[-1]
    return lengths


def _split_at_beats(
    start: Fraction, end: Fraction, metre: NotatedMetre, is_rest: bool
) -> list[Fraction]:
    """Keep a note whole where one value fits. Split other notes, and rests, to show the beat."""
    if not is_rest and end - start in SHAPES:
        return [end - start]
    beat, lengths = metre.beat_quarters, []
    for position, stop in pairwise(_list_beat_boundaries(start, end, metre)):
        if position % beat or stop % beat:
            lengths += _split_greedily(stop - position)[:: 1 if stop % beat else -1]
            continue
        while position < stop:
            fitting = (
                value
                for value in SHAPES
                if value <= stop - position
                and value % beat == 0
                and not (is_rest and (position % value or _compute_odd_factor(value // beat) > 1))
            )
            lengths.append(next(fitting, stop - position))
            position += lengths[-1]
    return lengths
