"""Time `corpus ingest` beside partitura on Batik, and beside an older release on ASAP.

    python -m benchmarks.ingest BATIK [--asap DIRECTORY --baseline OLDER/bin/corpus]

ASAP's directory has its published layout, with the tables of note matches. Times are of whole
processes.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CORPUS = Path(sys.executable).with_name("corpus")

# The peer's cheapest way to load each file: no score is built from the match files.
PARTITURA = """
import sys, warnings
from pathlib import Path
import partitura
warnings.simplefilter("ignore")
directory = Path(sys.argv[1])
for path in directory.glob("scores/*.musicxml"):
    partitura.load_musicxml(path)
for path in directory.glob("midi/*.mid"):
    partitura.load_performance_midi(path)
for path in directory.glob("match/*.match"):
    partitura.load_match(path)
"""


def measure_wall_sec(*command: object, check: bool = True) -> float:
    started = time.perf_counter()
    subprocess.run([str(part) for part in command], check=check, capture_output=True)
    return time.perf_counter() - started


def measure_ingest_sec(executable: Path, paths: list[Path], run_count: int) -> float:
    """Return the median wall time of `run_count` ingests, each into a new store."""
    times_sec = []
    for _ in range(run_count):
        with tempfile.TemporaryDirectory() as directory:
            store = Path(directory, "corpus.duckdb")
            command = (executable, "--db", store, "ingest", *paths)
            # Version 0.1.0 refuses two of ASAP's scores, and stores the rest.
            times_sec.append(measure_wall_sec(*command, check=executable == CORPUS))
            if not store.exists():
                sys.exit(f"{executable} stored nothing from {paths[0]}.")
    return statistics.median(times_sec)


def compare_with_partitura(batik: Path, run_count: int) -> None:
    peer_sec = measure_wall_sec(sys.executable, "-c", PARTITURA, batik)
    print(f"Batik: partitura loads scores, MIDI and matches  {peer_sec:6.2f} s")
    for description, paths in {
        "the same files": [batik / name for name in ("scores", "midi", "match")],
        "those and the labels": [batik],
    }.items():
        ingest_sec = measure_ingest_sec(CORPUS, paths, run_count)
        print(
            f"Batik: corpus ingests {description:26} {ingest_sec:6.2f} s",
            f"{peer_sec / ingest_sec:.1f}x",
        )


def compare_with_baseline(asap: Path, baseline: Path, run_count: int) -> None:
    baseline_sec, ingest_sec = (
        measure_ingest_sec(executable, [asap], run_count) for executable in (baseline, CORPUS)
    )
    print(f"ASAP: the older release ingests {baseline_sec:23.2f} s")
    print(f"ASAP: corpus ingests {ingest_sec:34.2f} s  {baseline_sec / ingest_sec:.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batik", type=Path, nargs="?")
    parser.add_argument("--asap", type=Path)
    parser.add_argument("--baseline", type=Path, help="an older `corpus` executable")
    parser.add_argument("--runs", type=int, default=5, help="ingests whose median is printed")
    arguments = parser.parse_args()
    if (arguments.asap is None) != (arguments.baseline is None):
        parser.error("--asap and --baseline go together")
    if arguments.batik:
        compare_with_partitura(arguments.batik, arguments.runs)
    if arguments.asap:
        compare_with_baseline(arguments.asap, arguments.baseline, arguments.runs)
    help_sec = statistics.median(measure_wall_sec(CORPUS, "--help") for _ in range(9))
    print(f"corpus --help {help_sec:41.2f} s")


if __name__ == "__main__":
    main()
