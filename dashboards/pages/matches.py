"""The Matches page: correcting which played note is which score note."""

from collections.abc import Callable

import streamlit as st

from corpus.dashboards import text, widgets
from corpus.dashboards.component import endpoint, mount
from corpus.dashboards.context import get_store, read
from corpus.dashboards.passages import Json, reload_passage, serialize_links
from corpus.dashboards.registry import page
from corpus.dashboards.text import describe_edit
from corpus.workflows.align.review import set_primary_alignment
from corpus.workflows.align.stored import ImportedPolicy, realign_passage, realign_performance
from corpus.workflows.browse.catalogue import list_performance_names
from corpus.workflows.browse.passages import (
    check_unchanged,
    list_overlay_alignments,
    load_overlay,
    load_passage,
)
from corpus.workflows.curation import matches
from corpus.workflows.curation.editing import EditResult
from corpus.workflows.curation.history import step_page_history


@page("Matches", icon="compare_arrows", order=20)
def show() -> None:
    left, middle, right = st.columns([5, 2, 1.4], vertical_alignment="center")
    with left:
        performance = widgets.choose_performance(label_visibility="collapsed")
    if performance not in read(list_performance_names, True):
        text.notice("This performance is not matched to a score yet.")
        if st.button("Align it now", type="primary"):
            _align_performance(performance, ImportedPolicy.PRIMARY)
        return

    others = read(list_overlay_alignments, performance)
    overlay = middle.selectbox(
        "Overlay",
        others,
        index=None,
        placeholder="Overlay another alignment" if others else "No other alignment to overlay",
        disabled=not others,
        label_visibility="collapsed",
    )
    with right.popover("Alignments", width="stretch"):
        st.caption("Your corrections are kept, and the History page can undo each of these.")
        is_second_clicked = st.button("Compute a second alignment, to overlay")
        is_switch_clicked = st.button("Use the overlaid alignment", disabled=not overlay)
        is_realign_clicked = st.button("Align the whole performance again")
    if is_second_clicked or is_realign_clicked:
        _align_performance(
            performance, ImportedPolicy.BESIDE if is_second_clicked else ImportedPolicy.PRIMARY
        )
    if is_switch_clicked and overlay:
        set_primary_alignment(get_store(), performance, overlay)
        _reload_editor(f"The {overlay} alignment is now in use.")

    location = {name: st.query_params.get(name) for name in ("bar", "note")}
    data = {"performance": performance, "overlay": overlay, "load": st.session_state.get("loads")}
    mount("match-editor", data | location, key="match-editor", styles=["score-view"])


def _align_performance(performance: str, imported: ImportedPolicy) -> None:
    with st.spinner("Aligning…"):
        report = realign_performance(get_store(), performance, imported)
    template = "{matches:,} matches, {deletions:,} deletions, {insertions:,} insertions"
    _reload_editor(f"Aligned: {template.format_map(report.rows[0])}.")


def _reload_editor(message: str) -> None:
    st.session_state["loads"] = st.session_state.get("loads", 0) + 1
    text.rerun_with_notice(message)


@endpoint
def edit_matches(
    performance: str,
    action: str,
    seen_revision: int,
    score: list[str],
    played: list[int],
    revisions: list[int],
) -> Json:
    """Store an edit that is based on `seen_revision`, and return the links."""
    target = (get_store(), performance)
    actions: dict[str, Callable[[], EditResult]] = {
        "link": lambda: matches.link_notes(
            *target, score[0], played[0], seen_revision=seen_revision
        ),
        "unlink": lambda: matches.unlink_notes(*target, score, played, seen_revision=seen_revision),
        "omission": lambda: matches.mark_omission(*target, score, seen_revision=seen_revision),
        "insertion": lambda: matches.mark_insertion(*target, played, seen_revision=seen_revision),
        "ornament": lambda: matches.mark_ornament(
            *target, score[0], played, seen_revision=seen_revision
        ),
        "confirm": lambda: matches.confirm_matches(
            *target, score, played, seen_revision=seen_revision
        ),
    }
    if action in actions:
        result = actions[action]()
    else:
        result = step_page_history(
            get_store(),
            revisions,
            performance,
            is_redo=action == "redo",
            seen_revision=seen_revision,
        )
    return serialize_links(reload_passage(performance)) | {
        "message": describe_edit(result).removesuffix(f" in {performance}"),
        "saved_revision": result.revision if result.is_changed else None,
    }


@endpoint
def realign_range(performance: str, seen_revision: int, start_sec: float, end_sec: float) -> Json:
    """Align the notes from `start_sec` to `end_sec` again, and return the links."""
    check_unchanged(get_store(), performance, seen_revision)
    report = realign_passage(get_store(), performance, start_sec, end_sec)
    message = "The matcher agrees with this passage as it is."
    if report.revisions:
        message = (
            f"Revision {report.revisions[0]}: aligned {start_sec:.1f} s to {end_sec:.1f} s again"
        )
    saved = next(iter(report.revisions), None)
    return serialize_links(reload_passage(performance)) | {
        "message": message,
        "saved_revision": saved,
    }


@endpoint
def get_overlay(performance: str, alignment: str) -> list[str | None]:
    """Return the score note id of each played note in `alignment`."""
    return load_overlay(get_store(), read(load_passage, performance), alignment)
