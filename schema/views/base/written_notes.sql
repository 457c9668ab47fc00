-- One row per pitched note head of a score, tie continuations included.
-- note_id: The note's id in the score file.
-- quarter_in_bar: Quarters since the barline. A pickup counts as the end of a full bar.
-- duration_quarter: Notated length in quarters, ties included. 0 for a grace note.
-- spelling: Note name with accidentals and octave, such as F#4 or Bb3.
-- is_melody: As labelled or analysed; otherwise the top note of the first voice at each onset,
--   unless it is a cue note.
-- is_grace: Whether it is a grace note.
-- is_tie_continuation: Whether it only holds on a note struck earlier.
-- is_hidden: Whether it is there for playback and not printed.
-- is_cue: Whether it is a cue note.
-- marks: Articulation and ornament signs, by their MusicXML names.
-- metr_strength: How many of four metrical levels fall on the onset: 4 on a downbeat. In 4/4 they
--   are bar, half, quarter and eighth; in 6/8 bar, dotted quarter, eighth and sixteenth.
-- scale_degree: Degree from 1 to 7 in the key of the key signature.
-- is_chromatic: Whether it departs from the key signature.
-- is_top_voice: Whether it is the top note of the first voice at its onset.
-- tick_in_measure: Exact distance from the start of its written measure.
CREATE VIEW written_notes AS
WITH note_labels AS (
    SELECT
        score_id,
        written_index,
        arg_min(label, rank) FILTER (kind = 'melody') = 'true' AS is_melody,
        arg_min(label, rank) FILTER (kind = 'spelling') AS spelling
    FROM (
        SELECT *, list_position(['person', 'imported', 'computed'], origin) AS rank
        FROM stored_score_labels
        WHERE kind IN ('melody', 'spelling') AND is_current(valid_from, valid_to)
    )
    GROUP BY score_id, written_index
),
-- One level a step: an alias that is used in its own SELECT is copied, which doubles the planning.
halved AS (SELECT *, count_subdivisions(beats) AS halves FROM measures),
quartered AS (SELECT *, halves * count_subdivisions(beats // halves) AS quarters FROM halved),
bars AS (
    SELECT
        *,
        quarters * count_subdivisions(beats // quarters) AS eighths,
        4 * beats * ticks_per_quarter AS bar_units,
        -- Each sharp moves the tonic up four letters, and the relative minor lies five above.
        4 * key_fifths + CASE WHEN key_mode = 'minor' THEN 5 ELSE 0 END AS tonic_letter
    FROM quartered
),
positioned AS (
    SELECT
        w.*,
        m.* EXCLUDE (score_id, measure_index, onset_tick, duration_ticks),
        w.onset_tick - m.onset_tick AS tick_in_measure,
        tick_in_measure + m.start_in_bar_ticks AS tick_in_bar,
        tick_in_bar * m.beat_type AS units,
        coalesce(l.is_melody, w.is_top_voice AND NOT w.is_cue) AS is_melody,
        coalesce(l.spelling[1], w.step) AS letter,
        l.spelling AS corrected_spelling
    FROM stored_written_notes AS w
    JOIN bars AS m ON m.score_id = w.score_id AND m.measure_index = w.measure_index
    LEFT JOIN note_labels AS l ON l.score_id = w.score_id AND l.written_index = w.written_index
)
SELECT
    dataset,
    piece,
    note_id,
    bar,
    bar_label,
    tick_in_bar / ticks_per_quarter AS quarter_in_bar,
    onset_tick / ticks_per_quarter AS written_quarter,
    duration_ticks / ticks_per_quarter AS duration_quarter,
    pitch,
    coalesce(corrected_spelling, step || repeat('#', "alter") || repeat('b', -"alter") || octave)
        AS spelling,
    part,
    nullif(staff, 0) AS staff,
    nullif(voice, 0) AS voice,
    is_melody,
    grace_order > 0 AS is_grace,
    tied_from IS NOT NULL AS is_tie_continuation,
    is_hidden,
    is_cue,
    coalesce(string_split(marks, ' '), []) AS marks,
    metre,
    (units % bar_units = 0)::INTEGER
        + (units * halves % bar_units = 0)::INTEGER
        + (units * quarters % bar_units = 0)::INTEGER
        + (units * eighths % bar_units = 0)::INTEGER AS metr_strength,
    ((instr('CDEFGAB', letter) - 1 - tonic_letter + 700) % 7 + 1)::INTEGER AS scale_degree,
    -- On the line of fifths, a key's seven notes start one step flatwards of its major tonic.
    (pitch * 7 - key_fifths + 1 + 120) % 12 > 6 AS is_chromatic,
    is_top_voice,
    score_id,
    written_index,
    measure_index,
    onset_tick,
    tick_in_measure,
    duration_ticks,
    ticks_per_quarter,
    ids_have_pass
FROM positioned;
