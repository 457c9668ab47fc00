"""Results say which scored works a model or a shipped parameter file was trained on."""

import shutil
from pathlib import Path

import pytest

import corpus
from corpus.formats.musicxml import read_musicxml
from corpus.music.fingerprint import compute_fingerprint
from corpus.pretrained.registry import PRETRAINED_MODELS, TrainingWorks
from corpus.store.tables import provenance
from corpus.store.tables.sets import find_set
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import evaluate_model


@pytest.fixture
def db(demo_store):
    return corpus.open(demo_store.path, progress=False)


def test_every_shipped_parameter_file_records_its_training_works():
    paths = list(Path(corpus.__file__).parent.rglob("*.npz"))

    assert {path.name for path in paths} == {m.file_name for m in PRETRAINED_MODELS.values()}
    for path in paths:
        training = PRETRAINED_MODELS[path.stem].training_works
        assert 0 < len(training.names) <= len(training.fingerprints), path.name


@pytest.mark.slow
def test_evaluate_names_the_training_works_also_under_other_names(
    db, demo_store, demo_directory, tmp_path, caplog
):
    directory = tmp_path / "other"
    directory.mkdir()
    for stem, name in (("petzold_minuet", "dance"), ("beethoven_fur_elise", "bagatelle")):
        shutil.copy(demo_directory / "scores" / f"{stem}.musicxml", directory / f"{name}.musicxml")
        shutil.copy(demo_directory / "midi" / f"{stem}_synthetic1.mid", directory / f"{name}.mid")
    db.ingest(directory, align=True)
    db.create_collection("training", where="dataset = 'demo' AND piece = 'petzold_minuet'")
    db.learn("kth", "training", "model")
    work = db.sql("SELECT work FROM pieces WHERE piece = 'dance'").iloc[0, 0]

    evaluation = evaluate_model(demo_store, "model", "other")

    assert evaluation.training_works == [work]
    assert "'model' was trained on 1 of the 2 scored work(s)" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vocabulary", "expected"),
    [("paper", ["melody.npz"]), ("full", ["melody.npz", "tonal.npz"])],
)
def test_a_held_out_result_names_the_shipped_files_that_it_depends_on(
    db, demo_directory, monkeypatch, caplog, vocabulary, expected
):
    score = read_musicxml((demo_directory / "scores" / "petzold_minuet.musicxml").read_bytes())
    training = TrainingWorks(frozenset(), [compute_fingerprint(score)])
    for model in PRETRAINED_MODELS.values():
        monkeypatch.setitem(vars(model), "training_works", training)

    db.learn("rules", "demo", "model", folds=2, vocabulary=vocabulary, classes="louder")

    method = db.sql("SELECT max(method) FROM evaluations WHERE method LIKE 'held-out%'").iloc[0, 0]
    for text in (method, caplog.text):
        assert [m.file_name for m in PRETRAINED_MODELS.values() if m.file_name in text] == expected


def test_the_tonal_model_was_trained_on_k331_and_on_no_other_work_of_vienna(data, store):
    ingest(store, [data / "vienna4x22"])

    with store.read() as session:
        overlap = provenance.find_pretrained_overlap(
            session, find_set(session, "vienna4x22"), "computed"
        )

    assert overlap["tonal"] == ["Mozart K. 331"]
    assert "forests" not in overlap  # Its alignments are imported.
