-- One row per melody note of an unfolding, with the inputs of the regression trees: first the six
-- of Hazan and Ramirez (2006), §4.1, then wider ones. All come from the score alone.
-- Most are columns of melody_context, onset_marks and onset_slurs under the trees' names.
-- interval_prev: Semitones from the previous melody note to this one; below 0 for a fall.
-- interval_next: Semitones from this note to the next; below 0 for a fall.
-- place_in_beat: Fraction of its beat that has passed at the onset: its beat_fraction.
-- end_in_beat: Fraction of its beat that has passed when the next note starts.
-- beat_division: Into how many parts the melody's onsets divide this beat, up to 32.
-- notes_in_beat: Melody notes that start in this beat.
-- notes_into_phrase: Melody notes since the phrase began. Without labels, rests separate phrases.
-- notes_to_phrase_end: Melody notes left in the phrase after this one.
-- place_in_phrase: Fraction of the phrase's notes that have passed, from 0 to 1.
-- place_in_piece: Fraction of the melody's notes that have passed, from 0 to 1.
-- tempo_qpm: The tempo mark in force, in quarters a minute. For a solo, its mean tempo.
-- nominal_sec: The notated duration at tempo_qpm.
-- prev_nominal_sec: The previous melody note's notated duration at tempo_qpm.
-- is_swing: Whether the score is headed Swing.
-- pitch_in_piece: Semitones above the melody's mean pitch, rounded.
-- pitch_in_phrase: Semitones above the phrase's mean pitch.
-- pitch_in_context: Semitones above the mean of the five notes around it.
-- context_pitch: The mean of the nine notes around it, in semitones above the melody's mean.
-- context_duration: The median notated duration of the nine notes around it, in quarters.
-- duration_prev: The previous melody note's notated duration, in quarters.
-- duration_next: The next melody note's notated duration, in quarters.
-- dur_ratio_prev2: The duration of the melody note two before over this one's.
-- dur_ratio_next2: The duration of the melody note two after over this one's.
-- interval_prev2: The previous melody note's interval_prev.
-- interval_next2: The next melody note's interval_next.
-- peak_height: interval_prev less interval_next: above 0 for a peak, below 0 for a trough.
-- above_chord_root: Semitones above the root of the chord symbol in force, from 0 to 11.
-- is_chord_tone: Whether it is the root, third, fifth or seventh of that chord.
-- quarters_into_chord: Quarters since the chord symbol changed or, without any, the harmony label.
-- is_slurred: Whether a slur joins it to the next note.
-- dynamic_level: The dynamic mark in force, from 1 for ppp to 8 for fff.
-- holds_rest: Whether it ends a solo's phrase, so that its length takes in the rest after it.
CREATE VIEW hazan_inputs AS
WITH labels AS (
    SELECT score_id, kind, label, onset_tick
    FROM score_labels
    WHERE kind IN ('phrase', 'chord', 'harmony') AND is_effective
        -- The trees don't analyze solos, so it must not matter whether another command has.
        AND (
            origin <> 'computed'
            OR score_id NOT IN (SELECT score_id FROM stored_scores WHERE source = 'grid')
        )
),
phrases AS (
    SELECT DISTINCT score_id, onset_tick FROM labels WHERE kind = 'phrase'
),
symbols AS (
    SELECT
        score_id,
        onset_tick,
        regexp_extract(
            max(label) FILTER (kind = 'chord'), '^([A-G])([#b]?)([^/]*)', ['step', 'sign', 'rest']
        ) AS symbol
    FROM labels
    WHERE kind = 'chord'
        OR (kind = 'harmony' AND score_id NOT IN (SELECT score_id FROM labels WHERE kind = 'chord'))
    GROUP BY score_id, onset_tick
),
chords AS (
    SELECT
        score_id,
        onset_tick,
        instr('C D EF G A B', nullif(symbol.step, '')) - 1
            + CASE symbol.sign WHEN '#' THEN 1 WHEN 'b' THEN -1 ELSE 0 END AS root,
        [
            0,
            CASE
                WHEN contains(symbol.rest, 'sus') THEN 5
                WHEN regexp_matches(symbol.rest, '^(-|o|dim|m($|[^a]))') THEN 3
                ELSE 4
            END,
            CASE
                WHEN regexp_matches(symbol.rest, '^(o|dim)|b5') THEN 6
                WHEN regexp_matches(symbol.rest, '^(\+|aug)') THEN 8
                ELSE 7
            END,
            CASE
                WHEN regexp_matches(symbol.rest, 'j7|M7') THEN 11
                WHEN regexp_matches(symbol.rest, '^(o7|dim7)|6') THEN 9
                WHEN contains(symbol.rest, '7') THEN 10
                ELSE 0
            END
        ] AS tones
    FROM symbols
),
joined AS (
    SELECT
        n.*,
        m.tempo_qpm,
        m.dynamic_level,
        s.is_slurred_to_next,
        (n.pitch - c.root + 12) % 12 AS above_chord_root,
        list_contains(c.tones, above_chord_root) AS is_chord_tone,
        (n.onset_tick - c.onset_tick) / scores.ticks_per_quarter AS quarters_into_chord,
        CASE WHEN p.onset_tick IS NULL THEN rest_before_quarter > 0.49
            ELSE p.onset_tick IS DISTINCT FROM lag(p.onset_tick) OVER (
                PARTITION BY dataset, piece, n.score_id, unfolding_id ORDER BY melody_index
            )
        END AS starts_phrase
    FROM melody_context AS n
    LEFT JOIN stored_scores AS scores ON scores.score_id = n.score_id
    LEFT JOIN onset_marks AS m ON m.score_id = n.score_id AND m.onset_tick = n.onset_tick
    LEFT JOIN onset_slurs AS s
        ON s.score_id = n.score_id AND s.onset_tick = n.onset_tick
        AND s.part = n.part AND s.staff = n.staff
    ASOF LEFT JOIN phrases AS p ON p.score_id = n.score_id AND n.onset_tick >= p.onset_tick
    ASOF LEFT JOIN chords AS c ON c.score_id = n.score_id AND n.onset_tick >= c.onset_tick
),
phrased AS (
    SELECT *, count(*) FILTER (starts_phrase) OVER melody AS phrase_number
    FROM joined
    WINDOW melody AS (PARTITION BY dataset, piece, score_id, unfolding_id ORDER BY melody_index)
)
SELECT
    dataset,
    piece,
    score_note_id,
    bar,
    onset_quarter,
    duration_quarter,
    metr_strength,
    dur_ratio_prev,
    dur_ratio_next,
    step_prev AS interval_prev,
    step_next AS interval_next,
    beat_fraction AS place_in_beat,
    lead(beat_fraction) OVER melody AS end_in_beat,
    least(max(beat_denominator) OVER beat, 32) AS beat_division,
    count(*) OVER beat AS notes_in_beat,
    quarter_in_bar,
    melody_index - min(melody_index) OVER phrase AS notes_into_phrase,
    max(melody_index) OVER phrase - melody_index AS notes_to_phrase_end,
    notes_into_phrase / greatest(notes_into_phrase + notes_to_phrase_end, 1) AS place_in_phrase,
    (melody_index - 1) / greatest(melody_index + notes_to_end - 1, 1) AS place_in_piece,
    tempo_qpm,
    duration_quarter * 60 / tempo_qpm AS nominal_sec,
    lag(duration_quarter) OVER melody * 60 / tempo_qpm AS prev_nominal_sec,
    score_id IN (
        SELECT score_id FROM stored_directions WHERE kind = 'words' AND text ILIKE 'swing%'
    ) AS is_swing,
    pitch,
    height_in_piece::DOUBLE AS pitch_in_piece,
    pitch - avg(pitch) OVER phrase AS pitch_in_phrase,
    pitch - avg(pitch) OVER (melody ROWS BETWEEN 2 PRECEDING AND 2 FOLLOWING) AS pitch_in_context,
    avg(pitch) OVER nearby - avg(pitch) OVER whole AS context_pitch,
    median(duration_quarter) OVER nearby AS context_duration,
    lag(duration_quarter) OVER melody AS duration_prev,
    lead(duration_quarter) OVER melody AS duration_next,
    lag(duration_quarter, 2) OVER melody / nullif(duration_quarter, 0) AS dur_ratio_prev2,
    lead(duration_quarter, 2) OVER melody / nullif(duration_quarter, 0) AS dur_ratio_next2,
    step_prev2 AS interval_prev2,
    step_next2 AS interval_next2,
    step_prev - step_next AS peak_height,
    above_chord_root,
    is_chord_tone,
    quarters_into_chord,
    rest_after_quarter,
    touch_mark LIKE 'staccat%' AS is_staccato,
    is_slurred_to_next AS is_slurred,
    dynamic_level + CASE WHEN dynamic_level < 0 THEN 5 ELSE 4 END AS dynamic_level,
    coalesce(marks LIKE '%holds-rest%', false) AS holds_rest,
    melody_index,
    score_id,
    unfolding_id,
    written_index,
    pass_number,
    unfolded_tick
FROM phrased
WINDOW
    whole AS (PARTITION BY dataset, piece, score_id, unfolding_id),
    melody AS (whole ORDER BY melody_index),
    nearby AS (whole ORDER BY melody_index ROWS BETWEEN 4 PRECEDING AND 4 FOLLOWING),
    phrase AS (whole ORDER BY phrase_number RANGE CURRENT ROW),
    beat AS (whole ORDER BY beat_start_tick RANGE CURRENT ROW);
