"""Parsing an MEI document: one editorial reading, copies expanded, and the order of sections."""

from copy import deepcopy

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_MEI_COPIED_ELEMENTS, MAX_XML_DEPTH, check_measure_count
from corpus.formats.common.xml_tree import Element, parse_xml
from corpus.formats.score_builder.builder import SectionRange

XML_ID = "{http://www.w3.org/XML/1998/namespace}id"
UNCOPIED_ATTRIBUTES = (XML_ID, "copyof", "sameas")


def parse_document(content: bytes) -> Element:
    """Return the root, ready to be read in document order."""
    root = parse_xml(content)
    if root.tag not in ("mei", "music"):
        raise FormatError(f"this is not MEI: its root element is <{root.tag!s}>.", root.sourceline)
    _CopyExpander(root).expand_all(root, 0)
    for choice in list(root.iter("app", "choice", "subst")):
        preferred = list(choice.iterchildren("lem", "corr", "reg", "expan", "add"))
        choice[:] = (preferred or list(choice))[:1]
    for unread in list(root.iter("del", "incip", "oStaff", "oLayer")):
        unread.clear()
    for parts in list(root.iter("parts")):
        if not parts.xpath("../score") and len(parts.findall("part")) > 1:
            message = "the MEI file holds separate <parts>, which are not read. Export a <score>."
            raise FormatError(message, parts.sourceline)
        if parts.xpath("../score"):
            parts.clear()
    if next(root.iter("measure"), None) is None:
        raise FormatError("the MEI file has no measures. Mensural and neume notation are not read.")
    return root


def parse_references(text: str | None) -> list[str]:
    """Return the ids in an attribute such as @startid or @plist."""
    return [reference.rpartition("#")[2] for reference in (text or "").split()]


def index_by_id(root: Element) -> dict[str, Element]:
    """Return the first element with each xml:id."""
    return {element.attrib[XML_ID]: element for element in root.xpath("//*[@xml:id]")[::-1]}


class _CopyExpander:
    """Fills each element with @copyof, and each empty one with @sameas, from its original."""

    def __init__(self, root: Element) -> None:
        self.elements = index_by_id(root)
        self.copy_count = self.element_count = 0

    def expand_all(self, parent: Element, depth: int) -> None:
        for element in parent.xpath("descendant-or-self::*[@copyof or (@sameas and not(*))]"):
            self._expand(element, depth)

    def _expand(self, element: Element, depth: int) -> None:
        if not (names := parse_references(element.get("copyof") or element.get("sameas"))):
            return
        original = self.elements.get(names[0])
        if original is None and element.get("copyof") is None:
            return
        if original is None or depth > MAX_XML_DEPTH:
            message = "is not in the file" if original is None else "holds a copy of itself"
            raise FormatError(
                f"the original of @copyof, {names[0]}, {message}.", element.sourceline
            )
        element.attrib.pop("sameas", "")
        self.expand_all(original, depth + 1)
        element.attrib.pop("copyof", "")
        for name, value in original.attrib.items():
            is_label = element.tag == "measure" and name == "n"
            if name not in UNCOPIED_ATTRIBUTES and name not in element.attrib and not is_label:
                element.set(name, value)
        if not len(element):
            self._copy_content(original, element)

    def _copy_content(self, original: Element, element: Element) -> None:
        self.copy_count += 1
        self.element_count += sum(1 for _ in original.iter())
        if self.element_count > MAX_MEI_COPIED_ELEMENTS:
            raise FormatError(
                f"@copyof adds more than the limit of {MAX_MEI_COPIED_ELEMENTS:,} elements."
            )
        element.text = original.text
        element.extend([deepcopy(child) for child in original])
        new_ids = {}
        for child in element.iterdescendants():
            if name := child.get(XML_ID):
                new_ids[name] = child.attrib[XML_ID] = f"{name}_copy{self.copy_count}"
        for child in element.xpath(".//*[@startid or @endid or @plist]"):
            for attribute in ("startid", "endid", "plist"):
                if names := parse_references(child.get(attribute)):
                    child.set(attribute, " ".join(new_ids.get(name, name) for name in names))
            # A tie or slur that leaves the original belongs to the original alone.
            if not set(parse_references(child.get("endid"))) <= set(new_ids.values()):
                child.attrib.pop("endid")


def read_section_order(root: Element, measures: list[Element]) -> list[SectionRange]:
    """Return the measures that the <expansion> lists ask for, or nothing without a list."""
    if next(root.iter("expansion"), None) is None:
        return []
    elements = index_by_id(root)
    index_by_measure = {measure: index for index, measure in enumerate(measures)}
    ranges: list[SectionRange] = []
    visit_count = 0

    def visit_element(element: Element, depth: int, follows_signs: bool) -> None:
        nonlocal visit_count
        if depth > MAX_XML_DEPTH:
            raise FormatError("an <expansion> lists a section that holds it.", element.sourceline)
        if (index := index_by_measure.get(element)) is not None:
            is_contiguous = bool(ranges) and ranges[-1][1:] == (index, follows_signs)
            start = ranges.pop().start if is_contiguous else index
            ranges.append(SectionRange(start, index + 1, follows_signs))
            return
        expansion = element if element.tag == "expansion" else element.find("expansion")
        names = [] if expansion is None else parse_references(expansion.get("plist"))
        if names and all(name in elements for name in names):
            visit_count += len(names)
            check_measure_count(visit_count)
            for name in names:
                visit_element(elements[name], depth + 1, False)
        else:
            for child in element.xpath("*[descendant-or-self::measure]"):
                visit_element(child, depth + 1, follows_signs)

    visit_element(root, 0, True)
    return ranges
