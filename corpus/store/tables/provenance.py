"""Which works of a set a model, or a pretrained model behind its inputs, was trained on.

A work counts if a training work has its name, or if any of its scores holds the same music.
"""

from collections.abc import Collection, Sequence

from corpus.errors import NotFoundError
from corpus.music.fingerprint import Fingerprint, find_same_music
from corpus.pretrained.registry import PRETRAINED_MODELS, TrainingWorks
from corpus.store import Session
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.features.queries import rewind_to
from corpus.store.features.sampling import list_aligned
from corpus.store.tables.analyses import list_held_out_scores
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.sets import PerformanceSet, find_set
from corpus.store.tables.works import load_fingerprints

_NOTATION_MODELS = ("beats", "hands", "lengths", "rhythm", "spelling")
_TONAL_KINDS = ("key", "harmony", "cadence", "phrase")


def find_training_overlap(
    session: Session, performance_set: PerformanceSet, trained_on: str, revision: int
) -> list[str]:
    """Return the works of `performance_set` that the set `trained_on` had aligned at `revision`."""
    with rewind_to(session, revision):
        try:
            training = list_aligned(find_set(session, trained_on))
        except NotFoundError:  # It was purged.
            return []
    scored = list_aligned(performance_set)
    fingerprints = load_fingerprints(session, _list_score_ids([*training, *scored]))
    # Today's names, since a piece may have joined another work since.
    pieces = build_id_predicate("piece_id", [row.piece_id or 0 for row in training])
    names = frozenset(
        work for (work,) in session.fetch_rows(f"SELECT work FROM pieces WHERE {pieces}")
    )
    references = [fingerprints[score_id] for score_id in _list_score_ids(training)]
    return _find_works(scored, fingerprints, TrainingWorks(names, references))


def find_pretrained_overlap(
    session: Session, performance_set: PerformanceSet, tonal_labels: str | None
) -> dict[str, list[str]]:
    """Return the works that a pretrained model both was trained on and computed inputs for.

    The keys are those of `PRETRAINED_MODELS`. `tonal_labels` is as in `Model.tonal_labels`.
    """
    rows = list_aligned(performance_set)
    score_ids = _list_score_ids(rows)
    computed_ids = _select_ids(
        session, "SELECT performance_id FROM performances WHERE alignment_origin = 'computed'"
    )
    inferred_ids = _select_ids(
        session, "SELECT score_id FROM stored_scores WHERE source = 'inferred'"
    )
    tonal_ids = _list_tonal_scores(session, score_ids, tonal_labels)
    dependents = {
        "melody": rows,
        "tonal": [row for row in rows if row.score_id in tonal_ids],
        "forests": [row for row in rows if row.performance_id in computed_ids],
    } | {name: [row for row in rows if row.score_id in inferred_ids] for name in _NOTATION_MODELS}
    fingerprints = load_fingerprints(session, score_ids)
    return {
        name: works
        for name, affected in dependents.items()
        if affected
        and (works := _find_works(affected, fingerprints, PRETRAINED_MODELS[name].training_works))
    }


def _list_tonal_scores(
    session: Session, score_ids: list[int], tonal_labels: str | None
) -> Collection[int]:
    """Return the scores for which the model reads labels from the pretrained tonal model."""
    if tonal_labels is None:
        return ()
    excluded = set(list_held_out_scores(session, score_ids))
    if tonal_labels == "published":
        excluded |= _select_ids(
            session,
            "SELECT score_id FROM stored_score_labels WHERE is_current(valid_from, valid_to)"
            f" AND origin = 'imported' AND kind IN {_TONAL_KINDS}"
            f" GROUP BY score_id HAVING count(DISTINCT kind) = {len(_TONAL_KINDS)}",
        )
    return set(score_ids) - excluded


def _find_works(
    rows: Sequence[StoredPerformance], fingerprints: dict[int, Fingerprint], training: TrainingWorks
) -> list[str]:
    score_ids = _list_score_ids(rows)
    matches = find_same_music([fingerprints[key] for key in score_ids], training.fingerprints)
    seen_ids = {score_id for score_id, indexes in zip(score_ids, matches, strict=True) if indexes}
    return sorted(
        {row.work or "" for row in rows if row.score_id in seen_ids or row.work in training.names}
    )


def _select_ids(session: Session, query: str) -> set[int]:
    return {row[0] for row in session.fetch_rows(query)}


def _list_score_ids(rows: Sequence[StoredPerformance]) -> list[int]:
    return sorted({row.score_id for row in rows if row.score_id is not None})
