-- Sums over the melody notes at each distance from each kind of boundary.
WITH measured AS MATERIALIZED (
    SELECT
        performance_id,
        melody_index,
        ln(nullif(beat_period_sec, 0) / nullif(median(beat_period_sec) OVER around, 0))
            AS slowing,
        velocity - avg(velocity) OVER around AS louder_by,
        quarters_in_segment,
        boundary_strength,
        quarters_to_phrase_end,
        cadence
    FROM (FROM melody_expression WHERE {performances} AND {unfoldings})
    JOIN (
        SELECT
            unfolding_id, melody_index, quarters_in_segment, quarters_to_phrase_end, cadence,
            boundary_strength
        FROM full_features WHERE {unfoldings}
    ) USING (unfolding_id, melody_index)
    WINDOW around AS (
        PARTITION BY performance_id ORDER BY melody_index
        ROWS BETWEEN 15 PRECEDING AND 15 FOLLOWING
    )
),
ends AS (
    SELECT
        'segment' AS boundary,
        performance_id,
        melody_index - 1 AS last_index,
        least(floor(boundary_strength * 5), 4) / 5 AS strength_from
    FROM measured WHERE quarters_in_segment = 0 AND melody_index > 1
    UNION ALL
    SELECT 'phrase', performance_id, melody_index, NULL
    FROM measured WHERE quarters_to_phrase_end = 0
    UNION ALL
    SELECT 'cadence', performance_id, melody_index, NULL
    FROM measured WHERE cadence <> 'none'
),
near AS (
    SELECT boundary, notes_from_end, strength_from, slowing, louder_by
    FROM (
        SELECT *, last_index + notes_from_end AS melody_index
        FROM ends, generate_series(-4, 3) AS offsets(notes_from_end)
    )
    JOIN measured USING (performance_id, melody_index)
    UNION ALL BY NAME
    SELECT 'any note' AS boundary, slowing, louder_by FROM measured
)
SELECT
    boundary,
    notes_from_end,
    strength_from,
    count(*) AS note_count,
    sum(slowing) AS slowing,
    count(*) FILTER (slowing > 0) AS lengthened,
    count(louder_by) AS with_velocity,
    sum(louder_by) AS louder_by
FROM near
WHERE slowing IS NOT NULL
GROUP BY ALL
