"""The file formats that `ingest`, `export` and `read_score` support.

To add a format, write its module and add a `FileFormat` to `FILE_FORMATS`. The lambdas keep the
imports lazy, so that a command loads only the readers and writers that it uses.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

from corpus.formats.audio import AUDIO_SUFFIXES
from corpus.music.alignment import Alignment
from corpus.music.annotations import TimeLabels
from corpus.music.performance import Performance
from corpus.music.score import Score
lazy from corpus.formats.alignments.asap import write_note_alignment
lazy from corpus.formats.alignments.parangonada import write_parangonada
lazy from corpus.formats.dcml import read_label_table
lazy from corpus.formats.kern import read_kern
lazy from corpus.formats.match import write_match
lazy from corpus.formats.match.reader import read_match_score
lazy from corpus.formats.mei import read_mei
lazy from corpus.formats.midi import read_midi, write_midi
lazy from corpus.formats.midi_score import read_midi_score
lazy from corpus.formats.musescore import read_musescore
lazy from corpus.formats.musicxml import read_musicxml
lazy from corpus.formats.musicxml_writer import write_musicxml
lazy from corpus.formats.time_labels import read_layer_file, read_time_labels, write_beats

# The roles: what a file contributes. They are stored in `source_files.role`.
SCORE = "score"
MIDI, MATCH, ALIGNMENT = "midi", "match", "alignment"
SCORE_LABELS, TIME_LABELS, METADATA = "score_labels", "time_labels", "metadata"
SOLO, AUDIO = "solo", "audio"
SCORE_MEASURES = "score_measures"  # DCML's table of measures, which completes its table of notes.

# Formats that span several files, and that ingest therefore refers to by name.
DCML = "dcml"
ASAP_TABLE, PARANGONADA_TABLE, NAKAMURA_TABLE = "tsv", "parangonada", "nakamura"

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_MIDI_SUFFIXES = (".mid", ".midi")
_SOLO_HEADER = r"(?m)^(?=.*onset)(?=.*pitch)(?=.*\bbar\b)(?=.*\bbeat\b)|melody.?file"
# Two lines that start with a time, perhaps after counts, or a header that names the time.
_TIMES = (
    r"(?m)^\W*([0-9]+[\t;, ]+){0,2}[0-9:]+[.,][0-9]+.*\s+^\W*([0-9]+[\t;, ]+){0,2}[0-9:]+[.,][0-9]"
    r"|^(?=.{0,200}\b(label|beat|(is.)?downbeat)\b).{0,200}\b(time|start|onset)(.sec)?\b.*\s+^.*[0-9]"
)
_NOT_NOTE_LIST = r"\A(?!\s*.*\b(note|pitch)\b.*\bvelocity\b)"
_NOT_UNFOLDED = r"\A(?!(?s:.)*mc.playthrough)"
_REVIEWED_COPY = r"/reviewed/[^/]*_reviewed$"  # DCML's, with the checked notes coloured.


@dataclass(frozen=True)
class ExportItem:
    """A performance with its score, alignment and labels, as far as the export needs them."""

    stem: str  # The path of its files in the output directory, without a suffix.
    performance: Performance
    score: Score | None
    alignment: Alignment | None
    labels: TimeLabels
    info: dict[str, str]


@dataclass(frozen=True)
class FileFormat:
    """A format, with the patterns that detect it and the functions that read and write it.

    A file with one of the `suffixes` has the format if `path_pattern` occurs in the last three
    parts of its path, if all `content_patterns` occur in its first bytes, or if there are no
    patterns. Both are matched in lower case, and the path has no suffix.

    The signature of `read` depends on the role:

        SCORE         (content) -> Score
        MIDI          (content) -> Performance
        TIME_LABELS   (content, default_kind) -> TimeLabels
        SCORE_LABELS  (content, score, warnings) -> ScoreLabels

    `write_performance` returns the contents of an item's files, by what follows the item's stem.
    A format with a writer is available to `export` under its `name`.
    """

    name: str
    role: str
    suffixes: tuple[str, ...]
    path_pattern: str = ""
    content_patterns: tuple[str, ...] = ()
    read: Callable[..., Any] | None = None
    write_score: Callable[[Score], bytes] | None = None
    write_performance: Callable[[ExportItem], dict[str, bytes]] | None = None


def _write_match(item: ExportItem) -> dict[str, bytes]:
    assert item.score and item.alignment
    return {".match": write_match(item.score, item.performance, item.alignment, item.info)}


def _write_asap_table(item: ExportItem) -> dict[str, bytes]:
    assert item.score and item.alignment
    table = write_note_alignment(item.score, item.performance.notes, item.alignment)
    return {"_note_alignments/note_alignment.tsv": table}


def _write_parangonada_tables(item: ExportItem) -> dict[str, bytes]:
    assert item.score and item.alignment
    tables = write_parangonada(item.score, item.performance.notes, item.alignment)
    return {f"_note_alignments/parangonada_data/{name}": table for name, table in tables.items()}


# In order of precedence: the first format that fits a file gives its role.
FILE_FORMATS: list[FileFormat] = [
    FileFormat("match", MATCH, (".match",), write_performance=_write_match),
    FileFormat(
        "midi",
        SCORE,
        _MIDI_SUFFIXES,
        r"(?<![a-z])score$|/scores?/[^/]*$",
        read=lambda content: read_midi_score(content),
    ),
    FileFormat(
        "midi",
        MIDI,
        _MIDI_SUFFIXES,
        read=lambda content: read_midi(content),
        write_performance=lambda item: {".mid": write_midi(item.performance)},
    ),
    FileFormat("audio", AUDIO, AUDIO_SUFFIXES),
    FileFormat(
        "musicxml",
        SCORE,
        (".musicxml", ".mxl"),
        read=lambda content: read_musicxml(content),
        write_score=lambda score: write_musicxml(score),
    ),
    FileFormat(
        "musicxml",
        SCORE,
        (".xml",),
        content_patterns=("score-partwise|score-timewise|<mei",),
        read=lambda content: read_musicxml(content),
    ),
    FileFormat("mei", SCORE, (".mei",), read=lambda content: read_mei(content)),
    FileFormat("kern", SCORE, (".krn", ".kern"), read=lambda content: read_kern(content)),
    FileFormat("musescore", SCORE, (".mscz", ".mscx"), read=lambda data: read_musescore(data)),
    FileFormat("match", SCORE, (".match",), read=lambda content: read_match_score(content)),
    FileFormat(
        ASAP_TABLE,
        ALIGNMENT,
        TABLE_SUFFIXES,
        "/note_alignment$",
        (r"xml.?id\W+midi.?id",),
        write_performance=_write_asap_table,
    ),
    FileFormat(
        PARANGONADA_TABLE,
        ALIGNMENT,
        (".csv",),
        "/(p?part|align)$",
        write_performance=_write_parangonada_tables,
    ),
    FileFormat(NAKAMURA_TABLE, ALIGNMENT, (".txt",), "[/_](corresp|match)$"),
    FileFormat(
        DCML, SCORE, TABLE_SUFFIXES, "", ("mc.?onset", r"\btpc\b", r"\bmidi\b", _NOT_UNFOLDED)
    ),
    FileFormat(DCML, SCORE_MEASURES, TABLE_SUFFIXES, "", ("act.?dur", "mc.?offset", _NOT_UNFOLDED)),
    FileFormat("asap", METADATA, TABLE_SUFFIXES, "", ("midi.performance", "xml.score")),
    FileFormat(
        "harmonies",
        SCORE_LABELS,
        TABLE_SUFFIXES,
        r"\.harmonies$|_spart_\w+$",
        ("mc.onset|xml.mn", r"\blabel\b"),
        read=lambda content, score, warnings: read_label_table(content, score, warnings),
    ),
    FileFormat("solo", SOLO, TABLE_SUFFIXES, r"_beattrack$", (_SOLO_HEADER,)),
    FileFormat(
        "beats",
        TIME_LABELS,
        TABLE_SUFFIXES,
        r"[-_. ](annotations|(down)?beats|labels)$|/((down)?beats|labels)/[^/]*$",
        (_NOT_NOTE_LIST, _TIMES),
        read=lambda content, kind: read_time_labels(content, kind),
        write_performance=lambda item: {"_annotations.txt": write_beats(item.labels)},
    ),
    FileFormat(
        "lab", TIME_LABELS, (".lab", ".beats"), read=lambda data, kind: read_time_labels(data, kind)
    ),
    FileFormat("svl", TIME_LABELS, (".svl",), read=lambda data, kind: read_layer_file(data, kind)),
]
# The role of a file that the user names, if no pattern fits it.
_DEFAULT_ROLES = {".xml": SCORE, **dict.fromkeys(TABLE_SUFFIXES, TIME_LABELS)}


def list_suffixes() -> list[str]:
    """Return the suffixes of all formats, sorted."""
    return sorted({suffix for file_format in FILE_FORMATS for suffix in file_format.suffixes})


def list_export_formats() -> dict[str, FileFormat]:
    """Return the formats that have a writer, by name."""
    return {f.name: f for f in FILE_FORMATS if f.write_score or f.write_performance}


def find_format(role: str, file_name: str) -> FileFormat | None:
    """Return the first format of `role` that has the suffix of `file_name`, if there is one."""
    suffix = PurePath(file_name).suffix.lower()
    return next((f for f in FILE_FORMATS if f.role == role and suffix in f.suffixes), None)


def read_file(role: str, file_name: str, content: bytes, *context: object) -> Any:
    """Return what a file holds. For an unknown suffix, the first reader of `role` is used."""
    file_format = find_format(role, file_name) or next(f for f in FILE_FORMATS if f.role == role)
    assert file_format.read, f"{file_format.name} has no single-file reader"
    return file_format.read(content, *context)


def get_alignment_format(file_name: str) -> str:
    """Return the name of the format of a file whose role is ALIGNMENT."""
    stem = PurePath(file_name).stem.lower()
    if stem in ("part", "ppart", "align"):
        return PARANGONADA_TABLE
    return NAKAMURA_TABLE if stem.endswith(("corresp", "match")) else ASAP_TABLE


def detect_role[File: PurePath](
    path: File, read_head: Callable[[File], bytes], *, is_named: bool = False
) -> str | None:
    """Return the role of the file at `path`, or None. `read_head` returns its first bytes.

    A file that the user named (`is_named`) gets the likeliest role, whose reader can then say
    what is wrong with it.
    """
    suffix = path.suffix.lower()
    name = "/" + "/".join([*path.parts[-3:-1], path.stem]).lower()
    if not is_named and re.search(_REVIEWED_COPY, name):
        return None

    @cache
    def get_head() -> str:
        return read_head(path).replace(b"\0", b"").decode("latin-1").lower().replace("\r", "\n")

    def has_all(patterns: Sequence[str]) -> bool:
        return bool(patterns) and all(re.search(pattern, get_head()) for pattern in patterns)

    for candidate in FILE_FORMATS:
        if suffix in candidate.suffixes and (
            not (candidate.path_pattern or candidate.content_patterns)
            or (candidate.path_pattern and re.search(candidate.path_pattern, name))
            or has_all(candidate.content_patterns)
            or (candidate.role == SOLO and is_named and has_all(["pitch"]))
        ):
            return candidate.role
    return _DEFAULT_ROLES.get(suffix) if is_named else None
