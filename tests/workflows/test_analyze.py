import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from corpus.demo.run import write_demo_files
from corpus.errors import CorpusError
from corpus.ml.conv_network import unpack_networks
from corpus.store import Store
from corpus.store.tables.labels import add_score_labels
from corpus.store.tables.notes import load_score
from corpus.structure.analysis import analyze_score
from corpus.structure.training import melody, tonal
from corpus.workflows import analyze as workflow
from corpus.workflows import analyze_fitting as fitting
from corpus.workflows.analyze import ensure_analyses
from corpus.workflows.curation.labels import add_score_label, remove_score_label, set_melody
from corpus.workflows.ingest.run import ingest

ODE = "beethoven_ode_to_joy"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("analyze")
    write_demo_files(directory / "demo")
    ingest(Store(directory / "demo.duckdb"), [directory / "demo"])
    return directory


@pytest.fixture
def demo(directory, tmp_path):
    return Store(shutil.copy(directory / "demo.duckdb", tmp_path / "demo.duckdb"))


def fetch_rows(store, query):
    with store.read() as session:
        return session.fetch_rows(query)


def list_effective_labels(store, kind):
    return fetch_rows(
        store,
        "SELECT written_quarter, label, origin FROM score_labels"
        f" WHERE piece = '{ODE}' AND kind = '{kind}' AND is_effective ORDER BY 1",
    )


@pytest.mark.slow
def test_a_file_needs_no_store_and_agrees_with_the_store(directory, store, demo, run_cli):
    done = run_cli(store, "analyze", directory / f"demo/scores/{ODE}.musicxml", "--format", "json")
    ensure_analyses(demo, "demo")

    labels = json.loads(done.stdout)
    assert not store.exists()
    assert labels[0] == {"kind": "key", "onset_quarter": 0, "end_quarter": 64, "label": "D"}
    assert [row["label"] for row in labels if row["kind"] == "melody"][:3] == ["F#4", "F#4", "G4"]
    for kind in ("key", "harmony", "cadence", "phrase", "segment", "motif", "narmour"):
        from_file = [
            (r["onset_quarter"], r["label"], "computed") for r in labels if r["kind"] == kind
        ]
        assert from_file == list_effective_labels(demo, kind) != []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a score file or"),
        (["a.musicxml", "--on", "demo"], "either a score file or"),
        (["missing.musicxml"], "missing.musicxml: can't be read"),
        (["--on", "demos"], "demo"),
    ],
)
def test_wrong_arguments_get_a_message(demo, run_cli, arguments, message):
    assert message in run_cli(demo, "analyze", *arguments, status=1).stderr


def test_a_second_run_changes_nothing(demo, run_cli):
    first = run_cli(demo, "analyze", "--on", "demo")
    revisions = fetch_rows(demo, "SELECT count(*) FROM revisions")

    second = run_cli(demo, "analyze", "--on", "demo")

    assert "Analyzed 5 of 5" in first.stderr
    assert "Nothing changed" in second.stderr
    assert second.stdout == first.stdout
    assert fetch_rows(demo, "SELECT count(*) FROM revisions") == revisions


def test_a_new_method_reruns_all_but_keeps_equal_labels_and_corrections(demo, monkeypatch):
    ensure_analyses(demo, "demo")
    add_score_label(demo, ODE, "harmony", 0, "vi6")
    removed = list_effective_labels(demo, "cadence")[0]
    remove_score_label(demo, ODE, "cadence", removed[0])
    stored = fetch_rows(demo, "SELECT count(*), count(valid_to) FROM stored_score_labels")
    assert ensure_analyses(demo, "demo") == 0

    monkeypatch.setattr(workflow, "get_method_checksum", lambda: "next")

    assert ensure_analyses(demo, "demo") == 5
    assert fetch_rows(demo, "SELECT count(*), count(valid_to) FROM stored_score_labels") == stored
    assert list_effective_labels(demo, "harmony")[0] == (0, "vi6", "person")
    assert removed not in list_effective_labels(demo, "cadence")


def test_a_corrected_melody_feeds_the_melodic_analyses(demo):
    ensure_analyses(demo, "demo")
    assert (
        list_effective_labels(demo, "narmour")[0][0]
        == list_effective_labels(demo, "segment")[0][0]
        == 0
    )
    query = f"SELECT note_id FROM written_notes WHERE piece = '{ODE}' AND is_melody AND bar = 1"
    set_melody(demo, ODE, [note_id for (note_id,) in fetch_rows(demo, query)], False)

    assert ensure_analyses(demo, "demo") == 1
    assert (
        list_effective_labels(demo, "narmour")[0][0]
        == list_effective_labels(demo, "segment")[0][0]
        == 4
    )
    assert fetch_rows(demo, query) == []


def test_a_corrected_key_feeds_the_numerals(demo):
    ensure_analyses(demo, "demo")
    add_score_label(demo, ODE, "key", 0, "A", end=4)

    assert ensure_analyses(demo, "demo") == 1
    assert list_effective_labels(demo, "key") == [(0, "A", "person"), (4, "D", "computed")]
    assert list_effective_labels(demo, "harmony")[0] == (0, "IV", "computed")


def test_without_torch_fitting_says_how_to_install_it(demo, run_cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    done = run_cli(demo, "fit-analysis", "melody", "--on", "demo", "-o", "fitted", status=1)

    assert 'pip install ".[training]"' in done.stderr


def test_fitting_needs_labels(demo, tmp_path):
    with pytest.raises(CorpusError, match="has key and harmony labels"):
        fitting.fit_tonal(demo, "demo", tmp_path, None)


@pytest.mark.slow
def test_fold_models_never_analyze_their_own_works(demo, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("CORPUS_WORKERS", "1")
    for name in ("KEY_CONFIG", "CHORD_CONFIG"):
        monkeypatch.setattr(tonal, name, replace(getattr(tonal, name), network_count=1, epochs=10))
    with demo.write("Label") as revision:
        for score_id in range(1, 6):
            labels = analyze_score(load_score(revision, score_id))
            labels = labels.take(np.isin(labels.kind, ["key", "harmony", "phrase"]))
            add_score_labels(revision, score_id, labels, origin="imported", source=None)

    fitting.fit_tonal(demo, "demo", tmp_path, 2)
    fitting.analyze_held_out(demo, "demo", tmp_path)

    labelled = fitting.load_labelled_scores(demo, "demo")
    works = {item.work for item in labelled}
    first, second = {
        frozenset(m.works) for m in fitting.load_held_out_models(tmp_path, works).values()
    }
    assert (first | second, first & second) == (works, set())
    assert fitting.evaluate_held_out(labelled, tmp_path)["key"] > 0.3  # Chance is 1 in 24.
    assert ensure_analyses(demo, "demo") == 0


@pytest.mark.slow
def test_the_melody_model_is_fitted_the_same_every_time(demo, tmp_path):
    pytest.importorskip("torch")
    for name in "ab":
        fitting.fit_melody(demo, "demo", tmp_path / name)

    first, second = ((tmp_path / name / "melody.npz").read_bytes() for name in "ab")
    assert first == second
    (network,) = unpack_networks("outline", np.load(tmp_path / "a" / "melody.npz"))
    assert network.dilations == melody.SKYLINE_CONFIG.dilations


@pytest.mark.slow
def test_the_papers_figures_hold_after_analysis(real_store):
    for name in ("batik", "vienna4x22"):
        ensure_analyses(real_store, name)

    ((coverage, false_rate),) = fetch_rows(
        real_store,
        """SELECT avg(is_covered) FILTER (lengthen), avg(is_covered) FILTER (NOT lengthen) FROM (
            SELECT lengthen,
                coalesce(abstract_duration_context = 'equal-longer' AND metr_strength <= 1,
                         false)::INTEGER AS is_covered
            FROM melody_notes WHERE dataset = 'batik')""",
    )
    moved = fetch_rows(
        real_store, "SELECT DISTINCT dataset FROM score_labels WHERE kind = 'melody'"
    )
    assert 0.13 <= coverage <= 0.16
    assert false_rate < 0.035
    assert moved == [("batik",)]
