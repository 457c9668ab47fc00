"""MuseScore's own files, through the installed program."""

import os
import subprocess

import pytest

import corpus
from corpus.errors import FormatError
from corpus.formats import musescore
from corpus.formats.musicxml import read_musicxml
from corpus.formats.musicxml_writer import write_musicxml
from corpus.formats.scores import read_score


@pytest.fixture
def program():
    if (path := musescore.find_musescore()) is None and not os.environ.get("CI"):
        pytest.skip("MuseScore is not installed")
    return path


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mscz", ".mscx"])
def test_file_has_the_notes_that_were_saved(program, musicxml, tmp_path, suffix):
    source, saved = tmp_path / "a.musicxml", tmp_path / f"a{suffix}"
    source.write_bytes(write_musicxml(read_musicxml(musicxml("{C4:2}{E4:2}", "{G4:4}"))))
    environment = os.environ | {"QT_QPA_PLATFORM": "offscreen"}
    subprocess.run([program, "-o", saved, source], env=environment, check=True, capture_output=True)

    score = read_score(saved.read_bytes(), saved.name)

    assert score.notes.pitch.tolist() == [60, 64, 67]
    assert (score.notes.onset_tick / score.ticks_per_quarter).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_damaged_file_is_refused(program):
    with pytest.raises(FormatError, match="can't open the file"):
        read_score(b"PK not a score", "a.mscz")


def test_missing_program_says_how_to_export(monkeypatch, tmp_path):
    monkeypatch.setenv("CORPUS_MUSESCORE", str(tmp_path / "absent"))

    with pytest.raises(FormatError, match="File > Export > MusicXML"):
        read_score(b"<museScore/>", "a.mscx")


@pytest.mark.slow
def test_ingest_prefers_the_export_beside_a_file(musicxml, monkeypatch, tmp_path):
    monkeypatch.setenv("CORPUS_MUSESCORE", str(tmp_path / "absent"))
    (tmp_path / "in/MS3").mkdir(parents=True)
    (tmp_path / "in/MS3/a.mscx").write_text("<museScore/>")
    (tmp_path / "in/a.musicxml").write_bytes(musicxml("{C4:4}"))
    store = corpus.open(tmp_path / "store.duckdb")

    store.ingest(tmp_path / "in")

    assert store.sql("SELECT piece FROM scores").piece.tolist() == ["a"]


def test_newest_windows_installation_is_found(monkeypatch, tmp_path):
    paths = [tmp_path / f"MuseScore {n}/bin/MuseScore{n}.exe" for n in (3, 4)]
    for path in paths:
        path.parent.mkdir(parents=True)
        path.touch(mode=0o755)
    monkeypatch.delenv("CORPUS_MUSESCORE", raising=False)
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path))

    assert musescore.find_musescore() == str(paths[1])
