"""What a model asks the dataset reader for, and what the reader returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

import numpy as np
import pyarrow as pa

from corpus.music.columns import Ints
from corpus.rendering.features import MelodyColumns, ScoreFeatures

# The columns that describe a performance. Every model can be evaluated by each of them.
GROUP_FIELDS = ("piece", "performer", "performance", "work", "dataset")

# Which computed labels must be current: all of them, only the melody, or all for piano scores
# and none for transcribed solos, which bring their own melody and phrases.
type AnalysisScope = Literal["all", "melody", "piano"]


@dataclass(frozen=True)
class DatasetSpec:
    """The columns to read: `features` of the melody notes, and `targets` of the played notes.

    With `include_scores`, the reader also returns each score as the renderer reads it.
    """

    features: MelodyColumns | None
    target_view: str
    targets: tuple[str, ...]
    include_scores: bool = False
    analyses: AnalysisScope = "all"


@dataclass(frozen=True, eq=False)
class NoteDataset:
    """The played notes of some performances, with each score note's features stored once."""

    performances: pa.Table  # `performance_id`, `unfolding_id` and the `GROUP_FIELDS`.
    notes: pa.Table  # One row per played note. A performance's notes are adjacent.
    performance_rows: Ints  # For each note, its row in `performances`.
    features: pa.Table  # One row per melody note of each unfolding.
    feature_rows: Ints  # For each note, its row in `features`. Empty if that has no columns.
    scores: dict[int, ScoreFeatures] = field(default_factory=dict)  # By `unfolding_id`.

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Return one dataset with the notes of all `batches`."""
        performance_rows, feature_rows = [], []
        performance_count = feature_count = 0
        for batch in batches:
            performance_rows.append(batch.performance_rows + performance_count)
            feature_rows.append(batch.feature_rows + feature_count)
            performance_count += batch.performances.num_rows
            feature_count += batch.features.num_rows
        return cls(
            pa.concat_tables(batch.performances for batch in batches),
            pa.concat_tables(batch.notes for batch in batches),
            np.concatenate(performance_rows),
            pa.concat_tables(batch.features for batch in batches),
            np.concatenate(feature_rows),
            {key: score for batch in batches for key, score in batch.scores.items()},
        )

    def get_column(self, name: str) -> pa.ChunkedArray:
        """Return a target, feature or performance field with one value per played note."""
        if name in self.notes.column_names:
            return self.notes[name]
        if name in self.performances.column_names:
            return self.performances[name].take(self.performance_rows)
        return self.features[name].take(self.feature_rows)

    def to_table(self, names: Sequence[str]) -> pa.Table:
        """Return the columns `names` with one row per played note."""
        return pa.table({name: self.get_column(name) for name in names})


class NoteSource(Protocol):
    """A set of performances, as learners see it. They never open the store themselves."""

    @property
    def name(self) -> str:
        """The name of the set."""

    def read_batches(self, spec: DatasetSpec) -> Iterator[NoteDataset]:
        """Yield all notes in bounded memory. Raise CorpusError if there are none."""

    def sample(self, max_notes: int) -> NoteSource:
        """Return a fixed sample of about `max_notes` played notes, or `self` if it has no more."""
