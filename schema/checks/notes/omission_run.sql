-- Eight or more score notes in a row that were not played. A run before the first played note
-- or after the last is no fault: the performance is an excerpt.
WITH runs AS (
    SELECT
        *,
        count(*) FILTER (match_kind = 'match') OVER (
            PARTITION BY performance_id ORDER BY unfolded_tick, written_index
        ) AS run,
        count(*) FILTER (match_kind = 'match') OVER (PARTITION BY performance_id) AS last_run
    FROM checked_notes
    WHERE match_kind = 'match' OR is_omission OR is_outside_excerpt
)
SELECT
    CASE WHEN is_excerpt THEN 'note' WHEN count(*) >= 50 THEN 'error' ELSE 'warning' END AS severity,
    performance_id,
    arg_min(bar, unfolded_tick) AS bar,
    arg_min(score_note_id, (unfolded_tick, written_index)) AS score_note_id,
    format(
        CASE
            WHEN is_excerpt THEN 'It is an excerpt: {} score notes, up to bar {}, lie outside it.'
            ELSE '{} score notes in a row are omitted, up to bar {}.'
        END,
        count(*),
        arg_max(bar, unfolded_tick)
    ) AS detail
FROM (SELECT *, last_run > 0 AND run IN (0, last_run) AS is_excerpt FROM runs)
WHERE match_kind = 'deletion'
GROUP BY performance_id, run, is_excerpt
HAVING count(*) >= 8
