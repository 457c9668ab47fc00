"""What is written for others holds no local path."""

import shutil

import pyarrow.dataset as ds
import pytest

import corpus
from corpus.errors import CorpusError
from corpus.runtime.progress import ignore_progress
from corpus.store import Store
from corpus.store.features import sampling
from corpus.workflows.export.run import export_parquet
from corpus.workflows.ingest.run import ingest
from corpus.workflows.query import run_sql


@pytest.mark.slow
def test_a_backup_holds_no_absolute_path(demo_directory, tmp_path):
    directory = shutil.copytree(demo_directory, tmp_path / "private-directory" / "demo")
    (directory.parent / "extra.csv").write_text("pitch,is_high\n72,true\n")
    db = corpus.open(tmp_path / "corpus.duckdb", progress=False)
    db.ingest(directory)
    db.save_view(
        "extra",
        "SELECT DISTINCT dataset, piece, score_note_id, is_high"
        f" FROM score_notes JOIN '{directory.parent / 'extra.csv'}' USING (pitch)",
    )
    db.learn("rules", "demo", "rules", features="extra", vocabulary="paper", classes="lengthen")

    db.export(tmp_path / "backup.duckdb", to="backup")

    def count_paths(path):
        with Store(path).read() as session:
            names = [row[0] for row in session.fetch_rows("SELECT table_name FROM duckdb_tables()")]
            query = "SELECT count(*) FROM {} AS t WHERE contains(t::VARCHAR, 'private-directory')"
            return sum(session.fetch_value(query.format(name)) for name in names)

    assert count_paths(db.path) > 0
    assert count_paths(tmp_path / "backup.duckdb") == 0
    assert b"private-directory" not in (tmp_path / "backup.duckdb").read_bytes()
    backup = corpus.open(tmp_path / "backup.duckdb", progress=False)
    assert backup.ingest(directory).performances.sum() == 0
    assert backup.sql("FROM notes ORDER BY ALL").equals(db.sql("FROM notes ORDER BY ALL"))


@pytest.mark.slow
def test_another_engine_reads_the_same_rows(demo_store, demo_directory, tmp_path, monkeypatch):
    ingest(demo_store, [demo_directory], dataset="it's a=b")
    monkeypatch.setattr(sampling, "NOTES_PER_BATCH", 4000)

    export_parquet(demo_store, None, tmp_path / "lake", None, ignore_progress)

    for view in ("notes", "pedals", "written_notes"):
        written = ds.dataset(tmp_path / "lake" / view, partitioning="hive").to_table()
        stored = run_sql(demo_store, f"FROM {view}")
        rows = written.select(stored.column_names).to_pylist()
        assert sorted(map(str, rows)) == sorted(map(str, stored.to_pylist()))
    assert len(list((tmp_path / "lake/notes").rglob("*.parquet"))) > 2


def test_files_of_two_exports_never_mix(demo_store, tmp_path):
    export_parquet(demo_store, "demo", tmp_path / "lake", 1, ignore_progress)

    with pytest.raises(CorpusError, match="not empty"):
        export_parquet(demo_store, "demo", tmp_path / "lake", None, ignore_progress)
