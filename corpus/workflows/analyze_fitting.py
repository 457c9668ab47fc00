"""`fit-analysis`: training the analysis networks on a set, and scoring them on held-out works."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from corpus.errors import CorpusError, FormatError, format_option
from corpus.ml.conv_training import require_torch
from corpus.music.annotations import ScoreLabels
from corpus.music.score import Score
from corpus.pretrained.registry import serialize_parameters
from corpus.runtime.executor import parallel_map
from corpus.runtime.files import OutputPolicy, read_input
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.tables.analyses import (
    compute_mean_velocities,
    get_score_works,
    load_annotated_labels,
    load_input_labels,
)
from corpus.store.tables.notes import load_score
from corpus.structure.frames import is_sounding
from corpus.structure.melody import has_voices
from corpus.structure.model import TonalModel
from corpus.structure.tonal import compute_tonal_labels
from corpus.structure.training.melody import fit_melody_model
from corpus.structure.training.metrics import compute_agreement_metrics, count_agreement
from corpus.structure.training.tonal import fit_tonal_model
from corpus.workflows.analyze import analyze_scores, list_set_score_ids


@dataclass(frozen=True)
class LabelledScore:
    score_id: int
    work: str
    score: Score  # Its `labels` are the reference.


def fit_melody(store: Store, set_name: str, directory: Path) -> None:
    """Write melody.npz, trained on the set's performed scores that have voices."""
    content = train_melody_file(store, set_name)
    OutputPolicy(store=store, is_report=True).write_bytes(directory / "melody.npz", content)


def train_melody_file(store: Store, set_name: str, epoch_scale: float = 1) -> bytes:
    """Return the content of the file that `fit_melody` writes."""
    score_ids, performed, training = list_set_score_ids(store, set_name), [], []
    with store.read() as session:
        for score_id, work in get_score_works(session, score_ids).items():
            score = load_score(session, score_id)
            velocities = compute_mean_velocities(session, score_id, len(score.notes))
            if has_voices(score.notes) and np.isfinite(velocities).any():
                performed.append((score, velocities))
                training.append((work, score))
    if not performed:
        raise CorpusError(f"{set_name!r} has no score with both voices and a matched performance.")
    require_torch()
    return serialize_parameters(fit_melody_model(performed, epoch_scale).to_arrays(), training)


def fit_tonal(
    store: Store,
    set_name: str,
    directory: Path,
    folds: int | None,
    progress: Progress = ignore_progress,
) -> None:
    """Write tonal.npz or, with `folds`, a model for each fold that never saw that fold's works."""
    labelled = load_labelled_scores(store, set_name)
    held_out = {"tonal.npz": set[str]()} if folds is None else _assign_folds(labelled, folds)
    require_torch()
    jobs = [[item for item in labelled if item.work not in works] for works in held_out.values()]
    progress("Fitting models", 0, len(jobs))
    files = zip(held_out, parallel_map(train_tonal_file, jobs), strict=True)
    for done, (name, content) in enumerate(files, start=1):
        OutputPolicy(store=store, is_report=True).write_bytes(directory / name, content)
        progress("Fitting models", done, len(jobs))


def train_tonal_file(labelled: list[LabelledScore], epoch_scale: float = 1) -> bytes:
    """Return the .npz file of a tonal model trained on `labelled`."""
    model = fit_tonal_model([item.score for item in labelled], epoch_scale)
    return serialize_parameters(model.to_arrays(), [(item.work, item.score) for item in labelled])


def load_labelled_scores(store: Store, set_name: str) -> list[LabelledScore]:
    """Return the set's scores that have imported or corrected key and harmony labels."""
    score_ids, labelled = list_set_score_ids(store, set_name), []
    with store.read() as session:
        for score_id, work in get_score_works(session, score_ids).items():
            score = replace(
                load_score(session, score_id), labels=load_annotated_labels(session, score_id)
            )
            if {"key", "harmony"} <= set(score.labels.kind) and is_sounding(score.notes).any():
                labelled.append(LabelledScore(score_id, work, score))
    if not labelled:
        raise CorpusError(
            f"No score of {set_name!r} has key and harmony labels. Ingest them first."
        )
    return labelled


def load_held_out_models(directory: Path, works: Iterable[str]) -> dict[str, TonalModel]:
    """Return for each of `works` a fold model in `directory` that was not trained on it."""
    paths = sorted(directory.glob("tonal-fold-*.npz"))
    models = []
    for path in paths:
        try:
            models.append(TonalModel.from_bytes(read_input(path)))
        except FormatError as error:
            raise CorpusError(error.format_with_path(path)) from error
    model_by_work = {}
    for work in works:
        unseen = [model for model in models if work not in model.works]
        if not unseen:
            raise CorpusError(
                f"No model in {directory} holds out {work!r}. "
                f"Fit one with {format_option('folds', 4)}."
            )
        model_by_work[work] = unseen[0]
    return model_by_work


def evaluate_held_out(labelled: list[LabelledScore], directory: Path) -> dict[str, float | None]:
    """Return the fold models' agreement with the reference labels, pooled over the scores."""
    models = load_held_out_models(directory, {item.work for item in labelled})
    counts: Counter[str] = Counter()
    for item in labelled:
        predicted = compute_tonal_labels(item.score, models[item.work], ScoreLabels.from_arrays())
        counts.update(count_agreement(predicted, item.score.labels, item.score.ticks_per_quarter))
    return compute_agreement_metrics(counts)


def analyze_held_out(
    store: Store, set_name: str, directory: Path, progress: Progress = ignore_progress
) -> None:
    """Store analyses by the fold models in `directory`. They are retained until they go stale."""
    score_ids = list_set_score_ids(store, set_name)
    with store.read() as session:
        works = get_score_works(session, score_ids)
        corrections = load_input_labels(session, score_ids)
    models = load_held_out_models(directory, set(works.values()))
    message = f"Analyze {set_name} with held-out models"
    analyze_scores(store, corrections, message, lambda score_id: models[works[score_id]], progress)


def _assign_folds(labelled: list[LabelledScore], folds: int) -> dict[str, set[str]]:
    """Return each fold's file name and held-out works, assigned round-robin in order of name."""
    works = sorted({item.work for item in labelled})
    if not 2 <= folds <= len(works):
        raise CorpusError(
            f"{format_option('folds', folds)} is out of range. "
            f"Use from 2 to the number of labelled works, {len(works)}."
        )
    return {f"tonal-fold-{fold + 1}.npz": set(works[fold::folds]) for fold in range(folds)}
