"""The options of `corpus learn rules`."""

from dataclasses import dataclass
from enum import StrEnum

from corpus.errors import CorpusError, format_option
from corpus.learning.rules.vocabulary import CLASSES, LabelSource, VocabularyName

MIN_PRECISION = 0.7
# Widmer (2001), Table 1.
PAPER_PRECISIONS = {
    "lengthen": 3069 / 4303,
    "shorten": 397 / 576,
    "louder": 1318 / 1909,
    "softer": 625 / 855,
    "staccato": 6916 / 8005,
    "legato": 687 / 1279,
}
_FOIL_OPTIONS = ("partition", "random_parts", "min_coverage", "min_purity")


class Partition(StrEnum):
    TEMPO_METRE = "tempo-metre"
    PIECE = "piece"
    RANDOM = "random"


class SearchMethod(StrEnum):
    BEAM = "beam"
    FOIL = "foil"


DEFAULT_MAX_CONDITIONS = {SearchMethod.BEAM: 3, SearchMethod.FOIL: 5}
_ENUM_OPTIONS: dict[str, type[StrEnum]] = {
    "partition": Partition,
    "vocabulary": VocabularyName,
    "labels": LabelSource,
    "learner": SearchMethod,
}


@dataclass(frozen=True)
class RuleSettings:
    """`min_coverage` and `min_precision` are the paper's MC and MP; `min_purity` stops FOIL.

    `features` and `targets` name saved views. With `targets`, the classes are its columns.
    """

    classes: tuple[str, ...] = CLASSES
    vocabulary: VocabularyName = VocabularyName.FULL
    labels: LabelSource = LabelSource.COMPUTED
    features: str | None = None
    targets: str | None = None
    learner: SearchMethod = SearchMethod.BEAM
    min_precision: float | None = None
    max_rules: int = 20
    max_conditions: int | None = None
    partition: Partition = Partition.TEMPO_METRE
    random_parts: int = 16
    min_coverage: float = 0.02
    min_purity: float = 0.85
    seed: int = 0

    def __post_init__(self) -> None:
        if not self.classes or not (self.targets or set(self.classes) <= set(CLASSES)):
            raise CorpusError(
                f"Choose classes from {', '.join(CLASSES)}, not {', '.join(self.classes)!r}."
            )
        for name, enum in _ENUM_OPTIONS.items():
            if (value := getattr(self, name)) not in list(enum):
                raise CorpusError(f"{format_option(name, value)} must be one of {', '.join(enum)}.")
        for name in ("min_coverage", "min_precision", "min_purity"):
            if not 0 <= (value := getattr(self, name) or 0) <= 1:
                raise CorpusError(f"{format_option(name, value)} must be from 0 to 1, such as 0.7.")
        for name in ("random_parts", "max_conditions", "max_rules", "seed"):
            minimum = int(name != "seed")
            if (value := getattr(self, name)) is not None and not minimum <= value < 2**31:
                option = format_option(name, value)
                raise CorpusError(f"{option} must be from {minimum} to {2**31 - 1}.")
        if self.vocabulary == VocabularyName.NONE and not self.features:
            option = format_option("features")
            raise CorpusError(f"Without a vocabulary, name a saved view with {option}.")
        is_beam = self.learner == SearchMethod.BEAM
        for name in _FOIL_OPTIONS if is_beam else ("max_rules",):
            if getattr(self, name) != getattr(RuleSettings, name):
                other = format_option("learner", "foil" if is_beam else "beam")
                raise CorpusError(f"{format_option(name)} applies only to {other}.")

    def get_max_conditions(self) -> int:
        """Return `max_conditions`, or the learner's default if it is None."""
        return self.max_conditions or DEFAULT_MAX_CONDITIONS[self.learner]

    def get_min_precision(self, target_class: str) -> float:
        """Return `min_precision`, or the default for `target_class` if it is None."""
        if self.min_precision is not None:
            return self.min_precision
        if self.learner == SearchMethod.FOIL:
            return MIN_PRECISION
        return PAPER_PRECISIONS.get(target_class, MIN_PRECISION)


PAPER_SETTINGS = RuleSettings(vocabulary=VocabularyName.PAPER, learner=SearchMethod.FOIL)
