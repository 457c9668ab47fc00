"""Humdrum **kern scores."""

lazy from corpus.formats.kern.reader import read_kern

__all__ = ["read_kern"]
