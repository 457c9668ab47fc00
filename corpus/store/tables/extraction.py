"""The rows that beat tracking and score extraction read and write."""

from collections.abc import Mapping

import pyarrow as pa

from corpus.music.annotations import TimeLabels
from corpus.music.columns import compute_checksum
from corpus.store import Revision, Session
from corpus.store.engine.arrow import from_arrow
from corpus.store.engine.sql_text import build_id_predicate
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.labels import add_time_labels
from corpus.store.tables.sources import list_files, load_files

SOURCE = "beats"
INFERRED = "inferred"
AUDIO = "audio"  # A recording's medium, and its file's role.


def load_time_labels_by_origin(session: Session, performance_id: int, origin: str) -> TimeLabels:
    """Return one performance's time labels of one `origin`."""
    return load_time_labels_by_performance(session, [performance_id], origin=origin)[performance_id]


def load_time_labels_by_performance(
    session: Session, ids: list[int], **equal: str
) -> dict[int, TimeLabels]:
    """Return each performance's labels of an `origin` or a `source`."""
    predicates = "".join(f" AND {column} = ${column}" for column in equal)
    rows = session.fetch_table(
        f"FROM time_labels WHERE {build_id_predicate('performance_id', ids)}{predicates}"
        " ORDER BY performance_id, kind, time_sec",
        equal,
    )
    labels, owners = from_arrow(TimeLabels, rows), rows["performance_id"].to_numpy()
    return {
        performance_id: labels.take(
            slice(*owners.searchsorted([performance_id, performance_id + 1]))
        )
        for performance_id in ids
    }


def replace_computed_labels(revision: Revision, performance_id: int, labels: TimeLabels) -> None:
    """Replace the tracker's labels of one performance."""
    replace_all_computed_labels(revision, {performance_id: labels})


def replace_all_computed_labels(revision: Revision, labels_by_id: Mapping[int, TimeLabels]) -> None:
    """Replace the tracker's labels of each performance, where they differ."""
    previous = load_time_labels_by_performance(revision, list(labels_by_id), source=SOURCE)
    changed = [
        performance_id
        for performance_id, labels in labels_by_id.items()
        if compute_checksum(previous[performance_id])
        != compute_checksum(labels.take(labels.kind.argsort(kind="stable")))
    ]
    provenance = {"origin": "computed", "source": SOURCE}
    revision.close(
        "stored_time_labels", build_id_predicate("performance_id", changed), **provenance
    )
    for performance_id in changed:
        add_time_labels(revision, performance_id, labels_by_id[performance_id], **provenance)


def list_inferred_score_ids(session: Session) -> set[int]:
    """Return the ids of the scores that were extracted from performances."""
    query = "SELECT score_id FROM stored_scores WHERE source = ?"
    return set(session.fetch_list(query, [INFERRED]))


def has_person_score_labels(session: Session, score_id: int | None) -> bool:
    """Return whether a person has set a label on this score."""
    query = (
        "SELECT 1 FROM stored_score_labels"
        " WHERE score_id = ? AND origin = 'person' AND is_current(valid_from, valid_to) LIMIT 1"
    )
    return score_id is not None and bool(session.fetch_rows(query, [score_id]))


def save_audio_performance(
    revision: Revision, dataset: str, name: str, file_checksum: str, duration_sec: float
) -> int:
    """Add an audio performance, or replace its recording and drop its beats. Return its id."""
    key = {"checksum": file_checksum, "medium": AUDIO}
    recording_id, is_new = revision.get_or_allocate_id("stored_recordings", "recording_id", **key)
    if is_new:
        sizes = {"note_count": 0, "duration_sec": duration_sec}
        revision.add("stored_recordings", recording_id=recording_id, **key, **sizes)
    name_key = {"dataset": dataset, "performance": name}
    performance_id, is_new = revision.get_or_allocate_id(
        "stored_performances", "performance_id", **name_key
    )
    id_key = {"performance_id": performance_id}
    if is_new:
        values = {"recording_id": recording_id, "instrument": "piano", "is_synthetic": False}
        revision.add("stored_performances", None, **id_key, **name_key, **values)
    else:
        revision.replace("stored_performances", id_key, recording_id=recording_id)
        replace_computed_labels(revision, performance_id, TimeLabels.from_arrays())
    return performance_id


def load_audio(session: Session, row: StoredPerformance) -> bytes | None:
    """Return an audio performance's file. Any other performance has none."""
    files = [] if row.note_count else list_files(session, [row.dataset])
    audio_files = [
        file for file in files if (file.performance, file.role) == (row.performance, AUDIO)
    ]
    return next((content for _, content in load_files(session, audio_files)), None)


def fetch_beat_curve(session: Session, performance_id: int) -> pa.Table:
    """Return the rows of `beat_curves` that come from beat labels."""
    query = "FROM beat_curves WHERE performance_id = ? AND origin <> 'matched' ORDER BY time_sec"
    return session.fetch_table(query, [performance_id])


def load_audio_beats_as_notes(session: Session, performance_id: int) -> pa.Table:
    """Return a recording's score beats with the columns of `studies.matched_notes`.

    Each beat is a melody note with no release, whose velocity is its loudness in decibels.
    """
    return session.fetch_table(
        """SELECT
            performance_id, -row_number() OVER (ORDER BY time_sec) AS stroke,
            onset_quarter, 1.0 AS duration_quarter, bar, 2 AS metr_strength, 0 AS pitch,
            true AS is_melody, false AS is_grace, time_sec AS onset_sec,
            NULL AS offset_sec, loudness_db AS velocity, loudness_db,
            time_sec AS figure_onset_sec, NULL AS articulation_ratio,
            1 + count(*) FILTER (tempo_qpm IS NULL) OVER (
                ORDER BY time_sec ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS passage_number
        FROM beat_curves
        WHERE performance_id = ? AND onset_quarter IS NOT NULL AND bar IS NOT NULL
        ORDER BY time_sec""",
        [performance_id],
    )
