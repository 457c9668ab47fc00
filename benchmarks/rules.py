"""Time PLCG beside wittgenstein's RIPPER on the same notes, attributes and six classes.

    python -m benchmarks.rules STORE SET

RIPPER takes several minutes on Batik. Both learners are scored on their training notes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import wittgenstein

from corpus.learning import fit_and_score
from corpus.learning.rules.learner import RuleLearner
from corpus.learning.rules.settings import PAPER_SETTINGS
from corpus.learning.rules.table import NoteTable
from corpus.learning.rules.vocabulary import CLASSES, PAPER
from corpus.store import Store
from corpus.store.tables.sets import find_set
from corpus.workflows.models import SetReader


def time_command(store: Store, on: str) -> float:
    """Run `corpus learn rules` as a whole process, on a copy of the store."""
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copy(store.path, Path(directory) / "copy.duckdb")
        arguments = ["--db", str(copy), "learn", "rules", "--on", on, "--name", "benchmark"]
        arguments += ["--vocabulary", "paper", "--learner", "foil"]
        before = os.times()
        subprocess.run([sys.executable, "-m", "corpus", *arguments], check=True)
        after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def to_dataframe(table: NoteTable) -> pd.DataFrame:
    """Return the attributes for RIPPER, with missing values as a level of their own."""
    frame = pd.DataFrame()
    for name in PAPER.attributes:
        column = table.columns[name]
        if column.kind == "number" and name not in PAPER.nominal:
            frame[name] = np.nan_to_num(column.to_floats(), nan=-1)
        else:
            frame[name] = np.array([*map(str, column.levels), "none"])[column.codes]
    return frame


def time_ripper(table: NoteTable, frame: pd.DataFrame, target_class: str) -> float:
    column = table.columns[target_class]
    is_labelled = column.codes < len(column.levels)
    notes, labels = frame[is_labelled], column.levels[column.codes[is_labelled]].astype(int)
    learner = wittgenstein.RIPPER(random_state=0)
    start = time.process_time()
    learner.fit(notes, labels, pos_class=1)
    elapsed_sec = time.process_time() - start
    predicted = np.array(learner.predict(notes), bool)
    tp = labels[predicted].sum()
    print(
        f"RIPPER {target_class}: {elapsed_sec:.1f} s, {len(learner.ruleset_.rules)} rules, "
        f"coverage {tp / labels.sum():.3f}, precision {tp / max(predicted.sum(), 1):.3f}",
        flush=True,
    )
    return elapsed_sec


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Store)
    parser.add_argument("set")
    arguments = parser.parse_args()
    with arguments.store.read() as session:
        performance_set = find_set(session, arguments.set)
    learner = RuleLearner(PAPER_SETTINGS)
    table = learner.read_data(SetReader(arguments.store, performance_set))

    start = time.process_time()
    fit_and_score(learner, table)
    learner_sec = time.process_time() - start
    command_sec = time_command(arguments.store, arguments.set)
    print(f"PLCG: {learner_sec:.2f} s of CPU; the whole command: {command_sec:.2f} s", flush=True)
    frame = to_dataframe(table)
    ripper_sec = sum(time_ripper(table, frame, name) for name in CLASSES)
    print(
        f"RIPPER: {ripper_sec:.0f} s of CPU, {ripper_sec / learner_sec:.0f}× PLCG "
        f"and {ripper_sec / command_sec:.0f}× the whole command"
    )


if __name__ == "__main__":
    main()
