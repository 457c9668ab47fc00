import numpy as np
import pytest

from corpus.matching.pairs import NotePairs, compute_ordered_probabilities


def test_probabilities_sum_over_all_monotonic_matchings():
    pairs = NotePairs(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]))
    odds = np.array([2.0, 3.0, 5.0, 7.0])

    probabilities = compute_ordered_probabilities(pairs, np.log(odds), np.array([60, 60]))

    # No pair, any one, or the first with the last: the other two together would cross.
    assert probabilities == pytest.approx(np.array([2 + 14, 3, 5, 7 + 14]) / (1 + 17 + 14))
