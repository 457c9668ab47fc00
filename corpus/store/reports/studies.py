"""Running the queries in schema/studies, and selecting the performances of the two papers.

In a query, `{performances}` and `{unfoldings}` stand for predicates that keep one batch.
"""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import pyarrow as pa

from corpus.store import Session
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.features.queries import build_score_predicate, fetch_for_performances
from corpus.store.tables.catalogue import StoredPerformance, list_performances

_CATEGORY_TYPE = pa.dictionary(pa.int16(), pa.string())
_IS_BATIK = "contains(lower(coalesce(performer, dataset)), 'batik')"
_WIDMER_PREDICATES = {
    "batik": _IS_BATIK,
    "mozart": f"contains(lower(concat(composer, ' ', piece)), 'mozart') AND NOT {_IS_BATIK}",
    "chopin": "regexp_matches(lower(performance), 'chopin.?op.?(10.?no.?3|38).?p[0-9]{2}$')",
}


def measure_study(
    session: Session, study: str, performances: Sequence[StoredPerformance]
) -> pa.Table:
    """Return the rows of STUDY_measure.sql for `performances`, with text dictionary-encoded."""
    ids = [row.performance_id for row in performances]
    query = _load_query(
        f"{study}_measure",
        performances=build_id_predicate("performance_id", ids),
        unfoldings=build_score_predicate(performances),
    )
    table = fetch_for_performances(session, ids, query)
    columns = [
        column.dictionary_encode().cast(_CATEGORY_TYPE) if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, names=table.column_names)


def summarize_study(
    session: Session, study: str, measurements: pa.Table, factor: str
) -> list[dict[str, Any]]:
    """Return the rows of STUDY_summary.sql, which reads `measurements` and may name `{factor}`."""
    session.connection.register("measurements", measurements)
    return session.fetch_records(_load_query(f"{study}_summary", factor=factor))


def read_matched_notes(session: Session, performance_ids: list[int]) -> pa.Table:
    """Return the played score notes of these performances, as matched_notes.sql describes them."""
    predicate = build_id_predicate("performance_id", performance_ids)
    query = _load_query("matched_notes", performances=predicate)
    return fetch_for_performances(session, performance_ids, query)


def list_aligned_performances(session: Session, piece_id: int) -> list[StoredPerformance]:
    """Return the aligned performances of a piece."""
    return list_performances(session, "piece_id = ? AND alignment_id IS NOT NULL", piece_id)


def list_solos(session: Session) -> list[StoredPerformance]:
    """Return the aligned performances that are measurements of a recording."""
    return list_performances(session, "medium = 'measurements' AND alignment_id IS NOT NULL")


def list_widmer_performances(session: Session, corpus: str) -> list[StoredPerformance]:
    """Return the aligned human performances of `corpus`: batik, mozart (by others) or chopin."""
    predicate = f"alignment_id IS NOT NULL AND NOT is_synthetic AND {_WIDMER_PREDICATES[corpus]}"
    return list_performances(session, predicate)


def _load_query(name: str, **placeholders: str) -> str:
    path = files("corpus.schema") / "studies" / f"{name}.sql"
    return path.read_text(encoding="utf-8").format(**placeholders)
