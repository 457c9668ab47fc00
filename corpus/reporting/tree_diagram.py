"""Text, lines and boxes, rendered as a figure for files or, much faster, as SVG for a page."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lxml import etree
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Rectangle

from corpus.reporting.charts import create_figure

_FONT_POINTS, _POINTS_PER_INCH = 9, 72


class DrawingText(NamedTuple):
    """A line of text, anchored at its left or right end."""

    x: float
    y: float
    text: str
    align: Literal["left", "right"] = "left"
    weight: Literal["normal", "bold"] = "normal"


class DrawingLine(NamedTuple):
    """A polyline."""

    points: list[tuple[float, float]]
    colour: str
    width_points: float


class DrawingBox(NamedTuple):
    """A filled rectangle."""

    left: float
    top: float
    width: float
    height: float
    colour: str


@dataclass(frozen=True)
class Drawing:
    """A diagram. Coordinates are inches from the top left corner; text is centred on its `y`."""

    width: float
    height: float
    boxes: list[DrawingBox] = field(default_factory=list)
    lines: list[DrawingLine] = field(default_factory=list)
    texts: list[DrawingText] = field(default_factory=list)

    def to_figure(self) -> Figure:
        """Return the drawing as a matplotlib figure."""
        figure = create_figure(self.width, self.height, is_fitted=False)
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, self.width), ylim=(self.height, 0))
        axes.set_axis_off()
        for left, top, width, height, colour in self.boxes:
            axes.add_artist(Rectangle((left, top), width, height, facecolor=colour))
        for line in self.lines:
            axes.plot(*zip(*line.points, strict=True), c=line.colour, lw=line.width_points)
        for x, y, text, align, weight in self.texts:
            axes.text(x, y, text, fontsize=_FONT_POINTS, va="center", ha=align, weight=weight)
        return figure

    def to_svg(self) -> str:
        """Return the drawing as an SVG element."""
        root = etree.Element("svg", xmlns="http://www.w3.org/2000/svg")
        root.set("viewBox", f"0 0 {_format_points(self.width)} {_format_points(self.height)}")
        root.set("style", f"font: {_FONT_POINTS}px sans-serif; background: white")
        for box in self.boxes:
            sizes = zip(("x", "y", "width", "height"), map(_format_points, box[:4]), strict=True)
            etree.SubElement(root, "rect", dict(sizes), fill=box.colour)
        for line in self.lines:
            points = " ".join(f"{_format_points(x)},{_format_points(y)}" for x, y in line.points)
            style = f"fill: none; stroke: {line.colour}; stroke-width: {line.width_points}"
            etree.SubElement(root, "polyline", points=points, style=style)
        for x, y, text, align, weight in self.texts:
            style = f"font-weight: {weight}; text-anchor: {'end' if align == 'right' else 'start'}"
            attributes = {"x": _format_points(x), "y": _format_points(y), "dy": "0.35em"}
            etree.SubElement(root, "text", attributes, style=style).text = text
        return etree.tostring(root, encoding="unicode")


def _format_points(inches: float) -> str:
    return f"{inches * _POINTS_PER_INCH:.1f}"
