"""Zip and tar archives, good and bad."""

import io
import ntpath
import os
import shutil
import tarfile
import zipfile
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from corpus.errors import FormatError
from corpus.formats import archives
from corpus.workflows.ingest.discover import find_common_directory, make_relative
from corpus.workflows.ingest.run import ingest

ONE = {"scores/k1.musicxml": "score", "midi/k1.mid": "midi1", "match/k1.match": "match1"}


def pack(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members:
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "top", "dataset"),
    [("zip", "set", "set"), ("gztar", "set", "set"), ("xztar", ".", "packed")],
)
def test_an_archive_reads_as_its_directory(
    make_directory, ingest_twice, query, tmp_path, kind, top, dataset
):
    directory = make_directory("set", ONE | {"README.md": b"Hello"})
    root = directory if top == "." else tmp_path
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", kind, root, top)

    assert ingest_twice(archive).skipped == 1
    assert ingest_twice(directory, dataset=dataset).revisions == []

    assert query("SELECT performance, alignment_origin FROM performances") == [
        (f"{dataset}/k1", "imported")
    ]
    assert all(
        path.startswith(str(archive)) for (path,) in query("SELECT origin_path FROM source_files")
    )


@pytest.mark.parametrize("ending", [".zip", ".tar.gz"])
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("../escaped.mid", "leads outside"),
        ("a\\..\\..\\escaped.mid", "leads outside"),
        ("{directory}/escaped.mid", "leads outside"),
        ("a/" * 40 + "deep.mid", "limit of 32"),
    ],
)
def test_a_path_that_leaves_the_directory_is_refused(store, tmp_path, ending, name, cause):
    archive = pack(tmp_path / f"bad{ending}", [(name.format(directory=tmp_path), b"MThd")])

    (refusal,) = ingest(store, [archive]).refusals

    assert refusal.startswith(str(archive)) and cause in refusal
    assert list(tmp_path.iterdir()) == [archive]


def test_links_in_an_archive_are_skipped(make_directory, ingest_twice, tmp_path):
    directory = make_directory("set", ONE)
    (directory / "link.mid").symlink_to(directory / "midi/k1.mid")

    report = ingest_twice(tmp_path / shutil.make_archive(tmp_path / "set", "tar", directory))

    assert (report.skipped, report.to_rows()[0]["performances"]) == (1, 1)


@pytest.mark.parametrize("ending", [".zip", ".tar.gz"])
def test_oversized_and_damaged_archives_are_refused(store, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(archives, "RATIO_FREE_BYTES", 1000)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    bomb = pack(tmp_path / f"bomb{ending}", [("a.match", bytes(2_000_000))])
    many = pack(tmp_path / f"many{ending}", [(f"{n}.mid", b"") for n in range(4)])
    cut = pack(tmp_path / f"cut{ending}", [("a.mid", bytes(range(256)))])
    cut.write_bytes(cut.read_bytes()[:-30])

    refusals = ingest(store, [bomb, many, cut]).refusals

    causes = ("200 times its size", "limit of 3 files", "can't be unpacked")
    assert all(cause in text for cause, text in zip(causes, refusals, strict=True)), refusals


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([r"C:\Users\a\set\x.mid"], ["x.mid"]),
        ([r"C:\set\a\x.mid", r"C:\set\b\x.mid"], ["a/x.mid", "b/x.mid"]),
        ([r"C:\set\x.mid", r"D:\set\x.mid"], ["C/set/x.mid", "D/set/x.mid"]),
        ([r"E:\x.mid"], ["x.mid"]),
        ([r"\\server\share\x.mid", r"C:\x.mid"], ["server/share/x.mid", "C/x.mid"]),
    ],
)
def test_windows_paths_become_relative_to_their_dataset(paths, expected):
    origins = [PurePosixPath(PureWindowsPath(path).as_posix()) for path in paths]

    directory = find_common_directory([origin.parent for origin in origins])

    assert [str(make_relative(origin, directory)) for origin in origins] == expected


def test_ingest_does_not_depend_on_the_systems_separator(
    make_directory, ingest_twice, query, monkeypatch
):
    monkeypatch.setattr(os.path, "commonpath", ntpath.commonpath)

    ingest_twice(make_directory("set", {"a/x.mid": "midi1"}))

    assert query("SELECT path FROM source_files") == [("a/x.mid",)]


def test_decomposed_accents_pair_with_composed_ones(make_directory, ingest_twice, query):
    files = {
        "E\u0301tude.mid": "midi1",
        "\u00c9tude.match": "match1",
        "\u00c9tude_beats.txt": b"1.0\n2.0\n",
    }

    ingest_twice(make_directory("Faure\u0301", files))

    assert query("SELECT DISTINCT performance FROM source_files") == [("Faur\u00e9/\u00c9tude",)]
    assert query("SELECT count(*) FROM source_files") == [(3,)]


@pytest.mark.slow
def test_a_path_typed_in_another_case_is_the_same_path(make_directory, ingest_twice, query):
    """A link stands in for a file system that ignores case."""
    directory = make_directory("set", {"a.match": "match1"})
    ingest_twice(directory)
    other_case = directory.with_name("SET")
    if not other_case.exists():
        other_case.symlink_to(directory)
    lines = (directory / "a.match").read_text().splitlines()
    lines.remove(next(line for line in lines if "-note(" in line))
    (directory / "a.match").write_text("\n".join(lines))

    ingest_twice(other_case)

    assert query("SELECT performance FROM performances") == [("set/a",)]


@pytest.mark.parametrize("name", ["set/op10:3.mid", "set/aux.mid"])
def test_an_archive_member_that_windows_cannot_name_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "IS_WINDOWS", True)
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        archive.writestr(name, b"")

    with pytest.raises(FormatError, match="Windows does not allow"):
        archives.unpack_archive(tmp_path / "set.zip", tmp_path / "unpacked", lambda _: True)
