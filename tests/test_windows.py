"""Windows' stricter file system and its encodings, simulated."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import corpus
from corpus.store.history import removal


@pytest.fixture(autouse=True)
def windows_renames(monkeypatch):
    """Refuse to rename an open file, or onto one, or onto any directory."""

    def restrict(rename):
        def rename_unless_open(source, target):
            open_paths = {Path(file.path) for file in psutil.Process().open_files()}
            if Path(target).is_dir() or open_paths & {Path(source), Path(target)}:
                raise PermissionError(13, "Access is denied", str(target))
            rename(source, target)

        return rename_unless_open

    monkeypatch.setattr(os, "replace", restrict(os.replace))
    monkeypatch.setattr(os, "rename", restrict(os.rename))
    monkeypatch.setattr(removal, "CAN_REPLACE_OPEN_FILE", False)


def test_purge_closes_the_store_before_replacing_it(demo_store, run_cli):
    run_cli(demo_store, "remove", "demo/mozart_k545_synthetic1")

    run_cli(demo_store, "purge", "--yes")

    db = corpus.open(demo_store.path, progress=False)
    assert len(db.sql("FROM stored_recordings")) == 19


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "backup", "match"])
def test_exports_rename_only_closed_files(demo_store, tmp_path, kind):
    if kind != "backup":
        (tmp_path / "out").mkdir()

    report = corpus.open(demo_store.path, progress=False).export(tmp_path / "out", to=kind)

    assert report.files.sum() > 0


def test_piped_output_is_utf8_under_a_legacy_code_page(demo_store):
    command = [sys.executable, "-m", "corpus", "--db", demo_store.path, "sql", "-"]

    result = subprocess.run(
        command,
        input="SELECT 'Dvořák V⁷' AS label".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )

    assert "Dvořák V⁷" in result.stdout.decode()
