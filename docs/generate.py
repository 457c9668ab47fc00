"""Generate the reference pages from the code and the schema: `python docs/generate.py`."""

import inspect
import re
import sys
import tempfile
import textwrap
from annotationlib import Format
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup
from typer.main import get_group

import corpus
from corpus.api import Corpus
from corpus.cli.main import app, iter_task_groups
from corpus.store import Store
from corpus.workflows.query import list_cookbook_queries, run_sql

NOTICE = "<!-- Written by docs/generate.py. Edit the SQL files in schema/ instead. -->\n"
CODE_NOTICE = "<!-- Written by docs/generate.py. Edit corpus/cli/ or corpus/api.py instead. -->\n"

# The methods of `Corpus` that do the work of each command. tests/test_api.py checks their options.
API_METHODS = {
    "demo": "demo",
    "fetch": "fetch",
    "ingest": "ingest",
    "check": "check",
    "sql": "sql export_sql",
    "dashboard": "dashboard",
    "export": "export",
    "align": "align align_files realign",
    "alignments list": "alignments",
    "alignments doubts": "doubts",
    "alignments compare": "compare_alignments",
    "alignments use": "use_alignment",
    "match link": "link",
    "match unlink": "unlink",
    "match omission": "mark_omission",
    "match insertion": "mark_insertion",
    "match ornament": "mark_ornament",
    "match confirm": "confirm",
    "label add": "set_label",
    "label change": "change_label",
    "label move": "move_label",
    "label remove": "remove_label",
    "time-label add": "set_time_label",
    "time-label change": "change_time_label",
    "time-label move": "move_time_label",
    "time-label remove": "remove_time_label",
    "metadata set": "set_metadata",
    "metadata import": "import_manifest",
    "metadata show": "metadata",
    "collection create": "create_collection",
    "collection add": "change_collection",
    "collection drop": "change_collection",
    "collection delete": "delete_collection",
    "collection list": "collections",
    "collection show": "collection",
    "corrections conflicts": "correction_conflicts",
    "corrections discard": "discard_conflicts",
    "corrections export": "export_corrections",
    "corrections apply": "apply_corrections",
    "melody": "set_melody",
    "spell": "set_spelling",
    "log": "log",
    "diff": "diff",
    "undo": "undo",
    "redo": "redo",
    "tag": "tag tags delete_tag",
    "remove": "remove",
    "purge": "purge",
    "repair": "repair",
    "analyze": "analyze",
    "fit-analysis": "fit_analysis",
    "beats": "beats track_beats",
    "extract": "extract extract_file",
    "learn rules": "learn",
    "learn trees": "learn",
    "learn kth": "learn",
    "learn multilevel": "learn",
    "models": "models",
    "evaluate": "evaluate",
    "render": "render",
    "rules show": "rules",
    "rules tree": "rule_tree",
    "rules notes": "covered_notes",
    "rules write": "write_rules",
    "rules try": "try_rules",
    "rules contrast": "contrast",
    "rules attributes": "rule_attributes",
    "trees list": "trees",
    "trees curve": "learning_curve",
    "trees show": "tree",
    "trees predict": "predict",
    "view save": "save_view",
    "view list": "views",
    "view remove": "remove_view",
    "reproduce widmer2001": "reproduce",
    "reproduce kth": "reproduce",
    "reproduce hazan2006": "reproduce",
    "study": "study",
}

COMMANDS_INTRODUCTION = """\
# Command reference

`corpus COMMAND --help` prints the same information. A SET is a dataset or a collection.

Results go to standard output, and progress and warnings to standard error. Commands that report
take `--format table|csv|json`, which the tables below omit.

| Exit status | Meaning |
|---|---|
| 0 | Success |
| 1 | An error, or some inputs were refused and the others were processed |
| 2 | An unknown command or option, or a missing or invalid argument |
| 130 | Interrupted with Ctrl-C |

| Variable | Sets |
|---|---|
| `CORPUS_DB` | The store, unless `--db` names one |
| `CORPUS_AUTHOR` | The name that revisions record; by default the login name |
| `CORPUS_MIRROR` | A server that `fetch` uses in place of GitHub |
| `CORPUS_WORKERS` | The number of worker processes; by default one per core |
| `CORPUS_MEMORY` | DuckDB's memory limit; by default 2500MB |

The global options may come before or after the command."""

API_INTRODUCTION = """\
# Python API reference

The [Python tutorial](../guides/python.md) shows these methods in use. Between them, they take every
option of the [commands](commands.md), except `--format`: tables are pandas DataFrames.

| Type | Values |
|---|---|
| `PathLike` | A `str` or `os.PathLike`. `~` is expanded |
| `RevisionRef` | A revision number or a tag. None is the last revision |
| `ScorePosition` | A note's id, `"BAR:QUARTERS"` from the barline, or quarters from the start |
| `PlayedNoteRef` | A played note's id (str), its index (int) or its time in seconds (float) |
| `ScoreNoteRefs`, `PlayedNoteRefs` | One note, or a sequence of notes |

An error that the caller can correct is a `corpus.CorpusError`. A method that refuses some inputs
processes the others, and then raises `corpus.RefusedError`, with the messages in `refusals` and its
usual return value in `result`. Warnings go through the `warnings` module."""


def build_schema_page() -> str:
    """Return the description of every view and column."""
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory, "empty.duckdb"))
        store.create()
        rows = run_sql(store, "FROM schema_reference").to_pylist()
    lines = [
        NOTICE,
        "# Schema reference\n",
        "Every view, as the view `schema_reference` describes it. A column that several views",
        "share is described at its first appearance and only named after that.",
    ]
    described = set()
    rows.sort(key=lambda row: (row["view_name"] != "notes", row["view_name"]))
    for view, group in groupby(rows, key=lambda row: row["view_name"]):
        columns = list(group)
        lines += [f"\n## {view}\n", textwrap.fill(columns[0]["view_description"], 100)]
        new = [c for c in columns if (c["column_name"], c["description"]) not in described]
        described |= {(c["column_name"], c["description"]) for c in new}
        if shared := [f"`{c['column_name']}`" for c in columns if c not in new]:
            lines += ["", textwrap.fill(f"As above: {', '.join(shared)}.", 100)]
        if new:
            lines += ["\n| Column | Type | Meaning |", "|---|---|---|"]
            lines += [
                f"| `{c['column_name']}` | {c['data_type']} | {c['description']} |" for c in new
            ]
    return "\n".join(lines) + "\n"


def build_cookbook_page() -> str:
    """Return the example queries."""
    lines = [
        NOTICE,
        "# SQL cookbook\n",
        'Run a query with `corpus sql "..."`, with `db.sql(...)` in Python, or pick it on the',
        "dashboard's SQL page. The [schema reference](schema.md) describes the columns.",
    ]
    for recipe in list_cookbook_queries():
        lines += [f"\n## {recipe.title}\n", textwrap.fill(recipe.description, 100)]
        lines += ["\n```sql", recipe.sql, "```"]
    return "\n".join(lines) + "\n"


def iter_commands(
    group: TyperGroup | None = None, prefix: str = ""
) -> Iterator[tuple[str, TyperCommand]]:
    """Yield the full name and the definition of each command in `group`, by default in all."""
    for parent in [group] if group else iter_task_groups():
        for name, command in parent.commands.items():
            if isinstance(command, TyperGroup):
                yield from iter_commands(command, f"{prefix}{name} ")
            else:
                yield prefix + name, command


def format_parameters(command: TyperCommand | TyperGroup) -> list[str]:
    """Return the lines of a table of the documented arguments and options of `command`."""
    context = typer.Context(command)
    records = []
    for parameter in command.params:
        if parameter.name != "output_format" and parameter.help:
            name, help_text = parameter.get_help_record(context)
            is_argument = isinstance(parameter, TyperArgument)
            records.append((parameter.metavar if is_argument else name, help_text))
    rows = [
        "| `{}` | {} |".format(*(" ".join(cell.split()).replace("|", r"\|") for cell in record))
        for record in records
    ]
    return ["\n| Parameter | Meaning |", "|---|---|", *rows] if rows else []


def build_commands_page() -> str:
    """Return the usage and options of every command, by task."""
    lines = [CODE_NOTICE, COMMANDS_INTRODUCTION, *format_parameters(get_group(app))]
    for group in iter_task_groups():
        lines.append(f"\n## {group.help}")
        for name, command in iter_commands(group):
            usage = " ".join(command.collect_usage_pieces(typer.Context(command)))
            methods = ", ".join(f"[`{item}`](api.md#{item})" for item in API_METHODS[name].split())
            lines += [f"\n### {name}\n", f"`corpus {name} {usage}`. In Python: {methods}.\n"]
            lines += [inspect.cleandoc(command.help or ""), *format_parameters(command)]
    return "\n".join(lines) + "\n"


def format_function(name: str, function: Callable[..., object]) -> list[str]:
    """Return the lines that show the signature and docstring of `function`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    text = re.sub(r"(?<=\()self(, )?", "", signature.format(quote_annotation_strings=False))
    code = textwrap.fill(name + text, 100, subsequent_indent="    ")
    heading = name.removeprefix("db.")
    return [f"\n### {heading}\n", "```python", code, "```\n", inspect.getdoc(function) or ""]


def build_api_page() -> str:
    """Return the signature and docstring of every method, by task."""
    lines = [CODE_NOTICE, API_INTRODUCTION, "\n## Open a store"]
    lines += format_function("corpus.open", corpus.open)
    lines += format_function("db.cluster", Corpus.cluster)
    for group in iter_task_groups():
        lines.append(f"\n## {group.help}")
        methods = " ".join(API_METHODS[name] for name, _ in iter_commands(group)).split()
        for method in dict.fromkeys(methods):
            lines += format_function(f"db.{method}", getattr(Corpus, method))
    return "\n".join(lines) + "\n"


PAGES = {
    "reference/commands.md": build_commands_page,
    "reference/api.md": build_api_page,
    "reference/schema.md": build_schema_page,
    "reference/cookbook.md": build_cookbook_page,
}

if __name__ == "__main__":
    for page_name in sys.argv[1:] or PAGES:
        Path(__file__).parent.joinpath(page_name).write_text(PAGES[page_name](), encoding="utf-8")
