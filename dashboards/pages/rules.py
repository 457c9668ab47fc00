"""The Rules page: reading, comparing, writing and learning rules."""

from functools import partial
from html import escape
from itertools import chain, count, filterfalse
from typing import Any

import streamlit as st

import corpus.dashboards.passages  # noqa: F401  (Adds the endpoints of the score view.)
from corpus.dashboards import charts, text, widgets
from corpus.dashboards.component import mount
from corpus.dashboards.context import get_file_signature, get_store, read
from corpus.dashboards.registry import page
from corpus.learning import create_learner
from corpus.learning.rules.settings import (
    DEFAULT_MAX_CONDITIONS,
    Partition,
    RuleSettings,
    SearchMethod,
)
from corpus.learning.rules.vocabulary import CLASSES, LabelSource, VocabularyName
from corpus.workflows.browse.catalogue import describe_preview_sample, list_sets
from corpus.workflows.browse.rules import (
    AppliedRules,
    apply_rules,
    load_held_out_metrics,
    score_rule_by_dataset,
)
from corpus.workflows.models import list_models, train_model
from corpus.workflows.rules import (
    describe_generalization_trees,
    describe_rules,
    list_attributes,
    list_covered_notes,
    load_rules,
    try_rules,
    write_rules,
)

type Row = dict[str, Any]
_COUNT_COLUMNS = {
    "tp": st.column_config.NumberColumn("Hits", help="Covered notes that were played so"),
    "fp": st.column_config.NumberColumn("Misses", help="Covered notes that went the other way"),
    "target_class": "Class",
}
_GROUPS = ("dataset", "piece", "performer")
_METRIC_COLUMNS = ("target_class", "rules", "coverage", "precision", "tp", "fp")
_METRICS_CAPTION = (
    "Coverage is the fraction of a class's notes that the rules find. Precision is hits over hits "
    "and misses."
)
_LEARNERS = {SearchMethod.BEAM: "Beam search", SearchMethod.FOIL: "FOIL, as in the paper"}
_EXAMPLE = "abstract_duration_context = equal-longer => lengthen"


@page("Rules", icon="rule", order=50)
def show() -> None:
    models = {row["model"]: row for row in read(list_models, "rules")}
    left, middle, right = st.columns([1.2, 1.2, 1.8], vertical_alignment="bottom")
    model = None
    if models:
        with left:
            stale = {name for name, row in models.items() if row["is_stale"]}
            model = widgets.choose(
                "Model", list(models), "model", format_func=lambda n: n + " (stale)" * (n in stale)
            )
    trained_on = models[model]["trained_on"] if model else None
    with middle if models else left:
        sets = sorted(read(list_sets), key=lambda name: name != trained_on)
        on = widgets.choose("Dataset or collection", sets, "set")
    with right:
        widgets.show_full_set_toggle(on, read(describe_preview_sample, on))
    editing_tabs = {
        "Write your own": partial(_show_rule_editor, on),
        "Learn": partial(_show_training_form, on),
    }
    if model is None:
        text.notice("There are no rules yet. Learn some from your data, or write your own.")
        widgets.show_tabs("first-rules", dict(reversed(editing_tabs.items())))
        return

    with right:
        if models[model]["is_stale"]:
            text.notice("Stale: what it learned from has changed since. Learn it again.", "warning")
        elif trained_on:
            caveat = " On those notes its metrics are optimistic." if trained_on == on else ""
            revision = models[model]["trained_at_revision"]
            text.caption(f"Learned from {trained_on} at revision {revision}.{caveat}")
    model_tabs = {
        "Rules": partial(_show_rules, model, on),
        "Coverage and precision": partial(_show_metrics, model, on),
        "Generalisation tree": partial(_show_tree, model),
        "Compare models": partial(_show_comparison, models, on),
    }
    widgets.show_tabs("rules", model_tabs | editing_tabs)


def _load_applied_rules(model: str, on: str) -> AppliedRules:
    """Return the rules scored on the set `on`, and show their sentences meanwhile."""
    signatures, placeholder = st.session_state.setdefault("applied", {}), st.empty()
    use_full_set = widgets.should_use_full_set(on)
    if signatures.get((model, on, use_full_set)) != get_file_signature():
        with placeholder.container(), st.spinner("Scoring the rules…"):
            rules = describe_rules(read(load_rules, model).rule_model)
            text.definitions((row["rule"], "", row["sentence"]) for row in rules)
            read(apply_rules, model, on, use_full_set)
            signatures[model, on, use_full_set] = get_file_signature()
        placeholder.empty()
    return read(apply_rules, model, on, use_full_set)


def _show_rules(model: str, on: str) -> None:
    rules = {row["rule"]: row for row in _load_applied_rules(model, on).score_by_rule()}
    if not rules:
        text.notice("This model has no rules. Learn again with a lower precision or coverage.")
        return
    left, right = st.columns([1, 2.35])
    clicked = st.session_state.get("rule-list", {}).get("state", "")
    name = next(
        candidate
        for candidate in (clicked, st.query_params.get("rule", ""), *rules)
        if candidate in rules
    )
    with left:
        mount(
            "rule-list",
            {"rules": list(rules.values()), "selected": name},
            key="rule-list",
            styles=["rule-list"],
        )
    with right:
        toolbar = st.container(horizontal=True, vertical_alignment="center")
        views = ["In the score", *(f"By {group}" for group in _GROUPS)]
        view = toolbar.segmented_control(
            "View", views, default=views[0], required=True, label_visibility="collapsed"
        )
        if view == views[0]:
            _show_notes(model, name, on, toolbar)
        else:
            _show_groups(model, name, on, view.removeprefix("By "))
        text.caption(f"{name}: {rules[name]['conditions']} => {rules[name]['target_class']}")


def _show_notes(model: str, rule: str, on: str, toolbar: Any) -> None:
    applied = _load_applied_rules(model, on)
    counts = {row["performance"]: row for row in applied.score_by_group(rule, "performance")}

    def format_with_counts(name: str) -> str:
        hits = text.format_count(counts[name]["tp"], "hit")
        return f"{name}: {hits}, {text.format_count(counts[name]['fp'], 'miss', 'misses')}"

    names = sorted(counts, key=lambda name: -counts[name]["tp"] - counts[name]["fp"])
    performance = toolbar.selectbox(
        "Performance", names, format_func=format_with_counts, label_visibility="collapsed"
    )
    data = {"performance": performance, "outcomes": applied.get_outcomes(rule, performance)}
    mount("rule-notes", data, key="rule-notes", styles=["score-view"])
    with toolbar:
        widgets.show_download_button(
            lambda: list_covered_notes(get_store(), model, rule, on), "covered-notes", "Notes"
        )


def _show_groups(model: str, rule: str, on: str, by: str) -> None:
    if by == "dataset":
        with st.spinner("Scoring on every dataset. One that lacks an analysis is analyzed first."):
            rows = read(score_rule_by_dataset, model, rule, widgets.should_use_full_set(on))
    else:
        rows = _load_applied_rules(model, on).score_by_group(rule, by)
    bars = {
        name: st.column_config.ProgressColumn(name.title(), **widgets.PERCENT)
        for name in ("coverage", "precision")
    }
    order = [by, "precision", "coverage", "tp", "fp", "positives", "negatives"]
    order += ["sample"] * any(row.get("sample") for row in rows)
    widgets.table(rows, _COUNT_COLUMNS | bars, column_order=order)
    widgets.show_download_button(rows, f"by-{by}")


def _encode_percentage(field: str, **options: Any) -> dict[str, Any]:
    return (
        charts.encode_quantitative(field, field.title(), zero=True, axis={"format": "%"}) | options
    )


def _show_metrics(model: str, on: str) -> None:
    left, right = st.columns([1.25, 1], gap="medium")
    with left:
        tooltip = [
            {"field": "rule"},
            {"field": "sentence"},
            *({"field": name, "format": ".1%"} for name in ("coverage", "precision")),
        ]
        spec = {
            "encoding": {
                "x": _encode_percentage("coverage"),
                "y": _encode_percentage("precision", scale={"zero": False}),
                "color": charts.encode_nominal("target_class", "Class"),
                "tooltip": tooltip,
            },
            "layer": [
                {"mark": {"type": "circle", "size": 140, "opacity": 0.9}},
                {"mark": {"type": "text", "dy": -13}, "encoding": {"text": {"field": "rule"}}},
            ],
        }
        if rules := _load_applied_rules(model, on).score_by_rule():
            charts.show_chart(rules, spec, height=500)
        text.caption(_METRICS_CAPTION)
    with right:
        text.caption(f"The whole model on {on}")
        widgets.table(
            _load_applied_rules(model, on).score_by_class(),
            _COUNT_COLUMNS,
            column_order=_METRIC_COLUMNS,
        )
        if held_out := read(load_held_out_metrics).get(model):
            text.caption(f"When it was learned: {held_out[0]}")
            widgets.table(held_out[1], _COUNT_COLUMNS, column_order=_METRIC_COLUMNS)


def _show_comparison(models: dict[str, Row], on: str) -> None:
    names = st.multiselect("Models", list(models), list(models)[:3], max_selections=4)
    if not names:
        return
    metrics = {name: _load_applied_rules(name, on).score_by_class() for name in names}
    rows = [row | {"model": name} for name, class_rows in metrics.items() for row in class_rows]
    for column, field in zip(st.columns(2), ("coverage", "precision"), strict=True):
        encoding = {
            "x": charts.encode_nominal("target_class", None, sort=None, axis={"labelAngle": 0}),
            "xOffset": {"field": "model"},
            "y": _encode_percentage(field),
            "color": charts.encode_nominal("model", None, legend={"orient": "bottom"}),
        }
        with column:
            spec = {"mark": {"type": "bar", "tooltip": True}, "encoding": encoding}
            charts.show_chart(rows, spec, height=240)
    for column, name in zip(st.columns(len(names)), names, strict=True):
        with column:
            text.heading(name)
            source = models[name]["trained_on"]
            text.caption(f"Learned from {source}" if source else "Written by hand")
            if models[name]["is_stale"]:
                text.notice("Stale", "warning")
            widgets.table(metrics[name], _COUNT_COLUMNS, column_order=_METRIC_COLUMNS[:4])
            text.definitions(
                (rule["rule"], _format_metrics(rule), rule["sentence"])
                for rule in _load_applied_rules(name, on).score_by_rule()
            )


def _format_metrics(row: Row) -> str:
    return ", ".join(
        f"{name} {row[name]:.1%}" for name in ("coverage", "precision") if row[name] is not None
    )


def _show_tree(model: str) -> None:
    rows = describe_generalization_trees(read(load_rules, model).rule_model)
    if not rows:
        text.notice("Only a learned model has a generalisation tree.")
        return
    classes = list(dict.fromkeys(row["target_class"] for row in rows))
    left, right = st.columns([1.5, 1], gap="medium")
    target = right.selectbox("Class", classes)
    nodes = {row["node"]: row for row in rows if row["target_class"] == target}
    with left, st.container(height=widgets.TALL_PX):
        st.html(f'<div class="corpus-tree">{_build_tree_html(nodes)}</div>')
    with right:
        _plot_tree(nodes)
        text.caption(
            "The leaves are rules learned from parts of the data. Each branching keeps what its "
            "rules have in common, so it covers more. Figures are on the training notes."
        )


def _build_tree_html(nodes: dict[int, Row]) -> str:
    """Return `nodes`, in preorder, as nested HTML. Branches with a selected rule are open."""
    open_nodes = set()
    for row in nodes.values():
        parent = row["parent"] if row["chosen_as"] else None
        while parent is not None:
            open_nodes.add(parent)
            parent = nodes[parent]["parent"]
    parents = {row["parent"] for row in nodes.values()}
    parts, depth = [], 0
    for node, row in nodes.items():
        parts.append("</details>" * (depth - row["depth"]))
        badge = f"<b>{escape(row['chosen_as'])}</b> " if row["chosen_as"] else ""
        conditions = "any note" if row["conditions"] == "true" else escape(row["conditions"])
        toolbar = f"{badge}{conditions} <small>{_format_metrics(row)}</small>"
        if node in parents:
            parts.append(f"<details{' open' * (node in open_nodes)}><summary>{toolbar}</summary>")
        else:
            parts.append(f"<p>{toolbar}</p>")
        depth = row["depth"] + (node in parents)
    return "".join(parts) + "</details>" * depth


def _plot_tree(nodes: dict[int, Row]) -> None:
    rows = [
        row
        | {
            f"parent_{name}": nodes.get(row["parent"], row)[name]
            for name in ("coverage", "precision")
        }
        for row in nodes.values()
    ]
    selected_filter = {"transform": [{"filter": "isValid(datum.chosen_as)"}]}
    spec = {
        "encoding": {
            "x": _encode_percentage("coverage"),
            "y": _encode_percentage("precision", scale={"zero": False}),
        },
        "layer": [
            {
                "mark": {"type": "rule", "color": charts.GREY, "opacity": 0.35},
                "encoding": {
                    "x2": {"field": "parent_coverage"},
                    "y2": {"field": "parent_precision"},
                },
            },
            {
                "mark": {"type": "circle", "color": charts.GREY},
                "encoding": {"tooltip": {"field": "conditions"}},
            },
            selected_filter
            | {"mark": {"type": "circle", "size": 140, "opacity": 1, "color": charts.COLOURS[1]}},
            selected_filter
            | {
                "mark": {"type": "text", "dy": -13, "color": charts.COLOURS[1]},
                "encoding": {"text": {"field": "chosen_as"}},
            },
        ],
    }
    charts.show_chart(rows, spec, height=380)


def _show_rule_editor(on: str) -> None:
    left, right = st.columns([2.1, 1], gap="medium")
    with right, st.container(height=widgets.TALL_PX):
        text.definitions(
            (row["attribute"], row["kind"], row["description"] or "")
            for row in read(list_attributes)
        )
    with left:
        with st.form("writing", border=False):
            rule_text = st.text_area(
                f"One rule a line: conditions joined by *and*, =>, one of {', '.join(CLASSES)}",
                st.session_state.get("last_rules", _EXAMPLE),
                key="typed-rules",
                height=120,
            )
            with st.container(horizontal=True, vertical_alignment="center"):
                st.form_submit_button("Try", type="primary")
                st.caption("Ctrl+Enter tries them.")
                name = st.text_input(
                    "Name",
                    placeholder="A name for the model",
                    width=200,
                    label_visibility="collapsed",
                )
                replace_model = st.checkbox("Replace")
                is_saved = st.form_submit_button("Save and see the notes")
        st.session_state["last_rules"] = rule_text
        order = ["conditions", "target_class", "coverage", "precision", "tp", "fp"]
        with st.spinner("Scoring. The first rule on harmony or phrases has the set analyzed."):
            rows = read(try_rules, (rule_text,), on, use_full_set=widgets.should_use_full_set(on))
        widgets.table(rows, _COUNT_COLUMNS, column_order=order)
        if is_saved:
            is_taken = _is_name_taken(name)
            write_rules(get_store(), name, [rule_text], replace_model=replace_model)
            _open_model(name, is_taken)


def _show_training_form(on: str) -> None:
    defaults = RuleSettings()
    learner = st.segmented_control(
        "Learner",
        list(_LEARNERS),
        default=defaults.learner,
        required=True,
        format_func=_LEARNERS.__getitem__,
    )
    names = chain([f"{on}-rules"], (f"{on}-rules-{number}" for number in count(2)))
    with st.form("learning", border=False):
        first, second, third = st.columns([1.4, 1, 1], gap="medium")
        name = first.text_input("Name of the model", next(filterfalse(_is_name_taken, names)))
        classes = first.multiselect("Classes", CLASSES, defaults.classes)
        folds = first.number_input("Folds", 2, 100, None, placeholder="No test on held-out works")
        vocabularies = [VocabularyName.FULL, VocabularyName.PAPER]
        settings: dict[str, Any] = {
            "vocabulary": second.selectbox(
                "Vocabulary", vocabularies, int(learner == SearchMethod.FOIL)
            ),
            "labels": second.selectbox("Harmony and phrases", list(LabelSource)),
            "min_precision": second.number_input(
                "Minimum precision", 0.0, 1.0, None, 0.05, placeholder="The paper's"
            ),
            "seed": second.number_input("Seed", 0, 2**31 - 1, defaults.seed),
            "max_conditions": third.number_input(
                "Maximum conditions in a rule", 1, 20, DEFAULT_MAX_CONDITIONS[learner]
            ),
            "learner": learner,
        }
        if learner == SearchMethod.BEAM:
            settings["max_rules"] = third.number_input("Maximum rules", 1, 600, defaults.max_rules)
        else:
            settings |= {
                "min_coverage": third.number_input(
                    "Minimum coverage", 0.0, 1.0, defaults.min_coverage
                ),
                "min_purity": third.number_input(
                    "Purity that ends a rule", 0.0, 1.0, defaults.min_purity
                ),
                "partition": third.selectbox("Partition the notes by", list(Partition)),
            }
        if not st.form_submit_button("Learn", type="primary"):
            return
    is_taken = _is_name_taken(name)
    with widgets.track_progress("Reading the notes") as progress:
        rule_learner = create_learner("rules", classes=classes, **settings)
        train_model(get_store(), rule_learner, on, name, fold_count=folds, progress=progress)
    _open_model(name, is_taken)


def _is_name_taken(name: str) -> bool:
    return any(row["model"] == name.strip() for row in read(list_models))


def _open_model(name: str, has_replaced: bool) -> None:
    st.query_params["model"] = name.strip()
    widgets.open_tab("rules", "Rules")
    replaced = (
        " It replaces the previous one, which History can bring back." if has_replaced else ""
    )
    text.rerun_with_notice(f"Stored the model {name.strip()}.{replaced}")
