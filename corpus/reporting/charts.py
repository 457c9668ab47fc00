"""Charts as data, for files and the dashboard alike, and their rendering as PNG, SVG or PDF.

Nothing uses pyplot, so no window or backend is needed.
"""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal

lazy import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.text import Text
lazy from numpy.typing import ArrayLike

from corpus.errors import CorpusError

FORMATS = ("png", "svg", "pdf")
# Okabe and Ito's colours, which people with any common colour vision can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#b8a800", "#8c8c8c")
_DOTS_PER_INCH = 150
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 2}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
_PANEL_INCHES = (6.4, 3.6)
_MARGIN_INCHES = (0.8, 0.15, 0.55, 0.35)  # Left, right, below and above.
_LEGEND_COLUMNS, _LEGEND_ROW_POINTS = 3, 14
_FAINT_STYLE = {"color": "#9aa0a8", "linewidth": 0.6, "alpha": 0.6}


def create_figure(width_inches: float, height_inches: float, *, is_fitted: bool = True) -> Figure:
    """Return an empty figure. `is_fitted` fits its margins to the labels, at twice the drawing
    time.
    """
    return Figure(
        figsize=(width_inches, height_inches), layout="constrained" if is_fitted else None
    )


def parse_plot_format(name: str | PurePath) -> str:
    """Return the format that a name such as `svg` or `tempo.SVG` asks for."""
    suffix = str(name).rpartition(".")[2].lower()
    if suffix not in FORMATS:
        raise CorpusError(f"A plot is saved as {', '.join(FORMATS)}; {str(name)!r} is none.")
    return suffix


def render_plot(figure: Figure, name: str | PurePath) -> bytes:
    """Return `figure` in the format that `name` selects. A $ in its text stays literal."""
    suffix, out = parse_plot_format(name), io.BytesIO()
    for text in figure.findobj(Text):
        if not text.get_text().startswith(r"$\mathdefault"):  # A logarithmic axis's own labels.
            text.set_parse_math(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(out, format=suffix, dpi=_DOTS_PER_INCH, **_SAVE_OPTIONS[suffix])
    return out.getvalue()


@dataclass(frozen=True, eq=False)
class Series:
    """One line or set of points or bars. Faint series are grey, with one legend entry per name."""

    name: str
    x: ArrayLike
    y: ArrayLike
    is_faint: bool = False


@dataclass(frozen=True, eq=False)
class Panel:
    """One chart. Bars are horizontal: `x` holds their categories and `y` their lengths."""

    title: str
    mark: Literal["line", "point", "bar"]
    x_title: str
    y_title: str
    series: Sequence[Series]


def draw_panels(panels: Sequence[Panel]) -> Figure:
    """Return a figure with the panels in up to two columns."""
    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    width, height = _PANEL_INCHES
    width = max(width, 10 / columns)
    has_bars = any(panel.mark == "bar" for panel in panels)  # Their labels vary in length.
    figure = create_figure(width * columns, height * rows, is_fitted=has_bars)
    left, right, below, above = _MARGIN_INCHES
    above += max(map(_count_legend_rows, panels)) * _LEGEND_ROW_POINTS / 72
    for number, panel in enumerate(panels, start=1):
        _draw_panel(figure.add_subplot(rows, columns, number), panel)
    if not has_bars:
        figure.subplots_adjust(
            left=left / width / columns,
            right=1 - right / width / columns,
            bottom=below / height / rows,
            top=1 - above / height / rows,
            wspace=(left + right) / (width - left - right),
            hspace=(below + above) / (height - below - above),
        )
    return figure


def _count_legend_rows(panel: Panel) -> int:
    names = len({series.name for series in panel.series})
    return -(-names // _LEGEND_COLUMNS) if names > 1 else 0


def _draw_panel(axes: Axes, panel: Panel) -> None:
    named: set[str] = set()
    axes.set_prop_cycle(color=COLOURS)
    if panel.mark == "bar":
        _draw_bars(axes, panel.series)
    for series in panel.series if panel.mark != "bar" else ():
        style = _FAINT_STYLE if series.is_faint else {"linewidth": 1.4}
        if panel.mark == "point":
            style = style | {"linestyle": "", "marker": "o", "markersize": 5}
        label = "" if series.name in named else series.name
        axes.plot(series.x, np.asarray(series.y, dtype=float), label=label, **style)
        named.add(series.name)
    titles = (
        (panel.y_title, panel.x_title) if panel.mark == "bar" else (panel.x_title, panel.y_title)
    )
    axes.set(xlabel=titles[0], ylabel=titles[1])
    axes.spines[["top", "right"]].set_visible(False)
    legend_rows = _count_legend_rows(panel)
    # A given height spares measuring all the ticks.
    axes.set_title(panel.title, y=1, pad=6 + _LEGEND_ROW_POINTS * legend_rows)
    if legend_rows:
        # Between the title and the axes, where it hides no data.
        axes.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            borderaxespad=0,
            ncols=_LEGEND_COLUMNS,
            frameon=False,
            fontsize="small",
        )


def _draw_bars(axes: Axes, all_series: Sequence[Series]) -> None:
    """Draw horizontal bars, grouped by category."""
    categories_by_series = [np.asarray(series.x).tolist() for series in all_series]
    bars = Counter(name for categories in categories_by_series for name in categories)
    names, drawn = list(bars), Counter[str]()
    thickness = 0.8 / max(bars.values(), default=1)
    for series, categories in zip(all_series, categories_by_series, strict=True):
        positions = [
            names.index(n) + (drawn[n] - (bars[n] - 1) / 2) * thickness for n in categories
        ]
        axes.barh(positions, np.asarray(series.y, dtype=float), thickness, label=series.name)
        drawn.update(categories)
    axes.set_yticks(range(len(names)), names, fontsize="small")
    axes.invert_yaxis()
