import numpy as np
import pytest

from corpus.errors import CorpusError
from corpus.ml.cross_validation import assign_folds


@pytest.mark.parametrize("seed", range(5))
def test_a_work_stays_in_one_fold_and_no_fold_is_empty(seed):
    works = np.repeat([0, 2, 3, 5, 6], [500, 3, 40, 40, 7])

    folds = assign_folds(works, 4, np.random.default_rng(seed))

    assert set(folds) == {0, 1, 2, 3}
    assert all(len(set(folds[works == work])) == 1 for work in set(works))


@pytest.mark.parametrize(("folds", "message"), [(1, "at least 2"), (4, "at most 3 folds")])
def test_impossible_folds_are_refused(folds, message):
    with pytest.raises(CorpusError, match=message):
        assign_folds(np.arange(3), folds, np.random.default_rng(0))
