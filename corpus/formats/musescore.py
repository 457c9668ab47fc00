"""MuseScore's own files, which the user's MuseScore program converts to MusicXML."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from corpus.errors import FormatError
from corpus.formats.common.limits import MAX_MUSESCORE_SEC, MAX_TEXT_BYTES, check_size
from corpus.formats.musicxml import read_musicxml
from corpus.music.score import Score

PROGRAM_VARIABLE = "CORPUS_MUSESCORE"
# Newest first, since a version can't open the files of a later one.
PROGRAM_NAMES = (
    *("mscore4portable", "mscore4", "musescore4", "MuseScore4", "org.musescore.MuseScore"),
    *("mscore", "musescore", "mscore3", "musescore3", "MuseScore3"),
)
VERSIONS = (4, 3)
EXPORT_ADVICE = "In MuseScore, choose File > Export > MusicXML, and use that file."


def find_musescore() -> str | None:
    """Return the program that `CORPUS_MUSESCORE` names, or else the newest one installed."""
    if name := os.environ.get(PROGRAM_VARIABLE):
        return shutil.which(name)
    candidates: list[str | Path] = []
    for version in VERSIONS:
        name = f"MuseScore {version}"
        if program_files := os.environ.get("PROGRAMFILES"):
            candidates.append(Path(program_files, name, "bin", f"MuseScore{version}.exe"))
        for applications in (Path("/Applications"), Path("~/Applications").expanduser()):
            candidates.append(applications / f"{name}.app/Contents/MacOS/mscore")
    return next(
        filter(
            None, (shutil.which(name_or_path) for name_or_path in (*candidates, *PROGRAM_NAMES))
        ),
        None,
    )


def read_musescore(content: bytes) -> Score:
    """Return the score of a .mscz or .mscx file."""
    check_size(len(content), MAX_TEXT_BYTES, "the MuseScore file")
    converted = _convert_to_musicxml(content)
    try:
        return read_musicxml(converted)
    except FormatError as error:  # Its line is not one of the user's file.
        raise FormatError(f"in MuseScore's MusicXML export, {error.cause}") from None


def _convert_to_musicxml(content: bytes) -> bytes:
    if (program := find_musescore()) is None:
        raise FormatError(
            f"reading a MuseScore file needs the MuseScore program, which was not found. "
            f"{EXPORT_ADVICE} Or set {PROGRAM_VARIABLE} to the program's path."
        )
    has_display = sys.platform in ("win32", "darwin")
    environment = os.environ | ({} if has_display else {"QT_QPA_PLATFORM": "offscreen"})
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "score.mscz" if content.startswith(b"PK") else "score.mscx")
        target = Path(directory, "score.musicxml")
        source.write_bytes(content)
        try:
            result = subprocess.run(
                [program, "-o", target, source],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environment,
                timeout=MAX_MUSESCORE_SEC,
            )
        except subprocess.TimeoutExpired:
            message = f"took more than the limit of {MAX_MUSESCORE_SEC} s"
        except OSError as error:
            message = f"can't be started: {error.strerror}"
        else:
            if target.exists() and not result.returncode:
                return target.read_bytes()
            message = "can't open the file, which is damaged or from a later version"
    raise FormatError(f"{Path(program).name} {message}. {EXPORT_ADVICE}")
