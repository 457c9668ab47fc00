-- One row per pass through a label that holds, in an unfolding. A span that a jump cuts has a row
-- for each part that is played. A phrase has one for each time that its arrival is played.
-- kind: What is labelled, such as key, harmony, cadence or phrase.
-- value: The label's number, where it has one.
-- onset_quarter: Position in quarters from the start of the first bar, with repeats as played.
-- end_quarter: Where it ends, counted as onset_quarter.
-- unfolded_end_tick: Exact end with repeats as played, in the score's ticks.
-- pass_number: Which time the label's first measure is played, from 1.
-- unfolded_tick: Exact position with repeats as played, in the score's ticks.
CREATE VIEW label_passes AS
WITH played_measures AS (
    SELECT
        p.score_id,
        p.unfolding_id,
        p.pass_number,
        m.bar,
        p.onset_tick AS unfolded_tick,
        m.onset_tick,
        m.onset_tick + m.duration_ticks AS end_tick
    FROM stored_measure_passes AS p
    JOIN stored_measures AS m ON m.score_id = p.score_id AND m.measure_index = p.measure_index
),

-- Measures played without a jump between them share their distance from the written position.
stretches AS (
    SELECT
        score_id,
        unfolding_id,
        unfolded_tick - onset_tick AS shift_ticks,
        min(onset_tick) AS onset_tick,
        max(end_tick) AS end_tick
    FROM (
        SELECT
            *,
            row_number() OVER (PARTITION BY score_id, unfolding_id ORDER BY unfolded_tick)
            - row_number() OVER (
                PARTITION BY score_id, unfolding_id, unfolded_tick - onset_tick
                ORDER BY unfolded_tick
            ) AS stretch
        FROM played_measures
    )
    GROUP BY score_id, unfolding_id, shift_ticks, stretch
),

parts AS (
    SELECT
        l.*,
        s.unfolding_id,
        greatest(l.onset_tick, s.onset_tick) + s.shift_ticks AS part_tick,
        least(l.end_tick, s.end_tick) + s.shift_ticks AS unfolded_end_tick,
        l.onset_tick >= s.onset_tick AS has_start,
        l.end_tick < s.end_tick AS has_arrival
    FROM score_labels AS l
    JOIN stretches AS s ON s.score_id = l.score_id
    WHERE
        l.is_effective
        AND l.onset_tick < s.end_tick
        AND l.end_tick >= s.onset_tick
        AND (l.end_tick > s.onset_tick OR l.end_tick = l.onset_tick OR l.kind = 'phrase')
),

positioned AS (
    SELECT
        *,
        CASE
            WHEN kind = 'phrase' THEN coalesce(
                max(part_tick) FILTER (has_start) OVER (
                    PARTITION BY dataset, piece, score_id, unfolding_id, kind, onset_tick, end_tick
                    ORDER BY part_tick
                ),
                part_tick
            )
            ELSE part_tick
        END AS unfolded_tick
    FROM parts
)

SELECT
    l.dataset,
    l.piece,
    l.kind,
    l.label,
    l.value,
    m.bar,
    m.pass_number,
    l.unfolded_tick / s.ticks_per_quarter AS onset_quarter,
    l.unfolded_end_tick / s.ticks_per_quarter AS end_quarter,
    l.written_quarter,
    l.origin,
    l.score_id,
    l.unfolding_id,
    l.written_index,
    l.unfolded_tick,
    l.unfolded_end_tick
FROM positioned AS l
JOIN stored_scores AS s ON s.score_id = l.score_id
ASOF JOIN played_measures AS m
    ON m.score_id = l.score_id AND m.unfolding_id = l.unfolding_id
    AND m.unfolded_tick <= l.unfolded_tick
WHERE l.kind <> 'phrase' OR l.has_arrival;
