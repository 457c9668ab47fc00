import json

import numpy as np
import pytest

from corpus.ml.boosting import BinnedFeatures, BoostingConfig, fit_boosted_trees
from corpus.ml.metrics import compute_r2
from corpus.ml.oblivious_trees import BoostedTrees


@pytest.mark.slow
def test_boosting_learns_an_interaction_with_missing_inputs_and_round_trips_json():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(6, 4000)).astype(np.float32)
    inputs[2, ::3] = np.nan
    values = (inputs[0] > 0) * inputs[1] + np.isnan(inputs[2])
    config = BoostingConfig(tree_count=100, depth=4, learning_rate=0.2, feature_fraction=0.7)

    trees = fit_boosted_trees(
        BinnedFeatures.from_features(inputs[:, :3000]), values[:3000], config, rng
    )

    predicted = trees.predict(inputs[:, 3000:])
    assert compute_r2(values[3000:], predicted) > 0.95
    copy = BoostedTrees.from_json(json.loads(json.dumps(trees.to_json(), allow_nan=False)))
    assert (copy.predict(inputs[:, 3000:]) == predicted).all()
