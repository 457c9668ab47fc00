"""The Trees page: a population's learning curve, its members, and what they predict."""

from typing import Any

import pyarrow as pa
import streamlit as st

from corpus.dashboards import text, widgets
from corpus.dashboards.charts import GREY, encode_nominal, encode_quantitative, show_chart
from corpus.dashboards.context import get_store, read
from corpus.dashboards.registry import page
from corpus.learning import create_learner
from corpus.learning.trees.settings import TreeMethod
from corpus.workflows.models import train_model
from corpus.workflows.trees import (
    draw_ranked_tree,
    list_tree_models,
    load_population_overview,
    predict_notes,
)

_TARGETS = {
    "Duration ratio": "duration_ratio",
    "Onset deviation": "onset_deviation",
    "Relative energy": "relative_energy",
}
_PRESETS: dict[str, dict[str, Any]] = {
    "Many trees, added up (most accurate)": {},
    "One tree": {"trees": 1},
    "One tree, on the paper's six inputs": {"trees": 1, "inputs": "six"},
    "The paper's method, fitness 1": {"method": TreeMethod.PAPER},
    "The paper's method, fitness 2": {"method": TreeMethod.PAPER, "fitness": 2},
}
_CURVES = {
    "training_r2": "Training notes",
    "validation_r2": "Validation notes",
    "training_gre": "Training notes",
}
_HEADINGS = {
    "r2": "R²",
    "correlation": "Correlation",
    "constant_r2": "Constant R²",
    "cart_r2": "CART R²",
    "matched_cart_r2": "Matched CART R²",
    "fitness": "Fitness",
    "gre": "GRE",
    "balance": "Balance",
}
_METRIC_COLUMNS = {
    name: st.column_config.NumberColumn(label, format="%.3f") for name, label in _HEADINGS.items()
}


@page("Trees", icon="account_tree", order=55)
def show() -> None:
    names = read(list_tree_models)
    if not names:
        text.notice("No trees yet. They predict each melody note's length, onset and loudness.")
    with st.expander("Evolve trees", expanded=not names):
        _show_training_form()
    if not names:
        return
    model = widgets.choose("Tree model", names, "trees")
    overview = read(load_population_overview, model)
    if overview.is_stale:
        text.notice("What this model learned from has changed. Evolve it again.", "warning")
    left, right = st.columns(2)
    with left:
        text.heading("Learning curve")
        _show_learning_curve(overview.curve)
    with right:
        text.heading("Accuracy")
        for method, rows in overview.evaluations.items():
            text.caption(f"{overview.trained_on}: {method}")
            widgets.table(rows, _METRIC_COLUMNS)
    left, right = st.columns([2, 3])
    with left:
        text.heading("Population")
        picked = widgets.pick_row(overview.trees, f"members-{model}", _METRIC_COLUMNS, height=460)
        text.caption("Click a row to see that tree and its predictions.")
    rank = picked["rank"] if picked else None
    with right:
        text.heading(f"Tree of rank {rank or 1}")
        with st.container(height=460):
            st.image(read(draw_ranked_tree, model, rank or 1).to_svg(), width="stretch")
    _show_predictions(model, rank, overview.performances)


def _show_training_form() -> None:
    left, middle, right, last = st.columns([2, 3, 2, 1])
    with left:
        on = widgets.choose_set()
    preset = middle.selectbox("Method", list(_PRESETS))
    name = right.text_input("Model name", "trees")
    seed = last.number_input("Seed", 0, 2**31 - 1)
    folds = st.number_input("Folds of held-out works (0 for none)", 0, 20, width=260)
    if name.strip() in read(list_tree_models):
        text.caption(f"This replaces the model {name.strip()!r}.")
    if st.button("Evolve", type="primary"):
        with text.errors():
            learner = create_learner("trees", seed, **_PRESETS[preset])
            with widgets.track_progress("Evolving trees") as progress:
                result = train_model(
                    get_store(), learner, on, name, fold_count=folds or None, progress=progress
                )
            st.query_params["trees"] = name.strip()
            text.rerun_with_notice(
                " ".join([f"Stored the model {name.strip()!r}.", *result.warnings])
            )


def _show_learning_curve(curve: list[dict[str, Any]]) -> None:
    step = next(iter(curve[0]))
    rows = [
        {"step": row[step], "metric": row[name], "notes": label}
        for row in curve
        for name, label in _CURVES.items()
        if name in row
    ]
    measure = "Global Relative Error" if "training_gre" in curve[0] else "Mean R²"
    encoding = {
        "x": encode_quantitative("step", step.capitalize(), axis={"tickMinStep": 1}),
        "y": encode_quantitative("metric", measure),
        "color": encode_nominal("notes", None, legend={"orient": "bottom"}),
    }
    mark = {"type": "line", "tooltip": True, "point": len(curve) < 20}
    show_chart(rows, {"mark": mark, "encoding": encoding})


def _show_predictions(model: str, rank: int | None, trained_on: list[str]) -> None:
    text.heading("Predicted against played")
    left, right = st.columns(2)
    with left:
        # Until the user selects one, show a performance that the model was trained on.
        selections = st.session_state.setdefault("selections", {})
        if trained_on:
            selections.setdefault("performance", trained_on[0])
        performance = widgets.choose_performance(aligned_only=True)
    label = right.selectbox("Target", list(_TARGETS))
    predictions = read(predict_notes, model, performance=performance, rank=rank)
    notes, target = predictions.notes, _TARGETS[label]
    r2 = next(row["r2"] for row in predictions.rows if row["target"] == target)
    subject = f"The tree of rank {rank}" if rank else "The whole model"
    relation = "learned from" if performance in trained_on else "did not learn from"
    r2_text = "is undefined" if r2 is None else f"is {r2:.3f}"
    text.caption(
        " ".join(
            [
                f"{subject}, on a performance that it {relation}. R² {r2_text}.",
                *predictions.warnings,
            ]
        )
    )
    chart_rows = pa.table(
        {name: notes[name] for name in ("score_note_id", "bar", "onset_quarter")}
        | {"Played": notes[target], "Predicted": notes[f"predicted_{target}"]}
    )
    tooltip = [{"field": name} for name in chart_rows.column_names]
    left, right = st.columns([2, 1])
    with left:
        colours = {"domain": ["Played", "Predicted"], "range": [GREY, "#0072b2"]}
        lines = {
            "transform": [{"fold": ["Played", "Predicted"]}],
            "params": [
                {
                    "name": "zoom",
                    "select": {"type": "interval", "encodings": ["x"]},
                    "bind": "scales",
                }
            ],
            "mark": {"type": "line", "strokeWidth": 1.2},
            "encoding": {
                "x": encode_quantitative("onset_quarter", "Quarters (scroll to zoom)"),
                "y": encode_quantitative("value", label),
                "color": encode_nominal("key", None, scale=colours, legend={"orient": "bottom"}),
                "tooltip": tooltip,
            },
        }
        show_chart(chart_rows, lines)
    with right:
        axes = {
            "x": encode_quantitative("Played", "Played"),
            "y": encode_quantitative("Predicted", "Predicted"),
        }
        dots = {"type": "circle", "size": 18, "opacity": 0.4, "color": "#0072b2"}
        show_chart(chart_rows, {"mark": dots, "encoding": axes | {"tooltip": tooltip}})
    widgets.show_download_button(notes, "predictions")
