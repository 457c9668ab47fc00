"""The differences between two revisions, as text.

Each query returns statements about the store, with the columns `name`, `what`, `place` and `text`.
It runs as of both revisions, and the statements that differ are the result. A piece, performance or
alignment that was added or removed is one statement, not one for each note.
"""

from collections.abc import Iterator

import pyarrow as pa

from corpus.store import Session
from corpus.store.engine.sql_text import build_id_predicate, build_validity_predicate
from corpus.store.history.log import EditScope
from corpus.store.history.relations import list_changed_tables

_CURRENT = "is_current(valid_from, valid_to)"
_PIECE = "dataset || '/' || piece"
# `rank` orders a name's statements; `detail` is what may differ under an equal text.
_COLUMNS = "name TEXT, what TEXT, place TEXT, text TEXT, rank DOUBLE, detail TEXT"


def compute_diff(session: Session, old: int, new: int, scope: EditScope | None) -> pa.Table:
    """Return the rows `name, what, place, before, after`."""
    execute = session.connection.execute
    queries = list(_DiffQueryBuilder(session, old, new, scope).build_queries())
    for side, number in (("before", old), ("after", new)):
        execute(f"SET VARIABLE as_of = {number}; CREATE TEMP TABLE diff_{side} ({_COLUMNS})")
        for query in queries:
            execute(f"INSERT INTO diff_{side} BY NAME {query}")
    grouped = (
        "SELECT name, what, coalesce(place, '') AS place, min(rank) AS rank, max(detail) AS detail,"
        " string_agg(text, '; ' ORDER BY text) AS text FROM diff_{} GROUP BY ALL"
    )
    return session.fetch_table(
        f"""SELECT name, what, nullif(place, '') AS place, b.text AS before,
            a.text || if(a.text = b.text, ', changed', '') AS after
        FROM ({grouped.format("before")}) AS b
        FULL JOIN ({grouped.format("after")}) AS a USING (name, what, place)
        WHERE a.text IS DISTINCT FROM b.text OR a.detail IS DISTINCT FROM b.detail
        ORDER BY name, coalesce(a.rank, b.rank) NULLS FIRST, what, place"""
    )


class _DiffQueryBuilder:
    def __init__(self, session: Session, old: int, new: int, scope: EditScope | None) -> None:
        self._session, self._revisions, self._scope = session, (old, new), scope
        first, last = min(old, new) + 1, max(old, new)
        self._changed = {
            t.removeprefix("stored_") for t in list_changed_tables(session, first, last)
        }
        self._is_changed = (
            f"(valid_from BETWEEN {first} AND {last} OR valid_to BETWEEN {first} AND {last})"
        )
        self._performance = f"performance_id = {scope.performance_id or 0}" if scope else "true"
        self._piece = f"piece_id = {scope.piece_id or 0}" if scope else "true"

    def build_queries(self) -> Iterator[str]:
        changed = self._changed
        if changed & {"pieces", "performances", "metadata", "source_files"}:
            yield from self._build_catalogue_queries()
        if changed & {"alignments", "matches"}:
            yield from self._build_match_queries()
        if changed & {"score_labels", "pieces"}:
            yield from self._build_score_label_queries()
        if "time_labels" in changed:
            yield from self._build_time_label_queries()
        if "correction_conflicts" in changed:
            yield f"""SELECT coalesce(performance, {_PIECE}) AS name, 'conflict' AS what,
                correction AS place, reason AS text FROM correction_conflicts
                WHERE if(performance_id IS NULL, {self._piece}, {self._performance})"""
        if self._scope is None:
            yield from self._build_global_queries()

    def _select_persistent(self, kind: str, condition: str, table_kind: str | None = None) -> str:
        """Return a predicate for the ids of `kind` that meet `condition` at both revisions."""
        id_column, table = f"{kind}_id", f"stored_{table_kind or kind}s"
        select = f"SELECT {id_column} FROM {table} WHERE {condition}"
        queries = [f"{select} AND {build_validity_predicate(n)}" for n in self._revisions]
        return build_id_predicate(id_column, self._session.fetch_list(" INTERSECT ".join(queries)))

    def _select_changed_ids(self, id_column: str, table: str) -> str:
        return f"{id_column} IN (SELECT {id_column} FROM stored_{table} WHERE {self._is_changed})"

    def _build_catalogue_queries(self) -> Iterator[str]:
        pieces = self._select_persistent("piece", self._piece)
        performances = self._select_persistent("performance", self._performance)
        yield f"""SELECT {_PIECE} AS name, 'piece' AS what, score_id AS detail,
            (SELECT count(*) FROM stored_written_notes AS w WHERE w.score_id = p.score_id)
                || ' written notes' AS text
            FROM pieces AS p WHERE {self._piece}"""
        yield f"""SELECT performance AS name, 'performance' AS what, recording_id AS detail,
            note_count || ' played notes' AS text FROM performances WHERE {self._performance}"""
        for name, view, is_persistent, fields in (
            (_PIECE, "pieces", pieces, "work, composer, title"),
            ("performance", "performances", performances, "piece, performer, instrument"),
        ):
            yield f"""SELECT name, 'metadata' AS what, place, text FROM
                (UNPIVOT (SELECT {name} AS name, {fields} FROM {view} WHERE {is_persistent})
                ON {fields} INTO NAME place VALUE text)"""
        yield f"""SELECT name, 'metadata' AS what, key AS place, value AS text
            FROM (SELECT *, subject_id AS piece_id, subject_id AS performance_id FROM metadata)
            WHERE key NOT IN ('work', 'composer', 'title', 'performer', 'instrument')
            AND CASE subject WHEN 'piece' THEN {pieces} WHEN 'performance' THEN {performances}
                ELSE {self._scope is None} END"""
        yield f"""SELECT coalesce(performance, {_PIECE}) AS name, 'file' AS what, path AS place,
            size_bytes || ' bytes' AS text, checksum AS detail
            FROM source_files WHERE {pieces} OR {performances}"""

    def _build_match_queries(self) -> Iterator[str]:
        performances = self._select_persistent("performance", self._performance)
        yield f"""SELECT performance AS name, 'alignment' AS what, a.name AS place,
            if(is_primary, 'in use', 'kept beside') AS text, a.alignment_id AS detail
            FROM stored_alignments AS a JOIN performances USING (performance_id)
            WHERE {_CURRENT} AND {performances}"""
        is_changed = (
            "performance_id IN (SELECT performance_id FROM stored_alignments"
            f" WHERE {self._is_changed} OR {self._select_changed_ids('alignment_id', 'matches')})"
        )
        aligned = self._select_persistent(
            "performance", f"is_primary AND {self._performance} AND {is_changed}", "alignment"
        )
        played = "format('pitch {} at {:.3f} s', played_pitch, onset_sec)"
        is_extra = "match_kind IN ('insertion', 'ornament')"
        yield f"""SELECT performance AS name, 'match' AS what,
            if({is_extra}, {played}, score_note_id) AS place,
            CASE match_kind
                WHEN 'match' THEN {played}
                WHEN 'deletion' THEN if(is_unison, 'unison', 'omitted')
                WHEN 'ornament' THEN 'ornament of ' || score_note_id
                ELSE 'inserted'
            END || if(is_corrected, ' (corrected)', '') AS text,
            if({is_extra}, 1e9 + onset_sec, onset_quarter) AS rank
            FROM notes WHERE {aligned}"""

    def _build_score_label_queries(self) -> Iterator[str]:
        is_changed = (
            f"({self._select_changed_ids('piece_id', 'pieces')} OR piece_id IN (SELECT piece_id"
            f" FROM stored_scores WHERE {self._select_changed_ids('score_id', 'score_labels')}))"
        )
        pieces = self._select_persistent("piece", f"{self._piece} AND {is_changed}")
        scores = f"score_id IN (SELECT score_id FROM stored_scores WHERE {pieces})"
        labels = f"(FROM score_labels WHERE {scores})"
        yield _build_label_count_query(_PIECE, labels, "written_quarter, written_end_quarter")
        person_keys = f"""SELECT DISTINCT score_id, kind, onset_tick,
            coalesce(written_index, -1) AS note
            FROM stored_score_labels WHERE {scores} AND origin = 'person'"""
        until = "if(end_tick > l.onset_tick, format('until {:g}', written_end_quarter), NULL)"
        yield f"""SELECT s.dataset || '/' || s.piece AS name, o.kind AS what,
            o.onset_tick / s.ticks_per_quarter AS rank,
            concat(w.note_id || ', ', format('bar {{}}, quarter {{:g}}', m.bar, rank)) AS place,
            coalesce({_build_label_text(until)}, CASE o.kind
                WHEN 'melody' THEN w.is_melody::TEXT WHEN 'spelling' THEN w.spelling END) AS text
            FROM ({person_keys}) AS o
            JOIN scores AS s USING (score_id)
            ASOF JOIN stored_measures AS m
                ON m.score_id = o.score_id AND m.onset_tick <= o.onset_tick
            LEFT JOIN (FROM written_notes WHERE {scores}) AS w
                ON w.score_id = o.score_id AND w.written_index = o.note
            LEFT JOIN {labels} AS l ON l.is_effective
                AND (l.score_id, l.kind, l.onset_tick) = (o.score_id, o.kind, o.onset_tick)
                AND coalesce(l.written_index, -1) = o.note"""

    def _build_time_label_queries(self) -> Iterator[str]:
        is_changed = (
            f"{self._performance} AND {self._select_changed_ids('performance_id', 'time_labels')}"
        )
        performances = self._select_persistent("performance", is_changed)
        labels = f"(FROM time_labels WHERE {performances})"
        yield _build_label_count_query("performance", labels, "time_sec, end_sec")
        until = "if(end_sec > time_sec, format('until {:.3f} s', end_sec), NULL)"
        yield f"""SELECT performance AS name, kind AS what, time_sec AS rank,
            format('{{:.3f}} s', time_sec) AS place, {_build_label_text(until)} AS text
            FROM {labels} AS l
            SEMI JOIN (FROM stored_time_labels WHERE origin = 'person')
                USING (performance_id, kind, time_sec)
            WHERE is_effective"""

    def _build_global_queries(self) -> Iterator[str]:
        if self._changed & {"collections", "collection_members"}:
            yield f"""SELECT collection AS name, 'collection' AS what,
                coalesce(filter_sql, 'a list') AS text FROM stored_collections WHERE {_CURRENT}"""
            yield f"""SELECT collection AS name, 'member' AS what, performance AS place,
                'listed' AS text FROM stored_collection_members
                JOIN performances USING (performance_id) WHERE {_CURRENT}"""
        if self._changed & {"models", "evaluations"}:
            yield """SELECT model AS name, 'model' AS what, model_id AS detail,
                concat(kind, ' from ' || trained_on) AS text FROM models"""
            yield f"""SELECT model AS name, 'evaluation' AS what, evaluated_on AS place,
                method AS text, hash(result) AS detail
                FROM stored_evaluations JOIN models USING (model_id) WHERE {_CURRENT}"""
        if "user_views" in self._changed:
            yield f"""SELECT name, 'view' AS what, query AS text FROM stored_user_views
                WHERE {_CURRENT}"""


def _build_label_count_query(name: str, labels: str, span: str) -> str:
    """Return a query that counts imported and computed labels, which are too many to list."""
    return f"""SELECT {name} AS name, kind AS what, origin AS place,
        count(*) || if(count(*) = 1, ' label', ' labels') AS text,
        sum(hash(label, value, {span})) AS detail
        FROM {labels} WHERE origin <> 'person' GROUP BY ALL"""


def _build_label_text(until: str) -> str:
    parts = f"coalesce(l.label, l.kind), '= ' || l.value, {until}"
    return f"nullif(concat_ws(' ', {parts}, if(l.origin = 'person', '(corrected)', NULL)), '')"
