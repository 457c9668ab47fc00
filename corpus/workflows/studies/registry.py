"""The registry of studies, and running one by its name."""

from dataclasses import replace

from corpus.errors import CorpusError, NotFoundError
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Store
from corpus.store.features.sampling import describe_sample, sample_for_preview
from corpus.store.tables.catalogue import build_not_found_error
from corpus.store.tables.sets import PerformanceSet, find_reliable_set, find_set
from corpus.workflows.analyze import with_analyses
from corpus.workflows.studies import average, boundaries, melody_lead, staccato, tempo
from corpus.workflows.studies.base import StudyResult

STUDIES = {
    "average": average.STUDY,
    "melody-lead": melody_lead.STUDY,
    "staccato": staccato.STUDY,
    "tempo": tempo.STUDY,
    "boundaries": boundaries.STUDY,
}


def run_study(
    store: Store,
    name: str,
    on: str,
    *,
    piece: str | None = None,
    use_full_set: bool = True,
    progress: Progress = ignore_progress,
) -> StudyResult:
    """Return the study `name` of the set `on`, or of one `piece` of it. Nothing is written.

    Without `use_full_set`, a large set is sampled.
    """
    name = name.strip().lower().replace("_", "-").replace(" ", "-")
    if name not in STUDIES:
        raise NotFoundError(f"There is no study {name!r}. They are {', '.join(STUDIES)}.")
    study = STUDIES[name]
    with store.read() as session:
        performance_set = _select_aligned(find_reliable_set(session, on), study.accepts_audio)
    if piece is not None:
        performance_set = _select_piece(performance_set, piece)
    if not use_full_set:
        performance_set = sample_for_preview(performance_set, study.preview_performances_per_piece)
    store = with_analyses(
        store, performance_set.performances, progress, melody_only=study.melody_only
    )
    result = study.run(store, performance_set, progress)
    return replace(result, sample_description=describe_sample(performance_set))


def list_aligned_pieces(store: Store, on: str) -> list[str]:
    """Return the names of the pieces that have an aligned performance in the set `on`."""
    with store.read() as session:
        performances = find_set(session, on).performances
    return sorted({row.piece or "" for row in performances if row.alignment_id is not None})


def _select_aligned(performance_set: PerformanceSet, accepts_audio: bool) -> PerformanceSet:
    aligned = [
        row
        for row in performance_set.performances
        if row.alignment_id is not None or (accepts_audio and row.piece and not row.note_count)
    ]
    if not aligned:
        raise CorpusError(
            f"{performance_set.name!r} has no performance that is matched to a score. Ingest its "
            "match files, or match its MIDI files with `corpus align`."
        )
    return replace(performance_set, performances=aligned)


def _select_piece(performance_set: PerformanceSet, piece: str) -> PerformanceSet:
    suffix, rows = f"/{piece.strip().lower()}", performance_set.performances
    selected = [row for row in rows if f"/{row.dataset}/{row.piece}".lower().endswith(suffix)]
    if not selected:
        pieces = {row.piece or "" for row in rows}
        raise build_not_found_error(f"piece in {performance_set.name} named", piece, pieces)
    return performance_set.select_performances(selected)
