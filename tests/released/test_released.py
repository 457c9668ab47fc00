"""A store that an earlier release wrote opens whole. `make.py` adds one for a new format."""

import json
import lzma

import pytest

import corpus
from corpus.store import Store
from corpus.store.engine.upgrade import list_format_versions
from tests.released.make import DIRECTORY, PERFORMANCE, PIECE, TAG, compute_metrics, summarize_views

# Every format but the newest has been released. The newest is tested once it has a record.
RELEASED_VERSIONS = sorted(
    {*list_format_versions()[:-1], *(path.stem for path in DIRECTORY.glob("*.json"))}
)
pytestmark = pytest.mark.parametrize("version", RELEASED_VERSIONS)


@pytest.fixture
def db(version, store):
    store.path.write_bytes(lzma.decompress((DIRECTORY / f"{version}.duckdb.xz").read_bytes()))
    return corpus.open(store.path, progress=False)


@pytest.fixture
def record(version):
    return json.loads((DIRECTORY / f"{version}.json").read_text(encoding="utf-8"))


def test_every_row_is_there_now_and_at_a_tag(db, record):
    assert summarize_views(Store(db.path), record["columns"]) == record["now"]
    assert summarize_views(Store(db.path), record["columns"], TAG) == record["at_tag"]
    assert {name: len(db.collection(name)) for name in record["collections"]} == (
        record["collections"]
    )
    assert set(db.check().severity) <= {"note"}


@pytest.mark.slow
def test_every_alignment_has_a_quality(db):
    qualities = db.sql("FROM performances WHERE alignment_id IS NOT NULL").quality

    assert len(qualities) > 0
    assert qualities.between(0.9, 1).all()


@pytest.mark.slow
def test_its_history_can_be_undone(db):
    corrected = "FROM notes WHERE is_corrected"
    assert len(db.sql(corrected)) > 0

    db.undo(
        int(db.log(performance=PERFORMANCE).query("message.str.contains('Unlink')").revision.item())
    )

    assert len(db.sql(corrected)) == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model .* is stale")
def test_its_models_score_as_they_did_and_play(db, record, version):
    assert set(db.models().kind) == {"rules", "trees", "kth", "multilevel"}
    for model, then in record["models"].items():
        # A later release may analyse the scores a little differently.
        expected = [pytest.approx(value, abs=0.05) for value in then]
        if version == "0001" and model in ("kth", "multilevel"):
            # That release measured the articulation of a trill by its first key press alone.
            expected[2] = pytest.approx(then[2], abs=0.2)
        assert compute_metrics(db, model) == expected, model
    for model in ("rules", "trees", "kth", "multilevel"):
        assert db.render(model, PIECE).velocity.nunique() > 1
