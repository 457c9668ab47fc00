"""Every feature as a command and as a Python call, in an order in which they can run.

The store has one dataset. Files go to the directory `out`, which is emptied after each feature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

AGGREGATE = "SELECT piece, match_kind, count(*), avg(velocity) FROM notes GROUP BY ALL"
STUDIES = ("average", "melody-lead", "staccato", "tempo", "boundaries")
LEARNERS = ("rules", "trees", "kth", "multilevel")
# The aligned performance of median length, among those that have a score file.
TYPICAL = """
    WITH listed AS (
        FROM performances SEMI JOIN (FROM source_files WHERE role = 'score') USING (piece_id)
        WHERE alignment_id IS NOT NULL
    )
    SELECT dataset, performance FROM listed
    ORDER BY abs(note_count - (SELECT median(note_count) FROM listed)), performance LIMIT 1"""


@dataclass(frozen=True)
class BenchmarkSubject:
    """A dataset, and one of its performances with a matched note, a score file and a MIDI file."""

    dataset: str
    performance: str
    note: str
    score: str
    midi: str

    @classmethod
    def from_store(cls, db, directory: Path):
        dataset, performance = db.sql(TYPICAL).iloc[0]
        query = "SELECT min(score_note_id) FROM melody_notes WHERE performance = ?"
        db.export(directory, performance, to=["midi", "musicxml"], overwrite=True)
        score, midi = (str(next(directory.rglob(name))) for name in ("*.musicxml", "*.mid"))
        return cls(dataset, performance, db.sql(query, [performance]).iloc[0, 0], score, midi)


@dataclass(frozen=True)
class TimedFeature:
    command: list[str]
    call: Callable[..., object]
    is_repeatable: bool = False  # Quick, and the same each time: timed by a median.


def build_ingest_feature(source: str) -> TimedFeature:
    return TimedFeature(["ingest", source], lambda db: db.ingest(source))


def list_features(subject: BenchmarkSubject) -> dict[str, TimedFeature]:
    return (
        _list_query_features(subject)
        | _list_curation_features(subject)
        | _list_file_features(subject)
        | _list_model_features(subject)
        | _list_bulk_features(subject)
    )


def _list_query_features(subject: BenchmarkSubject) -> dict[str, TimedFeature]:
    name = subject.performance.replace("'", "''")
    queries = {"aggregate": AGGREGATE} | {
        f"one's {view}": f"FROM {view} WHERE performance = '{name}'"
        for view in ("notes", "melody_notes", "full_notes", "hazan_notes", "expression_targets")
    }
    return {
        "analyze, set": TimedFeature(
            ["analyze", "--on", subject.dataset], lambda db: db.analyze(on=subject.dataset)
        )
    } | {
        f"sql, {label}": TimedFeature(["sql", query], lambda db, query=query: db.sql(query), True)
        for label, query in queries.items()
    }


def _list_curation_features(subject: BenchmarkSubject) -> dict[str, TimedFeature]:
    on, performance, note = subject.dataset, subject.performance, subject.note
    where = f"dataset = '{on}' AND hash(performance) % 2 = 0"
    return {
        "correction": TimedFeature(
            ["match", "unlink", performance, note], lambda db: db.unlink(performance, note)
        ),
        "diff, last revision": TimedFeature(["diff"], lambda db: db.diff(), True),
        "undo, correction": TimedFeature(["undo"], lambda db: db.undo()),
        "diff, all": TimedFeature(["diff", "0"], lambda db: db.diff(0)),
        "log": TimedFeature(["log"], lambda db: db.log(), True),
        "collection create": TimedFeature(
            ["collection", "create", "half", "--where", where],
            lambda db: db.create_collection("half", where=where),
        ),
        "collection show": TimedFeature(
            ["collection", "show", "half"], lambda db: db.collection("half")
        ),
        "collection delete": TimedFeature(
            ["collection", "delete", "half"], lambda db: db.delete_collection("half")
        ),
        "remove, dataset": TimedFeature(["remove", on], lambda db: db.remove(on)),
        "undo, removal": TimedFeature(["undo"], lambda db: db.undo()),
    }


def _list_file_features(subject: BenchmarkSubject) -> dict[str, TimedFeature]:
    score, midi = subject.score, subject.midi
    return {
        "align, file": TimedFeature(
            ["align", score, midi, "-o", "out/a.match"],
            lambda db: db.align_files(score, midi, "out/a.match"),
        ),
        "analyze, file": TimedFeature(["analyze", score], lambda db: db.analyze(score)),
        "beats, file": TimedFeature(["beats", midi], lambda db: db.beats(midi)),
        "extract, file": TimedFeature(
            ["extract", midi, "-o", "out/a.musicxml"],
            lambda db: db.extract_file(midi, "out/a.musicxml"),
        ),
    }


def _list_model_features(subject: BenchmarkSubject) -> dict[str, TimedFeature]:
    on, score, features_by_name = subject.dataset, subject.score, {}
    for kind in LEARNERS:
        features_by_name[f"learn {kind}"] = TimedFeature(
            ["learn", kind, "--on", on, "--name", kind],
            lambda db, kind=kind: db.learn(kind, on, kind),
        )
        features_by_name[f"evaluate {kind}"] = TimedFeature(
            ["evaluate", kind, "--on", on], lambda db, kind=kind: db.evaluate(kind, on)
        )
        features_by_name[f"render {kind}"] = TimedFeature(
            ["render", kind, score, "-o", "out/a.mid"],
            lambda db, kind=kind: db.render(kind, score, "out/a.mid"),
        )
    for name in STUDIES:
        features_by_name[f"study {name}"] = TimedFeature(
            ["study", name, "--on", on, "--plot", "out/a.png"],
            lambda db, name=name: db.study(name, on, plot="out/a.png"),
        )
    return features_by_name


def _list_bulk_features(subject: BenchmarkSubject) -> dict[str, TimedFeature]:
    on = subject.dataset
    features_by_name = {"check": TimedFeature(["check"], lambda db: db.check())}
    for suffix in ("parquet", "csv"):
        features_by_name[f"sql, all notes to {suffix}"] = TimedFeature(
            ["sql", "FROM notes", "-o", f"out/notes.{suffix}"],
            lambda db, suffix=suffix: db.export_sql("FROM notes", f"out/notes.{suffix}"),
        )
    for kind in ("parquet", "match", "tsv", "midi"):
        features_by_name[f"export {kind}"] = TimedFeature(
            ["export", "--to", kind, "-o", "out"], lambda db, kind=kind: db.export("out", to=kind)
        )
    return features_by_name | {
        "beats, set": TimedFeature(["beats", "--on", on], lambda db: db.track_beats(on)),
        "align, set": TimedFeature(
            ["align", "--on", on, "--beside"], lambda db: db.align(on, imported="beside")
        ),
    }
