-- One row per metrical beat of an aligned performance, timed by its matched notes. An onset's time
-- is that of its melody note, or else the mean of its chord. A beat on which no note is struck is
-- interpolated, but never between two passages. In 6/8 a beat is a dotted quarter.
-- is_downbeat: Whether the beat starts a bar.
-- onset_quarter: The beat's position in the unfolded score.
CREATE VIEW matched_beats AS
WITH passes AS (
    SELECT
        p.dataset,
        p.piece,
        p.performer,
        p.performance,
        p.performance_id,
        m.bar,
        m.start_in_bar_ticks,
        m.duration_ticks,
        u.onset_tick,
        s.ticks_per_quarter,
        greatest(4 * s.ticks_per_quarter * (m.beats // count_beats(m.beats)) // m.beat_type, 1)
            AS beat_ticks
    FROM performances AS p
    JOIN stored_scores AS s ON s.score_id = p.score_id
    JOIN stored_measure_passes AS u ON u.unfolding_id = p.unfolding_id
    JOIN stored_measures AS m ON m.score_id = p.score_id AND m.measure_index = u.measure_index
),
grid AS (
    SELECT *, unnest(range(0, start_in_bar_ticks + duration_ticks, beat_ticks)) AS tick_in_bar
    FROM passes
),
events AS (
    SELECT
        dataset, piece, performer, performance, performance_id,
        onset_tick + tick_in_bar - start_in_bar_ticks AS tick,
        bar,
        tick_in_bar = 0 AS is_downbeat,
        ticks_per_quarter
    FROM grid
    WHERE tick_in_bar >= start_in_bar_ticks
    UNION ALL BY NAME
    SELECT
        dataset, piece, performer, performance, performance_id,
        unfolded_tick AS tick,
        unfolded_tick AS played_tick,
        coalesce(avg(figure_onset_sec) FILTER (is_melody), avg(figure_onset_sec)) AS onset_sec,
        passage_number
    FROM note_timings
    WHERE NOT is_grace AND figure_onset_sec IS NOT NULL
    GROUP BY dataset, piece, performer, performance, performance_id, unfolded_tick, passage_number
),
bounded AS (
    SELECT
        *,
        lag(played_tick IGNORE NULLS) OVER along AS before_tick,
        lag(onset_sec IGNORE NULLS) OVER along AS before_sec,
        lag(passage_number IGNORE NULLS) OVER along AS before_passage,
        lead(played_tick IGNORE NULLS) OVER along AS after_tick,
        lead(onset_sec IGNORE NULLS) OVER along AS after_sec,
        lead(passage_number IGNORE NULLS) OVER along AS after_passage
    FROM events
    WINDOW along AS (
        PARTITION BY dataset, piece, performer, performance, performance_id
        ORDER BY tick, played_tick NULLS LAST
    )
)
SELECT
    dataset,
    piece,
    performer,
    performance,
    CASE WHEN tick = before_tick THEN before_sec
        ELSE before_sec + (after_sec - before_sec) * (tick - before_tick) / (after_tick - before_tick)
    END AS time_sec,
    is_downbeat,
    tick / ticks_per_quarter AS onset_quarter,
    bar,
    before_passage AS passage_number,
    performance_id
FROM bounded
WHERE played_tick IS NULL AND (tick = before_tick OR before_passage = after_passage);
