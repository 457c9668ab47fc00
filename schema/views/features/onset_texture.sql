-- One row per written position at which a note starts or ends, with what all voices do there.
-- notes_struck: Number of notes struck at this onset, without grace notes.
-- notes_sounding: Number of notes that sound at this onset, held ones included.
-- grace_notes: Number of grace notes that lead to this onset.
-- is_arpeggiated: Whether the chord at this onset is spread.
-- has_fermata: Whether a note at this onset has a fermata.
-- struck_pitches: The MIDI note numbers struck at this onset, without grace notes.
-- bass_pitch: The lowest note of the last onset at which a lower staff or part struck one.
-- onset_number: Number of onsets in the written score, up to and including this position.
CREATE VIEW onset_texture AS
WITH events AS (
    SELECT
        score_id,
        unnest([onset_tick, onset_tick + duration_ticks]) AS tick,
        unnest([true, false]) AS is_onset,
        grace_order > 0 AS is_grace,
        staff > 1 OR part > 1 AS is_lower,
        pitch,
        marks
    FROM stored_written_notes
    WHERE tied_from IS NULL
),
positions AS (
    SELECT
        score_id,
        tick,
        count(*) FILTER (is_onset AND NOT is_grace) AS notes_struck,
        count(*) FILTER (NOT is_onset AND NOT is_grace) AS notes_released,
        count(*) FILTER (is_onset AND is_grace) AS grace_notes,
        count(*) FILTER (is_onset AND ' ' || marks LIKE '% arpeggiate%') > 0 AS is_arpeggiated,
        count(*) FILTER (is_onset AND marks LIKE '%fermata%') > 0 AS has_fermata,
        list(pitch) FILTER (is_onset AND NOT is_grace) AS struck_pitches,
        min(pitch) FILTER (is_onset AND is_lower) AS new_bass
    FROM events
    GROUP BY score_id, tick
)
SELECT
    score_id,
    tick AS onset_tick,
    notes_struck,
    (sum(notes_struck - notes_released) OVER running)::INTEGER AS notes_sounding,
    grace_notes,
    is_arpeggiated,
    has_fermata,
    struck_pitches,
    last_value(new_bass IGNORE NULLS) OVER running AS bass_pitch,
    count(struck_pitches) OVER running AS onset_number
FROM positions
WINDOW running AS (PARTITION BY score_id ORDER BY tick ROWS UNBOUNDED PRECEDING);
