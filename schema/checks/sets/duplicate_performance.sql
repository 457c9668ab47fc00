-- The same key presses over the same time, whatever the file's clock or lead-in.
WITH fingerprints AS (
    SELECT
        performance_id,
        any_value(performance) AS performance,
        sum(hash(pitch, velocity)) AS checksum,
        stddev_pop(onset_sec) AS spread_sec
    FROM played_notes
    WHERE performance_id IN (SELECT performance_id FROM checked_performances)
    GROUP BY performance_id
)
SELECT
    'warning' AS severity,
    later.performance_id,
    format('It has the same notes as {}.', arg_min(earlier.performance, earlier.performance_id))
        AS detail
FROM fingerprints AS later
JOIN fingerprints AS earlier
    ON earlier.checksum = later.checksum
    AND earlier.performance_id < later.performance_id
    AND abs(earlier.spread_sec - later.spread_sec) < 0.002
GROUP BY later.performance_id
