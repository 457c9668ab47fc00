-- One row per melody note of an unfolding, with the full vocabulary. All of it comes from the
-- score and from chosen_labels, and none from a performance.
-- semitones_above_tonic: Semitones above the local key's tonic, from 0 to 11.
-- chord_role: The note's part in the harmony: root, third, fifth, seventh or foreign.
-- phrase_fraction: How much of the phrase has gone by, from 0 to 1.
-- semitones_above_bass: Semitones above bass_pitch.
-- is_dissonant: Whether it is a second, fourth, tritone or seventh above bass_pitch.
-- bass_step: Semitones that bass_pitch has moved since the previous melody note.
-- onsets_during: Number of onsets in other voices before the next melody note.
-- dynamic_change: Its dynamic_level minus the previous melody note's.
-- dynamic_change_next: The next melody note's dynamic_change.
-- notes_struck_prev: The previous melody note's notes_struck.
-- notes_struck_next: The next melody note's notes_struck.
-- onsets_during_prev: The previous melody note's onsets_during.
-- grace_notes_prev: The previous melody note's grace_notes.
-- grace_notes_next: The next melody note's grace_notes.
-- slur_position_prev: The previous melody note's slur_position.
-- slur_position_next: The next melody note's slur_position.
-- touch_mark_prev: The previous melody note's touch_mark.
-- touch_mark_next: The next melody note's touch_mark.
-- ornament_prev: The previous melody note's ornament.
-- ornament_next: The next melody note's ornament.
-- has_sforzando_prev: The previous melody note's has_sforzando.
-- chord_role_prev: The previous melody note's chord_role.
-- chord_role_next: The next melody note's chord_role.
-- is_harmony_new_next: Whether a new harmony starts with the next melody note.
-- boundary_strength_next: The next melody note's boundary_strength.
-- narmour_middle: The Implication-Realization structure that has this note in its middle, or none.
-- narmour_end: The Implication-Realization structure that ends on this note, or none.
-- metr_change_prev: Its metrical strength minus the previous melody note's.
-- metr_change_next: The next melody note's metrical strength minus its own.
-- texture_change: Its notes_struck minus the previous melody note's.
-- beat_fraction_next: The next melody note's beat_fraction.
-- nominal_ioi_sec: Seconds to the next melody note, at a speed typical of the tempo word.
-- nominal_ioi_sec_prev: Seconds since the previous melody note, at that speed.
-- nominal_duration_sec: Its notated length in seconds, at that speed.
-- bar_fraction_next: The next melody note's bar_fraction.
-- beat_fraction_prev: The previous melody note's beat_fraction.
-- contour_prev: The previous melody note's contour.
-- contour_next: The next melody note's contour.
-- starts_falling_line: Whether it is a melodic peak from which the melody falls at least twice.
-- is_upbeat: Whether the next melody note is metrically stronger and has a longer ioi_quarter.
-- step_across: Semitones from the previous melody note to the next; negative if the next is lower.
-- height_over_recent_min: Semitones above the lowest of the 4 melody notes before.
-- height_over_recent_max: Semitones above the highest of the 4 melody notes before.
-- hand_span: Semitones that the hand spans from two melody notes before to the next one.
-- is_black_key: Whether it is played on a black key.
-- dynamic_in_piece: Its dynamic_level minus the melody's mean, rounded.
-- accent_balance: Accents that it has over the previous melody note, less those that the previous
--   note has over it, from -5 to 5: a stronger beat, a higher pitch, a longer ioi_quarter, more
--   notes struck, a louder dynamics mark.
-- accent_balance_prev: The previous melody note's accent_balance.
-- boundary_cues: Number of signs that a group ends with it, up to 8: it ends a slur; the next note
--   starts a slur, is metrically stronger, is over a major third away, has a longer ioi_quarter,
--   starts a harmony, has more notes struck, or changes the dynamic_level.
-- separation_cues: Number of signs that it is detached from the next note, up to 6: no slur leads
--   on; it has a staccato sign; a rest follows; the next note repeats it or is over a major third
--   away, is metrically stronger, or starts a slur.
-- harmonic_tension: Number of sources of tension in the harmony, up to 4: it is not the tonic, is an
--   applied chord, has a seventh, or is diminished or augmented.
-- tension_change_next: The next melody note's harmonic_tension minus its own.
-- parallel_slur_share: Fraction of its parallel notes, itself included, that are slurred to the next
--   note. They agree in beat_fraction, ioi_quarter, ioi_ratio_next, dir_prev and dir_next, and in
--   whether a leap follows. Composers often mark only the first of several like passages.
CREATE VIEW full_features AS
WITH joined AS (
    SELECT
        c.* EXCLUDE (part, staff, marks, quarter_in_bar, beat_denominator, beat_start_tick),
        s.* EXCLUDE (score_id, part, staff, onset_tick),
        m.* EXCLUDE (score_id, onset_tick, tempo_qpm),
        t.* EXCLUDE (score_id, onset_tick, struck_pitches),
        h.* EXCLUDE (score_id, onset_tick, tonic_pitch_class, root_pitch_class),
        (c.pitch + 12 - h.tonic_pitch_class) % 12 AS semitones_above_tonic,
        (c.pitch + 12 - h.root_pitch_class) % 12 AS above_root,
        CASE
            WHEN above_root = 0 THEN 'root'
            WHEN above_root = CASE WHEN chord_quality IN ('minor', 'diminished') THEN 3 ELSE 4 END
                THEN 'third'
            WHEN above_root = CASE chord_quality WHEN 'diminished' THEN 6 WHEN 'augmented' THEN 8 ELSE 7 END
                THEN 'fifth'
            WHEN is_seventh_chord AND above_root = CASE
                WHEN harmony LIKE '%M%' THEN 11
                WHEN chord_quality = 'diminished' AND NOT contains(harmony, '%') THEN 9
                ELSE 10
            END THEN 'seventh'
            WHEN above_root IS NOT NULL THEN 'foreign'
        END AS chord_role,
        round(quarters_in_phrase / nullif(quarters_in_phrase + quarters_to_phrase_end, 0), 2)
            AS phrase_fraction,
        len(list_filter(t.struck_pitches, lambda other: other > c.pitch)) AS notes_above,
        list_contains(t.struck_pitches, c.pitch - 12) AS is_doubled,
        c.pitch - t.bass_pitch AS semitones_above_bass,
        list_contains([1, 2, 5, 6, 10, 11], abs(semitones_above_bass) % 12) AS is_dissonant,
        sign(c.metr_strength - c.metr_strength_prev) + sign(c.step_prev) + sign(1 - c.ioi_ratio_prev)
            AS melodic_accents,
        (h.chord_function <> 'tonic')::INTEGER + (h.chord_function = 'applied')::INTEGER
            + h.is_seventh_chord::INTEGER + (h.chord_quality IN ('diminished', 'augmented'))::INTEGER
            AS harmonic_tension,
        [40, 60, 110, 135, 170][coalesce(m.tempo_level, 3)] AS nominal_qpm
    FROM melody_context AS c
    JOIN onset_slurs AS s
        ON s.score_id = c.score_id AND s.onset_tick = c.onset_tick
        AND s.part = c.part AND s.staff = c.staff
    JOIN onset_marks AS m ON m.score_id = c.score_id AND m.onset_tick = c.onset_tick
    JOIN onset_texture AS t ON t.score_id = c.score_id AND t.onset_tick = c.onset_tick
    JOIN onset_harmony AS h ON h.score_id = c.score_id AND h.onset_tick = c.onset_tick
)
SELECT
    * EXCLUDE (above_root, onset_number, melodic_accents, nominal_qpm),
    bass_pitch - lag(bass_pitch) OVER melody AS bass_step,
    -- Written positions say nothing across a repeat or a jump.
    CASE WHEN lead(unfolded_tick - onset_tick) OVER melody = unfolded_tick - onset_tick
        THEN greatest(lead(onset_number) OVER melody - onset_number - 1, 0)
    END AS onsets_during,
    CASE WHEN lag(unfolded_tick - onset_tick) OVER melody = unfolded_tick - onset_tick
        THEN greatest(onset_number - lag(onset_number) OVER melody - 1, 0)
    END AS onsets_during_prev,
    coalesce(dynamic_level - lag(dynamic_level) OVER melody, 0) AS dynamic_change,
    coalesce(lead(dynamic_level) OVER melody - dynamic_level, 0) AS dynamic_change_next,
    lag(notes_struck) OVER melody AS notes_struck_prev,
    lead(notes_struck) OVER melody AS notes_struck_next,
    lag(grace_notes) OVER melody AS grace_notes_prev,
    lead(grace_notes) OVER melody AS grace_notes_next,
    lag(slur_position) OVER melody AS slur_position_prev,
    lead(slur_position) OVER melody AS slur_position_next,
    lag(touch_mark) OVER melody AS touch_mark_prev,
    lead(touch_mark) OVER melody AS touch_mark_next,
    lag(ornament) OVER melody AS ornament_prev,
    lead(ornament) OVER melody AS ornament_next,
    lag(has_sforzando) OVER melody AS has_sforzando_prev,
    lag(chord_role) OVER melody AS chord_role_prev,
    lead(chord_role) OVER melody AS chord_role_next,
    lead(quarters_in_harmony = 0) OVER melody AS is_harmony_new_next,
    lead(boundary_strength) OVER melody AS boundary_strength_next,
    lag(narmour_start) OVER melody AS narmour_middle,
    lag(narmour_start, 2) OVER melody AS narmour_end,
    metr_strength - metr_strength_prev AS metr_change_prev,
    metr_strength_next - metr_strength AS metr_change_next,
    notes_struck - lag(notes_struck) OVER melody AS texture_change,
    lead(beat_fraction) OVER melody AS beat_fraction_next,
    round(ioi_quarter * 60 / nominal_qpm, 2) AS nominal_ioi_sec,
    round(lag(ioi_quarter * 60 / nominal_qpm) OVER melody, 2) AS nominal_ioi_sec_prev,
    round(duration_quarter * 60 / nominal_qpm, 2) AS nominal_duration_sec,
    lead(bar_fraction) OVER melody AS bar_fraction_next,
    lag(beat_fraction) OVER melody AS beat_fraction_prev,
    classify_contour(step_prev2, step_prev) AS contour_prev,
    classify_contour(step_next, step_next2) AS contour_next,
    step_prev > 0 AND step_next < 0 AND step_next2 < 0 AS starts_falling_line,
    metr_strength_next > metr_strength AND ioi_ratio_next > 1 AS is_upbeat,
    step_prev + step_next AS step_across,
    pitch - min(pitch) OVER recent AS height_over_recent_min,
    pitch - max(pitch) OVER recent AS height_over_recent_max,
    greatest(0, -step_prev - step_prev2, -step_prev, step_next)
        - least(0, -step_prev - step_prev2, -step_prev, step_next) AS hand_span,
    list_contains([1, 3, 6, 8, 10], pitch % 12) AS is_black_key,
    round(dynamic_level - avg(dynamic_level) OVER whole)::INTEGER AS dynamic_in_piece,
    melodic_accents + sign(notes_struck - lag(notes_struck) OVER melody)
        + coalesce(sign(dynamic_level - lag(dynamic_level) OVER melody), 0) AS accent_balance,
    lag(melodic_accents) OVER melody
        + sign(lag(notes_struck) OVER melody - lag(notes_struck, 2) OVER melody)
        + coalesce(sign(lag(dynamic_level) OVER melody - lag(dynamic_level, 2) OVER melody), 0)
        AS accent_balance_prev,
    (slur_position = 'last')::INTEGER
        + (lead(slur_position) OVER melody = 'first')::INTEGER
        + (metr_strength_next > metr_strength)::INTEGER
        + (int_next > 4)::INTEGER
        + coalesce(ioi_ratio_next > 1, false)::INTEGER
        + coalesce(lead(quarters_in_harmony = 0) OVER melody, false)::INTEGER
        + (lead(notes_struck) OVER melody > notes_struck)::INTEGER
        + coalesce(lead(dynamic_level) OVER melody <> dynamic_level, false)::INTEGER AS boundary_cues,
    (NOT is_slurred_to_next)::INTEGER
        + (touch_mark IN ('staccato', 'staccatissimo'))::INTEGER
        + (rest_after_quarter > 0)::INTEGER
        + (int_next NOT BETWEEN 1 AND 4)::INTEGER
        + (metr_strength_next > metr_strength)::INTEGER
        + (lead(slur_position) OVER melody = 'first')::INTEGER AS separation_cues,
    lead(harmonic_tension) OVER melody - harmonic_tension AS tension_change_next,
    round(avg(is_slurred_to_next::INTEGER) OVER parallel, 2) AS parallel_slur_share
FROM joined
WINDOW
    whole AS (PARTITION BY dataset, piece, score_id, unfolding_id),
    melody AS (whole ORDER BY melody_index),
    recent AS (whole ORDER BY melody_index ROWS BETWEEN 4 PRECEDING AND 1 PRECEDING),
    -- Peers of one ordering, because DuckDB is slow to set up many small partitions.
    parallel AS (
        whole ORDER BY beat_fraction, ioi_quarter, ioi_ratio_next, dir_prev, dir_next, int_next > 2
        RANGE CURRENT ROW
    );
