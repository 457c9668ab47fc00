-- One row per struck note of an unfolding: one pass through a written note.
-- pass_number: Which time the note is played, from 1.
CREATE VIEW score_notes AS
SELECT
    w.dataset,
    w.piece,
    format_note_id(w.note_id, p.pass_number, w.ids_have_pass) AS score_note_id,
    p.pass_number,
    (p.onset_tick + w.tick_in_measure) / w.ticks_per_quarter AS onset_quarter,
    w.* EXCLUDE (dataset, piece, is_tie_continuation, tick_in_measure, ids_have_pass),
    p.onset_tick + w.tick_in_measure AS unfolded_tick,
    p.unfolding_id
FROM stored_measure_passes AS p
JOIN written_notes AS w ON w.score_id = p.score_id AND w.measure_index = p.measure_index
WHERE NOT w.is_tie_continuation;
