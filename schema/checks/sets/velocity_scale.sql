-- Pieces whose mean velocity lies over 25 above that of all softer pieces in the set. Pieces on one
-- scale leave no such gap.
WITH means AS (
    SELECT
        coalesce(getvariable('checked_set'), dataset) AS checked_set,
        min(performance_id) AS performance_id,
        avg(velocity) AS mean_velocity
    FROM played_notes
    WHERE velocity IS NOT NULL AND performance_id IN (SELECT performance_id FROM checked_performances)
    GROUP BY dataset, coalesce(piece, performance)
),
gaps AS (
    SELECT
        *,
        lag(mean_velocity) OVER (PARTITION BY checked_set ORDER BY mean_velocity) AS previous_mean
    FROM means
)
SELECT
    'warning' AS severity,
    performance_id,
    format('The piece''s mean velocity is {:.0f}, but others in {} reach only {:.0f}: compare dynamics '
        || 'within a performance.', mean_velocity, checked_set, below_gap) AS detail
FROM (
    SELECT
        *,
        min(previous_mean) FILTER (mean_velocity - previous_mean > 25)
            OVER (PARTITION BY checked_set ORDER BY mean_velocity) AS below_gap
    FROM gaps
)
WHERE below_gap IS NOT NULL
