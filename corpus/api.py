"""The Python API: the verbs of the command line as methods of `Corpus`, with DataFrames out."""

import math
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd
import pyarrow as pa

from corpus.errors import CorpusError, FormatError, RefusedError
from corpus.reporting.tables import collect_columns
from corpus.runtime.executor import use_cluster
from corpus.runtime.progress import Progress, ignore_progress, show_progress
from corpus.store import Store
from corpus.store.engine.connection import start_instance
from corpus.store.engine.session import Parameters
from corpus.workflows.curation import history, labels, matches  # Eager, for a fast first edit.
from corpus.workflows.query import export_sql, run_sql
lazy from corpus.demo.run import run_demo
lazy from corpus.formats.common.source import decode_text
lazy from corpus.learning import RenderOptions, create_learner
lazy from corpus.reporting.charts import parse_plot_format
lazy from corpus.runtime.files import OutputPolicy, read_input
lazy from corpus.workflows import analyze_fitting
lazy from corpus.workflows.align.files import align_files
lazy from corpus.workflows.align.review import (
    compare_alignments,
    list_alignments,
    list_low_confidence_matches,
    set_primary_alignment,
)
lazy from corpus.workflows.align.stored import (
    ImportedPolicy,
    align_set,
    realign_passage,
    realign_performance,
)
lazy from corpus.workflows.analyze import analyze_file, analyze_set
lazy from corpus.workflows.beats.files import build_beat_table, parse_hints, track_file_beats
lazy from corpus.workflows.beats.stored import track_set_beats
lazy from corpus.workflows.browse.launcher import open_browser, start_dashboard
lazy from corpus.workflows.check import check_store, summarize_findings
lazy from corpus.workflows.curation import collections, corrections, metadata, removal
lazy from corpus.workflows.curation.lookup import PlayedNoteRef, ScorePosition
lazy from corpus.workflows.curation.matches import PlayedNoteRefs, ScoreNoteRefs
lazy from corpus.workflows.export.run import export
lazy from corpus.workflows.fetch import fetch_corpus
lazy from corpus.workflows.ingest.run import ingest
lazy from corpus.workflows.models import evaluate_model, list_models, train_model
lazy from corpus.workflows.notation import extract_score_file, extract_set_scores
lazy from corpus.workflows.papers.hazan2006.experiment import reproduce_hazan
lazy from corpus.workflows.papers.hazan2006.report import evaluate_claims, write_figures
lazy from corpus.workflows.papers.widmer2001.baselines import run_kth_experiment
lazy from corpus.workflows.papers.widmer2001.experiment import reproduce_widmer
lazy from corpus.workflows.render import render_score
lazy from corpus.workflows.repair import repair_store
lazy from corpus.workflows.rules import (
    describe_generalization_trees,
    find_contrasts,
    list_attributes,
    list_covered_notes,
    list_rules,
    load_rules,
    try_rules,
    write_rules,
)
lazy from corpus.workflows.studies.average import write_averages
lazy from corpus.workflows.studies.base import write_plot
lazy from corpus.workflows.studies.registry import run_study
lazy from corpus.workflows.trees import (
    load_population,
    predict_notes,
    render_tree_image,
)
lazy from corpus.workflows.user_views import list_views, remove_view, save_view

type PathLike = str | os.PathLike[str]
type RevisionRef = int | str | None  # A revision number or a tag. None is the last revision.

PAPER_OPTIONS = {
    "widmer2001": ("figures", "plots"),
    "kth": ("on", "folds", "seed", "table"),
    "hazan2006": ("on", "figures", "plots", "runs", "generations", "seed", "table"),
}
_PAPER_TABLES = {"kth": ("summary", "pieces", "weights", "tree"), "hazan2006": ("errors", "claims")}


class Corpus:
    """A store. It holds no lock between calls, so there is nothing to close."""

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        progress: bool = True,
        include_unreliable: bool = False,
    ) -> None:
        self._store = Store(path, include_unreliable=include_unreliable)
        self._shows_progress = progress
        start_instance()

    @property
    def path(self) -> Path:
        """The absolute path of the store."""
        return self._store.path

    def __repr__(self) -> str:
        return f"corpus.open({str(self.path)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Do nothing: no lock or connection outlives a call."""

    def _open_progress(self) -> AbstractContextManager[Progress]:
        return show_progress() if self._shows_progress else nullcontext(ignore_progress)

    def cluster(self, scheduler: str) -> AbstractContextManager[None]:
        """Return a context manager that sends parallel work to the Dask cluster at `scheduler`."""
        return use_cluster(scheduler)

    # Import, query and export

    def demo(self, *, keep: PathLike | None = None) -> pd.DataFrame:
        """Add the synthetic dataset `demo`, learn rules from it, and return their evaluation.

        `keep` is a directory for its scores, MIDI files and match files.
        """
        with self._open_progress() as progress:
            result = run_demo(self._store, keep=_to_optional_path(keep), progress=progress)
        return _to_dataframe(result.learned.rows)

    def fetch(
        self, name: str, folder: PathLike | None = None, *, mirror: str | None = None
    ) -> pd.DataFrame:
        """Download a public corpus, and return a row with its directory, credit and licence.

        `mirror`, by default $CORPUS_MIRROR, is a server to use in place of GitHub.
        """
        mirror = mirror or os.environ.get("CORPUS_MIRROR")
        with self._open_progress() as progress:
            result = fetch_corpus(name, _to_optional_path(folder), mirror=mirror, progress=progress)
        return _to_dataframe(result.to_rows())

    def ingest(
        self,
        *paths: PathLike | Iterable[PathLike],
        dataset: str | None = None,
        align: bool = False,
        midi_scores: bool = False,
    ) -> pd.DataFrame:
        """Store files, directories or archives, and return what was added to each dataset.

        Invalid files raise RefusedError after the others are stored.
        """
        with self._open_progress() as progress:
            report = ingest(
                self._store,
                _to_paths(paths),
                dataset=dataset,
                align=align,
                midi_scores=midi_scores,
                progress=progress,
            )
        _warn(report.warnings)
        return _to_dataframe_or_raise(report.to_rows(), report.refusals)

    def check(
        self, on: str | None = None, *, summary: bool = False, as_of: RevisionRef = None
    ) -> pd.DataFrame:
        """Return findings on integrity and musical health or, with `summary`, their counts."""
        with self._open_progress() as progress:
            findings = check_store(self._store, on, as_of=as_of, progress=progress)
        return _to_dataframe(summarize_findings(findings) if summary else findings)

    def sql(
        self, query: str, parameters: Parameters = (), *, as_of: RevisionRef = None
    ) -> pd.DataFrame:
        """Return the result of read-only SQL. `parameters` fill its `?` or `$name` placeholders."""
        return _to_dataframe(run_sql(self._store, query, parameters, as_of=as_of))

    def export_sql(
        self,
        query: str,
        path: PathLike,
        *,
        file_format: str | None = None,
        as_of: RevisionRef = None,
        overwrite: bool = False,
    ) -> None:
        """Stream a query's result into a file: csv, json or parquet, by default by its suffix."""
        export_sql(
            self._store,
            query,
            _to_path(path),
            file_format=file_format,
            as_of=as_of,
            overwrite=overwrite,
        )

    def dashboard(self, *, port: int | None = None, browser: bool = True) -> str:
        """Serve the dashboard in a child process until Python exits, and return its URL."""
        url = start_dashboard(self._store, port)
        if browser:
            open_browser(url)
        return url

    def export(
        self,
        target: PathLike,
        on: str | None = None,
        *,
        to: str | Iterable[str] = (),
        as_of: RevisionRef = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Write a set, piece or performance in the formats `to`, and return the file counts."""
        with self._open_progress() as progress:
            report = export(
                self._store,
                on,
                _to_path(target),
                kinds=_to_list(to),
                as_of=as_of,
                overwrite=overwrite,
                progress=progress,
            )
        return _to_dataframe_or_raise(report.to_rows(), report.refusals)

    # Match notes

    def align(
        self,
        on: str | None = None,
        *,
        performance: str | None = None,
        imported: Literal["keep", "beside", "primary"] = "keep",
    ) -> pd.DataFrame:
        """Align a set or one performance, and return the match counts of each performance.

        An imported alignment is only kept ("keep"), gets a computed one beside it ("beside"), or
        gets one that the views then read ("primary").
        """
        if on is not None and performance is None:
            with self._open_progress() as progress:
                report = align_set(self._store, on, ImportedPolicy(imported), progress)
        elif performance is not None and on is None:
            report = realign_performance(self._store, performance, ImportedPolicy(imported))
        else:
            raise CorpusError(f"Give exactly one of {on=} and {performance=}.")
        return _to_dataframe_or_raise(report.rows, report.refusals)

    def align_files(
        self,
        score: PathLike,
        midi: PathLike | Iterable[PathLike],
        output: PathLike,
        *,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Write a match file for each MIDI file without a store, and return the match counts.

        For several MIDI files, `output` is a directory.
        """
        score_path, midi_paths = _to_path(score), _to_paths([midi])
        with self._open_progress() as progress:
            report = align_files(
                score_path, midi_paths, _to_path(output), progress, overwrite=overwrite
            )
        return _to_dataframe_or_raise(report.rows, report.refusals)

    def realign(
        self, performance: str, start_sec: float = 0.0, end_sec: float = math.inf
    ) -> pd.DataFrame:
        """Match a passage again, keeping its corrections, and return the match counts."""
        report = realign_passage(self._store, performance, start_sec, end_sec)
        return _to_dataframe_or_raise(report.rows, report.refusals)

    def alignments(self, performance: str) -> pd.DataFrame:
        """Return a performance's alignments, the primary one first."""
        return _to_dataframe(list_alignments(self._store, performance))

    def use_alignment(self, performance: str, alignment: str) -> int | None:
        """Have the views read `alignment`. Return the revision, or None if they already do."""
        return set_primary_alignment(self._store, performance, alignment)

    def doubts(self, on: str, limit: int = 50) -> pd.DataFrame:
        """Return the least confident notes of a set or a performance."""
        return _to_dataframe(list_low_confidence_matches(self._store, on, limit))

    def compare_alignments(
        self, first: str | Path, second: str | Path, performance: str | None = None
    ) -> tuple[float | None, pd.DataFrame]:
        """Return F1 and the disagreements of two match files or stored alignments."""
        agreement = compare_alignments(self._store, first, second, performance)
        return agreement.f1, _to_dataframe(agreement.disagreements)

    def link(self, performance: str, score_note_id: str, played: PlayedNoteRef) -> int:
        """Match a score note with a played note, and return the revision.

        `played` is an id (str), an index (int) or a time in seconds (float).
        """
        return matches.link_notes(self._store, performance, score_note_id, played).revision

    def unlink(
        self, performance: str, score_note_ids: ScoreNoteRefs = (), played: PlayedNoteRefs = ()
    ) -> int:
        """Turn matched notes into deletions and insertions, and return the revision."""
        return matches.unlink_notes(self._store, performance, score_note_ids, played).revision

    def confirm(
        self, performance: str, score_note_ids: ScoreNoteRefs = (), played: PlayedNoteRefs = ()
    ) -> int:
        """Protect notes from re-alignment, as correctly matched, and return the revision."""
        return matches.confirm_matches(self._store, performance, score_note_ids, played).revision

    def mark_omission(self, performance: str, score_note_ids: ScoreNoteRefs) -> int:
        """Mark score notes as not played, and return the revision."""
        return matches.mark_omission(self._store, performance, score_note_ids).revision

    def mark_insertion(self, performance: str, played: PlayedNoteRefs) -> int:
        """Mark played notes as not in the score, and return the revision."""
        return matches.mark_insertion(self._store, performance, played).revision

    def mark_ornament(self, performance: str, score_note_id: str, played: PlayedNoteRefs) -> int:
        """Mark played notes as an ornament of a score note, and return the revision."""
        return matches.mark_ornament(self._store, performance, score_note_id, played).revision

    # Annotate and organise

    def set_label(
        self,
        piece: str,
        kind: str,
        at: ScorePosition,
        label: str = "",
        *,
        end: ScorePosition | None = None,
        value: float | None = None,
    ) -> int:
        """Label a score position, and return the revision.

        A key, harmony, cadence or phrase replaces the one that starts there.
        """
        result = labels.add_score_label(self._store, piece, kind, at, label, end=end, value=value)
        return result.revision

    def change_label(
        self,
        piece: str,
        kind: str,
        at: ScorePosition,
        label: str | None = None,
        *,
        end: ScorePosition | None = None,
        value: float | None = None,
        which: str | None = None,
    ) -> int:
        """Change the text, end or value of a score's label, and return the revision.

        `which` is the text of the label to change, if several start at `at`.
        """
        return labels.change_score_label(
            self._store, piece, kind, at, label, end=end, value=value, which=which
        ).revision

    def move_label(
        self,
        piece: str,
        kind: str,
        at: ScorePosition,
        to: ScorePosition,
        *,
        end: ScorePosition | None = None,
        which: str | None = None,
    ) -> int:
        """Move the start of a score's label, and return the revision."""
        return labels.change_score_label(
            self._store, piece, kind, at, to=to, end=end, which=which
        ).revision

    def remove_label(
        self, piece: str, kind: str, at: ScorePosition, label: str | None = None
    ) -> int:
        """Remove a score's label, and return the revision. `label` selects among several."""
        return labels.remove_score_label(self._store, piece, kind, at, which=label).revision

    def set_time_label(
        self,
        performance: str,
        kind: str,
        time_sec: float,
        label: str = "",
        *,
        end_sec: float | None = None,
        value: float | None = None,
    ) -> int:
        """Label a time in a performance, such as a beat, and return the revision."""
        return labels.add_time_label(
            self._store, performance, kind, time_sec, label, end_sec=end_sec, value=value
        ).revision

    def change_time_label(
        self,
        performance: str,
        kind: str,
        time_sec: float,
        label: str | None = None,
        *,
        end_sec: float | None = None,
        value: float | None = None,
        which: str | None = None,
    ) -> int:
        """Change the label within 50 ms of `time_sec`, and return the revision."""
        location = (performance, kind, time_sec)
        return labels.change_time_label(
            self._store, *location, label, end_sec=end_sec, value=value, which=which
        ).revision

    def move_time_label(
        self,
        performance: str,
        kind: str,
        time_sec: float,
        to_sec: float,
        *,
        which: str | None = None,
    ) -> int:
        """Move the label within 50 ms of `time_sec`, and return the revision."""
        return labels.change_time_label(
            self._store, performance, kind, time_sec, to_sec=to_sec, which=which
        ).revision

    def remove_time_label(
        self, performance: str, kind: str, time_sec: float, *, which: str | None = None
    ) -> int:
        """Remove the label within 50 ms of `time_sec`, and return the revision."""
        result = labels.remove_time_label(self._store, performance, kind, time_sec, which=which)
        return result.revision

    def set_melody(self, piece: str, note_ids: str | Sequence[str], is_melody: bool = True) -> int:
        """Add written notes to the melody or remove them, and return the revision."""
        return labels.set_melody(self._store, piece, note_ids, is_melody).revision

    def set_spelling(self, piece: str, note_id: str, spelling: str) -> int:
        """Respell a written note, such as "Gb4" for F#4, and return the revision."""
        return labels.set_spelling(self._store, piece, note_id, spelling).revision

    def metadata(self, name: str | None = None) -> pd.DataFrame:
        """Return the metadata of a piece, performer or performance, or all metadata."""
        return _to_dataframe(metadata.show_metadata(self._store, name))

    def set_metadata(
        self, subject: Literal["piece", "performer", "performance"], name: str, /, **values: object
    ) -> int:
        """Set metadata, and return the revision. A value of None clears its key."""
        return metadata.set_metadata(self._store, subject, name, values).revision

    def import_manifest(self, path: PathLike, *, dataset: str | None = None) -> int:
        """Store the metadata in a CSV or TSV table, and return the revision."""
        report = metadata.import_manifest(self._store, _to_path(path), dataset=dataset)
        if report.errors:
            raise RefusedError(report.errors, report.result.revision)
        return report.result.revision

    def collections(self) -> pd.DataFrame:
        """Return a row for each collection."""
        return _to_dataframe(collections.list_collections(self._store))

    def collection(self, name: str, *, as_of: RevisionRef = None) -> pd.DataFrame:
        """Return the performances of a collection or a dataset."""
        return _to_dataframe(collections.list_collection_members(self._store, name, as_of=as_of))

    def create_collection(
        self,
        name: str,
        members: str | Sequence[str] = (),
        *,
        where: str | None = None,
        replace: bool = False,
    ) -> int:
        """Save performances, pieces and sets, or the SQL filter `where`. Return the revision."""
        return collections.create_collection(
            self._store, name, _to_list(members), where=where, replace=replace
        ).revision

    def change_collection(
        self, name: str, *, add: str | Sequence[str] = (), drop: str | Sequence[str] = ()
    ) -> int:
        """Add or drop members of a listed collection, and return the revision."""
        return collections.change_collection(
            self._store, name, add=_to_list(add), drop=_to_list(drop)
        ).revision

    def delete_collection(self, name: str) -> int:
        """Delete a collection, but not its performances, and return the revision."""
        return collections.delete_collection(self._store, name).revision

    def correction_conflicts(
        self, on: str | None = None, *, as_of: RevisionRef = None
    ) -> pd.DataFrame:
        """Return the stored corrections that fit no current score, recording or alignment."""
        return _to_dataframe(corrections.list_conflicts(self._store, on=on, as_of=as_of))

    def discard_conflicts(self, conflict_ids: Iterable[int]) -> int:
        """Discard corrections that `correction_conflicts` lists, and return the revision."""
        return corrections.discard_conflicts(self._store, list(map(int, conflict_ids))).revision

    def export_corrections(
        self,
        path: PathLike,
        *,
        on: str | None = None,
        as_of: RevisionRef = None,
        overwrite: bool = False,
    ) -> int:
        """Write what people have corrected to a text file, and return the number of rows."""
        return corrections.export_corrections(
            self._store, _to_path(path), on=on, as_of=as_of, overwrite=overwrite
        )

    def apply_corrections(
        self,
        path: PathLike,
        *,
        dataset: str | None = None,
        overwrite: bool = False,
        dry_run: bool = False,
    ) -> pd.DataFrame:
        """Apply a file from `export_corrections`, and return the `status` of each of its rows."""
        report = corrections.apply_corrections(
            self._store, _to_path(path), dataset=dataset, overwrite=overwrite, dry_run=dry_run
        )
        return _to_dataframe([vars(outcome) for outcome in report.outcomes])

    # Review and revert changes

    def log(self, *, performance: str | None = None, limit: int | None = None) -> pd.DataFrame:
        """Return the revisions, newest first."""
        return _to_dataframe(
            history.list_revisions(self._store, performance=performance, limit=limit)
        )

    def diff(
        self, old: RevisionRef = None, new: RevisionRef = None, *, performance: str | None = None
    ) -> pd.DataFrame:
        """Return what changed between two revisions or tags; by default, in the last revision."""
        return _to_dataframe(history.diff_revisions(self._store, old, new, performance=performance))

    def undo(self, revision: RevisionRef = None, *, performance: str | None = None) -> int:
        """Revert a revision, by default the last that is not undone, and return the new one."""
        return history.undo_revision(self._store, revision, performance=performance).revision

    def redo(self, *, performance: str | None = None) -> int:
        """Restore what was undone last, and return the new revision."""
        return history.redo_revision(self._store, performance=performance).revision

    def tag(self, name: str, revision: RevisionRef = None) -> int:
        """Name a revision, by default the last, and return its number."""
        return history.add_tag(self._store, name, revision)

    def tags(self) -> pd.DataFrame:
        """Return the tags, with their revisions."""
        return _to_dataframe(history.list_tags(self._store))

    def delete_tag(self, name: str) -> None:
        """Delete a tag. Its revision stays."""
        history.delete_tag(self._store, name)

    def remove(self, *names: str, kind: str | None = None) -> int:
        """Remove datasets, pieces, performances or models, and return the revision."""
        return removal.remove_items(self._store, names, kind).revision

    def purge(self, *, confirm: bool = False) -> int:
        """Permanently delete what was removed, and return the number of bytes freed."""
        plan = removal.plan_purge(self._store)
        if not confirm:
            raise CorpusError(f"A purge can't be undone: pass confirm=True. {plan.summary}")
        return removal.run_purge(self._store, plan)

    def repair(self, output: PathLike | None = None) -> pd.DataFrame:
        """Recover a damaged store into a new file, and return the status of each part.

        If a part is lost or unverified, RefusedError is raised once the file is written.
        """
        with self._open_progress() as progress:
            report = repair_store(self._store, _to_optional_path(output), progress)
        return _to_dataframe_or_raise(report.to_rows(), report.errors)

    # Analyse scores and performances

    def analyze(self, score: PathLike | None = None, *, on: str | None = None) -> pd.DataFrame:
        """Return a score file's structure, or store that of a set and return the label counts."""
        if score is not None and on is None:
            return _to_dataframe(analyze_file(_to_path(score)))
        if on is not None and score is None:
            with self._open_progress() as progress:
                return _to_dataframe(analyze_set(self._store, on, progress).counts)
        raise CorpusError("Name either a score file or, with on=, a set in the store.")

    def fit_analysis(
        self,
        part: Literal["tonal", "melody"],
        on: str,
        output: PathLike,
        *,
        folds: int | None = None,
    ) -> pd.DataFrame:
        """Fit a network behind `analyze` on a set, and write it into the directory `output`.

        Return the tonal model's agreement on held-out works with `folds`, and otherwise no rows.
        """
        directory = _to_path(output)
        if part == "tonal":
            with self._open_progress() as progress:
                analyze_fitting.fit_tonal(self._store, on, directory, folds, progress)
        elif part == "melody" and folds is None:
            analyze_fitting.fit_melody(self._store, on, directory)
        else:
            raise CorpusError(f"{part=}, {folds=}: use 'tonal', or 'melody' without folds.")
        if folds is None:
            return _to_dataframe([])
        scores = analyze_fitting.load_labelled_scores(self._store, on)
        return _to_dataframe([analyze_fitting.evaluate_held_out(scores, directory)])

    def beats(
        self,
        file: PathLike,
        *,
        score: PathLike | None = None,
        tempo: float | None = None,
        metre: str | None = None,
        fixed: PathLike | None = None,
    ) -> pd.DataFrame:
        """Return the beats of a MIDI or audio file.

        `tempo` is a hint in beats a minute, and `metre` one such as "6/8". `fixed` is a label file
        of beats to pass through.
        """
        hints = parse_hints(tempo, metre)
        score_path, fixed_path = _to_optional_path(score), _to_optional_path(fixed)
        with self._open_progress() as progress:
            beats = track_file_beats(_to_path(file), hints, score_path, fixed_path, progress)
        return _to_dataframe(build_beat_table(beats))

    def track_beats(
        self, on: str, *, tempo: float | None = None, metre: str | None = None
    ) -> pd.DataFrame:
        """Store beats for a set's performances, and return a row for each performance."""
        with self._open_progress() as progress:
            report = track_set_beats(self._store, on, parse_hints(tempo, metre), progress)
        return _to_dataframe_or_raise(report.rows, report.refusals)

    def extract(
        self, on: str, *, tempo: float | None = None, metre: str | None = None
    ) -> pd.DataFrame:
        """Store a transcribed score for each performance without one, and return a row for each."""
        with self._open_progress() as progress:
            report = extract_set_scores(self._store, on, parse_hints(tempo, metre), progress)
        return _to_dataframe_or_raise(report.rows, report.refusals)

    def extract_file(
        self,
        midi: PathLike,
        output: PathLike,
        *,
        beats: PathLike | None = None,
        tempo: float | None = None,
        metre: str | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Transcribe a MIDI file into MusicXML, and return a summary row.

        `beats` is a label file of all its beats.
        """
        hints, beats_path = parse_hints(tempo, metre), _to_optional_path(beats)
        row = extract_score_file(
            _to_path(midi), _to_path(output), hints, beats_path, overwrite=overwrite
        )
        return _to_dataframe([row])

    # Learn and apply models

    def learn(
        self,
        kind: str,
        on: str,
        name: str,
        *,
        folds: int | None = None,
        seed: int = 0,
        replace: bool = False,
        **settings: Any,
    ) -> pd.DataFrame:
        """Train and store a model, and return its metrics: with `folds`, on held-out works.

        `kind` is rules, trees, kth or multilevel.
        `settings` are the options of `corpus learn KIND`, with underscores for hyphens.
        """
        learner = create_learner(kind, seed, **settings)
        with self._open_progress() as progress:
            result = train_model(
                self._store,
                learner,
                on,
                name,
                fold_count=folds,
                replace_model=replace,
                progress=progress,
            )
        _warn(result.warnings)
        return _to_dataframe(result.rows)

    def models(self) -> pd.DataFrame:
        """Return a row for each stored model."""
        return _to_dataframe(list_models(self._store))

    def evaluate(self, model: str, on: str, *, by: str | None = None) -> pd.DataFrame:
        """Return a model's metrics on a set, as a whole or `by` rule, piece, performer or other."""
        with self._open_progress() as progress:
            evaluation = evaluate_model(self._store, model, on, by, progress)
        _warn(evaluation.warnings)
        return _to_dataframe(evaluation.rows)

    def render(
        self,
        model: str,
        score: str | Path,
        output: PathLike | None = None,
        *,
        tempo: float | None = None,
        amount: float = 1.0,
        repeats: bool = True,
        rank: int | None = None,
        weights: Mapping[str, float] | None = None,
        examples: str | None = None,
        save_to: str | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Play a score file or a stored piece as a model would, and return the played notes.

        `score_note_id` is as in the view `notes`; `note_id` only numbers the played notes.
        `output` is a .mid or .match file, and `save_to` a dataset to store the performance in.
        """
        with self._open_progress() as progress:
            rendered = render_score(
                self._store,
                model,
                score,
                RenderOptions(tempo, amount, repeats, rank, examples, weights or {}),
                output_path=_to_optional_path(output),
                dataset=save_to,
                overwrite=overwrite,
                progress=progress,
            )
        _warn(rendered.warnings)
        notes = pd.DataFrame(rendered.rendering.performance.notes.get_arrays())
        notes["score_note_id"] = rendered.list_score_note_ids()
        return notes[["note_id", "onset_sec", "offset_sec", "pitch", "velocity", "score_note_id"]]

    # Inspect models

    def rules(self, model: str, on: str | None = None) -> pd.DataFrame:
        """Return a model's rules as conditions, sentences and SQL predicates.

        Each has its coverage and precision on the set `on`, by default on the training notes.
        """
        with self._open_progress() as progress:
            return _to_dataframe(list_rules(self._store, model, on, progress))

    def rule_tree(self, model: str) -> pd.DataFrame:
        """Return the nodes of the generalisation trees from which the rules were selected."""
        return _to_dataframe(
            describe_generalization_trees(load_rules(self._store, model).rule_model)
        )

    def rule_attributes(self) -> pd.DataFrame:
        """Return the attributes that a rule may test."""
        return _to_dataframe(list_attributes(self._store))

    def covered_notes(
        self, model: str, on: str, rule: str | None = None, *, outcome: str | None = None
    ) -> pd.DataFrame:
        """Return the notes that a rule covers. `outcome` keeps only "hit", "miss" or "neutral"."""
        return _to_dataframe(list_covered_notes(self._store, model, rule, on, outcome))

    def write_rules(
        self, name: str, rules: str | Path | Sequence[str], *, replace: bool = False
    ) -> pd.DataFrame:
        """Store your own rules as a model, and return them as `rules` does.

        `rules` is text such as "dur_next = longer => lengthen", or the `Path` of a text file.
        """
        write_rules(self._store, name, _to_rule_texts(rules), replace_model=replace)
        return self.rules(name)

    def try_rules(
        self, rules: str | Path | Sequence[str], on: str, *, by: str = "rule"
    ) -> pd.DataFrame:
        """Return the metrics of your own rules, as for `write_rules`, without storing them."""
        return _to_dataframe(try_rules(self._store, _to_rule_texts(rules), on, by))

    def contrast(self, first: str, second: str) -> pd.DataFrame:
        """Return the situations that `first` and `second` play differently.

        Each is the name of a set, performer, composer, work or piece, or "KIND:NAME".
        """
        with self._open_progress() as progress:
            return _to_dataframe(find_contrasts(self._store, first, second, progress))

    def trees(self, model: str) -> pd.DataFrame:
        """Return a model's population, the fittest tree first."""
        return _to_dataframe(load_population(self._store, model).to_rows())

    def learning_curve(self, model: str) -> pd.DataFrame:
        """Return the learning curve of a model of trees."""
        return _to_dataframe(load_population(self._store, model).curve)

    def tree(self, model: str, rank: int = 1, *, output: PathLike | None = None) -> pd.DataFrame:
        """Return one tree, each leaf as a rule. `output` is a .png, .svg or .pdf file to draw."""
        if path := _to_optional_path(output):
            image = render_tree_image(self._store, model, rank, path.name)
            OutputPolicy(store=self._store, is_report=True).write_bytes(path, image)
        population = load_population(self._store, model)
        return _to_dataframe(
            population.get_ranked_tree(rank).tree.list_leaves(population.input_names)
        )

    def predict(
        self,
        model: str,
        on: str | None = None,
        *,
        performance: str | None = None,
        rank: int | None = None,
    ) -> pd.DataFrame:
        """Return the notes of a set or a performance, as played and as a model's trees predict."""
        comparison = predict_notes(self._store, model, on=on, performance=performance, rank=rank)
        _warn(comparison.warnings)
        return _to_dataframe(comparison.notes)

    def save_view(self, name: str, query: str) -> list[str]:
        """Store a query for `learn`'s `features` or `targets`, and return the columns it adds."""
        return save_view(self._store, name, query)

    def views(self) -> pd.DataFrame:
        """Return the name and query of each saved view."""
        return _to_dataframe(list_views(self._store))

    def remove_view(self, name: str) -> None:
        """Remove a saved view. Models that learned from it keep working."""
        remove_view(self._store, name)

    # Run studies and experiments

    def study(
        self,
        name: str,
        on: str,
        *,
        piece: str | None = None,
        table: str | None = None,
        plot: PathLike | None = None,
        output: PathLike | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Run average, melody-lead, staccato, tempo or boundaries, and return one of its tables.

        `plot` is an image file, and `output` a directory for the average performances.
        """
        if plot is not None:
            parse_plot_format(_to_path(plot))
        with self._open_progress() as progress:
            study = run_study(self._store, name, on, piece=piece, progress=progress)
        if plot is not None:
            write_plot(self._store, study.panels, _to_path(plot))
        if output is not None:
            write_averages(self._store, study, _to_path(output), overwrite=overwrite)
        return _to_dataframe(study.get_table(table))

    def reproduce(
        self, paper: Literal["widmer2001", "kth", "hazan2006"], **options: Any
    ) -> pd.DataFrame:
        """Repeat a paper's experiments, and return its tables beside ours.

        "widmer2001" takes `figures`, a directory for plots, and `plots`, their format (png, svg or
        pdf). "hazan2006" takes those, `on`, `runs`, `generations`, `seed` and `table` (errors or
        claims). "kth" takes `on`, `folds`, `seed` and `table` (summary, pieces, weights or tree).
        """
        if paper not in PAPER_OPTIONS:
            raise CorpusError(f"There is no paper {paper!r}: use {', '.join(PAPER_OPTIONS)}.")
        if unknown := options.keys() - PAPER_OPTIONS[paper]:
            valid_names = ", ".join(PAPER_OPTIONS[paper])
            raise CorpusError(f"{paper=} has no option {min(unknown)!r}. It takes {valid_names}.")
        directory = _to_optional_path(options.pop("figures", None))
        image_format = parse_plot_format(options.pop("plots", "png"))
        tables = _PAPER_TABLES.get(paper, ("all",))
        if (table := options.pop("table", None) or tables[0]) not in tables:
            raise CorpusError(f"{table=} is not one of {', '.join(tables)}.")
        with self._open_progress() as progress:
            if paper == "kth":
                if "on" not in options:
                    raise CorpusError("paper='kth' requires on=, a dataset or collection.")
                result = run_kth_experiment(
                    self._store, options.pop("on"), **options, progress=progress
                )
                return _to_dataframe(getattr(result, table))
            if paper == "widmer2001":
                widmer = reproduce_widmer(self._store, progress)
                _warn(widmer.warnings)
                if directory and widmer.figure:
                    path = directory / f"figure3.{image_format}"
                    write_plot(self._store, [widmer.figure.panel], path)
                return _to_dataframe(widmer.rows)
            hazan = reproduce_hazan(
                self._store, options.pop("on", None), **options, progress=progress
            )
        if directory:
            write_figures(hazan.experiments, directory, image_format)
        if table == "claims":
            return _to_dataframe(
                [row for item in hazan.experiments for row in evaluate_claims(item)]
            )
        return _to_dataframe([row for item in hazan.experiments for row in item.rows])


def _to_path(path: PathLike) -> Path:
    """Return `path` with ~ expanded, as the shell does for a command."""
    return Path(path).expanduser()


def _to_optional_path(path: PathLike | None) -> Path | None:
    return _to_path(path) if path else None


def _to_paths(items: Iterable[PathLike | Iterable[PathLike]]) -> list[Path]:
    """Return paths and lists of paths as one flat list."""
    groups = ([item] if isinstance(item, str | os.PathLike) else item for item in items)
    return [_to_path(path) for group in groups for path in group]


def _to_list(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _to_rule_texts(rules: str | Path | Sequence[str]) -> list[str]:
    if not isinstance(rules, Path):
        return _to_list(rules)
    try:
        return [decode_text(read_input(_to_path(rules)))]
    except FormatError as error:
        raise CorpusError(error.format_with_path(rules)) from error


def _to_dataframe(rows: pa.Table | Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Return `rows` as a DataFrame. An integer or Boolean column with NULLs becomes nullable."""
    if isinstance(rows, Sequence):
        rows = pa.table(collect_columns(rows))
    # Two calls for all columns: converting them one by one takes longer than a small query.
    plain: dict[str, pa.ChunkedArray] = {}
    nullable: dict[str, pa.ChunkedArray] = {}
    for index, column in enumerate(rows.columns):
        if pa.types.is_decimal(column.type):  # DuckDB's sums of integers arrive as decimals.
            column = column.cast(pa.float64())
        is_nullable = column.null_count and _get_nullable_dtype(column.type) is not None
        (nullable if is_nullable else plain)[str(index)] = column
    result: pd.DataFrame = pa.table(plain).to_pandas()
    if nullable:
        masked = pa.table(nullable).to_pandas(types_mapper=_get_nullable_dtype)
        result = pd.concat([result, masked], axis="columns") if plain else masked
        result = result[[str(index) for index in range(rows.num_columns)]]
    return result.set_axis(rows.column_names, axis="columns")


def _to_dataframe_or_raise(
    rows: pa.Table | Sequence[Mapping[str, Any]], errors: list[str]
) -> pd.DataFrame:
    """Return `rows` as a DataFrame or, if there are `errors`, raise RefusedError with it."""
    if errors:
        raise RefusedError(errors, _to_dataframe(rows))
    return _to_dataframe(rows)


def _get_nullable_dtype(arrow_type: pa.DataType) -> pd.Int64Dtype | pd.BooleanDtype | None:
    if pa.types.is_integer(arrow_type):
        return pd.Int64Dtype()
    return pd.BooleanDtype() if pa.types.is_boolean(arrow_type) else None


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
