-- One row per played score note. `stroke` orders the score's key presses. Voices in unison share
-- that number, as a matcher may give the key press to either.
SELECT
    performance_id,
    dense_rank() OVER (
        PARTITION BY score_id
        ORDER BY unfolded_tick, pitch, CASE WHEN is_grace THEN written_index END
    ) AS stroke,
    onset_quarter, duration_quarter, bar, metr_strength, pitch, is_melody, is_grace,
    onset_sec, offset_sec, velocity, loudness_db,
    figure_onset_sec, passage_number, articulation_ratio
FROM (FROM note_timings WHERE {performances})
LEFT JOIN (
    SELECT performance_id, written_index, pass_number, articulation_ratio
    FROM melody_expression WHERE {performances}
) USING (performance_id, written_index, pass_number)
ORDER BY performance_id, stroke
