import pytest

from corpus.learning.rules.model import RuleModel
from corpus.store.tables.sets import find_set
from corpus.workflows.ingest.run import ingest
from corpus.workflows.papers.widmer2001.figure3 import reproduce_figure3
from corpus.workflows.papers.widmer2001.published import TL2


@pytest.mark.slow
def test_the_learner_never_sees_the_sonata_that_it_plays(store, data):
    pieces = ("kv331_1", "kv331_2", "kv283_2", "kv330_2")
    ingest(store, [data / "batik" / "match" / f"{piece}.match" for piece in pieces], dataset="few")
    with store.read() as session:
        performance_set = find_set(session, "few")
    training_pieces = []

    def learn(training):
        training_pieces.extend(row.piece for row in training.performances)
        return RuleModel.from_rules([TL2])

    figure = reproduce_figure3(store, performance_set, learn)

    assert training_pieces == ["kv283_2", "kv330_2"]
    assert {row["bar"] for row in figure.rows} == set(range(1, 9))
    assert len({row["learner"] for row in figure.rows}) > 1
