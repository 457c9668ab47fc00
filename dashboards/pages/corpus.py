"""The Corpus page: what the store holds, and ways to add to it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from corpus.dashboards import text, widgets
from corpus.dashboards.context import get_file_signature, get_store, has_data, read
from corpus.dashboards.registry import page
from corpus.errors import ConflictError, CorpusError
from corpus.workflows.browse.catalogue import (
    list_performance_names,
    load_performance_overview,
    load_piece_overview,
    preview_filter,
)
from corpus.workflows.check import check_store, summarize_findings
from corpus.workflows.curation import collections
from corpus.workflows.curation.editing import EditResult
from corpus.workflows.curation.history import get_last_revision
from corpus.workflows.curation.metadata import set_metadata, show_metadata
from corpus.workflows.ingest.inputs import UPLOAD_DIRECTORY
lazy from corpus.demo.run import run_demo
lazy from corpus.workflows.align.stored import align_new_performances
lazy from corpus.workflows.ingest.run import ingest

type Row = dict[str, Any]
_METADATA_COLUMNS = {
    "piece": ("composer", "title", "work"),
    "performance": ("performer",),
    "performer": (),
}
_COLLECTION_KINDS = ("A list", "A filter")
_MAX_REPORT_LINES = 12


@page("Corpus", icon="library_music", order=10, needs_data=False)
def show() -> None:
    if not has_data():
        _show_welcome()
        return
    performances, pieces = read(load_performance_overview), read(load_piece_overview)
    aligned = sum(row["alignment"] != "none" for row in performances)
    notes = sum(row["notes"] for row in performances)
    text.caption(
        f"{get_store().path}: {text.format_count(len(pieces), 'piece')}, "
        f"{text.format_count(len(performances), 'performance')} ({aligned:,} aligned), "
        f"{text.format_count(notes, 'played note')}"
    )
    widgets.show_tabs(
        "corpus",
        {
            "Performances": _show_performances,
            "Pieces": _show_pieces,
            "Datasets": _show_datasets,
            "Collections": _show_collections,
            "Health": _show_health,
            "Add music": _show_ingest_form,
        },
    )


def _show_performances() -> None:
    rows, actions = _search_rows(read(load_performance_overview), "performances")
    if (findings := _get_cached_findings()) is not None:
        counts = Counter(findings["performance"].to_pylist())
        rows = [row | {"findings": counts[row["performance"]]} for row in rows]
    help_text = "Matched pairs, as a fraction of matched, omitted and inserted notes"
    columns = {
        "dataset": None,
        "piece": None,
        "matched": st.column_config.ProgressColumn("Matched", help=help_text, **widgets.PERCENT),
        "is_synthetic": "Synthetic",
    }
    selected = (
        widgets.pick_row(rows, "performances", columns, height=widgets.TALL_PX) if rows else None
    )
    with actions:
        if st.button("Correct matches", disabled=not selected, type="primary") and selected:
            widgets.open_page("matches", performance=selected["performance"])
        _show_metadata_button("performance", selected)


def _show_pieces() -> None:
    rows, actions = _search_rows(list(read(load_piece_overview).values()), "pieces")
    hidden = dict.fromkeys(["name", "piece_id", "score_id"])
    selected = widgets.pick_row(rows, "pieces", hidden, height=widgets.TALL_PX) if rows else None
    with actions:
        if st.button("Annotations", disabled=not (selected and selected["score_id"])) and selected:
            widgets.open_page("annotations", piece=selected["name"])
        if st.button("Compare", disabled=not (selected and selected["aligned"])) and selected:
            widgets.open_page("performances", piece=selected["name"])
        _show_metadata_button("piece", selected)


def _search_rows(rows: list[Row], noun: str) -> tuple[list[Row], Any]:
    """Show a search box. Return the rows with all its words, and a container for buttons."""
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    query = toolbar.text_input(
        "Search",
        key=f"search-{noun}",
        placeholder=f"Search the {noun}, then click a row",
        icon=":material/search:",
        label_visibility="collapsed",
    )

    def is_match(row: Row) -> bool:
        row_text = " ".join(value for value in row.values() if isinstance(value, str)).casefold()
        return all(word in row_text for word in query.casefold().split())

    matching_rows = list(filter(is_match, rows))
    if not matching_rows:
        text.notice(f"No {noun} fit the search." if rows else f"There are no {noun} yet.")
    return matching_rows, toolbar


def _show_datasets() -> None:
    counts: dict[str, Counter[str]] = {}
    for row in read(load_piece_overview).values():
        counts.setdefault(row["dataset"], Counter())["pieces"] += 1
    for row in read(load_performance_overview):
        counts.setdefault(row["dataset"], Counter()).update(
            performances=1, aligned=int(row["alignment"] != "none"), played_notes=row["notes"]
        )
    names = ("pieces", "performances", "aligned", "played_notes")
    rows = [
        {"dataset": name} | {key: counter[key] for key in names} for name, counter in counts.items()
    ]
    widgets.table(rows)
    unaligned = [
        name for name, counter in counts.items() if counter["aligned"] < counter["performances"]
    ]
    if unaligned and st.button("Align the performances that have no matches", type="primary"):
        _show_report(*_align_datasets(unaligned))


def _show_metadata_button(subject: str, row: dict[str, Any] | None) -> None:
    if st.button("Edit metadata", disabled=not row) and row:
        _show_metadata_dialog(subject, row, read(get_last_revision))


@st.dialog("Metadata")
def _show_metadata_dialog(subject: str, row: dict[str, Any], seen_revision: int) -> None:
    name = row["name" if subject == "piece" else "performance"]
    if subject == "performance" and row["performer"]:
        about = st.segmented_control(
            "About the", [subject, "performer"], default=subject, required=True
        )
        if about == "performer":
            subject, name = about, f"{row['dataset']}/{row['performer']}"
    text.heading(name)
    stored = read(show_metadata, name).to_pylist()
    values = {key: row[key] or "" for key in _METADATA_COLUMNS[subject]} | {
        entry["key"]: entry["value"]
        for entry in stored
        if (entry["subject"], entry["name"]) == (subject, name)
    }
    with st.form(f"metadata-{subject}", border=False):
        edited = {
            key: st.text_input(
                widgets.format_label(key), value, key=f"fact-{name}-{key}-{seen_revision}"
            )
            for key, value in values.items()
        }
        left, right = st.columns(2)
        new_key = left.text_input("New fact", placeholder="year")
        new_value = right.text_input("Its value", placeholder="1987")
        st.caption("Emptying a value removes the fact.")
        if not st.form_submit_button("Save", type="primary"):
            return
    changes = {key: value for key, value in edited.items() if value != values[key]}
    if new_key.strip() or new_value.strip():
        changes[new_key] = new_value
    with text.errors():
        text.rerun_after_edit(
            set_metadata(get_store(), subject, name, changes, seen_revision=seen_revision)
        )


@dataclass(frozen=True)
class _OpenCollection:
    """A collection as it was at the revision `seen_revision`, when this tab opened it."""

    name: str = ""
    condition: str | None = None
    members: tuple[str, ...] = ()
    seen_revision: int | None = None


def _show_collections() -> None:
    left, right = st.columns([1, 1.3], gap="large")
    with left:
        rows = read(collections.list_collections)
        help_text = "A collection is a named set of performances, to learn from or to evaluate on."
        text.caption(f"{help_text} Click one to change it." if rows.num_rows else help_text)
        key = f"collections-{st.session_state.get('closed_collections', 0)}"
        row = widgets.pick_row(rows, key) if rows.num_rows else None
        # Kept in the session: another tab's edit changes the table and clears its selection.
        opened = st.session_state.get("open_collection", _OpenCollection())
        if row and row["collection"] != opened.name:
            opened = st.session_state["open_collection"] = _load_collection(row)
        if opened.name:
            st.button("New collection", on_click=_close_collection)
    with right:
        _show_collection_editor(opened)


def _load_collection(row: dict[str, Any]) -> _OpenCollection:
    name, seen_revision = row["collection"], read(get_last_revision)
    members = [] if row["performances"] is None else _list_members(name)
    return _OpenCollection(name, row["filter"], tuple(members), seen_revision)


def _list_members(name: str) -> list[str]:
    return list(read(collections.list_collection_members, name)["performance"].to_pylist())


def _close_collection() -> None:
    st.session_state.pop("open_collection", None)
    st.session_state["closed_collections"] = st.session_state.get("closed_collections", 0) + 1


def _save_collection_edit(edit: Callable[[], EditResult]) -> None:
    try:
        result = edit()
    except ConflictError:
        _close_collection()  # So that the next click loads it as it is now.
        raise
    _close_collection()
    text.rerun_after_edit(result)


def _show_collection_editor(opened: _OpenCollection) -> None:
    text.heading(opened.name or "New collection")
    name, key = opened.name or st.text_input("Name"), f"{opened.name}-{opened.seen_revision}"
    kind = st.segmented_control(
        "Members",
        _COLLECTION_KINDS,
        default=_COLLECTION_KINDS[bool(opened.condition)],
        required=True,
        key=f"way-{key}",
    )
    members: list[str] = []
    condition = None
    if kind == _COLLECTION_KINDS[0]:
        options = dict.fromkeys([*read(list_performance_names), *opened.members])
        members = st.multiselect(
            "Performances", list(options), opened.members, key=f"members-{key}"
        )
    else:
        condition = st.text_input(
            "Condition",
            opened.condition or "",
            placeholder="composer = 'Chopin' AND numbers['year'] < 1990",
            key=f"condition-{key}",
            help="SQL on the view `performance_metadata`, which the SQL page describes.",
        )
    toolbar = st.container(horizontal=True)
    is_saved = toolbar.button("Save", type="primary")
    if opened.name and toolbar.button("Delete the collection"):
        _save_collection_edit(
            lambda: collections.delete_collection(
                get_store(), name, seen_revision=opened.seen_revision
            )
        )
    if condition:
        # An error here stops the page, so only a filter that ran within the limits is saved.
        selected = read(preview_filter, condition)
        text.caption(f"It chooses {text.format_count(selected.num_rows, 'performance')}.")
        widgets.table(selected, height=220)
    if is_saved:
        if not name.strip():
            raise CorpusError("Give the collection a name.")
        _save_collection_edit(
            lambda: collections.create_collection(
                get_store(),
                name,
                members,
                where=condition,
                replace=bool(opened.name),
                seen_revision=opened.seen_revision,
            )
        )


def _get_cached_findings() -> pa.Table | None:
    """Return the findings of this tab's last check, if it has run one."""
    return st.session_state.get("findings")


def _show_health() -> None:
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    if toolbar.button("Check again") or _get_cached_findings() is None:
        with widgets.track_progress("Checking") as progress:
            checked_at = get_file_signature()
            st.session_state.update(
                findings=check_store(get_store(), progress=progress), checked_at=checked_at
            )
    findings = st.session_state["findings"]
    if st.session_state["checked_at"] != get_file_signature():
        text.notice("The store has changed since this check.", "warning")
    if not findings.num_rows:
        text.notice("The check found nothing to look into.", "success")
        return
    left, right = st.columns([1, 1.9])
    with left:
        kind = widgets.pick_row(summarize_findings(findings), "kinds", height=widgets.TALL_PX)
    keys = ("severity", "finding", "dataset") if kind else ()
    rows = [row for row in findings.to_pylist() if all(kind and row[k] == kind[k] for k in keys)]
    with right:
        hidden = dict.fromkeys(["severity", "dataset", "score_note_id"])
        hidden |= {"piece": None} if all(row["performance"] for row in rows) else {}
        selected = widgets.pick_row(rows, "findings-table", hidden, height=widgets.TALL_PX)
    with toolbar:
        can_open = bool(selected and selected["performance"])
        if st.button("Show in the score", disabled=not can_open, type="primary") and selected:
            location = {"bar": selected["bar"], "note": selected["score_note_id"]}
            widgets.open_page("matches", performance=selected["performance"], **location)
        widgets.show_download_button(findings, "findings")
        text.caption(selected["detail"] if selected else "Click a kind of finding, then a finding.")


def _show_welcome() -> None:
    text.heading("This store is empty")
    text.caption(
        f"{get_store().path} holds no music yet. Add your own below, or start with the demo."
    )
    if st.button("Load the demo", icon=":material/piano:"):
        with widgets.track_progress("Making the demo") as progress:
            run_demo(get_store(), progress=progress)
        text.rerun_with_notice("The demo is loaded. Its performances are synthetic.")
    st.divider()
    _show_ingest_form()


def _show_ingest_form() -> None:
    with st.form("adding", border=False):
        uploads = st.file_uploader(
            "MusicXML scores, MIDI performances, match files, label tables or an archive of them",
            accept_multiple_files=True,
        )
        left, right = st.columns([2, 1])
        path_text = left.text_input(
            "Or a folder or file on this computer", placeholder="~/music/chopin"
        )
        dataset = right.text_input("Dataset", placeholder="The folder's name, or uploads").strip()
        should_align = st.checkbox("Align the performances that come without matches", True)
        if not st.form_submit_button("Add", type="primary"):
            return
    # File managers copy a path in quotes.
    paths = [Path(path).expanduser()] if (path := path_text.strip().strip("\"'")) else []
    if not uploads and not paths:
        raise CorpusError("Choose some files, or give a folder.")
    with TemporaryDirectory(prefix="corpus-upload-") as temporary_directory:
        upload_directory = Path(temporary_directory, "uploads")
        if uploads:
            paths.append(_save_uploads(uploads, upload_directory))
            dataset = dataset or ("" if path else "uploads")
        messages, problems = _ingest_paths(paths, dataset or None, should_align, upload_directory)
    for prefix in (f"{UPLOAD_DIRECTORY}/", f"{upload_directory}{os.sep}"):
        problems = [toolbar.replace(prefix, "") for toolbar in problems]
    _show_report(messages, problems)


def _save_uploads(uploads: Sequence[UploadedFile], directory: Path) -> Path:
    names = [PurePath(upload.name).name for upload in uploads]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise CorpusError(f"{count} files are called {name}. Upload their folders as one archive.")
    directory.mkdir()
    for name, upload in zip(names, uploads, strict=True):
        (directory / name).write_bytes(upload.getbuffer())
    return directory / names[0] if len(names) == 1 else directory


def _ingest_paths(
    paths: list[Path], dataset: str | None, should_align: bool, upload_directory: Path
) -> tuple[list[str], list[str]]:
    with widgets.track_progress("Reading files") as progress:
        report = ingest(
            get_store(),
            paths,
            dataset=dataset,
            progress=progress,
            upload_directory=upload_directory,
        )
    messages = [
        f"Added {text.format_count(counter['scores'], 'score')} and "
        f"{text.format_count(counter['performances'], 'performance')} to {name}."
        for name, counter in report.counts.items()
    ]
    messages = messages if report.revisions else ["Nothing changed."]
    if report.skipped:
        messages.append(f"Skipped {text.format_count(report.skipped, 'file')} of other kinds.")
    problems = (
        [f"Refused: {reason}" for reason in report.refusals] + report.warnings + report.unowned
    )
    aligned, unaligned = (
        _align_datasets(list(report.counts)) if should_align and report.counts else ([], [])
    )
    return messages + aligned, problems + unaligned


def _align_datasets(datasets: Sequence[str]) -> tuple[list[str], list[str]]:
    with widgets.track_progress("Aligning") as progress:
        report = align_new_performances(get_store(), datasets, progress)
    messages = (
        [f"Aligned {text.format_count(len(report.rows), 'performance')}."] if report.rows else []
    )
    return messages, [f"Not aligned: {reason}" for reason in report.refusals]


def _show_report(messages: list[str], problems: list[str]) -> None:
    overflow = (
        [f"…and {len(problems) - _MAX_REPORT_LINES} more."]
        if len(problems) > _MAX_REPORT_LINES
        else []
    )
    message = "\n".join([" ".join(messages), *problems[:_MAX_REPORT_LINES], *overflow]).strip()
    text.rerun_with_notice(message, "warning" if problems else "success")
