"""The store that the dashboard serves, and a cache of results that lasts until it changes."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Concatenate, cast

from corpus.store import Store
from corpus.store.engine.wal import list_wal_paths
from corpus.workflows.browse.catalogue import list_sets

_served_stores: list[Store] = []
_last_signature: list[object] = []


def set_store(store: Store) -> None:
    """Set the store that all pages use."""
    _served_stores[:] = [store]


def get_store() -> Store:
    """Return the store that the dashboard serves."""
    return _served_stores[0]


def get_file_signature() -> tuple[tuple[int, int], ...]:
    """Return a value that any process's write changes. Opening the file would drop its lock."""
    signature = []
    for path in (get_store().path, *list_wal_paths(get_store().path)):
        try:
            status = path.stat()
        except FileNotFoundError:
            continue
        signature.append((status.st_mtime_ns, status.st_size))
    return tuple(signature)


def read[**Arguments, Result](
    workflow: Callable[Concatenate[Store, Arguments], Result],
    *arguments: Arguments.args,
    **options: Arguments.kwargs,
) -> Result:
    """Return `workflow(store, ...)`, which only reads, from memory if the store is unchanged.

    Arguments must be hashable. Tabs share the result, so don't change it.
    """
    keywords: dict[str, Any] = options
    signature = get_file_signature()
    if _last_signature != [
        signature
    ]:  # Results for a previous state are obsolete, and may be large.
        _last_signature[:] = [signature]
        _call_cached.cache_clear()
    return cast(Result, _call_cached(signature, workflow, *arguments, **keywords))


@lru_cache(maxsize=48)
def _call_cached(
    _signature: object, workflow: Callable[..., Any], /, *arguments: Any, **options: Any
) -> Any:
    return workflow(get_store(), *arguments, **options)


def has_data() -> bool:
    """Return whether the store has any dataset."""
    return bool(read(list_sets))
