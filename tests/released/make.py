"""Keep a small store of the current format, and a record of what it holds.

Run `uv run python tests/released/make.py` once for each format. The performances are the demo's
synthetic ones.
"""

import hashlib
import json
import lzma
import os
import tempfile
from pathlib import Path

import corpus
from corpus.store import Store
from corpus.store.engine.upgrade import list_format_versions

DIRECTORY = Path(__file__).parent
PIECE, PERFORMANCE = "petzold_minuet", "demo/petzold_minuet_synthetic1"
TAG, COLLECTION = "as-imported", "two-pieces"
# The views that show what was stored. Those that compute features may change with a release.
_VIEWS = (
    *("pieces", "scores", "performances", "measures", "written_notes", "score_notes"),
    *("directions", "played_notes", "pedals", "notes", "score_labels", "time_labels"),
    *("metadata", "source_files", "models", "evaluations", "revisions"),
)


def fill_store(db):
    db.demo()
    db.tag(TAG)
    db.unlink(PERFORMANCE, _list_matched_notes(db)[0])
    db.mark_omission(PERFORMANCE, _list_matched_notes(db)[5])
    db.undo()
    db.set_label(PIECE, "cadence", "8:0", "HC")
    db.set_time_label(PERFORMANCE, "beat", 2.0, "downbeat")
    db.set_metadata("performer", "Synthetic pianist 1", school="none", born=2000)
    db.create_collection(COLLECTION, [PIECE, "mozart_k545"])
    db.create_collection("beethoven", where="composer = 'Beethoven'")
    db.remove("demo/petzold_minuet_synthetic4")
    db.analyze(on="demo")
    db.write_rules("typed", "dur_next = longer => lengthen")
    db.learn("rules", COLLECTION, "rules", max_rules=6)
    db.learn("trees", COLLECTION, "trees", trees=3, max_leaves=8)
    db.learn("kth", COLLECTION, "kth")
    db.learn("multilevel", COLLECTION, "multilevel")


def _list_matched_notes(db):
    query = "FROM notes WHERE performance = ? AND match_kind = 'match' ORDER BY played_index"
    return db.sql(query, [PERFORMANCE]).score_note_id


def summarize_views(store, columns_by_view, as_of=None):
    """Return each view's row count, and a checksum of these columns in any order of rows."""
    summaries = {}
    with store.read(as_of) as session:
        for view, columns in columns_by_view.items():
            listed = ", ".join(f'"{name}"' for name in columns.split())
            rows = session.fetch_table(f"SELECT {listed} FROM {view}").to_pylist()
            lines = sorted(
                repr([_normalize_value(value) for value in row.values()]) for row in rows
            )
            summaries[view] = (
                f"{len(rows)} rows, {hashlib.sha256(repr(lines).encode()).hexdigest():.16}"
            )
    return summaries


def _normalize_value(value):
    """Leave out the last bits of a float, and the reader's time zone."""
    if getattr(value, "tzinfo", None):
        return value.timestamp()
    return round(value, 6) if isinstance(value, float) else str(value)


def compute_metrics(db, model):
    rows = db.evaluate(model, COLLECTION)
    return rows["r2" if "r2" in rows else "coverage"].round(3).tolist()


def main():
    os.environ["CORPUS_AUTHOR"] = "demo"
    version = list_format_versions()[-1]
    with tempfile.TemporaryDirectory() as directory:
        db = corpus.open(Path(directory) / "corpus.duckdb")
        fill_store(db)
        models = {model: compute_metrics(db, model) for model in db.models().model}
        columns = {view: " ".join(db.sql(f"FROM {view} LIMIT 0").columns) for view in _VIEWS}
        record = {
            "columns": columns,
            "now": summarize_views(Store(db.path), columns),
            "at_tag": summarize_views(Store(db.path), columns, TAG),
            "collections": {name: len(db.collection(name)) for name in db.collections().collection},
            "models": models,
        }
        (DIRECTORY / f"{version}.duckdb.xz").write_bytes(
            lzma.compress(db.path.read_bytes(), preset=9)
        )
    (DIRECTORY / f"{version}.json").write_text(
        json.dumps(record, indent=1) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
