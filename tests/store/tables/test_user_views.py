"""A saved view keeps a copy of the outside data that it reads."""

import duckdb
import pytest

import corpus
from corpus.store.query.sandbox import run_sandboxed
from corpus.store.tables.user_views import UserView, put_user_view
from corpus.workflows.user_views import list_views

JOIN = (
    "SELECT dataset, piece, score_note_id, pitch + shift AS shifted"
    " FROM melody_features JOIN {source} USING (piece)"
)
SOURCES = {
    "file name": "'{path}'",
    "table function": "read_csv('{path}', header = true) AS t(piece, shift)",
    "subquery": "(SELECT shifts.* FROM '{path}')",
    "user's view": "file_view",
    "user's table": "user_table",
    "user's macro": "(SELECT piece, get_shift() AS shift FROM pieces WHERE piece = 'mozart_k265')",
}
TOTAL = "SELECT sum(shifted) FROM mine"


@pytest.fixture
def db(demo_store):
    return corpus.open(demo_store.path, progress=False)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shifts.csv"


def write_shifts(db, path, shift):
    path.write_text(f"piece,shift\nmozart_k265,{shift}\n")
    with duckdb.connect(db.path) as client:
        client.execute(
            f"""CREATE OR REPLACE VIEW file_view AS FROM '{path}';
            CREATE OR REPLACE TABLE user_table AS FROM '{path}';
            CREATE OR REPLACE MACRO get_shift() AS (SELECT shift FROM '{path}')"""
        )


@pytest.mark.slow
@pytest.mark.parametrize("source", SOURCES)
def test_a_view_changes_only_when_it_is_saved_again(db, demo_store, path, source):
    query = JOIN.format(source=SOURCES[source].format(path=path))
    write_shifts(db, path, 0)
    expected = db.sql(f"SELECT sum(shifted) FROM ({query})").iloc[0, 0]
    db.save_view("mine", query)
    db.tag("paper")

    write_shifts(db, path, 100)
    assert db.sql(TOTAL).iloc[0, 0] == expected
    db.save_view("mine", query)
    path.unlink()

    assert db.sql(TOTAL).iloc[0, 0] > expected
    assert db.sql(TOTAL, as_of="paper").iloc[0, 0] == expected
    assert list_views(demo_store) == [{"name": "mine", "query": query}]


@pytest.mark.slow
def test_a_view_with_a_copy_still_follows_the_store_and_runs_on_the_sql_page(db, demo_store, path):
    write_shifts(db, path, 0)
    db.save_view("mine", JOIN.format(source=f"'{path}'"))
    before = db.sql("FROM mine")

    db.set_melody("demo/mozart_k265", before["score_note_id"][0].rsplit("-", 1)[0], False)

    assert 0 < run_sandboxed(demo_store, "FROM mine").rows.num_rows < len(before)


@pytest.mark.slow
def test_a_model_goes_stale_when_other_data_is_saved_and_keeps_its_own(db, path):
    query = JOIN.format(source=f"'{path}'")
    write_shifts(db, path, 0)
    db.save_view("mine", query)
    db.learn("rules", "demo", "model", features="mine", vocabulary="none")
    rows, revision_count = db.evaluate("model", "demo"), len(db.log())
    db.save_view("mine", query)
    assert len(db.log()) == revision_count

    write_shifts(db, path, 100)
    db.save_view("mine", query)

    with pytest.warns(UserWarning, match="stale"):
        assert db.evaluate("model", "demo").equals(rows)


@pytest.mark.slow
def test_learning_copies_the_data_of_a_view_from_the_first_format(db, demo_store, path):
    query = JOIN.format(source=f"'{path}'")
    write_shifts(db, path, 0)
    with demo_store.write("Save the view mine") as revision:
        put_user_view(revision, UserView("mine", query), query)
    expected = db.sql(TOTAL)

    db.learn("rules", "demo", "model", features="mine", vocabulary="none")
    path.unlink()

    assert db.sql(TOTAL).equals(expected)
    assert not db.models()["is_stale"].any()
