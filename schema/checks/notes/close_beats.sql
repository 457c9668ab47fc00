-- Beat labels that lie too close together to give a tempo.
WITH intervals AS (
    SELECT
        performance_id,
        time_sec,
        time_sec - lag(time_sec) OVER (PARTITION BY performance_id ORDER BY time_sec) AS elapsed_sec
    FROM time_labels
    WHERE kind = 'beat' AND is_effective
        AND performance_id IN (SELECT performance_id FROM checked_performances)
)
SELECT
    'warning' AS severity,
    performance_id,
    format('{} beat(s) follow the one before too closely to give a tempo. The first is at {:.3f} s, after {:.0f} ms.',
        count(*), min(time_sec), 1000 * arg_min(elapsed_sec, time_sec)
    ) AS detail
FROM intervals
WHERE elapsed_sec IS NOT NULL AND compute_beat_period(elapsed_sec, 1) IS NULL
GROUP BY performance_id
