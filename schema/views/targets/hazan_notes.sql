-- One row per played melody note of a performance, with the inputs and the targets of the
-- regression trees.
CREATE VIEW hazan_notes AS
SELECT
    t.* EXCLUDE (score_id, written_index, pass_number),
    i.* EXCLUDE (dataset, piece, score_note_id)
FROM hazan_targets AS t
JOIN performances AS p ON p.performance_id = t.performance_id
JOIN LATERAL hazan_inputs_of_unfolding(t.score_id, p.unfolding_id) AS i
    ON i.written_index = t.written_index AND i.pass_number = t.pass_number;
