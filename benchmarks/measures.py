"""Print the figures of docs/methods/measures.md, and the ten most extreme values of every measure.

python -m benchmarks.measures STORE
"""

import sys

import duckdb

CLASS_FRACTIONS = """
WITH described AS (
    SELECT
        n.*,
        list_contains(w.marks, 'trill-mark') AS is_trill,
        lead(g.onset_tick IS NOT NULL) OVER (PARTITION BY performance_id ORDER BY melody_index)
            AS is_before_grace
    FROM melody_notes AS n
    JOIN written_notes AS w USING (score_id, written_index)
    LEFT JOIN (SELECT DISTINCT score_id, onset_tick, part, voice FROM written_notes WHERE is_grace)
        AS g ON g.score_id = w.score_id AND g.onset_tick = w.onset_tick
        AND g.part = w.part AND g.voice = w.voice
)
SELECT
    dataset,
    avg(staccato::INTEGER) AS staccato_of_all,
    avg(staccato::INTEGER) FILTER (is_trill) AS staccato_of_trills,
    avg(lengthen::INTEGER) AS lengthened_of_all,
    avg(lengthen::INTEGER) FILTER (is_before_grace) AS lengthened_before_grace,
    avg((abstract_duration_context = 'equal-longer' AND metr_strength <= 1)::INTEGER)
        FILTER (lengthen) AS tl2_coverage
FROM described
GROUP BY dataset
ORDER BY dataset
"""
# By view: the column that locates a row, and the measures.
MEASURES = {
    "melody_notes": ("score_note_id", ["60 / beat_period_sec", "articulation_ratio"]),
    "expression_targets": (
        "score_note_id",
        [
            "log_beat_period",
            "local_timing",
            "standard_velocity",
            "local_velocity",
            "log_articulation",
        ],
    ),
    "hazan_targets": ("score_note_id", ["duration_ratio", "onset_deviation", "relative_energy"]),
    "beat_curves": ("time_sec", ["tempo_bpm", "tempo_qpm"]),
}


def main(path: str) -> None:
    connection = duckdb.connect(path, read_only=True)
    connection.sql(CLASS_FRACTIONS).show(max_width=200)
    for view, (location, measures) in MEASURES.items():
        connection.execute(f"CREATE OR REPLACE TEMP TABLE measured AS FROM {view}")
        for measure in measures:
            for direction in ("ASC", "DESC"):
                print(f"{view}: {measure} {direction}")
                for value, performance, position in connection.sql(
                    f"SELECT {measure} AS value, performance, {location} FROM measured"
                    f" WHERE value IS NOT NULL ORDER BY value {direction} LIMIT 10"
                ).fetchall():
                    print(f"{value:12.3f}  {performance}  {position}")


if __name__ == "__main__":
    main(sys.argv[1])
