"""The ingested files, stored byte for byte."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

lazy import pyarrow as pa

from corpus.formats.common.source import READER_VERSION, CompressedContent, SourceFile
from corpus.store import Revision, Session
from corpus.store.engine.sql_text import build_id_predicate, quote_literal

_FILES_PER_QUERY = 100


@dataclass(frozen=True)
class StoredFile:
    """A row of `source_files`. A performance's file has that performance's piece."""

    dataset: str
    piece: str | None
    performance: str | None
    role: str
    path: str
    origin_path: str
    checksum: str
    piece_id: int | None  # Set only for a piece's own files.
    performance_id: int | None
    was_moved: bool = False  # The same bytes were recorded for its owner at another path.
    reader_version: int | None = None  # Of the readers that parsed it.
    removed_at: int | None = None  # The revision that removed its owner.

    @property
    def owner(self) -> tuple[str, int]:
        """The kind and the id of the item that the file belongs to."""
        if self.performance_id is not None:
            return "performance", self.performance_id
        return "piece", self.piece_id or 0

    @property
    def item_name(self) -> str:
        return self.performance or f"{self.dataset}/{self.piece}"

    @property
    def key(self) -> tuple[tuple[str, int], str, str]:
        """What stays equal when the file is moved or renamed."""
        return self.owner, self.role, self.checksum


def list_files(session: Session, datasets: list[str] | None = None) -> list[StoredFile]:
    """Return the current files, of all datasets or of `datasets`."""
    rows = session.fetch_rows(
        """SELECT
            f.dataset, coalesce(f.piece, p.piece), f.performance, role, path, origin_path,
            checksum, f.piece_id, f.performance_id,
            EXISTS (
                FROM stored_source_files AS former
                WHERE former.checksum = f.checksum AND former.origin_path <> f.origin_path
                    AND former.piece_id IS NOT DISTINCT FROM f.piece_id
                    AND former.performance_id IS NOT DISTINCT FROM f.performance_id
            ),
            (
                SELECT min(reader_version) FROM stored_source_files AS s
                WHERE s.valid_from = f.revision AND s.checksum = f.checksum AND s.path = f.path
            )
        FROM source_files AS f LEFT JOIN performances AS p USING (performance_id)
        ORDER BY ALL"""
    )
    return [StoredFile(*row) for row in rows if datasets is None or row[0] in datasets]


def list_removed_files(session: Session) -> list[StoredFile]:
    """Return the files of removed pieces and performances, the last removed first.

    An item whose ingest was only undone does not count as removed.
    """
    selects = [
        f"""SELECT
            f.dataset, {names}, role, path, origin_path, checksum, f.piece_id, f.performance_id,
            false, reader_version, f.valid_to AS removed_at
        FROM stored_source_files AS f
        JOIN stored_{kind}s AS item USING ({kind}_id, valid_to)
        WHERE f.valid_from < f.valid_to AND item.valid_from < item.valid_to
            AND ({kind}_id, valid_to) IN (
                SELECT ({kind}_id, max(valid_to)) FROM stored_{kind}s
                GROUP BY {kind}_id HAVING count(valid_to) = count(*)
            )
            AND {kind}_id IN (
                SELECT {kind}_id FROM stored_{kind}s AS closed
                JOIN stored_revisions ON revision = closed.valid_to AND undoes IS NULL
                WHERE NOT EXISTS (
                    FROM stored_{kind}s AS successor
                    WHERE successor.{kind}_id = closed.{kind}_id
                        AND successor.valid_from = closed.valid_to
                )
            )"""
        for kind, names in (("piece", "item.piece, NULL"), ("performance", "NULL, performance"))
    ]
    rows = session.fetch_rows(f"{' UNION ALL '.join(selects)} ORDER BY removed_at DESC")
    return [StoredFile(*row) for row in rows]


def move_files(revision: Revision, moves: Sequence[tuple[StoredFile, str, str]]) -> None:
    """Give each stored file a new `path` and `origin_path`. Its labels name the new file."""
    if not moves:
        return
    rows = [
        {
            "dataset": file.dataset,
            "role": file.role,
            "path": path,
            "origin_path": origin_path,
            "checksum": file.checksum,
            "piece_id": file.piece_id,
            "performance_id": file.performance_id,
            "reader_version": file.reader_version,
        }
        for file, path, origin_path in moves
    ]
    for kind in ("piece", "performance"):
        paths: defaultdict[int, list[str]] = defaultdict(list)
        for file in (file for file, _, _ in moves if file.owner[0] == kind):
            paths[file.owner[1]].append(file.path)
        revision.close("stored_source_files", _build_name_predicate(f"{kind}_id", "path", paths))
    revision.add("stored_source_files", pa.Table.from_pylist(rows))
    for file, path, _ in moves:
        old_name, new_name = PurePosixPath(file.path).name, PurePosixPath(path).name
        if old_name == new_name or not file.role.endswith("_labels"):
            continue
        owner = {"performance_id": file.performance_id}
        if file.piece_id is not None:
            query = "SELECT score_id FROM pieces WHERE piece_id = ?"
            owner = {"score_id": revision.fetch_value(query, [file.piece_id])}
        labels = {"origin": "imported", "source": old_name, **owner}
        revision.replace(f"stored_{file.role}", labels, source=new_name)


def load_contents(session: Session, checksums: Sequence[str]) -> dict[str, CompressedContent]:
    """Return the contents by checksum. Selecting by id avoids reading every stored file."""
    literals = ", ".join(map(quote_literal, checksums))
    ids = session.fetch_rows(
        f"SELECT content_id FROM stored_contents WHERE checksum IN ({literals})"
    )
    condition = build_id_predicate("content_id", [number for (number,) in ids])
    rows = session.fetch_rows(
        f"SELECT checksum, size_bytes, content FROM stored_contents WHERE {condition}"
    )
    return {row[0]: CompressedContent(*row) for row in rows}


def load_files(session: Session, files: Sequence[StoredFile]) -> Iterator[tuple[StoredFile, bytes]]:
    """Yield each file with its bytes. Only a few are in memory at a time."""
    for start in range(0, len(files), _FILES_PER_QUERY):
        batch = files[start : start + _FILES_PER_QUERY]
        contents = load_contents(session, [file.checksum for file in batch])
        yield from ((file, contents[file.checksum].decompress()) for file in batch)


def get_piece_ids(session: Session) -> dict[tuple[str, str], tuple[int, int]]:
    """Return the ids of each piece and of its score, by dataset and piece."""
    rows = session.fetch_rows("SELECT dataset, piece, piece_id, score_id FROM pieces")
    return {(row[0], row[1]): (row[2], row[3]) for row in rows}


def close_files(
    revision: Revision, id_column: str, new_files: Mapping[int, Iterable[SourceFile]]
) -> None:
    """Close the stored files that have the same owner and name as a new one."""
    names = {id_: [PurePosixPath(file.path).name for file in new] for id_, new in new_files.items()}
    revision.close(
        "stored_source_files", _build_name_predicate(id_column, "split_part(path, '/', -1)", names)
    )


def close_imported_labels(
    revision: Revision, on: Literal["score", "time"], sources: Mapping[int, Iterable[str]]
) -> None:
    """Close the labels that came from the `sources` of each score or performance."""
    condition = _build_name_predicate(
        "score_id" if on == "score" else "performance_id", "source", sources
    )
    revision.close(f"stored_{on}_labels", condition, origin="imported")


def _build_name_predicate(id_column: str, name_sql: str, names: Mapping[int, Iterable[str]]) -> str:
    pairs = [
        f"({int(id_)}, {quote_literal(name)})"
        for id_, item_names in names.items()
        for name in item_names
    ]
    return f"({id_column}, {name_sql}) IN (VALUES {', '.join(pairs)})" if pairs else "false"


def add_file(
    revision: Revision,
    dataset: str,
    file: SourceFile,
    *,
    piece_id: int | None = None,
    performance_id: int | None = None,
) -> None:
    """Record that a piece or a performance came from a file. Equal bytes are stored once."""
    content = file.content
    content_id, is_new = revision.get_or_allocate_id(
        "stored_contents", "content_id", checksum=content.checksum
    )
    if is_new:
        revision.add(
            "stored_contents",
            content_id=content_id,
            checksum=content.checksum,
            size_bytes=content.size_bytes,
            content=content.compressed,
        )
    revision.add(
        "stored_source_files",
        dataset=dataset,
        role=file.role,
        path=file.path,
        origin_path=file.origin_path,
        checksum=content.checksum,
        piece_id=piece_id,
        performance_id=performance_id,
        reader_version=READER_VERSION,
    )
