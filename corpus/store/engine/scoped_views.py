"""Table macros that compute a view for one unfolding, or for one performance.

DuckDB carries constant ids through joins and windows, but not the ids that a filter by name
selects, so it would compute a wide view for the whole store. `NAME_of_unfolding(score, unfolding)`
is the SQL of the view NAME with each large table restricted to those ids. Joined laterally, it is
computed for only the rows that pass the filter, in any client.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_SOURCE = re.compile(r"\b(FROM|JOIN)\s+(\w+)\b")
# The caller supplies the names, so a macro needn't plan the joins that look them up.
_UNNAMED_SCORES = "(SELECT NULL::VARCHAR AS dataset, NULL::VARCHAR AS piece, * FROM stored_scores)"
# A lateral join partitions every window by its ids, and each further key costs planning time.
_UNFOLDING_PARTITION = re.compile(r"PARTITION BY dataset, piece, score_id, unfolding_id(,)?")
_CTE_NAME = re.compile(r"\b(\w+) AS (?:(?:NOT )?MATERIALIZED )?\(")


@dataclass(frozen=True)
class Scope:
    """The `views` are created as `source` joined laterally with their macros.

    A row of such a view must depend on nothing outside its own row of `source`.
    """

    suffix: str
    source: str
    ids: tuple[str, ...]  # Columns of `source`, and the macros' parameters.
    table_ids: Mapping[str, tuple[str, ...]]  # The `ids` that restrict each table.
    views: Mapping[str, tuple[str, ...]]  # The columns that each takes from `source`.

    def build_macros(self, queries: Mapping[str, str]) -> dict[str, str]:
        """Return CREATE MACRO for each of `views`, and for the views below them that need one.

        `queries` holds the SELECT of every view, by name and without comments.
        """
        macros: dict[str, str] = {}
        parameters = ", ".join(f"scope_{name}" for name in self.ids)

        def add_macro(view: str) -> bool:
            """Return False for a view that reads no restricted table."""
            cte_names = set(_CTE_NAME.findall(queries[view]))

            def restrict_source(source: re.Match[str]) -> str:
                keyword, name = source.groups()
                if name in self.table_ids:
                    # Without abs(), DuckDB lifts the condition above the windows, into the join.
                    tests = (f"{key} = abs(scope_{key})" for key in self.table_ids[name])
                    return f"{keyword} (FROM {name} WHERE {' AND '.join(tests)})"
                if name == "scores":
                    return f"{keyword} {_UNNAMED_SCORES}"
                if name in queries and name not in cte_names and add_macro(name):
                    return f"{keyword} {name}{self.suffix}({parameters})"
                return source[0]

            restricted = _SOURCE.sub(restrict_source, queries[view])
            if restricted != queries[view]:
                restricted = _UNFOLDING_PARTITION.sub(
                    lambda match: "PARTITION BY" if match[1] else "", restricted
                )
                macros[view] = (
                    f"CREATE MACRO {view}{self.suffix}({parameters}) AS TABLE {restricted}"
                )
            return view in macros

        for view in self.views:
            add_macro(view)
        return macros

    def build_view(self, view: str) -> str:
        """Return CREATE VIEW for one of `views`, with the rows of its own SELECT."""
        columns = ", ".join(f"s.{name} AS {name}" for name in self.views[view])
        arguments = ", ".join(f"s.{name}" for name in self.ids)
        return (
            f"CREATE VIEW {view} AS SELECT v.* REPLACE ({columns})"
            f" FROM {self.source} AS s, LATERAL {view}{self.suffix}({arguments}) AS v;"
        )


_UNFOLDING = Scope(
    "_of_unfolding",
    "(FROM scores JOIN stored_unfoldings USING (score_id))",
    ("score_id", "unfolding_id"),
    {
        "stored_directions": ("score_id",),
        "stored_measures": ("score_id",),
        "stored_measure_passes": ("score_id", "unfolding_id"),
        "stored_score_labels": ("score_id",),
        "stored_written_notes": ("score_id",),
    },
    dict.fromkeys(
        ("full_features", "voice_features", "hazan_inputs"),
        ("dataset", "piece", "score_id", "unfolding_id"),
    ),
)
_NAMES = ("dataset", "piece", "performer", "performance", "performance_id")
_PERFORMANCE = Scope(
    "_of_performance",
    "performances",
    (*_UNFOLDING.ids, "performance_id", "alignment_id", "recording_id"),
    {
        **_UNFOLDING.table_ids,
        "stored_performances": ("performance_id",),
        "stored_time_labels": ("performance_id",),
        "stored_matches": ("alignment_id",),
        "stored_played_notes": ("recording_id",),
    },
    {
        "expression_targets": (*_NAMES, "work"),
        "hazan_targets": (*_NAMES, "work", "score_id"),
        "beat_curves": _NAMES,
    },
)
SCOPES = (_UNFOLDING, _PERFORMANCE)
