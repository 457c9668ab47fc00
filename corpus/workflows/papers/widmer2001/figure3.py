"""Widmer's Figure 3: the opening of K. 331, by the pianist and by rules that never saw it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from corpus.learning.base import RenderOptions
from corpus.learning.dataset import DatasetSpec
from corpus.learning.rules.learner import RuleSetModel
from corpus.learning.rules.model import RuleModel
from corpus.ml.metrics import Row, evaluate_targets
from corpus.music.arrays import read_floats
from corpus.reporting.charts import Panel, Series
from corpus.store import Store
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.sets import PerformanceSet
from corpus.workflows.models import SetReader

_LAST_BAR = 8
_TITLE = "Figure 3: K. 331, first movement, first part"


@dataclass(frozen=True, eq=False)
class Figure3:
    """`rows` give each note's tempo over the passage's median; `metrics` score the logarithms."""

    title: str
    description: str
    rows: list[Row]
    metrics: list[Row]
    panel: Panel


def reproduce_figure3(
    store: Store, batik: PerformanceSet, learn: Callable[[PerformanceSet], RuleModel]
) -> Figure3 | None:
    """Return the figure, or None unless `batik` has that movement and another sonata."""
    test_performance = next(filter(_is_first_movement, batik.performances), None)
    other_works = [
        row for row in batik.performances if test_performance and row.work != test_performance.work
    ]
    if test_performance is None or not other_works:
        return None
    training = replace(batik, performances=other_works)
    model = learn(training)
    predictor = RuleSetModel(model).create_predictor(RenderOptions(), SetReader(store, training))
    names = (*predictor.melody_columns.names, "bar", "onset_quarter")
    target, columns = "log_beat_period", replace(predictor.melody_columns, names=names)
    spec = DatasetSpec(columns, "melody_targets", (target,), analyses="melody")
    (dataset,) = SetReader(store, batik.select_performances([test_performance])).read_batches(spec)
    notes = dataset.to_table([*names, target])
    notes = notes.slice(0, int(np.append(read_floats(notes, "bar") > _LAST_BAR, True).argmax()))
    played = read_floats(notes, target)
    played = played - np.nanmedian(played)
    predicted = np.nan_to_num(predictor.predict_deviations(notes)["local_timing"])
    metrics = evaluate_targets(
        {target: played}, {target: predicted}, {"deadpan": {target: 0 * predicted}}
    )
    quarters, tempos = (
        read_floats(notes, "onset_quarter"),
        np.exp(-np.array([played, predicted])).round(3),
    )
    rows = [
        {"bar": bar, "onset_quarter": quarter, "pianist": pianist, "learner": learner}
        for bar, quarter, pianist, learner in zip(
            notes["bar"].to_pylist(), quarters.tolist(), *tempos.tolist(), strict=True
        )
        if pianist == pianist
    ]
    rule_count = sum(model.rule_counts.get(name, 0) for name in ("lengthen", "shorten"))
    description = (
        f"Bars 1 to {_LAST_BAR} with their repeat. {rule_count} timing rules, learned without this "
        "sonata, say which notes deviate, and the three nearest training notes that a rule covers "
        "say how much. Above 1, a note is shortened. The paper gives a plot and no figure."
    )
    series = [Series("pianist", quarters, tempos[0]), Series("learner", quarters, tempos[1])]
    panel = Panel(_TITLE, "line", "quarters from the start", "relative tempo", series)
    return Figure3(_TITLE, description, rows, metrics, panel)


def _is_first_movement(row: StoredPerformance) -> bool:
    return bool(re.search(r"331\D*1(?!\d)", row.piece or ""))
