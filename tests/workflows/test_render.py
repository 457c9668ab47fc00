import json
import re

import numpy as np
import pytest

import corpus
from corpus.errors import CorpusError
from corpus.formats.midi import read_midi
from corpus.learning import RenderOptions
from corpus.learning.expression import read_performance_targets
from corpus.learning.rules.learner import RuleLearner
from corpus.learning.rules.settings import RuleSettings
from corpus.matching.comparison import ComparedAlignment, compare_matches
from corpus.matching.matcher import align
from corpus.rendering.renderer import MEAN_VELOCITY, VELOCITY_SPREAD, compute_melody_targets
from corpus.workflows.models import (
    SetReader,
    evaluate_model,
    train_model,
)
from corpus.workflows.render import render_score, save_rendering
from corpus.workflows.rules import write_rules
from corpus.workflows.user_views import save_view

MODELS = ["deadpan", "marks", "kth-default", "rules", "kth", "multilevel", "trees"]
TARGETS = ["log_beat_period", "standard_velocity", "log_articulation"]


@pytest.fixture
def minuet(demo_directory):
    return demo_directory / "scores" / "petzold_minuet.musicxml"


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_the_views_measure_what_the_model_asked_for(model_store, minuet, model):
    rendered = render_score(model_store, model, minuet, RenderOptions(tempo_qpm=100, amount=0.8))
    rendering = rendered.rendering

    save_rendering(model_store, rendered)

    measures = ["log_beat_period", "velocity", "log_articulation"]
    reader = SetReader.from_name(model_store, "renderings")
    (played,) = read_performance_targets(reader, None, measures)
    with model_store.read() as session:
        period_sec = session.fetch_value(
            "SELECT median(beat_period_sec) FROM melody_notes WHERE dataset = 'renderings'"
        )
    timing, velocity, articulation = compute_melody_targets(
        rendering.features, rendering.expression
    ).values()
    measured = {name: played.get_melody_targets(name)[0] for name in measures}
    is_free = ~rendering.is_limited[rendering.features.melody_rows] & np.isfinite(
        measured[measures[0]]
    )
    # The renderer plays grace notes before the beat, so the note before them has no articulation.
    features = rendering.features
    grace_quarters = features.onset_quarter[features.score.notes.is_grace[features.written_index]]
    is_free[:-1] &= ~np.isin(features.onset_quarter[features.melody_rows[1:]], grace_quarters)
    assert period_sec == pytest.approx(0.6)
    assert measured["log_beat_period"][:-1] == pytest.approx(timing[:-1], abs=1e-5)
    assert measured["velocity"] == pytest.approx(
        MEAN_VELOCITY + VELOCITY_SPREAD * velocity, abs=0.51
    )
    assert is_free.mean() > 0.9
    assert measured["log_articulation"][is_free] == pytest.approx(articulation[is_free], abs=1e-5)
    assert (np.ptp(timing) > 0.01) == (model not in ("deadpan", "marks"))


@pytest.mark.parametrize("model", ["rules", "multilevel", "trees"])
@pytest.mark.slow
def test_a_file_plays_as_its_stored_piece_and_leaves_the_store_alone(model_store, minuet, model):
    before = model_store.path.read_bytes()

    from_file = render_score(model_store, model, minuet).rendering.performance.notes
    stored = render_score(model_store, model, "Petzold_Minuet").rendering.performance.notes

    assert from_file.offset_sec == pytest.approx(stored.offset_sec)
    assert (from_file.velocity == stored.velocity).all()
    assert model_store.path.read_bytes() == before


@pytest.mark.parametrize(
    "body",
    [
        "<pitch><step>C</step><octave>5</octave></pitch><duration>1</duration>",
        "<grace/><pitch><step>C</step><octave>5</octave></pitch>",
    ],
)
@pytest.mark.slow
def test_every_model_plays_a_score_of_one_note(model_store, tmp_path, body):
    path = tmp_path / "one.musicxml"
    path.write_text(
        '<score-partwise><part id="P1"><measure number="1"><attributes><divisions>1</divisions>'
        f"</attributes><note>{body}</note></measure></part></score-partwise>"
    )

    for model in MODELS:
        notes = render_score(model_store, model, path).rendering.performance.notes

        assert notes.pitch.tolist() == [72]
        assert notes.offset_sec[0] > notes.onset_sec[0] == 0


@pytest.mark.slow
def test_each_tree_of_a_population_plays_in_its_own_way(model_store, minuet):
    first, second = (
        render_score(model_store, "trees", minuet, RenderOptions(rank=rank)).rendering.onset_sec
        for rank in (1, 2)
    )

    assert not np.allclose(first, second)


@pytest.mark.slow
def test_written_rules_take_their_numbers_from_a_set(model_store, minuet):
    write_rules(model_store, "tl2", ["abstract_duration_context = equal-longer => lengthen"])

    with pytest.raises(CorpusError, match="examples="):
        render_score(model_store, "tl2", minuet)
    rendering = render_score(model_store, "tl2", minuet, RenderOptions(examples="demo")).rendering

    contexts = np.array(rendering.features.melody["abstract_duration_context"].to_pylist())
    timing = rendering.expression.timing[rendering.features.melody_rows]
    assert timing[contexts == "equal-longer"].mean() > 0.05
    assert not timing[contexts != "equal-longer"].any()


@pytest.mark.slow
def test_rules_on_a_users_own_features_play_a_new_score(model_store, minuet):
    query = (
        "SELECT dataset, piece, score_note_id, int_next IS NULL OR int_next > 4 AS leaps FROM {}"
    )
    save_view(model_store, "mine", query.format("melody_features"))
    settings = RuleSettings(vocabulary="none", features="mine", classes=("staccato",))
    train_model(model_store, RuleLearner(settings), "demo", "own")

    rendering = render_score(model_store, "own", minuet).rendering

    leaps = np.array(rendering.features.melody["leaps"].to_pylist())
    assert (
        rendering.expression.articulation[rendering.features.melody_rows][leaps] < np.log(0.8)
    ).all()
    save_view(model_store, "mine", query.format("melody_notes"))
    train_model(model_store, RuleLearner(settings), "demo", "own")
    with pytest.raises(CorpusError, match="without reading a performance"):
        render_score(model_store, "own", minuet)


@pytest.mark.slow
def test_saving_never_replaces_a_performance(model_store):
    names = [
        save_rendering(
            model_store,
            render_score(model_store, "kth", "mozart_k545", RenderOptions(amount=amount)),
        )
        for amount in (1, 2, 1)
    ]

    stem = "renderings/mozart_k545/kth"
    assert names == [stem, f"{stem}-2", stem]
    with model_store.read() as session:
        query = "SELECT is_synthetic FROM performances WHERE dataset = 'renderings'"
        assert session.fetch_rows(query) == [(True,), (True,)]


@pytest.mark.parametrize(
    ("model", "by"),
    [("deadpan", None), ("kth", None), ("multilevel", None), ("rules", "expression")],
)
@pytest.mark.slow
def test_evaluate_reports_three_targets_beside_deadpan(model_store, model, by):
    rows = evaluate_model(model_store, model, "demo", by).rows

    assert [row["target"] for row in rows] == TARGETS
    gains = [row["r2"] - row["deadpan_r2"] for row in rows]
    assert gains == [0, 0, 0] if model == "deadpan" else sum(gains) > 0.3


def test_deadpan_needs_no_store(store, run_cli, minuet, tmp_path):
    result = run_cli(store, "render", "deadpan", minuet, "-o", "out.mid", "--format", "json")

    (row,) = json.loads(result.stdout)
    assert len(read_midi((tmp_path / "out.mid").read_bytes()).notes) == row["notes"] > 300
    assert not store.exists()


@pytest.mark.parametrize(
    ("model", "score", "options", "message"),
    [
        ("nothing", "mozart_k545", RenderOptions(), "no model 'nothing'"),
        ("kth", "nowhere.musicxml", RenderOptions(), "nowhere.musicxml: can't be read"),
        ("kth", "mozart", RenderOptions(), "no piece 'mozart'"),
        ("kth", "mozart_k545", RenderOptions(weights={"louder": 1}), "no KTH rule 'louder'"),
        ("kth", "mozart_k545", RenderOptions(weights={"high_loud": np.nan}), "must be from"),
        ("kth", "mozart_k545", RenderOptions(rank=1), "rank= chooses"),
        ("trees", "mozart_k545", RenderOptions(rank=0), "ranks 1 to"),
    ],
)
@pytest.mark.slow
def test_a_wrong_request_says_what_is_wrong(model_store, model, score, options, message):
    with pytest.raises(CorpusError, match=message):
        render_score(model_store, model, score, options)


@pytest.mark.parametrize(
    "score",
    ["batik/scores/kv331_3.musicxml", "asap/Beethoven/Piano_Sonatas/8-3/xml_score.musicxml"],
)
@pytest.mark.slow
def test_a_rendering_of_a_real_score_aligns_with_it(model_store, data, score):
    rendering = render_score(model_store, "kth-default", data / score).rendering
    score, notes = rendering.score, rendering.performance.notes

    predicted = ComparedAlignment(score, notes, align(score, notes))

    assert (
        compare_matches(ComparedAlignment(score, notes, rendering.alignment), predicted).f1 >= 0.999
    )


def test_rendered_notes_have_the_ids_of_their_score_notes(demo_store):
    db = corpus.open(demo_store.path, progress=False)

    rendered = db.render("kth-default", "petzold_minuet", save_to="renderings")

    saved = db.sql(
        "SELECT score_note_id, pitch FROM notes"
        " WHERE dataset = 'renderings' AND match_kind = 'match' ORDER BY played_index"
    )
    assert rendered[["score_note_id", "pitch"]].to_numpy().tolist() == saved.to_numpy().tolist()
    assert rendered["score_note_id"].str.endswith("-2").any()


@pytest.mark.slow
def test_only_a_guessed_tempo_is_reported(demo_store, demo_directory, tmp_path, caplog):
    db = corpus.open(demo_store.path, progress=False)
    marked, unmarked = (
        demo_directory / "scores" / "petzold_minuet.musicxml",
        tmp_path / "a.musicxml",
    )
    unmarked.write_text(
        re.sub(r"(?s)<metronome.*?</metronome>|<sound tempo[^>]*>", "", marked.read_text())
    )

    db.render("deadpan", marked)
    db.render("deadpan", unmarked, tempo=90)
    assert "guessed" not in caplog.text

    db.render("deadpan", unmarked)
    assert "a has no metronome mark, so the tempo was guessed" in caplog.text
