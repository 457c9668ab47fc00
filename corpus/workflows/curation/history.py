"""The commands `log`, `diff`, `undo`, `redo` and `tag`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

lazy import pyarrow as pa

from corpus.errors import ConflictError, CorpusError, NotFoundError
from corpus.store import Revision, Session, Store
from corpus.store.history import log as history
from corpus.store.history.log import EditScope
from corpus.store.tables.catalogue import build_not_found_error, find_performance_ref
from corpus.workflows.curation.editing import EditResult, check_not_stale, get_edit_scope, open_edit
lazy from corpus.store.history.diff import compute_diff
lazy from corpus.store.history.undo import revert_revision


@dataclass
class _UndoChain:
    """A revision, followed by those that in turn undid and redid it."""

    revisions: list[int]

    @property
    def is_undone(self) -> bool:
        return len(self.revisions) % 2 == 0

    @property
    def undone_revisions(self) -> list[int]:
        return self.revisions[-2::-2]


def list_revisions(
    store: Store, *, performance: str | None = None, limit: int | None = None
) -> list[dict[str, Any]]:
    """Return the revisions, newest first: all, or those that concern a performance or its score."""
    with store.read() as session:
        scope = _find_scope(session, performance)
        numbers = history.list_scope_revisions(session, scope) if scope else None
        undone = [number for change in _list_changes(session) for number in change.undone_revisions]
        return history.list_revisions(session, numbers, undone, limit)


def diff_revisions(
    store: Store,
    old: int | str | None = None,
    new: int | str | None = None,
    *,
    performance: str | None = None,
) -> pa.Table:
    """Return what changed from `old` to `new`, as rows `name, what, place, before, after`.

    `new` is by default the last revision, and `old` the one before `new`; 0 is the empty store.
    """
    with store.read() as session:
        last = session.find_revision(new)
        first = (
            max(last - 1, 0) if old is None else int(str(old) != "0" and session.find_revision(old))
        )
        return compute_diff(session, first, last, _find_scope(session, performance))


def get_last_revision(store: Store) -> int:
    """Return the number of the store's last revision."""
    with store.read() as session:
        return session.get_last_revision()


def undo_revision(
    store: Store,
    revision: int | str | None = None,
    *,
    performance: str | None = None,
    seen_revision: int | None = None,
) -> EditResult:
    """Revert `revision` in a new one. The default is the last change that is not undone.

    With `performance`, only edits to it or its score are candidates, and never an ingest.
    """
    with open_edit(store) as transaction:
        scope = _find_scope(transaction, performance, seen_revision)
        if revision is not None:
            number = transaction.find_revision(revision)
            change = next(
                change for change in _list_changes(transaction) if number in change.revisions
            )
            if number in change.undone_revisions:
                raise ConflictError(
                    f"Revision {number} is undone already, by revision {change.revisions[-1]}."
                )
            return _revert(transaction, change)
        active_changes = [
            change for change in _list_changes(transaction, scope) if not change.is_undone
        ]
        for change in sorted(active_changes, key=lambda change: -change.revisions[-1]):
            if not (scope and history.is_bulk_revision(transaction, change.revisions[0], scope)):
                return _revert(transaction, change)
        raise CorpusError(f"There is no edit {f'of {scope.name} ' if scope else ''}to undo.")


def redo_revision(store: Store, *, performance: str | None = None) -> EditResult:
    """Reapply the last undone change, unless a new change has followed it."""
    with open_edit(store) as transaction:
        changes = _list_changes(transaction, _find_scope(transaction, performance))
        if not (last := _find_last_change(changes, is_undone=True)):
            raise CorpusError("There is nothing to redo.")
        return _revert(transaction, last)


def step_page_history(
    store: Store, revisions: Collection[int], item: str | int, *, is_redo: bool, seen_revision: int
) -> EditResult:
    """Undo or redo among `revisions`, the edits that one page has made to `item`.

    `item` is the name of a performance, or the id of a score.
    """
    with open_edit(store) as transaction:
        if isinstance(item, str):
            scope = get_edit_scope(find_performance_ref(transaction, item))
        else:
            scope = history.find_score_scope(transaction, item)
        check_not_stale(transaction, scope, seen_revision)
        changes = [c for c in _list_changes(transaction) if c.revisions[0] in revisions]
        if not (last := _find_last_change(changes, is_undone=is_redo)):
            raise CorpusError(
                f"There is nothing to {'redo' if is_redo else 'undo'} on this page. "
                "The History page has all other changes."
            )
        return _revert(transaction, last)


def add_tag(store: Store, name: str, revision: int | str | None = None) -> int:
    """Name a revision, by default the last, and return its number."""
    name = name.strip()
    if not name or name.isdigit():
        raise CorpusError(f"{name!r} can't be a tag: it would read as a revision number, or none.")
    with open_edit(store) as transaction:
        number = transaction.find_revision(revision)
        if not number:
            raise NotFoundError("There is no revision to tag yet: the store is empty.")
        tagged_number = history.find_tagged_revision(transaction, name)
        if tagged_number is None:
            history.write_tag(transaction, name, number)
        elif tagged_number != number:
            raise ConflictError(
                f"The tag {name!r} names revision {tagged_number}, and results may cite it. Choose "
                "another name, or delete the tag first."
            )
        return number


def delete_tag(store: Store, name: str) -> None:
    """Delete the tag `name`."""
    with open_edit(store) as transaction:
        if history.find_tagged_revision(transaction, name) is None:
            raise build_not_found_error(
                "tag", name, history.list_tags(transaction)["tag"].to_pylist()
            )
        history.write_tag(transaction, name, None)


def list_tags(store: Store) -> pa.Table:
    """Return the tags with their revisions, newest first."""
    with store.read() as session:
        return history.list_tags(session)


def _find_scope(
    session: Session, performance: str | None, seen_revision: int | None = None
) -> EditScope | None:
    if performance is None:
        if seen_revision is not None and seen_revision < (last := session.get_last_revision()):
            later = history.describe_revision(session, last)
            raise ConflictError(
                f"The store has changed since revision {seen_revision}: see {later}."
            )
        return None
    scope = get_edit_scope(find_performance_ref(session, performance))
    check_not_stale(session, scope, seen_revision)
    return scope


def _list_changes(session: Session, scope: EditScope | None = None) -> list[_UndoChain]:
    """Return the changes in the order in which they were first made."""
    chains: dict[int, _UndoChain] = {}
    for number, undoes in history.list_undo_links(session):
        chains[number] = _UndoChain([]) if undoes is None else chains[undoes]
        chains[number].revisions.append(number)
    numbers = history.list_scope_revisions(session, scope) if scope else chains
    return [chains[number] for number in numbers if chains[number].revisions[0] == number]


def _find_last_change(changes: list[_UndoChain], *, is_undone: bool) -> _UndoChain | None:
    """Return the change to undo or, with `is_undone`, to redo. A newer change prevents a redo."""
    candidates = [change for change in changes if change.is_undone == is_undone]
    last = max(candidates, key=lambda change: change.revisions[-1], default=None)
    if last and is_undone and last.revisions[-1] < changes[-1].revisions[0]:
        return None
    return last


def _revert(transaction: Revision, change: _UndoChain) -> EditResult:
    first = change.revisions[0]
    verb = "Redo" if change.is_undone else "Undo"
    transaction.message = f"{verb} {first}: {history.get_revision_message(transaction, first)}"
    revert_revision(transaction, change.revisions[-1])
    return EditResult.from_revision(transaction)
