"""Charts, as plain Vega-Lite: importing Altair would add a second to a page."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import streamlit as st

from corpus.dashboards import charts
from corpus.dashboards.widgets import Rows, to_arrow
from corpus.reporting.charts import Panel, Series

# Okabe and Ito's colours for any common colour vision, with a blue that also shows on black.
COLOURS = ("#2a84d2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#b8a800", "#8c8c8c")
GREY = "#8c929c"
_CONFIG = {"range": {"category": list(COLOURS)}, "axis": {"labelPadding": 5, "titlePadding": 6}}
_BAR_PX = 14
_BACKGROUND_BIN_COUNT = 250  # Of two or three pixels each.


def encode_quantitative(
    field: str, title: str | None, *, zero: bool = False, **options: Any
) -> dict[str, Any]:
    """Return the Vega-Lite encoding of a numeric column."""
    return {
        "field": field,
        "type": "quantitative",
        "title": title,
        "scale": {"zero": zero},
    } | options


def encode_nominal(field: str, title: str | None, **options: Any) -> dict[str, Any]:
    """Return the Vega-Lite encoding of a categorical column."""
    return {"field": field, "type": "nominal", "title": title} | options


def show_chart(
    rows: Rows, spec: dict[str, Any], *, height: int | None = 300, **options: Any
) -> Any:
    """Draw `spec` over `rows`, and return the element. `options` go to `st.vega_lite_chart`."""
    full_spec = {"config": _CONFIG, "padding": {"bottom": 4}} | spec
    if height:
        full_spec["height"] = height
    return st.vega_lite_chart(to_arrow(rows), full_spec, width="stretch", **options)


def show_panels(panels: Sequence[Panel], *, height: int = 340) -> None:
    """Show the panels in two columns."""
    for start in range(0, len(panels), 2):
        for column, panel in zip(st.columns(2), panels[start : start + 2], strict=False):
            if any(np.size(series.x) for series in panel.series):
                rows = _build_panel_rows(panel)
                bars_px = 160 + _BAR_PX * len(panel.series) * len(rows["x"].unique())
                with column:
                    charts.show_chart(
                        rows,
                        _build_panel_spec(panel),
                        height=bars_px if panel.mark == "bar" else height,
                    )


def _build_panel_rows(panel: Panel) -> pa.Table:
    drawn_series = map(downsample_series, panel.series) if panel.mark == "line" else panel.series
    return pa.concat_tables(
        pa.table(
            {
                "x": pa.array(np.asarray(series.x, str if panel.mark == "bar" else float)),
                "y": pa.array(np.asarray(series.y, float), from_pandas=True),
                "name": pa.repeat(series.name, size),
                "line": pa.repeat(series_index, size),
                "is_faint": pa.repeat(series.is_faint, size),
            }
        )
        for series_index, series in enumerate(drawn_series)
        if (size := np.size(series.x))
    )


def downsample_series(series: Series) -> Series:
    """Return a background line with only each bin's extremes: a browser is slow to draw more."""
    x, y = np.asarray(series.x), np.asarray(series.y, float)
    if not series.is_faint or len(x) <= 2 * _BACKGROUND_BIN_COUNT:
        return series
    bin_index = np.arange(len(x)) * _BACKGROUND_BIN_COUNT // len(x)
    bin_ends = np.flatnonzero(np.diff(bin_index))
    indices = np.unique(np.lexsort((y, bin_index))[np.r_[0, bin_ends, bin_ends + 1, -1]])
    return replace(series, x=x[indices], y=y[indices])


def _build_panel_spec(panel: Panel) -> dict[str, Any]:
    names = list(dict.fromkeys(series.name for series in panel.series if not series.is_faint))
    legend = {"orient": "bottom", "columns": 3, "offset": 2} if len(panel.series) > 1 else None
    colour = charts.encode_nominal("name", None, scale={"domain": names}, legend=legend)
    title = {"title": {"text": panel.title, "fontSize": 13}}
    if panel.mark == "bar":
        encoding = {
            "y": charts.encode_nominal(
                "x", None, sort=None, axis={"labelLimit": 200, "labelOverlap": False}
            ),
            "x": charts.encode_quantitative("y", panel.y_title, zero=True),
            "yOffset": {"field": "line"},
            "color": colour,
        }
        return title | {"mark": {"type": "bar", "tooltip": True}, "encoding": encoding}
    mark = {"type": "circle", "size": 55} if panel.mark == "point" else {"type": "line"}
    x = charts.encode_quantitative("x", panel.x_title)
    x["scale"]["nice"] = panel.mark == "point"
    return title | {
        "encoding": {
            "x": x,
            "y": charts.encode_quantitative("y", panel.y_title),
            "detail": {"field": "line"},
        },
        "layer": [
            {
                "transform": [{"filter": "datum.is_faint"}],
                "mark": mark | {"color": charts.GREY, "opacity": 0.35, "strokeWidth": 1},
            },
            {
                "transform": [{"filter": "!datum.is_faint"}],
                "mark": mark,
                "encoding": {"color": colour},
            },
        ],
    }
