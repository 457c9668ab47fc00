"""Training examples, finished trees and ranked populations. None needs compiled code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from corpus.errors import NotFoundError
from corpus.ml.metrics import Row, has_variance
from corpus.music.columns import Bools, Floats, Ints

TARGETS = ("duration_ratio", "onset_deviation", "relative_energy")
DEADPAN = (1.0, 0.0, 0.0)
PAPER_INPUT_COUNT = 6  # They come first.


@dataclass(frozen=True)
class TreeExamples:
    """One row for each note. A fragment's notes are contiguous, in playing order."""

    input_names: tuple[str, ...]
    inputs: Floats  # NaN is unknown, and fails every test.
    targets: Floats  # A column for each of `TARGETS`. One that can't be learned is constant.
    fragments: Ints  # The performance of each note.
    groups: Ints  # Notes that must stay together when some are held out for validation.

    def take(self, rows: Bools | Ints) -> Self:
        numbers = self.inputs[rows], self.targets[rows]
        return type(self)(self.input_names, *numbers, self.fragments[rows], self.groups[rows])

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def target_deviations(self) -> Floats:
        """Each target's standard deviation, or infinity for a constant: that weighs nothing."""
        return np.where([has_variance(v) for v in self.targets.T], self.targets.std(axis=0), np.inf)


@dataclass(frozen=True, eq=False)
class RegressionTree:
    """Nodes in prefix order. A note takes the first branch if it is below the threshold."""

    split_features: Ints  # The input of each node's test, or -1 at a leaf.
    thresholds: Floats
    values: Floats  # A leaf's three predictions.
    note_counts: Ints  # The training notes that reach a leaf.

    @property
    def leaf_count(self) -> int:
        return (len(self.split_features) + 1) // 2

    @cached_property
    def second_children(self) -> Ints:
        """Each test's second branch. Its first is the next node."""
        children, open_tests = np.zeros_like(self.split_features), []
        for node, features in enumerate(self.split_features[:-1].tolist()):
            if features >= 0:
                open_tests.append(node)
            else:
                children[open_tests.pop()] = node + 1
        return children

    def find_leaves(self, inputs: Floats) -> Ints:
        """Return the node index of the leaf that each row of `inputs` reaches."""
        reached, pending = np.zeros(len(inputs), np.int64), [(0, np.arange(len(inputs)))]
        while pending:
            node, rows = pending.pop()
            if self.split_features[node] < 0:
                reached[rows] = node
            elif len(rows):
                passes = inputs[:, self.split_features[node]][rows] < self.thresholds[node]
                pending += [(node + 1, rows[passes]), (self.second_children[node], rows[~passes])]
        return reached

    def predict(self, inputs: Floats) -> Floats:
        """Return the three targets for each row of `inputs`."""
        return self.values.take(self.find_leaves(inputs), axis=0)

    def iter_paths(self) -> Iterator[tuple[int, tuple[tuple[int, bool], ...]]]:
        """Yield each node with the tests above it, and whether its notes passed them."""
        pending: list[tuple[int, tuple[tuple[int, bool], ...]]] = [(0, ())]
        while pending:
            node, path = pending.pop()
            yield node, path
            if self.split_features[node] >= 0:
                pending.append((int(self.second_children[node]), (*path, (node, False))))
                pending.append((node + 1, (*path, (node, True))))

    @cached_property
    def depth(self) -> int:
        return max(len(path) for _, path in self.iter_paths())

    def truncate(self, depth: int) -> Self:
        """Return the tree with each test at `depth` as a leaf that has its notes' means."""
        depths = np.array([len(path) for _, path in self.iter_paths()])
        retained = np.flatnonzero(depths <= depth)
        # An unreached leaf keeps a little weight, so that every mean is defined.
        notes = np.where(self.split_features < 0, self.note_counts, 0)
        weights = np.where(self.split_features < 0, notes + 1e-9, 0)[:, None]
        totals = np.add.reduceat(weights, retained)
        values = np.add.reduceat(self.values * weights, retained) / np.where(totals > 0, totals, 1)
        features = np.where(depths[retained] < depth, self.split_features[retained], -1)
        return type(self)(
            features, self.thresholds[retained], values, np.add.reduceat(notes, retained)
        )

    def format_test(self, node: int, names: Sequence[str], passes: bool = True) -> str:
        """Return the condition at `node`, or its negation if not `passes`."""
        operator = "<" if passes else ">="
        return f"{names[self.split_features[node]]} {operator} {self.thresholds[node]:.10g}"

    def list_leaves(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """Return each leaf as a rule: its conditions, its predictions and its training notes."""
        rows = []
        for node, path in self.iter_paths():
            if self.split_features[node] < 0:
                # Of two tests of one input that go the same way, the lower one is the tighter.
                tightest = {
                    (self.split_features[test], passes): (test, passes) for test, passes in path
                }
                tests = (
                    self.format_test(test, names, passes) for test, passes in tightest.values()
                )
                values = dict(zip(TARGETS, self.values[node].tolist(), strict=True))
                conditions = {"conditions": " and ".join(tests) or "always"}
                rows.append(conditions | values | {"notes": int(self.note_counts[node])})
        return rows

    def to_text(self, names: Sequence[str]) -> str:
        """Return the tree as indented if/else lines."""
        lines = []
        for node, path in self.iter_paths():
            indent = "  " * len(path)
            if path and not path[-1][1]:
                lines.append(f"{indent[2:]}else:")
            if self.split_features[node] >= 0:
                lines.append(f"{indent}if {self.format_test(node, names)}:")
            else:
                lines.append(f"{indent}{self._format_leaf(node)}")
        return "\n".join(lines)

    def _format_leaf(self, node: int) -> str:
        duration, onset, energy = self.values[node]
        parts = (f"duration ×{duration:.2f}", f"onset {onset:+z.3f}", f"energy {energy:+z.0%}")
        return ", ".join([*parts, f"{self.note_counts[node]:,} notes"])

    def to_json(self) -> dict[str, Any]:
        is_leaf = self.split_features < 0
        return {
            "tested": self.split_features.tolist(),
            "thresholds": self.thresholds[~is_leaf].tolist(),
            "values": self.values[is_leaf].tolist(),
            "notes": self.note_counts[is_leaf].tolist(),
        }

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        features = np.array(body["tested"])
        is_leaf, size = features < 0, len(features)
        tree = cls(
            features, np.zeros(size), np.zeros((size, len(TARGETS))), np.zeros_like(features)
        )
        tree.thresholds[~is_leaf] = body["thresholds"]
        tree.values[is_leaf], tree.note_counts[is_leaf] = body["values"], body["notes"]
        return tree


@dataclass(frozen=True)
class RankedTree:
    tree: RegressionTree
    is_in_model: bool  # Whether it is the best of its island.
    metrics: Row  # Its fitness and the components of that.


@dataclass(frozen=True)
class Population:
    """The result of an evolution: its trees by rank, its model and its learning curve."""

    input_names: tuple[str, ...]
    ranked_trees: list[RankedTree]  # The fittest first.
    model: list[RegressionTree]  # Each island's best, with leaves that add up to the prediction.
    curve: list[Row]

    def get_ranked_tree(self, rank: int) -> RankedTree:
        """Return the tree of `rank`, counted from 1."""
        if not 1 <= rank <= len(self.ranked_trees):
            raise NotFoundError(
                f"The population has ranks 1 to {len(self.ranked_trees)}, not {rank}."
            )
        return self.ranked_trees[rank - 1]

    def predict(self, inputs: Floats, rank: int | None = None) -> Floats:
        """Return the three targets for each row, by the whole model or by one tree."""
        trees = self.model if rank is None else [self.get_ranked_tree(rank).tree]
        return sum_predictions(trees, inputs)

    def to_rows(self) -> list[Row]:
        """Return a row of metrics for each tree, by rank."""
        return [
            {"rank": rank, **entry.metrics}
            | {"leaves": entry.tree.leaf_count, "is_in_model": entry.is_in_model}
            for rank, entry in enumerate(self.ranked_trees, start=1)
        ]

    def to_json(self) -> dict[str, Any]:
        ranked = [
            {"tree": row.tree.to_json(), "is_in_model": row.is_in_model, "figures": row.metrics}
            for row in self.ranked_trees
        ]
        model = [tree.to_json() for tree in self.model]
        return {"inputs": self.input_names, "members": ranked, "model": model, "curve": self.curve}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        ranked = [
            RankedTree(RegressionTree.from_json(row["tree"]), row["is_in_model"], row["figures"])
            for row in body["members"]
        ]
        model = [RegressionTree.from_json(tree) for tree in body["model"]]
        return cls(tuple(body["inputs"]), ranked, model, body["curve"])


def sum_predictions(trees: list[RegressionTree], inputs: Floats) -> Floats:
    """Return the sum of the predictions of `trees` for each row of `inputs`."""
    by_input = np.asfortranarray(inputs)
    return np.asarray(sum(tree.predict(by_input) for tree in trees))
