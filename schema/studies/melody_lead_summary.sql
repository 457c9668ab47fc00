-- One row per performer, per piece and per bin of 4 velocity steps; the other keys are NULL.
-- The regression excludes leads of over 100 ms, as such a chord is spread on purpose.
SELECT
    dataset, performer, piece, velocity_bin,
    count(*) AS onsets,
    round(median(lead_ms), 1) AS median_lead_ms,
    round(avg((lead_ms > 0)::INTEGER), 3) AS share_leading,
    round(avg(louder_by), 1) AS velocity_difference,
    round(nullif(corr(lead_ms, louder_by) FILTER (abs(lead_ms) <= 100), 'nan'), 3) AS correlation,
    round(nullif(regr_slope(lead_ms, louder_by) FILTER (abs(lead_ms) <= 100), 'nan'), 2)
        AS ms_per_velocity
FROM (
    SELECT
        dataset, piece, coalesce(performer, performance) AS performer, lead_ms, louder_by,
        (round(louder_by / 4) * 4)::INTEGER AS velocity_bin
    FROM measurements JOIN performances USING (performance_id)
)
GROUP BY GROUPING SETS ((dataset, performer), (dataset, piece), (velocity_bin))
ORDER BY dataset, performer, piece, velocity_bin
