import json

import numpy as np
import pyarrow as pa
import pytest

from corpus.demo.pianist import LEGATO, PIANISTS, STACCATO
from corpus.errors import CorpusError
from corpus.formats.midi import read_midi
from corpus.learning import RenderOptions
from corpus.matching.matcher import align
from corpus.music.ensemble import AlignedPerformances
from corpus.music.performance import Pedals
from corpus.reporting.charts import draw_panels, render_plot
from corpus.store import Store
from corpus.workflows.browse.playback import MatchedPerformance
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import load_model
from corpus.workflows.render import (
    compute_score_features,
    load_score_source,
    render_score,
)
from corpus.workflows.studies.average import build_mean_performance
from corpus.workflows.studies.base import StudyDefinition, StudyResult
from corpus.workflows.studies.registry import STUDIES, run_study
from corpus.workflows.studies.similarity import cluster_curves, correlate_finite


def build_scale(onsets_sec, velocity):
    """A performance of quarters up from middle C. None is a note left out."""
    return pa.Table.from_pylist(
        [
            {"stroke": n, "onset_quarter": n, "duration_quarter": 1, "bar": 1, "metr_strength": 2}
            | {"pitch": 60 + n, "is_melody": True, "is_grace": False, "velocity": velocity}
            | {"onset_sec": float(sec), "offset_sec": sec + 0.5}
            | {"figure_onset_sec": float(sec), "passage_number": 1, "articulation_ratio": 0.5}
            for n, sec in enumerate(onsets_sec)
            if sec is not None
        ]
    )


def test_an_average_bridges_omissions_and_counts_an_excerpt_where_it_plays():
    played = [
        build_scale([5, 6, 7, 8], 60),
        build_scale([0, None, 4, 6], 70),
        build_scale([None, None, 9, 12], 80),
    ]

    ensemble = AlignedPerformances.from_tables(played)
    notes = build_mean_performance(ensemble, [Pedals.from_arrays()] * 3).notes

    assert notes.onset_sec == pytest.approx([0, 1.5, 3, 5])
    assert notes.velocity.tolist() == [65, 60, 70, 70]


def test_planted_schools_of_playing_are_found():
    rng = np.random.default_rng(0)
    school = np.array([0, 1, 2, 1, 0, 1, 2, 1, 0])
    curves = (
        rng.normal(size=(3, 50))[school] + rng.normal(0, 0.2, (9, 50)) + rng.normal(size=(9, 1))
    )
    curves[0, :3] = np.nan

    labels, silhouette = cluster_curves(curves)

    assert labels.tolist() == [2, 1, 3, 1, 2, 1, 3, 1, 2]
    assert silhouette > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_has_tables_and_a_plot(demo_store, name):
    study = run_study(demo_store, name, "demo", piece="petzold_minuet")

    tables = [
        rows if isinstance(rows, list) else rows.to_pylist() for rows in study.tables.values()
    ]
    assert all(json.dumps(rows, allow_nan=False) != "[]" for rows in tables)
    assert render_plot(draw_panels(study.panels), "svg").count(b'id="axes_') == len(study.panels)


def test_a_study_is_added_by_one_registry_entry(demo_store, monkeypatch):
    def count_performances(store, performance_set, progress):
        return StudyResult({"counts": [{"count": len(performance_set.performances)}]}, [])

    monkeypatch.setitem(STUDIES, "count", StudyDefinition("Counts.", count_performances))

    assert run_study(demo_store, "count", "demo", piece="mozart_k545").get_table() == [{"count": 4}]


def test_melody_lead_is_each_pianists_own(demo_store):
    rows = run_study(demo_store, "melody-lead", "demo").get_table()

    planted = {pianist.name: 1000 * pianist.melody_lead_sec for pianist in PIANISTS}
    assert {row["performer"]: row["median_lead_ms"] for row in rows} == pytest.approx(
        planted, abs=2
    )


def test_staccato_finds_the_planted_habits(demo_store):
    rows = run_study(demo_store, "staccato", "demo").get_table()

    ratios = {row["level"]: row["median_ratio"] for row in rows if not row["is_marked"]}
    assert ratios["same pitch"] == pytest.approx(STACCATO, abs=0.05)
    assert ratios["step up"] == pytest.approx(LEGATO, abs=0.05)


def test_tempo_finds_the_fastest_pianist(demo_store):
    rows = run_study(demo_store, "tempo", "demo", piece="mozart_k545").get_table()

    order = [row["performer"] for row in sorted(rows, key=lambda row: row["tempo_qpm"])]
    assert order == [
        pianist.name for pianist in sorted(PIANISTS, key=lambda pianist: pianist.tempo_factor)
    ]


@pytest.mark.slow
def test_boundaries_finds_planted_punctuation_and_computes_its_analyses(demo_store):
    silent = dict.fromkeys(load_model(demo_store, "kth-default").model.predictor.weights, 0)
    options = RenderOptions(weights=silent | {"punctuation": 3})
    run_study(demo_store, "boundaries", "demo")
    render_score(demo_store, "kth-default", "mozart_k545", options, dataset="renderings")

    rows = run_study(demo_store, "boundaries", "renderings").get_table()

    by_distance = {row["notes_from_end"]: row for row in rows if row["boundary"] == "segment"}
    assert by_distance[0]["share_lengthened"] > 0.9
    assert by_distance[-1]["share_lengthened"] < 0.2
    with pytest.raises(CorpusError, match="two performances of one piece"):
        run_study(demo_store, "average", "renderings")


@pytest.mark.slow
def test_the_command_writes_averages_and_a_plot(demo_store, run_cli, tmp_path):
    options = ["-o", "means", "--plot", "means.png", "--format", "json"]

    process = run_cli(demo_store, "study", "average", "--on", "demo", *options)

    assert sorted(row["rank"] for row in json.loads(process.stdout)) == sorted([1, 2, 3, 4] * 5)
    assert (tmp_path / "means.png").read_bytes().startswith(b"\x89PNG")
    files = list((tmp_path / "means").iterdir())
    assert [len(read_midi(path.read_bytes()).notes) > 100 for path in files] == [True] * 5


@pytest.mark.slow
def test_our_average_of_the_ballade_agrees_with_the_corpus_own(data, tmp_path):
    vienna, store = data / "vienna4x22", Store(tmp_path / "vienna.duckdb")
    files = [vienna / "musicxml" / "Chopin_op38.musicxml", *vienna.glob("match/Chopin_op38_p*")]
    ingest(store, files, dataset="vienna")
    features = compute_score_features(store, load_score_source(store, "Chopin_op38"), None)

    def compute_tempos(performance):
        matched = MatchedPerformance.from_alignment(
            features, performance, align(features.score, performance.notes)
        )
        rows = features.melody_rows
        return np.diff(features.onset_quarter[rows]) / np.diff(
            matched.get_note_values("onset_sec")[rows]
        )

    actual = run_study(store, "average", "vienna").performance_builders["Chopin_op38"]()

    reference = read_midi((vienna / "midi" / "Chopin_op38_p23-average.mid").read_bytes())
    assert correlate_finite(compute_tempos(actual), compute_tempos(reference)) >= 0.95
    leads = run_study(store, "melody-lead", "vienna").get_table("pieces")
    assert leads[0]["median_lead_ms"] == pytest.approx(28.1, abs=0.5)
