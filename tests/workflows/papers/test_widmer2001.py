import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from corpus.errors import NotFoundError
from corpus.learning import fit_and_score
from corpus.learning.rules.learner import RuleLearner
from corpus.learning.rules.settings import PAPER_SETTINGS
from corpus.learning.rules.table import EncodedColumn, NoteTable
from corpus.learning.rules.vocabulary import CLASSES
from corpus.store import Store
from corpus.store.tables.sets import find_set
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import SetReader
from corpus.workflows.papers.widmer2001 import published
from corpus.workflows.papers.widmer2001.experiment import reproduce_widmer


@pytest.fixture(scope="module")
def reproduction(real_template):
    return reproduce_widmer(Store(real_template))


@pytest.fixture(scope="module")
def batik(real_template):
    with Store(real_template).read() as session:
        performance_set = find_set(session, "batik")
    return RuleLearner(PAPER_SETTINGS).read_data(SetReader(Store(real_template), performance_set))


def select_rows(reproduction, section):
    return [row for row in reproduction.rows if row["section"] == section]


def test_the_papers_counts_give_the_precisions_that_it_prints():
    printed = [
        *(0.713, 0.689, 0.690, 0.731, 0.864, 0.537),
        *(0.711, 0.667, 0.707, 0.541, 0.791, 0.697),
        *(0.843, 0.930, 0.678, None, 0.851, 0.386),
    ]
    tables = (published.TABLE_1, published.TABLE_2, published.TABLE_3)

    precisions = [counts.precision for table in tables for counts in table.values()]

    assert precisions == pytest.approx(printed, abs=0.0005)


@pytest.mark.slow
def test_tl2_fits_batik_as_in_the_paper(reproduction):
    (row,) = select_rows(reproduction, "tl2")

    assert 0.13 <= row["coverage"] <= 0.16
    assert row["fp"] / row["negatives"] < 0.035


@pytest.mark.slow
def test_plcg_finds_a_rule_that_contains_tl2_and_matches_the_papers_coverage(reproduction, batik):
    lengthen = select_rows(reproduction, "table1")[0]
    rules = reproduction.model.classes["lengthen"].rules

    assert any(
        not (batik.find_covered(published.TL2) & ~batik.find_covered(rule)).any() for rule in rules
    )
    assert lengthen["target_class"] == "lengthen"
    assert lengthen["coverage"] == pytest.approx(0.229, abs=0.01)
    assert lengthen["precision"] >= 0.70


@pytest.mark.slow
def test_the_pianists_add_up_to_table_3(reproduction):
    pianists = select_rows(reproduction, "table3_by_pianist")

    assert len({row["performer"] for row in pianists}) == 22
    assert len(select_rows(reproduction, "table2")) == 6
    for total in select_rows(reproduction, "table3"):
        class_rows = [row for row in pianists if row["target_class"] == total["target_class"]]
        for name in ("tp", "fp", "positives", "negatives"):
            assert sum(row[name] for row in class_rows) == total[name]


@pytest.mark.slow
def test_lengthening_holds_on_held_out_sonatas(batik):
    (row,) = fit_and_score(
        RuleLearner(replace(PAPER_SETTINGS, classes=("lengthen",))), batik, 4
    ).held_out_rows

    assert row["coverage"] >= 0.229
    assert row["precision"] >= 0.70


@pytest.mark.slow
def test_batiks_labels_shuffled_give_no_rules(batik):
    rng = np.random.default_rng(0)
    shuffled = {
        name: EncodedColumn(
            "boolean", batik.columns[name].levels, rng.permutation(batik.columns[name].codes)
        )
        for name in CLASSES
    }

    learned = fit_and_score(
        RuleLearner(PAPER_SETTINGS), NoteTable(batik.columns | shuffled, batik.length)
    )

    assert learned.model.rule_model.rules == {}


@pytest.mark.slow
def test_corpora_are_found_under_any_name_and_missing_ones_are_named(
    data, store, tmp_path, run_cli
):
    ingest(store, [data / "vienna4x22/match/Schubert_D783_no15_p01.match"])
    with pytest.raises(NotFoundError, match="Roland Batik"):
        reproduce_widmer(store)
    directory = tmp_path / "sonatas"
    directory.mkdir()
    shutil.copy(data / "batik/match/kv279_2.match", directory)
    ingest(store, [directory])
    once = reproduce_widmer(store).rows
    ingest(store, [directory], dataset="batik_plays_mozart")

    process = run_cli(store, "reproduce", "widmer2001", "--format", "json")

    assert json.loads(process.stdout) == once
    assert "Table 2 needs" in process.stderr
    assert "Table 3 needs" in process.stderr


@pytest.mark.slow
def test_the_report_prints_rules_in_words_and_every_table(real_template, run_cli):
    text = run_cli(Store(real_template), "reproduce", "widmer2001").stdout

    for expected in ("Lengthen a note if", "1894/13410", "3069/13410", "596/2036", "Pianist 22"):
        assert expected in text
