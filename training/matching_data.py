"""Performances with reference alignments, for fitting and measuring the note matcher."""

from dataclasses import dataclass
from pathlib import Path

from corpus.matching.comparison import ComparedAlignment, MatchComparison, compare_matches
from corpus.music.alignment import Alignment
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from training.splits import SplitEntry, load_splits

TUNING, HELD_OUT = "more: tuning", "more: aside"  # Groups besides the names of the corpora.


@dataclass(frozen=True, eq=False)
class MatchingCase:
    group: str
    work: str
    score_path: Path
    midi_path: Path
    match_path: Path
    score: Score
    played: PlayedNotes
    reference: Alignment

    def compare(self, alignment: Alignment) -> MatchComparison:
        """Return the agreement of `alignment` with the reference."""
        return compare_matches(
            *(ComparedAlignment(self.score, self.played, a) for a in (self.reference, alignment))
        )


def load_matching_cases(data_directory: Path, extra_directory: Path | None) -> list[MatchingCase]:
    """Return the robustly aligned performances in the splits.

    The benchmark subset is read from the three corpora in `data_directory`, and the further ASAP
    performances from `extra_directory`. Those that do not train the matcher form `HELD_OUT`.
    """
    cases = []
    for entry in load_splits():
        directory = data_directory / entry.corpus if entry.is_benchmark else extra_directory
        if entry.is_robust and directory:
            cases.append(load_matching_case(entry, directory))
    return cases


def load_matching_case(entry: SplitEntry, directory: Path) -> MatchingCase:
    """Return `entry` from its corpus in `directory`."""
    extra_group = TUNING if "forests" in entry.trains else HELD_OUT
    group = entry.corpus if entry.is_benchmark else extra_group
    score, performance, reference = entry.read_files(directory)
    score_path, midi_path, match_path = (directory / path for path in entry.paths)
    return MatchingCase(
        group, entry.work, score_path, midi_path, match_path, score, performance.notes, reference
    )
