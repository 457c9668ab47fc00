"""The figures of docs/methods/rendering.md and docs/guides/studies.md.

    python -m benchmarks.rendering STORE DATA [PART...]

STORE holds the datasets batik, vienna4x22 and asap, and DATA is their source directory. The
parts are accuracy, readable, booster, transfer, playing, recovery and average. They add models
to the store, so give it a copy. With --analysis-folds, the output of `corpus fit-analysis tonal
--folds 4`, Batik's harmony and phrases come from models that never saw the sonata. Times are CPU
seconds.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from corpus.errors import CorpusError
from corpus.formats.midi import read_midi, write_midi
from corpus.formats.scores import SCORE_SUFFIXES
from corpus.learning import RenderOptions, create_learner
from corpus.learning.expression import read_performance_targets, score_expression
from corpus.learning.kth.learner import KthLearner
from corpus.learning.kth.model import KthModel
from corpus.learning.kth.rules import RULES
from corpus.learning.multilevel.inputs import OneHotEncoding, stack_inputs
from corpus.learning.multilevel.learner import MELODY_COLUMNS
from corpus.learning.rules.learner import RuleLearner
from corpus.learning.trees.learner import TreeLearner
from corpus.learning.trees.settings import TreeSettings
from corpus.matching.comparison import ComparedAlignment, compare_matches
from corpus.matching.matcher import align
from corpus.ml.metrics import compute_r2
from corpus.music.performance import Performance
from corpus.music.unfolding import unfold
from corpus.rendering.features import TARGETS
from corpus.rendering.renderer import (
    MEAN_VELOCITY,
    VELOCITY_SPREAD,
    Rendering,
    compute_melody_targets,
    render,
)
from corpus.store import Store
from corpus.store.tables.sets import PerformanceSet, find_set
from corpus.workflows.analyze import ensure_analyses
from corpus.workflows.analyze_fitting import analyze_held_out
from corpus.workflows.browse.playback import MatchedPerformance
from corpus.workflows.curation.collections import create_collection, delete_collection
from corpus.workflows.models import (
    SetReader,
    create_predictor,
    list_models,
    load_model,
    train_model,
)
from corpus.workflows.papers.widmer2001.experiment import SETTINGS
from corpus.workflows.render import (
    compute_score_features,
    load_score_source,
    render_score,
    save_rendering,
)
from corpus.workflows.studies.registry import run_study
from corpus.workflows.studies.similarity import correlate_finite

BEST = "benchmark-multilevel"
CORPORA = ("batik", "vienna4x22", "asap")
FOLDS = 4


def train_best_model(store: Store) -> None:
    if BEST not in {row["model"] for row in list_models(store) if not row["is_stale"]}:
        train_model(store, create_learner("multilevel"), "batik", BEST)


def load_predictor(store: Store, name: str):
    return create_predictor(store, load_model(store, name), RenderOptions())


def read_batik(store: Store, columns):
    """Return Batik's scores with their targets, and the fold of each."""
    all_played = list(read_performance_targets(SetReader.from_name(store, "batik"), columns))
    return all_played, np.argmax(KthLearner().create_test_masks(all_played, FOLDS), axis=0)


def list_batik_models(store: Store) -> list[str]:
    return [row["model"] for row in list_models(store) if row["trained_on"] == "batik"]


def print_r2(name: str, values: list[float | None], suffix: str = "") -> None:
    print(f"{name:<24}", *(f"{value:7.3f}" for value in values), suffix, flush=True)


def report_accuracy(store: Store, data: Path) -> None:
    """R² on held-out sonatas."""
    for kind in ("kth", "multilevel"):
        start = time.process_time()
        learned = train_model(
            store, create_learner(kind), "batik", f"benchmark-{kind}", fold_count=FOLDS
        )
        rows = learned.rows
        print_r2(kind, [row["r2"] for row in rows], f"{time.process_time() - start:.0f} s")
    for name in ("deadpan", "marks"):
        print_r2(name, [row[f"{name}_r2"] for row in rows])
    for row in learned.details:
        print(row)


def report_booster(store: Store, data: Path) -> None:
    """R² of scikit-learn's boosted trees on the full vocabulary, with the same folds."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    all_played, fold_ids = read_batik(store, MELODY_COLUMNS)
    encoding = OneHotEncoding.from_tables(played.features.melody for played in all_played)
    encoded = [encoding.encode(played.features.melody) for played in all_played]
    inputs = np.hstack([stack_inputs(each, each) for each in encoded]).T
    fold_ids = np.repeat(fold_ids, [len(played.features.melody_rows) for played in all_played])
    start, scores = time.process_time(), []
    for target in TARGETS:
        values = np.concatenate([played.get_melody_targets(target)[0] for played in all_played])
        known, predicted = np.isfinite(values), np.zeros(len(values))
        for fold in range(FOLDS):
            booster = HistGradientBoostingRegressor(early_stopping=False)
            booster.fit(inputs[known & (fold_ids != fold)], values[known & (fold_ids != fold)])
            predicted[fold_ids == fold] = booster.predict(inputs[fold_ids == fold])
        scores.append(compute_r2(values[known], predicted[known]))
    print_r2("scikit-learn's booster", scores, f"{time.process_time() - start:.0f} s")


def report_readable(store: Store, data: Path) -> None:
    """R², with the same folds, of rules by the paper's settings and of a mean of 10 trees."""
    all_played, fold_ids = read_batik(store, None)
    learners = {
        "rules": RuleLearner(SETTINGS),
        "trees": TreeLearner(TreeSettings(trees=10)),
    }
    for kind, learner in learners.items():
        pairs = []
        for fold in range(FOLDS):
            name = f"benchmark-{kind}-{fold}"
            others = [
                played.performances[0]["performance"]
                for played in compress(all_played, fold_ids != fold)
            ]
            create_collection(store, name, others)
            train_model(store, learner, name, name)
            predictor = load_predictor(store, name)
            test_set = select_performances(
                store, "batik", lambda row, others=others: row.performance not in others
            )
            scores = read_performance_targets(SetReader(store, test_set), predictor.melody_columns)
            pairs += [(played, predictor) for played in scores]
            delete_collection(store, name)
        print_r2(kind, [row["r2"] for row in score_expression(pairs)])


def select_performances(store: Store, dataset: str, keep: Callable) -> PerformanceSet:
    with store.read() as session:
        return PerformanceSet(
            dataset, list(filter(keep, find_set(session, dataset).performances)), []
        )


def report_transfer(store: Store, data: Path) -> None:
    """Correlation of rendered with played velocities, over all voices, for other composers."""
    train_best_model(store)
    ensure_analyses(store, "asap")
    performance_set = select_performances(
        store, "asap", lambda row: row.piece.startswith(("Haydn", "Beethoven"))
    )
    for name in ["marks", *list_batik_models(store)]:
        predictor, predicted = load_predictor(store, name), []
        reader, columns = SetReader(store, performance_set), predictor.melody_columns
        for played in read_performance_targets(reader, columns, ["velocity"], all_voices=True):
            rendering = render(played.features, predictor.predict_expression(played.features))
            velocity = MatchedPerformance.from_rendering(rendering).get_note_values("velocity")
            predicted += [
                correlate_finite(velocity, played_velocity)
                for played_velocity in played.targets["velocity"]
            ]
        print(
            f"{name}: mean {np.mean(predicted):.3f}, each {np.round(predicted, 2).tolist()}",
            flush=True,
        )


def find_faults(rendering: Rendering, parsed: Performance) -> list[str]:
    """Check the MIDI file's notes against the score's."""
    sheet, notes = rendering.features, parsed.notes
    unfolded = unfold(sheet.score, sheet.path)
    written = sheet.score.notes.take(unfolded.written_index)
    strokes = set(zip(written.pitch, unfolded.onset_tick, written.grace_order, strict=True))
    written = sheet.score.notes.take(sheet.written_index)
    on_beat = (written.grace_order == 0) & ~written.has_mark("arpeggiate")
    by_key = notes.take(np.lexsort((notes.onset_sec, notes.pitch)))
    is_held_over = (by_key.offset_sec[:-1] > by_key.onset_sec[1:]) & (np.diff(by_key.pitch) == 0)
    checks = {
        "not every note once": Counter(p for p, _, _ in strokes) != Counter(notes.pitch),
        "time runs backwards": (np.diff(rendering.onset_sec[on_beat]) < 0).any(),
        "a note of no length": (notes.offset_sec <= notes.onset_sec).any(),
        "a stuck note": is_held_over.any(),
        "a velocity out of range": ((notes.velocity < 1) | (notes.velocity > 127)).any(),
    }
    return [fault for fault, is_present in checks.items() if is_present]


def report_playing(store: Store, data: Path) -> None:
    """Render every score file. Align and measure those of the three corpora."""
    train_best_model(store)
    counts, f1s = Counter(), {}
    suffixes = SCORE_SUFFIXES.keys() - {".mid", ".midi", ".match"}
    with TemporaryDirectory() as directory:
        rendering_store, renderings = Store(Path(directory, "renderings.duckdb")), {}
        for path in sorted(each for each in data.rglob("*") if each.suffix in suffixes):
            try:
                rendered = render_score(store, BEST, path)
            except CorpusError as error:
                print(f"refused: {error}")
                counts["refused"] += 1
                continue
            rendering = rendered.rendering
            parsed = read_midi(write_midi(rendering.performance))
            counts["rendered"] += 1
            for fault in find_faults(rendering, parsed):
                print(f"{path}: {fault}", flush=True)
                counts[fault] += 1
            if path.relative_to(data).parts[0] in CORPORA:
                reference = ComparedAlignment(
                    rendering.score, rendering.performance.notes, rendering.alignment
                )
                predicted = ComparedAlignment(
                    rendering.score, parsed.notes, align(rendering.score, parsed.notes)
                )
                f1s[path] = compare_matches(reference, predicted)
                renderings[save_rendering(rendering_store, rendered)] = rendering
        print(dict(counts))
        shared, wrong = (
            sum(getattr(each, n) for each in f1s.values()) for n in ("shared", "wrong")
        )
        print(f"F1 over {len(f1s)} scores: {2 * shared / (2 * shared + wrong):.5f}; the worst:")
        for path in sorted(f1s, key=lambda path: f1s[path].f1)[:5]:
            print(f"  {f1s[path].f1:.4f} {path.relative_to(data)}")
        print_measured(rendering_store, renderings)


def print_measured(rendering_store: Store, renderings: dict[str, Rendering]) -> None:
    gaps = {"timing": [], "velocity": [], "articulation": [], "articulation, key not shared": []}
    measures = ["log_beat_period", "velocity", "log_articulation"]
    reader = SetReader.from_name(rendering_store, "renderings")
    for played in read_performance_targets(reader, None, measures):
        rendering = renderings[played.performances[0]["performance"]]
        timing, velocity, articulation = compute_melody_targets(
            rendering.features, rendering.expression
        ).values()
        expected = timing, MEAN_VELOCITY + VELOCITY_SPREAD * velocity, articulation
        for name, measure, values in zip(gaps, measures, expected, strict=False):
            gaps[name].append(np.abs(played.get_melody_targets(measure)[0] - values))
        is_free = ~rendering.is_limited[rendering.features.melody_rows]
        gaps["articulation, key not shared"].append(gaps["articulation"][-1][is_free])
    for name, parts in gaps.items():
        known, limit = np.concatenate(parts), 0.5 if name == "velocity" else 0.001
        known = known[np.isfinite(known)]
        print(f"{name}: {np.mean(known <= limit):.5f} of {len(known):,} notes within {limit}")


def report_recovery(store: Store, data: Path) -> None:
    """Render six movements with random KTH weights, and fit the weights to the renderings."""
    for seed in range(3):
        planted = np.random.default_rng(seed).uniform(0, 2, len(RULES)).round(2)
        options = RenderOptions(weights=dict(zip(RULES, planted, strict=True)))
        with TemporaryDirectory() as directory:
            rendering_store = Store(Path(directory, "planted.duckdb"))
            rendering_store.create()
            for path in sorted((data / "batik" / "scores").glob("*.musicxml"))[seed::7]:
                render_score(rendering_store, "kth-default", path, options, dataset="renderings")
            train_model(rendering_store, KthLearner(seed), "renderings", "fitted")
            predicted = load_predictor(rendering_store, "fitted")
        assert isinstance(predicted, KthModel)
        errors = dict(zip(RULES, np.abs(predicted.vector - planted).round(3).tolist(), strict=True))
        print(f"mean error {np.mean([*errors.values()]):.3f}: {errors}", flush=True)


def report_average(store: Store, data: Path) -> None:
    """Correlate the tempo of our averages with that of the corpus's own."""
    study = run_study(store, "average", "vienna4x22")
    for piece in ("Chopin_op38", "Chopin_op10_no3"):
        sheet = compute_score_features(store, load_score_source(store, f"vienna4x22/{piece}"), None)
        theirs = (data / "vienna4x22" / "midi" / f"{piece}_p23-average.mid").read_bytes()
        tempos = []
        for content in (write_midi(study.performance_builders[piece]()), theirs):
            parsed = read_midi(content)
            onsets_sec = MatchedPerformance.from_alignment(
                sheet, parsed, align(sheet.score, parsed.notes)
            ).get_note_values("onset_sec")
            rows = sheet.melody_rows
            tempos.append(np.diff(sheet.onset_quarter[rows]) / np.diff(onsets_sec[rows]))
        print(f"{piece}: r = {correlate_finite(*tempos):.4f} over {len(rows)} melody notes")


def main() -> None:
    parts = {
        part.__name__.removeprefix("report_"): part
        for part in (
            report_accuracy,
            report_readable,
            report_booster,
            report_transfer,
            report_playing,
            report_recovery,
            report_average,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Store)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--analysis-folds", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    if arguments.analysis_folds:
        analyze_held_out(arguments.store, "batik", arguments.analysis_folds)
    for name in arguments.parts:
        print(f"\n{name}: {parts[name].__doc__}", flush=True)
        parts[name](arguments.store, arguments.data)


if __name__ == "__main__":
    main()
