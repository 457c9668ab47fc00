"""A corpus system for research on expressive music performance. Start with `corpus.open`."""

import os

from corpus.errors import CorpusError, RefusedError
lazy from corpus.api import Corpus

__all__ = ["CorpusError", "RefusedError", "open"]


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    progress: bool = True,
    include_unreliable: bool = False,
) -> Corpus:
    """Return the store at `path`, else $CORPUS_DB, else ./corpus.duckdb.

    The first write creates it. With `progress`, long work reports on standard error. With
    `include_unreliable`, learners, evaluations and studies read alignments of low quality too.
    """
    return Corpus(path, progress=progress, include_unreliable=include_unreliable)
