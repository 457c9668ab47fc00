"""Rebuild pretrained parameter files from the corpora that `corpus fetch` put in DATA."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from corpus.errors import CorpusError
from corpus.ml.conv_training import require_torch
from corpus.pretrained.registry import PRETRAINED_MODELS
from training.splits import SplitEntry, load_splits
lazy from training import analysis, matching, notation
lazy from training.beats import fitting as beats

# Takes the entries, the data directory and the scale, and returns an .npz file.
type Trainer = Callable[[Sequence[SplitEntry], Path, float], bytes]


def list_trainers() -> dict[str, Trainer]:
    """Return each file's trainer. `lengths` is last, since it uses `hands` and `rhythm`."""
    return {
        "tonal": analysis.train_tonal,
        "melody": analysis.train_melody,
        "forests": matching.train_forests,
        "beats": beats.train_tracker,
    } | {name: partial(notation.train_task, name) for name in notation.TASKS}


def train_models(
    name: str, data_directory: Path, output_directory: Path, splits: list[SplitEntry], scale: float
) -> None:
    """Write the parameter file `name`, or all of them, to `output_directory`."""
    require_torch()
    trainers = {key: train for key, train in list_trainers().items() if name in (key, "all")}
    entries = {key: [entry for entry in splits if key in entry.trains] for key in trainers}
    for key in trainers:  # Fail before the first model is trained, not an hour later.
        _check_files(key, entries[key], data_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    for key, train in trainers.items():
        model = replace(PRETRAINED_MODELS[key], directory=output_directory)
        path = output_directory / model.file_name
        path.write_bytes(train(entries[key], data_directory, scale))
        PRETRAINED_MODELS[key] = model  # Later trainers use the new parameters.
        work_count = len(model.training_works.names)
        print(f"{path}: {len(entries[key])} performances of {work_count} works", flush=True)


def _check_files(name: str, entries: Sequence[SplitEntry], data_directory: Path) -> None:
    if not entries:
        raise CorpusError(f"The splits list no performance that trains {name!r}.")
    required = [(entry.corpus, path) for entry in entries for path in entry.paths]
    if name == "tonal":
        required += [(analysis.DCML, analysis.get_harmony_path(entry)) for entry in entries]
    for corpus, path in required:
        directory = data_directory / corpus
        if not (directory / path).is_file():
            raise CorpusError(
                f"{directory / path} is missing. Run `corpus fetch {corpus} -o {directory}`."
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("model", choices=["all", *PRETRAINED_MODELS])
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("trained"),
        help="output directory (default: trained); corpus/pretrained replaces the shipped files",
    )
    parser.add_argument("--splits", type=Path, help="a CSV file like training/splits.csv")
    parser.add_argument("--scale", type=float, default=1, help="fraction of the training steps")
    options = parser.parse_args()
    if not 0 < options.scale < float("inf"):
        parser.error(f"--scale must be a positive number, not {options.scale}.")
    try:
        splits = load_splits(options.splits)
        train_models(options.model, options.data, options.output, splits, options.scale)
    except (CorpusError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
