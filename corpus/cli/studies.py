"""Commands that run studies and reproduce the papers' experiments."""

import textwrap
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from corpus.cli.common import (
    LINE_WIDTH,
    FoldsOption,
    FormatOption,
    OverwriteOption,
    SeedOption,
    SetOption,
    SubgroupsFirstGroup,
    build_output_option,
    build_set_option,
    create_app,
    format_rule_sentence,
    open_store,
    print_rows,
    print_to_stderr,
)
from corpus.errors import CorpusError
from corpus.runtime.progress import show_progress
lazy from corpus.reporting.charts import parse_plot_format
lazy from corpus.workflows.papers.hazan2006.experiment import reproduce_hazan
lazy from corpus.workflows.papers.hazan2006.report import evaluate_claims, write_figures
lazy from corpus.workflows.papers.widmer2001.baselines import run_kth_experiment
lazy from corpus.workflows.papers.widmer2001.experiment import PaperSection, reproduce_widmer
lazy from corpus.workflows.studies.average import write_averages
lazy from corpus.workflows.studies.base import write_plot
lazy from corpus.workflows.studies.registry import run_study

_WIDMER_COLUMN_PREFIXES = {"ours": "", "paper": "paper_"}
_HAZAN_TITLES = {
    "errors": "Global Relative Error, and mean R² on the last thirds",
    "claims": "The paper's claims, with our results for fitness 1 and fitness 2",
}
_KTH_TITLES = {
    "summary": "Squared error over that of applying no rules; below 1, the rules help. "
    "The paper found good weights for single pieces, and none for the corpus.",
    "pieces": "The same errors by piece.",
    "weights": "The weights. A gain is the error that returns without the rule.",
    "tree": "A decision tree that tells lengthened from shortened notes, on held-out works.",
}

reproduce_app = create_app(
    "Repeat a paper's experiments, with its results beside ours.", name="reproduce"
)
app = create_app("Run studies and experiments", cls=SubgroupsFirstGroup)
app.add_typer(reproduce_app)


@app.command("study")
def study_command(
    context: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME", description="average, melody-lead, staccato, tempo or boundaries."
        ),
    ],
    on: SetOption,
    piece: Annotated[
        str | None, typer.Option(metavar="NAME", description="Only this piece.")
    ] = None,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", description="Print another of the study's tables.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", description="Draw it into a .png, .svg or .pdf file."),
    ] = None,
    output: Annotated[
        Path | None,
        build_output_option("OUT", "For average: a directory, or one piece's .mid file."),
    ] = None,
    overwrite: OverwriteOption = False,
    output_format: FormatOption = "table",
) -> None:
    """Study how a set of performances was played."""
    if plot is not None:
        parse_plot_format(plot)
    store = open_store(context)
    with show_progress() as progress:
        result = run_study(store, name, on, piece=piece, progress=progress)
    rows = result.get_table(table)
    if output is not None:
        for path in write_averages(store, result, output, overwrite=overwrite):
            print_to_stderr(f"Wrote {path}")
    if plot is not None:
        write_plot(store, result.panels, plot)
        print_to_stderr(f"Wrote {plot}")
    print_rows(rows, output_format)
    print_to_stderr(*result.warnings)
    if table is None and len(result.tables) > 1:
        print_to_stderr(f"More tables, with --table: {', '.join(list(result.tables)[1:])}.")


@reproduce_app.command("widmer2001")
def widmer_command(
    context: typer.Context,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", description="Draw Figure 3 into this file.")
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Learn rules from Batik's Mozart, and print Widmer's Tables 1-3 and Figure 3 beside ours."""
    with show_progress() as progress:
        result = reproduce_widmer(open_store(context), progress)
    if output_format == "table":
        for section in result.sections:
            _print_widmer_section(section)
    else:
        print_rows(result.rows, output_format)
        print_to_stderr(*(f"{section.key}: {section.description}" for section in result.sections))
    print_to_stderr(*result.warnings)
    if plot:
        if not result.figure:
            raise CorpusError("Figure 3 needs Batik's K. 331 and another of his sonatas.")
        write_plot(open_store(context), [result.figure.panel], plot)


@reproduce_app.command("kth")
def kth_command(
    context: typer.Context,
    on: SetOption,
    folds: FoldsOption = None,
    seed: SeedOption = 0,
    table: Annotated[
        Literal["summary", "pieces", "weights", "tree"] | None,
        typer.Option(case_sensitive=False, description="Print only this table."),
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Fit KTH weights by piece and over a set, and a decision tree, as in Widmer's section 4.5."""
    with show_progress() as progress:
        result = run_kth_experiment(
            open_store(context), on, folds=folds, seed=seed, progress=progress
        )
    if table or output_format != "table":
        print_rows(getattr(result, table or "summary"), output_format)
        return
    for key, title in _KTH_TITLES.items():
        print(title)
        print_rows(getattr(result, key), output_format)
        print()


@reproduce_app.command("hazan2006")
def hazan_command(
    context: typer.Context,
    on: Annotated[str | None, build_set_option("The solos. [default: all in the store]")] = None,
    output: Annotated[Path, build_output_option("DIRECTORY", "Where the figures go.")] = Path(
        "hazan2006"
    ),
    plots: Annotated[str, typer.Option(metavar="KIND", description="png, svg or pdf.")] = "png",
    runs: Annotated[int, typer.Option(description="Runs for each fitness function.")] = 5,
    generations: Annotated[int, typer.Option(description="Generations in a run.")] = 100,
    seed: Annotated[int, typer.Option(description="The first run's seed.")] = 0,
    output_format: FormatOption = "table",
) -> None:
    """Evolve trees with Hazan and Ramirez's two fitnesses, plot Figures 2-3, test their claims."""
    image_format = parse_plot_format(plots)
    with show_progress() as progress:
        result = reproduce_hazan(
            open_store(context),
            on,
            runs=runs,
            generations=generations,
            seed=seed,
            progress=progress,
        )
    experiments = result.experiments
    sections = {
        "errors": [row for experiment in experiments for row in experiment.rows],
        "claims": [row for experiment in experiments for row in evaluate_claims(experiment)],
    }
    print_to_stderr(*result.warnings)
    if len(experiments) > 1:
        print_to_stderr(f"The four solos: {', '.join(experiments[0].solos)}.")
    if output_format == "table":
        for key, rows in sections.items():
            _print_heading(_HAZAN_TITLES[key])
            print_rows(rows, output_format)
            print()
    else:
        empty_row = {name: None for rows in sections.values() for name in rows[0]}
        print_rows(
            [{"section": key} | empty_row | row for key, rows in sections.items() for row in rows],
            output_format,
        )
    paths = write_figures(experiments, output, image_format)
    print_to_stderr(f"Wrote {' and '.join(map(str, paths))}.")


def _print_heading(title: str) -> None:
    print(f"{title}\n{'=' * len(title)}")


def _print_widmer_section(section: PaperSection) -> None:
    _print_heading(section.title)
    print(textwrap.fill(section.description, LINE_WIDTH), end="\n\n")
    if section.key == "rules":
        for row in section.rows:
            print(format_rule_sentence(row))
            metrics = f"coverage {row['coverage']:.3f}, precision {row['precision']:.3f}"
            print(f"{'':<12}[{row['conditions']}]  {metrics}")
    elif section.key == "figure3":
        print_rows(section.rows, "table")
    elif section.key == "table3_by_pianist":
        print("Coverage (precision):")
        print_rows(_pivot_by_pianist(section.rows), "table")
    else:
        sources = _WIDMER_COLUMN_PREFIXES
        rows = [_format_paper_row(row, source) for row in section.rows for source in sources]
        print_rows(rows, "table")
    print()


def _format_paper_row(row: dict[str, Any], source: str) -> dict[str, Any]:
    """Return the metrics of `source`, "ours" or "paper", in the layout of Widmer's tables."""
    prefix = _WIDMER_COLUMN_PREFIXES[source]
    return {
        "class": "" if prefix else row["target_class"],
        "source": source,
        "rules": row[f"{prefix}rules"],
        "true positives": _format_fraction(row[f"{prefix}tp"], row[f"{prefix}positives"]),
        "false positives": _format_fraction(row[f"{prefix}fp"], row[f"{prefix}negatives"]),
        "precision": _format_ratio(row[f"{prefix}precision"]),
    }


def _pivot_by_pianist(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    row_by_pianist: dict[str, dict[str, Any]] = {}
    for row in rows:
        for name, prefix in ((str(row["performer"]), ""), ("  in the paper", "paper_")):
            if f"{prefix}tp" in row:
                coverage, precision = row[f"{prefix}coverage"], row[f"{prefix}precision"]
                cell = f"{_format_ratio(coverage)} ({_format_ratio(precision)})"
                row_by_pianist.setdefault(name, {"pianist": name})[row["target_class"]] = cell
    return list(row_by_pianist.values())


def _format_fraction(count: int, total: int) -> str:
    return f"{count:>5}/{total:<5} ({count / total:6.2%})" if total else "-"


def _format_ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
