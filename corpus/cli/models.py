"""Commands that train, evaluate and render models."""

from pathlib import Path
from typing import Annotated, Any

import typer

from corpus.cli.common import (
    EXIT_INTERRUPTED,
    FoldsOption,
    FormatOption,
    GroupByOption,
    ModelArgument,
    ModelNameOption,
    OverwriteOption,
    ReplaceModelOption,
    SeedOption,
    SetOption,
    SubgroupsFirstGroup,
    build_output_option,
    create_app,
    open_store,
    print_rows,
    print_to_stderr,
)
from corpus.errors import CorpusError
from corpus.learning.registry import LEARNERS, create_learner, get_learner_type
from corpus.learning.rules.settings import Partition, RuleSettings, SearchMethod
from corpus.learning.rules.vocabulary import LabelSource, VocabularyName
from corpus.learning.trees.settings import LeafPrior, TreeInputs, TreeMethod, TreeSettings
from corpus.runtime.progress import show_progress
lazy from corpus.learning.base import RenderOptions, TrainingResult
lazy from corpus.ml.metrics import average_metric
lazy from corpus.workflows.models import evaluate_model, list_models, train_model
lazy from corpus.workflows.render import DEFAULT_DATASET, render_score

_RULE_DEFAULTS = RuleSettings()
_TREE_DEFAULTS = {
    "": TreeSettings.from_options(),
    "one tree: ": TreeSettings.from_options(trees=1),
    "paper: ": TreeSettings.from_options(method=TreeMethod.PAPER),
}

learn_app = create_app("Learn a model of how a set of performances was played.", name="learn")
app = create_app("Learn and apply models", cls=SubgroupsFirstGroup)
app.add_typer(learn_app)


def _format_tree_defaults(setting: str) -> str:
    values = [f"{case}{getattr(settings, setting)}" for case, settings in _TREE_DEFAULTS.items()]
    return f"[default: {'; '.join(values)}]"


@learn_app.command("rules", description=LEARNERS["rules"].summary)
def learn_rules_command(
    context: typer.Context,
    on: SetOption,
    name: ModelNameOption,
    folds: FoldsOption = None,
    seed: SeedOption = 0,
    replace: ReplaceModelOption = False,
    output_format: FormatOption = "table",
    classes: Annotated[
        str, typer.Option(metavar="LIST", description="The classes to learn, separated by commas.")
    ] = ",".join(_RULE_DEFAULTS.classes),
    vocabulary: Annotated[
        VocabularyName,
        typer.Option(case_sensitive=False, description="The attributes to learn from."),
    ] = _RULE_DEFAULTS.vocabulary,
    labels: Annotated[
        LabelSource,
        typer.Option(case_sensitive=False, description="Whose harmony, cadences and phrases."),
    ] = _RULE_DEFAULTS.labels,
    features: Annotated[
        str | None,
        typer.Option(metavar="VIEW", description="A saved view with further attributes."),
    ] = None,
    targets: Annotated[
        str | None,
        typer.Option(metavar="VIEW", description="A saved view with classes of your own."),
    ] = None,
    learner: Annotated[
        SearchMethod,
        typer.Option(case_sensitive=False, description="Beam search, or the paper's FOIL."),
    ] = _RULE_DEFAULTS.learner,
    max_rules: Annotated[
        int, typer.Option(description="Beam: rules for all classes.")
    ] = _RULE_DEFAULTS.max_rules,
    partition: Annotated[
        Partition, typer.Option(case_sensitive=False, description="FOIL: how to divide the notes.")
    ] = _RULE_DEFAULTS.partition,
    random_parts: Annotated[
        int, typer.Option(description="FOIL: parts in a random partition.")
    ] = _RULE_DEFAULTS.random_parts,
    min_coverage: Annotated[
        float,
        typer.Option("--min-coverage", "--mc", description="FOIL: minimum coverage of a rule."),
    ] = _RULE_DEFAULTS.min_coverage,
    min_precision: Annotated[
        float | None,
        typer.Option(
            "--min-precision",
            "--mp",
            description="Minimum fraction of correct predictions. [default: the paper's]",
        ),
    ] = None,
    min_purity: Annotated[
        float,
        typer.Option(description="FOIL: precision at which a rule stops growing within its part."),
    ] = _RULE_DEFAULTS.min_purity,
    max_conditions: Annotated[
        int | None, typer.Option(description="Conditions in a rule. [default: 3; FOIL: 5]")
    ] = None,
) -> None:
    class_names = tuple(dict.fromkeys(classes.lower().replace(",", " ").split()))
    result = _train(
        context,
        "rules",
        classes=class_names,
        on=on,
        name=name,
        folds=folds,
        seed=seed,
        replace=replace,
        vocabulary=vocabulary,
        labels=labels,
        features=features,
        targets=targets,
        learner=learner,
        max_rules=max_rules,
        partition=partition,
        random_parts=random_parts,
        min_coverage=min_coverage,
        min_precision=min_precision,
        min_purity=min_purity,
        max_conditions=max_conditions,
    )
    scored_on = f"held-out works, in {folds} folds" if folds else "the training notes"
    print_to_stderr(
        f"Stored the model {name!r}; `corpus rules show` prints it. Figures on {scored_on}:"
    )
    print_rows(result.rows, output_format)
    if not result.model.rule_model.rules:
        print_to_stderr("No rule passed. Add performances, or lower --min-precision.")


@learn_app.command("trees", description=LEARNERS["trees"].summary)
def learn_trees_command(
    context: typer.Context,
    on: SetOption,
    name: ModelNameOption,
    folds: FoldsOption = None,
    seed: SeedOption = 0,
    replace: ReplaceModelOption = False,
    output_format: FormatOption = "table",
    method: Annotated[
        TreeMethod, typer.Option(case_sensitive=False, description="Fitted trees, or the paper's.")
    ] = TreeMethod.FITTED,
    inputs: Annotated[
        TreeInputs | None,
        typer.Option(
            case_sensitive=False,
            description=f"What trees may test. {_format_tree_defaults('inputs')}",
        ),
    ] = None,
    trees: Annotated[
        int | None, typer.Option(description=f"Maximum trees. [default: {TreeSettings().trees}]")
    ] = None,
    max_leaves: Annotated[
        int | None,
        typer.Option(description=f"Leaves in a tree. {_format_tree_defaults('max_leaves')}"),
    ] = None,
    population: Annotated[
        int | None,
        typer.Option(
            description="Candidates for each tree of the model. "
            f"{_format_tree_defaults('population')}"
        ),
    ] = None,
    generations: Annotated[
        int | None,
        typer.Option(description=f"Maximum generations. {_format_tree_defaults('generations')}"),
    ] = None,
    fitness: Annotated[
        int | None, typer.Option(description="Paper: 1 is error, 2 adds balance. [default: 1]")
    ] = None,
    leaf_prior: Annotated[
        LeafPrior | None,
        typer.Option(
            case_sensitive=False, description="Paper: for new leaves. [default: gaussian]"
        ),
    ] = None,
    error_floor: Annotated[
        float | None,
        typer.Option(
            description="Paper: minimum divisor of an error. "
            f"[default: {TreeSettings().error_floor}]"
        ),
    ] = None,
) -> None:
    result = _train(
        context,
        "trees",
        on=on,
        name=name,
        folds=folds,
        seed=seed,
        replace=replace,
        method=method,
        inputs=inputs,
        trees=trees,
        max_leaves=max_leaves,
        population=population,
        generations=generations,
        fitness=fitness,
        leaf_prior=leaf_prior,
        error_floor=error_floor,
    )
    scored_on = "held-out works" if result.held_out_rows else "the training notes"
    print_to_stderr(
        f"Stored the model {name!r}; `corpus trees list` ranks its population.",
        f"Figures on {scored_on}, with a mean R² of {average_metric(result.rows):.3f}:",
    )
    print_rows(result.rows, output_format)
    if result.is_interrupted:
        raise typer.Exit(EXIT_INTERRUPTED)


def _add_learn_command(kind: str) -> None:
    """Add the command of a learner that has no options of its own."""

    @learn_app.command(kind, description=LEARNERS[kind].summary)
    def learn_command(
        context: typer.Context,
        on: SetOption,
        name: ModelNameOption,
        folds: FoldsOption = None,
        seed: SeedOption = 0,
        replace: ReplaceModelOption = False,
        output_format: FormatOption = "table",
    ) -> None:
        result = _train(context, kind, on=on, name=name, folds=folds, seed=seed, replace=replace)
        print_to_stderr(f"Stored the model {name!r}. Figures on {result.method}:")
        print_rows(result.rows, output_format)
        group_by = get_learner_type(kind).detail_grouping
        if group_by and output_format == "table":
            print()
            print_rows(result.details, output_format)
        elif group_by:
            print_to_stderr(f"`corpus evaluate --by {group_by}` gives a row for each {group_by}.")


for _kind in LEARNERS:
    if all(command.name != _kind for command in learn_app.registered_commands):
        _add_learn_command(_kind)


def _train(
    context: typer.Context,
    kind: str,
    /,
    *,
    on: str,
    name: str,
    folds: int | None,
    replace: bool,
    **options: Any,
) -> TrainingResult[Any]:
    store, learner = open_store(context), create_learner(kind, **options)
    with show_progress() as progress:
        result = train_model(
            store, learner, on, name, fold_count=folds, replace_model=replace, progress=progress
        )
    print_to_stderr(*result.warnings)
    return result


@app.command("models")
def models_command(context: typer.Context, output_format: FormatOption = "table") -> None:
    """List the stored models. A stale one was trained on data that have changed since."""
    print_rows(list_models(open_store(context)), output_format)


@app.command("evaluate")
def evaluate_command(
    context: typer.Context,
    model: ModelArgument,
    on: SetOption,
    by: GroupByOption = None,
    output_format: FormatOption = "table",
) -> None:
    """Score a stored model on a set of performances."""
    with show_progress() as progress:
        evaluation = evaluate_model(open_store(context), model, on, by, progress)
    print_to_stderr(*evaluation.warnings)
    print_rows(evaluation.rows, output_format)


@app.command("render")
def render_command(
    context: typer.Context,
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL", description="A stored model, deadpan, marks or kth-default."
        ),
    ],
    score: Annotated[
        str, typer.Argument(metavar="SCORE", description="A score file or a stored piece.")
    ],
    output: Annotated[Path | None, build_output_option("OUT", "A .mid or .match file.")] = None,
    tempo: Annotated[
        float | None,
        typer.Option(
            metavar="QPM", description="Median quarters a minute. [default: from the score]"
        ),
    ] = None,
    amount: Annotated[
        float, typer.Option(description="How much expression: 0 is deadpan, and 2 doubles it.")
    ] = 1.0,
    repeats: Annotated[
        bool, typer.Option("--repeats/--no-repeats", description="Whether to take the repeats.")
    ] = True,
    rank: Annotated[
        int | None,
        typer.Option(metavar="N", description="For trees: play the tree of this rank alone."),
    ] = None,
    weights: Annotated[
        tuple[str, ...],
        typer.Option(
            "--weight", metavar="RULE=K", description="For KTH: change a weight. May be repeated."
        ),
    ] = (),
    examples: Annotated[
        str | None,
        typer.Option(
            metavar="SET", description="For rules: take the amounts from this set's notes."
        ),
    ] = None,
    save: Annotated[
        bool, typer.Option("--save", description="Store the result as an aligned performance.")
    ] = False,
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", description="Where --save puts it. [default: renderings]"),
    ] = None,
    overwrite: OverwriteOption = False,
    output_format: FormatOption = "table",
) -> None:
    """Play a score as a model would. The score need not be in the store."""
    if output is None and not save:
        raise CorpusError("Say where the rendering goes: -o OUT.mid, --save, or both.")
    if dataset is not None and not save:
        raise CorpusError("--dataset says where --save puts the rendering. Add --save.")
    if save and dataset is None:
        dataset = DEFAULT_DATASET
    options = RenderOptions(tempo, amount, repeats, rank, examples, _parse_weights(weights))
    with show_progress() as progress:
        result = render_score(
            open_store(context),
            model,
            score,
            options,
            output_path=output,
            dataset=dataset,
            overwrite=overwrite,
            progress=progress,
        )
    print_to_stderr(*result.warnings)
    print_rows([result.summarize()], output_format)


def _parse_weights(assignments: tuple[str, ...]) -> dict[str, float]:
    weights = {}
    for assignment in assignments:
        rule, _, number = assignment.partition("=")
        try:
            weights[rule.strip().lower().replace("-", "_").replace(" ", "_")] = float(number)
        except ValueError:
            raise CorpusError(f"--weight {assignment!r}: write it like phrase_arch=1.5.") from None
    return weights
