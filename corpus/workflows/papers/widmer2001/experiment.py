"""Learn from Batik with the paper's settings, and score the rules as its tables do."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from corpus.errors import NotFoundError
from corpus.learning.base import fit_and_score
from corpus.learning.rules.evaluation import (
    Row,
    evaluate_classes,
    evaluate_groups,
    evaluate_rules,
    predict_classes,
)
from corpus.learning.rules.learner import RuleLearner, RuleViews
from corpus.learning.rules.model import RuleModel
from corpus.learning.rules.sentences import format_sentence
from corpus.learning.rules.settings import PAPER_SETTINGS
from corpus.learning.rules.table import ClassExamples, CoverageCounts, NoteTable
from corpus.learning.rules.vocabulary import CLASSES, PAPER
from corpus.runtime.progress import Progress, ignore_progress
from corpus.store import Session, Store
from corpus.store.reports.studies import list_widmer_performances
from corpus.store.tables.sets import PerformanceSet, exclude_unreliable
from corpus.workflows.models import SetReader, report_pretrained_overlap
from corpus.workflows.papers.widmer2001 import published as paper
from corpus.workflows.papers.widmer2001.figure3 import Figure3, reproduce_figure3

SETTINGS = replace(
    PAPER_SETTINGS, min_coverage=paper.MIN_COVERAGE, min_precision=paper.MIN_PRECISION
)
_VIENNA_HINT = "Get the Vienna 4x22 corpus with `corpus fetch vienna4x22`, and ingest it."
_METRICS = ("rules", *CoverageCounts(0, 0, 0, 0).to_row())
_COLUMNS = (
    *("section", "performer", "target_class", "rule", "conditions", "sentence"),
    *_METRICS,
    *(f"paper_{name}" for name in _METRICS),
)


@dataclass(frozen=True)
class PaperSection:
    """One table. `description` says what its data are, and how they differ from the paper's."""

    key: str
    title: str
    description: str
    rows: list[Row]


@dataclass(frozen=True)
class WidmerReproduction:
    """The learned model and the tables. `warnings` name the tables whose data the store lacks."""

    model: RuleModel
    sections: list[PaperSection]
    warnings: list[str]
    figure: Figure3 | None

    @property
    def rows(self) -> list[Row]:
        """Every section's rows, with the same columns."""
        extra_columns = [name for section in self.sections for row in section.rows for name in row]
        return [
            dict.fromkeys([*_COLUMNS, *extra_columns]) | row | {"section": section.key}
            for section in self.sections
            for row in section.rows
        ]


def reproduce_widmer(store: Store, progress: Progress = ignore_progress) -> WidmerReproduction:
    """Return the paper's tables and Figure 3, computed from the store. Nothing is written."""
    with store.read() as session:
        batik_set, mozart_set, chopin_set = (
            _find_corpus(session, corpus) for corpus in ("batik", "mozart", "chopin")
        )
        if not batik_set.performances:
            raise NotFoundError(
                "The store has no aligned performance by Roland Batik to learn from. Get the "
                "Batik-plays-Mozart corpus with `corpus fetch batik`, and ingest it."
            )
    learner = RuleLearner(SETTINGS)
    batik = learner.read_data(SetReader(store, batik_set))
    columns = (*PAPER.attributes, *CLASSES, "performer")
    mozart, chopin = (
        RuleViews().read_table(SetReader(store, performance_set), columns)
        if performance_set.performances
        else None
        for performance_set in (mozart_set, chopin_set)
    )
    test_performances = [*mozart_set.performances, *chopin_set.performances]
    report_pretrained_overlap(store, chopin_set.select_performances(test_performances), None)
    model = fit_and_score(learner, batik, progress=progress).model.rule_model
    sections = [
        _build_rules_section(model, batik),
        _build_tl2_section(model, batik),
        _build_table1(model, batik, batik_set),
    ]
    warnings = []
    if mozart:
        sections.append(_build_table2(model, mozart, mozart_set))
    else:
        warnings.append(f"Table 2 needs Mozart played by other pianists. {_VIENNA_HINT}")
    if chopin:
        sections += [
            _build_table3(model, chopin, chopin_set),
            _build_pianist_table(model, chopin),
        ]
    else:
        warnings.append(f"Table 3 needs the 44 Chopin performances. {_VIENNA_HINT}")
    if figure := reproduce_figure3(store, batik_set, partial(_learn_timing_rules, store)):
        sections.append(PaperSection("figure3", figure.title, figure.description, figure.metrics))
    return WidmerReproduction(model, sections, warnings, figure)


def _learn_timing_rules(store: Store, performance_set: PerformanceSet) -> RuleModel:
    learner = RuleLearner(replace(SETTINGS, classes=("lengthen", "shorten")))
    notes = learner.read_data(SetReader(store, performance_set))
    return fit_and_score(learner, notes).model.rule_model


def _build_rules_section(model: RuleModel, batik: NoteTable) -> PaperSection:
    description = (
        f"PLCG with MC = {paper.MIN_COVERAGE} and MP = {paper.MIN_PRECISION}, as in the paper. "
        f"Of its {sum(paper.RULE_COUNTS.values())} rules, two missed those limits and were "
        "chosen by hand. It doesn't list its attributes, partition or similarity measure, so "
        "ours are a reconstruction."
    )
    if empty_classes := [name for name, rules in model.rule_counts.items() if not rules]:
        description += f" No rule reaches the limits for {' or '.join(empty_classes)}."
    rules = model.rules
    rows = [
        row | {"sentence": format_sentence(rules[row["rule"]])}
        for row in evaluate_rules(model, batik)
    ]
    return PaperSection(
        "rules", f"{len(rules)} rules learned from Batik's Mozart", description, rows
    )


def _build_tl2_section(model: RuleModel, batik: NoteTable) -> PaperSection:
    covered = batik.find_covered(paper.TL2)
    containing = [
        name
        for name, rule in model.rules.items()
        if rule.target_class == paper.TL2.target_class
        and not (covered & ~batik.find_covered(rule)).any()
    ]
    verdict = (
        f"The learned rule {containing[0]} covers every note that TL2 covers."
        if containing
        else "No single learned rule covers every note that TL2 covers."
    )
    row = {
        "target_class": paper.TL2.target_class,
        "rule": "TL2",
        "conditions": paper.TL2.premise,
        "sentence": format_sentence(paper.TL2),
        "rules": 1,
        **ClassExamples.from_table(batik, paper.TL2.target_class).score(covered).to_row(),
        **_format_published(paper.TL2_COUNTS, 1),
    }
    return PaperSection("tl2", "The paper's rule TL2", f"{paper.TL2}. {verdict}", [row])


def _build_table1(
    model: RuleModel, notes: NoteTable, performance_set: PerformanceSet
) -> PaperSection:
    description = (
        f"Ours: {_describe_size(notes, performance_set)}. The paper: {paper.TRAINING_NOTES:,} "
        "notes of 13 sonatas, with K. 475, which the public corpus lacks, and from other scores "
        "and melodies. Both are fits to the training notes; `corpus learn rules --folds 4` holds "
        "out sonatas."
    )
    rows = _compare_with_paper(model, notes, paper.TABLE_1)
    return PaperSection("table1", "Table 1: Batik's Mozart, the training data", description, rows)


def _build_table2(
    model: RuleModel, notes: NoteTable, performance_set: PerformanceSet
) -> PaperSection:
    pieces = sorted({row.piece or "" for row in performance_set.performances})
    description = (
        f"Ours: {_describe_size(notes, performance_set)}: {', '.join(pieces)}. They stand in for "
        "the paper's recordings by Philippe Entremont, which are not public, so the results are "
        "not directly comparable. As in the paper, Batik may have played the same pieces."
    )
    rows = _compare_with_paper(model, notes, paper.TABLE_2)
    return PaperSection("table2", "Table 2: Mozart by other pianists", description, rows)


def _build_table3(
    model: RuleModel, notes: NoteTable, performance_set: PerformanceSet
) -> PaperSection:
    description = (
        f"Ours: {_describe_size(notes, performance_set)}. The paper: {paper.CHOPIN_NOTES:,} notes "
        "of 44 performances of the openings of op. 10 no. 3 and op. 38, with its own melody."
    )
    rows = _compare_with_paper(model, notes, paper.TABLE_3)
    return PaperSection("table3", "Table 3: Chopin", description, rows)


def _build_pianist_table(model: RuleModel, notes: NoteTable) -> PaperSection:
    rows = evaluate_groups(notes, predict_classes(model, notes), model.rule_counts, "performer")
    for row in rows:
        name = row["target_class"]
        if name in paper.PIANIST_15 and str(row["performer"]).endswith("15"):
            row |= _format_published(paper.PIANIST_15[name], paper.RULE_COUNTS[name])
    description = "The paper gives only the timing of its pianist 15, one of the best predicted."
    return PaperSection("table3_by_pianist", "Table 3 by pianist", description, rows)


def _compare_with_paper(
    model: RuleModel, notes: NoteTable, published: Mapping[str, CoverageCounts]
) -> list[Row]:
    return [
        row
        | _format_published(published[row["target_class"]], paper.RULE_COUNTS[row["target_class"]])
        for row in evaluate_classes(notes, predict_classes(model, notes), model.rule_counts)
    ]


def _format_published(counts: CoverageCounts, rules: int) -> Row:
    return {f"paper_{name}": value for name, value in {"rules": rules, **counts.to_row()}.items()}


def _describe_size(notes: NoteTable, performance_set: PerformanceSet) -> str:
    count, name = len(performance_set.performances), performance_set.name
    return f"{notes.length:,} played melody notes of {count} performances in {name}"


def _find_corpus(session: Session, corpus: str) -> PerformanceSet:
    """Return one of the paper's corpora, whatever its dataset is called. It may be empty."""
    rows = list_widmer_performances(session, corpus)
    # A corpus that was ingested under two names counts once.
    datasets = {(row.piece, row.performer, row.note_count): row.dataset for row in reversed(rows)}
    rows = [
        row for row in rows if datasets[row.piece, row.performer, row.note_count] == row.dataset
    ]
    name = " and ".join(sorted({row.dataset for row in rows}))
    return exclude_unreliable(session, PerformanceSet(name, rows, []))
