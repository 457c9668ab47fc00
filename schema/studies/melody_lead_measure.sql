-- One row per melody note that is struck with others.
SELECT
    performance_id,
    1000 * (avg(figure_onset_sec) FILTER (NOT is_melody) - min(figure_onset_sec) FILTER (is_melody))
        AS lead_ms,
    max(velocity) FILTER (is_melody) - avg(velocity) FILTER (NOT is_melody) AS louder_by
FROM note_timings
WHERE {performances} AND NOT is_grace AND figure_onset_sec IS NOT NULL
GROUP BY performance_id, unfolded_tick
HAVING lead_ms IS NOT NULL
