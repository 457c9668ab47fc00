"""Labels on scores and performances."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from corpus.music.annotations import ScoreLabels, TimeLabels
from corpus.store import Revision, Session
from corpus.store.engine.arrow import build_table, fetch_columns, to_arrow


def add_score_labels(
    revision: Revision, score_id: int, labels: ScoreLabels, *, origin: str, source: str | None
) -> None:
    """Add `labels` to a score."""
    provenance = {"origin": origin, "source": source, "is_removal": False}
    revision.add("stored_score_labels", to_arrow(labels), score_id=score_id, **provenance)


def add_time_labels(
    revision: Revision, performance_id: int, labels: TimeLabels, *, origin: str, source: str | None
) -> None:
    """Add `labels` to a performance."""
    provenance = {"origin": origin, "source": source, "is_removal": False}
    revision.add(
        "stored_time_labels", to_arrow(labels), performance_id=performance_id, **provenance
    )


def load_time_labels(session: Session, performance_id: int) -> TimeLabels:
    """Return a performance's effective labels, by kind and time."""
    from_clause = (
        "FROM time_labels WHERE performance_id = ? AND is_effective ORDER BY kind, time_sec"
    )
    return fetch_columns(session, TimeLabels, from_clause, performance_id)


class LabelKey(NamedTuple):
    """A kind at a tick or a time in seconds. A person's labels override all others at a key."""

    kind: str
    start: float
    written_index: int | None = None


class Label(NamedTuple):
    """The content of a label. `end` is in the unit of its key's `start`."""

    end: float | None
    label: str | None
    value: float | None = None


@dataclass(frozen=True)
class LabelOwner:
    """A score or a performance, with the table and columns that hold its labels."""

    owner_id: int
    view: str
    id_column: str
    key_columns: tuple[str, ...]
    end_column: str

    @classmethod
    def for_score(cls, score_id: int) -> LabelOwner:
        """Return the owner of a score's labels."""
        key = ("kind", "onset_tick", "written_index")
        return cls(score_id, "score_labels", "score_id", key, "end_tick")

    @classmethod
    def for_performance(cls, performance_id: int) -> LabelOwner:
        """Return the owner of a performance's time labels."""
        return cls(performance_id, "time_labels", "performance_id", ("kind", "time_sec"), "end_sec")


LabelMap = dict[LabelKey, list[Label]]


def load_effective_labels(session: Session, owner: LabelOwner, kind: str) -> LabelMap:
    """Return the labels of `kind` that no other label overrides."""
    return _load_label_map(
        session, owner, "false", f"{owner.view} WHERE is_effective AND kind = ?", kind
    )


def load_labels_by_origin(session: Session, owner: LabelOwner, origin: str) -> LabelMap:
    """Return the labels of one `origin`. A person's removal is an empty list."""
    rows = f"stored_{owner.view} WHERE is_current(valid_from, valid_to) AND origin = ?"
    return _load_label_map(session, owner, "is_removal", rows, origin)


def set_person_labels(
    revision: Revision, owner: LabelOwner, changes: Mapping[LabelKey, list[Label] | None]
) -> None:
    """Set a person's labels at each key. An empty list is a removal, and None clears the key."""
    previous = load_labels_by_origin(revision, owner, "person")
    changes = {
        key: labels
        for key, labels in changes.items()
        if (labels and _sort_labels(labels)) != previous.get(key)
    }
    owner_columns = {owner.id_column: owner.owner_id, "origin": "person"}
    for key in changes.keys() & previous.keys():
        revision.close(
            f"stored_{owner.view}",
            **dict(zip(owner.key_columns, key, strict=False)),
            **owner_columns,
        )
    rows = [
        dict(zip(owner.key_columns, key, strict=False))
        | dict(zip((owner.end_column, "label", "value"), label, strict=True))
        | {"is_removal": not labels}
        for key, labels in changes.items()
        if labels is not None
        for label in labels or [Label(key.start, None)]
    ]
    revision.add(f"stored_{owner.view}", build_table(rows), **owner_columns)


def close_labels(revision: Revision, owner: LabelOwner, **equal: str | None) -> None:
    """Close the labels of `owner` whose `origin` or `source` has the values `equal`."""
    revision.close(f"stored_{owner.view}", "true", **{owner.id_column: owner.owner_id}, **equal)


def _load_label_map(
    session: Session, owner: LabelOwner, is_removal: str, rows: str, value: str
) -> LabelMap:
    labels_by_key: LabelMap = defaultdict(list)
    for removed, end, label, number, *key in session.fetch_rows(
        f"SELECT {is_removal}, {owner.end_column}, label, value, {', '.join(owner.key_columns)}"
        f" FROM {rows} AND {owner.id_column} = ? ORDER BY ALL",
        [value, owner.owner_id],
    ):
        labels_by_key[LabelKey(*key)] += [] if removed else [Label(end, label, number)]
    return {
        key: _sort_labels(labels) for key, labels in sorted(labels_by_key.items(), key=_get_start)
    }


def _get_start(item: tuple[LabelKey, object]) -> float:
    return item[0].start


def _sort_labels(labels: list[Label]) -> list[Label]:
    return sorted(set(labels), key=repr)
