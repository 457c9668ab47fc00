"""Metres, and beats counted in bars."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from corpus.errors import CorpusError
from corpus.music.columns import Bools, Floats, Ints


def is_compound_metre(numerator: int | Ints) -> Any:
    """Return whether a beat divides in three, for one time signature's numerator or an array.

    This is the definition of the SQL macro `count_beats`: 6/8 is compound, and 3/8 is not.
    """
    return (numerator % 3 == 0) & (numerator > 3)


class Metre(NamedTuple):
    """A time signature. A bar of 6/8 has two beats, and one of 3/8 has three."""

    numerator: int
    denominator: int

    @classmethod
    def from_beats(cls, beats_per_bar: int, is_compound: bool) -> Self:
        """Return the metre of `beats_per_bar` quarter or dotted quarter beats."""
        return cls(3 * beats_per_bar, 8) if is_compound else cls(beats_per_bar, 4)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the metre that `text` names, such as 6/8."""
        regex_match = re.fullmatch(r"\s*([1-9]|[12][0-9])\s*/\s*(1|2|4|8|16|32)\s*", text)
        if not regex_match:
            raise CorpusError(f"{text!r} is not a metre. Write one such as 3/4 or 6/8.")
        return cls(int(regex_match[1]), int(regex_match[2]))

    @property
    def is_compound(self) -> bool:
        return bool(is_compound_metre(self.numerator))

    @property
    def beats_per_bar(self) -> int:
        return self.numerator // 3 if self.is_compound else self.numerator

    @property
    def beat_quarters(self) -> float:
        return (12 if self.is_compound else 4) / self.denominator

    def __str__(self) -> str:
        return f"{self.numerator}/{self.denominator}"


@dataclass(frozen=True, eq=False)
class Beats:
    """A performance's beat times and downbeats, in one metre."""

    time_sec: Floats
    is_downbeat: Bools
    metre: Metre
    # Where a score gave the beats: their unfolded positions and printed bar numbers.
    quarter: Floats | None = None
    bar: Ints | None = None

    @property
    def beats_per_minute(self) -> float:
        return round(60 / float(np.median(np.diff(self.time_sec))), 1)
