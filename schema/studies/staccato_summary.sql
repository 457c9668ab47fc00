-- One row per level of one factor, for notes with and without a staccato sign.
SELECT
    '{factor}' AS factor,
    regexp_replace("{factor}", '^[0-9] ', '') AS level,
    is_marked,
    count(*) AS notes,
    round(median(articulation_ratio), 3) AS median_ratio,
    round(avg((classify_articulation(articulation_ratio) = 'staccato')::INTEGER), 3)
        AS share_staccato,
    round(median(held_ms), 1) AS median_held_ms
FROM measurements
WHERE "{factor}" IS NOT NULL
GROUP BY "{factor}", is_marked
ORDER BY "{factor}", is_marked
