"""The Play page: deadpan, a model and a pianist on the same bars, with sliders for the model."""

from functools import partial

import streamlit as st

from corpus.dashboards import text, widgets
from corpus.dashboards.charts import show_panels
from corpus.dashboards.context import get_store, read
from corpus.dashboards.registry import page
from corpus.dashboards.rolls import show_rolls
from corpus.formats.midi import write_midi
from corpus.learning import create_learner
from corpus.learning.base import ExpressionPredictor, RenderOptions
from corpus.learning.kth.model import WEIGHT_LIMIT, KthModel
from corpus.learning.kth.rules import get_description
from corpus.rendering.features import Expression
from corpus.rendering.renderer import MAX_AMOUNT, render
from corpus.rendering.tempo_marks import MAX_QPM, MIN_QPM
from corpus.workflows.browse import playback
from corpus.workflows.browse.catalogue import list_sets
from corpus.workflows.browse.playback import MatchedPerformance, PlaybackData
from corpus.workflows.models import get_model_kinds, train_model
from corpus.workflows.render import render_features, save_rendering
from corpus.workflows.studies.average import sanitize_file_stem

_NO_PIANIST = "No pianist"
_FIRST_BARS = 8
_SLIDERS_PER_ROW = 6


@page("Play", icon="play_circle", order=60)
def show() -> None:
    models, pieces = read(get_model_kinds), read(playback.list_playable_pieces)
    containers = st.columns([2, 3, 3, 1.3], vertical_alignment="bottom")
    with containers[3].popover("Learn", width="stretch"):
        _show_training_form()
    with containers[0]:
        name = widgets.choose("Model", list(models), "model")
    with containers[1]:
        piece = widgets.choose("Piece", list(pieces), "piece")
    pianist = containers[2].selectbox("Pianist", [*pieces[piece], _NO_PIANIST])

    settings = st.container(horizontal=True, vertical_alignment="bottom", gap="medium")
    with settings:
        options = _show_model_options(models[name])
    predictor, is_stale = read(playback.load_predictor, name, options)
    if is_stale:
        text.notice("This model is stale: what it learned from has changed.", "warning")
    columns = predictor.melody_columns
    data = read(
        playback.load_playback_data, piece, None if pianist == _NO_PIANIST else pianist, columns
    )
    with settings:
        span, tempo_qpm, amount = _show_performance_options(data, f"{piece}/{pianist}")
        buttons = st.container(horizontal=True, width="content")
    features, predictor = data.features, _apply_weight_sliders(predictor, name)

    result = render_features(
        name, predictor, data.source, features, RenderOptions(tempo_qpm, amount)
    )
    rendering = result.rendering
    deadpan = render(features, Expression.create_deadpan(features), tempo_qpm=tempo_qpm)
    performances = {
        "Deadpan": MatchedPerformance.from_rendering(deadpan),
        "Model": MatchedPerformance.from_rendering(rendering),
    }
    if data.reference:
        performances["Pianist"] = data.reference
    show_rolls(
        {
            title: playback.extract_excerpt(features, matched, span)
            for title, matched in performances.items()
        },
        key="rolls",
    )
    show_panels(playback.build_curve_panels(features, performances, span))

    buttons.download_button(
        "MIDI",
        partial(write_midi, rendering.performance),
        f"{sanitize_file_stem(f'{data.source.name} {name}')}.mid",
        "audio/midi",
        help="The whole piece, as the model plays it with these settings.",
        icon=":material/download:",
        on_click="ignore",
    )
    if buttons.button("Store", help="Keep it as an aligned performance."):
        performance_name = save_rendering(get_store(), result)
        text.rerun_with_notice(f"Stored as {performance_name}.")


def _show_model_options(kind: str) -> RenderOptions:
    if kind == "trees":
        rank = st.number_input("Tree", 1, value=None, placeholder="Best, averaged", width=150)
        return RenderOptions(rank=rank)
    if kind == "rules":
        sets = read(list_sets)
        examples = st.selectbox("Numbers from", sets, None, placeholder="Training set", width=160)
        return RenderOptions(examples=examples)
    return RenderOptions()


def _show_performance_options(
    data: PlaybackData, key: str
) -> tuple[tuple[float, float], float, float]:
    first = int(data.bars.min())
    last = max(int(data.bars.max()), first + 1)
    opening = (first, min(max(first, 1) + _FIRST_BARS - 1, last))
    bars = st.slider("Bars", first, last, opening, key=f"bars-{key}")
    amount = st.slider("Exaggeration", 0.0, MAX_AMOUNT, 1.0, 0.1, "%.1f×", width=200)
    default_qpm = min(max(float(round(data.tempo_qpm)), MIN_QPM), MAX_QPM)
    tempo_qpm = st.number_input(
        "Quarters a minute", MIN_QPM, MAX_QPM, default_qpm, 2.0, "%.0f", f"qpm-{key}", width=140
    )
    return playback.compute_quarter_range(data, *bars), tempo_qpm, amount


def _apply_weight_sliders(predictor: ExpressionPredictor, model: str) -> ExpressionPredictor:
    container = st.container()  # Always there, so that the rolls keep their state.
    if not isinstance(predictor, KthModel):
        return predictor
    weights = {}
    with container.expander("Rule weights", expanded=True):
        columns = st.columns(_SLIDERS_PER_ROW)
        for index, (rule, weight) in enumerate(predictor.weights.items()):
            weights[rule] = columns[index % _SLIDERS_PER_ROW].slider(
                rule.replace("_", " ").capitalize(),
                -WEIGHT_LIMIT,
                WEIGHT_LIMIT,
                float(weight),
                0.05,
                key=f"weight-{model}-{rule}-{weight}",
                help=get_description(rule),
            )
    return predictor.with_weights(weights)


def _show_training_form() -> None:
    with st.form("learn", border=False):
        on = st.selectbox("Learn from", read(list_sets))
        kind = st.radio("Kind", ["KTH weights", "Multi-level"], horizontal=True)
        name = st.text_input("Name")
        is_submitted = st.form_submit_button("Learn the model", type="primary")
    if is_submitted:
        if name.strip() in read(get_model_kinds):
            text.notice(f"There is a model {name.strip()!r} already. Choose another name.", "error")
            return
        learner = create_learner("multilevel" if kind == "Multi-level" else "kth")
        with text.errors():
            with widgets.track_progress("Learning") as progress:
                train_model(get_store(), learner, on, name, progress=progress)
            st.query_params["model"] = name.strip()
            text.rerun_with_notice(f"Stored the model {name.strip()!r}.")
