"""The DuckDB store: the only package that holds SQL, apart from the files in schema/."""

lazy from corpus.store.engine.session import Revision, Session
lazy from corpus.store.store import Store

__all__ = ["Revision", "Session", "Store"]
