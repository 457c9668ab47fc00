import numpy as np
import pyarrow as pa
import pytest

from corpus.learning.rules.knn_regressor import MEASURES, KnnRegressor, NeighbourIndex
from corpus.learning.rules.parser import RuleVocabulary, parse_rule
from corpus.rendering.features import MelodyColumns


def test_the_prediction_is_the_mean_of_the_three_nearest_positive_examples():
    vocabulary = RuleVocabulary(
        {"size": "number", "way": "text"}, {"way": ("up", "down")}, ("lengthen",)
    )
    rule = parse_rule("way = up => lengthen", vocabulary)
    examples = pa.table(
        {"size": [1, 2, 3, 9, 2, 2], "way": ["up"] * 5 + ["down"]}
        | {measure: [0.1, 0.2, 0.6, 5.0, -4.0, 7.0] for measure in MEASURES}
    )
    regressor = KnnRegressor([rule], examples, MelodyColumns("", ("size", "way")), ["size"])

    predicted = regressor.predict_deviations(pa.table({"size": [2, 2], "way": ["up", "down"]}))

    assert predicted["local_timing"] == pytest.approx([0.3, np.nan], nan_ok=True)
    assert np.isnan(predicted["local_velocity"]).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_search_equals_a_plain_one_that_keeps_ties(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 40)
    points, queries = rng.integers(0, 4, (count, 3)) / 3, rng.integers(0, 4, (20, 3)) / 3
    values = rng.normal(size=count)

    predicted = NeighbourIndex.from_points(points, values).predict(queries)

    distances = ((queries[:, None] - points) ** 2).sum(axis=2).round(9)
    expected = [values[row <= np.sort(row)[:3].max()].mean() for row in distances]
    assert predicted == pytest.approx(expected)
