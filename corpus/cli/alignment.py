"""Commands that compute, review and correct note alignments."""

import math
from pathlib import Path
from typing import Annotated

import typer

from corpus.cli.common import (
    FormatOption,
    OverwriteOption,
    build_output_option,
    build_set_option,
    create_app,
    open_store,
    print_revision,
    print_rows,
    print_to_stderr,
)
from corpus.errors import CorpusError
from corpus.runtime.progress import show_progress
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
lazy from corpus.workflows.curation import matches

_ALIGN_USAGE = "Give SCORE MIDI -o OUT.match, or --on SET, or --performance NAME."
_PLAYED_HELP = "A played note: its id, its index from 0, or its time, such as 12.5s."

app = create_app("Match notes")
alignments_app = create_app("List, review and compare alignments.", name="alignments")
match_app = create_app(
    "Correct which played note is which score note. Each command is one revision.", name="match"
)
app.add_typer(alignments_app)
app.add_typer(match_app)

PerformanceArgument = Annotated[str, typer.Argument(metavar="PERFORMANCE")]
PlayedArgument = Annotated[
    tuple[str, ...], typer.Argument(metavar="PLAYED", description=_PLAYED_HELP)
]
PlayedOption = Annotated[tuple[str, ...], typer.Option(metavar="PLAYED", description=_PLAYED_HELP)]


@app.command("align")
def align_command(
    context: typer.Context,
    files: Annotated[
        tuple[Path, ...],
        typer.Argument(metavar="FILES", description="A score, then MIDI files or directories."),
    ] = (),
    output: Annotated[
        Path | None, build_output_option("OUT", "The match file, or a directory for several.")
    ] = None,
    on: Annotated[
        str | None, build_set_option("Align a dataset or collection in the store.")
    ] = None,
    performance: Annotated[
        str | None, typer.Option(metavar="NAME", description="Align one stored performance.")
    ] = None,
    start_sec: Annotated[
        float | None,
        typer.Option("--from", metavar="SEC", description="Only notes from this time."),
    ] = None,
    end_sec: Annotated[
        float | None, typer.Option("--to", metavar="SEC", description="Only notes up to this time.")
    ] = None,
    beside: Annotated[
        bool,
        typer.Option("--beside", description="Also store an alignment beside an imported one."),
    ] = False,
    primary: Annotated[
        bool,
        typer.Option("--primary", description="As --beside, and have the views read the new one."),
    ] = False,
    overwrite: OverwriteOption = False,
    output_format: FormatOption = "table",
) -> None:
    """Match played notes to score notes, in files or in the store.

    Repeats are found from the performance. In the store, corrections and imported alignments stay.
    """
    is_passage = start_sec is not None or end_sec is not None
    if [bool(files or output), on is not None, performance is not None].count(True) != 1:
        raise CorpusError(_ALIGN_USAGE)
    if is_passage and performance is None:
        raise CorpusError("--from and --to choose a passage of one --performance. Name it.")
    if beside + primary + bool(files or is_passage) > 1:
        raise CorpusError(
            "Give one of --beside and --primary, for whole performances in the store."
        )
    imported = "primary" if primary else "beside" if beside else "keep"
    with show_progress() as progress:
        if on is not None:
            report = align_set(open_store(context), on, ImportedPolicy(imported), progress)
        elif performance is not None and is_passage:
            end_sec = math.inf if end_sec is None else end_sec
            report = realign_passage(open_store(context), performance, start_sec or 0.0, end_sec)
        elif performance is not None:
            report = realign_performance(open_store(context), performance, ImportedPolicy(imported))
        elif len(files) > 1 and output:
            report = align_files(files[0], files[1:], output, progress, overwrite=overwrite)
        else:
            raise CorpusError(_ALIGN_USAGE)
    print_to_stderr(*(f"Refused: {message}" for message in report.refusals))
    if report.skipped_imported_count:
        print_to_stderr(
            f"Left {report.skipped_imported_count} imported alignment(s) as they are. "
            "--beside or --primary aligns those performances too."
        )
    if not files and not report.revisions:
        print_to_stderr("Nothing changed.")
    if report.rows or output_format != "table":
        print_rows(report.rows, output_format)
    if report.refusals:
        raise typer.Exit(1)


@alignments_app.command("list")
def list_command(
    context: typer.Context, performance: PerformanceArgument, output_format: FormatOption = "table"
) -> None:
    """List a performance's alignments."""
    print_rows(list_alignments(open_store(context), performance), output_format)


@alignments_app.command("doubts")
def doubts_command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", description="A performance or a set.")],
    limit: Annotated[int, typer.Option(metavar="N", description="How many notes to list.")] = 50,
    output_format: FormatOption = "table",
) -> None:
    """List the least confident notes that nobody has corrected."""
    rows = list_low_confidence_matches(open_store(context), name, limit)
    if not len(rows):
        print_to_stderr(
            "No note has a confidence: only computed alignments do. See `corpus align --help`."
        )
    print_rows(rows, output_format)


@alignments_app.command("compare")
def compare_command(
    context: typer.Context,
    first: Annotated[
        str,
        typer.Argument(
            metavar="FIRST",
            description="A match file or, with --performance, imported, computed or primary.",
        ),
    ],
    second: Annotated[str, typer.Argument(metavar="SECOND", description="The same.")],
    performance: Annotated[
        str | None, typer.Option(metavar="NAME", description="Whose stored alignments to read.")
    ] = None,
    disagreements: Annotated[
        bool,
        typer.Option("--disagreements", description="List the notes that they treat differently."),
    ] = False,
    output_format: FormatOption = "table",
) -> None:
    """Compare two alignments of one performance."""
    result = compare_alignments(open_store(context), first, second, performance)
    print_rows(result.disagreements if disagreements else result.to_rows(), output_format)


@alignments_app.command("use")
def use_command(
    context: typer.Context,
    performance: PerformanceArgument,
    alignment: Annotated[
        str, typer.Argument(metavar="ALIGNMENT", description="imported or computed.")
    ],
) -> None:
    """Have the views read another of a performance's alignments."""
    revision = set_primary_alignment(open_store(context), performance, alignment)
    print_to_stderr(f"Stored as revision {revision}." if revision else "Nothing changed.")


@match_app.command("link")
def link_command(
    context: typer.Context,
    performance: PerformanceArgument,
    score_note_id: Annotated[str, typer.Argument(metavar="SCORE_NOTE_ID")],
    played: Annotated[str, typer.Argument(metavar="PLAYED", description=_PLAYED_HELP)],
) -> None:
    """Match a score note with a played note. Their previous partners become unmatched."""
    print_revision(matches.link_notes(open_store(context), performance, score_note_id, played))


@match_app.command("unlink")
def unlink_command(
    context: typer.Context,
    performance: PerformanceArgument,
    score_note_id: Annotated[str | None, typer.Argument(metavar="SCORE_NOTE_ID")] = None,
    played: PlayedOption = (),
) -> None:
    """Separate a note from its partner, leaving a deletion and an insertion."""
    print_revision(
        matches.unlink_notes(open_store(context), performance, score_note_id or (), played)
    )


@match_app.command("omission")
def omission_command(
    context: typer.Context,
    performance: PerformanceArgument,
    score_note_ids: Annotated[tuple[str, ...], typer.Argument(metavar="SCORE_NOTE_IDS")],
) -> None:
    """Mark score notes as not played."""
    print_revision(matches.mark_omission(open_store(context), performance, score_note_ids))


@match_app.command("insertion")
def insertion_command(
    context: typer.Context, performance: PerformanceArgument, played: PlayedArgument
) -> None:
    """Mark played notes as not in the score."""
    print_revision(matches.mark_insertion(open_store(context), performance, played))


@match_app.command("ornament")
def ornament_command(
    context: typer.Context,
    performance: PerformanceArgument,
    score_note_id: Annotated[str, typer.Argument(metavar="SCORE_NOTE_ID")],
    played: PlayedArgument,
) -> None:
    """Mark played notes as an ornament of a score note."""
    print_revision(matches.mark_ornament(open_store(context), performance, score_note_id, played))


@match_app.command("confirm")
def confirm_command(
    context: typer.Context,
    performance: PerformanceArgument,
    score_note_ids: Annotated[tuple[str, ...], typer.Argument(metavar="SCORE_NOTE_IDS")] = (),
    played: PlayedOption = (),
) -> None:
    """Mark notes as correctly matched, so that aligning again keeps them."""
    print_revision(
        matches.confirm_matches(open_store(context), performance, score_note_ids, played)
    )
