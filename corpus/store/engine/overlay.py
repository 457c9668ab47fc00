"""Reading a store as if analyses held in memory were stored in it.

A temporary view shadows `stored_score_labels`, also inside the built-in views. It belongs to one
read-only connection. Users' own SQL never runs on such a connection.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import pyarrow as pa

from corpus.music.annotations import ScoreLabels
from corpus.store.engine.arrow import to_arrow
from corpus.store.engine.session import Session
from corpus.store.engine.sql_text import build_id_predicate, quote_identifier
from corpus.store.store import Store
from corpus.store.tables.analyses import IS_COMPUTED, SOURCE

LABEL_TABLE = "stored_score_labels"


class OverlaySession(Session):
    """A session in which `LABEL_TABLE` is already shadowed."""


class OverlayStore(Store):
    """A store whose `read` shows `analyses`, by score id, instead of the stored computed labels.

    They hold from `revision` on, so earlier revisions read as they were.
    """

    def __init__(self, store: Store, analyses: Mapping[int, ScoreLabels], revision: int) -> None:
        super().__init__(store.path, include_unreliable=store.include_unreliable)
        self._score_ids, self._revision = list(analyses), revision
        self._labels = pa.concat_tables(
            to_arrow(labels).append_column("score_id", pa.repeat(score_id, len(labels)))
            for score_id, labels in sorted(analyses.items())
        )

    @contextmanager
    def read(self, as_of: int | str | None = None) -> Iterator[Session]:
        """Yield a read-only session in which the analyses shadow the stored labels."""
        with super().read(as_of) as session:
            connection = session.connection
            database = quote_identifier(session.fetch_value("SELECT current_database()"))
            is_replaced = f"{IS_COMPUTED} AND {build_id_predicate('score_id', self._score_ids)}"
            connection.register("arrow_labels", self._labels)
            connection.execute(
                f"""CREATE TEMP TABLE overlay_labels AS FROM {LABEL_TABLE} LIMIT 0;
                INSERT INTO overlay_labels BY NAME
                SELECT *, 'computed' AS origin, '{SOURCE}' AS source, false AS is_removal,
                    {self._revision} AS valid_from
                FROM arrow_labels;
                CREATE TEMP VIEW {LABEL_TABLE} AS
                SELECT * REPLACE (
                    CASE WHEN {is_replaced} THEN least(valid_to, {self._revision}) ELSE valid_to END
                        AS valid_to
                )
                FROM {database}.main.{LABEL_TABLE}
                UNION ALL FROM overlay_labels"""
            )
            connection.unregister("arrow_labels")
            yield OverlaySession(connection)
