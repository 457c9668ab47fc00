"""Measure how much a false start or a restart changes `rubato` in `corpus study tempo`.

python -m benchmarks.matching_restarts DATA [--every N]
"""

import argparse
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import corpus
from benchmarks.matching_edits import add_abandoned_attempt
from corpus.formats.midi import write_midi
from corpus.matching.comparison import ComparedAlignment
from corpus.music.performance import Performance, PlayedNotes
from training.matching_data import MatchingCase, load_matching_cases

MAX_CHANGE = 0.005


def generate_takes(case: MatchingCase) -> Iterator[tuple[str, PlayedNotes]]:
    """Yield the name and the notes of the complete take, and of each edited copy."""
    yield "complete", case.played
    whole, count = ComparedAlignment(case.score, case.played, case.reference), len(case.played)
    spans = [(0, stop) for stop in (3, 10, 40, count // 3, count * 19 // 20)]
    spans += [(count * 2 // 5, count * 2 // 5 + length) for length in (10, count // 8)]
    rng = np.random.default_rng(0)
    for first, stop in spans:
        for pause_sec in (0, 3):
            name = f"{'restart' if first else 'false_start'}_{stop - first}_pause_{pause_sec}"
            yield name, add_abandoned_attempt(whole, first, stop, pause_sec, rng).played


def measure_changes(case: MatchingCase) -> dict[str, float]:
    """Return the change of `rubato` for each edited copy."""
    with TemporaryDirectory() as temporary:
        directory = Path(temporary, "takes")
        directory.mkdir()
        shutil.copy(case.score_path, directory)
        for name, played in generate_takes(case):
            (directory / f"{name}.mid").write_bytes(write_midi(Performance(played)))
        db = corpus.open(Path(temporary, "corpus.duckdb"), progress=False)
        db.ingest(directory, align=True)
        rows = db.study("tempo", "takes")
    names = [name.rpartition("/")[2] for name in rows.performance]
    rubato = dict(zip(names, rows.rubato, strict=True))
    return {name: abs(rubato[name] - rubato["complete"]) for name, _ in generate_takes(case)}


def report_changes(cases: Sequence[MatchingCase]) -> None:
    changes: dict[str, list[float]] = {"false_start": [], "restart": []}
    for case in cases:
        for name, change in measure_changes(case).items():
            if name != "complete":
                changes["restart" if name.startswith("restart") else "false_start"].append(change)
            if change >= MAX_CHANGE:
                print(f"{case.midi_path.stem} {name}: {change:.3f}", flush=True)
    for kind, values in changes.items():
        passed_count = sum(value < MAX_CHANGE for value in values)
        print(
            f"{kind}: {passed_count} of {len(values)} under {MAX_CHANGE}, at most {max(values):.3f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="directory with batik, vienna4x22 and asap")
    parser.add_argument("--every", type=int, default=22, help="use only every Nth performance")
    arguments = parser.parse_args()
    report_changes(load_matching_cases(arguments.data, None)[:: arguments.every])


if __name__ == "__main__":
    main()
