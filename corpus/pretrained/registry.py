"""The registry of pretrained parameter files, and each file's record of its training works."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path

import numpy as np

from corpus.music.fingerprint import Fingerprint, compute_fingerprint
from corpus.music.score import Score
lazy from corpus.ml.conv_network import Float32Array, predict_sequence, unpack_networks

NETWORK_PREFIX = "networks"  # Of the arrays in the transcription files.
_FINGERPRINT_SIZE = 256


@dataclass(frozen=True, eq=False)
class TrainingWorks:
    """Work names, and a fingerprint of each score: hashes from which no note can be read."""

    names: frozenset[str]
    fingerprints: list[Fingerprint]


@dataclass(frozen=True, eq=False)
class PretrainedModel:
    """One .npz file of parameters. Nothing is read before it is used."""

    name: str
    version: int  # Increment it when the file is trained again.
    purpose: str  # Completes the sentence "The file ...".
    licence: str = "CC BY-NC-SA 4.0"
    directory: Path = field(default=Path(__file__).parent, repr=False)

    @property
    def file_name(self) -> str:
        return f"{self.name}.npz"

    def read_bytes(self) -> bytes:
        """Return the content of the file."""
        return (self.directory / self.file_name).read_bytes()

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        return dict(np.load(BytesIO(self.read_bytes())))

    @cached_property
    def training_works(self) -> TrainingWorks:
        with np.load(self.directory / self.file_name) as arrays:  # It skips the weights.
            ends = arrays["fingerprint_sizes"].cumsum()
            fingerprints = np.split(arrays["fingerprint_hashes"], ends[:-1])
            return TrainingWorks(frozenset(arrays["works"].tolist()), fingerprints)


PRETRAINED_MODELS = {
    model.name: model
    for model in (
        PretrainedModel("melody", 1, "finds the melody"),
        PretrainedModel("tonal", 1, "finds keys, harmony, cadences and phrases"),
        PretrainedModel("forests", 1, "matches notes"),
        PretrainedModel("beats", 1, "infers scores"),
        PretrainedModel("hands", 1, "infers scores"),
        PretrainedModel("spelling", 1, "infers scores"),
        PretrainedModel("rhythm", 1, "infers scores"),
        PretrainedModel("lengths", 1, "infers scores"),
    )
}


def predict_note_logits(name: str, features: Float32Array) -> Float32Array:
    """Return the (note, output) logits of the transcription networks in the file `name`."""
    networks = unpack_networks(NETWORK_PREFIX, PRETRAINED_MODELS[name].arrays)
    return predict_sequence(networks, features)


def serialize_parameters(
    arrays: Mapping[str, np.ndarray], scores: Iterable[tuple[str, Score]]
) -> bytes:
    """Return an .npz file of `arrays` that records the training `scores`, each with its work."""
    names, distinct = set(), {}
    for work, score in scores:
        fingerprint = compute_fingerprint(score, _FINGERPRINT_SIZE)
        names.add(work)
        distinct[fingerprint.tobytes()] = fingerprint
    fingerprints = [distinct[key] for key in sorted(distinct)]
    record = {
        "works": np.array(sorted(names)),
        "fingerprint_hashes": np.concatenate(fingerprints),
        "fingerprint_sizes": np.array([len(fingerprint) for fingerprint in fingerprints]),
    }
    output = BytesIO()
    np.savez_compressed(output, allow_pickle=False, **{**arrays, **record})
    return output.getvalue()
