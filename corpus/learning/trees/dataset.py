"""The trees' features, and the notes that they can learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError
from corpus.learning.base import MAX_TRAINING_NOTES
from corpus.learning.dataset import GROUP_FIELDS, DatasetSpec, NoteDataset, NoteSource
from corpus.learning.trees.tree import DEADPAN, TARGETS, Population, TreeExamples
from corpus.ml.metrics import ByTarget, has_variance
from corpus.music.arrays import read_floats
from corpus.music.columns import Floats, Ints
from corpus.rendering.features import MelodyColumns

FEATURE_VIEW = "hazan_inputs"
PAPER_INPUTS = (
    *("duration_quarter", "metr_strength"),
    *("dur_ratio_prev", "dur_ratio_next", "interval_prev", "interval_next"),
)
RICH_INPUTS = (
    *PAPER_INPUTS,
    *("place_in_beat", "end_in_beat", "beat_division", "notes_in_beat", "quarter_in_bar"),
    *("notes_into_phrase", "notes_to_phrase_end", "place_in_phrase", "place_in_piece"),
    *("tempo_qpm", "nominal_sec", "prev_nominal_sec", "is_swing"),
    *("pitch", "pitch_in_piece", "pitch_in_phrase", "pitch_in_context", "context_pitch"),
    *("context_duration", "duration_prev", "duration_next", "dur_ratio_prev2", "dur_ratio_next2"),
    *("interval_prev2", "interval_next2", "peak_height"),
    *("above_chord_root", "is_chord_tone", "quarters_into_chord"),
    *("rest_after_quarter", "is_staccato", "is_slurred", "dynamic_level"),
)
MIN_TRAINING_NOTES = 30
_NOTE_COLUMNS = ("score_note_id", "bar", "onset_quarter")
_BARS_PER_PASSAGE = 4


@dataclass(frozen=True)
class TreeDataset:
    """The usable notes, by performance name and then by onset."""

    examples: TreeExamples
    table: pa.Table  # For each note: the `GROUP_FIELDS`, its position and its targets.
    work_ids: Ints
    measured_targets: tuple[str, ...]  # Those that most notes have.
    unusable_count: int
    warnings: list[str]
    score_inputs: Floats  # One row per melody note of each unfolding.
    input_rows: Ints  # For each note, its row in `score_inputs`.

    @property
    def played(self) -> ByTarget:
        """The values of each target, which are NaN throughout for one that is not measured."""
        return {
            target: values if target in self.measured_targets else values * np.nan
            for target, values in split_targets(self.examples.targets).items()
        }

    def predict(self, population: Population, rank: int | None = None) -> ByTarget:
        """Return the predictions. Each score note is predicted once, however many play it."""
        return split_targets(population.predict(self.score_inputs, rank)[self.input_rows])


def split_targets(values: Floats) -> dict[str, Floats]:
    """Return the columns of `values` by the name of their target."""
    return dict(zip(TARGETS, values.T, strict=True))


def build_input_matrix(table: pa.Table, input_names: Sequence[str]) -> Floats:
    """Return the inputs to four decimals, so that no fraction depends on a score's ticks."""
    values = _build_matrix(table, input_names)
    for column in values.T:
        scaled = column * 1e4
        column[:] = np.trunc(scaled + np.copysign(0.5, scaled)) / 1e4
    return values


def read_tree_dataset(source: NoteSource, input_names: Sequence[str]) -> TreeDataset:
    """Return all usable notes of `source`."""
    batches = list(source.read_batches(_build_spec(input_names)))
    return _select_usable(NoteDataset.concatenate(batches), input_names)


def read_tree_batches(source: NoteSource, input_names: Sequence[str]) -> Iterator[TreeDataset]:
    """Yield all usable notes in bounded memory. A sample decides which targets are measured."""
    sample = source.sample(MAX_TRAINING_NOTES)
    if sample is source:
        yield read_tree_dataset(source, input_names)
        return
    measured_targets = read_tree_dataset(sample, ()).measured_targets
    for batch in source.read_batches(_build_spec(input_names)):
        yield _select_usable(batch, input_names, measured_targets)


def check_learnable(examples: TreeExamples, subject: str, warnings: Sequence[str] = ()) -> None:
    """Raise CorpusError, naming `subject`, if `examples` are too few or no target varies."""
    if (count := len(examples)) < MIN_TRAINING_NOTES:
        cause = f"{subject} has {count} usable notes, and trees need at least {MIN_TRAINING_NOTES}."
        raise CorpusError(" ".join([cause, *warnings, "Add performances."]))
    if not np.isfinite(examples.target_deviations).any():
        cause = f"{subject} has nothing to learn: no target varies."
        raise CorpusError(" ".join([cause, *warnings, "Add expressive performances."]))


def _build_spec(input_names: Sequence[str]) -> DatasetSpec:
    features = MelodyColumns(FEATURE_VIEW, (*input_names, *_NOTE_COLUMNS, "holds_rest"))
    return DatasetSpec(features, "hazan_targets", TARGETS, analyses="piano")


def _select_usable(
    dataset: NoteDataset, input_names: Sequence[str], measured: Sequence[str] | None = None
) -> TreeDataset:
    """Drop the notes that lack one of the `measured` targets: by default, those that most have."""
    targets = _build_matrix(dataset.notes, TARGETS)
    is_usable = ~dataset.get_column("holds_rest").to_numpy()
    dropped = {"at a phrase's end with no written length": (~is_usable).sum()}
    measured_targets, warnings = [], []
    for target, values, deadpan in zip(TARGETS, targets.T, DEADPAN, strict=True):
        is_missing = is_usable & ~np.isfinite(values)
        quantity = "loudness" if target == "relative_energy" else target
        if is_missing.sum() > is_usable.sum() / 2 if measured is None else target not in measured:
            warnings.append(f"{target} is left out: {is_missing.sum():,} notes have no {quantity}.")
            values[:] = deadpan
        else:
            measured_targets.append(target)
            dropped[f"with no known {quantity}"] = is_missing.sum()
            is_usable &= ~is_missing
    if reasons := [f"{count:,} {reason}" for reason, count in dropped.items() if count]:
        warnings.append(f"Notes left out: {'; '.join(reasons)}.")

    # Names, unlike ids, don't depend on the order of ingest.
    name_ranks = np.argsort(np.argsort(dataset.performances["performance"].to_numpy()))
    rows = np.flatnonzero(is_usable)
    rows = rows[np.argsort(name_ranks[dataset.performance_rows[rows]], kind="stable")]
    table = dataset.to_table([*GROUP_FIELDS, *_NOTE_COLUMNS, *TARGETS]).take(rows)
    targets, input_rows = targets[rows], dataset.feature_rows[rows]
    warnings += [
        f"{target} is {values[0]:g} for every note, so it has no R²."
        for target, values in split_targets(targets).items()
        if target in measured_targets and len(values) > 1 and not has_variance(values)
    ]
    groups = work_ids = _encode_values(table["work"])
    if not work_ids.any():  # A single work is validated on passages of itself.
        groups = np.unique(table["bar"].to_numpy() // _BARS_PER_PASSAGE, return_inverse=True)[1]
    score_inputs = build_input_matrix(dataset.features, input_names)
    inputs = score_inputs.T.take(input_rows, axis=1).T
    fragments = _encode_values(table["performance"])
    return TreeDataset(
        TreeExamples(tuple(input_names), inputs, targets, fragments, groups),
        table,
        work_ids,
        tuple(measured_targets),
        int((~is_usable).sum()),
        warnings,
        score_inputs,
        input_rows,
    )


def _build_matrix(table: pa.Table, names: Sequence[str]) -> Floats:
    values = np.empty((table.num_rows, len(names)), order="F")
    for index, name in enumerate(names):
        values[:, index] = read_floats(table, name)
    return values


def _encode_values(column: pa.ChunkedArray) -> Ints:
    """Number the distinct values in the order of their first occurrence."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return np.asarray(encoded.indices, dtype=np.int64)
