from itertools import product

import numpy as np
import pytest

from corpus.ml.viterbi import decode_viterbi


@pytest.mark.parametrize("step_count", [1, 2, 5])
@pytest.mark.parametrize("form", ["matrix", "matrix per move", "change score"])
def test_the_path_has_the_highest_score_of_all_paths(form, step_count):
    rng, moves = np.random.default_rng(0), np.arange(step_count - 1)
    paths = np.array(list(product(range(3), repeat=step_count)))
    for _ in range(20):
        scores = rng.normal(size=(step_count, 3))
        if form == "change score":
            transitions = -2 * rng.random(len(moves))
            matrices = transitions[:, None, None] * (1 - np.eye(3))
        else:
            transitions = rng.normal(size=(3, 3) if form == "matrix" else (len(moves), 3, 3))
            matrices = np.broadcast_to(transitions, (len(moves), 3, 3))
        totals = scores[np.arange(step_count), paths].sum(axis=1)
        totals += matrices[moves, paths[:, :-1], paths[:, 1:]].sum(axis=1)

        assert decode_viterbi(scores, transitions).tolist() == paths[totals.argmax()].tolist()
