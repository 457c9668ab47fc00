"""Rendering a score file or a stored piece with a model, and saving the result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from corpus.errors import CorpusError, FormatError, format_option
from corpus.formats.midi import write_midi
from corpus.formats.scores import SCORE_SUFFIXES, get_score_format
from corpus.learning.base import ExpressionPredictor, RenderOptions
from corpus.music.annotations import ScoreLabels
from corpus.music.columns import Ints
from corpus.music.repeats import compute_full_path, find_path_without_repeats
from corpus.music.score import Score
from corpus.rendering import renderer
from corpus.rendering.features import MelodyColumns, ScoreFeatures
from corpus.runtime.files import OutputPolicy
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.features.temporary_score import read_score_features
from corpus.store.tables.analyses import load_label_rows
from corpus.store.tables.catalogue import StoredPiece, find_piece
from corpus.store.tables.notes import load_score
from corpus.workflows.analyze import with_score_analyses
from corpus.workflows.models import create_predictor, load_model
lazy from corpus.formats.match import write_match
lazy from corpus.store.tables import renderings
lazy from corpus.structure.analysis import analyze_score
lazy from corpus.workflows.score_files import read_score_file

DEFAULT_DATASET = "renderings"
MAX_RENDERED_NOTES = 200_000
_OUTPUT_SUFFIXES = (".mid", ".midi", ".match")


@dataclass(frozen=True, eq=False)
class ScoreSource:
    """A score with its analyses, and for a stored piece also its imported and corrected labels."""

    name: str
    score: Score
    labels: ScoreLabels | pa.Table
    piece: StoredPiece | None = None
    format: str = ""  # Of a file.
    score_id: int | None = None  # Of a stored piece.


@dataclass(frozen=True, eq=False)
class RenderResult:
    """A rendering, and where it was saved."""

    model_name: str
    source: ScoreSource
    rendering: renderer.Rendering
    output_path: Path | None = None
    performance_name: str | None = None
    warnings: list[str] = field(default_factory=list)

    def summarize(self) -> dict[str, Any]:
        """Return the row that `corpus render` prints."""
        notes = self.rendering.performance.notes
        row = {
            "model": self.model_name,
            "piece": self.source.name,
            "notes": len(notes),
            "tempo_qpm": round(self.rendering.tempo_qpm, 1),
            "duration_sec": round(float(notes.offset_sec.max()), 1),
            "file": self.output_path and str(self.output_path),
            "performance": self.performance_name,
        }
        return {key: value for key, value in row.items() if value is not None}

    def list_score_note_ids(self) -> list[str]:
        """Return the `score_note_id` of each played note, in the order of the performance."""
        links = self.rendering.alignment.links
        links = links.take(links.played_index >= 0)
        links = links.take(links.played_index.argsort())
        keys = zip(links.written_index.tolist(), links.pass_number.tolist(), strict=True)
        return [self.source.score.format_score_note_id(*key) for key in keys]


def render_score(
    store: Store,
    model_name: str,
    score: str | Path,
    options: RenderOptions | None = None,
    *,
    output_path: Path | None = None,
    dataset: str | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> RenderResult:
    """Return a score file or a stored piece as the model plays it.

    The result is also written to `output_path`, a MIDI or match file, and stored in `dataset`.
    """
    options = options or RenderOptions()
    renderer.check_options(options.tempo_qpm, options.amount)
    if output_path is not None:
        OutputPolicy(inputs=[Path(score)]).check_path(output_path)
        if output_path.suffix.lower() not in _OUTPUT_SUFFIXES:
            raise CorpusError(
                f"{output_path}: the output's name must end in .mid, .midi or .match."
            )
    loaded = load_model(store, model_name)
    predictor = create_predictor(store, loaded, options, progress)
    source = load_score_source(store, score)
    features = compute_score_features(store, source, predictor.melody_columns, options.repeats)
    result = render_features(loaded.name, predictor, source, features, options)
    if output_path is not None:
        _write_rendering(result, output_path, OutputPolicy(overwrite, store))
    name = None if dataset is None else save_rendering(store, result, dataset)
    return replace(result, output_path=output_path, performance_name=name, warnings=loaded.warnings)


def render_features(
    model_name: str,
    predictor: ExpressionPredictor,
    source: ScoreSource,
    features: ScoreFeatures,
    options: RenderOptions,
) -> RenderResult:
    """Return the last step of `render_score`, for a caller that caches the steps before it."""
    expression = predictor.predict_expression(features)
    rendering = renderer.render(
        features, expression, tempo_qpm=options.tempo_qpm, amount=options.amount
    )
    if options.tempo_qpm is None and (fraction := features.guessed_tempo_fraction):
        extent = "" if fraction == 1 else f" for {max(fraction, 0.01):.0%} of its notes"
        logging.getLogger("corpus").warning(
            f"{source.name} has no metronome mark{extent}, so the tempo was guessed from the tempo "
            f"word and the density of notes. The median is {rendering.tempo_qpm:.0f} quarters a "
            f"minute; {format_option('tempo')} sets another."
        )
    return RenderResult(model_name, source, rendering)


def load_score_source(store: Store, file_or_piece: str | Path) -> ScoreSource:
    """Return a score file or a stored piece, with its analyses."""
    path = Path(file_or_piece).expanduser()
    is_file_name = isinstance(file_or_piece, Path) or path.suffix.lower() in SCORE_SUFFIXES
    if is_file_name or path.is_file() or not store.exists():
        try:
            score = read_score_file(path)
        except FormatError as error:
            raise CorpusError(error.format_with_path(path)) from error
        if not score.notes.is_struck.any():
            raise CorpusError(f"{path}: the score has no pitched notes to play.")
        score_format = get_score_format(path.name)
        return ScoreSource(path.stem, score, analyze_score(score), format=score_format)
    with store.read() as session:
        piece = find_piece(session, str(file_or_piece))
    if piece.score_id is None:
        raise CorpusError(f"The piece {piece.name} has no score. Ingest one.")
    return load_stored_source(store, piece, piece.score_id)


def load_stored_source(store: Store, piece: StoredPiece, score_id: int) -> ScoreSource:
    """Return the version `score_id` of a piece's score, with its current labels."""
    with with_score_analyses(store, [score_id]).read() as session:
        score, labels = load_score(session, score_id), load_label_rows(session, score_id)
    return ScoreSource(piece.piece, score, labels, piece, score_id=score_id)


def compute_score_features(
    store: Store, source: ScoreSource, columns: MelodyColumns | None, path: Ints | bool = True
) -> ScoreFeatures:
    """Return the score's features. `path` lists its measures, or says whether to take repeats."""
    notes, measures = source.score.notes, source.score.measures
    if isinstance(path, bool):
        path = compute_full_path(measures) if path else find_path_without_repeats(measures)
    count = np.bincount(notes.measure_index[notes.is_struck], minlength=len(measures))[path].sum()
    if count > MAX_RENDERED_NOTES:
        option = format_option("repeats", False).replace("--repeats False", "--no-repeats")
        raise CorpusError(
            f"{source.name} has {count:,} notes to play, and the limit is {MAX_RENDERED_NOTES:,}. "
            f"Render its movements one by one, or use {option}."
        )
    dataset = source.piece.dataset if source.piece else ""
    with _use_store_or_empty(store) as view_store, view_store.read() as session:
        return read_score_features(
            session, source.score, path, source.labels, columns, dataset=dataset, piece=source.name
        )


@contextmanager
def _use_store_or_empty(store: Store) -> Iterator[Store]:
    """Yield `store`, or a temporary one: the built-in models need no data, but need the views."""
    if store.exists():
        yield store
        return
    with TemporaryDirectory(prefix="corpus-render-") as directory:
        empty_store = Store(Path(directory, "views.duckdb"))
        empty_store.create()
        yield empty_store


def _write_rendering(result: RenderResult, path: Path, policy: OutputPolicy) -> None:
    rendering = result.rendering
    if path.suffix.lower() == ".match":
        info = {"piece": result.source.name, "performer": result.model_name, "synthetic": "true"}
        content = write_match(rendering.score, rendering.performance, rendering.alignment, info)
    else:
        content = write_midi(rendering.performance)
    policy.write_bytes(path, content)


def save_rendering(store: Store, result: RenderResult, dataset: str = DEFAULT_DATASET) -> str:
    """Store a rendering unless it is stored already, and return its name. Nothing is replaced."""
    if not (dataset := dataset.strip()):
        raise CorpusError(f"Give the dataset a name, such as {DEFAULT_DATASET}.")
    rendering, source = result.rendering, result.source
    with store.write(f"Render {source.name} with {result.model_name}") as revision:
        stem = f"{dataset}/{source.name}/{result.model_name}"
        name, is_stored = renderings.choose_rendering_name(revision, rendering, stem)
        if is_stored:
            return name
        if source.piece is not None and source.score_id is not None:
            piece_id, score_id = source.piece.piece_id, source.score_id
        else:
            piece_id, score_id = renderings.add_rendered_piece(
                revision, dataset, source.name, source.score, source.format, source.labels
            )
        renderings.add_rendering(
            revision,
            rendering,
            source.score,
            name=name,
            dataset=dataset,
            performer=result.model_name,
            piece_id=piece_id,
            score_id=score_id,
        )
    return name
