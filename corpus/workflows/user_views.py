"""Saving, listing and removing users' own features and targets."""

import re
from typing import Any

import pyarrow as pa

from corpus.errors import QueryError
from corpus.store import Store
from corpus.store.features.queries import get_column_comments
from corpus.store.tables import user_views
from corpus.store.tables.user_views import SelfContainedQuery, UserView, copy_outside_data
lazy from corpus.learning.base import ViewSchema

_NAME = re.compile(r"[^\W\d][\w-]*")


def save_view(store: Store, name: str, query: str) -> list[str]:
    """Check a query and store it, replacing any of that name. Return the columns that it adds.

    The outside data that it reads is copied into the store.
    """
    view = UserView(name.strip().lower(), query.strip())
    if not _NAME.fullmatch(view.name):
        raise QueryError(f"A view's name is a word, such as my_features, not {name!r}.")
    with store.read() as session:
        if user_views.is_built_in(session, view.name):
            raise QueryError(f"{view.name!r} is built in. Choose another name.")
        view.get_key_columns(session)
        fields = view.get_value_fields(session)
        built_in = {
            *get_column_comments(session, "melody_notes"),
            *get_column_comments(session, "full_notes"),
        }
        if not fields:
            raise QueryError(f"The view {view.name!r} has only keys. Select a value beside them.")
        for field in fields:
            if (
                field.name in built_in
                or not _NAME.fullmatch(field.name)
                or not field.name.islower()
            ):
                raise QueryError(
                    f"Rename the column {field.name!r} with AS: it needs a lower-case word that "
                    "no column of melody_notes or full_notes has."
                )
            if pa.types.is_nested(field.type):
                raise QueryError(f"The column {field.name!r} must be a number, text or boolean.")
    copied = copy_outside_data(store, view.query)
    with store.read() as session:
        copied.register_tables(session)
        UserView(view.name, copied.query).load(session)
    _store_view(store, view, copied)
    return [field.name for field in fields]


def find_view_schema(store: Store, name: str) -> ViewSchema:
    """Return the saved view `name`, ready to learn from.

    Any outside data that it still reads, as a view of format 0001 may, is copied into the store.
    """
    with store.read() as session:
        view = user_views.find_user_view(session, name)
    copied = copy_outside_data(store, view.query)
    if copied.tables:
        _store_view(store, view, copied)
    with store.read() as session:
        view = user_views.find_user_view(session, name)
        types = {field.name: field.type for field in view.get_value_fields(session)}
    return ViewSchema(view.name, view.query, types)


def _store_view(store: Store, typed: UserView, copied: SelfContainedQuery) -> None:
    with store.write(f"Save the view {typed.name}") as revision:
        copied.save_tables(revision)
        user_views.put_user_view(revision, UserView(typed.name, copied.query), typed.query)


def list_views(store: Store) -> list[dict[str, Any]]:
    """Return the name and query of each saved view, as the user wrote it."""
    with store.read() as session:
        queries = user_views.get_typed_queries(session)
    return [{"name": name, "query": query} for name, query in queries.items()]


def remove_view(store: Store, name: str) -> None:
    """Remove a saved view. Models keep their own copy of its query, and so still work."""
    with store.read() as session:
        view = user_views.find_user_view(session, name)
    with store.write(f"Remove the view {view.name}") as revision:
        user_views.drop_user_view(revision, view.name)
