"""MEI scores in common music notation. `read_kern` has its public name here too."""

lazy from corpus.formats.kern.reader import read_kern
lazy from corpus.formats.mei.reader import read_mei

__all__ = ["read_kern", "read_mei"]
