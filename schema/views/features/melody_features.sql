-- One row per melody note of an unfolding, with the attributes of Widmer (2001), §5.2. They come
-- from the score alone, so a note that the pianist omits is still its neighbours' neighbour.
-- melody_index: Index in the unfolded melody, from 1.
-- ioi_quarter: Notated time to the next melody note, in quarters.
-- rest_after_quarter: Notated silence before the next melody note, in quarters.
-- int_prev: Size of the interval from the previous melody note, in semitones.
-- int_next: Size of the interval to the next melody note, in semitones.
-- dir_prev: Direction from the previous melody note to this one: up, down or same.
-- dir_next: Direction from this note to the next: up, down or same.
-- dur_ratio_prev: The previous melody note's duration over this one's.
-- dur_ratio_next: The next melody note's duration over this one's.
-- dur_prev: Whether the previous melody note is shorter than this one, equal or longer.
-- dur_next: Whether the next melody note is shorter than this one, equal or longer.
-- abstract_duration_context: dur_prev and dur_next together, such as equal-longer.
CREATE VIEW melody_features AS
WITH with_neighbours AS (
    SELECT
        *,
        row_number() OVER melody AS melody_index,
        lead(unfolded_tick) OVER melody - unfolded_tick AS ioi_ticks,
        pitch - lag(pitch) OVER melody AS semitones_in,
        lead(pitch) OVER melody - pitch AS semitones_out,
        lag(duration_ticks) OVER melody AS prev_ticks,
        lead(duration_ticks) OVER melody AS next_ticks
    FROM score_notes
    WHERE is_melody
    WINDOW melody AS (
        PARTITION BY dataset, piece, score_id, unfolding_id ORDER BY unfolded_tick, written_index
    )
)
SELECT
    dataset,
    piece,
    score_note_id,
    bar,
    onset_quarter,
    metre,
    pitch,
    scale_degree,
    is_chromatic,
    duration_quarter,
    metr_strength,
    nullif(ioi_ticks, 0) / ticks_per_quarter AS ioi_quarter,
    (ioi_ticks - least(duration_ticks, ioi_ticks)) / ticks_per_quarter AS rest_after_quarter,
    abs(semitones_in) AS int_prev,
    abs(semitones_out) AS int_next,
    classify_direction(semitones_in) AS dir_prev,
    classify_direction(semitones_out) AS dir_next,
    prev_ticks / nullif(duration_ticks, 0) AS dur_ratio_prev,
    next_ticks / nullif(duration_ticks, 0) AS dur_ratio_next,
    compare_lengths(prev_ticks, duration_ticks) AS dur_prev,
    compare_lengths(next_ticks, duration_ticks) AS dur_next,
    dur_prev || '-' || dur_next AS abstract_duration_context,
    melody_index,
    score_id,
    unfolding_id,
    written_index,
    pass_number,
    onset_tick,
    unfolded_tick
FROM with_neighbours;
