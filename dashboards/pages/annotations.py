"""The Annotations page: melody, spelling, phrases, harmony, cadences and beats."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from corpus.dashboards import text, widgets
from corpus.dashboards.component import endpoint, mount
from corpus.dashboards.context import get_store, read
from corpus.dashboards.passages import Json
from corpus.dashboards.registry import page
from corpus.dashboards.text import describe_edit
from corpus.workflows.browse.catalogue import list_piece_performances, load_piece_overview
from corpus.workflows.browse.passages import load_annotations
from corpus.workflows.curation import labels
from corpus.workflows.curation.editing import EditResult
from corpus.workflows.curation.history import step_page_history
lazy from corpus.workflows.analyze import ensure_score_analyses

_NO_PERFORMANCE = "The score alone"
_SCORE_ACTIONS: dict[str, Callable[..., EditResult]] = {
    "add": labels.add_score_label,
    "change": labels.change_score_label,
    "remove": labels.remove_score_label,
    "melody": labels.set_melody,
    "spelling": labels.set_spelling,
}
_BEAT_ACTIONS: dict[str, Callable[..., EditResult]] = {
    "add_beat": labels.add_time_label,
    "change_beat": labels.change_time_label,
    "remove_beat": labels.remove_time_label,
}


@page("Annotations", icon="edit_note", order=30)
def show() -> None:
    pieces = {name: row for name, row in read(load_piece_overview).items() if row["score_id"]}
    left, middle, right = st.columns([3.5, 3.5, 1.4], vertical_alignment="center")
    with left:
        piece = pieces[widgets.choose("Piece", list(pieces), "piece", label_visibility="collapsed")]
    performances = {
        row.performance: row for row in read(list_piece_performances, piece["piece_id"])
    }
    names = [*performances, _NO_PERFORMANCE]
    previous = st.session_state["selections"].get("performance")
    name = middle.selectbox(
        "Performance",
        names,
        names.index(previous) if previous in names else 0,
        label_visibility="collapsed",
    )
    performance = performances.get(name)
    score_id = (performance and performance.score_id) or piece["score_id"]
    help_text = "Compute keys, harmony, cadences and phrases. Your corrections stay."
    if right.button("Analyze the score", help=help_text, width="stretch"):
        _analyze_score(score_id, piece["name"])
    data = {
        "score_id": score_id,
        "performance": performance and performance.performance,
        "load": st.session_state.get("analyses"),
    }
    mount("label-editor", data, key="label-editor", styles=["score-view", "labels"])


def _analyze_score(score_id: int, name: str) -> None:
    with widgets.track_progress("Analyzing") as progress:
        is_new = ensure_score_analyses(get_store(), [score_id], f"Analyze {name}", progress)
    st.session_state["analyses"] = st.session_state.get("analyses", 0) + 1
    message = "Analyzed. Where a kind of label was imported, the imported ones still show."
    text.rerun_with_notice(message if is_new else "The analysis is up to date.")


@endpoint
def get_annotations(score_id: int, performance: str | None) -> Json:
    """Return the annotations of a score and a performance as columns, with their revision."""
    annotations = load_annotations(get_store(), score_id, performance)
    tables = {name: getattr(annotations, name).to_pydict() for name in ("notes", "labels", "beats")}
    return tables | {"revision": annotations.revision}


@endpoint
def edit_labels(
    score_id: int, performance: str | None, action: str, values: dict[str, Any], seen_revision: int
) -> Json:
    """Store an edit that is based on `seen_revision`, and return the annotations."""
    if action in _SCORE_ACTIONS:
        result = _SCORE_ACTIONS[action](
            get_store(), score_id, **values, seen_revision=seen_revision
        )
    elif action in _BEAT_ACTIONS:
        result = _BEAT_ACTIONS[action](
            get_store(), performance, "beat", **values, seen_revision=seen_revision
        )
    else:
        item, is_redo = performance or score_id, action == "redo"
        result = step_page_history(
            get_store(), values["revisions"], item, is_redo=is_redo, seen_revision=seen_revision
        )
    return get_annotations(score_id, performance) | {
        "message": describe_edit(result),
        "saved_revision": result.revision if result.is_changed else None,
    }
