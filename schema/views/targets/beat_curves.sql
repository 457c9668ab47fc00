-- One row per beat of a performance, MIDI or audio, with the tempo and loudness up to the next.
-- An aligned performance without beat labels has the beats of matched_beats. A tempo is NULL across
-- a restart, a cut or a pause, and where two beats are too close to give one.
-- onset_quarter: The beat's position in the unfolded score. NULL if no score gave the beat.
-- bar: The printed bar number, where the beat has a position in the score.
-- tempo_bpm: Beats a minute.
-- tempo_qpm: Quarters a minute, where this beat and the next have a position in the score.
-- velocity: Mean velocity of the notes struck.
-- loudness_db: For audio, mean power relative to full scale.
-- origin: Who made the beat: person, imported or computed; matched if it comes from matched_beats.
CREATE VIEW beat_curves AS
WITH breaks AS (
    SELECT
        alignment_id,
        lag(last_onset_sec) OVER (PARTITION BY alignment_id ORDER BY passage_number) AS start_sec,
        first_onset_sec AS end_sec
    FROM stored_passages
    WHERE is_current(valid_from, valid_to)
),
-- Each step keeps the names, so that a filter on them reaches the tables.
events AS (
    SELECT
        dataset, piece, performance, performance_id,
        kind, time_sec, label = 'downbeat' AS is_downbeat, value, origin
    FROM time_labels
    WHERE is_effective AND kind IN ('beat', 'bar', 'loudness')
    UNION ALL BY NAME
    SELECT
        dataset, piece, performance, performance_id,
        'beat' AS kind, time_sec, is_downbeat, onset_quarter AS value, 'matched' AS origin
    FROM matched_beats
    WHERE performance_id NOT IN (
        SELECT performance_id FROM stored_time_labels
        WHERE kind = 'beat' AND NOT is_removal AND is_current(valid_from, valid_to)
    )
    UNION ALL BY NAME
    -- A note just before a beat belongs to it.
    SELECT
        dataset, piece, performance, performance_id,
        'note' AS kind, onset_sec + 0.035 AS time_sec, velocity AS value
    FROM played_notes
    UNION ALL BY NAME
    -- A break opens and closes just inside the chords that bound it, as their beats may lie off them.
    SELECT
        dataset, piece, performance, performance_id,
        'break' AS kind,
        start_sec + unnest([0.1, 0.9]) * (end_sec - start_sec) AS time_sec,
        unnest([1, -1]) AS value
    FROM performances JOIN breaks USING (alignment_id)
    WHERE start_sec IS NOT NULL
),
numbered AS (
    SELECT
        *,
        count_if(kind = 'beat') OVER running AS beat_number,
        last(CASE WHEN kind = 'bar' THEN value END IGNORE NULLS) OVER running AS bar,
        sum(CASE WHEN kind = 'break' THEN value ELSE 0 END) OVER running > 0 AS is_in_break
    FROM events
    WINDOW running AS (
        PARTITION BY performance_id, dataset, piece, performance
        ORDER BY time_sec, kind, value ROWS UNBOUNDED PRECEDING
    )
),
beats AS (
    SELECT
        dataset, piece, performance, performance_id, beat_number,
        min(time_sec) FILTER (kind = 'beat') AS time_sec,
        bool_or(is_downbeat) AS is_downbeat,
        min(value) FILTER (kind = 'beat') AS onset_quarter,
        min(bar) FILTER (kind = 'beat')::INTEGER AS bar,
        avg(value) FILTER (kind = 'note') AS velocity,
        avg(value) FILTER (kind = 'loudness') AS loudness_db,
        min(origin) FILTER (kind = 'beat') AS origin,
        bool_or(is_in_break) AS has_break
    FROM numbered
    WHERE beat_number > 0
    GROUP BY dataset, piece, performance, performance_id, beat_number
),
intervals AS (
    SELECT
        *,
        lead(time_sec) OVER in_order - time_sec AS elapsed_sec,
        lead(onset_quarter) OVER in_order - onset_quarter AS elapsed_quarter,
        least(
            (time_sec - lag(time_sec, 2) OVER in_order) / 2,
            (lead(time_sec, 3) OVER in_order - lead(time_sec) OVER in_order) / 2
        ) AS nearby_sec
    FROM beats
    WINDOW in_order AS (
        PARTITION BY performance_id, dataset, piece, performance ORDER BY beat_number
    )
),
-- Beat labels can't tell a fermata from a pause, so only a long gap between them counts as one.
measured AS (
    SELECT
        *,
        CASE
            WHEN has_break THEN NULL
            WHEN origin <> 'matched' AND elapsed_sec > nearby_sec + 5 AND elapsed_sec > 4 * nearby_sec
                THEN NULL
            ELSE elapsed_sec
        END AS played_sec
    FROM intervals
),
bars AS (
    SELECT
        u.unfolding_id,
        m.bar,
        u.onset_tick / s.ticks_per_quarter - 1e-6 AS start_quarter,
        (u.onset_tick + m.duration_ticks) / s.ticks_per_quarter - 1e-6 AS end_quarter
    FROM stored_measure_passes AS u
    JOIN stored_scores AS s ON s.score_id = u.score_id
    JOIN stored_measures AS m ON m.score_id = u.score_id AND m.measure_index = u.measure_index
)
SELECT
    b.dataset,
    b.piece,
    p.performer,
    b.performance,
    p.medium,
    b.time_sec,
    b.is_downbeat,
    b.onset_quarter,
    coalesce(b.bar, m.bar) AS bar,
    60 / compute_beat_period(b.played_sec, 1) AS tempo_bpm,
    60 / compute_beat_period(b.played_sec, b.elapsed_quarter) AS tempo_qpm,
    b.velocity,
    b.loudness_db,
    b.origin,
    b.performance_id
FROM measured AS b
JOIN performances AS p ON p.performance_id = b.performance_id
LEFT JOIN bars AS m
    ON m.unfolding_id = p.unfolding_id
    AND b.onset_quarter >= m.start_quarter
    AND b.onset_quarter < m.end_quarter;
