"""Models and their evaluations, stored as JSON, and whether a model is stale."""

import json
import zlib
from dataclasses import dataclass
from typing import Any

from corpus.errors import ConflictError, CorpusError, NotFoundError, format_option
from corpus.store import Revision, Session
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.engine.views import compute_logic_checksum
from corpus.store.features.sampling import list_aligned
from corpus.store.tables.analyses import IS_COMPUTED, list_held_out_scores
from corpus.store.tables.catalogue import build_not_found_error
from corpus.store.tables.sets import PerformanceSet, find_set
from corpus.store.tables.user_views import list_user_views
from corpus.structure.version import get_method_checksum

_CURRENT = "is_current(valid_from, valid_to)"
_NO_ANALYSES = "/no analyses"
_MATCH_HASH = "hash(kind, written_index, pass_number, played_index)"


@dataclass(frozen=True)
class TrainingInputs:
    """The set that a model learned from, with its revision and a checksum of its contents."""

    trained_on: str
    revision: int
    checksum: str


@dataclass(frozen=True)
class StoredModel:
    """A row of `stored_models`, with its JSON parsed. Written rules have no `trained_on`."""

    model_id: int
    name: str
    kind: str
    seed: int | None
    parameters: dict[str, Any]
    body: dict[str, Any]
    trained_on: str | None
    trained_at_revision: int | None
    inputs_checksum: str | None


def compute_training_inputs(
    session: Session, performance_set: PerformanceSet, *, with_analyses: bool = True
) -> TrainingInputs:
    """Return a checksum of the set's matches, works and labels, by which to detect a change.

    Computed labels enter by their method and inputs, so it is immaterial whether they are stored.
    A model learned without `with_analyses` reads no score labels but melody and spelling.
    """
    # A change to an excluded alignment may make it reliable, so it counts too.
    rows = [*performance_set.performances, *performance_set.excluded]
    alignments = build_id_predicate("alignment_id", [row.alignment_id or 0 for row in rows])
    match_sum = session.fetch_value(
        f"SELECT sum({_MATCH_HASH}) FROM stored_matches WHERE {alignments} AND {_CURRENT}"
    )
    checksum = _compute_checksum(
        session, performance_set.select_performances(rows), match_sum, with_analyses
    )
    return TrainingInputs(performance_set.name, session.get_last_revision(), checksum)


def _compute_checksum(
    session: Session, performance_set: PerformanceSet, match_sum: int | None, with_analyses: bool
) -> str:
    aligned = performance_set.select_performances(list_aligned(performance_set))
    kinds = "true" if with_analyses else "kind IN ('melody', 'spelling')"
    catalogue_sum, *label_sums = session.fetch_rows(
        f"""SELECT
            (SELECT sum(hash(performance_id, work, recording_id, unfolding_id))
             FROM performances WHERE {aligned.condition}),
            (SELECT sum(hash(score_id, kind, onset_tick, end_tick, written_index, label, origin))
             FROM stored_score_labels
             WHERE {build_id_predicate("score_id", aligned.score_ids)} AND {kinds} AND {_CURRENT}
                AND ({IS_COMPUTED}) IS NOT TRUE),
            (SELECT sum(hash(performance_id, kind, time_sec, label, value, origin, is_removal))
             FROM stored_time_labels
             WHERE {aligned.condition} AND origin <> 'computed' AND {_CURRENT})"""
    )[0]
    held_out_ids = list_held_out_scores(session, aligned.score_ids) if with_analyses else []
    held_out_sum = zlib.crc32(str(held_out_ids).encode())
    parts = catalogue_sum, match_sum, *label_sums, get_method_checksum(), held_out_sum
    return "/".join(map(str, parts)) + ("" if with_analyses else _NO_ANALYSES)


def _update_checksum(
    session: Session, performance_set: PerformanceSet, checksum: str, revision: int
) -> str:
    """Return today's value of the `checksum` at `revision`, reading only the changed matches."""
    with_analyses, match_sum = not checksum.endswith(_NO_ANALYSES), checksum.split("/")[1]
    if not match_sum.isdecimal() or session.fetch_rows(
        f"FROM stored_alignments WHERE (valid_from > {revision} OR valid_to > {revision})"
        f" AND {performance_set.condition} LIMIT 1"
    ):
        inputs = compute_training_inputs(session, performance_set, with_analyses=with_analyses)
        return inputs.checksum
    added, closed = (
        session.fetch_value(
            f"SELECT coalesce(sum({_MATCH_HASH}), 0) FROM stored_matches WHERE {predicate}"
            " AND alignment_id IN"
            f" (SELECT alignment_id FROM performances WHERE {performance_set.condition})"
        )
        for predicate in (
            f"valid_from > {revision} AND valid_to IS NULL",
            f"valid_to > {revision} AND valid_from <= {revision}",
        )
    )
    updated_sum = int(match_sum) + added - closed
    return _compute_checksum(session, performance_set, updated_sum, with_analyses)


def check_replaceable(session: Session, name: str, kind: str) -> None:
    """Raise ConflictError if the model `name` is typed rules, or is not of this `kind`."""
    query = f"SELECT kind, trained_on FROM stored_models WHERE model = ? AND {_CURRENT}"
    for stored_kind, trained_on in session.fetch_rows(query, [name]):
        if stored_kind != kind or trained_on is None:
            description = f"a model of kind {stored_kind!r}" if trained_on else "typed rules"
            raise ConflictError(
                f"The name {name!r} belongs to {description}. Choose another name, or replace "
                f"that model with {format_option('replace', True)}."
            )


def save_model(
    revision: Revision,
    name: str,
    kind: str,
    body: dict[str, Any],
    *,
    parameters: dict[str, Any],
    views: list[str],
    seed: int | None = None,
    inputs: TrainingInputs | None = None,
    replace_model: bool = False,
) -> int:
    """Store a model that reads the `views`, and return its id.

    It replaces a learned model of the same name and kind; any other only with `replace_model`.
    """
    row = {
        "model": name,
        "kind": kind,
        "seed": seed,
        "parameters": json.dumps(parameters | {"views": views}, allow_nan=False),
        "views_checksum": compute_logic_checksum(views),
        "trained_on": inputs and inputs.trained_on,
        "inputs_checksum": inputs and inputs.checksum,
        "body": json.dumps(body, allow_nan=False),
    }
    for previous in revision.fetch_records(
        f"FROM stored_models WHERE model = ? AND {_CURRENT}", [name]
    ):
        if row.items() <= previous.items():
            return int(previous["model_id"])
        if not replace_model:
            check_replaceable(revision, name, kind)
        revision.close("stored_models", model_id=previous["model_id"])
    model_id = revision.allocate_id("stored_models", "model_id")
    trained_at = inputs and inputs.revision
    revision.add("stored_models", model_id=model_id, trained_at_revision=trained_at, **row)
    return model_id


def list_stored_models(session: Session) -> list[dict[str, Any]]:
    """Return the name, kind, training set, revision and seed of each model, newest first."""
    return session.fetch_records(
        "SELECT model, kind, trained_on, trained_at_revision, seed FROM models"
        " ORDER BY model_id DESC"
    )


def load_stored_model(session: Session, name: str, kind: str | None = None) -> StoredModel:
    """Return the model `name`. Raise CorpusError if a `kind` is required and it has another."""
    records = session.fetch_records(
        "SELECT model_id, model AS name, kind, seed, parameters, body, trained_on,"
        f" trained_at_revision, inputs_checksum FROM stored_models WHERE model = ? AND {_CURRENT}",
        [name],
    )
    if not records:
        names = [row["model"] for row in list_stored_models(session)]
        raise build_not_found_error("model", name, names)
    record = records[0]
    if kind not in (None, record["kind"]):
        raise CorpusError(f"The model {name!r} is of kind {record['kind']}, not {kind}.")
    return StoredModel(**record | {key: json.loads(record[key]) for key in ("parameters", "body")})


def is_model_stale(session: Session, name: str) -> bool:
    """Return whether the data or the views that a model learned from have changed since."""
    ((parameters, views_checksum, trained_on, checksum, trained_at),) = session.fetch_rows(
        "SELECT parameters, views_checksum, trained_on, inputs_checksum, trained_at_revision"
        f" FROM stored_models WHERE model = ? AND {_CURRENT}",
        [name],
    )
    if trained_on is None:
        return False
    if views_checksum != compute_logic_checksum(json.loads(parameters)["views"]):
        return True
    try:
        performance_set = find_set(session, trained_on)
    except NotFoundError:
        return True
    queries = {view.name: view.query for view in list_user_views(session)}
    for view in json.loads(parameters).get("user_views", []):
        if queries.get(view["name"], view["query"]) != view["query"]:
            return True
    return bool(_update_checksum(session, performance_set, checksum, trained_at) != checksum)


def save_evaluation(
    revision: Revision, model_id: int, evaluated_on: str, method: str, rows: list[dict[str, Any]]
) -> None:
    """Store a result, unless it is there already. `method` says how it was obtained."""
    key = {"model_id": model_id, "evaluated_on": evaluated_on, "method": method}
    result = json.dumps(rows, allow_nan=False)
    previous = revision.fetch_value(
        "SELECT result FROM stored_evaluations"
        f" WHERE model_id = ? AND evaluated_on = ? AND method = ? AND {_CURRENT}",
        list(key.values()),
    )
    if previous != result:
        revision.close("stored_evaluations", **key)
        revision.add("stored_evaluations", result=result, **key)


def load_evaluations(session: Session) -> list[dict[str, Any]]:
    """Return the rows of the view `evaluations`, each with its `result` parsed."""
    records = session.fetch_records("FROM evaluations ORDER BY model, method")
    return [record | {"result": json.loads(record["result"])} for record in records]
