"""Parsing XML safely, and converting the text of its elements."""

import html
from functools import lru_cache

from lxml import etree

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_TEXT_BYTES, MAX_XML_DEPTH, MAX_XML_TAGS, check_size

Element = etree._Element

MAX_NUMBER = 1e12
ID_ERRORS = frozenset(("DTD_XMLID_VALUE", "DTD_ID_REDEFINED"))


def check_xml_size(content: bytes) -> None:
    """Raise FormatError if the document is empty or past a limit."""
    check_size(len(content), MAX_TEXT_BYTES, "the XML file")
    if len(content) > MAX_XML_TAGS and content.count(b"<") > MAX_XML_TAGS:
        raise FormatError(f"the file has more than the limit of {MAX_XML_TAGS:,} XML tags.")


def parse_xml(content: bytes) -> Element:
    """Return the root of any XML file, without namespaces in its tags."""
    check_xml_size(content)
    no_entities = "the file declares XML entities, which are not read. Export the score again."
    try:
        root, has_errors = _parse_tree(content.lstrip())
    except etree.XMLSyntaxError as error:
        if "depth" in error.msg:
            message = f"elements are nested deeper than the limit of {MAX_XML_DEPTH}."
        elif "amplification" in error.msg or "loop" in error.msg:
            message = no_entities
        else:
            message = f"this is not well-formed XML: {error.msg}. Export the score again."
        raise FormatError(message, error.lineno) from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise FormatError(no_entities)
    if has_errors:
        _expand_named_characters(root)
    if str(root.tag).startswith("{"):
        for element in root.iter(etree.Element):
            element.tag = str(element.tag).rpartition("}")[2]
        etree.cleanup_namespaces(root)
    return root


def _parse_tree(content: bytes, *, recover: bool = False) -> tuple[Element, bool]:
    """Return the root, and whether the parser has logged an error that it could go on from."""
    parser = etree.XMLParser(
        resolve_entities=False,
        remove_blank_text=True,
        remove_comments=True,
        remove_pis=True,
        recover=recover,
    )
    try:
        return etree.fromstring(content, parser), len(parser.error_log) > 0
    except etree.XMLSyntaxError:
        # Real MEI files repeat an xml:id or start one with a digit, which is still well-formed.
        error_types = {entry.type_name for entry in parser.error_log}
        if recover or not error_types or not error_types <= ID_ERRORS:
            raise
        return _parse_tree(content, recover=True)


def _expand_named_characters(root: Element) -> None:
    """Replace entities such as `&eacute;`, since the DTD that defines them is never fetched."""
    for parent in {entity.getparent() for entity in root.iter(etree.Entity)}:
        if parent is not None and parent.find("*") is None:
            parent.text = html.unescape("".join(parent.itertext()))
    etree.strip_elements(root, etree.Entity)


def parse_optional_number(text: str | None) -> float | None:
    """Return `text` as a number, or None if it is none or exceeds MAX_NUMBER."""
    try:
        value = float(text or "")
    except ValueError:
        return None
    return value if abs(value) < MAX_NUMBER else None


def parse_bounded_number(element: Element, low: float, high: float) -> float:
    """Return the number in `element`. Raise FormatError unless it is from `low` to `high`."""
    value = parse_optional_number(element.text)
    if value is None or not low <= value <= high:
        raise FormatError(
            f"<{element.tag!s}> holds {(element.text or '')[:40]!r}, not a number from {low:g} to "
            f"{high:g}.",
            element.sourceline,
        )
    return value


@lru_cache(maxsize=256)
def parse_small_integer(text: str | None, default: int = 0) -> int:
    """Return a voice, staff or count, or `default` unless `text` is a number from 0 to 32,767."""
    value = parse_optional_number(text)
    return int(value) if value is not None and 0 <= value < 2**15 else default


def normalize_spaces(text: str | None) -> str:
    """Return `text` stripped, with each run of white space as one space."""
    return " ".join((text or "").split())
