-- One row per staff and written position at which a note starts or a slur starts or ends. A slur
-- from a grace note to its main note doesn't count.
-- slur_position: first, inside or last under a slur, or none. Where two slurs meet it is first.
-- is_slurred_to_next: Whether a slur leads on to the next note.
-- quarters_to_slur_end: Quarters until the slur's last note; 0 on that note.
-- slur_notes: Number of onsets under the slur; 0 without one.
-- part: Number of the part, from 1.
-- staff: Number of the staff, from 1.
CREATE VIEW onset_slurs AS
WITH events AS (
    SELECT score_id, part, staff, onset_tick, end_tick
    FROM stored_directions
    WHERE kind = 'slur' AND end_tick > onset_tick
    UNION ALL BY NAME
    SELECT score_id, part, staff, onset_tick FROM stored_written_notes
),
positions AS (
    SELECT
        score_id,
        part,
        staff,
        onset_tick,
        max(end_tick) AS new_end,
        max(new_end) OVER (
            PARTITION BY score_id, part, staff ORDER BY onset_tick ROWS UNBOUNDED PRECEDING
        ) AS slur_end
    FROM events
    GROUP BY score_id, part, staff, onset_tick
)
SELECT
    score_id,
    part,
    staff,
    onset_tick,
    CASE
        WHEN new_end IS NOT NULL THEN 'first'
        WHEN onset_tick < slur_end THEN 'inside'
        WHEN onset_tick = slur_end THEN 'last'
        ELSE 'none'
    END AS slur_position,
    coalesce(onset_tick < slur_end, false) AS is_slurred_to_next,
    CASE WHEN onset_tick <= slur_end THEN (slur_end - onset_tick) / ticks_per_quarter END
        AS quarters_to_slur_end,
    CASE
        WHEN onset_tick <= slur_end THEN count(*) FILTER (onset_tick <= slur_end) OVER (
            PARTITION BY score_id, part, staff ORDER BY slur_end RANGE CURRENT ROW
        )
        ELSE 0
    END AS slur_notes
FROM positions
JOIN stored_scores USING (score_id);
