"""Pieces, performers and performances: adding them, and finding them by name."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
lazy import difflib

from corpus.errors import NotFoundError
from corpus.store import Revision, Session
from corpus.store.engine.sql_text import build_id_predicate

_NAME_SQL = {"piece": "dataset || '/' || piece", "performance": "performance"}


@dataclass(frozen=True)
class StoredPerformance:
    """A row of the `performances` view. The score is its alignment's, or else its piece's."""

    performance_id: int
    performance: str
    dataset: str
    work: str | None
    piece_id: int | None
    piece: str | None
    performer: str | None
    recording_id: int
    score_id: int | None
    alignment_id: int | None
    unfolding_id: int | None
    note_count: int

    @property
    def name(self) -> str:
        return self.performance


@dataclass(frozen=True)
class PerformanceRef:
    """What an edit needs of a performance. It is several times quicker to query than the view."""

    name: str
    dataset: str
    performance_id: int
    piece_id: int | None
    alignment_id: int | None


@dataclass(frozen=True)
class StoredPiece:
    """A piece with one of its scores."""

    piece_id: int
    dataset: str
    piece: str
    score_id: int | None

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.piece}"


def list_performances(
    session: Session, condition: str = "true", *parameters: object
) -> list[StoredPerformance]:
    """Return the performances that meet an SQL `condition`, by name."""
    from_clause = f"FROM performances WHERE {condition} ORDER BY performance"
    return session.fetch_objects(StoredPerformance, from_clause, parameters)


def load_performances(session: Session, performance_ids: Sequence[int]) -> list[StoredPerformance]:
    """Return those of `performance_ids` that exist, by name."""
    return list_performances(session, build_id_predicate("performance_id", performance_ids))


def list_unaligned_performances(
    session: Session, datasets: Sequence[str]
) -> list[StoredPerformance]:
    """Return the performances of `datasets` that have notes but no alignment, by name."""
    condition = "alignment_id IS NULL AND note_count > 0 AND list_contains(?::VARCHAR[], dataset)"
    return list_performances(session, condition, list(datasets))


def find_performance(session: Session, name: str) -> StoredPerformance:
    """Return the performance with this name, unique name suffix or previous name."""
    return _find_item(session, "performance", name, list_performances)


def find_performance_ref(session: Session, name: str) -> PerformanceRef:
    """Return the ids of the performance that `find_performance` would return."""
    return _find_item(session, "performance", name, _list_performance_refs)


def _list_performance_refs(
    session: Session, condition: str = "true", *parameters: object
) -> list[PerformanceRef]:
    is_current = "is_current(valid_from, valid_to)"
    rows = session.fetch_rows(
        "SELECT performance, dataset, performance_id, piece_id, alignment_id"
        f" FROM (FROM stored_performances WHERE {is_current} AND {condition}) LEFT JOIN"
        f" (FROM stored_alignments WHERE {is_current} AND is_primary) USING (performance_id)",
        parameters,
    )
    return [PerformanceRef(*row) for row in sorted(rows)]


def list_pieces(
    session: Session, condition: str = "true", *parameters: object
) -> list[StoredPiece]:
    """Return the pieces that meet an SQL `condition`, by dataset and name."""
    from_clause = f"FROM pieces WHERE {condition} ORDER BY dataset, piece"
    return session.fetch_objects(StoredPiece, from_clause, parameters)


def find_piece(session: Session, name: str) -> StoredPiece:
    """Return the piece with this DATASET/PIECE name, unique name suffix or previous name."""
    return _find_item(session, "piece", name, list_pieces)


def find_score(session: Session, name: str | int) -> StoredPiece:
    """Return the score with this id, or that of the piece or performance with this name."""
    if isinstance(name, str):
        try:
            piece = find_piece(session, name)
        except NotFoundError as error:
            try:
                name = find_performance(session, name).score_id or 0
            except NotFoundError:
                raise error from None
        else:
            name = piece.score_id or 0
    for piece in session.fetch_objects(StoredPiece, "FROM scores WHERE score_id = ?", [name]):
        return piece
    raise NotFoundError("There is no such score now. Ingest the score, or look at the piece again.")


def build_ambiguity_error(noun: str, name: str, candidates: list[str]) -> NotFoundError:
    """Return the error for a `name` that matches several `candidates`."""
    names = ", ".join(candidates[:5])
    return NotFoundError(f"{name!r} names {len(candidates)} {noun} ({names}). Give it in full.")


def build_not_found_error(noun: str, name: str, existing_names: Iterable[str]) -> NotFoundError:
    """Return the error for an unknown `name`, which suggests the closest `existing_names`."""
    names = sorted(existing_names)
    closest = names if len(names) <= 8 else difflib.get_close_matches(name, names, 5, cutoff=0.3)
    lead = "The store has" if len(names) <= 8 else "The nearest are"
    hint = f" {lead}: {', '.join(closest)}." if closest else ""
    return NotFoundError(f"There is no {noun} {name!r}.{hint}")


def get_or_add_performer(revision: Revision, dataset: str, performer: str | None) -> int | None:
    """Return a performer's id, adding the performer if need be."""
    if not performer:
        return None
    key = {"dataset": dataset, "performer": performer}
    performer_id, is_new = revision.get_or_allocate_id("stored_performers", "performer_id", **key)
    if is_new:
        revision.add("stored_performers", performer_id=performer_id, **key)
    return performer_id


def list_names(session: Session) -> dict[tuple[str, int], str]:
    """Return the full name of each piece and performance, by kind and id."""
    rows = session.fetch_rows(
        "SELECT 'piece', piece_id, dataset || '/' || piece FROM pieces"
        " UNION ALL SELECT 'performance', performance_id, performance FROM performances"
    )
    return {(kind, item_id): name for kind, item_id, name in rows}


def list_previous_names(session: Session) -> list[tuple[str, int, str]]:
    """Return the kind, id and full name for each other name that a current item has had."""
    return session.fetch_rows(
        " UNION ALL ".join(
            f"SELECT DISTINCT '{kind}', {kind}_id, {name} FROM stored_{kind}s"
            f" SEMI JOIN (FROM stored_{kind}s WHERE is_current(valid_from, valid_to)) AS current"
            f" ON current.{kind}_id = stored_{kind}s.{kind}_id"
            f" AND current.{kind} <> stored_{kind}s.{kind}"
            for kind, name in _NAME_SQL.items()
        )
    )


def _find_item[Item: (StoredPerformance, PerformanceRef, StoredPiece)](
    session: Session, kind: str, name: str, list_items: Callable[..., list[Item]]
) -> Item:
    has_suffix = f"ends_with('/' || lower({_NAME_SQL[kind]}), '/' || lower(?))"
    candidates = list_items(session, has_suffix, name.strip())
    candidates = [item for item in candidates if item.name == name] or candidates
    if not candidates:
        suffix = f"/{name.strip().lower()}"
        renamed_ids = [
            item_id
            for item_kind, item_id, previous_name in list_previous_names(session)
            if item_kind == kind and f"/{previous_name.lower()}".endswith(suffix)
        ]
        candidates = list_items(session, build_id_predicate(f"{kind}_id", renamed_ids))
    if len(candidates) > 1:
        raise build_ambiguity_error(f"{kind}s", name, [item.name for item in candidates])
    if not candidates:
        raise build_not_found_error(kind, name, (item.name for item in list_items(session)))
    return candidates[0]


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, or if that is taken the first free one of `name (2)`, `name (3)` and so on."""
    numbered = (f"{name} ({number})" for number in count(2))
    return name if name not in used_names else next(n for n in numbered if n not in used_names)


def rename_item(
    revision: Revision,
    kind: str,
    item_id: int,
    full_name: str,
    derive_work: Callable[[str, str | None], str],
) -> None:
    """Rename a piece or a performance. A piece's work follows from its name and composer."""
    if kind == "performance":
        revision.replace("stored_performances", {"performance_id": item_id}, performance=full_name)
        return
    piece = full_name.partition("/")[2]
    composer = revision.fetch_value("SELECT composer FROM pieces WHERE piece_id = ?", [item_id])
    work = derive_work(piece, composer)
    revision.replace("stored_pieces", {"piece_id": item_id}, piece=piece, work=work)
