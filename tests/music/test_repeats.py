import random

import pytest

from corpus.music.repeats import MAX_PATH_FACTOR, compute_full_path
from corpus.music.score import Measures

JUMPS = ("segno", "coda", "fine", "tocoda", "dacapo", "dalsegno")


def compute_path(text):
    """Read measures such as `|: 1 2 :| fine`, with commas between them."""
    signs = [measure.split() for measure in text.split(",")]
    measures = Measures.from_arrays(
        bar=range(len(signs)),
        onset_tick=range(len(signs)),
        duration_ticks=[1] * len(signs),
        starts_repeat=["|:" in words for words in signs],
        repeat_times=[2 * (":|" in words) + 3 * (":|x3" in words) for words in signs],
        volta=[" ".join(filter(str.isdigit, words)) for words in signs],
        jumps=[" ".join(word for word in words if word in JUMPS) for words in signs],
    )
    return compute_full_path(measures).tolist()


@pytest.mark.parametrize(
    ("measures", "path"),
    [
        (",,", "012"),
        (", |:, :|,", "012123"),
        (", :|, , :|", "01012323"),
        ("|: :|x3,", "0001"),
        ("|:, |: :|, :|", "01120112"),
        (", 1 :|, 2, , :|", "01023434"),
        (", 1 2 :|, 3", "010102"),
        (", 1, 1 :|, 2, |:, 1 :|, 2", "012034546"),
        (", 1 :|, 2 |:, :|", "0102323"),
        (":| fine, |: :| dacapo", "00110"),
        (", 1 :|, 2 fine, dacapo", "0102302"),
        (", segno, 1 :|, 2 fine, dalsegno", "012013413"),
        (", segno, 1 dalsegno, 2", "01213"),
        ("|: segno, 1 :|, 2 dalsegno, 3", "010203"),
        (", segno tocoda, dalsegno, coda |: :|", "012133"),
        ("dacapo, :|", "0011"),
        (", fine,", "012"),
    ],
)
def test_paths(measures, path):
    assert compute_path(measures) == [int(digit) for digit in path]


def test_any_signs_give_a_bounded_path():
    rng = random.Random(0)
    signs = ["|:", ":|", ":|x3", "1", "2", "3", *JUMPS]
    scores = [",".join(" ".join(rng.sample(signs, 2)) for _ in range(12)) for _ in range(300)]

    for text in [*scores, ",".join(["|:"] * 40 + [":|x3"] * 40)]:
        assert len(compute_path(text)) <= (MAX_PATH_FACTOR + 1) * (text.count(",") + 1)
