-- One row per played melody note of a performance, with the three targets of Hazan and Ramirez
-- (2006), §4.1. Times are measured against the beat track. MIDI has none that is independent of
-- its notes, so there, and wherever beats are lacking, the pulse is the straight line that best
-- fits the nine melody notes around, within one passage. Where they lie over half a quarter from it
-- (root mean square), there is no pulse. An ornamented note is measured as a whole.
-- duration_ratio: Played over notated duration, both in quarters. NULL for a note that holds_rest.
-- onset_deviation: Quarters by which the note came late; below 0 if early.
-- relative_energy: Amplitude, or else velocity, over the melody's mean, minus 1. NULL where
--   loudness is missing, or under 20 dB in a recording measured in positive decibels.
-- has_beat_track: Whether the times were measured against a beat track.
CREATE VIEW hazan_targets AS
WITH beats AS (
    SELECT performance_id, time_sec, max(value) AS quarter
    FROM time_labels
    WHERE kind = 'beat' AND is_effective AND value IS NOT NULL
        AND performance_id IN (SELECT performance_id FROM performances WHERE medium <> 'midi')
    GROUP BY performance_id, time_sec
),
spans AS (
    SELECT
        *,
        1 / compute_beat_period(
            lead(time_sec) OVER track - time_sec, lead(quarter) OVER track - quarter
        ) AS quarters_per_sec,
        -- The first span also covers all before it, and the last all after it.
        CASE WHEN row_number() OVER track = 1 THEN '-inf'::DOUBLE ELSE time_sec END AS from_sec
    FROM beats
    WINDOW track AS (PARTITION BY performance_id ORDER BY time_sec)
    QUALIFY quarters_per_sec > 0
),
played AS (
    SELECT
        dataset,
        work,
        piece,
        performer,
        performance,
        performance_id,
        score_id,
        written_index,
        pass_number,
        score_note_id,
        onset_quarter,
        figure_onset_sec,
        figure_offset_sec,
        velocity,
        CASE WHEN NOT list_contains(marks, 'holds-rest') THEN nullif(duration_quarter, 0) END
            AS notated_quarter,
        CASE WHEN loudness_db >= 20 OR median(loudness_db) OVER whole < 20
            THEN pow(10, least(loudness_db, 1000) / 20)
        END AS amplitude,
        regr_slope(figure_onset_sec, onset_quarter) OVER around AS slope,
        var_pop(figure_onset_sec) OVER around
            * (1 - regr_r2(figure_onset_sec, onset_quarter) OVER around) AS residual_variance,
        CASE WHEN isfinite(slope) AND residual_variance <= pow(0.5 * slope, 2)
            THEN compute_beat_period(slope, 1)
        END AS pulse_sec,
        regr_avgy(figure_onset_sec, onset_quarter) OVER around
            + pulse_sec * (onset_quarter - regr_avgx(figure_onset_sec, onset_quarter) OVER around)
            AS due_sec
    FROM note_timings
    WHERE is_melody
    WINDOW
        whole AS (PARTITION BY dataset, work, piece, performer, performance, performance_id),
        around AS (
            PARTITION BY dataset, work, piece, performer, performance, performance_id, passage_number
            ORDER BY unfolded_tick, written_index ROWS BETWEEN 4 PRECEDING AND 4 FOLLOWING
        )
),
measured AS (
    SELECT
        n.*,
        a.quarter + (n.figure_onset_sec - a.time_sec) * a.quarters_per_sec AS start_quarter,
        b.quarter + (n.figure_offset_sec - b.time_sec) * b.quarters_per_sec AS end_quarter
    FROM played AS n
    ASOF LEFT JOIN spans AS a
        ON a.performance_id = n.performance_id AND n.figure_onset_sec >= a.from_sec
    ASOF LEFT JOIN spans AS b
        ON b.performance_id = n.performance_id AND n.figure_offset_sec >= b.from_sec
)
SELECT
    dataset,
    work,
    piece,
    performer,
    performance,
    score_note_id,
    round(
        coalesce(end_quarter - start_quarter, (figure_offset_sec - figure_onset_sec) / pulse_sec)
        / notated_quarter,
        6
    ) AS duration_ratio,
    round(coalesce(start_quarter - onset_quarter, (figure_onset_sec - due_sec) / pulse_sec), 6)
        AS onset_deviation,
    round(
        coalesce(
            amplitude / nullif(avg(amplitude) OVER whole, 0), velocity / avg(velocity) OVER whole
        ) - 1,
        6
    ) AS relative_energy,
    start_quarter IS NOT NULL AS has_beat_track,
    performance_id,
    score_id,
    written_index,
    pass_number
FROM measured
WINDOW whole AS (PARTITION BY dataset, work, piece, performer, performance, performance_id);
