import pytest

from corpus.store import Store
from corpus.workflows.query import list_cookbook_queries, run_sql

RECIPES = {recipe.title: recipe.sql for recipe in list_cookbook_queries()}


@pytest.fixture
def cook(real_template):
    def run(title, dataset="batik"):
        rows = run_sql(Store(real_template), RECIPES[title]).to_pandas()
        return rows[rows.dataset == dataset] if "dataset" in rows else rows

    return run


@pytest.mark.parametrize("title", RECIPES)
def test_every_recipe_runs_on_an_empty_store(store, title):
    store.create()

    assert run_sql(store, RECIPES[title]).num_rows == 0


def test_melody_lead(cook):
    rows = cook("Melody lead", "vienna4x22")

    assert rows.onsets.tolist() == [2171, 3343, 3256, 1311]
    assert rows.median_lead_ms.tolist() == [23.4, 28.1, 22.4, 12.5]


def test_tempo_curves(cook):
    rows = cook("Tempo curves by pianist")
    tempo = rows.groupby("piece").quarters_per_minute.median()

    assert rows[rows.piece == "Chopin_op38"].performer.nunique() == 22
    assert tempo["kv280_2"] < 60 < 120 < tempo["kv332_3"]


def test_batik_slows_before_perfect_cadences(cook):
    rows = cook("Timing before cadences by type").set_index("cadence")

    assert {"PAC", "IAC", "HC", "DC", "EC"} <= set(rows.index)
    assert 1 < rows.relative_period["PAC"] < 1.2


def test_a_repeat_resembles_its_first_pass(cook):
    rows = cook("First pass against repeat")

    assert rows.velocity_correlation.median() > 0.7
    assert rows.period_ratio.median() == pytest.approx(1, abs=0.02)


def test_slurred_notes_are_held_longest(cook):
    held = cook("Articulation under slurs").set_index("place").median_articulation

    assert held["under a slur"] > held["no slur"] > held["slur end"]


def test_the_pedal_changes_with_the_harmony(cook):
    share = cook("Pedal changes at harmony changes").set_index("is_new_harmony").share_with_lift

    assert share[True] > share[False] > 0


def test_marks_order_the_dynamics(cook):
    velocity = cook("Dynamics against markings").set_index("marking").velocity_above_mean

    assert velocity["pp"] < velocity["p"] < 0 < velocity["f"]


def test_error_rates(cook):
    (row,) = cook("Error rates").itertuples()

    assert row.extra == round(4104 / row.score_notes * 1000, 1)
    assert row.wrong_pitch == round(357 / row.score_notes * 1000, 1)
