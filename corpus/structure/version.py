"""The checksum of the analysis method. The store imports it without the method."""

import hashlib
from functools import cache

lazy from corpus.pretrained.registry import PRETRAINED_MODELS

ANALYSIS_VERSION = 3  # Increment it when a change of code changes the labels of `analyze`.


@cache
def get_method_checksum() -> str:
    """Return a checksum of `ANALYSIS_VERSION` and the shipped parameter files."""
    digest = hashlib.sha256(str(ANALYSIS_VERSION).encode())
    for name in ("melody", "tonal"):
        digest.update(PRETRAINED_MODELS[name].read_bytes())
    return digest.hexdigest()[:16]
