"""An export is checked by ingesting it, so these tests share the fixtures of ingest."""

from tests.workflows.ingest.conftest import (
    empty_template,
    ingest_twice,
    make_directory,
    new_store,
    query,
    store,
)

__all__ = ["empty_template", "ingest_twice", "make_directory", "new_store", "query", "store"]
