-- One row per melody note of an unfolding: melody_features, with the note's own signs, its
-- position in the bar and the wider course of the melody.
-- touch_mark: The note's articulation sign: staccato, staccatissimo, tenuto or none.
-- has_accent: Whether the note has an accent sign.
-- ornament: The note's ornament sign: trill, turn, mordent, tremolo or none.
-- bar_fraction: How much of the bar has gone by, from 0 to below 1.
-- beat_fraction: How much of the beat has gone by. In 6/8 a beat is a dotted quarter.
-- duration_beats: Notated length in beats.
-- is_compound_metre: Whether a beat divides in three, as in 6/8.
-- beats_in_bar: Beats in a bar; 2 in 6/8.
-- is_syncopated: Whether the note is held through a beat that it did not start on.
-- metr_strength_prev: The previous melody note's metrical strength.
-- metr_strength_next: The next melody note's metrical strength.
-- step_prev: Semitones from the previous melody note to this one; negative if the melody falls.
-- step_next: Semitones from this note to the next; negative if the melody falls.
-- step_prev2: The previous melody note's step_prev.
-- step_next2: The next melody note's step_next.
-- contour: peak, valley, rising, falling, or level beside a repeated pitch.
-- ioi_ratio_prev: The previous melody note's ioi_quarter over this one's.
-- ioi_ratio_next: The next melody note's ioi_quarter over this one's.
-- ioi_ratio_prev2: The same for the note two before.
-- ioi_ratio_next2: The same for the note two after.
-- rest_before_quarter: Notated silence since the previous melody note, in quarters.
-- rest_after_next_quarter: The next melody note's rest_after_quarter.
-- height_nearby: Semitones above the mean pitch of the melody from 4 notes before to 4 after.
-- height_in_piece: Semitones above the mean pitch of the whole melody.
-- length_nearby: Its ioi_quarter over the mean from 4 notes before to 4 after.
-- length_in_piece: Its ioi_quarter over the whole melody's median.
-- notes_in_run: Number of notes just before it with the same ioi_quarter.
-- notes_left_in_run: Number of notes just after it with the same ioi_quarter.
-- notes_since_rest: Number of melody notes between the last rest and this note.
-- notes_to_rest: Number of melody notes between this note and the next rest.
-- notes_to_end: Number of melody notes after this one.
-- marks: Articulation and ornament signs, by their MusicXML names, separated by spaces.
-- beat_denominator: The denominator of beat_fraction, in lowest terms.
-- beat_start_tick: The unfolded_tick at which its beat starts.
CREATE VIEW melody_context AS
WITH positioned AS (
    SELECT
        f.*,
        w.part,
        w.staff,
        w.marks,
        count_beats(m.beats) < m.beats AS is_compound_metre,
        count_beats(m.beats) AS beats_in_bar,
        m.beat_type,
        -- In these units, bars and beats have whole lengths.
        4 * m.beats * s.ticks_per_quarter AS bar_units,
        bar_units // beats_in_bar AS beat_units,
        w.onset_tick - m.onset_tick + m.start_in_bar_ticks AS tick_in_bar,
        tick_in_bar * m.beat_type AS units,
        tick_in_bar / s.ticks_per_quarter AS quarter_in_bar,
        w.duration_ticks * m.beat_type AS duration_units,
        CASE WHEN dir_prev = 'down' THEN -int_prev ELSE int_prev END AS step_prev,
        CASE WHEN dir_next = 'down' THEN -int_next ELSE int_next END AS step_next
    FROM melody_features AS f
    -- Every row has a partner. LEFT fixes the join order, which DuckDB's estimates get wrong.
    LEFT JOIN stored_written_notes AS w
        ON w.score_id = f.score_id AND w.written_index = f.written_index
    LEFT JOIN stored_measures AS m ON m.score_id = f.score_id AND m.measure_index = w.measure_index
    LEFT JOIN stored_scores AS s ON s.score_id = f.score_id
),
bounded AS (
    SELECT
        *,
        lag(rest_after_quarter) OVER melody AS rest_before_quarter,
        CASE WHEN ioi_quarter IS DISTINCT FROM lag(ioi_quarter) OVER melody THEN melody_index END
            AS run_start,
        CASE WHEN coalesce(rest_after_quarter, 1) > 0 THEN melody_index END AS before_rest
    FROM positioned
    WINDOW melody AS (PARTITION BY dataset, piece, score_id, unfolding_id ORDER BY melody_index)
)
SELECT
    * EXCLUDE (
        beat_type, bar_units, beat_units, tick_in_bar, units, duration_units, run_start, before_rest
    ),
    classify_touch(marks) AS touch_mark,
    coalesce(marks LIKE '%accent%', false) AS has_accent,
    classify_ornament(marks) AS ornament,
    units % bar_units / bar_units AS bar_fraction,
    units % beat_units / beat_units AS beat_fraction,
    duration_units / beat_units AS duration_beats,
    units % beat_units > 0 AND units % beat_units + duration_units > beat_units AS is_syncopated,
    lag(metr_strength) OVER melody AS metr_strength_prev,
    lead(metr_strength) OVER melody AS metr_strength_next,
    lag(step_prev) OVER melody AS step_prev2,
    lead(step_next) OVER melody AS step_next2,
    classify_contour(step_prev, step_next) AS contour,
    round(lag(ioi_quarter) OVER melody / ioi_quarter, 9) AS ioi_ratio_prev,
    round(lead(ioi_quarter) OVER melody / ioi_quarter, 9) AS ioi_ratio_next,
    round(lag(ioi_quarter, 2) OVER melody / ioi_quarter, 9) AS ioi_ratio_prev2,
    round(lead(ioi_quarter, 2) OVER melody / ioi_quarter, 9) AS ioi_ratio_next2,
    lead(rest_after_quarter) OVER melody AS rest_after_next_quarter,
    round(pitch - avg(pitch) OVER nearby)::INTEGER AS height_nearby,
    round(pitch - avg(pitch) OVER whole)::INTEGER AS height_in_piece,
    round(ioi_quarter / avg(ioi_quarter) OVER nearby, 2) AS length_nearby,
    round(ioi_quarter / median(ioi_quarter) OVER whole, 2) AS length_in_piece,
    melody_index - max(run_start) OVER melody AS notes_in_run,
    lead(run_start IGNORE NULLS) OVER melody - melody_index - 1 AS notes_left_in_run,
    melody_index - coalesce(lag(before_rest IGNORE NULLS) OVER melody, 0) - 1 AS notes_since_rest,
    coalesce(before_rest, lead(before_rest IGNORE NULLS) OVER melody) - melody_index AS notes_to_rest,
    count(*) OVER whole - melody_index AS notes_to_end,
    beat_units // gcd(units, beat_units) AS beat_denominator,
    unfolded_tick - units % beat_units // beat_type AS beat_start_tick
FROM bounded
WINDOW
    whole AS (PARTITION BY dataset, piece, score_id, unfolding_id),
    melody AS (whole ORDER BY melody_index),
    nearby AS (whole ORDER BY melody_index ROWS BETWEEN 4 PRECEDING AND 4 FOLLOWING);
