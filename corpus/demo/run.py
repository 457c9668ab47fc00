"""`demo`: generate files, ingest them and learn rules, beside whatever the store holds."""

import json
from dataclasses import asdict, dataclass
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from corpus.demo.notation import build_score
from corpus.demo.pianist import PIANISTS, synthesize_performance
from corpus.demo.pieces import PIECES
from corpus.errors import CorpusError, NotFoundError
from corpus.formats.match import write_match
from corpus.formats.midi import write_midi
from corpus.formats.musicxml_writer import write_musicxml
from corpus.learning.base import TrainingResult
from corpus.learning.rules.learner import RuleLearner, RuleSetModel
from corpus.learning.rules.settings import PAPER_SETTINGS
from corpus.music.repeats import compute_full_path
from corpus.runtime.files import OutputPolicy
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Session, Store
from corpus.store.tables.items import has_real_performances, list_piece_names
from corpus.store.tables.models import load_stored_model
from corpus.store.tables.sets import list_set_names
from corpus.workflows.ingest.run import ingest
from corpus.workflows.models import train_model

DATASET = "demo"
MODEL = "demo-rules"
# Few and short rules, learned with nothing to compile or analyse first.
SETTINGS = PAPER_SETTINGS


@dataclass(frozen=True)
class DemoResult:
    """The stored model's name, and its rules with metrics on held-out works."""

    model_name: str
    learned: TrainingResult[RuleSetModel]


def run_demo(
    store: Store, *, keep: Path | None = None, progress: Progress = ignore_progress
) -> DemoResult:
    """Add the dataset `demo` and rules learned on it. `keep` is a directory for its files."""
    model_name = MODEL
    if store.exists():
        with store.read() as session:
            if _is_dataset_name_taken(session):
                raise CorpusError(
                    f"{store.path} already has a set named {DATASET!r} with other data in it. "
                    "Give the demo a store of its own: corpus --db demo.duckdb demo"
                )
            model_name = _choose_model_name(session)
    if keep:
        write_demo_files(keep)
    # The directory `keep` may hold other files, which don't belong in the dataset.
    with TemporaryDirectory(prefix="corpus-demo-") as directory:
        root = Path(directory)
        write_demo_files(root)
        # As uploads, so that the next run's temporary directory does not count as a move.
        report = ingest(store, [root], dataset=DATASET, progress=progress, upload_directory=root)
    if report.refusals:
        raise CorpusError(f"The demo's files did not load: {report.refusals[0]}")
    learned = train_model(
        store, RuleLearner(SETTINGS), DATASET, model_name, fold_count=len(PIECES), progress=progress
    )
    return DemoResult(model_name, learned)


def _is_dataset_name_taken(session: Session) -> bool:
    pieces = list_piece_names(session, DATASET)
    if not pieces:
        return DATASET in list_set_names(session)
    demo_pieces = {piece.file_stem for piece in PIECES}
    return has_real_performances(session, DATASET) or not pieces <= demo_pieces


def _choose_model_name(session: Session) -> str:
    """Return the first name that is unused or that holds the demo's own model."""
    # A setting of None is stored as the default that it resolves to.
    explicit = {key: value for key, value in asdict(SETTINGS).items() if value is not None}
    settings = json.loads(json.dumps(explicit))

    def is_usable(name: str) -> bool:
        try:
            stored = load_stored_model(session, name)
        except NotFoundError:
            return True
        return stored.trained_on == DATASET and settings.items() <= stored.parameters.items()

    return next(filter(is_usable, chain([MODEL], (f"{MODEL}-{number}" for number in count(2)))))


def write_demo_files(directory: Path) -> list[Path]:
    """Write `scores/`, `midi/` and `match/` into `directory`, and return the files' paths.

    The files are deterministic. Nothing is written if one of the paths has other content.
    """
    files = {directory.expanduser() / name: content for name, content in _generate_files().items()}
    for path, content in files.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == content):
            raise CorpusError(
                f"{path} exists and is not the demo's file. Move it, or choose another directory."
            )
    for path, content in files.items():
        OutputPolicy().write_bytes(path, content)
    return list(files)


def _generate_files() -> dict[str, bytes]:
    contents = {}
    for piece_number, piece in enumerate(PIECES, 1):
        score, score_name = build_score(piece), f"{piece.file_stem}.musicxml"
        path = compute_full_path(score.measures)
        contents[f"scores/{score_name}"] = write_musicxml(score)
        for number, pianist in enumerate(PIANISTS, 1):
            rng = np.random.default_rng([piece_number, number])
            performance, alignment = synthesize_performance(
                score, path, piece.phrase_bars, pianist, rng
            )
            stem = f"{piece.file_stem}_synthetic{number}"
            info = {
                "piece": piece.title,
                "composer": piece.composer,
                "performer": pianist.name,
                "scoreFileName": score_name,
                "midiFileName": f"{stem}.mid",
                "synthetic": "true",
            }
            contents[f"midi/{stem}.mid"] = write_midi(performance)
            contents[f"match/{stem}.match"] = write_match(score, performance, alignment, info)
    return contents
