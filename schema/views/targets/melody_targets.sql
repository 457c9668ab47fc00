-- One row per played melody note of a performance, with the numbers that models predict. It is
-- the melody's part of expression_targets, and far quicker to compute.
-- velocity_spread: Standard deviation of the melody's velocities in the performance.
CREATE VIEW melody_targets AS
SELECT
    dataset,
    work,
    piece,
    performer,
    performance,
    score_note_id,
    onset_quarter,
    onset_sec,
    figure_onset_sec,
    passage_number,
    beat_period_sec,
    velocity,
    mean_velocity,
    nullif(stddev_pop(velocity) OVER whole, 0) AS velocity_spread,
    ln(nullif(beat_period_sec, 0) / nullif(median_beat_period_sec, 0)) AS log_beat_period,
    (velocity - mean_velocity) / velocity_spread AS standard_velocity,
    CASE WHEN articulation_ratio > 0 THEN ln(articulation_ratio) END AS log_articulation,
    ln(nullif(beat_period_sec, 0) / nullif(current_beat_period_sec, 0)) AS local_timing,
    (
        velocity - avg(velocity) OVER (
            whole ORDER BY melody_index ROWS BETWEEN 20 PRECEDING AND 1 PRECEDING
        )
    ) / velocity_spread AS local_velocity,
    performance_id,
    score_id,
    unfolding_id,
    written_index,
    pass_number
FROM melody_expression
WINDOW whole AS (PARTITION BY dataset, work, piece, composer, performer, performance, performance_id);
