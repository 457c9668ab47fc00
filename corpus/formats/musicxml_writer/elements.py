"""Element helpers for the writer's document, notes and directions modules."""

import re
from itertools import count

from lxml import etree

from corpus.formats.common.xml_tree import Element

MAX_SPAN_NUMBER = 16
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def add_child(parent: Element, tag: str, text: object = None, /, **attributes: object) -> Element:
    """Append a child and return it. An underscore in an attribute's name stands for a hyphen."""
    child = etree.SubElement(parent, tag)
    for name, value in attributes.items():
        child.set(name.replace("_", "-"), _NOT_IN_XML.sub("", str(value)))
    if text is not None:
        child.text = _NOT_IN_XML.sub("", str(text))
    return child


def move_cursor(measure: Element, ticks: int) -> None:
    """Append a <forward> or, for negative `ticks`, a <backup>."""
    if ticks:
        add_child(add_child(measure, "forward" if ticks > 0 else "backup"), "duration", abs(ticks))


def renumber_spans(part: Element, tag: str) -> None:
    """Replace numbers unique to each span by the lowest that is free, in document order.

    Spans past MusicXML's limit of concurrent ones share its last number.
    """
    open_spans: dict[str | None, int] = {}
    for end in part.iter(tag):
        span = end.get("number")
        number = open_spans.pop(span, None)
        if number is None:
            number = open_spans[span] = next(n for n in count(1) if n not in open_spans.values())
        end.set("number", str(min(number, MAX_SPAN_NUMBER)))
