-- One row per written position at which a note or a label starts or a label ends, with the
-- chosen labels that hold there.
-- local_key: The local key, such as Eb or f#.
-- harmony: The Roman numeral, in the local key.
-- quarters_in_harmony: Quarters since the harmony began.
-- quarters_to_harmony: Quarters until the next harmony.
-- cadence: The type of the cadence that arrives here, or none.
-- quarters_to_cadence: Quarters until a cadence arrives; 0 at its arrival.
-- quarters_since_cadence: Quarters since a cadence arrived.
-- quarters_in_phrase: Quarters since the phrase began.
-- quarters_to_phrase_end: Quarters until a phrase's last note; 0 on that note.
-- quarters_in_segment: Quarters since the segment began.
-- quarters_to_segment_end: Quarters until the next segment begins.
-- boundary_strength: Strength, up to 1, of the boundary before a segment's first note; else 0.
-- motif_occurrence: Which time the motif is heard in the written score, from 1. 0 outside motifs.
-- narmour_start: The Implication-Realization structure that starts here, or none.
-- closure: Number of Narmour's conditions of closure that the melody note here meets.
CREATE VIEW onset_labels AS
WITH starts AS (
    SELECT *, row_number() OVER (PARTITION BY score_id, kind, label ORDER BY onset_tick) AS occurrence
    FROM chosen_labels
),
events AS (
    SELECT
        score_id,
        unnest([onset_tick, end_tick]) AS tick,
        unnest([kind, kind || ' end']) AS event,
        label,
        value,
        occurrence,
        end_tick
    FROM starts
    UNION ALL BY NAME
    SELECT score_id, onset_tick AS tick FROM stored_written_notes
),
positions AS (
    SELECT
        score_id,
        tick,
        max(label) FILTER (event = 'key') AS new_key,
        max(label) FILTER (event = 'harmony') AS new_harmony,
        max(label) FILTER (event = 'cadence') AS cadence,
        max(label) FILTER (event = 'narmour') AS narmour_start,
        max(value) FILTER (event = 'closure') AS closure,
        max(value) FILTER (event = 'segment') AS boundary_strength,
        max(occurrence) FILTER (event = 'motif') AS new_motif,
        max(end_tick) FILTER (event = 'motif') AS motif_end,
        max(tick) FILTER (event = 'harmony') AS harmony_start,
        max(tick) FILTER (event = 'cadence') AS arrival,
        max(tick) FILTER (event = 'phrase') AS phrase_start,
        max(tick) FILTER (event = 'phrase end') AS phrase_end,
        max(tick) FILTER (event = 'segment') AS segment_start
    FROM events
    GROUP BY score_id, tick
)
SELECT
    score_id,
    tick AS onset_tick,
    last_value(new_key IGNORE NULLS) OVER running AS local_key,
    last_value(new_harmony IGNORE NULLS) OVER running AS harmony,
    (tick - max(harmony_start) OVER running) / ticks_per_quarter AS quarters_in_harmony,
    (lead(harmony_start IGNORE NULLS) OVER running - tick) / ticks_per_quarter AS quarters_to_harmony,
    coalesce(cadence, 'none') AS cadence,
    (coalesce(arrival, lead(arrival IGNORE NULLS) OVER running) - tick) / ticks_per_quarter
        AS quarters_to_cadence,
    (tick - max(arrival) OVER running) / ticks_per_quarter AS quarters_since_cadence,
    (tick - max(phrase_start) OVER running) / ticks_per_quarter AS quarters_in_phrase,
    (coalesce(phrase_end, lead(phrase_end IGNORE NULLS) OVER running) - tick) / ticks_per_quarter
        AS quarters_to_phrase_end,
    (tick - max(segment_start) OVER running) / ticks_per_quarter AS quarters_in_segment,
    (lead(segment_start IGNORE NULLS) OVER running - tick) / ticks_per_quarter
        AS quarters_to_segment_end,
    round(coalesce(boundary_strength, 0), 2) AS boundary_strength,
    CASE
        WHEN max(motif_end) OVER running > tick THEN last_value(new_motif IGNORE NULLS) OVER running
        ELSE 0
    END AS motif_occurrence,
    coalesce(narmour_start, 'none') AS narmour_start,
    coalesce(closure, 0) AS closure
FROM positions
JOIN stored_scores USING (score_id)
WINDOW running AS (PARTITION BY score_id ORDER BY tick ROWS UNBOUNDED PRECEDING);
