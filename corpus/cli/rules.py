"""Commands that inspect rules and regression trees, and save the views that rules learn from."""

from pathlib import Path
from typing import Annotated, Any

import typer

from corpus.cli.common import (
    FormatOption,
    GroupByOption,
    ModelArgument,
    ModelNameOption,
    ReplaceModelOption,
    SetOption,
    build_output_option,
    build_set_option,
    create_app,
    format_rule_sentence,
    open_store,
    print_rows,
    print_to_stderr,
)
from corpus.errors import CorpusError, FormatError
from corpus.runtime.progress import show_progress
lazy from corpus.formats.common.source import decode_text
lazy from corpus.runtime.files import OutputPolicy, read_input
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
lazy from corpus.workflows.trees import load_population, predict_notes, render_tree_image
lazy from corpus.workflows.user_views import list_views, remove_view, save_view

rules_app = create_app("Read a model's rules, and write your own.", name="rules")
trees_app = create_app("Rank, read, draw and apply a model's regression trees.", name="trees")
view_app = create_app("Save SQL queries by name, to learn rules from them.", name="view")
app = create_app("Inspect models")
app.add_typer(rules_app)
app.add_typer(trees_app)
app.add_typer(view_app)
RulesArgument = Annotated[
    tuple[str, ...],
    typer.Argument(
        metavar="RULES", description="Such as 'dur_next = longer => lengthen', in quotes."
    ),
]
FileOption = Annotated[
    Path | None, typer.Option(metavar="FILE", description="Read rules from a text file.")
]


@rules_app.command("show")
def show_rules_command(
    context: typer.Context,
    model: ModelArgument,
    on: Annotated[
        str | None, build_set_option("Score on this set instead of the training notes.")
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Print each rule in English, as conditions and as SQL, with its coverage and precision."""
    with show_progress() as progress:
        rows = list_rules(open_store(context), model, on, progress)
    _print_rules(rows, output_format)
    if rows and not rows[0]["scored_on"]:
        print_to_stderr("Add --on SET for each rule's coverage and precision.")


@rules_app.command("tree")
def rule_tree_command(
    context: typer.Context, model: ModelArgument, output_format: FormatOption = "table"
) -> None:
    """Print the generalisation trees from which the rules were selected."""
    print_rows(
        describe_generalization_trees(load_rules(open_store(context), model).rule_model),
        output_format,
    )


@rules_app.command("notes")
def covered_notes_command(
    context: typer.Context,
    model: ModelArgument,
    rule: Annotated[
        str | None, typer.Argument(metavar="RULE", description="A rule's name, such as lengthen-1.")
    ] = None,
    *,
    on: SetOption,
    outcome: Annotated[str | None, typer.Option(description="Only hit, miss or neutral.")] = None,
    output_format: FormatOption = "table",
) -> None:
    """List the notes that a rule covers."""
    print_rows(list_covered_notes(open_store(context), model, rule, on, outcome), output_format)


@rules_app.command("write")
def write_rules_command(
    context: typer.Context,
    rules: RulesArgument = (),
    *,
    name: ModelNameOption,
    file: FileOption = None,
    replace: ReplaceModelOption = False,
    output_format: FormatOption = "table",
) -> None:
    """Store your own rules as a model."""
    write_rules(open_store(context), name, _collect_rule_texts(rules, file), replace_model=replace)
    print_to_stderr(f"Stored the model {name!r}; `corpus evaluate` scores it.")
    _print_rules(list_rules(open_store(context), name), output_format)


@rules_app.command("try")
def try_rules_command(
    context: typer.Context,
    rules: RulesArgument = (),
    *,
    on: SetOption,
    file: FileOption = None,
    by: GroupByOption = None,
    output_format: FormatOption = "table",
) -> None:
    """Score your own rules without storing them."""
    rule_texts = _collect_rule_texts(rules, file)
    print_rows(try_rules(open_store(context), rule_texts, on, by or "rule"), output_format)


@rules_app.command("contrast")
def contrast_command(
    context: typer.Context,
    first: Annotated[
        str,
        typer.Argument(metavar="FIRST", description="A name, or KIND:NAME such as composer:Bach."),
    ],
    second: Annotated[
        str,
        typer.Argument(metavar="SECOND", description="Another, or a set that includes the first."),
    ],
    output_format: FormatOption = "table",
) -> None:
    """Find situations that two performers or styles play differently.

    A name is that of a set, performer, composer, work or piece.
    """
    with show_progress() as progress:
        rows = find_contrasts(open_store(context), first, second, progress)
    print_rows(rows, output_format)
    if not rows:
        print_to_stderr("No difference held up on the held-out bars.")


@rules_app.command("attributes")
def attributes_command(context: typer.Context, output_format: FormatOption = "table") -> None:
    """List the attributes that a rule may test."""
    print_rows(list_attributes(open_store(context)), output_format)


def _print_rules(rows: list[dict[str, Any]], output_format: str) -> None:
    if output_format == "table" and rows:
        print("\n\n".join(map(_format_rule, rows)))
    else:
        print_rows(rows, output_format)


def _format_rule(row: dict[str, Any]) -> str:
    details = [f"{row['conditions']} => {row['target_class']}", f"SQL: {row['sql']}"]
    if row["scored_on"]:
        coverage, precision = (
            "undefined" if row[key] is None else f"{row[key]:.1%}"
            for key in ("coverage", "precision")
        )
        counts = f"{row['tp']:,} right, {row['fp']:,} wrong on {row['scored_on']}"
        details.insert(0, f"Coverage {coverage}, precision {precision} ({counts})")
    return f"\n{'':12}".join([format_rule_sentence(row), *details])


def _collect_rule_texts(rules: tuple[str, ...], file: Path | None) -> list[str]:
    try:
        return [*rules, *([decode_text(read_input(file))] if file else [])]
    except FormatError as error:
        raise CorpusError(error.format_with_path(file)) from error


@trees_app.command("list")
def list_trees_command(
    context: typer.Context, model: ModelArgument, output_format: FormatOption = "table"
) -> None:
    """List the population, the fittest tree first."""
    print_rows(load_population(open_store(context), model).to_rows(), output_format)


@trees_app.command("curve")
def learning_curve_command(
    context: typer.Context, model: ModelArgument, output_format: FormatOption = "table"
) -> None:
    """Print the learning curve."""
    print_rows(load_population(open_store(context), model).curve, output_format)


@trees_app.command("show")
def show_tree_command(
    context: typer.Context,
    model: ModelArgument,
    rank: Annotated[int, typer.Option(description="Which tree of the population.")] = 1,
    output: Annotated[
        Path | None, build_output_option("FILE", "Draw it as .png, .svg or .pdf.")
    ] = None,
    output_format: FormatOption = "table",
) -> None:
    """Print a tree, or draw it. As CSV or JSON, each leaf is a rule."""
    store = open_store(context)
    if output:
        image = render_tree_image(store, model, rank, output.name)
        OutputPolicy(store=store, is_report=True).write_bytes(output, image)
        return
    population = load_population(store, model)
    tree = population.get_ranked_tree(rank).tree
    if output_format == "table":
        print(tree.to_text(population.input_names))
    else:
        print_rows(tree.list_leaves(population.input_names), output_format)


@trees_app.command("predict")
def predict_command(
    context: typer.Context,
    model: ModelArgument,
    performance: Annotated[str | None, typer.Argument(metavar="PERFORMANCE")] = None,
    on: Annotated[str | None, build_set_option("A dataset or collection.")] = None,
    rank: Annotated[int | None, typer.Option(description="One tree, not the whole model.")] = None,
    output_format: FormatOption = "table",
) -> None:
    """List each note of a performance or a set, as played and as predicted."""
    comparison = predict_notes(
        open_store(context), model, on=on, performance=performance, rank=rank
    )
    print_to_stderr(*comparison.warnings)
    print_rows(comparison.notes, output_format)


@view_app.command("save")
def save_view_command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    query: Annotated[
        str,
        typer.Argument(
            metavar="QUERY",
            description="A SELECT with score_note_id, and with piece or performance.",
        ),
    ],
) -> None:
    """Store a read-only query, for `learn rules --features` or `--targets`."""
    columns = save_view(open_store(context), name, query)
    print_to_stderr(f"Saved the view {name!r}, with {', '.join(columns)}.")


@view_app.command("list")
def list_views_command(context: typer.Context, output_format: FormatOption = "table") -> None:
    """List the saved views."""
    print_rows(list_views(open_store(context)), output_format)


@view_app.command("remove")
def remove_view_command(
    context: typer.Context, name: Annotated[str, typer.Argument(metavar="NAME")]
) -> None:
    """Remove a saved view. Models that learned from it keep working."""
    remove_view(open_store(context), name)
    print_to_stderr(f"Removed the view {name!r}.")
