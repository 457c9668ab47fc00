"""The commands `remove`, which can be undone, and `purge`, which can't."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from corpus.errors import CorpusError, NotFoundError
from corpus.store import Revision, Store
from corpus.store.history import removal
from corpus.store.history.removal import list_removed, purge_store
from corpus.store.tables.catalogue import build_not_found_error, list_performances, list_pieces
from corpus.store.tables.sets import get_collection_filters, list_set_names
from corpus.workflows.curation.editing import EditResult, open_edit, summarize_names
from corpus.workflows.curation.lookup import NameIndex

KINDS = ("dataset", "piece", "performance", "model")


@dataclass(frozen=True)
class PurgePlan:
    """What a purge would delete, as of a revision."""

    revision: int
    removed: list[tuple[str, str]]  # Kind and name.

    @property
    def summary(self) -> str:
        counts = Counter(kind for kind, _ in self.removed)
        return ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in counts.items())


def remove_items(store: Store, names: str | Sequence[str], kind: str | None = None) -> EditResult:
    """Remove datasets, pieces with their performances, performances or models from the views.

    Without `kind`, a name that is both a performance's and its piece's means the performance.
    """
    if kind is not None and kind not in KINDS:
        raise CorpusError(f"kind is {kind!r}, but must be one of {', '.join(KINDS)}.")
    with open_edit(store) as revision:
        finder = _ItemFinder(revision)
        items = [finder.find(name, kind) for name in ([names] if isinstance(names, str) else names)]
        datasets = {item.name for item in items if item.kind == "dataset"}
        ids_by_kind = {key: {item.id for item in items if item.kind == key} for key in KINDS}
        piece_ids = ids_by_kind["piece"]
        piece_ids |= {row.piece_id for row in list_pieces(revision) if row.dataset in datasets}
        ids = [
            row.performance_id
            for row in list_performances(revision)
            if row.dataset in datasets
            or row.piece_id in piece_ids
            or row.performance_id in ids_by_kind["performance"]
        ]
        removal.remove_performances(revision, ids)
        removal.remove_pieces(revision, list(piece_ids))
        removal.remove_unused_inferred_scores(revision)
        for model_id in ids_by_kind["model"]:
            removal.remove_model(revision, model_id)
        suffix = f" with {len(ids)} performance(s)" if datasets or piece_ids else ""
        removed = summarize_names([f"{item.kind} {item.name}" for item in items], "items")
        revision.message = f"Remove {removed}{suffix}"
        return EditResult.from_revision(revision)


def plan_purge(store: Store) -> PurgePlan:
    """Return the removed items that a purge would delete."""
    with store.read() as session:
        return PurgePlan(session.get_last_revision(), list_removed(session))


def run_purge(store: Store, plan: PurgePlan) -> int:
    """Permanently delete the items of `plan`, and return the bytes freed."""
    if not plan.removed:
        return 0
    size_bytes = store.path.stat().st_size
    purge_store(store, plan.revision, f"Purge {plan.summary}")
    return size_bytes - store.path.stat().st_size


class _NamedItem(NamedTuple):
    kind: str
    name: str
    id: int


class _ItemFinder:
    def __init__(self, revision: Revision) -> None:
        self._names, self._collections = NameIndex(revision), get_collection_filters(revision)
        datasets = {name: 0 for name in list_set_names(revision) if name not in self._collections}
        self._ids = {"dataset": datasets, "model": removal.get_model_ids(revision)}

    def find(self, name: str, kind: str | None) -> _NamedItem:
        items = [item for key in ([kind] if kind else KINDS) for item in self._find_all(key, name)]
        items = [item for item in items if item.name == name] or items  # Prefer an exact match.
        kinds = [item.kind for item in items]
        if kinds == ["piece", "performance"] and items[0].name == items[1].name:
            return items[1]
        if len(items) > 1:
            choices = ", ".join(f"{item.kind} {item.name}" for item in items[:6])
            raise NotFoundError(f"{name!r} may be {choices}. Give its kind or its full name.")
        if items:
            return items[0]
        if name in self._collections:
            raise NotFoundError(f"{name!r} is a collection: see `corpus collection delete`.")
        existing = {*self._ids["dataset"], *self._ids["model"], *self._names.full_names.values()}
        raise build_not_found_error(kind or "dataset, piece, performance or model", name, existing)

    def _find_all(self, kind: str, name: str) -> list[_NamedItem]:
        if kind in self._ids:
            ids, text = self._ids[kind], name.strip(" /").lower()
            return [_NamedItem(kind, key, ids[key]) for key in ids if key.lower() == text]
        item_ids = self._names.find_all(kind, name)
        return [_NamedItem(kind, self._names.full_names[kind, key], key) for key in item_ids]
