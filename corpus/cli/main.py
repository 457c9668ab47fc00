"""The root command: its global options, its help by task, and its exit statuses."""

import atexit
import gc
import io
import sys
from collections.abc import Iterator
from copy import copy
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, override
lazy from importlib.metadata import version

import typer
from typer.core import TyperGroup
from typer.main import get_group

from corpus.cli.common import create_app, print_to_stderr
from corpus.errors import CorpusError, is_command_line
from corpus.runtime.executor import configure_process, use_cluster
lazy from corpus.cli import alignment, analysis, curation, data, history, models, rules, studies


def iter_task_apps() -> Iterator[typer.Typer]:
    """Yield the app of each task, in the order of the help. Each step imports one module."""
    yield data.app
    yield alignment.app
    yield curation.app
    yield history.app
    yield analysis.app
    yield models.app
    yield rules.app
    yield studies.app


def iter_task_groups() -> Iterator[TyperGroup]:
    """Yield a group for each task, with all its commands built."""
    return map(get_group, iter_task_apps())


def _select_command(task_app: typer.Typer, name: str) -> typer.Typer:
    """Return a copy of `task_app` with only the command or subgroup `name`, if it has one."""
    selected = copy(task_app)
    selected.registered_commands = [
        item for item in task_app.registered_commands if item.name == name
    ]
    selected.registered_groups = [
        item
        for item in task_app.registered_groups
        if item.typer_instance and item.typer_instance.info.name == name
    ]
    return selected


class RootGroup(TyperGroup):
    """A group that imports task modules until it finds the invoked command, and builds only it.

    `Any` stands for the context, command and formatter classes that typer keeps private.
    """

    @override
    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        for task_app in iter_task_apps():
            if command := get_group(_select_command(task_app, cmd_name)).commands.get(cmd_name):
                return command
        for group in iter_task_groups():
            self.commands.update(group.commands)  # Typer suggests these names after a typo.
        return None

    @override
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for group in iter_task_groups() for name in group.commands]

    @override
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        groups = list(iter_task_groups())
        name_width = max(len(name) for group in groups for name in group.commands)
        for group in groups:
            with formatter.section(str(group.help)):
                formatter.write_dl(
                    [
                        (name.ljust(name_width), command.get_short_help_str(limit=200))
                        for name, command in group.commands.items()
                    ]
                )


app = create_app("Store, match, query and model expressive music performances.", cls=RootGroup)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(version("performance-corpus"))
        raise typer.Exit


@app.callback()
def apply_global_options(
    context: typer.Context,
    db: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", description="The store. [default: $CORPUS_DB or ./corpus.duckdb]"
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", description="Distribute the work over this Dask cluster."),
    ] = None,
    include_unreliable: Annotated[
        bool,
        typer.Option(
            "--include-unreliable",
            description="Learn, evaluate and study alignments of low quality too.",
        ),
    ] = False,
    show_version: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_print_version,
            is_eager=True,
            description="Show the version and exit.",
        ),
    ] = False,
) -> None:
    # `open_store` reads `db` and `include_unreliable` from the context.
    if scheduler:
        context.with_resource(use_cluster(scheduler))


def main() -> None:
    """Configure the process, run the command in `sys.argv`, and exit with its status."""
    configure_process()
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows gives a pipe the legacy code page.
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    atexit.register(gc.freeze)  # Skips the full garbage collection at shutdown.
    run(sys.argv[1:])


def run(arguments: list[str]) -> None:
    """Run one command, and exit with its status."""
    try:
        with is_command_line.set(True):
            app(_move_global_options_first(arguments), prog_name="corpus")
    except CorpusError as error:
        print_to_stderr(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else error
        print_to_stderr(f"Error: {message}")
        sys.exit(1)


def _move_global_options_first(arguments: list[str]) -> list[str]:
    """Return `arguments` reordered, so that global options may also follow the command."""
    global_options: list[str] = []
    other_arguments: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        if argument.partition("=")[0] in ("--db", "--scheduler"):
            value = [] if "=" in argument else list(islice(remaining, 1))
            global_options += [argument, *value]
        elif argument == "--include-unreliable":
            global_options.append(argument)
        else:
            other_arguments += [argument, *remaining] if argument == "--" else [argument]
    return global_options + other_arguments
