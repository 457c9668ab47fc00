"""Reading a MusicXML file, plain or compressed, as a score."""

import zipfile
import zlib
from contextlib import suppress
from io import BytesIO
from math import gcd

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_TEXT_BYTES, check_size
from corpus.formats.common.xml_tree import Element, check_xml_size, normalize_spaces, parse_xml
from corpus.formats.musicxml.attributes import read_divisions, read_metre
from corpus.formats.musicxml.note_content import (
    ExtractedNotes,
    NoteRuns,
    extract_notes,
    parse_note_runs,
)
from corpus.formats.musicxml.part import PartReader
from corpus.formats.score_builder.builder import ScoreBuilder, build_score
from corpus.formats.score_builder.time_grid import compute_ticks_per_quarter
from corpus.music.score import Score

CONTAINER = "META-INF/container.xml"
# zipfile reports a damaged or locked archive in all these ways.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
)


def read_musicxml(content: bytes) -> Score:
    """Return the score: all pitched notes of all parts, at sounding pitch, with repeats folded."""
    document = unpack_document(content)
    if extracted := extract_notes(document):
        with suppress(FormatError):
            return _read_document(extracted.document, extracted)
    # Messages need the file's line numbers, and repairs need a note's siblings.
    return _read_document(document)


def _read_document(document: bytes, extracted: ExtractedNotes | None = None) -> Score:
    root = parse_score(document)
    for measure in root.xpath("part/measure[@non-controlling='yes']"):
        raise FormatError(
            "the parts have bar lines at different times, which is not read. "
            "Export them with common bar lines.",
            measure.sourceline,
        )
    note_runs = parse_note_runs(extracted, root) if extracted else {}
    builder = _read_parts(root, note_runs, _collect_divisions(root))
    if missed := builder.missed_divisions:
        builder = _read_parts(root, note_runs, {builder.ticks_per_quarter, *missed})
    composer = normalize_spaces(root.findtext("identification/creator[@type='composer']"))
    return build_score(builder, _read_title(root), composer or _read_credit(root, "composer"))


def _collect_divisions(root: Element) -> set[int]:
    """Return the parts of a quarter that the durations and the metres need."""
    divisions = set()
    for element in root.iter("divisions", "time"):
        if element.tag == "divisions":
            divisions.add(read_divisions(element).numerator)
            continue
        with suppress(FormatError):  # The part's reader reports it.
            if metre := read_metre(element):
                divisions.add(metre[1] // gcd(metre[1], 4))
    return divisions


def _read_parts(root: Element, note_runs: NoteRuns, divisions: set[int]) -> ScoreBuilder:
    builder = ScoreBuilder(compute_ticks_per_quarter(divisions))
    for part, measures in enumerate(_list_measures_by_part(root), start=1):
        PartReader(builder, part, note_runs).read(measures)
    return builder


def _read_title(root: Element) -> str:
    titles = (
        normalize_spaces(root.findtext(path)) for path in ("work/work-title", "movement-title")
    )
    return ", ".join(dict.fromkeys(filter(None, titles))) or _read_credit(root, "title")


def _read_credit(root: Element, kind: str) -> str:
    return normalize_spaces(root.findtext(f"credit[credit-type='{kind}']/credit-words"))


def unpack_document(content: bytes) -> bytes:
    """Return the XML of a plain or compressed file, if it is within the limits."""
    document = _unpack_archive(content) if content.startswith(b"PK") else content
    check_xml_size(document)
    return document


def parse_score(content: bytes) -> Element:
    """Return the root of a partwise or timewise score."""
    root = parse_xml(unpack_document(content))
    if root.tag not in ("score-partwise", "score-timewise"):
        raise FormatError(
            f"this is not a MusicXML score: its root element is <{root.tag!s}>, "
            "not <score-partwise> or <score-timewise>.",
            root.sourceline,
        )
    return root


def _unpack_archive(content: bytes) -> bytes:
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            names = archive.namelist()
            candidates = [
                name
                for name in names
                if name.lower().endswith((".xml", ".musicxml"))
                and not name.startswith(("META-INF/", "__MACOSX/"))
            ]
            if CONTAINER in names:
                listed = parse_xml(_read_member(archive, CONTAINER)).iter("{*}rootfile")
                paths = [entry.get("full-path", "") for entry in listed]
                candidates = [path for path in paths if path in names][:1] or candidates
            if len(candidates) != 1:
                raise FormatError(
                    f"the compressed file holds {len(candidates)} MusicXML scores, not one."
                )
            return _read_member(archive, candidates[0])
    except ZIP_ERRORS as error:
        raise FormatError(f"the compressed file can't be unpacked: {error}.") from None


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    check_size(entry.file_size, MAX_TEXT_BYTES, f"{name}, when unpacked,")
    # Only these methods unpack step by step, so that a false size can't exhaust memory.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FormatError(f"{name} is not compressed by deflate, as MusicXML requires.")
    with archive.open(entry) as member:
        return member.read(entry.file_size)


def _list_measures_by_part(root: Element) -> list[list[tuple[int, str, Element]]]:
    """Return each part's measures: index, number, and the element that holds the music."""
    if root.tag == "score-partwise":
        return [
            [
                (i, element.get("number", ""), element)
                for i, element in enumerate(part.findall("measure"))
            ]
            for part in root.iterchildren("part")
        ]
    parts: dict[str, list[tuple[int, str, Element]]] = {}
    for index, measure in enumerate(root.iterchildren("measure")):
        for part_index, part in enumerate(measure.iterchildren("part")):
            measures = parts.setdefault(part.get("id", str(part_index)), [])
            measures.append((index, measure.get("number", ""), part))
    return list(parts.values())
