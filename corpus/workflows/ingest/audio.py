"""Ingesting audio files, as performances without notes."""

from io import BytesIO

from corpus.errors import CorpusError, FormatError
from corpus.formats.audio import open_audio
from corpus.formats.common.source import compute_sha256
from corpus.formats.registry import AUDIO
from corpus.runtime.progress import Progress
from corpus.store import Store
from corpus.store.tables.catalogue import list_performances, make_unique_name
from corpus.store.tables.extraction import save_audio_performance
from corpus.store.tables.items import close_matching_files
from corpus.store.tables.sources import add_file
from corpus.workflows.ingest.identify import read_job_file
from corpus.workflows.ingest.inputs import IngestReport, InputFile
from corpus.workflows.ingest.remap import remap_to_new_versions


def import_audio(
    store: Store, files: list[InputFile], report: IngestReport, progress: Progress
) -> None:
    """Store each file in a revision of its own, so that only one is in memory at a time."""
    used_names: set[str] = set()
    if store.exists():
        with store.read() as session:
            used_names = {row.performance for row in list_performances(session)}
    for file_index, file in enumerate(files):
        progress("Reading audio", file_index, len(files))
        try:
            loaded = read_job_file(file)
            checksum = compute_sha256(loaded.content)
            if file.stored_as and file.stored_as.checksum == checksum:
                report.count(file.dataset, unchanged=1)
                continue
            with open_audio(BytesIO(loaded.content)) as sound:
                duration_sec = sum(map(len, sound.blocks)) / sound.rate_hz
        except FormatError as error:
            report.refusals.append(error.format_with_path(file.origin))
            continue
        except CorpusError as error:  # The extra is missing.
            report.skip_file(file, str(error))
            continue
        # The suffix distinguishes a recording from its MIDI file.
        name = f"{file.dataset}/{file.logical_directory / file.relative.name}"
        name = file.stored_as.item_name if file.stored_as else make_unique_name(name, used_names)
        with store.write(f"Ingest {name}") as revision:
            performance_id = save_audio_performance(
                revision, file.dataset, name, checksum, duration_sec
            )
            close_matching_files(revision, performance_id=performance_id, role=AUDIO)
            add_file(revision, file.dataset, loaded.to_source_file(), performance_id=performance_id)
            remap_to_new_versions(revision, report)
        used_names.add(name)
        report.count(file.dataset, performances=1)
        report.revisions.append(revision.number)
    progress("Reading audio", len(files), len(files))
