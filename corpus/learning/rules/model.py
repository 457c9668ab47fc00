"""A rule model, its JSON form, and learning one by the paper's method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from corpus.learning.rules.candidates import Candidates
from corpus.learning.rules.plcg import ClassModel, PartLearner, SelectionCriterion, plcg
from corpus.learning.rules.rule import Rule
from corpus.learning.rules.table import ClassExamples, CoverageCounts, NoteTable, RowIndices


@dataclass(frozen=True, slots=True)
class RuleModel:
    """Rules for each class. A class may have none."""

    classes: Mapping[str, ClassModel]

    @classmethod
    def from_rules(cls, rules: Sequence[Rule]) -> Self:
        """Return a model of user-written `rules`."""
        by_class: dict[str, list[Rule]] = {}
        for rule in dict.fromkeys(rules):
            by_class.setdefault(rule.target_class, []).append(rule)
        return cls({name: ClassModel(class_rules) for name, class_rules in by_class.items()})

    @property
    def rules(self) -> dict[str, Rule]:
        """Each rule by its name, such as `lengthen-2`."""
        return {
            f"{name}-{number}": rule
            for name, model in self.classes.items()
            for number, rule in enumerate(model.rules, start=1)
        }

    @property
    def stabilities(self) -> dict[str, float]:
        """The fraction of folds that learned a similar rule, by rule name. Empty without folds."""
        return {
            f"{name}-{number}": stability
            for name, model in self.classes.items()
            for number, stability in enumerate(model.stabilities, start=1)
        }

    @property
    def counts(self) -> dict[str, CoverageCounts]:
        """Each rule's counts on the training notes. Empty if they were not recorded."""
        return {
            f"{name}-{number}": counts
            for name, model in self.classes.items()
            for number, counts in enumerate(model.counts, start=1)
        }

    def with_counts(self, table: NoteTable) -> RuleModel:
        """Return the model with each rule's counts on `table`."""
        classes = {}
        for name, model in self.classes.items():
            examples = ClassExamples.from_table(table, name)
            counts = tuple(examples.score(table.find_covered(rule)) for rule in model.rules)
            classes[name] = replace(model, counts=counts)
        return RuleModel(classes)

    @property
    def rule_counts(self) -> dict[str, int]:
        return {name: len(model.rules) for name, model in self.classes.items()}

    @property
    def columns(self) -> list[str]:
        """The attributes and classes that it takes to evaluate the model."""
        attributes = [c.attribute for rule in self.rules.values() for c in rule.conditions]
        return list(dict.fromkeys([*attributes, *self.classes]))

    def to_json(self) -> dict[str, Any]:
        return {"classes": [{"name": name, **c.to_json()} for name, c in self.classes.items()]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls({entry["name"]: ClassModel.from_json(entry) for entry in data["classes"]})


def learn_model(
    table: NoteTable,
    candidates: Candidates,
    criteria: Mapping[str, SelectionCriterion],
    parts: Sequence[RowIndices],
    learner: PartLearner,
) -> RuleModel:
    """Return the model that PLCG learns for the classes in `criteria`."""
    classes = {}
    for name, criterion in criteria.items():
        examples = ClassExamples.from_table(table, name)
        classes[name] = plcg(examples, candidates, parts, learner, criterion)
    return RuleModel(classes)
