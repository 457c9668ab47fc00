"""Time every feature through the command line, Python and the dashboard.

    python -m benchmarks.features DIRECTORY... [--only NAME;...] [--through cli,python,...]

Each directory holds scores and match files of several works; give a small and a large one. Every
feature runs in a process of its own, whose workers count towards its memory. A command's time
includes starting Python; a call's time does not. A page's memory is the server's peak so far.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import corpus
from benchmarks.feature_list import (
    BenchmarkSubject,
    TimedFeature,
    build_ingest_feature,
    list_features,
)
from benchmarks.measuring import run_monitored

INTERFACES = ("cli", "python", "dashboard")
STORE = "corpus.duckdb"
_REPEAT_COUNT = 7
_CALL = """
import sys
sys.path.insert(0, {!r})
from benchmarks.features import time_python_call
time_python_call(*sys.argv[1:])
"""

Row = dict[str, object]


def time_python_call(name: str, subject_json: str) -> None:
    """Run in a feature's own process: print the seconds that its Python call takes."""
    warnings.simplefilter("ignore")
    db = corpus.open(STORE, progress=False)
    feature = (
        build_ingest_feature(subject_json)
        if name == "ingest"
        else list_features(BenchmarkSubject(**json.loads(subject_json)))[name]
    )
    times = []
    for _ in range(_REPEAT_COUNT if feature.is_repeatable else 1):
        started = time.perf_counter()
        feature.call(db)
        times.append(time.perf_counter() - started)
    print(statistics.median(times))


def time_feature(
    directory: Path, interface: str, name: str, feature: TimedFeature, subject_json: str
) -> Row:
    (directory / "out").mkdir(parents=True, exist_ok=True)
    if interface == "cli":
        row = run_monitored(
            [sys.executable, "-m", "corpus", "--db", STORE, *feature.command], directory
        )
    else:
        script = _CALL.format(str(Path(__file__).resolve().parents[1]))
        with tempfile.TemporaryFile("w+") as printed:
            row = run_monitored(
                [sys.executable, "-c", script, name, subject_json], directory, printed
            )
            printed.seek(0)
            row["seconds"] = None if row["error"] else round(float(printed.read()), 3)
    shutil.rmtree(directory / "out")
    return {"feature": name, "interface": interface} | row


def time_interface(
    source: Path, directory: Path, interface: str, should_run: Callable[[str], bool]
) -> Iterator[Row]:
    """Run the features in order, on the store in `directory`. Pages use the commands' store."""
    if not (directory / STORE).exists():
        through = "python" if interface == "python" else "cli"
        yield time_feature(
            directory, through, "ingest", build_ingest_feature(str(source)), str(source)
        )
    db = corpus.open(directory / STORE, progress=False)
    subject = BenchmarkSubject.from_store(db, directory / "typical")
    if interface == "dashboard":
        yield from _time_pages(db, subject, should_run)
        return
    for name, feature in list_features(subject).items():
        if should_run(name):
            yield time_feature(directory, interface, name, feature, json.dumps(asdict(subject)))


def _time_pages(db, subject: BenchmarkSubject, should_run: Callable[[str], bool]) -> Iterator[Row]:
    from benchmarks.pages import READY, time_pages
    from corpus.store import Store

    def edit() -> None:
        db.unlink(subject.performance, subject.note)
        db.undo()

    titles = [title for title in READY if should_run(f"page {title}")]
    for kind in ("rules", "trees"):
        if kind.title() in titles and kind not in list(db.models().get("model", [])):
            db.learn(kind, subject.dataset, kind)
    for row in time_pages(Store(db.path), titles, edit) if titles else ():
        yield {"feature": row["feature"], "interface": "dashboard"} | row


def add_filter_arguments(parser: argparse.ArgumentParser, interfaces: tuple[str, ...]) -> None:
    def parse_prefixes(text: str) -> tuple[str, ...]:
        return tuple(text.split(";"))

    parser.add_argument("--only", type=parse_prefixes, default=("",), help="Beginnings of names.")
    parser.add_argument("--skip", type=parse_prefixes, default=())
    parser.add_argument("--through", type=lambda text: text.split(","), default=interfaces)


def build_name_filter(arguments: argparse.Namespace) -> Callable[[str], bool]:
    return lambda name: name.startswith(arguments.only) and not name.startswith(arguments.skip)


def main() -> None:
    from corpus.reporting.tables import write_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=lambda text: Path(text).resolve())
    add_filter_arguments(parser, INTERFACES)
    arguments, rows = parser.parse_args(), []
    for source in arguments.directories:
        with tempfile.TemporaryDirectory() as temporary_directory:
            for interface in arguments.through:
                directory = Path(temporary_directory, "python" if interface == "python" else "cli")
                for row in time_interface(
                    source, directory, interface, build_name_filter(arguments)
                ):
                    rows.append({"input": source.name} | row)
                    print(*rows[-1].values(), file=sys.stderr)
    write_table(sorted(rows, key=lambda row: -(row["seconds"] or 0)), sys.stdout)
    sys.exit(any(row.get("error") for row in rows))


if __name__ == "__main__":
    main()
