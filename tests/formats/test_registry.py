"""A new format needs only its registry entry."""

import pytest

from corpus.formats import registry
from corpus.formats.midi import read_midi, write_midi
from corpus.formats.musicxml import read_musicxml
from corpus.formats.musicxml_writer import write_musicxml
from corpus.formats.registry import MIDI, SCORE, FileFormat
from corpus.formats.scores import read_score
from corpus.store import Store
from corpus.workflows.export import export
from corpus.workflows.ingest import ingest


@pytest.fixture
def reversed_formats(monkeypatch):
    """Register MusicXML and MIDI with their bytes reversed, which no other reader accepts."""
    score_format = FileFormat(
        "lmx",
        SCORE,
        (".lmx",),
        read=lambda content: read_musicxml(content[::-1]),
        write_score=lambda score: write_musicxml(score)[::-1],
    )
    performance_format = FileFormat(
        "dim",
        MIDI,
        (".dim",),
        read=lambda content: read_midi(content[::-1]),
        write_performance=lambda item: {".dim": write_midi(item.performance)[::-1]},
    )
    formats = [*registry.FILE_FORMATS, score_format, performance_format]
    monkeypatch.setattr(registry, "FILE_FORMATS", formats)
    monkeypatch.setenv("CORPUS_WORKERS", "1")


def test_a_registered_format_is_exported_ingested_and_read(reversed_formats, demo_store, tmp_path):
    output_directory, copy = tmp_path / "out", Store(tmp_path / "copy.duckdb")

    exported = export(demo_store, "petzold_minuet", output_directory, kinds=["lmx,dim"])
    report = ingest(copy, [output_directory])

    assert exported.counts == {"lmx": 1, "dim": 4}
    assert report.refusals == []
    assert (report.counts["out"]["scores"], report.counts["out"]["performances"]) == (1, 4)
    content = (output_directory / "petzold_minuet.lmx").read_bytes()
    assert len(read_score(content, "minuet.lmx").measures) == 32
