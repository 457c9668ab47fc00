"""Measure the note matcher: accuracy, confidence, robustness and growth.

    python -m benchmarks.matching DATA [--more MORE_ASAP] [--parts accuracy ...]

By default each work is matched with trees fitted on other works, which takes some minutes.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import matching_edits as edits
from corpus.matching.comparison import ComparedAlignment, MatchComparison, compare_matches
from corpus.matching.matcher import AlignmentError, align
from corpus.music.alignment import MATCH, Alignment, Links
from corpus.music.performance import PlayedNotes
from corpus.music.score import Score
from corpus.music.versioning.relink import get_link_keys
from training.matching_data import MatchingCase, load_matching_cases
from training.splits import BATIK

REVIEWED_FRACTION = 0.03
MatchFunction = Callable[[MatchingCase, PlayedNotes], Alignment]


def group_cases(cases: Sequence[MatchingCase]) -> dict[str, list[MatchingCase]]:
    groups = defaultdict(list)
    for case in cases:
        groups[case.group].append(case)
    return groups


def compute_pooled_f1(results: Sequence[MatchComparison]) -> float:
    shared = sum(result.shared_count for result in results)
    return 2 * shared / (2 * shared + sum(result.mismatch_count for result in results))


def report_accuracy(cases: Sequence[MatchingCase], match: MatchFunction) -> None:
    print("set             files  wrong pairs      F1  worst F1  right path  errors reached by 3%")
    for group, set_cases in group_cases(cases).items():
        predicted = [match(case, case.played) for case in set_cases]
        results = [case.compare(a) for case, a in zip(set_cases, predicted, strict=True)]
        paths = sum(map(_has_right_path, set_cases, predicted, strict=True))
        error_confidences = list(
            map(_find_error_confidences, set_cases, predicted, results, strict=True)
        )
        confidences = [alignment.links.confidence for alignment in predicted]
        overall = _compute_error_recall(
            [np.concatenate(error_confidences)], [np.concatenate(confidences)]
        )
        print(
            f"{group:14} {len(set_cases):6} {sum(result.mismatch_count for result in results):12,}"
            f" {compute_pooled_f1(results):7.4f} {min(result.f1 or 0 for result in results):9.4f}"
            f" {paths:11}  {overall:.1%} of the set's notes,"
            f" {_compute_error_recall(error_confidences, confidences):.1%} of each file's"
        )


def _has_right_path(case: MatchingCase, predicted: Alignment) -> bool:
    """Compare paths. A reference says nothing of the bars in which it lists no note."""
    listed = predicted.path[np.isin(predicted.path, case.reference.path)]
    return np.array_equal(predicted.path if case.group == BATIK else listed, case.reference.path)


def _find_error_confidences(
    case: MatchingCase, predicted: Alignment, result: MatchComparison
) -> np.ndarray:
    """Return, for each wrong pair, the lower confidence of the rows that hold its two notes."""
    links = predicted.links
    wrong = Links.concatenate(
        [case.reference.links.take(result.only_first), links.take(result.only_second)]
    )
    lowest = np.ones(len(wrong))
    for row_keys, error_keys in (
        (links.played_index, wrong.played_index),
        (get_link_keys(links), get_link_keys(wrong)),
    ):
        confidence = dict(zip(row_keys.tolist(), links.confidence, strict=True))
        lowest = np.minimum(lowest, [confidence.get(key, 1.0) for key in error_keys.tolist()])
    return lowest


def _compute_error_recall(at_errors: list[np.ndarray], confidences: list[np.ndarray]) -> float:
    limits = [np.sort(values)[int(REVIEWED_FRACTION * len(values))] for values in confidences]
    return float(np.mean(np.concatenate(list(map(np.less, at_errors, limits, strict=True)))))


def report_robustness(cases: Sequence[MatchingCase], match: MatchFunction) -> None:
    print("set            edit                        F1  files under .98")
    for group, set_cases in group_cases(cases).items():
        for edit in (
            edits.cut_passage,
            edits.add_restart,
            edits.add_false_start,
            edits.extract_middle_third,
        ):
            rng, results = np.random.default_rng(0), []
            for case in set_cases:
                edited = edit(ComparedAlignment(case.score, case.played, case.reference), rng)
                try:
                    predicted = match(case, edited.played)
                except AlignmentError:
                    predicted = Alignment(case.reference.path, Links.from_arrays())
                results.append(
                    compare_matches(edited, ComparedAlignment(case.score, edited.played, predicted))
                )
            low = sum((result.f1 or 0) < 0.98 for result in results)
            print(
                f"{group:14} {edit.__name__:22} {compute_pooled_f1(results):7.4f}"
                f"  {low} of {len(set_cases)}"
            )


def report_growth(cases: Sequence[MatchingCase], match: MatchFunction) -> None:
    """Align ever more of Batik's movements as one piece, each size in a new process."""
    movements = [
        ComparedAlignment(case.score, case.played, case.reference)
        for case in group_cases(cases)[BATIK]
        if not any(case.score.measures.jumps)
    ]
    totals = np.cumsum([len(movement.played) for movement in movements])
    print("played notes  matched  CPU s  peak MB of the process")
    for notes in (10_000, 20_000, 40_000, 80_000):
        score, played = edits.concatenate_pieces(movements[: np.searchsorted(totals, notes) + 1])
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            matched, seconds, peak_mb = pool.submit(_measure_alignment, score, played).result()
        print(f"{len(played):12,} {matched:8.1%} {seconds:6.2f}  {peak_mb:.0f}")


def _measure_alignment(score: Score, played: PlayedNotes) -> tuple[float, float, float]:
    align(score, played.take(slice(200)))  # Loads the kernels.
    start = time.process_time()
    matched = np.sum(align(score, played).links.kind == MATCH) / len(played)
    seconds = time.process_time() - start
    status = Path("/proc/self/status").read_text()
    return matched, seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main() -> None:
    parts = {
        part.__name__.removeprefix("report_"): part
        for part in (report_accuracy, report_robustness, report_growth)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with batik, vienna4x22 and asap")
    parser.add_argument(
        "--more", type=Path, help="directory with more of ASAP, and its metadata.csv"
    )
    parser.add_argument("--parts", nargs="+", choices=[*parts], default=[*parts])
    parser.add_argument("--shipped", action="store_true", help="use the trees that ship")
    arguments = parser.parse_args()
    cases = load_matching_cases(arguments.data, arguments.more)
    forests = {}
    if not arguments.shipped and {"accuracy", "robustness"} & set(arguments.parts):
        from training.matching import fit_held_out

        forests = fit_held_out(cases)

    def match(case: MatchingCase, played: PlayedNotes) -> Alignment:
        # The works set aside have no trees of their own: those that ship never saw them.
        return align(case.score, played, ensembles=forests.get(case.work))

    for name in arguments.parts:
        print(f"\n{name.capitalize()}")
        parts[name](cases, match)


if __name__ == "__main__":
    main()
