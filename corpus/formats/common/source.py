"""A source file's bytes: their compressed form and checksum, and their decoding as text."""

import hashlib
from dataclasses import dataclass
from math import inf
from typing import Self
lazy from compression import zstd

lazy from charset_normalizer import from_bytes

from corpus.errors import FormatError

# Increment it when a reader's result changes: `ingest` then parses the stored files again.
READER_VERSION = 1
# In order of preference: by its statistics, short Chinese text in UTF-8 passes for Windows-1252.
ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]


@dataclass(frozen=True)
class CompressedContent:
    """A file's content as stored. `checksum` and `size_bytes` are those of the original."""

    checksum: str
    size_bytes: int
    compressed: bytes

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Return `content` compressed with Zstandard."""
        return cls(compute_sha256(content), len(content), zstd.compress(content, level=1))

    def decompress(self) -> bytes:
        """Return the original bytes. Raise `zstd.ZstdError` if they are corrupt."""
        return zstd.decompress(self.compressed)


@dataclass(frozen=True)
class SourceFile:
    """An ingested file, with its role and its content."""

    role: str
    path: str  # Within its dataset.
    origin_path: str
    content: CompressedContent


def compute_sha256(content: bytes) -> str:
    """Return the SHA-256 digest of `content` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def decode_text(content: bytes) -> str:
    """Return the text without a byte order mark, its lines ending in a line feed."""
    candidates = from_bytes(
        content, cp_isolation=ENCODINGS, threshold=inf, preemptive_behaviour=False
    )
    if not candidates:
        raise FormatError("this is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    text = str(min(candidates, key=lambda candidate: ENCODINGS.index(candidate.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
