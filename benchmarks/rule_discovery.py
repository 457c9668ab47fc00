"""Held-out figures of the default rule learner on Batik, and the same rules on other sets.

It works on a copy of the store. The shipped tonal model was fitted on Batik's harmony labels. For
analyses that never saw their sonata, give `--analysis-folds` the output directory of
`corpus fit-analysis tonal --on batik --folds 4`.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from corpus.learning.rules.learner import RuleLearner
from corpus.learning.rules.settings import PAPER_PRECISIONS, RuleSettings
from corpus.learning.rules.vocabulary import LabelSource
from corpus.store import Store
from corpus.workflows.analyze_fitting import analyze_held_out
from corpus.workflows.models import evaluate_model, train_model


def print_metrics(title: str, rows: list[dict]) -> None:
    print(f"{title}: mean coverage {sum(row['coverage'] for row in rows) / len(rows):.3f}")
    for row in rows:
        name, precision = row["target_class"], row["precision"] or 0
        warning = "" if precision >= PAPER_PRECISIONS[name] else "  below the paper's precision"
        print(f"  {name:9}{row['rules']:3} rules  {row['coverage']:.3f} ({precision:.3f}){warning}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--analysis-folds", type=Path)
    parser.add_argument("--labels", type=LabelSource, default=LabelSource.COMPUTED)
    parser.add_argument("--max-rules", type=int, default=RuleSettings.max_rules)
    parser.add_argument("--max-conditions", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--also-on", nargs="*", default=[])
    arguments = parser.parse_args()
    settings = RuleSettings(
        labels=arguments.labels,
        max_rules=arguments.max_rules,
        max_conditions=arguments.max_conditions,
        seed=arguments.seed,
    )
    with tempfile.TemporaryDirectory() as directory:
        store = Store(shutil.copy(arguments.store, Path(directory) / "copy.duckdb"))
        if arguments.analysis_folds:
            analyze_held_out(store, "batik", arguments.analysis_folds)
        wall_sec, cpu_sec = time.perf_counter(), time.process_time()
        learned = train_model(store, RuleLearner(settings), "batik", "benchmark", fold_count=4)
        wall_sec, cpu_sec = time.perf_counter() - wall_sec, time.process_time() - cpu_sec
        print(f"{wall_sec:.1f} s; {cpu_sec:.1f} s of CPU, which is all with CORPUS_WORKERS=1")
        print_metrics("batik, held out", learned.rows)
        for name in arguments.also_on:
            print_metrics(name, evaluate_model(store, "benchmark", name).rows)


if __name__ == "__main__":
    main()
