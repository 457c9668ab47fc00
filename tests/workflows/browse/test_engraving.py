"""Engraving stored scores with Verovio."""

import numpy as np
import pytest
from lxml import etree

from corpus.errors import CorpusError
from corpus.formats.musicxml_excerpts import cut_excerpts, find_excerpt_starts
from corpus.workflows.browse.engraving import Engraver, load_excerpts
from corpus.workflows.browse.passages import load_passage
from corpus.workflows.ingest.run import ingest


@pytest.fixture
def movement(data, store):
    files = [data / "batik/scores/kv280_2.musicxml", data / "batik/match/kv280_2.match"]
    ingest(store, files, dataset="batik")
    return store


@pytest.fixture(scope="module")
def engraver():
    return Engraver()


@pytest.mark.parametrize("is_original", [True, False])
def test_every_note_of_a_real_score_is_engraved_under_its_index(movement, engraver, is_original):
    passage = load_passage(movement, "batik/kv280_2")
    score = passage.score
    excerpts = (
        load_excerpts(movement, passage.score_id) if is_original else cut_excerpts(score, None)
    )
    excerpt_indices = (
        np.searchsorted(find_excerpt_starts(score), score.notes.measure_index, "right") - 1
    )

    assert excerpts.is_original == is_original
    for number, document in enumerate(excerpts.documents):
        svg = etree.fromstring(engraver.engrave(document))
        expected = {f"w{index}" for index in np.flatnonzero(excerpt_indices == number)}
        assert expected <= set(svg.xpath("//*[@class='note']/@id"))
        assert len(svg.xpath("(//*[@class='measure'])[1]//*[@class='clef']")) >= 2


def test_the_engraver_outlives_its_process(demo_store):
    engraver = Engraver()
    document = load_excerpts(demo_store, 1).documents[0]
    engraver._process.kill()

    with pytest.raises(CorpusError, match="can't be engraved"):
        engraver.engrave(document)
    assert "notehead" in engraver.engrave(document)
