"""Labels on a score or on a performance."""

from dataclasses import dataclass

import numpy as np

from corpus.music.columns import NO_INDEX, Columns, Floats, Ints, StringArray, column


@dataclass(frozen=True, eq=False)
class ScoreLabels(Columns):
    """Labels on written positions (key, harmony, phrase...) or notes (melody, spelling)."""

    kind: StringArray = column(object)
    onset_tick: Ints = column(int)
    end_tick: Ints = column(int)
    label: StringArray = column(object, "")
    value: Floats = column(float, np.nan)
    written_index: Ints = column(int, NO_INDEX)


@dataclass(frozen=True, eq=False)
class TimeLabels(Columns):
    """Labels on a performance's time, such as beats."""

    kind: StringArray = column(object)
    time_sec: Floats = column(float)
    end_sec: Floats = column(float, np.nan)
    label: StringArray = column(object, "")
    value: Floats = column(float, np.nan)
