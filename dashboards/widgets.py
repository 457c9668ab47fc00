"""Controls that several pages share."""

import io
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa
import streamlit as st

from corpus.dashboards import text
from corpus.dashboards.context import read
from corpus.reporting.tables import write_csv
from corpus.runtime.progress import Progress
from corpus.workflows.browse.catalogue import list_performance_names, list_sets

type Rows = pa.Table | pd.DataFrame | list[dict[str, Any]]

TALL_PX = 530
PERCENT: dict[str, Any] = {"format": "percent", "step": 0.001, "min_value": 0, "max_value": 1}

_PERCENT_COLUMNS = ("coverage", "precision", "matched", "quality", "confidence")
_REDRAW_INTERVAL_SEC = 0.1
_ROW_PX = 33


@contextmanager
def track_progress(initial_label: str = "Working") -> Iterator[Progress]:
    """Yield the `progress` argument of a workflow."""
    label, bar = st.empty(), st.empty()
    label.text(f"{initial_label}…")
    bar.progress(0.0)
    last_drawn = 0.0

    def draw(task: str, done: int, total: int) -> None:
        nonlocal last_drawn
        if time.monotonic() - last_drawn > _REDRAW_INTERVAL_SEC:
            last_drawn = time.monotonic()
            label.text(f"{task}: {done:,} of {total:,}")
            bar.progress(min(done / max(total, 1), 1.0))

    try:
        yield draw
    finally:
        label.empty()
        bar.empty()


def choose(label: str, choices: Sequence[str], name: str, **options: Any) -> str:
    """Show a select box, and return the selection. Without `choices`, stop the page.

    The selection is the URL parameter `name`, and carries over to other pages.
    """
    if not choices:
        text.notice(f"There is no {label.lower()} to choose yet.")
        st.stop()
    key, selections = f"choose-{name}", st.session_state.setdefault("selections", {})
    requested = st.query_params.get(name)
    if requested is not None and requested not in choices and requested != selections.get(name):
        text.notice(f"There is no {label.lower()} {requested!r} on this page.", "warning")
    st.session_state[key] = next(
        choice for choice in (requested, selections.get(name), choices[0]) if choice in choices
    )

    def update_url() -> None:
        st.query_params[name] = st.session_state[key]
        for parameter in ("bar", "note"):  # They belonged to the previous selection.
            st.query_params.pop(parameter, None)

    selected: str = st.selectbox(label, choices, key=key, on_change=update_url, **options)
    selections[name] = selected
    if requested != selected:
        st.query_params[name] = selected
    return selected


def choose_set(label: str = "Dataset or collection", name: str = "set", **options: Any) -> str:
    """Show a select box of the sets, and return the selected name."""
    return choose(label, read(list_sets), name, **options)


def show_full_set_toggle(on: str, sample: str) -> None:
    """State that a page shows `sample` of the large set `on`, with a toggle for all of it."""
    if sample or should_use_full_set(on):
        toolbar = st.container(horizontal=True, vertical_alignment="center")
        toolbar.toggle("All performances", key=f"full-set-{on}", help="This can take minutes.")
        if sample:
            with toolbar:
                text.caption(f"Shown for {sample}.")


def should_use_full_set(on: str) -> bool:
    """Return whether the user has asked for every performance of the set `on`."""
    return bool(st.session_state.get(f"full-set-{on}"))


def choose_performance(*, aligned_only: bool = False, **options: Any) -> str:
    """Show a select box of the performances, and return the selected name."""
    return choose(
        "Performance", read(list_performance_names, aligned_only), "performance", **options
    )


def open_page(path: str, **query: object) -> None:
    """Open the page of the module `path`, as in `go_to("matches", performance=name, bar=12)`."""
    parameters = {name: str(value) for name, value in query.items() if value is not None}
    st.switch_page(st.session_state["menu"][path], query_params=parameters)


def table(rows: Rows, columns: Mapping[str, Any] | None = None, **options: Any) -> Any:
    """Show `rows` with readable headings and percentages, and return the element.

    `columns` overrides the column configuration, and `options` go to `st.dataframe`.
    """
    arrow_rows = to_arrow(rows)
    config: dict[str, Any] = {}
    for name in arrow_rows.column_names:
        label = format_label(name)
        is_percent = name in _PERCENT_COLUMNS
        config[name] = st.column_config.NumberColumn(label, **PERCENT) if is_percent else label
    config |= columns or {}
    if (
        isinstance(options.get("height"), int)
        and options["height"] > (arrow_rows.num_rows + 1) * _ROW_PX
    ):
        options["height"] = "content"
    return st.dataframe(
        arrow_rows, hide_index=True, column_config=config, placeholder="", **options
    )


def pick_row(
    rows: Rows, key: str, columns: Mapping[str, Any] | None = None, **options: Any
) -> dict[str, Any] | None:
    """Show a table, and return the row in which the user clicked, or None."""
    arrow_rows = to_arrow(rows)
    # The key depends on the rows, so that a selection never moves to a different row.
    key = (
        f"pick-{key}-{hash(str([column.to_pylist() for column in arrow_rows.columns[:2]])) % 10**9}"
    )
    picked = table(
        arrow_rows, columns, key=key, on_select="rerun", selection_mode="single-cell", **options
    )
    row_indices = [row for row, _ in picked.selection.cells]
    selected_rows: list[dict[str, Any]] = (
        arrow_rows.slice(row_indices[0], 1).to_pylist() if row_indices else []
    )
    return selected_rows[0] if selected_rows else None


def show_download_button(
    rows: Rows | Callable[[], Rows], file_stem: str, label: str = "Download CSV"
) -> None:
    """Show a button that downloads `rows` as CSV. A function is called only on a click."""

    def to_csv() -> str:
        stream = io.StringIO(newline="")
        write_csv(to_arrow(rows() if callable(rows) else rows), stream)
        return stream.getvalue()

    st.download_button(
        label,
        to_csv,
        f"{file_stem}.csv",
        "text/csv",
        key=f"download-{file_stem}",
        icon=":material/download:",
        on_click="ignore",
    )


def show_tabs(key: str, panels: Mapping[str, Callable[[], None]]) -> None:
    """Show tabs, and run only the open one's panel."""
    if requested := st.session_state.pop(f"next-tab-{key}", None):
        st.session_state[f"tabs-{key}"] = requested
    arrow_rows = st.tabs(list(panels), key=f"tabs-{key}", on_change="rerun")
    for tab, show in zip(arrow_rows, panels.values(), strict=True):
        if tab.open:
            with tab, text.errors():
                show()


def open_tab(key: str, title: str) -> None:
    """Have `show_tabs` open this one on the next run."""
    st.session_state[f"next-tab-{key}"] = title


def format_label(name: str) -> str:
    """Return a column name or a metadata key as a label that holds no Markdown."""
    return re.sub(r"[\W_]+", " ", name).strip().capitalize()


def to_arrow(rows: Rows) -> pa.Table:
    """Return `rows` as an Arrow table."""
    if isinstance(rows, pd.DataFrame):
        return pa.Table.from_pandas(rows, preserve_index=False)
    return pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
