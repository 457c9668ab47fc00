"""The checks behind `corpus check`.

Musical checks are the files in schema/checks, each named after its finding. Integrity checks are
queries that stand in for primary and foreign keys.
"""

from collections.abc import Iterator, Sequence
from compression import zstd
from importlib.resources import files

from corpus.formats.common.source import CompressedContent, compute_sha256
from corpus.store import Session
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.catalogue import StoredPerformance

Finding = dict[str, object]

_CHECKS = files("corpus.schema") / "checks"
# (table, column, the table that must hold the same column's value)
_FOREIGN_KEYS = (
    ("pieces", "score_id", "scores"),
    ("performances", "piece_id", "pieces"),
    ("performances", "performer_id", "performers"),
    ("performances", "recording_id", "recordings"),
    ("alignments", "recording_id", "recordings"),
    ("alignments", "score_id", "scores"),
    ("alignments", "unfolding_id", "unfoldings"),
    ("unfoldings", "unfolding_id", "measure_passes"),
    ("scores", "score_id", "measures"),
    ("source_files", "checksum", "contents"),
    ("score_labels", "score_id", "scores"),
    ("correction_conflicts", "score_id", "scores"),
    ("correction_conflicts", "recording_id", "recordings"),
    ("tags", "revision", "revisions"),
)
# (table, the columns that no two current rows may share, the rows that this holds for)
_UNIQUE_KEYS = (
    ("pieces", "piece_id", "true"),
    ("pieces", "dataset, piece", "true"),
    ("performers", "performer_id", "true"),
    ("performances", "performance_id", "true"),
    ("performances", "performance", "true"),
    ("alignments", "alignment_id", "true"),
    ("alignments", "performance_id", "is_primary"),
    ("scores", "score_id", "true"),
    ("recordings", "recording_id", "true"),
    ("contents", "checksum", "true"),
    ("collections", "collection", "true"),
    ("correction_conflicts", "conflict_id", "true"),
    ("models", "model", "true"),
)


def check_notes(session: Session, performances: Sequence[StoredPerformance]) -> list[Finding]:
    """Return the note-level findings of `performances`, whose notes must fit in memory."""
    _select_performances(session, performances)
    session.connection.execute((_CHECKS / "batch.sql").read_text(encoding="utf-8"))
    return list(_run_checks(session, "notes"))


def check_sets(
    session: Session,
    performances: Sequence[StoredPerformance],
    score_ids: list[int],
    name: str | None,
) -> list[Finding]:
    """Return findings on scores, and on performances within the set `name` or their datasets."""
    _select_performances(session, performances)
    session.connection.execute("SET VARIABLE checked_set = ?::VARCHAR", [name])
    session.connection.execute(
        "CREATE OR REPLACE TEMP TABLE checked_scores AS"
        f" SELECT score_id FROM scores WHERE {build_id_predicate('score_id', score_ids)}"
    )
    return list(_run_checks(session, "sets"))


def _select_performances(session: Session, performances: Sequence[StoredPerformance]) -> None:
    condition = build_id_predicate("performance_id", [row.performance_id for row in performances])
    session.connection.execute(
        f"CREATE OR REPLACE TEMP TABLE checked_performances AS FROM performances WHERE {condition}"
    )


def _run_checks(session: Session, directory: str) -> Iterator[Finding]:
    for path in (_CHECKS / directory).iterdir():
        query = path.read_text(encoding="utf-8")
        # A check names a performance or a score, and the names are added here.
        is_on_performance = "performance_id" in session.connection.sql(query).columns
        names, kind = (", performance", "performance") if is_on_performance else ("", "score")
        for row in session.fetch_records(
            f"WITH findings AS ({query}) SELECT findings.*, dataset, piece{names}"
            f" FROM findings JOIN {kind}s USING ({kind}_id)"
        ):
            yield row | {"finding": path.name.removesuffix(".sql")}


def check_tables(session: Session) -> Iterator[Finding]:
    """Yield a finding for each violated key and each row outside the revisions."""
    versioned = session.fetch_list(
        "SELECT table_name FROM duckdb_columns()"
        " WHERE column_name = 'valid_from' AND starts_with(table_name, 'stored_')"
    )

    def select_current(name: str) -> str:
        is_current = "is_current(valid_from, valid_to)" if f"stored_{name}" in versioned else "true"
        return f"(FROM stored_{name} WHERE {is_current})"

    for table, column, target in _FOREIGN_KEYS:
        for value in session.fetch_list(
            f"SELECT DISTINCT {column} FROM {select_current(table)}"
            f" ANTI JOIN {select_current(target)} USING ({column}) WHERE {column} IS NOT NULL"
        ):
            detail = f"{table} refers to {column} {value}, not in {target}."
            yield _build_finding("missing_row", detail)
    for table, columns, condition in _UNIQUE_KEYS:
        for values in session.fetch_rows(
            f"SELECT {columns} FROM {select_current(table)} WHERE {condition}"
            " GROUP BY ALL HAVING count(*) > 1"
        ):
            detail = f"Several rows of {table} have {columns} {', '.join(map(str, values))}."
            yield _build_finding("repeated_key", detail)
    for table in versioned:
        if count := session.fetch_value(
            f"SELECT count(*) FROM {table} WHERE valid_to < valid_from"
            " OR greatest(valid_from, valid_to) > (SELECT count(*) FROM stored_revisions)"
        ):
            detail = f"{count} rows of {table} belong to no revision."
            yield _build_finding("partial_revision", detail)


def check_contents(session: Session, first_id: int, last_id: int) -> Iterator[Finding]:
    """Yield a finding for each stored file in the id range that fails its checksum."""
    for row in session.fetch_rows(
        "SELECT checksum, size_bytes, content FROM stored_contents"
        " WHERE content_id BETWEEN ? AND ?",
        [first_id, last_id],
    ):
        content = CompressedContent(*row)
        try:
            is_intact = compute_sha256(content.decompress()) == content.checksum
        except zstd.ZstdError:
            is_intact = False
        if not is_intact:
            query = "SELECT min(origin_path) FROM stored_source_files WHERE checksum = ?"
            origin_path = session.fetch_value(query, [content.checksum])
            yield _build_finding("damaged_file", f"The kept copy of {origin_path} is damaged.")


def list_score_ids(session: Session) -> list[int]:
    """Return the ids of all scores in use."""
    return session.fetch_list("SELECT score_id FROM scores")


def get_last_content_id(session: Session) -> int:
    """Return the highest content_id, or 0."""
    return int(session.fetch_value("SELECT coalesce(max(content_id), 0) FROM stored_contents"))


def _build_finding(name: str, detail: str) -> Finding:
    return {"severity": "integrity", "finding": name, "detail": detail}
