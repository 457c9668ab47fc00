"""What all edits share: one revision each, and the rejection of edits made on stale data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from corpus.errors import ConflictError
from corpus.store import Revision, Session, Store
from corpus.store.history.log import EditScope, describe_revision, list_scope_revisions
from corpus.store.tables.catalogue import PerformanceRef, StoredPerformance


@dataclass(frozen=True)
class EditResult:
    """The outcome of an edit. `revision` is the store's last: the next `seen_revision`."""

    revision: int
    message: str
    is_changed: bool

    @classmethod
    def from_revision(cls, revision: Revision) -> EditResult:
        """Return the result that committing `revision` will have."""
        is_changed = revision.has_changes
        return cls(revision.number - (not is_changed), revision.message, is_changed)


@contextmanager
def open_edit(store: Store) -> Iterator[Revision]:
    """Yield a revision of an existing store. Unlike an ingest, an edit creates none."""
    store.check_exists()
    with store.write("") as revision:
        yield revision


def get_edit_scope(performance: StoredPerformance | PerformanceRef) -> EditScope:
    """Return the scope of a performance and its piece."""
    return EditScope(performance.name, performance.piece_id, performance.performance_id)


def check_not_stale(session: Session, scope: EditScope, seen_revision: int | None) -> None:
    """Raise ConflictError if `scope` has changed since `seen_revision`."""
    if seen_revision is None or seen_revision >= session.get_last_revision():
        return
    if later := list_scope_revisions(session, scope, after=seen_revision):
        raise ConflictError(
            f"{scope.name} has changed since revision {seen_revision}, which you saw: last in "
            f"{describe_revision(session, later[-1])}. Nothing was saved. Look at it again, "
            "then repeat the edit."
        )


def summarize_names(names: list[str], noun: str = "notes") -> str:
    """Return up to four `names` joined, or else their count, for a revision's message."""
    return ", ".join(names) if len(names) <= 4 else f"{len(names)} {noun}"
