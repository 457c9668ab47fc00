"""Downloading one file, with retries that resume a partial transfer."""

import time
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from corpus.errors import CorpusError
from corpus.runtime.progress import Progress

MAX_DOWNLOAD_BYTES = 8 * 2**30
MAX_ATTEMPTS = 5
INITIAL_BACKOFF_SEC = 0.5
_READ_TIMEOUT_SEC = 60
_CHUNK_BYTES = 2**16
_MEGABYTE = 2**20
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)


def download_file(url: str, partial_path: Path, progress: Progress) -> None:
    """Download `url` to `partial_path`, resuming any content that is already there.

    After a failure, the file is kept only if the server supports range requests.
    """
    reason: object = None
    for attempt in range(MAX_ATTEMPTS):
        time.sleep(INITIAL_BACKOFF_SEC * (2**attempt // 2))
        try:
            _fetch_remainder(url, partial_path, progress)
        except HTTPError as error:
            reason = f"the server answers {error.code} {error.reason}"
            error.close()
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                partial_path.unlink(missing_ok=True)
            elif error.code not in _RETRYABLE_STATUSES:
                break
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", None) or str(error) or "the connection broke"
        else:
            partial_path.with_suffix(".etag").unlink(missing_ok=True)
            return
    if partial_path.exists() and partial_path.with_suffix(".etag").exists():
        raise CorpusError(f"Can't download {url}: {reason}. Run the command again to resume.")
    partial_path.unlink(missing_ok=True)
    raise CorpusError(f"Can't download {url}: {reason}. Run the command again to start over.")


def _fetch_remainder(url: str, partial_path: Path, progress: Progress) -> None:
    etag_path = partial_path.with_suffix(".etag")
    size_bytes = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Range": f"bytes={size_bytes}-"} if size_bytes else {}
    if size_bytes and etag_path.exists() and (etag := etag_path.read_text()):
        headers["If-Range"] = etag
    with urlopen(Request(url, headers=headers), timeout=_READ_TIMEOUT_SEC) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            size_bytes = 0  # The server sends the whole file.
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {size_bytes}-"):
            partial_path.unlink(missing_ok=True)
            raise HTTPException("the server sent another part than was asked for")
        # The ETag file exists only while the server has shown or said that it serves ranges.
        if size_bytes or (not headers and response.headers.get("Accept-Ranges") == "bytes"):
            etag_path.write_text(response.headers.get("ETag", ""))
        else:
            etag_path.unlink(missing_ok=True)
        total_bytes = size_bytes + response.length if response.length else 0
        with partial_path.open("ab" if size_bytes else "wb") as file:
            while max(size_bytes, total_bytes) <= MAX_DOWNLOAD_BYTES and (
                chunk := response.read1(_CHUNK_BYTES)
            ):
                size_bytes += file.write(chunk)
                progress("Downloading megabytes", size_bytes // _MEGABYTE, total_bytes // _MEGABYTE)
    if max(size_bytes, total_bytes) > MAX_DOWNLOAD_BYTES:
        partial_path.unlink()
        raise CorpusError(f"{url} is larger than the limit of {MAX_DOWNLOAD_BYTES >> 30} GB.")
    if size_bytes < total_bytes:
        raise HTTPException(f"the connection broke after {size_bytes:,} of {total_bytes:,} bytes")
