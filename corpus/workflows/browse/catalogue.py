"""The lists and overviews that the dashboard offers for selection."""

from typing import Any

import pyarrow as pa

from corpus.store import Store
from corpus.store.features.sampling import describe_sample, sample_for_preview
from corpus.store.query.sandbox import QueryLimits, run_sandboxed
from corpus.store.reports import browsing
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.sets import find_set, list_set_names

# A filter runs again at each use of its collection, so it must be cheap.
_FILTER_LIMITS = QueryLimits(timeout_sec=5, max_memory_mb=1000)


def list_sets(store: Store) -> list[str]:
    """Return the names of the datasets and collections, or none if the store does not exist."""
    if not store.exists():
        return []
    with store.read() as session:
        return list_set_names(session)


def describe_preview_sample(store: Store, on: str) -> str:
    """Return a description of the sample that pages show of the set `on`, or "" if they show all of
    it.
    """
    with store.read() as session:
        return describe_sample(sample_for_preview(find_set(session, on)))


def list_performance_names(store: Store, aligned_only: bool = False) -> list[str]:
    """Return the full names of all performances, or of the aligned ones."""
    with store.read() as session:
        return browsing.list_performance_names(session, aligned_only)


def list_piece_performances(store: Store, piece_id: int) -> list[StoredPerformance]:
    """Return the performances of one piece."""
    with store.read() as session:
        return browsing.list_piece_performances(session, piece_id)


def load_performance_overview(store: Store) -> list[dict[str, Any]]:
    """Return a summary row for each performance."""
    with store.read() as session:
        return browsing.load_performance_overview(session)


def load_piece_overview(store: Store) -> dict[str, dict[str, Any]]:
    """Return each piece's row by its full name."""
    with store.read() as session:
        return {row["name"]: row for row in browsing.load_piece_overview(session)}


def describe_views(store: Store) -> dict[str, list[dict[str, Any]]]:
    """Return the rows of `schema_reference` by view name."""
    views: dict[str, list[dict[str, Any]]] = {}
    with store.read() as session:
        for row in browsing.load_schema_reference(session):
            views.setdefault(row["view_name"], []).append(row)
    return views


def preview_filter(store: Store, condition: str) -> pa.Table:
    """Return the performances that a collection's filter would select."""
    query = browsing.build_filter_query(condition)
    return run_sandboxed(store, query, limits=_FILTER_LIMITS).rows
