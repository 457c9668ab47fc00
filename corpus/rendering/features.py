"""The features of a score's notes, the expression that models predict, and measured targets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.music.arrays import find_indices, read_flags, read_floats
from corpus.music.columns import Bools, Floats, Ints
from corpus.music.score import Score
from corpus.music.versioning.relink import encode_note_keys
from corpus.rendering.tempo_marks import compute_marked_tempos

TARGETS = ("log_beat_period", "standard_velocity", "log_articulation")


@dataclass(frozen=True)
class MelodyColumns:
    """What a model reads about each melody note. The view knows nothing of a performance."""

    view: str
    names: tuple[str, ...]
    labels: str = "computed"  # Or published: what the view `chosen_labels` picks.
    user_views: tuple[tuple[str, str], ...] = ()  # Names and queries, which add columns.


@dataclass(frozen=True, eq=False)
class ScoreFeatures:
    """The struck notes along a path through a score, in order of onset.

    `notes` holds rows of the view `voice_features`. `melody` has a row for each melody note among
    them, from the view that the model reads.
    """

    score: Score
    path: Ints
    notes: pa.Table
    melody: pa.Table

    def __len__(self) -> int:
        return int(self.notes.num_rows)

    @cached_property
    def onset_quarter(self) -> Floats:
        return read_floats(self.notes, "onset_quarter")

    @cached_property
    def written_index(self) -> Ints:
        return read_floats(self.notes, "written_index").astype(np.int64)

    @cached_property
    def pass_number(self) -> Ints:
        return read_floats(self.notes, "pass_number").astype(np.int64)

    @cached_property
    def melody_rows(self) -> Ints:
        return np.flatnonzero(read_flags(self.notes, "is_melody"))

    @cached_property
    def _marked_tempos(self) -> tuple[Floats, Bools]:
        ticks = self.score.notes.onset_tick[self.written_index]
        return compute_marked_tempos(self.score, ticks, read_floats(self.notes, "tempo_level"))

    @cached_property
    def marked_period_sec(self) -> Floats:
        """Seconds a quarter at each note, by the score's tempo marks."""
        return 60 / self._marked_tempos[0]

    @property
    def guessed_tempo_fraction(self) -> float:
        """The fraction of the notes whose `marked_period_sec` comes from no metronome mark."""
        return float(self._marked_tempos[1].mean())

    @cached_property
    def median_period_sec(self) -> float:
        """The median of `marked_period_sec` over the melody."""
        periods = self.marked_period_sec
        return float(np.median(periods[self.melody_rows] if len(self.melody_rows) else periods))

    def get_melody_column(self, name: str, missing: float = np.nan) -> Floats:
        """Return a column of `notes` for the melody notes."""
        return read_floats(self.notes, name, missing)[self.melody_rows]

    def propagate_from_melody(self, melody_values: Floats) -> Floats:
        """Return, for each note, the value of the latest melody note, or 0 before the first."""
        onsets = self.onset_quarter
        latest = np.searchsorted(onsets[self.melody_rows], onsets, "right")
        return np.append(0.0, melody_values)[latest]

    def find_rows(self, written_index: Ints, pass_number: Ints) -> Ints:
        """Return the row of each score note, or -1 for one that is not on the path."""
        keys = encode_note_keys(self.written_index, self.pass_number)
        return find_indices(keys, encode_note_keys(written_index, pass_number))


@dataclass(frozen=True, eq=False)
class Expression:
    """A model's prediction, with a value for each note of a score. All zeros is deadpan.

    The units are those of the view `expression_targets`. Notes that start together share their
    `sections` and `timing`, which add up to the log beat period.
    """

    sections: Floats  # Written changes of tempo, which no amount of expression exaggerates.
    timing: Floats
    velocity: Floats
    articulation: Floats

    @classmethod
    def create_deadpan(cls, features: ScoreFeatures) -> Expression:
        """Return an expression of zeros."""
        return cls(*np.zeros((4, len(features))))

    def scale(self, amount: float) -> Expression:
        """Return the expression multiplied by `amount`; `sections` by at most 1."""
        return Expression(
            self.sections * min(amount, 1),
            self.timing * amount,
            self.velocity * amount,
            self.articulation * amount,
        )

    def with_melody(
        self, features: ScoreFeatures, timing: Floats, velocity: Floats, articulation: Floats
    ) -> Expression:
        """Return the sum with melody deviations. Other voices follow all but `articulation`."""
        melody_articulation = np.zeros(len(features))
        melody_articulation[features.melody_rows] = articulation
        return Expression(
            self.sections,
            self.timing + features.propagate_from_melody(timing),
            self.velocity + features.propagate_from_melody(velocity),
            self.articulation + melody_articulation,
        )


@dataclass(frozen=True, eq=False)
class PerformanceTargets:
    """A score's features, and the targets of its performances: arrays of performances by notes."""

    features: ScoreFeatures
    performances: list[dict[str, Any]]  # The fields of each, such as its name and performer.
    targets: dict[str, Floats]

    @property
    def work(self) -> str:
        return self.performances[0]["work"] or ""

    def get_melody_targets(self, target: str) -> Floats:
        """Return `target` as an array of performances by melody notes."""
        return self.targets[target][:, self.features.melody_rows]
