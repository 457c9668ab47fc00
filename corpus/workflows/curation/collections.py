"""Collections: named sets of performances, listed or chosen by a filter."""

from collections.abc import Sequence

import pyarrow as pa

from corpus.errors import ConflictError, CorpusError, NotFoundError, format_option
from corpus.store import Session, Store
from corpus.store.history.log import EditScope
from corpus.store.tables.catalogue import build_not_found_error, list_performances
from corpus.store.tables.sets import (
    close_collection,
    find_set,
    get_collection_filters,
    list_set_names,
    run_filter,
    save_collection,
)
from corpus.workflows.curation.editing import EditResult, check_not_stale, open_edit
from corpus.workflows.curation.lookup import NameIndex

_MEMBER_COLUMNS = ("performance", "dataset", "piece", "performer")


def create_collection(
    store: Store,
    name: str,
    members: Sequence[str] = (),
    *,
    where: str | None = None,
    replace: bool = False,
    seen_revision: int | None = None,
) -> EditResult:
    """Save a list of performances, pieces and sets, or a filter on `performance_metadata`."""
    name, where = name.strip(), (where or "").strip().rstrip(";") or None
    if not name or "/" in name:
        raise CorpusError(f"{name!r} can't name a collection: it is empty or contains a slash.")
    if bool(members) == bool(where):
        raise CorpusError("A collection needs either its members or a filter.")
    if where:
        with store.read() as session:
            run_filter(session, where)
    with open_edit(store) as revision:
        filters = get_collection_filters(revision)
        for existing_name in list_set_names(revision):
            if existing_name.lower() == name.lower():
                if existing_name not in filters:
                    raise ConflictError(f"{existing_name!r} is a dataset. Choose another name.")
                if not replace:
                    raise ConflictError(
                        f"There is a collection {existing_name!r}. Choose another name, or replace "
                        f"it with {format_option('replace', True)}."
                    )
                name = existing_name
        check_not_stale(revision, EditScope(name, None, collection=name), seen_revision)
        save_collection(revision, name, _resolve_members(revision, members), where)
        revision.message = f"Save collection {name}"
        return EditResult.from_revision(revision)


def change_collection(
    store: Store, name: str, *, add: Sequence[str] = (), drop: Sequence[str] = ()
) -> EditResult:
    """Add and drop members of a listed collection, in one revision."""
    with open_edit(store) as revision:
        name = _find_collection(revision, name)
        if get_collection_filters(revision)[name]:
            raise CorpusError(f"A filter chooses the members of {name}. Replace that filter.")
        ids = _get_member_ids(revision, name) | _resolve_members(revision, add)
        save_collection(revision, name, ids - _resolve_members(revision, drop))
        revision.message = f"Change the members of collection {name}"
        return EditResult.from_revision(revision)


def delete_collection(store: Store, name: str, *, seen_revision: int | None = None) -> EditResult:
    """Delete a collection. Its performances stay."""
    with open_edit(store) as revision:
        name = _find_collection(revision, name)
        check_not_stale(revision, EditScope(name, None, collection=name), seen_revision)
        close_collection(revision, name)
        revision.message = f"Delete collection {name}"
        return EditResult.from_revision(revision)


def list_collections(store: Store) -> pa.Table:
    """Return the rows `collection, performances, filter`."""
    with store.read() as session:
        filters = get_collection_filters(session)
        counts = [_count_members(session, name) for name in filters]
    return pa.table(
        {
            "collection": pa.array(filters, pa.string()),
            "performances": pa.array(counts, pa.int64()),
            "filter": pa.array(filters.values(), pa.string()),
        }
    )


def list_collection_members(store: Store, name: str, *, as_of: int | str | None = None) -> pa.Table:
    """Return the performances of a dataset or collection."""
    with store.read(as_of) as session:
        rows = find_set(session, name).performances
    return pa.table(
        {key: pa.array([getattr(r, key) for r in rows], pa.string()) for key in _MEMBER_COLUMNS}
    )


def _count_members(session: Session, name: str) -> int | None:
    try:
        return len(_get_member_ids(session, name))
    except CorpusError:  # A filter that newer data breaks must not hide the other collections.
        return None


def _find_collection(session: Session, name: str) -> str:
    filters = get_collection_filters(session)
    for collection in filters:
        if collection.lower() == name.strip().lower():
            return collection
    raise build_not_found_error("collection", name, filters)


def _get_member_ids(session: Session, name: str) -> set[int]:
    return {row.performance_id for row in find_set(session, name).performances}


def _resolve_members(session: Session, members: Sequence[str]) -> set[int]:
    names, sets = NameIndex(session), {name.lower() for name in list_set_names(session)}
    ids, piece_ids = set(), set()
    for member in [members] if isinstance(members, str) else members:
        if member.strip().lower() in sets:
            ids |= _get_member_ids(session, member)
        elif names.find_all("piece", member) and not names.find_all("performance", member):
            piece_ids.add(names.find("piece", member))
        else:
            ids.add(names.find("performance", member))
    piece_performances = [row for row in list_performances(session) if row.piece_id in piece_ids]
    if unperformed_ids := piece_ids - {row.piece_id for row in piece_performances}:
        raise NotFoundError(
            f"{names.full_names['piece', min(unperformed_ids)]} has no performances."
        )
    return ids | {row.performance_id for row in piece_performances}
