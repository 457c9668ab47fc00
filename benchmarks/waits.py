"""Wall-clock times of learning, analysis, rendering and the studies on the public corpora.

    python -m benchmarks.waits DATA_DIRECTORY

DATA_DIRECTORY holds batik/, vienna4x22/ and weimar/. Commands are timed as whole processes. Run it
twice after installing: the first run compiles the kernels.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.feature_list import STUDIES
from benchmarks.measuring import run_monitored
from corpus.store import Store
from corpus.workflows.render import render_score

COMMANDS = (
    "analyze --on batik",
    "learn rules --on batik --name rules --folds 4",
    "learn trees --on weimar --name trees",
    "learn kth --on batik --name kth",
    "learn multilevel --on batik --name multilevel",
    "study melody-lead --on vienna4x22",  # The first study also analyzes the scores.
    *(f"study {name} --on vienna4x22{plot}" for name in STUDIES for plot in ("", " --plot a.png")),
)
MOVEMENTS = ("kv332_1", "kv284_3")  # A usual one, and the longest.


def time_rendering(store: Store, model: str, score: Path) -> str:
    output_path, times = store.path.with_name("played.mid"), []
    for _ in range(3):
        started = time.perf_counter()
        rendered = render_score(store, model, score, output_path=output_path, overwrite=True)
        times.append(time.perf_counter() - started)
    return f"{median(times):6.2f} s  {model} plays {rendered.summarize()['notes']:,} notes"


def main(data: Path, directory: Path) -> None:
    store = Store(directory / "corpus.duckdb")
    sources = [str(data / name) for name in ("batik", "vienna4x22", "weimar")]
    for arguments in [["ingest", *sources], *map(str.split, COMMANDS)]:
        row = run_monitored(
            [sys.executable, "-m", "corpus", "--db", str(store.path), *arguments], directory
        )
        line = "{seconds:6.2f} s {cpu_sec:5.1f} CPU s {peak_mb:5} MB ".format_map(row)
        print(line, *arguments, row["error"] or "", flush=True)
    for model in ("rules", "trees", "kth", "multilevel"):
        for name in MOVEMENTS:
            print(time_rendering(store, model, data / "batik/scores" / f"{name}.musicxml"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]).resolve(), Path(temporary_directory))
