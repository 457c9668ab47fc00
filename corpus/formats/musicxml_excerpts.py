"""Splitting a score into MusicXML documents of a few bars, which are quick to engrave.

In them a note's id is `w` and its written index, and a measure's is `m` and its index.
"""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from lxml import etree

from corpus.errors import FormatError
from corpus.formats.common.xml_tree import Element
from corpus.formats.musicxml.reader import parse_score
from corpus.formats.musicxml_writer import write_musicxml
from corpus.formats.score_builder.notes import unescape_ids
from corpus.music.score import Score

_MIN_MEASURES, _MAX_MEASURES, _TARGET_ONSET_COUNT = 4, 8, 36
# In the order that MusicXML prescribes.
_PERSISTENT_TAGS = ("divisions", "key", "time", "staves", "clef", "staff-details", "transpose")
_HIDDEN_TAGS = ("print", "harmony", "figured-bass", "lyric", "link", "image", "sound", "fingering")
_LAYOUT_ATTRIBUTES = ("default-x", "default-y", "relative-x", "relative-y", "width", "color")


@dataclass(frozen=True)
class ScoreExcerpts:
    """MusicXML documents of a few bars each, in score order."""

    documents: list[str]  # Each runs one measure past its end, so that ties and slurs lead on.
    is_original: bool


def find_excerpt_starts(score: Score) -> list[int]:
    """Return the index of each excerpt's first measure."""
    first_heads = np.unique(score.notes.onset_tick, return_index=True)[1]
    onsets = np.bincount(score.notes.measure_index[first_heads], minlength=len(score.measures))
    starts = [0]
    for index in range(1, len(score.measures)):
        length = index - starts[-1]
        is_full = (
            length >= _MIN_MEASURES and onsets[starts[-1] : index].sum() >= _TARGET_ONSET_COUNT
        )
        if is_full or length >= _MAX_MEASURES:
            starts.append(index)
    return starts


def cut_excerpts(score: Score, original: bytes | None) -> ScoreExcerpts:
    """Return excerpts of `original` if it has every note id, or else of `score` written out."""
    root = _parse_if_matching(original, score) if original else None
    is_original = root is not None
    if root is None:
        root = parse_score(write_musicxml(score))
    _prepare_for_engraving(root, score)
    starts = find_excerpt_starts(score)
    part_list = b"".join(etree.tostring(element) for element in root.iterchildren("part-list"))
    parts = [_cut_part(part, starts) for part in root.iterchildren("part")]
    documents = [
        b"".join([b'<score-partwise version="4.0">', part_list, *pieces, b"</score-partwise>"])
        for pieces in zip(*parts, strict=True)
    ]
    return ScoreExcerpts([document.decode() for document in documents], is_original)


def _parse_if_matching(original: bytes, score: Score) -> Element | None:
    try:
        root = parse_score(original)
    except FormatError:
        return None
    lengths = {len(part.findall("measure")) for part in root.iterchildren("part")}
    ids = set(unescape_ids([note.get("id", "") for note in root.iter("note")]))
    return root if lengths == {len(score.measures)} and ids >= set(score.notes.note_id) else None


def _prepare_for_engraving(root: Element, score: Score) -> None:
    etree.strip_elements(root, *_HIDDEN_TAGS, "part-abbreviation", "part-name-display")
    etree.strip_attributes(root, *_LAYOUT_ATTRIBUTES)
    for name in root.iter("part-name"):
        name.text = None
    index_by_id = {note_id: index for index, note_id in enumerate(score.notes.note_id)}
    notes = list(root.iter("note"))
    note_ids = unescape_ids([note.attrib.pop("id", "") for note in notes])
    for note, note_id in zip(notes, note_ids, strict=True):
        index = index_by_id.get(note_id)
        if index is not None:
            note.set("id", f"w{index}")
    for part in root.iterchildren("part"):
        for index, measure in enumerate(part.iterchildren("measure")):
            measure.attrib.update({"id": f"m{index}", "number": str(index + 1)})


def _cut_part(part: Element, starts: list[int]) -> list[bytes]:
    measures = part.findall("measure")
    in_force: dict[tuple[str, str | None], Element] = {}
    pieces = []
    for start, end in zip(starts, [*starts[1:], len(measures)], strict=True):
        piece = etree.Element("part", id=part.get("id", ""))
        piece.extend(deepcopy(measure) for measure in measures[start : end + 1])
        if start:
            _prepend_attributes(piece[0], in_force)
        pieces.append(etree.tostring(piece))
        for measure in measures[start:end]:
            in_force |= _collect_attributes(measure.findall("attributes"))
    return pieces


def _collect_attributes(attributes: list[Element]) -> dict[tuple[str, str | None], Element]:
    return {
        (str(sign.tag), sign.get("number", "1")): sign
        for element in attributes
        for sign in element.iterchildren(*_PERSISTENT_TAGS)
    }


def _prepend_attributes(measure: Element, in_force: dict[tuple[str, str | None], Element]) -> None:
    """Give a measure the clefs and signatures that hold at its start."""
    inherited = {key: deepcopy(sign) for key, sign in in_force.items()}
    for sign in inherited.values():
        if sign.tag == "time":
            sign.set("print-object", "no")
    leading = measure.xpath("attributes[not(preceding-sibling::note | preceding-sibling::forward)]")
    signs = inherited | _collect_attributes(leading)
    for element in leading:
        measure.remove(element)
    attributes = etree.Element("attributes")
    attributes.extend(
        sorted(signs.values(), key=lambda sign: _PERSISTENT_TAGS.index(str(sign.tag)))
    )
    measure.insert(0, attributes)
