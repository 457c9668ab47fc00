-- One row per melody note, with its articulation and its level of each factor. A digit before a
-- level is its sort key.
SELECT
    articulation_ratio,
    1000 * held_sec AS held_ms,
    touch_mark LIKE 'staccat%' AS is_marked,
    coalesce(touch_mark_prev LIKE 'staccat%', false) AS follows_sign,
    coalesce(touch_mark_next LIKE 'staccat%', false) AS precedes_sign,
    CASE
        WHEN touch_mark <> 'none' THEN touch_mark
        WHEN is_slurred_to_next THEN 'slurred'
        WHEN slur_position = 'last' THEN 'end of slur'
        ELSE 'unmarked'
    END AS marking,
    CASE
        WHEN follows_sign AND precedes_sign THEN 'between staccato signs'
        WHEN precedes_sign THEN 'before a staccato sign'
        WHEN follows_sign THEN 'after a staccato sign'
        ELSE 'no sign beside it'
    END AS neighbours,
    CASE
        WHEN rest_after_quarter > 0 THEN 'rest'
        WHEN step_next = 0 THEN 'same pitch'
        ELSE CASE WHEN abs(step_next) <= 2 THEN 'step ' ELSE 'leap ' END || dir_next
    END AS "next note",
    CASE
        WHEN 60 / median_beat_period_sec < 60 THEN '1 under 60 quarters a minute'
        WHEN 60 / median_beat_period_sec < 90 THEN '2 60 to 90'
        WHEN 60 / median_beat_period_sec < 130 THEN '3 90 to 130'
        ELSE '4 130 or more'
    END AS tempo,
    ['1 Adagio', '2 Andante', '3 Allegretto', '4 Allegro', '5 Presto'][tempo_level]
        AS "tempo word",
    CASE
        WHEN ioi_sec < 0.15 THEN '1 under 150 ms'
        WHEN ioi_sec < 0.3 THEN '2 150 to 300 ms'
        WHEN ioi_sec < 0.6 THEN '3 300 to 600 ms'
        ELSE '4 600 ms or more'
    END AS "time to next note"
FROM (FROM melody_expression WHERE {performances} AND {unfoldings})
JOIN (
    SELECT
        unfolding_id, melody_index, touch_mark, touch_mark_prev, touch_mark_next,
        is_slurred_to_next, slur_position, tempo_level, step_next
    FROM full_features WHERE {unfoldings}
) USING (unfolding_id, melody_index)
WHERE articulation_ratio IS NOT NULL
