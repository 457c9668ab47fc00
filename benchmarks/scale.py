"""Print a table of every feature's time on 1,000 and on 10,000 synthetic performances.

    python -m benchmarks.scale DATA_DIRECTORY WORK_DIRECTORY [--only NAME;...] [--sizes 1000,10000]

The work directory keeps the files, the stores and the times, so that a later run can repeat single
rows. A whole run takes about an hour and 40 GB of disk.
"""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.features import add_filter_arguments, build_name_filter, time_interface
from benchmarks.large_corpus import write_large_corpus

# In a command, starting Python would hide these.
TIMED_IN_PYTHON = ("sql, one's", "correction", "undo, correction")


def measure(arguments: argparse.Namespace, size: int, log: Path) -> None:
    directory, is_selected = arguments.work / str(size), build_name_filter(arguments)
    if not (directory / "large").exists():
        write_large_corpus(arguments.data, directory / "large", size)
    for interface in arguments.through:

        def should_run(name: str, interface: str = interface) -> bool:
            return is_selected(name) and name.startswith(TIMED_IN_PYTHON) == (interface == "python")

        for row in time_interface(directory / "large", directory, interface, should_run):
            with log.open("a") as lines:
                print(json.dumps({"size": size} | row), file=lines)
            print(size, *row.values(), file=sys.stderr)


def print_table(log: Path) -> None:
    rows = [json.loads(line) for line in log.read_text().splitlines()]
    latest = {(row["feature"], row["size"]): row for row in rows}
    small, large = min(size for _, size in latest), max(size for _, size in latest)
    print(f"| Feature | {small:,}: s | {large:,}: s | Ratio | Peak GB |\n|---|---|---|---|---|")
    for name in dict.fromkeys(name for name, _ in latest):
        size_rows = [latest.get((name, size), {}) for size in (small, large)]
        first, last = (row.get("error") or row.get("seconds") for row in size_rows)
        is_timed = isinstance(first, float) and isinstance(last, float)
        ratio = f"{last / first:.1f}" if is_timed else ""
        peak = f"{size_rows[1]['peak_mb'] / 1000:.1f}" if size_rows[1] else ""
        print(f"| {name} | {first or ''} | {last or ''} | {ratio} | {peak} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "work"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=(1000, 10_000))
    add_filter_arguments(parser, ("cli", "python", "dashboard"))
    arguments = parser.parse_args()
    log = arguments.work / "times.jsonl"
    for size in arguments.sizes:
        measure(arguments, int(size), log)
    print_table(log)


if __name__ == "__main__":
    main()
