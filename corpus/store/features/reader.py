"""The dataset reader: the features and targets of a set's notes, one batch at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError
from corpus.learning.dataset import GROUP_FIELDS, DatasetSpec, NoteDataset
from corpus.music.columns import Ints
from corpus.rendering.features import MelodyColumns, ScoreFeatures
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Session, Store
from corpus.store.engine.sql_text import build_id_predicate, quote_identifier
from corpus.store.features.queries import (
    build_score_predicate,
    fetch_for_performances,
    get_column_comments,
    join_identifiers,
    rewind_to,
    set_label_source,
)
from corpus.store.features.sampling import split_by_unfolding
from corpus.store.tables.catalogue import StoredPerformance
from corpus.store.tables.notes import load_path, load_score
from corpus.store.tables.sets import PerformanceSet
from corpus.store.tables.user_views import UserView, attach_rows

_NOTE_KEYS = ("written_index", "pass_number")
_NOTE_ORDER = "ORDER BY unfolding_id, onset_quarter, written_index"
_UNUSED_VOICE_COLUMNS = "dataset, piece, score_note_id, score_id, onset_tick, unfolded_tick"
_PERFORMANCE_SCHEMA = pa.schema(
    {"performance_id": pa.int64(), "unfolding_id": pa.int64()}
    | dict.fromkeys(GROUP_FIELDS, pa.string())
)
_MAX_CACHED_ROWS = 400_000


class FeatureCache:
    """Melody features by unfolding, for a process that reads the same scores repeatedly."""

    def __init__(self) -> None:
        self._tables: dict[tuple[object, ...], pa.Table] = {}

    def fetch(
        self, session: Session, performances: Sequence[StoredPerformance], columns: MelodyColumns
    ) -> pa.Table:
        """Return the features, querying only scores that are new or whose labels have changed."""
        if sum(table.num_rows for table in self._tables.values()) > _MAX_CACHED_ROWS:
            self._tables.clear()
        keys = {row[0]: (*row, columns) for row in _fetch_score_versions(session, performances)}
        missing_ids = {
            unfolding_id for unfolding_id in keys if keys[unfolding_id] not in self._tables
        }
        if missing_ids:
            missing = [row for row in performances if row.unfolding_id in missing_ids]
            features = _fetch_features(session, missing, columns)
            tables = defaultdict(lambda: features[:0], split_table(features, "unfolding_id"))
            self._tables |= {
                keys[unfolding_id]: tables[unfolding_id] for unfolding_id in missing_ids
            }
        return pa.concat_tables(self._tables[key] for key in keys.values())


def read_batches(
    store: Store,
    performance_set: PerformanceSet,
    spec: DatasetSpec,
    progress: Progress = ignore_progress,
    *,
    as_of: int | None = None,
    cache: FeatureCache | None = None,
) -> Iterator[NoteDataset]:
    """Yield the columns of `spec` for all aligned performances, as of a revision or of now.

    The store is closed between batches, so that writers get their turn. A batch holds all
    performances of its unfoldings if they fit, so that each score's features are computed once.
    """
    batches = list(split_by_unfolding(performance_set.performances))
    spellings: dict[str, str] = {}  # "Body and Soul" is "Body And Soul", and so in the same fold.
    for row in performance_set.performances:
        spellings.setdefault((row.work or "").lower(), row.work or "")
    reader, is_empty = _BatchReader(spec, cache.fetch if cache else _fetch_features), True
    for done, batch in enumerate(batches):
        progress("Reading notes", done, len(batches))
        batch = [replace(row, work=row.work and spellings[row.work.lower()]) for row in batch]
        with store.read() as session, rewind_to(session, as_of) if as_of else nullcontext():
            dataset = reader.read_batch(session, batch)
        if dataset.notes.num_rows:
            is_empty = False
            yield dataset
    if is_empty:
        raise CorpusError(
            f"{performance_set.name!r} has no melody notes that are matched to a performance. "
            "Ingest its match files, or match its MIDI files with `corpus align --on`."
        )
    progress("Reading notes", len(batches), len(batches))


class _BatchReader:
    """Reads batches with one `spec`. Users' views are loaded once, with the first batch."""

    def __init__(
        self,
        spec: DatasetSpec,
        fetch_features: Callable[[Session, Sequence[StoredPerformance], MelodyColumns], pa.Table],
    ) -> None:
        self._spec, self._fetch_features = spec, fetch_features
        self._user_rows: dict[UserView, pa.Table] | None = None

    def read_batch(self, session: Session, batch: list[StoredPerformance]) -> NoteDataset:
        """Return the notes of the performances `batch`, which are sorted by id."""
        spec, columns = self._spec, self._spec.features
        target_columns = get_column_comments(session, spec.target_view)
        note_names, feature_names, joins = list(spec.targets), [], ""
        if columns and not spec.include_scores:
            set_label_source(session, columns.labels)
            joins = self._attach_user_views(session, columns)
            # Features that the target view or a user's view provides need no second query.
            score_only = get_column_comments(session, columns.view).keys() - target_columns.keys()
            feature_names = [name for name in dict.fromkeys(columns.names) if name in score_only]
            note_names += [name for name in columns.names if name not in score_only]
        ids = [row.performance_id for row in batch]
        predicate = build_id_predicate("performance_id", ids)
        if "unfolding_id" in target_columns:
            predicate += f" AND {build_score_predicate(batch)}"
        is_ordered = "melody_index" in target_columns
        notes = fetch_for_performances(
            session,
            ids,
            f"SELECT {join_identifiers([*note_names, 'performance_id', *_NOTE_KEYS])}"
            f" FROM (FROM {quote_identifier(spec.target_view)} WHERE {predicate}) {joins}"
            f" ORDER BY performance_id{', melody_index' if is_ordered else ''}",
        )
        performances = pa.Table.from_pylist(
            [{name: getattr(row, name) for name in _PERFORMANCE_SCHEMA.names} for row in batch],
            _PERFORMANCE_SCHEMA,
        )
        performance_rows = np.searchsorted(ids, notes["performance_id"].to_numpy())
        dataset = NoteDataset(
            performances, notes, performance_rows, pa.table({}), np.zeros(0, np.int64)
        )
        if spec.include_scores:
            return replace(dataset, scores=_load_scores(session, batch, columns))
        if not (columns and feature_names):
            return dataset
        columns = MelodyColumns(columns.view, tuple(feature_names), columns.labels)
        return _join_features(dataset, self._fetch_features(session, batch, columns), feature_names)

    def _attach_user_views(self, session: Session, columns: MelodyColumns) -> str:
        if self._user_rows is None:
            views = [UserView(*definition) for definition in columns.user_views]
            self._user_rows = {view: view.load(session) for view in views}
        return " ".join(attach_rows(session, *item) for item in self._user_rows.items())


def _join_features(dataset: NoteDataset, features: pa.Table, names: list[str]) -> NoteDataset:
    """Return the notes that have a row in `features`, by performance and then in its order."""
    unfolding_ids = dataset.performances["unfolding_id"].to_numpy()[dataset.performance_rows]
    note_keys = [unfolding_ids, *(dataset.notes[name].to_numpy() for name in _NOTE_KEYS)]
    feature_keys = [features[name].to_numpy() for name in ("unfolding_id", *_NOTE_KEYS)]
    feature_rows = _find_rows(note_keys, feature_keys)
    rows = np.flatnonzero(feature_rows >= 0)
    sort_keys = dataset.performance_rows[rows] * features.num_rows + feature_rows[rows]
    rows = rows[np.argsort(sort_keys, kind="stable")]
    is_unchanged = np.array_equal(rows, np.arange(len(feature_rows)))
    return NoteDataset(
        dataset.performances,
        dataset.notes if is_unchanged else dataset.notes.take(rows),
        dataset.performance_rows[rows],
        features.select(names),
        feature_rows[rows],
    )


def _find_rows(key_columns: list[Ints], table_columns: list[Ints]) -> Ints:
    """Return the row of the table that has each key, or -1."""
    if not len(table_columns[0]):
        return np.full(len(key_columns[0]), -1)
    shape = [
        int(max(keys.max(initial=0), values.max())) + 1
        for keys, values in zip(key_columns, table_columns, strict=True)
    ]
    keys, table = (np.ravel_multi_index(each, shape) for each in (key_columns, table_columns))
    order = np.argsort(table)
    rows = order.take(np.searchsorted(table[order], keys), mode="clip")
    return np.where(table[rows] == keys, rows, -1)


def _fetch_features(
    session: Session, performances: Sequence[StoredPerformance], columns: MelodyColumns
) -> pa.Table:
    ids = [row.performance_id for row in performances]
    return _fetch_melody(session, build_score_predicate(performances), columns, ids)


def _fetch_melody(
    session: Session, predicate: str, columns: MelodyColumns, performance_ids: Sequence[int]
) -> pa.Table:
    """Return `columns` and the keys of the melody notes that `predicate` selects, in order."""
    set_label_source(session, columns.labels)
    joins = []
    for view in (UserView(*definition) for definition in columns.user_views):
        if any(field.name in columns.names for field in view.get_value_fields(session)):
            rows = view.load(session)
            if not rows.num_rows or {"performance", "performance_id"} & set(rows.column_names):
                raise CorpusError(
                    f"These rules can't be played: their view {view.name!r} must describe a score "
                    "without reading a performance. Build it on full_features, and learn again."
                )
            joins.append(attach_rows(session, view, rows))
    query = (
        f"SELECT {join_identifiers(['unfolding_id', *_NOTE_KEYS, *columns.names])}"
        f" FROM (FROM {quote_identifier(columns.view)} WHERE {predicate}) {' '.join(joins)}"
    )
    return fetch_for_performances(session, performance_ids, f"{query} {_NOTE_ORDER}")


def fetch_score_tables(
    session: Session,
    predicate: str,
    columns: MelodyColumns | None,
    performance_ids: Sequence[int] = (),
) -> dict[int, tuple[pa.Table, pa.Table]]:
    """Return `ScoreFeatures.notes` and `.melody` of each unfolding that `predicate` selects."""
    query = f"SELECT * EXCLUDE ({_UNUSED_VOICE_COLUMNS}) FROM voice_features WHERE {predicate}"
    notes = fetch_for_performances(session, performance_ids, f"{query} {_NOTE_ORDER}")
    if columns is None:
        melody = notes.select(["unfolding_id"]).filter(notes["is_melody"])
    else:
        melody = _fetch_melody(session, predicate, columns, performance_ids)
        melody = melody.select(list(dict.fromkeys(["unfolding_id", *columns.names])))
    melodies = split_table(melody, "unfolding_id")
    return {
        unfolding_id: (table, melodies.get(unfolding_id, melody[:0]))
        for unfolding_id, table in split_table(notes, "unfolding_id").items()
    }


def _load_scores(
    session: Session, performances: Sequence[StoredPerformance], columns: MelodyColumns | None
) -> dict[int, ScoreFeatures]:
    ids = [row.performance_id for row in performances]
    score_ids = {row.unfolding_id: row.score_id or 0 for row in performances}
    tables = fetch_score_tables(session, build_score_predicate(performances), columns, ids)
    return {
        key: ScoreFeatures(load_score(session, score_ids[key]), load_path(session, key), *pair)
        for key, pair in tables.items()
    }


def _fetch_score_versions(
    session: Session, performances: Sequence[StoredPerformance]
) -> list[tuple[int, ...]]:
    """Return each unfolding's id, followed by checksums of all that its features depend on."""
    return session.fetch_rows(
        f"""SELECT unfolding_id, u.checksum, s.checksum, sum(l.label_hash)
        FROM stored_unfoldings AS u
        JOIN stored_scores AS s USING (score_id)
        LEFT JOIN (
            SELECT score_id, hash(
                kind, onset_tick, end_tick, written_index, label, value, origin, is_removal
            ) AS label_hash
            FROM stored_score_labels WHERE is_current(valid_from, valid_to)
        ) AS l USING (score_id)
        WHERE {build_id_predicate("unfolding_id", [row.unfolding_id or 0 for row in performances])}
        GROUP BY ALL ORDER BY unfolding_id"""
    )


def split_table(table: pa.Table, key: str) -> dict[int, pa.Table]:
    """Return the rows for each value of the column `key`, by which `table` must be sorted."""
    table = table.combine_chunks()
    keys, starts, counts = np.unique(table[key].to_numpy(), return_index=True, return_counts=True)
    return dict(zip(keys.tolist(), map(table.slice, starts, counts, strict=True), strict=True))
