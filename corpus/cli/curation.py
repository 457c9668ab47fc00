"""Commands that edit labels, metadata and collections, and exchange corrections."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from corpus.cli.common import (
    AsOfOption,
    FormatOption,
    OverwriteOption,
    SubgroupsFirstGroup,
    build_output_option,
    build_set_option,
    create_app,
    open_store,
    print_revision,
    print_rows,
    print_to_stderr,
)
lazy from corpus.workflows.curation import collections, corrections, labels, metadata

_MEMBER_HELP = "Performances, pieces, datasets or collections."

label_app = create_app(
    "Correct a score's labels. Kinds are key, harmony, cadence, phrase or your own.", name="label"
)
time_label_app = create_app("Correct a performance's labels, such as beats.", name="time-label")
metadata_app = create_app("Describe pieces, performers and performances.", name="metadata")
collection_app = create_app(
    "Name sets of performances. A collection is accepted wherever a SET is.", name="collection"
)
corrections_app = create_app("Resolve and exchange corrections.", name="corrections")
app = create_app("Annotate and organise", cls=SubgroupsFirstGroup)
app.add_typer(label_app)
app.add_typer(time_label_app)
app.add_typer(metadata_app)
app.add_typer(collection_app)
app.add_typer(corrections_app)

PieceArgument = Annotated[
    str, typer.Argument(metavar="PIECE", description="A piece, or a performance of it.")
]
PerformanceArgument = Annotated[str, typer.Argument(metavar="PERFORMANCE")]
KindArgument = Annotated[str, typer.Argument(metavar="KIND")]
PositionArgument = Annotated[
    str,
    typer.Argument(
        metavar="AT",
        description="A note's id, BAR:QUARTERS from the barline, or quarters from the start.",
    ),
]
TimeArgument = Annotated[float, typer.Argument(metavar="SECONDS")]
LabelArgument = Annotated[str | None, typer.Argument(metavar="LABEL")]
EndOption = Annotated[str | None, typer.Option(metavar="AT", description="Where it ends.")]
EndSecOption = Annotated[
    float | None, typer.Option("--end", metavar="SECONDS", description="Its end.")
]
ValueOption = Annotated[float | None, typer.Option(description="The label's numeric value.")]
WhichOption = Annotated[
    str | None, typer.Option(metavar="LABEL", description="Which, if several start together.")
]
MembersArgument = Annotated[
    tuple[str, ...], typer.Argument(metavar="MEMBERS", description=_MEMBER_HELP)
]
SetFilterOption = Annotated[str | None, build_set_option("Only for this dataset or collection.")]


@label_app.command("add")
def add_label_command(
    context: typer.Context,
    piece: PieceArgument,
    kind: KindArgument,
    at: PositionArgument,
    label: LabelArgument = None,
    end: EndOption = None,
    value: ValueOption = None,
) -> None:
    """Add a label."""
    print_revision(
        labels.add_score_label(
            open_store(context), piece, label=label or "", kind=kind, at=at, end=end, value=value
        )
    )


@label_app.command("change")
def change_label_command(
    context: typer.Context,
    piece: PieceArgument,
    kind: KindArgument,
    at: PositionArgument,
    label: LabelArgument = None,
    end: EndOption = None,
    value: ValueOption = None,
    which: WhichOption = None,
) -> None:
    """Change the text, end or value of the label that starts at AT."""
    print_revision(
        labels.change_score_label(
            open_store(context),
            piece,
            kind=kind,
            at=at,
            label=label,
            end=end,
            value=value,
            which=which,
        )
    )


@label_app.command("move")
def move_label_command(
    context: typer.Context,
    piece: PieceArgument,
    kind: KindArgument,
    at: PositionArgument,
    to: Annotated[str, typer.Argument(metavar="TO")],
    end: EndOption = None,
    which: WhichOption = None,
) -> None:
    """Move a label's start."""
    print_revision(
        labels.change_score_label(
            open_store(context), piece, kind=kind, at=at, to=to, end=end, which=which
        )
    )


@label_app.command("remove")
def remove_label_command(
    context: typer.Context,
    piece: PieceArgument,
    kind: KindArgument,
    at: PositionArgument,
    which: WhichOption = None,
) -> None:
    """Remove the label that starts at AT."""
    print_revision(
        labels.remove_score_label(open_store(context), piece, kind=kind, at=at, which=which)
    )


@time_label_app.command("add")
def add_time_label_command(
    context: typer.Context,
    performance: PerformanceArgument,
    kind: KindArgument,
    time_sec: TimeArgument,
    label: LabelArgument = None,
    end_sec: EndSecOption = None,
    value: ValueOption = None,
) -> None:
    """Add a label."""
    print_revision(
        labels.add_time_label(
            open_store(context),
            label=label or "",
            performance=performance,
            kind=kind,
            time_sec=time_sec,
            end_sec=end_sec,
            value=value,
        )
    )


@time_label_app.command("change")
def change_time_label_command(
    context: typer.Context,
    performance: PerformanceArgument,
    kind: KindArgument,
    time_sec: TimeArgument,
    label: LabelArgument = None,
    end_sec: EndSecOption = None,
    value: ValueOption = None,
    which: WhichOption = None,
) -> None:
    """Change the text, end or value of the label within 50 ms of SECONDS."""
    print_revision(
        labels.change_time_label(
            open_store(context),
            performance=performance,
            kind=kind,
            time_sec=time_sec,
            label=label,
            end_sec=end_sec,
            value=value,
            which=which,
        )
    )


@time_label_app.command("move")
def move_time_label_command(
    context: typer.Context,
    performance: PerformanceArgument,
    kind: KindArgument,
    time_sec: TimeArgument,
    to_sec: Annotated[float, typer.Argument(metavar="TO")],
    which: WhichOption = None,
) -> None:
    """Move the label within 50 ms of SECONDS."""
    print_revision(
        labels.change_time_label(
            open_store(context),
            performance=performance,
            kind=kind,
            time_sec=time_sec,
            to_sec=to_sec,
            which=which,
        )
    )


@time_label_app.command("remove")
def remove_time_label_command(
    context: typer.Context,
    performance: PerformanceArgument,
    kind: KindArgument,
    time_sec: TimeArgument,
    which: WhichOption = None,
) -> None:
    """Remove the label within 50 ms of SECONDS."""
    print_revision(
        labels.remove_time_label(
            open_store(context), performance=performance, kind=kind, time_sec=time_sec, which=which
        )
    )


@app.command("melody")
def melody_command(
    context: typer.Context,
    piece: PieceArgument,
    note_ids: Annotated[tuple[str, ...], typer.Argument(metavar="NOTE_IDS")],
    is_excluded: Annotated[
        bool, typer.Option("--not", description="Remove them from the melody.")
    ] = False,
) -> None:
    """Add written notes to the melody, or remove them."""
    print_revision(labels.set_melody(open_store(context), piece, note_ids, not is_excluded))


@app.command("spell")
def spell_command(
    context: typer.Context,
    piece: PieceArgument,
    note_id: Annotated[str, typer.Argument(metavar="NOTE_ID")],
    spelling: Annotated[str, typer.Argument(metavar="SPELLING", description="Such as F# or Gb4.")],
) -> None:
    """Respell a written note."""
    print_revision(labels.set_spelling(open_store(context), piece, note_id, spelling))


@metadata_app.command("set")
def set_metadata_command(
    context: typer.Context,
    subject: Annotated[
        Literal["piece", "performer", "performance"],
        typer.Argument(metavar="piece|performer|performance", case_sensitive=False),
    ],
    name: Annotated[str, typer.Argument(metavar="NAME")],
    values: Annotated[
        tuple[str, ...], typer.Argument(metavar="KEY=VALUE", description="KEY= clears one.")
    ],
) -> None:
    """Set values such as composer, title, work and performer, or keys of your own."""
    for pair in values:
        if "=" not in pair:
            raise typer.BadParameter(f"{pair!r} is not KEY=VALUE. Put text with spaces in quotes.")
    value_by_key = dict(pair.split("=", 1) for pair in values)
    print_revision(metadata.set_metadata(open_store(context), subject, name, value_by_key))


@metadata_app.command("import")
def import_metadata_command(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="FILE")],
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="Look for the names in this dataset only."),
    ] = None,
) -> None:
    """Read a CSV or TSV table with a column performance, file, piece or performer."""
    report = metadata.import_manifest(open_store(context), path, dataset=dataset)
    print_to_stderr(
        *(f"Refused: {message}" for message in report.errors),
        f"Used {report.row_count} of {report.row_count + len(report.errors)} rows.",
    )
    print_revision(report.result)
    if report.errors:
        raise typer.Exit(1)


@metadata_app.command("show")
def show_metadata_command(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="NAME")] = None,
    output_format: FormatOption = "table",
) -> None:
    """List the metadata that was set or imported."""
    print_rows(metadata.show_metadata(open_store(context), name), output_format)


@collection_app.command("create")
def create_collection_command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    members: Annotated[
        tuple[str, ...], typer.Argument(metavar="MEMBERS", description=_MEMBER_HELP)
    ] = (),
    where: Annotated[
        str | None,
        typer.Option(metavar="SQL", description="A condition on the view performance_metadata."),
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", description="Replace a collection of this name.")
    ] = False,
) -> None:
    """Save a list of members, or a filter that is evaluated at each use."""
    store = open_store(context)
    print_revision(
        collections.create_collection(store, name, members, where=where, replace=replace)
    )
    print_to_stderr(
        f"It has {len(collections.list_collection_members(store, name))} performance(s)."
    )


@collection_app.command("add")
def add_members_command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    members: MembersArgument,
) -> None:
    """Add members to a listed collection."""
    print_revision(collections.change_collection(open_store(context), name, add=members))


@collection_app.command("drop")
def drop_members_command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    members: MembersArgument,
) -> None:
    """Remove members from a listed collection."""
    print_revision(collections.change_collection(open_store(context), name, drop=members))


@collection_app.command("delete")
def delete_collection_command(
    context: typer.Context, name: Annotated[str, typer.Argument(metavar="NAME")]
) -> None:
    """Delete a collection. Its performances stay."""
    print_revision(collections.delete_collection(open_store(context), name))


@collection_app.command("list")
def list_collections_command(context: typer.Context, output_format: FormatOption = "table") -> None:
    """List the collections."""
    print_rows(collections.list_collections(open_store(context)), output_format)


@collection_app.command("show")
def show_collection_command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    as_of: AsOfOption = None,
    output_format: FormatOption = "table",
) -> None:
    """List the performances of a collection or a dataset."""
    print_rows(
        collections.list_collection_members(open_store(context), name, as_of=as_of), output_format
    )


@corrections_app.command("conflicts")
def list_conflicts_command(
    context: typer.Context,
    on: SetFilterOption = None,
    as_of: AsOfOption = None,
    output_format: FormatOption = "table",
) -> None:
    """List the stored corrections that fit no current score, recording or alignment."""
    print_rows(corrections.list_conflicts(open_store(context), on=on, as_of=as_of), output_format)


@corrections_app.command("discard")
def discard_conflicts_command(
    context: typer.Context,
    conflict_ids: Annotated[tuple[int, ...], typer.Argument(metavar="CONFLICT_IDS")],
) -> None:
    """Discard corrections that `corrections conflicts` lists."""
    print_revision(corrections.discard_conflicts(open_store(context), conflict_ids))


@corrections_app.command("export")
def export_corrections_command(
    context: typer.Context,
    output: Annotated[Path, build_output_option("FILE", "The file to write.")],
    on: SetFilterOption = None,
    as_of: AsOfOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write every match, label and metadata value that a person has set."""
    count = corrections.export_corrections(
        open_store(context), output, on=on, as_of=as_of, overwrite=overwrite
    )
    print_to_stderr(f"Wrote {count} correction(s) to {output}.")


@corrections_app.command("apply")
def apply_corrections_command(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="FILE")],
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="This store's name for the file's dataset."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", description="In a conflict, use the file's correction.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", description="Report, and save nothing.")
    ] = False,
    output_format: FormatOption = "table",
) -> None:
    """Apply a file as one revision, and list the rows that conflict or don't fit."""
    report = corrections.apply_corrections(
        open_store(context), path, dataset=dataset, overwrite=overwrite, dry_run=dry_run
    )
    rows = [asdict(outcome) for outcome in report.outcomes if dry_run or outcome.detail]
    if rows or output_format != "table":
        print_rows(rows, output_format)
    counts = Counter(outcome.status for outcome in report.outcomes)
    print_to_stderr(
        ", ".join(f"{status}: {count}" for status, count in counts.items()) or "No rows.",
        f"Saved as revision {report.result.revision}."
        if report.result.is_changed
        else "Nothing saved.",
    )
    if report.skipped:
        raise typer.Exit(1)
