-- One row per struck note of an unfolding, in any voice, with what the renderer and the models of
-- the accompaniment read. All of it comes from the score and from chosen_labels.
-- is_staccato: Whether it bears a staccato dot or wedge.
-- is_staccatissimo: Whether it bears a wedge.
-- has_ornament: Whether it bears a trill, turn, mordent or tremolo.
-- is_rolled: Whether it belongs to a spread chord.
-- notes_above: Number of higher notes struck with it.
-- notes_below: Number of lower notes struck with it.
-- notes_in_chord: Number of notes that its voice strikes at this onset.
-- is_doubled: Whether the note an octave below is struck with it.
-- is_doubling: Whether the note an octave above is struck with it.
-- is_with_melody: Whether a melody note is struck with it.
-- is_melody_resting: Whether no melody note sounds at its onset.
-- semitones_below_melody: Semitones below the melody's latest note.
-- voice_step_prev: Semitones from the top of its voice's previous onset to the top of this one.
-- voice_step_next: The same towards its voice's next onset.
-- voice_ioi_prev: Quarters since its voice's previous onset.
-- voice_ioi_next: Quarters until its voice's next onset.
-- quarters_since_pitch: Quarters since its key was last struck.
-- quarters_to_pitch: Quarters until its key is struck again.
-- swell_quarters: Quarters since the hairpin or the word began: below 0 in a diminuendo.
-- next_dynamic_level: The dynamic_level that the next change of dynamics brings.
-- rubato_quarters: Quarters since the tempo_change began: below 0 while quickening.
-- semitones_above_root: Semitones above the root of the harmony, from 0 to 11.
-- root_above_tonic: Semitones from the local key's tonic up to that root, from 0 to 11.
-- quarters_to_end: Quarters until the last onset of the unfolding.
CREATE VIEW voice_features AS
WITH changes AS (
    SELECT
        *,
        CASE WHEN hairpin IS DISTINCT FROM lag(hairpin) OVER running THEN onset_tick END
            AS swell_tick,
        CASE WHEN tempo_change IS DISTINCT FROM lag(tempo_change) OVER running THEN onset_tick END
            AS rubato_tick,
        CASE WHEN dynamic_level IS DISTINCT FROM lag(dynamic_level) OVER running
            THEN dynamic_level
        END AS new_level
    FROM onset_marks
    WINDOW running AS (PARTITION BY score_id ORDER BY onset_tick)
),
marked AS (
    SELECT
        * EXCLUDE (swell_tick, rubato_tick, new_level),
        (onset_tick - max(swell_tick) OVER running)
            * CASE hairpin WHEN 'crescendo' THEN 1 WHEN 'diminuendo' THEN -1 ELSE 0 END
            AS swell_ticks,
        (onset_tick - max(rubato_tick) OVER running)
            * CASE tempo_change WHEN 'slowing' THEN 1 WHEN 'quickening' THEN -1 ELSE 0 END
            AS rubato_ticks,
        lead(new_level IGNORE NULLS) OVER running AS next_dynamic_level
    FROM changes
    WINDOW running AS (PARTITION BY score_id ORDER BY onset_tick)
),
chords AS (
    SELECT
        *,
        max(pitch) OVER chord AS chord_top,
        count(*) OVER chord AS notes_in_chord,
        max(CASE WHEN is_melody THEN unfolded_tick END) OVER running AS melody_tick,
        max(CASE WHEN is_melody THEN unfolded_tick + duration_ticks END) OVER running AS melody_end,
        arg_max(pitch, CASE WHEN is_melody THEN unfolded_tick END) OVER running AS melody_pitch,
        max(onset_quarter) OVER whole - onset_quarter AS quarters_to_end
    FROM score_notes
    WINDOW
        whole AS (PARTITION BY dataset, piece, score_id, unfolding_id),
        running AS (whole ORDER BY unfolded_tick),
        chord AS (
            PARTITION BY dataset, piece, score_id, unfolding_id, part, voice, is_grace, unfolded_tick
        )
),
with_neighbours AS (
    SELECT
        *,
        marks::VARCHAR AS mark_text,
        chord_top - first_value(chord_top) OVER chord_before AS voice_step_prev,
        first_value(chord_top) OVER chord_after - chord_top AS voice_step_next,
        onset_quarter - first_value(onset_quarter) OVER chord_before AS voice_ioi_prev,
        first_value(onset_quarter) OVER chord_after - onset_quarter AS voice_ioi_next,
        onset_quarter - lag(onset_quarter) OVER same_key AS quarters_since_pitch,
        lead(onset_quarter) OVER same_key - onset_quarter AS quarters_to_pitch
    FROM chords
    WINDOW
        voice AS (
            PARTITION BY dataset, piece, score_id, unfolding_id, part, voice, is_grace
            ORDER BY unfolded_tick
        ),
        chord_before AS (voice GROUPS BETWEEN 1 PRECEDING AND 1 PRECEDING),
        chord_after AS (voice GROUPS BETWEEN 1 FOLLOWING AND 1 FOLLOWING),
        same_key AS (
            PARTITION BY dataset, piece, score_id, unfolding_id, pitch
            ORDER BY unfolded_tick, written_index
        )
)
SELECT
    n.dataset,
    n.piece,
    n.score_note_id,
    n.bar,
    n.onset_quarter,
    n.duration_quarter,
    n.pitch,
    n.staff,
    n.is_melody,
    n.is_grace,
    n.metr_strength,
    classify_touch(n.mark_text) LIKE 'staccat%' AS is_staccato,
    classify_touch(n.mark_text) = 'staccatissimo' AS is_staccatissimo,
    n.mark_text LIKE '%accent%' AS has_accent,
    classify_ornament(n.mark_text) <> 'none' AS has_ornament,
    list_contains(n.marks, 'arpeggiate') AS is_rolled,
    s.slur_position,
    s.is_slurred_to_next,
    len(list_filter(t.struck_pitches, lambda other: other > n.pitch)) AS notes_above,
    len(list_filter(t.struck_pitches, lambda other: other < n.pitch)) AS notes_below,
    n.notes_in_chord,
    t.notes_sounding,
    t.has_fermata,
    list_contains(t.struck_pitches, n.pitch - 12) AS is_doubled,
    list_contains(t.struck_pitches, n.pitch + 12) AS is_doubling,
    coalesce(n.melody_tick = n.unfolded_tick, false) AS is_with_melody,
    coalesce(n.melody_end <= n.unfolded_tick, true) AS is_melody_resting,
    n.melody_pitch - n.pitch AS semitones_below_melody,
    n.voice_step_prev,
    n.voice_step_next,
    round(n.voice_ioi_prev, 6) AS voice_ioi_prev,
    round(n.voice_ioi_next, 6) AS voice_ioi_next,
    round(n.quarters_since_pitch, 6) AS quarters_since_pitch,
    round(n.quarters_to_pitch, 6) AS quarters_to_pitch,
    m.dynamic_level,
    m.next_dynamic_level,
    m.has_sforzando,
    m.quarters_since_dynamic,
    m.quarters_to_dynamic,
    m.swell_ticks / n.ticks_per_quarter AS swell_quarters,
    m.rubato_ticks / n.ticks_per_quarter AS rubato_quarters,
    m.tempo_level,
    (n.pitch + 12 - h.root_pitch_class) % 12 AS semitones_above_root,
    (h.root_pitch_class + 12 - h.tonic_pitch_class) % 12 AS root_above_tonic,
    h.chord_quality,
    h.cadence,
    h.quarters_in_harmony,
    h.quarters_in_segment,
    h.quarters_in_phrase,
    h.quarters_to_phrase_end,
    n.quarters_to_end,
    n.score_id,
    n.unfolding_id,
    n.written_index,
    n.pass_number,
    n.onset_tick,
    n.unfolded_tick
FROM with_neighbours AS n
JOIN onset_slurs AS s
    ON s.score_id = n.score_id AND s.onset_tick = n.onset_tick
    AND s.part = n.part AND s.staff = coalesce(n.staff, 0)
JOIN marked AS m ON m.score_id = n.score_id AND m.onset_tick = n.onset_tick
JOIN onset_harmony AS h ON h.score_id = n.score_id AND h.onset_tick = n.onset_tick
JOIN onset_texture AS t ON t.score_id = n.score_id AND t.onset_tick = n.onset_tick;
