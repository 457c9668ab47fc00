import logging
import subprocess
import sys
from importlib.resources import files

import duckdb
import pytest
from alembic import command

from corpus.errors import NotFoundError, StoreError
from corpus.store import Store
from corpus.store.engine import upgrade
from corpus.store.engine.upgrade import open_alembic_config
from corpus.workflows.query import run_sql


def add_piece(store, name):
    with store.write(f"Add {name}") as revision:
        piece_id = revision.allocate_id("stored_pieces", "piece_id")
        revision.add("stored_pieces", piece_id=piece_id, dataset="d", piece=name, work=name)


def list_piece_names(store, as_of=None):
    with store.read(as_of) as session:
        return [name for (name,) in session.fetch_rows("SELECT piece FROM pieces ORDER BY piece")]


def test_migrations_give_the_declared_tables_and_can_be_reverted(store):
    with open_alembic_config(store.path) as config:
        command.upgrade(config, "head")
        command.check(config)
        command.downgrade(config, "base")

    with duckdb.connect(store.path) as client:
        assert client.sql("SHOW TABLES").fetchall() == [("alembic_version",)]


def test_a_new_store_has_the_tables_that_the_migrations_make(store):
    script = files("corpus.migrations") / upgrade.NEW_STORE_SCRIPT
    assert script.read_text() == upgrade.build_new_store_script(), "python -m corpus.migrations"

    store.create()

    with open_alembic_config(store.path) as config:
        command.check(config)


def test_every_view_and_column_is_described(store):
    store.create()

    with store.read() as session:
        rows = session.fetch_records("FROM schema_reference")

    assert {"notes", "melody_notes"} <= {row["view_name"] for row in rows}
    assert [row for row in rows if not (row["description"] and row["view_description"])] == []


def test_earlier_revisions_read_as_they_did(store):
    add_piece(store, "a")
    with store.write("Rename") as revision:
        revision.replace("stored_pieces", {"piece": "a"}, piece="b")

    assert (list_piece_names(store, 1), list_piece_names(store, 2), list_piece_names(store)) == (
        ["a"],
        ["b"],
        ["b"],
    )
    with duckdb.connect(store.path, read_only=True) as client:
        client.execute("SET VARIABLE as_of = 1")
        assert client.sql("SELECT piece FROM pieces").fetchall() == [("a",)]
    with pytest.raises(NotFoundError, match="last revision is 2"):
        list_piece_names(store, 3)


def test_a_failed_or_empty_write_leaves_nothing(store):
    add_piece(store, "a")
    with store.write("Nothing") as revision:
        revision.replace("stored_pieces", {"piece": "a"}, piece="a")
    with pytest.raises(KeyboardInterrupt), store.write("Interrupted") as revision:
        revision.close("stored_pieces")
        raise KeyboardInterrupt

    with store.read() as session:
        assert session.get_last_revision() == 1
    assert list_piece_names(store) == ["a"]


def test_reading_makes_no_store(store):
    with pytest.raises(StoreError, match="no store at"):
        list_piece_names(store)
    assert not store.exists()


@pytest.mark.parametrize("name", ["notes.csv", "notes.duckdb"])
def test_a_file_that_is_no_store_is_left_alone(tmp_path, name):
    path = tmp_path / name
    path.write_text("a,b\n1,2\n")

    with pytest.raises(StoreError, match="as a store"):
        add_piece(Store(path), "a")
    assert path.read_text() == "a,b\n1,2\n"


def test_another_database_is_refused(store):
    with duckdb.connect(store.path) as client:
        client.execute("CREATE TABLE mine (x INTEGER)")

    with pytest.raises(StoreError, match="not a corpus store"):
        add_piece(store, "a")


def test_a_store_from_a_newer_release_is_refused(store):
    store.create()
    with duckdb.connect(store.path) as client:
        client.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(StoreError, match="newer release"):
        list_piece_names(store)


def test_changed_views_are_recreated_and_a_users_view_stays(store):
    add_piece(store, "a")
    with duckdb.connect(store.path) as client:
        client.execute("CREATE VIEW mine AS SELECT piece FROM pieces; DROP VIEW notes")
        client.execute("UPDATE stored_view_files SET checksum = 'old' WHERE name = 'notes'")

    with store.read() as session:
        assert session.fetch_rows("FROM mine") == [("a",)]
        assert session.fetch_rows("FROM notes") == []


def test_data_is_backed_up_before_a_migration(store, monkeypatch, caplog):
    add_piece(store, "a")

    released = upgrade.list_format_versions()

    def fail_migration(connection):
        raise StoreError("the migration failed")

    with monkeypatch.context() as patch, caplog.at_level(logging.WARNING):
        patch.setattr(upgrade, "list_format_versions", lambda: [*released, "9999"])
        patch.setattr(upgrade, "migrate", fail_migration)
        with pytest.raises(StoreError, match="migration failed"):
            list_piece_names(store)

    (backup,) = store.path.parent.glob("*.backup")
    assert backup.name in caplog.text
    assert list_piece_names(Store(backup)) == list_piece_names(store) == ["a"]


@pytest.mark.slow
def test_three_writers_take_turns_from_the_first_write(store):
    script = (
        "import sys; from corpus.store.store import Store\n"
        "for n in range(5):\n"
        "    with Store(sys.argv[1]).write('Add') as r:\n"
        "        r.add('stored_pieces', piece_id=r.allocate_id('stored_pieces', 'piece_id'),"
        " dataset='d', piece=f'{sys.argv[2]}{n}', work='w')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, store.path, who]) for who in "abc"]

    assert [writer.wait() for writer in writers] == [0, 0, 0]
    with store.read() as session:
        assert session.get_last_revision() == 15
        assert session.fetch_value("SELECT count(DISTINCT piece_id) FROM pieces") == 15


def test_a_users_setting_ends_with_its_query(store):
    add_piece(store, "a")
    query = "SELECT current_setting('memory_limit') AS size"
    default_result = run_sql(store, query)

    assert run_sql(store, f"SET memory_limit = '300MB'; {query}") != default_result
    assert run_sql(store, query) == default_result


def test_a_senseless_memory_limit_is_refused(store, monkeypatch):
    monkeypatch.setenv("CORPUS_MEMORY", "lots")

    with pytest.raises(StoreError, match="CORPUS_MEMORY is 'lots'"):
        store.create()


def test_a_write_is_refused_while_the_process_has_its_own_connection(store):
    add_piece(store, "a")

    with duckdb.connect(store.path), pytest.raises(StoreError, match="already open"):
        add_piece(store, "b")


def test_a_forked_child_reads_the_store_and_ends(store):
    add_piece(store, "a")
    script = (
        "import os, sys; from corpus.store.store import Store; store = Store(sys.argv[1])\n"
        "store.create()\n"
        "if os.fork(): os.wait(); sys.exit()\n"
        "with store.read() as session: print(session.fetch_value('SELECT piece FROM pieces'))"
    )

    child = subprocess.run(
        [sys.executable, "-c", script, store.path], capture_output=True, text=True, timeout=60
    )

    assert child.stdout == "a\n"
