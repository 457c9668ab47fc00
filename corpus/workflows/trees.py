"""Reading, applying and drawing regression trees. `models.py` trains and evaluates them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, NotFoundError, format_option
from corpus.learning.trees.dataset import read_tree_batches
from corpus.learning.trees.tree import DEADPAN, TARGETS, Population, RegressionTree
from corpus.ml.metrics import RegressionMetrics, Row
from corpus.reporting.charts import COLOURS, render_plot
from corpus.reporting.tree_diagram import Drawing, DrawingBox, DrawingLine, DrawingText
from corpus.store import Store
from corpus.store.features.sampling import list_aligned
from corpus.store.tables.catalogue import find_performance
from corpus.store.tables.models import is_model_stale, load_evaluations, load_stored_model
from corpus.store.tables.sets import PerformanceSet, find_set
from corpus.workflows.models import SetReader, get_model_kinds

MAX_DRAWN_LEAVES = 128
_KIND = "trees"
_KEY_COLUMNS = ("performance", "score_note_id", "bar", "onset_quarter")
_LINE_INCHES, _INDENT_INCHES, _TEST_INCHES, _BAR_INCHES = 0.21, 0.2, 2.6, 1.7
_HEADINGS = (("Duration", "×{:.2f}"), ("Onset, quarters", "{:+z.3f}"), ("Energy", "{:+z.0%}"))


@dataclass(frozen=True)
class TreePredictions:
    """Notes as played and as predicted, with each target's metrics in `rows`."""

    notes: pa.Table
    rows: list[Row]
    warnings: list[str]


@dataclass(frozen=True)
class PopulationOverview:
    """What the dashboard shows of a model of trees."""

    trained_on: str | None
    performances: list[str]  # Those of that set.
    is_stale: bool
    curve: list[Row]
    trees: list[Row]
    evaluations: dict[str, list[Row]]  # By method.


def list_tree_models(store: Store) -> list[str]:
    """Return the sorted names of the models of trees."""
    return sorted(name for name, kind in get_model_kinds(store).items() if kind == _KIND)


def load_population(store: Store, model_name: str) -> Population:
    """Return the trees of a stored model, which must be of the kind `trees`."""
    with store.read() as session:
        return Population.from_json(load_stored_model(session, model_name, _KIND).body)


def load_population_overview(store: Store, model_name: str) -> PopulationOverview:
    """Return a model's training set, learning curve, ranking and stored evaluations."""
    with store.read() as session:
        stored = load_stored_model(session, model_name, _KIND)
        is_stale, evaluations = is_model_stale(session, model_name), load_evaluations(session)
        try:
            performances = list_aligned(find_set(session, stored.trained_on or ""))
        except NotFoundError:  # The set has been removed since.
            performances = []
    population = Population.from_json(stored.body)
    return PopulationOverview(
        stored.trained_on,
        [row.performance for row in performances],
        is_stale,
        population.curve,
        population.to_rows(),
        {row["method"]: row["result"] for row in evaluations if row["model"] == model_name},
    )


def predict_notes(
    store: Store,
    model_name: str,
    *,
    on: str | None = None,
    performance: str | None = None,
    rank: int | None = None,
) -> TreePredictions:
    """Return each usable note of the set `on` or of one `performance`, played and predicted."""
    population = load_population(store, model_name)
    if performance is not None and on is None:
        with store.read() as session:
            row = find_performance(session, performance)
        reader = SetReader(store, PerformanceSet(row.performance, [row], [row.score_id or 0]))
    elif on is not None and performance is None:
        reader = SetReader.from_name(store, on)
    else:
        raise CorpusError(f"Name either a set, with {format_option('on')}, or a performance.")
    tables, metrics, warnings, unusable_count = [], RegressionMetrics(), [], 0
    for data in read_tree_batches(reader, population.input_names):
        table = data.table.select([*_KEY_COLUMNS, *TARGETS])
        predicted = data.predict(population, rank)
        for target, values in predicted.items():
            table = table.append_column(f"predicted_{target}", pa.array(values.round(5)))
        tables.append(table)
        metrics.add(data.played, predicted, {})
        warnings, unusable_count = data.warnings, unusable_count + data.unusable_count
    if len(tables) > 1:
        summary = f"Notes left out: {unusable_count:,} with an unknown target."
        warnings = [summary] if unusable_count else []
    return TreePredictions(pa.concat_tables(tables), metrics.to_rows(), warnings)


def draw_ranked_tree(store: Store, model_name: str, rank: int) -> Drawing:
    """Return a diagram of the tree of `rank`."""
    population = load_population(store, model_name)
    return draw_tree(population.get_ranked_tree(rank).tree, population.input_names)


def render_tree_image(store: Store, model_name: str, rank: int, file_name: str = "png") -> bytes:
    """Return the diagram of the tree of `rank`, in the format of the suffix of `file_name`."""
    return render_plot(draw_ranked_tree(store, model_name, rank).to_figure(), file_name)


def draw_tree(tree: RegressionTree, input_names: Sequence[str]) -> Drawing:
    """Return a diagram with a line for each node and a bar for each prediction of a leaf.

    A large tree is truncated at the greatest depth with at most `MAX_DRAWN_LEAVES` leaves.
    """
    depth = tree.depth
    while (truncated := tree.truncate(depth)).leaf_count > MAX_DRAWN_LEAVES:
        depth -= 1
    left = _INDENT_INCHES * depth + _TEST_INCHES
    width, height = left + 3 * _BAR_INCHES + 0.9, _get_y(len(truncated.split_features)) + 0.1
    drawing = Drawing(width, height)
    boxes, lines, texts = drawing.boxes, drawing.lines, drawing.texts

    leaves = np.flatnonzero(truncated.split_features < 0).tolist()
    root = "all notes" if depth == tree.depth else f"all notes, to depth {depth} of {tree.depth}"
    for node, path in truncated.iter_paths():
        x, y = 0.1 + _INDENT_INCHES * len(path), _get_y(node)
        label = truncated.format_test(path[-1][0], input_names, path[-1][1]) if path else root
        texts.append(DrawingText(x, y, label))
        if path:
            corner_x, top = x - 0.7 * _INDENT_INCHES, _get_y(path[-1][0] + 0.45)
            points = [(corner_x, top), (corner_x, y), (x - 0.03, y)]
            lines.append(DrawingLine(points, "#999999", 0.8))
    texts.append(DrawingText(width - 0.1, _get_y(-1), "Notes", "right", "bold"))
    for leaf in leaves:
        count = truncated.note_counts[leaf]
        boxes.append(DrawingBox(0, _get_y(leaf - 0.45), width, 0.9 * _LINE_INCHES, "#f2f2f2"))
        texts.append(DrawingText(width - 0.1, _get_y(leaf), f"{count:,}", "right"))
    for column, (heading, template) in enumerate(_HEADINGS):
        x, values = left + 0.1 + column * _BAR_INCHES, truncated.values[leaves, column]
        deviations, axis_x = values - DEADPAN[column], x + 1.05
        lengths = 0.5 * deviations / (np.abs(deviations).max() or 1)
        texts.append(DrawingText(x, _get_y(-1), heading, weight="bold"))
        lines.append(DrawingLine([(axis_x, _get_y(-0.4)), (axis_x, height)], "#cccccc", 0.5))
        for leaf, value, length in zip(leaves, values, lengths, strict=True):
            start, top = axis_x + min(length, 0), _get_y(leaf - 0.3)
            boxes.append(DrawingBox(start, top, abs(length), 0.6 * _LINE_INCHES, COLOURS[column]))
            texts.append(DrawingText(x + 0.5, _get_y(leaf), template.format(value), "right"))
    return drawing


def _get_y(line: float) -> float:
    """Return a line's distance from the top in inches. The root is line 0, below the headings."""
    return (line + 1.7) * _LINE_INCHES
