"""Training of tonal.npz and melody.npz, as `corpus fit-analysis` does it, on a temporary store."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import corpus
from corpus.store.store import Store
from corpus.workflows.analyze_fitting import (
    load_labelled_scores,
    train_melody_file,
    train_tonal_file,
)
from training.splits import SplitEntry

DCML = "dcml-mozart"
_DATASET = "training"


def get_harmony_path(entry: SplitEntry) -> str:
    """Return the path in the DCML corpus of the labels of a Batik movement, such as kv279_1."""
    return f"harmonies/K{entry.piece.removeprefix('kv').replace('_', '-')}.harmonies.tsv"


def train_tonal(entries: Sequence[SplitEntry], data_directory: Path, scale: float) -> bytes:
    """Return tonal.npz, trained on the scores of `entries` with the DCML labels."""
    with TemporaryDirectory() as directory:
        store_path = Path(directory, "corpus.duckdb")
        _ingest_files(store_path, data_directory, _list_files(entries))
        _ingest_files(store_path, data_directory, [(DCML, get_harmony_path(e)) for e in entries])
        labelled = load_labelled_scores(Store(store_path), _DATASET)
    return train_tonal_file(labelled, scale)


def train_melody(entries: Sequence[SplitEntry], data_directory: Path, scale: float) -> bytes:
    """Return melody.npz, trained on the scores and velocities of `entries`."""
    with TemporaryDirectory() as directory:
        store_path = Path(directory, "corpus.duckdb")
        _ingest_files(store_path, data_directory, _list_files(entries))
        return train_melody_file(Store(store_path), _DATASET, scale)


def _list_files(entries: Sequence[SplitEntry]) -> set[tuple[str, str]]:
    return {(entry.corpus, path) for entry in entries for path in entry.paths}


def _ingest_files(store_path: Path, data_directory: Path, files: Iterable[tuple[str, str]]) -> None:
    """Ingest copies of `files`, given as corpus and path, since `ingest` reads whole corpora."""
    with TemporaryDirectory() as directory:
        for name, path in files:
            copy = Path(directory, name, path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(data_directory / name / path, copy)
        corpus.open(store_path).ingest(sorted(Path(directory).iterdir()), dataset=_DATASET)
