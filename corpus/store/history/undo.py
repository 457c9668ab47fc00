"""Reverting one revision inside a new one.

Later revisions remain, provided that they did not change the same rows, reuse a unique key or
reference a row that would be closed. Otherwise ConflictError rolls the transaction back.
"""

from corpus.errors import ConflictError
from corpus.music.versioning.relink import update_unisons
from corpus.store import Revision
from corpus.store.engine.arrow import build_table
from corpus.store.engine.sql_text import build_id_predicate, quote_identifier
from corpus.store.history.log import describe_revision
from corpus.store.history.relations import (
    FOREIGN_KEYS,
    UNIQUE_KEYS,
    ForeignKey,
    UniqueKey,
    list_changed_tables,
)
from corpus.store.history.versions import find_last_timeline_change, has_same_timeline
from corpus.store.tables.alignments import load_aligned_notes, load_alignment, save_links
from corpus.store.tables.derived import refresh_derived_rows
from corpus.store.tables.metadata import update_catalogue
from corpus.store.tables.sets import list_ambiguous_set_names

# Rows with independent fields, so that a new title does not block undoing a new composer.
_FIELDWISE_TABLES = {"stored_pieces": "piece_id", "stored_performances": "performance_id"}


def revert_revision(revision: Revision, number: int) -> None:
    """Add the inverse of revision `number` to `revision`, or raise ConflictError."""
    tables = list_changed_tables(revision, number, number)
    if not tables:
        raise ConflictError(
            f"Can't undo {describe_revision(revision, number)}: a purge can't be undone, "
            "nor can a change to what it deleted."
        )
    revision.undoes, revision.has_changes = number, True
    revision.changed_tables.update(tables)
    reverter = _Reverter(revision, number)
    for table in tables:
        reverter.revert_table(table)
    if reverter.has_later:
        reverter.check_constraints(tables)
        if "stored_matches" in tables:
            reverter.repair_unisons()
        if "stored_metadata" in tables:
            update_catalogue(revision)
    if "stored_matches" in tables:
        refresh_derived_rows(revision)


class _Reverter:
    def __init__(self, revision: Revision, number: int) -> None:
        self._revision, self._number, self._now = revision, number, revision.number
        self.has_later = number < self._now - 1
        self._added = f"valid_from = {number} AND valid_to IS DISTINCT FROM {number}"
        self._closed = f"valid_to = {number} AND valid_from < {number}"
        self._later = f"valid_to IS NULL AND valid_from > {number} AND valid_from < {self._now}"

    def revert_table(self, table: str) -> None:
        condition = f"NOT {self._revert_fields(table)}" if table in _FIELDWISE_TABLES else "true"
        if self.has_later:
            self._close_copies(table, condition)
        self._revision.close(table, f"{self._added} AND {condition}")
        self._revision.connection.execute(
            f"INSERT INTO {table} BY NAME SELECT * EXCLUDE (valid_to)"
            f" REPLACE ({self._now} AS valid_from) FROM {table}"
            f" WHERE {self._closed} AND {condition}"
        )

    def check_constraints(self, tables: list[str]) -> None:
        for unique in UNIQUE_KEYS:
            if unique.table in tables:
                self._check_unique(unique)
        for reference in FOREIGN_KEYS:
            if reference.table in tables:
                self._check_parents(reference)
            if any(table in reference.parents for table in tables):
                self._check_children(reference)
        if {"stored_time_labels", "stored_performances"} & set(tables):
            self._check_timelines()
        if {"stored_collections", *_FIELDWISE_TABLES} & set(tables):
            for name in list_ambiguous_set_names(self._revision):
                raise ConflictError(
                    f"Can't undo revision {self._number}: {name!r} would name both a dataset and "
                    "a collection. Remove one of them first."
                )

    def repair_unisons(self) -> None:
        """Set the flags of restored deletions by the matches that later revisions made."""
        revision = self._revision
        ids = "SELECT alignment_id FROM stored_matches WHERE"
        for alignment_id in revision.fetch_list(
            f"{ids} valid_from = {self._now} INTERSECT {ids} {self._later}"
            " INTERSECT SELECT alignment_id FROM stored_alignments"
            f" WHERE valid_to IS NULL AND valid_from < {self._now}"
        ):
            stored = load_aligned_notes(revision, alignment_id)
            revision.connection.execute(f"SET VARIABLE as_of = {self._number - 1}")
            previous_links = load_alignment(revision, alignment_id).links
            revision.connection.execute("RESET VARIABLE as_of")
            links = update_unisons(stored.alignment.links, stored.score.notes, previous_links)
            save_links(revision, stored, links)

    def _revert_fields(self, table: str) -> str:
        """Revert the rows that the revision altered, and return SQL that is true of them."""
        id_column = _FIELDWISE_TABLES[table]

        def fetch_by_id(condition: str) -> dict[int, dict[str, object]]:
            query = f"SELECT * EXCLUDE (valid_from, valid_to) FROM {table} WHERE {condition}"
            return {row[id_column]: row for row in self._revision.fetch_records(query)}

        before, after = fetch_by_id(self._closed), fetch_by_id(self._added)
        ids = sorted(before.keys() & after.keys())
        altered = build_id_predicate(id_column, ids)
        current = fetch_by_id(f"valid_to IS NULL AND {altered}")
        for row_id in ids:
            fields = [
                name for name, value in after[row_id].items() if value != before[row_id][name]
            ]
            if row_id not in current or any(current[row_id][f] != after[row_id][f] for f in fields):
                query = f"SELECT max(valid_to) FROM {table} WHERE {id_column} = {row_id}"
                self._check_blocker(query, f"changed the same {id_column.removesuffix('_id')}")
            current[row_id] |= {name: before[row_id][name] for name in fields}
        self._revision.close(table, altered)
        self._revision.add(table, build_table(list(current.values())))
        return altered

    def _close_copies(self, table: str, row_filter: str) -> None:
        """Close the copies of the revision's rows that a later undo has restored."""
        revision = self._revision
        displaced = f"{self._added} AND valid_to IS NOT NULL AND {row_filter}"
        if not revision.has_rows(f"FROM {table} WHERE {displaced}"):
            return
        names = set(revision.connection.table(table).columns) - {"valid_from", "valid_to"}
        columns = ", ".join(map(quote_identifier, sorted(names)))

        def build_membership_test(condition: str) -> str:
            return f"hash({columns}) IN (SELECT hash({columns}) FROM {table} WHERE {condition})"

        is_unrestored = f"{displaced} AND NOT {build_membership_test(self._later)}"
        self._check_blocker(
            f"SELECT max(valid_to) FROM {table} WHERE {build_membership_test(is_unrestored)}",
            f"changed the same {table.removeprefix('stored_').replace('_', ' ')}",
        )
        revision.close(table, f"{self._later} AND {build_membership_test(displaced)}")

    def _check_timelines(self) -> None:
        """Raise if corrected time labels would end up on another recording or label file."""
        revision, number, now = self._revision, self._number, self._now
        for performance_id, is_restored, last_label in revision.fetch_rows(
            f"SELECT performance_id, bool_or(valid_from = {now}),"
            f" max(valid_from) FILTER ({self._later}) FROM stored_time_labels"
            " WHERE origin = 'person' AND valid_to IS NULL AND performance_id IN"
            f" (SELECT performance_id FROM stored_time_labels WHERE {now} IN (valid_from, valid_to)"
            f" UNION SELECT performance_id FROM stored_performances WHERE valid_from = {now})"
            " GROUP BY ALL"
        ):
            if last_label and not has_same_timeline(revision, performance_id, now - 1):
                reason = "corrected time labels of its recording or label file"
                raise self._build_error(last_label, reason)
            if is_restored and not has_same_timeline(revision, performance_id, number - 1):
                last_change = find_last_timeline_change(revision, performance_id)
                raise self._build_error(last_change, "changed the recording or its label file")

    def _check_unique(self, key: UniqueKey) -> None:
        rows = f"FROM {key.table} WHERE {key.condition} AND"
        self._check_blocker(
            f"SELECT max(valid_from) {rows} {self._later} AND hash({key.key}) IN"
            f" (SELECT hash({key.key}) {rows} valid_from = {self._now})",
            f"stored {key.description}",
        )

    def _check_parents(self, key: ForeignKey) -> None:
        """Raise if a changed row's parent has been closed since."""
        changed_rows = f"FROM {key.table} WHERE {self._now} IN (valid_from, valid_to)"
        self._check_blocker(
            f"SELECT max(ended) FROM ({_select_closed_parents(key)})"
            f" SEMI JOIN ({changed_rows}) USING ({key.key})"
            f" WHERE ended > {self._number} AND ended < {self._now} AND begun <= {self._number}",
            f"replaced or removed the {key.description}",
        )

    def _check_children(self, key: ForeignKey) -> None:
        """Raise if a later row references a parent that the undo closes."""
        parents = f"FROM ({_select_closed_parents(key)}) WHERE ended = {self._now}"
        self._check_blocker(
            f"SELECT max(valid_from) FROM {key.table} SEMI JOIN ({parents}) USING ({key.key})"
            f" WHERE {self._later}",
            f"builds on its {key.description}",
        )

    def _check_blocker(self, query: str, reason: str) -> None:
        """Raise if `query` returns a revision number."""
        if (number := self._revision.fetch_value(query)) is not None:
            raise self._build_error(number, reason)

    def _build_error(self, blocking_revision: int, reason: str) -> ConflictError:
        later = describe_revision(self._revision, blocking_revision)
        return ConflictError(
            f"Can't undo revision {self._number}: the later {later} {reason}. Undo that one first."
        )


def _select_closed_parents(key: ForeignKey) -> str:
    return (
        f"SELECT {key.key}, min(valid_from) AS begun, max(valid_to) AS ended"
        f" FROM ({key.parents}) GROUP BY ALL HAVING count(valid_to) = count(*)"
    )
