"""Commands that analyse scores, and extract beats and scores from performances."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from corpus.cli.common import (
    FormatOption,
    OverwriteOption,
    SetOption,
    build_output_option,
    build_set_option,
    create_app,
    open_store,
    print_rows,
    print_to_stderr,
)
from corpus.errors import CorpusError, RefusedError
from corpus.runtime.progress import show_progress
lazy from corpus.workflows import analyze_fitting
lazy from corpus.workflows.analyze import analyze_file, analyze_set
lazy from corpus.workflows.beats.files import build_beat_table, parse_hints, track_file_beats
lazy from corpus.workflows.beats.stored import ExtractionReport, track_set_beats
lazy from corpus.workflows.notation import extract_score_file, extract_set_scores

app = create_app("Analyse scores and performances")
StoredSetOption = Annotated[
    str | None, build_set_option("Work on a set in the store instead of a file.")
]
TempoOption = Annotated[
    float | None, typer.Option(metavar="BPM", description="Approximate beats a minute.")
]
MetreOption = Annotated[
    str | None, typer.Option("--metre", "--meter", metavar="N/D", description="Such as 3/4 or 6/8.")
]


@app.command("analyze")
def analyze_command(
    context: typer.Context,
    score: Annotated[
        Path | None, typer.Argument(metavar="SCORE", description="A score file. Needs no store.")
    ] = None,
    on: Annotated[str | None, build_set_option("Store the analyses of a set's scores.")] = None,
    output_format: FormatOption = "table",
) -> None:
    """Find the structure of a score.

    It finds keys, harmony, cadences, phrases, melody, segments, motifs and I-R structures.
    """
    if score is not None and on is None:
        print_rows(analyze_file(score), output_format)
    elif on is not None and score is None:
        with show_progress() as progress:
            report = analyze_set(open_store(context), on, progress)
        if report.analyzed:
            print_to_stderr(f"Analyzed {report.analyzed} of {report.scores} score(s).")
        else:
            print_to_stderr("Nothing changed: the analyses are up to date.")
        print_rows(report.counts, output_format)
    else:
        raise CorpusError("Name either a score file or, with --on, a set in the store.")


@app.command("fit-analysis")
def fit_analysis_command(
    context: typer.Context,
    part: Annotated[
        Literal["tonal", "melody"],
        typer.Argument(
            metavar="tonal|melody", case_sensitive=False, description="Which model to fit."
        ),
    ],
    on: SetOption,
    output: Annotated[Path, build_output_option("DIRECTORY", "Where to write the parameters.")],
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", description="Fit and score a tonal model for each fold."),
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Fit the networks behind `analyze` on your own data."""
    store = open_store(context)
    if part == "melody":
        if folds is not None:
            raise CorpusError("--folds applies to the tonal model only. Leave it out.")
        analyze_fitting.fit_melody(store, on, output)
    else:
        with show_progress() as progress:
            analyze_fitting.fit_tonal(store, on, output, folds, progress)
    print_to_stderr(f"Wrote to {output}.")
    if folds is not None:
        scores = analyze_fitting.load_labelled_scores(store, on)
        print_rows([analyze_fitting.evaluate_held_out(scores, output)], output_format)


@app.command("beats")
def beats_command(
    context: typer.Context,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", description="MIDI, WAV, FLAC or MP3. Needs no store."),
    ] = None,
    score: Annotated[
        Path | None, typer.Option(metavar="SCORE", description="The score that is played.")
    ] = None,
    tempo: TempoOption = None,
    metre: MetreOption = None,
    fixed: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="A label file of beats to pass through."),
    ] = None,
    on: StoredSetOption = None,
    output_format: FormatOption = "table",
) -> None:
    """Find the beats and downbeats of a performance."""
    hints = parse_hints(tempo, metre)
    if file is not None and on is None:
        with show_progress() as progress:
            beats = track_file_beats(file, hints, score, fixed, progress)
        print_to_stderr(f"{beats.metre} at about {beats.beats_per_minute:.0f} beats a minute.")
        print_rows(build_beat_table(beats), output_format)
    elif on is not None and not (file or score or fixed):
        with show_progress() as progress:
            report = track_set_beats(open_store(context), on, hints, progress)
        _print_report(report, "with imported beats", output_format)
    else:
        raise CorpusError("Name a file, or with --on a set, which takes only --tempo and --metre.")


@app.command("extract")
def extract_command(
    context: typer.Context,
    midi: Annotated[
        Path | None, typer.Argument(metavar="MIDI", description="A MIDI file. Needs no store.")
    ] = None,
    output: Annotated[Path | None, build_output_option("OUT.musicxml", "The score.")] = None,
    beats: Annotated[
        Path | None, typer.Option(metavar="FILE", description="A label file of all the beats.")
    ] = None,
    tempo: TempoOption = None,
    metre: MetreOption = None,
    on: StoredSetOption = None,
    overwrite: OverwriteOption = False,
    output_format: FormatOption = "table",
) -> None:
    """Transcribe a performance into a score."""
    hints = parse_hints(tempo, metre)
    if midi is not None and on is None:
        if output is None:
            raise CorpusError(f"Say where to write the score, as in -o {midi.stem}.musicxml.")
        print_rows(
            [extract_score_file(midi, output, hints, beats, overwrite=overwrite)], output_format
        )
    elif on is not None and not (midi or output or beats):
        with show_progress() as progress:
            report = extract_set_scores(open_store(context), on, hints, progress)
        _print_report(report, "with a real or corrected score, or without notes", output_format)
    else:
        raise CorpusError(
            "Name a MIDI file and -o OUT.musicxml, or with --on a set, which takes only --tempo "
            "and --metre."
        )


def _print_report(report: ExtractionReport, skip_reason: str, output_format: str) -> None:
    if report.skipped_count:
        print_to_stderr(f"Left alone: {report.skipped_count} performance(s) {skip_reason}.")
    print_rows(report.rows, output_format)
    if report.refusals:
        raise RefusedError(report.refusals, report.rows)
