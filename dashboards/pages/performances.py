"""The Performances page: how several pianists played one piece."""

import math
from random import Random
from typing import Any

import streamlit as st
lazy import pandas as pd

from corpus.dashboards import charts, text, widgets
from corpus.dashboards.context import read
from corpus.dashboards.registry import page
from corpus.store import Store
from corpus.workflows.beats.browse import add_audio_curves, list_pieces_with_audio
from corpus.workflows.browse.catalogue import list_piece_performances, load_piece_overview
from corpus.workflows.browse.curves import (
    CURVE_COLUMNS,
    average_curves,
    compute_expression_curves,
    smooth_curves,
)

_TITLES = {"tempo": "Tempo", "loudness": "Dynamics", "articulation": "Articulation"}
_UNITS = {"tempo": "quarters a minute", "loudness": "velocity", "articulation": "held / notated"}
_PASS_NUMBERS = {"Averaged": None, "First time": 1, "Second time": 2}
_AVERAGE, _RECORDING = "Average", " (recording)"
_FIRST_BARS, _TRAJECTORY_BARS = 64, 8
_MAX_DRAWN_PERFORMANCES = 24


@page("Performances", icon="show_chart", order=40)
def show() -> None:
    recorded = read(list_pieces_with_audio)
    pieces = {
        name: row
        for name, row in read(load_piece_overview).items()
        if row["aligned"] or row["piece_id"] in recorded
    }
    left, right = st.columns(2)
    with left:
        names = sorted(pieces, key=lambda name: -pieces[name]["aligned"])
        piece = pieces[widgets.choose("Piece", names, "piece")]
    label_by_name = _build_labels(piece["piece_id"])
    highlighted = right.multiselect(
        "Highlight", list(label_by_name.values()), max_selections=7, placeholder="Choose performers"
    )
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        step = st.segmented_control("Measured by", ["Beat", "Bar"], default="Beat", required=True)
        drawn = _sample_performances(label_by_name, highlighted)
        measured = read(_load_all_curves, piece["piece_id"], step == "Bar", drawn)
        if measured.empty:
            text.notice("No note of this piece is matched.")
            return
        smoothing = st.select_slider("Smoothed over", [1, 3, 5, 9, 17], width=130)
        has_repeats = measured["time"].max() > 1
        repeat_choice = st.selectbox(
            "Repeats", list(_PASS_NUMBERS), disabled=not has_repeats, width=140
        )
        first, last = math.floor(measured["bar"].min()), math.floor(measured["bar"].max())
        low, high = st.slider(
            "Bars",
            first,
            max(last, first + 1),
            (first, min(max(last, first + 1), first + _FIRST_BARS)),
        )
        relative = st.toggle("Relative to own mean")

    def prepare_curves(*windows: int) -> pd.DataFrame:
        pass_number = _PASS_NUMBERS[repeat_choice] if has_repeats else None
        rows = smooth_curves(measured, time=pass_number, windows=windows, relative=relative)
        rows = rows[rows["bar"].between(low, high + 1, inclusive="left")]
        return rows.assign(performer=rows["performance"].map(label_by_name))

    curves = prepare_curves(smoothing)
    if curves.empty:
        text.notice("Nobody repeats these bars.")
        return
    curves_with_average = _with_average(curves)
    titles = {
        name: (_TITLES[name], "× own mean" if relative else _UNITS[name]) for name in CURVE_COLUMNS
    }
    colour = _build_colour_encoding(highlighted)
    lines, trajectory = st.columns([2.2, 1])
    with lines:
        for name in (name for name in CURVE_COLUMNS if curves_with_average[name].notna().any()):
            spec = _build_curve_spec(name, titles[name], colour, highlighted, (low, high + 1))
            charts.show_chart(
                curves_with_average[["bar", "performer", name]].dropna(), spec, height=185
            )
    with trajectory:
        # Unsmoothed, a trajectory is unreadable.
        smooth = prepare_curves(smoothing, *([3, 3, 3] if step == "Beat" else []))
        _show_trajectory(_with_average(smooth), highlighted, titles, colour, (low, high))
        performers = curves["performer"].drop_duplicates()
        text.caption(f"Grey: each of {text.format_count(len(performers), 'performance')}.")
        if len(drawn) < len(label_by_name):
            text.caption(
                f"They and their average are a sample of the {len(label_by_name):,}. Highlight any "
                "other to add it."
            )
        if performers.str.endswith(_RECORDING).any():
            text.caption(
                "Dashed: recordings. Their decibels are turned into velocities with the others' "
                "mean, so compare shapes and not levels."
            )
        if missing := len(drawn) - measured["performance"].nunique():
            text.caption(
                f"Not shown: {missing} without positions in the score. For a recording, "
                "`corpus beats --on` finds them."
            )
        widgets.show_download_button(curves, "curves")


def _sample_performances(label_by_name: dict[str, str], highlighted: list[str]) -> frozenset[str]:
    """Return all performances or, of very many, a fixed sample and the highlighted ones."""
    played = sorted(name for name, label in label_by_name.items() if not label.endswith(_RECORDING))
    excluded = set(played) - set(
        Random(0).sample(played, min(len(played), _MAX_DRAWN_PERFORMANCES))
    )
    return frozenset(
        name for name in label_by_name if name not in excluded or label_by_name[name] in highlighted
    )


def _load_all_curves(
    store: Store, piece_id: int, by_bar: bool, only: frozenset[str]
) -> pd.DataFrame:
    curves = compute_expression_curves(store, piece_id, by_bar, only)
    return add_audio_curves(store, piece_id, by_bar, curves)


def _build_labels(piece_id: int) -> dict[str, str]:
    """Return the label of each performance: its performer, unless that would be ambiguous."""
    rows = [
        row
        for row in read(list_piece_performances, piece_id)
        if row.alignment_id or not row.note_count
    ]
    used_labels = [_AVERAGE, *(row.performer for row in rows)]
    return {
        row.performance: (
            row.performer
            if row.performer and used_labels.count(row.performer) == 1
            else row.performance
        )
        + ("" if row.note_count else _RECORDING)
        for row in rows
    }


def _with_average(curves: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([curves, average_curves(curves).assign(performer=_AVERAGE)], ignore_index=True)


def _build_colour_encoding(highlighted: list[str]) -> dict[str, Any]:
    scale = {"domain": [_AVERAGE, *highlighted], "range": list(charts.COLOURS)}
    return charts.encode_nominal("performer", None, scale=scale, legend=None)


def _build_curve_spec(
    name: str,
    title: tuple[str, str],
    colour: dict[str, Any],
    highlighted: list[str],
    bars: tuple[int, int],
) -> dict[str, Any]:
    is_coloured = {"field": "performer", "oneOf": [_AVERAGE, *highlighted]}
    is_recording = f"indexof(datum.performer, '{_RECORDING}') >= 0"
    x = charts.encode_quantitative("bar", "Bar" if name == CURVE_COLUMNS[-1] else None)
    x |= {"scale": {"domain": bars, "nice": False}, "axis": {"tickMinStep": 1, "grid": True}}
    tooltip = [
        charts.encode_nominal("performer", "Performer"),
        {"field": "bar", "title": "Bar", "format": ".2~f"},
        {"field": name, "title": title[0], "format": ".3~r"},
    ]
    return {
        "encoding": {
            "x": x,
            "y": charts.encode_quantitative(name, None, axis={"minExtent": 30}),
            "detail": {"field": "performer"},
            "strokeDash": {"condition": {"test": is_recording, "value": [5, 3]}, "value": [1, 0]},
            "tooltip": tooltip,
        },
        "title": {"text": f"{title[0]} ({title[1]})", "fontSize": 13, "offset": 2},
        "layer": [
            {
                "transform": [{"filter": {"not": is_coloured}}],
                "mark": {"type": "line", "color": charts.GREY, "opacity": 0.4, "strokeWidth": 1},
            },
            {
                "transform": [{"filter": is_coloured}],
                "mark": {"type": "line", "strokeWidth": 2.2},
                "encoding": {"color": colour},
            },
        ],
    }


def _show_trajectory(
    curves: pd.DataFrame,
    highlighted: list[str],
    titles: dict[str, tuple[str, str]],
    colour: dict[str, Any],
    bars: tuple[int, int],
) -> None:
    """Draw the path through tempo and loudness, after Langner and Goebl (2003)."""
    container = st.container()
    low, high = bars
    end = high
    if high - low >= _TRAJECTORY_BARS:
        start = low + _TRAJECTORY_BARS - 1
        end = st.slider(f"The {_TRAJECTORY_BARS} bars up to bar", start, high, start)
    is_near = curves["bar"].between(end + 1 - _TRAJECTORY_BARS, end + 1, inclusive="left")
    path = curves[is_near & curves["performer"].isin([_AVERAGE, *highlighted])]
    size = {"field": "bar", "type": "quantitative", "legend": None}
    spec = {
        "title": {
            "text": "Tempo and loudness",
            "subtitle": "Smoothed. Later is thicker; numbers are bars.",
            "subtitleColor": charts.GREY,
            "fontSize": 13,
        },
        "encoding": {
            "x": charts.encode_quantitative("tempo", "{} ({})".format(*titles["tempo"])),
            "y": charts.encode_quantitative("loudness", "{} ({})".format(*titles["loudness"])),
            "color": colour | {"legend": {"orient": "bottom", "columns": 3}},
            "order": {"field": "bar"},
        },
        "layer": [
            {
                "mark": {"type": "trail", "opacity": 0.7},
                "encoding": {"size": size | {"scale": {"zero": False, "range": [0.5, 6]}}},
            },
            {
                "transform": [{"filter": "datum.bar % 1 == 0"}],
                "mark": {"type": "text", "dy": -11, "fontWeight": "bold"},
                "encoding": {"text": {"field": "bar"}},
            },
        ],
    }
    with container:
        charts.show_chart(
            path[["bar", "performer", "tempo", "loudness"]].dropna(), spec, height=400
        )
