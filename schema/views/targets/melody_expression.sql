-- One row per played melody note of a performance, with its attributes and how it was played.
-- An ornamented note is measured as a whole figure. A measure is NULL where a neighbour was omitted
-- or lies in another passage, and where the next note came too early to give a tempo.
-- ioi_sec: Performed time from the note's figure to the next melody note's.
-- held_sec: Time from the first key press of the note's figure to its last release.
-- beat_period_sec: Performed over notated time to the next melody note: seconds a quarter.
-- prev_beat_period_sec: The previous melody note's beat period.
-- current_beat_period_sec: The current tempo: the beat period over the 20 melody notes before.
-- median_beat_period_sec: The median beat period of the performance's melody.
-- prev_velocity: The previous melody note's velocity.
-- mean_velocity: The mean velocity of the performance's melody.
-- articulation_ratio: Key-down time over the notated duration at the note's own beat period.
CREATE VIEW melody_expression AS
WITH played AS (
    SELECT
        p.dataset,
        p.work,
        p.piece,
        p.composer,
        p.performer,
        p.performance,
        p.performance_id,
        f.* EXCLUDE (dataset, piece),
        m.played_index,
        m.onset_sec,
        m.offset_sec,
        m.velocity,
        m.loudness_db,
        CASE WHEN g.alignment_id IS NULL THEN m.onset_sec ELSE g.onset_sec END AS figure_onset_sec,
        CASE WHEN g.alignment_id IS NULL THEN m.offset_sec - m.onset_sec
            ELSE g.offset_sec - g.onset_sec
        END AS held_sec,
        s.passage_number
    FROM performances AS p
    JOIN LATERAL melody_features_of_unfolding(p.score_id, p.unfolding_id) AS f ON true
    LEFT JOIN stored_matches AS m
        ON m.alignment_id = p.alignment_id
        AND m.written_index = f.written_index
        AND m.pass_number = f.pass_number
        AND m.kind = 'match'
        AND is_current(m.valid_from, m.valid_to)
    LEFT JOIN stored_figures AS g
        ON g.alignment_id = p.alignment_id
        AND g.written_index = f.written_index
        AND g.pass_number = f.pass_number
        AND is_current(g.valid_from, g.valid_to)
    LEFT JOIN stored_passages AS s
        ON s.alignment_id = p.alignment_id
        AND f.unfolded_tick >= s.start_tick
        AND f.unfolded_tick < s.end_tick
        AND is_current(s.valid_from, s.valid_to)
),
intervals AS (
    SELECT
        *,
        CASE WHEN lead(passage_number) OVER melody = passage_number
            THEN lead(figure_onset_sec) OVER melody - figure_onset_sec
        END AS elapsed_sec
    FROM played
    WINDOW melody AS (
        PARTITION BY dataset, work, piece, composer, performer, performance, performance_id
        ORDER BY melody_index
    )
),
timed AS (
    SELECT *, compute_beat_period(elapsed_sec, ioi_quarter) AS beat_period_sec FROM intervals
)
SELECT
    * EXCLUDE (elapsed_sec),
    CASE WHEN beat_period_sec IS NOT NULL THEN elapsed_sec END AS ioi_sec,
    lag(beat_period_sec) OVER melody AS prev_beat_period_sec,
    round(
        sum(CASE WHEN beat_period_sec IS NOT NULL THEN elapsed_sec END) OVER recent
        / sum(CASE WHEN beat_period_sec IS NOT NULL THEN ioi_quarter END) OVER recent,
        9
    ) AS current_beat_period_sec,
    median(beat_period_sec) OVER whole AS median_beat_period_sec,
    CASE WHEN lag(passage_number) OVER melody = passage_number THEN lag(velocity) OVER melody END
        AS prev_velocity,
    avg(velocity) OVER whole AS mean_velocity,
    compute_articulation(held_sec, duration_quarter * beat_period_sec) AS articulation_ratio
FROM timed
WINDOW
    whole AS (PARTITION BY dataset, work, piece, composer, performer, performance, performance_id),
    melody AS (whole ORDER BY melody_index),
    recent AS (whole ORDER BY melody_index ROWS BETWEEN 20 PRECEDING AND 1 PRECEDING)
QUALIFY onset_sec IS NOT NULL;
