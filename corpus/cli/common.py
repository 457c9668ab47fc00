"""Options and output that commands share. Results go to stdout, and messages to stderr."""

import sys
import textwrap
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperGroup

lazy from corpus.reporting.tables import TEXT_WRITERS, Rows
lazy from corpus.store import Store
lazy from corpus.workflows.curation.editing import EditResult

OutputFormat = Literal["table", "csv", "json"]

EXIT_INTERRUPTED = 130
LINE_WIDTH = 100


class SubgroupsFirstGroup(TyperGroup):
    """A group that lists its subgroups before its commands, the reverse of typer's order."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        self.commands = dict(
            sorted(self.commands.items(), key=lambda item: not isinstance(item[1], TyperGroup))
        )


def create_app(
    description: str, *, name: str | None = None, cls: type[TyperGroup] = TyperGroup
) -> typer.Typer:
    """Return an app with plain help and tracebacks, which need no import of rich."""
    return typer.Typer(
        name=name,
        cls=cls,
        description=description,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def build_set_option(help_text: str) -> Any:
    """Return the `Annotated` metadata of `--on SET`."""
    return typer.Option("--on", metavar="SET", description=help_text)


def build_output_option(metavar: str, help_text: str) -> Any:
    """Return the `Annotated` metadata of `-o/--output`."""
    return typer.Option("-o", "--output", metavar=metavar, description=help_text)


FormatOption = Annotated[
    OutputFormat,
    typer.Option("--format", case_sensitive=False, description="How to print results."),
]
SetOption = Annotated[str, build_set_option("A dataset or collection.")]
AsOfOption = Annotated[
    str | None, typer.Option(metavar="REV", description="Read as of this revision or tag.")
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", description="Replace an output file that has other content.")
]
ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", description="A stored model's name.")
]
ModelNameOption = Annotated[
    str, typer.Option(metavar="MODEL", description="The name to store the model under.")
]
ReplaceModelOption = Annotated[
    bool, typer.Option("--replace", description="Replace typed rules, or a model of another kind.")
]
FoldsOption = Annotated[
    int | None, typer.Option(metavar="K", description="Score on held-out works, in K folds.")
]
SeedOption = Annotated[int, typer.Option(description="The seed of the folds and the search.")]
GroupByOption = Annotated[
    str | None,
    typer.Option(
        metavar="GROUP",
        description="piece, performer, performance, work or dataset. Rules: also class or rule. "
        "Trees: target or rank. Models that play: expression or level.",
    ),
]


def open_store(context: typer.Context) -> Store:
    """Return the store that the global options select."""
    options = context.find_root().params
    return Store(options["db"], include_unreliable=options["include_unreliable"])


def print_rows(rows: Rows, output_format: str) -> None:
    """Print `rows` as a table, CSV or JSON."""
    TEXT_WRITERS[output_format](rows, sys.stdout)


def print_to_stderr(*lines: str) -> None:
    """Print each of `lines` to standard error."""
    for line in lines:
        print(line, file=sys.stderr)


def print_revision(result: EditResult) -> None:
    """Print the revision that an edit stored, or report that nothing changed."""
    if result.is_changed:
        typer.echo(f"Revision {result.revision}: {result.message}")
    else:
        print_to_stderr("Nothing changed.")


def format_rule_sentence(rule: Mapping[str, Any]) -> str:
    """Return a rule's name, with its sentence wrapped beside it."""
    name = f"{rule['rule']:<11} "
    return textwrap.fill(name + rule["sentence"], LINE_WIDTH, subsequent_indent=" " * len(name))
