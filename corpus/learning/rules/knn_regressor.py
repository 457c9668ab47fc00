"""k-nearest-neighbour regression of the size of a rule's effect. Widmer (2001), footnote 3.

The neighbours are training notes that the rule covers and that deviate in its direction. If
negative examples were among them, a rule for lengthening would often shorten.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus.learning.rules.rule import Rule
from corpus.learning.rules.table import EncodedColumn, NoteTable
from corpus.music.arrays import average_finite, find_unique_rows, read_floats
from corpus.music.columns import Floats, Ints
from corpus.music.curves import MAX_STACCATO_RATIO
from corpus.rendering.features import Expression, MelodyColumns, ScoreFeatures
from corpus.rendering.marks import compute_marked_expression

NEIGHBOUR_COUNT = 3
# The classes are defined relative to the preceding notes, and so are these measures.
MEASURE_BY_CLASS = {
    "lengthen": "local_timing",
    "shorten": "local_timing",
    "louder": "local_velocity",
    "softer": "local_velocity",
    "staccato": "log_articulation",
    "legato": "log_articulation",
}
MEASURES = tuple(dict.fromkeys(MEASURE_BY_CLASS.values()))
_RANGE_BY_CLASS = {
    **dict.fromkeys(("lengthen", "louder", "legato"), (0.0, np.inf)),
    **dict.fromkeys(("shorten", "softer"), (-np.inf, 0.0)),
    "staccato": (-np.inf, float(np.log(MAX_STACCATO_RATIO))),
}
_DISTANCE_BATCH_SIZE = 2_000_000
_DISTANCE_TOLERANCE = 1e-9


class KnnRegressor:
    """Predicts from `examples`: training notes with the `melody_columns` and the `MEASURES`.

    Distance is measured on the `context` attributes and on those that the rule tests.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        examples: pa.Table,
        melody_columns: MelodyColumns,
        context: Sequence[str],
    ) -> None:
        self.melody_columns = melody_columns
        self._training = NoteTable.from_arrow(examples.select(list(melody_columns.names)))
        embeddings = self._embed_columns(self._training)
        self._indices = []
        for rule in rules:
            values = read_floats(examples, MEASURE_BY_CLASS[rule.target_class])
            low, high = _RANGE_BY_CLASS[rule.target_class]
            rows = np.flatnonzero(
                _mask_covered(self._training, rule) & (values > low) & (values < high)
            )
            names = list(dict.fromkeys([*context, *(c.attribute for c in rule.conditions)]))
            if len(rows):
                points = _gather_points(embeddings, names, rows)
                self._indices.append(
                    (rule, names, NeighbourIndex.from_points(points, values[rows]))
                )

    def predict_deviations(self, melody: pa.Table) -> dict[str, Floats]:
        """Return each measure, which is NaN where no rule applies. Several rules are averaged."""
        table = NoteTable.from_arrow(melody.select(list(self.melody_columns.names)))
        embeddings = self._embed_columns(table)
        predictions = {measure: [np.full(table.length, np.nan)] for measure in MEASURES}
        for rule, names, index in self._indices:
            rows, predicted = (
                np.flatnonzero(_mask_covered(table, rule)),
                np.full(table.length, np.nan),
            )
            predicted[rows] = index.predict(_gather_points(embeddings, names, rows))
            predictions[MEASURE_BY_CLASS[rule.target_class]].append(predicted)
        return {measure: average_finite(np.array(rows)) for measure, rows in predictions.items()}

    def predict_expression(self, features: ScoreFeatures) -> Expression:
        """Return the marked expression plus the deviations that the rules predict."""
        marked = compute_marked_expression(features)
        timing, velocity, articulation = self.predict_deviations(features.melody).values()
        articulation -= marked.articulation[features.melody_rows]
        return marked.with_melody(features, *map(np.nan_to_num, (timing, velocity, articulation)))

    def _embed_columns(self, table: NoteTable) -> dict[str, tuple[Floats, np.ndarray]]:
        return {
            name: (_embed_levels(column, self._training.columns[name]), column.codes)
            for name, column in table.columns.items()
        }


@dataclass(frozen=True, eq=False)
class NeighbourIndex:
    """Distinct points, each with the number of notes there and the sum of their values."""

    points: Floats
    counts: Floats
    sums: Floats

    @classmethod
    def from_points(cls, points: Floats, values: Floats) -> NeighbourIndex:
        """Return an index of `points`, in which equal points are merged."""
        firsts, inverse = find_unique_rows(points)
        counts, sums = np.bincount(inverse), np.bincount(inverse, values)
        return cls(points[firsts], counts.astype(np.float64), sums.astype(np.float64))

    def predict(self, queries: Floats) -> Floats:
        """Return the mean value of each query's nearest notes, including ties with the last."""
        firsts, inverse = find_unique_rows(queries)
        distinct = queries[firsts]
        means, norms = np.zeros(len(distinct)), (self.points**2).sum(axis=1)
        k = min(NEIGHBOUR_COUNT, len(self.points))
        step = max(_DISTANCE_BATCH_SIZE // len(self.points), 1)
        for first in range(0, len(distinct), step):
            distances = norms - 2 * distinct[first : first + step] @ self.points.T
            nearest = np.argpartition(distances, range(k), axis=1)[:, :k]
            needed = (
                (self.counts[nearest].cumsum(axis=1) < NEIGHBOUR_COUNT).sum(axis=1).clip(0, k - 1)
            )
            rows = np.arange(len(distances))
            radius = distances[rows, nearest[rows, needed]]
            within = distances <= radius[:, None] + _DISTANCE_TOLERANCE
            means[first : first + step] = within @ self.sums / (within @ self.counts)
        return means[inverse]


def _mask_covered(table: NoteTable, rule: Rule) -> np.ndarray:
    return table.to_mask(table.find_covered(rule))


def _embed_levels(column: EncodedColumn, training: EncodedColumn) -> Floats:
    """Return a row of coordinates for each code.

    A number maps to its quantile among the training notes. Two categories are at distance 1.
    """
    if training.kind == "text":
        points = np.zeros((len(column.levels) + 1, len(training.levels)))
        points[:-1][column.levels[:, None] == training.levels] = 0.5**0.5
        return points
    counts = training.count_levels()
    if not counts.any():
        return np.zeros((len(column.levels) + 1, 1))
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    positions = np.interp(
        column.levels.astype(np.float64), training.levels.astype(np.float64), ranks
    )
    return np.append(positions, 0.5)[:, None]


def _gather_points(
    embeddings: dict[str, tuple[Floats, np.ndarray]], names: list[str], rows: Ints
) -> Floats:
    return np.hstack([embeddings[name][0][embeddings[name][1][rows]] for name in names])
