"""Time corrections and their undoing, on the longest performance in a copy of a store.

python -m benchmarks.corrections PATH/TO/corpus.duckdb
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from corpus.store import Store
from corpus.workflows.curation import history, labels, matches

ROUNDS, PROCESS_COUNT = 15, 5
FIRST_CORRECTION = """
import sys, time, corpus
db = corpus.open(sys.argv[1])
wall, cpu = time.perf_counter(), time.process_time()
db.unlink(sys.argv[2], sys.argv[3])
print(1000 * (time.perf_counter() - wall), 1000 * (time.process_time() - cpu))
"""


def main(source: Path, directory: Path) -> None:
    store = Store(shutil.copy(source, directory / "copy.duckdb"))
    with store.read() as session:
        ((name, count),) = session.fetch_rows(
            "SELECT performance, note_count FROM performances WHERE alignment_id IS NOT NULL"
            " ORDER BY note_count DESC LIMIT 1"
        )
        pairs = session.fetch_rows(
            "SELECT score_note_id, played_index FROM notes"
            " WHERE performance = ? AND match_kind = 'match' ORDER BY played_index",
            [name],
        )
    edits: dict[str, Callable[[int], object]] = {
        "unlink": lambda index: matches.unlink_notes(store, name, pairs[index][0]),
        "link": lambda index: matches.link_notes(store, name, *pairs[index]),
        "melody": lambda index: labels.set_melody(store, name, pairs[index][0]),
        "label": lambda index: labels.add_score_label(store, name, "harmony", index, "V7"),
        "beat": lambda index: labels.add_time_label(store, name, "beat", index),
        "undo": lambda index: history.undo_revision(store, performance=name),
    }
    print(f"{name}, {count} played notes. Medians of {ROUNDS}:")
    for label, edit in edits.items():
        wall_ms, cpu_ms = [], []
        for index in range(ROUNDS):
            wall, cpu = time.perf_counter(), time.process_time()
            edit(index)
            wall_ms.append(1000 * (time.perf_counter() - wall))
            cpu_ms.append(1000 * (time.process_time() - cpu))
        wall, cpu = statistics.median(wall_ms), statistics.median(cpu_ms)
        print(f"{label:8}{wall:6.0f} ms{cpu:6.0f} ms of CPU")
    timings = [
        subprocess.check_output([sys.executable, "-c", FIRST_CORRECTION, store.path, name, note_id])
        for note_id, _ in pairs[ROUNDS : ROUNDS + PROCESS_COUNT]
    ]
    wall, cpu = (statistics.median(float(row.split()[side]) for row in timings) for side in (0, 1))
    print(f"First unlink after corpus.open, median of {PROCESS_COUNT} new processes:")
    print(f"{'':8}{wall:6.0f} ms{cpu:6.0f} ms of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]), Path(temporary_directory))
