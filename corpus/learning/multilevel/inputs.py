"""The inputs of the multi-level model: the views' columns, and moving averages along the melody.

Stored models look their inputs up by name, so the names generated here must not change.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus.learning.multilevel.arches import Arches
from corpus.ml.oblivious_trees import FeatureMatrix
from corpus.music.arrays import read_flags, read_floats
from corpus.music.columns import Floats, Ints
from corpus.rendering.features import ScoreFeatures
from corpus.rendering.marks import compute_marked_velocity

_EXCLUDED_COLUMNS = ("unfolding_id", "written_index", "bar", "onset_quarter")
_MIN_CATEGORY_FRACTION = 0.005
_WINDOW_SIGMAS = (2, 8, 32)  # In melody notes.
_EXTRA_MELODY_COLUMNS = (
    *("quarters_to_pitch", "quarters_since_pitch", "swell_quarters", "next_dynamic_level"),
    *("rubato_quarters", "quarters_to_end", "notes_in_chord", "pass_number"),
)


@dataclass(frozen=True)
class OneHotEncoding:
    """The columns to read: None for a number, or else the categories that get an input each."""

    columns: Mapping[str, list[str] | None]

    @classmethod
    def from_tables(cls, tables: Iterable[pa.Table]) -> Self:
        """Return the encoding of the columns of `tables`, without rare categories."""
        counts: dict[str, Counter[str] | None] = {}
        row_count = 0
        for table in tables:
            row_count += table.num_rows
            for field in table.schema:
                is_text = field.type == pa.string()
                counter = counts.setdefault(field.name, Counter() if is_text else None)
                if counter is not None:
                    values, sizes = pc.value_counts(table[field.name].drop_null()).flatten()
                    counter.update(dict(zip(values.to_pylist(), sizes.to_pylist(), strict=True)))
        min_count = _MIN_CATEGORY_FRACTION * row_count
        columns = {
            name: None if counter is None else sorted(v for v in counter if counter[v] >= min_count)
            for name, counter in counts.items()
            if name not in _EXCLUDED_COLUMNS
        }
        return cls(columns)

    def encode(self, table: pa.Table) -> dict[str, Floats]:
        """Return the numeric inputs of `table` by name."""
        inputs = {}
        for name, categories in self.columns.items():
            if categories is None:
                inputs[name] = read_floats(table, name)
            elif categories:
                codes = pc.index_in(table[name], pa.array(categories)).fill_null(-1).to_numpy()
                inputs |= {f"{name}={value}": codes == n for n, value in enumerate(categories)}
        return inputs


def stack_inputs(inputs: Mapping[str, Floats], names: Iterable[str]) -> FeatureMatrix:
    """Return a matrix with a row for each of `names`."""
    return np.array([inputs[name] for name in names], dtype=np.float32)


def compute_melody_inputs(
    features: ScoreFeatures, encoding: OneHotEncoding, arches: dict[str, Arches]
) -> dict[str, Floats]:
    """Return the inputs of the melody notes by name."""
    inputs = encoding.encode(features.melody)
    inputs |= _compute_marked_inputs(features, features.melody_rows)
    inputs |= {name: features.get_melody_column(name) for name in _EXTRA_MELODY_COLUMNS}
    curves = _compute_curves(features)
    inputs |= _compute_context(curves)
    for level, level_arches in arches.items():
        inputs[f"place_in_{level}"] = level_arches.position
        inputs[f"notes_in_{level}"] = level_arches.sizes[level_arches.group].astype(np.float64)
        for name in ("loudness", "pitch", "length"):
            inputs[f"{name}_of_{level}"] = level_arches.compute_group_means(curves[name])
    return inputs


def compute_accompaniment_inputs(
    features: ScoreFeatures, encoding: OneHotEncoding, rows: Ints
) -> dict[str, Floats]:
    """Return the inputs of the notes `rows`, with the context of the melody above them."""
    inputs = encoding.encode(features.notes.take(rows)) | _compute_marked_inputs(features, rows)
    for name, values in _compute_context(_compute_curves(features)).items():
        inputs[f"melody_{name}"] = features.propagate_from_melody(values)[rows]
    return inputs


def _compute_marked_inputs(features: ScoreFeatures, rows: Ints) -> dict[str, Floats]:
    """Return the marked tempo and loudness, relative to the piece as the targets are."""
    period_sec, loudness = features.marked_period_sec[rows], compute_marked_velocity(features)
    spread = loudness[features.melody_rows].std() + 0.2
    return {
        "period_sec": period_sec,
        "period_in_piece": period_sec / features.median_period_sec,
        "duration_sec": read_floats(features.notes, "duration_quarter")[rows] * period_sec,
        "voice_ioi_sec": read_floats(features.notes, "voice_ioi_next")[rows] * period_sec,
        "loudness_in_piece": loudness[rows] / spread,
    }


def _compute_curves(features: ScoreFeatures) -> dict[str, Floats]:
    """Return curves of score attributes along the melody, each centred on its mean."""
    rows, quarters = features.melody_rows, features.onset_quarter[features.melody_rows]
    ioi = np.diff(quarters, append=quarters[-1] + 1).clip(1 / 64)
    firsts = np.searchsorted(features.onset_quarter, quarters)
    note_counts = np.diff(firsts, append=len(features))
    lowest = np.minimum.reduceat(read_floats(features.notes, "pitch"), firsts)
    roots = features.get_melody_column("root_above_tonic", 0)
    curves = {
        "loudness": compute_marked_velocity(features)[rows],
        "pitch": features.get_melody_column("pitch"),
        "length": np.log(ioi),
        "thickness": features.get_melody_column("notes_sounding", 0),
        "density": np.log(note_counts.clip(1, 64) / ioi),
        "bass": lowest,
        "slurring": read_flags(features.notes, "is_slurred_to_next")[rows] * 1.0,
        "remoteness": np.isin(roots, (0, 7), invert=True) * 1.0,
    }
    return {name: values - values.mean() for name, values in curves.items()}


def _compute_context(curves: dict[str, Floats]) -> dict[str, Floats]:
    inputs = {}
    for name, values in curves.items():
        inputs[f"{name}_here"] = values
        for sigma in _WINDOW_SIGMAS:
            inputs[f"{name}_within_{sigma}"] = _apply_gaussian_filter(values, sigma)
        if name in ("loudness", "pitch", "length"):
            inputs[f"{name}_slope"] = _apply_gaussian_filter(values, 2, slope=True)
            inputs[f"{name}_trend"] = _apply_gaussian_filter(values, 6, slope=True)
    return inputs


def _apply_gaussian_filter(values: Floats, sigma: int, slope: bool = False) -> Floats:
    offsets = np.arange(-3 * sigma, 3 * sigma + 1)
    weights = np.exp(-((offsets / sigma) ** 2) / 2)
    kernel = weights * offsets / (weights @ offsets**2) if slope else weights / weights.sum()
    return np.correlate(np.pad(values, 3 * sigma, "symmetric"), kernel)
