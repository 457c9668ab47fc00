"""The tonal and melody models, and their serialisation as .npz files."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from zipfile import BadZipFile

import numpy as np

from corpus.errors import FormatError
from corpus.ml.conv_network import ConvNetwork, pack_networks, unpack_networks
from corpus.pretrained.registry import PRETRAINED_MODELS

CADENCES = ("PAC", "IAC", "HC", "DC", "EC")
# Output indices of the chord network.
CHANGE, PHRASE_START, PHRASE_END, CADENCE = range(4)
CADENCE_TYPES = slice(4, 4 + len(CADENCES))
CHORDS = slice(CADENCE_TYPES.stop, None)


@dataclass(frozen=True, eq=False)
class TonalModel:
    """Two ensembles, and the chord vocabulary of the second."""

    key_networks: list[ConvNetwork]
    chord_networks: list[ConvNetwork]
    chords: list[tuple[str, bool]]  # A Roman numeral, and whether its key is minor.
    works: Sequence[str] = ()  # The training works.

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of the model's .npz file."""
        numerals, is_minor = zip(*self.chords, strict=True)
        return (
            {"numerals": np.array(numerals), "is_minor": np.array(is_minor)}
            | pack_networks("key_networks", self.key_networks)
            | pack_networks("chord_networks", self.chord_networks)
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> TonalModel:
        """Return the model in the .npz file `content`, or raise `FormatError`."""
        try:
            arrays = dict(np.load(io.BytesIO(content)))
            chords = zip(arrays["numerals"].tolist(), arrays["is_minor"].tolist(), strict=True)
            networks = (
                unpack_networks(name, arrays) for name in ("key_networks", "chord_networks")
            )
            keys, harmony = networks
            return cls(keys, harmony, list(chords), arrays["works"].tolist())
        except (ValueError, KeyError, EOFError, BadZipFile) as error:
            raise FormatError(
                f"invalid or truncated tonal model ({error}). "
                "Regenerate it with `corpus fit-analysis tonal`."
            ) from error


@dataclass(frozen=True, eq=False)
class MelodyModel:
    voice_networks: list[ConvNetwork]  # Whether another voice is played louder than the first.
    skyline_networks: list[ConvNetwork]  # Whether the highest new note belongs to the melody.

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays of the model's .npz file."""
        voice_arrays = pack_networks("rivalry", self.voice_networks)
        return voice_arrays | pack_networks("outline", self.skyline_networks)


@cache
def load_tonal_model() -> TonalModel:
    """Return the pretrained tonal model."""
    return TonalModel.from_bytes(PRETRAINED_MODELS["tonal"].read_bytes())


@cache
def load_melody_model() -> MelodyModel:
    """Return the pretrained melody model."""
    arrays = PRETRAINED_MODELS["melody"].arrays
    return MelodyModel(unpack_networks("rivalry", arrays), unpack_networks("outline", arrays))
