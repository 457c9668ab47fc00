"""The History page: log, diff, undo and tag."""

from typing import Any

import streamlit as st

from corpus.dashboards import text, widgets
from corpus.dashboards.context import get_store, read
from corpus.dashboards.registry import page
from corpus.workflows.browse.catalogue import list_performance_names
from corpus.workflows.curation import history

_MAX_REVISIONS = 5000


@page("History", icon="history", order=90, needs_data=False)
def show() -> None:
    if not get_store().exists() or not read(history.get_last_revision):
        text.notice("Nothing has been stored yet. Every change will be listed here.")
        return
    left, right = st.columns([1.15, 1], gap="medium")
    with left:
        performance = st.selectbox(
            "Performance",
            read(list_performance_names),
            None,
            placeholder="Every performance",
            label_visibility="collapsed",
        )
        revisions = read(history.list_revisions, performance=performance, limit=_MAX_REVISIONS)
        columns = {
            "created_utc": st.column_config.DatetimeColumn(
                "When (UTC)", format="D MMM YYYY, HH:mm"
            ),
            "revision": st.column_config.NumberColumn("No.", width=50),
            "message": st.column_config.TextColumn("Change", width=290),
            "is_undone": "Undone",
        }
        order = ["revision", "message", "tags", "is_undone", "author", "created_utc"]
        selected = widgets.pick_row(revisions, "log", columns, column_order=order, height=620)
    with right:
        if revisions:
            _show_revision(selected or revisions[0], performance)


def _show_revision(row: dict[str, Any], performance: str | None) -> None:
    number = row["revision"]
    text.heading(f"Revision {number}")
    text.caption(f"{row['message']}\n{row['author']}, {row['created_utc']:%d %b %Y, %H:%M} UTC")
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    # Keyed by number, so that a click never applies to a revision stored after rendering.
    is_undo = toolbar.button(
        "Undo", icon=":material/undo:", disabled=row["is_undone"], key=f"undo-{number}"
    )
    with toolbar.popover("Tag", icon=":material/sell:"), st.form(f"tag-{number}", border=False):
        name = st.text_input("A name to cite this revision by", placeholder="paper-2027")
        is_tag = st.form_submit_button("Save the tag")
    tags = [tag["tag"] for tag in read(history.list_tags).to_pylist() if tag["revision"] == number]
    is_untag = tags and toolbar.button("Remove its tags", key=f"untag-{number}")
    with text.errors():
        if is_undo:
            text.rerun_after_edit(history.undo_revision(get_store(), number))
        if is_tag:
            history.add_tag(get_store(), name, number)
            text.rerun_with_notice(f"Revision {number} is tagged {name.strip()}.")
        if is_untag:
            for tag in tags:
                history.delete_tag(get_store(), tag)
            text.rerun_with_notice(f"Removed the tags {', '.join(tags)}.")
    since = st.number_input("Changes since revision", 0, number - 1, number - 1, width=200)
    changes = read(history.diff_revisions, since, number, performance=performance)
    if changes.num_rows:
        widgets.table(changes)
        widgets.show_download_button(changes, "changes")
    else:
        text.caption("Nothing differs.")
