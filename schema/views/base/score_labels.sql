-- One row per label on a score, of any origin. Imported labels of a kind replace the computed
-- ones throughout a score; a person's label or removal replaces both at its position. A key or
-- harmony ends at a person's next one, and runs on over one that a person removed.
-- kind: What is labelled, such as key, harmony, cadence, phrase, melody or spelling.
-- value: The label's number, where it has one.
-- written_end_quarter: Where it ends, counted as written_quarter.
-- is_overruled: Whether a person has put another label at its position, or removed it.
-- written_index: Index among the score's written notes, from 0.
CREATE VIEW score_labels AS
WITH ranked AS (
    SELECT
        *,
        origin <> 'person' AND bool_or(origin = 'person') OVER (
            PARTITION BY score_id, kind, onset_tick, written_index
        ) AS is_overruled,
        origin = 'computed' AND bool_or(origin = 'imported') OVER (
            PARTITION BY score_id, kind
        ) AS has_import
    FROM stored_score_labels
    WHERE is_current(valid_from, valid_to)
),
bounded AS (
    SELECT
        * REPLACE (
            CASE
                WHEN kind NOT IN ('key', 'harmony') THEN end_tick
                WHEN end_tick = min(onset_tick) FILTER (is_removal) OVER later AND NOT has_import
                    THEN coalesce(
                        min(onset_tick) FILTER (NOT (is_overruled OR has_import OR is_removal))
                            OVER later,
                        max(end_tick) OVER later
                    )
                ELSE least(
                    end_tick,
                    min(onset_tick) FILTER (origin = 'person' AND NOT is_removal) OVER later,
                    if(
                        origin = 'person',
                        min(onset_tick) FILTER (NOT (is_overruled OR has_import OR is_removal))
                            OVER later,
                        NULL
                    )
                )
            END AS end_tick
        )
    FROM ranked
    WINDOW later AS (
        PARTITION BY score_id, kind
        ORDER BY onset_tick RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
    )
)
SELECT
    s.dataset,
    s.piece,
    l.kind,
    l.label,
    l.value,
    l.onset_tick / s.ticks_per_quarter AS written_quarter,
    l.end_tick / s.ticks_per_quarter AS written_end_quarter,
    l.origin,
    l.source,
    NOT (l.is_overruled OR l.has_import) AS is_effective,
    l.is_overruled,
    l.score_id,
    l.onset_tick,
    l.end_tick,
    l.written_index
FROM bounded AS l
JOIN scores AS s ON s.score_id = l.score_id
WHERE NOT l.is_removal;
