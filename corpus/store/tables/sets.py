"""Sets of performances: datasets, collections, and groups such as one performer's.

A collection's filter is one SQL condition on the store's views. A store may come from someone else,
so the filter is validated each time that it runs.
"""

import logging
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

import duckdb

from corpus.errors import CorpusError, QueryError, format_option, is_command_line
from corpus.store import Revision, Session
from corpus.store.engine.sql_text import (
    SqlNode,
    build_id_predicate,
    list_cte_names,
    parse_sql,
    walk_nodes,
)
from corpus.store.engine.views import load_view_files
from corpus.store.tables.catalogue import (
    StoredPerformance,
    build_not_found_error,
    list_performances,
)
lazy from corpus.store.engine.arrow import build_table

MIN_RELIABLE_QUALITY = 0.8  # The calibration is in docs/methods/matching.md.
MAX_FILTER_LENGTH = 100_000
_FILTER_QUERY = "SELECT performance_id FROM performance_metadata WHERE "
_MEMBERS_FROM_CLAUSE = (
    "FROM stored_collection_members WHERE collection = $1 AND is_current(valid_from, valid_to)"
)
_GROUP_KINDS = ("set", "performer", "composer", "work", "piece")


@dataclass(frozen=True)
class PerformanceSet:
    """The performances and scores of a dataset or collection."""

    name: str
    performances: list[StoredPerformance]
    score_ids: list[int]  # The performances' scores and, for a dataset, its unperformed ones.
    sampled_from: int = 0  # For a sample, the number of performances that it was drawn from.
    excluded: tuple[StoredPerformance, ...] = ()  # Left out for an unreliable alignment.

    def select_performances(self, performances: Iterable[StoredPerformance]) -> PerformanceSet:
        """Return a part of the set, with only the scores that it plays."""
        selected = sorted(performances, key=lambda row: row.performance)
        score_ids = sorted({row.score_id for row in selected if row.score_id is not None})
        return replace(self, performances=selected, score_ids=score_ids)

    @property
    def ids(self) -> list[int]:
        return [row.performance_id for row in self.performances]

    @property
    def condition(self) -> str:
        """SQL that keeps the set's rows in any view that has `performance_id`."""
        return build_id_predicate("performance_id", self.ids)


def list_set_names(session: Session) -> list[str]:
    """Return the sorted names of all datasets and collections."""
    query = (
        "SELECT dataset FROM pieces UNION SELECT dataset FROM performances UNION"
        " SELECT collection FROM stored_collections WHERE is_current(valid_from, valid_to)"
    )
    return sorted(session.fetch_list(query))


def list_ambiguous_set_names(session: Session) -> list[str]:
    """Return the collections that have a dataset's name, in any letter case."""
    query = (
        "SELECT collection FROM stored_collections WHERE valid_to IS NULL AND lower(collection) IN"
        " (SELECT lower(dataset) FROM stored_pieces WHERE valid_to IS NULL"
        " UNION SELECT lower(dataset) FROM stored_performances WHERE valid_to IS NULL)"
    )
    return session.fetch_list(query)


def find_set(session: Session, name: str) -> PerformanceSet:
    """Return a dataset or collection. Letter case matters only if `name` is ambiguous."""
    names = list_set_names(session)
    candidates = [
        candidate for candidate in names if candidate.lower() == name.strip().rstrip("/").lower()
    ]
    if name not in names and len(candidates) != 1:
        raise build_not_found_error("dataset or collection", name, names)
    name = name if name in names else candidates[0]
    if filter_sql := get_collection_filters(session).get(name):
        performances = list_performances(
            session, build_id_predicate("performance_id", run_filter(session, filter_sql))
        )
    else:
        is_member = f"performance_id IN (SELECT performance_id {_MEMBERS_FROM_CLAUSE})"
        performances = list_performances(session, f"dataset = $1 OR {is_member}", name)
    scores = set(session.fetch_list("SELECT score_id FROM pieces WHERE dataset = ?", [name]))
    scores |= {row.score_id for row in performances}
    return PerformanceSet(name, performances, sorted(scores - {None}))


def find_reliable_set(session: Session, name: str) -> PerformanceSet:
    """Return a set without its unreliable alignments, as learners and studies read it."""
    return exclude_unreliable(session, find_set(session, name))


def exclude_unreliable(session: Session, performance_set: PerformanceSet) -> PerformanceSet:
    """Return the set without its unreliable alignments, and log what is left out.

    Nothing is left out of a store that was opened with `include_unreliable`.
    """
    rows = session.fetch_rows(
        "SELECT performance_id, performance, quality, alignment_origin FROM performances"
        f" WHERE {performance_set.condition} AND quality < {MIN_RELIABLE_QUALITY}"
        " AND getvariable('include_unreliable') IS NOT TRUE ORDER BY quality, performance"
    )
    if not rows:
        return performance_set
    _, worst_name, worst_quality, worst_origin = rows[0]
    aligned_count = sum(row.alignment_id is not None for row in performance_set.performances)
    argument = shlex.quote(worst_name)
    remedy = f"Check its score, and review it with `corpus alignments doubts {argument}`"
    if worst_origin == "imported":
        call = f"db.align(performance={worst_name!r}, imported='primary')"
        command = (
            f"corpus align {format_option('performance', argument)} {format_option('primary')}"
        )
        remedy = f"Align it again with `{command if is_command_line.get() else call}`"
    message = (
        f"Left out {len(rows):,} of {aligned_count:,} aligned performance(s) of "
        f"{performance_set.name} as unreliable: their `quality` in the view `performances` is "
        f"below {MIN_RELIABLE_QUALITY}. The lowest is {worst_name} ({worst_quality:.2f}). "
        f"{remedy}. To include them as they are, open the store with "
        f"{format_option('include_unreliable', True)}."
    )
    if len(rows) == aligned_count:
        raise CorpusError(message)
    logging.getLogger("corpus").warning(message)
    excluded_ids = {row[0] for row in rows}
    performances = performance_set.performances
    included = [row for row in performances if row.performance_id not in excluded_ids]
    excluded = tuple(row for row in performances if row.performance_id in excluded_ids)
    return replace(performance_set, performances=included, excluded=excluded)


def get_collection_filters(session: Session) -> dict[str, str | None]:
    """Return each collection's filter, or None for one whose members are listed."""
    return dict(
        session.fetch_rows(
            "SELECT collection, filter_sql FROM stored_collections"
            " WHERE is_current(valid_from, valid_to) ORDER BY collection"
        )
    )


def save_collection(
    revision: Revision, name: str, performance_ids: set[int], filter_sql: str | None = None
) -> None:
    """Store a collection of `performance_ids` or of a filter, writing only what differs."""
    previous_ids = set(revision.fetch_list(f"SELECT performance_id {_MEMBERS_FROM_CLAUSE}", [name]))
    is_dropped = build_id_predicate("performance_id", list(previous_ids - performance_ids))
    revision.close("stored_collection_members", is_dropped, collection=name)
    added = [{"performance_id": key} for key in sorted(performance_ids - previous_ids)]
    revision.add("stored_collection_members", build_table(added), collection=name)
    if get_collection_filters(revision).get(name, "") != filter_sql:
        revision.close("stored_collections", collection=name)
        revision.add("stored_collections", collection=name, filter_sql=filter_sql)


def close_collection(revision: Revision, name: str) -> None:
    """Close a collection and its list of members."""
    for table in ("stored_collections", "stored_collection_members"):
        revision.close(table, collection=name)


def run_filter(session: Session, condition: str) -> list[int]:
    """Return the ids of the performances that meet a condition on `performance_metadata`."""
    if len(condition) > MAX_FILTER_LENGTH:
        raise QueryError(f"The filter is longer than the limit of {MAX_FILTER_LENGTH} characters.")
    try:
        _validate_filter(session, condition)
        return session.fetch_list(_FILTER_QUERY + condition)
    except (duckdb.Error, RecursionError) as error:
        reason = str(error).split("\n\nLINE")[0]
        raise QueryError(f"The filter {condition[:200]!r} doesn't work: {reason}") from error


def _validate_filter(session: Session, condition: str) -> None:
    nodes, plain = _parse_filter(session, condition), _parse_filter(session, "true")
    where = nodes[0].get("where_clause")
    if len(nodes) != 1 or nodes[0] | {"where_clause": None} != plain[0] | {"where_clause": None}:
        raise QueryError("A filter is one condition, such as composer = 'Chopin', and no more.")
    parts = list(walk_nodes(where))
    # Outside its own WITH clause, a name with a dot would be read as a file.
    allowed_names = {*load_view_files(), *filter(str.isidentifier, list_cte_names(where))}
    for part in parts:
        is_foreign = part.get("type") == "BASE_TABLE" and (
            part["table_name"].lower() not in allowed_names or part.get("schema_name")
        )
        if is_foreign or part.get("type") == "TABLE_FUNCTION" or part.get("class") == "PARAMETER":
            raise QueryError("A filter may read the store's own views, and nothing else.")
    function_names = [part["function_name"].lower() for part in parts if "function_name" in part]
    if function_names and (
        volatile_function := session.fetch_value(
            "SELECT function_name FROM duckdb_functions()"
            " WHERE stability <> 'CONSISTENT' AND list_contains(?, function_name)"
            " AND function_name <> 'getvariable'",
            [function_names],
        )
    ):
        raise QueryError(
            f"With {volatile_function}(), the filter could choose other performances each time. "
            "For a sample, use hash(performance) % 10 = 0."
        )


def _parse_filter(session: Session, condition: str) -> list[SqlNode]:
    tree = parse_sql(session, _FILTER_QUERY + condition)
    if tree["error"]:
        raise QueryError(f"The filter is not one SQL condition: {tree['error_message']}")
    return [statement["node"] for statement in tree["statements"]]


def find_aligned_group(session: Session, reference: str) -> set[StoredPerformance]:
    """Return the aligned performances of "NAME" or "KIND:NAME", in any letter case.

    A composer also answers to one word of the name. Raises if `reference` has several meanings
    that select different performances.
    """
    kind, separator, name = (part.strip() for part in reference.partition(":"))
    is_qualified = bool(separator) and kind.lower() in _GROUP_KINDS
    kinds, name = ((kind.lower(),), name) if is_qualified else (_GROUP_KINDS, reference.strip())
    candidates = [(kind, value) for kind in kinds for value in _list_group_names(session, kind)]
    matches = [(kind, value) for kind, value in candidates if value.casefold() == name.casefold()]
    if not (is_qualified and matches):
        matches += [
            (kind, value)
            for kind, value in candidates
            if kind == "composer" and name.casefold() in re.findall(r"\w+", value.casefold())
        ]
    if not matches:
        noun = kinds[0] if is_qualified else "set, performer, composer, work or piece"
        raise build_not_found_error(noun, name, {value for _, value in candidates})
    groups = {meaning: _list_aligned(session, *meaning) for meaning in matches}
    group = groups[matches[0]]
    if any(other != group for other in groups.values()):
        options = " or ".join(
            f"'{kind}:{value}' ({len(rows)} aligned)" for (kind, value), rows in groups.items()
        )
        raise CorpusError(f"The name {reference!r} is ambiguous. Write {options}.")
    return group


def _list_group_names(session: Session, kind: str) -> list[str]:
    if kind == "set":
        return list_set_names(session)
    query = f"SELECT DISTINCT {kind} FROM performances WHERE {kind} IS NOT NULL ORDER BY {kind}"
    return session.fetch_list(query)


def _list_aligned(session: Session, kind: str, name: str) -> set[StoredPerformance]:
    if kind == "set":
        rows = find_set(session, name).performances
    else:
        rows = list_performances(session, f"lower({kind}) = lower(?)", name)
    return {row for row in rows if row.alignment_id is not None}
