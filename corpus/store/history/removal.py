"""Removing and restoring items, and purging removed ones.

A removal closes rows, so it can be undone. A purge copies the retained rows to a new file, because
DuckDB never shrinks one, and then replaces the store atomically. A failure before that step changes
nothing.
"""

import os
import shutil
import tempfile
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa

from corpus.errors import StoreError
from corpus.store import Revision, Session, Store
from corpus.store.engine.copying import copy_schema
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.engine.wal import list_wal_paths
from corpus.store.tables.catalogue import list_names, make_unique_name

CAN_REPLACE_OPEN_FILE = os.name == "posix"
_PERFORMANCE_TABLES = (
    "stored_performances",
    "stored_alignments",
    "stored_source_files",
    "stored_collection_members",
    "stored_time_labels",
)


def remove_performances(revision: Revision, ids: list[int]) -> None:
    """Close performances and their rows. Matches stay open, since no view reaches them."""
    is_selected = build_id_predicate("performance_id", ids)
    performer_ids = revision.fetch_list(
        "SELECT performer_id FROM performances WHERE performer_id IS NOT NULL"
        f" GROUP BY performer_id HAVING bool_and({is_selected})"
    )
    for table in _PERFORMANCE_TABLES:
        revision.close(table, is_selected)
    revision.close("stored_performers", build_id_predicate("performer_id", performer_ids))
    _close_metadata(revision, "performer", performer_ids)
    _close_metadata(revision, "performance", ids)


def remove_pieces(revision: Revision, ids: list[int]) -> None:
    """Close pieces, with any alignment that a performance of another piece has on their scores."""
    is_selected = build_id_predicate("piece_id", ids)
    on_scores = f"score_id IN (SELECT score_id FROM stored_scores WHERE {is_selected})"
    if revision.close("stored_alignments", on_scores):
        for alignment_id in revision.fetch_list(
            "SELECT max(alignment_id) FROM stored_alignments WHERE valid_to IS NULL"
            " GROUP BY performance_id HAVING NOT bool_or(is_primary)"
        ):
            revision.replace("stored_alignments", {"alignment_id": alignment_id}, is_primary=True)
    for table in ("stored_pieces", "stored_source_files"):
        revision.close(table, is_selected)
    _close_metadata(revision, "piece", ids)


def _close_metadata(revision: Revision, subject: str, ids: list[int]) -> None:
    revision.close("stored_metadata", build_id_predicate("subject_id", ids), subject=subject)


def remove_unused_inferred_scores(revision: Revision) -> None:
    """Close each piece with an inferred score whose performance now has a real one."""
    piece_ids = revision.fetch_list(
        "SELECT piece_id FROM pieces ANTI JOIN performances USING (piece_id)"
        " WHERE score_source = 'inferred'"
    )
    if piece_ids:
        remove_pieces(revision, piece_ids)


def restore_items(revision: Revision, items: Collection[tuple[str, int]]) -> None:
    """Restore the last version of removed pieces and performances, each a (kind, id).

    A performance restores its piece and performer too. A name that is now in use gets a number.
    """
    performance_ids = [item_id for kind, item_id in items if kind == "performance"]
    piece_ids = [item_id for kind, item_id in items if kind == "piece"]
    if performance_ids:
        _restore_rows(revision, "performance", performance_ids, _PERFORMANCE_TABLES[1:])
        revision.close(
            "stored_collection_members",
            "collection NOT IN (SELECT collection FROM stored_collections"
            " WHERE valid_to IS NULL AND filter_sql IS NULL)",
        )
        current = f"valid_to IS NULL AND {build_id_predicate('performance_id', performance_ids)}"
        piece_ids += revision.fetch_list(
            f"SELECT piece_id FROM stored_performances WHERE {current} AND piece_id IS NOT NULL"
            f" UNION SELECT piece_id FROM stored_alignments JOIN stored_scores USING (score_id)"
            f" WHERE {current}"
        )
        _restore_performers(revision)
    _restore_rows(revision, "piece", piece_ids, ["stored_source_files"])


def _restore_rows(revision: Revision, kind: str, ids: list[int], tables: Collection[str]) -> None:
    """Copy the rows that were closed with each item of `ids` that has no current row."""
    removals = revision.fetch_rows(
        f"SELECT max(valid_to), {kind}_id FROM stored_{kind}s"
        f" WHERE {build_id_predicate(f'{kind}_id', ids)}"
        f" GROUP BY {kind}_id HAVING count(valid_to) = count(*)"
    )
    if not removals:
        return
    pairs = ", ".join(f"({int(number)}, {int(item_id)})" for number, item_id in removals)

    def select_rows(table: str, id_column: str, condition: str = "true") -> pa.Table:
        return revision.fetch_table(
            f"SELECT * EXCLUDE (valid_from, valid_to) FROM {table} WHERE {condition}"
            f" AND valid_from < valid_to AND (valid_to, {id_column}) IN (VALUES {pairs})"
        )

    used_names = {
        name for (item_kind, _), name in list_names(revision).items() if item_kind == kind
    }
    items = select_rows(f"stored_{kind}s", f"{kind}_id").to_pylist()
    for item in items:
        prefix = "" if kind == "performance" else f"{item['dataset']}/"
        name = make_unique_name(prefix + item[kind], used_names)
        used_names.add(name)
        item[kind] = name.removeprefix(prefix)
    revision.add(f"stored_{kind}s", pa.Table.from_pylist(items))
    revision.add(
        "stored_metadata", select_rows("stored_metadata", "subject_id", f"subject = '{kind}'")
    )
    for table in tables:
        revision.add(table, select_rows(table, f"{kind}_id"))


def _restore_performers(revision: Revision) -> None:
    """Reopen the performers that current performances lack, or use a current namesake."""
    rows = revision.fetch_rows(
        """SELECT DISTINCT closed.performer_id, namesake.performer_id
        FROM stored_performances AS p
        JOIN stored_performers AS closed USING (performer_id)
        LEFT JOIN stored_performers AS namesake
            ON (namesake.dataset, namesake.performer) = (closed.dataset, closed.performer)
            AND namesake.valid_to IS NULL
        WHERE p.valid_to IS NULL AND namesake.performer_id IS DISTINCT FROM closed.performer_id"""
    )
    _restore_rows(revision, "performer", [old for old, new in rows if new is None], [])
    for old, new in rows:
        if new is not None:
            revision.replace("stored_performances", {"performer_id": old}, performer_id=new)


def remove_model(revision: Revision, model_id: int) -> None:
    """Close a model and its evaluations."""
    for table in ("stored_models", "stored_evaluations"):
        revision.close(table, model_id=model_id)


def get_model_ids(revision: Revision) -> dict[str, int]:
    """Return the id of each current model, by name."""
    return dict(revision.fetch_rows("SELECT model, model_id FROM models"))


def _select_retained(column: str, table: str, condition: str = "true") -> str:
    return f"{column} IN (SELECT {column} FROM stored_{table} WHERE {condition})"


_PERFORMANCE = _select_retained("performance_id", "performances", "valid_to IS NULL")
_ALIGNMENT = _select_retained("alignment_id", "alignments", _PERFORMANCE)
_RECORDING = _select_retained("recording_id", "performances", _PERFORMANCE)
_PERFORMER = _select_retained("performer_id", "performances", _PERFORMANCE)
# A removed piece is retained while any version of a current performance refers to it.
_PIECE = (
    f"({_select_retained('piece_id', 'pieces', 'valid_to IS NULL')}"
    f" OR {_select_retained('piece_id', 'performances', _PERFORMANCE)})"
)
_SCORE = (
    f"({_select_retained('score_id', 'pieces', _PIECE)}"
    f" OR {_select_retained('score_id', 'alignments', _PERFORMANCE)})"
)
_FILE = f"({_PIECE} OR {_PERFORMANCE} OR piece_id IS NULL AND performance_id IS NULL)"
# By name, so that a model keeps its earlier versions.
_MODEL = _select_retained(
    "model_id", "models", _select_retained("model", "models", "valid_to IS NULL")
)
_METADATA = " OR ".join(
    f"subject = '{subject}'"
    f" AND subject_id IN (SELECT {subject}_id FROM stored_{subject}s WHERE {condition})"
    for subject, condition in {
        "piece": _PIECE,
        "performer": _PERFORMER,
        "performance": _PERFORMANCE,
    }.items()
)
# The first of these columns that a table has selects its retention condition.
_RETENTION_BY_COLUMN = {
    "origin_path": _FILE,
    "content_id": _select_retained("checksum", "source_files", _FILE),
    "subject_id": _METADATA,
    "model_id": _MODEL,
    "performance_id": _PERFORMANCE,
    "alignment_id": _ALIGNMENT,
    "recording_id": _RECORDING,
    "performer_id": _PERFORMER,
    "work": _PIECE,
    "score_id": _SCORE,
}


def list_removed(session: Session) -> list[tuple[str, str]]:
    """Return the kind and the name of all that a purge would delete."""
    return session.fetch_rows(
        " UNION ALL ".join(
            f"(SELECT '{kind}', arg_max({name}, valid_from) FROM stored_{kind}s"
            f" WHERE ({is_retained}) IS NOT TRUE GROUP BY {kind}_id ORDER BY 2)"
            for kind, name, is_retained in (
                ("piece", "dataset || '/' || piece", _PIECE),
                ("performance", "performance", _PERFORMANCE),
                ("model", "model", _MODEL),
            )
        )
    )


def purge_store(store: Store, last_revision: int, message: str) -> None:
    """Delete the removed items. Raise StoreError if `last_revision` is no longer the last."""
    store.create()  # Checkpoints a write-ahead log that a crash left.
    with (
        tempfile.TemporaryDirectory(dir=store.path.parent, prefix=".purge-") as directory,
        ExitStack() as lock,
    ):
        session = lock.enter_context(store.read())
        signature, temporary_path = _get_signature(store.path), Path(directory, "purged.duckdb")
        if session.get_last_revision() != last_revision or list_wal_paths(store.path):
            raise StoreError("The store has changed meanwhile. Nothing was purged: start again.")
        _copy_retained_rows(session, temporary_path)
        with Store(temporary_path).write(message) as revision:
            revision.has_changes = True
        shutil.copymode(store.path, temporary_path)
        if not CAN_REPLACE_OPEN_FILE:
            lock.close()  # The rename then fails if any other process has opened the store.
        # Locks don't keep out another purge, which only reads too.
        if _get_signature(store.path) != signature or list_wal_paths(store.path):
            raise StoreError("Another write came first. Nothing was purged: start again.")
        try:
            temporary_path.replace(store.path)
        except PermissionError as error:
            raise StoreError(
                f"Another program has {store.path} open. Nothing was purged: close it and start "
                "again."
            ) from error


def _get_signature(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _copy_retained_rows(session: Session, temporary_path: Path) -> None:
    with copy_schema(session, temporary_path) as tables:
        for table in tables:
            columns = table.columns if table.is_built_in else []
            conditions = (
                is_retained
                for column, is_retained in _RETENTION_BY_COLUMN.items()
                if column in columns
            )
            table.copy_rows(next(conditions, "true"))
