-- One row per matched note of a performance, in any voice, with the numbers that models predict.
-- log_beat_period: For a melody note, ln of its beat period over the melody's median.
-- standard_velocity: Velocity above the melody's mean, in the melody's standard deviations.
-- log_articulation: ln of key-down time over notated duration. For a melody note that is the
--   articulation_ratio; other notes are measured against the melody's timing.
-- local_timing: For a melody note, ln of its beat period over the current tempo's.
-- local_velocity: For a melody note, its standard_velocity above that of the 20 before it.
CREATE VIEW expression_targets AS
WITH melody AS MATERIALIZED (
    FROM melody_targets
),
scales AS (
    SELECT performance_id, min(mean_velocity) AS mean, min(velocity_spread) AS spread
    FROM melody
    GROUP BY performance_id
),
pulse AS (
    SELECT performance_id, onset_quarter, figure_onset_sec AS onset_sec, beat_period_sec, passage_number
    FROM melody
    WHERE beat_period_sec IS NOT NULL
),
timed AS (
    SELECT
        n.*,
        CASE WHEN a.passage_number = n.passage_number AND b.passage_number = n.passage_number THEN
            b.onset_sec + (n.onset_quarter + n.duration_quarter - b.onset_quarter) * b.beat_period_sec
            - a.onset_sec - (n.onset_quarter - a.onset_quarter) * a.beat_period_sec
        END AS notated_sec
    FROM note_timings AS n
    ASOF LEFT JOIN pulse AS a
        ON a.performance_id = n.performance_id AND n.onset_quarter >= a.onset_quarter
    ASOF LEFT JOIN pulse AS b
        ON b.performance_id = n.performance_id
        AND n.onset_quarter + n.duration_quarter > b.onset_quarter
)
SELECT
    n.dataset,
    n.work,
    n.piece,
    n.performer,
    n.performance,
    n.score_note_id,
    n.is_melody,
    n.velocity,
    m.log_beat_period,
    (n.velocity - s.mean) / s.spread AS standard_velocity,
    CASE
        WHEN n.is_melody THEN m.log_articulation
        ELSE ln(compute_articulation(
            n.figure_offset_sec - n.figure_onset_sec,
            n.duration_quarter * compute_beat_period(n.notated_sec, n.duration_quarter)
        ))
    END AS log_articulation,
    m.local_timing,
    m.local_velocity,
    n.performance_id,
    n.written_index,
    n.pass_number
FROM timed AS n
LEFT JOIN scales AS s ON s.performance_id = n.performance_id
LEFT JOIN melody AS m
    ON m.performance_id = n.performance_id
    AND m.written_index = n.written_index
    AND m.pass_number = n.pass_number;
