"""The list in splits.csv of the performances that train each parameter file, and their files."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from corpus.formats.match import read_match
from corpus.formats.midi import read_midi
from corpus.formats.musicxml import read_musicxml
from corpus.music.alignment import Alignment
from corpus.music.performance import Performance
from corpus.music.score import Score
from corpus.music.works import infer_composer, infer_work

VIENNA, BATIK, ASAP = "vienna4x22", "batik", "asap"  # As `corpus fetch` names them.
_SPLITS_PATH = Path(__file__).with_name("splits.csv")


@dataclass(frozen=True)
class SplitEntry:
    """One performance. Its paths are relative to the directory of its corpus."""

    corpus: str
    performance: str
    is_benchmark: bool  # Otherwise it is a further ASAP performance, for training or tuning.
    is_robust: bool  # Whether its corpus vouches for its note alignment.
    trains: frozenset[str]  # Names in `PRETRAINED_MODELS`.

    @property
    def piece(self) -> str:
        if self.corpus == ASAP:
            return str(PurePosixPath(self.performance).parent)
        return self.performance.rpartition("_p")[0] or self.performance

    @property
    def work(self) -> str:
        composer = "Mozart" if self.corpus == BATIK else infer_composer(self.piece)
        return infer_work(self.piece, composer)

    @property
    def paths(self) -> tuple[str, str, str]:
        """The score, the MIDI file and the match file."""
        name = self.performance
        if self.corpus == ASAP:
            return f"{self.piece}/xml_score.musicxml", f"{name}.mid", f"{name}.match"
        scores = "scores" if self.corpus == BATIK else "musicxml"
        return f"{scores}/{self.piece}.musicxml", f"midi/{name}.mid", f"match/{name}.match"

    def read_files(self, directory: Path) -> tuple[Score, Performance, Alignment]:
        """Return the score, performance and reference alignment from the corpus in `directory`."""
        score_path, midi_path, match_path = (directory / path for path in self.paths)
        score = _read_score(score_path)
        match = read_match(match_path.read_bytes(), score, read_midi(midi_path.read_bytes()))
        return score, match.performance, match.alignment


def load_splits(path: Path | None = None) -> list[SplitEntry]:
    """Return the rows of the CSV file `path`, by default the committed splits.csv."""
    with (path or _SPLITS_PATH).open(encoding="utf-8", newline="") as file:
        return [
            SplitEntry(
                row["corpus"],
                row["performance"],
                row["subset"] == "benchmark",
                row["is_robust"] == "1",
                frozenset(row["trains"].split()),
            )
            for row in csv.DictReader(file)
        ]


@cache
def _read_score(path: Path) -> Score:
    return read_musicxml(path.read_bytes())
