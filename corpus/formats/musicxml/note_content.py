"""Parsing the content of <note> elements, once for each distinct content.

Notes are most of a MusicXML file, and most repeat the content of another. `extract_notes` therefore
takes them out of the document before it is parsed, and appends each distinct content once.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from corpus.errors import FormatError
from corpus.formats.common.xml_tree import Element, parse_small_integer
from corpus.formats.score_builder.directions import START, STOP
from corpus.formats.score_builder.notes import TIE_CONTINUE, TIE_START, TIE_STOP

TIE_FLAGS = {"start": TIE_START, "stop": TIE_STOP, "continue": TIE_CONTINUE}
MARK_GROUPS = frozenset(("articulations", "ornaments"))
SINGLE_MARKS = frozenset(("fermata", "arpeggiate", "non-arpeggiate", "glissando", "slide"))
# Only attribute values that need no decoding match. Any other note stays in the document.
NOTE_START_TAG = re.compile(
    rb'<note(?:\s++(?:id="([-.:\w]*+)"|print-object="(\w*+)"'
    rb'|(?!id=|print-object=)[-\w]++="[-+.,# \w]*+"))*+\s*+>'
)
STEM = re.compile(rb'<stem(?: [-\w]++="[-.\w]*+")*+>\w*+</stem>')  # Unread, and often unique.
RUN_TAG, FRAGMENTS_TAG = "extracted-notes", "note-fragments"


class NoteContent(NamedTuple):
    """The children of a <note>, apart from its <pitch>."""

    element: Element
    duration_text: str | None
    staff: int
    voice: int
    is_chord: bool
    is_grace: bool
    is_cue: bool
    marks: str
    tie_flags: int
    slurs: list[tuple[str, str]]  # Role and number.
    dynamics: list[Element]


# Plain tuples, which are several times faster to create than named ones.
type PitchContent = tuple[Element, tuple[str | None, ...]]  # A <pitch> and its children's texts.
type NoteRow = tuple[str, bool, PitchContent | None, NoteContent]  # It starts with id, is_hidden.
type NoteRuns = dict[str | None, list[NoteRow]]  # By the `index` of a RUN_TAG element.


class ExtractedNotes(NamedTuple):
    """A document without its notes, and those notes in file order."""

    document: bytes
    fragment_count: int
    run_ends: list[int]
    ids: list[bytes | None]
    print_objects: list[bytes | None]
    fragment_indexes: list[tuple[int, int]]  # Of the pitch, and of the other content.


def extract_notes(document: bytes) -> ExtractedNotes | None:
    """Return the document with a RUN_TAG element for each run of notes, or None if it can't.

    This works on bytes. A document that misleads it becomes malformed, and is then read unchanged.
    """
    pieces = NOTE_START_TAG.split(document)
    fragments: dict[bytes, int] = {}
    indexes_by_content: dict[bytes, tuple[int, int]] = {}
    fragment_indexes, output, run_ends = [], pieces[:1], list[int]()
    for piece in pieces[3::3]:
        content, end_tag, following = piece.partition(b"</note>")
        if (indexes := indexes_by_content.get(content)) is None or not end_tag:
            if not end_tag or b"<!" in content or b"<?" in content:  # Comments may hide tags.
                return None
            before, pitch_tag, after = content.partition(b"<pitch>")
            pitch, pitch_end_tag, after = after.partition(b"</pitch>")
            indexes = indexes_by_content[content] = (
                fragments.setdefault(pitch_tag + pitch + pitch_end_tag, len(fragments)),
                fragments.setdefault(before + STEM.sub(b"", after), len(fragments)),
            )
        fragment_indexes.append(indexes)
        if following and not following.isspace():
            output += (b'<%b index="%d"/>' % (RUN_TAG.encode(), len(run_ends)), following)
            run_ends.append(len(fragment_indexes))
    body, root_end, tail = output.pop().rpartition(b"</score-")
    if not root_end or run_ends[-1:] != [len(fragment_indexes)]:
        return None
    tag = FRAGMENTS_TAG.encode()
    appendix = b"<%b><note>%b</note></%b>" % (tag, b"</note><note>".join(fragments), tag)
    document = b"".join([*output, body, appendix, root_end, tail])
    attributes = pieces[1::3], pieces[2::3]
    return ExtractedNotes(document, len(fragments), run_ends, *attributes, fragment_indexes)


def parse_note_runs(extracted: ExtractedNotes, root: Element) -> NoteRuns:
    """Return the notes of each run. `root` is the parsed `extracted.document`."""
    fragments = [parse_note(note) for note in root.iterfind(f"{FRAGMENTS_TAG}/note")]
    if len(fragments) != extracted.fragment_count:
        raise FormatError("the notes could not be extracted.")
    _, _, pitches, contents = zip(*fragments, strict=True)
    notes = [
        (name.decode() if name else "", flag == b"no", pitches[pitch] or pitches[i], contents[i])
        for name, flag, (pitch, i) in zip(*extracted[3:], strict=True)
    ]
    bounds = enumerate(pairwise([0, *extracted.run_ends]))
    return {str(index): notes[start:end] for index, (start, end) in bounds}


def parse_note(note: Element) -> NoteRow:
    """Return the attributes, the pitch and the other content of a <note>."""
    pitch: PitchContent | None = None
    duration_text = None
    is_chord = is_grace = is_cue = False
    staff = voice = tie_flags = 0
    marks: list[str] = []
    notations = []
    for child in note[:]:  # A slice is faster than lxml's iterator.
        tag = child.tag
        if tag == "pitch":
            pitch = pitch or (child, tuple([part.text for part in child[:]]))
        elif tag == "duration":
            duration_text = child.text
        elif tag == "voice":
            voice = parse_small_integer(child.text)
        elif tag == "staff":
            staff = parse_small_integer(child.text)
        elif tag == "notations":
            notations += child[:]
        elif tag == "chord":
            is_chord = True
        elif tag == "tie":
            tie_flags |= TIE_FLAGS.get(child.get("type", ""), 0)
        elif tag == "grace":
            is_grace = True
            marks += ["slashed"] * (child.get("slash") == "yes")
        elif tag == "cue":
            is_cue = True
    slurs, dynamics = [], []
    for child in notations:
        tag = child.tag
        if tag == "slur" and (role := child.get("type", "")) in (START, STOP):
            slurs.append((role, child.get("number", "1")))
        elif tag in MARK_GROUPS:
            marks += [str(mark.tag) for mark in child if mark.tag != "accidental-mark"]
        elif tag == "tied":
            tie_flags |= TIE_FLAGS.get(child.get("type", ""), 0)
        elif tag in SINGLE_MARKS:
            marks.append(tag)
        elif tag == "dynamics":
            dynamics.append(child)
    if len(slurs) > 1:  # Stops go first: one slur may end where the next begins.
        slurs.sort(key=lambda slur: slur[0] == START)
    content = NoteContent(
        *(note, duration_text, staff, voice, is_chord, is_grace, is_cue),
        *(" ".join(dict.fromkeys(marks)) if marks else "", tie_flags, slurs, dynamics),
    )
    return note.get("id", ""), note.get("print-object") == "no", pitch, content
