"""The SQL page."""

import time
from typing import Any

import pyarrow as pa
import streamlit as st

from corpus.dashboards import charts, text, widgets
from corpus.dashboards.context import get_store, read
from corpus.dashboards.registry import page
from corpus.store.query.sandbox import QueryResult, run_sandboxed
from corpus.workflows.browse.catalogue import describe_views
from corpus.workflows.query import list_cookbook_queries

_DEFAULT_QUERY = """SELECT performer, count(*) AS notes, round(avg(velocity), 1) AS mean_velocity
FROM notes
WHERE is_melody AND match_kind = 'match'
GROUP BY performer
ORDER BY mean_velocity DESC"""
_MARKS = {"Bars": "bar", "Line": "line", "Points": "circle"}
_MAX_CHART_ROWS = 5000


@page("SQL", icon="database", order=80)
def show() -> None:
    main, side = st.columns([2.1, 1], gap="medium")
    with side:
        _show_schema()
    with main:
        cookbook = {recipe.title: recipe for recipe in list_cookbook_queries()}

        def load_recipe() -> None:
            if title := st.session_state["recipe"]:
                st.session_state.update(query=cookbook[title].sql.strip(), runs_recipe=True)

        title = st.selectbox(
            "Cookbook",
            list(cookbook),
            None,
            key="recipe",
            on_change=load_recipe,
            placeholder="Start from a ready-made query",
        )
        if title:
            text.caption(cookbook[title].description)
        st.session_state.setdefault("query", st.session_state.get("last_query", _DEFAULT_QUERY))
        with st.form("sql", border=False):
            query = st.text_area("Query", key="query", height=190, label_visibility="collapsed")
            with st.container(horizontal=True, vertical_alignment="center"):
                is_submitted = st.form_submit_button(
                    "Run", type="primary", icon=":material/play_arrow:"
                )
                as_of = st.text_input(
                    "As of",
                    placeholder="As of a revision or tag",
                    width=200,
                    label_visibility="collapsed",
                )
                st.caption("Ctrl+Enter runs it. Queries only read.")
        if is_submitted or st.session_state.pop("runs_recipe", False):
            st.session_state.update(last_query=query, answer=None)
            st.session_state["answer"] = _run_query(query, as_of.strip() or None)
        if result := st.session_state.get("answer"):
            _show_result(*result)


def _run_query(query: str, as_of: str | None) -> tuple[QueryResult, float]:
    placeholder, started, shown_sec = st.empty(), time.monotonic(), 0

    # Rendering is also where Streamlit's Stop button takes effect.
    def show_elapsed_time() -> None:
        nonlocal shown_sec
        if (elapsed_sec := int(time.monotonic() - started)) > shown_sec:
            shown_sec = elapsed_sec
            placeholder.caption(f"Running for {elapsed_sec} s…")

    try:
        return run_sandboxed(
            get_store(), query, as_of=as_of, on_wait=show_elapsed_time
        ), time.monotonic() - started
    finally:
        placeholder.empty()


def _show_schema() -> None:
    views = read(describe_views)
    name = st.selectbox("View", list(views), list(views).index("notes"))
    text.caption(views[name][0]["view_description"] or "")
    with st.container(height=560):
        text.definitions(
            (row["column_name"], row["data_type"].lower(), row["description"] or "")
            for row in views[name]
        )


def _show_result(result: QueryResult, seconds: float) -> None:
    rows = _to_displayable(result.rows)
    if result.is_truncated:
        message = f"Only the first {text.format_count(rows.num_rows, 'row')}, also in the download."
        text.notice(f"{message} `corpus sql QUERY -o FILE` writes them all.", "warning")
    with st.container(horizontal=True, vertical_alignment="center"):
        text.caption(f"{text.format_count(rows.num_rows, 'row')} in {seconds:.1f} s")
        widgets.show_download_button(result.rows, "result")
    table, chart = st.tabs(["Table", "Chart"], key="result-view", on_change="rerun")
    with table:
        st.dataframe(rows, hide_index=True, placeholder="NULL")
    if chart.open:
        with chart:
            _show_chart(rows)


def _to_displayable(rows: pa.Table) -> pa.Table:
    """Return `rows` with distinct column names, and types that the browser can draw."""
    types = pa.types
    type_checks = (
        types.is_integer,
        types.is_floating,
        types.is_boolean,
        types.is_string,
        types.is_timestamp,
    )

    def convert(column: pa.ChunkedArray) -> Any:
        if any(is_type(column.type) for is_type in type_checks):
            return column
        if types.is_decimal(column.type):
            return column.cast(pa.float64(), safe=False)
        try:
            return pa.array(
                [None if value is None else str(value) for value in column.to_pylist()], pa.string()
            )
        except OverflowError, ValueError:  # Such as an infinite date.
            return column.cast(pa.string())

    names = rows.column_names
    distinct = [
        f"{name} ({index + 1})" if name in names[:index] else name
        for index, name in enumerate(names)
    ]
    return pa.table([convert(column) for column in rows.columns], distinct)


def _show_chart(rows: pa.Table) -> None:
    names = rows.column_names
    numeric_names = [
        field.name
        for field in rows.schema
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    ]
    if not numeric_names:
        text.notice("A chart needs a column of numbers.")
        return
    with st.container(horizontal=True):
        x = st.selectbox("Across", names)
        y = st.selectbox("Up", numeric_names, len(numeric_names) - 1)
        colour = st.selectbox("Colour", names, None, placeholder="None")
        mark = st.selectbox("As", list(_MARKS), 2 if x in numeric_names else 0)
    # Vega reads dots and brackets in a column's name as a path.
    drawn = pa.table({"x": rows[x], "y": rows[y], "colour": rows[colour or x]})
    is_scale = x in numeric_names and mark != "Bars"
    encoding = {
        "x": charts.encode_quantitative("x", x)
        if is_scale
        else charts.encode_nominal("x", x, sort=None),
        "y": charts.encode_quantitative("y", y, zero=mark == "Bars", stack=None),
    }
    if colour:
        encoding["color"] = charts.encode_nominal("colour", colour)
        encoding |= {"xOffset": {"field": "colour"}} if mark == "Bars" and colour != x else {}
    spec = {"mark": {"type": _MARKS[mark], "tooltip": True}, "encoding": encoding}
    charts.show_chart(drawn.slice(0, _MAX_CHART_ROWS), spec, height=340)
    if rows.num_rows > _MAX_CHART_ROWS:
        text.caption(f"The chart shows the first {_MAX_CHART_ROWS:,} rows.")
