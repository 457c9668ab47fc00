"""Commands that list and revert revisions, remove data and repair a store."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from corpus.cli.common import (
    FormatOption,
    build_output_option,
    create_app,
    open_store,
    print_revision,
    print_rows,
    print_to_stderr,
)
from corpus.errors import CorpusError
from corpus.runtime.progress import show_progress
lazy from corpus.workflows.curation import history, removal
lazy from corpus.workflows.repair import repair_store

_MAX_PURGED_ITEMS_SHOWN = 20

app = create_app("Review and revert changes")
PerformanceOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", description="Only what concerns this performance or its score."),
]
RevisionArgument = Annotated[
    str | None, typer.Argument(metavar="REVISION", description="A revision number or a tag.")
]


@app.command("log")
def log_command(
    context: typer.Context,
    performance: PerformanceOption = None,
    limit: Annotated[
        int | None,
        typer.Option("-n", "--limit", ge=1, le=10**9, metavar="N", description="Only the latest."),
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """List the revisions, newest first."""
    print_rows(
        history.list_revisions(open_store(context), performance=performance, limit=limit),
        output_format,
    )


@app.command("diff")
def diff_command(
    context: typer.Context,
    old: Annotated[
        str | None, typer.Argument(metavar="OLD", description="A revision number or a tag.")
    ] = None,
    new: Annotated[
        str | None,
        typer.Argument(metavar="NEW", description="The same. [default: the last revision]"),
    ] = None,
    performance: PerformanceOption = None,
    output_format: FormatOption = "table",
) -> None:
    """Show what changed from OLD to NEW. Without either, what the last revision changed."""
    print_rows(
        history.diff_revisions(open_store(context), old, new, performance=performance),
        output_format,
    )


@app.command("undo")
def undo_command(
    context: typer.Context, revision: RevisionArgument = None, performance: PerformanceOption = None
) -> None:
    """Revert a revision, as a new one. Without REVISION, the last change that is not undone."""
    print_revision(history.undo_revision(open_store(context), revision, performance=performance))


@app.command("redo")
def redo_command(context: typer.Context, performance: PerformanceOption = None) -> None:
    """Restore what was undone last."""
    print_revision(history.redo_revision(open_store(context), performance=performance))


@app.command("tag")
def tag_command(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(metavar="NAME")] = None,
    revision: RevisionArgument = None,
    delete: Annotated[bool, typer.Option("--delete", description="Delete the tag.")] = False,
    output_format: FormatOption = "table",
) -> None:
    """Name a revision, by default the last. Without NAME, list the tags."""
    store = open_store(context)
    if delete:
        history.delete_tag(store, name or "")
    elif name is None:
        print_rows(history.list_tags(store), output_format)
    else:
        typer.echo(f"Revision {history.add_tag(store, name, revision)} is tagged {name}.")


@app.command("remove")
def remove_command(
    context: typer.Context,
    names: Annotated[tuple[str, ...], typer.Argument(metavar="NAMES")],
    kind: Annotated[
        str | None,
        typer.Option(metavar="dataset|piece|performance|model", description="What the names are."),
    ] = None,
) -> None:
    """Remove datasets, pieces, performances or models. `undo` restores them."""
    print_revision(removal.remove_items(open_store(context), names, kind and kind.lower()))


@app.command("purge")
def purge_command(
    context: typer.Context,
    yes: Annotated[bool, typer.Option("--yes", description="Don't ask for confirmation.")] = False,
) -> None:
    """Permanently delete all that was removed. Earlier revisions lose it too."""
    store = open_store(context)
    plan = removal.plan_purge(store)
    if not plan.removed:
        print_to_stderr("There is nothing to purge: nothing has been removed.")
        return
    print_to_stderr(*(f"  {kind} {name}" for kind, name in plan.removed[:_MAX_PURGED_ITEMS_SHOWN]))
    if len(plan.removed) > _MAX_PURGED_ITEMS_SHOWN:
        print_to_stderr(f"  and {len(plan.removed) - _MAX_PURGED_ITEMS_SHOWN} more")
    if not yes:
        question = f"Delete {plan.summary} for good? No undo or --as-of will bring them back."
        if not sys.stdin.isatty():
            raise CorpusError(f"{question} Confirm with --yes.")
        typer.confirm(question, abort=True, err=True)
    freed_bytes = removal.run_purge(store, plan)
    typer.echo(f"Purged {plan.summary}, which freed {max(freed_bytes, 0) / 1e6:.1f} MB.")


@app.command("repair")
def repair_command(
    context: typer.Context,
    output: Annotated[
        Path | None, build_output_option("FILE", "The new store. [default: NAME.repaired.duckdb]")
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Recover a damaged store into a new file.

    The original is left as it is. The exit status is 1 if any part is lost or unverified.
    """
    with show_progress() as progress:
        report = repair_store(open_store(context), output, progress)
    print_rows(report.to_rows(), output_format)
    print_to_stderr(f"Wrote {report.path}.")
    if report.errors:
        print_to_stderr(f"{len(report.errors)} part(s) are lost or unverified. Keep the original.")
        raise typer.Exit(1)
