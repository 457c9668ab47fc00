"""Commands that import, query and export data."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated
lazy import shlex

import typer

from corpus.cli.common import (
    AsOfOption,
    FormatOption,
    OutputFormat,
    OverwriteOption,
    build_output_option,
    build_set_option,
    create_app,
    format_rule_sentence,
    open_store,
    print_rows,
    print_to_stderr,
)
from corpus.runtime.progress import show_progress
lazy from corpus.dashboards.server import serve
lazy from corpus.demo.run import DATASET, run_demo
lazy from corpus.workflows.browse.launcher import open_browser
lazy from corpus.workflows.check import SEVERITIES, check_store, summarize_findings
lazy from corpus.workflows.export.run import export
lazy from corpus.workflows.fetch import fetch_corpus, find_corpus
lazy from corpus.workflows.ingest.run import ingest
lazy from corpus.workflows.query import export_sql, stream_sql
lazy from corpus.workflows.rules import describe_rules

_DEMO_COLUMNS = (
    "target_class",
    "rules",
    "tp",
    "fp",
    "positives",
    "negatives",
    "coverage",
    "precision",
)
_MAX_EXPORT_ERRORS_SHOWN = 20
_MAX_SKIPPED_FILES_SHOWN = 5

app = create_app("Import, query and export")


@app.command("demo")
def demo_command(
    context: typer.Context,
    keep: Annotated[
        Path | None,
        typer.Option(
            metavar="DIRECTORY", description="Keep the scores, MIDI and match files here."
        ),
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Build a sample dataset offline and learn rules from it.

    The scores are simplified, and the performances are synthetic.
    """
    store = open_store(context)
    with show_progress() as progress:
        result = run_demo(store, keep=keep, progress=progress)
    print_to_stderr(
        f"The dataset {DATASET!r} and the model {result.model_name!r} are in {store.path}.",
        "Its scores are simplified and its performances are synthetic: these rules show habits",
        "that were planted, and say nothing of real pianists.\n",
    )
    rules = describe_rules(result.learned.model.rule_model)
    rows = [{key: row[key] for key in _DEMO_COLUMNS} for row in result.learned.rows]
    if output_format == "table":
        typer.echo("\n".join(map(format_rule_sentence, rules)))
        typer.echo("\nEach work, predicted by rules learned from the other works:\n")
    else:
        for row in rows:
            row["sentences"] = " ".join(
                rule["sentence"] for rule in rules if rule["target_class"] == row["target_class"]
            )
    print_rows(rows, output_format)
    sys.stdout.flush()

    store_path = context.find_root().params["db"]
    program = f"corpus --db {shlex.quote(str(store_path))}" if store_path else "corpus"
    print_to_stderr(
        "\nTry next:",
        f"  {program} evaluate {result.model_name} --on {DATASET} --by rule",
        f'  {program} sql "SELECT performer, avg(velocity) FROM notes GROUP BY performer"',
        f"  {program} dashboard",
        f"  {program} ingest YOUR_DIRECTORY",
    )


@app.command("fetch")
def fetch_command(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            description="batik, vienna4x22, asap, mazurkabl, or a DCML corpus like dcml-mozart.",
        ),
    ],
    output: Annotated[
        Path | None, build_output_option("DIRECTORY", "Where to put it. [default: ./NAME]")
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="CORPUS_MIRROR",
            description="A server with GitHub's archives, "
            "at URL/OWNER/REPOSITORY/archive/COMMIT.tar.gz.",
        ),
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Download a public corpus at a pinned commit."""
    source = find_corpus(name)
    print_to_stderr(source.description, f"Credit: {source.credit}", f"Licence: {source.licence}")
    with show_progress() as progress:
        result = fetch_corpus(name, output, mirror=mirror, progress=progress)
    status = "Downloaded." if result.is_new else "It is already there."
    print_to_stderr(f"{status} To store it: corpus ingest {shlex.quote(str(result.directory))}")
    print_rows(result.to_rows(), output_format)


@app.command("ingest")
def ingest_command(
    context: typer.Context,
    paths: Annotated[
        tuple[Path, ...],
        typer.Argument(metavar="PATHS", description="Files, directories or archives."),
    ],
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="The dataset. [default: the directory's name]"),
    ] = None,
    align: Annotated[
        bool,
        typer.Option("--align", description="Then align the performances that have no matches."),
    ] = False,
    midi_scores: Annotated[
        bool, typer.Option("--midi-scores", description="Read every MIDI file as a score.")
    ] = False,
    output_format: FormatOption = "table",
) -> None:
    """Store scores, performances, note matches and labels."""
    with show_progress() as progress:
        report = ingest(
            open_store(context),
            paths,
            dataset=dataset,
            midi_scores=midi_scores,
            align=align,
            progress=progress,
        )
    print_to_stderr(
        *(f"Warning: {message}" for message in report.warnings),
        *(f"Skipped: {message}" for message in report.unowned[:_MAX_SKIPPED_FILES_SHOWN]),
        *(f"Refused: {message}" for message in report.refusals),
    )
    if report.skipped:
        print_to_stderr(f"Skipped {report.skipped} file(s) of other kinds.")
    if not report.revisions:
        print_to_stderr("Nothing changed.")
    if report.counts or output_format != "table":
        print_rows(report.to_rows(), output_format)
    if report.refusals:
        raise typer.Exit(1)


@app.command("check")
def check_command(
    context: typer.Context,
    on: Annotated[str | None, build_set_option("Check only this dataset or collection.")] = None,
    summary: Annotated[
        bool, typer.Option("--summary", description="Count each kind of finding.")
    ] = False,
    as_of: AsOfOption = None,
    output_format: FormatOption = "table",
) -> None:
    """Report on the store's integrity and musical health.

    The most severe findings come first. The exit status is 1 only if the store itself is damaged.
    """
    with show_progress() as progress:
        findings = check_store(open_store(context), on, as_of=as_of, progress=progress)
    print_rows(summarize_findings(findings) if summary else findings, output_format)
    counts = Counter(findings["severity"].to_pylist())
    print_to_stderr(f"Findings: {', '.join(f'{name} {counts[name]}' for name in SEVERITIES)}.")
    if counts["integrity"]:
        raise typer.Exit(1)


@app.command("sql")
def sql_command(
    context: typer.Context,
    query: Annotated[
        str,
        typer.Argument(
            metavar="QUERY", description="The SQL, or - to read it from standard input."
        ),
    ],
    as_of: AsOfOption = None,
    output: Annotated[
        Path | None, build_output_option("FILE", "Write a .csv, .json or .parquet file.")
    ] = None,
    overwrite: OverwriteOption = False,
    file_format: Annotated[
        OutputFormat | None,
        typer.Option("--format", case_sensitive=False, description="How to write the result."),
    ] = None,
) -> None:
    """Run read-only SQL. `FROM schema_reference` describes every view and column."""
    store = open_store(context)
    query = sys.stdin.read() if query == "-" else query
    if output:
        export_sql(store, query, output, as_of=as_of, file_format=file_format, overwrite=overwrite)
    else:
        with stream_sql(store, query, as_of=as_of) as rows:
            print_rows(rows, file_format or "table")


@app.command("dashboard")
def dashboard_command(
    context: typer.Context,
    port: Annotated[
        int | None,
        typer.Option(
            ge=0,
            le=65535,
            metavar="N",
            description="The port. [default: 8501, or else any free one]",
        ),
    ] = None,
    browser: Annotated[
        bool, typer.Option("--browser/--no-browser", description="Open the page in your browser.")
    ] = True,
) -> None:
    """Browse and correct the store in your browser. Access requires the printed address."""
    store = open_store(context)

    def on_ready(url: str) -> None:
        print_to_stderr(f"The dashboard of {store.path} is at {url}\nCtrl-C stops it.")
        if browser and sys.stderr.isatty():
            open_browser(url)

    serve(store, port, on_ready)


@app.command("export")
def export_command(
    context: typer.Context,
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", description="A set, performance or piece. [default: all]"),
    ] = None,
    *,
    output: Annotated[Path, build_output_option("PATH", "A directory, or for a backup a file.")],
    on: Annotated[str | None, build_set_option("The same as NAME.")] = None,
    to: Annotated[
        tuple[str, ...],
        typer.Option(
            metavar="KIND,...",
            description="Any of match, midi, musicxml, beats, tsv (note_alignment.tsv) and"
            " parangonada; or one of originals, parquet and backup."
            " [default: match,midi,musicxml,beats]",
        ),
    ] = (),
    as_of: AsOfOption = None,
    overwrite: OverwriteOption = False,
    output_format: FormatOption = "table",
) -> None:
    """Write files for other tools, the original files, or a backup."""
    if name and on:
        raise typer.BadParameter("give either NAME or --on.")
    with show_progress() as progress:
        report = export(
            open_store(context),
            name or on,
            output,
            kinds=to,
            as_of=as_of,
            overwrite=overwrite,
            progress=progress,
        )
    errors = report.refusals
    print_to_stderr(*(f"Not written: {message}" for message in errors[:_MAX_EXPORT_ERRORS_SHOWN]))
    if len(errors) > _MAX_EXPORT_ERRORS_SHOWN:
        print_to_stderr(f"{len(errors)} files in all were not written.")
    if report.unaligned_count:
        print_to_stderr(
            f"{report.unaligned_count} performance(s) have no note matches. "
            "`corpus align` makes them."
        )
    if report.counts or output_format != "table":
        print_rows(report.to_rows(), output_format)
    if errors:
        raise typer.Exit(1)
